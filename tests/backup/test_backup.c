/* What a backup has, what it holds back meanwhile, and what one that fails leaves. */
#include <glob.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "../rewrite/devices.h"
#include "seam.h"

#define SMALL(...) TOPIC(.segment_bytes = 16 * KIB, .max_bytes = 512 * KIB, __VA_ARGS__)

static struct path target_of(const struct fixture *fixture)
{
    return scratch_join(fixture->root.text, "backup");
}

static struct weir_backup *begin(const struct fixture *fixture, int64_t hold_ns)
{
    struct weir_backup *backup = NULL;
    assert_ok(weir_backup_open(fixture->bus, target_of(fixture).text,
                               SIZED(weir_backup_options, .hold_timeout_ns = hold_ns), &backup,
                               &why));
    return backup;
}

static int run_to_end(struct weir_backup *backup, struct weir_backup_progress *progress)
{
    int result = 1;
    while (result > 0) {
        result = weir_backup_step(backup, progress, &why);
    }
    return result;
}

static struct weir_backup_progress finish(struct weir_backup *backup)
{
    struct weir_backup_progress progress = {.size = sizeof progress};
    assert_ok(run_to_end(backup, &progress));
    assert_int_equal(progress.done_offsets, progress.total_offsets);
    weir_backup_close(backup);
    return progress;
}

/* Puts the backup in the place of the store, whose brokers are lost too. */
static void restore(struct fixture *fixture)
{
    fixture_close(fixture);
    scratch_remove(fixture->store.text);
    for (size_t at = 0; at < fixture->options.broker_count; at++) {
        scratch_remove(fixture->brokers[at].text);
    }
    assert_int_equal(rename(target_of(fixture).text, fixture->store.text), 0);
    fixture->options.flags |= WEIR_OPEN_EXISTING;
    fixture_open(fixture);
    assert_string_equal(fixture->findings, "");
    assert_ok(weir_bus_verify(fixture->bus, NULL, NULL, &why));
}

static void backup_has_the_messages_commits_ids_and_options_of_its_start(void **state)
{
    fixture_use_brokers(*state, 3);
    struct fixture *fixture = fixture_start(
        state, 0, TOPIC(.replicas = 2, .segment_bytes = 16 * KIB, .dedup_ids = 600, .priority = 3));
    struct weir_consumer *member = fixture_consumer(fixture, "alarms", CONSUMER(.group = "g"));
    struct weir_producer *producer = fixture_producer(fixture, "alarms");
    fixture_topic(fixture, "empty", TOPIC(.partitions = 3));
    traffic_publish_ids(producer, 0, 1000);
    traffic_expect(member, 0, 400);
    traffic_commit(member);
    const struct weir_message before = traffic_next(member);
    struct weir_backup *backup = begin(fixture, 0);
    traffic_publish_ids(producer, 1000, 1000);
    traffic_expect(member, 401, 1000);
    traffic_commit(member);
    assert_int_equal(finish(backup).messages, 1000);

    restore(fixture);
    assert_int_equal(fixture_topic_info(fixture, "alarms").replicas, 2);
    assert_int_equal(fixture_topic_info(fixture, "empty").partitions, 3);
    assert_int_equal(fixture_stats(fixture).degraded_partitions, 0);
    member = fixture_consumer(fixture, "alarms", CONSUMER(.group = "g"));
    const struct weir_message after = traffic_next(member);
    assert_int_equal(after.offset, 400);
    assert_int_equal(after.producer_id, before.producer_id);
    assert_int_equal(after.timestamp_ns, before.timestamp_ns);
    assert_int_equal(after.stored_ns, before.stored_ns);
    traffic_publish_ids(fixture_producer(fixture, "alarms"), 400, 700);
    traffic_expect(member, 401, 699);
    traffic_expect_none(member);
    assert_int_equal(fixture_topic_info(fixture, "alarms").duplicates, 600);
}

