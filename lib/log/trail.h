/*
 * A *trail*: which of one producer's messages in one log are not durable yet.
 *
 * A sync makes all durable that was stored when it began. So two stretches are enough to know it
 * exactly: the one that a sync is at work on, and the one that came later.
 */
#ifndef WEIR_LOG_TRAIL_H
#define WEIR_LOG_TRAIL_H

#include "log/log.h"

/* It starts as zeros, and changes under the marks' lock. */
struct weir_trail {
    _Atomic uint64_t end; /* the offset that must be durable for all of them to be */
    uint64_t first;       /* the sequence of the first that may not be */
    uint64_t earlier_end; /* the same offset, for those before `later`; or 0 */
    uint64_t later;
};

/* With the marks' lock. The messages from `sequence` on are durable once the log's present end is.
 */
static inline void weir_trail_extend(struct weir_trail *trail, const struct weir_log *log,
                                     uint64_t sequence)
{
    weir_assert(weir_holds(&log->marks.lock));
    const uint64_t durable = atomic_load(&log->durable);
    const uint64_t end = atomic_load(&trail->end);
    if (end <= durable) {
        trail->first = sequence;
        trail->earlier_end = 0;
    } else if (trail->earlier_end != 0 && trail->earlier_end <= durable) {
        trail->first = trail->later;
        trail->earlier_end = 0;
    }
    if (trail->earlier_end == 0 && end > durable && end <= log->marks.aim) {
        trail->earlier_end = end;
        trail->later = sequence;
    }
    atomic_store_explicit(&trail->end, atomic_load(&log->end), memory_order_relaxed);
}

/* The sequence of the first message that is not durable, or UINT64_MAX. */
static inline uint64_t weir_trail_first(const struct weir_trail *trail, struct weir_log *log)
{
    if (atomic_load(&trail->end) <= atomic_load(&log->durable)) {
        return UINT64_MAX;
    }
    weir_lock(&log->marks.lock);
    const bool is_later =
        trail->earlier_end != 0 && trail->earlier_end <= atomic_load(&log->durable);
    const uint64_t first = is_later ? trail->later : trail->first;
    weir_unlock(&log->marks.lock);
    return first;
}

#endif
