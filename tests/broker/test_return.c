/* A broker that comes back, after retention removed segments or a flush ran without it. */
#include <errno.h>
#include <glob.h>
#include <stdio.h>
#include <unistd.h>

#include "bus/bus.h"
#include "fixture.h"
#include "process.h"
#include "seam.h"
#include "traffic.h"

#define ROUND 400

static void flush(struct fixture *fixture)
{
    assert_ok(weir_bus_flush(fixture->bus, WEIR_LEVEL_DURABLE, PATIENCE_NS, &why));
}

static void pass_a_minute(struct fixture *fixture)
{
    seam_pass(SEAM_MINUTE);
    (void)weir_bus_step(fixture->bus, &(int64_t){0}, NULL);
}

/* The producer's topic has a copy on each broker, so its write finds the failure. */
static void lose_and_regain(struct fixture *fixture, struct weir_producer *producer, uint32_t id)
{
    seam_break(CALL_IO, fixture->brokers[id].text, EIO);
    traffic_publish(producer, NULL, 0, 1);
    fixture_store(fixture);
    pass_a_minute(fixture);
    assert_int_equal(fixture_broker(fixture, id).state, WEIR_BROKER_STATE_OFFLINE);
    seam_mend();
    assert_eventually((pass_a_minute(fixture), weir_bus_status(fixture->bus, NULL) == WEIR_OK));
    pass_a_minute(fixture);
}

static size_t count_files(const struct fixture *fixture, uint32_t id, const char *pattern)
{
    glob_t found = {0};
    (void)glob(scratch_join(fixture->brokers[id].text, pattern).text, 0, NULL, &found);
    const size_t count = found.gl_pathc;
    globfree(&found);
    return count;
}

static void segments_released_in_its_absence_leave_a_broker_that_returns(void **state)
{
    fixture_use_brokers(*state, 2);
    struct fixture *fixture = fixture_start(state, WEIR_OPEN_THREADLESS, TOPIC(.replicas = 2));
    fixture_topic(fixture, "single", TOPIC(.segment_bytes = 16 * KIB, .max_age_ns = 2 * SEAM_HOUR));
    struct weir_producer *both = fixture_producer(fixture, "alarms");
    struct weir_producer *single = fixture_producer(fixture, "single");
    traffic_publish(single, NULL, 0, ROUND);
    flush(fixture);
    seam_pass(SEAM_HOUR);
    (void)fixture_step(fixture);
    traffic_publish(single, NULL, ROUND, 1);
    flush(fixture);
    const uint32_t id =
        (uint32_t)__builtin_ctz(fixture_partition(fixture, "single", 0).current_mask);

    /* The first round expires, and waits for a checkpoint that fails for now. */
    seam_break(CALL_IO, fixture->store.text, EIO);
    seam_pass(SEAM_HOUR + 30 * SEAM_MINUTE);
    pass_a_minute(fixture);
    const uint64_t start = fixture_partition(fixture, "single", 0).start_offset;
    assert_in_range(start, 1, ROUND);
    assert_true(count_files(fixture, id, "single.*/0/*.seg") >
                fixture_partition(fixture, "single", 0).segments);

    lose_and_regain(fixture, both, id);
    assert_int_equal(count_files(fixture, id, "single.*/0/*.seg"),
                     fixture_partition(fixture, "single", 0).segments);
    struct weir_consumer *consumer = fixture_consumer(fixture, "single", NULL);
    assert_int_equal(traffic_expect_gap(consumer, WEIR_GAP_EXPIRED).next_offset, start);
    traffic_expect(consumer, start, ROUND + 1 - start);
}

