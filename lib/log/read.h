/*
 * Reading a log: a cursor, and views that keep a segment from being reused.
 *
 * A view shows the bytes at the cursor, mapped or copied. The reader verifies each record itself as
 * it goes, and stops at one that fails. If the first fails, it calls weir_log_find_sound_record,
 * which turns to another copy or gives the gap. A view of a rewritten segment is always a copy.
 */
#ifndef WEIR_LOG_READ_H
#define WEIR_LOG_READ_H

#include "format/scan.h"
#include "log/hint.h"
#include "log/unpack.h"

struct weir_cursor {
    uint64_t offset;
    uint32_t salt;                  /* of the segment that `position` is in */
    uint32_t position;              /* 0 if it has to be looked up */
    uint32_t source;                /* the bit of the broker that it reads from, or 0 */
    uint32_t size;                  /* of the record at the position, if that is known */
    struct weir_batch_header batch; /* that the position lies within, if it holds the offset */
    bool wants_copy;                /* its last view failed, so the next is a copy */
    struct weir_hint hint;          /* from its last view */
};

/* A reader's memory for what cannot be mapped. It grows only while nothing of it is in use. */
struct weir_read_buffer {
    uint8_t *bytes;
    size_t capacity;
    size_t used;
    struct weir_open_pack *pack; /* for the next read to use */
};

struct weir_view {
    struct weir_log *log;
    struct weir_segment *segment; /* pinned; NULL for a copy */
    struct weir_handle *mapping;
    const uint8_t *bytes;
    uint32_t size;
    uint32_t salt;
    uint64_t base;
    uint64_t end; /* of the records that it may hold */
    bool is_unpacked;
};

enum weir_read {
    WEIR_READ_NOTHING,
    WEIR_READ_VIEW,
    WEIR_READ_GAP,
    WEIR_READ_AGAIN,
};

/* Returns a weir_read. `most` says how many records are wanted, which bounds a copy. */
int weir_log_read(struct weir_log *log, struct weir_cursor *cursor, size_t most,
                  struct weir_read_buffer *buffer, struct weir_view *view, struct weir_gap *gap,
                  struct weir_error *error);

/* A reader gives up after this many reads of one offset, with this failure. */
#define WEIR_READ_TRIES 8U
int weir_log_fail_unsteady(const struct weir_log *log, struct weir_error *error);

/* Returns WEIR_READ_AGAIN with the cursor on a record that verifies, or another weir_read. */
int weir_log_find_sound_record(struct weir_log *log, struct weir_cursor *cursor,
                               struct weir_gap *gap, struct weir_error *error);

void weir_view_end(struct weir_view *view);

/* Moves a cursor, and stops counting it among its broker's readers. */
void weir_cursor_move(struct weir_cursor *cursor, struct weir_storage *storage, uint64_t offset);

/* Starts to scan the cursor's last view. */
struct weir_scan weir_cursor_scan(const struct weir_cursor *cursor, const struct weir_view *view,
                                  bool is_trusted);

/* Moves as far as that scan has come, and returns the bytes that it took from the view. */
uint32_t weir_cursor_advance(struct weir_cursor *cursor, struct weir_view *view,
                             const struct weir_scan *scan);

/* Moves past a gap, which is cut short at `limit` if its messages can be counted. */
void weir_cursor_pass_gap(struct weir_cursor *cursor, struct weir_gap *gap, uint64_t limit);

/* `blank` gives the topic, the partition and the tenure. */
struct weir_message weir_gap_message(struct weir_message blank, const struct weir_gap *gap);

/* The broker among some that has the fewest readers, and of those the least read. */
uint32_t weir_storage_idlest_broker(const struct weir_storage *storage, uint32_t brokers);

#endif
