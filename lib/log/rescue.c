#include "log/rescue.h"

#include <inttypes.h>

#include "log/segment.h"

static int stat_file(struct weir_log *log, const struct weir_segment *segment, uint32_t broker)
{
    struct stat status;
    return weir_sys_stat(weir_storage_broker_fd(log->topic_files->storage, broker),
                         weir_segment_path(log, segment).text, &status);
}

/* The copy is a spare first, so that a file with a segment's name is always whole. */
static int copy_back(struct weir_log *log, const struct weir_segment *segment,
                     const struct weir_handle *source)
{
    struct weir_storage *storage = log->topic_files->storage;
    const struct weir_path spare = weir_spare_path(log->topic_files, weir_segment_new_salt());
    const int directory = weir_storage_broker_fd(storage, source->broker);
    uint32_t failed_broker = source->broker;
    const int fd =
        weir_storage_open_file(storage, source->broker, spare.text, O_RDWR | O_CREAT | O_EXCL);
    if (fd < 0) {
        return fd;
    }
    int result = weir_copy_bytes(source, fd, segment->capacity, &failed_broker);
    weir_sys_close(fd);
    if (result == 0) {
        result = weir_sys_rename(directory, spare.text, weir_segment_path(log, segment).text);
    }
    if (result < 0) {
        (void)weir_file_remove(directory, spare.text);
    }
    return result;
}

static int rescue(struct weir_log *log, struct weir_segment *segment, uint32_t broker)
{
    struct weir_cache *cache = &log->topic_files->storage->cache;
    struct weir_handle *source = NULL;
    int result = weir_segment_open(log, segment, broker, &source);
    if (result == -ENOENT && segment->present == weir_bit(broker)) {
        atomic_store(&log->lost_end, weir_max(atomic_load(&log->lost_end), segment->end));
    }
    if (result < 0) {
        return result;
    }
    result = weir_log_make_directory(log, broker);
    if (result == 0) {
        result = copy_back(log, segment, source);
    }
    weir_cache_release(cache, source);
    if (result == 0) {
        weir_cache_forget(cache, &segment->handles, weir_bit(broker), false);
        segment->is_reserved = false;
    }
    return result;
}

static int sync_directories(const struct weir_log *log, uint32_t broker)
{
    const int directory = weir_storage_broker_fd(log->topic_files->storage, broker);
    int result = weir_directory_sync(directory, weir_log_path(log).text);
    if (result == 0) {
        result = weir_directory_sync(directory, log->topic_files->directory_name);
    }
    return result < 0 ? result : weir_directory_sync(directory, "");
}

int weir_log_keep_file(struct weir_log *log, struct weir_segment *segment, uint32_t broker)
{
    weir_assert(weir_holds(&log->lock));
    int result = stat_file(log, segment, broker);
    if (result != -ENOENT) {
        return result;
    }
    /* Its directory may have gone with it, and its neighbours. */
    log->has_directory &= ~weir_bit(broker);
    for (uint32_t index = 0; index < atomic_load(&log->count); index++) {
        struct weir_segment *other = weir_log_segment(log, index);
        if ((other->present & weir_bit(broker)) != 0 && stat_file(log, other, broker) == -ENOENT) {
            const int rescued = rescue(log, other, broker);
            if (other == segment) {
                result = rescued;
            }
        }
    }
    /* If the directories cannot be synced now, the next sync of the log must try again. */
    weir_lock(&log->marks.lock);
    log->marks.synced_parents &= ~weir_bit(broker);
    log->marks.unsynced_names |= weir_bit(broker);
    weir_unlock(&log->marks.lock);
    return result < 0 ? result : sync_directories(log, broker);
}

int weir_log_check_files(const struct weir_log *log, struct weir_error *error)
{
    const uint64_t lost_end = atomic_load(&log->lost_end);
    if (lost_end <= atomic_load(&log->start)) {
        return WEIR_OK;
    }
    return weir_fail(error, WEIR_E_DAMAGED,
                     "files of %s were removed, with messages below the offset %" PRIu64,
                     weir_log_path(log).text, lost_end);
}
