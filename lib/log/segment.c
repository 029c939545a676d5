#include "log/segment.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/crc32c.h"
#include "base/name.h"
#include "format/segment_header.h"
#include "os/file.h"

#define COPY_PIECE 65536U

struct weir_path weir_log_path(const struct weir_log *log)
{
    struct weir_path path;
    (void)snprintf(path.text, sizeof path.text, "%s/%u", log->shelf->folder, log->partition);
    return path;
}

struct weir_path weir_spare_path(const struct weir_shelf *shelf, uint32_t salt)
{
    struct weir_path path;
    (void)snprintf(path.text, sizeof path.text, "%s/" WEIR_SPARE_PREFIX "%08x", shelf->folder,
                   salt);
    return path;
}

struct weir_path weir_segment_path(const struct weir_log *log, const struct weir_segment *segment)
{
    if (segment->is_released) {
        return weir_spare_path(log->shelf, segment->salt);
    }
    struct weir_path path;
    (void)snprintf(path.text, sizeof path.text, "%s/%u/%020" PRIu64 "-%08x.seg", log->shelf->folder,
                   log->partition, segment->base, segment->salt);
    return path;
}

bool weir_segment_parse_name(const char *name, uint64_t *base, uint32_t *salt)
{
    uint64_t number = 0;
    const bool parses = weir_name_number(&name, 20, 10, base) && weir_name_skip(&name, "-") &&
                        weir_name_number(&name, 8, 16, &number) && strcmp(name, ".seg") == 0;
    *salt = (uint32_t)number;
    return parses && *base <= INT64_MAX;
}

static int remove_if_segment(void *context, int directory, const char *name)
{
    const uint64_t *limit = context;
    uint64_t base = 0;
    uint32_t salt = 0;
    return weir_segment_parse_name(name, &base, &salt) && base < *limit
               ? weir_file_remove(directory, name)
               : 0;
}

int weir_segment_remove_below(int directory, const char *path, uint64_t limit)
{
    return weir_directory_list(directory, path, remove_if_segment, &limit);
}

uint32_t weir_segment_new_salt(void)
{
    /* With these two bits fixed, neither a block of 00 nor one of ff holds a possible index. */
    return ((uint32_t)weir_sys_random() | 0x80000000U) & ~0x40000000U;
}

static struct weir_segment_header header_of(const struct weir_log *log,
                                            const struct weir_segment *segment)
{
    return (struct weir_segment_header){.topic_id = log->shelf->topic_id,
                                        .base = segment->base,
                                        .born_ns = segment->born_ns,
                                        .salt = segment->salt,
                                        .partition = log->partition};
}

void weir_segment_encode_header(const struct weir_log *log, const struct weir_segment *segment,
                                uint8_t header[WEIR_SEGMENT_HEADER])
{
    weir_segment_header_encode(header_of(log, segment), header);
}

bool weir_segment_decode_header(const struct weir_log *log, const struct weir_segment *segment,
                                const uint8_t header[WEIR_SEGMENT_HEADER], int64_t *born_ns)
{
    return weir_segment_header_matches(header_of(log, segment), header, born_ns);
}

static int open_or_create(const struct weir_site *site, uint32_t volume, const char *path,
                          int flags)
{
    const int directory = site->brokers[volume].directory;
    return (flags & O_CREAT) != 0 ? weir_access_create(&site->access, directory, path, flags)
                                  : weir_sys_open(directory, path, flags);
}

int weir_volume_open(struct weir_site *site, uint32_t volume, const char *path, int flags)
{
    const int fd = open_or_create(site, volume, path, flags);
    if (fd != -EMFILE && fd != -ENFILE) {
        return fd;
    }
    weir_cache_shed(&site->cache, WEIR_HANDLE_FD);
    return open_or_create(site, volume, path, flags);
}

int weir_segment_open(struct weir_log *log, struct weir_segment *segment, uint32_t volume,
                      struct weir_handle **handle)
{
    struct weir_site *site = log->shelf->site;
    struct weir_handle wanted = {
        .kind = WEIR_HANDLE_FD, .volume = volume, .generation = site->brokers[volume].generation};
    *handle = weir_cache_find(&site->cache, &segment->handles, &wanted);
    if (*handle != NULL) {
        return 0;
    }
    wanted.fd = weir_volume_open(site, volume, weir_segment_path(log, segment).text,
                                 site->is_read_only ? O_RDONLY : O_RDWR);
    if (wanted.fd < 0) {
        return wanted.fd;
    }
    *handle = weir_cache_add(&site->cache, &segment->handles, &wanted);
    return *handle == NULL ? -ENOMEM : 0;
}

/* Maps no more than the file has, since a touch beyond its end would raise SIGBUS. */
static int map_file(struct weir_site *site, int fd, uint32_t capacity, struct weir_handle *mapping)
{
    uint64_t size = 0;
    void *address = NULL;
    int result = weir_file_size(fd, "", &size);
    if (result < 0 || size == 0) {
        return result < 0 ? result : -ENODATA;
    }
    mapping->size = (size_t)weir_min(size, capacity);
    result = weir_sys_map(fd, mapping->size, mapping->is_writable, &address);
    if (result == -ENOMEM) {
        weir_cache_shed(&site->cache, WEIR_HANDLE_MAP);
        result = weir_sys_map(fd, mapping->size, mapping->is_writable, &address);
    }
    mapping->map = address;
    return result;
}

