/* Waiting for messages: sleeping, spinning, lingering, and through a descriptor. */
#include "fixture.h"
#include "process.h"
#include "seam.h"
#include "traffic.h"

struct echo {
    struct weir_consumer *consumer;
    struct weir_producer *producer;
    uint64_t rounds;
    int result;
};

static void *echo_back(void *context)
{
    struct echo *echo = context;
    for (uint64_t i = 0; i < echo->rounds && echo->result >= 0; i++) {
        struct weir_message message;
        echo->result = traffic_poll(echo->consumer, &message, 1, WEIR_FOREVER);
        if (echo->result == 1 && echo->producer != NULL) {
            echo->result = traffic_send(echo->producer, NULL, traffic_number(&message),
                                        TRAFFIC_VALUE_BYTES, WEIR_FOREVER);
        }
    }
    return NULL;
}

static bool is_waiting(struct fixture *fixture)
{
    struct weir_client_info client = {0};
    assert_ok(weir_client_list(fixture->balancer, &client, 1, sizeof client, &why));
    return client.state == WEIR_CLIENT_STATE_WAITING;
}

/* The bus's own linger is out of reach, so that it cannot make up for a lost wake-up. */
static void play_ping_pong(void **state, uint32_t flags,
                           const struct weir_consumer_options *options, uint64_t rounds)
{
    struct fixture *fixture = *state;
    fixture->options.linger_ns = SEAM_HOUR;
    fixture->options.sync_interval_ns = -1;
    fixture_topic(fixture_start(state, flags, NULL), "replies", NULL);
    struct weir_producer *producer = fixture_producer(fixture, "alarms");
    struct weir_consumer *consumer = fixture_consumer(fixture, "replies", options);
    struct echo echo = {fixture_consumer(fixture, "alarms", options),
                        fixture_producer(fixture, "replies"), rounds, 0};
    assert_ok(weir_consumer_fd(echo.consumer, &why));
    seam_jitter();
    pthread_t thread = process_start_thread(echo_back, &echo);
    for (uint64_t i = 0; i < rounds; i++) {
        struct weir_message reply;
        traffic_publish(producer, NULL, i, 1);
        assert_int_equal(traffic_poll(consumer, &reply, 1, WEIR_FOREVER), 1);
        assert_int_equal(traffic_number(&reply), i);
    }
    process_join(thread);
}

static void ping_pong_never_stalls_between_sleepers(void **state)
{
    play_ping_pong(state, 0, NULL, quick_or_long(1000, 200000));
}

static void ping_pong_never_stalls_on_a_threadless_bus(void **state)
{
    play_ping_pong(state, WEIR_OPEN_THREADLESS, CONSUMER(.group = "g"), quick_or_long(500, 100000));
}

static void ping_pong_never_stalls_between_lingerers(void **state)
{
    play_ping_pong(state, 0, CONSUMER(.linger_ns = 50000), quick_or_long(200, 20000));
}

static void ping_pong_never_stalls_between_spinners(void **state)
{
    play_ping_pong(state, 0, CONSUMER(.flags = WEIR_CONSUMER_SPIN), quick_or_long(10, 1000));
}

static void empty_poll_lasts_its_timeout_whatever_the_wall_clock_does(void **state)
{
    const struct weir_consumer_options *ways[] = {NULL, CONSUMER(.flags = WEIR_CONSUMER_SPIN),
                                                  CONSUMER(.linger_ns = SEAM_HOUR)};
    struct fixture *fixture = fixture_start(state, 0, NULL);
    for (size_t i = 0; i < COUNT_OF(ways); i++) {
        struct weir_consumer *consumer = fixture_consumer(fixture, "alarms", ways[i]);
        struct weir_message message;
        seam_set_wall_clock(i % 2 == 0 ? 0 : INT64_MAX / 2);
        int64_t start_ns = check_now_ns();
        assert_int_equal(traffic_poll(consumer, &message, 1, 5 * WEIR_MILLISECOND), 0);
        assert_true(check_now_ns() - start_ns >= 5 * WEIR_MILLISECOND);
    }
}

static void wake_ends_the_present_or_the_next_wait(void **state)
{
    struct fixture *fixture = fixture_start(state, 0, NULL);
    for (uint32_t flags = 0; flags <= WEIR_CONSUMER_SPIN; flags++) {
        struct echo echo = {fixture_consumer(fixture, "alarms", CONSUMER(.flags = flags)), NULL, 1,
                            0};
        struct weir_message message;
        weir_consumer_wake(echo.consumer);
        assert_int_equal(traffic_poll(echo.consumer, &message, 1, WEIR_FOREVER), 0);
        pthread_t thread = process_start_thread(echo_back, &echo);
        assert_eventually(is_waiting(fixture));
        weir_consumer_wake(echo.consumer);
        process_join(thread);
        assert_int_equal(echo.result, 0);
        assert_ok(weir_consumer_close(echo.consumer, &why));
    }
}

