/* Temporary directories, and measures of what is in them. */
#include "scratch.h"

#include <ftw.h>
#include <glob.h>
#include <limits.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define WALK_DESCRIPTORS 8

typedef int visit_fn(const char *path, const struct stat *status, int kind, struct FTW *place);

/* nftw passes no context. */
static _Thread_local uint64_t walk_total;

static _Noreturn void give_up(const char *path)
{
    perror(path);
    exit(EXIT_FAILURE);
}

static uint64_t walk(const char *path, visit_fn *visit)
{
    walk_total = 0;
    nftw(path, visit, WALK_DESCRIPTORS, FTW_DEPTH | FTW_PHYS);
    return walk_total;
}

struct path scratch_join(const char *directory, const char *name)
{
    struct path path;
    int length = snprintf(path.text, sizeof path.text, "%s/%s", directory, name);
    if (length < 0 || (size_t)length >= sizeof path.text) {
        fprintf(stderr, "%s/%s: the path is too long\n", directory, name);
        exit(EXIT_FAILURE);
    }
    return path;
}

struct path scratch_make(void)
{
    const char *parent = getenv("TMPDIR");
    char canonical[PATH_MAX];
    if (parent == NULL || parent[0] == '\0') {
        parent = "/tmp";
    }
    if (realpath(parent, canonical) == NULL) {
        give_up(parent);
    }
    struct path path = scratch_join(canonical, "weir-test-XXXXXX");
    if (mkdtemp(path.text) == NULL) {
        give_up(path.text);
    }
    return path;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status;
    (void)kind;
    (void)place;
    if (remove(path) != 0) {
        give_up(path);
    }
    return 0;
}

void scratch_remove(const char *path)
{
    walk(path, remove_entry);
}

bool scratch_exists(const char *path)
{
    struct stat status;
    return lstat(path, &status) == 0;
}

void scratch_write(const char *path, const void *bytes, size_t size)
{
    FILE *file = fopen(path, "wb");
    if (file == NULL || fwrite(bytes, 1, size, file) != size || fclose(file) != 0) {
        give_up(path);
    }
}

const char *scratch_text(const char *path)
{
    static char *text;
    static size_t text_size;
    char block[8192];
    free(text);
    FILE *copy = open_memstream(&text, &text_size);
    FILE *file = fopen(path, "rbe");
    if (copy == NULL) {
        give_up(path);
    }
    if (file != NULL) {
        while (!feof(file) && !ferror(file)) {
            fwrite(block, 1, fread(block, 1, sizeof block, file), copy);
        }
        fclose(file);
    }
    if (ferror(copy) || fclose(copy) != 0) {
        give_up(path);
    }
    return text;
}

static int add_blocks(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)path;
    (void)place;
    if (kind == FTW_F) {
        walk_total += (uint64_t)status->st_blocks * 512;
    }
    return 0;
}

uint64_t scratch_disk_bytes(const char *path)
{
    return walk(path, add_blocks);
}

static int add_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)path;
    (void)status;
    (void)kind;
    if (place->level > 0) {
        walk_total++;
    }
    return 0;
}

uint64_t scratch_entries(const char *path)
{
    return walk(path, add_entry);
}

static uint64_t digest_bytes(uint64_t digest, const void *bytes, size_t size)
{
    const unsigned char *next = bytes;
    for (size_t i = 0; i < size; i++) {
        digest = (digest + next[i] + 1) * UINT64_C(0x100000001b3);
    }
    return digest;
}

static uint64_t digest_file(uint64_t digest, const char *path)
{
    unsigned char block[4096];
    size_t size;
    FILE *file = fopen(path, "rb");
    if (file == NULL) {
        give_up(path);
    }
    while ((size = fread(block, 1, sizeof block, file)) > 0) {
        digest = digest_bytes(digest, block, size);
    }
    fclose(file);
    return digest;
}

/* A sum, so that the order of the entries does not matter. */
static int add_digest(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status;
    (void)place;
    uint64_t digest = digest_bytes(0, path, strlen(path));
    walk_total += kind == FTW_F ? digest_file(digest, path) : digest;
    return 0;
}

uint64_t scratch_digest(const char *path)
{
    return walk(path, add_digest);
}

void scratch_copy(const char *from, const char *to)
{
    struct path words[] = {{"cp"}, {"-a"}, {""}, {""}};
    char *const arguments[] = {words[0].text, words[1].text, words[2].text, words[3].text, NULL};
    pid_t child = 0;
    int status = 0;
    snprintf(words[2].text, sizeof words[2].text, "%s", from);
    snprintf(words[3].text, sizeof words[3].text, "%s", to);
    if (posix_spawnp(&child, "cp", NULL, NULL, arguments, environ) != 0 ||
        waitpid(child, &status, 0) != child || status != 0) {
        give_up(from);
    }
}

struct path scratch_find(const char *directory, const char *pattern)
{
    struct path path = scratch_join(directory, pattern);
    glob_t found;
    if (glob(path.text, 0, NULL, &found) != 0 || found.gl_pathc != 1) {
        give_up(path.text);
    }
    snprintf(path.text, sizeof path.text, "%s", found.gl_pathv[0]);
    globfree(&found);
    return path;
}