int weir_segment_map(struct weir_log *log, struct weir_segment *segment, uint32_t volume,
                     struct weir_handle **handle)
{
    struct weir_site *site = log->shelf->site;
    struct weir_handle *file = NULL;
    struct weir_handle wanted = {.kind = WEIR_HANDLE_MAP,
                                 .volume = volume,
                                 .generation = site->brokers[volume].generation,
                                 .is_writable = site->brokers[volume].is_writable_mapped};
    *handle = weir_cache_find(&site->cache, &segment->handles, &wanted);
    if (*handle != NULL) {
        return 0;
    }
    int result = weir_segment_open(log, segment, volume, &file);
    if (result < 0) {
        return result;
    }
    result = map_file(site, file->fd, segment->capacity, &wanted);
    weir_cache_release(&site->cache, file);
    if (result < 0) {
        return result;
    }
    *handle = weir_cache_add(&site->cache, &segment->handles, &wanted);
    return *handle == NULL ? -ENOMEM : 0;
}

int weir_segment_read(struct weir_log *log, struct weir_segment *segment, uint32_t volume,
                      void *bytes, size_t size, uint32_t position)
{
    struct weir_handle *file = NULL;
    int result = weir_segment_open(log, segment, volume, &file);
    if (result == 0) {
        result = weir_file_read(file->fd, bytes, size, position);
        weir_cache_release(&log->shelf->site->cache, file);
    }
    return result;
}

int64_t weir_segment_read_birth(struct weir_log *log, struct weir_segment *segment)
{
    uint8_t header[WEIR_SEGMENT_HEADER];
    int64_t born_ns = -1;
    for (uint32_t rest = segment->present; rest != 0 && born_ns < 0; rest &= rest - 1) {
        if (weir_segment_read(log, segment, weir_bit_first(rest), header, sizeof header, 0) == 0) {
            (void)weir_segment_decode_header(log, segment, header, &born_ns);
        }
    }
    return born_ns;
}

int weir_segment_write(struct weir_log *log, struct weir_segment *segment, uint32_t volume,
                       const void *bytes, size_t size, uint32_t position)
{
    struct weir_handle *file = NULL;
    int result = weir_segment_open(log, segment, volume, &file);
    if (result == 0) {
        result = weir_file_write(file->fd, bytes, size, position);
        weir_cache_release(&log->shelf->site->cache, file);
    }
    return result;
}

int weir_segment_fail(const struct weir_log *log, const struct weir_segment *segment,
                      uint32_t volume, int result, const char *action, struct weir_error *error)
{
    return weir_site_fail(log->shelf->site, volume, result, action,
                          weir_segment_path(log, segment).text, error);
}

int weir_segment_blame(struct weir_log *log, const struct weir_segment *segment, uint32_t volume,
                       int result, const char *action, struct weir_error *error)
{
    struct weir_error cause;
    (void)weir_segment_fail(log, segment, volume, result, action, &cause);
    return weir_log_blame(log, volume, &cause, error);
}

static int make_directory(struct weir_site *site, uint32_t volume, const char *path)
{
    const int directory = site->brokers[volume].directory;
    const int result = weir_access_make_directory(&site->access, directory, path);
    if (result != -EMFILE && result != -ENFILE) {
        return result;
    }
    weir_cache_shed(&site->cache, WEIR_HANDLE_FD);
    return weir_access_make_directory(&site->access, directory, path);
}

void weir_segment_unshare(struct weir_log *log, struct weir_segment *segment, uint32_t volume)
{
    struct weir_handle *file = NULL;
    int result = weir_segment_open(log, segment, volume, &file);
    if (result == 0) {
        result = weir_file_unshare(file->fd, segment->capacity);
        weir_cache_release(&log->shelf->site->cache, file);
    }
    segment->is_reserved = segment->is_reserved && result == 0;
}

int weir_log_make_root(struct weir_log *log, uint32_t volume)
{
    if ((log->rooted & weir_bit(volume)) != 0) {
        return 0;
    }
    int result = make_directory(log->shelf->site, volume, log->shelf->folder);
    if (result == 0) {
        result = make_directory(log->shelf->site, volume, weir_log_path(log).text);
    }
    log->rooted |= result == 0 ? weir_bit(volume) : 0;
    return result;
}

int weir_copy_bytes(const struct weir_handle *source, int fd, uint32_t capacity, uint32_t *culprit)
{
    uint8_t *piece = weir_sys_allocate(COPY_PIECE);
    int result = piece == NULL ? -ENOMEM : 0;
    /* A power cut may have kept the source's name and lost its size. */
    if (result == 0 && capacity > 0) {
        result = weir_file_grow(fd, capacity);
    }
    for (uint32_t done = 0; done < capacity && result >= 0; done += COPY_PIECE) {
        const size_t size = (size_t)weir_min(capacity - done, COPY_PIECE);
        result = weir_file_read(source->fd, piece, size, done);
        *culprit = result < 0 ? source->volume : *culprit;
        if (result == 0) {
            result = weir_file_write(fd, piece, size, done);
        }
    }
    weir_sys_free(piece);
    return result < 0 ? result : weir_sys_sync_file(fd);
}
