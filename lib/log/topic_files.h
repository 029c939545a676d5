/*
 * What the logs of one topic share: their directory's name, the size of segments, and spare files.
 */
#ifndef WEIR_LOG_TOPIC_FILES_H
#define WEIR_LOG_TOPIC_FILES_H

#include "broker/account.h"

/* A topic's directory is its name and this. */
#define WEIR_TOPIC_DIRECTORY_SUFFIX (sizeof ".0000.0123456789abcdef" - 1)
#define WEIR_TOPIC_DIRECTORY_SIZE (WEIR_NAME_SIZE + 32)

struct weir_segment;

struct weir_topic_files {
    struct weir_storage *storage;
    uint64_t topic_id;
    uint32_t partitions;
    char directory_name[WEIR_TOPIC_DIRECTORY_SIZE];
    _Atomic uint32_t segment_bytes;
    _Atomic uint32_t segment_messages;
    _Atomic int64_t max_age_ns; /* or 0 */
    _Atomic bool is_resident;   /* small enough for all its segments to stay mapped */
    _Atomic uint64_t content;   /* the bytes of one copy that only retention can free */
    struct weir_account account;
    struct weir_segment *spares; /* under the storage's lock */
};

/* No segment spans more than this, so no message outlives its limit by more. */
static inline int64_t weir_age_grain_ns(int64_t max_age_ns)
{
    return max_age_ns / 8 + 1;
}

/* What the budget decides, whenever a topic or a limit changes. */
struct weir_segment_plan {
    uint32_t segment_bytes;
    uint32_t segment_messages;
    int64_t max_age_ns;
    bool is_resident;
};

void weir_topic_files_init(struct weir_topic_files *topic_files, struct weir_storage *storage,
                           const char *topic, uint64_t topic_id, uint32_t partitions);
void weir_topic_files_follow_plan(struct weir_topic_files *topic_files,
                                  const struct weir_segment_plan *plan);

#endif
