/*
 * Appending records to every copy of a log.
 *
 * A busy log is written through a mapping of one copy, and a slow one with pwrite, which dirties
 * fewer pages for each sync. The other copies always get the same bytes with pwrite.
 */
#ifndef WEIR_LOG_APPEND_H
#define WEIR_LOG_APPEND_H

#include "log/log.h"
#include "log/record.h"

#define WEIR_STAGING_BYTES (128 * 1024U)

/* A log that takes more than this between two syncs is busy. */
#define WEIR_BUSY_BYTES (512 * WEIR_KIB)

struct weir_append {
    const struct weir_entry *entries;
    uint32_t count;
    struct weir_stamp stamp;
    uint8_t *staging; /* WEIR_STAGING_BYTES for the log to use */
};

/* Locked. Appends the first entries, at least one, and returns how many; or fails and adds none. */
int weir_log_append(struct weir_log *log, const struct weir_append *append,
                    struct weir_error *error);

#endif
