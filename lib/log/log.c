#include "log/log.h"

#include "os/vector.h"

void weir_log_init(struct weir_log *log, struct weir_topic_files *topic_files, uint32_t partition)
{
    weir_mutex_init(&log->lock, WEIR_RANK_LOG);
    log->topic_files = topic_files;
    log->partition = partition;
}

int weir_log_fail_offline(const struct weir_log *log, struct weir_error *error)
{
    return weir_fail(error, WEIR_E_OFFLINE, "no working broker has a current copy of %s/%u",
                     log->topic_files->directory_name, log->partition);
}

uint32_t weir_log_find(const struct weir_log *log, uint64_t offset)
{
    weir_assert(weir_holds(&log->lock));
    uint32_t low = 0;
    uint32_t high = atomic_load(&log->count);
    while (low < high) {
        const uint32_t middle = low + (high - low) / 2;
        if (weir_log_segment(log, middle)->end > offset) {
            high = middle;
        } else {
            low = middle + 1;
        }
    }
    return low;
}

bool weir_log_make_slot(struct weir_log *log)
{
    weir_assert(weir_holds(&log->lock));
    const size_t size = sizeof(struct weir_segment *);
    const uint32_t count = atomic_load(&log->count);
    if (log->first > 0 && log->first >= count) {
        memmove(log->segments, log->segments + log->first, count * size);
        log->first = 0;
    }
    struct weir_segment **grown = weir_vector_grow(log->segments, &log->segments_capacity,
                                                   (size_t)log->first + count + 1, size);
    if (grown != NULL) {
        log->segments = grown;
    }
    return grown != NULL;
}

void weir_log_push(struct weir_log *log, struct weir_segment *segment)
{
    weir_assert(weir_holds(&log->lock));
    weir_assert(log->first + atomic_load(&log->count) < log->segments_capacity);
    log->segments[log->first + atomic_load(&log->count)] = segment;
    atomic_fetch_add(&log->count, 1);
    weir_log_count(log, segment->present, segment->used, segment->end - segment->base, 1);
    weir_log_account(log, segment);
}

static void count_on_brokers(struct weir_storage *storage, uint32_t brokers, uint64_t bytes,
                             uint64_t messages)
{
    for (; brokers != 0; brokers &= brokers - 1) {
        weir_broker_count(&storage->brokers[weir_bit_first(brokers)], bytes, messages);
    }
}

void weir_log_count(struct weir_log *log, uint32_t brokers, uint64_t bytes, uint64_t messages,
                    int64_t sign)
{
    weir_assert(weir_holds(&log->lock));
    weir_assert(sign == 1 || sign == -1);
    const uint64_t factor = (uint64_t)sign;
    atomic_store_explicit(&log->bytes, atomic_load(&log->bytes) + bytes * factor,
                          memory_order_relaxed);
    count_on_brokers(log->topic_files->storage, brokers, bytes * factor, messages * factor);
}

static void pay_for(struct weir_topic_files *topic_files, struct weir_segment *segment)
{
    const uint64_t price = weir_segment_price(segment->capacity, segment->present);
    if (price > segment->paid_bytes) {
        (void)weir_account_pay(&topic_files->account, price - segment->paid_bytes, true);
    } else if (price < segment->paid_bytes) {
        weir_account_refund(&topic_files->account, segment->paid_bytes - price);
    }
    segment->paid_bytes = price;
}

void weir_log_account(struct weir_log *log, struct weir_segment *segment)
{
    weir_assert(weir_holds(&log->lock));
    uint32_t content = WEIR_FILE_OVERHEAD;
    content += segment == log->active ? segment->used : segment->capacity;
    if (segment->is_retired && segment->pins == 0) {
        content = 0;
    }
    atomic_fetch_add(&log->topic_files->content, (uint64_t)content - segment->counted_bytes);
    segment->counted_bytes = content;
    pay_for(log->topic_files, segment);
}

int64_t weir_log_last_append_ns(struct weir_log *log)
{
    weir_assert(weir_holds(&log->lock));
    const uint64_t end = atomic_load(&log->end);
    if (log->last_append_end != end) {
        log->last_append_end = end;
        log->last_append_ns = weir_storage_age_ns(log->topic_files->storage);
    }
    return log->last_append_ns;
}

struct weir_point weir_log_point(const struct weir_log *log)
{
    weir_assert(weir_holds(&log->lock));
    struct weir_point point = {.offset = atomic_load(&log->end)};
    if (atomic_load(&log->count) > 0) {
        const struct weir_segment *last = weir_log_last_segment(log);
        point.salt = last->salt;
        point.position = last == log->active && !log->needs_sealing ? last->used : 0;
    }
    return point;
}

