/* What recovery makes of a killed owner's rings and cursors, when they are lost or do not fit. */
#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "fixture.h"
#include "process.h"
#include "seam.h"
#include "traffic.h"

#define STORED 100U
#define ACCEPTED 200U

static const char *const alarms = "alarms";
static struct path rings;

static struct fixture *keep_rings_outside(void **state)
{
    struct fixture *fixture = *state;
    rings = scratch_join(fixture->root.text, "shm");
    fixture->options.ring_directory = rings.text;
    return fixture;
}

/* The child ends without closing the bus. */
static void run_and_kill(void (*run)(void *), struct fixture *fixture)
{
    assert_int_equal(process_wait(process_fork(run, fixture)), 0);
}

static void leave_messages_in_a_ring(void *context)
{
    struct fixture *fixture = fixture_start(&context, WEIR_OPEN_THREADLESS, NULL);
    fixture_topic(fixture, "calm", NULL);
    assert_ok(weir_producer_close(fixture_producer(fixture, "calm"), &why));
    /* No checkpoint lists the second ring. */
    assert_ok(weir_producer_close(fixture_producer(fixture, alarms), &why));
    struct weir_producer *producer = fixture_producer(fixture, alarms);
    traffic_publish(producer, NULL, 0, STORED);
    fixture_store(fixture);
    traffic_publish(producer, NULL, STORED, ACCEPTED - STORED);
}

static void expect_gap_for_the_ring(struct fixture *fixture)
{
    fixture_open(fixture);
    assert_non_null(strstr(fixture->findings, ".ring is missing"));
    struct weir_consumer *consumer = fixture_consumer(fixture, alarms, NULL);
    traffic_expect(consumer, 0, STORED);
    traffic_expect_gap(consumer, WEIR_GAP_UNCLEAN);
    traffic_expect_none(consumer);
    traffic_expect_none(fixture_consumer(fixture, "calm", NULL));
}

static void expect_everything(struct fixture *fixture)
{
    fixture_open(fixture);
    assert_null(strstr(fixture->findings, "lost"));
    struct weir_consumer *consumer = fixture_consumer(fixture, alarms, NULL);
    traffic_expect(consumer, 0, ACCEPTED);
    traffic_expect_none(consumer);
}

static void lost_ring_directory_is_a_finding_and_a_gap_once(void **state)
{
    struct fixture *fixture = keep_rings_outside(state);
    run_and_kill(leave_messages_in_a_ring, fixture);
    scratch_remove(rings.text);
    expect_gap_for_the_ring(fixture);
    fixture_reopen(fixture);
    assert_string_equal(fixture->findings, "");
}

static void lost_ring_inside_the_store_is_a_finding_and_a_gap(void **state)
{
    struct fixture *fixture = *state;
    run_and_kill(leave_messages_in_a_ring, fixture);
    scratch_remove(scratch_find(fixture->store.text, "rings/*.ring").text);
    expect_gap_for_the_ring(fixture);
}

static void ring_directory_is_found_after_a_remount(void **state)
{
    struct fixture *fixture = keep_rings_outside(state);
    run_and_kill(leave_messages_in_a_ring, fixture);
    seam_remount();
    expect_everything(fixture);
}

static void ring_directory_is_found_after_a_rename(void **state)
{
    struct fixture *fixture = keep_rings_outside(state);
    const struct path renamed = scratch_join(fixture->root.text, "renamed");
    run_and_kill(leave_messages_in_a_ring, fixture);
    assert_int_equal(rename(fixture->store.text, renamed.text), 0);
    fixture->store = renamed;
    expect_everything(fixture);
}