static void segment_that_a_view_held_meanwhile_does_not_fail_the_broker_again(void **state)
{
    fixture_use_brokers(*state, 2);
    struct fixture *fixture =
        fixture_start(state, WEIR_OPEN_THREADLESS,
                      TOPIC(.replicas = 2, .segment_bytes = 16 * KIB, .max_bytes = 512 * KIB,
                            .when_full = WEIR_FULL_DROP_OLDEST));
    struct weir_producer *producer = fixture_producer(fixture, "alarms");
    struct weir_consumer *idle = fixture_consumer(fixture, "alarms", NULL);
    traffic_publish(producer, NULL, 0, 1);
    traffic_expect(idle, 0, 1);
    while (fixture_partition(fixture, "alarms", 0).start_offset < ROUND) {
        traffic_publish(producer, NULL, 0, ROUND);
        flush(fixture);
    }
    lose_and_regain(fixture, producer, 1);
    assert_ok(weir_broker_rebalance(fixture->balancer, PATIENCE_NS, &why));

    assert_ok(weir_consumer_close(idle, &why));
    traffic_publish(producer, NULL, 0, ROUND);
    flush(fixture);
    assert_ok(weir_bus_status(fixture->bus, &why));
}

static void flush_does_not_succeed_for_a_tail_that_it_cannot_reach(void **state)
{
    fixture_use_brokers(*state, 2);
    struct fixture *fixture = fixture_start(state, WEIR_OPEN_THREADLESS, NULL);
    const int home = __builtin_ctz(fixture_partition(fixture, "alarms", 0).current_mask);
    traffic_publish(fixture_producer(fixture, "alarms"), NULL, 0, 10);
    fixture_store(fixture);
    seam_break(CALL_IO, fixture->brokers[home].text, EIO);
    assert_true(weir_bus_close(fixture->bus, &why) < 0);
    fixture->bus = NULL;
    fixture_open(fixture);
    assert_refused(weir_bus_flush(fixture->bus, WEIR_LEVEL_DURABLE, PATIENCE_NS, &why),
                   WEIR_E_OFFLINE, "alarms");
    seam_mend();
    assert_ok(weir_broker_add(fixture->balancer, fixture->brokers[home].text, 0, &why));
    assert_ok(weir_bus_flush(fixture->bus, WEIR_LEVEL_DURABLE, PATIENCE_NS, &why));
    assert_int_equal(fixture_partition(fixture, "alarms", 0).durable_offset, 10);
}

static void zero_identities(const char *broker)
{
    static const char zeros[36];
    scratch_write(scratch_join(broker, "identity").text, zeros, sizeof zeros);
    scratch_write(scratch_join(broker, "identity.copy").text, zeros, sizeof zeros);
}

static void broker_without_identity_is_taken_back_only_with_this_stores_topics(void **state)
{
    fixture_use_brokers(*state, 1);
    struct fixture *fixture = fixture_start(state, 0, NULL);
    const char *broker = fixture->brokers[0].text;
    traffic_publish(fixture_producer(fixture, "alarms"), NULL, 0, 100);
    fixture_close(fixture);
    zero_identities(broker);
    const struct path directory = scratch_find(broker, "alarms.*");
    const struct path foreign = scratch_join(broker, "alarms.0001.0123456789abcdef");
    assert_int_equal(rename(directory.text, foreign.text), 0);
    fixture_open(fixture);
    assert_refused(weir_broker_add(fixture->balancer, broker, 0, &why), WEIR_E_EXISTS, "topics");
    assert_int_equal(rename(foreign.text, directory.text), 0);
    assert_int_equal(assert_ok(weir_broker_add(fixture->balancer, broker, 0, &why)), 0);
    fixture_reopen(fixture);
    assert_string_equal(fixture->findings, "");
    traffic_expect(fixture_consumer(fixture, "alarms", NULL), 0, 100);
}

