/* A producer that has no room: it is refused or waits, and never drops. */
#include <errno.h>
#include <stdatomic.h>

#include "fixture.h"
#include "process.h"
#include "seam.h"
#include "traffic.h"

#define SMALL_TOPIC TOPIC(.max_bytes = 256 * KIB, .segment_bytes = 16 * KIB)
#define LARGE_BYTES (150 * KIB) /* SMALL_TOPIC has room for one such message */

struct sender {
    struct weir_producer *producer;
    uint64_t first;
    uint64_t count;
    uint32_t partitions;
    int result;
    atomic_bool is_done;
};

static void *send_patiently(void *context)
{
    struct sender *sender = context;
    for (uint64_t i = 0; i < sender->count && sender->result == WEIR_OK; i++) {
        uint32_t partition = sender->partitions > 0 ? (uint32_t)(i % sender->partitions) : 0;
        sender->result = traffic_send(sender->producer, TO_PARTITION(partition), sender->first + i,
                                      TRAFFIC_VALUE_BYTES, WEIR_FOREVER);
    }
    return NULL;
}

static uint32_t producer_state(struct fixture *fixture)
{
    struct weir_client_info clients[2] = {0};
    assert_ok(weir_client_list(fixture->balancer, clients, 2, sizeof *clients, &why));
    return clients[clients[0].kind == WEIR_CLIENT_PRODUCER ? 0 : 1].state;
}

static void full_topic_refuses_at_the_timeout_and_keeps_what_it_took(void **state)
{
    struct fixture *fixture = fixture_start(state, 0, SMALL_TOPIC);
    struct weir_producer *producer = fixture_producer(fixture, "alarms");
    uint64_t count = traffic_fill(producer, 0);
    uint64_t refused = fixture_topic_info(fixture, "alarms").refused_full;
    int64_t start_ns = check_now_ns();
    assert_refused(traffic_send(producer, NULL, 0, 200, 5 * WEIR_MILLISECOND), WEIR_E_FULL,
                   "alarms");
    assert_true(check_now_ns() - start_ns >= 5 * WEIR_MILLISECOND);
    assert_int_equal(fixture_topic_info(fixture, "alarms").refused_full, refused + 1);
    assert_in_range(count * TRAFFIC_VALUE_BYTES, 100 * KIB, 256 * KIB);
    fixture_reopen(fixture);
    traffic_expect(fixture_consumer(fixture, "alarms", NULL), 0, count);
    assert_int_equal(fixture_topic_info(fixture, "alarms").accepted, count);
    assert_int_equal(fixture_topic_info(fixture, "alarms").refused_full, refused + 1);
}

static void message_that_could_never_fit_the_topic_is_refused_at_once(void **state)
{
    struct fixture *fixture = fixture_start(state, 0, SMALL_TOPIC);
    struct weir_producer *producer = NULL;
    assert_ok(weir_producer_open(fixture->bus, "alarms", NULL, &producer, &why));
    assert_refused(traffic_send(producer, NULL, 0, 512 * KIB, WEIR_FOREVER), WEIR_E_LIMIT, "");
}

static void waiting_producer_goes_on_as_the_group_commits(void **state)
{
    struct fixture *fixture = fixture_start(state, 0, SMALL_TOPIC);
    struct weir_consumer *consumer = fixture_consumer(fixture, "alarms", CONSUMER(.group = "g"));
    struct sender sender = {.producer = fixture_producer(fixture, "alarms"), .count = 10000};
    pthread_t thread = process_start_thread(send_patiently, &sender);
    assert_eventually(producer_state(fixture) == WEIR_CLIENT_STATE_WAITING);
    for (uint64_t first = 0; first < sender.count; first += 100) {
        traffic_expect(consumer, first, 100);
        traffic_commit(consumer);
    }
    process_join(thread);
    assert_int_equal(sender.result, WEIR_OK);
}

