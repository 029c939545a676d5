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

/* With the drain locked. Notes a record in a log's tail, in case a found ring still holds it. */
void weir_salvage_note_stored(struct weir_topic *topic, uint32_t partition, const uint8_t *record);

/* With the drain locked. A log has failed to load, and the copy that was noted may not return. */
void weir_salvage_forget_stored(struct weir_topic *topic, uint32_t partition);

/* With the drain locked. Marks the frames that were noted, so that they are not stored again. */
void weir_salvage_skip_stored(struct weir_topic *topic, struct weir_feed *feed);

/* After a checkpoint. Removes the rings that were not taken over, with their entries. */
void weir_salvage_sweep(const struct weir_store *store, const struct weir_census *census);

#endif
