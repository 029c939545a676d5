/* Receipts, and the descriptor that tells of them. */
#include <errno.h>

#include "fixture.h"
#include "process.h"
#include "seam.h"
#include "traffic.h"

static struct fixture *start(void **state, uint32_t flags, const struct weir_topic_options *topic)
{
    struct fixture *fixture = *state;
    fixture->options.sync_interval_ns = -1;
    fixture->options.linger_ns = SEAM_HOUR;
    return fixture_start(state, flags, topic);
}

static struct weir_receipt take(struct weir_producer *producer, uint32_t flags)
{
    struct weir_receipt receipt = {.size = sizeof receipt};
    assert_ok(weir_producer_receipt(producer, flags, &receipt, &why));
    return receipt;
}

static void expect(struct weir_receipt receipt, uint64_t accepted, uint64_t stored,
                   uint64_t durable)
{
    assert_int_equal(receipt.accepted, accepted);
    assert_int_equal(receipt.stored, stored);
    assert_int_equal(receipt.durable, durable);
}

static void receipt_and_descriptor_follow_each_level(void **state)
{
    struct fixture *fixture = start(state, WEIR_OPEN_THREADLESS, TOPIC(.partitions = 3));
    struct weir_producer *producer = fixture_producer(fixture, "alarms");
    const int fd = assert_ok(weir_producer_fd(producer, &why));
    expect(take(producer, 0), 0, 0, 0);
    traffic_publish_ids(producer, 0, 20);
    expect(take(producer, 0), 20, 0, 0);
    assert_false(process_is_readable(fd, 0));
    fixture_store(fixture);
    assert_true(process_is_readable(fd, 0));
    expect(take(producer, WEIR_RECEIPT_SYNC), 20, 20, 0);
    assert_false(process_is_readable(fd, 0));
    fixture_step(fixture);
    assert_true(process_is_readable(fd, 0));
    expect(take(producer, 0), 20, 20, 20);
    traffic_publish_ids(fixture_producer(fixture, "alarms"), 0, 20);
    assert_ok(weir_bus_flush(fixture->bus, WEIR_LEVEL_DURABLE, PATIENCE_NS, &why));
    assert_false(process_is_readable(fd, 0));
}

static void receipt_counts_exactly_what_a_held_sync_covers(void **state)
{
    struct fixture *fixture = start(state, 0, NULL);
    struct weir_producer *producer = fixture_producer(fixture, "alarms");
    for (uint64_t first = 0; first < 12; first += 4) {
        const uint64_t held = seam_count(SEAM_SYNCS_HELD);
        seam_hold_syncs(".seg");
        traffic_publish(producer, NULL, first, 1);
        (void)take(producer, WEIR_RECEIPT_SYNC);
        assert_eventually(seam_count(SEAM_SYNCS_HELD) > held);
        for (uint64_t number = first + 1; number < first + 4; number++) {
            traffic_publish(producer, NULL, number, 1);
            fixture_store(fixture);
        }
        expect(take(producer, 0), first + 4, first + 4, first);
        seam_mend();
        assert_eventually(take(producer, 0).durable > first);
        expect(take(producer, 0), first + 4, first + 4, first + 1);
        assert_ok(weir_producer_flush(producer, WEIR_LEVEL_DURABLE, PATIENCE_NS, &why));
    }
}

static void event_loop_misses_no_wake_up_and_is_never_told_too_much(void **state)
{
    seam_jitter();
    struct fixture *fixture = start(state, 0, TOPIC(.partitions = 3, .segment_bytes = 32 * KIB));
    struct weir_producer *producer = fixture_producer(fixture, "alarms");
    const int fd = assert_ok(weir_producer_fd(producer, &why));
    struct dice dice = dice_stream(0);
    const uint64_t total = 3 * (uint64_t)quick_or_long(1000, 100000);
    for (uint64_t sent = 0, durable = 0; durable < total;) {
        for (uint32_t left = 1 + dice_below(&dice, 20); left > 0 && sent < total; left--, sent++) {
            traffic_publish(producer, TO_PARTITION((uint32_t)(sent % 3)), sent, 1);
        }
        const struct weir_receipt receipt = take(producer, WEIR_RECEIPT_SYNC);
        assert_in_range(receipt.durable, durable, sent);
        durable = receipt.durable;
        for (uint32_t partition = 0; partition < 3; partition++) {
            assert_true(fixture_partition(fixture, "alarms", partition).durable_offset >=
                        (durable + 2 - partition) / 3);
        }
        assert_true(durable == sent || process_is_readable(fd, PATIENCE_NS));
    }
}