static void accepted_messages_are_stored_although_max_bytes_is_lowered(void **state)
{
    struct fixture *fixture =
        fixture_start(state, WEIR_OPEN_THREADLESS, TOPIC(.segment_bytes = 4 * KIB));
    struct weir_consumer *consumer = fixture_consumer(fixture, "alarms", CONSUMER(.group = "g"));
    struct weir_producer *producer = fixture_producer(fixture, "alarms");
    traffic_publish(producer, NULL, 0, 200);
    assert_ok(weir_topic_set(fixture->balancer, "alarms",
                             TOPIC(.segment_bytes = 4 * KIB, .max_bytes = 32 * KIB), &why));
    assert_ok(weir_bus_flush(fixture->bus, WEIR_LEVEL_STORED, 0, &why));
    /* The producer keeps what it had been promised. */
    const uint64_t count = 200 + traffic_fill(producer, 200);
    assert_in_range(count, 200, 600);
    traffic_expect(consumer, 0, count);
    traffic_commit(consumer);
    weir_consumer_release(consumer);
    traffic_publish(producer, NULL, count, 1);
}

static void wake_ends_the_present_or_the_next_wait(void **state)
{
    struct fixture *fixture = fixture_start(state, 0, SMALL_TOPIC);
    struct sender sender = {.producer = fixture_producer(fixture, "alarms"), .count = 1};
    traffic_fill(sender.producer, 0);
    weir_producer_wake(sender.producer);
    assert_refused(traffic_send(sender.producer, NULL, 0, 200, WEIR_FOREVER), WEIR_E_FULL, "");
    pthread_t thread = process_start_thread(send_patiently, &sender);
    assert_eventually(producer_state(fixture) == WEIR_CLIENT_STATE_WAITING);
    weir_producer_wake(sender.producer);
    process_join(thread);
    assert_int_equal(sender.result, WEIR_E_FULL);
}

static void deleting_the_topic_ends_a_wait(void **state)
{
    struct fixture *fixture = fixture_start(state, 0, SMALL_TOPIC);
    struct sender sender = {.producer = fixture_producer(fixture, "alarms"), .count = 1};
    traffic_fill(sender.producer, 0);
    pthread_t thread = process_start_thread(send_patiently, &sender);
    assert_eventually(producer_state(fixture) == WEIR_CLIENT_STATE_WAITING);
    assert_ok(weir_topic_delete(fixture->balancer, "alarms", &why));
    process_join(thread);
    assert_int_equal(sender.result, WEIR_E_NOT_FOUND);
}

static void descriptor_tells_when_a_refused_publish_is_worth_a_retry(void **state)
{
    struct fixture *fixture = fixture_start(state, 0, SMALL_TOPIC);
    struct weir_consumer *consumer = fixture_consumer(fixture, "alarms", CONSUMER(.group = "g"));
    struct weir_producer *producer = fixture_producer(fixture, "alarms");
    int fd = assert_ok(weir_producer_fd(producer, &why));
    uint64_t count = traffic_fill(producer, 0);
    assert_eventually(traffic_send(producer, NULL, count, 200, 0) == WEIR_E_FULL &&
                      !process_is_readable(fd, 5 * WEIR_MILLISECOND));
    traffic_expect(consumer, 0, count);
    traffic_commit(consumer);
    weir_consumer_release(consumer);
    do {
        assert_true(process_is_readable(fd, PATIENCE_NS));
    } while (traffic_send(producer, NULL, count, 200, 0) != WEIR_OK);
    traffic_expect(consumer, count, 1);
}

static struct weir_producer *large_producer(struct fixture *fixture)
{
    struct weir_producer *producer = NULL;
    assert_ok(
        weir_producer_open(fixture->bus, "alarms", PRODUCER(.ring_bytes = MIB), &producer, &why));
    return producer;
}

static int64_t ask_for_much_and_give_up(void *context, void *value, size_t capacity)
{
    (void)context;
    (void)value;
    return capacity < LARGE_BYTES ? (int64_t)LARGE_BYTES : -1;
}