int weir_log_fail_over(struct weir_log *log, uint32_t broker, const struct weir_error *cause,
                       struct weir_error *error)
{
    weir_assert(weir_holds(&log->lock));
    if (cause->code != WEIR_E_IO || (weir_log_serving(log) & ~weir_bit(broker)) == 0) {
        return weir_fail_with(error, cause);
    }
    weir_storage_take_offline(log->topic_files->storage, broker, cause);
    weir_log_drop_copies(log, weir_bit(broker));
    return WEIR_OK;
}

void weir_log_drop_offline(struct weir_log *log)
{
    weir_assert(weir_holds(&log->lock));
    const uint32_t online = weir_log_online(log);
    const uint32_t current = atomic_load(&log->current);
    const uint32_t offline = (current | atomic_load(&log->filling)) & ~online;
    if (offline != 0 && atomic_load(&log->is_loaded) && (current & online) != 0) {
        weir_log_drop_copies(log, offline);
    }
}

void weir_log_drop_files(struct weir_log *log, struct weir_segment *segment, uint32_t brokers)
{
    weir_assert(weir_holds(&log->lock));
    if (!segment->is_retired) {
        count_on_brokers(log->topic_files->storage, segment->present & brokers,
                         0 - (uint64_t)segment->used, segment->base - segment->end);
    }
    segment->present &= ~brokers;
    segment->needs_replacing &= ~brokers;
    if (weir_segment_intact_copies(segment) == 0) {
        /* No better file is left to replace the others with. */
        segment->needs_replacing = 0;
    }
    weir_cache_forget(&log->topic_files->storage->cache, &segment->handles, brokers, false);
    weir_log_account(log, segment);
}

void weir_log_drop_copies(struct weir_log *log, uint32_t brokers)
{
    weir_assert(weir_holds(&log->lock));
    atomic_fetch_and(&log->current, ~brokers);
    atomic_fetch_and(&log->filling, ~brokers);
    log->has_directory &= ~brokers;
    log->parent_synced &= ~brokers;
    for (uint32_t index = 0; index < atomic_load(&log->count); index++) {
        weir_log_drop_files(log, weir_log_segment(log, index), brokers);
    }
    for (struct weir_segment *segment = log->retired; segment != NULL; segment = segment->next) {
        weir_log_drop_files(log, segment, brokers);
    }
    log->changes++;
    weir_log_advance(log);
    weir_work_ask_checkpoint(log->topic_files->storage->work);
}

void weir_log_advance(struct weir_log *log)
{
    weir_assert(weir_holds(&log->lock));
    const struct weir_point *least = NULL;
    for (uint32_t copies = atomic_load(&log->current) | atomic_load(&log->filling); copies != 0;
         copies &= copies - 1) {
        const struct weir_point *point = &log->synced_on[weir_bit_first(copies)];
        if (least == NULL || point->offset < least->offset) {
            least = point;
        }
    }
    if (least != NULL && least->offset >= log->synced.offset &&
        atomic_load(&log->sync_failure) == 0) {
        log->synced = *least;
    }
    if (log->changes == log->recorded_changes) {
        atomic_store(&log->durable, log->synced.offset);
    } else if (atomic_load(&log->durable) < log->synced.offset) {
        weir_work_ask_checkpoint(log->topic_files->storage->work);
    }
}

void weir_log_make_dirty(struct weir_log *log, uint32_t brokers)
{
    weir_assert(weir_holds(&log->lock));
    struct weir_storage *storage = log->topic_files->storage;
    for (; brokers != 0; brokers &= brokers - 1) {
        const uint32_t broker = weir_bit_first(brokers);
        /* The worker clears the flag before it takes this log's lock, so it misses nothing. */
        if (weir_broker_mark_dirty(&storage->brokers[broker])) {
            weir_work_wake(storage->work, WEIR_SLOT_BROKERS + broker);
        }
    }
}

void weir_log_set_lowest_commit(struct weir_log *log, uint64_t lowest_commit)
{
    atomic_store(&log->lowest_commit, lowest_commit);
}

void weir_log_set_copies(struct weir_log *log, uint32_t brokers)
{
    weir_assert(!atomic_load(&log->is_loaded));
    atomic_store(&log->current, brokers);
}

void weir_log_note_return(struct weir_log *log, uint32_t broker)
{
    weir_lock(&log->lock);
    if (((atomic_load(&log->current) | atomic_load(&log->filling)) & weir_bit(broker)) != 0) {
        log->needs_sealing = log->active != NULL;
        log->has_directory &= ~weir_bit(broker);
    }
    weir_unlock(&log->lock);
}
