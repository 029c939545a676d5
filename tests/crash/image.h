/*
 * Crash images: a moment of a simulated run, with both the disk and what had been promised by then.
 *
 * A camera takes them while a host works. Once the host has closed its bus, an image is put in
 * place of the store, as a kill or a power cut would have left it, and the host recovers from it.
 */
#ifndef TESTS_CRASH_IMAGE_H
#define TESTS_CRASH_IMAGE_H

#include "disk.h"
#include "host.h"

enum crash {
    CRASH_KILL,
    CRASH_POWER_CUT
};

struct image {
    struct disk *disk;
    struct ledger *ledger;
    uint64_t boot_id;
};

struct camera {
    struct host *host;
    struct dice dice;
    struct seam_filter moments; /* the calls before which it may take an image */
    uint32_t odds;              /* it does so with a chance of one in this many */
    struct image *images;
    size_t count;
};

/* Starts a simulated host on an empty store, with a disk model. */
void image_begin(struct host *host, uint64_t seed);
void image_end(struct host *host);

struct image image_take(const struct host *host);
void image_free(struct image *image);

/* Puts the store and the ledger into a state that the crash may have left. */
void image_crash(const struct image *image, struct host *host, enum crash crash);

/* Verifies as a reader, recovers and audits, then requires that a second opening finds the same. */
void image_check(const struct image *image, struct host *host, enum crash crash);

/* Its moments are at first all changes to the disk. */
void camera_start(struct camera *camera, struct host *host, uint32_t odds);
void camera_shoot(struct camera *camera);
void camera_stop(struct camera *camera);
void camera_free(struct camera *camera);

#endif
