/*
 * The thread that publishes each alarm when it is due, keyed by its device.
 *
 * Each severity has its own producer, and so its own ring: a flood never stands in front of a
 * critical alarm. An alarm carries the time at which it was due, so a publisher that is held up
 * adds to the measured latency and cannot hide it.
 */
#ifndef ALARM_STORM_PUBLISHER_H
#define ALARM_STORM_PUBLISHER_H

#include "ledger.h"
#include "stage.h"

struct publisher {
    struct stage *stage;
    struct weir_producer *producers[SEVERITY_COUNT];
    struct ledger ledger;
    uint64_t critical;
    int64_t finished_ns;
    int64_t worst_delay_ns; /* from when an alarm was due until it was accepted */
    struct failure failure;
};

/* The producers close with the bus. The caller closes the ledger, after a failure too. */
bool publisher_open(struct publisher *publisher, struct stage *stage, struct failure *failure);

/* A thread's start routine. */
void *publisher_run(void *context);

#endif
