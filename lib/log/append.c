#include "log/append.h"

#include "log/roll.h"
#include "log/segment.h"
#include "os/cpu.h"

#define LOG_AHEAD_BYTES 2048U
#define PIECE_BYTES 32U
#define SHORT_BODY_BYTES 512U

/* The entries that one write takes. */
struct run {
    uint32_t count;
    uint32_t size;
};

static uint32_t room_in(const struct weir_log *log)
{
    const struct weir_segment *segment = log->active;
    if (segment == NULL || log->needs_sealing ||
        segment->end - segment->base >= atomic_load(&log->topic_files->segment_messages)) {
        return 0;
    }
    return (uint32_t)weir_less(segment->capacity,
                               segment->used + weir_footer_room(segment->capacity));
}

static struct weir_handle *take_mapping(struct weir_log *log, const struct weir_append *append)
{
    const struct weir_storage *storage = log->topic_files->storage;
    const bool is_busy = log->was_busy || weir_log_is_flooded(log);
    /* A page that is not mapped yet costs a fault, and one pwrite is cheaper than several. */
    const bool is_cheap =
        log->active->is_warm || (uint64_t)append->count * append->entries->size < WEIR_BLOCK;
    const bool wants_mapping = (is_busy && is_cheap) || storage->append_mode == WEIR_APPEND_MAPPED;
    if (!log->active->is_reserved || !wants_mapping) {
        return NULL;
    }
    for (uint32_t rest = log->active->present; rest != 0; rest &= rest - 1) {
        const uint32_t broker = weir_bit_first(rest);
        struct weir_handle *mapping = NULL;
        if (atomic_load(&storage->brokers[broker].is_writable_mapped) &&
            weir_segment_map(log, log->active, broker, &mapping) == 0) {
            if (mapping->is_writable && mapping->size >= log->active->capacity) {
                return mapping;
            }
            weir_cache_release(&log->topic_files->storage->cache, mapping);
        }
    }
    return NULL;
}

/* Bodies are short as a rule, and a call to memcpy would cost more than the copy. */
static inline void copy_body(uint8_t *to, const uint8_t *from, uint32_t size)
{
    if (size < PIECE_BYTES || size > SHORT_BODY_BYTES) {
        memcpy(to, from, size);
        return;
    }
    for (uint32_t at = 0; at < size - PIECE_BYTES; at += PIECE_BYTES) {
        memcpy(to + at, from + at, PIECE_BYTES);
    }
    memcpy(to + size - PIECE_BYTES, from + size - PIECE_BYTES, PIECE_BYTES);
}

/* Encodes as many entries as fit in `room`. */
static struct run encode(struct weir_log *log, const struct weir_append *append, uint8_t *out,
                         uint32_t room)
{
    const struct weir_segment *segment = log->active;
    const bool fast = log->topic_files->storage->has_fast_crc;
    const uint32_t salt = segment->salt;
    const struct weir_append_origin stamp = append->stamp;
    const uint32_t first = (uint32_t)(segment->end - segment->base);
    const uint32_t most = (uint32_t)weir_min(
        append->count,
        weir_max(weir_less(atomic_load(&log->topic_files->segment_messages), first), 1));
    struct weir_index *index = log->index;
    struct weir_record_place place = {first, segment->used};
    for (const struct weir_entry *entry = append->entries, *end = entry + most; entry < end;
         entry++, place.index++) {
        const struct weir_entry own = *entry;
        const uint32_t size = WEIR_RECORD_HEAD + own.size;
        if (size > room) {
            break;
        }
        /* A reused segment has long left the processor's cache. */
        if (room > LOG_AHEAD_BYTES + WEIR_PREFETCH_REACH) {
            weir_prefetch_span(out + LOG_AHEAD_BYTES, size, true);
        }
        weir_index_note(index, place, weir_body_timestamp(own.body));
        weir_record_write_head(fast, out, salt, place.index, stamp, &own);
        copy_body(out + WEIR_RECORD_HEAD, own.body, own.size);
        out += size;
        room -= size;
        place.position += size;
    }
    return (struct run){place.index - first, place.position - segment->used};
}

static int write_copies(struct weir_log *log, uint32_t brokers, const uint8_t *bytes, uint32_t size,
                        uint32_t position, struct weir_error *error)
{
    for (; brokers != 0; brokers &= brokers - 1) {
        const uint32_t broker = weir_bit_first(brokers);
        const int result = weir_segment_write(log, log->active, broker, bytes, size, position);
        if (result >= 0) {
            continue;
        }
        const int code = weir_segment_fail_over(log, log->active, broker, result, "write", error);
        if (code < 0) {
            /* Some of it may have landed, and must not be mixed with what comes next. */
            log->needs_sealing = true;
            return code;
        }
    }
    return WEIR_OK;
}

