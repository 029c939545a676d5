/*
 * Numbered messages. A value starts with its number, and the rest of it follows from that number,
 * so that any reader can tell which message it has and whether it is whole.
 */
#ifndef SUPPORT_TRAFFIC_H
#define SUPPORT_TRAFFIC_H

#include "check.h"

#define TRAFFIC_VALUE_BYTES 200
#define TRAFFIC_BATCH 64
#define TRAFFIC_BROKEN UINT64_MAX

/* These three assert nothing, so any thread may call them. A value has at least 8 bytes. */
int traffic_send(struct weir_producer *producer, const struct weir_envelope *envelope,
                 uint64_t number, size_t size, int64_t timeout_ns);
uint64_t traffic_number(const struct weir_message *message); /* or TRAFFIC_BROKEN */
int traffic_poll(struct weir_consumer *consumer, struct weir_message *messages, size_t capacity,
                 int64_t timeout_ns);

/* Publishes `count` values of TRAFFIC_VALUE_BYTES, numbered from `first`. */
void traffic_publish(struct weir_producer *producer, const struct weir_envelope *envelope,
                     uint64_t first, uint64_t count);

/* The same, each with its number as its dedup_id. */
void traffic_publish_ids(struct weir_producer *producer, uint64_t first, uint64_t count);

/* Publishes from `first` until the topic is full for good, and returns how many it took. */
uint64_t traffic_fill(struct weir_producer *producer, uint64_t first);

/* Waits for one message, summary or gap. */
struct weir_message traffic_next(struct weir_consumer *consumer);

/* The next `count` messages are numbered from `first`, in order. */
void traffic_expect(struct weir_consumer *consumer, uint64_t first, uint64_t count);

/* A poll has nothing now. */
void traffic_expect_none(struct weir_consumer *consumer);

/* The next thing is a gap for this reason. */
struct weir_message traffic_expect_gap(struct weir_consumer *consumer, uint32_t reason);

void traffic_commit(struct weir_consumer *consumer);
struct weir_consumer_stats traffic_stats(struct weir_consumer *consumer);

#endif