static void what_is_dropped_before_its_turn_is_a_gap(void **state)
{
    struct fixture *fixture = fixture_start(state, 0, SMALL(.when_full = WEIR_FULL_DROP_OLDEST));
    struct weir_producer *producer = fixture_producer(fixture, "alarms");
    traffic_publish(producer, NULL, 0, 1500);
    struct weir_backup *backup = begin(fixture, 0);
    assert_int_equal(weir_backup_step(backup, NULL, &why), 1);
    traffic_publish(producer, NULL, 1500, 1000);
    fixture_store(fixture);
    const struct weir_backup_progress progress = finish(backup);
    assert_in_range(progress.dropped, 1, 1400);
    assert_int_equal(progress.messages + progress.dropped, 1500);

    restore(fixture);
    struct weir_consumer *consumer = fixture_consumer(fixture, "alarms", NULL);
    struct weir_message message = traffic_next(consumer);
    while (message.kind != WEIR_KIND_GAP) {
        assert_int_equal(traffic_number(&message), message.offset);
        message = traffic_next(consumer);
    }
    assert_int_equal(message.reason, WEIR_GAP_EVICTED);
    assert_int_equal(message.count, progress.dropped);
    traffic_expect(consumer, message.next_offset, 1500 - message.next_offset);
}

/* Leaves a full topic whose group has committed all, but only after the backup began. */
static uint64_t fill_and_hold(struct fixture *fixture, struct weir_producer **producer,
                              struct weir_backup **backup, int64_t hold_ns)
{
    struct weir_consumer *member = fixture_consumer(fixture, "alarms", CONSUMER(.group = "g"));
    *producer = fixture_producer(fixture, "alarms");
    const uint64_t count = traffic_fill(*producer, 0);
    *backup = begin(fixture, hold_ns);
    traffic_expect(member, 0, count);
    traffic_commit(member);
    weir_consumer_release(member);
    return count;
}

static void topic_that_rejects_keeps_what_the_commits_need_until_it_is_copied(void **state)
{
    struct fixture *fixture = fixture_start(state, 0, SMALL(.when_full = WEIR_FULL_REJECT));
    struct weir_producer *producer = NULL;
    struct weir_backup *backup = NULL;
    const uint64_t count = fill_and_hold(fixture, &producer, &backup, WEIR_FOREVER);
    assert_int_equal(traffic_fill(producer, count), 0);
    for (int step = 0; step < 8; step++) {
        assert_int_equal(weir_backup_step(backup, NULL, &why), 1);
    }
    traffic_publish(producer, NULL, count, 100);
    assert_int_equal(finish(backup).dropped, 0);
    restore(fixture);
    traffic_expect(fixture_consumer(fixture, "alarms", CONSUMER(.group = "g")), 0, count);
}

static void backup_that_stands_still_fails_and_publishing_goes_on(void **state)
{
    struct fixture *fixture = fixture_start(state, 0, SMALL(.when_full = WEIR_FULL_REJECT));
    struct weir_producer *producer = NULL;
    struct weir_backup *backup = NULL;
    const uint64_t count = fill_and_hold(fixture, &producer, &backup, 20 * WEIR_MILLISECOND);
    traffic_publish(producer, NULL, count, count / 2);
    assert_refused(run_to_end(backup, NULL), WEIR_E_FULL, "too slow");
    assert_refused(weir_backup_step(backup, NULL, &why), WEIR_E_FULL, "too slow");
    weir_backup_close(backup);
    assert_false(scratch_exists(target_of(fixture).text));
}

static void last_states_are_there_though_newer_ones_came_meanwhile(void **state)
{
    struct fixture *fixture = fixture_start(state, 0, SMALL(.keep_per_key = 1));
    struct weir_producer *producer = fixture_producer(fixture, "alarms");
    for (uint64_t number = 0; number < 5000; number++) {
        assert_ok(devices_send(producer, (uint32_t)(number % 500), number, PATIENCE_NS));
    }
    struct weir_backup *backup = begin(fixture, WEIR_FOREVER);
    uint64_t number = 5000;
    while (assert_ok(weir_backup_step(backup, NULL, &why)) > 0) {
        while (devices_send(producer, (uint32_t)(number % 500), number, 5 * WEIR_MILLISECOND) >=
                   0 &&
               ++number % 2000 != 0) {
        }
    }
    weir_backup_close(backup);
    restore(fixture);
    for (uint32_t device = 0; device < 500; device++) {
        assert_int_equal(devices_look_up(fixture->bus, device, 1).numbers[0], 4500 + device);
    }
}

