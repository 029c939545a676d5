/*
 * Writing and reading the fields of a metadata file.
 *
 * Numbers are unsigned LEB128, and text is a length and its bytes. A failure sticks, so a caller
 * checks once, at the end; after one, reads give zeros.
 */
#ifndef WEIR_FORMAT_CODEC_H
#define WEIR_FORMAT_CODEC_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct weir_encoder {
    uint8_t *bytes;
    size_t size;
    size_t capacity;
    bool has_failed; /* for want of memory */
};

void weir_put_bytes(struct weir_encoder *encoder, const void *bytes, size_t size);
void weir_put(struct weir_encoder *encoder, uint64_t number);
void weir_put_text(struct weir_encoder *encoder, const char *text);
void weir_encoder_destroy(struct weir_encoder *encoder);

struct weir_decoder {
    const uint8_t *next;
    const uint8_t *end;
    bool has_failed;
};

/* Both fail on a number above `most`. */
uint64_t weir_get(struct weir_decoder *decoder, uint64_t most);
uint32_t weir_get32(struct weir_decoder *decoder, uint32_t most);
void weir_get_text(struct weir_decoder *decoder, char *text, size_t capacity);

#endif
