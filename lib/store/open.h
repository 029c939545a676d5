/*
 * Finding a store's catalog and brokers, or making them. Recovery does the rest of an open.
 */
#ifndef WEIR_STORE_OPEN_H
#define WEIR_STORE_OPEN_H

#include "store/store.h"

#include "broker/broker.h"

/* Opens or makes the store, and recovers it. */
int weir_store_open(struct weir_store *store, const char *directory,
                    const struct weir_bus_options *options, struct weir_error *error);

/* How the catalog names a directory: relative to the store if it lies inside, else absolute. */
int weir_store_locate(const struct weir_store *store, const char *directory,
                      char location[WEIR_PATH_SIZE], struct weir_error *error);

/* Sets where a broker is, for the catalog and for messages. */
void weir_store_name_broker(struct weir_store *store, uint32_t broker, const char *location);

/* Under `admin`. Makes a directory with no identity a new broker, and returns its id. */
int weir_store_found_broker(struct weir_store *store, const char *location, uint32_t flags,
                            struct weir_error *error);

/* Makes the directory if need be. Returns a negated errno, and leaves no identity file then. */
int weir_store_write_identity(const struct weir_store *store, const char *location,
                              const struct weir_identity *identity);

/* Returns how many of a directory's identity files are sound: 0 also if it does not exist. */
int weir_store_identify(const struct weir_store *store, const char *location,
                        struct weir_identity *identity, struct weir_error *error);

#endif
