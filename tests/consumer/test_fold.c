/* Folding repeats, and catching up with a backlog. */
#include <stdlib.h>

#include "fixture.h"
#include "process.h"
#include "seam.h"
#include "traffic.h"

#define FOLDING(...) CONSUMER(.group = "g", .fold_window_ns = SEAM_HOUR, __VA_ARGS__)

struct scene {
    struct fixture *fixture;
    struct weir_producer *producer;
    struct weir_consumer *consumer;
};

static struct scene start(void **state, const struct weir_consumer_options *options)
{
    struct fixture *fixture = fixture_start(state, WEIR_OPEN_THREADLESS, NULL);
    return (struct scene){fixture, fixture_producer(fixture, "alarms"),
                          fixture_consumer(fixture, "alarms", options)};
}

static uint64_t committed(const struct scene *scene)
{
    return fixture_cursor(scene->fixture, "g", "alarms", 0).committed_offset;
}

static struct weir_message expect_summary(struct weir_consumer *consumer, uint64_t newest,
                                          uint64_t count)
{
    struct weir_message summary = traffic_next(consumer);
    assert_int_equal(summary.kind, WEIR_KIND_SUMMARY);
    assert_int_equal(traffic_number(&summary), newest);
    assert_int_equal(summary.count, count);
    return summary;
}

static void publish_keys(struct weir_producer *producer, uint32_t keys, uint64_t count)
{
    for (uint64_t i = 0; i < count; i++) {
        uint32_t key = (uint32_t)(i % keys);
        assert_ok(traffic_send(producer, ENVELOPE(.key = &key, .key_size = sizeof key), i, 16,
                               PATIENCE_NS));
    }
}

/* Polls until there is nothing, notes each key's last number, and returns the sum of the counts. */
static uint64_t read_keys(struct weir_consumer *consumer, uint64_t *last, uint32_t keys)
{
    struct weir_message batch[TRAFFIC_BATCH];
    uint64_t total = 0;
    for (int count; (count = assert_ok(traffic_poll(consumer, batch, TRAFFIC_BATCH, 0))) > 0;) {
        for (int i = 0; i < count; i++) {
            uint64_t number = traffic_number(&batch[i]);
            assert_true(number != TRAFFIC_BROKEN && number >= last[number % keys]);
            last[number % keys] = number;
            total += batch[i].count;
        }
    }
    return total;
}

static void first_comes_at_once_and_repeats_as_one_summary(void **state)
{
    struct scene scene = start(state, FOLDING(.name = "folding"));
    const struct weir_header header = {"site", "north", 5};
    for (int64_t i = 0; i < 5; i++) {
        traffic_publish(scene.producer,
                        ENVELOPE(.key = "door", .key_size = 4, .timestamp_ns = 100 + i,
                                 .headers = &header, .header_count = 1),
                        (uint64_t)i, 1);
    }
    traffic_expect(scene.consumer, 0, 1);
    traffic_expect_none(scene.consumer);
    assert_int_equal(traffic_stats(scene.consumer).held, 4);
    seam_pass(SEAM_HOUR);
    struct weir_message summary = expect_summary(scene.consumer, 4, 4);
    assert_memory_equal(summary.key, "door", 4);
    assert_int_equal(summary.first_offset, 1);
    assert_int_equal(summary.offset, 4);
    assert_int_equal(summary.next_offset, 5);
    assert_int_equal(summary.first_ns, 101);
    assert_int_equal(summary.timestamp_ns, 104);
    assert_int_equal(weir_message_header(&summary, &(size_t){0}, &(struct weir_header){0}), 1);
    struct weir_consumer_stats stats = traffic_stats(scene.consumer);
    assert_int_equal(stats.delivered, 2);
    assert_int_equal(stats.folded, 3);
    assert_int_equal(stats.held, 0);
}

