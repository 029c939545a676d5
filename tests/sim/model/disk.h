/*
 * A model of what a power cut may leave of one directory tree.
 *
 * The real files play the page cache, and the model keeps what has reached the medium. It reads
 * the files' contents, so it also sees stores through a mapping. It allows what POSIX allows:
 *
 *   - Each unsynced sector is kept or lost on its own, or is a version that was written back early.
 *   - An unsynced size is kept or lost, whatever happens to the sectors.
 *   - Syncing a file does nothing for its name. Each unsynced change of a name is kept or lost on
 *     its own. A rename is atomic.
 *   - A failed sync marks pages clean without writing them, so a later sync passes them by.
 *
 * One thread at a time may use it.
 */
#ifndef TESTS_SIM_DISK_H
#define TESTS_SIM_DISK_H

#include "seam.h"
#include "trial.h"

struct disk;

/* Starts to follow `root`. What it holds counts as durable. */
struct disk *disk_watch(const char *root);
void disk_free(struct disk *disk);

/* Applies a call that is over. Files outside the root are ignored. */
void disk_follow(struct disk *disk, const struct seam_call *call);

/* For a file that the test itself has changed, and wants on the medium. */
void disk_synced(struct disk *disk, int fd);

/* Writes back some pages of some file, as the kernel may at any time. */
void disk_write_back(struct disk *disk, struct dice *dice);

/* Returns a copy of both the page cache and the medium: what a kill leaves. */
struct disk *disk_snapshot(const struct disk *disk);

/* Turns a snapshot into one of the states that a power cut may leave. */
void disk_cut_power(struct disk *snapshot, struct dice *dice);

/* Replaces the real files with a snapshot's, which from then on follows them. */
void disk_restore(struct disk *snapshot);

#endif
