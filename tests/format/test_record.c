/* What the checks of records and batches must notice. */
#include <string.h>

#include "check.h"
#include "dice.h"
#include "format/scan.h"
#include "log/segment.h"

#define BODY_BYTES 72U
#define BATCHED 11U /* one, two groups that are verified together, and a rest */
#define FIRST_INDEX 3U
#define BATCH_BYTES (WEIR_BATCH_HEADER + BATCHED * (WEIR_BATCHED_HEAD + BODY_BYTES))
#define ALL_BYTES (BATCH_BYTES + WEIR_RECORD_HEAD + BODY_BYTES)

static const struct weir_origin origin = {.stored_ns = 8, .producer_id = 7, .sequence = 9};

static uint32_t write_body(uint8_t *body, struct dice *dice)
{
    dice_fill(dice, body, BODY_BYTES);
    weir_store64(body, BODY_BYTES);
    return weir_body_sum(false, body, BODY_BYTES);
}

/* A batch whose sequences go in steps of two, and then a lone record. */
static void write_records(uint8_t bytes[ALL_BYTES], uint32_t salt)
{
    struct dice dice = dice_stream(0);
    struct weir_batch_header batch = weir_batch_begin(false, salt, FIRST_INDEX, origin);
    for (; batch.count < BATCHED; batch.count++, batch.size += WEIR_BATCHED_HEAD + BODY_BYTES) {
        weir_batched_write_head(bytes + batch.size, batch.key, batch.count, 2 * batch.count,
                                write_body(bytes + batch.size + WEIR_BATCHED_HEAD, &dice));
    }
    weir_batch_write_header(false, bytes, salt, &batch);
    weir_lone_write_head(false, bytes + BATCH_BYTES, salt, FIRST_INDEX + BATCHED, origin,
                         write_body(bytes + BATCH_BYTES + WEIR_RECORD_HEAD, &dice));
}

static uint32_t scan_records(const uint8_t *bytes, uint32_t size, uint32_t salt,
                             struct weir_record records[BATCHED + 2])
{
    struct weir_scan scan = {.next = bytes,
                             .left = size,
                             .index = FIRST_INDEX,
                             .salt = salt,
                             .has_fast_crc = weir_crc32c_is_fast()};
    struct weir_scan quick = scan;
    struct weir_message messages[BATCHED + 2];
    struct weir_record *record = records;
    for (const uint8_t *body = NULL; (body = weir_scan_peek(&scan, record)) != NULL; record++) {
        weir_scan_step(&scan, body, record);
    }
    /* Decoding many at once must stop at the same place. */
    assert_int_equal(weir_scan_decode(&quick, 0, &(struct weir_message){0}, messages, BATCHED + 2),
                     record - records);
    assert_ptr_equal(quick.next, scan.next);
    return (uint32_t)(record - records);
}

static void records_come_back_with_their_origins_and_sizes(void **state)
{
    (void)state;
    const uint32_t salt = weir_segment_new_salt();
    uint8_t bytes[ALL_BYTES];
    struct weir_record records[BATCHED + 2];
    uint32_t stored_bytes = 0;
    write_records(bytes, salt);
    assert_int_equal(scan_records(bytes, ALL_BYTES, salt, records), BATCHED + 1);
    for (uint32_t at = 0; at <= BATCHED; at++) {
        assert_int_equal(records[at].index, FIRST_INDEX + at);
        assert_int_equal(records[at].origin.sequence, origin.sequence + 2 * (at % BATCHED));
        assert_int_equal(records[at].origin.producer_id, origin.producer_id);
        assert_int_equal(records[at].origin.stored_ns, origin.stored_ns);
        stored_bytes += records[at].stored_size;
    }
    assert_int_equal(stored_bytes, ALL_BYTES);
}

static uint32_t records_before(uint32_t position)
{
    const uint32_t batched =
        (uint32_t)weir_less(position, WEIR_BATCH_HEADER) / (WEIR_BATCHED_HEAD + BODY_BYTES);
    return batched < BATCHED ? batched : BATCHED;
}

static void any_flipped_bit_or_early_end_stops_the_scan_there(void **state)
{
    (void)state;
    const uint32_t salt = weir_segment_new_salt();
    uint8_t bytes[ALL_BYTES];
    struct weir_record records[BATCHED + 2];
    write_records(bytes, salt);
    for (uint32_t bit = 0; bit < 8 * ALL_BYTES; bit++) {
        assert_int_equal(scan_records(bytes, bit / 8, salt, records), records_before(bit / 8));
        bytes[bit / 8] ^= (uint8_t)(1U << bit % 8);
        assert_int_equal(scan_records(bytes, ALL_BYTES, salt, records), records_before(bit / 8));
        bytes[bit / 8] ^= (uint8_t)(1U << bit % 8);
    }
}

static void records_from_an_earlier_use_of_the_file_do_not_verify(void **state)
{
    (void)state;
    uint8_t old[ALL_BYTES];
    uint8_t bytes[ALL_BYTES];
    struct weir_record records[BATCHED + 2];
    write_records(old, 0x80000000U);
    for (uint32_t bit = 0; bit < 30; bit++) {
        const uint32_t salt = 0x80000000U | 1U << bit;
        for (uint32_t from = 0; from < ALL_BYTES; from += 8) {
            write_records(bytes, salt);
            memcpy(bytes + from, old + from, ALL_BYTES - from);
            /* The bodies are the same, so only the next head shows it. */
            assert_true(scan_records(bytes, ALL_BYTES, salt, records) <=
                        records_before(from) + (from > 0));
        }
    }
}

static void blocks_of_zeros_or_ones_hold_no_possible_index(void **state)
{
    (void)state;
    for (int round = 0; round < 1000; round++) {
        uint8_t record[WEIR_RECORD_LEAST];
        memset(record, round % 2 == 0 ? 0x00 : 0xff, sizeof record);
        assert_true(weir_record_index(record, weir_segment_new_salt()) >
                    WEIR_GIB / WEIR_BATCHED_LEAST);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(records_come_back_with_their_origins_and_sizes),
        cmocka_unit_test(any_flipped_bit_or_early_end_stops_the_scan_there),
        cmocka_unit_test(records_from_an_earlier_use_of_the_file_do_not_verify),
        cmocka_unit_test(blocks_of_zeros_or_ones_hold_no_possible_index),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
