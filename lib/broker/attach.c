#include "broker/attach.h"

#include <stdio.h>

#include "broker/identity.h"

int weir_storage_locate(const struct weir_storage *storage, const char *directory,
                        char location[WEIR_PATH_SIZE], struct weir_error *error)
{
    if (directory == NULL || directory[0] == '\0') {
        return weir_fail(error, WEIR_E_INVALID, "the directory's name is empty");
    }
    const size_t length = strlen(storage->path);
    if (weir_path_absolute(directory, location, WEIR_PATH_SIZE) < 0) {
        return weir_fail(error, WEIR_E_LIMIT, "a directory's full path has at most %d bytes",
                         WEIR_PATH_SIZE - 1);
    }
    if (length > 0 && strcmp(location, storage->path) == 0) {
        return weir_fail(error, WEIR_E_INVALID, "%s is the store itself", location);
    }
    if (length > 0 && strncmp(location, storage->path, length) == 0 && location[length] == '/' &&
        location[length + 1] != '/' && strstr(location + length, "/..") == NULL) {
        memmove(location, location + length + 1, strlen(location + length));
    }
    return WEIR_OK;
}

int weir_storage_identify(const struct weir_storage *storage, const char *location,
                          struct weir_identity *identity, struct weir_error *error)
{
    const int directory = weir_directory_open(storage->directory, location);
    const int result = directory < 0 ? directory : weir_identity_read(directory, identity);
    if (directory >= 0) {
        weir_sys_close(directory);
    }
    if (result == -EPROTO) {
        return weir_fail(error, WEIR_E_VERSION, "the broker %s has a newer format", location);
    }
    if (result == -ENOTDIR) {
        return weir_fail(error, WEIR_E_INVALID, "%s is not a directory", location);
    }
    if (result < 0 && result != -ENOENT) {
        return weir_fail_system(error, result, "cannot read the broker %s", location);
    }
    return result < 0 ? 0 : result;
}

int weir_storage_write_identity(const struct weir_storage *storage, const char *location,
                                const struct weir_identity *identity)
{
    int result = weir_access_make_directory(&storage->access, storage->directory, location);
    const int directory = result < 0 ? result : weir_directory_open(storage->directory, location);
    if (directory < 0) {
        return directory;
    }
    result = weir_identity_write(&storage->access, directory, identity);
    if (result == 0) {
        result = weir_directory_sync(directory, "..");
        result = result == -EACCES ? 0 : result;
    }
    if (result < 0) {
        (void)weir_identity_remove(directory);
    }
    weir_sys_close(directory);
    return result;
}

/* A directory that root owns may be a mount point. The catalog's owner is then the store's. */
static struct weir_access access_of(int directory, const struct stat *status)
{
    struct stat catalog;
    const bool asks_catalog =
        status->st_uid == 0 && weir_sys_stat(directory, "catalog.0", &catalog) == 0;
    return (struct weir_access){.user = asks_catalog ? catalog.st_uid : status->st_uid,
                                .group = status->st_gid,
                                .mode = status->st_mode};
}

int weir_storage_open_directory(struct weir_storage *storage, const char *directory, bool may_make,
                                struct weir_error *error)
{
    char path[WEIR_PATH_SIZE];
    struct stat status = {0};
    const int code = weir_storage_locate(storage, directory, path, error);
    if (code < 0) {
        return code;
    }
    memcpy(storage->path, path, sizeof path);
    int result = may_make ? weir_directory_make(AT_FDCWD, path) : 0;
    if (result == 0) {
        result = weir_directory_open(AT_FDCWD, path);
    }
    if (result >= 0) {
        storage->directory = result;
        result = weir_sys_stat(storage->directory, "", &status);
    }
    if (result == 0 && !storage->is_read_only) {
        storage->access = access_of(storage->directory, &status);
        result = weir_claim_take(&storage->claim, storage->directory);
    }
    storage->device = (uint64_t)status.st_dev;
    storage->inode = (uint64_t)status.st_ino;
    if (result == -EWOULDBLOCK) {
        return weir_fail(error, WEIR_E_BUSY, "%s is busy: another bus owns it", path);
    }
    if (result == -ENOENT) {
        return weir_fail(error, WEIR_E_NOT_FOUND, "%s %s", path,
                         may_make ? "cannot be made: its parent does not exist"
                                  : "does not exist, so there is no store");
    }
    if (result == -ENOTDIR) {
        return weir_fail(error, WEIR_E_INVALID, "%s is not a directory", path);
    }
    return result < 0 ? weir_fail_system(error, result, "cannot open %s", path) : WEIR_OK;
}

