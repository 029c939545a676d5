/*
 * The logs that one broker's worker is to sync.
 *
 * A log that takes an append becomes *dirty*. At the sync interval all dirty ones become *due*. One
 * that somebody waits for is *awaited* as well. Each list is in the order of priority, and then of
 * arrival. Whether a log is listed is noted in its marks, under whose lock it is added.
 */
#ifndef WEIR_LOG_SYNC_QUEUE_H
#define WEIR_LOG_SYNC_QUEUE_H

#include "log/log.h"

enum weir_sync_list {
    WEIR_SYNC_DIRTY,
    WEIR_SYNC_DUE,
    WEIR_SYNC_AWAITED,
    WEIR_SYNC_LISTS,
};

struct weir_sync_queue {
    struct weir_mutex lock;
    uint32_t broker;
    struct {
        struct weir_log *first;
        struct weir_log *last;
    } lists[WEIR_SYNC_LISTS];
    _Atomic int64_t dirty_since_ns; /* when the first of the dirty ones came, or 0 */
};

void weir_sync_queue_init(struct weir_sync_queue *queue, uint32_t broker);
void weir_sync_queue_destroy(struct weir_sync_queue *queue);

/* Wakes the worker if the list was empty. */
void weir_sync_queue_add(struct weir_sync_queue *queue, enum weir_sync_list list,
                         struct weir_log *log);

void weir_sync_queue_make_due(struct weir_sync_queue *queue);

/* Takes the first log with a hold on its topic's files, or returns NULL. */
struct weir_log *weir_sync_queue_take(struct weir_sync_queue *queue, enum weir_sync_list list);

/* Takes out the logs of a topic, which must be unloaded. */
void weir_sync_queue_forget(struct weir_sync_queue *queue,
                            const struct weir_topic_files *topic_files);

#endif
