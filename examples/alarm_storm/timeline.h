/*
 * How a run went over time, in fixed memory: when it is full, neighbours merge and the interval
 * doubles. Totals and peaks survive that.
 */
#ifndef ALARM_STORM_TIMELINE_H
#define ALARM_STORM_TIMELINE_H

#include "alarm.h"

#define TIMELINE_SAMPLES 256

enum role {
    ROLE_ANALYSIS, /* slow, and may fold */
    ROLE_STORAGE,  /* fast, and takes every alarm raw */
    ROLE_COUNT,
};

struct group_sample {
    uint64_t delivered; /* these three: since the start */
    uint64_t folded;
    uint64_t lost;
    uint64_t backlog; /* these two: the most since the last sample */
    uint64_t latency_ns[SEVERITY_COUNT];
};

struct sample {
    int64_t at_ns;
    uint64_t published;
    uint64_t disk_bytes;
    uint64_t saved_bytes; /* by packing */
    uint64_t budget_bytes;
    struct group_sample groups[ROLE_COUNT];
};

struct timeline {
    int64_t interval_ns;
    size_t count;
    struct sample samples[TIMELINE_SAMPLES];
};

/* The sample joins the last one, unless that already spans the interval. */
void timeline_add(struct timeline *timeline, const struct sample *sample);

#endif
