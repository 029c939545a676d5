#include "backup/target.h"

#include "broker/identity.h"
#include "log/ids.h"
#include "store/catalog.h"
#include "store/id_file.h"
#include "store/offsets.h"
#include "store/topic_directory.h"

static int fail_target(const struct weir_target *target, int result, const char *name,
                       struct weir_error *error)
{
    return weir_fail_system(error, result, "cannot write %s/%s", target->path, name);
}

/* By walking up, since a path may lead there through links. */
static bool lies_within(int directory, const struct weir_storage *storage)
{
    struct stat below = {0};
    struct stat status = {0};
    bool is_within = false;
    int fd = weir_sys_open(directory, ".", O_PATH);
    while (fd >= 0 && !is_within && weir_sys_stat(fd, "", &status) == 0 &&
           (status.st_dev != below.st_dev || status.st_ino != below.st_ino)) {
        const int parent = weir_sys_open(fd, "..", O_PATH);
        is_within = status.st_dev == storage->device && status.st_ino == storage->inode;
        below = status;
        weir_sys_close(fd);
        fd = parent;
    }
    if (fd >= 0) {
        weir_sys_close(fd);
    }
    return is_within;
}

/* The root of a filesystem counts as empty. */
static int is_in_the_way(void *context, int directory, const char *name)
{
    (void)context;
    (void)directory;
    return strcmp(name, "lost+found") != 0;
}

static int open_directory(struct weir_target *target, struct weir_error *error)
{
    struct stat status;
    int result = weir_sys_stat(AT_FDCWD, target->path, &status);
    if (result == -ENOENT) {
        result = weir_access_make_directory(target->logs.access, AT_FDCWD, target->path);
        target->is_made = result == 0;
    }
    target->directory = result < 0 ? result : weir_directory_open(AT_FDCWD, target->path);
    if (target->directory == -ENOENT) {
        return weir_fail(error, WEIR_E_NOT_FOUND, "%s cannot be made: its parent does not exist",
                         target->path);
    }
    if (target->directory == -ENOTDIR) {
        return weir_fail(error, WEIR_E_INVALID, "%s is not a directory", target->path);
    }
    return target->directory < 0
               ? weir_fail_system(error, target->directory, "the store's owner cannot make %s",
                                  target->path)
               : WEIR_OK;
}

static int mark_unfinished(struct weir_target *target, int flags)
{
    const int fd =
        weir_access_create(target->logs.access, target->directory, WEIR_UNFINISHED_FILE, flags);
    if (fd < 0) {
        return fd;
    }
    target->is_marked = true;
    weir_sys_close(fd);
    return weir_directory_sync(target->directory, "");
}

int weir_target_open(struct weir_target *target, const struct weir_storage *storage,
                     const char *directory, struct weir_error *error)
{
    *target = (struct weir_target){.logs = {.access = &storage->access, .path = target->path},
                                   .directory = -1,
                                   .store_id = weir_sys_random() | 1U};
    if (directory == NULL || directory[0] == '\0') {
        return weir_fail(error, WEIR_E_INVALID, "the directory's name is empty");
    }
    if (weir_path_absolute(directory, target->path, sizeof target->path) < 0) {
        return weir_fail(error, WEIR_E_LIMIT, "a directory's full path has at most %d bytes",
                         WEIR_PATH_SIZE - 1);
    }
    const int code = open_directory(target, error);
    if (code < 0) {
        return code;
    }
    if (lies_within(target->directory, storage)) {
        return weir_fail(error, WEIR_E_INVALID, "the backup %s would lie within the store",
                         target->path);
    }
    int result = weir_directory_list(target->directory, ".", is_in_the_way, NULL);
    result = result != 0 ? result : mark_unfinished(target, O_WRONLY | O_EXCL);
    if (result > 0 || result == -EEXIST) {
        return weir_fail(error, WEIR_E_EXISTS, "%s is not empty; a backup needs a new directory",
                         target->path);
    }
    return result < 0 ? fail_target(target, result, WEIR_UNFINISHED_FILE, error) : WEIR_OK;
}

int weir_target_make_brokers(struct weir_target *target, const struct weir_backup_state *state,
                             struct weir_error *error)
{
    for (uint32_t id = 0; id < state->broker_count; id++) {
        const struct weir_inner_broker broker = weir_inner_broker_of(id);
        const struct weir_identity identity = {
            .store_id = target->store_id, .uid = state->broker_uids[id], .id = id};
        int result =
            weir_access_make_directory(target->logs.access, target->directory, broker.name);
        result = result < 0 ? result : weir_directory_open(target->directory, broker.name);
        if (result >= 0) {
            target->logs.brokers[target->broker_count++] = result;
            result = weir_identity_write(target->logs.access, result, &identity);
        }
        if (result < 0) {
            return fail_target(target, result, broker.name, error);
        }
    }
    return WEIR_OK;
}

static int begin_logs(struct weir_target *target, const struct weir_backup_topic *saved, int fd,
                      uint8_t *ids, struct weir_error *error)
{
    const uint32_t places = (uint32_t)saved->options.dedup_ids;
    const size_t size = (size_t)places * WEIR_SAVED_ID;
    for (uint32_t partition = 0; partition < saved->options.partitions; partition++) {
        struct weir_export *export = &saved->exports[partition];
        memset(ids, 0, size);
        const int code = weir_export_begin(export, weir_topic_log(saved->topic, partition),
                                           saved->options.replicas, ids, places, error);
        if (code < 0) {
            return code;
        }
        target->logs.progress.total_offsets += export->end - export->next;
        target->logs.progress.bytes += size;
        const int result = weir_file_write(fd, ids, size, (uint64_t)partition * size);
        if (result < 0) {
            return fail_target(target, result, weir_id_file_name_of(saved->topic, places).text,
                               error);
        }
    }
    return WEIR_OK;
}

