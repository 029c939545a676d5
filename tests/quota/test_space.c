/* Whatever takes space asks first: a backlog, a group, a message, a replica, a move. */
#include <errno.h>
#include <stdio.h>

#include "fixture.h"
#include "process.h"
#include "seam.h"
#include "traffic.h"

#define VALUE_BYTES 1000U

static struct fixture *open_store(void **state, uint32_t flags, uint64_t budget_bytes)
{
    struct fixture *fixture = *state;
    fixture->options.flags = flags;
    fixture->options.budget_bytes = budget_bytes;
    fixture_open(fixture);
    return fixture;
}

static struct weir_producer *open_producer(struct fixture *fixture, const char *topic,
                                           const struct weir_producer_options *options)
{
    struct weir_producer *producer = NULL;
    assert_ok(weir_producer_open(fixture->bus, topic, options, &producer, &why));
    return producer;
}

static int send_in_turn(struct weir_producer *producer, uint32_t partitions, uint64_t number,
                        size_t size)
{
    return traffic_send(producer, TO_PARTITION((uint32_t)(number % partitions)), number, size,
                        PATIENCE_NS);
}

/* Gives a topic values of about this many bytes, durably, and returns their number. */
static uint64_t lay_backlog(struct fixture *fixture, const char *topic, uint64_t bytes)
{
    const uint32_t partitions = fixture_topic_info(fixture, topic).partitions;
    struct weir_producer *producer = fixture_producer(fixture, topic);
    const uint64_t count = bytes / VALUE_BYTES;
    for (uint64_t number = 0; number < count; number++) {
        assert_ok(send_in_turn(producer, partitions, number, VALUE_BYTES));
    }
    assert_ok(weir_producer_close(producer, &why));
    assert_ok(weir_bus_flush(fixture->bus, WEIR_LEVEL_DURABLE, PATIENCE_NS, &why));
    return count;
}

/* A group that reads later finds every message, and no gap. */
static void expect_backlog(struct fixture *fixture, const char *topic, uint64_t count)
{
    struct weir_consumer *consumer = fixture_consumer(fixture, topic, NULL);
    for (uint64_t left = count; left > 0; left--) {
        const struct weir_message message = traffic_next(consumer);
        assert_int_equal(message.kind, WEIR_KIND_MESSAGE);
        assert_true(traffic_number(&message) < count);
    }
    traffic_expect_none(consumer);
    assert_ok(weir_consumer_close(consumer, &why));
    assert_int_equal(fixture_topic_info(fixture, topic).evicted, 0);
}

static void expect_budget_held(const struct fixture *fixture)
{
    assert_in_range(scratch_disk_bytes(fixture->root.text), 0, fixture->options.budget_bytes);
}

/* Joins a group and leaves it again, or returns the refusal. */
static int visit_group(struct fixture *fixture, const char *topic, const char *group)
{
    struct weir_consumer *consumer = NULL;
    const int code =
        weir_consumer_open(fixture->bus, &topic, 1, CONSUMER(.group = group), &consumer, &why);
    return code < 0 ? code : weir_consumer_close(consumer, &why);
}

/* Headroom */

static void pass_messages_beside_a_backlog(void **state, uint32_t when_full, int32_t priority)
{
    struct fixture *fixture = open_store(state, 0, 16 * MIB);
    fixture_topic(fixture, "input",
                  TOPIC(.partitions = 4, .when_full = when_full, .priority = priority));
    fixture_topic(fixture, "output", NULL);
    assert_ok(visit_group(fixture, "input", "stage"));
    if (when_full == WEIR_FULL_REJECT) {
        (void)traffic_fill(fixture_producer(fixture, "input"), 0);
    } else {
        (void)lay_backlog(fixture, "input", 24 * MIB);
    }
    struct weir_producer *producer = open_producer(fixture, "output", NULL);
    struct weir_consumer *consumer = fixture_consumer(fixture, "output", CONSUMER(.group = "end"));
    /* Several times the headroom, so it is used again and again. */
    for (uint64_t first = 0; first < 15000; first += 100) {
        traffic_publish(producer, NULL, first, 100);
        traffic_expect(consumer, first, 100);
        traffic_commit(consumer);
        weir_consumer_release(consumer);
    }
    fixture_close(fixture);
    expect_budget_held(fixture);
    fixture_wipe(fixture);
}

