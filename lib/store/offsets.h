/*
 * The content of the offsets: the store's age, each log's checkpoint, each ring's progress, and the
 * commits.
 */
#ifndef WEIR_STORE_OFFSETS_H
#define WEIR_STORE_OFFSETS_H

#include "store/recovered_state.h"
#include "store/store.h"

void weir_offsets_encode(struct weir_store *store, const struct weir_change *change,
                         struct weir_encoder *encoder);
int weir_offsets_decode(struct weir_store *store, struct weir_decoder *decoder,
                        struct weir_recovered_state *recovered_state,
                        struct weir_reporter *reporter, struct weir_error *error);

#endif
