#include "store/metadata_file.h"

#include <stdio.h>

#include "base/crc32c.h"
#include "format/identity.h"
#include "os/file.h"

#define METADATA_FILE_CHECKSUM_AT 32U
#define LARGEST_METADATA_FILE (256 * WEIR_MIB)

struct file_name {
    char text[16];
};

static struct file_name name_of(const char *name, uint32_t side)
{
    struct file_name file;
    (void)snprintf(file.text, sizeof file.text, "%s.%u", name, side & 1U);
    return file;
}

static uint32_t checksum_of(const uint8_t *bytes, size_t size)
{
    return weir_crc32c(weir_crc32c(0, bytes, METADATA_FILE_CHECKSUM_AT),
                       bytes + WEIR_METADATA_FILE_HEADER, size - WEIR_METADATA_FILE_HEADER);
}

static uint64_t generation_of(const struct weir_encoder *image)
{
    return image->size == 0 ? 0 : weir_load64(image->bytes + 24);
}

void weir_metadata_file_destroy(struct weir_metadata_file *metadata)
{
    weir_encoder_destroy(&metadata->image);
    weir_encoder_destroy(&metadata->draft);
}

/* Leaves the image empty if the file is not sound. */
static int read_image(int fd, const char *name, struct weir_encoder *image, uint64_t *file_bytes,
                      uint32_t *format)
{
    uint8_t header[WEIR_METADATA_FILE_HEADER];
    int result = weir_file_size(fd, "", file_bytes);
    if (result < 0 || (result = weir_file_read(fd, header, sizeof header, 0)) < 0) {
        return result == -EISDIR ? 0 : result;
    }
    if (header[0] != 'w' || memcmp(header + 1, name, 7) != 0) {
        return 0;
    }
    *format = weir_load32(header + 8);
    const uint64_t size = (uint64_t)weir_load32(header + 12) + WEIR_METADATA_FILE_HEADER;
    if (size > weir_min(*file_bytes, LARGEST_METADATA_FILE)) {
        return 0;
    }
    image->bytes = weir_sys_allocate((size_t)size);
    if (image->bytes == NULL) {
        return -ENOMEM;
    }
    image->capacity = (size_t)size;
    result = weir_file_read(fd, image->bytes, image->capacity, 0);
    if (result == 0 && weir_load32(image->bytes + 12) == size - WEIR_METADATA_FILE_HEADER &&
        weir_load32(image->bytes + METADATA_FILE_CHECKSUM_AT) ==
            checksum_of(image->bytes, image->capacity)) {
        image->size = image->capacity;
    }
    return result;
}

struct side {
    struct weir_encoder image;
    uint64_t file_bytes;
    uint32_t format;
};

static int read_side(const struct weir_metadata_file *metadata, int directory, uint32_t index,
                     struct side *side)
{
    int result = 0;
    /* A live owner may be writing it just now, and its twin may be older. */
    for (uint32_t tries = 0; tries < 4 && (result == 0 || result == -EIO) && side->image.size == 0;
         tries++) {
        const int fd = weir_sys_open(directory, name_of(metadata->name, index).text, O_RDONLY);
        if (fd == -ENOENT) {
            return 0;
        }
        weir_encoder_destroy(&side->image);
        result =
            fd < 0 ? fd
                   : read_image(fd, metadata->name, &side->image, &side->file_bytes, &side->format);
        if (fd >= 0) {
            weir_sys_close(fd);
        }
    }
    if (side->image.size > 0 && metadata->store_id != 0 &&
        weir_load64(side->image.bytes + 16) != metadata->store_id) {
        side->image.size = 0;
    }
    return result;
}

