/*
 * Fetching a log into the processor's cache, ahead of its turn.
 *
 * With many partitions a visit handles few messages, and would spend most of its time waiting for
 * one cache line after another. A hint keeps the addresses that the visitor's last one used.
 * Nothing is read through them, so they need no lock and may be stale.
 */
#ifndef WEIR_LOG_HINT_H
#define WEIR_LOG_HINT_H

#include "log/log.h"

struct weir_hint {
    const struct weir_segment *segment;
    const struct weir_handle *mapping; /* NULL if there is no hint */
    const uint8_t *next;               /* in that mapping, behind the `size` bytes of the visit */
    uint32_t size;

    /* What only an append touches. */
    struct weir_segment *const *segments;
    const struct weir_segment *oldest;
    const struct weir_index *index;
};

/* Locked. */
struct weir_hint weir_hint_of_append(const struct weir_log *log, const struct weir_handle *mapping,
                                     const uint8_t *next, uint32_t size);

void weir_hint_prefetch(const struct weir_hint *hint, const struct weir_log *log, bool appends);

#endif