/* A record larger than the staging buffer goes out straight from the ring. */
static int write_large(struct weir_log *log, const struct weir_append *append, struct run *run,
                       struct weir_error *error)
{
    const struct weir_segment *segment = log->active;
    const struct weir_entry *entry = append->entries;
    const struct weir_record_place place = {(uint32_t)(segment->end - segment->base),
                                            segment->used};
    weir_record_write_head(log->topic_files->storage->has_fast_crc, append->staging, segment->salt,
                           place.index, append->stamp, entry);
    weir_index_note(log->index, place, weir_body_timestamp(entry->body));
    *run = (struct run){.count = 1, .size = WEIR_RECORD_HEAD + entry->size};
    const int code = write_copies(log, segment->present, append->staging, WEIR_RECORD_HEAD,
                                  place.position, error);
    if (code < 0) {
        return code;
    }
    return write_copies(log, segment->present, entry->body, entry->size,
                        place.position + WEIR_RECORD_HEAD, error);
}

static int write_run(struct weir_log *log, const struct weir_append *append, uint32_t room,
                     struct run *run, struct weir_error *error)
{
    const struct weir_segment *segment = log->active;
    struct weir_handle *mapping = take_mapping(log, append);
    if (mapping != NULL) {
        uint8_t *out = mapping->map + segment->used;
        *run = encode(log, append, out, room);
        const int code = write_copies(log, segment->present & ~weir_bit(mapping->broker), out,
                                      run->size, segment->used, error);
        weir_cache_release(&log->topic_files->storage->cache, mapping);
        return code;
    }
    *run = encode(log, append, append->staging, (uint32_t)weir_min(room, WEIR_STAGING_BYTES));
    if (run->count == 0) {
        return write_large(log, append, run, error);
    }
    return write_copies(log, segment->present, append->staging, run->size, segment->used, error);
}

static void publish(struct weir_log *log, struct run run)
{
    struct weir_segment *segment = log->active;
    weir_assert(run.count > 0 && segment->end == atomic_load(&log->end));
    weir_assert(segment->used + run.size <= segment->capacity);
    segment->used += run.size;
    segment->counted_bytes += run.size;
    segment->end += run.count;
    log->unsynced_bytes += run.size;
    atomic_fetch_add_explicit(&log->topic_files->content, run.size, memory_order_relaxed);
    weir_log_count(log, segment->present, run.size, run.count, 1);
    /* Readers only take this as a hint to come for the lock, which orders the bytes. */
    atomic_store_explicit(&log->end, segment->end, memory_order_release);
    for (uint32_t rest = segment->present; rest != 0; rest &= rest - 1) {
        weir_broker_count_append(&log->topic_files->storage->brokers[weir_bit_first(rest)],
                                 run.size);
    }
    weir_log_make_dirty(log, segment->present);
}

/* A segment's first messages expire only with its last, so it must not span too long a time. */
static bool is_too_old(const struct weir_log *log, int64_t max_age_ns)
{
    return max_age_ns != 0 &&
           weir_storage_age_ns(log->topic_files->storage) - log->active->created_ns >=
               weir_age_grain_ns(max_age_ns);
}

int weir_log_append(struct weir_log *log, const struct weir_append *append,
                    struct weir_error *error)
{
    weir_assert(weir_holds(&log->lock));
    weir_assert(append->count > 0 && append->entries->size % 8 == 0);
    const uint32_t first_size = WEIR_RECORD_HEAD + append->entries[0].size;
    weir_log_drop_offline(log);
    if (weir_log_serving(log) == 0) {
        return weir_log_fail_offline(log, error);
    }
    const int64_t max_age_ns = atomic_load(&log->topic_files->max_age_ns);
    uint32_t room = room_in(log);
    int code = WEIR_OK;
    if (room < first_size || is_too_old(log, max_age_ns)) {
        code = weir_log_roll(log, first_size, error);
        room = room_in(log);
    }
    struct run run = {0};
    if (code == WEIR_OK) {
        code = write_run(log, append, room, &run, error);
    }
    if (code < 0) {
        return code;
    }
    publish(log, run);
    if (max_age_ns != 0) {
        (void)weir_log_last_append_ns(log);
    }
    return (int)run.count;
}
