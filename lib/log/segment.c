#include "log/segment.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/name.h"
#include "format/segment_header.h"
#include "log/replicas.h"
#include "os/file.h"

#define COPY_PIECE 65536U

struct weir_path weir_log_path(const struct weir_log *log)
{
    struct weir_path path;
    (void)snprintf(path.text, sizeof path.text, "%s/%u", log->topic_files->directory_name,
                   log->partition);
    return path;
}

struct weir_path weir_spare_path(const struct weir_topic_files *topic_files, uint32_t salt)
{
    struct weir_path path;
    (void)snprintf(path.text, sizeof path.text, "%s/" WEIR_SPARE_PREFIX "%08x",
                   topic_files->directory_name, salt);
    return path;
}

struct weir_path weir_segment_path(const struct weir_log *log, const struct weir_segment *segment)
{
    if (segment->is_released) {
        return weir_spare_path(log->topic_files, segment->salt);
    }
    struct weir_path path;
    const struct weir_rewriting *rewriting = &segment->rewriting;
    char more[48] = "";
    if (weir_segment_is_rewritten(segment)) {
        (void)snprintf(more, sizeof more, "-%08x-%08x-%08x-%08x-%02x", rewriting->generation,
                       rewriting->span, rewriting->messages, rewriting->plain_kib,
                       rewriting->form & UINT8_MAX);
    }
    (void)snprintf(path.text, sizeof path.text, "%s/%u/%020" PRIu64 "-%08x%s.seg",
                   log->topic_files->directory_name, log->partition, segment->base, segment->salt,
                   more);
    return path;
}

static bool parse_field(const char **text, uint32_t digits, uint32_t *field)
{
    uint64_t number = 0;
    const bool parses = weir_name_skip(text, "-") && weir_name_number(text, digits, 16, &number);
    *field = (uint32_t)number;
    return parses;
}

static bool parse_rewriting(const char **text, struct weir_rewriting *rewriting)
{
    return parse_field(text, 8, &rewriting->generation) && parse_field(text, 8, &rewriting->span) &&
           parse_field(text, 8, &rewriting->messages) &&
           parse_field(text, 8, &rewriting->plain_kib) && parse_field(text, 2, &rewriting->form) &&
           rewriting->generation > 0 && rewriting->span > 0 &&
           rewriting->messages <= rewriting->span;
}

bool weir_segment_parse_name(const char *text, struct weir_segment_name *name)
{
    *name = (struct weir_segment_name){0};
    return weir_name_number(&text, 20, 10, &name->base) && name->base <= INT64_MAX &&
           parse_field(&text, 8, &name->salt) &&
           (*text != '-' || parse_rewriting(&text, &name->rewriting)) && strcmp(text, ".seg") == 0;
}

static int remove_if_segment(void *context, int directory, const char *text)
{
    const uint64_t *limit = context;
    struct weir_segment_name name;
    if (!weir_segment_parse_name(text, &name) || name.base >= *limit) {
        return 0;
    }
    return weir_file_remove(directory, text);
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
    return (struct weir_segment_header){.topic_id = log->topic_files->topic_id,
                                        .base = segment->base,
                                        .created_ns = segment->created_ns,
                                        .salt = segment->salt,
                                        .partition = log->partition};
}

void weir_segment_encode_header(const struct weir_log *log, const struct weir_segment *segment,
                                uint8_t header[WEIR_SEGMENT_HEADER])
{
    weir_segment_header_encode(header_of(log, segment), header);
}

bool weir_segment_decode_header(const struct weir_log *log, const struct weir_segment *segment,
                                const uint8_t header[WEIR_SEGMENT_HEADER], int64_t *created_ns)
{
    return weir_segment_header_matches(header_of(log, segment), header, created_ns);
}

static int open_or_create(const struct weir_storage *storage, uint32_t broker, const char *path,
                          int flags)
{
    const int directory = weir_storage_broker_fd(storage, broker);
    return (flags & O_CREAT) != 0 ? weir_access_create(&storage->access, directory, path, flags)
                                  : weir_sys_open(directory, path, flags);
}

