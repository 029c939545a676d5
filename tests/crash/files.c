#include "files.h"

#include <fnmatch.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* nftw gives its callback no context. */
static struct files found;
static const char *wanted;

static int collect(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    (void)status;
    (void)walk;
    if (type == FTW_F && fnmatch(wanted, path, 0) == 0) {
        found.paths = trial_resize(found.paths, (found.count + 1) * sizeof *found.paths);
        snprintf(found.paths[found.count++].text, sizeof found.paths->text, "%s", path);
    }
    return 0;
}

static int compare_paths(const void *left, const void *right)
{
    return strcmp(((const struct path *)left)->text, ((const struct path *)right)->text);
}

struct files files_find(const char *directory, const char *pattern)
{
    found = (struct files){.paths = trial_resize(NULL, 0)};
    wanted = pattern;
    REQUIRE(nftw(directory, collect, 8, FTW_PHYS) == 0, "cannot list %s", directory);
    qsort(found.paths, found.count, sizeof *found.paths, compare_paths);
    return found;
}

struct path files_pick(const char *directory, const char *pattern, size_t index)
{
    const struct files files = files_find(directory, pattern);
    REQUIRE(index < files.count, "only %zu files match %s", files.count, pattern);
    const struct path path = files.paths[index];
    free(files.paths);
    return path;
}

struct contents files_read(const char *path)
{
    FILE *file = fopen(path, "rb");
    struct stat status;
    REQUIRE(file != NULL && fstat(fileno(file), &status) == 0, "cannot open %s", path);
    const size_t size = (size_t)status.st_size;
    const struct contents contents = {trial_resize(NULL, size), size};
    REQUIRE(fread(contents.bytes, 1, size, file) == size, "cannot read %s", path);
    fclose(file);
    return contents;
}

void files_fill(const char *path, size_t position, size_t size, uint8_t byte)
{
    const struct contents contents = files_read(path);
    for (size_t at = position; at < contents.size && at - position < size; at++) {
        contents.bytes[at] = byte;
    }
    scratch_write(path, contents.bytes, contents.size);
    free(contents.bytes);
}

void files_flip(const char *path, size_t position, uint8_t bits)
{
    const struct contents contents = files_read(path);
    REQUIRE(position < contents.size, "%s has no byte %zu", path, position);
    contents.bytes[position] ^= bits;
    scratch_write(path, contents.bytes, contents.size);
    free(contents.bytes);
}
