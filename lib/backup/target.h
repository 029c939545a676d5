/*
 * The directory that a backup is written to, and its files but for the segments.
 *
 * WEIR_UNFINISHED_FILE is durable before any other is made, and goes only when all are durable or
 * gone. So whatever a crash leaves is either the whole backup or is refused.
 */
#ifndef WEIR_BACKUP_TARGET_H
#define WEIR_BACKUP_TARGET_H

#include "store/backup_state.h"

struct weir_target {
    struct weir_export_target logs;
    char path[WEIR_PATH_SIZE];
    int directory;
    uint32_t broker_count; /* that are open */
    uint64_t store_id;
    bool is_made;   /* the directory was not there before */
    bool is_marked; /* it was empty, and what it holds now is ours */
    bool is_whole;  /* all else is durable, so the mark may be gone */
};

/* Close the target after a failure too. */
int weir_target_open(struct weir_target *target, const struct weir_storage *storage,
                     const char *directory, struct weir_error *error);

int weir_target_make_brokers(struct weir_target *target, const struct weir_backup_state *state,
                             struct weir_error *error);

/* Takes the end of each partition of a topic, and writes the ids as of those. */
int weir_target_begin_topic(struct weir_target *target, const struct weir_backup_topic *saved,
                            struct weir_error *error);

/* Once every log is copied. */
int weir_target_finish(struct weir_target *target, const struct weir_store *store,
                       const struct weir_backup_state *state, struct weir_error *error);

/* Unless it `keeps` them, removes the files that a backup of `state` has. */
void weir_target_close(struct weir_target *target, const struct weir_backup_state *state,
                       bool keeps);

#endif