int weir_storage_open_file(struct weir_storage *storage, uint32_t broker, const char *path,
                           int flags)
{
    const int fd = open_or_create(storage, broker, path, flags);
    if (fd != -EMFILE && fd != -ENFILE) {
        return fd;
    }
    weir_cache_shed(&storage->cache, WEIR_HANDLE_FD);
    return open_or_create(storage, broker, path, flags);
}

static struct weir_handle descriptor_on(const struct weir_storage *storage, uint32_t broker)
{
    return (struct weir_handle){.kind = WEIR_HANDLE_FD,
                                .broker = broker,
                                .generation = atomic_load(&storage->brokers[broker].generation)};
}

struct weir_handle *weir_segment_find_open(const struct weir_log *log, struct weir_segment *segment,
                                           uint32_t broker, enum weir_handle_kind kind)
{
    struct weir_handle wanted = descriptor_on(log->topic_files->storage, broker);
    wanted.kind = kind;
    return weir_cache_find(&log->topic_files->storage->cache, &segment->handles, &wanted);
}

int weir_segment_open(struct weir_log *log, struct weir_segment *segment, uint32_t broker,
                      struct weir_handle **handle)
{
    weir_assert(weir_holds(&log->lock));
    struct weir_storage *storage = log->topic_files->storage;
    struct weir_handle wanted = descriptor_on(storage, broker);
    *handle = weir_cache_find(&storage->cache, &segment->handles, &wanted);
    if (*handle != NULL) {
        return 0;
    }
    wanted.fd = weir_storage_open_file(storage, broker, weir_segment_path(log, segment).text,
                                       storage->is_read_only ? O_RDONLY : O_RDWR);
    if (wanted.fd < 0) {
        return wanted.fd;
    }
    *handle = weir_cache_add(&storage->cache, &segment->handles, &wanted);
    return *handle == NULL ? -ENOMEM : 0;
}

/* Maps no more than the file has, since an access beyond its end would raise SIGBUS. */
static int map_file(struct weir_storage *storage, int fd, uint32_t capacity,
                    struct weir_handle *mapping)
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
        weir_cache_shed(&storage->cache, WEIR_HANDLE_MAP);
        result = weir_sys_map(fd, mapping->size, mapping->is_writable, &address);
    }
    mapping->map = address;
    return result;
}

int weir_segment_map(struct weir_log *log, struct weir_segment *segment, uint32_t broker,
                     struct weir_handle **handle)
{
    weir_assert(weir_holds(&log->lock));
    struct weir_storage *storage = log->topic_files->storage;
    struct weir_handle *file = NULL;
    struct weir_handle wanted = {.kind = WEIR_HANDLE_MAP,
                                 .broker = broker,
                                 .generation = atomic_load(&storage->brokers[broker].generation),
                                 .is_writable =
                                     atomic_load(&storage->brokers[broker].is_writable_mapped)};
    *handle = weir_cache_find(&storage->cache, &segment->handles, &wanted);
    if (*handle != NULL) {
        return 0;
    }
    int result = weir_segment_open(log, segment, broker, &file);
    if (result < 0) {
        return result;
    }
    result = map_file(storage, file->fd, segment->capacity, &wanted);
    weir_cache_release(&storage->cache, file);
    if (result < 0) {
        return result;
    }
    *handle = weir_cache_add(&storage->cache, &segment->handles, &wanted);
    return *handle == NULL ? -ENOMEM : 0;
}

int weir_segment_read(struct weir_log *log, struct weir_segment *segment, uint32_t broker,
                      void *bytes, size_t size, uint32_t position)
{
    weir_assert(weir_holds(&log->lock));
    struct weir_handle *file = NULL;
    int result = weir_segment_open(log, segment, broker, &file);
    if (result == 0) {
        result = weir_file_read(file->fd, bytes, size, position);
        weir_cache_release(&log->topic_files->storage->cache, file);
    }
    return result;
}

int64_t weir_segment_read_created_ns(struct weir_log *log, struct weir_segment *segment)
{
    weir_assert(weir_holds(&log->lock));
    uint8_t header[WEIR_SEGMENT_HEADER];
    int64_t created_ns = -1;
    for (uint32_t rest = segment->present; rest != 0 && created_ns < 0; rest &= rest - 1) {
        if (weir_segment_read(log, segment, weir_bit_first(rest), header, sizeof header, 0) == 0) {
            (void)weir_segment_decode_header(log, segment, header, &created_ns);
        }
    }
    return created_ns;
}

