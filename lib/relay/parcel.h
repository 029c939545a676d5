/*
 * A parcel is the relay's copy of one message or gap. A lane is one topic's way through the relay.
 *
 *   intake --> schedule --> tickets --> (the sink) --> done, or dead-lettered --> committed
 *                 ^                         |
 *                 +--------- retry ---------+
 *
 * The ledger owns a parcel from first to last, and the other modules only link it.
 */
#ifndef WEIR_RELAY_PARCEL_H
#define WEIR_RELAY_PARCEL_H

#include <stdbool.h>

#include <weir.h>

#include "relay/heap.h"

struct weir_relay_lane {
    char topic[WEIR_NAME_SIZE];
    int32_t priority;
    /* The lane takes no more once the whole relay holds this much. The rest is for higher ones. */
    uint32_t ceiling_messages;
    uint64_t ceiling_bytes;
    bool is_paused;
    struct weir_heap *held;     /* parcels that were read and do not fit yet, by arrival */
    struct weir_heap *ready;    /* the schedule's keys, by the arrival of their oldest parcel */
    struct weir_track **tracks; /* the ledger's, by partition */
    uint32_t track_count;
};

struct weir_parcel {
    struct weir_heap node;    /* ranked by arrival */
    struct weir_parcel *next; /* in one queue, or among the tickets */
    struct weir_parcel *next_in_track;
    struct weir_relay_lane *lane;
    struct weir_track *track;
    struct weir_schedule_key *key;
    struct weir_sink_batch *batch;
    char *reason; /* why the sink refused it, or NULL */
    uint64_t ticket;
    int64_t stored_by_ns; /* on the clock of ages */
    uint32_t outcome;
    bool is_settled;
    bool is_orphan; /* its partition has changed hands, so it is neither sent nor committed */
    struct weir_message message;
    _Alignas(8) unsigned char bytes[]; /* value, key, headers */
};

struct weir_parcel_queue {
    struct weir_parcel *first;
    struct weir_parcel *last;
};

static inline uint64_t weir_parcel_bytes(const struct weir_message *message)
{
    return (uint64_t)message->value_size + message->key_size + message->headers_size;
}

static inline void weir_parcel_enqueue(struct weir_parcel_queue *queue, struct weir_parcel *parcel)
{
    parcel->next = NULL;
    if (queue->first == NULL) {
        queue->first = parcel;
    } else {
        queue->last->next = parcel;
    }
    queue->last = parcel;
}

/* Returns NULL if the queue is empty. */
static inline struct weir_parcel *weir_parcel_dequeue(struct weir_parcel_queue *queue)
{
    struct weir_parcel *parcel = queue->first;

    if (parcel != NULL) {
        queue->first = parcel->next;
    }
    return parcel;
}

/* The size of a hash table for `count` parcels or keys: a power of two. */
static inline size_t weir_parcel_buckets(uint32_t count)
{
    size_t buckets = 1;

    while (buckets < count) {
        buckets *= 2;
    }
    return buckets;
}

#endif
