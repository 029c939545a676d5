#include "log/sync_queue.h"

void weir_sync_queue_init(struct weir_sync_queue *queue, uint32_t broker)
{
    weir_mutex_init(&queue->lock, WEIR_RANK_QUEUE);
    queue->broker = broker;
}

void weir_sync_queue_destroy(struct weir_sync_queue *queue)
{
    weir_mutex_destroy(&queue->lock);
}

static struct weir_log **link_of(const struct weir_sync_queue *queue, enum weir_sync_list list,
                                 struct weir_log *log)
{
    struct weir_copy *copy = &log->marks.copies[queue->broker];
    return list == WEIR_SYNC_AWAITED ? &copy->next_awaited : &copy->next_dirty;
}

static int32_t priority_of(const struct weir_log *log)
{
    return atomic_load(&log->topic_files->priority);
}

static void insert(struct weir_sync_queue *queue, enum weir_sync_list list, struct weir_log *log)
{
    struct weir_log *last = queue->lists[list].last;
    struct weir_log **link = last != NULL && priority_of(last) >= priority_of(log)
                                 ? link_of(queue, list, last)
                                 : &queue->lists[list].first;
    while (*link != NULL && priority_of(*link) >= priority_of(log)) {
        link = link_of(queue, list, *link);
    }
    *link_of(queue, list, log) = *link;
    if (*link == NULL) {
        queue->lists[list].last = log;
    }
    *link = log;
}

static struct weir_log *take_first(struct weir_sync_queue *queue, enum weir_sync_list list)
{
    struct weir_log *log = queue->lists[list].first;
    if (log != NULL) {
        queue->lists[list].first = *link_of(queue, list, log);
    }
    if (queue->lists[list].first == NULL) {
        queue->lists[list].last = NULL;
    }
    return log;
}

void weir_sync_queue_add(struct weir_sync_queue *queue, enum weir_sync_list list,
                         struct weir_log *log)
{
    weir_assert(weir_holds(&log->marks.lock));
    weir_lock(&queue->lock);
    const bool is_first = queue->lists[list].first == NULL;
    insert(queue, list, log);
    if (is_first && list == WEIR_SYNC_DIRTY) {
        atomic_store(&queue->dirty_since_ns, weir_clock_now_ns());
    }
    weir_unlock(&queue->lock);
    if (is_first) {
        weir_work_wake(log->topic_files->storage->work, WEIR_SLOT_BROKERS + queue->broker);
    }
}

void weir_sync_queue_make_due(struct weir_sync_queue *queue)
{
    weir_lock(&queue->lock);
    for (struct weir_log *log = NULL; (log = take_first(queue, WEIR_SYNC_DIRTY)) != NULL;) {
        insert(queue, WEIR_SYNC_DUE, log);
    }
    atomic_store(&queue->dirty_since_ns, 0);
    weir_unlock(&queue->lock);
}

struct weir_log *weir_sync_queue_take(struct weir_sync_queue *queue, enum weir_sync_list list)
{
    struct weir_log *log = NULL;
    weir_lock(&queue->lock);
    do {
        log = take_first(queue, list);
    } while (log != NULL && !weir_topic_files_hold(log->topic_files));
    weir_unlock(&queue->lock);
    return log;
}

void weir_sync_queue_forget(struct weir_sync_queue *queue,
                            const struct weir_topic_files *topic_files)
{
    weir_lock(&queue->lock);
    for (enum weir_sync_list list = 0; list < WEIR_SYNC_LISTS; list++) {
        queue->lists[list].last = NULL;
        for (struct weir_log **link = &queue->lists[list].first; *link != NULL;) {
            if ((*link)->topic_files == topic_files) {
                *link = *link_of(queue, list, *link);
            } else {
                queue->lists[list].last = *link;
                link = link_of(queue, list, *link);
            }
        }
    }
    weir_unlock(&queue->lock);
}
