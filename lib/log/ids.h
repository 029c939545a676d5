/*
 * A log's memory of its messages' ids, by which the drain drops duplicates.
 *
 * An id is remembered exactly if its message survives. A checkpoint saves those of the messages
 * that no recovery will read again: the synced and the retired. Loading finds the others in the
 * tail. So a segment of such a log is released only after a checkpoint.
 *
 * The drain *proposes* ids under the log's lock alone, and they count once their records are
 * written. Proposals lie in the table's slack, so a checkpoint can read the rest meanwhile.
 */
#ifndef WEIR_LOG_IDS_H
#define WEIR_LOG_IDS_H

#include "log/append.h"

/* A digest as it is saved. */
#define WEIR_SAVED_ID 16U

/* With either lock. */
static inline bool weir_log_has_ids(const struct weir_log *log)
{
    return log->ids.table.size != 0;
}

/* For a new log. Returns false for want of memory. */
bool weir_ids_init(struct weir_log *log, uint32_t dedup_ids);

/* Exchanges its table for an empty one of another size, which gets the latest ids. */
void weir_ids_exchange(struct weir_log *log, struct weir_id_table *table);

struct weir_verdict {
    uint32_t count;
    bool are_duplicates;
};

/* Locked. Finds first entries that are all duplicates or all new, and proposes the new ids. */
struct weir_verdict weir_ids_screen(struct weir_log *log, const struct weir_append *append);

/* Still locked, before the end moves. Keeps the proposals whose offsets lie below `end`. */
void weir_ids_settle(struct weir_log *log, uint64_t end);

/* Locked. Notes the id, if there is one, of a record in the tail. */
void weir_ids_note(struct weir_log *log, const struct weir_extras *extras, uint64_t offset);

/* Locked. Forgets the ids of the messages from an offset on, none of which has been saved. */
void weir_ids_forget_from(struct weir_log *log, uint64_t offset);

/* Locked. Forgets all, and so will the next checkpoint. */
void weir_ids_forget_all(struct weir_log *log);

/* With the marks' lock. The number of the first id whose message is not below an offset. */
uint64_t weir_ids_count_below(const struct weir_log *log, uint64_t offset);

/* Encodes `count` ids from a number on. One that it no longer has is saved as forgotten. */
void weir_ids_save(struct weir_log *log, uint64_t first, size_t count, uint8_t *out);

/* Before it is loaded: forgets all, and goes on from a number. */
void weir_ids_restart(struct weir_log *log, uint64_t number);

/* Then adds the next `count` as they were saved. Returns how many of them are damaged. */
size_t weir_ids_restore(struct weir_log *log, const uint8_t *saved, size_t count,
                        uint32_t file_ids);

#endif
