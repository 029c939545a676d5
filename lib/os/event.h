/*
 * A counter that any number of threads can wait on, for callers that have no weir_waiter.
 *
 * Read it, look for what is awaited, then wait for it to differ from what was read.
 */
#ifndef WEIR_OS_EVENT_H
#define WEIR_OS_EVENT_H

#include <stdatomic.h>

#include "os/clock.h"
#include "os/sys.h"

struct weir_event {
    _Atomic uint32_t count;
    _Atomic uint32_t sleepers;
};

static inline uint32_t weir_event_read(const struct weir_event *event)
{
    return atomic_load(&event->count);
}

static inline void weir_event_raise(struct weir_event *event)
{
    atomic_fetch_add(&event->count, 1);
    if (atomic_load(&event->sleepers) != 0) {
        weir_sys_futex_wake(&event->count);
    }
}

static inline void weir_event_wait(struct weir_event *event, uint32_t seen, int64_t deadline_ns)
{
    atomic_fetch_add(&event->sleepers, 1);
    weir_sys_futex_wait(&event->count, seen, weir_clock_remaining(deadline_ns));
    atomic_fetch_sub(&event->sleepers, 1);
}

#endif
