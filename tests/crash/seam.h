/*
 * The library's system calls, replaced at link time so that a test can count, fail and watch them.
 *
 * A test sets the fields of `seam` while no other thread is inside the library.
 */
#ifndef TESTS_CRASH_SEAM_H
#define TESTS_CRASH_SEAM_H

#include <stdatomic.h>

#include "disk.h"

#define CALL_ALLOCATE 0x0001U
#define CALL_OPEN 0x0002U
#define CALL_CREATE 0x0004U /* of a file or a folder */
#define CALL_READ 0x0008U   /* of bytes, entries or attributes */
#define CALL_WRITE 0x0010U
#define CALL_GROW 0x0020U /* fallocate and truncate */
#define CALL_SYNC_FILE 0x0040U
#define CALL_SYNC_FOLDER 0x0080U
#define CALL_RENAME 0x0100U
#define CALL_UNLINK 0x0200U
#define CALL_MAP 0x0400U
#define CALL_OTHER 0x0800U

#define CALL_ANY 0x0fffU
#define CALL_SYNC (CALL_SYNC_FILE | CALL_SYNC_FOLDER)
#define CALL_CHANGE (CALL_CREATE | CALL_WRITE | CALL_GROW | CALL_SYNC | CALL_RENAME | CALL_UNLINK)
#define CALL_DISK (CALL_CHANGE | CALL_OPEN | CALL_READ | CALL_MAP)

/* Chooses calls by their kind and, unless `path` is NULL, by a part of their file's path. */
struct call_filter {
    uint32_t calls;
    const char *path;
};

struct seam {
    /* Of the chosen calls, the `fail_at`th fails, and if `is_lasting` all those after it. */
    struct call_filter failing;
    uint64_t fail_at;
    bool is_lasting;
    int error_number; /* 0 for one that suits the call */
    _Atomic uint64_t chosen;
    _Atomic uint32_t failed_calls;
    _Atomic uint32_t refusals_of_space;

    /* Runs before each chosen call. */
    struct call_filter watched;
    void (*on_call)(void *context);
    void *context;

    /* Sabotage, to show that the tests notice. */
    struct call_filter ignored_syncs;

    struct disk *disk; /* is told of each change, if it is set */
    const char *fence; /* if it is set, no path outside this folder exists */
    bool really_syncs;
    /* Time passes only in waits and by `now_ns`, and random numbers follow from `random_state`. */
    bool is_simulated;
    int64_t now_ns;
    struct dice random_state;
    uint64_t boot_id;
    uint32_t filesystem; /* 0 for the real one */

    _Atomic int64_t allocations;
    _Atomic int64_t descriptors;
    _Atomic int64_t mappings;
    _Atomic uint64_t bytes_read;
};

extern struct seam seam;

/* Starts afresh, simulated, with no faults. */
void seam_reset(uint64_t seed);

/* Makes the chosen calls fail from now on. */
void seam_break(uint32_t calls, const char *path, int error_number);
void seam_mend(void);

/* Requires that the library holds no memory, descriptor or mapping. */
void seam_require_no_leak(void);

#endif
