#include "log/retire.h"

#include "log/ids.h"
#include "log/marks.h"
#include "log/replicas.h"
#include "log/seek.h"
#include "log/segment.h"
#include "log/spare.h"
#include "os/file.h"

static uint64_t first_live_offset(const struct weir_log *log)
{
    return atomic_load(&log->count) > 0 ? weir_log_segment(log, 0)->base : atomic_load(&log->end);
}

static void note_retired(struct weir_log *log)
{
    const bool has_retired = log->retired != NULL;
    if (atomic_exchange(&log->has_retired, has_retired) != has_retired) {
        atomic_fetch_add(&log->topic_files->retired_logs, has_retired ? 1 : UINT32_MAX);
    }
}

void weir_log_retire_first(struct weir_log *log)
{
    weir_assert(weir_holds(&log->lock));
    struct weir_segment *segment = weir_log_segment(log, 0);
    weir_assert(segment != log->active);
    if (log->retired == NULL) {
        log->retired = segment;
    } else {
        log->last_retired->next = segment;
    }
    log->last_retired = segment;
    segment->next = NULL;
    segment->is_retired = true;
    note_retired(log);
    weir_lock(&log->marks.lock);
    log->first++;
    atomic_fetch_sub(&log->count, 1);
    atomic_store(&log->start, weir_max(atomic_load(&log->start), first_live_offset(log)));
    weir_marks_show(log);
    weir_unlock(&log->marks.lock);
    weir_log_count_segment(log, segment, -1);
    weir_log_account(log, segment);
}

/* Returns NULL if the log has no message to give up. */
static struct weir_segment *find_oldest(const struct weir_log *log)
{
    struct weir_segment *segment = atomic_load(&log->count) > 0 ? weir_log_segment(log, 0) : NULL;
    return segment != NULL && segment->end > segment->base && weir_log_serving(log) != 0 ? segment
                                                                                         : NULL;
}

/* Returns how many of its messages were not committed. */
static uint64_t retire_oldest(struct weir_log *log, struct weir_segment *segment, bool is_reused)
{
    if (segment == log->active) {
        /* It is about to be reused or deleted, so it keeps its size and needs no footer. */
        log->last_used = segment->used;
        weir_log_end_active(log);
    }
    segment->is_reserved = segment->is_reserved && is_reused;
    weir_log_retire_first(log);
    return weir_min(
        weir_less(segment->end, weir_max(segment->base, atomic_load(&log->lowest_commit))),
        weir_segment_messages(segment));
}

static bool are_all_pinned(const struct weir_log *log)
{
    uint32_t index = 0;
    while (index < atomic_load(&log->count) && weir_log_segment(log, index)->pins > 0) {
        index++;
    }
    return index == atomic_load(&log->count);
}

uint64_t weir_log_evict(struct weir_log *log, uint64_t most_end, bool may_be_active, bool is_reused)
{
    struct weir_segment *segment = find_oldest(log);
    if (segment == NULL || are_all_pinned(log)) {
        atomic_store(&log->oldest_end, 0);
        return 0;
    }
    if (segment->end > most_end || (segment == log->active && !may_be_active)) {
        weir_log_show(log);
        return 0;
    }
    return retire_oldest(log, segment, is_reused);
}

int64_t weir_log_expire(struct weir_log *log, int64_t max_age_ns, uint64_t *lost)
{
    const int64_t now_ns = weir_storage_age_ns(log->topic_files->storage);
    int64_t next_ns = WEIR_NEVER;
    weir_lock(&log->lock);
    for (struct weir_segment *segment = NULL; (segment = find_oldest(log)) != NULL;) {
        const int64_t expiry_ns =
            weir_clock_after(weir_log_last_append_in(log, segment), max_age_ns);
        if (expiry_ns > now_ns) {
            next_ns = expiry_ns;
            break;
        }
        weir_log_note_loss(log, segment->base, segment->end, WEIR_GAP_EXPIRED);
        /* Old messages should leave the disk, and not linger in a spare. */
        *lost += retire_oldest(log, segment, false);
        weir_topic_files_ask(log->topic_files, WEIR_CHORE_TIDY);
        weir_work_announce_progress(log->topic_files->storage->work);
    }
    weir_unlock(&log->lock);
    return next_ns;
}

