/* Writes requests of the control protocol, and reads the messages in a reply. It asserts nothing.
 */
#ifndef SUPPORT_WIRE_H
#define SUPPORT_WIRE_H

#include <stdbool.h>

#include "weir_protocol.h"

/* Its bytes are those of `head` and then of `fields`. */
struct wire_request {
    struct weir_request_head head;
    uint8_t fields[48 * 1024];
};

#define WIRE_HEAD(its_call, ...)                                                                   \
    ((struct weir_request_head){                                                                   \
        .version = WEIR_PROTOCOL_VERSION, .call = (its_call), .numbers = {__VA_ARGS__}})

/* The field must fit. NULL is none. */
void wire_add(struct wire_request *request, const void *bytes, size_t size);
void wire_add_text(struct wire_request *request, const char *text);

/* The whole of a call to send a message. */
void wire_make_send(struct wire_request *request, const struct weir_envelope *envelope,
                    const void *value, size_t value_size);

static inline size_t wire_size(const struct wire_request *request)
{
    return sizeof request->head + request->head.size;
}

/* Returns whether the body of a poll's reply is the gains and exactly `count` messages. */
bool wire_read_batch(const uint8_t *body, size_t size, const char *topic,
                     struct weir_message *messages, int count);

static inline bool wire_has_gained(const uint8_t *body, uint32_t partition)
{
    return (body[partition / 8] >> partition % 8 & 1) != 0;
}

#endif