static void timestamps_close_a_window_without_the_clock(void **state)
{
    static const int64_t times[] = {1, 2, 3, 3 * SEAM_HOUR};
    struct scene scene = start(state, FOLDING(.name = "folding"));
    for (size_t i = 0; i < COUNT_OF(times); i++) {
        traffic_publish(scene.producer,
                        ENVELOPE(.key = "door", .key_size = 4, .timestamp_ns = times[i]), i, 1);
    }
    traffic_expect(scene.consumer, 0, 1);
    expect_summary(scene.consumer, 2, 2);
    traffic_expect(scene.consumer, 3, 1);
}

static void extreme_timestamps_and_windows_lose_nothing(void **state)
{
    static const int64_t times[] = {INT64_MIN, INT64_MAX, INT64_MIN, -1, INT64_MAX, INT64_MAX, 1};
    struct scene scene = start(state, CONSUMER(.fold_window_ns = INT64_MAX));
    uint64_t last = 0;
    for (size_t i = 0; i < COUNT_OF(times); i++) {
        traffic_publish(scene.producer,
                        ENVELOPE(.key = "door", .key_size = 4, .timestamp_ns = times[i]), i, 1);
    }
    uint64_t total = read_keys(scene.consumer, &last, 1);
    weir_consumer_close_windows(scene.consumer);
    assert_int_equal(total + read_keys(scene.consumer, &last, 1), COUNT_OF(times));
    assert_int_equal(last, COUNT_OF(times) - 1);
}

static void closing_window_ends_a_sleep_and_signals_the_descriptor(void **state)
{
    struct fixture *fixture = fixture_start(state, 0, NULL);
    struct weir_producer *producer = fixture_producer(fixture, "alarms");
    const struct weir_consumer_options *options = CONSUMER(.fold_window_ns = 20 * WEIR_MILLISECOND);
    struct weir_message message;
    uint64_t last = 0;
    traffic_publish(producer, KEYED("door"), 0, 5);
    struct weir_consumer *sleeper = fixture_consumer(fixture, "alarms", options);
    for (uint64_t total = 0; total < 5; total += message.count) {
        assert_int_equal(traffic_poll(sleeper, &message, 1, WEIR_FOREVER), 1);
    }
    struct weir_consumer *watcher = fixture_consumer(fixture, "alarms", options);
    int fd = assert_ok(weir_consumer_fd(watcher, &why));
    for (uint64_t total = 0; total < 5; total += read_keys(watcher, &last, 1)) {
        assert_true(process_is_readable(fd, PATIENCE_NS));
    }
}

static void commit_never_passes_an_unreported_repeat(void **state)
{
    struct scene scene = start(state, FOLDING(.name = "folding"));
    traffic_publish(scene.producer, KEYED("door"), 0, 3);
    traffic_publish(scene.producer, KEYED("lock"), 3, 1);
    traffic_expect(scene.consumer, 0, 1);
    struct weir_message lock = traffic_next(scene.consumer);
    traffic_commit(scene.consumer);
    assert_ok(weir_consumer_commit_through(scene.consumer, &lock, &why));
    assert_int_equal(committed(&scene), 1);
    weir_consumer_close_windows(scene.consumer);
    traffic_commit(scene.consumer);
    assert_int_equal(committed(&scene), 1);
    expect_summary(scene.consumer, 2, 2);
    traffic_commit(scene.consumer);
    assert_int_equal(committed(&scene), 4);
}

static void commit_through_a_summary_keeps_the_rest_of_its_batch(void **state)
{
    struct scene scene = start(state, FOLDING(.name = "folding"));
    struct weir_message batch[4];
    for (uint64_t i = 0; i < 7; i++) {
        traffic_publish(scene.producer, KEYED(i % 2 == 0 ? "door" : "lock"), i, 1);
    }
    traffic_expect(scene.consumer, 0, 2);
    traffic_expect_none(scene.consumer);
    weir_consumer_close_windows(scene.consumer);
    assert_int_equal(traffic_poll(scene.consumer, batch, 4, 0), 2);
    assert_ok(weir_consumer_commit_through(scene.consumer, &batch[0], &why));
    assert_int_equal(committed(&scene), batch[1].first_offset);
    assert_ok(weir_consumer_commit_through(scene.consumer, &batch[1], &why));
    assert_int_equal(committed(&scene), 7);
}

