/*
 * Understands what an MQTT server sends to a client that uses neither QoS 2, topic aliases nor
 * extended authentication. Pure functions over bytes that nobody vouches for: they allocate
 * nothing, and what they return points into their input.
 */
#ifndef UPLINK_MQTT_READER_H
#define UPLINK_MQTT_READER_H

#include "mqtt.h"

/*
 * Reads the packet at the start of `input`. One of more than `most_bytes` is never waited for: of a
 * PUBLISH only the topic and the id are read, and any other is broken.
 */
struct mqtt_packet mqtt_read_packet(struct mqtt_bytes input, enum mqtt_version version,
                                    size_t most_bytes);

/* Takes the next of a packet's properties from `rest`. Returns false at the end. */
bool mqtt_next_property(struct mqtt_bytes *rest, struct mqtt_property *property);

/* Words a packet's reason code and the server's own words, in printable ASCII. */
void mqtt_describe_reason(const struct mqtt_packet *packet, char *text, size_t capacity);

/* The start of any bytes, in printable ASCII. */
void mqtt_quote(struct mqtt_bytes bytes, char *text, size_t capacity);

#endif
