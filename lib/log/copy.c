#include "log/copy.h"

#include "log/listing.h"
#include "log/marks.h"
#include "log/replicas.h"
#include "log/retire.h"
#include "log/roll.h"
#include "log/segment.h"
#include "log/sync.h"
#include "log/walk.h"
#include "os/file.h"

int weir_log_wipe(struct weir_log *log, uint32_t broker, struct weir_error *error)
{
    struct weir_storage *storage = log->topic_files->storage;
    const int directory = weir_storage_broker_fd(storage, broker);
    const struct weir_path path = weir_log_path(log);
    int result = weir_segment_remove_below(directory, path.text, UINT64_MAX);
    if (result == 0) {
        /* Or a power cut could bring stale files back into a copy that counts. */
        result = weir_directory_sync(directory, path.text);
    }
    if (result == 0) {
        result = weir_directory_remove(directory, path.text);
    }
    if (result == 0) {
        result = weir_directory_sync(directory, log->topic_files->directory_name);
    }
    if (result < 0 && result != -ENOENT) {
        return weir_storage_fail(storage, broker, result, "remove", path.text, error);
    }
    weir_lock(&log->lock);
    weir_log_forget_stale(log, weir_bit(broker));
    weir_unlock(&log->lock);
    return WEIR_OK;
}

int weir_log_start_copy(struct weir_log *log, uint32_t broker, struct weir_error *error)
{
    weir_lock(&log->lock);
    const int code =
        weir_log_serving(log) == 0 ? weir_log_fail_offline(log, error) : weir_log_seal(log, error);
    if (code == WEIR_OK) {
        log->has_directory &= ~weir_bit(broker);
        weir_lock(&log->marks.lock);
        log->marks.synced_parents &= ~weir_bit(broker);
        log->marks.copies[broker].synced = log->marks.tip;
        log->marks.copies[broker].written_back = 0;
        log->marks.copies[broker].whole_from = UINT64_MAX;
        atomic_fetch_or(&log->filling, weir_bit(broker));
        weir_unlock(&log->marks.lock);
        atomic_fetch_or(&log->repairing, weir_bit(broker));
    }
    weir_unlock(&log->lock);
    return code;
}

/* A file has gone from under the log, and is to be copied again. */
static void lose_file(struct weir_log *log, struct weir_segment *segment, uint32_t broker)
{
    if ((weir_log_serving(log) & ~weir_bit(broker)) == 0) {
        return;
    }
    if (segment == log->active) {
        weir_log_drop_copies(log, weir_bit(broker));
    } else {
        weir_log_drop_files(log, segment, weir_bit(broker));
        weir_log_ask_repair(log, weir_bit(broker));
    }
}

static int mend_records(struct weir_walk *walk)
{
    int result = 0;
    while ((result = weir_walk_next(walk)) > 0) {
        result = weir_walk_mend(walk);
        if (result != 0) {
            break;
        }
    }
    return result;
}

static int mend_copy(struct weir_log *log, struct weir_segment *segment, uint32_t broker,
                     struct weir_error *error)
{
    struct weir_walk walk;
    int synced = 0;
    int result =
        weir_walk_start(&walk, log, segment, UINT32_MAX, weir_bit(broker), WEIR_FIRST_RECORD);
    if (result == 0 && (walk.copy_count == 0 || weir_walk_file(&walk)->broker != broker)) {
        weir_walk_end(&walk);
        lose_file(log, segment, broker);
        return WEIR_OK;
    }
    if (result == 0) {
        weir_unlock(&log->lock);
        result = mend_records(&walk);
        /* Even with nothing to write: another thread, or an earlier try, may not have synced. */
        if (result == 0 && walk.copy_count > 1) {
            synced = weir_sys_sync_file(weir_walk_file(&walk)->fd);
        }
        weir_walk_end(&walk);
        weir_lock(&log->lock);
    }
    if (synced < 0) {
        return weir_log_fail_sync(log, broker, synced, weir_segment_path(log, segment).text, error);
    }
    if (result < 0) {
        return weir_segment_fail_over(log, segment, walk.failed_broker, result, "mend", error);
    }
    return WEIR_OK;
}

