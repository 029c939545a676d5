/* The ring alone: wrapping, a reader on another thread, and what is found after a kill. */
#include <string.h>

#include "base/crc32c.h"
#include "dice.h"
#include "process.h"
#include "ring/ring.h"

#define RING_BYTES 8192U
#define LARGEST_FRAME 2048U

static _Alignas(WEIR_CACHE_LINE) uint8_t memory[RING_BYTES];
static struct weir_ring ring;

static void format(void)
{
    memset(memory, 0, sizeof memory);
    weir_ring_format(&ring, memory, RING_BYTES, &(struct weir_ring_identity){11, 22, 33});
}

/* A frame's size, partition and bytes all follow from its number. */
static uint32_t make_content(uint64_t sequence, uint8_t *content)
{
    struct dice dice = {dice_seed() + sequence};
    uint32_t size = 8 + 8 * dice_below(&dice, (dice_one_in(&dice, 10) ? LARGEST_FRAME : 200) / 8);
    dice_fill(&dice, content, size);
    weir_store32(content, size);
    return size;
}

static bool write_frame(void)
{
    uint8_t content[LARGEST_FRAME];
    uint32_t size = make_content(ring.writer.sequence, content);
    uint8_t *room = weir_ring_reserve(&ring, size);
    if (room == NULL) {
        return false;
    }
    memcpy(room, content, size);
    weir_ring_commit(&ring, size, (uint32_t)(ring.writer.sequence % 5),
                     weir_crc32c_words(weir_crc32c_is_fast(), WEIR_CRC_START, room, size), false);
    return true;
}

static uint32_t read_frames(uint32_t most)
{
    const uint32_t head = weir_ring_head(&ring);
    uint32_t position = ring.progress.position;
    uint32_t count = 0;
    for (; count < most && position != head; count++) {
        uint8_t content[LARGEST_FRAME];
        uint64_t sequence = ring.progress.sequence + count;
        struct weir_frame frame;
        position = weir_ring_read(&ring, position, sequence, &frame);
        assert_int_equal(frame.size, make_content(sequence, content));
        assert_int_equal(memcmp(frame.content, content, frame.size), 0);
        assert_int_equal(frame.partition, sequence % 5);
        assert_int_equal((uintptr_t)frame.content % 8, 0);
    }
    weir_ring_open_window(&ring, count);
    weir_ring_close_window(&ring, position);
    return count;
}

static void write_and_read_some(struct dice *dice)
{
    read_frames(dice_below(dice, 40));
    for (uint32_t count = dice_below(dice, 40); count > 0 && write_frame(); count--) {
    }
}

static uint32_t recover(void)
{
    assert_true(weir_ring_attach(&ring, memory, RING_BYTES));
    return weir_ring_recover(&ring, NULL);
}

static void full_ring_refuses_and_an_empty_one_takes_the_largest_frame(void **state)
{
    (void)state;
    format();
    for (int lap = 0; lap < 300; lap++) {
        while (write_frame()) {
            assert_true(weir_ring_used(&ring) < RING_BYTES - WEIR_RING_HEADER);
        }
        assert_true(weir_ring_used(&ring) > RING_BYTES - WEIR_RING_HEADER - 2 * LARGEST_FRAME - 64);
        read_frames(UINT32_MAX);
        assert_int_equal(ring.progress.sequence, ring.writer.sequence);
        assert_int_equal(weir_ring_used(&ring), 0);
        assert_non_null(weir_ring_reserve(&ring, LARGEST_FRAME));
    }
}

static void *write_all(void *context)
{
    while (ring.writer.sequence < *(const uint32_t *)context) {
        if (!write_frame()) {
            check_sleep(1);
        }
    }
    return NULL;
}

static void reader_on_another_thread_gets_every_frame_whole(void **state)
{
    uint32_t frames = quick_or_long(20000, 2000000);
    (void)state;
    format();
    pthread_t writer = process_start_thread(write_all, &frames);
    while (ring.progress.sequence < frames) {
        if (read_frames(7) == 0) {
            check_sleep(1);
        }
    }
    process_join(writer);
    assert_int_equal(ring.progress.sequence, frames);
}

static void recovery_finds_exactly_the_unread_frames(void **state)
{
    struct dice dice = dice_stream(0);
    (void)state;
    format();
    for (int kills = 0; kills < 2000; kills++) {
        write_and_read_some(&dice);
        uint8_t *abandoned = weir_ring_reserve(&ring, 512);
        if (abandoned != NULL) {
            dice_fill(&dice, abandoned, dice_below(&dice, 512));
        }
        const uint64_t written = ring.writer.sequence;
        const uint64_t read = ring.progress.sequence;
        assert_int_equal(recover(), 0);
        assert_int_equal(ring.writer.sequence, written);
        assert_int_equal(ring.progress.sequence, read);
    }
    assert_int_equal(ring.identity.serial, 33);
}

static void recovery_stops_at_a_torn_frame_and_counts_the_rest(void **state)
{
    (void)state;
    format();
    assert_true(write_frame());
    const uint32_t second = ring.writer.position;
    assert_true(write_frame() && write_frame());
    memory[second + WEIR_FRAME_PREFIX + 5] ^= 1;
    assert_int_equal(recover(), 2);
    assert_int_equal(read_frames(UINT32_MAX), 1);
}

static void open_window_survives_a_kill(void **state)
{
    (void)state;
    format();
    assert_true(write_frame() && write_frame() && write_frame());
    weir_ring_open_window(&ring, 3);
    weir_ring_mark_done(&ring, 2);
    assert_int_equal(recover(), 0);
    assert_int_equal(ring.progress.window, 3);
    assert_int_equal(ring.progress.done, 2);
}

static void damaged_header_is_not_taken_for_a_ring(void **state)
{
    (void)state;
    format();
    assert_false(weir_ring_attach(&ring, memory, RING_BYTES / 2));
    for (size_t at = 0; at < 44; at++) {
        memory[at] ^= 0x10;
        assert_false(weir_ring_attach(&ring, memory, RING_BYTES));
        memory[at] ^= 0x10;
    }
    assert_true(weir_ring_attach(&ring, memory, RING_BYTES));
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(full_ring_refuses_and_an_empty_one_takes_the_largest_frame),
        cmocka_unit_test(reader_on_another_thread_gets_every_frame_whole),
        cmocka_unit_test(recovery_finds_exactly_the_unread_frames),
        cmocka_unit_test(recovery_stops_at_a_torn_frame_and_counts_the_rest),
        cmocka_unit_test(open_window_survives_a_kill),
        cmocka_unit_test(damaged_header_is_not_taken_for_a_ring),
    };
    check_select(argc, argv);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
