/*
 * One round of the relay's work: act on the sink's answers, write dead letters with one sync,
 * commit, read, and hand over one batch.
 *
 * A round is that short so that a message of a higher topic, or a stop, never waits behind more
 * than one slow call. A duty that fails backs off by itself and leaves the others running.
 *
 * Only the worker calls these, without the lock.
 */
#ifndef WEIR_RELAY_ROUND_H
#define WEIR_RELAY_ROUND_H

#include "relay/relay.h"

/* Returns when the next round is due, unless the consumer or the sink wakes the relay sooner. */
int64_t weir_round_run(struct weir_relay *relay);

/* Sleeps until that deadline or such a wake. */
void weir_round_wait(struct weir_relay *relay, int64_t deadline_ns);

/* The last round: gives up on what the sink still owes, and commits the rest. */
int weir_round_finish(struct weir_relay *relay, struct weir_error *error);

/* The consumer's weir_assignment_fn, whose context is the relay. */
void weir_round_reassign(void *context, struct weir_consumer *consumer, uint32_t change,
                         const char *topic, uint32_t partition);

/* For any thread, with the lock: waits for `changed`, or until a monotonic deadline. */
void weir_round_await_change(struct weir_relay *relay, int64_t deadline_ns);

#endif
