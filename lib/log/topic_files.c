#include "log/topic_files.h"

#include <inttypes.h>
#include <stdio.h>

#define CLOSED 0x80000000U /* in `users` */

void weir_topic_files_init(struct weir_topic_files *topic_files, struct weir_storage *storage,
                           struct weir_sync_queue *queues)
{
    topic_files->storage = storage;
    topic_files->queues = queues;
    weir_account_init(&topic_files->account, &storage->accounts);
}

void weir_topic_files_name(struct weir_topic_files *topic_files, const char *topic,
                           uint64_t topic_id, uint32_t partitions)
{
    topic_files->topic_id = topic_id;
    topic_files->partitions = partitions;
    (void)snprintf(topic_files->directory_name, sizeof topic_files->directory_name,
                   "%s.%04u.%016" PRIx64, topic, partitions, topic_id);
}

void weir_topic_files_follow_plan(struct weir_topic_files *topic_files,
                                  const struct weir_segment_plan *plan)
{
    atomic_store(&topic_files->segment_bytes, plan->segment_bytes);
    atomic_store(&topic_files->segment_messages, plan->segment_messages);
    atomic_store(&topic_files->max_age_ns, plan->max_age_ns);
    atomic_store(&topic_files->priority, plan->priority);
    atomic_store(&topic_files->form, plan->form);
    atomic_store(&topic_files->is_resident, plan->is_resident);
    atomic_store(&topic_files->may_retire, true);
}

void weir_topic_files_place(struct weir_topic_files *topic_files, uint32_t brokers,
                            uint32_t drainer)
{
    atomic_store(&topic_files->brokers, brokers);
    if (atomic_exchange(&topic_files->drainer, drainer) != drainer) {
        /* Its rewriter has changed with it. */
        atomic_fetch_or(&topic_files->chores, WEIR_CHORE_REWRITE);
        weir_topic_files_wake(topic_files);
    }
}

void weir_topic_files_note_capacity(struct weir_topic_files *topic_files, uint32_t capacity)
{
    uint32_t largest = atomic_load(&topic_files->largest_capacity);
    while (largest < capacity &&
           !atomic_compare_exchange_weak(&topic_files->largest_capacity, &largest, capacity)) {
    }
}

void weir_topic_files_announce(struct weir_topic_files *topic_files)
{
    weir_event_raise(&topic_files->progress);
    weir_wait_set_wake(&topic_files->watchers, topic_files->storage->work->waiters);
}

void weir_topic_files_wake(const struct weir_topic_files *topic_files)
{
    weir_work_wake(topic_files->storage->work, atomic_load(&topic_files->drainer));
}

void weir_topic_files_ask(struct weir_topic_files *topic_files, uint32_t chores)
{
    if ((atomic_fetch_or(&topic_files->chores, chores) & chores) != chores) {
        weir_topic_files_wake(topic_files);
    }
}

uint32_t weir_topic_files_take_chores(struct weir_topic_files *topic_files)
{
    return atomic_exchange(&topic_files->chores, 0);
}

bool weir_topic_files_set_may_retire(struct weir_topic_files *topic_files, bool may_retire)
{
    /* Most commits find it set, and a store would take the cache line from the others. */
    return atomic_load(&topic_files->may_retire) == may_retire
               ? may_retire
               : atomic_exchange(&topic_files->may_retire, may_retire);
}

bool weir_topic_files_hold(struct weir_topic_files *topic_files)
{
    uint32_t users = atomic_load(&topic_files->users);
    while ((users & CLOSED) == 0 &&
           !atomic_compare_exchange_weak(&topic_files->users, &users, users + 1)) {
    }
    return (users & CLOSED) == 0;
}

void weir_topic_files_let_go(struct weir_topic_files *topic_files)
{
    /* The topic may be freed as soon as the count has fallen. */
    struct weir_work *work = topic_files->storage->work;
    if (atomic_fetch_sub(&topic_files->users, 1) == (CLOSED | 1U)) {
        weir_event_raise(&work->progress);
    }
}

void weir_topic_files_close(struct weir_topic_files *topic_files)
{
    struct weir_event *progress = &topic_files->storage->work->progress;
    atomic_fetch_or(&topic_files->users, CLOSED);
    for (uint32_t seen = weir_event_read(progress); atomic_load(&topic_files->users) != CLOSED;
         seen = weir_event_read(progress)) {
        weir_event_wait(progress, seen, WEIR_NEVER);
    }
}

int weir_topic_files_check_open(const struct weir_topic_files *topic_files,
                                struct weir_error *error)
{
    if ((atomic_load(&topic_files->users) & CLOSED) == 0) {
        return WEIR_OK;
    }
    return weir_fail(error, WEIR_E_NOT_FOUND, "the topic \"%.*s\" has been deleted",
                     (int)(strlen(topic_files->directory_name) - WEIR_TOPIC_DIRECTORY_SUFFIX),
                     topic_files->directory_name);
}
