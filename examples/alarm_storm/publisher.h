/*
 * The thread that publishes each alarm when it is due, keyed by its device.
 *
 * Each severity has its own producer, and so its own ring: a flood never stands in front of a
 * critical alarm. An alarm carries the time at which it was due, so a publisher that is held up
 * adds to the measured latency and cannot hide it.
 */
#ifndef ALARM_STORM_PUBLISHER_H
#define ALARM_STORM_PUBLISHER_H

#include "run.h"
#include "tally.h"

struct publisher {
    struct run *run;
    struct weir_producer *producers[SEVERITY_COUNT];
    struct tally tally;
    uint64_t critical;
    int64_t finished_ns;
    int64_t worst_delay_ns; /* from when an alarm was due until it was accepted */
    struct failure failure;
};

/* The producers close with the bus. The caller closes the tally, after a failure too. */
bool publisher_open(struct publisher *publisher, struct run *run, struct failure *failure);

/* A thread's start routine. */
void *publisher_run(void *context);

#endif
