/*
 * SipHash-1-3 with its 128-bit result, after Aumasson and Bernstein. Without the key, nobody can
 * make two inputs collide.
 */
#ifndef WEIR_BASE_SIPHASH_H
#define WEIR_BASE_SIPHASH_H

#include <stddef.h>
#include <stdint.h>

struct weir_wide {
    uint64_t first;
    uint64_t second;
};

struct weir_wide weir_siphash(struct weir_wide key, const uint8_t *bytes, size_t size);

#endif