/* While the flush waits for one topic, the broker of another returns. */
static void flush_covers_a_broker_that_returns_meanwhile(void **state)
{
    struct fixture *fixture = *state;
    fixture->options.sync_interval_ns = -1;
    fixture_use_brokers(fixture, 2);
    fixture_start(state, WEIR_OPEN_THREADLESS, NULL);
    fixture_topic(fixture, "first", TOPIC(.priority = 1, .replicas = 2));
    const int home = __builtin_ctz(fixture_partition(fixture, "alarms", 0).current_mask);
    struct weir_producer *first = fixture_producer(fixture, "first");
    traffic_publish(fixture_producer(fixture, "alarms"), NULL, 0, 100);
    fixture_store(fixture);
    seam_break(CALL_IO, fixture->brokers[home].text, EIO);
    traffic_publish(first, NULL, 0, 1);
    fixture_store(fixture);
    fixture_step(fixture);
    assert_int_equal(fixture_broker(fixture, (uint32_t)home).state, WEIR_BROKER_STATE_OFFLINE);
    seam_mend();
    seam_pass(SEAM_MINUTE);
    assert_ok(weir_bus_flush(fixture->bus, WEIR_LEVEL_DURABLE, PATIENCE_NS, &why));
    assert_int_equal(fixture_partition(fixture, "alarms", 0).durable_offset, 100);
}

static void copy_gets_the_room_of_a_later_topics_stale_one(void **state)
{
    const uint64_t count = 3 * MIB / 2 / (TRAFFIC_VALUE_BYTES + 56);
    struct fixture *fixture = *state;
    fixture->options.budget_bytes = 4 * MIB;
    fixture_use_brokers(fixture, 2);
    fixture_start(state, WEIR_OPEN_THREADLESS, TOPIC(.replicas = 2));
    fixture_topic(fixture, "past", TOPIC(.replicas = 2));
    struct weir_producer *alarms = fixture_producer(fixture, "alarms");
    traffic_publish(fixture_producer(fixture, "past"), NULL, 0, count);
    flush(fixture);
    struct weir_consumer *consumer = fixture_consumer(fixture, "past", CONSUMER(.group = "g"));
    traffic_expect(consumer, 0, count);
    traffic_commit(consumer);
    assert_ok(weir_consumer_close(consumer, &why));

    seam_break(CALL_IO, fixture->brokers[1].text, EIO);
    for (uint64_t number = 0; number < count; number++) {
        assert_ok(traffic_send(alarms, NULL, number, TRAFFIC_VALUE_BYTES, PATIENCE_NS));
    }
    flush(fixture);
    seam_mend();
    for (int round = 0; round < 200; round++) {
        pass_a_minute(fixture);
    }
    assert_int_equal(fixture_partition(fixture, "alarms", 0).current_mask, 3);
    assert_int_equal(fixture_partition(fixture, "past", 0).current_mask, 3);
}

static void ring_that_waits_for_a_broker_does_not_end_the_retries_of_another(void **state)
{
    struct fixture *fixture = *state;
    fixture->options.sync_interval_ns = SEAM_HOUR;
    seam_simulate(1);
    fixture_use_brokers(fixture, 2);
    fixture_start(state, WEIR_OPEN_THREADLESS, TOPIC(.partitions = 2));
    fixture_topic(fixture, "both", TOPIC(.replicas = 2));
    struct weir_producer *both = fixture_producer(fixture, "both");
    traffic_publish(fixture_producer(fixture, "alarms"), TO_PARTITION(0), 0, 1);
    traffic_publish(fixture_producer(fixture, "alarms"), TO_PARTITION(1), 0, 1);
    const int lost = __builtin_ctz(fixture_partition(fixture, "alarms", 0).current_mask);
    seam_break(CALL_IO, fixture->brokers[lost].text, EIO);
    traffic_publish(both, NULL, 0, 1);
    assert_ok(weir_producer_flush(both, WEIR_LEVEL_STORED, PATIENCE_NS, &why));

    seam_break(CALL_CREATE, "/alarms.", ENOSPC);
    for (int round = 0; round < 3; round++) {
        seam_pass(WEIR_SECOND / 4);
        (void)fixture_step(fixture);
    }
    const int64_t wait_ns = fixture_step(fixture);
    seam_mend();
    assert_ok(weir_broker_add(fixture->balancer, fixture->brokers[lost].text, 0, &why));
    assert_in_range(wait_ns, 1, WEIR_SECOND / 2);
}

