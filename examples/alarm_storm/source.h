/*
 * Where alarms come from: a simulated fleet of street facilities, or a trace.
 *
 * An alarm is a pure function of its number, so any thread can make it again and compare it with
 * what arrived. Severity is synthetic in both cases.
 */
#ifndef ALARM_STORM_SOURCE_H
#define ALARM_STORM_SOURCE_H

#include "alarm.h"

/* The fleet is calm for 30% of the duration, storms for 30%, and is calm again. */
#define FLEET_PHASES 3

struct fleet {
    uint64_t devices;
    uint64_t calm_rate; /* alarms a second */
    uint64_t storm_rate;
    int64_t duration_ns;
};

struct phase {
    int64_t start_ns;
    uint64_t rate;
    uint64_t count;
};

struct source {
    const struct trace *trace; /* or NULL */
    struct phase phases[FLEET_PHASES];
    uint64_t seed;
    double critical_percent;
    double major_percent;
    uint32_t
        flooders; /* the fleet's first devices, which alone raise the storm. The rest are quiet */
    uint32_t count;
    uint32_t devices;
    uint32_t keys;
};

/* Both leave the seed, the percentages and the flooders for the caller to set. */
bool source_from_fleet(struct source *source, const struct fleet *fleet, struct failure *failure);
void source_from_trace(struct source *source, const struct trace *trace);

/* `number` is from 1 to the source's count. Leaves `sent_ns` zero. */
void source_alarm(const struct source *source, uint32_t number, struct alarm *alarm);

#endif
