/*
 * Files that are written through a mapping and never synced while in use: rings and cursors. What
 * is stored in one survives a kill at no cost.
 *
 * Failures are negated errnos. No descriptor is kept.
 */
#ifndef WEIR_RING_MAPPED_H
#define WEIR_RING_MAPPED_H

#include "os/access.h"

struct weir_mapped {
    uint8_t *memory; /* NULL while there is none */
    uint32_t size;
};

/* Makes a file of zeros with all its blocks reserved, or leaves nothing behind. */
int weir_mapped_create(struct weir_mapped *mapped, const struct weir_access *access, int directory,
                       const char *name, uint32_t size);

/* Gives -EINVAL for a size that no ring or cursors file can have. */
int weir_mapped_open(struct weir_mapped *mapped, int directory, const char *name);

void weir_mapped_close(struct weir_mapped *mapped);

/* Makes the file and its name durable. */
int weir_mapped_sync(int directory, const char *name);

#endif
