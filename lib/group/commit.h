/*
 * Where a group stands in one partition, and the file that carries that across a kill.
 *
 * Checkpoints make commits durable. Between them each change is also stored into a mapped file,
 * ID.cursors, which has two slots for each partition and takes them in turn, so one is always
 * whole.
 *
 *   slot  0 checksum, 4 version, 8 offset, 16 delivered, 24 on trial, 32 flags,
 *        40 four offsets, 72 their attempts
 */
#ifndef WEIR_GROUP_COMMIT_H
#define WEIR_GROUP_COMMIT_H

#include <stdbool.h>

#include "format/codec.h"
#include "ring/mapped.h"

#define WEIR_COMMIT_SLOT 96U
#define WEIR_FAILED_MESSAGES 4U
#define WEIR_ATTEMPTS_DEAD UINT32_MAX /* it has gone to the dead-letter topic */

#define WEIR_COMMIT_REPLACED 1U /* the topic was made again, and the group is owed a gap */

struct weir_failed_message {
    uint64_t offset;
    uint32_t attempts; /* 0 if this entry is free */
};

struct weir_commit {
    uint64_t offset;
    uint64_t delivered; /* with a dead-letter topic: the end of what a crash would make suspect */
    uint64_t on_trial;  /* one more than the offset of a suspect that is being handled, or 0 */
    uint32_t version;
    uint32_t flags;
    struct weir_failed_message failed[WEIR_FAILED_MESSAGES];
};

uint32_t weir_commit_attempts(const struct weir_commit *commit, uint64_t offset);
void weir_commit_set_attempts(struct weir_commit *commit, uint64_t offset, uint32_t attempts);

/* The end of the offsets that it says anything of, which must never be given to other messages. */
uint64_t weir_commit_reach(const struct weir_commit *commit);

size_t weir_commit_slot_at(uint32_t partition, uint32_t version);
void weir_commit_fill_slot(const struct weir_commit *commit, uint8_t *slot, uint32_t partition);
void weir_commit_save(const struct weir_commit *commit, const struct weir_mapped *file,
                      uint32_t partition);

/* Takes a slot from the file if it is sound and newer. */
void weir_commit_restore(struct weir_commit *commit, const struct weir_mapped *file,
                         uint32_t partition);

void weir_commit_encode(const struct weir_commit *commit, struct weir_encoder *encoder);
void weir_commit_decode(struct weir_commit *commit, struct weir_decoder *decoder);

#endif
