#include "log/seek.h"

#include "log/marks.h"
#include "log/segment.h"
#include "log/walk.h"
#include "os/clock.h"

int weir_log_read_footer(struct weir_log *log, struct weir_segment *segment, uint32_t broker,
                         struct weir_index *index, struct weir_summary *summary)
{
    weir_assert(weir_holds(&log->lock));
    uint8_t tail[WEIR_FOOTER_MOST];
    if (segment->capacity < WEIR_BLOCK) {
        return WEIR_FOOTER_ABSENT;
    }
    const int result = weir_segment_read(log, segment, broker, tail, sizeof tail,
                                         segment->capacity - WEIR_FOOTER_MOST);
    if (result < 0) {
        return result == -ENOENT ? WEIR_FOOTER_ABSENT : result;
    }
    return (int)weir_footer_decode(tail, segment->capacity, segment->salt, index, summary);
}

void weir_log_write_footer(struct weir_log *log, struct weir_segment *segment,
                           const struct weir_index *index)
{
    weir_assert(weir_holds(&log->lock));
    uint8_t footer[WEIR_FOOTER_MOST];
    const struct weir_summary summary = {
        .used = segment->used,
        .span = (uint32_t)weir_min(segment->end - segment->base, UINT32_MAX),
        .last_append_ns = segment->last_append_ns};
    const uint32_t size = weir_footer_encode(footer, index, &summary, segment->salt);
    if (log->topic_files->storage->is_read_only || segment->capacity < WEIR_BLOCK ||
        segment->capacity - segment->used < size) {
        return;
    }
    for (uint32_t rest = weir_segment_intact_copies(segment) & weir_log_online(log); rest != 0;
         rest &= rest - 1) {
        (void)weir_segment_store(log, segment, weir_bit_first(rest), footer, size,
                                 segment->capacity - size);
    }
}

static void make_known(struct weir_log *log, struct weir_segment *segment, uint32_t used,
                       int64_t last_append_ns)
{
    if (!segment->is_known) {
        weir_log_count(log, segment->present, segment->used - used, 0, -1);
        segment->used = used;
        segment->last_append_ns = last_append_ns;
        segment->is_known = true;
    }
}

static bool load_footer(struct weir_log *log, struct weir_segment *segment,
                        struct weir_index *index)
{
    for (uint32_t rest = segment->present & weir_log_online(log); rest != 0; rest &= rest - 1) {
        struct weir_summary summary;
        if (weir_log_read_footer(log, segment, weir_bit_first(rest), index, &summary) ==
            WEIR_FOOTER_SOUND) {
            struct weir_storage *storage = log->topic_files->storage;
            weir_storage_age_at_least(storage, summary.last_append_ns);
            make_known(log, segment, summary.used,
                       weir_clock_earlier(summary.last_append_ns, weir_storage_age_ns(storage)));
            return true;
        }
    }
    return false;
}

static int rebuild_index(struct weir_log *log, struct weir_segment *segment,
                         struct weir_index *index)
{
    struct weir_walk walk;
    weir_index_start(index, segment->capacity);
    int result = weir_walk_start(&walk, log, segment, UINT32_MAX, 0, WEIR_FIRST_RECORD);
    if (result < 0) {
        return result;
    }
    while ((result = weir_walk_next(&walk)) > 0) {
        weir_walk_index(&walk, index);
    }
    weir_walk_end(&walk);
    if (result < 0 || segment == log->active) {
        return result;
    }
    /* Bytes that look damaged are not written over: another copy or a person may mend them. */
    if (walk.next.index == walk.span || segment->is_known) {
        make_known(log, segment, walk.next.position,
                   weir_storage_age_ns(log->topic_files->storage));
        weir_log_write_footer(log, segment, index);
    }
    return 0;
}

int weir_log_index(struct weir_log *log, struct weir_segment *segment, struct weir_index *index)
{
    weir_assert(weir_holds(&log->lock));
    if (segment == log->active) {
        int result = 0;
        if (!log->index->is_whole) {
            result = rebuild_index(log, segment, index);
            if (result == 0) {
                *log->index = *index;
            }
        }
        *index = *log->index;
        return result;
    }
    const bool has_whole_index = load_footer(log, segment, index) && index->is_whole;
    const int result = has_whole_index ? 0 : rebuild_index(log, segment, index);
    if (result == 0) {
        segment->latest_ns = index->latest_ns;
        segment->has_latest = true;
    }
    return result;
}

void weir_log_load_summary(struct weir_log *log, struct weir_segment *segment)
{
    weir_assert(weir_holds(&log->lock));
    struct weir_index index;
    if (segment->is_known || load_footer(log, segment, &index)) {
        return;
    }
    (void)rebuild_index(log, segment, &index);
    make_known(log, segment, segment->used, weir_storage_age_ns(log->topic_files->storage));
}

/* Returns 1 and the first record from `from` on that is neither before the index nor the time. */
static int find_record(struct weir_walk *walk, struct weir_log *log, struct weir_segment *segment,
                       struct weir_record_place from, uint32_t record, int64_t timestamp_ns)
{
    int result = weir_walk_start(walk, log, segment, UINT32_MAX, 0, from);
    if (result < 0) {
        return result;
    }
    do {
        result = weir_walk_next(walk);
    } while (result > 0 && (walk->next.index <= record || walk->timestamp_ns < timestamp_ns));
    weir_walk_end(walk);
    return result;
}

