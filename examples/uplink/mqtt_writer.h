/* What a client says to an MQTT server. The caller has checked all text, and all sizes. */
#ifndef UPLINK_MQTT_WRITER_H
#define UPLINK_MQTT_WRITER_H

#include "buffer.h"
#include "mqtt.h"

struct mqtt_hello {
    enum mqtt_version version;
    const char *client_id;
    const char *user;     /* or NULL */
    const char *password; /* or NULL */
    uint16_t keep_alive_s;
    uint16_t receive_maximum;
};

/* Resumes the client's session, and asks that it never expires. */
void mqtt_write_connect(struct buffer *output, const struct mqtt_hello *hello);

void mqtt_write_subscribe(struct buffer *output, enum mqtt_version version, uint16_t id,
                          const char *filter, uint8_t qos);

/* The size that it will have, which may be more than MQTT allows. */
uint64_t mqtt_publish_size(enum mqtt_version version, const struct mqtt_packet *publish);

void mqtt_write_publish(struct buffer *output, enum mqtt_version version,
                        const struct mqtt_packet *publish);
void mqtt_write_puback(struct buffer *output, uint16_t id);

/* A PINGREQ or a DISCONNECT. */
void mqtt_write_bare(struct buffer *output, enum mqtt_type type);

/* These add to a packet's properties. */
void mqtt_add_number(struct buffer *properties, enum mqtt_property_id id, uint32_t number,
                     size_t size);
void mqtt_add_bytes(struct buffer *properties, enum mqtt_property_id id, struct mqtt_bytes value);
void mqtt_add_pair(struct buffer *properties, const char *name, struct mqtt_bytes value);

#endif