int weir_target_begin_topic(struct weir_target *target, const struct weir_backup_topic *saved,
                            struct weir_error *error)
{
    const uint32_t places = (uint32_t)saved->options.dedup_ids;
    const struct weir_id_file_name name = weir_id_file_name_of(saved->topic, places);
    const int fd = places == 0 ? -1
                               : weir_access_create(target->logs.access, target->directory,
                                                    name.text, O_WRONLY | O_EXCL);
    if (places != 0 && fd < 0) {
        return fail_target(target, fd, name.text, error);
    }
    uint8_t *ids = weir_sys_allocate((size_t)places * WEIR_SAVED_ID);
    int code = ids == NULL ? weir_fail_memory(error) : begin_logs(target, saved, fd, ids, error);
    weir_sys_free(ids);
    if (fd >= 0) {
        const int result = code < 0 ? 0 : weir_sys_sync_file(fd);
        code = result < 0 ? fail_target(target, result, name.text, error) : code;
        weir_sys_close(fd);
    }
    return code;
}

static int write_metadata_file(const struct weir_target *target, struct weir_metadata_file *file,
                               struct weir_error *error)
{
    int code = file->draft.has_failed ? weir_fail_memory(error) : WEIR_OK;
    if (code == WEIR_OK) {
        weir_metadata_file_finish(file);
        code = weir_metadata_file_write(file, &file->image, target->logs.access, target->directory,
                                        target->path, &(struct weir_pair){0}, error);
    }
    weir_metadata_file_destroy(file);
    return code;
}

static int write_metadata(const struct weir_target *target, const struct weir_store *store,
                          const struct weir_backup_state *state, struct weir_error *error)
{
    struct weir_metadata_file catalog = {.name = store->catalog.name, .store_id = target->store_id};
    struct weir_metadata_file offsets = {.name = store->offsets.name, .store_id = target->store_id};
    weir_catalog_encode_backup(state, weir_metadata_file_draft(&catalog));
    const int code = write_metadata_file(target, &catalog, error);
    if (code < 0) {
        return code;
    }
    weir_offsets_encode_backup(store, state, weir_metadata_file_draft(&offsets));
    return write_metadata_file(target, &offsets, error);
}

int weir_target_finish(struct weir_target *target, const struct weir_store *store,
                       const struct weir_backup_state *state, struct weir_error *error)
{
    const int code = write_metadata(target, store, state, error);
    if (code < 0) {
        return code;
    }
    int result = 0;
    for (uint32_t id = 0; id < target->broker_count && result == 0; id++) {
        result = weir_directory_sync(target->logs.brokers[id], "");
    }
    target->is_whole = result == 0;
    result = result < 0 ? result : weir_file_remove(target->directory, WEIR_UNFINISHED_FILE);
    result = result < 0 ? result : weir_directory_sync(target->directory, "");
    if (result == 0) {
        result = weir_directory_sync(target->directory, "..");
        result = result == -EACCES ? 0 : result;
    }
    return result < 0 ? weir_fail_system(error, result, "cannot sync %s", target->path) : WEIR_OK;
}

static void empty_broker(int directory, const struct weir_backup_state *state)
{
    for (uint32_t index = 0; index < state->topic_count; index++) {
        (void)weir_topic_directory_remove(
            directory, state->topics[index].topic->quota.topic_files.directory_name);
    }
    (void)weir_identity_remove(directory);
}

static int is_left_over(void *context, int directory, const char *name)
{
    return strcmp(name, WEIR_UNFINISHED_FILE) != 0 && is_in_the_way(context, directory, name) != 0;
}

static void remove_files(struct weir_target *target, const struct weir_backup_state *state)
{
    /* Without a mark, a part would pass for a store. */
    if (target->is_whole && mark_unfinished(target, O_WRONLY) < 0) {
        return;
    }
    weir_metadata_file_remove("catalog", target->directory);
    weir_metadata_file_remove("offsets", target->directory);
    for (uint32_t index = 0; index < state->topic_count; index++) {
        const struct weir_backup_topic *saved = &state->topics[index];
        (void)weir_file_remove(
            target->directory,
            weir_id_file_name_of(saved->topic, (uint32_t)saved->options.dedup_ids).text);
    }
    for (uint32_t id = 0; id < state->broker_count; id++) {
        if (id < target->broker_count) {
            empty_broker(target->logs.brokers[id], state);
        }
        (void)weir_directory_remove(target->directory, weir_inner_broker_of(id).name);
    }
    if (weir_directory_list(target->directory, ".", is_left_over, NULL) == 0 &&
        weir_directory_sync(target->directory, "") == 0) {
        (void)weir_file_remove(target->directory, WEIR_UNFINISHED_FILE);
    }
}

void weir_target_close(struct weir_target *target, const struct weir_backup_state *state,
                       bool keeps)
{
    if (!keeps && target->is_marked) {
        remove_files(target, state);
    }
    for (uint32_t id = 0; id < target->broker_count; id++) {
        weir_sys_close(target->logs.brokers[id]);
    }
    if (target->directory >= 0) {
        weir_sys_close(target->directory);
    }
    if (!keeps && target->is_made) {
        (void)weir_directory_remove(AT_FDCWD, target->path);
    }
}
