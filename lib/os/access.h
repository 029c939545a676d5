/*
 * Makes files and directories that belong to the store's owner and are no more open than the store.
 *
 * The umask still applies. Where a filesystem keeps no owners or modes, things stay as it made
 * them. Failures are negated errnos.
 */
#ifndef WEIR_OS_ACCESS_H
#define WEIR_OS_ACCESS_H

#include "os/file.h"

struct weir_access {
    uid_t user;
    gid_t group;
    mode_t mode; /* of the store's directory */
};

/* As weir_sys_open with O_CREAT. A file that exists already keeps its owner and mode. */
int weir_access_create(const struct weir_access *access, int directory, const char *path,
                       int flags);

/* A directory that exists counts as made, and stays as it is. */
int weir_access_make_directory(const struct weir_access *access, int directory, const char *path);

/*
 * Opens a directory that only this store uses, in a place that others can write to, such as
 * /dev/shm, and gives it the store's owner and mode. Gives -EPERM for one that another user has put
 * there.
 */
int weir_access_open_directory(const struct weir_access *access, int directory, const char *path);

#endif