static void keyless_messages_pass_and_a_large_one_ends_its_window(void **state)
{
    struct scene scene = start(state, FOLDING(.fold_message_bytes = 256));
    traffic_publish(scene.producer, NULL, 0, 3);
    traffic_publish(scene.producer, KEYED("door"), 3, 3);
    assert_ok(traffic_send(scene.producer, KEYED("door"), 6, 300, 0));
    traffic_expect(scene.consumer, 0, 4);
    expect_summary(scene.consumer, 6, 3);
    assert_ok(traffic_send(scene.producer, KEYED("door"), 7, 300, 0));
    traffic_expect(scene.consumer, 7, 1);
}

static void full_table_passes_messages_through(void **state)
{
    struct scene scene = start(state, FOLDING(.fold_keys = 4));
    uint64_t last[10] = {0};
    publish_keys(scene.producer, 10, 100);
    assert_int_equal(read_keys(scene.consumer, last, 10), 4 + 6 * 10);
    weir_consumer_close_windows(scene.consumer);
    assert_int_equal(read_keys(scene.consumer, last, 10), 4 * 9);
    for (uint64_t key = 0; key < 10; key++) {
        assert_int_equal(last[key], 90 + key);
    }
}

static int64_t fold_by_remainder(void *context, const struct weir_message *message, void *key,
                                 size_t capacity)
{
    const int64_t sizes[] = {1, -1, (int64_t)capacity + 1};
    *(size_t *)context = capacity;
    *(char *)key = 'k';
    return sizes[traffic_number(message) % 3];
}

static void callback_derives_the_key_or_lets_a_message_pass(void **state)
{
    size_t capacity = 0;
    struct scene scene = start(state, FOLDING(.fold_key = fold_by_remainder, .context = &capacity));
    traffic_publish(scene.producer, NULL, 0, 7);
    traffic_expect(scene.consumer, 0, 3);
    traffic_expect(scene.consumer, 4, 2);
    traffic_expect_none(scene.consumer);
    weir_consumer_close_windows(scene.consumer);
    assert_null(expect_summary(scene.consumer, 6, 2).key);
    assert_int_equal(capacity, 256);
}

static void same_key_in_two_partitions_folds_apart(void **state)
{
    struct fixture *fixture = fixture_start(state, 0, TOPIC(.partitions = 2));
    struct weir_producer *producer = fixture_producer(fixture, "alarms");
    struct weir_consumer *consumer =
        fixture_consumer(fixture, "alarms", FOLDING(.name = "folding"));
    uint64_t last[2] = {0};
    for (uint32_t i = 0; i < 10; i++) {
        traffic_publish(producer,
                        ENVELOPE(.key = "k", .key_size = 1, .flags = WEIR_ENVELOPE_PARTITION,
                                 .partition = i % 2),
                        i, 1);
    }
    fixture_store(fixture);
    assert_int_equal(read_keys(consumer, last, 2), 2);
    weir_consumer_close_windows(consumer);
    assert_int_equal(read_keys(consumer, last, 2), 8);
    assert_int_equal(last[0] + last[1], 8 + 9);
}

static void seek_forgets_the_repeats(void **state)
{
    struct scene scene = start(state, FOLDING(.name = "folding"));
    traffic_publish(scene.producer, KEYED("door"), 0, 5);
    traffic_expect(scene.consumer, 0, 1);
    traffic_expect_none(scene.consumer);
    assert_ok(weir_consumer_seek(scene.consumer, "alarms", 0, WEIR_SEEK_OFFSET, 4, &why));
    assert_int_equal(traffic_stats(scene.consumer).held, 0);
    traffic_expect(scene.consumer, 4, 1);
    weir_consumer_close_windows(scene.consumer);
    traffic_expect_none(scene.consumer);
}

