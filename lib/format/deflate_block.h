/*
 * Writing one block of a DEFLATE stream, once deflate.c has found its matches.
 *
 * A block is stored, fixed or dynamic, whichever is shortest. Its size is known before its first
 * bit is written, so the room that there is never changes the bytes.
 */
#ifndef WEIR_FORMAT_DEFLATE_BLOCK_H
#define WEIR_FORMAT_DEFLATE_BLOCK_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define WEIR_DEFLATE_BLOCK_BYTES 65536U

struct weir_deflate_match {
    uint16_t start; /* in its block */
    uint16_t length;
    uint16_t distance;
};

/* The matches are in order, and the bytes that none of them covers are literals. */
struct weir_deflate_block {
    const uint8_t *bytes;
    uint32_t size;
    const struct weir_deflate_match *matches;
    uint32_t match_count;
    bool is_last;
};

struct weir_deflate_output {
    uint8_t *next;
    uint8_t *end;
    uint64_t bits; /* that are not yet behind `next`, the first lowest */
    uint32_t bit_count;
};

/* Returns false if the block does not fit. After the last, `next` is the end of the stream. */
bool weir_deflate_block_write(const struct weir_deflate_block *block,
                              struct weir_deflate_output *output);

#endif
