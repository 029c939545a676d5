/* Seeded random numbers, by the SplitMix64 algorithm. */
#include "dice.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static uint64_t parse_seed(const char *text)
{
    char *end = NULL;
    uint64_t seed = strtoull(text, &end, 0);
    if (*end != '\0') {
        fprintf(stderr, "WEIR_SEED must be a number, not \"%s\"\n", text);
        exit(EXIT_FAILURE);
    }
    return seed;
}

uint64_t dice_seed(void)
{
    static atomic_flag is_printed = ATOMIC_FLAG_INIT;
    const char *text = getenv("WEIR_SEED");
    uint64_t seed = text != NULL && text[0] != '\0' ? parse_seed(text) : 1;
    if (!atomic_flag_test_and_set(&is_printed)) {
        fprintf(stderr, "WEIR_SEED=%" PRIu64 "\n", seed);
    }
    return seed;
}

struct dice dice_stream(uint64_t stream)
{
    struct dice dice = {dice_seed()};
    dice.state = dice_roll(&dice) ^ stream;
    dice.state = dice_roll(&dice);
    return dice;
}

uint64_t dice_roll(struct dice *dice)
{
    dice->state += UINT64_C(0x9e3779b97f4a7c15);
    uint64_t mixed = dice->state;
    mixed = (mixed ^ (mixed >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
    mixed = (mixed ^ (mixed >> 27)) * UINT64_C(0x94d049bb133111eb);
    return mixed ^ (mixed >> 31);
}

uint32_t dice_below(struct dice *dice, uint32_t bound)
{
    return (uint32_t)(((dice_roll(dice) >> 32) * bound) >> 32);
}

bool dice_one_in(struct dice *dice, uint32_t odds)
{
    return dice_below(dice, odds) == 0;
}

void dice_fill(struct dice *dice, void *bytes, size_t size)
{
    unsigned char *next = bytes;
    for (size_t done = 0; done < size; done += sizeof(uint64_t)) {
        uint64_t word = dice_roll(dice);
        memcpy(next + done, &word, size - done < sizeof word ? size - done : sizeof word);
    }
}

uint32_t quick_or_long(uint32_t quick, uint32_t thorough)
{
    const char *text = getenv("WEIR_LONG");
    return text != NULL && strcmp(text, "1") == 0 ? thorough : quick;
}
