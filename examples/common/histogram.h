/*
 * Latencies in fixed memory. A percentile is never too low, and at most 1/128 too high. A zeroed
 * histogram is empty.
 */
#ifndef WEIR_EXAMPLES_HISTOGRAM_H
#define WEIR_EXAMPLES_HISTOGRAM_H

#include <stdint.h>

#define HISTOGRAM_STEP_BITS 7
#define HISTOGRAM_STEPS (1U << HISTOGRAM_STEP_BITS) /* between one power of two and the next */
#define HISTOGRAM_BUCKETS ((64 - HISTOGRAM_STEP_BITS) * HISTOGRAM_STEPS)

struct histogram {
    uint64_t count;
    int64_t max_ns;
    uint32_t buckets[HISTOGRAM_BUCKETS];
};

void histogram_add(struct histogram *histogram, int64_t ns);
void histogram_merge(struct histogram *into, const struct histogram *from);

/* Zero if it is empty. */
int64_t histogram_percentile(const struct histogram *histogram, double percent);

#endif