static void backlog_that_rejects_leaves_room_for_another_topic(void **state)
{
    for (int32_t priority = -1; priority <= 1; priority++) {
        pass_messages_beside_a_backlog(state, WEIR_FULL_REJECT, priority);
    }
}

static void backlog_that_drops_leaves_room_for_another_topic(void **state)
{
    for (int32_t priority = -1; priority <= 1; priority++) {
        pass_messages_beside_a_backlog(state, WEIR_FULL_DROP_OLDEST, priority);
    }
}

/* Groups */

/* Makes groups until one is refused, and returns how many it made. */
static uint32_t fill_with_groups(struct fixture *fixture, const char *topic)
{
    int code = WEIR_OK;
    uint32_t made = 0;
    for (; code == WEIR_OK; made += code == WEIR_OK) {
        char group[32];
        (void)snprintf(group, sizeof group, "group-%u", made);
        code = visit_group(fixture, topic, group);
        expect_budget_held(fixture);
    }
    assert_refused(code, WEIR_E_FULL, "");
    return made;
}

static void groups_are_refused_once_they_do_not_fit(void **state)
{
    struct fixture *fixture = open_store(state, WEIR_OPEN_THREADLESS, MIB);
    fixture_topic(fixture, "alarms", NULL);
    (void)traffic_fill(fixture_producer(fixture, "alarms"), 0);
    const uint32_t made = fill_with_groups(fixture, "alarms");
    assert_true(made >= 1);
    assert_int_equal(
        weir_group_list(fixture->balancer, NULL, 0, sizeof(struct weir_group_info), &why), made);
    assert_ok(weir_bus_status(fixture->bus, &why));
}

static void full_store_lets_a_first_group_and_every_old_one_join(void **state)
{
    struct fixture *fixture = open_store(state, WEIR_OPEN_THREADLESS, 2 * MIB);
    fixture_topic(fixture, "alarms", NULL);
    fixture_topic(fixture, "unread", TOPIC(.partitions = 8));
    /* It has never had a member. */
    assert_ok(weir_group_reset(fixture->balancer, "planned", "alarms", WEIR_ALL_PARTITIONS,
                               WEIR_SEEK_START, 0, &why));
    assert_ok(visit_group(fixture, "alarms", "old"));
    const uint64_t count = traffic_fill(fixture_producer(fixture, "alarms"), 0);
    (void)fill_with_groups(fixture, "alarms");
    assert_ok(visit_group(fixture, "unread", "first"));
    assert_ok(visit_group(fixture, "alarms", "planned"));
    expect_budget_held(fixture);
    fixture_reopen(fixture);
    struct weir_consumer *consumer = fixture_consumer(fixture, "alarms", CONSUMER(.group = "old"));
    traffic_expect(consumer, 0, count);
    traffic_commit(consumer);
    expect_budget_held(fixture);
}

/* What is accepted can be stored */

/* Sends from `first` until the topic is full, and returns the next number. Keys scatter unevenly.
 */
static uint64_t send_until_full(struct weir_producer *producer, uint64_t first, size_t size)
{
    for (uint64_t number = first;;) {
        const int code = traffic_send(producer, ENVELOPE(.key = &number, .key_size = sizeof number),
                                      number, size, 0);
        if (code == WEIR_E_FULL) {
            return number;
        }
        if (code == WEIR_E_AGAIN) {
            assert_ok(weir_producer_flush(producer, WEIR_LEVEL_STORED, PATIENCE_NS, &why));
        } else {
            assert_ok(code);
            number++;
        }
    }
}

