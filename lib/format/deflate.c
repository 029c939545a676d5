/*
 * Finding the matches of a DEFLATE stream, a block at a time.
 *
 * Places whose next four bytes have the same hash form a chain, the latest first. A place is kept
 * as its low 16 bits, so one that has left the window may pose as a near one. That costs only a
 * try, since the bytes are always compared.
 */
#include "deflate.h"

#include "base/bytes.h"
#include "deflate_alphabet.h"
#include "deflate_block.h"

#define HOT static inline __attribute__((always_inline))

/* Also the shortest match that is found. */
#define HASHED_BYTES 4U
#define HASH_BITS 15U
#define FEWEST_CHAINS 256U
#define MOST_CHAINS (1U << HASH_BITS)

/* How far a chain is followed for a match, and then for a better one that starts a byte later. */
#define FIRST_TRIES 8U
#define LATER_TRIES 4U

/* Rough costs in text that is rich in digits. A match also pays its distance's extra bits. */
#define LITERAL_BITS 4
#define MATCH_BITS 8

/* After so many misses in a row the stride grows by a byte, which passes over noise quickly. */
#define MISSES_PER_STRIDE 32U

/*
 * Only `latest` is cleared for a stream. It then leads to place 0, which is the first to be linked,
 * so no link of an earlier stream is ever followed.
 */
struct weir_deflater {
    uint16_t latest[MOST_CHAINS];
    uint16_t earlier[WEIR_DEFLATE_WINDOW];
    struct weir_deflate_match matches[WEIR_DEFLATE_BLOCK_BYTES / HASHED_BYTES];
};

struct search {
    struct weir_deflater *deflater;
    const uint8_t *in;
    size_t end;    /* of the block */
    size_t linked; /* the places before this are in their chains, or were passed over */
    uint32_t chain_mask;
};

struct candidate {
    uint32_t length;
    uint32_t distance; /* or 0 for none */
    int32_t saved_bits;
};

HOT uint16_t *chain_of(const struct search *search, size_t at)
{
    const uint32_t hash = weir_load32(search->in + at) * UINT32_C(0x9e3779b1) >> (32 - HASH_BITS);
    return &search->deflater->latest[hash & search->chain_mask];
}

HOT void link_until(struct search *search, size_t end)
{
    for (; search->linked < end; search->linked++) {
        uint16_t *latest = chain_of(search, search->linked);
        search->deflater->earlier[search->linked % WEIR_DEFLATE_WINDOW] = *latest;
        *latest = (uint16_t)search->linked;
    }
}

HOT uint32_t common_length(const uint8_t *left, const uint8_t *right, uint32_t most)
{
    uint32_t length = 0;
    for (; length + 8 <= most; length += 8) {
        const uint64_t difference = weir_load64(left + length) ^ weir_load64(right + length);
        if (difference != 0) {
            return length + (uint32_t)__builtin_ctzll(difference) / 8;
        }
    }
    while (length < most && left[length] == right[length]) {
        length++;
    }
    return length;
}

HOT struct candidate better_of(struct candidate best, const uint8_t *here, uint32_t distance,
                               uint32_t most)
{
    /* Most fail in the bytes where a longer match would end. */
    const uint8_t *tail = here + best.length + 1 - HASHED_BYTES;
    if (weir_load32(tail - distance) != weir_load32(tail)) {
        return best;
    }
    const uint32_t length = common_length(here - distance, here, most);
    const uint32_t extra = weir_deflate_number_extra(distance - 1, WEIR_DEFLATE_DISTANCE_PRECISION);
    const int32_t saved_bits = (int32_t)length * LITERAL_BITS - MATCH_BITS - (int32_t)extra;
    return length > best.length && saved_bits > best.saved_bits
               ? (struct candidate){length, distance, saved_bits}
               : best;
}

/* Looks for a match of at least `length` that saves more than `saved_bits`. */
HOT struct candidate follow_chain(struct search *search, size_t at, uint32_t length,
                                  int32_t saved_bits, uint32_t tries)
{
    const uint32_t most = (uint32_t)weir_min(search->end - at, WEIR_DEFLATE_LONGEST);
    const uint32_t reach = (uint32_t)weir_min(at, WEIR_DEFLATE_WINDOW);
    struct candidate best = {.length = length - 1, .saved_bits = saved_bits};
    link_until(search, at + 1);
    uint32_t place = search->deflater->earlier[at % WEIR_DEFLATE_WINDOW];
    for (uint32_t nearer = 0; tries > 0 && best.length < most; tries--) {
        const uint32_t distance = (uint16_t)(at - place);
        if (distance <= nearer || distance > reach) {
            break;
        }
        nearer = distance;
        place = search->deflater->earlier[place % WEIR_DEFLATE_WINDOW];
        best = better_of(best, search->in + at, distance, most);
    }
    return best;
}

/* Gives a match up for a literal, for as long as the next byte starts a better one. */
HOT struct candidate put_off(struct search *search, size_t *at, struct candidate best)
{
    for (; *at + 1 + HASHED_BYTES <= search->end; ++*at) {
        const struct candidate later =
            follow_chain(search, *at + 1, best.length, best.saved_bits, LATER_TRIES);
        if (later.distance == 0) {
            break;
        }
        best = later;
    }
    return best;
}

/* It works on a copy, which stays in registers. */
static __attribute__((noinline)) uint32_t find_matches(struct search *shared, size_t start)
{
    struct search search = *shared;
    uint32_t count = 0;
    uint32_t misses = 0;
    for (size_t at = start; at + HASHED_BYTES <= search.end;) {
        struct candidate best = follow_chain(&search, at, HASHED_BYTES, 0, FIRST_TRIES);
        if (best.distance == 0) {
            at += 1 + misses++ / MISSES_PER_STRIDE;
            search.linked = at;
            continue;
        }
        best = put_off(&search, &at, best);
        search.deflater->matches[count++] = (struct weir_deflate_match){
            (uint16_t)(at - start), (uint16_t)best.length, (uint16_t)best.distance};
        at += best.length;
        misses = 0;
    }
    shared->linked = (size_t)weir_min(search.linked, search.end);
    return count;
}

/* A small input takes few chains, since each has to be cleared. */
static struct search start_search(struct weir_deflater *deflater, const uint8_t *in, size_t size)
{
    uint32_t chains = FEWEST_CHAINS;
    while (chains < MOST_CHAINS && chains / 4 < size) {
        chains *= 2;
    }
    memset(deflater->latest, 0, chains * sizeof deflater->latest[0]);
    return (struct search){.deflater = deflater, .in = in, .chain_mask = chains - 1};
}

size_t weir_deflater_size(void)
{
    return sizeof(struct weir_deflater);
}

size_t weir_deflate(struct weir_deflater *deflater, const uint8_t *in, size_t size, uint8_t *out,
                    size_t capacity)
{
    if (capacity == 0) {
        return 0;
    }
    const uint8_t nothing = 0; /* C allows no arithmetic on NULL */
    struct search search = start_search(deflater, size > 0 ? in : &nothing, size);
    struct weir_deflate_output output = {.next = out, .end = out + capacity};
    struct weir_deflate_block block = {.matches = deflater->matches};
    while (!block.is_last) {
        const size_t start = search.end;
        block.bytes = search.in + start;
        block.size = (uint32_t)weir_min(size - start, WEIR_DEFLATE_BLOCK_BYTES);
        search.end += block.size;
        block.is_last = search.end == size;
        block.match_count = find_matches(&search, start);
        if (!weir_deflate_block_write(&block, &output)) {
            return 0;
        }
    }
    return (size_t)(output.next - out);
}
