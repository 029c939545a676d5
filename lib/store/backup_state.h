/*
 * What a backup's metadata files will say. It is filled when the backup begins and as its logs are
 * copied, and encoded by those who encode a store's own.
 */
#ifndef WEIR_STORE_BACKUP_STATE_H
#define WEIR_STORE_BACKUP_STATE_H

#include "log/export.h"
#include "store/store.h"

#define WEIR_TOPIC_COUNTS (2 + WEIR_REFUSAL_KINDS)

struct weir_backup_topic {
    struct weir_topic *topic;
    struct weir_topic_options options;
    uint64_t counts[WEIR_TOPIC_COUNTS];
    uint64_t duplicates;
    struct weir_export *exports; /* one for each partition */
};

struct weir_backup_state {
    struct weir_backup_topic *topics;
    uint32_t topic_count;
    uint32_t broker_count; /* all lie inside it, and a log's copies on the first ones */
    uint64_t broker_uids[WEIR_MAX_REPLICAS];
    uint64_t budget_bytes;
    struct weir_encoder groups;
};

#endif
