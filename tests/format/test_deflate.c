/*
 * Streams that the deflater writes, read back whole and damaged.
 */
#include <stdlib.h>
#include <string.h>

#include "check.h"
#include "format/deflate.h"
#include "format/huffman.h"
#include "samples.h"

/* Frees the input, and returns the size of its stream. */
static size_t round_trip(struct bytes plain)
{
    const struct bytes stream = sample_deflate(plain);
    assert_int_equal(sample_expect(stream, plain), stream.size);
    free(stream.data);
    free(plain.data);
    return stream.size;
}

static size_t inflate_part(struct bytes stream, size_t stream_size, size_t size)
{
    const struct bytes in = sample_copy(stream.data, stream_size);
    const struct bytes out = sample_blank(size);
    const size_t taken = weir_inflate(in.data, in.size, out.data, out.size);
    free(in.data);
    free(out.data);
    return taken;
}

/* Calls `check` with inputs of each kind, small enough to be fixed and large enough not to be. */
static void for_small_streams(void (*check)(struct bytes plain, struct bytes stream))
{
    static const size_t sizes[] = {0, 1, 40, 700};
    struct dice dice = dice_stream(0);
    for (size_t round = 0; round < SAMPLE_KINDS * COUNT_OF(sizes); round++) {
        const struct bytes plain =
            sample_make(round % SAMPLE_KINDS, sizes[round / SAMPLE_KINDS], &dice);
        const struct bytes stream = sample_deflate(plain);
        check(plain, stream);
        free(plain.data);
        free(stream.data);
    }
}

static void every_small_size_reads_back(void **state)
{
    (void)state;
    struct dice dice = dice_stream(1);
    for (size_t round = 0; round < 300 * SAMPLE_KINDS; round++) {
        round_trip(sample_make(round % SAMPLE_KINDS, round / SAMPLE_KINDS, &dice));
    }
}

static void sizes_around_the_end_of_a_block_read_back(void **state)
{
    (void)state;
    static const size_t sizes[] = {65535, 65536, 65537, 65540, 131072, 200000};
    struct dice dice = dice_stream(2);
    for (size_t round = 0; round < SAMPLE_KINDS * COUNT_OF(sizes); round++) {
        round_trip(sample_make(round % SAMPLE_KINDS, sizes[round / SAMPLE_KINDS], &dice));
    }
}

static struct bytes make_mixture(struct dice *dice)
{
    const struct bytes plain = sample_blank(1 + dice_below(dice, 2U << dice_below(dice, 18)));
    for (size_t at = 0; at < plain.size;) {
        const size_t size = 1 + dice_below(dice, (uint32_t)(plain.size - at));
        const struct bytes part = sample_make(dice_below(dice, SAMPLE_KINDS), size, dice);
        memcpy(plain.data + at, part.data, size);
        free(part.data);
        at += size;
    }
    return plain;
}

static void used_deflater_writes_the_same_bytes_and_needs_exactly_their_room(void **state)
{
    (void)state;
    struct weir_deflater *used = check_allocate(1, weir_deflater_size());
    for (uint32_t round = 0; round < quick_or_long(200, 20000); round++) {
        struct dice dice = dice_stream(100 + round);
        const struct bytes plain = make_mixture(&dice);
        const struct bytes stream = sample_deflate(plain);
        const struct bytes out = sample_blank(stream.size);
        assert_int_equal(weir_deflate(used, plain.data, plain.size, out.data + 1, out.size - 1), 0);
        assert_int_equal(weir_deflate(used, plain.data, plain.size, out.data, out.size), out.size);
        assert_memory_equal(out.data, stream.data, stream.size);
        assert_int_equal(sample_expect(stream, plain), stream.size);
        free(out.data);
        free(stream.data);
        free(plain.data);
    }
    free(used);
}

static void alarms_and_long_runs_shrink(void **state)
{
    (void)state;
    struct dice dice = dice_stream(3);
    assert_in_range(round_trip(sample_make(SAMPLE_ALARMS, 64 * KIB, &dice)), 1, 8 * KIB);
    assert_in_range(round_trip(sample_make(SAMPLE_RUN, MIB, &dice)), 1, 2 * KIB);
}

/* The same noise twice, with zeros between. */
static size_t size_with_echo_at(size_t distance)
{
    struct dice dice = dice_stream(4);
    const struct bytes plain = sample_blank(distance + 200);
    dice_fill(&dice, plain.data, 200);
    memcpy(plain.data + distance, plain.data, 200);
    return round_trip(plain);
}

static void matches_reach_the_whole_window_and_no_further(void **state)
{
    (void)state;
    assert_true(size_with_echo_at(32768) + 100 < size_with_echo_at(32769));
    assert_true(size_with_echo_at(32768) + 100 < size_with_echo_at(65536));
}

