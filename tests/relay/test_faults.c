/*
 * What only the library's seam can show: allocations and syncs that fail, and a sleeping thread.
 */
#include <errno.h>
#include <stdatomic.h>

#include "process.h"
#include "recorder.h"
#include "seam.h"

#define MESSAGES 6
#define THREADS 4 /* the drainer, the checkpointer, one broker worker and the relay */

static _Atomic int endless_sleepers;

static void count_endless_sleepers(void *context, struct seam_call *call)
{
    (void)context;
    if (call->kind == CALL_WAIT && call->timeout_ns < 0) {
        atomic_fetch_add_explicit(&endless_sleepers, call->is_over ? -1 : 1, memory_order_relaxed);
    }
}

/* Refuses message 2, and takes the others if they come in order. */
static void take_in_order(void *context, struct weir_relay *relay, uint64_t first_ticket,
                          const struct weir_message *messages, size_t count, size_t stride)
{
    uint64_t *expected = context;

    (void)stride;
    for (size_t index = 0; index < count; index++) {
        const uint64_t number = traffic_number(&messages[index]);

        assert_int_equal(number, (*expected)++);
        assert_ok(weir_relay_acknowledge(relay, first_ticket + index, 1,
                                         number == 2 ? WEIR_SINK_REFUSED : WEIR_SINK_DONE, "no",
                                         &why));
    }
}

static void forward_all(struct fixture *fixture)
{
    const char *const topics[] = {"alarms"};
    uint64_t expected = 0;
    const struct weir_relay_options *options =
        RELAY(.flags = WEIR_RELAY_THREADLESS, .sink = take_in_order, .context = &expected,
              .dead_letter_topic = "dead", .batch_messages = 2, .retry_max_ns = 1000);
    struct weir_relay *relay = NULL;
    const int result = weir_relay_open(fixture->bus, topics, 1, options, &relay, &why);

    if (result < 0) {
        assert_int_equal(result, WEIR_E_NO_MEMORY);
        assert_ok(weir_relay_open(fixture->bus, topics, 1, options, &relay, &why));
    }
    assert_eventually(weir_bus_step(fixture->bus, &(int64_t){0}, NULL) <= 0 &&
                      weir_relay_step(relay, NULL, NULL) == WEIR_OK &&
                      fixture_relay_stats(relay).forwarded +
                              fixture_relay_stats(relay).dead_lettered ==
                          MESSAGES);
    assert_ok(weir_relay_close(relay, &why));
}

static void any_one_allocation_may_fail(void **state)
{
    bool has_failed = true;
    uint32_t countdown = 0;

    for (; has_failed; countdown++) {
        struct fixture *fixture = fixture_start(state, WEIR_OPEN_THREADLESS, NULL);

        fixture_topic(fixture, "dead", NULL);
        store_keys(fixture, "alarms", "aaaaaa", 0);
        seam_fail((struct seam_fault){.filter = {CALL_ALLOCATE, NULL}, .nth = countdown + 1});
        forward_all(fixture);
        seam_mend();
        has_failed = seam_failed_kinds() != 0;
        assert_int_equal(committed(fixture), MESSAGES);
        assert_true(fixture_topic_info(fixture, "dead").accepted >= 1);
        fixture_wipe(fixture);
    }
    assert_true(countdown > MESSAGES);
}

static void take_all(void *context, struct weir_relay *relay, uint64_t first_ticket,
                     const struct weir_message *messages, size_t count, size_t stride)
{
    (void)context, (void)messages, (void)stride;
    weir_relay_acknowledge(relay, first_ticket, count, WEIR_SINK_DONE, NULL, NULL);
}

static void thread_reports_a_lasting_failure_and_goes_on_after_it(void **state)
{
    struct fixture *fixture = fixture_start(state, WEIR_OPEN_THREADLESS, NULL);
    struct weir_producer *producer = fixture_producer(fixture, "alarms");
    struct weir_relay *relay = NULL;

    traffic_publish(producer, NULL, 0, 1);
    assert_ok(weir_relay_open(fixture->bus, (const char *[]){"alarms"}, 1,
                              RELAY(.sink = take_all, .retry_max_ns = WEIR_MILLISECOND), &relay,
                              &why));
    assert_eventually(fixture_relay_stats(relay).forwarded == 1);
    seam_break(CALL_ALLOCATE, NULL, ENOMEM);
    traffic_publish(producer, NULL, 1, MESSAGES - 1);
    assert_eventually(weir_relay_status(relay, NULL) == WEIR_E_NO_MEMORY);
    seam_mend();
    assert_eventually(fixture_relay_stats(relay).forwarded == MESSAGES &&
                      fixture_relay_stats(relay).status == WEIR_OK);
    assert_ok(weir_relay_close(relay, &why));
    assert_int_equal(committed(fixture), MESSAGES);
}

