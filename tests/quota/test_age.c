/* The age limit, under clocks that step and machines that restart. */
#include "fixture.h"
#include "seam.h"
#include "traffic.h"

#define DAY (24 * SEAM_HOUR)
#define YEAR (365 * DAY)

static struct fixture *start(void **state)
{
    struct fixture *fixture =
        fixture_start(state, WEIR_OPEN_THREADLESS, TOPIC(.max_age_ns = SEAM_HOUR));
    traffic_publish(fixture_producer(fixture, "alarms"), NULL, 0, 100);
    fixture_step(fixture);
    return fixture;
}

static uint64_t retained_after(struct fixture *fixture, int64_t span_ns)
{
    seam_pass(span_ns);
    fixture_step(fixture);
    return fixture_topic_info(fixture, "alarms").messages;
}

static void reboot(struct fixture *fixture, int64_t wall_ns)
{
    fixture_close(fixture);
    seam_reboot();
    seam_set_wall_clock(wall_ns);
    fixture_open(fixture);
}

static void old_messages_expire_into_a_gap_and_offsets_go_on(void **state)
{
    struct fixture *fixture = start(state);
    struct weir_consumer *consumer = fixture_consumer(fixture, "alarms", CONSUMER(.group = "g"));
    traffic_expect(consumer, 0, 30);
    traffic_commit(consumer);
    weir_consumer_release(consumer);
    assert_int_equal(retained_after(fixture, 55 * SEAM_MINUTE), 100);
    assert_int_equal(retained_after(fixture, 30 * SEAM_MINUTE), 0);
    fixture_reopen(fixture);
    assert_int_equal(fixture_topic_info(fixture, "alarms").expired, 70);
    traffic_publish(fixture_producer(fixture, "alarms"), NULL, 100, 1);
    consumer = fixture_consumer(fixture, "alarms", CONSUMER(.group = "g"));
    assert_int_equal(traffic_expect_gap(consumer, WEIR_GAP_EXPIRED).count, 70);
    assert_int_equal(traffic_next(consumer).offset, 100);
}

static void step_says_when_the_next_expiry_is_due(void **state)
{
    struct fixture *fixture = start(state);
    for (int steps = 0; fixture_topic_info(fixture, "alarms").messages > 0; steps++) {
        int64_t wait_ns = fixture_step(fixture);
        assert_true(steps < 100);
        assert_in_range(wait_ns, 1, 2 * SEAM_HOUR);
        retained_after(fixture, wait_ns);
    }
}

static void trickle_neither_keeps_old_messages_nor_loses_young_ones(void **state)
{
    struct fixture *fixture = start(state);
    struct weir_producer *producer = fixture_producer(fixture, "alarms");
    for (uint64_t minute = 1; minute <= 300; minute++) {
        traffic_publish(producer, NULL, minute, 1);
        fixture_store(fixture);
        uint64_t retained = retained_after(fixture, SEAM_MINUTE);
        if (minute > 120) {
            assert_in_range(retained, 55, 120);
        }
    }
}

static void wall_clock_steps_neither_expire_nor_preserve(void **state)
{
    seam_set_wall_clock(WEIR_SECOND);
    struct fixture *fixture = start(state);
    seam_set_wall_clock(56 * YEAR);
    assert_int_equal(retained_after(fixture, 20 * SEAM_MINUTE), 100);
    fixture_reopen(fixture);
    seam_set_wall_clock(2 * YEAR);
    assert_int_equal(retained_after(fixture, 20 * SEAM_MINUTE), 100);
    assert_int_equal(retained_after(fixture, 50 * SEAM_MINUTE), 0);
}

static void time_counts_while_the_store_is_closed(void **state)
{
    struct fixture *fixture = start(state);
    fixture_close(fixture);
    seam_pass(2 * SEAM_HOUR);
    fixture_open(fixture);
    assert_int_equal(retained_after(fixture, 0), 0);
}

