/*
 * What reaches the sink, in which order, and what each outcome does to the commit.
 */
#include "recorder.h"

#define HOUR_NS (3600 * WEIR_SECOND)

static void sink_gets_the_message_that_a_consumer_gets(void **state)
{
    struct fixture *fixture = fixture_start(state, 0, NULL);
    const struct weir_header unit = {"unit", "kPa", 3};
    struct weir_header header;
    size_t position = 0;
    char ids[2][WEIR_ID_SIZE];

    traffic_publish(fixture_producer(fixture, "alarms"),
                    ENVELOPE(.key = "", .headers = &unit, .header_count = 1), 7, 1);
    store_keys(fixture, "alarms", "-", 8);
    fixture_store(fixture);
    const struct weir_message polled = traffic_next(fixture_consumer(fixture, "alarms", NULL));
    struct recorder *recorder = recorder_start(fixture, NULL);
    const size_t keyed = recorder->deliveries[0].number == 7 ? 0 : 1;
    const struct weir_message *message = recorder->deliveries[keyed].message;

    assert_int_equal(recorder->count, 2);
    weir_message_id(&polled, ids[0]);
    weir_message_id(recorder->deliveries[0].message, ids[1]);
    assert_string_equal(ids[0], ids[1]);
    assert_non_null(message->key);
    assert_null(recorder->deliveries[1 - keyed].message->key);
    assert_int_equal((uintptr_t)message->value % 8, 0);
    assert_int_equal(weir_message_header(message, &position, &header), 1);
    assert_string_equal(header.name, "unit");
    assert_memory_equal(header.value, "kPa", 3);
    recorder_close(recorder);
}

static void commit_stops_at_the_first_hole(void **state)
{
    struct fixture *fixture = fixture_start(state, 0, NULL);

    store_keys(fixture, "alarms", "abcdef", 0);
    struct recorder *recorder = recorder_start(fixture, NULL);

    recorder_answer(recorder, 3, 3, WEIR_SINK_DONE);
    assert_int_equal(committed(fixture), 0);
    recorder_answer(recorder, 0, 2, WEIR_SINK_DONE);
    assert_int_equal(committed(fixture), 2);
    assert_int_equal(fixture_relay_stats(recorder->relay).in_flight_messages, 4);
    recorder_answer(recorder, 2, 1, WEIR_SINK_DONE);
    assert_int_equal(committed(fixture), 6);
    assert_int_equal(fixture_relay_stats(recorder->relay).forwarded, 6);
    assert_int_equal(fixture_relay_stats(recorder->relay).in_flight_bytes, 0);
    recorder_close(recorder);
}

static void next_relay_starts_at_the_hole(void **state)
{
    struct fixture *fixture = fixture_start(state, 0, NULL);

    store_keys(fixture, "alarms", "abcde", 0);
    struct recorder *recorder = recorder_start(fixture, NULL);

    recorder_answer(recorder, 3, 1, WEIR_SINK_DONE);
    assert_ok(weir_relay_acknowledge(recorder->relay, recorder->deliveries[0].ticket, 2,
                                     WEIR_SINK_DONE, NULL, &why));
    recorder_close(recorder);
    fixture_reopen(fixture);
    recorder = recorder_start(fixture, NULL);
    assert_delivered(recorder, 0, "234");
    recorder_close(recorder);
}

static void key_is_in_one_batch_at_a_time(void **state)
{
    struct fixture *fixture = fixture_start(state, 0, NULL);

    store_keys(fixture, "alarms", "aabacbd", 0);
    struct recorder *recorder = recorder_start(fixture, RELAY(.batch_messages = 3));

    assert_delivered(recorder, 0, "01246");
    recorder_answer(recorder, 0, 1, WEIR_SINK_DONE);
    assert_delivered(recorder, 5, "");
    recorder_answer(recorder, 1, 1, WEIR_SINK_DONE);
    assert_delivered(recorder, 5, "3");
    recorder_answer(recorder, 2, 1, WEIR_SINK_DONE);
    assert_delivered(recorder, 5, "35");
    recorder_close(recorder);
}

static void retries_come_in_order_and_before_the_rest_of_their_key(void **state)
{
    struct fixture *fixture = fixture_start(state, 0, NULL);

    store_keys(fixture, "alarms", "aaaaa", 0);
    struct recorder *recorder =
        recorder_start(fixture, RELAY(.batch_messages = 3, .retry_min_ns = 1));

    recorder_answer(recorder, 2, 1, WEIR_SINK_RETRY);
    recorder_answer(recorder, 1, 1, WEIR_SINK_RETRY);
    recorder_answer(recorder, 0, 1, WEIR_SINK_DONE);
    recorder_await(recorder, 6);
    assert_delivered(recorder, 3, "123");
    assert_int_equal(recorder->deliveries[3].message->attempts, 1);
    assert_int_equal(recorder->deliveries[5].message->attempts, 0);
    assert_int_equal(fixture_relay_stats(recorder->relay).retried, 2);
    recorder_close(recorder);
}

