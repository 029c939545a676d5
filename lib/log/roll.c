#include "log/roll.h"

#include "log/marks.h"
#include "log/replicas.h"
#include "log/retire.h"
#include "log/seek.h"
#include "log/segment.h"
#include "log/spare.h"
#include "os/file.h"

#define FIRST_CAPACITY (64 * WEIR_KIB)

static int remove_files(struct weir_log *log, struct weir_segment *segment,
                        struct weir_error *error)
{
    struct weir_storage *storage = log->topic_files->storage;
    for (uint32_t rest = segment->present & atomic_load(&storage->online); rest != 0;
         rest &= rest - 1) {
        const uint32_t broker = weir_bit_first(rest);
        const int result = weir_file_remove(weir_storage_broker_fd(storage, broker),
                                            weir_segment_path(log, segment).text);
        if (result >= 0) {
            continue;
        }
        const int code = weir_segment_fail_over(log, segment, broker, result, "remove", error);
        if (code < 0) {
            return code;
        }
    }
    return WEIR_OK;
}

/* Two segments must never share a base offset, so no other starts until this one is gone. */
static int remove_empty(struct weir_log *log, struct weir_error *error)
{
    struct weir_segment *segment = log->active;
    log->needs_sealing = true;
    if (segment->pins > 0) {
        return weir_fail(error, WEIR_E_AGAIN, "an empty segment is being read");
    }
    const int code = remove_files(log, segment, error);
    if (code < 0) {
        return code;
    }
    weir_log_count(log, segment->present, segment->used, 0, -1);
    weir_log_end_active(log);
    weir_lock(&log->marks.lock);
    log->marks.unsynced_names |= segment->present;
    atomic_fetch_sub(&log->count, 1);
    weir_marks_show(log);
    weir_unlock(&log->marks.lock);
    segment->is_retired = true;
    segment->is_released = true;
    weir_log_account(log, segment);
    weir_spare_delete(log->topic_files, segment);
    return WEIR_OK;
}

int weir_log_trim(struct weir_log *log, struct weir_error *error)
{
    weir_assert(weir_holds(&log->lock));
    struct weir_segment *segment = log->active;
    const uint32_t capacity = segment == NULL ? 0 : weir_segment_capacity_for(segment->used);
    uint32_t trimmed = 0;
    int code = WEIR_OK;
    if (segment == NULL || capacity >= segment->capacity) {
        return WEIR_OK;
    }
    for (uint32_t rest = segment->present & weir_log_online(log); rest != 0; rest &= rest - 1) {
        const uint32_t broker = weir_bit_first(rest);
        struct weir_handle *file = NULL;
        int result = weir_segment_open(log, segment, broker, &file);
        if (result == 0) {
            /* Only its size tells the next owner that a copy is still to be replaced. */
            const bool is_intact = (weir_segment_intact_copies(segment) & weir_bit(broker)) != 0;
            result = weir_sys_truncate(file->fd, is_intact ? capacity : capacity - WEIR_TRAILER);
            weir_cache_release(&log->topic_files->storage->cache, file);
        }
        trimmed |= result == 0 ? weir_bit(broker) : 0;
        if (result < 0) {
            code = weir_segment_fail(log, segment, broker, result, "trim", error);
        }
    }
    if (trimmed != 0) {
        segment->capacity = capacity;
        segment->is_reserved = segment->is_reserved && trimmed == segment->present;
        weir_log_account(log, segment);
    }
    weir_log_show(log);
    return trimmed != 0 ? WEIR_OK : code;
}

int weir_log_seal(struct weir_log *log, struct weir_error *error)
{
    weir_assert(weir_holds(&log->lock));
    struct weir_segment *segment = log->active;
    if (segment == NULL) {
        return WEIR_OK;
    }
    if (segment->end == segment->base) {
        return remove_empty(log, error);
    }
    (void)weir_log_trim(log, NULL);
    segment->last_append_ns = weir_log_last_append_ns(log);
    segment->latest_ns = log->index->latest_ns;
    segment->has_latest = log->index->is_whole;
    weir_log_write_footer(log, segment, log->index);
    log->last_used = segment->used;
    weir_log_end_active(log);
    weir_log_account(log, segment);
    weir_log_show(log);
    (void)weir_topic_files_set_may_retire(log->topic_files, true);
    atomic_fetch_add(&log->topic_files->seals, 1);
    if (atomic_load(&log->topic_files->form) != 0) {
        weir_log_await_record(log, segment->end, false);
    }
    /* A group that keeps up is about to read its end. */
    if (!atomic_load(&log->topic_files->is_resident) &&
        atomic_load(&log->lowest_commit) < segment->base) {
        weir_cache_forget(&log->topic_files->storage->cache, &segment->handles, UINT32_MAX, true);
    }
    return WEIR_OK;
}

