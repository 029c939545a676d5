/*
 * An endless series of alarms: those of examples/alarm_storm with its defaults, lap after lap.
 *
 * Numbers go on counting and times are shifted by the length of a lap. The fleet also draws anew in
 * each. An alarm is a function of its index, apart from when a trace's was sent.
 */
#ifndef BENCH_ALARMS_H
#define BENCH_ALARMS_H

#include "harness/support.h"
#include "source.h"

struct alarms {
    struct source source;
    int64_t lap_ns;
    int64_t start_ns; /* on the monotonic clock */
};

struct alarms alarms_of_fleet(void);

/* The trace must outlive them. */
struct alarms alarms_of_trace(const struct trace *trace);

/* With the example's key, header and timestamp. Returns WEIR_OK, WEIR_E_AGAIN or WEIR_E_FULL. */
int alarms_publish(const struct alarms *alarms, uint32_t index, struct weir_producer *producer,
                   int64_t timeout_ns);

/* The index that a message claims to have. */
uint32_t alarms_index_of(const struct weir_message *message);

/* The same, and fails unless the key and the value are that alarm's, byte for byte. */
uint32_t alarms_check(const struct alarms *alarms, const struct weir_message *message);

#endif