static void backup_of_a_topic_that_keeps_has_key_indexes(void **state)
{
    struct fixture *fixture = fixture_start(state, WEIR_OPEN_THREADLESS, SMALL(.keep_per_key = 1));
    struct weir_producer *producer = fixture_producer(fixture, "alarms");
    for (uint32_t device = 0; device < 500; device++) {
        assert_ok(devices_send(producer, device, device, 0));
    }
    (void)finish(begin(fixture, 0));
    glob_t found = {0};
    assert_int_equal(
        glob(scratch_join(target_of(fixture).text, "*/alarms.*/0/*.seg").text, 0, NULL, &found), 0);
    for (size_t at = 0; at < found.gl_pathc; at++) {
        assert_string_equal(strrchr(found.gl_pathv[at], '-'), "-02.seg");
    }
    globfree(&found);
}

/* Leaves a full topic that could make room by key, were it not for the backup. */
static struct weir_backup *fill_by_key_and_hold(struct fixture *fixture, int64_t hold_ns)
{
    struct weir_producer *producer = fixture_producer(fixture, "alarms");
    uint64_t number = 0;
    for (; number < 1500; number++) {
        assert_ok(devices_send(producer, (uint32_t)(number % 10), number, PATIENCE_NS));
    }
    struct weir_backup *backup = begin(fixture, hold_ns);
    while (devices_send(producer, (uint32_t)(number % 10), number, 50 * WEIR_MILLISECOND) >= 0) {
        number++;
    }
    return backup;
}

static void thread_that_makes_the_steps_does_not_wait_for_its_own_hold(void **state)
{
    ((struct fixture *)*state)->options.budget_bytes = 2 * MIB;
    struct fixture *fixture = fixture_start(state, 0, TOPIC(.keep_per_key = 1));
    struct weir_backup *backup = fill_by_key_and_hold(fixture, WEIR_FOREVER);
    struct weir_producer *second = NULL;
    assert_refused(weir_producer_open(fixture->bus, "alarms", NULL, &second, &why), WEIR_E_FULL,
                   "ring");
    finish(backup);
}

static void steps_that_do_not_clear_the_way_win_no_time(void **state)
{
    struct fixture *fixture = fixture_start(
        state, 0, TOPIC(.segment_bytes = 16 * KIB, .max_bytes = 512 * KIB, .keep_per_key = 1));
    struct weir_producer *producer = fixture_producer(fixture, "alarms");
    uint64_t number = 0;
    /* Only the segments after these have anything to shed. */
    for (; number < 1400; number++) {
        assert_ok(
            devices_send(producer, number < 700 ? (uint32_t)number : 700, number, PATIENCE_NS));
    }
    struct weir_backup *backup = begin(fixture, 3600 * WEIR_SECOND);
    while (devices_send(producer, 700, number, 50 * WEIR_MILLISECOND) >= 0) {
        number++;
    }
    seam_pass(2000 * WEIR_SECOND);
    assert_int_equal(weir_backup_step(backup, NULL, &why), 1);
    seam_pass(2000 * WEIR_SECOND);
    assert_eventually(devices_send(producer, 700, number, 0) >= 0);
    assert_refused(run_to_end(backup, NULL), WEIR_E_FULL, "too slow");
    weir_backup_close(backup);
}

static void assert_is_no_store(const char *path)
{
    static const uint32_t modes[] = {0, WEIR_OPEN_EXISTING, WEIR_OPEN_READ_ONLY};
    for (size_t at = 0; at < COUNT_OF(modes); at++) {
        struct weir_bus *bus = NULL;
        assert_refused(weir_bus_open(path, SIZED(weir_bus_options, .flags = modes[at]), &bus, &why),
                       WEIR_E_DAMAGED, "not finished");
    }
}

static void backup_is_no_store_until_its_last_step(void **state)
{
    struct fixture *fixture = fixture_start(state, 0, SMALL(.partitions = 2));
    traffic_publish(fixture_producer(fixture, "alarms"), NULL, 0, 300);
    struct weir_backup *backup = begin(fixture, 0);
    do {
        assert_is_no_store(target_of(fixture).text);
    } while (assert_ok(weir_backup_step(backup, NULL, &why)) > 0);
    weir_backup_close(backup);
    restore(fixture);
}

