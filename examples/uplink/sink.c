#include "sink.h"

#include <inttypes.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void sink_error_set(struct weir_error *error, int code, int system_code, const char *format, ...)
{
    va_list arguments;

    if (error == NULL) {
        return;
    }
    error->code = code;
    error->system_code = system_code;
    va_start(arguments, format);
    vsnprintf(error->text, sizeof error->text, format, arguments);
    va_end(arguments);
    if (system_code != 0) {
        const size_t length = strlen(error->text);

        snprintf(error->text + length, sizeof error->text - length, ": %s", strerror(system_code));
    }
}

int64_t sink_after(int64_t time_ns, int64_t span_ns)
{
    return span_ns > SINK_NEVER - time_ns ? SINK_NEVER : time_ns + span_ns;
}

int64_t sink_deadline(int64_t span_ns)
{
    return sink_after(monotonic_ns(), span_ns);
}

int sink_poll_ms(int64_t deadline_ns)
{
    if (deadline_ns == SINK_NEVER) {
        return -1;
    }
    const int64_t left_ns = deadline_ns - monotonic_ns();
    const int64_t left_ms = left_ns > 0 ? (left_ns - 1) / WEIR_MILLISECOND + 1 : 0;

    return left_ms < INT_MAX ? (int)left_ms : INT_MAX;
}

int sink_check_size(const struct weir_message *message, uint64_t max_bytes,
                    struct weir_error *error)
{
    const uint64_t size = (uint64_t)message->key_size + message->headers_size + message->value_size;

    if (max_bytes > 0 && size > max_bytes) {
        return sink_fail(error, WEIR_E_LIMIT,
                         "the message is too large: %" PRIu64 " bytes, and the limit is %" PRIu64,
                         size, max_bytes);
    }
    return WEIR_OK;
}

const struct weir_message *sink_message(const struct weir_message *messages, size_t stride,
                                        size_t index)
{
    return (const void *)((const char *)messages + index * stride);
}
