#include "log/sync.h"

#include "log/ids.h"
#include "log/marks.h"
#include "log/replicas.h"
#include "log/rescue.h"
#include "log/segment.h"
#include "os/file.h"
#include <sys/mman.h>

/* A checkpoint after this much bounds what an unclean open reads, and costs a slow log nothing. */
#define RECORD_EVERY_BYTES WEIR_MIB

/* One step of a sync. It is planned under the marks' lock, and carried out with none. */
struct step {
    struct weir_log *log;
    uint32_t broker;
    struct weir_point target;
    struct weir_path path;       /* of the segment; empty if it has no file to sync */
    struct weir_handle *file;    /* if the cache had it open */
    struct weir_handle *mapping; /* if the log is busy, and the cache had one */
    uint64_t base;
    bool is_last;
    bool is_empty; /* the log had no segment, and perhaps no directory */
    bool syncs_names;
    bool syncs_parents;
};

static bool takes_syncs(const struct weir_log *log, uint32_t broker)
{
    return atomic_load(&log->is_loaded) && (weir_log_writing(log) & weir_bit(broker)) != 0 &&
           atomic_load(&log->sync_failure) == 0;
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
        weir_topic_files_announce(log->topic_files);
    }
    return code;
}

static int fail_sync(const struct step *step, int result, const char *path,
                     struct weir_error *error)
{
    weir_lock(&step->log->lock);
    const int code = weir_log_fail_sync(step->log, step->broker, result, path, error);
    weir_unlock(&step->log->lock);
    return code;
}

/* No sync was made, so another try can be trusted. */
static int fail_open(const struct step *step, int result, const char *path,
                     struct weir_error *error)
{
    struct weir_error cause;
    (void)weir_storage_fail(step->log->topic_files->storage, step->broker, result, "sync", path,
                            &cause);
    weir_lock(&step->log->lock);
    const int code = weir_log_fail_over(step->log, step->broker, &cause, error);
    weir_unlock(&step->log->lock);
    return code;
}

/* The index of the last live segment that starts by `offset`, or else 0. */
static uint32_t find_by_base(const struct weir_log *log, uint64_t offset)
{
    uint32_t low = 0;
    uint32_t high = atomic_load(&log->count);
    while (high - low > 1) {
        const uint32_t middle = low + (high - low) / 2;
        *(weir_log_segment(log, middle)->base <= offset ? &low : &high) = middle;
    }
    return low;
}

static void choose_segment(struct step *step, uint64_t goal)
{
    const struct weir_log *log = step->log;
    const struct weir_copy *copy = &log->marks.copies[step->broker];
    const uint32_t index = find_by_base(log, weir_max(copy->synced.offset, copy->written_back));
    const uint32_t count = atomic_load(&log->count);
    struct weir_segment *segment = count == 0 ? NULL : weir_log_segment(log, index);
    if (segment == NULL || segment->base >= step->target.offset) {
        return;
    }
    if (index + 1 < count && weir_log_segment(log, index + 1)->base < step->target.offset) {
        step->target =
            (struct weir_point){weir_log_segment(log, index + 1)->base, segment->salt, 0};
        step->is_last = step->target.offset >= goal;
    }
    if ((segment->present & weir_bit(step->broker)) != 0) {
        step->base = segment->base;
        step->path = weir_segment_path(log, segment);
        step->file = weir_segment_find_open(log, segment, step->broker, WEIR_HANDLE_FD);
        if (atomic_load(&log->is_busy)) {
            step->mapping = weir_segment_find_open(log, segment, step->broker, WEIR_HANDLE_MAP);
        }
    }
}

static void finish(const struct step *step)
{
    struct weir_log *log = step->log;
    struct weir_marks *marks = &log->marks;
    marks->copies[step->broker].synced = step->target;
    marks->synced_parents |= step->syncs_parents ? weir_bit(step->broker) : 0;
    /* What was retired in the meantime was skipped, and is safe only once the start is. */
    const uint64_t start = atomic_load(&log->start);
    if (atomic_load(&log->recorded_start) < start && marks->synced.offset < start) {
        marks->changes++;
    }
    weir_marks_advance(log);
    if (marks->unrecorded_bytes >= RECORD_EVERY_BYTES) {
        weir_work_expect_checkpoint(log->topic_files->storage->work);
    }
}

/* Returns false if there is nothing to do on the disk. */
static bool plan(struct step *step, uint64_t goal)
{
    struct weir_log *log = step->log;
    struct weir_marks *marks = &log->marks;
    const uint32_t bit = weir_bit(step->broker);
    const uint64_t synced = marks->copies[step->broker].synced.offset;
    step->target = marks->tip;
    step->is_last = true;
    if (marks->tip.offset == synced &&
        ((marks->unsynced_names & bit) == 0 || marks->tip.position == 0)) {
        finish(step);
    }
    if (synced >= weir_min(goal, marks->tip.offset)) {
        return false;
    }
    choose_segment(step, goal);
    marks->aim = step->target.offset;
    if (step->is_last) {
        step->syncs_names = (marks->unsynced_names & bit) != 0;
        step->is_empty = atomic_load(&log->count) == 0;
        step->syncs_parents =
            step->syncs_names && (marks->synced_parents & bit) == 0 && !step->is_empty;
        marks->unsynced_names &= ~bit;
    }
    return true;
}