static void windows_close_early_when_the_log_needs_the_space(void **state)
{
    struct fixture *fixture =
        fixture_start(state, WEIR_OPEN_THREADLESS, TOPIC(.max_bytes = 256 * KIB));
    struct weir_producer *producer = fixture_producer(fixture, "alarms");
    struct weir_consumer *consumer =
        fixture_consumer(fixture, "alarms", FOLDING(.name = "folding"));
    uint64_t last = 0;
    uint64_t total = 0;
    for (uint64_t i = 0, refusals = 0; i < 10000;) {
        if (traffic_send(producer, KEYED("door"), i, TRAFFIC_VALUE_BYTES, 0) == WEIR_OK) {
            refusals = 0;
            i++;
        } else {
            assert_true(++refusals < 10);
            total += read_keys(consumer, &last, 1);
            traffic_commit(consumer);
            fixture_step(fixture);
        }
    }
    total += read_keys(consumer, &last, 1);
    assert_int_equal(total + traffic_stats(consumer).held, 10000);
    assert_true(traffic_stats(consumer).delivered < 200);
}

static void summary_keeps_its_copy_after_the_log_has_dropped_the_message(void **state)
{
    struct fixture *fixture =
        fixture_start(state, 0, TOPIC(.when_full = WEIR_FULL_DROP_OLDEST, .max_bytes = 128 * KIB));
    struct weir_producer *producer = fixture_producer(fixture, "alarms");
    struct weir_consumer *consumer =
        fixture_consumer(fixture, "alarms", CONSUMER(.fold_window_ns = SEAM_HOUR));
    traffic_publish(producer, KEYED("door"), 0, 4);
    fixture_store(fixture);
    traffic_expect(consumer, 0, 1);
    traffic_expect_none(consumer);
    assert_ok(weir_consumer_stop_at(consumer, "alarms", 0, 0, &why));
    traffic_publish(producer, NULL, 4, 3000);
    weir_consumer_close_windows(consumer);
    expect_summary(consumer, 3, 3);
}

static void hundred_thousand_live_keys_stay_within_the_stated_memory(void **state)
{
    enum {
        KEYS = 100000,
        MESSAGE_BYTES = 64
    };
    struct scene scene = start(state, NULL);
    uint64_t *last = check_allocate(KEYS, sizeof *last);
    publish_keys(scene.producer, KEYS, 3 * KEYS);
    fixture_store(scene.fixture);
    uint64_t before = seam_count(SEAM_ALLOCATED_BYTES);
    struct weir_consumer *consumer = fixture_consumer(
        scene.fixture, "alarms", FOLDING(.fold_keys = KEYS, .fold_message_bytes = MESSAGE_BYTES));
    assert_int_equal(read_keys(consumer, last, KEYS), KEYS);
    assert_int_equal(traffic_stats(consumer).held, 2 * KEYS);
    traffic_commit(consumer);
    weir_consumer_close_windows(consumer);
    assert_int_equal(read_keys(consumer, last, KEYS), 2 * KEYS);
    for (uint64_t key = 0; key < KEYS; key++) {
        assert_int_equal(last[key], 2 * KEYS + key);
    }
    free(last);
    uint64_t taken = seam_count(SEAM_ALLOCATED_BYTES) - before;
    print_message("%u keys took %u bytes\n", KEYS, (unsigned)taken);
    assert_in_range(taken, KEYS, KEYS * (MESSAGE_BYTES + 220));
}

static void catch_up_gives_the_latest_state_and_then_goes_live(void **state)
{
    struct scene scene = start(state, CONSUMER(.group = "g", .catch_up_messages = 100));
    uint64_t last[20] = {0};
    publish_keys(scene.producer, 20, 20000);
    fixture_store(scene.fixture);
    assert_int_equal(read_keys(scene.consumer, last, 20), 20000);
    assert_int_equal(traffic_stats(scene.consumer).delivered, 20);
    for (uint64_t key = 0; key < 20; key++) {
        assert_int_equal(last[key], 19980 + key);
    }
    traffic_commit(scene.consumer);
    assert_int_equal(committed(&scene), 20000);
    traffic_publish(scene.producer, KEYED("door"), 0, 99);
    traffic_expect(scene.consumer, 0, 99);
}

