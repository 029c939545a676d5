#include "log/copy.h"

#include "log/retire.h"
#include "log/roll.h"
#include "log/segment.h"
#include "log/sync.h"
#include "log/walk.h"
#include "os/file.h"

int weir_log_wipe(struct weir_log *log, uint32_t volume, struct weir_error *error)
{
    struct weir_site *site = log->shelf->site;
    const int directory = site->brokers[volume].directory;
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
        result = weir_directory_sync(directory, log->shelf->folder);
    }
    return result < 0 && result != -ENOENT
               ? weir_site_fail(site, volume, result, "remove", path.text, error)
               : WEIR_OK;
}

int weir_log_start_copy(struct weir_log *log, uint32_t volume, struct weir_error *error)
{
    weir_lock(&log->lock);
    const int code =
        weir_log_serving(log) == 0 ? weir_log_fail_offline(log, error) : weir_log_seal(log, error);
    if (code == WEIR_OK) {
        log->rooted &= ~weir_bit(volume);
        log->anchored &= ~weir_bit(volume);
        log->synced_on[volume] = weir_log_point(log);
        log->filling |= weir_bit(volume);
    }
    weir_unlock(&log->lock);
    return code;
}

static void unpin_locked(struct weir_log *log, struct weir_segment *segment)
{
    segment->pins--;
    weir_log_settle(log, segment);
}

/* A file has gone from under the log, and is to be copied again. */
static void lose_file(struct weir_log *log, struct weir_segment *segment, uint32_t volume)
{
    if ((weir_log_serving(log) & ~weir_bit(volume)) == 0) {
        return;
    }
    if (segment == log->active) {
        weir_log_drop_copies(log, weir_bit(volume));
    } else {
        weir_log_drop_files(log, segment, weir_bit(volume));
        weir_site_give_chores(log->shelf->site, weir_bit(volume));
    }
}

static int mend_copy(struct weir_log *log, struct weir_segment *segment, uint32_t volume,
                     struct weir_error *error)
{
    struct weir_walk walk;
    int synced = 0;
    int result =
        weir_walk_start(&walk, log, segment, UINT32_MAX, weir_bit(volume), WEIR_SPOT_FIRST);
    if (result == 0 && (walk.copies == 0 || walk.files[0]->volume != volume)) {
        weir_walk_end(&walk);
        lose_file(log, segment, volume);
        return WEIR_OK;
    }
    if (result == 0) {
        weir_unlock(&log->lock);
        while ((result = weir_walk_next(&walk)) > 0 && (result = weir_walk_mend(&walk)) == 0) {
        }
        /* Even with nothing to write: another thread, or an earlier try, may not have synced. */
        if (result == 0 && walk.copies > 1) {
            synced = weir_sys_sync_file(walk.files[0]->fd);
        }
        weir_walk_end(&walk);
        weir_lock(&log->lock);
    }
    if (synced < 0) {
        return weir_log_fail_sync(log, volume, synced, weir_segment_path(log, segment).text, error);
    }
    return result < 0 ? weir_segment_blame(log, segment, walk.culprit, result, "mend", error) : 0;
}

int weir_log_mend(struct weir_log *log, struct weir_segment *segment, struct weir_error *error)
{
    int code = WEIR_OK;
    /* Until the end, or the copy that has the sound records could be dropped meanwhile. */
    segment->needs_mending = true;
    for (uint32_t volume = 0; volume < WEIR_MAX_BROKERS && code == WEIR_OK; volume++) {
        if ((weir_segment_fit(segment) & log->shelf->site->online & weir_bit(volume)) != 0) {
            code = mend_copy(log, segment, volume, error);
        }
    }
    segment->needs_mending = code < 0;
    return code;
}

