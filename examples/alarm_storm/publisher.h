/*
 * The thread that publishes each alarm when it is due, keyed by its device.
 *
 * Each severity has its own producer, and so its own ring: a flood never stands in front of a
 * critical alarm. An alarm carries the time at which it was due, so a publisher that is held up
 * adds to the measured latency and cannot hide it. It waits for room, except in a topic that an
 * outage keeps full.
 */
#ifndef ALARM_STORM_PUBLISHER_H
#define ALARM_STORM_PUBLISHER_H

#include "run.h"
#include "tally.h"

struct publisher {
    struct run *run;
    struct weir_producer *producers[SEVERITY_COUNT];
    struct tally tally;                    /* of the alarms that were accepted */
    struct tally raised;                   /* those that were refused too. Only with flooders */
    int64_t full_since_ns[SEVERITY_COUNT]; /* 0 while the topic accepts */
    uint64_t critical;
    int64_t finished_ns;
    int64_t worst_delay_ns; /* from when an alarm was due until it was accepted */
    struct failure failure;
};

/* The producers close with the bus. Close the publisher after a failure too. */
bool publisher_open(struct publisher *publisher, struct run *run, struct failure *failure);
void publisher_close(struct publisher *publisher);

/* A thread's start routine. */
void *publisher_run(void *context);

#endif
