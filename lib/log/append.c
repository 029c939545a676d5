#include "log/append.h"

#include "log/marks.h"
#include "log/replicas.h"
#include "log/roll.h"
#include "log/segment.h"
#include "os/cpu.h"

#define LOG_AHEAD_BYTES 4096U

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
    const bool is_busy = atomic_load(&log->is_busy);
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

static struct weir_origin origin_of(const struct weir_append *append,
                                    const struct weir_entry *entry)
{
    struct weir_origin origin = append->origin;
    origin.sequence += entry->number;
    return origin;
}

/* Entries that are being turned into records. */
struct encoding {
    struct weir_log *log;
    const struct weir_append *append;
    const struct weir_entry *next;
    const struct weir_entry *end;
    struct weir_record_place place;
    uint8_t *out;
    uint32_t room;
};

static void advance(struct encoding *encoding, uint32_t count, uint32_t size)
{
    encoding->next += count;
    encoding->place.index += count;
    encoding->place.position += size;
    encoding->out += size;
    encoding->room -= size;
}

static void encode_lone_head(const struct encoding *encoding)
{
    const struct weir_log *log = encoding->log;
    const struct weir_entry *entry = encoding->next;
    weir_index_note(log->index, encoding->place,
                    weir_body_timestamp(weir_entry_body(encoding->append, entry)));
    weir_lone_write_head(log->topic_files->storage->has_fast_crc, encoding->out, log->active->salt,
                         encoding->place.index, origin_of(encoding->append, entry), entry->sum);
}

/* The bytes of the ring from the start of one entry to the end of a later one. */
static uint32_t span_of(const struct weir_entry *first, const struct weir_entry *last)
{
    return last->position + WEIR_BATCHED_HEAD + last->size - first->position;
}

static bool are_adjacent(const struct weir_entry *first, const struct weir_entry *last)
{
    return last->number - first->number == last - first && last->position > first->position;
}

/* Copies as many adjacent frames as fit in `room`, and returns their end. */
static const struct weir_entry *copy_frames(const struct encoding *encoding, uint32_t room)
{
    const struct weir_entry *first = encoding->next;
    const struct weir_entry *last = first;
    for (const struct weir_entry *end = encoding->end; end - last > 1;) {
        const struct weir_entry *middle = last + (end - last) / 2;
        *(span_of(first, middle) <= room ? &last : &end) = middle;
    }
    memcpy(encoding->out + WEIR_BATCH_HEADER, encoding->append->ring + first->position,
           span_of(first, last));
    return last + 1;
}

/* Adds the entries before `end` that fit in `most_bytes`, and returns their latest timestamp. */
static inline __attribute__((always_inline)) int64_t
add_entries(const struct encoding *encoding, struct weir_batch_header *batch,
            const struct weir_entry *end, uint32_t most_bytes, bool are_copied)
{
    const uint8_t *bodies = encoding->append->ring + WEIR_BATCHED_HEAD;
    const uint32_t room = encoding->room;
    const uint32_t first_number = encoding->next->number;
    uint8_t *const out = encoding->out;
    int64_t latest_ns = INT64_MIN;
    for (const struct weir_entry *next = encoding->next; next < end; next++) {
        const struct weir_entry entry = *next;
        const uint32_t size = WEIR_BATCHED_HEAD + entry.size;
        if (!are_copied && size > most_bytes - batch->size) {
            break;
        }
        /* A reused segment has long left the processor's cache. */
        if (!are_copied && room - batch->size > LOG_AHEAD_BYTES + WEIR_PREFETCH_REACH) {
            weir_prefetch_span(out + batch->size + LOG_AHEAD_BYTES, size, true);
        }
        const int64_t timestamp_ns = weir_body_timestamp(bodies + entry.position);
        latest_ns = timestamp_ns > latest_ns ? timestamp_ns : latest_ns;
        weir_batched_write_head(out + batch->size, batch->key, batch->count++,
                                entry.number - first_number, entry.sum);
        if (!are_copied) {
            memcpy(out + batch->size + WEIR_BATCHED_HEAD, bodies + entry.position, entry.size);
        }
        batch->size += size;
    }
    return latest_ns;
}

