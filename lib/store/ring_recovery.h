/*
 * Takes over the rings that the last owner left, and says what was lost with them.
 *
 * No file is removed before a checkpoint has recorded the losses that it is the evidence of.
 */
#ifndef WEIR_STORE_RING_RECOVERY_H
#define WEIR_STORE_RING_RECOVERY_H

#include "store/recovered_state.h"
#include "store/store.h"

/* Before the logs load. Lists the rings with something left to store, and reports those lost. */
int weir_ring_recovery_adopt(struct weir_store *store, struct weir_recovered_state *recovered_state,
                             struct weir_reporter *reporter, struct weir_error *error);

/* After a checkpoint. Removes the rings that were not taken over, with their entries. */
void weir_ring_recovery_sweep(const struct weir_store *store,
                              const struct weir_recovered_state *recovered_state);

#endif
