/*
 * A ring as its topic knows it: the file, and what outlives the producer that writes it.
 *
 * A ring whose producer is gone is closed. It is drained like any other, and goes with its last
 * user once it is empty. The list is under the topic's `rings_lock`, and each ring's reading end
 * under a lock of its own, so several rings can be drained at once.
 */
#ifndef WEIR_TOPIC_PRODUCER_RING_H
#define WEIR_TOPIC_PRODUCER_RING_H

#include "log/trail.h"
#include "ring/mapped.h"
#include "ring/ring.h"
#include "topic/topic.h"

struct weir_producer_ring {
    struct weir_ring ring;
    struct weir_mutex lock;
    struct weir_mapped file;
    uint32_t surcharge;        /* see weir_record_cost */
    struct weir_trail *trails; /* one for each partition, unless it is recovered */
    _Atomic uint64_t *ends; /* if it is: the sequence after its last message in each log's tail */
    _Atomic uint32_t
        watcher; /* one more than the slot of whoever is to hear of its next drain, or 0 */
    _Atomic uint32_t peak_bytes;
    _Atomic int failure;       /* of its last drain, or WEIR_OK */
    _Atomic bool is_contended; /* somebody found it locked, and waits to hear */
    bool is_recovered;         /* it was left by an earlier owner of the store */

    /* Under the topic's `rings_lock`. */
    struct weir_producer_ring *next;
    uint32_t users;
    uint32_t seen_written; /* by the drainer, at its last round */
    bool is_closed;
};

/* Returns one with no file yet, or NULL for want of memory. */
struct weir_producer_ring *weir_producer_ring_allocate(void);
void weir_producer_ring_free(struct weir_producer_ring *producer_ring);

/* Under the catalog's lock, with its room claimed. Makes the file, and lists it with one user. */
int weir_producer_ring_create(struct weir_topic *topic, uint32_t size,
                              struct weir_producer_ring **producer_ring, struct weir_error *error);

/* Lists it by age, so that what an earlier producer left is stored first. */
void weir_producer_ring_enlist(struct weir_topic *topic, struct weir_producer_ring *producer_ring);

/* Its producer lets go. If it is empty, it is gone when this returns, unless a copy was just
 * dropped. */
void weir_producer_ring_close(struct weir_topic *topic, struct weir_producer_ring *producer_ring);

/*
 * Walks a topic's rings from NULL to NULL, as a user of each in turn. With `skips_idle` it leaves
 * out those that are open and empty.
 */
struct weir_producer_ring *weir_producer_ring_next(struct weir_topic *topic,
                                                   struct weir_producer_ring *producer_ring,
                                                   bool skips_idle);

/*
 * Locks its reading end. Unless it `waits` it may return false, and then those who wait for room or
 * for messages are woken when it is unlocked.
 */
bool weir_producer_ring_lock(struct weir_producer_ring *producer_ring, bool waits);
void weir_producer_ring_unlock(struct weir_topic *topic, struct weir_producer_ring *producer_ring);

/* Has the waiter in a slot signalled once, after the next drain or its failure. */
void weir_producer_ring_watch(struct weir_producer_ring *producer_ring, uint32_t slot);

struct weir_ring_name {
    char text[32];
};

struct weir_ring_name weir_producer_ring_name(uint64_t producer_id);

/* Returns a negated errno. */
int weir_producer_ring_sync(const struct weir_registry *registry,
                            const struct weir_producer_ring *producer_ring);

/* Notes in the status if a ring's file was removed. It cannot be made again while it is written. */
void weir_producer_rings_check_files(struct weir_topic *topic);

/* Whether anything was published since the last call. */
bool weir_producer_rings_have_flowed(struct weir_topic *topic);

/* All that the topic has ever accepted. */
uint64_t weir_topic_count_accepted(struct weir_topic *topic);

/*
 * For a topic that is not listed: drops its rings, its segments and its quota. The files of its
 * segments stay, and are paid for until its account is cleared. Those of its rings stay unless it
 * was shut.
 */
void weir_topic_empty(struct weir_topic *topic);

#endif
