/*
 * Appending records to every copy of a log.
 *
 * A busy log is written through a mapping of one copy, and a slow one with pwrite, which dirties
 * fewer pages for each sync. The other copies always get the same bytes with pwrite.
 */
#ifndef WEIR_LOG_APPEND_H
#define WEIR_LOG_APPEND_H

#include "format/record.h"
#include "log/log.h"

#define WEIR_STAGING_BYTES (128 * 1024U)

/*
 * Locked. Whether the log has taken so much since its last sync that writing back a whole folio
 * for a few bytes more would add little. No folio is larger than its file.
 */
static inline bool weir_log_is_flooded(const struct weir_log *log)
{
    weir_assert(weir_holds(&log->lock));
    return log->unsynced_bytes >
           weir_min(512 * WEIR_KIB, atomic_load(&log->topic_files->segment_bytes) / 2);
}

struct weir_append {
    const struct weir_entry *entries;
    uint32_t count;
    struct weir_append_origin stamp;
    uint8_t *staging; /* WEIR_STAGING_BYTES for the log to use */
};

/* Locked. Appends the first entries, at least one, and returns how many; or fails and adds none. */
int weir_log_append(struct weir_log *log, const struct weir_append *append,
                    struct weir_error *error);

#endif