static void key_that_backs_off_holds_up_no_other(void **state)
{
    struct fixture *fixture = fixture_start(state, 0, NULL);

    store_keys(fixture, "alarms", "a-", 0);
    struct recorder *recorder = recorder_start(fixture, RELAY(.retry_min_ns = HOUR_NS));

    recorder_answer(recorder, 0, 2, WEIR_SINK_RETRY);
    store_keys(fixture, "alarms", "ab-c", 2);
    assert_in_range(recorder_step(recorder), HOUR_NS / 2, HOUR_NS);
    assert_delivered(recorder, 2, "35");
    assert_refused(weir_relay_status(recorder->relay, &why), WEIR_E_CALLBACK, "far side says no");
    recorder_close(recorder);
}

static void back_off_doubles_up_to_its_limit(void **state)
{
    struct fixture *fixture = fixture_start(state, 0, NULL);
    const int64_t spans_ms[] = {5, 10, 20, 30, 30};

    store_keys(fixture, "alarms", "a", 0);
    struct recorder *recorder =
        recorder_start(fixture, RELAY(.retry_min_ns = 5 * WEIR_MILLISECOND,
                                      .retry_max_ns = 30 * WEIR_MILLISECOND));

    for (size_t index = 0; index < COUNT_OF(spans_ms); index++) {
        const int64_t failed_ns = check_now_ns();

        recorder_answer(recorder, index, 1, WEIR_SINK_RETRY);
        assert_true(recorder_step(recorder) <= spans_ms[index] * WEIR_MILLISECOND);
        recorder_await(recorder, index + 2);
        assert_true(recorder->deliveries[index + 1].time_ns - failed_ns >=
                    spans_ms[index] * WEIR_MILLISECOND);
    }
    recorder_accept_all(recorder);
    assert_ok(weir_relay_status(recorder->relay, &why));
    recorder_close(recorder);
}

static bool has_header(const struct weir_message *message, const char *name, const char *value)
{
    struct weir_header header;

    for (size_t position = 0; weir_message_header(message, &position, &header) == 1;) {
        if (strcmp(header.name, name) == 0) {
            return header.value_size == strlen(value) &&
                   memcmp(header.value, value, header.value_size) == 0;
        }
    }
    return false;
}

static void refused_message_is_dead_lettered_and_its_key_goes_on(void **state)
{
    struct fixture *fixture = fixture_start(state, 0, NULL);

    fixture_topic(fixture, "dead", NULL);
    store_keys(fixture, "alarms", "aa", 0);
    struct recorder *recorder =
        recorder_start(fixture, RELAY(.batch_messages = 1, .dead_letter_topic = "dead"));

    recorder_answer(recorder, 0, 1, WEIR_SINK_REFUSED);
    assert_delivered(recorder, 0, "01");
    assert_int_equal(committed(fixture), 1);
    assert_int_equal(fixture_relay_stats(recorder->relay).dead_lettered, 1);
    const struct weir_message letter = traffic_next(fixture_consumer(fixture, "dead", NULL));

    assert_int_equal(traffic_number(&letter), 0);
    assert_true(has_header(&letter, "weir.reason", "the far side says no"));
    assert_true(has_header(&letter, "weir.topic", "alarms"));
    recorder_close(recorder);
}

static void close_writes_the_dead_letters_that_are_owed(void **state)
{
    struct fixture *fixture = fixture_start(state, 0, NULL);

    fixture_topic(fixture, "dead", NULL);
    store_keys(fixture, "alarms", "abc", 0);
    struct recorder *recorder = recorder_start(fixture, RELAY(.dead_letter_topic = "dead"));

    assert_ok(weir_relay_acknowledge(recorder->relay, recorder->deliveries[0].ticket, 2,
                                     WEIR_SINK_REFUSED, NULL, &why));
    recorder_close(recorder);
    assert_int_equal(committed(fixture), 2);
    traffic_expect(fixture_consumer(fixture, "dead", NULL), 0, 2);
}

static void refused_message_is_retried_without_a_dead_letter_topic(void **state)
{
    struct fixture *fixture = fixture_start(state, 0, NULL);

    store_keys(fixture, "alarms", "a", 0);
    struct recorder *recorder = recorder_start(fixture, RELAY(.retry_min_ns = 1));

    recorder_answer(recorder, 0, 1, WEIR_SINK_REFUSED);
    recorder_await(recorder, 2);
    assert_delivered(recorder, 0, "00");
    assert_int_equal(committed(fixture), 0);
    recorder_close(recorder);
}

