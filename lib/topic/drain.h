/*
 * Moving messages from a topic's rings into its logs.
 *
 * It is a duty, not a thread: a consumer with nothing to read does it, or a producer with no room,
 * or the drainer at the linger deadline. One of them at a time drains a topic. A ring's progress is
 * advanced under the lock of the log that was appended to, so no record can be retired before its
 * ring knows that it is stored.
 */
#ifndef WEIR_TOPIC_DRAIN_H
#define WEIR_TOPIC_DRAIN_H

#include "topic/producer_ring.h"

/*
 * With the drain locked. Stores what one ring holds now, or about `most` messages of it. Returns
 * how many, or a failure; WEIR_E_AGAIN means that room will come with the next checkpoint.
 */
int weir_drain_producer_ring(struct weir_topic *topic, struct weir_producer_ring *producer_ring,
                             uint32_t most, struct weir_error *error);

/* The same for every ring. It unlocks the drain. */
int weir_drain_and_unlock(struct weir_topic *topic, uint32_t most, struct weir_error *error);

/* Asks to be woken by the next message. The caller must then drain once more before it sleeps. */
void weir_drain_listen(struct weir_topic *topic, uint32_t slot);

/* flush.c. The waits need background work, so the caller must not hold `admin`. */

/* Waits until one ring's messages, or with NULL all rings', are stored. */
int weir_flush_stored(struct weir_topic *topic, struct weir_producer_ring *producer_ring,
                      int64_t deadline_ns, struct weir_error *error);

/* Waits until a log is durable up to an offset. */
int weir_flush_log(struct weir_topic *topic, uint32_t partition, uint64_t offset,
                   int64_t deadline_ns, struct weir_error *error);

int weir_flush_check_level(uint32_t level, struct weir_error *error);

#endif
