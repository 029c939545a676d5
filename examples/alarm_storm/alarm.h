/* One alarm, and the JSON that carries it. */
#ifndef ALARM_STORM_ALARM_H
#define ALARM_STORM_ALARM_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "trace.h"

#define ALARM_MAX_JSON_BYTES 2048

/* Each has a topic of its own. */
enum severity {
    SEVERITY_ROUTINE,
    SEVERITY_CRITICAL,
    SEVERITY_COUNT,
};

struct alarm {
    uint32_t number; /* from 1, in the order of publishing */
    uint32_t device;
    uint32_t key; /* the pair of device and kind */
    enum severity severity;
    bool is_major;     /* a routine alarm that has escalated, and so outranks its repeats */
    int64_t offset_ns; /* since the first alarm, at normal speed */
    int64_t sent_ns;   /* when it was meant to be published, since the run began */
    uint64_t readings; /* random bits, from which its sensor values are made */
    const char *kind_name;
    const char *facility;        /* in the fleet, or NULL */
    const struct trace_row *row; /* in a trace, or NULL */
    char device_name[TRACE_MAX_NAME_BYTES + 1];
};

/* A weir_serialize_fn, whose context is the alarm. */
int64_t alarm_serialize(void *context, void *value, size_t capacity);

/* Reads the two members that say which alarm the JSON claims to be. */
bool alarm_identify(const void *json, size_t size, uint32_t *number, int64_t *sent_ns);

/* Whether the key and the JSON are this alarm's, byte for byte. */
bool alarm_matches(const struct alarm *alarm, const void *key, size_t key_size, const void *json,
                   size_t size);

#endif
