/*
 * Streams that the deflater never writes, made bit by bit from the numbers of RFC 1951.
 */
#include <stdlib.h>
#include <string.h>

#include "check.h"
#include "format/deflate.h"
#include "samples.h"

#define END 256U
#define LENGTH_3 257U
#define DISTANCE_1 288U /* the distances are numbered after the main symbols */
#define SYMBOLS 320U

struct stream {
    uint8_t bytes[40000];
    size_t bits;
    uint8_t widths[SYMBOLS]; /* of the block that is being written */
};

#define WIDTHS(...) ((const uint8_t[SYMBOLS]){__VA_ARGS__})

static void put(struct stream *stream, uint32_t bits, uint32_t count)
{
    for (uint32_t bit = 0; bit < count; bit++, stream->bits++) {
        stream->bytes[stream->bits / 8] |= (uint8_t)((bits >> bit & 1) << stream->bits % 8);
    }
}

static void put_word(struct stream *stream, uint32_t word, uint32_t width)
{
    while (width-- > 0) {
        put(stream, word >> width, 1);
    }
}

static void put_symbol(struct stream *stream, uint32_t symbol)
{
    const uint32_t width = stream->widths[symbol];
    uint32_t word = 0;
    for (uint32_t other = 0; other < SYMBOLS; other++) {
        const uint32_t its = stream->widths[other];
        if ((other < DISTANCE_1) == (symbol < DISTANCE_1) && its != 0 &&
            (its < width || (its == width && other < symbol))) {
            word += 1U << (width - its);
        }
    }
    put_word(stream, word, width);
}

static void put_text(struct stream *stream, const char *text)
{
    for (; *text != '\0'; text++) {
        put_symbol(stream, (uint8_t)*text);
    }
}

static void put_stored(struct stream *stream, bool is_last, const void *bytes, uint32_t size)
{
    put(stream, is_last, 3);
    stream->bits = (stream->bits + 7) / 8 * 8;
    put(stream, ~size << 16 | size, 32);
    memcpy(stream->bytes + stream->bits / 8, bytes, size);
    stream->bits += 8 * size;
}

static void start_fixed(struct stream *stream, bool is_last)
{
    put(stream, 1U << 1 | is_last, 3);
    memset(stream->widths, 8, 288);
    memset(stream->widths + 144, 9, 112);
    memset(stream->widths + 256, 7, 24);
    memset(stream->widths + 288, 5, 32);
}

/* The header's own code has words of two bits for the three runs, and of six for the widths. */
static void start_header(struct stream *stream, bool is_last, uint32_t mains, uint32_t distances)
{
    put(stream, 2U << 1 | is_last, 3);
    put(stream, mains - 257, 5);
    put(stream, distances - 1, 5);
    put(stream, 19 - 4, 4);
    for (uint32_t place = 0; place < 19; place++) {
        put(stream, place < 3 ? 2 : 6, 3);
    }
}

static void put_width(struct stream *stream, uint32_t width)
{
    put_word(stream, 48 + width, 6);
}

static void put_repeats(struct stream *stream, uint32_t count)
{
    put_word(stream, 0, 2);
    put(stream, count - 3, 2);
}

static void put_zeros(struct stream *stream, uint32_t count)
{
    put_word(stream, 2, 2);
    put(stream, count - 11, 7);
}

static void start_dynamic(struct stream *stream, bool is_last, uint32_t mains, uint32_t distances,
                          const uint8_t *widths)
{
    start_header(stream, is_last, mains, distances);
    memcpy(stream->widths, widths, SYMBOLS);
    for (uint32_t place = 0; place < mains + distances; place++) {
        put_width(stream, widths[place < mains ? place : DISTANCE_1 + place - mains]);
    }
}

static void expect_bytes(const struct stream *stream, struct bytes plain)
{
    const struct bytes in = sample_copy(stream->bytes, (stream->bits + 7) / 8);
    assert_int_equal(sample_expect(in, plain), in.size);
    free(in.data);
    free(plain.data);
}

static void expect_text(const struct stream *stream, const char *text)
{
    expect_bytes(stream, sample_copy((const uint8_t *)text, strlen(text)));
}

static void expect_refusal(const struct stream *stream)
{
    uint8_t out[300];
    for (size_t size = 0; size <= sizeof out; size++) {
        assert_int_equal(weir_inflate(stream->bytes, sizeof stream->bytes, out, size), 0);
    }
}

static void blocks_of_every_kind_follow_each_other_and_share_the_window(void **state)
{
    (void)state;
    struct stream stream = {0};
    start_fixed(&stream, false);
    put_text(&stream, "a");
    put_symbol(&stream, END);
    put_stored(&stream, false, "", 0);
    put_stored(&stream, false, "b", 1);
    start_dynamic(&stream, false, 257, 1, WIDTHS(['c'] = 1, [END] = 1));
    put_text(&stream, "c");
    put_symbol(&stream, END);
    start_fixed(&stream, false);
    put_symbol(&stream, LENGTH_3 + 1);
    put_symbol(&stream, DISTANCE_1 + 2);
    put_symbol(&stream, END);
    start_fixed(&stream, true);
    put_symbol(&stream, END);
    expect_text(&stream, "abcabca");
}

static void block_may_have_no_word_but_its_end(void **state)
{
    (void)state;
    struct stream stream = {0};
    start_dynamic(&stream, true, 257, 1, WIDTHS([END] = 1));
    put_symbol(&stream, END);
    expect_text(&stream, "");
}

