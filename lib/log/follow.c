#include "log/follow.h"

#include "log/listing.h"
#include "log/retire.h"
#include "log/segment.h"
#include "log/walk.h"
#include "os/sys.h"

/*
 * A log whose segments are replaced faster than they can be listed is followed as far as it was
 * seen.
 */
#define LISTING_TRIES 8U

/* Changes with the names up to a base: all, or only those of rewritten segments. */
static uint64_t digest_names(const struct weir_segment_names *names, uint64_t newest,
                             uint32_t least_generation)
{
    uint64_t digest = 0;
    for (size_t at = 0; at < names->count && names->names[at].base <= newest; at++) {
        if (names->names[at].rewriting.generation >= least_generation) {
            digest += (uint64_t)names->names[at].salt * names->names[at].salt;
        }
    }
    return digest;
}

/*
 * A pass can miss both a rewritten segment and those that it supersedes. The next pass then has a
 * rewritten one that is new. Returns 1 if it has none.
 */
static int check_listing(struct weir_log *log, uint32_t brokers,
                         const struct weir_segment_names *names, uint64_t newest,
                         struct weir_error *error)
{
    struct weir_segment_names later = {0};
    const int code = weir_log_list(log, brokers, &later, NULL, error);
    const bool agrees = digest_names(&later, newest, 1) == digest_names(names, newest, 1);
    weir_sys_free(later.names);
    return code < 0 ? code : agrees;
}

int weir_log_list_live(struct weir_log *log, struct weir_segment_names *names,
                       struct weir_error *error)
{
    weir_assert(weir_holds(&log->lock));
    const uint32_t brokers = atomic_load(&log->current) & weir_log_online(log);
    int code = weir_log_list(log, brokers, names, NULL, error);
    if (code == WEIR_OK && digest_names(names, UINT64_MAX, 0) == log->listed_digest) {
        code = 1;
    }
    for (uint32_t tries = 0; tries < LISTING_TRIES && code == WEIR_OK && names->count > 0;
         tries++) {
        const uint64_t newest = names->names[names->count - 1].base;
        const uint64_t digest = digest_names(names, newest, 0);
        code = weir_log_list(log, brokers, names, NULL, error);
        if (code == WEIR_OK && names->count > 0 && names->names[0].base <= newest) {
            code = digest_names(names, newest, 0) == digest
                       ? 1
                       : check_listing(log, brokers, names, newest, error);
        }
        while (code > 0 && names->names[names->count - 1].base > newest) {
            names->count--;
        }
    }
    if (code > 0) {
        log->listed_digest = digest_names(names, UINT64_MAX, 0);
    }
    if (code >= 0 && names->count > 0) {
        log->has_directory |= brokers;
    }
    return code < 0 ? code : WEIR_OK;
}

static bool is_listed(const struct weir_segment_names *names, const struct weir_segment *segment)
{
    for (size_t at = 0; at < names->count && names->names[at].base <= segment->base; at++) {
        if (names->names[at].base == segment->base && names->names[at].salt == segment->salt) {
            return true;
        }
    }
    return false;
}

static void close_active(struct weir_log *log)
{
    struct weir_segment *segment = log->active;
    if (segment != NULL) {
        log->active = NULL;
        segment->is_known = false;
        segment->has_latest = false;
        weir_log_resize(log, segment, segment->capacity, segment->end);
    }
}

static bool is_live(const struct weir_log *log, const struct weir_segment_name *name)
{
    const uint32_t index = weir_log_find(log, name->base);
    return index < atomic_load(&log->count) && weir_log_segment(log, index)->base == name->base &&
           weir_log_segment(log, index)->salt == name->salt;
}

static int follow_rewrite(struct weir_log *log, const struct weir_segment_name *name,
                          struct weir_error *error)
{
    const uint64_t end = name->base + name->rewriting.span;
    if (log->active != NULL && log->active->base < end) {
        close_active(log);
    }
    if (atomic_load(&log->count) > 0 && weir_log_last_segment(log)->base < name->base) {
        const uint64_t known_end = weir_log_last_segment(log)->end;
        weir_log_resize(log, weir_log_last_segment(log), weir_log_last_segment(log)->used,
                        weir_max(known_end, name->base));
    }
    const int code = weir_log_adopt_rewritten(log, name, error);
    if (code == WEIR_OK) {
        atomic_store(&log->end, weir_max(atomic_load(&log->end), end));
    }
    return code < 0 ? code : weir_log_release_superseded(log, error);
}

