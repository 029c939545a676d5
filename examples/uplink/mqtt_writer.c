#include "mqtt_writer.h"

#define HAS_USER 0x80U
#define HAS_PASSWORD 0x40U
#define RETAIN_AS_PUBLISHED 0x08U
#define RETAINED_ONLY_IF_NEW 0x10U

static void put_number(struct buffer *output, uint32_t number, size_t size)
{
    const uint8_t bytes[] = {(uint8_t)(number >> 24U), (uint8_t)(number >> 16U),
                             (uint8_t)(number >> 8U), (uint8_t)number};

    buffer_add(output, bytes + sizeof bytes - size, size);
}

static void put_variable(struct buffer *output, uint64_t number)
{
    for (; number >= 0x80; number >>= 7U) {
        put_number(output, (uint32_t)number | 0x80U, 1);
    }
    put_number(output, (uint32_t)number, 1);
}

static size_t variable_size(uint64_t number)
{
    size_t size = 1;

    for (; number >= 0x80; number >>= 7U) {
        size++;
    }
    return size;
}

static void put_bytes(struct buffer *output, struct mqtt_bytes value)
{
    put_number(output, (uint32_t)value.size, 2);
    buffer_add(output, value.bytes, value.size);
}

static void put_head(struct buffer *output, enum mqtt_type type, uint32_t flags, uint64_t remaining)
{
    put_number(output, (uint32_t)type << 4U | flags, 1);
    put_variable(output, remaining);
}

void mqtt_add_number(struct buffer *properties, enum mqtt_property_id id, uint32_t number,
                     size_t size)
{
    put_number(properties, id, 1);
    put_number(properties, number, size);
}

void mqtt_add_bytes(struct buffer *properties, enum mqtt_property_id id, struct mqtt_bytes value)
{
    put_number(properties, id, 1);
    put_bytes(properties, value);
}

void mqtt_add_pair(struct buffer *properties, const char *name, struct mqtt_bytes value)
{
    mqtt_add_bytes(properties, MQTT_USER_PROPERTY, mqtt_bytes_of(name));
    put_bytes(properties, value);
}

/* No Maximum Packet Size is named, since a server drops what is larger without a word (3.1.2.11.4).
 */
void mqtt_write_connect(struct buffer *output, const struct mqtt_hello *hello)
{
    const char *const texts[] = {hello->client_id, hello->user, hello->password};
    const size_t properties_size = 8;
    size_t size = 10 + (hello->version == MQTT_5 ? 1 + properties_size : 0);

    for (size_t index = 0; index < COUNT_OF(texts); index++) {
        size += texts[index] != NULL ? 2 + strlen(texts[index]) : 0;
    }
    put_head(output, MQTT_CONNECT, 0, size);
    put_bytes(output, mqtt_bytes_of("MQTT"));
    put_number(output, hello->version, 1);
    put_number(output,
               (hello->user != NULL ? HAS_USER : 0) | (hello->password != NULL ? HAS_PASSWORD : 0),
               1);
    put_number(output, hello->keep_alive_s, 2);
    if (hello->version == MQTT_5) {
        put_variable(output, properties_size);
        mqtt_add_number(output, MQTT_SESSION_EXPIRY, UINT32_MAX, 4);
        mqtt_add_number(output, MQTT_RECEIVE_MAXIMUM, hello->receive_maximum, 2);
    }
    for (size_t index = 0; index < COUNT_OF(texts); index++) {
        if (texts[index] != NULL) {
            put_bytes(output, mqtt_bytes_of(texts[index]));
        }
    }
}

void mqtt_write_subscribe(struct buffer *output, enum mqtt_version version, uint16_t id,
                          const char *filter, uint8_t qos)
{
    const bool is_5 = version == MQTT_5;

    put_head(output, MQTT_SUBSCRIBE, 2, 5 + (size_t)is_5 + strlen(filter));
    put_number(output, id, 2);
    put_number(output, 0, is_5); /* the length of its properties */
    put_bytes(output, mqtt_bytes_of(filter));
    put_number(output, qos | (is_5 ? RETAIN_AS_PUBLISHED | RETAINED_ONLY_IF_NEW : 0), 1);
}

static uint64_t publish_remaining(enum mqtt_version version, const struct mqtt_packet *publish)
{
    const size_t properties = publish->properties.size;

    return (uint64_t)2 + publish->topic.size + (publish->qos > 0 ? 2 : 0) +
           (version == MQTT_5 ? variable_size(properties) + properties : 0) + publish->payload.size;
}

uint64_t mqtt_publish_size(enum mqtt_version version, const struct mqtt_packet *publish)
{
    const uint64_t remaining = publish_remaining(version, publish);

    return 1 + variable_size(remaining) + remaining;
}

void mqtt_write_publish(struct buffer *output, enum mqtt_version version,
                        const struct mqtt_packet *publish)
{
    put_head(output, MQTT_PUBLISH,
             (uint32_t)publish->is_repeat << 3U | (uint32_t)publish->qos << 1U |
                 publish->is_retained,
             publish_remaining(version, publish));
    put_bytes(output, publish->topic);
    put_number(output, publish->id, publish->qos > 0 ? 2 : 0);
    if (version == MQTT_5) {
        put_variable(output, publish->properties.size);
        buffer_add(output, publish->properties.bytes, publish->properties.size);
    }
    buffer_add(output, publish->payload.bytes, publish->payload.size);
}

void mqtt_write_puback(struct buffer *output, uint16_t id)
{
    put_head(output, MQTT_PUBACK, 0, 2);
    put_number(output, id, 2);
}

void mqtt_write_bare(struct buffer *output, enum mqtt_type type)
{
    put_head(output, type, 0, 0);
}
