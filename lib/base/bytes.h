/*
 * Little-endian numbers at any alignment, and the small arithmetic of sizes and masks.
 */
#ifndef WEIR_BASE_BYTES_H
#define WEIR_BASE_BYTES_H

#include <endian.h>
#include <stdint.h>
#include <string.h>

#define WEIR_KIB UINT64_C(1024)
#define WEIR_MIB (1024 * WEIR_KIB)
#define WEIR_GIB (1024 * WEIR_MIB)

/* The unit in which files are sized and counted, whatever the machine's page size. */
#define WEIR_BLOCK 4096U

#define WEIR_CACHE_LINE 64U

static inline uint16_t weir_load16(const void *at)
{
    uint16_t value = 0;
    memcpy(&value, at, sizeof value);
    return le16toh(value);
}

static inline uint32_t weir_load32(const void *at)
{
    uint32_t value = 0;
    memcpy(&value, at, sizeof value);
    return le32toh(value);
}

static inline uint64_t weir_load64(const void *at)
{
    uint64_t value = 0;
    memcpy(&value, at, sizeof value);
    return le64toh(value);
}

static inline void weir_store16(void *at, uint16_t value)
{
    value = htole16(value);
    memcpy(at, &value, sizeof value);
}

static inline void weir_store32(void *at, uint32_t value)
{
    value = htole32(value);
    memcpy(at, &value, sizeof value);
}

static inline void weir_store64(void *at, uint64_t value)
{
    value = htole64(value);
    memcpy(at, &value, sizeof value);
}

static inline uint32_t weir_pad8(uint32_t size)
{
    return (size + 7U) & ~7U;
}

static inline uint64_t weir_whole_blocks(uint64_t size)
{
    return (size + WEIR_BLOCK - 1) / WEIR_BLOCK * WEIR_BLOCK;
}

static inline uint64_t weir_min(uint64_t left, uint64_t right)
{
    return left < right ? left : right;
}

static inline uint64_t weir_max(uint64_t left, uint64_t right)
{
    return left > right ? left : right;
}

/* Saturating subtraction: the result stops at zero. */
static inline uint64_t weir_less(uint64_t from, uint64_t amount)
{
    return from > amount ? from - amount : 0;
}

static inline uint32_t weir_bit(uint32_t index)
{
    return 1U << index;
}

static inline uint32_t weir_bit_count(uint32_t mask)
{
    return (uint32_t)__builtin_popcount(mask);
}

/* The index of the lowest bit of a mask that is not empty. Walk one with `mask &= mask - 1`. */
static inline uint32_t weir_bit_first(uint32_t mask)
{
    return (uint32_t)__builtin_ctz(mask);
}

#endif
