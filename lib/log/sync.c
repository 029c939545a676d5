#include "log/sync.h"

#include "log/append.h"
#include "log/rescue.h"
#include "log/retire.h"
#include "log/segment.h"
#include "os/clock.h"
#include "os/file.h"

/* A checkpoint after this much bounds what an unclean open reads, and costs a slow log nothing. */
#define RECORD_EVERY_BYTES WEIR_MIB

static bool takes_appends(const struct weir_log *log, uint32_t broker)
{
    return atomic_load(&log->is_loaded) && (weir_log_writing(log) & weir_bit(broker)) != 0;
}

/* Locked, but lets go meanwhile. */
static int sync_timed(struct weir_log *log, uint32_t broker, int fd, bool is_directory)
{
    weir_assert(weir_holds(&log->lock));
    weir_unlock(&log->lock);
    const int64_t start_ns = weir_clock_now_ns();
    const int result = is_directory ? weir_directory_sync(fd, "") : weir_sys_sync_file(fd);
    weir_broker_count_sync(&log->topic_files->storage->brokers[broker],
                           weir_clock_now_ns() - start_ns);
    weir_lock(&log->lock);
    return result;
}

int weir_log_fail_sync(struct weir_log *log, uint32_t broker, int result, const char *path,
                       struct weir_error *error)
{
    weir_assert(weir_holds(&log->lock));
    struct weir_error cause;
    (void)weir_storage_fail(log->topic_files->storage, broker, result, "sync", path, &cause);
    cause.code = WEIR_E_IO;
    const int code = weir_log_fail_over(log, broker, &cause, error);
    if (code < 0) {
        atomic_store(&log->sync_failure, result);
    }
    return code;
}

/* No sync was made, so another try can be trusted. */
static int fail_open(struct weir_log *log, uint32_t broker, int result, const char *path,
                     struct weir_error *error)
{
    struct weir_error cause;
    (void)weir_storage_fail(log->topic_files->storage, broker, result, "sync", path, &cause);
    return weir_log_fail_over(log, broker, &cause, error);
}

/* The segment that had `base` may have been retired while the lock was let go. */
static int keep_file(struct weir_log *log, uint64_t base, uint32_t broker)
{
    const uint32_t index = weir_log_find(log, base);
    if (index == atomic_load(&log->count)) {
        return 0;
    }
    struct weir_segment *segment = weir_log_segment(log, index);
    if (segment->base != base || (segment->present & weir_bit(broker)) == 0) {
        return 0;
    }
    return weir_log_keep_file(log, segment, broker);
}

static int sync_segments(struct weir_log *log, uint32_t broker, uint64_t target,
                         const struct weir_pace *pace, struct weir_error *error)
{
    for (uint64_t next = log->synced_on[broker].offset;
         next < target && takes_appends(log, broker);) {
        const uint32_t index = weir_log_find(log, next);
        if (index == atomic_load(&log->count) || weir_log_segment(log, index)->base >= target) {
            break;
        }
        struct weir_segment *segment = weir_log_segment(log, index);
        struct weir_handle *file = NULL;
        next = segment->end;
        if ((segment->present & weir_bit(broker)) == 0) {
            continue;
        }
        const struct weir_path path = weir_segment_path(log, segment);
        const uint64_t base = segment->base;
        const uint32_t bytes = segment->used;
        const int64_t start_ns = weir_clock_now_ns();
        int result = weir_segment_open(log, segment, broker, &file);
        if (result < 0) {
            return fail_open(log, broker, result, path.text, error);
        }
        result = sync_timed(log, broker, file->fd, false);
        weir_cache_release(&log->topic_files->storage->cache, file);
        if (result < 0) {
            return weir_log_fail_sync(log, broker, result, path.text, error);
        }
        result = keep_file(log, base, broker);
        if (result < 0) {
            return fail_open(log, broker, result, path.text, error);
        }
        if (pace != NULL && next < target) {
            weir_unlock(&log->lock);
            pace->rest(pace->context, bytes, weir_clock_now_ns() - start_ns);
            weir_lock(&log->lock);
        }
    }
    return WEIR_OK;
}

static int sync_directory(struct weir_log *log, uint32_t broker, const char *path,
                          struct weir_error *error)
{
    const int fd =
        weir_storage_open_file(log->topic_files->storage, broker, path, O_RDONLY | O_DIRECTORY);
    if (fd == -ENOENT && atomic_load(&log->count) == 0) {
        return WEIR_OK;
    }
    if (fd < 0) {
        return fail_open(log, broker, fd, path, error);
    }
    const int result = sync_timed(log, broker, fd, true);
    weir_sys_close(fd);
    return result < 0 ? weir_log_fail_sync(log, broker, result, path, error) : WEIR_OK;
}

static int sync_names(struct weir_log *log, uint32_t broker, struct weir_error *error)
{
    const bool syncs_parents =
        (log->parent_synced & weir_bit(broker)) == 0 && atomic_load(&log->count) > 0;
    int code = sync_directory(log, broker, weir_log_path(log).text, error);
    if (code == WEIR_OK && syncs_parents) {
        code = sync_directory(log, broker, log->topic_files->directory_name, error);
    }
    if (code == WEIR_OK && syncs_parents) {
        code = sync_directory(log, broker, ".", error);
    }
    if (code == WEIR_OK && syncs_parents && takes_appends(log, broker)) {
        log->parent_synced |= weir_bit(broker);
    }
    return code;
}

