/*
 * Turning a ring's frames into records for the end of a log's active segment, whose lock the caller
 * holds. Each is noted in the segment's index.
 */
#ifndef WEIR_LOG_ENCODE_H
#define WEIR_LOG_ENCODE_H

#include "log/append.h"

static inline struct weir_origin weir_entry_origin(const struct weir_append *append,
                                                   const struct weir_entry *entry)
{
    struct weir_origin origin = append->origin;
    origin.sequence += entry->number;
    return origin;
}

/* Encodes as many entries as fit in `room`. */
struct weir_run weir_encode_run(struct weir_log *log, const struct weir_append *append,
                                uint8_t *out, uint32_t room);

/* Encodes only the head of the first, as a lone record. */
struct weir_run weir_encode_head(struct weir_log *log, const struct weir_append *append,
                                 uint8_t *out);

#endif
