/*
 * A ring as its topic knows it: the file, and what outlives the producer that writes it.
 *
 * A ring whose producer is gone is closed. It is drained like any other, and removed when empty.
 * Rings are listed and freed under the topic's drain lock.
 */
#ifndef WEIR_TOPIC_PRODUCER_RING_H
#define WEIR_TOPIC_PRODUCER_RING_H

#include "ring/mapped.h"
#include "ring/ring.h"
#include "topic/topic.h"

struct weir_producer_ring {
    struct weir_ring ring;
    struct weir_mapped file;
    struct weir_producer_ring *next;
    struct weir_cost_model cost_model;
    /*
     * For each partition, the offset after its last message there. While a recovered ring's logs
     * are loaded, the sequence after it instead.
     */
    _Atomic uint64_t *ends;
    _Atomic uint64_t drained; /* frames */
    _Atomic uint32_t peak_bytes;
    uint32_t seen_written; /* by the drainer, at its last round */
    bool is_stuck;         /* its last drain failed */
    bool is_closed;
    bool is_recovered; /* it was left by an earlier owner of the store */
};

/* Under `admin`. Makes the file and lists the ring. The budget for it must be claimed. */
int weir_producer_ring_create(struct weir_topic *topic, uint32_t size,
                              struct weir_producer_ring **producer_ring, struct weir_error *error);

/* With the drain locked. Its producer is gone, and it goes too once it is empty. */
void weir_producer_ring_close(struct weir_producer_ring *producer_ring);

/* With the drain locked. Unlists and frees the ring, and removes its file unless `is_kept`. */
void weir_producer_ring_destroy(struct weir_topic *topic, struct weir_producer_ring *producer_ring,
                                bool is_kept);

/* Lists it by age, so that what an earlier producer left is stored first. */
void weir_producer_ring_enlist(struct weir_topic *topic, struct weir_producer_ring *producer_ring);
void weir_producer_ring_free(struct weir_producer_ring *producer_ring);

struct weir_ring_name {
    char text[32];
};

struct weir_ring_name weir_producer_ring_name(uint64_t producer_id);

/* Returns a negated errno. */
int weir_producer_ring_sync(const struct weir_registry *registry,
                            const struct weir_producer_ring *producer_ring);

/* Fails if a ring's file was removed. It cannot be made again while its producer writes to it. */
int weir_producer_rings_check_files(struct weir_topic *topic, struct weir_error *error);

/* For a topic that is shut: drops the rings without a producer, the segments and the quota. */
void weir_topic_empty(struct weir_topic *topic);

#endif
