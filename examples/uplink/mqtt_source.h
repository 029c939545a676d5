/*
 * Subscribes at an MQTT server, and publishes what comes to the bus, with its topic as the key.
 *
 * It has a thread of its own. A message is acknowledged once it is durable, in the order of receipt
 * and only on the connection that brought it. So a kill or a lost connection brings repeats, and
 * loses nothing. While a topic takes no more, the source stops reading, and its pings go on.
 */
#ifndef UPLINK_MQTT_SOURCE_H
#define UPLINK_MQTT_SOURCE_H

#include "mqtt_link.h"

#define MQTT_MAX_FILTERS 64

struct mqtt_source;

/* A subscription. A message goes to the `topic` of the first that matches it and names one. */
struct mqtt_route {
    const char *filter;
    const char *topic; /* or NULL */
};

/* The strings are borrowed until the source is closed. */
struct mqtt_source_options {
    struct mqtt_link_options link;
    const char *topic; /* for what no route takes. Required */
    struct mqtt_route routes[MQTT_MAX_FILTERS];
    size_t route_count;
    const char *id_property; /* the user property that is a message's dedup_id. None */
    uint64_t ring_bytes;     /* of each topic's producer */
    int64_t grace_ns;        /* when stopping, how long to wait for the last sync */
};

struct mqtt_source_stats {
    uint64_t received;  /* and accepted */
    uint64_t too_large; /* and so dropped */
};

/* Checks the options, and touches neither the bus nor the server. */
int mqtt_source_open(const struct mqtt_source_options *options, struct mqtt_source **source,
                     struct weir_error *error);

int mqtt_source_start(struct mqtt_source *source, struct weir_bus *bus, struct weir_error *error);

/* From any thread: the failure that has ended it, such as a refused subscription, or WEIR_OK. */
int mqtt_source_status(struct mqtt_source *source, struct weir_error *error);

/* Acknowledges what it has taken, disconnects, and is done with the bus. */
struct mqtt_source_stats mqtt_source_stop(struct mqtt_source *source);

/* Stops it too. NULL is ignored. */
void mqtt_source_close(struct mqtt_source *source);

#endif
