#include "relay/tickets.h"

#include <inttypes.h>
#include <string.h>

#include "base/error.h"
#include "os/mutex.h"
#include "os/sys.h"

int weir_tickets_init(struct weir_tickets *tickets, uint32_t in_flight_messages,
                      struct weir_error *error)
{
    const size_t buckets = weir_delivery_buckets(in_flight_messages);

    tickets->buckets = weir_sys_allocate(buckets * sizeof(struct weir_delivery *));
    tickets->bucket_mask = buckets - 1;
    return tickets->buckets != NULL ? WEIR_OK : weir_fail_memory(error);
}

void weir_tickets_destroy(struct weir_tickets *tickets)
{
    weir_sys_free(tickets->buckets);
}

uint64_t weir_tickets_issue(struct weir_tickets *tickets, struct weir_delivery_queue *batch)
{
    weir_assert(weir_holds_rank(WEIR_RANK_RELAY));
    const uint64_t first = tickets->issued + 1;

    while (batch->first != NULL) {
        struct weir_delivery *delivery = weir_delivery_dequeue(batch);
        struct weir_delivery **bucket = &tickets->buckets[++tickets->issued & tickets->bucket_mask];

        delivery->ticket = tickets->issued;
        delivery->next = *bucket;
        *bucket = delivery;
        tickets->owed++;
    }
    return first;
}

/* Returns the link to the ticket's delivery, which holds NULL if the ticket is not owed. */
static struct weir_delivery **find_ticket(const struct weir_tickets *tickets, uint64_t ticket)
{
    struct weir_delivery **link = &tickets->buckets[ticket & tickets->bucket_mask];

    while (*link != NULL && (*link)->ticket != ticket) {
        link = &(*link)->next;
    }
    return link;
}

/* A long reason is cut between two characters of UTF-8. */
static void keep_reason(struct weir_tickets *tickets, const char *reason)
{
    const char *text = reason != NULL ? reason : "no reason was given";
    size_t length = strnlen(text, WEIR_REASON_SIZE - 1);

    while (length > 0 && ((unsigned char)text[length] & 0xc0U) == 0x80U) {
        length--;
    }
    memcpy(tickets->last_reason, text, length);
    tickets->last_reason[length] = '\0';
}

/* Without memory the refusal still stands, and only its wording is lost. */
static char *copy_reason(const char *reason)
{
    const size_t size = strlen(reason) + 1;
    char *copy = weir_sys_allocate(size);

    return copy != NULL ? memcpy(copy, reason, size) : NULL;
}

static void answer_ticket(struct weir_tickets *tickets, struct weir_delivery **link,
                          uint32_t outcome)
{
    weir_assert(tickets->owed > 0);
    struct weir_delivery *delivery = *link;

    *link = delivery->next;
    delivery->outcome = outcome;
    if (outcome == WEIR_SINK_REFUSED || (outcome == WEIR_SINK_RETRY && delivery->is_last_attempt)) {
        weir_sys_free(delivery->reason);
        delivery->reason = copy_reason(tickets->last_reason);
    }
    weir_delivery_enqueue(&tickets->answered, delivery);
    tickets->owed--;
}

int weir_tickets_answer(struct weir_tickets *tickets, uint64_t first, size_t count,
                        uint32_t outcome, const char *reason, struct weir_error *error)
{
    weir_assert(weir_holds_rank(WEIR_RANK_RELAY));
    for (size_t index = 0; index < count; index++) {
        if (*find_ticket(tickets, first + index) == NULL) {
            return weir_fail(error, WEIR_E_INVALID,
                             "ticket %" PRIu64 " was never issued, or is already acknowledged",
                             first + index);
        }
    }
    if (outcome != WEIR_SINK_DONE) {
        keep_reason(tickets, reason);
    }
    for (size_t index = 0; index < count; index++) {
        struct weir_delivery **link = find_ticket(tickets, first + index);

        if (*link != NULL) {
            answer_ticket(tickets, link, outcome);
        }
    }
    return WEIR_OK;
}

void weir_tickets_recall(struct weir_tickets *tickets)
{
    for (size_t bucket = 0; tickets->owed > 0; bucket++) {
        while (tickets->buckets[bucket] != NULL) {
            answer_ticket(tickets, &tickets->buckets[bucket], WEIR_SINK_RETRY);
        }
    }
}