static void descriptor_is_quiet_while_a_failed_read_backs_off(void **state)
{
    struct fixture *fixture = fixture_start(state, WEIR_OPEN_THREADLESS, NULL);
    struct weir_producer *producer = fixture_producer(fixture, "alarms");
    struct recorder *recorder = recorder_start(fixture, RELAY(.retry_min_ns = 3600 * WEIR_SECOND));
    const int fd = assert_ok(weir_relay_fd(recorder->relay, &why));

    assert_ok(weir_relay_step(recorder->relay, NULL, &why));
    traffic_publish(producer, NULL, 0, 1);
    fixture_store(fixture);
    seam_break(CALL_ALLOCATE, NULL, ENOMEM);
    for (int step = 0; step < 3; step++) {
        assert_ok(weir_relay_step(recorder->relay, NULL, &why));
    }
    seam_mend();
    assert_int_equal(weir_relay_status(recorder->relay, NULL), WEIR_E_NO_MEMORY);
    assert_false(process_is_readable(fd, 0));
    recorder_close(recorder);
}

static void dead_letter_that_cannot_be_synced_is_not_written_again(void **state)
{
    struct fixture *fixture = fixture_start(state, WEIR_OPEN_THREADLESS, NULL);

    fixture_topic(fixture, "dead", NULL);
    store_keys(fixture, "alarms", "ab", 0);
    struct recorder *recorder =
        recorder_start(fixture, RELAY(.dead_letter_topic = "dead", .retry_max_ns = 1));

    recorder_answer(recorder, 0, 1, WEIR_SINK_REFUSED);
    seam_break(CALL_SYNC_FILE, NULL, EIO);
    assert_ok(weir_relay_acknowledge(recorder->relay, recorder->deliveries[1].ticket, 1,
                                     WEIR_SINK_REFUSED, NULL, &why));
    assert_ok(weir_relay_step(recorder->relay, NULL, &why));
    seam_mend();
    for (int step = 0; step < 10; step++) {
        assert_ok(weir_relay_step(recorder->relay, NULL, &why));
    }
    assert_refused(weir_relay_status(recorder->relay, &why), WEIR_E_IO, "sync");
    assert_int_equal(committed(fixture), 1);
    assert_int_equal(fixture_topic_info(fixture, "dead").accepted, 2);
    assert_ok(weir_topic_delete(fixture->balancer, "dead", &why));
    fixture_topic(fixture, "dead", NULL);
    assert_eventually(weir_relay_step(recorder->relay, NULL, NULL) == WEIR_OK &&
                      committed(fixture) == 2);
    recorder_close(recorder);
}

static void answer_nothing(void *context, struct weir_relay *relay, uint64_t first_ticket,
                           const struct weir_message *messages, size_t count, size_t stride)
{
    (void)context, (void)relay, (void)first_ticket, (void)messages, (void)count, (void)stride;
}

static void relay_sleeps_without_a_timer_whether_idle_or_full(void **state)
{
    seam_watch(count_endless_sleepers, NULL);
    struct fixture *fixture = fixture_start(state, 0, NULL);
    struct weir_relay *relay = NULL;

    assert_ok(weir_bus_flush(fixture->bus, WEIR_LEVEL_DURABLE, PATIENCE_NS, &why));
    assert_ok(weir_relay_open(fixture->bus, (const char *[]){"alarms"}, 1,
                              RELAY(.sink = answer_nothing, .in_flight_messages = 2), &relay,
                              &why));
    assert_eventually(endless_sleepers == THREADS);
    store_keys(fixture, "alarms", "abcd", 0);
    assert_eventually(fixture_relay_stats(relay).in_flight_messages == 2);
    assert_eventually(endless_sleepers == THREADS);
    assert_ok(weir_relay_close(relay, &why));
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        SEAM_TEST(any_one_allocation_may_fail),
        SEAM_TEST(thread_reports_a_lasting_failure_and_goes_on_after_it),
        SEAM_TEST(descriptor_is_quiet_while_a_failed_read_backs_off),
        SEAM_TEST(dead_letter_that_cannot_be_synced_is_not_written_again),
        SEAM_TEST(relay_sleeps_without_a_timer_whether_idle_or_full),
    };

    check_select(argc, argv);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
