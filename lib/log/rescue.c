#include "log/rescue.h"

#include <inttypes.h>

#include "log/segment.h"

static int look_for(struct weir_log *log, const struct weir_segment *segment, uint32_t volume)
{
    struct stat status;
    return weir_sys_stat(log->shelf->site->brokers[volume].directory,
                         weir_segment_path(log, segment).text, &status);
}

/* The copy is a spare first, so that a file with a segment's name is always whole. */
static int copy_back(struct weir_log *log, const struct weir_segment *segment,
                     const struct weir_handle *source)
{
    struct weir_site *site = log->shelf->site;
    const struct weir_path spare = weir_spare_path(log->shelf, weir_segment_new_salt());
    const int directory = site->brokers[source->volume].directory;
    uint32_t culprit = source->volume;
    const int fd = weir_volume_open(site, source->volume, spare.text, O_RDWR | O_CREAT | O_EXCL);
    if (fd < 0) {
        return fd;
    }
    int result = weir_copy_bytes(source, fd, segment->capacity, &culprit);
    weir_sys_close(fd);
    if (result == 0) {
        result = weir_sys_rename(directory, spare.text, weir_segment_path(log, segment).text);
    }
    if (result < 0) {
        (void)weir_file_remove(directory, spare.text);
    }
    return result;
}

static int rescue(struct weir_log *log, struct weir_segment *segment, uint32_t volume)
{
    struct weir_cache *cache = &log->shelf->site->cache;
    struct weir_handle *source = NULL;
    int result = weir_segment_open(log, segment, volume, &source);
    if (result == -ENOENT && segment->present == weir_bit(volume)) {
        log->lost_end = weir_max(log->lost_end, segment->end);
    }
    if (result < 0) {
        return result;
    }
    if ((result = weir_log_make_root(log, volume)) == 0) {
        result = copy_back(log, segment, source);
    }
    weir_cache_release(cache, source);
    if (result == 0) {
        weir_cache_forget(cache, &segment->handles, weir_bit(volume), false);
        segment->is_reserved = false;
    }
    return result;
}

static int sync_folders(const struct weir_log *log, uint32_t volume)
{
    const int directory = log->shelf->site->brokers[volume].directory;
    int result = weir_directory_sync(directory, weir_log_path(log).text);
    if (result == 0) {
        result = weir_directory_sync(directory, log->shelf->folder);
    }
    return result < 0 ? result : weir_directory_sync(directory, "");
}

int weir_log_keep_file(struct weir_log *log, struct weir_segment *segment, uint32_t volume)
{
    int result = look_for(log, segment, volume);
    if (result != -ENOENT) {
        return result;
    }
    /* Its folder may have gone with it, and its neighbours. */
    log->rooted &= ~weir_bit(volume);
    for (uint32_t index = 0; index < log->count; index++) {
        struct weir_segment *other = weir_log_segment(log, index);
        if ((other->present & weir_bit(volume)) != 0 && look_for(log, other, volume) == -ENOENT) {
            const int rescued = rescue(log, other, volume);
            result = other == segment ? rescued : result;
        }
    }
    /* If the folders cannot be synced now, the next sync of the log must try again. */
    log->anchored &= ~weir_bit(volume);
    log->unnamed |= weir_bit(volume);
    return result < 0 ? result : sync_folders(log, volume);
}

int weir_log_check_files(const struct weir_log *log, struct weir_error *error)
{
    const uint64_t lost_end = log->lost_end;
    return lost_end <= log->start
               ? WEIR_OK
               : weir_fail(error, WEIR_E_DAMAGED,
                           "files of %s were removed, with messages below the offset %" PRIu64,
                           weir_log_path(log).text, lost_end);
}
