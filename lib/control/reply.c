#include "control/reply.h"

#include <errno.h>

#include "base/bytes.h"
#include "os/sys.h"

#define HEAD_BYTES sizeof(struct weir_reply_head)
#define PIECE_BYTES (256 * WEIR_KIB)

_Static_assert(WEIR_WIRE_FIELDS_AT + WEIR_WIRE_FIELDS_BYTES <= sizeof(struct weir_message),
               "the fields on the wire are a part of the message");

void weir_reply_clear(struct weir_reply *reply)
{
    weir_sys_free(reply->bytes);
    *reply = (struct weir_reply){.bus = reply->bus};
}

void *weir_reply_make_body(struct weir_reply *reply, size_t size)
{
    weir_reply_clear(reply);
    reply->bytes = weir_sys_allocate(HEAD_BYTES + size);
    reply->capacity = HEAD_BYTES + size;
    reply->size = reply->capacity;
    return reply->bytes == NULL ? NULL : reply->bytes + HEAD_BYTES;
}

void weir_reply_trim(struct weir_reply *reply, size_t size)
{
    reply->size = HEAD_BYTES + size;
}

static uint64_t wire_bytes(const struct weir_message *messages, size_t count)
{
    uint64_t bytes = 0;
    for (const struct weir_message *message = messages; message < messages + count; message++) {
        bytes += sizeof(struct weir_wire_message) + weir_padded(message->key_size) +
                 weir_padded(message->headers_size) + weir_padded(message->value_size);
    }
    return bytes;
}

bool weir_reply_make_batch(struct weir_reply *reply, const struct weir_wire_gains *gains,
                           const struct weir_message *messages, size_t count)
{
    const size_t piece = (size_t)weir_min(wire_bytes(messages, count), PIECE_BYTES);
    void *body = weir_reply_make_body(reply, sizeof *gains + piece);
    if (body != NULL) {
        memcpy(body, gains, sizeof *gains);
        weir_reply_trim(reply, sizeof *gains);
        reply->messages = messages;
        reply->message_count = count;
    }
    return body != NULL;
}

/* Copies what fits and is still owed of the part of the first message that starts at `*start`. */
static void copy_part(struct weir_reply *reply, uint64_t *start, const void *bytes, uint64_t size,
                      uint64_t padded)
{
    if (reply->copied >= *start && reply->copied < *start + padded) {
        const uint64_t from = reply->copied - *start;
        const size_t count = (size_t)weir_min(padded - from, reply->capacity - reply->size);
        const size_t filled = bytes == NULL ? 0 : (size_t)weir_min(weir_less(size, from), count);
        if (filled > 0) {
            memcpy(reply->bytes + reply->size, (const uint8_t *)bytes + from, filled);
        }
        memset(reply->bytes + reply->size + filled, 0, count - filled);
        reply->size += count;
        reply->copied += count;
    }
    *start += padded;
}

static void copy_messages(struct weir_reply *reply)
{
    while (reply->message_count > 0 && reply->size < reply->capacity) {
        const struct weir_message *message = reply->messages;
        struct weir_wire_message wire = {.ttl_ns = weir_message_ttl(reply->bus, message),
                                         .has_key = message->key != NULL};
        uint64_t end = 0;
        memcpy(wire.fields, (const uint8_t *)message + WEIR_WIRE_FIELDS_AT, sizeof wire.fields);
        /* Whole, since its time to live would differ in the next piece. */
        if (reply->copied == 0 && reply->capacity - reply->size < sizeof wire) {
            return;
        }
        copy_part(reply, &end, &wire, sizeof wire, sizeof wire);
        copy_part(reply, &end, message->key, message->key_size, weir_padded(message->key_size));
        copy_part(reply, &end, message->headers, message->headers_size,
                  weir_padded(message->headers_size));
        copy_part(reply, &end, message->value, message->value_size,
                  weir_padded(message->value_size));
        if (reply->copied == end) {
            reply->messages++;
            reply->message_count--;
            reply->copied = 0;
        }
    }
}

static bool write_head(struct weir_reply *reply, struct weir_reply_head head)
{
    if (reply->bytes == NULL && weir_reply_make_body(reply, 0) == NULL) {
        return false;
    }
    head.size = reply->size - HEAD_BYTES;
    head.size += reply->message_count == 0 ? 0 : wire_bytes(reply->messages, reply->message_count);
    memcpy(reply->bytes, &head, sizeof head);
    copy_messages(reply);
    return true;
}

bool weir_reply_finish(struct weir_reply *reply, int result, const struct weir_error *error)
{
    if (result < 0) {
        /* Field by field, since what follows the text is whatever lay on the stack. */
        struct weir_error *body = weir_reply_make_body(reply, sizeof *body);
        if (body == NULL) {
            return false;
        }
        body->code = result;
        body->system_code = error->system_code;
        memcpy(body->text, error->text, strlen(error->text));
    }
    return write_head(reply, (struct weir_reply_head){.result = result});
}

bool weir_reply_make_notice(struct weir_reply *reply)
{
    return write_head(reply, (struct weir_reply_head){.is_notice = 1});
}

int weir_reply_send(struct weir_reply *reply, int fd)
{
    const ssize_t sent = weir_sys_send(fd, reply->bytes + reply->sent, reply->size - reply->sent);
    if (sent < 0) {
        return sent == -EAGAIN || sent == -EINTR ? 0 : (int)sent;
    }
    reply->sent += (size_t)sent;
    if (reply->sent == reply->size && reply->message_count == 0) {
        weir_reply_clear(reply);
    } else if (reply->sent == reply->size) {
        reply->size = 0;
        reply->sent = 0;
        copy_messages(reply);
    }
    return 1;
}