static void fill_and_store(void **state, uint32_t partitions, size_t size)
{
    struct fixture *fixture = open_store(state, WEIR_OPEN_THREADLESS, 2 * MIB);
    fixture_topic(fixture, "alarms", TOPIC(.partitions = partitions));
    const uint64_t count = send_until_full(open_producer(fixture, "alarms", NULL), 0, size);
    assert_true(count > 0);
    fixture_store(fixture);
    expect_budget_held(fixture);
    expect_backlog(fixture, "alarms", count);
    fixture_wipe(fixture);
}

static void all_that_was_accepted_is_stored_at_any_size(void **state)
{
    static const uint32_t partitions[] = {1, 3, 16, 40};
    static const size_t sizes[] = {8, 200, 2100, 4100, 33000, 100000};
    for (size_t i = 0; i < COUNT_OF(partitions) * COUNT_OF(sizes); i++) {
        fill_and_store(state, partitions[i / COUNT_OF(sizes)], sizes[i % COUNT_OF(sizes)]);
    }
}

static void all_that_was_accepted_is_stored_after_max_bytes_is_lowered(void **state)
{
    struct fixture *fixture = open_store(state, WEIR_OPEN_THREADLESS, 32 * MIB);
    fixture_topic(fixture, "alarms", TOPIC(.partitions = 4));
    struct weir_producer *producer = open_producer(fixture, "alarms", NULL);
    for (uint64_t number = 0; number < 1000; number++) {
        assert_ok(send_in_turn(producer, 4, number, VALUE_BYTES));
    }
    assert_ok(weir_topic_set(fixture->balancer, "alarms", TOPIC(.max_bytes = 256 * KIB), &why));
    /* The producer may still hold credit from before. */
    const uint64_t count = send_until_full(producer, 1000, VALUE_BYTES);
    fixture_store(fixture);
    expect_backlog(fixture, "alarms", count);
}

static void durable_send_that_is_refused_has_published_nothing(void **state)
{
    struct fixture *fixture = open_store(state, 0, 2 * MIB);
    fixture_topic(fixture, "alarms", TOPIC(.partitions = 16));
    struct weir_producer *producer =
        open_producer(fixture, "alarms", PRODUCER(.flags = WEIR_PRODUCER_DURABLE));
    uint64_t count = 0;
    for (uint32_t round = 0; round < 5; round++) {
        count = send_until_full(producer, count, 4100);
        assert_int_equal(fixture_topic_info(fixture, "alarms").accepted, count);
    }
    fixture_store(fixture);
    expect_backlog(fixture, "alarms", count);
}

/* A lower budget after a kill */

static void leave_a_default_ring(void *context)
{
    struct fixture *fixture = open_store(&context, WEIR_OPEN_THREADLESS, 64 * MIB);
    fixture_topic(fixture, "alarms", NULL);
    traffic_publish(open_producer(fixture, "alarms", NULL), NULL, 0, 20);
}

static void reopen_with_less_after_a_kill(struct fixture *fixture, uint64_t budget_bytes)
{
    assert_int_equal(process_wait(process_fork(leave_a_default_ring, fixture)), 0);
    fixture->options.budget_bytes = budget_bytes;
    const int code = weir_bus_open(fixture->store.text, &fixture->options, &fixture->bus, &why);
    if (code < 0) {
        assert_non_null(strstr(why.text, "budget"));
        fixture->options.budget_bytes = 64 * MIB;
        fixture_open(fixture);
    }
    fixture_store(fixture);
    traffic_publish(open_producer(fixture, "alarms", NULL), NULL, 20, 20);
    traffic_expect(fixture_consumer(fixture, "alarms", NULL), 0, 40);
    assert_ok(weir_bus_status(fixture->bus, &why));
    fixture_close(fixture);
    expect_budget_held(fixture);
    fixture_wipe(fixture);
}

static void ring_left_by_a_kill_is_stored_under_a_lower_budget(void **state)
{
    for (uint64_t budget_bytes = MIB; budget_bytes <= 3 * MIB; budget_bytes += MIB / 2) {
        reopen_with_less_after_a_kill(*state, budget_bytes);
    }
}

/* Replicas and moves */

