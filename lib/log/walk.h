/*
 * Walking a segment's records with pread, across its copies and past damage.
 *
 * This is the careful way to read, for recovery, seeking, verifying and healing. It allocates
 * nothing, and its time is linear in the bytes that it passes. Since copies are identical, a record
 * that one lacks is taken from the same place in another; where all lack it, the walk searches for
 * the next record that verifies.
 *
 * It starts with the log locked. It may go on unlocked, if the segment is pinned.
 */
#ifndef WEIR_LOG_WALK_H
#define WEIR_LOG_WALK_H

#include "format/record.h"
#include "log/log.h"

#define WEIR_WALK_BUFFER_BYTES 16384U

struct weir_walk_buffer {
    uint32_t copy; /* an index into `files` */
    uint32_t position;
    uint32_t size;
    uint8_t bytes[WEIR_WALK_BUFFER_BYTES];
};

struct weir_walk {
    struct weir_storage *storage;
    struct weir_handle *files[WEIR_MAX_BROKERS]; /* the preferred copy first */
    uint32_t copies;
    uint32_t salt;
    uint32_t limit; /* no record reaches beyond this position */
    uint32_t span;  /* or has an index as high as this */
    bool searches;  /* false to stop at the first hole */
    struct weir_record_place next;
    uint32_t failed_broker; /* the broker of the last failed read */

    /* The record that was found last. */
    struct weir_record_place place;
    uint32_t size;
    uint32_t copy; /* the index in `files` of the copy that had it */
    uint32_t broker;
    uint8_t head[WEIR_RECORD_LEAST];

    struct weir_walk_buffer buffers[2];
};

/*
 * Locked. A copy whose file is gone is left out. Returns a negated errno, which is -ENODEV if all
 * copies are offline: that can happen at any moment, and says nothing about their records.
 */
int weir_walk_start(struct weir_walk *walk, struct weir_log *log, struct weir_segment *segment,
                    uint32_t brokers, uint32_t preferred, struct weir_record_place from);
void weir_walk_end(struct weir_walk *walk);

/* Returns 1 for a record, 0 at the end, or a negated errno if a copy that is needed fails. */
int weir_walk_next(struct weir_walk *walk);

/* Writes the record that was found into the preferred copy, if it came from another. */
int weir_walk_mend(struct weir_walk *walk);

#endif
