/*
 * What a connection has still to send: one reply or one notice.
 *
 * A call fills in the body, and its head is written last. Polled messages are not copied all at
 * once, but a piece at a time as the client takes them, so their size costs the owner no memory.
 */
#ifndef WEIR_CONTROL_REPLY_H
#define WEIR_CONTROL_REPLY_H

#include <stdbool.h>

#include "weir_protocol.h"

struct weir_reply {
    struct weir_bus *bus;
    uint8_t *bytes; /* NULL while there is nothing */
    size_t capacity;
    size_t size;
    size_t sent;
    const struct weir_message *messages; /* that are not yet copied */
    size_t message_count;
    uint64_t copied; /* of the first of them */
};

/* Returns a zeroed body in place of any earlier one, or NULL for want of memory. */
void *weir_reply_make_body(struct weir_reply *reply, size_t size);

/* Cuts the body short. */
void weir_reply_trim(struct weir_reply *reply, size_t size);

/* Makes the body of a poll. The messages must live for as long as the reply has any. */
bool weir_reply_make_batch(struct weir_reply *reply, const struct weir_wire_gains *gains,
                           const struct weir_message *messages, size_t count);

/* Writes the head. A failure's error replaces the body. These two fail for want of memory. */
bool weir_reply_finish(struct weir_reply *reply, int result, const struct weir_error *error);
bool weir_reply_make_notice(struct weir_reply *reply);

/* Sends what the socket takes. Returns whether it took any, or a negated errno if it is broken. */
int weir_reply_send(struct weir_reply *reply, int fd);

static inline bool weir_reply_is_pending(const struct weir_reply *reply)
{
    return reply->bytes != NULL;
}

void weir_reply_clear(struct weir_reply *reply);

#endif
