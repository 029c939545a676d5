#include "log/retire.h"

#include "log/roll.h"
#include "log/seek.h"
#include "log/segment.h"
#include "log/spare.h"
#include "os/file.h"

bool weir_log_oldest(struct weir_log *log, struct weir_oldest *oldest)
{
    weir_lock(&log->lock);
    struct weir_segment *segment = atomic_load(&log->count) > 0 ? weir_log_segment(log, 0) : NULL;
    const bool has_any =
        segment != NULL && segment->end > segment->base && weir_log_serving(log) != 0;
    *oldest = (struct weir_oldest){.has_retired = log->retired != NULL};
    if (log->active != NULL && weir_log_serving(log) != 0) {
        oldest->slack_bytes = log->active->capacity - log->active->used;
    }
    if (has_any) {
        weir_log_load_summary(log, segment);
        oldest->base = segment->base;
        oldest->end = segment->end;
        oldest->is_active = segment == log->active;
        oldest->last_append_ns =
            oldest->is_active ? weir_log_last_append_ns(log) : segment->last_append_ns;
        oldest->is_pinned = segment->pins > 0;
        oldest->all_are_pinned = true;
        for (uint32_t index = 0; index < atomic_load(&log->count) && oldest->all_are_pinned;
             index++) {
            oldest->all_are_pinned = weir_log_segment(log, index)->pins > 0;
        }
    }
    weir_unlock(&log->lock);
    return has_any;
}

static uint64_t first_live_offset(const struct weir_log *log)
{
    return atomic_load(&log->count) > 0 ? weir_log_segment(log, 0)->base : atomic_load(&log->end);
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
    log->first++;
    atomic_fetch_sub(&log->count, 1);
    atomic_store(&log->start, weir_max(atomic_load(&log->start), first_live_offset(log)));
    weir_log_count(log, segment->present, segment->used, segment->end - segment->base, -1);
    weir_log_account(log, segment);
}

bool weir_log_retire(struct weir_log *log, const struct weir_oldest *oldest, uint32_t reason)
{
    weir_lock(&log->lock);
    struct weir_segment *segment = atomic_load(&log->count) > 0 ? weir_log_segment(log, 0) : NULL;
    const bool is_same =
        segment != NULL && segment->base == oldest->base && segment->end == oldest->end;
    if (is_same) {
        if (segment == log->active) {
            /* It is about to be reused, so it keeps its size and needs no footer. */
            log->last_used = segment->used;
            log->active = NULL;
            log->needs_sealing = false;
        }
        if (reason == WEIR_GAP_EXPIRED) {
            /* Old messages should leave the disk, and not linger in a spare. */
            segment->is_reserved = false;
            weir_losses_note(&log->losses, segment->base, segment->end, reason);
        }
        weir_log_retire_first(log);
        weir_log_release(log);
    }
    weir_unlock(&log->lock);
    return is_same;
}

bool weir_log_seal_early(struct weir_log *log)
{
    weir_lock(&log->lock);
    const bool seals = log->active != NULL && weir_log_seal(log, NULL) == WEIR_OK;
    weir_unlock(&log->lock);
    return seals;
}

static bool rename_to_spare(struct weir_log *log, struct weir_segment *segment)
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
        if (result < 0 &&
            weir_segment_fail_over(log, segment, broker, result, "remove", NULL) < 0) {
            return false;
        }
    }
    return true;
}

/* Files alone would not show where the log ends, what was durable, or that messages expired. */
static bool needs_checkpoint(const struct weir_log *log, const struct weir_segment *segment)
{
    const bool is_last_file = atomic_load(&log->count) == 0 && segment->next == NULL;
    return is_last_file || segment->base < weir_max(log->synced.offset, log->loaded_end) ||
           weir_losses_explain(&log->losses, segment->base, segment->end, 0).reason ==
               WEIR_GAP_EXPIRED;
}

void weir_log_release(struct weir_log *log)
{
    weir_assert(weir_holds(&log->lock));
    struct weir_storage *storage = log->topic_files->storage;
    while (log->retired != NULL) {
        struct weir_segment *segment = log->retired;
        const bool is_recorded = segment->end <= log->recorded_start;
        if (storage->is_read_only) {
            segment->present = 0;
        } else if (!is_recorded && needs_checkpoint(log, segment)) {
            weir_work_ask_checkpoint(storage->work);
            return;
        } else if (!rename_to_spare(log, segment)) {
            return;
        }
        if (!is_recorded) {
            log->changes++;
        }
        log->retired = segment->next;
        segment->is_released = true;
        weir_log_recycle_if_unused(log, segment);
    }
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
    weir_lock(&log->lock);
    if ((weir_log_serving(log) & weir_bit(broker)) != 0) {
        (void)weir_segment_remove_below(weir_storage_broker_fd(log->topic_files->storage, broker),
                                        weir_log_path(log).text, first_kept(log));
    }
    weir_unlock(&log->lock);
}

void weir_log_recycle_if_unused(struct weir_log *log, struct weir_segment *segment)
{
    weir_assert(weir_holds(&log->lock));
    weir_log_account(log, segment);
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
    struct weir_storage *storage = log->topic_files->storage;
    weir_lock(&log->lock);
    weir_assert(segment->pins > 0);
    segment->pins--;
    const bool is_last = segment->pins == 0;
    if (is_last && segment->is_retired) {
        weir_log_recycle_if_unused(log, segment);
    }
    weir_unlock(&log->lock);
    if (is_last) {
        weir_work_announce_room(storage->work);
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
    atomic_store(&log->is_loaded, false);
    log->active = NULL;
    log->needs_sealing = false;
    log->has_directory = 0;
    for (; atomic_load(&log->count) > 0; atomic_fetch_sub(&log->count, 1)) {
        struct weir_segment *segment = weir_log_last_segment(log);
        weir_log_count(log, segment->present, segment->used, segment->end - segment->base, -1);
        abandon(log, segment);
    }
    while (log->retired != NULL) {
        struct weir_segment *segment = log->retired;
        log->retired = segment->next;
        abandon(log, segment);
    }
    weir_unlock(&log->lock);
}

void weir_log_destroy(struct weir_log *log)
{
    weir_log_unload(log);
    weir_sys_free(log->segments);
    weir_sys_free(log->index);
    weir_mutex_destroy(&log->lock);
}