static void duplicate_is_durable_only_once_its_original_is(void **state)
{
    struct fixture *fixture = start(state, WEIR_OPEN_THREADLESS, TOPIC(.dedup_ids = 10));
    struct weir_producer *retrier = fixture_producer(fixture, "alarms");
    traffic_publish_ids(fixture_producer(fixture, "alarms"), 0, 3);
    fixture_store(fixture);
    traffic_publish_ids(retrier, 0, 3);
    expect(take(retrier, WEIR_RECEIPT_SYNC), 3, 3, 0);
    fixture_step(fixture);
    expect(take(retrier, 0), 3, 3, 3);
    traffic_publish_ids(retrier, 0, 3);
    expect(take(retrier, WEIR_RECEIPT_SYNC), 6, 6, 6);
}

static void flush_with_a_zero_timeout_starts_every_sync(void **state)
{
    struct fixture *fixture = start(state, WEIR_OPEN_THREADLESS, TOPIC(.partitions = 3));
    fixture_topic(fixture, "other", TOPIC(.partitions = 3));
    struct weir_producer *producers[] = {fixture_producer(fixture, "alarms"),
                                         fixture_producer(fixture, "other")};
    traffic_publish_ids(producers[0], 0, 20);
    assert_int_equal(weir_producer_flush(producers[0], WEIR_LEVEL_DURABLE, 0, &why), WEIR_E_AGAIN);
    fixture_step(fixture);
    expect(take(producers[0], 0), 20, 20, 20);
    traffic_publish_ids(producers[0], 20, 20);
    traffic_publish_ids(producers[1], 0, 20);
    assert_int_equal(weir_bus_flush(fixture->bus, WEIR_LEVEL_DURABLE, 0, &why), WEIR_E_AGAIN);
    fixture_step(fixture);
    expect(take(producers[0], 0), 40, 40, 40);
    expect(take(producers[1], 0), 20, 20, 20);
}

static void receipts_and_refusals_do_not_clear_each_others_news(void **state)
{
    struct fixture *fixture = start(state, WEIR_OPEN_THREADLESS, TOPIC(.max_bytes = 256 * KIB));
    struct weir_consumer *consumer = fixture_consumer(fixture, "alarms", CONSUMER(.group = "g"));
    struct weir_producer *producer = fixture_producer(fixture, "alarms");
    const int fd = assert_ok(weir_producer_fd(producer, &why));
    traffic_publish(producer, NULL, 0, 1);
    expect(take(producer, WEIR_RECEIPT_SYNC), 1, 1, 0);
    fixture_step(fixture);
    assert_true(traffic_send(producer, NULL, 1, 100 * KIB, 0) < 0);
    assert_true(process_is_readable(fd, 0));
    const uint64_t count = 1 + traffic_fill(producer, 1);
    assert_int_equal(traffic_send(producer, NULL, count, TRAFFIC_VALUE_BYTES, 0), WEIR_E_FULL);
    (void)take(producer, 0);
    expect(take(producer, 0), count, count, count);
    assert_false(process_is_readable(fd, 0));
    assert_int_equal(traffic_send(producer, NULL, count, TRAFFIC_VALUE_BYTES, 0), WEIR_E_FULL);
    traffic_expect(consumer, 0, count);
    traffic_commit(consumer);
    fixture_step(fixture);
    (void)take(producer, 0);
    assert_true(process_is_readable(fd, 0));
}

