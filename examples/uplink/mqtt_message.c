#include "mqtt_message.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base64.h"
#include "mqtt_reader.h"
#include "mqtt_topic.h"
#include "mqtt_writer.h"
#include "sink.h"

/* User properties. */
#define ID "weir.id"
#define EARLIER_ID "weir.earlier_id"
#define TIMESTAMP "weir.timestamp_ns"
#define DELETE "weir.delete"
#define ENCODED "weir.header_base64" /* of the name, a NUL and the value */

/* A header. */
#define RETAIN "mqtt.retain"

/* The properties that are kept as headers. */
static const char *const header_names[] = {
    [MQTT_PAYLOAD_FORMAT] = "mqtt.payload_format",
    [MQTT_CONTENT_TYPE] = "mqtt.content_type",
    [MQTT_RESPONSE_TOPIC] = "mqtt.response_topic",
    [MQTT_CORRELATION_DATA] = "mqtt.correlation_data",
};

void mqtt_scratch_free(struct mqtt_scratch *scratch)
{
    buffer_free(&scratch->text);
    buffer_free(&scratch->list);
}

/* ---- In -------------------------------------------------------------------------------------- */

static void add_header(struct mqtt_scratch *scratch, const char *name, struct mqtt_bytes value)
{
    const struct weir_header header = {name, value.bytes, value.size};

    buffer_add(&scratch->list, &header, sizeof header);
}

/* Into the room that was reserved, so earlier copies stay where they are. */
static char *copy_text(struct mqtt_scratch *scratch, struct mqtt_bytes text)
{
    char *copy = scratch->text.bytes + scratch->text.size;

    memcpy(copy, text.bytes, text.size);
    copy[text.size] = '\0';
    scratch->text.size += text.size + 1;
    return copy;
}

static bool take_timestamp(const char *text, struct weir_envelope *envelope)
{
    char *end = NULL;

    errno = 0;
    const int64_t timestamp_ns = strtoll(text, &end, 10);
    const bool is_number = errno == 0 && end != text && *end == '\0';

    envelope->timestamp_ns = is_number ? timestamp_ns : envelope->timestamp_ns;
    return is_number;
}

static bool take_encoded(struct mqtt_scratch *scratch, struct mqtt_bytes encoded)
{
    char *name = copy_text(scratch, encoded);
    size_t size = encoded.size;
    const char *end = base64_decode(name, &size) ? memchr(name, '\0', size) : NULL;

    if (end != NULL) {
        add_header(scratch, name, (struct mqtt_bytes){end + 1, size - (size_t)(end + 1 - name)});
    }
    return end != NULL;
}

/* One of ours that makes no sense is kept as any other. */
static void take_user_property(const struct mqtt_packet *publish, const struct mqtt_property *pair,
                               struct mqtt_scratch *scratch, struct weir_envelope *envelope)
{
    if (mqtt_bytes_are(pair->name, DELETE) && mqtt_bytes_are(pair->value, "true") &&
        publish->payload.size == 0) {
        envelope->flags |= WEIR_ENVELOPE_TOMBSTONE;
    } else if (!(mqtt_bytes_are(pair->name, TIMESTAMP) &&
                 take_timestamp(copy_text(scratch, pair->value), envelope)) &&
               !(mqtt_bytes_are(pair->name, ENCODED) && take_encoded(scratch, pair->value))) {
        add_header(scratch, copy_text(scratch, pair->name), pair->value);
    }
}

static void take_property(const struct mqtt_packet *publish, const struct mqtt_property *property,
                          struct mqtt_scratch *scratch, struct weir_envelope *envelope)
{
    if (property->id == MQTT_USER_PROPERTY) {
        take_user_property(publish, property, scratch, envelope);
    } else if (property->id == MQTT_MESSAGE_EXPIRY) {
        envelope->ttl_ns = property->number > 0 ? property->number * WEIR_SECOND : 1;
    } else if (property->id == MQTT_PAYLOAD_FORMAT && property->number == 1) {
        add_header(scratch, header_names[property->id], mqtt_bytes_of("1"));
    } else if (property->id > MQTT_PAYLOAD_FORMAT && property->id < COUNT_OF(header_names) &&
               header_names[property->id] != NULL) {
        add_header(scratch, header_names[property->id], property->value);
    }
}

