#include "mqtt_reader.h"

#include <stdio.h>

#include "macros.h"
#include "utf8.h"

#define MALFORMED "a malformed packet"

/* Both flags are sticky, so a caller reads on and checks once. */
struct cursor {
    struct mqtt_bytes rest;
    bool is_short;
    bool is_bad;
};

static struct mqtt_bytes take_bytes(struct cursor *cursor, size_t size)
{
    const struct mqtt_bytes rest = cursor->rest;

    cursor->is_short = cursor->is_short || size > rest.size;
    if (cursor->is_short || size == 0) {
        return (struct mqtt_bytes){"", 0};
    }
    cursor->rest = (struct mqtt_bytes){rest.bytes + size, rest.size - size};
    return (struct mqtt_bytes){rest.bytes, size};
}

static uint32_t take_number(struct cursor *cursor, size_t size)
{
    const struct mqtt_bytes bytes = take_bytes(cursor, size);
    uint32_t number = 0;

    for (size_t index = 0; index < bytes.size; index++) {
        number = number << 8U | (uint8_t)bytes.bytes[index];
    }
    return number;
}

static uint32_t take_variable(struct cursor *cursor)
{
    uint32_t number = 0;

    for (uint32_t shift = 0; shift < 28; shift += 7) {
        const uint32_t byte = take_number(cursor, 1);

        number |= (byte & 0x7FU) << shift;
        if (byte < 0x80) {
            return number;
        }
    }
    cursor->is_bad = true;
    return 0;
}

static struct mqtt_bytes take_binary(struct cursor *cursor)
{
    return take_bytes(cursor, take_number(cursor, 2));
}

static struct mqtt_bytes take_text(struct cursor *cursor)
{
    const struct mqtt_bytes text = take_binary(cursor);

    for (size_t index = 0; index < text.size && !cursor->is_bad;) {
        uint32_t character = 0;
        const size_t length = utf8_decode(text.bytes + index, text.size - index, &character);

        cursor->is_bad = length == 0 || character == 0;
        index += length;
    }
    return text;
}

enum form {
    FORM_NONE = 0,
    FORM_BYTE = 1,
    FORM_TWO_BYTES = 2,
    FORM_FOUR_BYTES = 4,
    FORM_VARIABLE,
    FORM_TEXT,
    FORM_BINARY,
    FORM_PAIR,
};

/* Of all that a server may send (2.2.2.2), since even one that is ignored must be stepped over. */
static const enum form forms[] = {
    [0x01] = FORM_BYTE,       [0x02] = FORM_FOUR_BYTES, [0x03] = FORM_TEXT,
    [0x08] = FORM_TEXT,       [0x09] = FORM_BINARY,     [0x0B] = FORM_VARIABLE,
    [0x11] = FORM_FOUR_BYTES, [0x12] = FORM_TEXT,       [0x13] = FORM_TWO_BYTES,
    [0x15] = FORM_TEXT,       [0x16] = FORM_BINARY,     [0x1A] = FORM_TEXT,
    [0x1C] = FORM_TEXT,       [0x1F] = FORM_TEXT,       [0x21] = FORM_TWO_BYTES,
    [0x22] = FORM_TWO_BYTES,  [0x24] = FORM_BYTE,       [0x25] = FORM_BYTE,
    [0x26] = FORM_PAIR,       [0x27] = FORM_FOUR_BYTES, [0x28] = FORM_BYTE,
    [0x29] = FORM_BYTE,       [0x2A] = FORM_BYTE,
};

static struct mqtt_property take_property(struct cursor *cursor)
{
    struct mqtt_property property = {
        .id = (uint8_t)take_number(cursor, 1), .name.bytes = "", .value.bytes = ""};
    const enum form form = property.id < COUNT_OF(forms) ? forms[property.id] : FORM_NONE;

    if (form == FORM_PAIR) {
        property.name = take_text(cursor);
    }
    if (form >= FORM_TEXT) {
        property.value = form == FORM_BINARY ? take_binary(cursor) : take_text(cursor);
    } else {
        property.number = form == FORM_VARIABLE ? take_variable(cursor) : take_number(cursor, form);
    }
    const bool needs_some =
        property.id == MQTT_RECEIVE_MAXIMUM || property.id == MQTT_MAXIMUM_PACKET_SIZE;