static void catch_up_with_more_keys_than_the_table_holds_loses_nothing(void **state)
{
    struct scene scene = start(state, CONSUMER(.catch_up_messages = 100, .fold_keys = 8));
    uint64_t last[20] = {0};
    publish_keys(scene.producer, 20, 2000);
    fixture_store(scene.fixture);
    assert_int_equal(read_keys(scene.consumer, last, 20), 2000);
    for (uint64_t key = 0; key < 20; key++) {
        assert_int_equal(last[key], 1980 + key);
    }
}

static void catch_up_ends_at_a_bound(void **state)
{
    struct scene scene = start(state, CONSUMER(.catch_up_messages = 100));
    uint64_t last[20] = {0};
    publish_keys(scene.producer, 20, 2000);
    fixture_store(scene.fixture);
    assert_ok(weir_consumer_stop_at(scene.consumer, "alarms", 0, 1000, &why));
    assert_int_equal(read_keys(scene.consumer, last, 20), 1000);
}

static void repeats_of_a_partition_that_moves_are_reported_once(void **state)
{
    struct fixture *fixture = fixture_start(state, WEIR_OPEN_THREADLESS, TOPIC(.partitions = 2));
    struct weir_consumer *members[2] = {fixture_consumer(fixture, "alarms", FOLDING(.name = "a"))};
    uint64_t last[10] = {0};
    publish_keys(fixture_producer(fixture, "alarms"), 10, 100);
    uint64_t total = read_keys(members[0], last, 10);
    traffic_commit(members[0]);
    members[1] = fixture_consumer(fixture, "alarms", FOLDING(.name = "b"));
    for (size_t turn = 0; turn < 20; turn++) {
        struct weir_message message;
        if (turn == 10 || turn == 11) {
            weir_consumer_close_windows(members[turn % 2]);
        }
        while (assert_ok(traffic_poll(members[turn % 2], &message, 1, 0)) == 1) {
            total += message.count;
            traffic_commit(members[turn % 2]);
        }
    }
    assert_int_equal(traffic_stats(members[1]).partitions, 1);
    assert_int_equal(total, 100);
}

/* A producer that waits asks for room once, and then sleeps until a commit. */
static void backlog_that_is_folded_after_the_topic_filled_is_reported(void **state)
{
    struct fixture *fixture =
        fixture_start(state, WEIR_OPEN_THREADLESS, TOPIC(.max_bytes = 256 * KIB));
    struct weir_producer *producer = fixture_producer(fixture, "alarms");
    struct weir_consumer *consumer =
        fixture_consumer(fixture, "alarms", FOLDING(.name = "folding"));
    uint64_t count = 1;
    traffic_publish(producer, KEYED("door"), 0, 1);
    traffic_expect(consumer, 0, 1);
    traffic_commit(consumer);
    while (traffic_send(producer, KEYED("door"), count, TRAFFIC_VALUE_BYTES, 0) == WEIR_OK) {
        count++;
    }
    assert_int_equal(read_keys(consumer, &(uint64_t){0}, 1), count - 1);
}

static void commit_through_a_gap_keeps_the_summaries_after_it(void **state)
{
    struct fixture *fixture = fixture_start(
        state, WEIR_OPEN_THREADLESS,
        TOPIC(.when_full = WEIR_FULL_DROP_OLDEST, .priority = 1, .max_bytes = 128 * KIB));
    const char *const topics[] = {"alarms", "routine"};
    struct scene scene = {fixture, fixture_producer(fixture, "alarms"), NULL};
    struct weir_message batch[4];
    fixture_topic(fixture, "routine", NULL);
    assert_ok(weir_consumer_open(fixture->bus, topics, 2, FOLDING(.name = "folding"),
                                 &scene.consumer, &why));
    traffic_publish(scene.producer, KEYED("door"), 0, 4);
    traffic_expect(scene.consumer, 0, 1);
    traffic_expect_none(scene.consumer);
    traffic_publish(scene.producer, NULL, 4, 3000);
    weir_consumer_close_windows(scene.consumer);
    assert_int_equal(traffic_poll(scene.consumer, batch, 4, 0), 2);
    assert_int_equal(batch[0].kind, WEIR_KIND_GAP);
    assert_ok(weir_consumer_commit_through(scene.consumer, &batch[0], &why));
    assert_int_equal(committed(&scene), 1);
    assert_ok(weir_consumer_commit_through(scene.consumer, &batch[1], &why));
    assert_int_equal(committed(&scene), batch[0].next_offset);
}

