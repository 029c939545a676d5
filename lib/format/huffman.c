#include "huffman.h"

#include <string.h>

#include "base/assert.h"

/* A leaf is a count above a symbol, so that sorting moves both. */
#define SYMBOL_BITS 9U
#define SYMBOL_MASK ((1U << SYMBOL_BITS) - 1)
#define DIGIT_BITS 6U
#define DIGITS (1U << DIGIT_BITS)

static uint32_t gather_leaves(const uint32_t *counts, uint32_t symbols, uint32_t *leaves)
{
    uint32_t used = 0;
    for (uint32_t symbol = 0; symbol < symbols; symbol++) {
        leaves[used] = counts[symbol] << SYMBOL_BITS | symbol;
        used += counts[symbol] != 0;
    }
    for (uint32_t symbol = 0; used < 2; symbol++) {
        leaves[used] = symbol;
        used += counts[symbol] == 0;
    }
    return used;
}

/* A radix sort by count, which unlike comparing has no branch to mispredict. */
static void sort_leaves(uint32_t *leaves, uint32_t used)
{
    uint32_t unsorted[WEIR_HUFFMAN_MOST_SYMBOLS];
    uint32_t all_bits = UINT32_MAX;
    for (uint32_t shift = SYMBOL_BITS; shift < 32 && all_bits >> shift != 0; shift += DIGIT_BITS) {
        uint16_t starts[DIGITS + 1] = {0};
        all_bits = 0;
        for (uint32_t leaf = 0; leaf < used; leaf++) {
            unsorted[leaf] = leaves[leaf];
            all_bits |= leaves[leaf];
            starts[(leaves[leaf] >> shift) % DIGITS + 1]++;
        }
        for (uint32_t digit = 1; digit < DIGITS; digit++) {
            starts[digit] = (uint16_t)(starts[digit] + starts[digit - 1]);
        }
        for (uint32_t leaf = 0; leaf < used; leaf++) {
            leaves[starts[(unsorted[leaf] >> shift) % DIGITS]++] = unsorted[leaf];
        }
    }
}

/*
 * Builds Huffman's tree, whose forks arise in order of weight and so need no heap. A fork holds its
 * weight until it has a parent, and then the parent's index. The last is the root.
 */
static void join_leaves(const uint32_t *leaves, uint32_t used, uint32_t *forks)
{
    uint32_t leaf = 0;
    uint32_t orphan = 0;
    for (uint32_t fork = 0; fork < used - 1; fork++) {
        uint32_t weight = 0;
        for (uint32_t child = 0; child < 2; child++) {
            if (leaf < used && (orphan == fork || leaves[leaf] >> SYMBOL_BITS <= forks[orphan])) {
                weight += leaves[leaf++] >> SYMBOL_BITS;
            } else {
                weight += forks[orphan];
                forks[orphan++] = fork;
            }
        }
        forks[fork] = weight;
    }
}

/*
 * Counts the leaves at each depth. From the root down, each fork turns a leaf into two deeper ones.
 * One that lies too deep takes the deepest leaf that still may, which keeps the code complete.
 */
static void count_depths(uint32_t *forks, uint32_t root, uint32_t widest, uint32_t *at_depth)
{
    forks[root] = 0;
    at_depth[1] = 2;
    for (uint32_t fork = root; fork-- > 0;) {
        forks[fork] = forks[forks[fork]] + 1;
        uint32_t depth = forks[fork] < widest ? forks[fork] : widest - 1;
        while (at_depth[depth] == 0) {
            depth--;
        }
        at_depth[depth]--;
        at_depth[depth + 1] += 2;
    }
}

void weir_huffman_choose(const uint32_t *counts, uint32_t symbols, uint32_t widest, uint8_t *widths)
{
    weir_assert(symbols >= 2 && symbols <= WEIR_HUFFMAN_MOST_SYMBOLS);
    weir_assert(widest <= WEIR_HUFFMAN_WIDEST && symbols <= 1U << widest);
    uint32_t leaves[WEIR_HUFFMAN_MOST_SYMBOLS];
    uint32_t forks[WEIR_HUFFMAN_MOST_SYMBOLS] = {0};
    uint32_t at_depth[WEIR_HUFFMAN_WIDEST + 1] = {0};
    const uint32_t used = gather_leaves(counts, symbols, leaves);
    sort_leaves(leaves, used);
    join_leaves(leaves, used, forks);
    count_depths(forks, used - 2, widest, at_depth);
    memset(widths, 0, symbols);
    for (uint32_t leaf = 0, depth = widest; leaf < used; leaf++) {
        while (at_depth[depth] == 0) {
            depth--;
        }
        at_depth[depth]--;
        widths[leaves[leaf] & SYMBOL_MASK] = (uint8_t)depth;
    }
}

void weir_huffman_assign(const uint8_t *widths, uint32_t symbols, uint16_t *words)
{
    uint32_t next_word[WEIR_HUFFMAN_WIDEST + 1] = {0};
    for (uint32_t symbol = 0; symbol < symbols; symbol++) {
        next_word[widths[symbol]]++;
    }
    for (uint32_t width = 1, first = 0; width <= WEIR_HUFFMAN_WIDEST; width++) {
        const uint32_t count = next_word[width];
        next_word[width] = first;
        first = (first + count) * 2;
    }
    for (uint32_t symbol = 0; symbol < symbols; symbol++) {
        const uint32_t width = widths[symbol];
        words[symbol] = width != 0 ? (uint16_t)weir_huffman_reverse(next_word[width]++, width) : 0;
    }
}
