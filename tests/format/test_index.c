/*
 * The sparse index, and the footer that stores it.
 */
#include "check.h"
#include "format/index.h"

#define RECORD_BYTES 1000U
#define SALT 0x81234567U

/* Record N has the timestamp 10 N, but every seventh comes from far in the past. */
static struct weir_summary fill(struct weir_index *index, uint32_t capacity)
{
    struct weir_record_place place = WEIR_FIRST_RECORD;
    weir_index_start(index, capacity);
    while (place.position + RECORD_BYTES + weir_footer_room(capacity) <= capacity) {
        weir_index_note(index, place, place.index % 7 == 6 ? -1 : 10 * (int64_t)place.index);
        place = (struct weir_record_place){place.index + 1, place.position + RECORD_BYTES};
    }
    return (struct weir_summary){.used = place.position, .span = place.index, .last_append_ns = 5};
}

static uint32_t write_tail(uint8_t tail[WEIR_FOOTER_MOST], const struct weir_index *index,
                           const struct weir_summary *summary)
{
    uint8_t footer[WEIR_FOOTER_MOST];
    const uint32_t size = weir_footer_encode(footer, index, summary, SALT);
    memset(tail, 0, WEIR_FOOTER_MOST);
    memcpy(tail + WEIR_FOOTER_MOST - size, footer, size);
    return size;
}

static void lookups_start_shortly_before_their_record(void **state)
{
    (void)state;
    struct weir_index index;
    const struct weir_summary summary = fill(&index, 8 * MIB);
    for (uint32_t record = 0; record < summary.span; record++) {
        const struct weir_record_place spots[] = {
            weir_index_find(&index, record), weir_index_find_time(&index, 10 * (int64_t)record)};
        for (size_t i = 0; i < (record % 7 == 6 ? 1 : COUNT_OF(spots)); i++) {
            assert_int_equal(spots[i].position,
                             WEIR_SEGMENT_HEADER + spots[i].index * RECORD_BYTES);
            assert_in_range(record - spots[i].index, 0, index.stride / RECORD_BYTES + 2);
        }
    }
}

static void footer_fits_its_room_and_reads_back_at_every_capacity(void **state)
{
    (void)state;
    for (uint32_t capacity = 4096; capacity <= 32 * MIB;
         capacity += capacity / 8192 * 4096 + 4096) {
        struct weir_index index;
        struct weir_index read;
        struct weir_summary read_summary;
        uint8_t tail[WEIR_FOOTER_MOST];
        const struct weir_summary summary = fill(&index, capacity);
        assert_true(write_tail(tail, &index, &summary) <= weir_footer_room(capacity));
        assert_int_equal(weir_footer_decode(tail, capacity, SALT, &read, &read_summary),
                         WEIR_FOOTER_SOUND);
        assert_memory_equal(&read_summary, &summary, sizeof summary);
        assert_int_equal(read.count, index.count);
        assert_memory_equal(read.entries, index.entries, index.count * sizeof *index.entries);
    }
}

static void footer_with_any_bit_flipped_or_another_salt_is_not_believed(void **state)
{
    (void)state;
    struct weir_index index;
    uint8_t tail[WEIR_FOOTER_MOST];
    struct weir_summary summary = fill(&index, 128 * KIB);
    const uint32_t size = write_tail(tail, &index, &summary);
    assert_int_equal(weir_footer_decode(tail, 128 * KIB, SALT + 1, &index, &summary),
                     WEIR_FOOTER_ABSENT);
    for (uint32_t bit = 8 * (WEIR_FOOTER_MOST - size); bit < 8 * WEIR_FOOTER_MOST; bit++) {
        tail[bit / 8] ^= (uint8_t)(1U << bit % 8);
        assert_int_not_equal(weir_footer_decode(tail, 128 * KIB, SALT, &index, &summary),
                             WEIR_FOOTER_SOUND);
        tail[bit / 8] ^= (uint8_t)(1U << bit % 8);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(lookups_start_shortly_before_their_record),
        cmocka_unit_test(footer_fits_its_room_and_reads_back_at_every_capacity),
        cmocka_unit_test(footer_with_any_bit_flipped_or_another_salt_is_not_believed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