static int sync_timed(const struct step *step, int fd, bool is_directory)
{
    const int64_t start_ns = weir_clock_now_ns();
    const int result = is_directory ? weir_directory_sync(fd, "") : weir_sys_sync_file(fd);
    weir_broker_count_sync(&step->log->topic_files->storage->brokers[step->broker],
                           weir_clock_now_ns() - start_ns);
    return result;
}

/* The segment's file is not where it was. That is as it should be if it has been retired. */
static int keep_file(const struct step *step)
{
    struct weir_log *log = step->log;
    int result = 0;
    if (atomic_load(&log->start) > step->base) {
        return 0;
    }
    weir_lock(&log->lock);
    const uint32_t index = weir_log_find(log, step->base);
    struct weir_segment *segment =
        index < atomic_load(&log->count) ? weir_log_segment(log, index) : NULL;
    if (segment != NULL && segment->base == step->base &&
        (segment->present & weir_bit(step->broker)) != 0) {
        result = weir_log_keep_file(log, segment, step->broker);
    }
    weir_unlock(&log->lock);
    return result;
}

/*
 * Writing back would protect each mapped page by itself, and interrupt every core for each. This
 * drops them all at once, and loses nothing: they come back from the file's cache when touched.
 */
static void drop_pages(const struct step *step)
{
    if (step->mapping != NULL) {
        (void)weir_sys_advise(step->mapping->map, step->mapping->size, MADV_DONTNEED);
        weir_cache_release(&step->log->topic_files->storage->cache, step->mapping);
    }
}

static int sync_segment(const struct step *step, struct weir_error *error)
{
    struct weir_storage *storage = step->log->topic_files->storage;
    const char *path = step->path.text;
    struct stat status;
    drop_pages(step);
    int result = step->file != NULL ? step->file->fd
                                    : weir_storage_open_file(storage, step->broker, path, O_RDWR);
    if (result >= 0) {
        const int fd = result;
        result = sync_timed(step, fd, false);
        if (step->file == NULL) {
            weir_sys_close(fd);
        }
        weir_cache_release(&storage->cache, step->file);
        if (result < 0) {
            return fail_sync(step, result, path, error);
        }
        result = weir_sys_stat(weir_storage_broker_fd(storage, step->broker), path, &status);
    }
    result = result == -ENOENT ? keep_file(step) : result;
    return result < 0 ? fail_open(step, result, path, error) : WEIR_OK;
}

static int sync_directory(const struct step *step, const char *path, struct weir_error *error)
{
    const int fd = weir_storage_open_file(step->log->topic_files->storage, step->broker, path,
                                          O_RDONLY | O_DIRECTORY);
    if (fd == -ENOENT && step->is_empty) {
        return WEIR_OK;
    }
    if (fd < 0) {
        return fail_open(step, fd, path, error);
    }
    const int result = sync_timed(step, fd, true);
    weir_sys_close(fd);
    return result < 0 ? fail_sync(step, result, path, error) : WEIR_OK;
}

static int carry_out(const struct step *step, struct weir_error *error)
{
    const struct weir_path path = weir_log_path(step->log);
    const char *const directories[] = {path.text, step->log->topic_files->directory_name, "."};
    const size_t count = step->syncs_parents ? 3 : step->syncs_names;
    int code = step->path.text[0] == '\0' ? WEIR_OK : sync_segment(step, error);
    for (size_t at = 0; at < count && code == WEIR_OK && takes_syncs(step->log, step->broker);
         at++) {
        code = sync_directory(step, directories[at], error);
    }
    return code;
}

int weir_log_sync(struct weir_log *log, uint32_t broker, uint64_t goal, struct weir_error *error)
{
    struct weir_marks *marks = &log->marks;
    struct step step = {.log = log, .broker = broker};
    weir_lock(&marks->lock);
    const bool has_work = takes_syncs(log, broker) && plan(&step, goal);
    marks->syncing |= has_work ? weir_bit(broker) : 0;
    weir_unlock(&marks->lock);
    if (!has_work) {
        return WEIR_OK;
    }
    const int code = carry_out(&step, error);
    weir_lock(&marks->lock);
    marks->syncing &= ~weir_bit(broker);
    if ((weir_log_writing(log) & weir_bit(broker)) == 0) {
        /* The copy was dropped meanwhile, and its wiping may have been put off. */
        weir_storage_ask_maintenance(log->topic_files->storage, weir_bit(broker));
    }
    if (code < 0 || !takes_syncs(log, broker)) {
        marks->unsynced_names |= step.syncs_names ? weir_bit(broker) : 0;
        weir_marks_make_dirty(log, takes_syncs(log, broker) ? weir_bit(broker) : 0);
    } else if (step.is_last) {
        finish(&step);
    } else {
        marks->copies[broker].written_back = step.target.offset;
    }
    weir_unlock(&marks->lock);
    return code < 0 ? code : !step.is_last;
}

