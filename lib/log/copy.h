/*
 * Making a copy of a log on another broker, and healing one copy from the others.
 *
 * A new copy takes every append from its first moment, and gets the older segments one at a time.
 * Each is copied under a spare's name, synced, and only then named. Only the copier of the
 * receiving broker makes a new copy. Recovery and verifying also heal.
 */
#ifndef WEIR_LOG_COPY_H
#define WEIR_LOG_COPY_H

#include "log/log.h"

/* Removes the segments and the directory of a copy that the log no longer counts. */
int weir_log_wipe(struct weir_log *log, uint32_t broker, struct weir_error *error);

/* Starts a copy on a wiped broker. */
int weir_log_start_copy(struct weir_log *log, uint32_t broker, struct weir_error *error);

/*
 * Copies or mends one segment, and returns 1; or 0 if the copy lacks nothing, and is now current.
 * It takes the log's lock only if a repair was asked for on that broker.
 */
int weir_log_restore_step(struct weir_log *log, uint32_t broker, struct weir_error *error);

/* Locked. The copies that serve and await no file or mending from another. */
uint32_t weir_log_whole_copies(const struct weir_log *log);

/*
 * While the store opens, once all its files are counted. Gives the segments that are not synced yet
 * to the copies that lack them, since the next sync calls them durable on every copy.
 */
void weir_log_complete_tail(struct weir_log *log);

/* Locked, but lets go meanwhile. Fills each copy of a pinned segment from the others. */
int weir_log_mend(struct weir_log *log, struct weir_segment *segment, struct weir_error *error);

/* Locked. Starts to pay for a stale copy that was found on a working broker. */
void weir_log_count_stale(struct weir_log *log, uint32_t broker);

#endif