/* Lets go of the lock meanwhile. */
static int copy_file(struct weir_log *log, struct weir_segment *segment, uint32_t source_volume,
                     const char *path, uint32_t *culprit)
{
    struct weir_site *site = log->shelf->site;
    const uint32_t volume = *culprit;
    const uint32_t capacity = segment->capacity;
    struct weir_handle *source = NULL;
    int result = weir_segment_open(log, segment, source_volume, &source);
    if (result < 0) {
        *culprit = source_volume;
        return result;
    }
    result = weir_log_make_root(log, volume);
    weir_unlock(&log->lock);
    const int fd =
        result < 0 ? result : weir_volume_open(site, volume, path, O_RDWR | O_CREAT | O_EXCL);
    result = fd < 0 ? fd : weir_copy_bytes(source, fd, capacity, culprit);
    if (fd >= 0) {
        weir_sys_close(fd);
    }
    weir_cache_release(&site->cache, source);
    weir_lock(&log->lock);
    return result;
}

/* Lets go of the lock meanwhile. */
static int sync_names(struct weir_log *log, uint32_t volume, struct weir_error *error)
{
    struct weir_site *site = log->shelf->site;
    const struct weir_path path = weir_log_path(log);
    const char *const paths[] = {path.text, log->shelf->folder, "."};
    int result = weir_log_make_root(log, volume);
    weir_unlock(&log->lock);
    for (size_t at = 0; at < sizeof paths / sizeof *paths && result == 0; at++) {
        result = weir_directory_sync(site->brokers[volume].directory, paths[at]);
    }
    weir_lock(&log->lock);
    if (result == 0) {
        return WEIR_OK;
    }
    struct weir_error cause;
    (void)weir_site_fail(site, volume, result, "sync", path.text, &cause);
    return weir_log_blame(log, volume, &cause, error);
}

/* A current copy's new file is unfit until its name is durable, so that its source is kept. */
static int take_file(struct weir_log *log, struct weir_segment *segment, uint32_t volume,
                     struct weir_error *error)
{
    const uint32_t bit = weir_bit(volume);
    weir_cache_forget(&log->shelf->site->cache, &segment->handles, bit, false);
    weir_log_count(log, segment->present, segment->used, segment->end - segment->base, -1);
    /* If the source is damaged, a third copy may have what it lacks. */
    segment->needs_mending = weir_bit_count(segment->present & ~bit) > 1;
    segment->present |= bit;
    segment->unfit |= bit;
    segment->is_reserved = false;
    weir_log_count(log, segment->present, segment->used, segment->end - segment->base, 1);
    log->unnamed |= bit;
    const int code = (log->current & bit) != 0 ? sync_names(log, volume, error) : WEIR_OK;
    segment->unfit &= code < 0 ? UINT32_MAX : ~bit;
    return code;
}

static int copy_segment(struct weir_log *log, struct weir_segment *segment, uint32_t source,
                        uint32_t volume, struct weir_error *error)
{
    const int directory = log->shelf->site->brokers[volume].directory;
    const struct weir_path path = weir_spare_path(log->shelf, weir_segment_new_salt());
    uint32_t culprit = volume;
    int result = copy_file(log, segment, source, path.text, &culprit);
    const bool is_wanted = !segment->is_retired && (weir_log_writing(log) & weir_bit(volume)) != 0;
    if (result == 0 && is_wanted) {
        result = weir_sys_rename(directory, path.text, weir_segment_path(log, segment).text);
    }
    if (result < 0 || !is_wanted) {
        (void)weir_file_remove(directory, path.text);
        return result < 0 ? weir_segment_blame(log, segment, culprit, result, "copy", error) : 0;
    }
    return take_file(log, segment, volume, error);
}

static uint32_t sources_for(const struct weir_log *log, const struct weir_segment *segment,
                            uint32_t volume)
{
    return weir_segment_fit(segment) & log->shelf->site->online & ~weir_bit(volume);
}

