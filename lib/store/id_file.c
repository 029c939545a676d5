#include "store/id_file.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/name.h"
#include "log/ids.h"
#include "log/sync.h"

#define IDS_AT_ONCE 4096U

struct id_file {
    struct weir_topic *topic;
    uint32_t size; /* in ids for each partition */
    int fd;
    uint8_t *buffer; /* for IDS_AT_ONCE */
    struct weir_id_file_name name;
};

uint64_t weir_id_file_bytes(uint32_t partitions, uint64_t dedup_ids)
{
    const uint64_t bytes = weir_whole_blocks(partitions * dedup_ids * WEIR_SAVED_ID);
    /* With its part of the extent blocks. */
    return bytes + bytes / 1024;
}

struct weir_id_file_name weir_id_file_name_of(const struct weir_topic *topic, uint32_t size)
{
    struct weir_id_file_name name;
    (void)snprintf(name.text, sizeof name.text, "ids-%016" PRIx64 "-%08x",
                   topic->quota.topic_files.topic_id, size);
    return name;
}

static struct id_file id_file_of(struct weir_topic *topic, uint32_t size)
{
    return (struct id_file){
        .topic = topic, .size = size, .fd = -1, .name = weir_id_file_name_of(topic, size)};
}

static void close_id_file(const struct id_file *file)
{
    if (file->fd >= 0) {
        weir_sys_close(file->fd);
    }
    weir_sys_free(file->buffer);
}

static uint64_t position_of(const struct id_file *file, uint32_t partition, uint64_t number)
{
    return ((uint64_t)partition * file->size + number % file->size) * WEIR_SAVED_ID;
}

/* How many from a number on lie together in the file, and fit the buffer. */
static size_t stretch_of(const struct id_file *file, uint64_t number, uint64_t end)
{
    return (size_t)weir_min(weir_min(end - number, file->size - number % file->size), IDS_AT_ONCE);
}

/* As it will be once the checkpoint counts. */
static uint32_t drafted_size(const struct weir_topic *topic, const struct weir_change *change)
{
    if (topic != change->topic) {
        return (uint32_t)topic->quota.options.dedup_ids;
    }
    return change->options == NULL ? 0 : (uint32_t)change->options->dedup_ids;
}

/* Returns how many counts of ids are to follow. */
static uint32_t encode_topic(const struct weir_topic *topic, uint32_t size, uint64_t duplicates,
                             struct weir_encoder *encoder)
{
    const uint32_t partitions = size == 0 ? 0 : topic->partitions;
    if (size != 0 || duplicates != 0) {
        weir_put(encoder, topic->quota.topic_files.topic_id);
        weir_put(encoder, duplicates);
        weir_put(encoder, size);
        weir_put(encoder, partitions);
    }
    return partitions;
}

void weir_id_files_encode(const struct weir_store *store, const struct weir_change *change,
                          struct weir_encoder *encoder)
{
    for (uint32_t index = 0; index < store->registry->topic_count; index++) {
        const struct weir_topic *topic = store->registry->topics[index];
        const uint32_t partitions = encode_topic(topic, drafted_size(topic, change),
                                                 atomic_load(&topic->duplicates), encoder);
        for (uint32_t partition = 0; partition < partitions; partition++) {
            weir_put(encoder, topic->pending_checkpoints[partition].id_count);
        }
    }
    weir_put(encoder, 0);
}

void weir_id_files_encode_backup(const struct weir_backup_state *state,
                                 struct weir_encoder *encoder)
{
    for (uint32_t index = 0; index < state->topic_count; index++) {
        const struct weir_backup_topic *saved = &state->topics[index];
        const uint32_t partitions = encode_topic(saved->topic, (uint32_t)saved->options.dedup_ids,
                                                 saved->duplicates, encoder);
        for (uint32_t partition = 0; partition < partitions; partition++) {
            weir_put(encoder, saved->exports[partition].id_count);
        }
    }
    weir_put(encoder, 0);
}

