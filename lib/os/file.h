/*
 * Whole operations on files and directories, made of the single calls in sys.h.
 *
 * Paths are relative to a directory's descriptor. Failures are negated errnos.
 */
#ifndef WEIR_OS_FILE_H
#define WEIR_OS_FILE_H

#include <errno.h>
#include <fcntl.h>

#include "os/sys.h"

/* What lies past the end of the file reads as zeros. */
int weir_file_read(int fd, void *bytes, size_t size, uint64_t position);
int weir_file_write(int fd, const void *bytes, size_t size, uint64_t position);

/* Of a regular file: `directory` itself if the path is empty. Anything else gives -EISDIR. */
int weir_file_size(int directory, const char *path, uint64_t *size);

/* Grows a file. Returns 1 if its blocks are now reserved, and 0 if the filesystem cannot. */
int weir_file_grow(int fd, uint64_t size);

/* Gives a file blocks of its own, where a filesystem lets it share them with a copy. */
int weir_file_unshare(int fd, uint64_t size);

/* False if its filesystem never needs that. */
bool weir_file_may_share(int fd);

/* Whether stores into reserved blocks through a mapping are known to survive a full disk. */
int weir_file_is_safe_to_map(int fd, bool *is_safe);

/* Asks a copy-on-write filesystem to overwrite this empty file in place. A hint. */
void weir_file_prefer_in_place(int fd);

/* A file that is missing counts as removed. */
int weir_file_remove(int directory, const char *path);

int weir_directory_open(int directory, const char *path);
/* A directory that exists counts as made. */
int weir_directory_make(int directory, const char *path);
/* An empty path means `directory` itself. */
int weir_directory_sync(int directory, const char *path);

/* Returns 0 to go on. `directory` is the one being listed. */
typedef int weir_entry_fn(void *context, int directory, const char *name);

/* Visits each entry but . and .. and returns the first result that is not 0. Missing is empty. */
int weir_directory_list(int directory, const char *path, weir_entry_fn *visit, void *context);

/* Removes a directory if it is empty. */
int weir_directory_remove(int directory, const char *path);

/* Makes a path absolute without following links, so that it still names a mount point later. */
int weir_path_absolute(const char *path, char *absolute, size_t capacity);

#endif
