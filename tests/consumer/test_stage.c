/* Commits that follow producers, and sinks that keep their own offsets. */
#include <errno.h>

#include "fixture.h"
#include "process.h"
#include "seam.h"
#include "traffic.h"

struct stage {
    struct fixture *fixture;
    struct weir_consumer *consumer;
    struct weir_producer *producer;
};

/* It reads "alarms", which has 20 durable messages of one key, and writes "out". */
static struct stage start(void **state, uint32_t flags, int64_t fold_window_ns)
{
    struct fixture *fixture = *state;
    fixture->options.sync_interval_ns = -1;
    fixture_start(state, flags, NULL);
    fixture_topic(fixture, "out", TOPIC(.partitions = 2, .dedup_ids = 100));
    traffic_publish(fixture_producer(fixture, "alarms"), KEYED("door"), 0, 20);
    assert_ok(weir_bus_flush(fixture->bus, WEIR_LEVEL_DURABLE, PATIENCE_NS, &why));
    const struct weir_consumer_options *options =
        CONSUMER(.group = "g", .flags = WEIR_CONSUMER_DURABLE, .fold_window_ns = fold_window_ns);
    return (struct stage){fixture, fixture_consumer(fixture, "alarms", options),
                          fixture_producer(fixture, "out")};
}

static int commit(const struct stage *stage)
{
    return weir_consumer_commit_after(stage->consumer, &stage->producer, 1, &why);
}

static void carry(const struct stage *stage, uint64_t first, uint64_t count)
{
    traffic_expect(stage->consumer, first, count);
    traffic_publish_ids(stage->producer, first, count);
    assert_ok(commit(stage));
}

static uint64_t committed(const struct stage *stage)
{
    return fixture_cursor(stage->fixture, "g", "alarms", 0).committed_offset;
}

static void commit_waits_for_held_syncs_and_then_wakes_the_descriptor(void **state)
{
    const struct stage stage = start(state, 0, 0);
    const int fd = assert_ok(weir_consumer_fd(stage.consumer, &why));
    seam_hold_syncs(".seg");
    for (uint64_t first = 0; first < 20; first += 5) {
        carry(&stage, first, 5);
    }
    traffic_expect_none(stage.consumer);
    assert_int_equal(committed(&stage), 0);
    seam_mend();
    while (committed(&stage) < 20) {
        assert_true(process_is_readable(fd, PATIENCE_NS));
        traffic_expect_none(stage.consumer);
    }
}

/* Outputs that no commit awaits are on their way when the first one is made. */
static void commit_behind_outputs_of_an_empty_one_counts(void **state)
{
    const struct stage stage = start(state, WEIR_OPEN_THREADLESS, 0);
    carry(&stage, 0, 5);
    fixture_step(stage.fixture);
    traffic_publish_ids(stage.producer, 50, 5);
    assert_ok(commit(&stage));
    assert_int_equal(committed(&stage), 5);
    carry(&stage, 5, 15);
    fixture_step(stage.fixture);
    traffic_expect_none(stage.consumer);
    assert_int_equal(committed(&stage), 20);
}

static void commit_covers_only_what_was_delivered_before_it(void **state)
{
    const struct stage stage = start(state, WEIR_OPEN_THREADLESS, 0);
    carry(&stage, 0, 5);
    traffic_expect(stage.consumer, 5, 5);
    assert_int_equal(committed(&stage), 0);
    fixture_step(stage.fixture);
    traffic_expect(stage.consumer, 10, 1);
    assert_int_equal(committed(&stage), 5);
    assert_ok(commit(&stage));
    assert_int_equal(committed(&stage), 11);
}

static void commit_waits_for_every_producer_even_if_closed(void **state)
{
    const struct stage stage = start(state, WEIR_OPEN_THREADLESS, 0);
    fixture_topic(stage.fixture, "audit", NULL);
    struct weir_producer *producers[] = {stage.producer, fixture_producer(stage.fixture, "audit"),
                                         fixture_producer(stage.fixture, "out")};
    for (uint64_t busy = 0; busy < COUNT_OF(producers); busy++) {
        traffic_expect(stage.consumer, 2 * busy, 1);
        traffic_publish_ids(producers[busy], busy, 1);
        assert_ok(weir_consumer_commit_after(stage.consumer, producers, 3, &why));
        assert_ok(weir_producer_close(producers[busy], &why));
        assert_int_equal(committed(&stage), busy == 0 ? 0 : 2 * busy - 1);
        producers[busy] = fixture_producer(stage.fixture, "out");
        fixture_step(stage.fixture);
        traffic_expect(stage.consumer, 2 * busy + 1, 1);
        assert_int_equal(committed(&stage), 2 * busy + 1);
    }
}