/* The most disk that the store ever had. Its bus must be threadless, or a walk could count twice.
 */
static struct {
    const char *root;
    uint64_t bytes;
} peak;

static void note_peak(void *context, struct seam_call *call)
{
    (void)context;
    /* Only these give disk back, so the peak is just before one of them, or at the end. */
    if (!call->is_over && (call->kind & (CALL_UNLINK | CALL_TRUNCATE | CALL_RENAME)) != 0) {
        const uint64_t bytes = scratch_disk_bytes(peak.root);
        peak.bytes = bytes > peak.bytes ? bytes : peak.bytes;
    }
}

static void watch_peak(const struct fixture *fixture)
{
    peak.root = fixture->root.text;
    peak.bytes = 0;
    seam_watch(note_peak, NULL);
}

static void expect_peak_within_budget(const struct fixture *fixture)
{
    seam_watch(NULL, NULL);
    assert_in_range(peak.bytes, 0, fixture->options.budget_bytes);
    expect_budget_held(fixture);
}

/* Makes the topic "bulk", with a group that has committed nothing. */
static struct fixture *open_with_bulk(void **state, size_t brokers, uint32_t partitions,
                                      uint32_t when_full)
{
    fixture_use_brokers(*state, brokers);
    struct fixture *fixture = open_store(state, WEIR_OPEN_THREADLESS, 16 * MIB);
    fixture_topic(fixture, "bulk", TOPIC(.partitions = partitions, .when_full = when_full));
    assert_ok(visit_group(fixture, "bulk", "late"));
    return fixture;
}

static int set_replicas(struct fixture *fixture, uint32_t replicas, uint32_t when_full)
{
    return weir_topic_set(fixture->balancer, "bulk",
                          TOPIC(.replicas = replicas, .when_full = when_full), &why);
}

static void replicas_that_would_take_a_reserve_or_evict_are_refused(void **state)
{
    for (uint32_t policy = WEIR_FULL_REJECT; policy <= WEIR_FULL_DROP_OLDEST; policy++) {
        struct fixture *fixture = open_with_bulk(state, 2, 2, policy);
        fixture_topic(fixture, "critical", TOPIC(.reserve_bytes = 6 * MIB));
        /* Twice this fits in the budget, but not beside the reserve. */
        const uint64_t count = lay_backlog(fixture, "bulk", 11 * MIB / 2);
        assert_refused(set_replicas(fixture, 2, policy), WEIR_E_FULL, "bytes");
        assert_int_equal(fixture_topic_info(fixture, "bulk").replicas, 1);
        (void)lay_backlog(fixture, "critical", 4 * MIB);
        expect_backlog(fixture, "bulk", count);
        fixture_wipe(fixture);
    }
}

static void replicas_fit_once_the_backlog_is_committed(void **state)
{
    struct fixture *fixture = open_with_bulk(state, 2, 2, WEIR_FULL_REJECT);
    (void)lay_backlog(fixture, "bulk", 10 * MIB);
    assert_refused(set_replicas(fixture, 2, WEIR_FULL_REJECT), WEIR_E_FULL, "bytes");
    assert_ok(weir_group_reset(fixture->balancer, "late", "bulk", WEIR_ALL_PARTITIONS,
                               WEIR_SEEK_END, 0, &why));
    watch_peak(fixture);
    assert_ok(set_replicas(fixture, 2, WEIR_FULL_REJECT));
    assert_ok(weir_broker_rebalance(fixture->balancer, PATIENCE_NS, &why));
    assert_int_equal(fixture_stats(fixture).degraded_partitions, 0);
    expect_peak_within_budget(fixture);
}

static void removal_needs_room_for_only_one_partition_and_evicts_nothing(void **state)
{
    for (uint32_t policy = WEIR_FULL_DROP_OLDEST; policy >= WEIR_FULL_REJECT; policy--) {
        struct fixture *fixture = open_with_bulk(state, 2, 16, policy);
        const uint64_t count = lay_backlog(fixture, "bulk", 11 * MIB);
        watch_peak(fixture);
        assert_ok(weir_broker_remove(fixture->balancer, 0, PATIENCE_NS, &why));
        expect_peak_within_budget(fixture);
        assert_int_equal(fixture_broker(fixture, 1).partitions, 16);
        expect_backlog(fixture, "bulk", count);
        fixture_wipe(fixture);
    }
}

