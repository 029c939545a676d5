#include "log/marks.h"

#include "log/sync_queue.h"

static struct weir_point tip_of(const struct weir_log *log)
{
    struct weir_point tip = {.offset = atomic_load(&log->end)};
    if (atomic_load(&log->count) > 0) {
        const struct weir_segment *last = weir_log_last_segment(log);
        tip.salt = last->salt;
        tip.position = last == log->active && !log->needs_sealing ? last->used : 0;
    }
    return tip;
}

/* Retention checks these hints again under the lock, so they need no order. */
static void show_to_retention(struct weir_log *log)
{
    const struct weir_segment *active = log->active;
    const struct weir_segment *oldest =
        atomic_load(&log->count) > 0 ? weir_log_segment(log, 0) : NULL;
    const bool is_served = weir_log_serving(log) != 0;
    uint64_t oldest_end = 0;
    uint64_t slack_bytes = 0;
    if (is_served && oldest != NULL && oldest->end > oldest->base) {
        oldest_end = oldest == active ? UINT64_MAX : oldest->end;
        atomic_store_explicit(&log->oldest_ns,
                              oldest == active ? oldest->created_ns : oldest->last_append_ns,
                              memory_order_relaxed);
    }
    if (is_served && active != NULL) {
        slack_bytes = weir_less(active->capacity, weir_segment_capacity_for(active->used));
    }
    atomic_store_explicit(&log->oldest_end, oldest_end, memory_order_relaxed);
    atomic_store_explicit(&log->slack_bytes, (uint32_t)slack_bytes, memory_order_relaxed);
}

void weir_marks_show(struct weir_log *log)
{
    weir_assert(weir_holds(&log->lock) && weir_holds(&log->marks.lock));
    const struct weir_point tip = tip_of(log);
    struct weir_point *shown = &log->marks.tip;
    show_to_retention(log);
    if (tip.offset != shown->offset ||
        (tip.salt == shown->salt && tip.position != shown->position)) {
        weir_marks_make_dirty(log, weir_log_writing(log));
    }
    *shown = tip;
}

void weir_log_show(struct weir_log *log)
{
    weir_lock(&log->marks.lock);
    weir_marks_show(log);
    weir_unlock(&log->marks.lock);
}

static void enqueue(struct weir_log *log, enum weir_sync_list list, uint32_t *listed,
                    uint32_t brokers)
{
    weir_assert(weir_holds(&log->marks.lock));
    if (!atomic_load(&log->is_loaded) || log->topic_files->storage->is_read_only) {
        return;
    }
    for (uint32_t rest = brokers & ~*listed; rest != 0; rest &= rest - 1) {
        weir_sync_queue_add(&log->topic_files->queues[weir_bit_first(rest)], list, log);
    }
    *listed |= brokers;
}

void weir_marks_make_dirty(struct weir_log *log, uint32_t brokers)
{
    enqueue(log, WEIR_SYNC_DIRTY, &log->marks.dirty, brokers);
}

void weir_marks_make_awaited(struct weir_log *log, uint32_t brokers)
{
    enqueue(log, WEIR_SYNC_AWAITED, &log->marks.awaited, brokers);
}

void weir_marks_notify(const struct weir_log *log, bool is_stored, bool is_durable)
{
    weir_assert(weir_holds(&log->marks.lock));
    for (const struct weir_listener *listener = log->marks.listeners; listener != NULL;
         listener = listener->next) {
        if (listener->wants_durable ? !is_durable : !is_stored) {
            continue;
        }
        /* A consumer says that it sleeps before its last look at the set: one sees the other. */
        weir_bitset_add(listener->ready, log->partition);
        if (atomic_load(listener->is_asleep)) {
            weir_waiter_signal(listener->waiter);
        }
    }
}

