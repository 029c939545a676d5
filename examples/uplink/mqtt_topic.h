/* MQTT's rules for text, topic names and filters (1.5.4 and 4.7). */
#ifndef UPLINK_MQTT_TOPIC_H
#define UPLINK_MQTT_TOPIC_H

#include "mqtt.h"

/* Whether every server takes it. One may hang up on a control character or a non-character. */
bool mqtt_text_is_valid(struct mqtt_bytes text);

bool mqtt_topic_is_valid(struct mqtt_bytes topic);
bool mqtt_filter_is_valid(const char *filter);

/* What follows $share/GROUP/, or else all of it. */
const char *mqtt_filter_unshared(const char *filter);

/* Whether a filter matches a topic, or all that another filter does. */
bool mqtt_filter_covers(const char *filter, struct mqtt_bytes other);

#endif
