/*
 * Topics' folders on the brokers, which are named NAME.PARTITIONS.ID.
 *
 * A folder that the catalog does not know is a topic that the catalog has lost, and is taken back.
 * Only a tombstone gets one deleted. All of it is called under `admin`.
 */
#ifndef WEIR_STORE_FOLDER_H
#define WEIR_STORE_FOLDER_H

#include "topic/topic.h"

#include "store/store.h"

/* Looks over the working brokers for topics and copies that the catalog lacks. */
int weir_folders_adopt(struct weir_store *store, struct weir_reporter *reporter,
                       struct weir_error *error);

/* Refuses a would-be broker with topics' folders, which the next open would take back. */
int weir_folders_require_none(const struct weir_store *store, const char *location,
                              struct weir_error *error);

/* Returns 1 if a directory holds the folder of one of this store's topics, and otherwise 0. */
int weir_folders_are_ours(const struct weir_store *store, const char *location,
                          struct weir_error *error);

/* Removes the spares that an earlier owner left on a broker. */
void weir_folders_sweep(const struct weir_store *store, uint32_t broker);

/* Removes deleted topics' files, and forgets the tombstones of those that are gone everywhere. */
void weir_folders_bury(struct weir_store *store, const struct weir_tombstone *kept);

/* Removes weir's own files from a topic's folder, and the folder if that empties it. */
int weir_folder_remove(int directory, const char *folder);

#endif
