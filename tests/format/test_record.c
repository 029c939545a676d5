/*
 * What a record's checksum must notice.
 */
#include "check.h"
#include "dice.h"
#include "format/record.h"
#include "log/segment.h"

#define BODY_BYTES 72U
#define RECORD_BYTES (WEIR_RECORD_HEAD + BODY_BYTES)

static void write_record(uint8_t record[RECORD_BYTES], uint32_t salt)
{
    struct dice dice = dice_stream(0);
    uint8_t *body = record + WEIR_RECORD_HEAD;
    dice_fill(&dice, body, BODY_BYTES);
    weir_store64(body, BODY_BYTES);
    const struct weir_entry entry = {body, 9, BODY_BYTES,
                                     weir_crc32c_words(false, WEIR_CRC_START, body, BODY_BYTES)};
    weir_record_write_head(false, record, salt, 3, (struct weir_append_origin){7, 8}, &entry);
}

static void any_flipped_bit_is_noticed(void **state)
{
    (void)state;
    const bool fast = weir_crc32c_is_fast();
    const uint32_t salt = weir_segment_new_salt();
    uint8_t record[RECORD_BYTES];
    write_record(record, salt);
    assert_int_equal(weir_record_size(record), RECORD_BYTES);
    assert_int_equal(weir_record_index(record, salt), 3);
    assert_true(weir_record_verifies(fast, record, RECORD_BYTES, salt));
    for (uint32_t bit = 0; bit < 8 * RECORD_BYTES; bit++) {
        record[bit / 8] ^= (uint8_t)(1U << bit % 8);
        assert_false(weir_record_verifies(fast, record, RECORD_BYTES, salt));
        record[bit / 8] ^= (uint8_t)(1U << bit % 8);
    }
}

static void record_from_an_earlier_use_of_the_file_does_not_verify(void **state)
{
    (void)state;
    uint8_t record[RECORD_BYTES];
    write_record(record, 0x80000000U);
    for (uint32_t bit = 0; bit < 30; bit++) {
        assert_false(weir_record_verifies(false, record, RECORD_BYTES, 0x80000000U | 1U << bit));
    }
}

static void blocks_of_zeros_or_ones_hold_no_possible_index(void **state)
{
    (void)state;
    for (int round = 0; round < 1000; round++) {
        uint8_t record[RECORD_BYTES];
        memset(record, round % 2 == 0 ? 0x00 : 0xff, sizeof record);
        assert_true(weir_record_index(record, weir_segment_new_salt()) >
                    WEIR_GIB / WEIR_RECORD_LEAST);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_flipped_bit_is_noticed),
        cmocka_unit_test(record_from_an_earlier_use_of_the_file_does_not_verify),
        cmocka_unit_test(blocks_of_zeros_or_ones_hold_no_possible_index),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
