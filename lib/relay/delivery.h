/*
 * A delivery is the relay's copy of one message or gap. A topic queue holds one topic's deliveries
 * and its limits.
 *
 *   fetch ---> schedule --> tickets --> (the sink) --> done, or dead-lettered --> committed
 *                 ^                         |
 *                 +--------- retry ---------+
 *
 * uncommitted.c owns a delivery from first to last, unless it is a probe of scout.c, and
 * the other modules only link it.
 */
#ifndef WEIR_RELAY_DELIVERY_H
#define WEIR_RELAY_DELIVERY_H

#include <stdbool.h>

#include <weir.h>

#include "relay/heap.h"

struct weir_topic_queue {
    char topic[WEIR_NAME_SIZE];
    int32_t priority;
    uint32_t number; /* among those of its relay */
    /* It takes no more once the whole relay holds this much. The rest is for higher priorities. */
    uint32_t ceiling_messages;
    uint64_t ceiling_bytes;
    bool is_paused;
    struct weir_heap *held;  /* deliveries that were read and do not fit yet, by arrival */
    struct weir_heap *ready; /* the schedule's keys, by the arrival of their oldest delivery */
    struct weir_partition_queue **partition_queues; /* uncommitted.c's, by partition */
    uint32_t partition_queue_count;
};

/* The array that the sink was given, which lives until the last of it is acknowledged. */
struct weir_sink_batch {
    uint32_t count;
    uint32_t owed;
    struct weir_message messages[];
};

struct weir_delivery {
    struct weir_heap node;      /* ranked by arrival */
    struct weir_delivery *next; /* in one queue, or among the tickets */
    struct weir_delivery *next_in_partition_queue;
    struct weir_topic_queue *topic_queue;
    struct weir_partition_queue *partition_queue;
    struct weir_schedule_key *key;
    struct weir_sink_batch *batch;
    char *reason; /* why the sink refused it or failed its last attempt, or NULL */
    uint64_t ticket;
    uint64_t judged_ticket; /* a later one must pass for its next failure to count */
    int64_t stored_by_ns;   /* as an age of the store */
    uint32_t outcome;
    uint32_t strikes; /* the failures that have counted */
    bool is_last_attempt;
    bool is_given_up; /* it has reached the limit on attempts, or waits behind one that has */
    bool is_settled;
    bool is_revoked; /* its partition has changed hands, so it is neither sent nor committed */
    struct weir_message message;
    _Alignas(8) unsigned char bytes[]; /* value, key, headers */
};

struct weir_delivery_queue {
    struct weir_delivery *first;
    struct weir_delivery *last;
};

static inline uint64_t weir_delivery_bytes(const struct weir_message *message)
{
    return (uint64_t)message->value_size + message->key_size + message->headers_size;
}

static inline void weir_delivery_enqueue(struct weir_delivery_queue *queue,
                                         struct weir_delivery *delivery)
{
    delivery->next = NULL;
    if (queue->first == NULL) {
        queue->first = delivery;
    } else {
        queue->last->next = delivery;
    }
    queue->last = delivery;
}

/* Returns NULL if the queue is empty. */
static inline struct weir_delivery *weir_delivery_dequeue(struct weir_delivery_queue *queue)
{
    struct weir_delivery *delivery = queue->first;

    if (delivery != NULL) {
        queue->first = delivery->next;
    }
    return delivery;
}

/* The size of a hash table for `count` deliveries or keys: a power of two. */
static inline size_t weir_delivery_buckets(uint32_t count)
{
    size_t buckets = 1;

    while (buckets < count) {
        buckets *= 2;
    }
    return buckets;
}

#endif
