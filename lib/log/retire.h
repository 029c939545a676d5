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

/* The oldest segment, as retention sees it. */
struct weir_oldest {
    uint64_t base;
    uint64_t end;
    int64_t last_append_ns;
    uint32_t slack_bytes; /* that sealing the active segment would give back */
    bool is_active;
    bool is_pinned;
    bool all_are_pinned;
    bool has_retired; /* segments that wait for a checkpoint */
};

/*
 * Returns false if the log has no message to give up. `slack_bytes` and `has_retired` are always
 * set.
 */
bool weir_log_oldest(struct weir_log *log, struct weir_oldest *oldest);

/* Retires the oldest segment, if it still has these offsets. */
bool weir_log_retire(struct weir_log *log, const struct weir_oldest *oldest, uint32_t reason);

/* Seals the active segment to give back its slack. */
bool weir_log_seal_early(struct weir_log *log);

/* Locked. Moves the start past the oldest segment, which must not be active. */
void weir_log_retire_first(struct weir_log *log);

/* Locked. Releases the retired segments that may go, or asks for the checkpoint that they need. */
void weir_log_release(struct weir_log *log);

/*
 * Removes the files that were released while their broker was away, or leaves that to the next
 * open.
 */
void weir_log_sweep(struct weir_log *log, uint32_t broker);

/* Locked. Accounts for a segment, and makes it a spare if it is released and has no pin. */
void weir_log_recycle_if_unused(struct weir_log *log, struct weir_segment *segment);

void weir_log_unpin(struct weir_log *log, struct weir_segment *segment);

/* Forgets every segment and touches no file. Those under a view go when it ends. */
void weir_log_unload(struct weir_log *log);
void weir_log_destroy(struct weir_log *log);

#endif