int mqtt_envelope_of(const struct mqtt_packet *publish, const char *id_property,
                     struct mqtt_scratch *scratch, struct weir_envelope *envelope,
                     struct weir_error *error)
{
    struct mqtt_bytes rest = publish->properties;
    struct mqtt_property property;

    *envelope = (struct weir_envelope){.size = sizeof *envelope,
                                       .key = publish->topic.bytes,
                                       .key_size = publish->topic.size,
                                       .header_stride = sizeof *envelope->headers};
    buffer_clear(&scratch->text);
    buffer_clear(&scratch->list);
    if (buffer_reserve(&scratch->text, rest.size) == NULL) {
        return sink_fail_memory(error);
    }
    while (mqtt_next_property(&rest, &property)) {
        take_property(publish, &property, scratch, envelope);
        if (id_property != NULL && envelope->dedup_id == NULL &&
            property.id == MQTT_USER_PROPERTY && mqtt_bytes_are(property.name, id_property) &&
            property.value.size > 0 && property.value.size <= WEIR_MAX_DEDUP_ID_BYTES) {
            envelope->dedup_id = property.value.bytes;
            envelope->dedup_id_size = property.value.size;
        }
    }
    if (publish->is_retained) {
        add_header(scratch, RETAIN, mqtt_bytes_of("1"));
    }
    envelope->headers = (const void *)scratch->list.bytes;
    envelope->header_count = scratch->list.size / sizeof *envelope->headers;
    return scratch->list.has_failed ? sink_fail_memory(error) : WEIR_OK;
}

/* ---- Out ------------------------------------------------------------------------------------- */

static bool suits(enum mqtt_property_id id, struct mqtt_bytes value)
{
    if (id == MQTT_PAYLOAD_FORMAT) {
        return mqtt_bytes_are(value, "1");
    }
    return id == MQTT_CORRELATION_DATA ||
           (id == MQTT_RESPONSE_TOPIC ? mqtt_topic_is_valid(value) : mqtt_text_is_valid(value));
}

/* `used` has a bit for each property that was added, since none may come twice. */
static bool add_as_property(struct buffer *properties, const char *name, struct mqtt_bytes value,
                            uint32_t *used)
{
    for (uint32_t id = 0; id < COUNT_OF(header_names); id++) {
        if (header_names[id] == NULL || strcmp(name, header_names[id]) != 0 ||
            (*used >> id & 1U) != 0 || !suits((enum mqtt_property_id)id, value)) {
            continue;
        }
        *used |= 1U << id;
        if (id == MQTT_PAYLOAD_FORMAT) {
            mqtt_add_number(properties, MQTT_PAYLOAD_FORMAT, 1, 1);
        } else {
            mqtt_add_bytes(properties, (enum mqtt_property_id)id, value);
        }
        return true;
    }
    return false;
}

/* Returns false if it is too large for that. */
static bool add_encoded(struct mqtt_scratch *scratch, const char *name, struct mqtt_bytes value)
{
    struct buffer plain = {0};

    buffer_add(&plain, name, strlen(name) + 1);
    buffer_add(&plain, value.bytes, value.size);
    scratch->text.size = 0;
    base64_encode(&scratch->text, plain.bytes, plain.size);
    mqtt_add_pair(&scratch->list, ENCODED,
                  (struct mqtt_bytes){scratch->text.bytes, scratch->text.size});
    scratch->list.has_failed = scratch->list.has_failed || plain.has_failed;
    buffer_free(&plain);
    return scratch->text.size <= MQTT_MAX_TEXT_BYTES;
}