static void idle_producer_keeps_no_room_that_it_reserved_and_did_not_use(void **state)
{
    struct fixture *fixture = fixture_start(state, WEIR_OPEN_THREADLESS, SMALL_TOPIC);
    void *value = NULL;
    struct weir_producer *producer = large_producer(fixture);
    assert_ok(weir_producer_reserve(producer, NULL, LARGE_BYTES, &value, 0, &why));
    assert_ok(weir_producer_commit(producer, 0, &why));
    producer = large_producer(fixture);
    assert_ok(weir_producer_reserve(producer, NULL, LARGE_BYTES, &value, 0, &why));
    weir_producer_abort(producer);
    producer = large_producer(fixture);
    assert_ok(weir_producer_reserve(producer, NULL, LARGE_BYTES, &value, 0, &why));
    assert_refused(weir_producer_commit(producer, MIB, &why), WEIR_E_INVALID, "reserved");
    assert_refused(weir_producer_serialize(large_producer(fixture), NULL, ask_for_much_and_give_up,
                                           NULL, 0, &why),
                   WEIR_E_CALLBACK, "gave up");
    assert_ok(traffic_send(large_producer(fixture), NULL, 0, LARGE_BYTES, 0));
}

static void *send_one_large(void *context)
{
    struct sender *sender = context;
    sender->result = traffic_send(sender->producer, NULL, 0, LARGE_BYTES, WEIR_FOREVER);
    sender->is_done = true;
    return NULL;
}

/* Without a sync interval, no checkpoint comes by and wakes the waiter by chance. */
static void waiter_is_woken_when_the_reservation_in_its_way_ends(void **state)
{
    struct fixture *fixture = *state;
    fixture->options.sync_interval_ns = -1;
    fixture_start(state, 0, TOPIC(.max_bytes = 256 * KIB, .when_full = WEIR_FULL_DROP_OLDEST));
    struct weir_producer *waiter = large_producer(fixture);
    struct weir_producer *holder = large_producer(fixture);
    for (size_t used = 0; used <= LARGE_BYTES; used += LARGE_BYTES) {
        struct sender sender = {.producer = waiter};
        void *value = NULL;
        assert_ok(weir_producer_reserve(holder, NULL, LARGE_BYTES, &value, PATIENCE_NS, &why));
        pthread_t thread = process_start_thread(send_one_large, &sender);
        assert_eventually(producer_state(fixture) == WEIR_CLIENT_STATE_WAITING);
        assert_ok(weir_producer_commit(holder, used, &why));
        assert_eventually(sender.is_done);
        process_join(thread);
        assert_int_equal(sender.result, WEIR_OK);
    }
}

static void lowered_max_bytes_is_reached_around_a_view(void **state)
{
    struct fixture *fixture =
        fixture_start(state, WEIR_OPEN_THREADLESS, TOPIC(.when_full = WEIR_FULL_DROP_OLDEST));
    struct weir_producer *producer = large_producer(fixture);
    struct weir_consumer *reader = fixture_consumer(fixture, "alarms", NULL);
    assert_ok(traffic_send(producer, NULL, 0, LARGE_BYTES, 0));
    traffic_expect(reader, 0, 1);
    void *value = NULL;
    assert_ok(weir_producer_reserve(producer, NULL, LARGE_BYTES, &value, 0, &why));
    assert_ok(weir_topic_set(fixture->balancer, "alarms",
                             TOPIC(.when_full = WEIR_FULL_DROP_OLDEST, .max_bytes = 256 * KIB),
                             &why));
    assert_ok(weir_producer_commit(producer, LARGE_BYTES, &why));
    while (fixture_step(fixture) >= 0) {
        seam_pass(WEIR_SECOND);
    }
    assert_int_equal(fixture_partition(fixture, "alarms", 0).end_offset, 2);
    assert_true(scratch_disk_bytes(scratch_join(fixture->store.text, "broker-0").text) <=
                256 * KIB);
    assert_int_equal(traffic_expect_gap(reader, WEIR_GAP_EVICTED).next_offset, 2);
}

