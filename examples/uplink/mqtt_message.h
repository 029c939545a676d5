/*
 * Turns a PUBLISH into a message, and a message into a PUBLISH. One that goes both ways keeps its
 * key, headers, timestamp and deadline. docs/mqtt.md has the table.
 */
#ifndef UPLINK_MQTT_MESSAGE_H
#define UPLINK_MQTT_MESSAGE_H

#include <weir.h>

#include "buffer.h"
#include "mqtt.h"

/* What a result points into, until the next call. A zeroed one is ready. */
struct mqtt_scratch {
    struct buffer text;
    struct buffer list; /* headers or properties */
};

void mqtt_scratch_free(struct mqtt_scratch *scratch);

/* The value is the payload. `id_property` may be NULL. Fails only for want of memory. */
int mqtt_envelope_of(const struct mqtt_packet *publish, const char *id_property,
                     struct mqtt_scratch *scratch, struct weir_envelope *envelope,
                     struct weir_error *error);

/* All but the QoS and the id. Gives WEIR_E_INVALID if the key makes no topic. */
int mqtt_publish_of(const struct weir_message *message, const char *prefix, int64_t ttl_ns,
                    struct mqtt_scratch *scratch, struct mqtt_packet *publish,
                    struct weir_error *error);

#endif
