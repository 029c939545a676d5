/*
 * The content of the offsets: the store's age, each log's checkpoint, each ring's progress, and the
 * commits.
 */
#ifndef WEIR_STORE_OFFSETS_H
#define WEIR_STORE_OFFSETS_H

#include "store/backup_state.h"
#include "store/recovered_state.h"

void weir_offsets_encode(struct weir_store *store, const struct weir_change *change,
                         struct weir_encoder *encoder);

/* For a backup: takes the commits, under the catalog's lock; a topic's counts; and encodes all. */
void weir_offsets_take_groups(struct weir_store *store, struct weir_encoder *groups);
void weir_offsets_take_counts(const struct weir_topic *topic, uint64_t counts[WEIR_TOPIC_COUNTS]);
void weir_offsets_encode_backup(const struct weir_store *store,
                                const struct weir_backup_state *state,
                                struct weir_encoder *encoder);

int weir_offsets_decode(struct weir_store *store, struct weir_decoder *decoder,
                        struct weir_recovered_state *recovered_state,
                        struct weir_reporter *reporter, struct weir_error *error);

#endif
