/*
 * Walking a segment's records with pread, across its copies and past damage.
 *
 * This is the careful way to read, for recovery, seeking, verifying and healing. It allocates
 * nothing, and its time is linear in the bytes that it passes. Since copies are identical, a record
 * that one lacks is taken from the same place in another; where all lack it, the walk searches for
 * the next record that verifies. In a rewritten segment each pack counts as one record, which has
 * the index of its first offset.
 *
 * It starts with the log locked. It may go on unlocked, if the segment is pinned.
 */
#ifndef WEIR_LOG_WALK_H
#define WEIR_LOG_WALK_H

#include "format/record.h"
#include "log/log.h"

#define WEIR_WALK_BUFFER_BYTES 16384U

struct weir_walk_copy {
    struct weir_handle *file;
    uint32_t position; /* of what its part of the buffer holds */
    uint32_t size;
};

/* Bytes of a segment that verify in one of its copies. */
struct weir_extent {
    uint32_t position;
    uint32_t size;
    uint32_t copy; /* an index into `copies` */
};

struct weir_walk {
    struct weir_storage *storage;
    struct weir_walk_copy copies[WEIR_MAX_BROKERS]; /* the preferred one first */
    uint32_t copy_count;
    uint32_t salt;
    uint32_t limit; /* no record reaches beyond this position */
    uint32_t span;  /* or has an index as high as this */
    bool searches;  /* false to stop at the first hole */
    bool has_packs;
    struct weir_record_place next;
    struct weir_record_place resume; /* `next`, or the start of the batch that it lies within */
    uint32_t failed_broker;          /* the broker of the last failed read */
    struct weir_batch_header batch;  /* the last that was seen */
    struct weir_extent header;       /* and its header */

    /* The record that was found last. */
    struct weir_record record;
    struct weir_extent extent;
    struct weir_record_place start; /* of its batch, or its own */
    int64_t timestamp_ns;
    uint32_t record_span; /* of offsets */
    uint32_t check;
    uint32_t broker;
    bool is_batched;
    bool is_borrowed; /* it or its header came from another copy than the preferred one */

    uint8_t buffer[WEIR_WALK_BUFFER_BYTES];
};

/*
 * Locked. `from` is not within a batch. A copy whose file is gone is left out. Returns a negated
 * errno, which is -ENODEV if all copies are offline: that can happen at any moment, and says
 * nothing about their records.
 */
int weir_walk_start(struct weir_walk *walk, struct weir_log *log, struct weir_segment *segment,
                    uint32_t brokers, uint32_t preferred, struct weir_record_place from);
void weir_walk_end(struct weir_walk *walk);

/* Says that it starts within this batch after all. It is then good only for finding records. */
void weir_walk_enter(struct weir_walk *walk, const struct weir_batch_header *batch);

/* The preferred copy, or else the first that there is. */
static inline struct weir_handle *weir_walk_file(const struct weir_walk *walk)
{
    return walk->copies[0].file;
}

/* Returns 1 for a record, 0 at the end, or a negated errno if a copy that is needed fails. */
int weir_walk_next(struct weir_walk *walk);

/* Notes the record that was found. */
static inline void weir_walk_index(const struct weir_walk *walk, struct weir_index *index)
{
    weir_index_note(index, walk->start, walk->timestamp_ns);
}

/* Reads the extras of the record that was found. They last until the walk is used again. */
int weir_walk_extras(struct weir_walk *walk, struct weir_extras *extras);

/* Writes the record that was found into the preferred copy, if it came from another. */
int weir_walk_mend(struct weir_walk *walk);

/* Writes the preferred copy's own bytes again, from a position up to the next record. */
int weir_walk_write_again(struct weir_walk *walk, uint32_t position);

#endif
