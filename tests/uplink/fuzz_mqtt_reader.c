/*
 * Any bytes as an MQTT server's, after one that chooses the version and the limit. A packet lies
 * within the input and needs its last byte. A PUBLISH is the same when it is written and read
 * again, and makes an envelope that lies within what it may point to.
 */
#include "mqtt_message.h"
#include "mqtt_reader.h"
#include "mqtt_topic.h"
#include "mqtt_writer.h"
#include "require.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static bool lies_within(struct mqtt_bytes part, struct mqtt_bytes whole)
{
    return part.size == 0 ||
           (part.bytes >= whole.bytes && part.bytes + part.size <= whole.bytes + whole.size);
}

static bool are_same(struct mqtt_bytes one, struct mqtt_bytes other)
{
    return one.size == other.size &&
           (one.size == 0 || memcmp(one.bytes, other.bytes, one.size) == 0);
}

static void check_envelope(const struct mqtt_packet *publish)
{
    struct mqtt_scratch scratch = {0};
    struct weir_envelope envelope;

    require(mqtt_envelope_of(publish, "id", &scratch, &envelope, NULL) == WEIR_OK);
    require(scratch.text.size <= publish->properties.size);
    require(envelope.ttl_ns >= 0 && (envelope.flags == 0 || publish->payload.size == 0));
    require((envelope.dedup_id == NULL) == (envelope.dedup_id_size == 0));
    for (size_t index = 0; index < envelope.header_count; index++) {
        const struct weir_header *header = &envelope.headers[index];
        const struct mqtt_bytes value = {header->value, header->value_size};

        require(strlen(header->name) <= MQTT_MAX_TEXT_BYTES && value.bytes != NULL);
        require(lies_within(value, publish->properties) || mqtt_bytes_are(value, "1") ||
                lies_within(value, (struct mqtt_bytes){scratch.text.bytes, scratch.text.size}));
    }
    mqtt_scratch_free(&scratch);
}

static void check_publish(const struct mqtt_packet *publish, enum mqtt_version version)
{
    struct buffer again = {0};

    mqtt_write_publish(&again, version, publish);
    const struct mqtt_packet copy =
        mqtt_read_packet((struct mqtt_bytes){again.bytes, again.size}, version, SIZE_MAX);

    require(again.size == mqtt_publish_size(version, publish) && copy.size == again.size);
    require(copy.id == publish->id && copy.qos == publish->qos);
    require(are_same(copy.topic, publish->topic) && are_same(copy.payload, publish->payload) &&
            are_same(copy.properties, publish->properties));
    require(mqtt_filter_covers("#", publish->topic) == (publish->topic.bytes[0] != '$'));
    require(!mqtt_filter_covers("+/b/#", publish->topic) ||
            memmem(publish->topic.bytes, publish->topic.size, "/b", 2) != NULL);
    buffer_free(&again);
    check_envelope(publish);
}

static void check_packet(const struct mqtt_packet *packet, struct mqtt_bytes input)
{
    char reason[256];

    require(packet->size >= 2 && (packet->size <= input.size || packet->is_too_large));
    input.size = packet->size < input.size ? packet->size : input.size;
    require(lies_within(packet->topic, input) && lies_within(packet->properties, input) &&
            lies_within(packet->payload, input));
    mqtt_describe_reason(packet, reason, sizeof reason);
    for (const char *byte = reason; *byte != '\0'; byte++) {
        require(*byte >= ' ' && *byte <= '~');
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size == 0) {
        return 0;
    }
    const enum mqtt_version version = (data[0] & 1U) != 0 ? MQTT_5 : MQTT_3_1_1;
    const size_t most_bytes = (data[0] & 2U) != 0 ? 16 : SIZE_MAX;

    for (struct mqtt_bytes input = {(const char *)data + 1, size - 1};;) {
        const struct mqtt_packet packet = mqtt_read_packet(input, version, most_bytes);

        if (packet.type == MQTT_INCOMPLETE || packet.type == MQTT_BROKEN) {
            return 0;
        }
        check_packet(&packet, input);
        if (packet.is_too_large) {
            return 0;
        }
        require(
            mqtt_read_packet((struct mqtt_bytes){input.bytes, packet.size - 1}, version, most_bytes)
                .type == MQTT_INCOMPLETE);
        if (packet.type == MQTT_PUBLISH) {
            check_publish(&packet, version);
        }
        input = (struct mqtt_bytes){input.bytes + packet.size, input.size - packet.size};
    }
}
