/*
 * Opening, idling, sharing a group, stopping, and calls that are out of turn.
 */
#include <poll.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

#include "recorder.h"

static const char *const alarms[] = {"alarms"};

/* A sink for a relay with a thread. It answers nothing, and returns when it is let go. */
struct sink_state {
    _Atomic uint64_t first_ticket;
    atomic_bool is_blocked;
};

static void blocking_sink(void *context, struct weir_relay *relay, uint64_t first_ticket,
                          const struct weir_message *messages, size_t count, size_t stride)
{
    struct sink_state *blocker = context;

    (void)relay, (void)messages, (void)count, (void)stride;
    blocker->first_ticket = first_ticket;
    while (blocker->is_blocked) {
        check_sleep(WEIR_MILLISECOND);
    }
}

static bool is_readable(int fd)
{
    struct pollfd watched = {.fd = fd, .events = POLLIN};

    return poll(&watched, 1, 0) == 1;
}

static void bad_options_are_refused_with_their_cause(void **state)
{
    struct fixture *fixture = fixture_start(state, 0, NULL);
    struct weir_relay *relay = NULL;
    const struct {
        const struct weir_relay_options *options;
        int code;
        const char *words;
    } cases[] = {
        {NULL, WEIR_E_INVALID, "sink"},
        {RELAY(.sink = blocking_sink, .flags = 0x80), WEIR_E_INVALID, "flag"},
        {RELAY(.sink = blocking_sink, .retry_min_ns = 2, .retry_max_ns = 1), WEIR_E_INVALID,
         "retry"},
        {RELAY(.sink = blocking_sink, .retry_max_ns = -1), WEIR_E_INVALID, "retry"},
        {RELAY(.sink = blocking_sink, .in_flight_messages = UINT32_MAX), WEIR_E_LIMIT, "1048576"},
        {RELAY(.sink = blocking_sink, .group = "a/b"), WEIR_E_INVALID, "group"},
        {RELAY(.sink = blocking_sink, .dead_letter_topic = "absent"), WEIR_E_NOT_FOUND, "absent"},
        {RELAY(.sink = blocking_sink, .dead_letter_topic = "alarms"), WEIR_E_INVALID, "alarms"},
    };

    for (size_t index = 0; index < COUNT_OF(cases); index++) {
        assert_refused(weir_relay_open(fixture->bus, alarms, 1, cases[index].options, &relay, &why),
                       cases[index].code, cases[index].words);
        assert_null(relay);
    }
    assert_refused(weir_relay_open(fixture->bus, (const char *[]){"absent"}, 1,
                                   RELAY(.sink = blocking_sink), &relay, &why),
                   WEIR_E_NOT_FOUND, "absent");
    assert_ok(weir_relay_close(NULL, &why));
}

static void wrong_acknowledgement_changes_nothing(void **state)
{
    struct fixture *fixture = fixture_start(state, 0, NULL);

    store_keys(fixture, "alarms", "abc", 0);
    struct recorder *recorder = recorder_start(fixture, NULL);
    struct weir_relay *relay = recorder->relay;
    const uint64_t first = recorder->deliveries[0].ticket;

    recorder_answer(recorder, 1, 1, WEIR_SINK_DONE);
    assert_refused(weir_relay_acknowledge(relay, first, 3, WEIR_SINK_DONE, NULL, &why),
                   WEIR_E_INVALID, "already acknowledged");
    assert_refused(weir_relay_acknowledge(relay, first + 2, SIZE_MAX, WEIR_SINK_DONE, NULL, &why),
                   WEIR_E_INVALID, "never issued");
    assert_refused(weir_relay_acknowledge(relay, first, 1, 0, NULL, &why), WEIR_E_INVALID,
                   "outcome");
    recorder_step(recorder);
    assert_int_equal(committed(fixture), 0);
    recorder_accept_all(recorder);
    assert_int_equal(committed(fixture), 3);
    recorder_close(recorder);
}

static void descriptor_is_readable_only_when_there_is_work(void **state)
{
    struct fixture *fixture = fixture_start(state, WEIR_OPEN_THREADLESS, NULL);
    struct recorder *recorder = recorder_start(fixture, RELAY(.in_flight_messages = 1));
    const int fd = assert_ok(weir_relay_fd(recorder->relay, &why));

    assert_true(recorder_step(recorder) < 0);
    assert_false(is_readable(fd));
    store_keys(fixture, "alarms", "ab", 0);
    assert_true(is_readable(fd));
    assert_true(recorder_step(recorder) < 0);
    assert_false(is_readable(fd));
    assert_ok(weir_relay_acknowledge(recorder->relay, recorder->deliveries[0].ticket, 1,
                                     WEIR_SINK_DONE, NULL, &why));
    assert_true(is_readable(fd));
    assert_true(recorder_step(recorder) < 0);
    assert_false(is_readable(fd));
    assert_delivered(recorder, 0, "01");
    recorder_close(recorder);
}

static void stop_commits_what_comes_and_sends_no_more(void **state)
{
    struct fixture *fixture = fixture_start(state, 0, NULL);

    store_keys(fixture, "alarms", "aaaa", 0);
    struct recorder *recorder = recorder_start(fixture, RELAY(.batch_messages = 2));

    assert_refused(weir_relay_stop(recorder->relay, WEIR_MILLISECOND, &why), WEIR_E_AGAIN,
                   "owes 2");
    assert_ok(weir_relay_acknowledge(recorder->relay, recorder->deliveries[0].ticket, 2,
                                     WEIR_SINK_DONE, NULL, &why));
    assert_ok(weir_relay_stop(recorder->relay, WEIR_FOREVER, &why));
    assert_int_equal(committed(fixture), 2);
    assert_true(recorder_step(recorder) < 0);
    assert_delivered(recorder, 0, "01");
    recorder_close(recorder);
}