/* Returns 1 if it finds the offset. Otherwise moves `*offset` on, unless a copy was dropped. */
static int find_time_in(struct weir_log *log, struct weir_segment *segment, int64_t timestamp_ns,
                        uint64_t *offset, struct weir_error *error)
{
    struct weir_index index;
    struct weir_walk walk;
    int result = 0;
    if (segment == log->active || !segment->has_latest || segment->latest_ns >= timestamp_ns) {
        /* Without an index, the walk from the start finds out which copy is failing. */
        const bool has_index = weir_log_index(log, segment, &index) == 0;
        if (!has_index || index.latest_ns >= timestamp_ns) {
            const struct weir_record_place from =
                has_index ? weir_index_find_time(&index, timestamp_ns) : WEIR_FIRST_RECORD;
            result = find_record(&walk, log, segment, from, 0, timestamp_ns);
        }
    }
    if (result < 0) {
        return weir_segment_fail_over(log, segment, walk.failed_broker, result, "read", error);
    }
    *offset = result > 0 ? segment->base + walk.record.index : segment->end;
    return result;
}

int weir_log_find_time(struct weir_log *log, int64_t timestamp_ns, uint64_t *offset,
                       struct weir_error *error)
{
    int result = 0;
    /* A segment at a time, so that appends get their turn. */
    for (*offset = 0; result == 0;) {
        weir_lock(&log->lock);
        const uint32_t index = weir_log_find(log, *offset);
        if (index == atomic_load(&log->count)) {
            *offset = atomic_load(&log->end);
            result = 1;
        } else {
            result = find_time_in(log, weir_log_segment(log, index), timestamp_ns, offset, error);
        }
        weir_unlock(&log->lock);
    }
    return result < 0 ? result : WEIR_OK;
}

int64_t weir_log_last_append_in(struct weir_log *log, struct weir_segment *segment)
{
    weir_assert(weir_holds(&log->lock));
    weir_log_load_summary(log, segment);
    return segment == log->active ? weir_log_last_append_ns(log) : segment->last_append_ns;
}

int64_t weir_log_stored_by_ns(struct weir_log *log, uint64_t offset)
{
    weir_lock(&log->lock);
    const uint32_t index = weir_log_find(log, offset);
    const int64_t age_ns = index < atomic_load(&log->count)
                               ? weir_log_last_append_in(log, weir_log_segment(log, index))
                               : weir_storage_age_ns(log->topic_files->storage);
    weir_unlock(&log->lock);
    return age_ns;
}

uint64_t weir_log_skip_expired(struct weir_log *log, uint64_t offset)
{
    const int64_t max_age_ns = atomic_load(&log->topic_files->max_age_ns);
    const int64_t now_ns = weir_storage_age_ns(log->topic_files->storage);
    weir_lock(&log->lock);
    for (uint32_t index = weir_log_find(log, offset);
         max_age_ns != 0 && index < atomic_load(&log->count); index++) {
        struct weir_segment *segment = weir_log_segment(log, index);
        if (segment->base > offset ||
            weir_clock_after(weir_log_last_append_in(log, segment), max_age_ns) > now_ns) {
            break;
        }
        offset = segment->end;
    }
    weir_unlock(&log->lock);
    return offset;
}

/* The wall clock is finer, and is believed only as far as the store's own clock allows. */
static int64_t time_since(struct weir_log *log, struct weir_segment *segment, int64_t stored_ns)
{
    const int64_t now_ns = weir_storage_age_ns(log->topic_files->storage);
    const int64_t created_ns = weir_segment_read_created_ns(log, segment);
    const uint64_t least_ns =
        weir_less((uint64_t)now_ns, (uint64_t)weir_log_last_append_in(log, segment));
    const uint64_t most_ns = weir_less((uint64_t)now_ns, created_ns < 0 ? 0 : (uint64_t)created_ns);
    const uint64_t wall_ns = weir_less((uint64_t)weir_clock_wall_ns(), (uint64_t)stored_ns);
    return (int64_t)weir_max(least_ns, weir_min(wall_ns, most_ns));
}

void weir_log_measure_from(struct weir_log *log, uint64_t offset, uint64_t *bytes,
                           int64_t *waited_ns)
{
    struct weir_index index;
    struct weir_walk walk;
    *bytes = 0;
    *waited_ns = 0;
    weir_lock(&log->lock);
    const uint32_t first = weir_log_find(log, offset);
    for (uint32_t at = first; at < atomic_load(&log->count); at++) {
        *bytes += weir_less(weir_log_segment(log, at)->used, WEIR_SEGMENT_HEADER);
    }
    if (first < atomic_load(&log->count)) {
        struct weir_segment *segment = weir_log_segment(log, first);
        const uint32_t record = (uint32_t)weir_less(offset, segment->base);
        if (weir_log_index(log, segment, &index) == 0 &&
            find_record(&walk, log, segment, weir_index_find(&index, record), record, INT64_MIN) >
                0) {
            *bytes -= walk.next.position - walk.record.stored_size - WEIR_SEGMENT_HEADER;
            *waited_ns = time_since(log, segment, walk.record.origin.stored_ns);
        }
    }
    weir_unlock(&log->lock);
}