int weir_log_mend(struct weir_log *log, struct weir_segment *segment, struct weir_error *error)
{
    weir_assert(weir_holds(&log->lock));
    weir_assert(segment->pins > 0);
    int code = WEIR_OK;
    /* Set throughout, or the copy that has the sound records could be dropped meanwhile. */
    segment->needs_mending = true;
    for (uint32_t broker = 0; broker < WEIR_MAX_BROKERS && code == WEIR_OK; broker++) {
        if ((weir_segment_intact_copies(segment) & weir_log_online(log) & weir_bit(broker)) != 0) {
            code = mend_copy(log, segment, broker, error);
        }
    }
    segment->needs_mending = code < 0;
    atomic_fetch_or(&log->repairing, code < 0 ? segment->present : 0);
    return code;
}

/* Locked, but lets go meanwhile. */
static int copy_file(struct weir_log *log, struct weir_segment *segment, uint32_t source_broker,
                     const char *path, uint32_t *failed_broker)
{
    weir_assert(weir_holds(&log->lock));
    struct weir_storage *storage = log->topic_files->storage;
    const uint32_t broker = *failed_broker;
    const uint32_t capacity = segment->capacity;
    struct weir_handle *source = NULL;
    int result = weir_segment_open(log, segment, source_broker, &source);
    if (result < 0) {
        *failed_broker = source_broker;
        return result;
    }
    result = weir_log_make_directory(log, broker);
    weir_unlock(&log->lock);
    if (result >= 0) {
        result = weir_storage_open_file(storage, broker, path, O_RDWR | O_CREAT | O_EXCL);
    }
    if (result >= 0) {
        const int fd = result;
        result = weir_copy_bytes(source, fd, capacity, failed_broker);
        weir_sys_close(fd);
    }
    weir_cache_release(&storage->cache, source);
    weir_lock(&log->lock);
    return result;
}

/* Locked, but lets go meanwhile. */
static int sync_names(struct weir_log *log, uint32_t broker, struct weir_error *error)
{
    weir_assert(weir_holds(&log->lock));
    struct weir_storage *storage = log->topic_files->storage;
    const struct weir_path path = weir_log_path(log);
    const char *const paths[] = {path.text, log->topic_files->directory_name, "."};
    int result = weir_log_make_directory(log, broker);
    weir_unlock(&log->lock);
    for (size_t at = 0; at < sizeof paths / sizeof *paths && result == 0; at++) {
        result = weir_directory_sync(weir_storage_broker_fd(storage, broker), paths[at]);
    }
    weir_lock(&log->lock);
    if (result == 0) {
        return WEIR_OK;
    }
    struct weir_error cause;
    (void)weir_storage_fail(storage, broker, result, "sync", path.text, &cause);
    return weir_log_fail_over(log, broker, &cause, error);
}

/* A current copy's new file does not count as intact until its name is durable. */
static int adopt_copied_file(struct weir_log *log, struct weir_segment *segment, uint32_t broker,
                             struct weir_error *error)
{
    const uint32_t bit = weir_bit(broker);
    weir_cache_forget(&log->topic_files->storage->cache, &segment->handles, bit, false);
    weir_log_count_segment(log, segment, -1);
    /* If the source is damaged, a third copy may have what it lacks. */
    segment->needs_mending = weir_bit_count(segment->present & ~bit) > 1;
    weir_lock(&log->marks.lock);
    segment->present |= bit;
    log->marks.unsynced_names |= bit;
    weir_unlock(&log->marks.lock);
    segment->needs_replacing |= bit;
    segment->is_reserved = false;
    weir_log_count_segment(log, segment, 1);
    const int code =
        (atomic_load(&log->current) & bit) != 0 ? sync_names(log, broker, error) : WEIR_OK;
    if (code >= 0) {
        segment->needs_replacing &= ~bit;
    }
    return code;
}

static int copy_segment(struct weir_log *log, struct weir_segment *segment, uint32_t source,
                        uint32_t broker, struct weir_error *error)
{
    const int directory = weir_storage_broker_fd(log->topic_files->storage, broker);
    const struct weir_path path = weir_spare_path(log->topic_files, weir_segment_new_salt());
    uint32_t failed_broker = broker;
    int result = copy_file(log, segment, source, path.text, &failed_broker);
    const bool is_wanted = !segment->is_retired && (weir_log_writing(log) & weir_bit(broker)) != 0;
    if (result == 0 && is_wanted) {
        result = weir_sys_rename(directory, path.text, weir_segment_path(log, segment).text);
    }
    if (result < 0 || !is_wanted) {
        (void)weir_file_remove(directory, path.text);
        if (result < 0) {
            return weir_segment_fail_over(log, segment, failed_broker, result, "copy", error);
        }
        return WEIR_OK;
    }
    return adopt_copied_file(log, segment, broker, error);
}

