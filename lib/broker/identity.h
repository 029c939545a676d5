/*
 * A broker's two identity files, by which its directory is recognised wherever it is mounted.
 */
#ifndef WEIR_BROKER_IDENTITY_H
#define WEIR_BROKER_IDENTITY_H

#include "format/identity.h"
#include "os/access.h"

#define WEIR_IDENTITY_FILE "identity"

/* Returns how many of the two files are sound, -EPROTO for a newer format, or a negated errno. */
int weir_identity_read(int directory, struct weir_identity *identity);

/* Both return a negated errno. */
int weir_identity_write(const struct weir_access *access, int directory,
                        const struct weir_identity *identity);
int weir_identity_remove(int directory);

#endif
