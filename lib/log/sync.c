#include "log/sync.h"

#include "log/append.h"
#include "log/rescue.h"
#include "log/retire.h"
#include "log/segment.h"
#include "os/clock.h"
#include "os/file.h"

/* A checkpoint after this much bounds what an unclean open reads, and costs a slow log nothing. */
#define RECORD_EVERY_BYTES WEIR_MIB

static bool is_copy(const struct weir_log *log, uint32_t volume)
{
    return log->is_loaded && (weir_log_writing(log) & weir_bit(volume)) != 0;
}

/* Lets go of the lock meanwhile. */
static int sync_timed(struct weir_log *log, uint32_t volume, int fd, bool is_directory)
{
    weir_unlock(&log->lock);
    const int64_t start_ns = weir_clock_now_ns();
    const int result = is_directory ? weir_directory_sync(fd, "") : weir_sys_sync_file(fd);
    weir_broker_count_sync(&log->shelf->site->brokers[volume], weir_clock_now_ns() - start_ns);
    weir_lock(&log->lock);
    return result;
}

int weir_log_fail_sync(struct weir_log *log, uint32_t volume, int result, const char *path,
                       struct weir_error *error)
{
    struct weir_error cause;
    (void)weir_site_fail(log->shelf->site, volume, result, "sync", path, &cause);
    cause.code = WEIR_E_IO;
    const int code = weir_log_blame(log, volume, &cause, error);
    if (code < 0) {
        log->sync_failure = result;
    }
    return code;
}

/* No sync was made, so another try can be trusted. */
static int fail_open(struct weir_log *log, uint32_t volume, int result, const char *path,
                     struct weir_error *error)
{
    struct weir_error cause;
    (void)weir_site_fail(log->shelf->site, volume, result, "sync", path, &cause);
    return weir_log_blame(log, volume, &cause, error);
}

/* The segment that had `base` may have been retired while the lock was let go. */
static int keep_file(struct weir_log *log, uint64_t base, uint32_t volume)
{
    const uint32_t index = weir_log_find(log, base);
    struct weir_segment *segment = index < log->count ? weir_log_segment(log, index) : NULL;
    return segment != NULL && segment->base == base && (segment->present & weir_bit(volume)) != 0
               ? weir_log_keep_file(log, segment, volume)
               : 0;
}

static int sync_segments(struct weir_log *log, uint32_t volume, uint64_t target,
                         const struct weir_pace *pace, struct weir_error *error)
{
    for (uint64_t next = log->synced_on[volume].offset; next < target && is_copy(log, volume);) {
        const uint32_t index = weir_log_find(log, next);
        if (index == log->count || weir_log_segment(log, index)->base >= target) {
            break;
        }
        struct weir_segment *segment = weir_log_segment(log, index);
        struct weir_handle *file = NULL;
        next = segment->end;
        if ((segment->present & weir_bit(volume)) == 0) {
            continue;
        }
        const struct weir_path path = weir_segment_path(log, segment);
        const uint64_t base = segment->base;
        const uint32_t bytes = segment->used;
        const int64_t start_ns = weir_clock_now_ns();
        int result = weir_segment_open(log, segment, volume, &file);
        if (result < 0) {
            return fail_open(log, volume, result, path.text, error);
        }
        result = sync_timed(log, volume, file->fd, false);
        weir_cache_release(&log->shelf->site->cache, file);
        if (result < 0) {
            return weir_log_fail_sync(log, volume, result, path.text, error);
        }
        if ((result = keep_file(log, base, volume)) < 0) {
            return fail_open(log, volume, result, path.text, error);
        }
        if (pace != NULL && next < target) {
            weir_unlock(&log->lock);
            pace->rest(pace->context, bytes, weir_clock_now_ns() - start_ns);
            weir_lock(&log->lock);
        }
    }
    return WEIR_OK;
}

static int sync_directory(struct weir_log *log, uint32_t volume, const char *path,
                          struct weir_error *error)
{
    const int fd = weir_volume_open(log->shelf->site, volume, path, O_RDONLY | O_DIRECTORY);
    if (fd < 0) {
        return fd == -ENOENT && log->count == 0 ? WEIR_OK : fail_open(log, volume, fd, path, error);
    }
    const int result = sync_timed(log, volume, fd, true);
    weir_sys_close(fd);
    return result < 0 ? weir_log_fail_sync(log, volume, result, path, error) : WEIR_OK;
}