    cursor->is_bad = cursor->is_bad || cursor->is_short || form == FORM_NONE ||
                     (needs_some && property.number == 0);
    return property;
}

bool mqtt_next_property(struct mqtt_bytes *rest, struct mqtt_property *property)
{
    struct cursor cursor = {.rest = *rest};

    *property = take_property(&cursor);
    *rest = cursor.is_bad ? *rest : cursor.rest;
    return !cursor.is_bad;
}

static struct mqtt_bytes take_properties(struct cursor *cursor, enum mqtt_version version)
{
    const struct mqtt_bytes all = take_bytes(cursor, version == MQTT_5 ? take_variable(cursor) : 0);
    struct mqtt_bytes rest = all;
    struct mqtt_property property;

    while (mqtt_next_property(&rest, &property)) {
    }
    cursor->is_bad = cursor->is_bad || rest.size > 0;
    return all;
}

/* Either may be left out from the end. */
static void take_reason(struct cursor *cursor, enum mqtt_version version,
                        struct mqtt_packet *packet)
{
    if (version == MQTT_5 && cursor->rest.size > 0) {
        packet->reason = (uint8_t)take_number(cursor, 1);
    }
    if (cursor->rest.size > 0) {
        packet->properties = take_properties(cursor, version);
    }
}

static uint16_t take_id(struct cursor *cursor)
{
    const uint16_t id = (uint16_t)take_number(cursor, 2);

    cursor->is_bad = cursor->is_bad || (id == 0 && !cursor->is_short);
    return id;
}

static void take_publish(struct cursor *cursor, enum mqtt_version version, uint32_t flags,
                         struct mqtt_packet *packet)
{
    packet->is_retained = (flags & 1U) != 0;
    packet->qos = (uint8_t)(flags >> 1U & 3U);
    packet->is_repeat = (flags & 8U) != 0;
    packet->topic = take_text(cursor);
    packet->id = packet->qos > 0 ? take_id(cursor) : 0;
    cursor->is_bad =
        cursor->is_bad || packet->qos > 1 || (packet->topic.size == 0 && !cursor->is_short);
    if (!packet->is_too_large) {
        packet->properties = take_properties(cursor, version);
        packet->payload = take_bytes(cursor, cursor->rest.size);
    }
}

/* A server that knows only 3.1.1 refuses in that version's form, whose codes get the newer numbers.
 */
static void take_connack(struct cursor *cursor, enum mqtt_version version,
                         struct mqtt_packet *packet)
{
    static const uint8_t newer[] = {0, 0x84, 0x85, 0x88, 0x86, 0x87};
    const uint32_t flags = take_number(cursor, 1);
    const uint32_t code = take_number(cursor, 1);

    packet->has_session = flags == 1;
    packet->reason = code < COUNT_OF(newer) ? newer[code] : (uint8_t)code;
    cursor->is_bad = flags > 1 || (code >= COUNT_OF(newer) && code < MQTT_FAILURE);
    if (cursor->rest.size > 0) {
        packet->properties = take_properties(cursor, version);
    }
}

/* Returns false for a type that such a client is never sent. */
static bool take_body(struct cursor *cursor, enum mqtt_version version, uint32_t flags,
                      struct mqtt_packet *packet)
{
    switch (packet->type) {
    case MQTT_PUBLISH:
        take_publish(cursor, version, flags, packet);
        return true;
    case MQTT_CONNACK:
        take_connack(cursor, version, packet);
        return true;
    case MQTT_PUBACK:
        packet->id = take_id(cursor);
        take_reason(cursor, version, packet);
        return true;
    case MQTT_SUBACK: /* to one filter */
        packet->id = take_id(cursor);
        packet->properties = take_properties(cursor, version);
        packet->reason = (uint8_t)take_number(cursor, 1);
        return true;
    case MQTT_DISCONNECT:
        take_reason(cursor, version, packet);
        return true;
    default:
        return packet->type == MQTT_PINGRESP;
    }
}

static struct mqtt_packet broken(const char *fault)
{
    return (struct mqtt_packet){.type = MQTT_BROKEN, .fault = fault};
}

