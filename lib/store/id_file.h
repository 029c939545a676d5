/*
 * The files in which checkpoints save the ids that topics de-duplicate by: ids-TOPIC-SIZE.
 *
 * Each partition has a circle of SIZE ids in it, and the offsets say how many were ever put there.
 * A checkpoint writes and syncs the new ones before the offsets count them. A topic that is given
 * another size gets another file, and the old one goes once the offsets no longer name it.
 *
 * Whatever takes the store is called under the catalog's lock.
 */
#ifndef WEIR_STORE_ID_FILE_H
#define WEIR_STORE_ID_FILE_H

#include "store/backup_state.h"

struct weir_id_file_name {
    char text[32];
};

struct weir_id_file_name weir_id_file_name_of(const struct weir_topic *topic, uint32_t size);

/* The disk that a topic's file takes. */
uint64_t weir_id_file_bytes(uint32_t partitions, uint64_t dedup_ids);

/* Their part of the offsets, once the logs' checkpoints have been taken. */
void weir_id_files_encode(const struct weir_store *store, const struct weir_change *change,
                          struct weir_encoder *encoder);

void weir_id_files_encode_backup(const struct weir_backup_state *state,
                                 struct weir_encoder *encoder);

/* Reads that part, and if the bus owns the store the files too. */
int weir_id_files_decode(struct weir_store *store, struct weir_decoder *decoder,
                         struct weir_reporter *reporter, struct weir_error *error);

/* The steps of a checkpoint: before it writes the catalog, and after it has written the offsets. */
int weir_id_files_write(struct weir_store *store, const struct weir_change *change,
                        struct weir_error *error);
void weir_id_files_confirm(struct weir_store *store, const struct weir_change *change);

/* While the store opens: finds what the files take, also those that nothing names. */
void weir_id_files_measure(struct weir_store *store);

#endif
