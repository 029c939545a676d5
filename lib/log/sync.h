/*
 * Making a log durable, one copy at a time, and its side of a checkpoint.
 *
 * A sync covers the segments that are still retained when their turn comes. One thread at a time
 * syncs a broker. A failed sync is never tried again, because the next would succeed falsely: the
 * copy is dropped, or, if it is the only one, the durable offset freezes.
 */
#ifndef WEIR_LOG_SYNC_H
#define WEIR_LOG_SYNC_H

#include "log/log.h"

/* Called between files, with the log unlocked: gets the last one's bytes and time, and may wait. */
struct weir_pace {
    void (*rest)(void *context, uint64_t bytes, int64_t span_ns);
    void *context;
};

/* `pace` may be NULL. */
int weir_log_sync(struct weir_log *log, uint32_t broker, const struct weir_pace *pace,
                  struct weir_error *error);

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

/* What a checkpoint is about to record of a log. */
struct weir_pending_checkpoint {
    uint64_t start;
    uint64_t synced;
    uint32_t changes;
};

/* Locked. */
void weir_log_take_checkpoint(struct weir_log *log, struct weir_log_checkpoint *checkpoint,
                              struct weir_pending_checkpoint *pending_checkpoint);

/* The checkpoint is durable. */
void weir_log_confirm_checkpoint(struct weir_log *log,
                                 const struct weir_pending_checkpoint *pending_checkpoint);

#endif