static void commit_of_duplicates_waits_for_their_originals(void **state)
{
    const struct stage stage = start(state, WEIR_OPEN_THREADLESS, 0);
    traffic_publish_ids(fixture_producer(stage.fixture, "out"), 0, 20);
    fixture_store(stage.fixture);
    carry(&stage, 0, 20);
    assert_int_equal(committed(&stage), 0);
    fixture_step(stage.fixture);
    traffic_expect_none(stage.consumer);
    assert_int_equal(committed(&stage), 20);
}

static void closing_the_consumer_or_the_bus_completes_both_commits(void **state)
{
    for (uint32_t way = 0; way < 4; way++) {
        const struct stage stage = start(state, way < 2 ? WEIR_OPEN_THREADLESS : 0, 0);
        seam_hold_syncs(way < 2 ? "/nothing" : ".seg");
        carry(&stage, 0, 5);
        carry(&stage, 5, 5);
        seam_mend();
        if (way % 2 == 0) {
            assert_ok(weir_consumer_close(stage.consumer, &why));
        } else {
            fixture_reopen(stage.fixture);
        }
        assert_int_equal(committed(&stage), 10);
        fixture_wipe(stage.fixture);
    }
}

static void yielding_completes_the_commit_first(void **state)
{
    struct stage stage = start(state, WEIR_OPEN_THREADLESS, 0);
    fixture_topic(stage.fixture, "in", TOPIC(.partitions = 2));
    struct weir_producer *source = fixture_producer(stage.fixture, "in");
    traffic_publish(source, TO_PARTITION(0), 0, 1);
    traffic_publish(source, TO_PARTITION(1), 0, 1);
    stage.consumer = fixture_consumer(stage.fixture, "in", CONSUMER(.group = "h"));
    traffic_expect(stage.consumer, 0, 1);
    carry(&stage, 0, 1);
    struct weir_consumer *joiner = fixture_consumer(stage.fixture, "in", CONSUMER(.group = "h"));
    traffic_expect_none(stage.consumer);
    traffic_expect_none(joiner);
    assert_int_equal(traffic_stats(joiner).partitions, 1);
}

static void commit_never_counts_if_its_outputs_fail_to_sync(void **state)
{
    const struct stage stage = start(state, WEIR_OPEN_THREADLESS, 0);
    carry(&stage, 0, 5);
    seam_break(CALL_SYNC_FILE, ".seg", EIO);
    assert_true(weir_producer_flush(stage.producer, WEIR_LEVEL_DURABLE, PATIENCE_NS, &why) < 0);
    assert_true(commit(&stage) < 0);
    assert_ok(weir_consumer_close(stage.consumer, &why));
    seam_mend();
    (void)weir_bus_close(stage.fixture->bus, &why);
    fixture_open(stage.fixture);
    assert_int_equal(committed(&stage), 0);
}

static void seek_drops_the_commits_under_way(void **state)
{
    const struct stage stage = start(state, WEIR_OPEN_THREADLESS, 0);
    carry(&stage, 0, 5);
    carry(&stage, 5, 5);
    assert_ok(weir_consumer_seek(stage.consumer, NULL, 0, WEIR_SEEK_OFFSET, 2, &why));
    fixture_step(stage.fixture);
    traffic_expect(stage.consumer, 2, 1);
    assert_int_equal(committed(&stage), 0);
    assert_ok(commit(&stage));
    assert_int_equal(committed(&stage), 3);
}

static void commit_does_not_pass_repeats_whose_summary_came_later(void **state)
{
    const struct stage stage = start(state, WEIR_OPEN_THREADLESS, SEAM_HOUR);
    traffic_expect(stage.consumer, 0, 1);
    traffic_expect_none(stage.consumer);
    traffic_publish_ids(stage.producer, 0, 1);
    assert_ok(commit(&stage));
    weir_consumer_close_windows(stage.consumer);
    assert_int_equal(traffic_next(stage.consumer).count, 19);
    fixture_step(stage.fixture);
    traffic_expect_none(stage.consumer);
    assert_int_equal(committed(&stage), 1);
    assert_ok(commit(&stage));
    assert_int_equal(committed(&stage), 20);
}