int weir_segment_write(struct weir_log *log, struct weir_segment *segment, uint32_t broker,
                       const void *bytes, size_t size, uint32_t position)
{
    weir_assert(weir_holds(&log->lock));
    struct weir_handle *file = NULL;
    int result = weir_segment_open(log, segment, broker, &file);
    if (result == 0) {
        result = weir_file_write(file->fd, bytes, size, position);
        weir_cache_release(&log->topic_files->storage->cache, file);
    }
    return result;
}

int weir_segment_store(struct weir_log *log, struct weir_segment *segment, uint32_t broker,
                       const void *bytes, size_t size, uint32_t position)
{
    struct weir_storage *storage = log->topic_files->storage;
    struct weir_handle *mapping = NULL;
    if (segment->is_reserved && atomic_load(&log->is_busy) &&
        atomic_load(&storage->brokers[broker].is_writable_mapped)) {
        (void)weir_segment_map(log, segment, broker, &mapping);
    }
    const bool is_mapped =
        mapping != NULL && mapping->is_writable && position + size <= mapping->size;
    if (is_mapped) {
        memcpy(mapping->map + position, bytes, size);
    }
    weir_cache_release(&storage->cache, mapping);
    return is_mapped ? 0 : weir_segment_write(log, segment, broker, bytes, size, position);
}

int weir_segment_fail(const struct weir_log *log, const struct weir_segment *segment,
                      uint32_t broker, int result, const char *action, struct weir_error *error)
{
    return weir_storage_fail(log->topic_files->storage, broker, result, action,
                             weir_segment_path(log, segment).text, error);
}

int weir_segment_fail_over(struct weir_log *log, const struct weir_segment *segment,
                           uint32_t broker, int result, const char *action,
                           struct weir_error *error)
{
    weir_assert(weir_holds(&log->lock));
    struct weir_error cause;
    (void)weir_segment_fail(log, segment, broker, result, action, &cause);
    return weir_log_fail_over(log, broker, &cause, error);
}

static int make_directory(struct weir_storage *storage, uint32_t broker, const char *path)
{
    const int directory = weir_storage_broker_fd(storage, broker);
    const int result = weir_access_make_directory(&storage->access, directory, path);
    if (result != -EMFILE && result != -ENFILE) {
        return result;
    }
    weir_cache_shed(&storage->cache, WEIR_HANDLE_FD);
    return weir_access_make_directory(&storage->access, directory, path);
}

void weir_segment_unshare(struct weir_log *log, struct weir_segment *segment, uint32_t broker)
{
    weir_assert(weir_holds(&log->lock));
    struct weir_handle *file = NULL;
    if (!atomic_load(&log->topic_files->storage->brokers[broker].may_share_blocks)) {
        return;
    }
    int result = weir_segment_open(log, segment, broker, &file);
    if (result == 0) {
        result = weir_file_unshare(file->fd, segment->capacity);
        weir_cache_release(&log->topic_files->storage->cache, file);
    }
    segment->is_reserved = segment->is_reserved && result == 0;
}

int weir_log_make_directory(struct weir_log *log, uint32_t broker)
{
    weir_assert(weir_holds(&log->lock));
    if ((log->has_directory & weir_bit(broker)) != 0) {
        return 0;
    }
    int result =
        make_directory(log->topic_files->storage, broker, log->topic_files->directory_name);
    if (result == 0) {
        result = make_directory(log->topic_files->storage, broker, weir_log_path(log).text);
    }
    if (result == 0) {
        log->has_directory |= weir_bit(broker);
    }
    return result;
}

int weir_copy_bytes(const struct weir_handle *source, int fd, uint32_t capacity,
                    uint32_t *failed_broker)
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
        if (result < 0) {
            *failed_broker = source->broker;
        } else {
            result = weir_file_write(fd, piece, size, done);
        }
    }
    weir_sys_free(piece);
    return result < 0 ? result : weir_sys_sync_file(fd);
}
