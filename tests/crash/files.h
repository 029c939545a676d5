/*
 * Finding and damaging the files of a closed store.
 */
#ifndef TESTS_CRASH_FILES_H
#define TESTS_CRASH_FILES_H

#include "trial.h"

struct files {
    struct path *paths;
    size_t count;
};

struct contents {
    uint8_t *bytes;
    size_t size;
};

/* The regular files below `directory` whose paths match a shell pattern, in order. Free `paths`. */
struct files files_find(const char *directory, const char *pattern);

/* The one at `index` of those. */
struct path files_pick(const char *directory, const char *pattern, size_t index);

/* Free `bytes`. */
struct contents files_read(const char *path);

void files_fill(const char *path, size_t position, size_t size, uint8_t byte);
void files_flip(const char *path, size_t position, uint8_t bits);

#endif
