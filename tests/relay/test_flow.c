/*
 * The bounds on what is in flight, priorities, and the rate limit.
 */
#include "recorder.h"

static const char *const both_topics[] = {"alarms", "critical", NULL};

static struct fixture *start_two_topics(void **state)
{
    struct fixture *fixture = fixture_start(state, 0, NULL);

    fixture_topic(fixture, "critical", TOPIC(.priority = 9));
    return fixture;
}

static void messages_in_flight_are_bounded(void **state)
{
    struct fixture *fixture = fixture_start(state, 0, NULL);

    store_plain(fixture, "alarms", 0, 100, 8);
    struct recorder *recorder =
        recorder_start(fixture, RELAY(.batch_messages = 4, .in_flight_messages = 10));

    assert_int_equal(recorder->count, 10);
    assert_int_equal(recorder->batches, 3);
    recorder_answer(recorder, 0, 2, WEIR_SINK_DONE);
    assert_int_equal(recorder->count, 12);
    recorder_answer(recorder, 3, 9, WEIR_SINK_DONE);
    assert_int_equal(recorder->count, 12);
    assert_true(recorder_step(recorder) < 0);
    recorder_accept_all(recorder);
    assert_int_equal(recorder->count, 100);
    recorder_close(recorder);
}

static void bytes_in_flight_are_bounded(void **state)
{
    struct fixture *fixture = fixture_start(state, 0, NULL);

    store_plain(fixture, "alarms", 0, 9, 300);
    struct recorder *recorder = recorder_start(fixture, RELAY(.in_flight_bytes = 1000));

    assert_delivered(recorder, 0, "012");
    assert_int_equal(fixture_relay_stats(recorder->relay).in_flight_bytes, 900);
    recorder_answer(recorder, 0, 1, WEIR_SINK_DONE);
    assert_delivered(recorder, 0, "0123");
    recorder_accept_all(recorder);
    assert_delivered(recorder, 0, "012345678");
    recorder_close(recorder);
}

static void message_over_the_byte_bound_travels_alone(void **state)
{
    struct fixture *fixture = fixture_start(state, 0, NULL);

    store_plain(fixture, "alarms", 0, 1, 8);
    store_plain(fixture, "alarms", 1, 1, 5000);
    store_plain(fixture, "alarms", 2, 2, 8);
    struct recorder *recorder = recorder_start(fixture, RELAY(.in_flight_bytes = 1000));

    assert_delivered(recorder, 0, "0");
    recorder_answer(recorder, 0, 1, WEIR_SINK_DONE);
    assert_delivered(recorder, 0, "01");
    recorder_answer(recorder, 1, 1, WEIR_SINK_DONE);
    assert_delivered(recorder, 0, "0123");
    recorder_close(recorder);
}

static void higher_topic_goes_first(void **state)
{
    struct fixture *fixture = start_two_topics(state);

    store_plain(fixture, "alarms", 0, 3, 8);
    store_plain(fixture, "critical", 7, 3, 8);
    struct recorder *recorder = recorder_open(fixture, both_topics, RELAY(.batch_messages = 2));

    recorder_step(recorder);
    assert_delivered(recorder, 0, "789012");
    recorder_close(recorder);
}

static void check_flood_leaves_room(void **state, const struct weir_relay_options *bound)
{
    struct fixture *fixture = start_two_topics(state);

    store_plain(fixture, "alarms", 100, 1000, 100);
    struct recorder *recorder = recorder_open(fixture, both_topics, bound);

    recorder_step(recorder);
    assert_int_equal(recorder->count, 12);
    store_plain(fixture, "critical", 0, 6, 100);
    recorder_await(recorder, 16);
    assert_delivered(recorder, 12, "0123");
    recorder_answer(recorder, 0, 2, WEIR_SINK_DONE);
    assert_delivered(recorder, 12, "012345");
    recorder_accept_all(recorder);
    assert_int_equal(recorder->count, 1006);
    recorder_close(recorder);
}

