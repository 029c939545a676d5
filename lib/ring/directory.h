/*
 * The directory of the rings and cursors files: "rings" in the store, or one of its own outside it.
 *
 * A directory outside is named weir-STORE-TOKEN. The offsets file records the token, with a
 * fingerprint of the store's directory. So a store finds its rings again, also after a rename or a
 * remount, while a copy of the store draws a new token.
 */
#ifndef WEIR_RING_DIRECTORY_H
#define WEIR_RING_DIRECTORY_H

#include "broker/storage.h"

struct weir_ring_directory {
    struct weir_storage *storage;
    int fd; /* or -1; its number stays the same if the directory is made again */
    bool is_outside;
    uint64_t store_id;
    uint64_t token;
    uint64_t next_serial;        /* rings are numbered in the order in which they are made */
    uint64_t first_serial;       /* since the store was opened */
    char choice[WEIR_PATH_SIZE]; /* the parent that the user named, or empty */
    char path[WEIR_PATH_SIZE + 64];
};

/* What tells a directory from its copies. */
struct weir_fingerprint {
    uint64_t device;
    uint64_t inode;
    uint64_t created_ns; /* when it was created; 0 if the filesystem does not keep that */
    uint64_t path_hash;
};

void weir_ring_directory_init(struct weir_ring_directory *rings, struct weir_storage *storage);

/* Sets the parent directory, as the catalog has it. */
void weir_ring_directory_choose(struct weir_ring_directory *rings, const char *choice);

/* Of the store's directory, now. */
struct weir_fingerprint weir_ring_directory_fingerprint(const struct weir_ring_directory *rings);

/* Goes on with a recorded token if the store is still the directory that it was recorded in. */
void weir_ring_directory_recognise(struct weir_ring_directory *rings,
                                   const struct weir_fingerprint *recorded, uint64_t token);

int weir_ring_directory_open(struct weir_ring_directory *rings, uint64_t store_id,
                             struct weir_error *error);
void weir_ring_directory_close(struct weir_ring_directory *rings);

/*
 * Under the catalog's lock. Makes the directory if there was no room for it at the open, or again
 * if a cleaner of /dev/shm has removed it.
 */
void weir_ring_directory_revive(struct weir_ring_directory *rings);

/* Whether `directory`, which may be NULL, differs from the parent that was chosen. */
bool weir_ring_directory_differs(const struct weir_ring_directory *rings, const char *directory);

/* Makes `directory` if need be, and refuses one that rings are not safe in. */
int weir_ring_directory_check(const struct weir_ring_directory *rings, const char *directory,
                              struct weir_error *error);

/* Goes over to a directory in `directory`. No ring or cursors file may be open. */
int weir_ring_directory_move(struct weir_ring_directory *rings, const char *directory,
                             struct weir_error *error);

/* Recovery has met a ring or a checkpoint that used the serials below `end`. */
void weir_ring_directory_skip_serials(struct weir_ring_directory *rings, uint64_t end);
uint64_t weir_ring_directory_take_serial(struct weir_ring_directory *rings);

#endif