/* Adds to `*damaged`. What cannot be read is, and so is all of a file that is gone. */
static void read_partition(const struct id_file *file, uint32_t partition, uint64_t end,
                           uint64_t *damaged)
{
    struct weir_log *log = weir_topic_log(file->topic, partition);
    uint64_t number = weir_less(end, weir_min(file->size, log->ids.table.size));
    weir_ids_restart(log, number);
    for (size_t count = 0; number < end; number += count) {
        count = stretch_of(file, number, end);
        if (file->fd < 0 || weir_file_read(file->fd, file->buffer, count * WEIR_SAVED_ID,
                                           position_of(file, partition, number)) < 0) {
            memset(file->buffer, 0, count * WEIR_SAVED_ID);
        }
        *damaged += weir_ids_restore(log, file->buffer, count, file->size);
    }
}

static int read_id_file(const struct weir_store *store, struct id_file *file,
                        struct weir_decoder *decoder, struct weir_reporter *reporter,
                        struct weir_error *error)
{
    struct weir_topic *topic = file->topic;
    uint64_t damaged = 0;
    file->buffer = weir_sys_allocate((size_t)IDS_AT_ONCE * WEIR_SAVED_ID);
    if (file->buffer == NULL) {
        return weir_fail_memory(error);
    }
    file->fd = weir_sys_open(store->storage->directory, file->name.text, O_RDONLY);
    if (file->fd < 0 && file->fd != -ENOENT) {
        return weir_fail_system(error, file->fd, "cannot open %s/%s", store->storage->path,
                                file->name.text);
    }
    for (uint32_t partition = 0; partition < topic->partitions; partition++) {
        read_partition(file, partition, weir_get(decoder, INT64_MAX), &damaged);
    }
    if (damaged > 0) {
        weir_report(reporter,
                    (struct weir_finding){
                        .kind = WEIR_FOUND_METADATA, .topic = topic->name, .count = damaged},
                    "%s/%s has lost %" PRIu64 " ids, so \"%s\" would store their repeats",
                    store->storage->path, file->name.text, damaged, topic->name);
    }
    /* Without a size on record, the next checkpoint writes all of it. */
    weir_topic_set_recorded_ids(topic, damaged == 0 && file->fd >= 0 ? file->size : 0);
    return WEIR_OK;
}

int weir_id_files_decode(struct weir_store *store, struct weir_decoder *decoder,
                         struct weir_reporter *reporter, struct weir_error *error)
{
    int code = WEIR_OK;
    for (uint64_t id = 0; code == WEIR_OK && (id = weir_get(decoder, UINT64_MAX)) != 0;) {
        struct weir_topic *topic = weir_topic_with_id(store->registry, id);
        const uint64_t duplicates = weir_get(decoder, INT64_MAX);
        const uint32_t size = weir_get32(decoder, WEIR_MAX_DEDUP_IDS);
        uint32_t partitions = weir_get32(decoder, WEIR_MAX_PARTITIONS);
        if (topic != NULL) {
            weir_topic_restore_duplicates(topic, duplicates);
        }
        if (topic != NULL && size != 0 && partitions == topic->partitions &&
            weir_log_has_ids(weir_topic_log(topic, 0))) {
            struct id_file file = id_file_of(topic, size);
            code = read_id_file(store, &file, decoder, reporter, error);
            close_id_file(&file);
            continue;
        }
        for (; partitions > 0; partitions--) {
            (void)weir_get(decoder, INT64_MAX);
        }
    }
    return code;
}

static int write_partition(const struct id_file *file, uint32_t partition)
{
    struct weir_log *log = weir_topic_log(file->topic, partition);
    const uint64_t end = file->topic->pending_checkpoints[partition].id_count;
    const uint64_t saved = file->size == file->topic->recorded_ids ? log->ids.saved : 0;
    int result = 0;
    size_t count = 0;
    for (uint64_t number = weir_max(saved, weir_less(end, file->size)); number < end && result == 0;
         number += count) {
        count = stretch_of(file, number, end);
        weir_ids_save(log, number, count, file->buffer);
        result = weir_file_write(file->fd, file->buffer, count * WEIR_SAVED_ID,
                                 position_of(file, partition, number));
    }
    return result;
}

