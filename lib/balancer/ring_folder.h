/*
 * The folder of the rings and cursors files: "rings" in the store, or one of its own outside it.
 *
 * A folder outside is named weir-STORE-TOKEN. The offsets record the token, with a fingerprint of
 * the store's directory. The same directory finds the folder again, also after a rename or a
 * remount, and a copy of it draws a new token.
 */
#ifndef WEIR_BALANCER_RING_FOLDER_H
#define WEIR_BALANCER_RING_FOLDER_H

#include "balancer/balancer.h"

/* What tells a directory from its copies. */
struct weir_fingerprint {
    uint64_t device;
    uint64_t inode;
    uint64_t birth_ns; /* 0 if the filesystem does not keep it */
    uint64_t path_hash;
};

/* Of the store's directory, now. */
struct weir_fingerprint weir_ring_folder_fingerprint(const struct weir_balancer *balancer);

/* Goes on with a recorded token if the store is still the directory that it was recorded in. */
void weir_ring_folder_recognise(struct weir_balancer *balancer,
                                const struct weir_fingerprint *recorded, uint64_t token);

int weir_ring_folder_open(struct weir_balancer *balancer, struct weir_error *error);
void weir_ring_folder_close(struct weir_balancer *balancer);

/* Under `admin`. Makes the folder again if it was removed, as a cleaner of /dev/shm may do. */
void weir_ring_folder_revive(struct weir_balancer *balancer);

/* Whether `directory`, which may be NULL, is another than the rings are in. */
bool weir_ring_folder_differs(const struct weir_balancer *balancer, const char *directory);

/* Makes `directory` if need be, and refuses one that rings are not safe in. */
int weir_ring_folder_check(const struct weir_balancer *balancer, const char *directory,
                           struct weir_error *error);

/* Goes over to a folder in `directory`. No ring or cursors file may be open. */
int weir_ring_folder_move(struct weir_balancer *balancer, const char *directory,
                          struct weir_error *error);

#endif