void weir_marks_set_durable(struct weir_log *log, uint64_t durable)
{
    const uint64_t before = atomic_load(&log->durable);
    if (durable <= before) {
        return;
    }
    atomic_store(&log->durable, durable);
    weir_marks_notify(log, false, true);
    if (atomic_load(&log->wanted) > before) {
        weir_event_raise(&log->topic_files->progress);
    }
    weir_wait_set_wake(&log->topic_files->watchers, log->topic_files->storage->work->waiters);
}

void weir_marks_advance(struct weir_log *log)
{
    struct weir_marks *marks = &log->marks;
    weir_assert(weir_holds(&marks->lock));
    const struct weir_point *least = NULL;
    if (!atomic_load(&log->is_loaded)) {
        return;
    }
    for (uint32_t copies = atomic_load(&log->current) | atomic_load(&log->filling); copies != 0;
         copies &= copies - 1) {
        const struct weir_point *point = &marks->copies[weir_bit_first(copies)].synced;
        if (least == NULL || point->offset < least->offset) {
            least = point;
        }
    }
    if (least != NULL && least->offset >= marks->synced.offset &&
        atomic_load(&log->sync_failure) == 0) {
        marks->synced = *least;
    }
    if (marks->awaited_record != 0 && marks->synced.offset >= marks->awaited_record) {
        weir_work_ask_checkpoint(log->topic_files->storage->work);
    }
    if (marks->changes == marks->recorded_changes) {
        weir_marks_set_durable(log, marks->synced.offset);
    } else if (atomic_load(&log->durable) < marks->synced.offset) {
        weir_work_ask_checkpoint(log->topic_files->storage->work);
    }
}

int64_t weir_marks_last_append_ns(struct weir_log *log)
{
    struct weir_marks *marks = &log->marks;
    weir_assert(weir_holds(&marks->lock));
    const uint64_t end = atomic_load(&log->end);
    if (marks->last_append_end != end) {
        marks->last_append_end = end;
        marks->last_append_ns = weir_storage_age_ns(log->topic_files->storage);
    }
    return marks->last_append_ns;
}

int64_t weir_log_last_append_ns(struct weir_log *log)
{
    weir_lock(&log->marks.lock);
    const int64_t last_append_ns = weir_marks_last_append_ns(log);
    weir_unlock(&log->marks.lock);
    return last_append_ns;
}

uint64_t weir_log_synced(struct weir_log *log)
{
    weir_lock(&log->marks.lock);
    const uint64_t synced = log->marks.synced.offset;
    weir_unlock(&log->marks.lock);
    return synced;
}

void weir_log_await_record(struct weir_log *log, uint64_t offset, bool replaces)
{
    struct weir_marks *marks = &log->marks;
    weir_lock(&marks->lock);
    if (marks->awaited_record == 0 || replaces) {
        marks->awaited_record = offset;
        weir_marks_advance(log);
    }
    weir_unlock(&marks->lock);
}

struct weir_log_record weir_log_read_record(struct weir_log *log)
{
    struct weir_marks *marks = &log->marks;
    weir_lock(&marks->lock);
    const struct weir_log_record record = {
        marks->recorded_end, weir_min(marks->recorded_need, atomic_load(&log->needed_from)),
        marks->awaited_record};
    weir_unlock(&marks->lock);
    return record;
}

void weir_log_note_loss(struct weir_log *log, uint64_t from, uint64_t to, uint32_t reason)
{
    weir_assert(weir_holds(&log->lock));
    weir_lock(&log->marks.lock);
    weir_losses_note(&log->losses, from, to, reason);
    weir_unlock(&log->marks.lock);
}

void weir_log_listen(struct weir_log *log, struct weir_listener *listener)
{
    weir_lock(&log->marks.lock);
    listener->next = log->marks.listeners;
    log->marks.listeners = listener;
    weir_unlock(&log->marks.lock);
}

void weir_log_stop_listening(struct weir_log *log, const struct weir_listener *listener)
{
    weir_lock(&log->marks.lock);
    struct weir_listener **link = &log->marks.listeners;
    while (*link != listener) {
        link = &(*link)->next;
    }
    *link = listener->next;
    weir_unlock(&log->marks.lock);
}