static uint32_t sources_for(const struct weir_log *log, const struct weir_segment *segment,
                            uint32_t broker)
{
    return weir_segment_intact_copies(segment) & weir_log_online(log) & ~weir_bit(broker);
}

typedef bool pay_fn(struct weir_account *account, struct weir_amounts change);

static int restore_segment(struct weir_log *log, struct weir_segment *segment, uint32_t broker,
                           pay_fn *pay_for, struct weir_error *error)
{
    const uint32_t sources = sources_for(log, segment, broker);
    if (sources == 0) {
        return WEIR_OK;
    }
    if ((weir_segment_intact_copies(segment) & weir_bit(broker)) != 0) {
        return weir_log_mend(log, segment, error);
    }
    const uint32_t source = weir_bit_first(sources);
    int code = WEIR_OK;
    if ((segment->present & weir_bit(broker)) != 0) {
        /* The file that is about to be replaced may hold records that its source lacks. */
        code = mend_copy(log, segment, source, error);
    }
    if (code < 0 || sources_for(log, segment, broker) != sources) {
        return code;
    }
    /* Not against the topic's own limit, since this copy or this file replaces another. */
    const uint64_t price = weir_segment_price(segment->capacity, weir_bit(broker));
    if (!pay_for(&log->topic_files->account, (struct weir_amounts){.other_files = price})) {
        return weir_fail(error, WEIR_E_FULL, "the budget has no room to copy %s",
                         weir_log_path(log).text);
    }
    code = copy_segment(log, segment, source, broker, error);
    struct weir_amounts change = weir_log_reckon(log, segment);
    change.other_files = 0 - price;
    weir_account_add(&log->topic_files->account, change);
    return code;
}

static void complete(struct weir_log *log, struct weir_segment *segment)
{
    for (uint32_t rest = weir_log_writing(log) & ~weir_segment_intact_copies(segment); rest != 0;
         rest &= rest - 1) {
        /* The broker's copier tries again, and reports a failure. */
        (void)restore_segment(log, segment, weir_bit_first(rest), weir_account_take_back, NULL);
    }
}

void weir_log_complete_tail(struct weir_log *log)
{
    weir_lock(&log->lock);
    for (uint32_t index = weir_log_find(log, weir_log_synced(log));
         index < atomic_load(&log->count) && weir_log_segment(log, index) != log->active; index++) {
        complete(log, weir_log_segment(log, index));
    }
    weir_unlock(&log->lock);
}

static struct weir_segment *find_incomplete_segment(const struct weir_log *log, uint32_t broker)
{
    for (uint32_t index = atomic_load(&log->count); index > 0; index--) {
        struct weir_segment *segment = weir_log_segment(log, index - 1);
        const bool is_lacking =
            (weir_segment_intact_copies(segment) & weir_bit(broker)) == 0 && segment != log->active;
        if ((is_lacking || segment->needs_mending) && sources_for(log, segment, broker) != 0) {
            return segment;
        }
    }
    return NULL;
}

uint32_t weir_log_whole_copies(const struct weir_log *log)
{
    weir_assert(weir_holds(&log->lock));
    uint32_t whole = weir_log_serving(log);
    if (weir_bit_count(whole) <= 1) {
        return whole;
    }
    for (uint32_t rest = whole; rest != 0; rest &= rest - 1) {
        const uint32_t broker = weir_bit_first(rest);
        if (find_incomplete_segment(log, broker) != NULL) {
            whole &= ~weir_bit(broker);
        }
    }
    return whole;
}

/* A copy lacks what was retired before its turn, so no recovery may bring that back. */
static bool is_start_recorded(struct weir_log *log, uint32_t broker)
{
    weir_lock(&log->marks.lock);
    uint64_t *whole_from = &log->marks.copies[broker].whole_from;
    *whole_from = weir_min(*whole_from, atomic_load(&log->start));
    const bool is_recorded = atomic_load(&log->recorded_start) >= *whole_from;
    weir_unlock(&log->marks.lock);
    return is_recorded;
}

