/*
 * The few things that the sinks and the source need: errors in weir's style, deadlines, and a
 * batch's messages.
 */
#ifndef UPLINK_SINK_H
#define UPLINK_SINK_H

#include <weir.h>

#include "clock.h"

#define SINK_NEVER INT64_MAX

/* `error` may be NULL. A `system_code` other than 0 is an errno, whose words are added. */
void sink_error_set(struct weir_error *error, int code, int system_code, const char *format, ...)
    __attribute__((format(printf, 4, 5)));

#define sink_fail(error, code, ...) (sink_error_set(error, code, 0, __VA_ARGS__), (code))
#define sink_fail_system(error, system_code, ...)                                                  \
    (sink_error_set(error, WEIR_E_IO, system_code, __VA_ARGS__), WEIR_E_IO)
#define sink_fail_memory(error) sink_fail(error, WEIR_E_NO_MEMORY, "out of memory")

/* The monotonic time after `span_ns`, as sink_after. */
int64_t sink_deadline(int64_t span_ns);

static inline int64_t sink_earlier(int64_t one_ns, int64_t other_ns)
{
    return one_ns < other_ns ? one_ns : other_ns;
}

/* So long after a time, or SINK_NEVER if that is too far to count. */
int64_t sink_after(int64_t time_ns, int64_t span_ns);

/* A deadline as a timeout for poll. */
int sink_poll_ms(int64_t deadline_ns);

/* Fails if the key, the headers and the value together are over `max_bytes`, unless that is 0. */
int sink_check_size(const struct weir_message *message, uint64_t max_bytes,
                    struct weir_error *error);

const struct weir_message *sink_message(const struct weir_message *messages, size_t stride,
                                        size_t index);

#endif
