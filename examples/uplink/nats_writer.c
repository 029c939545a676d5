#include "nats_writer.h"

#include <inttypes.h>
#include <string.h>
#include <strings.h>

#include "text.h"

bool nats_subject_is_valid(const char *subject)
{
    bool is_token_empty = true;

    for (; *subject != '\0'; subject++) {
        const unsigned char byte = (unsigned char)*subject;

        if (byte <= ' ' || byte > '~' || byte == '*' || byte == '>' ||
            (byte == '.' && is_token_empty)) {
            return false;
        }
        is_token_empty = byte == '.';
    }
    return !is_token_empty;
}

static void add_json_member(struct buffer *output, const char *name, const char *value)
{
    if (value == NULL) {
        return;
    }
    buffer_format(output, ",\"%s\":\"", name);
    char *room = buffer_reserve(output, strlen(value) * TEXT_JSON_GROWTH + 1);

    output->size += room != NULL ? text_escape_json(value, room) : 0;
    buffer_add_byte(output, '"');
}

void nats_write_greeting(struct buffer *output, const struct nats_credentials *credentials,
                         const char *inbox)
{
    buffer_add_text(output, "CONNECT {\"verbose\":false,\"pedantic\":false,\"tls_required\":false,"
                            "\"protocol\":1,\"headers\":true,\"no_responders\":true,"
                            "\"name\":\"weir uplink\",\"lang\":\"c\"");
    add_json_member(output, "version", WEIR_VERSION);
    add_json_member(output, "auth_token", credentials->token);
    add_json_member(output, "user", credentials->user);
    add_json_member(output, "pass", credentials->password);
    buffer_format(output, "}\r\nSUB %s.* 1\r\nPING\r\n", inbox);
}

/* In values too: older servers look for their own headers anywhere in the block. */
static bool ends_reserved_prefix(const char *text, size_t index)
{
    return index >= 4 && text[index] == '-' &&
           (strncasecmp(text + index - 4, "nats", 4) == 0 ||
            strncasecmp(text + index - 4, "weir", 4) == 0);
}

static void add_encoded(struct buffer *headers, const char *text, size_t size, bool is_name)
{
    for (size_t index = 0; index < size; index++) {
        const unsigned char byte = (unsigned char)text[index];
        const bool is_outer_space = byte == ' ' && (index == 0 || index == size - 1);

        if (byte < ' ' || byte > '~' || byte == '%' || is_outer_space ||
            ends_reserved_prefix(text, index) ||
            (is_name && strchr(" \"(),/:;<=>?@[\\]{}", byte) != NULL)) {
            buffer_format(headers, "%%%02X", byte);
        } else {
            buffer_add(headers, &byte, 1);
        }
    }
}

static void add_id(struct buffer *headers, const struct weir_message *message)
{
    char id[WEIR_ID_SIZE];

    weir_message_id(message, id);
    buffer_add_text(headers, "NATS/1.0\r\nNats-Msg-Id: ");
    buffer_add_text(headers, id);
}

static void add_other_headers(struct buffer *headers, const struct weir_message *message)
{
    struct weir_header header;

    buffer_format(headers, "\r\nWeir-Timestamp-Ns: %" PRId64, message->timestamp_ns);
    if (message->key != NULL) {
        buffer_add_text(headers, "\r\nWeir-Key: ");
        add_encoded(headers, message->key, message->key_size, false);
    }
    if (weir_message_is_tombstone(message) == 1) {
        buffer_add_text(headers, "\r\nWeir-Delete: true");
    }
    for (size_t position = 0; weir_message_header(message, &position, &header) == 1;) {
        buffer_add_text(headers, "\r\n");
        /* A line needs a name, so an empty one is written as its NUL. */
        add_encoded(headers, header.name, header.name[0] != '\0' ? strlen(header.name) : 1, true);
        buffer_add_text(headers, ": ");
        add_encoded(headers, header.value, header.value_size, false);
    }
    buffer_add_text(headers, "\r\n\r\n");
}

void nats_write_headers(struct buffer *headers, const struct weir_message *message)
{
    add_id(headers, message);
    add_other_headers(headers, message);
}

void nats_write_headers_for_subject(struct buffer *headers, const struct weir_message *message,
                                    const char *subject)
{
    add_id(headers, message);
    buffer_add_text(headers, "@");
    add_encoded(headers, subject, strlen(subject), false);
    add_other_headers(headers, message);
}

void nats_write_stream_question(struct buffer *output, const char *stream, const char *inbox,
                                uint64_t ticket)
{
    buffer_format(output, "PUB $JS.API.STREAM.INFO.%s %s.%" PRIu64 " 0\r\n\r\n", stream, inbox,
                  ticket);
}

void nats_write_publish(struct buffer *output, const char *subject, const char *inbox,
                        uint64_t ticket, const struct buffer *headers,
                        const struct weir_message *message)
{
    buffer_format(output, "HPUB %s %s.%" PRIu64 " %zu %zu\r\n", subject, inbox, ticket,
                  headers->size, headers->size + message->value_size);
    buffer_add(output, headers->bytes, headers->size);
    buffer_add(output, message->value, message->value_size);
    buffer_add_text(output, "\r\n");
}