static void empty_topic_that_ages_does_not_signal_a_refused_producer(void **state)
{
    struct fixture *fixture = fixture_start(state, WEIR_OPEN_THREADLESS, SMALL_TOPIC);
    fixture_topic(fixture, "aging", TOPIC(.max_age_ns = SEAM_HOUR));
    struct weir_producer *producer = fixture_producer(fixture, "alarms");
    int fd = assert_ok(weir_producer_fd(producer, &why));
    traffic_fill(producer, 0);
    assert_ok(weir_bus_flush(fixture->bus, WEIR_LEVEL_DURABLE, PATIENCE_NS, &why));
    fixture_step(fixture);
    assert_refused(traffic_send(producer, NULL, 0, 200, 0), WEIR_E_FULL, "");
    fixture_step(fixture);
    assert_false(process_is_readable(fd, 0));
}

static void flush_names_the_deletion_of_its_topic(void **state)
{
    struct fixture *fixture = fixture_start(state, WEIR_OPEN_THREADLESS, NULL);
    struct weir_producer *producer = fixture_producer(fixture, "alarms");
    traffic_publish(producer, NULL, 0, 1);
    fixture_store(fixture);
    assert_ok(weir_topic_delete(fixture->balancer, "alarms", &why));
    assert_refused(weir_producer_flush(producer, WEIR_LEVEL_DURABLE, WEIR_FOREVER, &why),
                   WEIR_E_NOT_FOUND, "deleted");
}

static void ring_that_cannot_drain_refuses_and_drops_nothing(void **state)
{
    struct fixture *fixture = *state;
    fixture_use_brokers(fixture, 1);
    struct weir_producer *producer = fixture_producer(fixture_start(state, 0, NULL), "alarms");
    uint64_t count = 0;
    seam_break(CALL_FALLOCATE | CALL_CREATE_DIRECTORY, fixture->brokers[0].text, ENOSPC);
    while (traffic_send(producer, NULL, count, TRAFFIC_VALUE_BYTES, 0) == WEIR_OK) {
        assert_true(++count < FIXTURE_RING_BYTES);
    }
    struct weir_topic_info info = fixture_topic_info(fixture, "alarms");
    assert_int_equal(info.refused_ring + info.refused_fault, 1);
    assert_refused(weir_producer_flush(producer, WEIR_LEVEL_STORED, PATIENCE_NS, &why),
                   WEIR_E_NO_SPACE, "");
    assert_refused(weir_producer_close(producer, &why), WEIR_E_NO_SPACE, "");
    seam_mend();
    seam_pass(SEAM_MINUTE);
    traffic_expect(fixture_consumer(fixture, "alarms", NULL), 0, count);
    assert_eventually(weir_bus_status(fixture->bus, NULL) == WEIR_OK);
}

static void rings_come_out_of_the_budget_and_go_back(void **state)
{
    struct fixture *fixture = *state;
    struct weir_producer *first = NULL;
    struct weir_producer *second = NULL;
    fixture->options.budget_bytes = 4 * MIB;
    struct weir_bus *bus = fixture_start(state, 0, NULL)->bus;
    assert_ok(weir_producer_open(bus, "alarms", NULL, &first, &why));
    assert_in_range(fixture_stats(fixture).ring_bytes, 512 * KIB, 600 * KIB);
    assert_ok(weir_producer_close(first, &why));
    assert_ok(weir_producer_open(bus, "alarms", PRODUCER(.ring_bytes = 2 * MIB), &first, &why));
    assert_refused(
        weir_producer_open(bus, "alarms", PRODUCER(.ring_bytes = 2 * MIB), &second, &why),
        WEIR_E_FULL, "budget");
    assert_ok(weir_producer_close(first, &why));
    assert_ok(weir_producer_open(bus, "alarms", PRODUCER(.ring_bytes = 2 * MIB), &second, &why));
}

