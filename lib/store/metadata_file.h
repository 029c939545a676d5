/*
 * Metadata that cannot be rebuilt, kept in two checksummed files: NAME.0 and NAME.1.
 *
 * They are overwritten in place, one after the other with a sync between, so one is always whole,
 * both normally hold the same, and a full disk does not get in the way. For the same reason they
 * are made as large as their content can become.
 *
 *   0 magic, 8 format, 12 size of the content, 16 store id, 24 generation, 32 checksum, 36 content
 */
#ifndef WEIR_STORE_METADATA_FILE_H
#define WEIR_STORE_METADATA_FILE_H

#include "base/finding.h"

#include "format/codec.h"
#include "os/access.h"
#include <stdatomic.h>

#define WEIR_METADATA_FILE_HEADER 36U

/* The state of the two files in one directory. Each is the other's twin. */
struct weir_pair {
    uint64_t generation; /* that both hold, or 0 */
    uint64_t written;    /* the newest that a file may hold whole, even if its sync failed */
    uint64_t synced;     /* the newest that one file holds for certain */
    uint64_t file_bytes; /* of each */
    uint32_t first;      /* the one to write first, since the other is known to be whole */
    bool is_named;       /* their names are durable */
};

struct weir_metadata_file {
    const char *name; /* seven letters */
    uint64_t store_id;
    uint64_t generation;
    _Atomic uint64_t file_bytes; /* that each of its files is to have */
    struct weir_encoder image;   /* the newest, with its header; empty if there is none */
    struct weir_encoder draft;
    struct weir_pair pair; /* in the store's directory */
};

void weir_metadata_file_destroy(struct weir_metadata_file *metadata);

/*
 * Reads a directory's pair, and keeps the newest that is sound and of this store, if it is newer
 * than the image in memory. Returns how many were sound. `place` names the directory in messages.
 */
int weir_metadata_file_read(struct weir_metadata_file *metadata, int directory, const char *place,
                            struct weir_pair *pair, struct weir_reporter *reporter,
                            struct weir_error *error);

/* An owner that was killed may have left a pair unsynced, and what it says must not be undone. */
int weir_metadata_file_sync(const char *name, int directory, const char *place,
                            struct weir_error *error);

struct weir_decoder weir_metadata_file_content(const struct weir_metadata_file *metadata);
uint32_t weir_metadata_file_format(const struct weir_metadata_file *metadata);

/* Starts the draft of the next generation. */
struct weir_encoder *weir_metadata_file_draft(struct weir_metadata_file *metadata);

/* Makes the draft the newest image, unless it says the same. */
void weir_metadata_file_finish(struct weir_metadata_file *metadata);

/* Brings a directory's pair up to an image. */
int weir_metadata_file_write(const struct weir_metadata_file *metadata,
                             const struct weir_encoder *image, const struct weir_access *access,
                             int directory, const char *place, struct weir_pair *pair,
                             struct weir_error *error);

void weir_metadata_file_remove(const char *name, int directory);

#endif
