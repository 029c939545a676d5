/*
 * A set of partitions, which any thread may add to and one thread takes from.
 *
 * A summary word has a bit for each word that may have members, so a walk costs what the set holds
 * and not what it could hold. All zero is the empty set.
 *
 * Every access is sequentially consistent. So if a thread makes a change with such an access and
 * then adds, and the taker takes and then looks, either the taker sees the change or the member is
 * in the set afterwards.
 */
#ifndef WEIR_BASE_BITSET_H
#define WEIR_BASE_BITSET_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include <weir.h>

#include "base/assert.h"

#define WEIR_BITSET_WORD_BITS 64U
#define WEIR_BITSET_WORDS                                                                          \
    ((WEIR_MAX_PARTITIONS + WEIR_BITSET_WORD_BITS - 1) / WEIR_BITSET_WORD_BITS)

_Static_assert(WEIR_BITSET_WORDS <= WEIR_BITSET_WORD_BITS, "one word sums up all the others");

struct weir_bitset {
    _Atomic uint64_t summary;
    _Atomic uint64_t words[WEIR_BITSET_WORDS];
};

/* One lap around a set. It passes each position once, so what is put back waits for the next. */
struct weir_bitset_lap {
    uint32_t next;
    uint32_t end;
    uint32_t wrapped_end; /* where it ends once it has gone on from 0 */
};

static inline uint64_t weir_bitset_bit(uint32_t position)
{
    return UINT64_C(1) << position % WEIR_BITSET_WORD_BITS;
}

static inline uint32_t weir_bitset_lowest(uint64_t bits)
{
    return (uint32_t)__builtin_ctzll(bits);
}

/* A bit that is set already costs only a load, which leaves the cache line shared. */
static inline void weir_bitset_raise(_Atomic uint64_t *word, uint32_t position)
{
    if ((atomic_load(word) & weir_bitset_bit(position)) == 0) {
        atomic_fetch_or(word, weir_bitset_bit(position));
    }
}

static inline void weir_bitset_add(struct weir_bitset *set, uint32_t member)
{
    weir_assert(member < WEIR_MAX_PARTITIONS);
    /* The word before the summary: weir_bitset_tidy goes the other way. */
    weir_bitset_raise(&set->words[member / WEIR_BITSET_WORD_BITS], member);
    weir_bitset_raise(&set->summary, member / WEIR_BITSET_WORD_BITS);
}

/* What follows is for the one thread that takes. */

/* Drops an empty word from the summary. An add meanwhile is seen here, or sets the bit again. */
static inline void weir_bitset_tidy(struct weir_bitset *set, uint32_t word)
{
    atomic_fetch_and(&set->summary, ~weir_bitset_bit(word));
    if (atomic_load(&set->words[word]) != 0) {
        weir_bitset_raise(&set->summary, word);
    }
}

/* The first member from a position on, or WEIR_MAX_PARTITIONS. */
static inline uint32_t weir_bitset_find(struct weir_bitset *set, uint32_t from)
{
    const uint32_t first_word = from / WEIR_BITSET_WORD_BITS;
    uint64_t words = atomic_load(&set->summary) & ~(weir_bitset_bit(first_word) - 1);
    for (; words != 0; words &= words - 1) {
        const uint32_t word = weir_bitset_lowest(words);
        const uint64_t all = atomic_load(&set->words[word]);
        const uint64_t bits = word == first_word ? all & ~(weir_bitset_bit(from) - 1) : all;
        if (bits != 0) {
            return word * WEIR_BITSET_WORD_BITS + weir_bitset_lowest(bits);
        }
        if (all == 0) {
            weir_bitset_tidy(set, word);
        }
    }
    return WEIR_MAX_PARTITIONS;
}

static inline struct weir_bitset_lap weir_bitset_lap_from(uint32_t position)
{
    weir_assert(position <= WEIR_MAX_PARTITIONS);
    return (struct weir_bitset_lap){position, WEIR_MAX_PARTITIONS, position};
}

/* Removes the lap's next member, or returns false at its end. */
static inline bool weir_bitset_take(struct weir_bitset *set, struct weir_bitset_lap *lap,
                                    uint32_t *member)
{
    while (lap->next >= lap->end || (*member = weir_bitset_find(set, lap->next)) >= lap->end) {
        *lap = (struct weir_bitset_lap){.end = lap->wrapped_end};
        if (lap->end == 0) {
            return false;
        }
    }
    atomic_fetch_and(&set->words[*member / WEIR_BITSET_WORD_BITS], ~weir_bitset_bit(*member));
    lap->next = *member + 1;
    return true;
}

static inline bool weir_bitset_is_empty(const struct weir_bitset *set)
{
    for (uint64_t words = atomic_load(&set->summary); words != 0; words &= words - 1) {
        if (atomic_load(&set->words[weir_bitset_lowest(words)]) != 0) {
            return false;
        }
    }
    return true;
}

#endif