static void removal_by_the_workers_evicts_nothing(void **state)
{
    struct fixture *fixture = open_with_bulk(state, 3, 6, WEIR_FULL_DROP_OLDEST);
    const uint64_t count = lay_backlog(fixture, "bulk", 11 * MIB);
    fixture->options.flags = 0;
    fixture_reopen(fixture);
    /* Each of the other two could take a partition at the same time, and only one fits. */
    assert_ok(weir_broker_remove(fixture->balancer, 0, PATIENCE_NS, &why));
    expect_backlog(fixture, "bulk", count);
}

static void rebalance_of_a_nearly_full_store_evicts_nothing(void **state)
{
    struct fixture *fixture = open_with_bulk(state, 1, 16, WEIR_FULL_DROP_OLDEST);
    const uint64_t count = lay_backlog(fixture, "bulk", 11 * MIB);
    assert_int_equal(weir_broker_add(fixture->balancer, fixture->brokers[1].text, 0, &why), 1);
    watch_peak(fixture);
    assert_ok(weir_broker_rebalance(fixture->balancer, PATIENCE_NS, &why));
    expect_peak_within_budget(fixture);
    assert_in_range(fixture_broker(fixture, 1).partitions, 7, 9);
    expect_backlog(fixture, "bulk", count);
}

static void rebalance_without_room_for_a_partition_evicts_nothing(void **state)
{
    struct fixture *fixture = open_with_bulk(state, 1, 2, WEIR_FULL_DROP_OLDEST);
    const uint64_t count = lay_backlog(fixture, "bulk", 12 * MIB);
    assert_int_equal(weir_broker_add(fixture->balancer, fixture->brokers[1].text, 0, &why), 1);
    watch_peak(fixture);
    const int code = weir_broker_rebalance(fixture->balancer, PATIENCE_NS, &why);
    assert_true(code == WEIR_OK || code == WEIR_E_FULL);
    expect_peak_within_budget(fixture);
    expect_backlog(fixture, "bulk", count);
}

static void removal_without_room_is_refused_at_the_start_and_keeps_none(void **state)
{
    for (uint32_t policy = WEIR_FULL_REJECT; policy <= WEIR_FULL_DROP_OLDEST; policy++) {
        struct fixture *fixture = open_with_bulk(state, 2, 1, policy);
        fixture_topic(fixture, "other", NULL);
        const uint64_t count = lay_backlog(fixture, "bulk", 9 * MIB);
        const uint32_t broker = fixture_partition(fixture, "bulk", 0).current_mask == 1 ? 0 : 1;
        assert_refused(weir_broker_remove(fixture->balancer, broker, PATIENCE_NS, &why),
                       WEIR_E_FULL, "bytes");
        (void)fixture_step(fixture);
        assert_int_equal(fixture_broker(fixture, broker).state, WEIR_BROKER_STATE_ONLINE);
        assert_int_equal(fixture_partition(fixture, "bulk", 0).behind_mask, 0);
        (void)lay_backlog(fixture, "other", 2 * MIB);
        expect_backlog(fixture, "bulk", count);
        fixture_wipe(fixture);
    }
}

/* A message that can never fit */

static void expect_never_fits(struct fixture *fixture, uint64_t ring_bytes, size_t size)
{
    struct weir_producer *producer =
        open_producer(fixture, "alarms", PRODUCER(.ring_bytes = ring_bytes));
    assert_ok(visit_group(fixture, "alarms", "late"));
    traffic_publish(producer, NULL, 0, 500);
    fixture_store(fixture);
    assert_refused(traffic_send(producer, NULL, 500, size, 0), WEIR_E_LIMIT, "");
    assert_refused(traffic_send(producer, NULL, 500, size, WEIR_FOREVER), WEIR_E_LIMIT, "");
    assert_int_equal(fixture_topic_info(fixture, "alarms").refused_size, 2);
    traffic_publish(producer, NULL, 500, 1);
    expect_backlog(fixture, "alarms", 501);
    fixture_wipe(fixture);
}

