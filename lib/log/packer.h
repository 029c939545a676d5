/*
 * The content of a rewritten segment: packs, a key index, a footer and a header, written to the
 * files of all its copies. It needs no lock.
 */
#ifndef WEIR_LOG_PACKER_H
#define WEIR_LOG_PACKER_H

#include "format/pack.h"
#include "log/log.h"

/* It starts as zeros, but for the first four fields. */
struct weir_packer {
    const struct weir_log *log;
    struct weir_segment *segment; /* its `capacity` is a limit until the end */
    int fds[WEIR_MAX_BROKERS];    /* of the brokers in its `present` */
    bool must_shrink;

    int result; /* the first failure: a negated errno, or one of the two below */
    uint32_t failed_broker;
    uint64_t plain_bytes; /* that its messages would take in batches */
    struct weir_pack_writer writer;
    struct weir_deflater *deflater;
    uint8_t *out;
    size_t out_capacity;
    uint64_t *keys;
    size_t key_count;
    size_t key_capacity;
    struct weir_index index;
};

#define WEIR_PACKER_CRAMPED 1
#define WEIR_PACKER_FUTILE 2 /* with `must_shrink` */

void weir_packer_start(struct weir_packer *packer);

/* Takes a message or a gap, which follows on the last. */
void weir_packer_add(struct weir_packer *packer, const struct weir_message *message);

/* Writes the rest, and completes the segment's struct. */
void weir_packer_finish(struct weir_packer *packer);

void weir_packer_destroy(struct weir_packer *packer);

#endif
