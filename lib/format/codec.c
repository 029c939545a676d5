#include "format/codec.h"

#include "base/assert.h"
#include "os/vector.h"

void weir_put_bytes(struct weir_encoder *encoder, const void *bytes, size_t size)
{
    if (encoder->has_failed) {
        return;
    }
    uint8_t *grown = weir_vector_grow(encoder->bytes, &encoder->capacity, encoder->size + size, 1);
    if (grown == NULL) {
        encoder->has_failed = true;
        return;
    }
    memcpy(grown + encoder->size, bytes, size);
    encoder->bytes = grown;
    encoder->size += size;
}

void weir_put(struct weir_encoder *encoder, uint64_t number)
{
    uint8_t bytes[10];
    size_t size = 0;
    for (; number >= 0x80; number >>= 7U) {
        bytes[size++] = (uint8_t)(number | 0x80U);
    }
    bytes[size++] = (uint8_t)number;
    weir_put_bytes(encoder, bytes, size);
}

void weir_put_text(struct weir_encoder *encoder, const char *text)
{
    weir_put(encoder, strlen(text));
    weir_put_bytes(encoder, text, strlen(text));
}

void weir_encoder_destroy(struct weir_encoder *encoder)
{
    weir_sys_free(encoder->bytes);
    *encoder = (struct weir_encoder){0};
}

uint64_t weir_get(struct weir_decoder *decoder, uint64_t most)
{
    uint64_t number = 0;
    for (uint32_t shift = 0; shift < 64 && !decoder->has_failed && decoder->next < decoder->end;
         shift += 7) {
        const uint8_t byte = *decoder->next++;
        number |= (uint64_t)(byte & 0x7fU) << shift;
        if (byte < 0x80) {
            decoder->has_failed = number > most;
            return decoder->has_failed ? 0 : number;
        }
    }
    decoder->has_failed = true;
    return 0;
}

uint32_t weir_get32(struct weir_decoder *decoder, uint32_t most)
{
    return (uint32_t)weir_get(decoder, most);
}

void weir_get_text(struct weir_decoder *decoder, char *text, size_t capacity)
{
    weir_assert(capacity > 0);
    size_t size = (size_t)weir_get(decoder, capacity - 1);
    if (size > (size_t)(decoder->end - decoder->next) || memchr(decoder->next, 0, size) != NULL) {
        decoder->has_failed = true;
        size = 0;
    }
    memcpy(text, decoder->next, size);
    text[size] = '\0';
    decoder->next += size;
}
