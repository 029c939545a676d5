#include "gaps.h"

#include "clock.h"
#include "report.h"

#include <inttypes.h>

#define MOST_TOLD_EVICTIONS 20
#define SUM_DELAY_NS (10 * WEIR_SECOND)

static void tell(const struct weir_message *gap)
{
    if (gap->count == 0) {
        (void)report(STATUS_DONE,
                     "warning: gap in %s/%" PRIu32 " at offset %" PRIu64 ": count unknown (%s)",
                     gap->topic, gap->partition, gap->first_offset, weir_gap_text(gap->reason));
        return;
    }
    (void)report(STATUS_DONE,
                 "warning: gap in %s/%" PRIu32 " from offset %" PRIu64 ": %" PRIu64 " message%s %s",
                 gap->topic, gap->partition, gap->first_offset, gap->count,
                 report_plural(gap->count), weir_gap_text(gap->reason));
}

bool gaps_warns_at_once(const struct gaps *gaps, const struct weir_message *gap)
{
    return gap->reason != WEIR_GAP_EVICTED || gap->count == 0 ||
           gaps->told_evictions < MOST_TOLD_EVICTIONS;
}

void gaps_warn(struct gaps *gaps, const struct weir_message *gap)
{
    if (gaps_warns_at_once(gaps, gap)) {
        gaps->told_evictions += gap->reason == WEIR_GAP_EVICTED ? 1 : 0;
        tell(gap);
        return;
    }
    if (gaps->untold_gaps++ == 0) {
        gaps->due_ns = monotonic_ns() + SUM_DELAY_NS;
    }
    gaps->untold_messages += gap->count;
}

void gaps_sum_up(struct gaps *gaps)
{
    if (gaps->untold_gaps > 0) {
        (void)report(STATUS_DONE, "warning: %" PRIu64 " more gap%s: %" PRIu64 " message%s evicted",
                     gaps->untold_gaps, report_plural(gaps->untold_gaps), gaps->untold_messages,
                     report_plural(gaps->untold_messages));
    }
    gaps->untold_gaps = 0;
    gaps->untold_messages = 0;
}

void gaps_sum_up_if_due(struct gaps *gaps)
{
    if (gaps->untold_gaps > 0 && monotonic_ns() >= gaps->due_ns) {
        gaps_sum_up(gaps);
    }
}