static void any_call_that_fails_leaves_nothing_and_harms_no_message(void **state)
{
    struct fixture *fixture =
        fixture_start(state, WEIR_OPEN_THREADLESS, SMALL(.partitions = 2, .dedup_ids = 10));
    const struct path target = target_of(fixture);
    traffic_publish_ids(fixture_producer(fixture, "alarms"), 0, 200);
    assert_ok(weir_bus_flush(fixture->bus, WEIR_LEVEL_DURABLE, PATIENCE_NS, &why));
    uint64_t nth = 0;
    do {
        struct weir_backup *backup = NULL;
        struct weir_backup_progress progress = {.size = sizeof progress};
        seam_fail((struct seam_fault){.filter = {CALL_FALLIBLE, NULL}, .nth = ++nth});
        int result = weir_backup_open(fixture->bus, target.text, NULL, &backup, &why);
        result = result < 0 ? result : run_to_end(backup, &progress);
        weir_backup_close(backup);
        seam_mend();
        assert_int_equal(scratch_exists(target.text), result == WEIR_OK);
        assert_true(result < 0 || progress.messages == 200);
        assert_int_not_equal(result, WEIR_E_NOT_FOUND);
        scratch_remove(target.text);
    } while (seam_matched_calls() >= nth);
    assert_true(nth > 50);
}

static void assert_open_refused(const struct fixture *fixture, const char *path, int code,
                                const char *words)
{
    struct weir_backup *backup = NULL;
    assert_refused(weir_backup_open(fixture->bus, path, NULL, &backup, &why), code, words);
    assert_null(backup);
}

static void wrong_target_is_refused_and_left_as_it_was(void **state)
{
    struct fixture *fixture = fixture_start(state, WEIR_OPEN_THREADLESS, NULL);
    const char *root = fixture->root.text;
    assert_int_equal(symlink(fixture->store.text, scratch_join(root, "link").text), 0);
    scratch_write(scratch_join(root, "file").text, "x", 1);
    const uint64_t entries = scratch_entries(root);
    assert_open_refused(fixture, root, WEIR_E_EXISTS, "not empty");
    assert_open_refused(fixture, fixture->store.text, WEIR_E_INVALID, "within the store");
    assert_open_refused(fixture, scratch_join(root, "link/broker-0/b").text, WEIR_E_INVALID,
                        "within");
    assert_open_refused(fixture, scratch_join(root, "file").text, WEIR_E_INVALID,
                        "not a directory");
    assert_open_refused(fixture, scratch_join(root, "a/b").text, WEIR_E_NOT_FOUND, "parent");
    assert_open_refused(fixture, "", WEIR_E_INVALID, "empty");
    assert_open_refused(fixture, NULL, WEIR_E_INVALID, "empty");
    assert_int_equal(scratch_entries(root), entries);

    assert_int_equal(mkdir(target_of(fixture).text, 0777), 0);
    struct weir_backup *backup = begin(fixture, 0);
    assert_open_refused(fixture, scratch_join(root, "second").text, WEIR_E_BUSY, "another backup");
    weir_backup_close(backup);
    assert_int_equal(scratch_entries(root), entries + 1);
}

static void deleting_a_topic_that_is_not_yet_copied_fails_the_backup(void **state)
{
    struct fixture *fixture = fixture_start(state, 0, NULL);
    traffic_publish(fixture_producer(fixture, "alarms"), NULL, 0, 10);
    struct weir_backup *backup = begin(fixture, 0);
    assert_ok(weir_topic_delete(fixture->balancer, "alarms", &why));
    assert_refused(run_to_end(backup, NULL), WEIR_E_NOT_FOUND, "alarms");
    weir_backup_close(backup);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        SEAM_TEST(backup_has_the_messages_commits_ids_and_options_of_its_start),
        SEAM_TEST(what_is_dropped_before_its_turn_is_a_gap),
        SEAM_TEST(topic_that_rejects_keeps_what_the_commits_need_until_it_is_copied),
        SEAM_TEST(backup_that_stands_still_fails_and_publishing_goes_on),
        SEAM_TEST(last_states_are_there_though_newer_ones_came_meanwhile),
        SEAM_TEST(backup_of_a_topic_that_keeps_has_key_indexes),
        SEAM_TEST(thread_that_makes_the_steps_does_not_wait_for_its_own_hold),
        SEAM_TEST(steps_that_do_not_clear_the_way_win_no_time),
        SEAM_TEST(backup_is_no_store_until_its_last_step),
        SEAM_TEST(any_call_that_fails_leaves_nothing_and_harms_no_message),
        SEAM_TEST(wrong_target_is_refused_and_left_as_it_was),
        SEAM_TEST(deleting_a_topic_that_is_not_yet_copied_fails_the_backup),
    };
    check_select(argc, argv);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
