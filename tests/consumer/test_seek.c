/* Seeking, and stopping at an offset. */
#include "fixture.h"
#include "seam.h"
#include "traffic.h"

static int seek(struct weir_consumer *consumer, uint32_t whence, int64_t target)
{
    return weir_consumer_seek(consumer, "alarms", 0, whence, target, &why);
}

static void seek_finds_the_start_the_end_and_every_offset(void **state)
{
    struct fixture *fixture = fixture_start(state, 0, TOPIC(.segment_bytes = 64 * KIB));
    struct weir_producer *producer = fixture_producer(fixture, "alarms");
    struct weir_consumer *consumer = fixture_consumer(fixture, "alarms", NULL);
    traffic_publish(producer, NULL, 0, 1000);
    fixture_store(fixture);
    for (uint64_t i = 0; i < 1000; i++) {
        uint64_t offset = i * 377 % 1000;
        assert_ok(seek(consumer, WEIR_SEEK_OFFSET, (int64_t)offset));
        traffic_expect(consumer, offset, 1);
    }
    assert_ok(seek(consumer, WEIR_SEEK_START, 0));
    traffic_expect(consumer, 0, 1);
    assert_ok(seek(consumer, WEIR_SEEK_OFFSET, 1000));
    traffic_expect_none(consumer);
    assert_ok(seek(consumer, WEIR_SEEK_END, 0));
    traffic_publish(producer, NULL, 1000, 1);
    traffic_expect(consumer, 1000, 1);
}

static void expect_time_seeks(struct fixture *fixture, const int64_t *times, size_t count)
{
    struct weir_consumer *consumer = fixture_consumer(fixture, "alarms", NULL);
    for (int64_t target = -10; target < (int64_t)count + 400; target += 7) {
        size_t first = 0;
        while (first < count && times[first] < target) {
            first++;
        }
        assert_ok(seek(consumer, WEIR_SEEK_TIME, target));
        if (first < count) {
            traffic_expect(consumer, first, 1);
        } else {
            traffic_expect_none(consumer);
        }
    }
}

static void seek_by_time_finds_the_first_match_among_unordered_timestamps(void **state)
{
    int64_t times[1500];
    struct dice dice = dice_stream(0);
    struct fixture *fixture = fixture_start(state, 0, TOPIC(.segment_bytes = 64 * KIB));
    struct weir_producer *producer = fixture_producer(fixture, "alarms");
    for (size_t i = 0; i < COUNT_OF(times); i++) {
        times[i] = 1 + (int64_t)i + dice_below(&dice, dice_one_in(&dice, 100) ? 300 : 5);
        traffic_publish(producer, ENVELOPE(.timestamp_ns = times[i]), i, 1);
    }
    fixture_store(fixture);
    expect_time_seeks(fixture, times, COUNT_OF(times));
    fixture_reopen(fixture);
    expect_time_seeks(fixture, times, COUNT_OF(times));
}

static void offset_below_the_start_gives_one_gap_and_then_progress(void **state)
{
    struct fixture *fixture =
        fixture_start(state, 0, TOPIC(.when_full = WEIR_FULL_DROP_OLDEST, .max_bytes = 128 * KIB));
    traffic_publish(fixture_producer(fixture, "alarms"), NULL, 0, 3000);
    fixture_reopen(fixture);
    uint64_t start = fixture_partition(fixture, "alarms", 0).start_offset;
    struct weir_consumer *consumer = fixture_consumer(fixture, "alarms", CONSUMER(.group = "new"));
    assert_int_equal(traffic_expect_gap(consumer, WEIR_GAP_EVICTED).count, start);
    assert_ok(seek(consumer, WEIR_SEEK_OFFSET, 5));
    struct weir_message gap = traffic_expect_gap(consumer, WEIR_GAP_EVICTED);
    assert_int_equal(gap.first_offset, 5);
    assert_int_equal(gap.next_offset, start);
    traffic_expect(consumer, start, 3000 - start);
    assert_ok(seek(consumer, WEIR_SEEK_START, 0));
    traffic_expect(consumer, start, 1);
}

