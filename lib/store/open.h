/*
 * Finding a store's catalog and brokers, or making them. Recovery does the rest of an open.
 */
#ifndef WEIR_STORE_OPEN_H
#define WEIR_STORE_OPEN_H

#include "store/store.h"

/* Under `admin`. Opens or makes the store, and recovers it. */
int weir_store_open(struct weir_store *store, const char *directory,
                    const struct weir_bus_options *options, struct weir_error *error);

/*
 * A lower budget takes effect here, once the rings that were left have had their chance to drain.
 * It is refused if it could not hold those that remain.
 */
int weir_store_lower_budget(struct weir_store *store, struct weir_error *error);

#endif