static int restore(struct weir_log *log, struct weir_segment *segment, uint32_t volume,
                   uint64_t *lacking, struct weir_error *error)
{
    const uint32_t sources = sources_for(log, segment, volume);
    if (sources == 0) {
        return WEIR_OK;
    }
    if ((weir_segment_fit(segment) & weir_bit(volume)) != 0) {
        return weir_log_mend(log, segment, error);
    }
    const uint32_t source = weir_bit_first(sources);
    /* The file that is about to be replaced may hold records that its source lacks. */
    int code = (segment->present & weir_bit(volume)) != 0 ? mend_copy(log, segment, source, error)
                                                          : WEIR_OK;
    if (code < 0 || sources_for(log, segment, volume) != sources) {
        return code;
    }
    *lacking = weir_segment_price(segment->capacity, weir_bit(volume));
    /* A move is the store's matter: for its duration a topic has one copy more than it pays for. */
    if (!weir_site_pay(log->shelf->site, *lacking, false)) {
        return weir_fail(error, WEIR_E_FULL, "the budget has no room to copy %s",
                         weir_log_path(log).text);
    }
    code = copy_segment(log, segment, source, volume, error);
    weir_log_account(log, segment);
    weir_site_refund(log->shelf->site, *lacking);
    return code;
}

void weir_log_complete(struct weir_log *log, struct weir_segment *segment)
{
    uint32_t rest = weir_log_writing(log) & ~weir_segment_fit(segment);
    for (uint64_t lacking = 0; rest != 0; rest &= rest - 1) {
        /* The volume's keeper tries again, and reports a failure. */
        (void)restore(log, segment, weir_bit_first(rest), &lacking, NULL);
    }
}

static struct weir_segment *find_work(const struct weir_log *log, uint32_t volume)
{
    for (uint32_t index = log->count; index > 0; index--) {
        struct weir_segment *segment = weir_log_segment(log, index - 1);
        const bool is_lacking =
            (weir_segment_fit(segment) & weir_bit(volume)) == 0 && segment != log->active;
        if ((is_lacking || segment->needs_mending) && sources_for(log, segment, volume) != 0) {
            return segment;
        }
    }
    return NULL;
}

uint32_t weir_log_whole_copies(const struct weir_log *log)
{
    uint32_t whole = weir_log_serving(log);
    for (uint32_t rest = weir_bit_count(whole) > 1 ? whole : 0; rest != 0; rest &= rest - 1) {
        whole &= find_work(log, weir_bit_first(rest)) == NULL ? UINT32_MAX
                                                              : ~weir_bit(weir_bit_first(rest));
    }
    return whole;
}

/* The names must be durable before a checkpoint calls the copy current. */
static int make_current(struct weir_log *log, uint32_t volume, struct weir_error *error)
{
    const int code = sync_names(log, volume, error);
    if (code == WEIR_OK && (log->filling & weir_bit(volume)) != 0 && weir_log_serving(log) != 0) {
        log->filling &= ~weir_bit(volume);
        log->current |= weir_bit(volume);
        weir_work_ask_checkpoint(log->shelf->site->work);
    }
    return code;
}

int weir_log_restore_step(struct weir_log *log, uint32_t volume, uint64_t *lacking,
                          struct weir_error *error)
{
    int code = WEIR_OK;
    weir_lock(&log->lock);
    if (weir_log_serving(log) != 0 && (weir_log_writing(log) & weir_bit(volume)) != 0) {
        struct weir_segment *segment = find_work(log, volume);
        if (segment != NULL) {
            segment->pins++;
            code = restore(log, segment, volume, lacking, error);
            unpin_locked(log, segment);
            if (code == WEIR_OK && (weir_log_whole_copies(log) & weir_bit(volume)) != 0) {
                /* A copy that it replaces may go now. */
                weir_work_ask_checkpoint(log->shelf->site->work);
            }
            code = code < 0 ? code : 1;
        } else if ((log->filling & weir_bit(volume)) != 0) {
            code = make_current(log, volume, error);
        }
    }
    weir_unlock(&log->lock);
    return code;
}