static int keep_newest(struct weir_metadata_file *metadata, struct side sides[2], const char *place,
                       struct weir_pair *pair, struct weir_reporter *reporter,
                       struct weir_error *error)
{
    const int sound = (sides[0].image.size > 0) + (sides[1].image.size > 0);
    for (uint32_t index = 0; index < 2; index++) {
        if (sides[index].format > WEIR_FORMAT && (sides[index].image.size > 0 || sound == 0)) {
            return weir_fail(error, WEIR_E_VERSION,
                             "%s/%s has format %u, and weir %s reads only up to %u", place,
                             name_of(metadata->name, index).text, sides[index].format, WEIR_VERSION,
                             WEIR_FORMAT);
        }
        if (sides[index].image.size == 0 && sound > 0) {
            weir_report(reporter, WEIR_FINDING(WEIR_FOUND_METADATA),
                        "%s/%s is damaged or missing, and its twin stands in", place,
                        name_of(metadata->name, index).text);
        }
    }
    const uint64_t generations[2] = {generation_of(&sides[0].image),
                                     generation_of(&sides[1].image)};
    const uint32_t newest = generations[1] > generations[0] ? 1 : 0;
    *pair = (struct weir_pair){.generation = weir_min(generations[0], generations[1]),
                               .written = generations[newest],
                               .synced = generations[newest],
                               .file_bytes = weir_min(sides[0].file_bytes, sides[1].file_bytes),
                               .first = 1 - newest};
    if (generations[newest] > metadata->generation) {
        const struct weir_encoder older = metadata->image;
        metadata->image = sides[newest].image;
        sides[newest].image = older;
        metadata->generation = generations[newest];
        metadata->store_id = weir_load64(metadata->image.bytes + 16);
    }
    return sound;
}

int weir_metadata_file_read(struct weir_metadata_file *metadata, int directory, const char *place,
                            struct weir_pair *pair, struct weir_reporter *reporter,
                            struct weir_error *error)
{
    struct side sides[2] = {0};
    const int results[2] = {read_side(metadata, directory, 0, &sides[0]),
                            read_side(metadata, directory, 1, &sides[1])};
    const uint32_t failed = results[0] < 0 ? 0 : 1;
    /*
     * The twin stands in after an I/O error. Any other error may be temporary, so it fails the read
     * rather than risk older data.
     */
    const bool has_twin = results[failed] == -EIO && sides[1 - failed].image.size > 0;
    int code = WEIR_OK;
    if (results[failed] < 0 && !has_twin) {
        code = weir_fail_system(error, results[failed], "cannot read %s/%s", place,
                                name_of(metadata->name, failed).text);
    } else {
        code = keep_newest(metadata, sides, place, pair, reporter, error);
    }
    weir_encoder_destroy(&sides[0].image);
    weir_encoder_destroy(&sides[1].image);
    return code;
}

struct weir_decoder weir_metadata_file_content(const struct weir_metadata_file *metadata)
{
    return (struct weir_decoder){.next = metadata->image.bytes + WEIR_METADATA_FILE_HEADER,
                                 .end = metadata->image.bytes + metadata->image.size};
}

uint32_t weir_metadata_file_format(const struct weir_metadata_file *metadata)
{
    return weir_load32(metadata->image.bytes + 8);
}

struct weir_encoder *weir_metadata_file_draft(struct weir_metadata_file *metadata)
{
    const uint8_t header[WEIR_METADATA_FILE_HEADER] = {'w'};
    metadata->draft.size = 0;
    metadata->draft.has_failed = false;
    weir_put_bytes(&metadata->draft, header, sizeof header);
    return &metadata->draft;
}

void weir_metadata_file_finish(struct weir_metadata_file *metadata)
{
    const struct weir_encoder draft = metadata->draft;
    const size_t content = draft.size - WEIR_METADATA_FILE_HEADER;
    if (draft.size == metadata->image.size &&
        weir_load32(metadata->image.bytes + 8) == WEIR_FORMAT &&
        memcmp(draft.bytes + WEIR_METADATA_FILE_HEADER,
               metadata->image.bytes + WEIR_METADATA_FILE_HEADER, content) == 0) {
        return;
    }
    memcpy(draft.bytes + 1, metadata->name, 7);
    weir_store32(draft.bytes + 8, WEIR_FORMAT);
    weir_store32(draft.bytes + 12, (uint32_t)content);
    weir_store64(draft.bytes + 16, metadata->store_id);
    weir_store64(draft.bytes + 24, ++metadata->generation);
    weir_store32(draft.bytes + METADATA_FILE_CHECKSUM_AT, checksum_of(draft.bytes, draft.size));
    metadata->draft = metadata->image;
    metadata->image = draft;
}

