/*
 * A broker: a directory of logs, known by its identity files and never by its path.
 *
 * So a missing disk, an empty mount point and a directory that is named twice are all recognised
 * before anything is written. There are two identity files, and either rebuilds the other.
 *
 *   identity  0 magic, 8 format, 12 id, 16 store id, 24 uid, 32 checksum
 */
#ifndef WEIR_BROKER_BROKER_H
#define WEIR_BROKER_BROKER_H

#include "base/finding.h"
#include "broker/site.h"

/* Returns how many of the two files are sound, -EPROTO for a newer format, or a negated errno. */
int weir_identity_read(int directory, struct weir_identity *identity);

/* Both return a negated errno. */
int weir_identity_write(const struct weir_access *access, int directory,
                        const struct weir_identity *identity);
int weir_identity_remove(int directory);

/*
 * Opens a broker's directory as its volume, which the caller then takes online. An owner also
 * claims it, and with `tests_writing` makes sure that the disk takes a write and a sync.
 */
int weir_broker_attach(struct weir_broker *broker, struct weir_site *site, int store,
                       bool tests_writing, struct weir_reporter *reporter,
                       struct weir_error *error);

/* Decides whether the volume's files may be mapped. */
void weir_broker_choose_access(const struct weir_broker *broker, struct weir_site *site);

#endif
