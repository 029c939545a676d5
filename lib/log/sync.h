/*
 * Making a log durable, one copy at a time, and its side of a checkpoint.
 *
 * A sync covers the segments that are still retained when their turn comes. One thread at a time
 * syncs a broker. A failed sync is never tried again, because the next would succeed falsely: the
 * copy is dropped, or, if it is the only one, the durable offset freezes.
 */
#ifndef WEIR_LOG_SYNC_H
#define WEIR_LOG_SYNC_H

#include "log/sync_queue.h"

/*
 * For a log that was taken from one of a broker's lists, which it may now join again. Returns the
 * offset to sync up to.
 */
uint64_t weir_log_begin_sync(struct weir_log *log, uint32_t broker, enum weir_sync_list list);

/*
 * Syncs one segment towards `goal`, and with the last one their names. Returns 1 if more are left.
 * It needs the log's own lock only after a failure.
 */
int weir_log_sync(struct weir_log *log, uint32_t broker, uint64_t goal, struct weir_error *error);

/* A sync may outlast its copy. If so, its end has the broker's copier look again. */
bool weir_log_is_syncing(struct weir_log *log, uint32_t broker);

/* Locked. A sync has failed, for whatever reason: drops the copy, or freezes the durable offset. */
int weir_log_fail_sync(struct weir_log *log, uint32_t broker, int result, const char *path,
                       struct weir_error *error);

/* Fails for good once a sync has. */
int weir_log_check_syncs(const struct weir_log *log, struct weir_error *error);

/*
 * Has the brokers' workers sync up to `offset` now. Returns WEIR_OK once it is durable, or
 * WEIR_E_AGAIN.
 */
int weir_log_request_sync(struct weir_log *log, uint64_t offset, struct weir_error *error);

/* A thread begins to wait for that. */
void weir_log_count_wait(struct weir_log *log);

/* What a checkpoint is about to record of a log. */
struct weir_pending_checkpoint {
    uint64_t start;
    uint64_t synced;
    uint64_t needed_from;
    uint32_t changes;
    uint32_t joined;
    uint64_t id_count; /* of the messages that no recovery reads again */
};

void weir_log_take_checkpoint(struct weir_log *log, struct weir_log_checkpoint *checkpoint,
                              struct weir_pending_checkpoint *pending_checkpoint);

/* The checkpoint is durable. Releasing the retired segments is left to the drainer. */
void weir_log_confirm_checkpoint(struct weir_log *log,
                                 const struct weir_pending_checkpoint *pending_checkpoint);

#endif
