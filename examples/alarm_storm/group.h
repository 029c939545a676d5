/*
 * A consumer group of one thread. It reads both topics, checks each alarm, and commits.
 *
 * The analysis group stands for a slow sink: after each batch it rests as long as the sink would
 * have taken. Any thread may take a sample; the other results are read once the thread has ended.
 */
#ifndef ALARM_STORM_GROUP_H
#define ALARM_STORM_GROUP_H

#include "histogram.h"
#include "run.h"
#include "tally.h"
#include "timeline.h"

#define GROUP_MAX_BATCH 256

struct group {
    struct run *run;
    const char *name;
    struct weir_consumer *consumer;
    uint64_t sink_rate;
    bool has_outage;      /* it reads nothing until all is stored */
    int64_t sink_free_ns; /* when the sink will have finished what it was given */
    struct weir_message batch[GROUP_MAX_BATCH];

    _Atomic uint64_t delivered;      /* messages and summaries */
    _Atomic uint64_t folded;         /* further alarms that the summaries stood for */
    _Atomic uint64_t lost;           /* alarms in gaps */
    _Atomic uint64_t recent_backlog; /* these two: the most since the last sample */
    _Atomic uint64_t recent_latency_ns[SEVERITY_COUNT];
    atomic_bool is_finished;

    uint64_t peak_backlog;
    uint64_t gaps;
    uint64_t altered; /* messages that are not what was published */
    struct histogram latency[SEVERITY_COUNT];
    struct tally tally;
    struct failure failure;
};

/* The consumer closes with the bus. The caller closes the tally, after a failure too. */
bool group_open(struct group *group, struct run *run, enum role role, struct failure *failure);

/* A thread's start routine. */
void *group_run(void *context);

/* Alarms that are published, and not yet delivered, folded or reported lost. */
uint64_t group_backlog(const struct group *group);

struct group_sample group_take_sample(struct group *group);

#endif