/* As another thread does that meets a failure there, at the moment of a matching call. */
struct outage {
    struct fixture *fixture;
    struct seam_filter filter;
    uint32_t broker;
};

static void take_offline_once(void *context, struct seam_call *call)
{
    struct outage *outage = context;
    if (call->is_over && seam_matches(outage->filter, call)) {
        outage->filter.kinds = 0;
        weir_storage_take_offline(&outage->fixture->balancer->storage, outage->broker,
                                  &(struct weir_error){.code = WEIR_E_IO, .text = "it failed"});
    }
}

static struct outage fill_one_of_two(void **state, uint32_t kinds)
{
    fixture_use_brokers(*state, 2);
    struct fixture *fixture =
        fixture_start(state, WEIR_OPEN_THREADLESS, TOPIC(.segment_bytes = 16 * KIB));
    traffic_publish(fixture_producer(fixture, "alarms"), NULL, 0, ROUND);
    flush(fixture);
    const int home = __builtin_ctz(fixture_partition(fixture, "alarms", 0).current_mask);
    return (struct outage){fixture, {kinds, "/alarms."}, (uint32_t)home};
}

static void broker_that_goes_during_a_read_leaves_no_gap(void **state)
{
    struct outage outage = fill_one_of_two(state, CALL_READ);
    struct weir_consumer *consumer = fixture_consumer(outage.fixture, "alarms", NULL);
    assert_ok(weir_consumer_seek(consumer, "alarms", 0, WEIR_SEEK_OFFSET, 5, &why));
    seam_watch(take_offline_once, &outage);
    struct weir_message message;
    assert_true(traffic_poll(consumer, &message, 1, 0) <= 0);
    seam_watch(NULL, NULL);
    assert_int_equal(outage.filter.kinds, 0);
    assert_ok(weir_broker_add(outage.fixture->balancer, outage.fixture->brokers[outage.broker].text,
                              0, &why));
    traffic_expect(consumer, 5, ROUND - 5);
}

static void copy_goes_on_when_its_source_returns(void **state)
{
    struct outage outage = fill_one_of_two(state, CALL_RENAME);
    struct fixture *fixture = outage.fixture;
    seam_watch(take_offline_once, &outage);
    assert_ok(weir_topic_set(fixture->balancer, "alarms",
                             TOPIC(.segment_bytes = 16 * KIB, .replicas = 2), &why));
    (void)fixture_step(fixture);
    seam_watch(NULL, NULL);
    assert_int_equal(outage.filter.kinds, 0);
    assert_ok(weir_broker_add(fixture->balancer, fixture->brokers[outage.broker].text, 0, &why));
    (void)fixture_step(fixture);
    assert_int_equal(fixture_partition(fixture, "alarms", 0).current_mask, 3);
}

static struct weir_bus *open_read_only(const struct fixture *fixture)
{
    struct weir_bus *bus = NULL;
    assert_ok(weir_bus_open(fixture->store.text,
                            SIZED(weir_bus_options, .flags = WEIR_OPEN_READ_ONLY), &bus, &why));
    return bus;
}