static void flood_of_a_low_topic_leaves_messages_for_a_higher_one(void **state)
{
    check_flood_leaves_room(state, RELAY(.in_flight_messages = 16));
}

static void flood_of_a_low_topic_leaves_bytes_for_a_higher_one(void **state)
{
    check_flood_leaves_room(state, RELAY(.in_flight_bytes = 1600));
}

static void large_high_message_is_not_overtaken_by_small_low_ones(void **state)
{
    struct fixture *fixture = start_two_topics(state);

    store_plain(fixture, "alarms", 100, 1000, 100);
    struct recorder *recorder = recorder_open(fixture, both_topics, RELAY(.in_flight_bytes = 1600));

    recorder_step(recorder);
    store_plain(fixture, "critical", 0, 1, 1500);
    recorder_step(recorder);
    for (size_t index = 0; index < 11; index++) {
        assert_int_equal(recorder->count, 12);
        recorder_answer(recorder, index, 1, WEIR_SINK_DONE);
    }
    assert_delivered(recorder, 12, "0");
    recorder_close(recorder);
}

static void each_priority_keeps_room_from_those_below(void **state)
{
    struct fixture *fixture = start_two_topics(state);

    fixture_topic(fixture, "debug", TOPIC(.priority = -1));
    struct recorder *recorder =
        recorder_open(fixture, (const char *[]){"debug", "critical", "alarms", NULL},
                      RELAY(.in_flight_messages = 3));

    store_plain(fixture, "debug", 1, 3, 8);
    recorder_step(recorder);
    store_plain(fixture, "alarms", 4, 3, 8);
    recorder_step(recorder);
    store_plain(fixture, "critical", 7, 3, 8);
    recorder_step(recorder);
    assert_delivered(recorder, 0, "147");
    recorder_close(recorder);
}

static void rate_is_never_exceeded(void **state)
{
    struct fixture *fixture = fixture_start(state, 0, NULL);

    store_plain(fixture, "alarms", 0, 300, 8);
    const int64_t start_ns = check_now_ns();
    struct recorder *recorder = recorder_start(fixture, RELAY(.messages_per_second = 1000));

    recorder_await(recorder, 300);
    assert_int_equal(recorder->batches, 3);
    for (size_t index = 0; index < 300; index += 100) {
        assert_true(recorder->deliveries[index].time_ns - start_ns >=
                    (int64_t)index * WEIR_MILLISECOND);
    }
    recorder_close(recorder);
}

static void higher_topic_overtakes_what_waits_for_the_rate(void **state)
{
    struct fixture *fixture = start_two_topics(state);

    store_plain(fixture, "alarms", 100, 1000, 8);
    struct recorder *recorder =
        recorder_open(fixture, both_topics, RELAY(.batch_messages = 1, .messages_per_second = 50));

    recorder_step(recorder);
    const size_t sent = recorder->count;

    store_plain(fixture, "critical", 0, 1, 8);
    recorder_await(recorder, sent + 1);
    assert_int_equal(recorder->deliveries[sent].number, 0);
    recorder_close(recorder);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(messages_in_flight_are_bounded),
        FIXTURE_TEST(bytes_in_flight_are_bounded),
        FIXTURE_TEST(message_over_the_byte_bound_travels_alone),
        FIXTURE_TEST(higher_topic_goes_first),
        FIXTURE_TEST(flood_of_a_low_topic_leaves_messages_for_a_higher_one),
        FIXTURE_TEST(flood_of_a_low_topic_leaves_bytes_for_a_higher_one),
        FIXTURE_TEST(large_high_message_is_not_overtaken_by_small_low_ones),
        FIXTURE_TEST(each_priority_keeps_room_from_those_below),
        FIXTURE_TEST(rate_is_never_exceeded),
        FIXTURE_TEST(higher_topic_overtakes_what_waits_for_the_rate),
    };

    check_select(argc, argv);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
