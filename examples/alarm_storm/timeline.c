#include "timeline.h"

static void keep_peak(uint64_t *peak, uint64_t value)
{
    if (value > *peak) {
        *peak = value;
    }
}

static struct sample merge(const struct sample *earlier, const struct sample *later)
{
    struct sample merged = *later;
    keep_peak(&merged.disk_bytes, earlier->disk_bytes);
    keep_peak(&merged.saved_bytes, earlier->saved_bytes);
    for (size_t role = 0; role < ROLE_COUNT; role++) {
        struct group_sample *group = &merged.groups[role];
        keep_peak(&group->backlog, earlier->groups[role].backlog);
        for (size_t severity = 0; severity < SEVERITY_COUNT; severity++) {
            keep_peak(&group->latency_ns[severity], earlier->groups[role].latency_ns[severity]);
        }
    }
    return merged;
}

static void halve(struct timeline *timeline)
{
    struct sample *samples = timeline->samples;
    timeline->count /= 2;
    timeline->interval_ns *= 2;
    for (size_t index = 0; index < timeline->count; index++) {
        samples[index] = merge(&samples[2 * index], &samples[2 * index + 1]);
    }
}

void timeline_add(struct timeline *timeline, const struct sample *sample)
{
    if (timeline->count > 0) {
        struct sample *last = &timeline->samples[timeline->count - 1];
        const int64_t start_ns = timeline->count > 1 ? last[-1].at_ns : 0;
        if (last->at_ns - start_ns < timeline->interval_ns) {
            *last = merge(last, sample);
            return;
        }
    }
    if (timeline->count == TIMELINE_SAMPLES) {
        halve(timeline);
    }
    timeline->samples[timeline->count++] = *sample;
}
