/*
 * The command line of uplink, and the credentials in its environment.
 */
#ifndef UPLINK_ARGUMENTS_H
#define UPLINK_ARGUMENTS_H

#include "command_sink.h"
#include "mqtt_sink.h"
#include "mqtt_source.h"
#include "nats_sink.h"

#define DELIMITER_SIZE 64

/* It points into itself and into the argument vector. */
struct arguments {
    const char *store;
    const char *topics[WEIR_MAX_TOPICS];
    size_t topic_count;
    struct weir_relay_options relay;
    struct command_sink_options command;
    struct nats_sink_options nats;
    struct mqtt_sink_options mqtt;
    struct mqtt_source_options source;
    uint32_t qos;
    char client_id[24];
    char sink_client_id[256];
    int64_t give_up_ns; /* 0 for never */
    int64_t grace_ns;
    char delimiter[DELIMITER_SIZE];
    char key_delimiter[DELIMITER_SIZE];
    const char *warning; /* about something that is allowed and probably a mistake, or NULL */
    bool follows;
    bool wants_help;
};

/* Returns false if it cannot. */
bool arguments_print_help(const char *program);

int arguments_parse(struct arguments *arguments, char *const *words, struct weir_error *error);

#endif