static void copy_does_not_adopt_the_ring_directory_even_at_the_same_path(void **state)
{
    struct fixture *fixture = keep_rings_outside(state);
    const struct path aside = scratch_join(fixture->root.text, "aside");
    run_and_kill(leave_messages_in_a_ring, fixture);
    assert_int_equal(rename(fixture->store.text, aside.text), 0);
    /* Files are stamped by a clock that ticks every few milliseconds. */
    check_sleep(20 * WEIR_MILLISECOND);
    scratch_copy(aside.text, fixture->store.text);
    expect_gap_for_the_ring(fixture);
    fixture_close(fixture);
    fixture->store = aside;
    expect_everything(fixture);
}

static void commit_some(void *context)
{
    struct fixture *fixture = fixture_start(&context, WEIR_OPEN_THREADLESS, NULL);
    struct weir_consumer *consumer = fixture_consumer(fixture, alarms, CONSUMER(.group = "noc"));
    struct weir_producer *producer = fixture_producer(fixture, alarms);
    traffic_publish(producer, NULL, 0, STORED);
    assert_ok(weir_producer_close(producer, &why));
    traffic_expect(consumer, 0, 10);
    traffic_commit(consumer);
}

static void lost_cursors_are_a_finding_and_no_gap(void **state)
{
    struct fixture *fixture = keep_rings_outside(state);
    run_and_kill(commit_some, fixture);
    scratch_remove(rings.text);
    fixture_open(fixture);
    assert_non_null(strstr(fixture->findings, "the group \"noc\" may get messages"));
    struct weir_consumer *consumer = fixture_consumer(fixture, alarms, CONSUMER(.group = "noc"));
    traffic_expect(consumer, 0, STORED);
    traffic_expect_none(consumer);
}

/* Exits with the number of the first message that it gets. */
static void crash_on_a_message(void *context)
{
    struct fixture *fixture = context;
    fixture_open(fixture);
    const struct weir_message message = traffic_next(fixture_consumer(
        fixture, alarms, CONSUMER(.group = "noc", .dead_letter_topic = "dead", .max_attempts = 3)));
    _exit((int)traffic_number(&message));
}

static uint32_t count_crashes(struct fixture *fixture, bool loses_rings)
{
    uint32_t crashes = 0;
    fixture_start((void **)&fixture, WEIR_OPEN_THREADLESS, NULL);
    fixture_topic(fixture, "dead", NULL);
    traffic_publish(fixture_producer(fixture, alarms), NULL, 0, 2);
    fixture_close(fixture);
    while (crashes < 10 && process_wait(process_fork(crash_on_a_message, fixture)) == 0) {
        crashes++;
        if (loses_rings) {
            scratch_remove(rings.text);
        }
    }
    scratch_remove(fixture->store.text);
    return crashes;
}

static void attempts_are_counted_though_each_crash_loses_the_cursors(void **state)
{
    struct fixture *fixture = keep_rings_outside(state);
    const uint32_t crashes = count_crashes(fixture, false);
    assert_in_range(crashes, 3, 4);
    assert_int_equal(count_crashes(fixture, true), crashes);
}

/* Copies the logs, stores `late` more messages, publishes `waiting` more, and copies the rings. */
static void copy_while_open(struct fixture *fixture, uint64_t late, uint64_t waiting)
{
    const struct path copy = scratch_join(fixture->root.text, "copy");
    const struct path copied_rings = scratch_join(copy.text, "rings");
    struct weir_producer *producer = fixture_producer(fixture, alarms);
    traffic_publish(producer, TO_PARTITION(0), 0, STORED);
    fixture_store(fixture);
    scratch_copy(fixture->store.text, copy.text);
    traffic_publish(producer, TO_PARTITION(0), STORED, late);
    fixture_store(fixture);
    traffic_publish(producer, TO_PARTITION(0), STORED + late, waiting);
    scratch_remove(copied_rings.text);
    scratch_copy(scratch_join(fixture->store.text, "rings").text, copied_rings.text);
    fixture->store = copy;
    fixture_reopen(fixture);
}