/* "a", and a match whose distance is the one bit. */
static void put_run(struct stream *stream, uint8_t distance_width, uint32_t bit)
{
    *stream = (struct stream){0};
    start_dynamic(stream, true, 286, 32,
                  WIDTHS(['a'] = 1, [END] = 2, [LENGTH_3] = 2, [DISTANCE_1] = distance_width));
    put_text(stream, "a");
    put_symbol(stream, LENGTH_3);
    put_word(stream, bit, distance_width);
    put_symbol(stream, END);
}

static void single_distance_has_one_word_of_one_bit(void **state)
{
    (void)state;
    struct stream stream;
    put_run(&stream, 1, 0);
    expect_text(&stream, "aaaa");
    put_run(&stream, 1, 1);
    expect_refusal(&stream);
    put_run(&stream, 2, 0);
    expect_refusal(&stream);
    put_run(&stream, 0, 0);
    expect_refusal(&stream);
}

static void widest_words_and_most_extra_bits_reach_the_start_of_the_window(void **state)
{
    (void)state;
    struct dice dice = dice_stream(0);
    const struct bytes plain = sample_make(SAMPLE_NOISE, 32768 + 258, &dice);
    memcpy(plain.data + 32768, plain.data, 258);
    uint8_t widths[SYMBOLS] = {[END] = 15, [284] = 15, [DISTANCE_1 + 28] = 15, 15};
    for (uint8_t width = 1; width < 15; width++) {
        widths[width] = width;
        widths[DISTANCE_1 + width] = width;
    }
    struct stream stream = {0};
    put_stored(&stream, false, plain.data, 32768);
    start_dynamic(&stream, true, 286, 30, widths);
    put_symbol(&stream, 284);
    put(&stream, 31, 5);
    put_symbol(&stream, DISTANCE_1 + 29);
    put(&stream, 8191, 13);
    put_symbol(&stream, END);
    expect_bytes(&stream, plain);
}

/* Gives two bits to the end, to three lengths and to four distances. */
static void put_runs_of_widths(struct stream *stream, bool starts_with_repeat, uint32_t last_run)
{
    *stream = (struct stream){0};
    start_header(stream, true, 260, 4);
    if (starts_with_repeat) {
        put_repeats(stream, 3);
    }
    put_zeros(stream, starts_with_repeat ? 125 : 128);
    put_zeros(stream, 128);
    put_width(stream, 2);
    put_repeats(stream, 4);
    put_repeats(stream, last_run);
    put_word(stream, 0, 2);
}

static void run_of_widths_may_cross_into_the_distances_but_not_leave_the_header(void **state)
{
    (void)state;
    struct stream stream;
    put_runs_of_widths(&stream, false, 3);
    expect_text(&stream, "");
    put_runs_of_widths(&stream, false, 4);
    expect_refusal(&stream);
    put_runs_of_widths(&stream, true, 3);
    expect_refusal(&stream);
}

static void expect_code_refused(uint32_t mains, const uint8_t *widths)
{
    struct stream stream = {0};
    start_dynamic(&stream, true, mains, 1, widths);
    put_symbol(&stream, END);
    expect_refusal(&stream);
}

static void code_that_is_overfull_incomplete_endless_or_too_long_is_refused(void **state)
{
    (void)state;
    expect_code_refused(258, WIDTHS([END] = 1, [LENGTH_3] = 1, ['a'] = 15));
    expect_code_refused(257, WIDTHS([END] = 1, ['a'] = 2));
    expect_code_refused(257, WIDTHS(['a'] = 1, ['b'] = 1));
    expect_code_refused(257, WIDTHS(0));
    expect_code_refused(287, WIDTHS([END] = 1, ['a'] = 1));
}

static void expect_match_refused(uint32_t length_symbol, uint32_t distance_symbol)
{
    struct stream stream = {0};
    start_fixed(&stream, true);
    put_text(&stream, "a");
    put_symbol(&stream, length_symbol);
    put_symbol(&stream, distance_symbol);
    put_symbol(&stream, END);
    expect_refusal(&stream);
}

static void match_before_the_start_or_with_a_reserved_symbol_is_refused(void **state)
{
    (void)state;
    expect_match_refused(LENGTH_3, DISTANCE_1 + 1);
    expect_match_refused(LENGTH_3, DISTANCE_1 + 30);
    expect_match_refused(LENGTH_3, DISTANCE_1 + 31);
    expect_match_refused(286, DISTANCE_1);
    expect_match_refused(287, DISTANCE_1);
}

static void stored_block_with_a_wrong_complement_or_the_reserved_kind_is_refused(void **state)
{
    (void)state;
    struct stream stream = {0};
    put_stored(&stream, true, "a", 1);
    expect_text(&stream, "a");
    stream.bytes[4] ^= 1;
    expect_refusal(&stream);
    stream.bytes[4] ^= 1;
    stream.bytes[0] |= 3U << 1;
    expect_refusal(&stream);
}

int main(int argc, char **argv)
{
    check_select(argc, argv);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(blocks_of_every_kind_follow_each_other_and_share_the_window),
        cmocka_unit_test(block_may_have_no_word_but_its_end),
        cmocka_unit_test(single_distance_has_one_word_of_one_bit),
        cmocka_unit_test(widest_words_and_most_extra_bits_reach_the_start_of_the_window),
        cmocka_unit_test(run_of_widths_may_cross_into_the_distances_but_not_leave_the_header),
        cmocka_unit_test(code_that_is_overfull_incomplete_endless_or_too_long_is_refused),
        cmocka_unit_test(match_before_the_start_or_with_a_reserved_symbol_is_refused),
        cmocka_unit_test(stored_block_with_a_wrong_complement_or_the_reserved_kind_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
