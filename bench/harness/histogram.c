/* Each doubling of the duration is cut into the same number of equal steps. */
#include "harness/histogram.h"

#include <math.h>

#define STEPS (1U << HISTOGRAM_STEP_BITS)

static unsigned bucket_of(uint64_t span)
{
    if (span < STEPS) {
        return (unsigned)span;
    }
    const unsigned shift = 63U - (unsigned)__builtin_clzll(span) - HISTOGRAM_STEP_BITS;
    const unsigned bucket = shift * STEPS + (unsigned)(span >> shift);
    return bucket < HISTOGRAM_BUCKETS ? bucket : HISTOGRAM_BUCKETS - 1;
}

static int64_t top_of(unsigned bucket)
{
    const unsigned shift = bucket < STEPS ? 0 : bucket / STEPS - 1;
    return (((int64_t)(bucket - shift * STEPS) + 1) << shift) - 1;
}

void histogram_record(struct histogram *histogram, int64_t span_ns)
{
    histogram->counts[bucket_of(span_ns < 0 ? 0 : (uint64_t)span_ns)]++;
    histogram->total++;
}

void histogram_merge(struct histogram *into, const struct histogram *from)
{
    for (unsigned bucket = 0; bucket < HISTOGRAM_BUCKETS; bucket++) {
        into->counts[bucket] += from->counts[bucket];
    }
    into->total += from->total;
}

int64_t histogram_percentile(const struct histogram *histogram, double percent)
{
    const uint64_t rank = (uint64_t)ceil((double)histogram->total * percent / 100);
    uint64_t seen = 0;
    for (unsigned bucket = 0; bucket < HISTOGRAM_BUCKETS; bucket++) {
        seen += histogram->counts[bucket];
        if (seen > 0 && seen >= rank) {
            return top_of(bucket);
        }
    }
    return 0;
}
