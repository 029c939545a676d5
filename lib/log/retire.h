/*
 * Taking the oldest segments out of a log.
 *
 * Retiring moves the start. The file keeps its name until a checkpoint has made that start, and the
 * commits that allowed it, durable; unless none of its records was ever synced, which is why a log
 * that is consumed in time reuses its segments without waiting for the disk.
 */
#ifndef WEIR_LOG_RETIRE_H
#define WEIR_LOG_RETIRE_H

#include "log/log.h"

/*
 * Locked, and touches no file. Retires the oldest segment for room, if it ends by `most_end`, and
 * is sealed or `may_be_active`. Its file is kept for reuse only with `is_reused`. If readers pin
 * every segment, nothing would be gained, and retention is shown none until that changes. Returns
 * how many of its messages were not committed.
 */
uint64_t weir_log_evict(struct weir_log *log, uint64_t most_end, bool may_be_active,
                        bool is_reused);

/*
 * Retires the segments that are older than `max_age_ns`, and adds their uncommitted messages to
 * `*lost`. Returns the age at which the next will be that old, or WEIR_NEVER if there is none.
 */
int64_t weir_log_expire(struct weir_log *log, int64_t max_age_ns, uint64_t *lost);

/* Locked. Moves the start past the oldest segment, which must not be active. */
void weir_log_retire_first(struct weir_log *log);

/*
 * Locked. Releases the retired segments that may go, and returns 1 if there were any. Otherwise
 * returns WEIR_E_AGAIN if some wait for a checkpoint, which it asks for.
 */
int weir_log_release(struct weir_log *log, struct weir_error *error);

/* Locked. The names of the segments that took their place must be durable. */
int weir_log_release_superseded(struct weir_log *log, struct weir_error *error);

/*
 * Locked. Returns whether its one retired segment is worth keeping for its next roll, which saves a
 * rename. If so, asks for any checkpoint that must come before.
 */
bool weir_log_keep_retired(struct weir_log *log);

/*
 * Locked. Renames the oldest retired segment to `next`, if it may go and has a capacity in the
 * range. One with several copies must be released, since any of its renames could fail.
 */
struct weir_segment *weir_log_take_retired(struct weir_log *log, const struct weir_segment *next,
                                           uint32_t least, uint32_t most);

/*
 * Locked. Removes the files that were released while their broker was away, or leaves that to the
 * next open.
 */
void weir_log_sweep(struct weir_log *log, uint32_t broker);

/* Locked. Accounts for a segment, and makes it a spare if it is released and has no pin. */
void weir_log_recycle_if_unused(struct weir_log *log, struct weir_segment *segment);

/* Locked. */
void weir_log_unpin(struct weir_log *log, struct weir_segment *segment);

/* Forgets every segment and touches no file. Those under a view go when it ends. */
void weir_log_unload(struct weir_log *log);

/* The same for good. */
void weir_log_close(struct weir_log *log);

/* It must have been closed. */
void weir_log_destroy(struct weir_log *log);

#endif
