/*
 * Temporary directories, under TMPDIR. Needs neither cmocka nor the library: a failure ends the
 * program with a message, since no test can go on without its directory.
 */
#ifndef SUPPORT_SCRATCH_H
#define SUPPORT_SCRATCH_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct path {
    char text[512];
};

/* Makes an empty directory, and returns its canonical path. */
struct path scratch_make(void);

/* Removes a file or a tree, if it is there. */
void scratch_remove(const char *path);

struct path scratch_join(const char *directory, const char *name);
bool scratch_exists(const char *path);
/* Copies a file or a tree to a path that is free, with its modes and times. */
void scratch_copy(const char *from, const char *to);

/* The one path that matches a pattern of the shell's. */
struct path scratch_find(const char *directory, const char *pattern);

void scratch_write(const char *path, const void *bytes, size_t size);

/* A whole file with a NUL after it, or "" if there is none. It lives until the next call. */
const char *scratch_text(const char *path);

/* The disk that is allocated to the files of a tree, which may change meanwhile. */
uint64_t scratch_disk_bytes(const char *path);

/* The files and directories below `path`. */
uint64_t scratch_entries(const char *path);

/* Changes whenever a name, a size or a byte in the tree does. */
uint64_t scratch_digest(const char *path);

#endif