struct mqtt_packet mqtt_read_packet(struct mqtt_bytes input, enum mqtt_version version,
                                    size_t most_bytes)
{
    struct cursor cursor = {.rest = input};
    const uint32_t first = take_number(&cursor, 1);
    const uint32_t remaining = take_variable(&cursor);
    const bool is_whole = remaining <= cursor.rest.size;
    struct mqtt_packet packet = {.type = (enum mqtt_type)(first >> 4U),
                                 .size = input.size - cursor.rest.size + remaining};

    packet.is_too_large = packet.size > most_bytes;
    if (cursor.is_short) {
        return (struct mqtt_packet){0};
    }
    if (cursor.is_bad || (packet.type != MQTT_PUBLISH && (first & 0xFU) != 0)) {
        return broken(MALFORMED);
    }
    if (packet.is_too_large && packet.type != MQTT_PUBLISH) {
        return broken("a packet that is too large");
    }
    if (!is_whole && !packet.is_too_large) {
        return (struct mqtt_packet){0};
    }
    cursor.rest.size = is_whole ? remaining : cursor.rest.size;
    if (!take_body(&cursor, version, first & 0xFU, &packet)) {
        return broken("a packet of a type that was not asked for");
    }
    if (packet.qos == 2) {
        return broken("a message at QoS 2, so the session is another client's: use another id");
    }
    if (cursor.is_short && !is_whole && !cursor.is_bad) {
        return (struct mqtt_packet){0};
    }
    return cursor.is_bad || cursor.is_short || (cursor.rest.size > 0 && !packet.is_too_large)
               ? broken(MALFORMED)
               : packet;
}

void mqtt_quote(struct mqtt_bytes bytes, char *text, size_t capacity)
{
    size_t length = 0;

    for (; length < bytes.size && length < capacity - 1; length++) {
        const char byte = bytes.bytes[length];

        text[length] = (char)(byte >= ' ' && byte <= '~' ? byte : '?');
    }
    text[length] = '\0';
}

static const char *reason_words(uint8_t reason)
{
    static const char *const words[] = {
        [0x81 - MQTT_FAILURE] = "malformed packet",
        [0x82 - MQTT_FAILURE] = "protocol error",
        [0x83 - MQTT_FAILURE] = "not acceptable to this server",
        [0x84 - MQTT_FAILURE] = "it does not speak this version of MQTT",
        [0x85 - MQTT_FAILURE] = "the client id is not valid",
        [0x86 - MQTT_FAILURE] = "bad user name or password",
        [0x87 - MQTT_FAILURE] = "not authorized",
        [0x88 - MQTT_FAILURE] = "unavailable",
        [0x89 - MQTT_FAILURE] = "busy",
        [0x8A - MQTT_FAILURE] = "banned",
        [0x8B - MQTT_FAILURE] = "shutting down",
        [0x8D - MQTT_FAILURE] = "the keep-alive has run out",
        [0x8E - MQTT_FAILURE] = "another client has the same id",
        [0x8F - MQTT_FAILURE] = "the filter is not valid",
        [0x90 - MQTT_FAILURE] = "the topic is not valid",
        [0x93 - MQTT_FAILURE] = "too many messages in flight",
        [0x95 - MQTT_FAILURE] = "the packet is too large",
        [0x96 - MQTT_FAILURE] = "the rate is too high",
        [0x97 - MQTT_FAILURE] = "over its quota",
        [0x99 - MQTT_FAILURE] = "the payload is not of its format",
        [0x9C - MQTT_FAILURE] = "use another server for now",
        [0x9D - MQTT_FAILURE] = "it has moved",
        [0x9E - MQTT_FAILURE] = "it has no shared subscriptions",
        [0x9F - MQTT_FAILURE] = "too many connections",
        [0xA2 - MQTT_FAILURE] = "it has no wildcards",
    };
    const size_t index = (size_t)reason - MQTT_FAILURE;

    return index < COUNT_OF(words) && words[index] != NULL ? words[index] : "see the server's log";
}

void mqtt_describe_reason(const struct mqtt_packet *packet, char *text, size_t capacity)
{
    struct mqtt_bytes rest = packet->properties;
    struct mqtt_property property;
    char quote[128] = "";

    while (mqtt_next_property(&rest, &property)) {
        if (property.id == MQTT_REASON_STRING) {
            mqtt_quote(property.value, quote, sizeof quote);
        }
    }
    snprintf(text, capacity, "%s (0x%02X)%s%s", reason_words(packet->reason), packet->reason,
             quote[0] != '\0' ? ": " : "", quote);
}