static int sync_names(struct weir_log *log, uint32_t volume, struct weir_error *error)
{
    const bool anchors = (log->anchored & weir_bit(volume)) == 0 && log->count > 0;
    int code = sync_directory(log, volume, weir_log_path(log).text, error);
    if (code == WEIR_OK && anchors) {
        code = sync_directory(log, volume, log->shelf->folder, error);
    }
    if (code == WEIR_OK && anchors) {
        code = sync_directory(log, volume, ".", error);
    }
    if (code == WEIR_OK && anchors && is_copy(log, volume)) {
        log->anchored |= weir_bit(volume);
    }
    return code;
}

static void finish_sync(struct weir_log *log, uint32_t volume, struct weir_point target)
{
    log->synced_on[volume] = target;
    /* What was retired in the meantime was skipped, and is safe only once the start is. */
    if (log->recorded_start < log->start && log->synced.offset < log->start) {
        log->changes++;
    }
    weir_log_advance(log);
    if (log->unrecorded_bytes >= RECORD_EVERY_BYTES) {
        weir_work_ask_checkpoint(log->shelf->site->work);
    }
}

static int sync_locked(struct weir_log *log, uint32_t volume, const struct weir_pace *pace,
                       struct weir_error *error)
{
    const struct weir_point target = weir_log_point(log);
    const bool needs_names = (log->unnamed & weir_bit(volume)) != 0;
    if (target.offset == log->synced_on[volume].offset) {
        if (!needs_names || target.position == 0) {
            finish_sync(log, volume, target);
        }
        return WEIR_OK;
    }
    if (volume == weir_bit_first(weir_log_writing(log) | weir_bit(volume))) {
        log->was_busy = weir_log_is_flooded(log);
        log->unrecorded_bytes += log->unsynced_bytes;
        log->unsynced_bytes = 0;
    }
    (void)weir_log_touched(log);
    log->unnamed &= ~weir_bit(volume);
    int code = sync_segments(log, volume, target.offset, pace, error);
    if (code == WEIR_OK && needs_names && is_copy(log, volume)) {
        code = sync_names(log, volume, error);
    }
    if (code == WEIR_OK && is_copy(log, volume)) {
        finish_sync(log, volume, target);
    } else if (needs_names) {
        log->unnamed |= weir_bit(volume);
    }
    return code;
}

int weir_log_sync(struct weir_log *log, uint32_t volume, const struct weir_pace *pace,
                  struct weir_error *error)
{
    int code = WEIR_OK;
    weir_lock(&log->lock);
    weir_log_drop_offline(log);
    if (is_copy(log, volume) && log->sync_failure == 0) {
        code = sync_locked(log, volume, pace, error);
    }
    weir_unlock(&log->lock);
    return code;
}

int weir_log_check_syncs(const struct weir_log *log, struct weir_error *error)
{
    const int result = log->sync_failure;
    return result == 0
               ? WEIR_OK
               : weir_fail_system(error, result,
                                  "nothing more in %s can become durable, since a sync failed",
                                  weir_log_path(log).text);
}

int weir_log_demand(struct weir_log *log, uint64_t offset, struct weir_error *error)
{
    struct weir_site *site = log->shelf->site;
    if (log->durable >= offset) {
        return WEIR_OK;
    }
    /* Also when it cannot be served now: a flush waits for this once the broker is back. */
    uint64_t wanted = log->wanted;
    while (wanted < offset && !atomic_compare_exchange_weak(&log->wanted, &wanted, offset)) {
    }
    if (log->sync_failure != 0) {
        return weir_log_check_syncs(log, error);
    }
    if (weir_log_serving(log) == 0) {
        return weir_log_fail_offline(log, error);
    }
    for (uint32_t rest = weir_log_writing(log); rest != 0; rest &= rest - 1) {
        const uint32_t volume = weir_bit_first(rest);
        if (weir_broker_demand_sync(&site->brokers[volume], wanted < offset)) {
            weir_work_wake(site->work, WEIR_SLOT_KEEPERS + volume);
        }
    }
    return WEIR_E_AGAIN;
}

void weir_log_mark(struct weir_log *log, struct weir_mark *mark, struct weir_pledge *pledge)
{
    *mark = (struct weir_mark){.start = log->start, .synced = log->synced, .losses = log->losses};
    /* An age is only good for the end that it was taken at, and loading ties it to `synced`. */
    mark->touched_ns = log->is_loaded ? weir_log_touched(log) : log->touched_ns;
    *pledge = (struct weir_pledge){log->start, log->synced.offset, log->changes};
    log->unrecorded_bytes = 0;
}

void weir_log_recorded(struct weir_log *log, const struct weir_pledge *pledge)
{
    weir_lock(&log->lock);
    log->recorded_start = pledge->start;
    log->recorded_changes = pledge->changes;
    log->durable = weir_max(log->durable, pledge->synced);
    weir_log_release(log);
    weir_log_advance(log);
    weir_unlock(&log->lock);
}