static int rename_to_spare(struct weir_log *log, struct weir_segment *segment,
                           struct weir_error *error)
{
    struct weir_storage *storage = log->topic_files->storage;
    const struct weir_path from = weir_segment_path(log, segment);
    const struct weir_path to = weir_spare_path(log->topic_files, segment->salt);
    const uint32_t online = atomic_load(&storage->online);
    segment->generations = weir_spare_generations(storage, segment->present);
    segment->is_reserved = segment->is_reserved && (segment->present & ~online) == 0;
    for (uint32_t rest = segment->present & online; rest != 0; rest &= rest - 1) {
        const uint32_t broker = weir_bit_first(rest);
        const int directory = weir_storage_broker_fd(storage, broker);
        if (weir_sys_rename(directory, from.text, to.text) == 0) {
            continue;
        }
        segment->is_reserved = false;
        const int result = weir_file_remove(directory, from.text);
        const int code =
            result < 0 ? weir_segment_fail_over(log, segment, broker, result, "remove", error) : 0;
        if (code < 0) {
            return code;
        }
    }
    segment->is_warm = atomic_load(&log->topic_files->is_resident);
    return WEIR_OK;
}

/* Files alone would not show where the log ends, what was durable, what expired, or its ids. */
static bool needs_checkpoint(const struct weir_log *log, const struct weir_segment *segment)
{
    const bool is_last_file = atomic_load(&log->count) == 0 && segment->next == NULL;
    return is_last_file || weir_log_has_ids(log) ||
           segment->base < weir_max(log->marks.synced.offset, log->loaded_end) ||
           weir_losses_explain(&log->losses, segment->base, segment->end, 0).reason ==
               WEIR_GAP_EXPIRED;
}

/* One that goes unrecorded holds the durable offset back until a checkpoint has the new start. */
static bool may_release(struct weir_log *log, const struct weir_segment *segment)
{
    if (segment->end <= atomic_load(&log->recorded_start)) {
        return true;
    }
    weir_lock(&log->marks.lock);
    const bool may_go = !needs_checkpoint(log, segment);
    log->marks.changes += may_go;
    weir_unlock(&log->marks.lock);
    return may_go;
}

int weir_log_release(struct weir_log *log, struct weir_error *error)
{
    weir_assert(weir_holds(&log->lock));
    struct weir_storage *storage = log->topic_files->storage;
    bool has_released = false;
    int code = WEIR_OK;
    while (log->retired != NULL) {
        struct weir_segment *segment = log->retired;
        if (storage->is_read_only) {
            segment->present = 0;
        } else if (!may_release(log, segment)) {
            weir_work_expect_checkpoint(storage->work);
            code = WEIR_E_AGAIN;
            break;
        } else if ((code = rename_to_spare(log, segment, error)) < 0) {
            break;
        }
        weir_storage_begin_transit(storage);
        log->retired = segment->next;
        segment->is_released = true;
        weir_log_recycle_if_unused(log, segment);
        weir_storage_end_transit(storage, true);
        has_released = true;
    }
    note_retired(log);
    return has_released ? 1 : code;
}

int weir_log_release_superseded(struct weir_log *log, struct weir_error *error)
{
    weir_assert(weir_holds(&log->lock));
    while (log->superseded != NULL) {
        struct weir_segment *segment = log->superseded;
        int code = WEIR_OK;
        if (log->topic_files->storage->is_read_only) {
            segment->present = 0;
        } else if ((code = rename_to_spare(log, segment, error)) < 0) {
            return code;
        }
        log->superseded = segment->next;
        segment->is_released = true;
        weir_log_recycle_if_unused(log, segment);
    }
    atomic_store(&log->has_superseded, false);
    return WEIR_OK;
}

static bool is_worth_keeping(const struct weir_log *log)
{
    const struct weir_segment *segment = log->retired;
    return segment != NULL && segment->next == NULL && segment->is_reserved &&
           weir_bit_count(segment->present) == 1 && segment->present == weir_log_writing(log);
}

bool weir_log_keep_retired(struct weir_log *log)
{
    if (!is_worth_keeping(log)) {
        return false;
    }
    weir_lock(&log->marks.lock);
    if (log->retired->end > atomic_load(&log->recorded_start) &&
        needs_checkpoint(log, log->retired)) {
        weir_work_expect_checkpoint(log->topic_files->storage->work);
    }
    weir_unlock(&log->marks.lock);
    weir_log_want_spare(log, false);
    return true;
}

