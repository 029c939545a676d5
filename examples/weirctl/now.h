/* The two clocks, in nanoseconds. */
#ifndef WEIRCTL_NOW_H
#define WEIRCTL_NOW_H

#include <time.h>

#include <weir.h>

/* `clock` is CLOCK_MONOTONIC or CLOCK_REALTIME, neither of which can fail. */
int64_t now_ns(clockid_t clock);

#endif