static void commit_through_a_summary_stops_before_the_message_after_it(void **state)
{
    struct scene scene = start(state, FOLDING(.name = "folding"));
    struct weir_message batch[4];
    for (uint64_t i = 0; i < 5; i++) {
        traffic_publish(scene.producer,
                        ENVELOPE(.key = i % 2 == 0 ? "door" : "lock", .key_size = 4,
                                 .timestamp_ns = i < 4 ? 1 : 2 * SEAM_HOUR),
                        i, 1);
    }
    traffic_expect(scene.consumer, 0, 2);
    expect_summary(scene.consumer, 2, 1);
    weir_consumer_close_windows(scene.consumer);
    assert_int_equal(traffic_poll(scene.consumer, batch, 4, 0), 2);
    assert_ok(weir_consumer_commit_through(scene.consumer, &batch[0], &why));
    assert_int_equal(committed(&scene), batch[1].offset);
}

/* The tens of a message's number. */
static int32_t rank_of(void *context, const struct weir_message *message)
{
    (void)context;
    return (int32_t)(traffic_number(message) / 10);
}

static void publish_numbers(struct weir_producer *producer, const uint64_t *numbers, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        traffic_publish(producer, KEYED("door"), numbers[i], 1);
    }
}

static void message_that_outranks_its_window_comes_at_once(void **state)
{
    static const uint64_t numbers[] = {10, 11, 12, 20, 21, 0};
    struct scene scene = start(state, FOLDING(.fold_rank = rank_of));
    publish_numbers(scene.producer, numbers, COUNT_OF(numbers));
    traffic_expect(scene.consumer, 10, 1);
    expect_summary(scene.consumer, 12, 2);
    traffic_expect(scene.consumer, 20, 1);
    traffic_expect_none(scene.consumer);
    seam_pass(SEAM_HOUR);
    expect_summary(scene.consumer, 0, 2);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        SEAM_TEST(first_comes_at_once_and_repeats_as_one_summary),
        SEAM_TEST(timestamps_close_a_window_without_the_clock),
        SEAM_TEST(extreme_timestamps_and_windows_lose_nothing),
        SEAM_TEST(closing_window_ends_a_sleep_and_signals_the_descriptor),
        SEAM_TEST(commit_never_passes_an_unreported_repeat),
        SEAM_TEST(commit_through_a_summary_keeps_the_rest_of_its_batch),
        SEAM_TEST(keyless_messages_pass_and_a_large_one_ends_its_window),
        SEAM_TEST(full_table_passes_messages_through),
        SEAM_TEST(callback_derives_the_key_or_lets_a_message_pass),
        SEAM_TEST(same_key_in_two_partitions_folds_apart),
        SEAM_TEST(message_that_outranks_its_window_comes_at_once),
        SEAM_TEST(seek_forgets_the_repeats),
        SEAM_TEST(windows_close_early_when_the_log_needs_the_space),
        SEAM_TEST(summary_keeps_its_copy_after_the_log_has_dropped_the_message),
        SEAM_TEST(hundred_thousand_live_keys_stay_within_the_stated_memory),
        SEAM_TEST(catch_up_gives_the_latest_state_and_then_goes_live),
        SEAM_TEST(catch_up_with_more_keys_than_the_table_holds_loses_nothing),
        SEAM_TEST(catch_up_ends_at_a_bound),
        SEAM_TEST(repeats_of_a_partition_that_moves_are_reported_once),
        SEAM_TEST(backlog_that_is_folded_after_the_topic_filled_is_reported),
        SEAM_TEST(commit_through_a_gap_keeps_the_summaries_after_it),
        SEAM_TEST(commit_through_a_summary_stops_before_the_message_after_it),
    };
    check_select(argc, argv);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