/* Returns how many identity files are sound, if they are this broker's. */
static int check_identity(const struct weir_broker *broker, int directory, const char *path,
                          bool *is_outdated, struct weir_error *error)
{
    struct weir_identity found = {0};
    const int sound = weir_identity_read(directory, &found);
    *is_outdated = found.is_outdated;
    if (sound == -EPROTO) {
        return weir_fail(error, WEIR_E_VERSION, "the broker %s has a newer format", path);
    }
    if (sound < 0) {
        return weir_fail_system(error, sound, "cannot read %s/identity", path);
    }
    if (sound == 0) {
        return weir_fail(
            error, WEIR_E_OFFLINE,
            "%s has no identity file; is its disk mounted? If it is, add the broker again", path);
    }
    if (found.store_id != broker->identity.store_id) {
        return weir_fail(error, WEIR_E_OFFLINE, "%s belongs to another store", path);
    }
    if (found.uid != broker->identity.uid) {
        return weir_fail(error, WEIR_E_OFFLINE, "%s is not broker %u but another, with the id %u",
                         path, broker->identity.id, found.id);
    }
    return sound;
}

static int lock_for_writing(struct weir_broker *broker, const struct weir_access *access,
                            int directory, const char *path, bool rewrites, bool tests_writing,
                            struct weir_error *error)
{
    weir_claim_drop(&broker->claim);
    int result = weir_claim_take(&broker->claim, directory);
    if (result == -EWOULDBLOCK) {
        return weir_fail(error, WEIR_E_BUSY, "another bus is using the broker %s", path);
    }
    if (result == 0 && (tests_writing || rewrites)) {
        result = weir_identity_write(access, directory, &broker->identity);
        /* A file with a bad sector may refuse its repair too, and the other one is still sound. */
        result = result == -EIO && !tests_writing ? 0 : result;
    } else if (result == 0) {
        /* Opening for writing shows a read-only mount, and needs no free block. */
        result = weir_sys_open(directory, WEIR_IDENTITY_FILE, O_WRONLY);
        if (result >= 0) {
            weir_sys_close(result);
        }
    }
    if (result < 0 && result != -ENOSPC && result != -EDQUOT) {
        return weir_fail_system(error, result, "cannot write to the broker %s", path);
    }
    return WEIR_OK;
}

/* Others may be using the old descriptor, so its number is kept. */
static int install_directory(struct weir_broker *broker, int directory)
{
    const int old = atomic_load(&broker->directory);
    int result = 0;
    if (old < 0) {
        atomic_store(&broker->directory, directory);
    } else {
        result = weir_sys_redirect(directory, old);
        weir_sys_close(directory);
    }
    atomic_fetch_add(&broker->generation, 1);
    return result;
}

void weir_broker_choose_access(struct weir_broker *broker, const struct weir_storage *storage)
{
    bool is_safe = false;
    (void)weir_file_is_safe_to_map(atomic_load(&broker->directory), &is_safe);
    const bool is_removable = (atomic_load(&broker->flags) & WEIR_BROKER_REMOVABLE) != 0;
    const bool maps_reads = storage->may_map && !is_removable;
    const bool maps_writes = maps_reads && is_safe && storage->append_mode != WEIR_APPEND_PWRITE;
    atomic_store(&broker->may_share_blocks, weir_file_may_share(atomic_load(&broker->directory)));
    atomic_store(&broker->is_readable_mapped, maps_reads);
    atomic_store(&broker->is_writable_mapped, maps_writes);
}

static void make_path(const struct weir_storage *storage, const char *location,
                      char path[WEIR_PATH_SIZE])
{
    char whole[2 * WEIR_PATH_SIZE] = "";
    const bool is_inside = location[0] != '/';
    (void)snprintf(whole, sizeof whole, "%s%s%s", is_inside ? storage->path : "",
                   is_inside ? "/" : "", location);
    whole[WEIR_PATH_SIZE - 1] = '\0';
    memcpy(path, whole, WEIR_PATH_SIZE);
}

void weir_broker_await_disk(struct weir_storage *storage, uint32_t id)
{
    char path[WEIR_PATH_SIZE];
    struct weir_identity identity;
    weir_storage_path(storage, id, path);
    const int directory = weir_directory_open(AT_FDCWD, path);
    if (directory < 0) {
        return;
    }
    const int fd = weir_identity_read(directory, &identity) > 0
                       ? weir_sys_open(directory, WEIR_IDENTITY_FILE, O_WRONLY)
                       : -1;
    if (fd >= 0) {
        (void)weir_sys_sync_file(fd);
        weir_sys_close(fd);
    }
    weir_sys_close(directory);
}

