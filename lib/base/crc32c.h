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

#if defined(__x86_64__)
#include <emmintrin.h>
#endif

#include "base/bytes.h"

#define WEIR_CRC_START UINT32_MAX
#define WEIR_CRC_SHORT_BYTES 768U

/* The standard checksum. Start from 0, or go on from an earlier result. */
uint32_t weir_crc32c(uint32_t crc, const void *bytes, size_t size);
uint32_t weir_crc32c_portable(uint32_t crc, const void *bytes, size_t size);

bool weir_crc32c_is_fast(void);
uint32_t weir_crc32c_word_portable(uint32_t state, uint64_t word);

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

#if defined(__x86_64__)
#define WEIR_CRC_BRAID_BYTES 120U

#define WEIR_CRC_SHORT_WORDS (WEIR_CRC_SHORT_BYTES / 8)

/*
 * Entry WEIR_CRC_SHORT_WORDS - N is x to the power 64N - 33, which carries a sum across N further
 * words. Zeros follow, so that a vector may start at any entry.
 */
extern const uint64_t weir_crc32c_carries[WEIR_CRC_SHORT_WORDS + 8]
    __attribute__((visibility("hidden")));

static inline __m128i weir_crc32c_carry(uint64_t state, size_t words)
{
    __m128i product = _mm_cvtsi64_si128((long long)state);
    __asm__("pclmulqdq $0, %1, %0"
            : "+x"(product)
            : "x"(_mm_cvtsi64_si128((long long)weir_crc32c_carries[WEIR_CRC_SHORT_WORDS - words])));
    return product;
}

/* The step that leaves `words - 1` words of each strand. */
#define WEIR_CRC_STEP(words)                                                                       \
    case words:                                                                                    \
        first = weir_crc32c_instruction(first, weir_load64(first_end - (size_t)8 * (words)));      \
        second = weir_crc32c_instruction(second, weir_load64(second_end - (size_t)8 * (words)));   \
        third = weir_crc32c_instruction(third, weir_load64(third_end - (size_t)8 * (words)));      \
        __attribute__((fallthrough))
#define WEIR_CRC_FOUR_STEPS(words)                                                                 \
    WEIR_CRC_STEP(words);                                                                          \
    WEIR_CRC_STEP((words)-1);                                                                      \
    WEIR_CRC_STEP((words)-2);                                                                      \
    WEIR_CRC_STEP((words)-3)

/*
 * The instruction takes three cycles and can start in each, so three interleaved sums cost as much
 * as one. None of them waits for `state`, which joins at the end. It takes from 24 bytes to
 * WEIR_CRC_SHORT_BYTES, and jumps into steps that are written out, since a loop costs as much
 * again.
 */
static inline __attribute__((always_inline)) uint32_t
weir_crc32c_braid(uint64_t state, const uint8_t *bytes, size_t size)
{
    const size_t words = (uint32_t)size / 24;
    const uint8_t *third_end = bytes + size;
    const uint8_t *second_end = third_end - 8 * words;
    const uint8_t *first_end = second_end - 8 * words;
    uint64_t first = 0;
    uint64_t second = 0;
    uint64_t third = 0;
    for (; bytes + 8 * words != first_end; bytes += 8) {
        first = weir_crc32c_instruction(first, weir_load64(bytes));
    }
    switch (words) {
        WEIR_CRC_FOUR_STEPS(32);
        WEIR_CRC_FOUR_STEPS(28);
        WEIR_CRC_FOUR_STEPS(24);
        WEIR_CRC_FOUR_STEPS(20);
        WEIR_CRC_FOUR_STEPS(16);
        WEIR_CRC_FOUR_STEPS(12);
        WEIR_CRC_FOUR_STEPS(8);
        WEIR_CRC_FOUR_STEPS(4);
    default:
        break;
    }
    const __m128i carried = _mm_xor_si128(
        _mm_xor_si128(weir_crc32c_carry(state, size / 8), weir_crc32c_carry(second, words)),
        weir_crc32c_carry(first, 2 * words));
    return (uint32_t)(weir_crc32c_instruction(0, (uint64_t)_mm_cvtsi128_si64(carried)) ^ third);
}

/* Any number of words. The second multiplies eight at a time, if the processor can. */
uint32_t weir_crc32c_braided(uint32_t state, const uint8_t *bytes, size_t size);
uint32_t weir_crc32c_long(uint32_t state, const uint8_t *bytes, size_t size);
#endif

static inline uint32_t weir_crc32c_in_turn(uint32_t state, const uint8_t *bytes, size_t size)
{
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

/* With no call, for up to WEIR_CRC_SHORT_BYTES in whole words, where weir_crc32c_is_fast. */
static inline __attribute__((always_inline)) uint32_t
weir_crc32c_short(uint32_t state, const uint8_t *bytes, size_t size)
{
#if defined(__x86_64__)
    if (size >= WEIR_CRC_BRAID_BYTES) {
        return weir_crc32c_braid(state, bytes, size);
    }
#endif
    return weir_crc32c_in_turn(state, bytes, size);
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
        return weir_crc32c_long(state, bytes, size);
    }
#endif
    return weir_crc32c_in_turn(state, bytes, size);
}

#endif