/* The size that the next segment should have, after one in which `used` bytes were used. */
static uint32_t next_capacity(const struct weir_log *log, uint32_t used)
{
    const uint64_t most = atomic_load(&log->topic_files->segment_bytes);
    const uint64_t doubled =
        used == 0 ? FIRST_CAPACITY : 2 * (uint64_t)weir_segment_capacity_for(used);
    return (uint32_t)weir_min(doubled, most);
}

/* The largest file that the budget allows, leaving some room for the other partitions. */
static uint32_t affordable_capacity(struct weir_log *log, uint32_t brokers, uint32_t least,
                                    uint32_t wanted)
{
    struct weir_topic_files *topic_files = log->topic_files;
    const uint64_t price = weir_segment_price(wanted, brokers);
    bool has_dropped = true;
    while (has_dropped && weir_account_file_room(&topic_files->account) < price) {
        has_dropped = weir_spare_drop(topic_files, false);
    }
    const uint64_t room = weir_account_file_room(&topic_files->account);
    if (room >= price) {
        return wanted;
    }
    const uint64_t portion = room / weir_bit_count(brokers) / weir_min(topic_files->partitions, 16);
    return (uint32_t)weir_max(weir_less(portion, WEIR_FILE_OVERHEAD) / WEIR_BLOCK * WEIR_BLOCK,
                              least);
}

/* Gives a spare, or a retired segment that has the name of `next` already. */
static int obtain_file(struct weir_log *log, const struct weir_segment *next, uint32_t least,
                       struct weir_segment **segment, uint32_t *failed_broker,
                       struct weir_error *error)
{
    struct weir_topic_files *topic_files = log->topic_files;
    const uint32_t brokers = next->present;
    const uint32_t wanted = (uint32_t)weir_max(next_capacity(log, log->last_used), least);
    const uint32_t least_reused = (uint32_t)weir_max(least, wanted / 2);
    const uint32_t most =
        (uint32_t)weir_max(weir_min(atomic_load(&topic_files->segment_bytes), 4 * (uint64_t)wanted),
                           least + least / 2);
    if ((*segment = weir_log_take_retired(log, next, least_reused, most)) != NULL) {
        return WEIR_OK;
    }
    if (weir_log_keep_retired(log)) {
        (void)weir_log_release(log, NULL);
    }
    if ((*segment = weir_spare_take(topic_files, brokers, least_reused, most)) != NULL) {
        return WEIR_OK;
    }
    /* In a full topic, insisting on a size would have each roll replace a file. */
    if (weir_account_file_room(&topic_files->account) < weir_segment_price(wanted, brokers) &&
        (*segment = weir_spare_take(
             topic_files, brokers, (uint32_t)weir_max(least, wanted / 16),
             (uint32_t)weir_max(atomic_load(&topic_files->segment_bytes), most))) != NULL) {
        return WEIR_OK;
    }
    uint32_t capacity = affordable_capacity(log, brokers, least, wanted);
    int code = weir_spare_make(log, brokers, capacity, segment, failed_broker, error);
    while (code == WEIR_E_NO_SPACE && (weir_spare_drop(topic_files, false) || capacity > least)) {
        capacity = (uint32_t)weir_max(least, weir_whole_blocks(capacity / 8));
        code = weir_spare_make(log, brokers, capacity, segment, failed_broker, error);
    }
    return code;
}

/* Makes such a file the active segment. If that fails on a copy, the segment needs sealing. */
static int activate(struct weir_log *log, struct weir_segment *segment, uint32_t salt,
                    struct weir_error *error)
{
    weir_assert(log->active == NULL && segment->pins == 0);
    struct weir_storage *storage = log->topic_files->storage;
    const struct weir_path old_path = weir_spare_path(log->topic_files, segment->salt);
    const bool is_named = !segment->is_released;
    uint8_t header[WEIR_SEGMENT_HEADER];
    segment->base = atomic_load(&log->end);
    segment->end = segment->base;
    segment->salt = salt;
    segment->created_ns = weir_storage_age_ns(storage);
    segment->used = WEIR_SEGMENT_HEADER;
    segment->is_known = true;
    segment->is_retired = false;
    segment->is_released = false;
    segment->needs_mending = false;
    log->active = segment;
    weir_log_push(log, segment);
    weir_index_start(log->index, segment->capacity);
    weir_segment_encode_header(log, segment, header);

