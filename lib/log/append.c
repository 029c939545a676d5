#include "log/append.h"

#include "log/encode.h"
#include "log/marks.h"
#include "log/replicas.h"
#include "log/roll.h"
#include "log/segment.h"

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

static uint64_t likely_bytes(const struct weir_append *append)
{
    const struct weir_entry *first = append->entries;
    return weir_append_has_unlisted(append)
               ? weir_min((uint64_t)append->unlisted.most * first->size,
                          append->unlisted.stop - first->position)
               : (uint64_t)append->count * first->size;
}

static struct weir_handle *take_mapping(struct weir_log *log, const struct weir_append *append)
{
    const struct weir_storage *storage = log->topic_files->storage;
    const bool is_busy = atomic_load(&log->is_busy);
    /* A page that is not mapped yet costs a fault, and one pwrite is cheaper than several. */
    const bool is_cheap = log->active->is_warm || likely_bytes(append) < WEIR_BLOCK;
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
    *run = weir_encode_head(log, append, append->staging);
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
        *run = weir_encode_run(log, append, out, room);
        *append->hint = weir_hint_of_append(log, mapping, out + run->size, run->size);
        const int code = write_copies(log, segment->present & ~weir_bit(mapping->broker), out,
                                      run->size, segment->used, error);
        weir_cache_release(&log->topic_files->storage->cache, mapping);
        return code;
    }
    *run =
        weir_encode_run(log, append, append->staging, (uint32_t)weir_min(room, WEIR_STAGING_BYTES));
    if (run->count == 0) {
        return write_large(log, append, run, error);
    }
    return write_copies(log, segment->present, append->staging, run->size, segment->used, error);
}

static void extend_trail(const struct weir_log *log, const struct weir_append *append)
{
    if (append->trail != NULL) {
        weir_trail_extend(append->trail, log, weir_entry_origin(append, append->entries).sequence);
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