static void check_widths(const uint32_t *counts, uint32_t symbols, uint32_t widest)
{
    uint8_t widths[WEIR_HUFFMAN_MOST_SYMBOLS];
    uint32_t filled = 0;
    weir_huffman_choose(counts, symbols, widest, widths);
    for (uint32_t symbol = 0; symbol < symbols; symbol++) {
        assert_in_range(widths[symbol], counts[symbol] != 0, widest);
        filled += widths[symbol] != 0 ? 1U << (widest - widths[symbol]) : 0;
        for (uint32_t rarer = 0; rarer < symbols; rarer++) {
            assert_true(counts[rarer] == 0 || counts[rarer] >= counts[symbol] ||
                        widths[rarer] >= widths[symbol]);
        }
    }
    assert_int_equal(filled, 1U << widest);
}

/* Fibonacci's numbers make the deepest tree. */
static void skewed_counts_get_a_complete_code_within_the_limit(void **state)
{
    (void)state;
    uint32_t counts[WEIR_HUFFMAN_MOST_SYMBOLS] = {0};
    for (uint32_t used = 0; used < 30; used++) {
        check_widths(counts, WEIR_HUFFMAN_MOST_SYMBOLS, 15);
        check_widths(counts, 19, 7);
        counts[used] = used < 2 ? 1 : counts[used - 1] + counts[used - 2];
    }
    struct dice dice = dice_stream(5);
    for (uint32_t round = 0; round < 50; round++) {
        for (size_t symbol = 0; symbol < COUNT_OF(counts); symbol++) {
            counts[symbol] = dice_below(&dice, 1U << dice_below(&dice, 15));
        }
        check_widths(counts, WEIR_HUFFMAN_MOST_SYMBOLS, 15);
        check_widths(counts, 19, 7);
    }
}

static void check_capacities(struct bytes plain, struct bytes stream)
{
    struct weir_deflater *deflater = check_allocate(1, weir_deflater_size());
    for (size_t capacity = 0; capacity < stream.size + 10; capacity++) {
        const struct bytes out = sample_blank(capacity);
        assert_int_equal(weir_deflate(deflater, plain.data, plain.size, out.data, capacity),
                         capacity < stream.size ? 0 : stream.size);
        free(out.data);
    }
    free(deflater);
}

static void capacity_that_is_too_small_gives_zero(void **state)
{
    (void)state;
    for_small_streams(check_capacities);
}

static void check_cuts(struct bytes plain, struct bytes stream)
{
    for (size_t size = 0; size < stream.size; size++) {
        assert_int_equal(inflate_part(stream, size, plain.size), 0);
    }
}

static void truncated_stream_is_refused(void **state)
{
    (void)state;
    for_small_streams(check_cuts);
}

static void check_sizes(struct bytes plain, struct bytes stream)
{
    for (size_t size = 0; size < plain.size + 300; size++) {
        assert_int_equal(inflate_part(stream, stream.size, size),
                         size == plain.size ? stream.size : 0);
    }
}

static void wrong_size_is_refused(void **state)
{
    (void)state;
    for_small_streams(check_sizes);
}

static void check_flips(struct bytes plain, struct bytes stream)
{
    for (size_t bit = 0; bit < 8 * stream.size; bit++) {
        stream.data[bit / 8] ^= (uint8_t)(1U << bit % 8);
        assert_in_range(inflate_part(stream, stream.size, plain.size), 0, stream.size);
        stream.data[bit / 8] ^= (uint8_t)(1U << bit % 8);
    }
}

static void stream_with_any_bit_flipped_is_read_within_bounds(void **state)
{
    (void)state;
    for_small_streams(check_flips);
}

static void check_followed(struct bytes plain, struct bytes stream)
{
    for (size_t more = 1; more < 20; more++) {
        const struct bytes longer = sample_blank(stream.size + more);
        memset(longer.data, 0xff, longer.size);
        memcpy(longer.data, stream.data, stream.size);
        assert_int_equal(sample_expect(longer, plain), stream.size);
        free(longer.data);
    }
}

static void bytes_after_a_stream_are_not_taken(void **state)
{
    (void)state;
    for_small_streams(check_followed);
}

int main(int argc, char **argv)
{
    check_select(argc, argv);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_small_size_reads_back),
        cmocka_unit_test(sizes_around_the_end_of_a_block_read_back),
        cmocka_unit_test(used_deflater_writes_the_same_bytes_and_needs_exactly_their_room),
        cmocka_unit_test(alarms_and_long_runs_shrink),
        cmocka_unit_test(matches_reach_the_whole_window_and_no_further),
        cmocka_unit_test(skewed_counts_get_a_complete_code_within_the_limit),
        cmocka_unit_test(capacity_that_is_too_small_gives_zero),
        cmocka_unit_test(truncated_stream_is_refused),
        cmocka_unit_test(wrong_size_is_refused),
        cmocka_unit_test(stream_with_any_bit_flipped_is_read_within_bounds),
        cmocka_unit_test(bytes_after_a_stream_are_not_taken),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
