/* The wait after a rejection. */
#include "fixture.h"
#include "process.h"
#include "seam.h"
#include "traffic.h"

static struct weir_consumer *start(void **state, int64_t retry_min_ns, int64_t retry_max_ns)
{
    struct fixture *fixture = fixture_start(state, WEIR_OPEN_THREADLESS, TOPIC(.partitions = 2));
    fixture_topic(fixture, "dead", NULL);
    traffic_publish(fixture_producer(fixture, "alarms"), TO_PARTITION(0), 0, 2);
    return fixture_consumer(fixture, "alarms",
                            CONSUMER(.group = "g", .dead_letter_topic = "dead", .max_attempts = 5,
                                     .retry_min_ns = retry_min_ns, .retry_max_ns = retry_max_ns));
}

static void reject_next(struct weir_consumer *consumer, uint32_t attempts)
{
    struct weir_message message;
    assert_int_equal(traffic_poll(consumer, &message, 1, 0), 1);
    assert_int_equal(message.offset, 0);
    assert_int_equal(message.attempts, attempts);
    assert_ok(weir_consumer_reject(consumer, &message, NULL, &why));
}

static void wait_doubles_up_to_its_limit_and_ends_with_the_dead_letter(void **state)
{
    static const int64_t hours[] = {1, 2, 4, 5};
    struct weir_consumer *consumer = start(state, SEAM_HOUR, 5 * SEAM_HOUR);
    for (uint32_t attempts = 0; attempts < COUNT_OF(hours); attempts++) {
        reject_next(consumer, attempts);
        seam_pass(hours[attempts] * SEAM_HOUR - SEAM_HOUR / 2);
        traffic_expect_none(consumer);
        seam_pass(SEAM_HOUR / 2);
    }
    reject_next(consumer, 4);
    traffic_expect(consumer, 1, 1);
}

static void other_partitions_flow_and_the_descriptor_is_quiet_meanwhile(void **state)
{
    struct fixture *fixture = *state;
    struct weir_consumer *consumer = start(state, SEAM_HOUR, 0);
    const int fd = assert_ok(weir_consumer_fd(consumer, &why));
    reject_next(consumer, 0);
    traffic_publish(fixture_producer(fixture, "alarms"), TO_PARTITION(1), 100, 10);
    traffic_expect(consumer, 100, 10);
    traffic_commit(consumer);
    traffic_expect_none(consumer);
    seam_pass(SEAM_HOUR / 2);
    fixture_step(fixture);
    assert_false(process_is_readable(fd, 0));
    assert_int_equal(fixture_cursor(fixture, "g", "alarms", 0).committed_offset, 0);
    seam_pass(SEAM_HOUR / 2);
    fixture_step(fixture);
    assert_true(process_is_readable(fd, 0));
    reject_next(consumer, 1);
}

static void poll_that_waits_gets_the_retry(void **state)
{
    struct weir_consumer *consumer = start(state, WEIR_MILLISECOND, 0);
    reject_next(consumer, 0);
    assert_int_equal(traffic_next(consumer).attempts, 1);
}

static void seek_ends_even_the_longest_wait(void **state)
{
    struct weir_consumer *consumer = start(state, INT64_MAX, INT64_MAX);
    reject_next(consumer, 0);
    traffic_expect_none(consumer);
    assert_ok(weir_consumer_seek(consumer, NULL, 0, WEIR_SEEK_OFFSET, 1, &why));
    traffic_expect(consumer, 1, 1);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        SEAM_TEST(wait_doubles_up_to_its_limit_and_ends_with_the_dead_letter),
        SEAM_TEST(other_partitions_flow_and_the_descriptor_is_quiet_meanwhile),
        SEAM_TEST(poll_that_waits_gets_the_retry),
        SEAM_TEST(seek_ends_even_the_longest_wait),
    };
    check_select(argc, argv);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
