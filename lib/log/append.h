/*
 * Appending records to every copy of a log.
 *
 * A busy log is written through a mapping of one copy, and a slow one with pwrite, which dirties
 * fewer pages for each sync. The other copies always get the same bytes with pwrite.
 */
#ifndef WEIR_LOG_APPEND_H
#define WEIR_LOG_APPEND_H

#include "format/record.h"
#include "log/hint.h"
#include "log/trail.h"

#define WEIR_STAGING_BYTES (128 * 1024U)

/* A frame on its way from a ring to a log. */
struct weir_entry {
    uint32_t position; /* in the ring */
    uint32_t size;     /* of its body, padded */
    uint32_t sum;
    uint16_t number; /* its sequence less the origin's */
    uint16_t partition;
};

/*
 * Frames that an append of one entry may add, though they are not listed: those behind it in the
 * ring, for as long as they are plain and have bodies of at most WEIR_UNLISTED_BYTES. The entry
 * must be such a frame too.
 */
struct weir_unlisted {
    uint32_t stop; /* they start before this position; 0 for none */
    uint32_t most; /* frames, with the entry */
};

#define WEIR_UNLISTED_BYTES 960U

struct weir_append {
    uint8_t *ring; /* its content does not change, but see WEIR_COPY_AND_CLAIM */
    const struct weir_entry *entries;
    uint32_t count;
    struct weir_unlisted unlisted;
    enum weir_copying copying;
    struct weir_origin origin;
    struct weir_trail *trail; /* the producer's in this log, or NULL */
    struct weir_hint *hint;   /* for the next append to this log */
    uint8_t *staging;         /* WEIR_STAGING_BYTES for the log to use */
};

static inline bool weir_append_has_unlisted(const struct weir_append *append)
{
    return append->unlisted.stop != 0;
}

static inline const uint8_t *weir_entry_body(const struct weir_append *append,
                                             const struct weir_entry *entry)
{
    return append->ring + entry->position + WEIR_BATCHED_HEAD;
}

/* Records that have been written behind a log's end. */
struct weir_run {
    uint32_t count;
    uint32_t size;
    uint32_t frame_bytes; /* what they took in the ring */
};

/* Locked. Writes the first entries, at least one, or fails. A kill may then keep them. */
int weir_log_write(struct weir_log *log, const struct weir_append *append, struct weir_run *run,
                   struct weir_error *error);

/*
 * Still locked. Moves the end past them. Returns the bytes by which `live` has grown, which the
 * caller puts in the account in place of their credit.
 */
uint64_t weir_log_publish(struct weir_log *log, const struct weir_append *append,
                          struct weir_run run);

/* Locked. In place of both, for first entries that are duplicates of messages before its end. */
void weir_log_pass_over(struct weir_log *log, const struct weir_append *append);

#endif
