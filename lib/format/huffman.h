/*
 * Canonical prefix codes, as DEFLATE has them.
 *
 * A code is given by the width of each symbol in bits, where 0 means that it has no word. Narrower
 * words come first, and those of one width are in the order of their symbols.
 */
#ifndef WEIR_FORMAT_HUFFMAN_H
#define WEIR_FORMAT_HUFFMAN_H

#include <stdint.h>

#define WEIR_HUFFMAN_WIDEST 15U
#define WEIR_HUFFMAN_MOST_SYMBOLS 288U

/*
 * Chooses widths of at most `widest` for symbols that occur so often, which is under 2^23 times in
 * all. The code is complete, so it has two words even if fewer symbols occur.
 */
void weir_huffman_choose(const uint32_t *counts, uint32_t symbols, uint32_t widest,
                         uint8_t *widths);

/* Gives the word of each symbol that has one, with its first bit lowest. */
void weir_huffman_assign(const uint8_t *widths, uint32_t symbols, uint16_t *words);

/* Turns a word round, since a stream has its highest bit first and is read from the lowest. */
static inline uint32_t weir_huffman_reverse(uint32_t word, uint32_t width)
{
    word = (word & 0x5555U) << 1 | (word >> 1 & 0x5555U);
    word = (word & 0x3333U) << 2 | (word >> 2 & 0x3333U);
    word = (word & 0x0f0fU) << 4 | (word >> 4 & 0x0f0fU);
    return (uint32_t)__builtin_bswap16((uint16_t)word) >> (16 - width);
}

#endif
