#include "os/access.h"

#define UNCHANGED_USER ((uid_t)-1)

/* What the store's directory allows to anyone, as the bits of a group. */
static mode_t for_any_group(mode_t mode)
{
    return (mode_t)((mode & S_IRWXO) << 3U);
}

/* Tries nothing that is needless, since a sandbox may end a process for a chown. */
static bool match_owner(const struct weir_access *access, int fd, const struct stat *status)
{
    if (status->st_uid == 0 && (access->user != 0 || status->st_gid != access->group)) {
        return weir_sys_set_owner(fd, access->user, access->group) == 0;
    }
    return status->st_gid == access->group ||
           (access->mode & S_IRWXG) == for_any_group(access->mode) ||
           weir_sys_set_owner(fd, UNCHANGED_USER, access->group) == 0;
}

static void restrict_mode(int fd, const struct stat *status, mode_t allowed)
{
    const mode_t excess = status->st_mode & (S_IRWXG | S_IRWXO) & ~allowed;
    if (excess != 0) {
        (void)weir_sys_set_mode(fd, status->st_mode & ~(S_IFMT | excess));
    }
}

static void match_store(const struct weir_access *access, int fd)
{
    struct stat status;
    /*
     * If the file keeps another group, the store's group reads it through the bits for others, so
     * those must stay.
     */
    if (weir_sys_stat(fd, "", &status) == 0 && match_owner(access, fd, &status)) {
        restrict_mode(fd, &status, access->mode);
    }
}

int weir_access_create(const struct weir_access *access, int directory, const char *path, int flags)
{
    /* Only a file that was certainly made here changes its owner: a link could lead anywhere. */
    const int existing = (flags & O_EXCL) != 0 ? -ENOENT : weir_sys_open(directory, path, flags);
    if (existing != -ENOENT) {
        return existing;
    }
    const int fd = weir_sys_open(directory, path, flags | O_CREAT | O_EXCL);
    if (fd >= 0) {
        match_store(access, fd);
    }
    return fd;
}

static int open_without_following(int directory, const char *path)
{
    return weir_sys_open(directory, path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
}

int weir_access_make_directory(const struct weir_access *access, int directory, const char *path)
{
    const int result = weir_sys_make_directory(directory, path);
    if (result < 0) {
        return result == -EEXIST ? 0 : result;
    }
    const int fd = open_without_following(directory, path);
    if (fd < 0) {
        (void)weir_directory_remove(directory, path);
        return fd;
    }
    match_store(access, fd);
    weir_sys_close(fd);
    return 0;
}

static bool may_have_made(const struct weir_access *access, const struct stat *status)
{
    return status->st_uid == access->user || status->st_uid == weir_sys_user() ||
           status->st_uid == 0 || (access->mode & (S_IWGRP | S_IWOTH)) != 0;
}

int weir_access_open_directory(const struct weir_access *access, int directory, const char *path)
{
    struct stat status;
    const int fd = open_without_following(directory, path);
    if (fd < 0) {
        return fd;
    }
    const int result = weir_sys_stat(fd, "", &status);
    if (result < 0 || !may_have_made(access, &status)) {
        weir_sys_close(fd);
        return result < 0 ? result : -EPERM;
    }
    const mode_t for_others = (access->mode & S_IRWXO) | for_any_group(access->mode);
    restrict_mode(fd, &status, match_owner(access, fd, &status) ? access->mode : for_others);
    return fd;
}
