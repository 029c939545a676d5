/* Threads, memory and files for the benchmarks. */
#include "harness/support.h"

#include "tree.h"

#include <errno.h>
#include <ftw.h>
#include <inttypes.h>
#include <sched.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define WALK_DESCRIPTORS 16
#define MAX_WALKED_FILES 4096

void fail(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fputs("bench: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    _Exit(EXIT_FAILURE);
}

void spin_until(int64_t due_ns)
{
    while (monotonic_ns() < due_ns) {
    }
}

pthread_t thread_start(void *(*run)(void *), void *argument)
{
    pthread_t thread;
    errno = pthread_create(&thread, NULL, run, argument);
    require(errno == 0, "start", "a thread");
    return thread;
}

void thread_pin(unsigned index)
{
    cpu_set_t set;
    require(sched_getaffinity(0, sizeof set, &set) == 0, "read", "the set of processors");
    for (size_t processor = 0; processor < CPU_SETSIZE; processor++) {
        if (CPU_ISSET(processor, &set) && index-- == 0) {
            CPU_ZERO(&set);
            CPU_SET(processor, &set);
            require(sched_setaffinity(0, sizeof set, &set) == 0, "pin", "a thread");
            return;
        }
    }
}

void *allocate(size_t count, size_t size)
{
    const size_t bytes = (count * size / APART + 1) * APART;
    void *memory = aligned_alloc(APART, bytes);
    if (memory == NULL) {
        fail("out of memory");
    }
    return memset(memory, 0, bytes);
}

void *reallocate(void *memory, size_t count, size_t size)
{
    void *moved = realloc(memory, count * size);
    if (moved == NULL) {
        fail("out of memory");
    }
    return moved;
}

struct path path_join(const char *directory, const char *name)
{
    struct path path;
    if (snprintf(path.text, sizeof path.text, "%s/%s", directory, name) >= (int)sizeof path.text) {
        fail("a path under %s is longer than %zu bytes", directory, sizeof path.text - 1);
    }
    return path;
}

void directory_make(const char *path)
{
    require(mkdir(path, 0777) == 0 || errno == EEXIST, "make", path);
}

void directory_remove(const char *path)
{
    require(tree_remove(path) || errno == ENOENT, "remove", path);
}

/* nftw passes no context. */
static _Thread_local struct tally {
    uint64_t bytes;
    size_t files;
    ino_t *inodes;
} tally;

static int tally_entry(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
    (void)walk;
    if (kind == FTW_NS) {
        return 0;
    }
    /* A file that is renamed during the walk can be met twice. */
    for (size_t index = 0; index < tally.files; index++) {
        if (tally.inodes[index] == status->st_ino) {
            return 0;
        }
    }
    if (tally.files == MAX_WALKED_FILES) {
        fail("more than %d files at %s", MAX_WALKED_FILES, path);
    }
    tally.inodes[tally.files++] = status->st_ino;
    tally.bytes += (uint64_t)status->st_blocks * 512;
    return 0;
}

uint64_t tree_bytes(const char *path)
{
    tally = (struct tally){.inodes = allocate(MAX_WALKED_FILES, sizeof(ino_t))};
    require(nftw(path, tally_entry, WALK_DESCRIPTORS, FTW_PHYS) == 0, "walk", path);
    free(tally.inodes);
    return tally.bytes;
}

FILE *file_open(const char *path, const char *mode)
{
    FILE *file = fopen(path, mode);
    if (file == NULL) {
        fail("cannot open %s: %s", path, strerror(errno));
    }
    return file;
}

void file_close(FILE *file, const char *path)
{
    const bool is_intact = ferror(file) == 0;
    require(fclose(file) == 0 && is_intact, "finish with", path);
}

uint64_t memory_bytes(const char *field)
{
    static const char path[] = "/proc/self/status";
    FILE *file = file_open(path, "r");
    char line[256];
    while (fgets(line, sizeof line, file) != NULL) {
        if (strncmp(line, field, strlen(field)) == 0) {
            file_close(file, path);
            return strtoull(line + strlen(field), NULL, 10) * KIB;
        }
    }
    fail("%s has no %s", path, field);
}