static bool add_as_pair(struct mqtt_scratch *scratch, const char *name, struct mqtt_bytes value)
{
    if (strcmp(name, TIMESTAMP) == 0 || strcmp(name, DELETE) == 0 || strcmp(name, ENCODED) == 0 ||
        !mqtt_text_is_valid(mqtt_bytes_of(name)) || !mqtt_text_is_valid(value)) {
        return add_encoded(scratch, name, value);
    }
    mqtt_add_pair(&scratch->list, strcmp(name, ID) == 0 ? EARLIER_ID : name, value);
    return true;
}

static bool add_headers(const struct weir_message *message, struct mqtt_scratch *scratch,
                        struct mqtt_packet *publish)
{
    struct weir_header header;
    uint32_t used = 0;

    for (size_t position = 0; weir_message_header(message, &position, &header) == 1;) {
        const struct mqtt_bytes value = {header.value, header.value_size};

        if (strcmp(header.name, RETAIN) == 0 && mqtt_bytes_are(value, "1")) {
            publish->is_retained = true;
        } else if (!add_as_property(&scratch->list, header.name, value, &used) &&
                   !add_as_pair(scratch, header.name, value)) {
            return false;
        }
    }
    return true;
}

static void add_own_properties(const struct weir_message *message, int64_t ttl_ns,
                               struct buffer *properties)
{
    const int64_t ttl_s = (ttl_ns - 1) / WEIR_SECOND + 1;
    char text[WEIR_ID_SIZE];

    if (ttl_ns > 0) {
        mqtt_add_number(properties, MQTT_MESSAGE_EXPIRY, (uint32_t)sink_earlier(ttl_s, UINT32_MAX),
                        4);
    }
    weir_message_id(message, text);
    mqtt_add_pair(properties, ID, mqtt_bytes_of(text));
    snprintf(text, sizeof text, "%" PRId64, message->timestamp_ns);
    mqtt_add_pair(properties, TIMESTAMP, mqtt_bytes_of(text));
    if (weir_message_is_tombstone(message) == 1) {
        mqtt_add_pair(properties, DELETE, mqtt_bytes_of("true"));
    }
}

int mqtt_publish_of(const struct weir_message *message, const char *prefix, int64_t ttl_ns,
                    struct mqtt_scratch *scratch, struct mqtt_packet *publish,
                    struct weir_error *error)
{
    const struct mqtt_bytes key = message->key != NULL
                                      ? (struct mqtt_bytes){message->key, message->key_size}
                                      : mqtt_bytes_of(message->topic);

    *publish = (struct mqtt_packet){.type = MQTT_PUBLISH,
                                    .payload = {message->value, message->value_size}};
    buffer_clear(&scratch->text);
    buffer_clear(&scratch->list);
    add_own_properties(message, ttl_ns, &scratch->list);
    if (!add_headers(message, scratch, publish)) {
        return sink_fail(error, WEIR_E_LIMIT, "a header is too large for a user property");
    }
    scratch->text.size = 0;
    buffer_add_text(&scratch->text, prefix);
    buffer_add(&scratch->text, key.bytes, key.size);
    if (scratch->text.has_failed || scratch->list.has_failed) {
        return sink_fail_memory(error);
    }
    publish->topic = (struct mqtt_bytes){scratch->text.bytes, scratch->text.size};
    publish->properties = (struct mqtt_bytes){scratch->list.bytes, scratch->list.size};
    /* Topics that start with $ are the server's, and some command it. Only the prefix may name one.
     */
    if (!mqtt_topic_is_valid(publish->topic) || (prefix[0] == '\0' && key.bytes[0] == '$')) {
        return sink_fail(error, WEIR_E_INVALID,
                         "the key makes no MQTT topic: that is 1 to 65,535 bytes of UTF-8, with no "
                         "+, # or control character, and no $ at its start");
    }
    return WEIR_OK;
}