int weir_broker_attach(struct weir_broker *broker, struct weir_storage *storage,
                       const char *location, bool tests_writing, struct weir_reporter *reporter,
                       struct weir_error *error)
{
    char path[WEIR_PATH_SIZE];
    make_path(storage, location, path);
    const int directory = weir_directory_open(storage->directory, location);
    if (directory < 0) {
        return weir_fail_system(error, directory, "cannot open the broker %s", path);
    }
    bool is_outdated = false;
    int code = check_identity(broker, directory, path, &is_outdated, error);
    if (code == 1) {
        weir_report(reporter, WEIR_FINDING(WEIR_FOUND_METADATA),
                    "%s/identity or its copy is damaged or missing", path);
    }
    if (code > 0 && !storage->is_read_only) {
        code = lock_for_writing(broker, &storage->access, directory, path, code == 1 || is_outdated,
                                tests_writing, error);
    }
    if (code < 0) {
        weir_sys_close(directory);
        return code;
    }
    const int result = install_directory(broker, directory);
    weir_broker_choose_access(broker, storage);
    return result < 0 ? weir_fail_system(error, result, "cannot open the broker %s", path) : 0;
}

void weir_storage_place_broker(struct weir_storage *storage, uint32_t id, const char *location,
                               uint32_t flags)
{
    weir_assert(id < WEIR_MAX_BROKERS);
    struct weir_broker *broker = &storage->brokers[id];
    char path[WEIR_PATH_SIZE];
    make_path(storage, location, path);
    atomic_store(&broker->flags, flags);
    weir_lock(&storage->lock);
    memcpy(broker->location, location, strlen(location) + 1);
    memcpy(broker->path, path, WEIR_PATH_SIZE);
    weir_unlock(&storage->lock);
}

void weir_storage_define_broker(struct weir_storage *storage, const struct weir_identity *identity,
                                const char *location, uint32_t flags)
{
    storage->brokers[identity->id].identity = *identity;
    weir_storage_place_broker(storage, identity->id, location, flags);
    weir_storage_set_known(storage, identity->id, true);
}

int weir_storage_create_broker(struct weir_storage *storage, uint64_t store_id,
                               const char *location, uint32_t flags, struct weir_error *error)
{
    const uint32_t id = weir_bit_first(~atomic_load(&storage->known));
    if (id >= WEIR_MAX_BROKERS) {
        return weir_fail(error, WEIR_E_LIMIT, "a store has at most %d brokers", WEIR_MAX_BROKERS);
    }
    const struct weir_identity identity = {
        .store_id = store_id, .uid = weir_sys_random(), .id = id};
    weir_storage_place_broker(storage, id, location, flags);
    const int result = weir_storage_write_identity(storage, location, &identity);
    if (result < 0) {
        return weir_fail_system(error, result, "cannot make the broker %s",
                                storage->brokers[id].path);
    }
    storage->brokers[id].identity = identity;
    return (int)id;
}

static void set_bit(_Atomic uint32_t *mask, uint32_t id, bool is_set)
{
    weir_assert(id < WEIR_MAX_BROKERS);
    if (is_set) {
        atomic_fetch_or(mask, weir_bit(id));
    } else {
        atomic_fetch_and(mask, ~weir_bit(id));
    }
}

void weir_storage_set_known(struct weir_storage *storage, uint32_t id, bool is_known)
{
    set_bit(&storage->known, id, is_known);
    weir_storage_note_change(storage);
}

void weir_storage_set_leaving(struct weir_storage *storage, uint32_t id, bool is_leaving)
{
    set_bit(&storage->leaving, id, is_leaving);
    weir_storage_note_change(storage);
}

void weir_storage_forget_broker(struct weir_storage *storage, uint32_t id)
{
    weir_assert(weir_holds_rank(WEIR_RANK_ADMIN));
    set_bit(&storage->online, id, false);
    set_bit(&storage->known, id, false);
    set_bit(&storage->leaving, id, false);
    weir_claim_drop(&storage->brokers[id].claim);
}

void weir_storage_clear_brokers(struct weir_storage *storage)
{
    atomic_store(&storage->online, 0);
    atomic_store(&storage->known, 0);
    atomic_store(&storage->leaving, 0);
}
