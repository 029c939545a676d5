/*
 * The checkpoint, which writes the two metadata files: the catalog, if it has changed, and the
 * offsets.
 *
 * Both live in the store's directory. Each broker outside it keeps a mirror, written by its own
 * worker, so that a slow broker holds up nobody and the store's directory can be lost too.
 */
#ifndef WEIR_STORE_CHECKPOINT_H
#define WEIR_STORE_CHECKPOINT_H

#include "store/store.h"

/* Under the catalog's lock. A failure is also kept as a background error, and the checkpointer
 * tries again. */
int weir_checkpoint(struct weir_store *store, struct weir_error *error);

/*
 * Under the catalog's lock. WEIR_OK means that the change is durable. Otherwise it has been undone,
 * and is in no file either, unless the code is WEIR_E_IN_DOUBT.
 */
int weir_checkpoint_change(struct weir_store *store, const struct weir_change *change,
                           struct weir_error *error);

/* The same for a topic's deletion, which puts a tombstone at the head of the store's list. */
int weir_checkpoint_delete_topic(struct weir_store *store, const struct weir_topic *topic,
                                 struct weir_error *error);

/* For a change that cannot be undone, and that `cause` kept from being recorded or completed. */
int weir_checkpoint_fail_in_doubt(struct weir_error *error, const struct weir_error *cause);

/* Brings one broker's mirror up to date. Only that broker's worker calls, without the catalog's
 * lock. */
int weir_checkpoint_mirror(struct weir_store *store, uint32_t broker, struct weir_error *error);

#endif
