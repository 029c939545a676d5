/*
 * The deliveries that the sink has, by ticket, and its answers that the relay has yet to act on.
 *
 * Tickets count up from 1 and are never used twice, so a second answer is always noticed. The
 * caller holds the relay's lock.
 */
#ifndef WEIR_RELAY_TICKETS_H
#define WEIR_RELAY_TICKETS_H

#include "relay/delivery.h"

#define WEIR_REASON_SIZE 256

struct weir_tickets {
    struct weir_delivery **buckets;
    size_t bucket_mask;
    uint64_t issued;
    uint32_t owed;
    struct weir_delivery_queue answered;
    char last_reason[WEIR_REASON_SIZE]; /* that came with a failure */
};

int weir_tickets_init(struct weir_tickets *tickets, uint32_t in_flight_messages,
                      struct weir_error *error);
void weir_tickets_destroy(struct weir_tickets *tickets);

/* Empties `batch`, and returns the ticket of its first delivery. */
uint64_t weir_tickets_issue(struct weir_tickets *tickets, struct weir_delivery_queue *batch);

/* Changes nothing unless every one of the tickets is owed. */
int weir_tickets_answer(struct weir_tickets *tickets, uint64_t first, size_t count,
                        uint32_t outcome, const char *reason, struct weir_error *error);

/* Answers all that are still owed with a retry. Only a close calls it, without the lock. */
void weir_tickets_recall(struct weir_tickets *tickets);

#endif