static void age_adds_up_across_reboots_whatever_their_clocks_say(void **state)
{
    static const int64_t clocks[] = {56 * YEAR, 0, 90 * YEAR, 0, YEAR};
    seam_set_wall_clock(0);
    struct fixture *fixture = start(state);
    for (size_t i = 0; i < COUNT_OF(clocks); i++) {
        reboot(fixture, clocks[i]);
        assert_int_equal(retained_after(fixture, 11 * SEAM_MINUTE), 100);
    }
    reboot(fixture, 0);
    assert_int_equal(retained_after(fixture, 30 * SEAM_MINUTE), 0);
}

static void timestamps_of_the_caller_do_not_count_as_age(void **state)
{
    struct fixture *fixture = start(state);
    struct weir_producer *producer = fixture_producer(fixture, "alarms");
    traffic_publish(producer, ENVELOPE(.timestamp_ns = 1), 0, 1);
    traffic_publish(producer, ENVELOPE(.timestamp_ns = INT64_MAX), 0, 1);
    fixture_store(fixture);
    assert_int_equal(retained_after(fixture, 30 * SEAM_MINUTE), 102);
    assert_int_equal(retained_after(fixture, SEAM_HOUR), 0);
}

static void limit_that_is_set_later_covers_what_is_there(void **state)
{
    struct fixture *fixture = start(state);
    assert_ok(weir_topic_set(fixture->balancer, "alarms", TOPIC(.max_age_ns = INT64_MAX), &why));
    assert_int_equal(retained_after(fixture, DAY), 100);
    assert_ok(weir_topic_set(fixture->balancer, "alarms", TOPIC(.max_age_ns = SEAM_HOUR), &why));
    assert_int_equal(retained_after(fixture, 2 * SEAM_HOUR), 0);
}

static void bus_expires_messages_by_itself(void **state)
{
    struct fixture *fixture = fixture_start(state, 0, TOPIC(.max_age_ns = 20 * WEIR_MILLISECOND));
    traffic_publish(fixture_producer(fixture, "alarms"), NULL, 0, 100);
    assert_eventually(fixture_partition(fixture, "alarms", 0).start_offset == 100);
}

static void gaps_tell_expired_from_evicted(void **state)
{
    struct fixture *fixture = start(state);
    assert_int_equal(retained_after(fixture, 2 * SEAM_HOUR), 0);
    assert_ok(weir_topic_set(fixture->balancer, "alarms",
                             TOPIC(.when_full = WEIR_FULL_DROP_OLDEST, .max_bytes = 128 * KIB),
                             &why));
    traffic_publish(fixture_producer(fixture, "alarms"), NULL, 100, 3000);
    fixture_reopen(fixture);
    struct weir_consumer *consumer = fixture_consumer(fixture, "alarms", NULL);
    assert_int_equal(traffic_expect_gap(consumer, WEIR_GAP_EXPIRED).count, 100);
    assert_int_equal(traffic_expect_gap(consumer, WEIR_GAP_EVICTED).first_offset, 100);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        SEAM_TEST(old_messages_expire_into_a_gap_and_offsets_go_on),
        SEAM_TEST(step_says_when_the_next_expiry_is_due),
        SEAM_TEST(trickle_neither_keeps_old_messages_nor_loses_young_ones),
        SEAM_TEST(wall_clock_steps_neither_expire_nor_preserve),
        SEAM_TEST(time_counts_while_the_store_is_closed),
        SEAM_TEST(age_adds_up_across_reboots_whatever_their_clocks_say),
        SEAM_TEST(timestamps_of_the_caller_do_not_count_as_age),
        SEAM_TEST(limit_that_is_set_later_covers_what_is_there),
        SEAM_TEST(bus_expires_messages_by_itself),
        SEAM_TEST(gaps_tell_expired_from_evicted),
    };
    check_select(argc, argv);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
