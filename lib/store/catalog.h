/*
 * The content of the catalog: the budget, brokers, topics, their placement, and tombstones.
 */
#ifndef WEIR_STORE_CATALOG_H
#define WEIR_STORE_CATALOG_H

#include "store/backup_state.h"

void weir_catalog_encode(struct weir_store *store, const struct weir_change *change,
                         struct weir_encoder *encoder);
void weir_catalog_encode_backup(const struct weir_backup_state *state,
                                struct weir_encoder *encoder);
int weir_catalog_decode_brokers(struct weir_store *store, struct weir_decoder *decoder,
                                struct weir_error *error);
int weir_catalog_decode_topics(struct weir_store *store, struct weir_decoder *decoder,
                               struct weir_error *error);

#endif
