/*
 * Copying a log into another store, as a consumer would see it, while it goes on changing.
 *
 * Each step reads part of one segment and writes it as a rewritten one, so what has gone meanwhile
 * becomes a hole with its reason. Nothing of the log is locked or pinned while the copy is written.
 */
#ifndef WEIR_LOG_EXPORT_H
#define WEIR_LOG_EXPORT_H

#include "log/log.h"

/* The other store. */
struct weir_export_target {
    const struct weir_access *access;
    const char *path;
    int brokers[WEIR_MAX_REPLICAS]; /* their directories */
    struct weir_backup_progress progress;
};

struct weir_export {
    struct weir_log_checkpoint checkpoint; /* of the copy */
    uint64_t next;
    uint64_t end;
    uint64_t id_count;
    uint32_t copies; /* which go to the first brokers of the target */
};

/*
 * Takes the log's end, and the latest `id_places` of its ids as of that. `ids` has room for them,
 * and gets them in the places that they have in a file.
 */
int weir_export_begin(struct weir_export *export, struct weir_log *log, uint32_t copies,
                      uint8_t *ids, uint32_t id_places, struct weir_error *error);

static inline bool weir_export_is_done(const struct weir_export *export)
{
    return export->next == export->end;
}

/* Writes and syncs one more segment, and after the last one the log's directories. */
int weir_export_step(struct weir_export *export, struct weir_log *log,
                     struct weir_export_target *target, struct weir_error *error);

#endif