bool weir_log_is_syncing(struct weir_log *log, uint32_t broker)
{
    weir_lock(&log->marks.lock);
    const bool is_syncing = (log->marks.syncing & weir_bit(broker)) != 0;
    weir_unlock(&log->marks.lock);
    return is_syncing;
}

uint64_t weir_log_begin_sync(struct weir_log *log, uint32_t broker, enum weir_sync_list list)
{
    struct weir_marks *marks = &log->marks;
    weir_lock(&marks->lock);
    *(list == WEIR_SYNC_AWAITED ? &marks->awaited : &marks->dirty) &= ~weir_bit(broker);
    /* The bytes are counted once for all copies, by the lowest broker. */
    if (broker == weir_bit_first(weir_log_writing(log) | weir_bit(broker)) &&
        marks->unsynced_bytes > 0) {
        atomic_store(&log->is_busy, weir_marks_is_flooded(log));
        marks->unrecorded_bytes += marks->unsynced_bytes;
        marks->unsynced_bytes = 0;
        (void)weir_marks_last_append_ns(log);
    }
    const uint64_t goal = list == WEIR_SYNC_AWAITED ? atomic_load(&log->wanted) : marks->tip.offset;
    weir_unlock(&marks->lock);
    return goal;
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
    uint32_t behind = 0;
    if (atomic_load(&log->durable) >= offset) {
        return WEIR_OK;
    }
    weir_lock(&log->marks.lock);
    /* Also when it cannot be served now: a flush waits for this once the broker is back. */
    atomic_store(&log->wanted, weir_max(atomic_load(&log->wanted), offset));
    for (uint32_t rest = weir_log_writing(log); rest != 0; rest &= rest - 1) {
        const uint32_t broker = weir_bit_first(rest);
        behind |= log->marks.copies[broker].synced.offset < offset ? weir_bit(broker) : 0;
    }
    weir_marks_make_awaited(log, behind);
    weir_unlock(&log->marks.lock);
    if (atomic_load(&log->durable) >= offset) {
        return WEIR_OK;
    }
    if (atomic_load(&log->sync_failure) != 0) {
        return weir_log_check_syncs(log, error);
    }
    return weir_log_serving(log) == 0 ? weir_log_fail_offline(log, error) : WEIR_E_AGAIN;
}

void weir_log_count_wait(struct weir_log *log)
{
    atomic_fetch_add(&log->waits, 1);
}

void weir_log_take_checkpoint(struct weir_log *log, struct weir_log_checkpoint *checkpoint,
                              struct weir_pending_checkpoint *pending_checkpoint)
{
    struct weir_marks *marks = &log->marks;
    weir_lock(&marks->lock);
    *checkpoint = (struct weir_log_checkpoint){
        .start = atomic_load(&log->start), .synced = marks->synced, .losses = log->losses};
    /* An age is only good for the end that it was taken at, and loading ties it to `synced`. */
    checkpoint->last_append_ns =
        atomic_load(&log->is_loaded) ? weir_marks_last_append_ns(log) : marks->last_append_ns;
    *pending_checkpoint = (struct weir_pending_checkpoint){
        checkpoint->start,
        marks->synced.offset,
        atomic_load(&log->needed_from),
        marks->changes,
        atomic_load(&log->joined),
        weir_ids_count_below(log, weir_max(checkpoint->start, marks->synced.offset))};
    marks->unrecorded_bytes = 0;
    weir_unlock(&marks->lock);
}

void weir_log_confirm_checkpoint(struct weir_log *log,
                                 const struct weir_pending_checkpoint *pending_checkpoint)
{
    weir_lock(&log->marks.lock);
    atomic_store(&log->recorded_start, pending_checkpoint->start);
    log->marks.recorded_changes = pending_checkpoint->changes;
    if ((atomic_load(&log->missing) | pending_checkpoint->joined) != 0 &&
        (int32_t)(pending_checkpoint->changes - log->marks.last_drop) >= 0) {
        atomic_store(&log->missing, 0);
        atomic_fetch_and(&log->joined, ~pending_checkpoint->joined);
    }
    log->ids.saved = pending_checkpoint->id_count;
    log->marks.recorded_end = pending_checkpoint->synced;
    log->marks.recorded_need = pending_checkpoint->needed_from;
    if (log->marks.awaited_record != 0 && log->marks.awaited_record <= pending_checkpoint->synced) {
        log->marks.awaited_record = 0;
        weir_topic_files_ask(log->topic_files, WEIR_CHORE_REWRITE);
    }
    weir_marks_set_durable(log, pending_checkpoint->synced);
    weir_marks_advance(log);
    weir_unlock(&log->marks.lock);
}
