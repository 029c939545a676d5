/*
 * Wait sets: waking any number of waiters on an event, at the price of one load while none waits.
 *
 * Waiters sit in a table that outlives them, so a wait set is a set of bits and waking takes no
 * lock. A waiter arms its bit, looks for the event once more, and sleeps. Waking disarms every bit.
 *
 * That needs a full fence on each side. Waiters pay theirs by arming. The waker pays with a
 * sequentially consistent store of the event, or leaves it to the waiters: see weir_fence_others.
 */
#ifndef WEIR_OS_WAIT_SET_H
#define WEIR_OS_WAIT_SET_H

#include "os/wake.h"

#define WEIR_WAIT_SET_WORDS 18U
#define WEIR_WAITERS (WEIR_WAIT_SET_WORDS * 64U)

struct weir_wait_set {
    _Atomic uint32_t summary; /* the words that may have a bit set */
    _Atomic uint64_t words[WEIR_WAIT_SET_WORDS];
};

void weir_wait_set_arm(struct weir_wait_set *wait_set, uint32_t slot);
void weir_wait_set_disarm(struct weir_wait_set *wait_set, uint32_t slot);
void weir_wait_set_wake_armed(struct weir_wait_set *wait_set, struct weir_waiter *table);

static inline bool weir_wait_set_is_armed(const struct weir_wait_set *wait_set)
{
    return atomic_load(&wait_set->summary) != 0;
}

/* False once a waiter that armed its bit has been woken, or is about to be. */
static inline bool weir_wait_set_has(const struct weir_wait_set *wait_set, uint32_t slot)
{
    return (atomic_load(&wait_set->words[slot / 64]) >> slot % 64 & 1U) != 0;
}

static inline void weir_wait_set_wake(struct weir_wait_set *wait_set, struct weir_waiter *table)
{
    if (weir_wait_set_is_armed(wait_set)) {
        weir_wait_set_wake_armed(wait_set, table);
    }
}

/* Returns whether this kernel lets weir_fence_others work. */
bool weir_fence_prepare(void);

/* Makes every running thread of the process pass a full fence. It costs them an interrupt. */
void weir_fence_others(void);

#endif
