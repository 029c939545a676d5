/*
 * The disk that the store's own files can come to need: metadata with its mirrors, identities, ids
 * and cursors files. It is set aside beforehand, so that a full store can always commit and
 * checkpoint.
 *
 * It includes one group for each topic, since that may be what it takes to empty a full one.
 *
 * All of it is called under the catalog's lock.
 */
#ifndef WEIR_STORE_FOOTPRINT_H
#define WEIR_STORE_FOOTPRINT_H

#include "store/store.h"

/* The brokers outside the store, each of which keeps a mirror. */
uint32_t weir_footprint_mirrors(const struct weir_store *store);

/* After topics, groups or brokers have changed. */
void weir_footprint_update(struct weir_store *store);

/* After the metadata files have been written: charges what they take. */
void weir_footprint_charge(struct weir_store *store);

/* Refuses a budget that these files, the rings and the topics could not work in. */
int weir_footprint_check_budget(const struct weir_store *store, uint64_t budget_bytes,
                                struct weir_error *error);

/* What each of these would add. */
uint64_t weir_footprint_of_topic(const struct weir_store *store, const char *name,
                                 uint32_t partitions);
uint64_t weir_footprint_of_ids(const struct weir_store *store,
                               const struct weir_topic_options *options);
uint64_t weir_footprint_of_group(const struct weir_store *store, const char *group,
                                 const char *const *topics, size_t topic_count);
uint64_t weir_footprint_of_broker(const struct weir_store *store, const char *location);

#endif
