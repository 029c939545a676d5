#include "log/log.h"

#include "os/vector.h"

void weir_log_init(struct weir_log *log, struct weir_topic_files *topic_files, uint32_t partition)
{
    weir_mutex_init(&log->lock, WEIR_RANK_LOG);
    weir_mutex_init(&log->marks.lock, WEIR_RANK_MARKS);
    log->topic_files = topic_files;
    log->partition = partition;
    atomic_store(&log->needed_from, UINT64_MAX);
    atomic_store(&log->held_from, UINT64_MAX);
}

int weir_log_fail_offline(const struct weir_log *log, struct weir_error *error)
{
    const int code = weir_topic_files_check_open(log->topic_files, error);
    return code < 0
               ? code
               : weir_fail(error, WEIR_E_OFFLINE, "no working broker has a current copy of %s/%u",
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
    weir_lock(&log->marks.lock);
    if (log->first > 0 && log->first >= count) {
        memmove(log->segments, log->segments + log->first, count * size);
        log->first = 0;
    }
    struct weir_segment **grown = weir_vector_grow(log->segments, &log->segments_capacity,
                                                   (size_t)log->first + count + 1, size);
    if (grown != NULL) {
        log->segments = grown;
    }
    weir_unlock(&log->marks.lock);
    return grown != NULL;
}

void weir_log_push(struct weir_log *log, struct weir_segment *segment)
{
    weir_assert(weir_holds(&log->lock));
    weir_assert(log->first + atomic_load(&log->count) < log->segments_capacity);
    weir_lock(&log->marks.lock);
    log->segments[log->first + atomic_load(&log->count)] = segment;
    atomic_fetch_add(&log->count, 1);
    weir_unlock(&log->marks.lock);
    weir_log_count_segment(log, segment, 1);
    weir_log_account(log, segment);
    weir_topic_files_note_capacity(log->topic_files, segment->capacity);
}

void weir_log_count_on(const struct weir_log *log, uint32_t brokers, uint64_t bytes,
                       uint64_t messages)
{
    struct weir_storage *storage = log->topic_files->storage;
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
    weir_log_count_on(log, brokers, bytes * factor, messages * factor);
}

void weir_log_count_segment(struct weir_log *log, const struct weir_segment *segment, int64_t sign)
{
    const struct weir_rewriting *rewriting = &segment->rewriting;
    weir_log_count(log, segment->present, segment->used, weir_segment_messages(segment), sign);
    if (weir_segment_is_rewritten(segment)) {
        const uint64_t saved = (rewriting->form & WEIR_FORM_DEFLATED) == 0
                                   ? 0
                                   : weir_less(rewriting->plain_kib * WEIR_KIB, segment->capacity);
        atomic_fetch_add(&log->thinned, (rewriting->span - rewriting->messages) * (uint64_t)sign);
        atomic_fetch_add(&log->saved_bytes, saved * (uint64_t)sign);
    }
}

void weir_log_supersede(struct weir_log *log, struct weir_segment *segment)
{
    segment->is_retired = true;
    segment->next = log->superseded;
    log->superseded = segment;
    atomic_store(&log->has_superseded, true);
    weir_log_account(log, segment);
}

static uint32_t count_starting_before(const struct weir_log *log, uint64_t offset)
{
    uint32_t index = weir_log_find(log, offset);
    while (index > 0 && weir_log_segment(log, index - 1)->base >= offset) {
        index--;
    }
    return index +
           (index < atomic_load(&log->count) && weir_log_segment(log, index)->base < offset);
}

void weir_log_replace(struct weir_log *log, struct weir_segment *segment)
{
    const uint32_t count = atomic_load(&log->count);
    const uint32_t from = count_starting_before(log, segment->base);
    const uint32_t to = count_starting_before(log, segment->end);
    struct weir_segment **live = log->segments + log->first;
    weir_assert(log->first + count < log->segments_capacity);
    weir_log_count_segment(log, segment, 1);
    /* First, or more could be promised than the replacing frees. */
    weir_log_account(log, segment);
    for (uint32_t index = from; index < to; index++) {
        weir_assert(live[index] != log->active);
        weir_log_count_segment(log, live[index], -1);
        weir_log_supersede(log, live[index]);
    }
    weir_lock(&log->marks.lock);
    memmove((void *)(live + from + 1), (const void *)(live + to),
            (count - to) * sizeof(struct weir_segment *));
    live[from] = segment;
    atomic_store(&log->count, count + 1 - (to - from));
    weir_unlock(&log->marks.lock);
    atomic_fetch_add(&log->replacements, 1);
}

uint32_t weir_segment_capacity_for(uint32_t used)
{
    const uint32_t capacity = (uint32_t)weir_whole_blocks(used + WEIR_TRAILER);
    return capacity - used >= weir_footer_room(capacity) ? capacity : capacity + WEIR_BLOCK;
}

/* What only retention could free. Nothing can be given back while no broker serves the log. */
static uint32_t live_bytes_of(const struct weir_log *log, const struct weir_segment *segment)
{
    const bool is_served = (atomic_load(&log->current) & weir_log_online(log)) != 0;
    if (segment->is_retired && segment->pins == 0 && (is_served || segment->is_released)) {
        return 0;
    }
    if (segment != log->active || !is_served) {
        return (uint32_t)weir_whole_blocks(segment->capacity) + WEIR_FILE_OVERHEAD;
    }
    /* A limit on messages may seal it anywhere in its last block, so each pays a part of that. */
    const uint32_t most_messages = atomic_load(&log->topic_files->segment_messages);
    const uint32_t messages = (uint32_t)weir_min(segment->end - segment->base, most_messages);
    const uint32_t waste = most_messages == UINT32_MAX
                               ? 0
                               : (uint32_t)((uint64_t)messages * WEIR_BLOCK / most_messages);
    return segment->used + weir_footer_room(segment->capacity) + waste + WEIR_FILE_OVERHEAD;
}

struct weir_amounts weir_log_reckon(struct weir_log *log, struct weir_segment *segment)
{
    weir_assert(weir_holds(&log->lock));
    const uint64_t price = weir_segment_price(segment->capacity, segment->present);
    const uint32_t live_bytes = live_bytes_of(log, segment);
    struct weir_amounts change = {.files = price - segment->paid_bytes,
                                  .live = (uint64_t)live_bytes - segment->live_bytes};
    change.moving = atomic_load(&log->is_moving) ? change.live : 0;
    segment->paid_bytes = price;
    segment->live_bytes = live_bytes;
    atomic_store_explicit(&log->live_bytes, atomic_load(&log->live_bytes) + change.live,
                          memory_order_relaxed);
    return change;
}

void weir_log_account(struct weir_log *log, struct weir_segment *segment)
{
    const struct weir_amounts change = weir_log_reckon(log, segment);
    if (change.files != 0 || change.live != 0) {
        weir_account_add(&log->topic_files->account, change);
    }
}

void weir_log_want_spare(struct weir_log *log, bool wants_spare)
{
    weir_assert(weir_holds(&log->lock));
    if (atomic_load(&log->wants_spare) != wants_spare) {
        atomic_store(&log->wants_spare, wants_spare);
        atomic_fetch_add(&log->topic_files->spares_wanted, wants_spare ? 1 : UINT32_MAX);
    }
}

void weir_log_ask_repair(struct weir_log *log, uint32_t brokers)
{
    atomic_fetch_or(&log->repairing, brokers);
    weir_storage_ask_maintenance(log->topic_files->storage, brokers);
}

void weir_log_set_lowest_commit(struct weir_log *log, uint64_t lowest_commit)
{
    atomic_store(&log->lowest_commit, lowest_commit == UINT64_MAX ? 0 : lowest_commit);
    atomic_store(&log->needed_from, lowest_commit);
    (void)weir_topic_files_set_may_retire(log->topic_files, true);
}

void weir_log_set_copies(struct weir_log *log, uint32_t brokers)
{
    weir_assert(!atomic_load(&log->is_loaded));
    atomic_store(&log->current, brokers);
}

void weir_log_end_active(struct weir_log *log)
{
    log->active = NULL;
    log->needs_sealing = false;
    weir_log_want_spare(log, false);
}