static void encode_batch(struct encoding *encoding)
{
    const struct weir_log *log = encoding->log;
    const bool fast = log->topic_files->storage->has_fast_crc;
    const uint32_t most_bytes = (uint32_t)weir_min(encoding->room, WEIR_BATCH_BYTES);
    struct weir_batch_header batch =
        weir_batch_begin(fast, log->active->salt, encoding->place.index,
                         origin_of(encoding->append, encoding->next));
    const int64_t latest_ns =
        are_adjacent(encoding->next, encoding->end - 1) && weir_sys_prefers_large_copies()
            ? add_entries(encoding, &batch, copy_frames(encoding, most_bytes - WEIR_BATCH_HEADER),
                          most_bytes, true)
            : add_entries(encoding, &batch, encoding->end, most_bytes, false);
    weir_index_note(log->index, encoding->place, latest_ns);
    weir_batch_write_header(fast, encoding->out, log->active->salt, &batch);
    advance(encoding, batch.count, batch.size);
}

static bool starts_batch(const struct encoding *encoding)
{
    const struct weir_entry *entry = encoding->next;
    return encoding->end - entry > 1 &&
           (uint64_t)WEIR_BATCH_HEADER + 2 * WEIR_BATCHED_HEAD + entry[0].size + entry[1].size <=
               weir_min(encoding->room, WEIR_BATCH_BYTES) &&
           atomic_load(&encoding->log->topic_files->storage->is_upgraded);
}

static struct encoding begin_encoding(struct weir_log *log, const struct weir_append *append,
                                      uint8_t *out, uint32_t room)
{
    const uint32_t first = (uint32_t)(log->active->end - log->active->base);
    const uint64_t most =
        weir_max(weir_less(atomic_load(&log->topic_files->segment_messages), first), 1);
    return (struct encoding){.log = log,
                             .append = append,
                             .next = append->entries,
                             .end = append->entries + weir_min(append->count, most),
                             .place = {first, log->active->used},
                             .out = out,
                             .room = room};
}

/* Encodes as many entries as fit in `room`. */
static struct weir_run encode(struct weir_log *log, const struct weir_append *append, uint8_t *out,
                              uint32_t room)
{
    struct encoding encoding = begin_encoding(log, append, out, room);
    while (encoding.next < encoding.end &&
           WEIR_RECORD_HEAD + encoding.next->size <= encoding.room) {
        if (starts_batch(&encoding)) {
            encode_batch(&encoding);
        } else {
            encode_lone_head(&encoding);
            memcpy(encoding.out + WEIR_RECORD_HEAD, weir_entry_body(append, encoding.next),
                   encoding.next->size);
            advance(&encoding, 1, WEIR_RECORD_HEAD + encoding.next->size);
        }
    }
    return (struct weir_run){(uint32_t)(encoding.next - append->entries), room - encoding.room};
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
            weir_log_show(log);
            return code;
        }
    }
    return WEIR_OK;
}

/* A record larger than the staging buffer goes out straight from the ring. */
static int write_large(struct weir_log *log, const struct weir_append *append, struct weir_run *run,
                       struct weir_error *error)
{
    const struct weir_segment *segment = log->active;
    const struct weir_entry *entry = append->entries;
    const struct encoding encoding = begin_encoding(log, append, append->staging, WEIR_RECORD_HEAD);
    encode_lone_head(&encoding);
    *run = (struct weir_run){.count = 1, .size = WEIR_RECORD_HEAD + entry->size};
    const int code = write_copies(log, segment->present, append->staging, WEIR_RECORD_HEAD,
                                  segment->used, error);
    if (code < 0) {
        return code;
    }
    return write_copies(log, segment->present, weir_entry_body(append, entry), entry->size,
                        segment->used + WEIR_RECORD_HEAD, error);
}

