/*
 * Warns of gaps on standard error.
 *
 * Shedding may leave a gap between any two messages. So only the first evictions get a line each,
 * and the rest are added up. A gap of any other cause always gets its own.
 */
#ifndef WEIRCTL_GAPS_H
#define WEIRCTL_GAPS_H

#include <stdbool.h>

#include <weir.h>

/* Starts as zeros. */
struct gaps {
    uint32_t told_evictions;
    uint64_t untold_gaps;
    uint64_t untold_messages;
    int64_t due_ns; /* of their sum */
};

bool gaps_warns_at_once(const struct gaps *gaps, const struct weir_message *gap);
void gaps_warn(struct gaps *gaps, const struct weir_message *gap);

/* Both tell of what has been added up, if anything. The second waits some seconds for more. */
void gaps_sum_up(struct gaps *gaps);
void gaps_sum_up_if_due(struct gaps *gaps);

#endif