static void hole_in_a_live_copy_is_a_finding_and_a_gap(void **state)
{
    for (uint64_t waiting = 0; waiting <= 10; waiting += 10) {
        struct fixture *fixture = fixture_start(state, WEIR_OPEN_THREADLESS, NULL);
        copy_while_open(fixture, 7, waiting);
        assert_non_null(strstr(fixture->findings, "lack 7 messages"));
        struct weir_consumer *consumer = fixture_consumer(fixture, alarms, NULL);
        traffic_expect(consumer, 0, STORED);
        traffic_expect_gap(consumer, WEIR_GAP_UNCLEAN);
        traffic_expect(consumer, STORED + 7, waiting);
        traffic_expect_none(consumer);
        fixture_close(fixture);
        scratch_remove(fixture->store.text);
        fixture->store = scratch_join(fixture->root.text, "second");
    }
}

static void live_copy_without_a_hole_has_no_gap(void **state)
{
    struct fixture *fixture = fixture_start(state, WEIR_OPEN_THREADLESS, NULL);
    copy_while_open(fixture, 0, ACCEPTED - STORED);
    fixture_close(fixture);
    expect_everything(fixture);
}

/* A topic of a higher priority pushes all of "alarms" out, before any of it is synced. */
static void evict_a_whole_partition(void *context)
{
    struct fixture *fixture = context;
    fixture->options.sync_interval_ns = -1;
    fixture->options.budget_bytes = 2 * MIB;
    fixture_start(&context, WEIR_OPEN_THREADLESS, TOPIC(.when_full = WEIR_FULL_DROP_OLDEST));
    fixture_topic(fixture, "critical", TOPIC(.priority = 1));
    fixture_consumer(fixture, alarms, CONSUMER(.group = "noc"));
    struct weir_producer *storm = fixture_producer(fixture, "critical");
    struct weir_producer *producer = fixture_producer(fixture, alarms);
    traffic_publish(producer, NULL, 0, STORED - 1);
    /* Only a backlog is pushed out. */
    assert_ok(traffic_send(producer, NULL, STORED - 1, 30 * KIB, 0));
    fixture_store(fixture);
    for (uint64_t number = 0; fixture_partition(fixture, alarms, 0).segments > 0; number++) {
        (void)traffic_send(storm, NULL, number, TRAFFIC_VALUE_BYTES, 0);
        assert_ok(weir_producer_flush(storm, WEIR_LEVEL_STORED, PATIENCE_NS, &why));
        assert_true(number < 100000);
    }
}

static void end_of_a_log_outlives_its_last_file(void **state)
{
    struct fixture *fixture = *state;
    run_and_kill(evict_a_whole_partition, fixture);
    fixture_open(fixture);
    assert_null(strstr(fixture->findings, "lost"));
    assert_int_equal(fixture_partition(fixture, alarms, 0).end_offset, STORED);
    const struct weir_message first =
        traffic_next(fixture_consumer(fixture, alarms, CONSUMER(.group = "noc")));
    /* The kill may have come before the evicted segment was removed. */
    assert_int_equal(first.first_offset, 0);
    assert_int_equal(first.count, first.kind == WEIR_KIND_GAP ? STORED : 1);
}

static void live_copy_whose_checkpoint_is_newer_than_its_logs_has_a_gap(void **state)
{
    ((struct fixture *)*state)->options.sync_interval_ns = -1;
    struct fixture *fixture = fixture_start(state, WEIR_OPEN_THREADLESS, NULL);
    const struct path copy = scratch_join(fixture->root.text, "copy");
    const struct path early = scratch_join(fixture->root.text, "early");
    struct weir_producer *producer = fixture_producer(fixture, alarms);
    traffic_publish(producer, NULL, 0, STORED);
    fixture_store(fixture);
    scratch_copy(scratch_join(fixture->store.text, "broker-0").text, early.text);
    traffic_publish(producer, NULL, STORED, 7);
    fixture_store(fixture);
    fixture_topic(fixture, "checkpoint", NULL);
    scratch_copy(fixture->store.text, copy.text);
    scratch_remove(scratch_join(copy.text, "broker-0").text);
    assert_int_equal(rename(early.text, scratch_join(copy.text, "broker-0").text), 0);
    fixture->store = copy;
    fixture_reopen(fixture);
    assert_non_null(strstr(fixture->findings, "lack 7 messages"));
}

