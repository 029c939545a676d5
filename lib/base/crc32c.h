/*
 * CRC32C, by the processor's instruction where there is one.
 *
 * Messages are padded to whole words, so the hot paths use the inline word forms. Those work on the
 * bare register, without the standard's two inversions, and are told which way to go by a flag that
 * the caller keeps from weir_crc32c_is_fast.
 */
#ifndef WEIR_BASE_CRC32C_H
#define WEIR_BASE_CRC32C_H

#include <stdbool.h>
#include <stddef.h>

#include "base/bytes.h"

#define WEIR_CRC_START UINT32_MAX

/* The standard checksum. Start from 0, or go on from an earlier result. */
uint32_t weir_crc32c(uint32_t crc, const void *bytes, size_t size);
uint32_t weir_crc32c_portable(uint32_t crc, const void *bytes, size_t size);

bool weir_crc32c_is_fast(void);
uint32_t weir_crc32c_word_portable(uint32_t state, uint64_t word);

#if defined(__x86_64__)
#define WEIR_CRC_BRAID_BYTES 120U
uint32_t weir_crc32c_braided(uint32_t state, const uint8_t *bytes, size_t size);
#endif

/* Assembly, because an intrinsic could not be inlined into code built for the baseline. */
static inline uint64_t weir_crc32c_instruction(uint64_t state, uint64_t word)
{
#if defined(__x86_64__) && defined(__clang__)
    /* Given the choice of memory, clang would put a word there that it has in a register. */
    __asm__("crc32q %1, %0" : "+r"(state) : "r"(word));
    return state;
#elif defined(__x86_64__)
    __asm__("crc32q %1, %0" : "+r"(state) : "rm"(word));
    return state;
#elif defined(__aarch64__)
    __asm__(".arch_extension crc\n\tcrc32cx %w0, %w0, %x1" : "+r"(state) : "r"(word));
    return state;
#else
    return weir_crc32c_word_portable((uint32_t)state, word);
#endif
}

static inline uint32_t weir_crc32c_word(bool fast, uint32_t state, uint64_t word)
{
    return fast ? (uint32_t)weir_crc32c_instruction(state, word)
                : weir_crc32c_word_portable(state, word);
}

/* `size` is a multiple of 8. */
static inline uint32_t weir_crc32c_words(bool fast, uint32_t state, const uint8_t *bytes,
                                         size_t size)
{
    if (!fast) {
        return ~weir_crc32c_portable(~state, bytes, size);
    }
#if defined(__x86_64__)
    if (size >= WEIR_CRC_BRAID_BYTES) {
        return weir_crc32c_braided(state, bytes, size);
    }
#endif
    uint64_t wide = state;
    for (; size >= 32; size -= 32, bytes += 32) {
        wide = weir_crc32c_instruction(wide, weir_load64(bytes));
        wide = weir_crc32c_instruction(wide, weir_load64(bytes + 8));
        wide = weir_crc32c_instruction(wide, weir_load64(bytes + 16));
        wide = weir_crc32c_instruction(wide, weir_load64(bytes + 24));
    }
    for (; size > 0; size -= 8, bytes += 8) {
        wide = weir_crc32c_instruction(wide, weir_load64(bytes));
    }
    return (uint32_t)wide;
}

#endif
