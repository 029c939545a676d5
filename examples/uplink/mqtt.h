/*
 * The words of MQTT. Section numbers here and in the other mqtt_ files are those of version 5:
 * https://docs.oasis-open.org/mqtt/mqtt/v5.0/os/mqtt-v5.0-os.html
 */
#ifndef UPLINK_MQTT_H
#define UPLINK_MQTT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define MQTT_MAX_TEXT_BYTES 65535U
#define MQTT_MAX_REMAINING_BYTES 268435455U

/* As CONNECT numbers them. */
enum mqtt_version {
    MQTT_3_1_1 = 4,
    MQTT_5 = 5,
};

enum mqtt_type {
    MQTT_INCOMPLETE = 0, /* of the reader: more bytes are needed */
    MQTT_CONNECT = 1,
    MQTT_CONNACK = 2,
    MQTT_PUBLISH = 3,
    MQTT_PUBACK = 4,
    MQTT_SUBSCRIBE = 8,
    MQTT_SUBACK = 9,
    MQTT_PINGREQ = 12,
    MQTT_PINGRESP = 13,
    MQTT_DISCONNECT = 14,
    MQTT_BROKEN = 16, /* of the reader */
};

enum mqtt_property_id {
    MQTT_PAYLOAD_FORMAT = 0x01,
    MQTT_MESSAGE_EXPIRY = 0x02,
    MQTT_CONTENT_TYPE = 0x03,
    MQTT_RESPONSE_TOPIC = 0x08,
    MQTT_CORRELATION_DATA = 0x09,
    MQTT_SESSION_EXPIRY = 0x11,
    MQTT_SERVER_KEEP_ALIVE = 0x13,
    MQTT_REASON_STRING = 0x1F,
    MQTT_RECEIVE_MAXIMUM = 0x21,
    MQTT_MAXIMUM_QOS = 0x24,
    MQTT_RETAIN_AVAILABLE = 0x25,
    MQTT_USER_PROPERTY = 0x26,
    MQTT_MAXIMUM_PACKET_SIZE = 0x27,
};

/* Reason codes from this on are failures. */
#define MQTT_FAILURE 0x80

struct mqtt_bytes {
    const char *bytes;
    size_t size;
};

struct mqtt_property {
    uint8_t id;
    uint32_t number;
    struct mqtt_bytes name; /* of a user property */
    struct mqtt_bytes value;
};

struct mqtt_packet {
    enum mqtt_type type;
    size_t size;       /* that it takes of the input */
    const char *fault; /* what a broken one is */
    uint16_t id;
    uint8_t reason; /* of a CONNACK, PUBACK, SUBACK or DISCONNECT */
    bool has_session;

    /* Of a PUBLISH. */
    uint8_t qos;
    bool is_repeat;
    bool is_retained;
    bool is_too_large; /* so it has no properties or payload, and `size` may pass the input's */
    struct mqtt_bytes topic;
    struct mqtt_bytes payload;

    struct mqtt_bytes properties; /* without their length */
};

static inline struct mqtt_bytes mqtt_bytes_of(const char *text)
{
    return (struct mqtt_bytes){text, strlen(text)};
}

static inline bool mqtt_bytes_are(struct mqtt_bytes bytes, const char *text)
{
    return bytes.size == strlen(text) &&
           (bytes.size == 0 || memcmp(bytes.bytes, text, bytes.size) == 0);
}

#endif
