/*
 * Bells: telling any number of waiters of an event, at the price of one load while none listens.
 *
 * Waiters sit in a table that outlives them, so a bell is a set of bits and ringing takes no lock.
 * A listener arms the bell, looks for the event once more, and sleeps. Ringing disarms it.
 *
 * That needs a full fence on each side. Listeners pay theirs by arming. A ringer pays with a
 * sequentially consistent store of the event, or leaves it to the listeners: see weir_fence_others.
 */
#ifndef WEIR_OS_BELL_H
#define WEIR_OS_BELL_H

#include "os/wake.h"

#define WEIR_BELL_WORDS 32U
#define WEIR_WAITERS (WEIR_BELL_WORDS * 32U)

struct weir_bell {
    _Atomic uint32_t summary; /* the words that may have a bit set */
    _Atomic uint32_t words[WEIR_BELL_WORDS];
};

void weir_bell_arm(struct weir_bell *bell, uint32_t slot);
void weir_bell_disarm(struct weir_bell *bell, uint32_t slot);
void weir_bell_ring_armed(struct weir_bell *bell, struct weir_waiter *table);

static inline bool weir_bell_is_armed(const struct weir_bell *bell)
{
    return atomic_load(&bell->summary) != 0;
}

static inline void weir_bell_ring(struct weir_bell *bell, struct weir_waiter *table)
{
    if (weir_bell_is_armed(bell)) {
        weir_bell_ring_armed(bell, table);
    }
}

/* Returns whether this kernel lets weir_fence_others work. */
bool weir_fence_prepare(void);

/* Makes every running thread of the process pass a full fence. It costs them an interrupt. */
void weir_fence_others(void);

#endif