static void full_dead_letter_topic_holds_the_commit_until_it_has_room(void **state)
{
    struct fixture *fixture = fixture_start(state, 0, NULL);

    fixture_topic(fixture, "dead", TOPIC(.max_bytes = 256 * KIB));
    assert_ok(weir_group_reset(fixture->balancer, "operator", "dead", 0, WEIR_SEEK_START, 0, &why));
    traffic_fill(fixture_producer(fixture, "dead"), 0);
    store_plain(fixture, "alarms", 0, 1, 16 * KIB);
    struct recorder *recorder = recorder_start(
        fixture, RELAY(.dead_letter_topic = "dead", .retry_max_ns = WEIR_MILLISECOND));

    recorder_answer(recorder, 0, 1, WEIR_SINK_REFUSED);
    assert_int_equal(fixture_relay_stats(recorder->relay).status, WEIR_E_FULL);
    assert_int_equal(committed(fixture), 0);
    assert_ok(weir_topic_set(fixture->balancer, "dead", TOPIC(.max_bytes = 8 * MIB), &why));
    assert_eventually(recorder_step(recorder) < 0);
    assert_int_equal(committed(fixture), 1);
    assert_int_equal(recorder->count, 1);
    assert_ok(weir_relay_status(recorder->relay, &why));
    recorder_close(recorder);
}

static void gap_is_reported_counted_and_committed(void **state)
{
    struct fixture *fixture =
        fixture_start(state, 0, TOPIC(.max_bytes = 256 * KIB, .when_full = WEIR_FULL_DROP_OLDEST));

    assert_ok(weir_group_reset(fixture->balancer, "relay", "alarms", 0, WEIR_SEEK_START, 0, &why));
    store_plain(fixture, "alarms", 0, 1000, KIB);
    struct recorder *recorder = recorder_start(fixture, NULL);
    const uint64_t lost = fixture_relay_stats(recorder->relay).lost;

    assert_true(recorder->gaps > 0 && lost > 0);
    assert_int_equal(recorder->last_gap.reason, WEIR_GAP_EVICTED);
    assert_int_equal(committed(fixture), recorder->deliveries[0].number);
    recorder_accept_all(recorder);
    assert_int_equal(fixture_relay_stats(recorder->relay).lost + recorder->count, 1000);
    assert_int_equal(committed(fixture), 1000);
    recorder_close(recorder);
}

static void durable_relay_waits_for_the_sync(void **state)
{
    struct fixture *fixture = *state;

    fixture->options.sync_interval_ns = -1;
    fixture_start(state, 0, NULL);
    traffic_publish(fixture_producer(fixture, "alarms"), NULL, 0, 2);
    fixture_store(fixture);
    struct recorder *recorder = recorder_start(fixture, RELAY(.flags = WEIR_RELAY_DURABLE));

    assert_delivered(recorder, 0, "");
    assert_ok(weir_bus_flush(fixture->bus, WEIR_LEVEL_DURABLE, PATIENCE_NS, &why));
    recorder_await(recorder, 2);
    recorder_close(recorder);
}

static void topic_made_again_with_more_partitions_is_followed(void **state)
{
    struct fixture *fixture = fixture_start(state, 0, NULL);

    store_keys(fixture, "alarms", "ab", 0);
    struct recorder *recorder = recorder_start(fixture, NULL);

    assert_ok(weir_topic_delete(fixture->balancer, "alarms", &why));
    recorder_step(recorder);
    fixture_topic(fixture, "alarms", TOPIC(.partitions = 5));
    traffic_publish(fixture_producer(fixture, "alarms"), TO_PARTITION(4), 2, 1);
    traffic_publish(fixture_producer(fixture, "alarms"), TO_PARTITION(0), 3, 1);
    recorder_await(recorder, 4);
    recorder_accept_all(recorder);
    assert_int_equal(fixture_cursor(fixture, "relay", "alarms", 4).lag_messages, 0);
    assert_int_equal(fixture_cursor(fixture, "relay", "alarms", 0).lag_messages, 0);
    assert_int_equal(fixture_relay_stats(recorder->relay).in_flight_messages, 0);
    recorder_close(recorder);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(sink_gets_the_message_that_a_consumer_gets),
        FIXTURE_TEST(commit_stops_at_the_first_hole),
        FIXTURE_TEST(next_relay_starts_at_the_hole),
        FIXTURE_TEST(key_is_in_one_batch_at_a_time),
        FIXTURE_TEST(retries_come_in_order_and_before_the_rest_of_their_key),
        FIXTURE_TEST(key_that_backs_off_holds_up_no_other),
        FIXTURE_TEST(back_off_doubles_up_to_its_limit),
        FIXTURE_TEST(refused_message_is_dead_lettered_and_its_key_goes_on),
        FIXTURE_TEST(close_writes_the_dead_letters_that_are_owed),
        FIXTURE_TEST(refused_message_is_retried_without_a_dead_letter_topic),
        FIXTURE_TEST(full_dead_letter_topic_holds_the_commit_until_it_has_room),
        FIXTURE_TEST(gap_is_reported_counted_and_committed),
        FIXTURE_TEST(durable_relay_waits_for_the_sync),
        FIXTURE_TEST(topic_made_again_with_more_partitions_is_followed),
    };

    check_select(argc, argv);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
