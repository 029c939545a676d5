/* Clocks in nanoseconds. Inline, because the benchmarks read one for every message. */
#ifndef WEIR_EXAMPLES_CLOCK_H
#define WEIR_EXAMPLES_CLOCK_H

#include <errno.h>
#include <stdint.h>
#include <time.h>

#define NS_PER_SECOND INT64_C(1000000000)

/* `clock` is one of those that Linux always has, so reading it cannot fail. */
static inline int64_t clock_ns(clockid_t clock)
{
    struct timespec time = {0};
    (void)clock_gettime(clock, &time);
    return (int64_t)time.tv_sec * NS_PER_SECOND + time.tv_nsec;
}

static inline int64_t monotonic_ns(void)
{
    return clock_ns(CLOCK_MONOTONIC);
}

static inline struct timespec timespec_of(int64_t ns)
{
    return (struct timespec){.tv_sec = (time_t)(ns / NS_PER_SECOND),
                             .tv_nsec = (long)(ns % NS_PER_SECOND)};
}

/* On the monotonic clock. A signal does not end the sleep. */
static inline void sleep_until(int64_t due_ns)
{
    const struct timespec due = timespec_of(due_ns);
    while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &due, NULL) == EINTR) {
    }
}

#endif
