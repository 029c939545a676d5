/*
 * The one way to wait briefly for another thread: look, pause, and look again, for about as long as
 * going to sleep and being woken would take. After that the caller sleeps.
 */
#ifndef WEIR_OS_SPIN_H
#define WEIR_OS_SPIN_H

#include <stdbool.h>

#include "os/clock.h"
#include "os/cpu.h"
#include "os/mutex.h"

#define WEIR_SPIN_NS 50000

struct weir_spin {
    int64_t end_ns; /* 0 at first */
};

/* Pauses and returns true, until the time is up. */
static inline bool weir_spin_again(struct weir_spin *spin)
{
    const int64_t now_ns = weir_clock_now_ns();
    if (spin->end_ns == 0) {
        spin->end_ns = now_ns + WEIR_SPIN_NS;
    }
    if (now_ns >= spin->end_ns) {
        return false;
    }
    weir_pause();
    return true;
}

/* For a lock that two busy threads pass back and forth, and hold for less time than a sleep takes.
 */
static inline void weir_lock_spinning(struct weir_mutex *mutex)
{
    for (struct weir_spin spin = {0}; !weir_try_lock(mutex);) {
        if (!weir_spin_again(&spin)) {
            weir_lock(mutex);
            return;
        }
    }
}

#endif
