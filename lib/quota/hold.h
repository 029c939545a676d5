/*
 * A backup's *hold* on a topic that promises to keep messages: nothing from a log's `held_from` on
 * is retired or shed for room. Expiry ignores it.
 *
 * Whoever finds it in the way *presses* it, and the backup then turns to that partition. A hold
 * that stays pressed for its timeout *lapses*, which fails the backup, so publishing never waits
 * longer.
 */
#ifndef WEIR_QUOTA_HOLD_H
#define WEIR_QUOTA_HOLD_H

#include "quota/budget.h"

/* Before the commits and the ends are taken. Does nothing for a topic that may drop any message. */
void weir_hold_begin(struct weir_budget *budget, struct weir_quota *quota, int64_t timeout_ns);

/* All below `offset` has been copied, or with UINT64_MAX all that is wanted. */
void weir_hold_advance(struct weir_quota *quota, uint32_t partition, uint64_t offset);

void weir_hold_end(struct weir_quota *quota);

/* Returns whether it covers any offset below `end`, and if so presses it. */
bool weir_hold_press(struct weir_quota *quota, uint32_t partition, uint64_t end);

/* The partition that somebody waits for, or UINT32_MAX. */
static inline uint32_t weir_hold_pressed_log(const struct weir_quota *quota)
{
    return atomic_load(&quota->hold.lapse_ns) != 0 ? atomic_load(&quota->hold.pressed_log)
                                                   : UINT32_MAX;
}

static inline bool weir_hold_has_lapsed(const struct weir_quota *quota)
{
    return atomic_load(&quota->hold.has_lapsed);
}

/* For the topic's drainer. Lets it lapse if it is due, and returns when it would be. */
int64_t weir_hold_watch(struct weir_quota *quota, int64_t now_ns);

#endif