/* It becomes the active one. */
static int follow_roll(struct weir_log *log, const struct weir_segment_name *name,
                       struct weir_error *error)
{
    if (name->base < atomic_load(&log->end) ||
        (atomic_load(&log->count) > 0 && name->base <= weir_log_last_segment(log)->base)) {
        return WEIR_OK;
    }
    close_active(log);
    const int code = weir_log_adopt(log, name, error);
    if (code < 0) {
        return code;
    }
    atomic_store(&log->end, name->base);
    log->active = weir_log_last_segment(log);
    log->active->is_known = true;
    log->followed = WEIR_FIRST_RECORD;
    weir_index_start(log->index, log->active->capacity);
    weir_log_resize(log, log->active, WEIR_SEGMENT_HEADER, name->base);
    return WEIR_OK;
}

static int apply_listing(struct weir_log *log, const struct weir_segment_names *names,
                         struct weir_error *error)
{
    int code = WEIR_OK;
    for (size_t at = 0; at < names->count && code == WEIR_OK; at++) {
        const struct weir_segment_name *name = &names->names[at];
        if (name->is_superseded) {
            continue;
        }
        if (name->rewriting.generation == 0) {
            code = follow_roll(log, name, error);
        } else if (!is_live(log, name) &&
                   name->base + name->rewriting.span > atomic_load(&log->start)) {
            code = follow_rewrite(log, name, error);
        }
    }
    while (code == WEIR_OK && atomic_load(&log->count) > 0 &&
           !is_listed(names, weir_log_segment(log, 0))) {
        if (atomic_load(&log->count) == 1) {
            close_active(log);
        }
        weir_log_retire_first(log);
        (void)weir_log_release(log, NULL);
    }
    if (atomic_load(&log->count) > 0) {
        atomic_store(&log->start,
                     weir_max(atomic_load(&log->start), weir_log_segment(log, 0)->base));
    }
    return code;
}

static int extend(struct weir_log *log, struct weir_error *error)
{
    struct weir_segment *segment = log->active;
    struct weir_walk walk;
    int result = weir_walk_start(&walk, log, segment, UINT32_MAX, 0, log->followed);
    if (result == 0) {
        walk.limit = segment->capacity;
        walk.span = UINT32_MAX;
        walk.searches = false;
        while ((result = weir_walk_next(&walk)) > 0) {
            weir_walk_index(&walk, log->index);
        }
        weir_walk_end(&walk);
        log->followed = walk.resume;
    }
    if (result == 0 && walk.next.position > segment->used) {
        weir_log_resize(log, segment, walk.next.position, segment->base + walk.next.index);
        atomic_store(&log->end, segment->end);
    }
    if (result < 0) {
        return weir_segment_fail(log, segment, walk.failed_broker, result, "read", error);
    }
    return WEIR_OK;
}

/* Retention leaves a partition's directory where it is. Only a move or a deletion takes it. */
static bool are_directories_gone(const struct weir_log *log)
{
    struct stat status;
    for (uint32_t rest = weir_log_serving(log); rest != 0; rest &= rest - 1) {
        const int directory =
            weir_storage_broker_fd(log->topic_files->storage, weir_bit_first(rest));
        if (weir_sys_stat(directory, weir_log_path(log).text, &status) != -ENOENT) {
            return false;
        }
    }
    return true;
}

int weir_log_follow_locked(struct weir_log *log, struct weir_error *error)
{
    weir_assert(weir_holds(&log->lock));
    if (weir_log_serving(log) == 0) {
        return WEIR_OK;
    }
    if (log->index == NULL) {
        log->index = weir_sys_allocate(sizeof *log->index);
    }
    struct weir_segment_names names = {0};
    int code =
        log->index == NULL ? weir_fail_memory(error) : weir_log_list_live(log, &names, error);
    if (code == WEIR_OK && names.count == 0 && log->has_directory != 0 &&
        are_directories_gone(log)) {
        code =
            weir_fail(error, WEIR_E_OFFLINE,
                      "%.*s/%u moved to another broker or was deleted; open the store anew",
                      (int)(strlen(log->topic_files->directory_name) - WEIR_TOPIC_DIRECTORY_SUFFIX),
                      log->topic_files->directory_name, log->partition);
    }
    if (code == WEIR_OK) {
        code = apply_listing(log, &names, error);
    }
    weir_sys_free(names.names);
    return code == WEIR_OK && log->active != NULL ? extend(log, error) : code;
}

int weir_log_follow(struct weir_log *log, struct weir_error *error)
{
    weir_lock(&log->lock);
    const int code = weir_log_follow_locked(log, error);
    weir_unlock(&log->lock);
    return code;
}

void weir_log_follow_durable(struct weir_log *log, uint64_t durable)
{
    weir_lock(&log->lock);
    atomic_store(&log->durable,
                 weir_max(atomic_load(&log->durable), weir_min(durable, atomic_load(&log->end))));
    weir_unlock(&log->lock);
}
