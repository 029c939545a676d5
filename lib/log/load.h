/*
 * Opening a log: finding its end, whatever happened to it.
 *
 * The files are the authority, and the log's checkpoint says where to start reading them. Every
 * record that verifies is kept, so nothing is discarded that could come back; holes become gaps
 * when a reader meets them. The tail of each copy is filled from the others. The end never falls
 * below the checkpoint or a commit, so offsets that were promised are not given out again and no
 * cursor needs repair. After a power cut one more offset is skipped, to stand for the messages that
 * nobody can count.
 */
#ifndef WEIR_LOG_LOAD_H
#define WEIR_LOG_LOAD_H

#include "base/finding.h"
#include "format/record.h"
#include "log/log.h"

/* Sees the origin of each record that was appended after the checkpoint: once for each copy. */
typedef void weir_tail_fn(void *context, uint32_t partition, const struct weir_origin *origin,
                          bool is_first_copy);

struct weir_loading {
    const char *topic;
    uint64_t highest_commit;
    int64_t checkpoint_age_ns; /* since when appends have kept to the age limit, or 0 if unknown */
    bool is_unclean;           /* the topic had producers when its last owner ended */
    bool had_power_cut;        /* in a power cut, so what had not been synced may be lost */
    weir_tail_fn *on_tail;
    void *context;
    struct weir_reporter *reporter;
};

/* Gives a log that is not loaded what the last checkpoint said of it. */
void weir_log_restore_checkpoint(struct weir_log *log,
                                 const struct weir_log_checkpoint *checkpoint);

/* Reads the current copies that are online. After a failure it can be tried again. */
int weir_log_load(struct weir_log *log, const struct weir_loading *loading,
                  struct weir_error *error);

/* Lets a log that has just been read serve, and returns whether it was one. */
bool weir_log_start(struct weir_log *log);

/* Right after loading: how many records from after the checkpoint had been retired. */
uint64_t weir_log_retired_since_checkpoint(struct weir_log *log);

/* Right after loading: puts a gap at the end, as after a power cut. */
void weir_log_add_gap(struct weir_log *log);

/* Unloads it, and makes one broker's stale copy the only current one. */
void weir_log_promote(struct weir_log *log, uint32_t broker);

#endif
