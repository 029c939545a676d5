/*
 * The seam between the library and the system. The calls of lib/os/sys.h are wrapped at link time,
 * so that a test can count, fail, block and watch them, and can move the clock.
 *
 * Each call is counted, shown to the watcher, failed or made, and shown to the watcher again.
 *
 * The seam takes no lock and orders nothing between the library's threads, since either would hide
 * races from the thread sanitizer. Unless it says otherwise, a function here may be called while
 * they run. Only SEAM_TEST and seam_is_quiet_for need cmocka.
 */
#ifndef SUPPORT_SEAM_H
#define SUPPORT_SEAM_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <weir.h>

#define SEAM_MINUTE (60 * WEIR_SECOND)
#define SEAM_HOUR (60 * SEAM_MINUTE)

/* As FIXTURE_TEST in fixture.h. It also resets the seam, and fails if the library leaked. */
#define SEAM_TEST(test) cmocka_unit_test_setup_teardown(test, fixture_set_up, seam_tear_down)

int seam_tear_down(void **state);

/* Back to real time, with no fault and no watcher. The counters go on. No bus may be open. */
void seam_reset(void);

/* Choosing calls */

enum seam_kind {
    CALL_OPEN_READ = 1 << 0,
    CALL_OPEN_WRITE = 1 << 1, /* of a file that exists */
    CALL_CREATE_FILE = 1 << 2,
    CALL_CREATE_DIRECTORY = 1 << 3,
    CALL_READ = 1 << 4,
    CALL_STAT = 1 << 5, /* reads attributes or a directory's entries */
    CALL_WRITE = 1 << 6,
    CALL_FALLOCATE = 1 << 7,
    CALL_UNSHARE = 1 << 8, /* needs room only if the file shares blocks with a copy */
    CALL_TRUNCATE = 1 << 9,
    CALL_SYNC_FILE = 1 << 10,
    CALL_SYNC_DIRECTORY = 1 << 11,
    CALL_RENAME = 1 << 12,
    CALL_UNLINK = 1 << 13,
    CALL_SET_ACCESS = 1 << 14, /* the owner or the mode */
    CALL_MAP = 1 << 15,
    CALL_ALLOCATE = 1 << 16,
    CALL_START_THREAD = 1 << 17,
    CALL_OTHER = 1 << 18, /* flock, madvise, and making a descriptor that is no file */

    /* These cannot fail. */
    CALL_RELEASE = 1 << 19, /* free, close and unmap */
    CALL_JOIN_THREAD = 1 << 20,
    CALL_WAIT = 1 << 21,
    CALL_WAKE = 1 << 22, /* also adding to an eventfd, and taking from it */
    CALL_CLOCK = 1 << 23,

    CALL_FALLIBLE = CALL_RELEASE - 1,
    CALL_OPEN = CALL_OPEN_READ | CALL_OPEN_WRITE,
    CALL_CREATE = CALL_CREATE_FILE | CALL_CREATE_DIRECTORY,
    CALL_GROW = CALL_FALLOCATE | CALL_TRUNCATE,
    CALL_SYNC = CALL_SYNC_FILE | CALL_SYNC_DIRECTORY,
    /* Those that change what a crash may leave. */
    CALL_CHANGE = CALL_CREATE | CALL_WRITE | CALL_GROW | CALL_SYNC | CALL_RENAME | CALL_UNLINK,
    /* Those that a read-only filesystem refuses. */
    CALL_MODIFY = (CALL_CHANGE & ~CALL_SYNC) | CALL_OPEN_WRITE | CALL_UNSHARE | CALL_SET_ACCESS,
    /* Those that fail on a dead disk whose inodes are still cached. */
    CALL_IO = CALL_MODIFY | CALL_SYNC | CALL_OPEN_READ | CALL_READ | CALL_MAP,
    CALL_DISK = CALL_IO | CALL_STAT
};

struct seam_call {
    const char *name; /* in sys.h, without the prefix */
    uint32_t kind;
    int fd;               /* the file, the directory that `path` starts from, or -1 */
    const char *path;     /* may be empty; in a rename, the new name */
    const char *old_path; /* of a rename */
    uint64_t position;    /* of a write */
    size_t size;          /* of a write; once it is over, the bytes that reached the file */
    size_t torn_size;     /* of a write that the watcher refuses: the bytes that still get there */
    void *output; /* what a stat or a listing fills, or a mapping's address, with `size` for both */
    int64_t timeout_ns; /* of a wait */
    bool is_over;
    int result; /* a negated errno if it failed */
};

