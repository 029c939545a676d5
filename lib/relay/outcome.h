/*
 * What becomes of a delivery: it passes, is tried again, expires, or goes to the dead-letter topic.
 *
 * A failure is a *strike* if a message that was handed over after the delivery's last try has
 * passed, and had not yet at its last failure. The link was then up, so the fault is the key's.
 *
 * Only the worker calls these, without the lock.
 */
#ifndef WEIR_RELAY_OUTCOME_H
#define WEIR_RELAY_OUTCOME_H

#include "relay/relay.h"

/* Counts a failure and sets when to try again, or for a result that is no error, starts afresh. */
void weir_backoff_note(const struct weir_relay *relay, struct weir_backoff *backoff, int result);

/* Acts on what the sink has answered. */
void weir_outcome_collect(struct weir_relay *relay);

/* Takes out those that are no longer this relay's, or too old. Returns how many are left. */
uint32_t weir_outcome_drop_unsendable(struct weir_relay *relay,
                                      struct weir_delivery_queue *deliveries);

/* Does the same in the schedule, and gives up the keys that have reached the limit. */
void weir_outcome_sweep(struct weir_relay *relay, bool ends_back_offs);

/* Writes the first of `refused`, and with the same sync those after it that were given up. */
void weir_outcome_write_letters(struct weir_relay *relay);

#endif
