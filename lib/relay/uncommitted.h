/*
 * What the relay has read and not yet committed, in the order of each partition.
 *
 * A commit passes only settled deliveries with no unsettled one before them. A delivery counts as
 * in flight from its admission until that commit, which bounds both the memory and what a kill
 * makes the next relay send again.
 */
#ifndef WEIR_RELAY_UNCOMMITTED_H
#define WEIR_RELAY_UNCOMMITTED_H

#include "relay/delivery.h"

struct weir_uncommitted {
    struct weir_partition_queue *movable; /* partitions whose oldest delivery is settled */
    int64_t arrivals;
    uint64_t bytes;
    uint32_t messages;
};

/* Copies a view, for the caller to free. Returns NULL if memory is short. */
struct weir_delivery *weir_uncommitted_copy(struct weir_topic_queue *topic_queue,
                                            const struct weir_message *message);

/* Whether such a copy's message has been admitted since the relay gained its partition. */
bool weir_uncommitted_was_admitted(const struct weir_delivery *copy);

/* Copies a view, and keeps it. Returns NULL if memory is short. */
struct weir_delivery *weir_uncommitted_record(struct weir_uncommitted *uncommitted,
                                              struct weir_topic_queue *topic_queue,
                                              const struct weir_message *message);

/* Counts a delivery as in flight. It must be admitted before it is settled. */
void weir_uncommitted_admit(struct weir_uncommitted *uncommitted,
                            const struct weir_delivery *delivery);

void weir_uncommitted_settle(struct weir_uncommitted *uncommitted, struct weir_delivery *delivery);

/* Commits and frees all that it can. After a failure, the next call tries the rest again. */
int weir_uncommitted_commit(struct weir_uncommitted *uncommitted, struct weir_consumer *consumer,
                            struct weir_error *error);

/* The partition has changed hands: its deliveries are neither sent nor committed. May return NULL.
 */
const struct weir_partition_queue *weir_uncommitted_revoke(struct weir_topic_queue *topic_queue,
                                                           uint32_t partition);

/* Frees a topic queue's deliveries, wherever else they are linked. */
void weir_uncommitted_discard(struct weir_topic_queue *topic_queue);

#endif
