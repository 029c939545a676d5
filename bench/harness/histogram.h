/* Counts of durations, in buckets that are under 1% wide. A zeroed histogram is empty. */
#ifndef BENCH_HISTOGRAM_H
#define BENCH_HISTOGRAM_H

#include <stdint.h>

#define HISTOGRAM_STEP_BITS 7
#define HISTOGRAM_BUCKETS (36 << HISTOGRAM_STEP_BITS)

struct histogram {
    uint64_t total;
    uint32_t counts[HISTOGRAM_BUCKETS];
};

void histogram_record(struct histogram *histogram, int64_t span_ns);
void histogram_merge(struct histogram *into, const struct histogram *from);

/* The top of the bucket that `percent` of the durations do not exceed, or 0 if there are none. */
int64_t histogram_percentile(const struct histogram *histogram, double percent);

#endif
