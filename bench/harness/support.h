/*
 * What every part of the benchmarks needs: threads, memory, files and giving up.
 *
 * A figure from a run that went wrong is worthless, so nothing here returns an error. It names the
 * cause and ends the process.
 */
#ifndef BENCH_SUPPORT_H
#define BENCH_SUPPORT_H

#include "clock.h"
#include "macros.h"
#include "units.h"

#include <weir.h>

#include <errno.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#define KIB UINT64_C(1024)
#define MIB (1024 * KIB)
#define GIB (1024 * MIB)
#define MICROSECOND INT64_C(1000)
#define MILLISECOND WEIR_MILLISECOND
#define SECOND WEIR_SECOND
#define CACHE_LINE 64
/* Processors fetch lines in pairs, so this is the distance that keeps two writers apart. */
#define APART 128

struct path {
    char text[WEIR_PATH_SIZE];
};

_Noreturn void fail(const char *format, ...) PRINTF_LIKE(1);

/* Fails with errno's text unless `is_done`. */
static inline void require(bool is_done, const char *action, const char *subject)
{
    if (!is_done) {
        fail("cannot %s %s: %s", action, subject, strerror(errno));
    }
}

/* Passes on the result of a call to weir, unless it is a failure. */
static inline int checked(int result, const struct weir_error *error)
{
    if (result < 0) {
        fail("weir: %s", error->text);
    }
    return result;
}

static inline double in_units(int64_t span_ns, int64_t unit_ns)
{
    return (double)span_ns / (double)unit_ns;
}

static inline double in_mebibytes(uint64_t bytes)
{
    return (double)bytes / (double)MIB;
}

void spin_until(int64_t due_ns);

pthread_t thread_start(void *(*run)(void *), void *argument);

/* Keeps the calling thread on the Nth processor of those that it may use, if there is one. */
void thread_pin(unsigned index);

/* Zeroed, and on cache lines of its own. */
void *allocate(size_t count, size_t size);
void *reallocate(void *memory, size_t count, size_t size);

struct path path_join(const char *directory, const char *name);
void directory_make(const char *path);
void directory_remove(const char *path);

/* The disk allocated to a directory and all below it, which may be changing meanwhile. */
uint64_t tree_bytes(const char *path);

FILE *file_open(const char *path, const char *mode);
void file_close(FILE *file, const char *path);

/* A size from /proc/self/status, such as "VmRSS:". */
uint64_t memory_bytes(const char *field);

#endif
