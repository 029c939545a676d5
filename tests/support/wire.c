#include "wire.h"

#include <stdlib.h>
#include <string.h>

void wire_add(struct wire_request *request, const void *bytes, size_t size)
{
    const uint64_t length = bytes == NULL ? WEIR_NO_FIELD : size;
    const size_t total = sizeof length + (bytes == NULL ? 0 : (size_t)weir_padded(size));
    uint8_t *field = request->fields + request->head.size;
    if (total > sizeof request->fields - request->head.size) {
        abort();
    }
    memset(field, 0, total);
    memcpy(field, &length, sizeof length);
    if (bytes != NULL) {
        memcpy(field + sizeof length, bytes, size);
    }
    request->head.size += (uint32_t)total;
}

void wire_add_text(struct wire_request *request, const char *text)
{
    wire_add(request, text, text == NULL ? 0 : strlen(text));
}

void wire_make_send(struct wire_request *request, const struct weir_envelope *envelope,
                    const void *value, size_t value_size)
{
    request->head = WIRE_HEAD(WEIR_CALL_PRODUCER_SEND, envelope->flags, envelope->partition,
                              (uint64_t)envelope->timestamp_ns, (uint64_t)envelope->ttl_ns);
    wire_add(request, envelope->key, envelope->key_size);
    wire_add(request, envelope->dedup_id, envelope->dedup_id_size);
    wire_add(request, value, value_size);
    for (size_t at = 0; at < envelope->header_count; at++) {
        wire_add_text(request, envelope->headers[at].name);
        wire_add(request, envelope->headers[at].value, envelope->headers[at].value_size);
    }
}

bool wire_read_batch(const uint8_t *body, size_t size, const char *topic,
                     struct weir_message *messages, int count)
{
    uint64_t position = sizeof(struct weir_wire_gains);
    for (struct weir_message *message = messages; message < messages + count; message++) {
        struct weir_wire_message wire;
        if (position + sizeof wire > size) {
            return false;
        }
        memcpy(&wire, body + position, sizeof wire);
        *message = (struct weir_message){.topic = topic};
        memcpy((uint8_t *)message + WEIR_WIRE_FIELDS_AT, wire.fields, sizeof wire.fields);
        position += sizeof wire;
        message->key = wire.has_key != 0 ? body + position : NULL;
        position += weir_padded(message->key_size);
        message->headers = body + position;
        position += weir_padded(message->headers_size);
        message->value = body + position;
        position += weir_padded(message->value_size);
    }
    return position == size;
}
