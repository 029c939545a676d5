/*
 * A sink that publishes to an MQTT server, with a message's key as its topic.
 *
 * It has a thread of its own, which connects when there is something to send. It holds its messages
 * through an outage, and on the next connection first sends again what has had no answer.
 *
 * Shut down in this order: weir_relay_stop, mqtt_sink_stop, weir_relay_close, mqtt_sink_close.
 */
#ifndef UPLINK_MQTT_SINK_H
#define UPLINK_MQTT_SINK_H

#include "mqtt_link.h"

struct mqtt_sink;

/* The strings are borrowed until the sink is closed. */
struct mqtt_sink_options {
    struct mqtt_link_options link;
    const char *prefix;         /* of the topics, with its slash. None */
    uint64_t max_message_bytes; /* of key, headers and value. Larger ones are refused. No limit */
};

int mqtt_sink_open(const struct mqtt_sink_options *options, struct mqtt_sink **sink,
                   struct weir_error *error);

/* Before the relay opens: names the bus, by whose clock deadlines run. */
void mqtt_sink_set_bus(struct mqtt_sink *sink, struct weir_bus *bus);

/* The weir_sink_fn. Its context is the sink. */
void mqtt_sink_take(void *context, struct weir_relay *relay, uint64_t first_ticket,
                    const struct weir_message *messages, size_t count, size_t stride);

/* Ends the thread, and gives back what has no answer. Waits for a name that is being looked up. */
void mqtt_sink_stop(struct mqtt_sink *sink);

/* NULL is ignored. */
void mqtt_sink_close(struct mqtt_sink *sink);

#endif
