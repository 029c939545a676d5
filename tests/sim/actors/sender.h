/*
 * A producer that notes in the ledger all that it does.
 */
#ifndef TESTS_SIM_SENDER_H
#define TESTS_SIM_SENDER_H

#include "cast.h"

#define MOST_RING_BYTES (64 * KIB)

struct sender {
    struct actor *actor;
    struct weir_producer *producer; /* NULL while it is closed */
    uint32_t ring_bytes;
    uint32_t partitions;
    uint16_t stream;
    bool is_durable;
};

/* Whether the ledger has room for more. */
bool sender_may_go_on(void);

/* Returns a weir code, which is WEIR_E_NOT_FOUND also if the topic changed meanwhile. */
int sender_open(struct sender *sender, uint32_t topic);
void sender_close(struct sender *sender);

/* Notes the attempt to publish a message, of any key and partition. */
void sender_draft(const struct sender *sender, uint32_t value_size, struct draft *draft);

/* Publishes a message in one of the ways that there are. */
int sender_send(struct sender *sender, uint32_t value_size, int64_t timeout_ns);
int sender_flush(struct sender *sender, uint32_t level, int64_t timeout_ns);

#endif
