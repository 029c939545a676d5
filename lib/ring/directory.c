#include "ring/directory.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/hash.h"

#define RINGS "rings"
#define MEMORY_FILESYSTEM "/dev/shm"

void weir_ring_directory_init(struct weir_ring_directory *rings, struct weir_storage *storage)
{
    rings->storage = storage;
    rings->fd = -1;
}

void weir_ring_directory_choose(struct weir_ring_directory *rings, const char *choice)
{
    (void)snprintf(rings->choice, sizeof rings->choice, "%s", choice);
}

void weir_ring_directory_skip_serials(struct weir_ring_directory *rings, uint64_t end)
{
    rings->next_serial = weir_max(rings->next_serial, end);
    rings->first_serial = rings->next_serial;
}

uint64_t weir_ring_directory_take_serial(struct weir_ring_directory *rings)
{
    return rings->next_serial++;
}

struct weir_fingerprint weir_ring_directory_fingerprint(const struct weir_ring_directory *rings)
{
    return (struct weir_fingerprint){
        .device = rings->storage->device,
        .inode = rings->storage->inode,
        .created_ns = weir_sys_created_ns(rings->storage->directory),
        .path_hash = weir_hash_key(rings->storage->path, strlen(rings->storage->path))};
}

/*
 * A copy is created later. A snapshot keeps the creation time and the inode, but has another path
 * and device. A rename changes only the path, and a remount of an overlay only the device and the
 * inode.
 */
static bool is_same_place(const struct weir_fingerprint *then, const struct weir_fingerprint *now)
{
    const bool has_times = then->created_ns != 0 && now->created_ns != 0;
    const bool has_same_inode = then->inode == now->inode;
    const bool is_same_creation = has_times ? then->created_ns == now->created_ns : has_same_inode;
    const bool is_same_file = then->device == now->device && has_same_inode;
    return is_same_creation && (then->path_hash == now->path_hash || is_same_file);
}

void weir_ring_directory_recognise(struct weir_ring_directory *rings,
                                   const struct weir_fingerprint *recorded, uint64_t token)
{
    const struct weir_fingerprint place = weir_ring_directory_fingerprint(rings);
    if (is_same_place(recorded, &place)) {
        rings->token = token;
    } else if (place.inode == recorded->inode || place.inode == token) {
        rings->token = weir_sys_random();
    } else {
        /* This is where release 1.0 would look. */
        rings->token = place.inode;
    }
}

static void set_path(struct weir_ring_directory *rings)
{
    if (!rings->is_outside) {
        (void)snprintf(rings->path, sizeof rings->path, "%s/" RINGS, rings->storage->path);
        return;
    }
    (void)snprintf(rings->path, sizeof rings->path, "%s/weir-%016" PRIx64 "-%" PRIx64,
                   rings->choice[0] != '\0' ? rings->choice : MEMORY_FILESYSTEM, rings->store_id,
                   rings->token);
}

static int open_inside(const struct weir_ring_directory *rings)
{
    const struct weir_storage *storage = rings->storage;
    if (!storage->is_read_only) {
        const int result = weir_access_make_directory(&storage->access, storage->directory, RINGS);
        if (result < 0) {
            return result;
        }
    }
    return weir_directory_open(storage->directory, RINGS);
}

static int open_outside(const struct weir_ring_directory *rings)
{
    const struct weir_access *access = &rings->storage->access;
    if (rings->storage->is_read_only) {
        return weir_directory_open(AT_FDCWD, rings->path);
    }
    if (rings->choice[0] != '\0') {
        (void)weir_access_make_directory(access, AT_FDCWD, rings->choice);
    }
    const int result = weir_access_make_directory(access, AT_FDCWD, rings->path);
    return result < 0 ? result : weir_access_open_directory(access, AT_FDCWD, rings->path);
}

int weir_ring_directory_open(struct weir_ring_directory *rings, uint64_t store_id,
                             struct weir_error *error)
{
    rings->store_id = store_id;
    if (rings->token == 0) {
        rings->token = rings->storage->inode;
    }
    bool is_safe = false;
    int result = weir_file_is_safe_to_map(rings->storage->directory, &is_safe);
    rings->is_outside = !is_safe || rings->choice[0] != '\0';
    set_path(rings);
    if (result == 0) {
        result = rings->is_outside ? open_outside(rings) : open_inside(rings);
    }
    rings->fd = result < 0 ? -1 : result;
    /* Without the directory, reading and committing still work. */
    if (result >= 0 || result == -ENOSPC || rings->storage->is_read_only) {
        return WEIR_OK;
    }
    if (result == -EPERM && rings->is_outside) {
        return weir_fail(error, WEIR_E_IO, "cannot keep rings in %s: it belongs to another user",
                         rings->path);
    }
    return weir_fail_system(error, result, "cannot keep rings in %s", rings->path);
}

void weir_ring_directory_revive(struct weir_ring_directory *rings)
{
    weir_assert(weir_holds_rank(WEIR_RANK_CATALOG));
    struct stat status;
    if (rings->fd >= 0 && (weir_sys_stat(rings->fd, "", &status) < 0 || status.st_nlink != 0)) {
        return;
    }
    const int fd = rings->is_outside ? open_outside(rings) : open_inside(rings);
    if (fd >= 0 && rings->fd < 0) {
        rings->fd = fd;
    } else if (fd >= 0) {
        /* Others may be using the old descriptor, so its number is kept. */
        (void)weir_sys_redirect(fd, rings->fd);
        weir_sys_close(fd);
    }
}

void weir_ring_directory_close(struct weir_ring_directory *rings)
{
    if (rings->fd < 0) {
        return;
    }
    weir_sys_close(rings->fd);
    rings->fd = -1;
    if (rings->is_outside && !rings->storage->is_read_only) {
        (void)weir_directory_remove(AT_FDCWD, rings->path);
    }
}

bool weir_ring_directory_differs(const struct weir_ring_directory *rings, const char *directory)
{
    char choice[WEIR_PATH_SIZE];
    return directory != NULL && weir_path_absolute(directory, choice, sizeof choice) == 0 &&
           strcmp(choice, rings->choice) != 0;
}

int weir_ring_directory_check(const struct weir_ring_directory *rings, const char *directory,
                              struct weir_error *error)
{
    bool is_safe = false;
    (void)weir_access_make_directory(&rings->storage->access, AT_FDCWD, directory);
    const int fd = weir_sys_open(AT_FDCWD, directory, O_PATH | O_DIRECTORY);
    const int result = fd < 0 ? fd : weir_file_is_safe_to_map(fd, &is_safe);
    if (fd >= 0) {
        weir_sys_close(fd);
    }
    if (result < 0) {
        return weir_fail_system(error, result, "cannot keep rings in %s", directory);
    }
    if (!is_safe) {
        return weir_fail(error, WEIR_E_INVALID, "rings need ext4, xfs or tmpfs, and %s is on none",
                         directory);
    }
    return WEIR_OK;
}

int weir_ring_directory_move(struct weir_ring_directory *rings, const char *directory,
                             struct weir_error *error)
{
    weir_ring_directory_close(rings);
    const int result = weir_path_absolute(directory, rings->choice, sizeof rings->choice);
    return result < 0 ? weir_fail_system(error, result, "cannot keep rings in %s", directory)
                      : weir_ring_directory_open(rings, rings->store_id, error);
}