static void lost_ring_that_a_close_left_is_a_gap_even_after_a_reboot(void **state)
{
    struct fixture *fixture = keep_rings_outside(state);
    const struct path broker = scratch_join(fixture->store.text, "broker-0");
    fixture_start(state, WEIR_OPEN_THREADLESS, NULL);
    traffic_publish(fixture_producer(fixture, alarms), NULL, 0, 5);
    seam_break(CALL_FALLOCATE | CALL_CREATE_DIRECTORY, broker.text, ENOSPC);
    assert_int_equal(weir_bus_close(fixture->bus, NULL), WEIR_E_NO_SPACE);
    seam_mend();
    seam_reboot();
    scratch_remove(rings.text);
    fixture_open(fixture);
    assert_non_null(strstr(fixture->findings, ".ring is missing"));
    traffic_expect_gap(fixture_consumer(fixture, alarms, NULL), WEIR_GAP_UNCLEAN);
}

static void store_aging_messages(void *context)
{
    struct fixture *fixture =
        fixture_start(&context, WEIR_OPEN_THREADLESS, TOPIC(.max_age_ns = SEAM_HOUR));
    traffic_publish(fixture_producer(fixture, alarms), NULL, 0, STORED);
    fixture_store(fixture);
}

static void kill_does_not_reset_the_age_of_messages(void **state)
{
    struct fixture *fixture = *state;
    run_and_kill(store_aging_messages, fixture);
    seam_pass(2 * SEAM_HOUR);
    fixture_open(fixture);
    assert_int_equal(
        traffic_expect_gap(fixture_consumer(fixture, alarms, NULL), WEIR_GAP_EXPIRED).count,
        STORED);
}

static void power_cut_after_a_close_without_the_broker_is_a_gap(void **state)
{
    struct fixture *fixture = *state;
    fixture_use_brokers(fixture, 1);
    run_and_kill(commit_some, fixture);
    seam_break(CALL_IO, fixture->brokers[0].text, EIO);
    fixture_open(fixture);
    fixture_close(fixture);
    seam_mend();
    seam_reboot();
    fixture_open(fixture);
    struct weir_consumer *consumer = fixture_consumer(fixture, alarms, NULL);
    traffic_expect(consumer, 0, STORED);
    traffic_expect_gap(consumer, WEIR_GAP_UNCLEAN);
}

static void open_and_end(void *context)
{
    fixture_open(context);
}

static void tail_that_is_recovered_after_a_close_is_still_at_risk(void **state)
{
    struct fixture *fixture = *state;
    fixture_use_brokers(fixture, 1);
    run_and_kill(commit_some, fixture);
    seam_break(CALL_IO, fixture->brokers[0].text, EIO);
    fixture_open(fixture);
    fixture_close(fixture);
    seam_mend();
    run_and_kill(open_and_end, fixture);
    seam_reboot();
    fixture_open(fixture);
    struct weir_consumer *consumer = fixture_consumer(fixture, alarms, NULL);
    traffic_expect(consumer, 0, STORED);
    traffic_expect_gap(consumer, WEIR_GAP_UNCLEAN);
}

