/*
 * The disk that a topic sets aside for rewriting, since what frees space must not lack it: one new
 * segment on each copy, and the ends of blocks that sealing segments early wastes.
 *
 * It is taken as the store has room, before any credit. Functions take the accounts' lock
 * themselves unless they say "locked".
 */
#ifndef WEIR_QUOTA_REWRITE_ROOM_H
#define WEIR_QUOTA_REWRITE_ROOM_H

#include "quota/quota.h"

/* A sealed segment below this size is merged into the next that is rewritten. */
static inline uint32_t weir_rewrite_small_bytes(const struct weir_quota *quota)
{
    return (uint32_t)weir_min(64 * WEIR_KIB, atomic_load(&quota->topic_files.segment_bytes));
}

/* The least that a topic with these options sets aside. */
uint64_t weir_rewrite_room_least(const struct weir_topic_options *options);

/* Locked, once its segments' size is planned. `most_bytes` is all that the topic could hold. */
void weir_rewrite_room_plan(struct weir_quota *quota, uint64_t most_bytes);

/* Locked. Sets aside what is lacking, as far as the store has room. */
void weir_rewrite_room_fill(struct weir_quota *quota);

/* The same, and returns the size of the largest file that a rewrite should make. */
uint32_t weir_rewrite_room_take(struct weir_quota *quota);

/* Lets messages have it until it is taken again, unless the topic sheds. Returns whether it did. */
bool weir_rewrite_room_lend(struct weir_quota *quota);

/* Whether it still covers what sealing one more segment early may waste. */
bool weir_rewrite_room_may_seal(struct weir_quota *quota);

#endif
