/*
 * A producer: the writer of one ring.
 *
 * While the ring has room and the producer has credit, publishing touches only its own memory and
 * two words of the topic that are rarely written. Everything else is left to admission.c.
 */
#ifndef WEIR_PRODUCER_PRODUCER_H
#define WEIR_PRODUCER_PRODUCER_H

#include "balancer/balancer.h"
#include "base/crc32c.h"
#include "os/stamp.h"

/* Where keyless messages go, and the bytes sent lately that the brokers' loads do not show yet. */
struct weir_spread {
    uint32_t partition;
    int64_t left_bytes; /* of the batch */
    uint64_t since;     /* the sequence from which `sent` counts */
    uint64_t sent[WEIR_MAX_BROKERS];
    uint32_t turns[WEIR_MAX_BROKERS];
};

/* What follows from a short body's first word. It is kept, since the next is often the same. */
struct weir_shape {
    uint64_t sizes; /* that word */
    uint32_t size;  /* padded */
    uint32_t cost;
    uint64_t sum;                 /* of that word alone */
    struct weir_crc32c_plan plan; /* for what follows the timestamp */
};

struct weir_producer {
    struct weir_producer_ring *producer_ring;
    struct weir_topic *topic;
    struct weir_balancer *balancer;

    /* The open reservation. */
    uint8_t *body;        /* NULL if there is none */
    uint64_t sizes;       /* the body's first word, with the size of all but the value */
    int64_t timestamp_ns; /* or 0 for the time of its commit */
    uint32_t capacity;
    uint32_t quick_most; /* a value of 1 to this many bytes is committed with no further check */
    uint32_t partition;

    /*
     * The *lane*: up to this position the ring has room for a short, bare value, and the fields
     * above suit one. Its bytes have been taken from the spread's batch.
     */
    uint32_t lane_end;
    uint32_t quick_mask; /* all ones while commits need no fence and no sync, and sums no call */
    uint32_t credit;
    uint32_t surcharge;  /* the ring's, copied off the drain's cache line */
    uint32_t most_bytes; /* of key, headers and value */
    uint32_t generation;
    uint32_t quiet_commits; /* since one last found a thread to wake */
    uint32_t guess_bytes;   /* what a serializer is offered first */
    bool is_fenced;
    bool is_durable;
    bool is_serializing;
    bool has_fast_crc;
    bool has_fd;
    /* What its descriptor is to tell of. Whoever clears it for one of them must keep the others. */
    bool awaits_room;
    bool awaits_drain;
    bool awaits_sync;
    uint64_t seen_progress; /* of its ring and its topic's consumers, when it last drained */
    struct weir_stamper stamper;
    struct weir_shape shape; /* of its last quick commit */
    struct weir_spread spread;
    struct weir_client client;
};

/* A message that asks for admission. */
struct weir_admission {
    uint32_t size; /* of its body, padded */
    uint32_t partition;
    bool is_keyless; /* any partition will do */
    bool is_tombstone;
    bool is_held_back; /* the topic is full, but is being rewritten */
};

/* Gets credit and room in the ring when they are not at hand, and returns the room in `*body`. */
int weir_admission_wait(struct weir_producer *producer, struct weir_admission *request,
                        int64_t timeout_ns, uint8_t **body, struct weir_error *error);

/* After a reservation that was not used up: an idle producer must not keep its topic's credit. */
void weir_admission_return_credit(struct weir_producer *producer);

/* Starts the next batch of keyless messages, on the least loaded broker. */
void weir_admission_pick_partition(struct weir_producer *producer);

/* receipt.c: after the descriptor was cleared for another reason, puts back news of a receipt. */
void weir_receipt_keep_news(struct weir_producer *producer);

int weir_producer_check(const struct weir_producer *producer, struct weir_error *error);

/* As weir_producer_open. */
int weir_producer_create(struct weir_balancer *balancer, const char *topic,
                         const struct weir_producer_options *options,
                         struct weir_producer **producer, struct weir_error *error);

#endif