struct weir_segment *weir_log_take_retired(struct weir_log *log, const struct weir_segment *next,
                                           uint32_t least, uint32_t most)
{
    weir_assert(weir_holds(&log->lock));
    struct weir_segment *segment = log->retired;
    if (segment == NULL || segment->pins > 0 || !segment->is_reserved ||
        weir_bit_count(segment->present) != 1 || segment->present != next->present ||
        segment->capacity < least || segment->capacity > most || !may_release(log, segment) ||
        weir_sys_rename(
            weir_storage_broker_fd(log->topic_files->storage, weir_bit_first(segment->present)),
            weir_segment_path(log, segment).text, weir_segment_path(log, next).text) < 0) {
        return NULL;
    }
    log->retired = segment->next;
    segment->next = NULL;
    segment->is_warm = atomic_load(&log->topic_files->is_resident);
    note_retired(log);
    return segment;
}

static uint64_t first_kept(const struct weir_log *log)
{
    if (log->retired != NULL) {
        return log->retired->base;
    }
    return first_live_offset(log);
}

void weir_log_sweep(struct weir_log *log, uint32_t broker)
{
    weir_assert(weir_holds(&log->lock));
    if ((weir_log_serving(log) & weir_bit(broker)) != 0) {
        (void)weir_segment_remove_below(weir_storage_broker_fd(log->topic_files->storage, broker),
                                        weir_log_path(log).text, first_kept(log));
    }
}

void weir_log_recycle_if_unused(struct weir_log *log, struct weir_segment *segment)
{
    weir_assert(weir_holds(&log->lock));
    weir_log_account(log, segment);
    if (atomic_load(&log->oldest_end) == 0) {
        weir_log_show(log);
    }
    if (!segment->is_released || segment->pins > 0) {
        return;
    }
    if (segment->present == 0) {
        weir_spare_delete(log->topic_files, segment);
    } else {
        weir_spare_put(log->topic_files, segment);
    }
}

void weir_log_unpin(struct weir_log *log, struct weir_segment *segment)
{
    weir_assert(weir_holds(&log->lock) && segment->pins > 0);
    segment->pins--;
    if (segment->pins == 0 && (segment->is_retired || atomic_load(&log->oldest_end) == 0)) {
        weir_log_recycle_if_unused(log, segment);
        (void)weir_topic_files_set_may_retire(log->topic_files, true);
        weir_work_announce_progress(log->topic_files->storage->work);
    }
}

static void abandon(struct weir_log *log, struct weir_segment *segment)
{
    segment->present = 0;
    segment->is_retired = true;
    segment->is_released = true;
    weir_cache_forget(&log->topic_files->storage->cache, &segment->handles, UINT32_MAX, false);
    weir_log_recycle_if_unused(log, segment);
}

void weir_log_unload(struct weir_log *log)
{
    weir_lock(&log->lock);
    if (atomic_load(&log->is_moving)) {
        weir_log_end_move(log);
        /* The moves that waited for it may be of any topic. */
        weir_storage_note_change(log->topic_files->storage);
    }
    weir_log_end_active(log);
    log->is_read = false;
    log->has_directory = 0;
    weir_lock(&log->marks.lock);
    atomic_store(&log->is_loaded, false);
    const uint32_t count = atomic_exchange(&log->count, 0);
    weir_marks_show(log);
    weir_unlock(&log->marks.lock);
    for (uint32_t index = 0; index < count; index++) {
        struct weir_segment *segment = log->segments[log->first + index];
        weir_log_count_segment(log, segment, -1);
        abandon(log, segment);
    }
    while (log->retired != NULL) {
        struct weir_segment *segment = log->retired;
        log->retired = segment->next;
        abandon(log, segment);
    }
    while (log->superseded != NULL) {
        struct weir_segment *segment = log->superseded;
        log->superseded = segment->next;
        abandon(log, segment);
    }
    atomic_store(&log->has_superseded, false);
    note_retired(log);
    weir_unlock(&log->lock);
}

void weir_log_destroy(struct weir_log *log)
{
    weir_assert(atomic_load(&log->count) == 0 && log->retired == NULL);
    weir_sys_free(log->segments);
    weir_sys_free(log->index);
    weir_id_table_destroy(&log->ids.table);
    weir_mutex_destroy(&log->marks.lock);
    weir_mutex_destroy(&log->lock);
}

void weir_log_close(struct weir_log *log)
{
    weir_log_unload(log);
    weir_lock(&log->lock);
    weir_log_forget_stale(log, UINT32_MAX);
    weir_unlock(&log->lock);
}
