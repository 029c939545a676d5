/*
 * Which copies a log counts, and what those that come and go cost. All of it is called locked.
 *
 * A copy that is dropped from a working broker is paid for until it has been wiped. One on a broker
 * that is offline is not, since nothing could be done about it.
 */
#ifndef WEIR_LOG_REPLICAS_H
#define WEIR_LOG_REPLICAS_H

#include "log/log.h"

/*
 * A call on one copy has failed. If the disk is at fault and another current copy serves, takes the
 * broker offline and returns WEIR_OK. Otherwise returns the failure.
 */
int weir_log_fail_over(struct weir_log *log, uint32_t broker, const struct weir_error *cause,
                       struct weir_error *error);

/* Stops counting copies that are offline, unless no current one would be left. */
void weir_log_drop_offline(struct weir_log *log);

/* Stops counting one segment's files on some brokers. */
void weir_log_drop_files(struct weir_log *log, struct weir_segment *segment, uint32_t brokers);

/* Stops counting the copies on some brokers, whose files stay. */
void weir_log_drop_copies(struct weir_log *log, uint32_t brokers);

/* Starts and stops paying for stale copies. */
void weir_log_add_stale(struct weir_log *log, uint32_t brokers, uint64_t bytes);
void weir_log_forget_stale(struct weir_log *log, uint32_t brokers);

/* Brokers have come or gone: brings the account, the queues and all who wait up to date. */
void weir_log_refresh(struct weir_log *log);

/* A broker is back, and nothing that was known of its files can be trusted. */
void weir_log_note_return(struct weir_log *log, uint32_t broker);

/* The change to the account by which it has one copy more. */
struct weir_amounts weir_log_move_amounts(const struct weir_log *log);

/* Claims the room for that, if there is any. Returns the bytes that are lacking. */
uint64_t weir_log_begin_move(struct weir_log *log);
void weir_log_end_move(struct weir_log *log);

#endif
