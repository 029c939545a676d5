/*
 * Keeping up with a log that another process writes, from its files alone.
 */
#ifndef WEIR_LOG_FOLLOW_H
#define WEIR_LOG_FOLLOW_H

#include "log/log.h"

struct weir_segment_names;

/* Drops the segments that have been retired, and moves the end over the records that verify. */
int weir_log_follow(struct weir_log *log, struct weir_error *error);
/* Locked. The same. */
int weir_log_follow_locked(struct weir_log *log, struct weir_error *error);

/*
 * Locked. Lists a directory that may be changing. One pass can miss a new name and see a newer one,
 * so this takes from a second pass only what is no newer than the first one saw.
 */
int weir_log_list_live(struct weir_log *log, struct weir_segment_names *names,
                       struct weir_error *error);

/* Moves the durable offset up to the one that the owner has recorded. */
void weir_log_follow_durable(struct weir_log *log, uint64_t durable);

#endif