static void refused_seek_moves_no_partition(void **state)
{
    struct fixture *fixture = fixture_start(state, 0, TOPIC(.partitions = 2));
    struct weir_consumer *consumer = fixture_consumer(fixture, "alarms", NULL);
    traffic_publish(fixture_producer(fixture, "alarms"), TO_PARTITION(0), 0, 10);
    fixture_store(fixture);
    assert_refused(seek(consumer, WEIR_SEEK_OFFSET, 11), WEIR_E_INVALID, "11");
    assert_refused(seek(consumer, WEIR_SEEK_OFFSET, -1), WEIR_E_INVALID, "");
    assert_refused(seek(consumer, 0, 0), WEIR_E_INVALID, "");
    assert_refused(seek(consumer, 5, 0), WEIR_E_INVALID, "");
    assert_refused(weir_consumer_seek(consumer, "other", 0, WEIR_SEEK_END, 0, &why),
                   WEIR_E_NOT_FOUND, "other");
    assert_refused(weir_consumer_seek(consumer, "alarms", 2, WEIR_SEEK_END, 0, &why),
                   WEIR_E_INVALID, "2");
    assert_refused(
        weir_consumer_seek(consumer, NULL, WEIR_ALL_PARTITIONS, WEIR_SEEK_OFFSET, 5, &why),
        WEIR_E_INVALID, "5");
    traffic_expect(consumer, 0, 10);
}

static void seek_can_move_every_partition_at_once(void **state)
{
    struct fixture *fixture = fixture_start(state, 0, TOPIC(.partitions = 3));
    struct weir_producer *producer = fixture_producer(fixture, "alarms");
    struct weir_consumer *consumer = fixture_consumer(fixture, "alarms", CONSUMER(.group = "g"));
    for (uint32_t partition = 0; partition < 3; partition++) {
        traffic_publish(producer, TO_PARTITION(partition), 0, 10);
    }
    fixture_store(fixture);
    assert_ok(weir_consumer_seek(consumer, NULL, WEIR_ALL_PARTITIONS, WEIR_SEEK_END, 0, &why));
    traffic_expect_none(consumer);
    traffic_commit(consumer);
    assert_int_equal(fixture_cursor(fixture, "g", "alarms", 2).committed_offset, 10);
    assert_ok(seek(consumer, WEIR_SEEK_OFFSET, 4));
    traffic_commit(consumer);
    assert_int_equal(fixture_cursor(fixture, "g", "alarms", 0).committed_offset, 4);
    traffic_expect(consumer, 4, 6);
}

static void from_end_applies_only_without_a_commit(void **state)
{
    const struct weir_consumer_options *options =
        CONSUMER(.group = "late", .flags = WEIR_CONSUMER_FROM_END);
    struct fixture *fixture = fixture_start(state, 0, NULL);
    struct weir_producer *producer = fixture_producer(fixture, "alarms");
    traffic_publish(producer, NULL, 0, 10);
    fixture_store(fixture);
    struct weir_consumer *member = fixture_consumer(fixture, "alarms", options);
    struct weir_consumer *groupless =
        fixture_consumer(fixture, "alarms", CONSUMER(.flags = WEIR_CONSUMER_FROM_END));
    traffic_publish(producer, NULL, 10, 10);
    fixture_store(fixture);
    traffic_expect(groupless, 10, 10);
    traffic_expect(member, 10, 4);
    traffic_commit(member);
    fixture_reopen(fixture);
    traffic_expect(fixture_consumer(fixture, "alarms", options), 14, 6);
}

static void stop_at_pauses_bounds_and_resumes(void **state)
{
    struct fixture *fixture = fixture_start(state, 0, TOPIC(.partitions = 2));
    struct weir_producer *producer = fixture_producer(fixture, "alarms");
    struct weir_consumer *consumer = fixture_consumer(fixture, "alarms", NULL);
    struct weir_message batch[TRAFFIC_BATCH];
    traffic_publish(producer, TO_PARTITION(0), 0, 20);
    traffic_publish(producer, TO_PARTITION(1), 100, 20);
    fixture_store(fixture);
    assert_ok(weir_consumer_stop_at(consumer, NULL, WEIR_ALL_PARTITIONS, 0, &why));
    assert_int_equal(traffic_poll(consumer, batch, TRAFFIC_BATCH, WEIR_MILLISECOND), 0);
    assert_ok(weir_consumer_stop_at(consumer, "alarms", 1, 7, &why));
    assert_int_equal(traffic_poll(consumer, batch, TRAFFIC_BATCH, 0), 7);
    assert_int_equal(traffic_number(&batch[6]), 106);
    traffic_expect_none(consumer);
    assert_ok(weir_consumer_stop_at(consumer, "alarms", 0, UINT64_MAX, &why));
    traffic_expect(consumer, 0, 20);
    traffic_expect_none(consumer);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        SEAM_TEST(seek_finds_the_start_the_end_and_every_offset),
        SEAM_TEST(seek_by_time_finds_the_first_match_among_unordered_timestamps),
        SEAM_TEST(offset_below_the_start_gives_one_gap_and_then_progress),
        SEAM_TEST(refused_seek_moves_no_partition),
        SEAM_TEST(seek_can_move_every_partition_at_once),
        SEAM_TEST(from_end_applies_only_without_a_commit),
        SEAM_TEST(stop_at_pauses_bounds_and_resumes),
    };
    check_select(argc, argv);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
