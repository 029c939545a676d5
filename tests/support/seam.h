/*
 * Bends what the library sees of the system, by wrapping lib/os/sys.h at link time.
 *
 * Syncs are counted but not made: no test that uses this cuts the power, and they would only make
 * it slow. The seam takes no lock, which would hide races from the thread sanitizer.
 */
#ifndef SUPPORT_SEAM_H
#define SUPPORT_SEAM_H

#include "fixture.h"

#define SEAM_MINUTE (60 * WEIR_SECOND)
#define SEAM_HOUR (60 * SEAM_MINUTE)

/* As FIXTURE_TEST. It also straightens the seam, and fails if the library leaked. */
#define SEAM_TEST(test) cmocka_unit_test_setup_teardown(test, fixture_set_up, seam_tear_down)

int seam_tear_down(void **state);

enum seam_counter {
    SEAM_ALLOCATIONS,
    SEAM_ALLOCATED_BYTES,
    SEAM_FREES,
    SEAM_WRITES, /* calls that change a file or a directory */
    SEAM_SYNCS,
    SEAM_SYNCS_HELD,
    SEAM_SLEEPS,
    SEAM_WAKE_UPS, /* sleeps that have ended */
    SEAM_THREADS,
    SEAM_COUNTERS
};

/* Since the program started. */
uint64_t seam_count(enum seam_counter counter);

/* Sleeps, and returns whether nothing woke, wrote or synced meanwhile. */
bool seam_is_quiet_for(int64_t span_ns);

/* The calls that this thread made through the seam, apart from reading a clock. */
uint64_t seam_own_calls(void);

/* Time passes on every clock. A thread that is asleep does not notice. */
void seam_pass(int64_t span_ns);
void seam_set_wall_clock(int64_t time_ns);
int64_t seam_wall_clock(void);

/* Changes the boot id, and starts the time since boot again. No bus may be open. */
void seam_reboot(void);

/* Changes the number of every inode, as an overlay does. No bus may be open. */
void seam_remount(void);

/* The files below `directory` seem to lie on a filesystem of this type. */
void seam_set_filesystem(const char *directory, uint32_t magic);

enum seam_feature {
    SEAM_FALLOCATE = 1,
    SEAM_DIRECTORY_SYNC = 2
};

/* Every filesystem refuses it, as one does that has no such operation. */
void seam_lack(enum seam_feature feature);

/* Delays threads at random just before they sleep, and before they wake another. */
void seam_jitter(void);

/*
 * Calls on the files below `directory` fail with `code`, until seam_mend. EROFS and ENOSPC spare
 * reading, as they do on a real disk. The text must outlive the fault.
 */
void seam_break(const char *directory, int code);

/* For one thread: this call on a file from now, from 1, fails with EIO, and maybe all after it. */
void seam_fail_at(uint32_t call, bool is_lasting);
bool seam_has_failed(void);

/* Syncs below `directory` block until seam_mend. */
void seam_hold_syncs(const char *directory);
void seam_mend(void);

#endif