static void producer_that_is_refused_leaves_no_ring_behind(void **state)
{
    struct fixture *fixture = fixture_start(state, WEIR_OPEN_THREADLESS, NULL);
    struct weir_producer *producer = NULL;
    assert_refused(weir_producer_open(fixture->bus, "alarms", PRODUCER(.ring_bytes = 1024 * MIB),
                                      &producer, &why),
                   WEIR_E_LIMIT, "budget");
    for (int client = 0; client < WEIR_MAX_CLIENTS; client++) {
        fixture_consumer(fixture, "alarms", NULL);
    }
    assert_refused(weir_producer_open(fixture->bus, "alarms", NULL, &producer, &why), WEIR_E_LIMIT,
                   "clients");
    assert_int_equal(fixture_stats(fixture).ring_bytes, 0);
    assert_in_range(scratch_disk_bytes(fixture->root.text), 0, MIB);
}

static void order_holds_for_each_producer_and_partition(void **state)
{
    enum {
        SENDERS = 4,
        PARTITIONS = 3
    };
    struct fixture *fixture =
        fixture_start(state, 0, TOPIC(.partitions = PARTITIONS, .max_bytes = 2 * MIB));
    struct weir_consumer *consumer = fixture_consumer(fixture, "alarms", CONSUMER(.group = "g"));
    const uint64_t each = quick_or_long(10000, 1000000);
    struct sender senders[SENDERS];
    pthread_t threads[SENDERS];
    uint64_t seen[SENDERS][PARTITIONS] = {0};
    for (size_t i = 0; i < SENDERS; i++) {
        senders[i] = (struct sender){
            fixture_producer(fixture, "alarms"), i * each, each, PARTITIONS, WEIR_OK, false};
        threads[i] = process_start_thread(send_patiently, &senders[i]);
    }
    for (uint64_t i = 0; i < SENDERS * each; i++) {
        struct weir_message message = traffic_next(consumer);
        uint64_t sender = traffic_number(&message) / each;
        assert_true(sender < SENDERS);
        assert_int_equal(message.sequence,
                         seen[sender][message.partition]++ * PARTITIONS + message.partition);
        traffic_commit(consumer);
    }
    for (size_t i = 0; i < SENDERS; i++) {
        process_join(threads[i]);
    }
    traffic_expect_none(consumer);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        SEAM_TEST(full_topic_refuses_at_the_timeout_and_keeps_what_it_took),
        SEAM_TEST(message_that_could_never_fit_the_topic_is_refused_at_once),
        SEAM_TEST(waiting_producer_goes_on_as_the_group_commits),
        SEAM_TEST(accepted_messages_are_stored_although_max_bytes_is_lowered),
        SEAM_TEST(wake_ends_the_present_or_the_next_wait),
        SEAM_TEST(deleting_the_topic_ends_a_wait),
        SEAM_TEST(descriptor_tells_when_a_refused_publish_is_worth_a_retry),
        SEAM_TEST(idle_producer_keeps_no_room_that_it_reserved_and_did_not_use),
        SEAM_TEST(waiter_is_woken_when_the_reservation_in_its_way_ends),
        SEAM_TEST(lowered_max_bytes_is_reached_around_a_view),
        SEAM_TEST(empty_topic_that_ages_does_not_signal_a_refused_producer),
        SEAM_TEST(flush_names_the_deletion_of_its_topic),
        SEAM_TEST(ring_that_cannot_drain_refuses_and_drops_nothing),
        SEAM_TEST(rings_come_out_of_the_budget_and_go_back),
        SEAM_TEST(producer_that_is_refused_leaves_no_ring_behind),
        SEAM_TEST(order_holds_for_each_producer_and_partition),
    };
    check_select(argc, argv);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