/* One that is new, or was removed from outside, gets its whole size and then all the ids. */
static int open_for_writing(struct weir_store *store, struct id_file *file)
{
    const uint64_t bytes = (uint64_t)file->topic->partitions * file->size * WEIR_SAVED_ID;
    uint64_t found = 0;
    file->fd = weir_access_create(&store->storage->access, store->storage->directory,
                                  file->name.text, O_RDWR);
    int result = file->fd < 0 ? file->fd : weir_file_size(file->fd, "", &found);
    if (result < 0 || found >= bytes) {
        return result;
    }
    if (file->size == file->topic->recorded_ids) {
        weir_topic_set_recorded_ids(file->topic, 0);
    }
    weir_file_prefer_in_place(file->fd);
    result = weir_file_grow(file->fd, bytes);
    weir_id_files_measure(store);
    return result < 0 ? result : 0;
}

static int write_id_file(struct weir_store *store, struct id_file *file)
{
    file->buffer = weir_sys_allocate((size_t)IDS_AT_ONCE * WEIR_SAVED_ID);
    int result = file->buffer == NULL ? -ENOMEM : open_for_writing(store, file);
    for (uint32_t partition = 0; partition < file->topic->partitions && result == 0; partition++) {
        result = write_partition(file, partition);
    }
    result = result < 0 ? result : weir_sys_sync_file(file->fd);
    return result < 0 || file->size == file->topic->recorded_ids
               ? result
               : weir_directory_sync(store->storage->directory, "");
}

static bool has_unsaved_ids(const struct weir_topic *topic)
{
    for (uint32_t partition = 0; partition < topic->partitions; partition++) {
        if (topic->pending_checkpoints[partition].id_count !=
            weir_topic_log(topic, partition)->ids.saved) {
            return true;
        }
    }
    return false;
}

int weir_id_files_write(struct weir_store *store, const struct weir_change *change,
                        struct weir_error *error)
{
    for (uint32_t index = 0; index < store->registry->topic_count; index++) {
        struct weir_topic *topic = store->registry->topics[index];
        const uint32_t size = drafted_size(topic, change);
        if (size == 0 || (size == topic->recorded_ids && !has_unsaved_ids(topic))) {
            continue;
        }
        struct id_file file = id_file_of(topic, size);
        const int result = write_id_file(store, &file);
        close_id_file(&file);
        if (result < 0) {
            return weir_fail_system(error, result, "cannot write %s/%s", store->storage->path,
                                    file.name.text);
        }
    }
    return WEIR_OK;
}

struct id_survey {
    const struct weir_store *store;
    uint64_t bytes;
    bool removes; /* the files that the offsets do not name */
};

static int survey_id_file(void *context, int directory, const char *name)
{
    struct id_survey *survey = context;
    const char *rest = name;
    uint64_t topic_id = 0;
    uint64_t size = 0;
    uint64_t bytes = 0;
    if (!weir_name_skip(&rest, "ids-") || !weir_name_number(&rest, 16, 16, &topic_id) ||
        !weir_name_skip(&rest, "-") || !weir_name_number(&rest, 8, 16, &size) || rest[0] != '\0') {
        return 0;
    }
    const struct weir_topic *topic = weir_topic_with_id(survey->store->registry, topic_id);
    const bool goes = survey->removes && (topic == NULL || topic->recorded_ids != size);
    if ((!goes || weir_file_remove(directory, name) < 0) &&
        weir_file_size(directory, name, &bytes) == 0) {
        /* One that could not be given its size still counts, so that it is not overlooked. */
        survey->bytes += weir_id_file_bytes(1, weir_max(bytes / WEIR_SAVED_ID, 1));
    }
    return 0;
}

static void survey_id_files(struct weir_store *store, bool removes)
{
    struct id_survey survey = {.store = store, .removes = removes};
    const bool is_whole =
        weir_directory_list(store->storage->directory, ".", survey_id_file, &survey) == 0;
    store->id_file_bytes = is_whole ? survey.bytes : weir_max(survey.bytes, store->id_file_bytes);
}

void weir_id_files_measure(struct weir_store *store)
{
    survey_id_files(store, false);
}

void weir_id_files_confirm(struct weir_store *store, const struct weir_change *change)
{
    uint64_t bytes = 0;
    for (uint32_t index = 0; index < store->registry->topic_count; index++) {
        struct weir_topic *topic = store->registry->topics[index];
        weir_topic_set_recorded_ids(topic, drafted_size(topic, change));
        bytes += weir_id_file_bytes(topic->partitions, topic->recorded_ids);
    }
    if (bytes != store->id_file_bytes) {
        survey_id_files(store, true);
    }
}
