/*
 * Reading from the bus, as far as the bounds on what is in flight allow.
 *
 * A topic queue without room is paused and the consumer goes on polling, so that topics of higher
 * priority are still read and partitions still change hands. A message's size is known only once it
 * is delivered, so messages are polled one at a time. One that does not fit is held, and pauses its
 * own priority and those below until it does: beyond the bounds, the relay holds one message for
 * each priority.
 *
 * Only the worker calls these.
 */
#ifndef WEIR_RELAY_FETCH_H
#define WEIR_RELAY_FETCH_H

#include "relay/relay.h"

/* Makes the topic queues, from the priorities that the topics have now. */
int weir_fetch_init(struct weir_relay *relay, struct weir_balancer *balancer,
                    const char *const *topics, size_t topic_count, struct weir_error *error);
void weir_fetch_destroy(struct weir_relay *relay);

/* Counts a gap, and tells the host. */
void weir_fetch_report_gap(struct weir_relay *relay, const struct weir_message *gap);

/* Has the schedule swept soon after the delivery's deadline, if it has one. */
void weir_fetch_watch_deadline(struct weir_relay *relay, const struct weir_delivery *delivery);

/* Takes in what there is room for, or nothing if `is_stopping`. Returns 1 if there may be more. */
int weir_fetch_fill(struct weir_relay *relay, bool is_stopping, struct weir_error *error);

/* Sleeps until a message, a wake of the consumer or the timeout. A fill must come next. */
int weir_fetch_wait(struct weir_relay *relay, int64_t timeout_ns, struct weir_error *error);

/* Takes note of what weir_assignment_fn reports. */
void weir_fetch_reassign(struct weir_relay *relay, uint32_t change, const char *topic,
                         uint32_t partition);

#endif
