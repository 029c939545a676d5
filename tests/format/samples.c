#include "samples.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/bytes.h"
#include "check.h"
#include "format/deflate.h"

#define PIECE_BYTES 512U

struct bytes sample_blank(size_t size)
{
    return (struct bytes){size > 0 ? check_allocate(size, 1) : NULL, size};
}

struct bytes sample_copy(const uint8_t *data, size_t size)
{
    const struct bytes copy = sample_blank(size);
    if (size > 0) {
        memcpy(copy.data, data, size);
    }
    return copy;
}

static size_t make_alarm(uint8_t *piece, size_t at, struct dice *dice)
{
    static const char *const kinds[] = {"water_level_high", "door_opened", "battery_low"};
    const uint32_t device = dice_below(dice, 100000);
    const char *kind = kinds[dice_below(dice, COUNT_OF(kinds))];
    return (size_t)snprintf((char *)piece, PIECE_BYTES,
                            "{\"number\":%zu,\"device\":\"cabinet-%06u\",\"alarm\":\"%s\","
                            "\"severity\":\"routine\",\"battery_mv\":%u}",
                            at / 100, device, kind, 3000 + dice_below(dice, 700));
}

static size_t make_varint(uint8_t *piece, struct dice *dice)
{
    size_t size = 0;
    uint32_t number = dice_below(dice, 1U << dice_below(dice, 20));
    for (; number >= 0x80; number >>= 7) {
        piece[size++] = (uint8_t)(number | 0x80);
    }
    piece[size] = (uint8_t)number;
    return size + 1;
}

static size_t make_echo(uint8_t *piece, const uint8_t *before, size_t at, struct dice *dice)
{
    const size_t size = 1 + dice_below(dice, 2U << dice_below(dice, 9));
    const size_t distance = 1 + dice_below(dice, 2U << dice_below(dice, 16));
    dice_fill(dice, piece, size);
    if (distance <= at && !dice_one_in(dice, 4)) {
        for (size_t index = 0; index < size; index++) {
            piece[index] =
                index < distance ? before[at - distance + index] : piece[index - distance];
        }
    }
    return size;
}

static size_t make_piece(enum sample_kind kind, uint8_t *piece, const uint8_t *before, size_t at,
                         struct dice *dice)
{
    switch (kind) {
    case SAMPLE_ALARMS:
        return make_alarm(piece, at, dice);
    case SAMPLE_VARINTS:
        return make_varint(piece, dice);
    case SAMPLE_ECHOES:
        return make_echo(piece, before, at, dice);
    case SAMPLE_SKEWED:
        piece[0] = (uint8_t)(8 * weir_bit_first((uint32_t)dice_roll(dice) | weir_bit(31)));
        piece[0] |= (uint8_t)dice_below(dice, 8);
        return 1;
    case SAMPLE_RUN:
        memset(piece, 'w', PIECE_BYTES);
        return PIECE_BYTES;
    default:
        dice_fill(dice, piece, PIECE_BYTES);
        return PIECE_BYTES;
    }
}

struct bytes sample_make(enum sample_kind kind, size_t size, struct dice *dice)
{
    const struct bytes sample = sample_blank(size);
    for (size_t at = 0; at < size;) {
        uint8_t piece[PIECE_BYTES];
        const size_t made = make_piece(kind, piece, sample.data, at, dice);
        memcpy(sample.data + at, piece, (size_t)weir_min(made, size - at));
        at += made;
    }
    return sample;
}

struct bytes sample_deflate(struct bytes plain)
{
    struct weir_deflater *deflater = check_allocate(1, weir_deflater_size());
    const struct bytes room = sample_blank(plain.size + 10 * (plain.size / 65536) + 5);
    const size_t size = weir_deflate(deflater, plain.data, plain.size, room.data, room.size);
    assert_in_range(size, 1, room.size);
    const struct bytes stream = sample_copy(room.data, size);
    free(room.data);
    free(deflater);
    return stream;
}

size_t sample_expect(struct bytes stream, struct bytes plain)
{
    const struct bytes out = sample_blank(plain.size);
    const size_t taken = weir_inflate(stream.data, stream.size, out.data, out.size);
    assert_in_range(taken, 1, stream.size);
    assert_true(plain.size == 0 || memcmp(out.data, plain.data, plain.size) == 0);
    free(out.data);
    return taken;
}
