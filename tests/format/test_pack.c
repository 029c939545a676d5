/* Packs and key pages, in memory. */
#include <stdlib.h>
#include <string.h>

#include "check.h"
#include "dice.h"
#include "format/key_page.h"
#include "format/pack.h"

#define SALT 0x5a17U
#define MOST_ITEMS 300

static const uint8_t text[400] = "the door is open, the door is open, the door is shut";

static struct weir_message draw_message(struct dice *dice, uint64_t offset)
{
    const bool has_key = !dice_one_in(dice, 4);
    return (struct weir_message){.kind = WEIR_KIND_MESSAGE,
                                 .first_offset = offset,
                                 .next_offset = offset + 1,
                                 .count = 1,
                                 .key = has_key ? text : NULL,
                                 .key_size = has_key ? dice_below(dice, 9) : 0,
                                 .headers = text + 1,
                                 .headers_size = dice_below(dice, 3),
                                 .value = text + 2,
                                 .value_size = dice_below(dice, 150),
                                 .timestamp_ns = (int64_t)dice_roll(dice),
                                 .stored_ns = (int64_t)(dice_roll(dice) >> 62U << 62U),
                                 .producer_id = dice_below(dice, 2),
                                 .sequence = dice_one_in(dice, 2) ? offset : dice_roll(dice)};
}

static struct weir_message draw_hole(struct dice *dice, uint64_t offset)
{
    const uint32_t span = 1 + dice_below(dice, 100000);
    return (struct weir_message){.kind = WEIR_KIND_GAP,
                                 .first_offset = offset,
                                 .next_offset = offset + span,
                                 .count = dice_one_in(dice, 4) ? 0 : span,
                                 .reason = (uint16_t)(1 + dice_below(dice, WEIR_GAP_UNCLEAN))};
}

/* Returns the pack. No two holes follow each other, since they might be joined. */
static uint8_t *write_pack(struct dice *dice, struct weir_message *items, uint32_t count,
                           bool deflates)
{
    struct weir_pack_writer writer = {0};
    struct weir_deflater *deflater = check_allocate(1, weir_deflater_size());
    for (uint32_t i = 0; i < count; i++) {
        const uint64_t offset = i == 0 ? 0 : items[i - 1].next_offset;
        const bool may_be_hole = i == 0 || items[i - 1].kind != WEIR_KIND_GAP;
        items[i] = may_be_hole && dice_one_in(dice, 5) ? draw_hole(dice, offset)
                                                       : draw_message(dice, offset);
        assert_false(weir_pack_is_full(&writer, &items[i]));
        weir_pack_add(&writer, &items[i]);
    }
    const size_t room = weir_pack_finish(&writer);
    uint8_t *pack = check_allocate(1, room);
    assert_true(weir_pack_write(&writer, deflates ? deflater : NULL, SALT, pack) <= room);
    weir_pack_writer_destroy(&writer);
    free(deflater);
    return pack;
}

static void expect_same(const struct weir_message *found, const struct weir_message *item)
{
    assert_int_equal(found->kind, item->kind);
    assert_int_equal(found->first_offset, item->first_offset);
    assert_int_equal(found->next_offset, item->next_offset);
    assert_int_equal(found->count, item->count);
    assert_int_equal(found->reason, item->reason);
    if (item->kind == WEIR_KIND_MESSAGE) {
        assert_int_equal(found->key == NULL, item->key == NULL);
        assert_int_equal(found->key_size, item->key_size);
        assert_int_equal(found->headers_size, item->headers_size);
        assert_int_equal(found->value_size, item->value_size);
        assert_memory_equal(found->value, item->value, item->value_size);
        assert_int_equal(found->timestamp_ns, item->timestamp_ns);
        assert_int_equal(found->stored_ns, item->stored_ns);
        assert_int_equal(found->producer_id, item->producer_id);
        assert_int_equal(found->sequence, item->sequence);
    }
}

static void messages_and_holes_read_back(void **state)
{
    (void)state;
    static struct weir_message items[MOST_ITEMS];
    static uint8_t inflated[WEIR_PACK_BYTES];
    uint32_t deflated = 0;
    for (uint32_t round = 0; round < quick_or_long(100, 10000); round++) {
        struct dice dice = dice_stream(round);
        const uint32_t count = 1 + dice_below(&dice, round % 3 == 0 ? 2 : MOST_ITEMS);
        uint8_t *pack = write_pack(&dice, items, count, round % 2 == 0);
        const uint8_t *content = pack + WEIR_PACK_HEADER;
        struct weir_pack_header header;
        assert_true(weir_pack_read_header(pack, SALT, &header));
        if (weir_pack_is_deflated(&header)) {
            assert_true(weir_pack_inflate(&header, content, inflated));
            content = inflated;
            deflated++;
        }
        struct weir_pack_reader reader = weir_pack_open(&header, content);
        for (uint32_t i = 0; i < count; i++) {
            struct weir_message found = {0};
            weir_pack_next(&reader, &found);
            expect_same(&found, &items[i]);
        }
        assert_int_equal(reader.left, 0);
        free(pack);
    }
    assert_true(deflated > 0);
}

static void header_with_any_wrong_bit_or_another_salt_is_refused(void **state)
{
    (void)state;
    struct weir_message items[5];
    struct dice dice = dice_stream(0);
    struct weir_pack_header header;
    uint8_t *pack = write_pack(&dice, items, COUNT_OF(items), false);
    assert_false(weir_pack_read_header(pack, SALT + 1, &header));
    for (uint32_t bit = 0; bit < 8 * WEIR_PACK_HEADER; bit++) {
        pack[bit / 8] ^= (uint8_t)(1U << bit % 8);
        assert_false(weir_pack_read_header(pack, SALT, &header));
        pack[bit / 8] ^= (uint8_t)(1U << bit % 8);
    }
    assert_true(weir_pack_read_header(pack, SALT, &header));
    free(pack);
}

static void key_pages_give_their_entries_in_order(void **state)
{
    (void)state;
    uint64_t entries[WEIR_KEY_PAGE_ENTRIES + 3];
    uint8_t page[WEIR_KEY_PAGE];
    for (uint32_t i = 0; i < COUNT_OF(entries); i++) {
        entries[i] = weir_key_entry(2 * i + 1, i);
    }
    for (uint32_t number = 0; number < 2; number++) {
        const uint32_t first = number * WEIR_KEY_PAGE_ENTRIES;
        weir_key_page_write(page, SALT, number, entries, COUNT_OF(entries));
        assert_int_equal(weir_key_page_verify(page, SALT, number), 2);
        assert_int_equal(weir_key_page_verify(page, SALT, 1 - number), 0);
        for (uint32_t at = 0; at < WEIR_KEY_PAGE_ENTRIES && first + at < COUNT_OF(entries); at++) {
            assert_int_equal(weir_key_page_count_below(page, entries[first + at]), at);
            assert_int_equal(weir_key_page_count_below(page, entries[first + at] + 1), at + 1);
        }
    }
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(messages_and_holes_read_back),
        cmocka_unit_test(header_with_any_wrong_bit_or_another_salt_is_refused),
        cmocka_unit_test(key_pages_give_their_entries_in_order),
    };
    check_select(argc, argv);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