static void deleted_output_topic_holds_no_commit_back(void **state)
{
    const struct stage stage = start(state, WEIR_OPEN_THREADLESS, 0);
    carry(&stage, 0, 20);
    assert_ok(weir_topic_delete(stage.fixture->balancer, "out", &why));
    traffic_expect_none(stage.consumer);
    assert_int_equal(committed(&stage), 20);
}

static void any_allocation_may_fail_in_a_commit(void **state)
{
    bool was_reached = true;
    for (uint64_t nth = 1; was_reached; nth++) {
        const struct stage stage = start(state, WEIR_OPEN_THREADLESS, 0);
        traffic_expect(stage.consumer, 0, 20);
        traffic_publish_ids(stage.producer, 0, 20);
        seam_fail((struct seam_fault){.filter = {CALL_ALLOCATE, NULL}, .nth = nth});
        (void)commit(&stage);
        was_reached = seam_matched_calls() >= nth;
        seam_mend();
        assert_int_equal(committed(&stage), 0);
        assert_ok(commit(&stage));
        fixture_reopen(stage.fixture);
        assert_int_equal(committed(&stage), 20);
        assert_int_equal(fixture_topic_info(stage.fixture, "out").messages, 20);
        fixture_wipe(stage.fixture);
    }
}

static void commit_needs_a_group_and_a_producer(void **state)
{
    struct stage stage = start(state, WEIR_OPEN_THREADLESS, 0);
    assert_refused(weir_consumer_commit_after(stage.consumer, NULL, 1, &why), WEIR_E_INVALID,
                   "producer");
    assert_refused(weir_consumer_commit_after(stage.consumer, &stage.producer, 0, &why),
                   WEIR_E_INVALID, "producer");
    stage.producer = NULL;
    assert_refused(commit(&stage), WEIR_E_INVALID, "NULL");
    stage.consumer = fixture_consumer(stage.fixture, "alarms", NULL);
    assert_refused(commit(&stage), WEIR_E_INVALID, "group");
}

static void restore_offsets(void *context, struct weir_consumer *consumer, uint32_t change,
                            const char *topic, uint32_t partition)
{
    const int expected = change == WEIR_CHANGE_GAINED ? WEIR_OK : WEIR_E_INVALID;
    struct weir_message message;
    assert_int_equal(weir_consumer_seek(consumer, topic, partition, WEIR_SEEK_OFFSET, 7, &why),
                     expected);
    assert_int_equal(weir_consumer_stop_at(consumer, topic, partition, 9, &why), expected);
    assert_int_equal(traffic_poll(consumer, &message, 1, 0), WEIR_E_INVALID);
    ++*(int *)context;
}

static void callback_may_seek_only_when_it_gains(void **state)
{
    const struct stage stage = start(state, WEIR_OPEN_THREADLESS, 0);
    int calls = 0;
    struct weir_consumer *sink = fixture_consumer(
        stage.fixture, "alarms",
        CONSUMER(.group = "sink", .on_assignment = restore_offsets, .context = &calls));
    traffic_expect(sink, 7, 2);
    traffic_expect_none(sink);
    assert_ok(weir_consumer_close(sink, &why));
    assert_int_equal(calls, 2);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        SEAM_TEST(commit_waits_for_held_syncs_and_then_wakes_the_descriptor),
        SEAM_TEST(commit_behind_outputs_of_an_empty_one_counts),
        SEAM_TEST(commit_covers_only_what_was_delivered_before_it),
        SEAM_TEST(commit_waits_for_every_producer_even_if_closed),
        SEAM_TEST(commit_of_duplicates_waits_for_their_originals),
        SEAM_TEST(closing_the_consumer_or_the_bus_completes_both_commits),
        SEAM_TEST(yielding_completes_the_commit_first),
        SEAM_TEST(commit_never_counts_if_its_outputs_fail_to_sync),
        SEAM_TEST(seek_drops_the_commits_under_way),
        SEAM_TEST(commit_does_not_pass_repeats_whose_summary_came_later),
        SEAM_TEST(deleted_output_topic_holds_no_commit_back),
        SEAM_TEST(any_allocation_may_fail_in_a_commit),
        SEAM_TEST(commit_needs_a_group_and_a_producer),
        SEAM_TEST(callback_may_seek_only_when_it_gains),
    };
    check_select(argc, argv);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