/*
 * Chooses calls by kind and, unless `path` is NULL, by a part of their file's absolute path. The
 * part must end where a name does, or in a dot: a directory, ".seg" or "/offsets.".
 */
struct seam_filter {
    uint32_t kinds;
    const char *path; /* must outlive its use */
};

bool seam_matches(struct seam_filter filter, const struct seam_call *call);

/* Faults */

struct seam_fault {
    struct seam_filter filter;
    uint64_t nth;            /* which of the matching calls fails, counted from 1 */
    bool is_lasting;         /* all those after it fail too */
    int error_number;        /* 0 for one that suits the call */
    uint32_t halves_written; /* by a write that fails: 0, 1 or 2 */
};

/* Replaces the fault, which holds until seam_mend. */
void seam_fail(struct seam_fault fault);

/* A lasting fault that starts with the next matching call. */
void seam_break(uint32_t kinds, const char *path, int error_number);

/* Syncs of the files that match `path` block until seam_mend. */
void seam_hold_syncs(const char *path);
void seam_mend(void);

/* How many calls the last fault has matched, and the kinds of those that it failed. */
uint64_t seam_matched_calls(void);
uint32_t seam_failed_kinds(void);

/* Watching */

/*
 * Sets the one watcher, or none. It runs in the calling thread before and after every call. Before
 * one that can fail, it may refuse it by setting its result, and afterwards it may change the
 * result and the output. No other thread may be in the library.
 */
void seam_watch(void (*watcher)(void *context, struct seam_call *call), void *context);

enum seam_counter {
    SEAM_ALLOCATIONS,
    SEAM_ALLOCATED_BYTES,
    SEAM_BYTES_READ,
    SEAM_WRITES, /* calls of CALL_MODIFY */
    SEAM_SYNCS,
    SEAM_SYNCS_HELD,
    SEAM_NO_SPACE_FAULTS,
    SEAM_WAKE_UPS, /* waits that have ended */
    SEAM_THREADS,
    /* What the library has taken and not given back. */
    SEAM_LIVE_ALLOCATIONS,
    SEAM_LIVE_DESCRIPTORS,
    SEAM_LIVE_MAPPINGS,
    SEAM_LIVE_THREADS,
    SEAM_COUNTERS
};

/* Since the program started. */
uint64_t seam_count(enum seam_counter counter);

/* The calls that this thread has made, apart from reading a clock. */
uint64_t seam_own_calls(void);

/* Sleeps, and returns whether nothing woke, wrote or synced meanwhile. */
bool seam_is_quiet_for(int64_t span_ns);

/* Prints what the library still holds, and forgets it. No bus may be open. */
bool seam_report_leaks(void);

/* Time and chance */

/* Time passes on every clock. A thread that is asleep does not notice. */
void seam_pass(int64_t span_ns);
void seam_set_wall_clock(int64_t time_ns);
int64_t seam_wall_clock(void);

/*
 * Makes a run with one thread repeatable. The clocks start from fixed times, and move only by
 * seam_pass, by waits, which return at once, and by a tick at each reading. The library's random
 * numbers follow from `seed`, until seam_reseed gives another. No bus may be open.
 */
void seam_simulate(uint64_t seed);
void seam_reseed(uint64_t seed);
bool seam_is_simulated(void);

/* Delays threads at random just before they sleep, and before they wake another. */
void seam_jitter(void);

/* The machine. No bus may be open while it is changed. */

uint64_t seam_boot_id(void);
void seam_set_boot_id(uint64_t id);

/* Changes the boot id, and starts the time since boot again. */
void seam_reboot(void);

/* Changes the number of every inode, as an overlay does. */
void seam_remount(void);

/* The files that match `path` seem to lie on a filesystem of this type. */
void seam_set_filesystem(const char *path, uint32_t magic);

/* Otherwise syncs are counted and watched but not made, since they would only slow a test down. */
void seam_use_real_syncs(void);

#endif