/* One message is stored, and a fault meets the sync that is asked for. */
static void expect_failure(struct fixture *fixture, uint32_t kinds, const char *path, int number)
{
    struct weir_producer *producer = fixture_producer(fixture, "alarms");
    struct weir_receipt receipt = {.size = sizeof receipt};
    const int fd = assert_ok(weir_producer_fd(producer, &why));
    traffic_publish(producer, NULL, 0, 1);
    expect(take(producer, WEIR_RECEIPT_SYNC), 1, 1, 0);
    seam_break(kinds, path, number);
    for (int64_t wait_ns = 0, steps = 0; wait_ns == 0 && steps < 100; steps++) {
        (void)weir_bus_step(fixture->bus, &wait_ns, &why);
    }
    assert_true(process_is_readable(fd, 0));
    assert_true(weir_producer_receipt(producer, 0, &receipt, &why) < 0);
    expect(receipt, 1, 1, 0);
    seam_mend();
    (void)weir_bus_close(fixture->bus, &why);
    fixture->bus = NULL;
}

static void receipt_reports_a_failed_sync(void **state)
{
    expect_failure(start(state, WEIR_OPEN_THREADLESS, NULL), CALL_SYNC_FILE, ".seg", EIO);
}

static void receipt_reports_a_sync_that_lacks_a_descriptor(void **state)
{
    expect_failure(start(state, WEIR_OPEN_THREADLESS, NULL), CALL_OPEN, NULL, EMFILE);
}

static void receipt_reports_a_failed_checkpoint_that_it_waits_for(void **state)
{
    struct fixture *fixture =
        start(state, WEIR_OPEN_THREADLESS,
              TOPIC(.when_full = WEIR_FULL_DROP_OLDEST, .max_bytes = 256 * KIB));
    /* Segments that are reused unsynced hold the durable offset back until a checkpoint. */
    traffic_publish(fixture_producer(fixture, "alarms"), NULL, 0, 3000);
    expect_failure(fixture, CALL_WRITE, "/offsets.", ENOSPC);
}

static void receipt_refuses_misuse_and_a_deleted_topic(void **state)
{
    struct fixture *fixture = start(state, WEIR_OPEN_THREADLESS, NULL);
    struct weir_producer *producer = fixture_producer(fixture, "alarms");
    struct weir_receipt receipt = {0};
    const int fd = assert_ok(weir_producer_fd(producer, &why));
    assert_refused(weir_producer_receipt(producer, 0, &receipt, &why), WEIR_E_INVALID, "size");
    receipt.size = sizeof receipt;
    assert_refused(weir_producer_receipt(NULL, 0, &receipt, &why), WEIR_E_INVALID, "NULL");
    assert_refused(weir_producer_receipt(producer, 0, NULL, &why), WEIR_E_INVALID, "NULL");
    assert_refused(weir_producer_receipt(producer, 2, &receipt, &why), WEIR_E_INVALID, "flags");
    traffic_publish(producer, NULL, 0, 1);
    expect(take(producer, 0), 1, 0, 0);
    assert_ok(weir_topic_delete(fixture->balancer, "alarms", &why));
    assert_true(process_is_readable(fd, 0));
    assert_refused(weir_producer_receipt(producer, 0, &receipt, &why), WEIR_E_NOT_FOUND, "deleted");
    assert_int_equal(receipt.durable, 0);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        SEAM_TEST(receipt_and_descriptor_follow_each_level),
        SEAM_TEST(receipt_counts_exactly_what_a_held_sync_covers),
        SEAM_TEST(event_loop_misses_no_wake_up_and_is_never_told_too_much),
        SEAM_TEST(duplicate_is_durable_only_once_its_original_is),
        SEAM_TEST(flush_with_a_zero_timeout_starts_every_sync),
        SEAM_TEST(receipts_and_refusals_do_not_clear_each_others_news),
        SEAM_TEST(receipt_reports_a_failed_sync),
        SEAM_TEST(receipt_reports_a_sync_that_lacks_a_descriptor),
        SEAM_TEST(receipt_reports_a_failed_checkpoint_that_it_waits_for),
        SEAM_TEST(receipt_refuses_misuse_and_a_deleted_topic),
    };
    check_select(argc, argv);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
