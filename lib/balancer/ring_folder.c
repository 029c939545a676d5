#include "balancer/ring_folder.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "base/hash.h"

#define RINGS "rings"
#define MEMORY_FILESYSTEM "/dev/shm"

struct weir_fingerprint weir_ring_folder_fingerprint(const struct weir_balancer *balancer)
{
    return (struct weir_fingerprint){.device = balancer->device,
                                     .inode = balancer->inode,
                                     .birth_ns = weir_sys_birth_ns(balancer->directory),
                                     .path_hash =
                                         weir_hash_key(balancer->path, strlen(balancer->path))};
}

/*
 * A copy is born later. A snapshot keeps the birth and the inode, but has another path and device.
 * A rename changes only the path, and a remount of an overlay only the device and the inode.
 */
static bool is_same_place(const struct weir_fingerprint *then, const struct weir_fingerprint *now)
{
    const bool has_births = then->birth_ns != 0 && now->birth_ns != 0;
    const bool has_same_inode = then->inode == now->inode;
    return (has_births ? then->birth_ns == now->birth_ns : has_same_inode) &&
           (then->path_hash == now->path_hash || (then->device == now->device && has_same_inode));
}

void weir_ring_folder_recognise(struct weir_balancer *balancer,
                                const struct weir_fingerprint *recorded, uint64_t token)
{
    const struct weir_fingerprint place = weir_ring_folder_fingerprint(balancer);
    if (is_same_place(recorded, &place)) {
        balancer->ring_token = token;
    } else if (place.inode == recorded->inode || place.inode == token) {
        balancer->ring_token = weir_sys_random();
    } else {
        /* This is where release 1.0 would look. */
        balancer->ring_token = place.inode;
    }
}

static void name_folder(struct weir_balancer *balancer)
{
    if (!balancer->has_rings_outside) {
        (void)snprintf(balancer->ring_path, sizeof balancer->ring_path, "%s/" RINGS,
                       balancer->path);
        return;
    }
    (void)snprintf(balancer->ring_path, sizeof balancer->ring_path,
                   "%s/weir-%016" PRIx64 "-%" PRIx64,
                   balancer->ring_choice[0] != '\0' ? balancer->ring_choice : MEMORY_FILESYSTEM,
                   balancer->store_id, balancer->ring_token);
}

static int enter_inside(const struct weir_balancer *balancer)
{
    const int result =
        balancer->site.is_read_only
            ? 0
            : weir_access_make_directory(&balancer->site.access, balancer->directory, RINGS);
    return result < 0 ? result : weir_directory_open(balancer->directory, RINGS);
}

static int enter_outside(const struct weir_balancer *balancer)
{
    const struct weir_access *access = &balancer->site.access;
    if (balancer->site.is_read_only) {
        return weir_directory_open(AT_FDCWD, balancer->ring_path);
    }
    if (balancer->ring_choice[0] != '\0') {
        (void)weir_access_make_directory(access, AT_FDCWD, balancer->ring_choice);
    }
    const int result = weir_access_make_directory(access, AT_FDCWD, balancer->ring_path);
    return result < 0 ? result : weir_access_enter(access, AT_FDCWD, balancer->ring_path);
}

int weir_ring_folder_open(struct weir_balancer *balancer, struct weir_error *error)
{
    bool is_safe = false;
    int result = weir_file_is_safe_to_map(balancer->directory, &is_safe);
    balancer->has_rings_outside = !is_safe || balancer->ring_choice[0] != '\0';
    name_folder(balancer);
    if (result == 0) {
        result = balancer->has_rings_outside ? enter_outside(balancer) : enter_inside(balancer);
    }
    balancer->ring_directory = result < 0 ? -1 : result;
    /* Without the folder, reading and committing still work. */
    if (result >= 0 || result == -ENOSPC || balancer->site.is_read_only) {
        return WEIR_OK;
    }
    if (result == -EPERM && balancer->has_rings_outside) {
        return weir_fail(error, WEIR_E_IO, "cannot keep rings in %s: it belongs to another user",
                         balancer->ring_path);
    }
    return weir_fail_system(error, result, "cannot keep rings in %s", balancer->ring_path);
}

void weir_ring_folder_revive(struct weir_balancer *balancer)
{
    struct stat status;
    if (balancer->ring_directory < 0 || weir_sys_stat(balancer->ring_directory, "", &status) < 0 ||
        status.st_nlink != 0) {
        return;
    }
    const int fd = balancer->has_rings_outside ? enter_outside(balancer) : enter_inside(balancer);
    if (fd >= 0) {
        /* Others may be using the old descriptor, so its number is kept. */
        (void)dup3(fd, balancer->ring_directory, O_CLOEXEC);
        weir_sys_close(fd);
    }
}

void weir_ring_folder_close(struct weir_balancer *balancer)
{
    if (balancer->ring_directory < 0) {
        return;
    }
    weir_sys_close(balancer->ring_directory);
    balancer->ring_directory = -1;
    if (balancer->has_rings_outside && !balancer->site.is_read_only) {
        (void)weir_directory_remove(AT_FDCWD, balancer->ring_path);
    }
}

bool weir_ring_folder_differs(const struct weir_balancer *balancer, const char *directory)
{
    char choice[WEIR_PATH_SIZE];
    return directory != NULL && weir_path_absolute(directory, choice, sizeof choice) == 0 &&
           strcmp(choice, balancer->ring_choice) != 0;
}

int weir_ring_folder_check(const struct weir_balancer *balancer, const char *directory,
                           struct weir_error *error)
{
    bool is_safe = false;
    (void)weir_access_make_directory(&balancer->site.access, AT_FDCWD, directory);
    const int fd = weir_sys_open(AT_FDCWD, directory, O_PATH | O_DIRECTORY);
    const int result = fd < 0 ? fd : weir_file_is_safe_to_map(fd, &is_safe);
    if (fd >= 0) {
        weir_sys_close(fd);
    }
    if (result < 0) {
        return weir_fail_system(error, result, "cannot keep rings in %s", directory);
    }
    return is_safe ? WEIR_OK
                   : weir_fail(error, WEIR_E_INVALID,
                               "rings need ext4, xfs or tmpfs, and %s is on none", directory);
}

int weir_ring_folder_move(struct weir_balancer *balancer, const char *directory,
                          struct weir_error *error)
{
    weir_ring_folder_close(balancer);
    const int result =
        weir_path_absolute(directory, balancer->ring_choice, sizeof balancer->ring_choice);
    return result < 0 ? weir_fail_system(error, result, "cannot keep rings in %s", directory)
                      : weir_ring_folder_open(balancer, error);
}