static void descriptor_is_readable_until_a_poll_finds_nothing(void **state)
{
    struct fixture *fixture = fixture_start(state, 0, NULL);
    struct weir_producer *producer = fixture_producer(fixture, "alarms");
    struct weir_consumer *consumer = fixture_consumer(fixture, "alarms", CONSUMER(.group = "g"));
    struct weir_message message;
    traffic_publish(producer, NULL, 0, 2);
    int fd = assert_ok(weir_consumer_fd(consumer, &why));
    for (uint64_t first = 0; first < 20; first += 2) {
        assert_true(process_is_readable(fd, PATIENCE_NS));
        traffic_expect(consumer, first, 2);
        assert_eventually(traffic_poll(consumer, &message, 1, 0) == 0 &&
                          !process_is_readable(fd, 0));
        traffic_publish(producer, NULL, first + 2, 2);
    }
}

static void descriptor_becomes_readable_after_a_seek_or_a_resume(void **state)
{
    struct fixture *fixture = fixture_start(state, WEIR_OPEN_THREADLESS, NULL);
    struct weir_consumer *consumer = fixture_consumer(fixture, "alarms", NULL);
    int fd = assert_ok(weir_consumer_fd(consumer, &why));
    traffic_publish(fixture_producer(fixture, "alarms"), NULL, 0, 2);
    assert_ok(weir_consumer_stop_at(consumer, "alarms", 0, 0, &why));
    traffic_expect_none(consumer);
    assert_ok(weir_consumer_stop_at(consumer, "alarms", 0, UINT64_MAX, &why));
    assert_true(process_is_readable(fd, 0));
    traffic_expect(consumer, 0, 2);
    traffic_expect_none(consumer);
    assert_false(process_is_readable(fd, 0));
    assert_ok(weir_consumer_seek(consumer, "alarms", 0, WEIR_SEEK_START, 0, &why));
    assert_true(process_is_readable(fd, 0));
}

static void durable_consumer_is_woken_by_the_sync(void **state)
{
    struct fixture *fixture = *state;
    fixture->options.sync_interval_ns = 5 * WEIR_MILLISECOND;
    struct weir_producer *producer = fixture_producer(fixture_start(state, 0, NULL), "alarms");
    struct weir_consumer *consumer =
        fixture_consumer(fixture, "alarms", CONSUMER(.flags = WEIR_CONSUMER_DURABLE));
    for (uint64_t i = 0; i < 5; i++) {
        struct weir_message message;
        traffic_publish(producer, NULL, i, 1);
        assert_int_equal(traffic_poll(consumer, &message, 1, WEIR_FOREVER), 1);
        assert_int_equal(fixture_partition(fixture, "alarms", 0).durable_offset, i + 1);
    }
}

static void make_again_when_lost(void *context, struct weir_consumer *consumer, uint32_t change,
                                 const char *topic, uint32_t partition)
{
    (void)consumer;
    (void)partition;
    if (change == WEIR_CHANGE_LOST) {
        fixture_topic(context, topic, TOPIC(.partitions = 2));
    }
}

/* Partition 0 would give a gap at once, so the member that is watched must own another. */
static void topic_made_again_just_before_a_wait_is_listened_to(void **state)
{
    struct fixture *fixture = fixture_start(state, WEIR_OPEN_THREADLESS, TOPIC(.partitions = 2));
    struct weir_consumer *consumer = fixture_consumer(
        fixture, "alarms",
        CONSUMER(.group = "g", .on_assignment = make_again_when_lost, .context = fixture));
    struct weir_message message;
    fixture_consumer(fixture, "alarms", CONSUMER(.group = "g"));
    int fd = assert_ok(weir_consumer_fd(consumer, &why));
    traffic_expect_none(consumer);
    assert_ok(weir_topic_delete(fixture->balancer, "alarms", &why));
    assert_int_equal(traffic_poll(consumer, &message, 1, 0), 0);
    assert_int_equal(traffic_stats(consumer).partitions, 1);
    traffic_publish(fixture_producer(fixture, "alarms"), TO_PARTITION(1), 0, 1);
    assert_true(process_is_readable(fd, 0));
    traffic_expect(consumer, 0, 1);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        SEAM_TEST(ping_pong_never_stalls_between_sleepers),
        SEAM_TEST(ping_pong_never_stalls_on_a_threadless_bus),
        SEAM_TEST(ping_pong_never_stalls_between_lingerers),
        SEAM_TEST(ping_pong_never_stalls_between_spinners),
        SEAM_TEST(empty_poll_lasts_its_timeout_whatever_the_wall_clock_does),
        SEAM_TEST(wake_ends_the_present_or_the_next_wait),
        SEAM_TEST(descriptor_is_readable_until_a_poll_finds_nothing),
        SEAM_TEST(descriptor_becomes_readable_after_a_seek_or_a_resume),
        SEAM_TEST(durable_consumer_is_woken_by_the_sync),
        SEAM_TEST(topic_made_again_just_before_a_wait_is_listened_to),
    };
    check_select(argc, argv);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