static void moved_copy_takes_appends_until_it_is_recorded_as_stale(void **state)
{
    for (uint64_t nth = 1; nth < 10; nth++) {
        const struct outage outage = fill_one_of_two(state, 0);
        struct fixture *fixture = outage.fixture;
        seam_fail((struct seam_fault){
            .filter = {CALL_WRITE, "store/catalog."}, .nth = nth, .is_lasting = true});
        (void)weir_broker_remove(fixture->balancer, outage.broker, 0, NULL);
        for (int step = 0; step < 10; step++) {
            (void)weir_bus_step(fixture->bus, &(int64_t){0}, NULL);
        }
        struct weir_bus *bus = open_read_only(fixture);
        struct weir_partition_info recorded;
        assert_ok(weir_partition_list(weir_bus_balancer(bus), "alarms", &recorded, 1,
                                      sizeof recorded, &why));
        assert_ok(weir_bus_close(bus, &why));
        seam_mend();
        assert_int_equal(
            recorded.current_mask & ~fixture_partition(fixture, "alarms", 0).current_mask, 0);
        fixture_wipe(fixture);
    }
}

static void tail_that_no_owner_has_recovered_is_no_damage(void **state)
{
    fixture_use_brokers(*state, 2);
    struct fixture *fixture =
        fixture_start(state, WEIR_OPEN_THREADLESS, TOPIC(.segment_bytes = 16 * KIB));
    const char *home =
        fixture->brokers[__builtin_ctz(fixture_partition(fixture, "alarms", 0).current_mask)].text;
    traffic_publish(fixture_producer(fixture, "alarms"), NULL, 0, ROUND);
    fixture_store(fixture);
    seam_break(CALL_IO, home, EIO);
    assert_true(weir_bus_close(fixture->bus, &why) < 0);
    fixture->bus = NULL;
    seam_reboot();
    fixture_open(fixture);
    (void)weir_bus_close(fixture->bus, NULL);
    fixture->bus = NULL;
    seam_mend();
    scratch_write(scratch_find(home, "alarms.*/0/00000000000000000000-*").text, "", 0);
    struct weir_bus *bus = open_read_only(fixture);
    const int result = weir_bus_verify(bus, NULL, NULL, &why);
    assert_ok(weir_bus_close(bus, NULL));
    assert_ok(result);
}

static void broker_whose_removal_is_refused_still_has_its_stale_copy_wiped(void **state)
{
    const struct outage outage = fill_one_of_two(state, 0);
    struct fixture *fixture = outage.fixture;
    const struct weir_topic_options *two = TOPIC(.segment_bytes = 16 * KIB, .replicas = 2);
    assert_ok(weir_topic_set(fixture->balancer, "alarms", two, &why));
    (void)fixture_step(fixture);
    weir_storage_take_offline(&fixture->balancer->storage, outage.broker,
                              &(struct weir_error){.code = WEIR_E_IO, .text = "it failed"});
    assert_ok(weir_topic_set(fixture->balancer, "alarms", TOPIC(.segment_bytes = 16 * KIB), &why));
    (void)fixture_step(fixture);
    seam_break(CALL_WRITE, "store/catalog.", EIO);
    assert_true(weir_broker_remove(fixture->balancer, outage.broker, 0, NULL) < 0);
    seam_mend();
    assert_int_not_equal(count_files(fixture, outage.broker, "alarms.*/0/*.seg"), 0);
    for (int minute = 0; minute < 5; minute++) {
        pass_a_minute(fixture);
        (void)fixture_step(fixture);
    }
    assert_int_equal(fixture_broker(fixture, outage.broker).state, WEIR_BROKER_STATE_ONLINE);
    assert_int_equal(count_files(fixture, outage.broker, "alarms.*/0/*.seg"), 0);
}

static void die_above_a_lowered_budget(void *state)
{
    struct fixture *fixture = fixture_start(&state, WEIR_OPEN_THREADLESS,
                                            TOPIC(.replicas = 2, .segment_bytes = 64 * KIB));
    (void)fixture_consumer(fixture, "alarms", CONSUMER(.group = "g"));
    traffic_publish(fixture_producer(fixture, "alarms"), NULL, 0, 10 * ROUND);
    fixture_store(fixture);
    assert_ok(weir_bus_set_budget(fixture->bus, MIB, &why));
    assert_int_equal(fixture_partition(fixture, "alarms", 0).durable_offset, 0);
    _exit(0);
}

