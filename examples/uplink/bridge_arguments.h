/* The part of uplink's command line and environment that is about MQTT. */
#ifndef UPLINK_BRIDGE_ARGUMENTS_H
#define UPLINK_BRIDGE_ARGUMENTS_H

#include "arguments.h"

/* Takes the value of --subscribe, or with `names_topic` that of --route. */
int bridge_arguments_add_route(struct arguments *arguments, const char *text, bool names_topic,
                               struct weir_error *error);

/* Once all words are read: checks the options against each other, and completes both sides'. */
int bridge_arguments_finish(struct arguments *arguments, struct weir_error *error);

#endif
