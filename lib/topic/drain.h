/*
 * Moving messages from a topic's rings into its logs.
 *
 * There is one rule for who does it: whoever needs a ring's messages out of it. That is a consumer
 * with nothing to read, a producer with no room, a flush, and at the linger the topic's drainer.
 *
 * A ring's progress moves before the log's end does, so no record can be synced or retired before
 * its ring knows that it is stored.
 */
#ifndef WEIR_TOPIC_DRAIN_H
#define WEIR_TOPIC_DRAIN_H

#include "topic/producer_ring.h"

/*
 * Stores what one ring holds now, or about `most` messages of it. Returns how many, or a failure;
 * WEIR_E_AGAIN means that room will come with background work. Unless it `waits` for another
 * thread's drain it gives WEIR_E_BUSY, with no text.
 */
int weir_drain_ring(struct weir_topic *topic, struct weir_producer_ring *producer_ring,
                    uint32_t most, bool waits, struct weir_error *error);

/* The same for every ring. Unless it `waits`, it passes over those that are busy or stuck. */
int weir_drain_topic(struct weir_topic *topic, uint32_t most, bool waits, struct weir_error *error);

/* Asks to be woken by the next message. The caller must then drain once more before it sleeps. */
void weir_drain_listen(struct weir_topic *topic, uint32_t slot);

/* flush.c. The waits need background work, so the caller must not hold the catalog's lock. */

/* Waits until one ring's messages, or with NULL all rings', are stored. */
int weir_flush_stored(struct weir_topic *topic, struct weir_producer_ring *producer_ring,
                      int64_t deadline_ns, struct weir_error *error);

/* Waits until a log is durable up to an offset. */
int weir_flush_log(struct weir_topic *topic, uint32_t partition, uint64_t offset,
                   int64_t deadline_ns, struct weir_error *error);

int weir_flush_check_level(uint32_t level, struct weir_error *error);

#endif