/*
 * The names must be durable before a checkpoint calls the copy current. Meanwhile a source that was
 * away may return, with segments that are still to be copied.
 *
 * While a rewrite is unfinished, so must its sources' names be. A power cut could otherwise undo it
 * there, and this copy may have none of the files that it replaced.
 */
static int make_current(struct weir_log *log, uint32_t broker, struct weir_error *error)
{
    if (!is_start_recorded(log, broker)) {
        struct weir_work *work = log->topic_files->storage->work;
        weir_wait_set_arm(&work->room, WEIR_SLOT_COPIERS + broker);
        weir_work_ask_checkpoint(work);
        const int failure = weir_work_get_error(work, WEIR_BACKGROUND_CHECKPOINT, error);
        return failure < 0 ? failure : WEIR_E_AGAIN;
    }
    int code = WEIR_OK;
    for (uint32_t rest = weir_bit(broker) | (log->superseded != NULL ? weir_log_serving(log) : 0);
         rest != 0 && code == WEIR_OK; rest &= rest - 1) {
        code = sync_names(log, weir_bit_first(rest), error);
    }
    if (code == WEIR_OK && (atomic_load(&log->filling) & weir_bit(broker)) != 0 &&
        weir_log_serving(log) != 0 && find_incomplete_segment(log, broker) == NULL) {
        weir_lock(&log->marks.lock);
        atomic_fetch_or(&log->joined, weir_bit(broker));
        atomic_fetch_or(&log->current, weir_bit(broker));
        atomic_fetch_and(&log->filling, ~weir_bit(broker));
        weir_unlock(&log->marks.lock);
        weir_work_ask_checkpoint(log->topic_files->storage->work);
    }
    return code;
}

static int restore_next(struct weir_log *log, uint32_t broker, struct weir_error *error)
{
    struct weir_segment *segment = find_incomplete_segment(log, broker);
    if (segment == NULL && (atomic_load(&log->filling) & weir_bit(broker)) == 0) {
        return WEIR_OK;
    }
    if (segment == NULL) {
        const int code = make_current(log, broker, error);
        return code < 0 ? code : 1;
    }
    segment->pins++;
    const int code = restore_segment(log, segment, broker, weir_account_take_files, error);
    weir_log_unpin(log, segment);
    if (code == WEIR_OK && (weir_log_whole_copies(log) & weir_bit(broker)) != 0) {
        /* A copy that it replaces may go now. */
        weir_topic_files_ask(log->topic_files, WEIR_CHORE_PLAN);
    }
    return code < 0 ? code : 1;
}

int weir_log_restore_step(struct weir_log *log, uint32_t broker, struct weir_error *error)
{
    const uint32_t bit = weir_bit(broker);
    int code = WEIR_OK;
    if ((atomic_fetch_and(&log->repairing, ~bit) & bit) == 0) {
        return WEIR_OK;
    }
    weir_lock(&log->lock);
    if (weir_log_serving(log) != 0 && (weir_log_writing(log) & bit) != 0) {
        code = restore_next(log, broker, error);
    }
    weir_unlock(&log->lock);
    if (code != WEIR_OK) {
        atomic_fetch_or(&log->repairing, bit);
    }
    return code;
}

void weir_log_count_stale(struct weir_log *log, uint32_t broker)
{
    weir_assert(weir_holds(&log->lock));
    const int directory = weir_storage_broker_fd(log->topic_files->storage, broker);
    struct weir_segment_names names = {0};
    uint64_t bytes = WEIR_BLOCK;
    /* What cannot be measured cannot be wiped either, and the wiping reports that. */
    (void)weir_log_list(log, weir_bit(broker), &names, NULL, NULL);
    for (size_t at = 0; at < names.count; at++) {
        const struct weir_segment file = weir_segment_named(&names.names[at]);
        uint64_t size = 0;
        if (weir_file_size(directory, weir_segment_path(log, &file).text, &size) == 0) {
            bytes += weir_whole_blocks(size) + WEIR_FILE_OVERHEAD;
        }
    }
    weir_sys_free(names.names);
    weir_log_add_stale(log, weir_bit(broker), bytes);
}
