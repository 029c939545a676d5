/*
 * Time. Waits and deadlines use the monotonic clock alone; the wall clock only stamps messages.
 */
#ifndef WEIR_OS_CLOCK_H
#define WEIR_OS_CLOCK_H

#include <stdint.h>

#define WEIR_NEVER INT64_MAX

int64_t weir_clock_now_ns(void);
int64_t weir_clock_wall_ns(void);

/* A public timeout as a deadline: 0 for one try, WEIR_NEVER for a negative one. */
int64_t weir_clock_deadline(int64_t timeout_ns);

/* A deadline as a public timeout. */
int64_t weir_clock_remaining(int64_t deadline_ns);

/* Adds a span that is not negative, and stops at WEIR_NEVER. */
static inline int64_t weir_clock_after(int64_t time_ns, int64_t span_ns)
{
    return time_ns > WEIR_NEVER - span_ns ? WEIR_NEVER : time_ns + span_ns;
}

static inline int64_t weir_clock_earlier(int64_t left_ns, int64_t right_ns)
{
    return left_ns < right_ns ? left_ns : right_ns;
}

#endif
