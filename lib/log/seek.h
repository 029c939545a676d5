/*
 * Finding places in a log through its indexes, which are read on demand and rebuilt if need be.
 */
#ifndef WEIR_LOG_SEEK_H
#define WEIR_LOG_SEEK_H

#include "log/log.h"

/* Locked. Reads the footer of one copy. Returns a weir_footer_state, or a negated errno. */
int weir_log_read_footer(struct weir_log *log, struct weir_segment *segment, uint32_t broker,
                         struct weir_index *index, struct weir_summary *summary);

/* Locked. Writes a sealed segment's footer on each copy that has room. It is only a hint. */
void weir_log_write_footer(struct weir_log *log, struct weir_segment *segment,
                           const struct weir_index *index);

/* Locked. Gives a segment's index. Returns a negated errno. */
int weir_log_index(struct weir_log *log, struct weir_segment *segment, struct weir_index *index);

/* Locked. Reads a sealed segment's used size and age. If the disk cannot tell, it counts as new. */
void weir_log_load_summary(struct weir_log *log, struct weir_segment *segment);

/* Locked. The age of the store when a segment took its last record. */
int64_t weir_log_last_append_in(struct weir_log *log, struct weir_segment *segment);

/* The first offset whose timestamp is not earlier, or the start of its pack; or the end. */
int weir_log_find_time(struct weir_log *log, int64_t timestamp_ns, uint64_t *offset,
                       struct weir_error *error);

/* The bytes from an offset on, and how long ago it was stored. */
void weir_log_measure_from(struct weir_log *log, uint64_t offset, uint64_t *bytes,
                           int64_t *waited_ns);

/* Returns the end of the messages from `offset` on that are retained but too old. */
uint64_t weir_log_skip_expired(struct weir_log *log, uint64_t offset);

/* An age of the store by which an offset had been stored for certain. */
int64_t weir_log_stored_by_ns(struct weir_log *log, uint64_t offset);

#endif