static void store_behind_a_write_that_fails_late(void *context)
{
    struct fixture *fixture =
        fixture_start(&context, WEIR_OPEN_THREADLESS, TOPIC(.segment_bytes = 16 * KIB));
    struct weir_producer *producer = fixture_producer(fixture, alarms);
    traffic_publish(producer, NULL, 0, 5);
    fixture_store(fixture);
    traffic_publish(producer, NULL, 5, 2);
    seam_fail((struct seam_fault){.filter = {CALL_WRITE, ".seg"}, .nth = 1, .halves_written = 2});
    assert_int_equal(weir_bus_flush(fixture->bus, WEIR_LEVEL_STORED, 0, &why), WEIR_E_IO);
    fixture_store(fixture);
    traffic_publish(producer, NULL, 7, 100);
    assert_ok(weir_producer_close(producer, &why));
}

static void records_of_a_failed_write_do_not_fill_a_later_hole(void **state)
{
    struct fixture *fixture = *state;
    run_and_kill(store_behind_a_write_that_fails_late, fixture);
    scratch_remove(scratch_find(fixture->store.text, "broker-0/alarms.*/0/*0005-*.seg").text);
    seam_reboot();
    fixture_open(fixture);
    struct weir_consumer *consumer = fixture_consumer(fixture, alarms, NULL);
    traffic_expect(consumer, 0, 5);
    traffic_expect_gap(consumer, WEIR_GAP_UNCLEAN);
}

static void store_on_one_copy_of_two(void *context)
{
    struct fixture *fixture = fixture_start(&context, WEIR_OPEN_THREADLESS, TOPIC(.replicas = 2));
    struct weir_producer *producer = fixture_producer(fixture, alarms);
    traffic_publish(producer, NULL, 0, STORED);
    fixture_store(fixture);
    seam_break(CALL_WRITE, fixture->brokers[0].text, EIO);
    traffic_publish(producer, NULL, STORED, ACCEPTED - STORED);
    assert_ok(weir_producer_close(producer, &why));
}

static void copy_that_was_dropped_just_before_a_kill_has_a_gap(void **state)
{
    struct fixture *fixture = *state;
    fixture_use_brokers(fixture, 2);
    run_and_kill(store_on_one_copy_of_two, fixture);
    seam_break(CALL_IO, fixture->brokers[1].text, EIO);
    fixture_open(fixture);
    assert_non_null(strstr(fixture->findings, "consumers get a gap"));
    struct weir_consumer *consumer = fixture_consumer(fixture, alarms, NULL);
    traffic_expect(consumer, 0, STORED);
    traffic_expect_gap(consumer, WEIR_GAP_UNCLEAN);
}

static void copy_that_was_dropped_just_before_a_kill_is_filled_from_the_other(void **state)
{
    fixture_use_brokers(*state, 2);
    run_and_kill(store_on_one_copy_of_two, *state);
    expect_everything(*state);
}

/* The topic has room for the late message, but not for the waste of another segment. */
static void store_late_in_a_full_topic(void *context)
{
    const struct weir_topic_options *options =
        TOPIC(.max_age_ns = SEAM_HOUR, .max_bytes = 24 * KIB);
    struct fixture *fixture = fixture_start(&context, WEIR_OPEN_THREADLESS, options);
    (void)fixture_consumer(fixture, alarms, CONSUMER(.group = "g"));
    struct weir_producer *producer = fixture_producer(fixture, alarms);
    const uint64_t count = traffic_fill(producer, 0);
    seam_pass(SEAM_HOUR / 2);
    assert_ok(traffic_send(producer, NULL, count, 8, 0));
    fixture_store(fixture);
}

static void kill_does_not_age_what_a_full_topic_took_late(void **state)
{
    struct fixture *fixture = *state;
    run_and_kill(store_late_in_a_full_topic, fixture);
    seam_pass(SEAM_HOUR + SEAM_HOUR / 4);
    fixture_open(fixture);
    const uint64_t end = fixture_partition(fixture, alarms, 0).end_offset;
    struct weir_consumer *consumer = fixture_consumer(fixture, alarms, NULL);
    assert_ok(weir_consumer_seek(consumer, alarms, 0, WEIR_SEEK_OFFSET, (int64_t)end - 1, &why));
    assert_int_equal(traffic_next(consumer).kind, WEIR_KIND_MESSAGE);
}

