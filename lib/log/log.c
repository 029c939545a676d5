#include "log/log.h"

#include "os/vector.h"

void weir_log_init(struct weir_log *log, struct weir_shelf *shelf, uint32_t partition)
{
    weir_mutex_init(&log->lock, WEIR_RANK_LOG);
    log->shelf = shelf;
    log->partition = partition;
}

int weir_log_fail_offline(const struct weir_log *log, struct weir_error *error)
{
    return weir_fail(error, WEIR_E_OFFLINE, "no working broker has a current copy of %s/%u",
                     log->shelf->folder, log->partition);
}

uint32_t weir_log_find(const struct weir_log *log, uint64_t offset)
{
    uint32_t low = 0;
    uint32_t high = log->count;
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
    const size_t size = sizeof(struct weir_segment *);
    if (log->first > 0 && log->first >= log->count) {
        memmove(log->segments, log->segments + log->first, log->count * size);
        log->first = 0;
    }
    struct weir_segment **grown = weir_vector_grow(log->segments, &log->segments_capacity,
                                                   (size_t)log->first + log->count + 1, size);
    if (grown != NULL) {
        log->segments = grown;
    }
    return grown != NULL;
}

void weir_log_push(struct weir_log *log, struct weir_segment *segment)
{
    log->segments[log->first + log->count] = segment;
    log->count++;
    weir_log_count(log, segment->present, segment->used, segment->end - segment->base, 1);
    weir_log_account(log, segment);
}

static void count_on_volumes(struct weir_site *site, uint32_t volumes, uint64_t bytes,
                             uint64_t messages)
{
    for (; volumes != 0; volumes &= volumes - 1) {
        weir_broker_count(&site->brokers[weir_bit_first(volumes)], bytes, messages);
    }
}

void weir_log_count(struct weir_log *log, uint32_t volumes, uint64_t bytes, uint64_t messages,
                    int64_t sign)
{
    const uint64_t factor = (uint64_t)sign;
    atomic_store_explicit(&log->bytes, log->bytes + bytes * factor, memory_order_relaxed);
    count_on_volumes(log->shelf->site, volumes, bytes * factor, messages * factor);
}

static void pay_for(struct weir_shelf *shelf, struct weir_segment *segment)
{
    const uint64_t price = weir_segment_price(segment->capacity, segment->present);
    if (price > segment->paid_bytes) {
        (void)weir_account_pay(&shelf->account, price - segment->paid_bytes, true);
    } else if (price < segment->paid_bytes) {
        weir_account_refund(&shelf->account, segment->paid_bytes - price);
    }
    segment->paid_bytes = price;
}

void weir_log_account(struct weir_log *log, struct weir_segment *segment)
{
    uint32_t content = WEIR_FILE_OVERHEAD;
    content += segment == log->active ? segment->used : segment->capacity;
    if (segment->is_retired && segment->pins == 0) {
        content = 0;
    }
    atomic_fetch_add(&log->shelf->content, (uint64_t)content - segment->counted_bytes);
    segment->counted_bytes = content;
    pay_for(log->shelf, segment);
}

int64_t weir_log_touched(struct weir_log *log)
{
    if (log->touched_end != log->end) {
        log->touched_end = log->end;
        log->touched_ns = weir_site_age_ns(log->shelf->site);
    }
    return log->touched_ns;
}

struct weir_point weir_log_point(const struct weir_log *log)
{
    struct weir_point point = {.offset = log->end};
    if (log->count > 0) {
        const struct weir_segment *last = weir_log_segment(log, log->count - 1);
        point.salt = last->salt;
        point.position = last == log->active && !log->is_spoiled ? last->used : 0;
    }
    return point;
}

int weir_log_blame(struct weir_log *log, uint32_t volume, const struct weir_error *cause,
                   struct weir_error *error)
{
    if (cause->code != WEIR_E_IO || (weir_log_serving(log) & ~weir_bit(volume)) == 0) {
        return weir_fail_with(error, cause);
    }
    weir_site_take_offline(log->shelf->site, volume, cause);
    weir_log_drop_copies(log, weir_bit(volume));
    return WEIR_OK;
}

void weir_log_drop_offline(struct weir_log *log)
{
    const uint32_t online = log->shelf->site->online;
    const uint32_t offline = (log->current | log->filling) & ~online;
    if (offline != 0 && log->is_loaded && (log->current & online) != 0) {
        weir_log_drop_copies(log, offline);
    }
}

void weir_log_drop_files(struct weir_log *log, struct weir_segment *segment, uint32_t volumes)
{
    if (!segment->is_retired) {
        count_on_volumes(log->shelf->site, segment->present & volumes, 0 - (uint64_t)segment->used,
                         segment->base - segment->end);
    }
    segment->present &= ~volumes;
    segment->unfit = weir_segment_fit(segment) == 0 ? 0 : segment->unfit & ~volumes;
    weir_cache_forget(&log->shelf->site->cache, &segment->handles, volumes, false);
    weir_log_account(log, segment);
}

void weir_log_drop_copies(struct weir_log *log, uint32_t volumes)
{
    log->current &= ~volumes;
    log->filling &= ~volumes;
    log->rooted &= ~volumes;
    log->anchored &= ~volumes;
    for (uint32_t index = 0; index < log->count; index++) {
        weir_log_drop_files(log, weir_log_segment(log, index), volumes);
    }
    for (struct weir_segment *segment = log->retired; segment != NULL; segment = segment->next) {
        weir_log_drop_files(log, segment, volumes);
    }
    log->changes++;
    weir_log_advance(log);
    weir_work_ask_checkpoint(log->shelf->site->work);
}

void weir_log_advance(struct weir_log *log)
{
    const struct weir_point *least = NULL;
    for (uint32_t copies = log->current | log->filling; copies != 0; copies &= copies - 1) {
        const struct weir_point *point = &log->synced_on[weir_bit_first(copies)];
        least = least == NULL || point->offset < least->offset ? point : least;
    }
    if (least != NULL && least->offset >= log->synced.offset && log->sync_failure == 0) {
        log->synced = *least;
    }
    if (log->changes == log->recorded_changes) {
        log->durable = log->synced.offset;
    } else if (log->durable < log->synced.offset) {
        weir_work_ask_checkpoint(log->shelf->site->work);
    }
}

void weir_log_make_dirty(struct weir_log *log, uint32_t volumes)
{
    struct weir_site *site = log->shelf->site;
    for (; volumes != 0; volumes &= volumes - 1) {
        const uint32_t volume = weir_bit_first(volumes);
        /* The keeper clears the flag before it takes this log's lock, so it cannot be missed. */
        if (weir_broker_mark_dirty(&site->brokers[volume])) {
            weir_work_wake(site->work, WEIR_SLOT_KEEPERS + volume);
        }
    }
}

void weir_log_set_floor(struct weir_log *log, uint64_t floor)
{
    log->floor = floor;
}

void weir_log_set_copies(struct weir_log *log, uint32_t volumes)
{
    weir_assert(!log->is_loaded);
    log->current = volumes;
}

void weir_log_note_return(struct weir_log *log, uint32_t volume)
{
    weir_lock(&log->lock);
    if (((log->current | log->filling) & weir_bit(volume)) != 0) {
        log->is_spoiled = log->active != NULL;
        log->rooted &= ~weir_bit(volume);
    }
    weir_unlock(&log->lock);
}