    int code = WEIR_OK;
    for (uint32_t rest = segment->present; rest != 0; rest &= rest - 1) {
        const uint32_t broker = weir_bit_first(rest);
        const int directory = weir_storage_broker_fd(storage, broker);
        int result = is_named ? 0
                              : weir_sys_rename(directory, old_path.text,
                                                weir_segment_path(log, segment).text);
        if (result < 0) {
            (void)weir_file_remove(directory, old_path.text);
            log->has_directory &= ~weir_bit(broker);
        } else {
            weir_segment_unshare(log, segment, broker);
            result = weir_segment_store(log, segment, broker, header, sizeof header, 0);
        }
        if (result < 0 && code == WEIR_OK) {
            code = weir_segment_fail_over(log, segment, broker, result, "start", error);
        }
    }
    log->needs_sealing = code < 0;
    /* Only after the renames, since a sync of the directory may start at any moment. */
    weir_lock(&log->marks.lock);
    log->marks.unsynced_names |= segment->present;
    weir_marks_show(log);
    weir_unlock(&log->marks.lock);
    return code;
}

static int prepare_segment(struct weir_log *log, uint32_t salt, uint32_t least,
                           struct weir_segment **segment, uint32_t *failed_broker,
                           struct weir_error *error)
{
    const uint32_t brokers = weir_log_writing(log);
    if (brokers == 0 || weir_log_serving(log) == 0) {
        return weir_log_fail_offline(log, error);
    }
    for (uint32_t rest = brokers; rest != 0; rest &= rest - 1) {
        *failed_broker = weir_bit_first(rest);
        const int result = weir_log_make_directory(log, *failed_broker);
        if (result < 0) {
            return weir_storage_fail(log->topic_files->storage, *failed_broker, result, "make",
                                     weir_log_path(log).text, error);
        }
    }
    const struct weir_segment next = {
        .base = atomic_load(&log->end), .salt = salt, .present = brokers};
    return obtain_file(log, &next, least, segment, failed_broker, error);
}

static int start_segment(struct weir_log *log, uint32_t record_size, struct weir_error *error)
{
    int code = WEIR_OK;
    if (log->index == NULL) {
        log->index = weir_sys_allocate(sizeof *log->index);
    }
    if (log->index == NULL || !weir_log_make_slot(log)) {
        return weir_fail_memory(error);
    }
    struct weir_segment *segment = NULL;
    const uint32_t salt = weir_segment_new_salt();
    const uint32_t least = weir_segment_capacity_for(WEIR_SEGMENT_HEADER + record_size);
    while (code == WEIR_OK && segment == NULL) {
        struct weir_error cause;
        uint32_t failed_broker = 0;
        if (prepare_segment(log, salt, least, &segment, &failed_broker, &cause) < 0) {
            if (cause.code == WEIR_E_IO) {
                log->has_directory &= ~weir_bit(failed_broker);
            }
            code = weir_log_fail_over(log, failed_broker, &cause, error);
        }
    }
    if (segment == NULL) {
        return code;
    }
    code = activate(log, segment, salt, error);
    if (atomic_load(&log->topic_files->max_age_ns) != 0 && atomic_load(&log->count) == 1) {
        weir_topic_files_ask(log->topic_files, WEIR_CHORE_EXPIRE);
    }
    return code;
}

int weir_log_roll(struct weir_log *log, uint32_t record_size, struct weir_error *error)
{
    weir_assert(weir_holds(&log->lock));
    int code = weir_log_seal(log, error);
    if (code == WEIR_OK) {
        weir_storage_begin_transit(log->topic_files->storage);
        code = start_segment(log, record_size, error);
        weir_storage_end_transit(log->topic_files->storage, code == WEIR_OK);
    }
    return code;
}

void weir_log_prepare_spare(struct weir_log *log)
{
    struct weir_segment *spare = NULL;
    uint32_t failed_broker = 0;
    weir_lock(&log->lock);
    const uint32_t brokers = log->active == NULL ? 0 : weir_log_writing(log) & log->has_directory;
    const uint32_t capacity =
        brokers == 0 ? 0 : next_capacity(log, log->active->capacity - WEIR_BLOCK / 2);
    /* Until the next append, or a full disk would have spares made and dropped without end. */
    weir_log_want_spare(log, false);
    weir_unlock(&log->lock);
    weir_storage_begin_transit(log->topic_files->storage);
    if (brokers != 0 &&
        weir_spare_make(log, brokers, capacity, &spare, &failed_broker, NULL) == WEIR_OK) {
        weir_spare_put(log->topic_files, spare);
    }
    weir_storage_end_transit(log->topic_files->storage, spare != NULL);
}
