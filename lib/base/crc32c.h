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

#define WEIR_CRC_TAIL_BYTES 40U

/*
 * The instruction takes three cycles and can start in each, so three interleaved sums cost as much
 * as one. The third is longer by a tail, which hides the wait for carrying the other two to the
 * end. A plan lays them out for 8 to WEIR_CRC_SHORT_BYTES in whole words, and following it makes
 * no call. Both need weir_crc32c_is_fast.
 */
struct weir_crc32c_plan {
    size_t ends[3];      /* of the strands, plus 128 */
    size_t entry;        /* of the first step, from the end of the last */
    uint64_t carries[3]; /* for the state before it, and for the first two strands */
};

static inline struct weir_crc32c_plan weir_crc32c_plan(size_t size)
{
    /* A third and two thirds, in whole words. */
    const size_t first_end = weir_less(size, WEIR_CRC_TAIL_BYTES) * 171 / 4096 * 8;
    const size_t second_end = weir_less(size, WEIR_CRC_TAIL_BYTES) * 171 / 2048 * 8;
    const uint8_t *carry = (const uint8_t *)(weir_crc32c_carries + WEIR_CRC_SHORT_WORDS) - size;
    return (struct weir_crc32c_plan){
        {128 + first_end, 128 + second_end, 128 + size},
        10 - size - size / 4,
        {weir_load64(carry), weir_load64(carry + first_end), weir_load64(carry + second_end)}};
}

static inline __m128i weir_crc32c_carry(uint64_t sum, uint64_t factor)
{
    __m128i carry = _mm_cvtsi64_si128((long long)factor);
    __asm__("pclmulqdq $0, %1, %0" : "+x"(carry) : "x"(_mm_cvtsi64_si128((long long)sum)));
    return carry;
}

/* A sum that lacks only the state before its bytes. */
struct weir_crc32c_part {
    __m128i word;   /* the last, plus the first two strands */
    uint64_t third; /* up to that word */
};

/*
 * A loop would cost as much again, so the steps are written out, and it jumps to where one is left
 * for each word but the last. Each takes 10 bytes, given these registers and a displacement of over
 * 128.
 */
static inline __attribute__((always_inline)) struct weir_crc32c_part
weir_crc32c_begin(const struct weir_crc32c_plan *plan, const uint8_t *bytes)
{
    const uintptr_t start = (uintptr_t)bytes;
    size_t entry = plan->entry;
    uint64_t sums[3];
    __m128i word = _mm_cvtsi64_si128((long long)weir_load64(bytes + (plan->ends[2] - 128 - 8)));
    __asm__ volatile(
        "lea 1f(%%rip), %[third]\n\t"
        "add %[third], %[entry]\n\t"
        "xor %k[first], %k[first]\n\t"
        "xor %k[second], %k[second]\n\t"
        "xor %k[third], %k[third]\n\t"
        "notrack jmp *%[entry]\n\t"
        ".set .Lweir_back, 128 + 8 * %c[rounds]\n\t"
        ".rept %c[rounds]\n\t"
        "crc32q -.Lweir_back(%[first_end]), %[first]\n\t"
        "crc32q -.Lweir_back(%[second_end]), %[second]\n\t"
        "crc32q -.Lweir_back - %c[tail](%[third_end]), %[third]\n\t"
        ".set .Lweir_back, .Lweir_back - 8\n\t"
        ".endr\n\t"
        ".rept %c[tail] / 8 - 1\n\t"
        "crc32q -.Lweir_back - %c[tail](%[third_end]), %[third]\n\t"
        ".set .Lweir_back, .Lweir_back - 8\n\t"
        ".endr\n"
        "1:"
        : [first] "=&r"(sums[0]), [second] "=&r"(sums[1]), [third] "=&r"(sums[2]),
          [entry] "+&r"(entry), "+x"(word)
        : [first_end] "a"(start + plan->ends[0]), [second_end] "c"(start + plan->ends[1]),
          [third_end] "S"(start + plan->ends[2]), [tail] "i"(WEIR_CRC_TAIL_BYTES),
          [rounds] "i"((WEIR_CRC_SHORT_BYTES - WEIR_CRC_TAIL_BYTES + 23) / 24)
        : "cc", "memory");
    word = _mm_xor_si128(_mm_xor_si128(word, weir_crc32c_carry(sums[0], plan->carries[1])),
                         weir_crc32c_carry(sums[1], plan->carries[2]));
    /* It is done by the time that this returns, whatever the compiler would prefer. */
    __asm__ volatile("" : "+x"(word));
    return (struct weir_crc32c_part){word, sums[2]};
}

static inline uint32_t weir_crc32c_end(const struct weir_crc32c_plan *plan,
                                       struct weir_crc32c_part part, uint32_t state)
{
    const __m128i word = _mm_xor_si128(part.word, weir_crc32c_carry(state, plan->carries[0]));
    return (uint32_t)weir_crc32c_instruction(part.third, (uint64_t)_mm_cvtsi128_si64(word));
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

#if !defined(__x86_64__)
struct weir_crc32c_plan {
    size_t size;
};

static inline struct weir_crc32c_plan weir_crc32c_plan(size_t size)
{
    return (struct weir_crc32c_plan){size};
}

struct weir_crc32c_part {
    const uint8_t *bytes;
};

static inline struct weir_crc32c_part weir_crc32c_begin(const struct weir_crc32c_plan *plan,
                                                        const uint8_t *bytes)
{
    (void)plan;
    return (struct weir_crc32c_part){bytes};
}

static inline uint32_t weir_crc32c_end(const struct weir_crc32c_plan *plan,
                                       struct weir_crc32c_part part, uint32_t state)
{
    return weir_crc32c_in_turn(state, part.bytes, plan->size);
}
#endif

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