static void finish_sync(struct weir_log *log, uint32_t broker, struct weir_point target)
{
    log->synced_on[broker] = target;
    /* What was retired in the meantime was skipped, and is safe only once the start is. */
    const uint64_t start = atomic_load(&log->start);
    if (log->recorded_start < start && log->synced.offset < start) {
        log->changes++;
    }
    weir_log_advance(log);
    if (log->unrecorded_bytes >= RECORD_EVERY_BYTES) {
        weir_work_ask_checkpoint(log->topic_files->storage->work);
    }
}

static int sync_locked(struct weir_log *log, uint32_t broker, const struct weir_pace *pace,
                       struct weir_error *error)
{
    weir_assert(weir_holds(&log->lock));
    const struct weir_point target = weir_log_point(log);
    const bool needs_names = (log->directory_sync_pending & weir_bit(broker)) != 0;
    if (target.offset == log->synced_on[broker].offset) {
        if (!needs_names || target.position == 0) {
            finish_sync(log, broker, target);
        }
        return WEIR_OK;
    }
    /* The bytes are counted once for all copies, by the lowest broker. */
    if (broker == weir_bit_first(weir_log_writing(log) | weir_bit(broker))) {
        log->was_busy = weir_log_is_flooded(log);
        log->unrecorded_bytes += log->unsynced_bytes;
        log->unsynced_bytes = 0;
    }
    (void)weir_log_last_append_ns(log);
    log->directory_sync_pending &= ~weir_bit(broker);
    int code = sync_segments(log, broker, target.offset, pace, error);
    if (code == WEIR_OK && needs_names && takes_appends(log, broker)) {
        code = sync_names(log, broker, error);
    }
    if (code == WEIR_OK && takes_appends(log, broker)) {
        finish_sync(log, broker, target);
    } else if (needs_names) {
        log->directory_sync_pending |= weir_bit(broker);
    }
    return code;
}

int weir_log_sync(struct weir_log *log, uint32_t broker, const struct weir_pace *pace,
                  struct weir_error *error)
{
    int code = WEIR_OK;
    weir_lock(&log->lock);
    weir_log_drop_offline(log);
    if (takes_appends(log, broker) && atomic_load(&log->sync_failure) == 0) {
        code = sync_locked(log, broker, pace, error);
    }
    weir_unlock(&log->lock);
    return code;
}

int weir_log_check_syncs(const struct weir_log *log, struct weir_error *error)
{
    const int result = atomic_load(&log->sync_failure);
    if (result == 0) {
        return WEIR_OK;
    }
    return weir_fail_system(error, result,
                            "nothing more in %s can become durable, since a sync failed",
                            weir_log_path(log).text);
}

int weir_log_request_sync(struct weir_log *log, uint64_t offset, struct weir_error *error)
{
    struct weir_storage *storage = log->topic_files->storage;
    if (atomic_load(&log->durable) >= offset) {
        return WEIR_OK;
    }
    /* Also when it cannot be served now: a flush waits for this once the broker is back. */
    uint64_t wanted = atomic_load(&log->wanted);
    while (wanted < offset && !atomic_compare_exchange_weak(&log->wanted, &wanted, offset)) {
    }
    if (atomic_load(&log->sync_failure) != 0) {
        return weir_log_check_syncs(log, error);
    }
    if (weir_log_serving(log) == 0) {
        return weir_log_fail_offline(log, error);
    }
    for (uint32_t rest = weir_log_writing(log); rest != 0; rest &= rest - 1) {
        const uint32_t broker = weir_bit_first(rest);
        if (weir_broker_demand_sync(&storage->brokers[broker], wanted < offset)) {
            weir_work_wake(storage->work, WEIR_SLOT_BROKERS + broker);
        }
    }
    return WEIR_E_AGAIN;
}

void weir_log_take_checkpoint(struct weir_log *log, struct weir_log_checkpoint *checkpoint,
                              struct weir_pending_checkpoint *pending_checkpoint)
{
    weir_assert(weir_holds(&log->lock));
    *checkpoint = (struct weir_log_checkpoint){
        .start = atomic_load(&log->start), .synced = log->synced, .losses = log->losses};
    /* An age is only good for the end that it was taken at, and loading ties it to `synced`. */
    checkpoint->last_append_ns =
        atomic_load(&log->is_loaded) ? weir_log_last_append_ns(log) : log->last_append_ns;
    *pending_checkpoint = (struct weir_pending_checkpoint){atomic_load(&log->start),
                                                           log->synced.offset, log->changes};
    log->unrecorded_bytes = 0;
}

void weir_log_confirm_checkpoint(struct weir_log *log,
                                 const struct weir_pending_checkpoint *pending_checkpoint)
{
    weir_lock(&log->lock);
    log->recorded_start = pending_checkpoint->start;
    log->recorded_changes = pending_checkpoint->changes;
    atomic_store(&log->durable, weir_max(atomic_load(&log->durable), pending_checkpoint->synced));
    weir_log_release(log);
    weir_log_advance(log);
    weir_unlock(&log->lock);
}
