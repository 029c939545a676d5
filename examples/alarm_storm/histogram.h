/* Latencies in fixed memory. A percentile is never too low, and at most 1/64 too high. */
#ifndef ALARM_STORM_HISTOGRAM_H
#define ALARM_STORM_HISTOGRAM_H

#include <stdint.h>

#define HISTOGRAM_STEPS 64 /* between one power of two and the next */
#define HISTOGRAM_BUCKETS (58 * HISTOGRAM_STEPS)

struct histogram {
    uint64_t count;
    int64_t max_ns;
    uint32_t buckets[HISTOGRAM_BUCKETS];
};

void histogram_add(struct histogram *histogram, int64_t ns);

/* Zero if it is empty. */
int64_t histogram_percentile(const struct histogram *histogram, double percent);

#endif