static void tail_regains_its_copies_above_a_lowered_budget(void **state)
{
    struct fixture *fixture = *state;
    fixture_use_brokers(fixture, 2);
    fixture->options.sync_interval_ns = WEIR_FOREVER;
    assert_int_equal(process_wait(process_fork(die_above_a_lowered_budget, fixture)), 0);
    scratch_remove(
        scratch_find(fixture->brokers[1].text, "alarms.*/0/00000000000000000000-*.seg").text);
    fixture->options.flags = WEIR_OPEN_THREADLESS;
    fixture->options.budget_bytes = 0;
    fixture_open(fixture);
    flush(fixture);
    fixture_close(fixture);

    scratch_remove(fixture->brokers[0].text);
    fixture_open(fixture);
    traffic_expect(fixture_consumer(fixture, "alarms", CONSUMER(.group = "g")), 0, 10 * ROUND);
}

static void die_before_any_sync(void *state)
{
    struct fixture *fixture = fixture_start(&state, WEIR_OPEN_THREADLESS, TOPIC(.replicas = 2));
    traffic_publish(fixture_producer(fixture, "alarms"), NULL, 0, 100);
    fixture_store(fixture);
    assert_int_equal(fixture_partition(fixture, "alarms", 0).durable_offset, 0);
    _exit(0);
}

/* Its size is all that tells the next owner that it is still to be replaced. */
static void short_copy_that_recovery_has_no_room_for_is_replaced_later(void **state)
{
    struct fixture *fixture = *state;
    fixture_use_brokers(fixture, 2);
    fixture->options.sync_interval_ns = WEIR_FOREVER;
    assert_int_equal(process_wait(process_fork(die_before_any_sync, fixture)), 0);
    assert_int_equal(truncate(scratch_find(fixture->brokers[1].text, "alarms.*/0/*.seg").text, 0),
                     0);
    const struct path copy = scratch_find(fixture->brokers[1].text, "alarms.*");
    fixture->options.flags = WEIR_OPEN_THREADLESS;
    seam_break(CALL_CREATE_FILE, copy.text, ENOSPC);
    fixture_open(fixture);
    flush(fixture);
    fixture_close(fixture);
    assert_int_equal(seam_failed_kinds(), CALL_CREATE_FILE);
    seam_mend();

    fixture_open(fixture);
    (void)fixture_step(fixture);
    fixture_close(fixture);
    scratch_remove(fixture->brokers[0].text);
    fixture_open(fixture);
    traffic_expect(fixture_consumer(fixture, "alarms", CONSUMER(.group = "g")), 0, 100);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        SEAM_TEST(segments_released_in_its_absence_leave_a_broker_that_returns),
        SEAM_TEST(segment_that_a_view_held_meanwhile_does_not_fail_the_broker_again),
        SEAM_TEST(flush_does_not_succeed_for_a_tail_that_it_cannot_reach),
        SEAM_TEST(broker_without_identity_is_taken_back_only_with_this_stores_topics),
        SEAM_TEST(flush_covers_a_broker_that_returns_meanwhile),
        SEAM_TEST(copy_gets_the_room_of_a_later_topics_stale_one),
        SEAM_TEST(ring_that_waits_for_a_broker_does_not_end_the_retries_of_another),
        SEAM_TEST(broker_that_goes_during_a_read_leaves_no_gap),
        SEAM_TEST(copy_goes_on_when_its_source_returns),
        SEAM_TEST(moved_copy_takes_appends_until_it_is_recorded_as_stale),
        SEAM_TEST(tail_that_no_owner_has_recovered_is_no_damage),
        SEAM_TEST(tail_regains_its_copies_above_a_lowered_budget),
        SEAM_TEST(short_copy_that_recovery_has_no_room_for_is_replaced_later),
        SEAM_TEST(broker_whose_removal_is_refused_still_has_its_stale_copy_wiped),
    };
    check_select(argc, argv);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