static void message_that_cannot_fit_beside_its_ring_is_beyond_a_limit(void **state)
{
    for (uint32_t policy = WEIR_FULL_REJECT; policy <= WEIR_FULL_DROP_OLDEST; policy++) {
        struct fixture *fixture = open_store(state, 0, 4 * MIB);
        fixture_topic(fixture, "alarms", TOPIC(.when_full = policy));
        expect_never_fits(fixture, 3 * MIB, 5 * MIB / 4);
    }
}

static void message_that_cannot_fit_beside_a_reserve_is_beyond_a_limit(void **state)
{
    for (uint32_t policy = WEIR_FULL_REJECT; policy <= WEIR_FULL_DROP_OLDEST; policy++) {
        struct fixture *fixture = open_store(state, 0, 32 * MIB);
        fixture_topic(fixture, "critical", TOPIC(.reserve_bytes = 15 * MIB));
        fixture_topic(fixture, "alarms", TOPIC(.when_full = policy));
        expect_never_fits(fixture, 12 * MIB, 11 * MIB / 2);
    }
}

static void message_that_cannot_fit_under_max_bytes_is_beyond_a_limit(void **state)
{
    for (uint32_t policy = WEIR_FULL_REJECT; policy <= WEIR_FULL_DROP_OLDEST; policy++) {
        struct fixture *fixture = open_store(state, 0, 32 * MIB);
        fixture_topic(fixture, "alarms", TOPIC(.when_full = policy, .max_bytes = MIB));
        /* The value alone is under the limit, and its segment is not. */
        expect_never_fits(fixture, 4 * MIB, MIB - 16);
    }
}

/* Sends until it is refused, and returns how many were taken. */
static uint64_t send_until_refused(struct weir_producer *producer)
{
    uint64_t count = 0;
    while (traffic_send(producer, NULL, count, VALUE_BYTES, WEIR_SECOND) >= 0) {
        count++;
    }
    return count;
}

static uint32_t home_of(struct fixture *fixture, const char *topic)
{
    return (uint32_t)__builtin_ctz(fixture_partition(fixture, topic, 0).current_mask);
}

static void wait_for_room_ends_if_another_disk_cannot_give_it_back(void **state)
{
    seam_simulate(1);
    fixture_use_brokers(*state, 2);
    struct fixture *fixture = open_store(state, WEIR_OPEN_THREADLESS, 4 * MIB);
    fixture_topic(fixture, "bulk", TOPIC(.when_full = WEIR_FULL_DROP_OLDEST));
    fixture_topic(fixture, "alarms", TOPIC(.priority = 1));
    assert_int_not_equal(home_of(fixture, "bulk"), home_of(fixture, "alarms"));
    (void)lay_backlog(fixture, "bulk", 4 * MIB);
    struct weir_producer *producer = fixture_producer(fixture, "alarms");

    seam_break(CALL_MODIFY, fixture->brokers[home_of(fixture, "bulk")].text, EROFS);
    const uint64_t count = send_until_refused(producer);
    assert_int_not_equal(weir_producer_flush(producer, WEIR_LEVEL_STORED, PATIENCE_NS, &why),
                         WEIR_E_AGAIN);
    seam_mend();
    seam_pass(SEAM_MINUTE);
    (void)fixture_step(fixture);
    fixture_store(fixture);
    expect_backlog(fixture, "alarms", count);
}