static int write_run(struct weir_log *log, const struct weir_append *append, uint32_t room,
                     struct weir_run *run, struct weir_error *error)
{
    const struct weir_segment *segment = log->active;
    struct weir_handle *mapping = take_mapping(log, append);
    if (mapping != NULL) {
        uint8_t *out = mapping->map + segment->used;
        *run = encode(log, append, out, room);
        *append->hint = weir_hint_of_append(log, mapping, out + run->size, run->size);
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

static void extend_trail(const struct weir_log *log, const struct weir_append *append)
{
    if (append->trail != NULL) {
        weir_trail_extend(append->trail, log, origin_of(append, append->entries).sequence);
    }
}

void weir_log_pass_over(struct weir_log *log, const struct weir_append *append)
{
    weir_lock(&log->marks.lock);
    extend_trail(log, append);
    weir_unlock(&log->marks.lock);
}

uint64_t weir_log_publish(struct weir_log *log, const struct weir_append *append,
                          struct weir_run run)
{
    struct weir_segment *segment = log->active;
    weir_assert(run.count > 0 && segment->end == atomic_load(&log->end));
    weir_assert(segment->used + run.size <= segment->capacity);
    segment->used += run.size;
    segment->end += run.count;
    weir_log_count(log, segment->present, run.size, run.count, 1);
    weir_lock(&log->marks.lock);
    /* With a fence, before the listeners' sets are looked at: see base/bitset.h. */
    atomic_store(&log->end, segment->end);
    extend_trail(log, append);
    log->marks.unsynced_bytes += run.size;
    if (weir_marks_is_flooded(log)) {
        atomic_store_explicit(&log->is_busy, true, memory_order_relaxed);
    }
    if (atomic_load(&log->topic_files->max_age_ns) != 0) {
        (void)weir_marks_last_append_ns(log);
    }
    weir_marks_show(log);
    weir_marks_notify(log, true, false);
    weir_unlock(&log->marks.lock);
    weir_log_want_spare(log, log->retired == NULL &&
                                 segment->used > segment->capacity - segment->capacity / 4);
    const struct weir_amounts change = weir_log_reckon(log, segment);
    weir_assert(change.files == 0);
    if (change.moving != 0) {
        weir_account_add(&log->topic_files->account,
                         (struct weir_amounts){.moving = change.moving});
    }
    return change.live;
}

/*
 * A segment's first messages expire only with its last, so it must not span too long a time. But
 * sealing it early wastes the rest of its block, which no credit covers.
 */
static bool is_too_old(const struct weir_log *log)
{
    struct weir_account *account = &log->topic_files->account;
    const int64_t max_age_ns = atomic_load(&log->topic_files->max_age_ns);
    if (max_age_ns == 0 ||
        weir_storage_age_ns(log->topic_files->storage) - log->active->created_ns <
            weir_age_grain_ns(max_age_ns)) {
        return false;
    }
    weir_lock(&account->accounts->lock);
    const uint64_t room =
        weir_min(weir_account_own_room(account),
                 weir_account_reserved_room(account) + weir_account_shared_room(account, 0));
    weir_unlock(&account->accounts->lock);
    return room >= WEIR_BLOCK;
}

int weir_log_write(struct weir_log *log, const struct weir_append *append, struct weir_run *run,
                   struct weir_error *error)
{
    weir_assert(weir_holds(&log->lock));
    weir_assert(append->count > 0 && append->entries->size % 8 == 0);
    const uint32_t first_size = WEIR_RECORD_HEAD + append->entries[0].size;
    weir_log_drop_offline(log);
    if (weir_log_serving(log) == 0) {
        return weir_log_fail_offline(log, error);
    }
    if (weir_log_recorded_copies(log) == 0) {
        return weir_fail(error, WEIR_E_AGAIN, "a checkpoint has yet to record the only copy");
    }
    /* Measured once, since the limit on messages may be lowered at any moment. */
    uint32_t room = room_in(log);
    if (room < first_size || is_too_old(log)) {
        const int code = weir_log_roll(log, first_size, error);
        if (code < 0) {
            return code;
        }
        room = room_in(log);
    }
    return write_run(log, append, room, run, error);
}
