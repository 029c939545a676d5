/*
 * Seeded random numbers, and the two settings that every test obeys: WEIR_SEED and WEIR_LONG.
 * Needs neither cmocka nor the library.
 */
#ifndef SUPPORT_DICE_H
#define SUPPORT_DICE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct dice {
    uint64_t state;
};

/* WEIR_SEED, or 1. The first call prints it, so that the log of a failed test shows it. */
uint64_t dice_seed(void);

/* One of the seed's independent streams: take one for each round or thread. */
struct dice dice_stream(uint64_t stream);

uint64_t dice_roll(struct dice *dice);

/* From 0 up to, but without, `bound`, which must not be 0. */
uint32_t dice_below(struct dice *dice, uint32_t bound);

bool dice_one_in(struct dice *dice, uint32_t odds);
void dice_fill(struct dice *dice, void *bytes, size_t size);

/* Returns `thorough` if WEIR_LONG is 1, and otherwise `quick`. */
uint32_t quick_or_long(uint32_t quick, uint32_t thorough);

#endif