static void wait_for_room_ends_if_a_stale_copy_cannot_be_wiped(void **state)
{
    seam_simulate(1);
    fixture_use_brokers(*state, 2);
    struct fixture *fixture = open_store(state, WEIR_OPEN_THREADLESS, 4 * MIB);
    fixture_topic(fixture, "both", TOPIC(.replicas = 2));
    (void)lay_backlog(fixture, "both", MIB);
    seam_break(CALL_IO, fixture->brokers[0].text, EIO);
    (void)lay_backlog(fixture, "both", 4 * KIB);
    fixture_close(fixture);

    /* The stale copy is the only one that can be reached, so it is kept. */
    seam_break(CALL_IO, fixture->brokers[1].text, EIO);
    fixture_open(fixture);
    assert_int_equal(fixture_partition(fixture, "both", 0).current_mask, 0);
    fixture_topic(fixture, "alarms", NULL);
    struct weir_producer *producer = fixture_producer(fixture, "alarms");
    const uint64_t count = send_until_refused(producer);
    assert_int_not_equal(weir_producer_flush(producer, WEIR_LEVEL_STORED, PATIENCE_NS, &why),
                         WEIR_E_AGAIN);
    seam_mend();
    assert_ok(weir_topic_delete(fixture->balancer, "both", &why));
    fixture_store(fixture);
    expect_backlog(fixture, "alarms", count);
}

static void refusal_by_a_stuck_ring_leaves_the_descriptor_quiet(void **state)
{
    fixture_use_brokers(*state, 2);
    struct fixture *fixture = open_store(state, WEIR_OPEN_THREADLESS, 4 * MIB);
    fixture_topic(fixture, "bulk", TOPIC(.when_full = WEIR_FULL_DROP_OLDEST));
    fixture_topic(fixture, "alarms", TOPIC(.priority = 1));
    (void)lay_backlog(fixture, "bulk", 4 * MIB);
    struct weir_producer *producer = fixture_producer(fixture, "alarms");
    const int fd = assert_ok(weir_producer_fd(producer, &why));

    /* The room that it needs is another broker's to give back, and the bus is never stepped. */
    int code = WEIR_OK;
    while (code == WEIR_OK) {
        code = traffic_send(producer, NULL, 0, 16 * KIB, 0);
    }
    assert_int_equal(traffic_send(producer, NULL, 0, 16 * KIB, 0), WEIR_E_AGAIN);
    assert_false(process_is_readable(fd, 0));
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        SEAM_TEST(backlog_that_rejects_leaves_room_for_another_topic),
        SEAM_TEST(backlog_that_drops_leaves_room_for_another_topic),
        SEAM_TEST(groups_are_refused_once_they_do_not_fit),
        SEAM_TEST(full_store_lets_a_first_group_and_every_old_one_join),
        SEAM_TEST(all_that_was_accepted_is_stored_at_any_size),
        SEAM_TEST(all_that_was_accepted_is_stored_after_max_bytes_is_lowered),
        SEAM_TEST(durable_send_that_is_refused_has_published_nothing),
        SEAM_TEST(ring_left_by_a_kill_is_stored_under_a_lower_budget),
        SEAM_TEST(replicas_that_would_take_a_reserve_or_evict_are_refused),
        SEAM_TEST(replicas_fit_once_the_backlog_is_committed),
        SEAM_TEST(removal_needs_room_for_only_one_partition_and_evicts_nothing),
        SEAM_TEST(removal_by_the_workers_evicts_nothing),
        SEAM_TEST(rebalance_of_a_nearly_full_store_evicts_nothing),
        SEAM_TEST(rebalance_without_room_for_a_partition_evicts_nothing),
        SEAM_TEST(removal_without_room_is_refused_at_the_start_and_keeps_none),
        SEAM_TEST(message_that_cannot_fit_beside_its_ring_is_beyond_a_limit),
        SEAM_TEST(message_that_cannot_fit_beside_a_reserve_is_beyond_a_limit),
        SEAM_TEST(message_that_cannot_fit_under_max_bytes_is_beyond_a_limit),
        SEAM_TEST(wait_for_room_ends_if_another_disk_cannot_give_it_back),
        SEAM_TEST(wait_for_room_ends_if_a_stale_copy_cannot_be_wiped),
        SEAM_TEST(refusal_by_a_stuck_ring_leaves_the_descriptor_quiet),
    };
    check_select(argc, argv);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