/* A write that fails may have got as far as the last byte in which the file differed. */
static bool may_hold(int fd, const struct weir_encoder *image)
{
    uint8_t header[WEIR_METADATA_FILE_HEADER];
    return weir_file_read(fd, header, sizeof header, 0) < 0 ||
           memcmp(header, image->bytes, sizeof header) == 0;
}

static int write_side(const struct weir_encoder *image, int fd, struct weir_pair *pair,
                      uint64_t grown_bytes, bool *has_grown)
{
    if (grown_bytes > 0) {
        weir_file_prefer_in_place(fd);
        *has_grown = weir_file_grow(fd, grown_bytes) >= 0 && *has_grown;
    }
    const int result = weir_file_write(fd, image->bytes, image->size, 0);
    if (result >= 0 || may_hold(fd, image)) {
        pair->written = generation_of(image);
    }
    return result < 0 ? result : weir_sys_sync_file(fd);
}

static int sync_side(int directory, const char *name)
{
    const int fd = weir_sys_open(directory, name, O_RDONLY);
    if (fd < 0) {
        return fd == -ENOENT ? 0 : fd;
    }
    const int result = weir_sys_sync_file(fd);
    weir_sys_close(fd);
    return result;
}

int weir_metadata_file_sync(const char *name, int directory, const char *place,
                            struct weir_error *error)
{
    const int results[2] = {sync_side(directory, name_of(name, 0).text),
                            sync_side(directory, name_of(name, 1).text)};
    /* One file that fails is what its twin is for. */
    const bool has_twin =
        (results[0] == 0 && results[1] == -EIO) || (results[1] == 0 && results[0] == -EIO);
    int result = has_twin ? 0 : results[results[0] < 0 ? 0 : 1];
    if (result == 0) {
        result = weir_directory_sync(directory, "");
    }
    return result < 0 && result != -EROFS
               ? weir_fail_system(error, result, "cannot sync %s/%s.0 and %s.1", place, name, name)
               : WEIR_OK;
}

static bool is_missing(const char *name, int directory, uint32_t side)
{
    struct stat status;
    return weir_sys_stat(directory, name_of(name, side).text, &status) == -ENOENT;
}

int weir_metadata_file_write(const struct weir_metadata_file *metadata,
                             const struct weir_encoder *image, const struct weir_access *access,
                             int directory, const char *place, struct weir_pair *pair,
                             struct weir_error *error)
{
    const char *name = metadata->name;
    if (pair->generation != 0 &&
        (is_missing(name, directory, 0) || is_missing(name, directory, 1))) {
        /* The one that is left, if any, is whole, and the one that is missing goes first. */
        pair->first = is_missing(name, directory, 0) ? 0 : 1;
        pair->generation = 0;
        pair->file_bytes = 0;
        pair->is_named = false;
    }
    if (pair->generation == generation_of(image)) {
        return WEIR_OK;
    }
    const uint64_t file_bytes =
        weir_max(atomic_load(&metadata->file_bytes), weir_whole_blocks(image->size));
    const uint64_t grown_bytes = file_bytes > pair->file_bytes ? file_bytes : 0;
    bool has_grown = grown_bytes > 0;
    for (uint32_t turn = 0; turn < 2; turn++) {
        const struct file_name file = name_of(name, pair->first);
        const int fd = weir_access_create(access, directory, file.text, O_RDWR);
        int result = fd < 0 ? fd : write_side(image, fd, pair, grown_bytes, &has_grown);
        if (fd >= 0) {
            weir_sys_close(fd);
        }
        if (result == 0 && !pair->is_named) {
            result = weir_directory_sync(directory, "");
        }
        if (result < 0) {
            return weir_fail_system(error, result, "cannot write %s/%s", place, file.text);
        }
        pair->synced = generation_of(image);
        pair->first ^= 1U;
    }
    pair->file_bytes = has_grown ? grown_bytes : pair->file_bytes;
    pair->generation = generation_of(image);
    pair->is_named = true;
    return WEIR_OK;
}

void weir_metadata_file_remove(const char *name, int directory)
{
    (void)weir_file_remove(directory, name_of(name, 0).text);
    (void)weir_file_remove(directory, name_of(name, 1).text);
}