static void open_without_a_checkpoint(void *context)
{
    struct fixture *fixture = context;
    seam_break(CALL_WRITE, "/offsets.", EIO);
    fixture_open(fixture);
    assert_non_null(strstr(fixture->findings, "consumers get a gap"));
}

static void offset_that_a_recovery_skipped_unrecorded_is_no_damage(void **state)
{
    struct fixture *fixture = fixture_start(state, WEIR_OPEN_THREADLESS, NULL);
    traffic_publish(fixture_producer(fixture, alarms), NULL, 0, STORED);
    const struct path ring = scratch_find(fixture->store.text, "rings/*.ring");
    const struct path entry = scratch_find(fixture->store.text, "roster/*.open");
    fixture_close(fixture);
    /* One power cut brings these back, and the next takes them again. */
    scratch_write(ring.text, "", 0);
    scratch_write(entry.text, "", 0);
    run_and_kill(open_without_a_checkpoint, fixture);
    assert_int_equal(unlink(ring.text) | unlink(entry.text), 0);
    fixture_open(fixture);
    assert_ok(weir_bus_verify(fixture->bus, NULL, NULL, &why));
}

static void directory_that_found_no_room_at_the_open_is_made_later(void **state)
{
    struct fixture *fixture = fixture_start(state, 0, NULL);
    struct weir_producer *producer = NULL;
    fixture_close(fixture);
    scratch_remove(scratch_join(fixture->store.text, "rings").text);
    seam_break(CALL_CREATE_DIRECTORY, NULL, ENOSPC);
    fixture_open(fixture);
    assert_refused(weir_producer_open(fixture->bus, "alarms", NULL, &producer, &why),
                   WEIR_E_NO_SPACE, "no room to make");
    seam_mend();
    traffic_publish(fixture_producer(fixture, "alarms"), NULL, 0, 3);
    traffic_expect(fixture_consumer(fixture, "alarms", NULL), 0, 3);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        SEAM_TEST(lost_ring_directory_is_a_finding_and_a_gap_once),
        SEAM_TEST(lost_ring_inside_the_store_is_a_finding_and_a_gap),
        SEAM_TEST(ring_directory_is_found_after_a_remount),
        SEAM_TEST(ring_directory_is_found_after_a_rename),
        SEAM_TEST(copy_does_not_adopt_the_ring_directory_even_at_the_same_path),
        SEAM_TEST(lost_cursors_are_a_finding_and_no_gap),
        SEAM_TEST(attempts_are_counted_though_each_crash_loses_the_cursors),
        SEAM_TEST(hole_in_a_live_copy_is_a_finding_and_a_gap),
        SEAM_TEST(live_copy_without_a_hole_has_no_gap),
        SEAM_TEST(end_of_a_log_outlives_its_last_file),
        SEAM_TEST(live_copy_whose_checkpoint_is_newer_than_its_logs_has_a_gap),
        SEAM_TEST(lost_ring_that_a_close_left_is_a_gap_even_after_a_reboot),
        SEAM_TEST(kill_does_not_reset_the_age_of_messages),
        SEAM_TEST(power_cut_after_a_close_without_the_broker_is_a_gap),
        SEAM_TEST(tail_that_is_recovered_after_a_close_is_still_at_risk),
        SEAM_TEST(records_of_a_failed_write_do_not_fill_a_later_hole),
        SEAM_TEST(copy_that_was_dropped_just_before_a_kill_has_a_gap),
        SEAM_TEST(copy_that_was_dropped_just_before_a_kill_is_filled_from_the_other),
        SEAM_TEST(kill_does_not_age_what_a_full_topic_took_late),
        SEAM_TEST(offset_that_a_recovery_skipped_unrecorded_is_no_damage),
        SEAM_TEST(directory_that_found_no_room_at_the_open_is_made_later),
    };
    check_select(argc, argv);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
