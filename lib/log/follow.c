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

int weir_log_list_live(struct weir_log *log, struct weir_segment_names *names,
                       struct weir_error *error)
{
    weir_assert(weir_holds(&log->lock));
    const uint32_t brokers = atomic_load(&log->current) & weir_log_online(log);
    int code = weir_log_list(log, brokers, names, NULL, error);
    for (uint32_t tries = 0; tries < LISTING_TRIES && code == WEIR_OK && names->count > 0;
         tries++) {
        const uint64_t newest = names->names[names->count - 1].base;
        code = weir_log_list(log, brokers, names, NULL, error);
        if (code == WEIR_OK && names->count > 0 && names->names[0].base <= newest) {
            while (names->names[names->count - 1].base > newest) {
                names->count--;
            }
            break;
        }
    }
    if (code == WEIR_OK && names->count > 0) {
        log->has_directory |= brokers;
    }
    return code;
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

static int apply_listing(struct weir_log *log, const struct weir_segment_names *names,
                         struct weir_error *error)
{
    while (atomic_load(&log->count) > 0 && !is_listed(names, weir_log_segment(log, 0))) {
        if (atomic_load(&log->count) == 1) {
            close_active(log);
        }
        weir_log_retire_first(log);
        (void)weir_log_release(log, NULL);
    }
    for (size_t at = 0; at < names->count; at++) {
        const struct weir_segment_name *name = &names->names[at];
        if (name->base < atomic_load(&log->end) ||
            (atomic_load(&log->count) > 0 && name->base <= weir_log_last_segment(log)->base)) {
            continue;
        }
        close_active(log);
        const int code = weir_log_adopt(log, name, error);
        if (code < 0) {
            return code;
        }
        atomic_store(&log->end, name->base);
        atomic_store(&log->start,
                     weir_max(atomic_load(&log->start), weir_log_segment(log, 0)->base));
        log->active = weir_log_last_segment(log);
        log->active->is_known = true;
        log->followed = WEIR_FIRST_RECORD;
        weir_index_start(log->index, log->active->capacity);
        weir_log_resize(log, log->active, WEIR_SEGMENT_HEADER, name->base);
    }
    return WEIR_OK;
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
