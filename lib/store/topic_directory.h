/*
 * Topics' directories on the brokers, which are named NAME.PARTITIONS.ID.
 *
 * A directory that the catalog does not know is a topic that the catalog has lost, and is taken
 * back. Only a tombstone gets one deleted. Whatever takes the store is called under `admin`.
 */
#ifndef WEIR_STORE_TOPIC_DIRECTORY_H
#define WEIR_STORE_TOPIC_DIRECTORY_H

#include "store/store.h"

/* Looks over the working brokers for topics and copies that the catalog lacks. */
int weir_topic_directories_adopt(struct weir_store *store, struct weir_reporter *reporter,
                                 struct weir_error *error);

/* Refuses a would-be broker with topics' directories, which the next open would take back. */
int weir_topic_directories_require_none(const struct weir_store *store, const char *location,
                                        struct weir_error *error);

/* Returns 1 if a directory holds the directory of one of this store's topics, and otherwise 0. */
int weir_topic_directories_are_ours(const struct weir_store *store, const char *location,
                                    struct weir_error *error);

/* Removes the spares that an earlier owner left on a broker. */
void weir_topic_directories_sweep(const struct weir_store *store, uint32_t broker);

/* Removes deleted topics' files, and forgets the tombstones of those that are gone everywhere. */
void weir_topic_directories_remove_deleted(struct weir_store *store,
                                           const struct weir_tombstone *kept);

/* Removes weir's own files from a topic's directory, and the directory if that empties it. */
int weir_topic_directory_remove(int directory, const char *directory_name);

#endif
