/*
 * Takes over the rings that the last owner left, and says what was lost with them.
 *
 * No file is removed before a checkpoint has recorded the losses that it is the evidence of.
 */
#ifndef WEIR_STORE_SALVAGE_H
#define WEIR_STORE_SALVAGE_H

#include "store/census.h"
#include "store/store.h"
#include "topic/feed.h"

/* Before the logs load. Lists the rings with something left to store, and reports those lost. */
int weir_salvage_rings(struct weir_store *store, struct weir_census *census,
                       struct weir_reporter *reporter, struct weir_error *error);

/* After a checkpoint. Removes the rings that were not taken over, with their entries. */
void weir_salvage_sweep(const struct weir_store *store, const struct weir_census *census);

#endif