static void stop_keeps_its_deadline_while_the_sink_is_stuck(void **state)
{
    struct fixture *fixture = fixture_start(state, 0, NULL);
    struct sink_state blocker = {.is_blocked = true};
    struct weir_relay *relay = NULL;

    store_keys(fixture, "alarms", "a", 0);
    assert_ok(weir_relay_open(fixture->bus, alarms, 1,
                              RELAY(.sink = blocking_sink, .context = &blocker), &relay, &why));
    assert_refused(weir_relay_step(relay, NULL, &why), WEIR_E_INVALID, "thread");
    assert_eventually(blocker.first_ticket != 0);
    assert_refused(weir_relay_stop(relay, WEIR_MILLISECOND, &why), WEIR_E_AGAIN, "owes 1");
    assert_ok(weir_relay_acknowledge(relay, blocker.first_ticket, 1, WEIR_SINK_DONE, NULL, &why));
    assert_refused(weir_relay_stop(relay, 0, &why), WEIR_E_AGAIN, "not returned");
    blocker.is_blocked = false;
    assert_ok(weir_relay_stop(relay, WEIR_FOREVER, &why));
    assert_int_equal(committed(fixture), 1);
    assert_ok(weir_relay_close(relay, &why));
}

static void call_back_in(void *context, struct weir_relay *relay, uint64_t first_ticket,
                         const struct weir_message *messages, size_t count, size_t stride)
{
    (void)context, (void)messages, (void)stride;
    assert_refused(weir_relay_step(relay, NULL, &why), WEIR_E_INVALID, "callback");
    assert_refused(weir_relay_close(relay, &why), WEIR_E_INVALID, "callback");
    assert_int_equal(fixture_relay_stats(relay).in_flight_messages, 2);
    assert_ok(weir_relay_acknowledge(relay, first_ticket, count, WEIR_SINK_DONE, NULL, &why));
    assert_ok(weir_relay_stop(relay, WEIR_FOREVER, &why));
}

static void sink_may_stop_the_relay_but_not_step_or_close_it(void **state)
{
    struct fixture *fixture = fixture_start(state, 0, NULL);
    struct weir_relay *relay = NULL;

    store_keys(fixture, "alarms", "ab", 0);
    assert_ok(weir_relay_open(
        fixture->bus, alarms, 1,
        RELAY(.flags = WEIR_RELAY_THREADLESS, .sink = call_back_in, .batch_messages = 1), &relay,
        &why));
    assert_ok(weir_relay_step(relay, NULL, &why));
    assert_ok(weir_relay_close(relay, &why));
    assert_int_equal(committed(fixture), 1);
}

static void full_relay_hands_a_partition_on_and_leaves_its_commit_alone(void **state)
{
    struct fixture *fixture = fixture_start(state, 0, TOPIC(.partitions = 2));
    struct weir_producer *producer = fixture_producer(fixture, "alarms");

    traffic_publish(producer, TO_PARTITION(0), 0, 2);
    traffic_publish(producer, TO_PARTITION(1), 2, 2);
    fixture_store(fixture);
    struct recorder *first = recorder_start(fixture, RELAY(.in_flight_messages = 4));
    struct recorder *second = recorder_start(fixture, NULL);

    recorder_step(first);
    recorder_await(second, 2);
    const uint32_t moved = second->deliveries[0].message->partition;

    recorder_accept_all(first);
    assert_int_equal(fixture_relay_stats(first->relay).in_flight_messages, 0);
    assert_int_equal(fixture_cursor(fixture, "relay", "alarms", moved).committed_offset, 0);
    assert_int_equal(fixture_cursor(fixture, "relay", "alarms", 1 - moved).committed_offset, 2);
    recorder_close(second);
    recorder_await(first, 6);
    recorder_accept_all(first);
    assert_int_equal(fixture_cursor(fixture, "relay", "alarms", moved).committed_offset, 2);
    recorder_close(first);
}

static void child_of_a_fork_cannot_use_the_relay(void **state)
{
    struct fixture *fixture = fixture_start(state, WEIR_OPEN_THREADLESS, NULL);
    int status = 0;

    store_keys(fixture, "alarms", "a", 0);
    struct recorder *recorder = recorder_start(fixture, NULL);
    const pid_t child = fork();

    if (child == 0) {
        _exit(weir_relay_acknowledge(recorder->relay, recorder->deliveries[0].ticket, 1,
                                     WEIR_SINK_DONE, NULL, NULL) != WEIR_E_FORKED ||
              weir_relay_step(recorder->relay, NULL, NULL) != WEIR_E_FORKED ||
              weir_relay_close(recorder->relay, NULL) != WEIR_E_FORKED);
    }
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
    assert_int_equal(committed(fixture), 0);
    recorder_close(recorder);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(bad_options_are_refused_with_their_cause),
        FIXTURE_TEST(wrong_acknowledgement_changes_nothing),
        FIXTURE_TEST(descriptor_is_readable_only_when_there_is_work),
        FIXTURE_TEST(stop_commits_what_comes_and_sends_no_more),
        FIXTURE_TEST(stop_keeps_its_deadline_while_the_sink_is_stuck),
        FIXTURE_TEST(sink_may_stop_the_relay_but_not_step_or_close_it),
        FIXTURE_TEST(full_relay_hands_a_partition_on_and_leaves_its_commit_alone),
        FIXTURE_TEST(child_of_a_fork_cannot_use_the_relay),
    };

    check_select(argc, argv);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
