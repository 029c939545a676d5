/* Members that join, leave and stall, one step at a time, and the operator's calls on groups. */
#include "fixture.h"
#include "process.h"
#include "seam.h"
#include "traffic.h"

#define STALL_NS (10 * SEAM_MINUTE)

struct member {
    struct weir_consumer *consumer;
    uint32_t owned; /* a bit for each partition, as the callback told */
    uint32_t changes[WEIR_CHANGE_LOST + 1];
    uint64_t messages;
};

static void note_change(void *context, struct weir_consumer *consumer, uint32_t change,
                        const char *topic, uint32_t partition)
{
    struct member *member = context;
    assert_string_equal(topic, "alarms");
    assert_int_equal((member->owned >> partition) & 1, change != WEIR_CHANGE_GAINED);
    member->owned ^= 1U << partition;
    member->changes[change]++;
    if (change == WEIR_CHANGE_YIELDING) {
        traffic_commit(consumer);
    }
}

static void join(struct fixture *fixture, struct member *member)
{
    *member = (struct member){0};
    member->consumer = fixture_consumer(fixture, "alarms",
                                        CONSUMER(.group = "g", .on_assignment = note_change,
                                                 .context = member, .stall_timeout_ns = STALL_NS));
}

static void leave(struct member *member)
{
    assert_ok(weir_consumer_close(member->consumer, &why));
    assert_int_equal(member->owned, 0);
}

static void settle(struct fixture *fixture, struct member *members, size_t count)
{
    struct weir_message message;
    for (size_t turn = 0; turn < 3 * count; turn++) {
        struct member *member = &members[turn % count];
        fixture_step(fixture);
        while (assert_ok(traffic_poll(member->consumer, &message, 1, 0)) == 1) {
            member->messages++;
        }
    }
}

static uint32_t sum_changes(const struct member *members, size_t count, uint32_t change)
{
    uint32_t sum = 0;
    for (size_t i = 0; i < count; i++) {
        sum += members[i].changes[change];
    }
    return sum;
}

static void expect_even(const struct member *members, uint32_t count, uint32_t partitions)
{
    uint32_t owned = 0;
    for (size_t i = 0; i < count; i++) {
        uint32_t share = (uint32_t)__builtin_popcount(members[i].owned);
        assert_in_range(share, partitions / count, (partitions + count - 1) / count);
        assert_int_equal(traffic_stats(members[i].consumer).partitions, share);
        assert_int_equal(owned & members[i].owned, 0);
        owned |= members[i].owned;
    }
    assert_int_equal(owned, (1U << partitions) - 1);
}

static void joins_and_leaves_move_as_few_partitions_as_they_can(void **state)
{
    struct fixture *fixture = fixture_start(state, WEIR_OPEN_THREADLESS, TOPIC(.partitions = 12));
    static struct member members[14];
    for (uint32_t count = 1; count <= COUNT_OF(members); count++) {
        uint32_t yielded = sum_changes(members, count - 1, WEIR_CHANGE_YIELDING);
        join(fixture, &members[count - 1]);
        settle(fixture, members, count);
        expect_even(members, count, 12);
        assert_int_equal(sum_changes(members, count, WEIR_CHANGE_YIELDING) - yielded,
                         count == 1 ? 0 : 12 / count);
    }
    for (uint32_t count = COUNT_OF(members) - 1; count > 0; count--) {
        uint32_t yielded = sum_changes(members, count, WEIR_CHANGE_YIELDING);
        leave(&members[count]);
        settle(fixture, members, count);
        expect_even(members, count, 12);
        assert_int_equal(sum_changes(members, count, WEIR_CHANGE_YIELDING), yielded);
    }
    leave(&members[0]);
}

static void partition_moves_only_in_its_owners_poll_and_nothing_comes_twice(void **state)
{
    struct fixture *fixture = fixture_start(state, WEIR_OPEN_THREADLESS, TOPIC(.partitions = 2));
    struct weir_producer *producer = fixture_producer(fixture, "alarms");
    static struct member members[2];
    join(fixture, &members[0]);
    traffic_publish(producer, TO_PARTITION(0), 0, 10);
    traffic_publish(producer, TO_PARTITION(1), 0, 10);
    settle(fixture, members, 1);
    join(fixture, &members[1]);
    settle(fixture, &members[1], 1);
    assert_int_equal(members[1].owned, 0);
    settle(fixture, members, 2);
    traffic_publish(producer, TO_PARTITION(0), 0, 1);
    traffic_publish(producer, TO_PARTITION(1), 0, 1);
    settle(fixture, members, 2);
    assert_int_equal(members[0].messages, 21);
    assert_int_equal(members[1].messages, 1);
}

static void stalled_member_loses_its_partition_and_keeps_its_views(void **state)
{
    struct fixture *fixture =
        fixture_start(state, WEIR_OPEN_THREADLESS, TOPIC(.max_bytes = 256 * KIB));
    struct weir_producer *producer = fixture_producer(fixture, "alarms");
    static struct member members[2];
    struct weir_client_info clients[3];
    join(fixture, &members[0]);
    join(fixture, &members[1]);
    traffic_publish(producer, NULL, 0, 1);
    struct weir_message view = traffic_next(members[0].consumer);
    fixture_step(fixture);
    seam_pass(STALL_NS / 2);
    settle(fixture, &members[1], 1);
    assert_int_equal(members[1].owned, 0);
    seam_pass(STALL_NS * 3 / 4);
    for (uint64_t first = 0; first < 3000; first += 100) {
        traffic_publish(producer, NULL, first + 1, 100);
        traffic_expect(members[1].consumer, first, 100);
        traffic_commit(members[1].consumer);
    }
    assert_int_equal(weir_client_list(fixture->balancer, clients, 3, sizeof *clients, &why), 3);
    assert_int_equal((clients[0].state == WEIR_CLIENT_STATE_STALLED) +
                         (clients[1].state == WEIR_CLIENT_STATE_STALLED) +
                         (clients[2].state == WEIR_CLIENT_STATE_STALLED),
                     1);
    assert_int_equal(traffic_number(&view), 0);
    assert_refused(weir_consumer_commit(members[0].consumer, &why), WEIR_E_FENCED, "alarms");
    assert_int_equal(fixture_cursor(fixture, "g", "alarms", 0).committed_offset, 3000);
    settle(fixture, members, 1);
    assert_int_equal(members[0].changes[WEIR_CHANGE_LOST], 1);
}

static void commit_from_an_earlier_tenure_is_refused(void **state)
{
    struct fixture *fixture = fixture_start(state, WEIR_OPEN_THREADLESS, NULL);
    static struct member members[2];
    join(fixture, &members[0]);
    join(fixture, &members[1]);
    traffic_publish(fixture_producer(fixture, "alarms"), NULL, 0, 10);
    struct weir_message early = traffic_next(members[0].consumer);
    settle(fixture, &members[1], 1);
    seam_pass(2 * STALL_NS);
    traffic_expect(members[1].consumer, 0, 1);
    assert_ok(weir_consumer_seek(members[1].consumer, "alarms", 0, WEIR_SEEK_START, 0, &why));
    leave(&members[1]);
    struct weir_message again = traffic_next(members[0].consumer);
    assert_int_equal(again.offset, early.offset);
    assert_int_not_equal(again.tenure, early.tenure);
    assert_refused(weir_consumer_commit_through(members[0].consumer, &early, &why), WEIR_E_FENCED,
                   "");
    assert_int_equal(fixture_cursor(fixture, "g", "alarms", 0).committed_offset, 0);
    assert_ok(weir_consumer_commit_through(members[0].consumer, &again, &why));
}

static void slow_member_without_a_rival_keeps_its_place(void **state)
{
    struct fixture *fixture = fixture_start(state, WEIR_OPEN_THREADLESS, NULL);
    static struct member member;
    join(fixture, &member);
    traffic_publish(fixture_producer(fixture, "alarms"), NULL, 0, 10);
    traffic_expect(member.consumer, 0, 5);
    seam_pass(2 * STALL_NS);
    fixture_step(fixture);
    traffic_commit(member.consumer);
    traffic_expect(member.consumer, 5, 5);
}

static void *wait_in_poll(void *context)
{
    struct weir_message message;
    traffic_poll(context, &message, 1, WEIR_FOREVER);
    return NULL;
}

static bool first_client_waits(struct fixture *fixture)
{
    struct weir_client_info client = {0};
    assert_ok(weir_client_list(fixture->balancer, &client, 1, sizeof client, &why));
    return client.state == WEIR_CLIENT_STATE_WAITING;
}

static void waiting_in_a_poll_or_on_the_descriptor_is_no_stall(void **state)
{
    struct fixture *fixture = fixture_start(state, WEIR_OPEN_THREADLESS, TOPIC(.partitions = 2));
    struct weir_consumer *sleeper = fixture_consumer(fixture, "alarms", CONSUMER(.group = "g"));
    static struct member members[2];
    pthread_t thread = process_start_thread(wait_in_poll, sleeper);
    assert_eventually(first_client_waits(fixture));
    join(fixture, &members[0]);
    assert_ok(weir_consumer_fd(members[0].consumer, &why));
    assert_eventually((settle(fixture, members, 1), members[0].owned != 0));
    join(fixture, &members[1]);
    check_sleep(20 * WEIR_MILLISECOND);
    assert_eventually(first_client_waits(fixture));
    settle(fixture, members, 2);
    for (int round = 0; round < 3; round++) {
        seam_pass(2 * STALL_NS);
        settle(fixture, &members[1], 1);
    }
    weir_consumer_wake(sleeper);
    process_join(thread);
    assert_int_equal(members[1].changes[WEIR_CHANGE_GAINED], 0);
}

static void member_that_ignores_its_descriptor_after_a_sync_stalls(void **state)
{
    struct fixture *fixture = fixture_start(state, WEIR_OPEN_THREADLESS, NULL);
    const struct weir_consumer_options *options =
        CONSUMER(.group = "g", .flags = WEIR_CONSUMER_DURABLE, .stall_timeout_ns = STALL_NS);
    struct weir_consumer *members[2];
    for (size_t i = 0; i < 2; i++) {
        members[i] = fixture_consumer(fixture, "alarms", options);
        assert_ok(weir_consumer_fd(members[i], &why));
    }
    traffic_publish(fixture_producer(fixture, "alarms"), NULL, 0, 1);
    fixture_store(fixture);
    traffic_expect_none(members[0]);
    traffic_expect_none(members[1]);
    for (int64_t wait_ns, steps = 0; (wait_ns = fixture_step(fixture)) >= 0; steps++) {
        assert_true(steps < 100);
        seam_pass(wait_ns);
    }
    struct weir_client_info clients[3];
    assert_ok(weir_client_list(fixture->balancer, clients, 3, sizeof *clients, &why));
    assert_int_equal(clients[0].state, WEIR_CLIENT_STATE_STALLED);
}

static void sleeping_member_takes_over_from_a_stalled_one(void **state)
{
    struct fixture *fixture = fixture_start(state, 0, NULL);
    const struct weir_consumer_options *options =
        CONSUMER(.group = "g", .stall_timeout_ns = 10 * WEIR_MILLISECOND);
    traffic_publish(fixture_producer(fixture, "alarms"), NULL, 0, 10);
    traffic_expect(fixture_consumer(fixture, "alarms", options), 0, 5);
    traffic_expect(fixture_consumer(fixture, "alarms", options), 0, 10);
}

static void members_may_name_different_topics(void **state)
{
    const char *const topics[] = {"alarms", "audit"};
    struct fixture *fixture = fixture_start(state, WEIR_OPEN_THREADLESS, TOPIC(.partitions = 4));
    struct weir_consumer *both = NULL;
    fixture_topic(fixture, "audit", TOPIC(.partitions = 4));
    assert_ok(weir_consumer_open(fixture->bus, topics, 2, CONSUMER(.group = "g"), &both, &why));
    struct weir_consumer *one = fixture_consumer(fixture, "alarms", CONSUMER(.group = "g"));
    traffic_expect_none(both);
    traffic_expect_none(one);
    assert_in_range(traffic_stats(one).partitions, 2, 4);
    assert_int_equal(traffic_stats(one).partitions + traffic_stats(both).partitions, 8);
    traffic_publish(fixture_producer(fixture, "audit"), TO_PARTITION(3), 0, 5);
    traffic_expect_none(one);
    traffic_expect(both, 0, 5);
}

static void topics_of_one_partition_spread_over_the_members(void **state)
{
    const char *const topics[] = {"alarms", "b", "c", "d"};
    struct fixture *fixture = fixture_start(state, WEIR_OPEN_THREADLESS, NULL);
    struct weir_consumer *members[2];
    for (size_t i = 1; i < COUNT_OF(topics); i++) {
        fixture_topic(fixture, topics[i], NULL);
    }
    for (size_t i = 0; i < COUNT_OF(members); i++) {
        assert_ok(
            weir_consumer_open(fixture->bus, topics, 4, CONSUMER(.group = "g"), &members[i], &why));
    }
    for (size_t i = 0; i < COUNT_OF(members); i++) {
        traffic_expect_none(members[i]);
        assert_int_equal(traffic_stats(members[i]).partitions, 2);
    }
}

static void misbehave(void *context, struct weir_consumer *consumer, uint32_t change,
                      const char *topic, uint32_t partition)
{
    struct weir_message message;
    assert_refused(traffic_poll(consumer, &message, 1, 0), WEIR_E_INVALID, "callback");
    if (change != WEIR_CHANGE_GAINED) {
        assert_refused(weir_consumer_seek(consumer, topic, partition, WEIR_SEEK_END, 0, &why),
                       WEIR_E_INVALID, "callback");
    }
    assert_refused(weir_consumer_close(consumer, &why), WEIR_E_INVALID, "callback");
    ++*(int *)context;
}

static void callback_cannot_poll_or_close_nor_seek_as_it_yields(void **state)
{
    struct fixture *fixture = fixture_start(state, 0, NULL);
    int calls = 0;
    struct weir_consumer *consumer = fixture_consumer(
        fixture, "alarms", CONSUMER(.group = "g", .on_assignment = misbehave, .context = &calls));
    traffic_expect_none(consumer);
    assert_ok(weir_consumer_close(consumer, &why));
    assert_int_equal(calls, 2);
}

static int reset(struct fixture *fixture, uint32_t partition, uint32_t whence, int64_t target)
{
    return weir_group_reset(fixture->balancer, "g", "alarms", partition, whence, target, &why);
}

static void reset_sets_the_commits_of_an_idle_group(void **state)
{
    struct fixture *fixture = fixture_start(state, 0, TOPIC(.partitions = 2));
    struct weir_producer *producer = fixture_producer(fixture, "alarms");
    for (int64_t i = 0; i < 10; i++) {
        traffic_publish(producer,
                        ENVELOPE(.flags = WEIR_ENVELOPE_PARTITION, .timestamp_ns = 100 + i),
                        (uint64_t)i, 1);
    }
    fixture_store(fixture);
    assert_refused(reset(fixture, WEIR_ALL_PARTITIONS, WEIR_SEEK_OFFSET, 3), WEIR_E_INVALID, "3");
    assert_refused(reset(fixture, 2, WEIR_SEEK_END, 0), WEIR_E_INVALID, "2");
    assert_refused(reset(fixture, 0, 9, 0), WEIR_E_INVALID, "");
    assert_int_equal(weir_group_list(fixture->balancer, NULL, 0, 0, &why), 0);
    assert_ok(reset(fixture, WEIR_ALL_PARTITIONS, WEIR_SEEK_END, 0));
    assert_int_equal(fixture_cursor(fixture, "g", "alarms", 0).committed_offset, 10);
    assert_ok(reset(fixture, 0, WEIR_SEEK_TIME, 106));
    fixture_reopen(fixture);
    traffic_expect(fixture_consumer(fixture, "alarms", CONSUMER(.group = "g")), 6, 4);
    assert_refused(reset(fixture, 0, WEIR_SEEK_START, 0), WEIR_E_BUSY, "member");
    assert_refused(weir_group_delete(fixture->balancer, "g", &why), WEIR_E_BUSY, "member");
}

static void deleted_group_is_forgotten_for_good(void **state)
{
    struct fixture *fixture = fixture_start(state, 0, NULL);
    traffic_publish(fixture_producer(fixture, "alarms"), NULL, 0, 10);
    fixture_store(fixture);
    assert_ok(reset(fixture, 0, WEIR_SEEK_END, 0));
    assert_ok(weir_group_delete(fixture->balancer, "g", &why));
    assert_refused(weir_group_delete(fixture->balancer, "g", &why), WEIR_E_NOT_FOUND, "g");
    fixture_reopen(fixture);
    assert_int_equal(weir_group_list(fixture->balancer, NULL, 0, 0, &why), 0);
    fixture_consumer(fixture, "alarms", CONSUMER(.group = "g"));
    fixture_reopen(fixture);
    traffic_expect(fixture_consumer(fixture, "alarms", CONSUMER(.group = "g")), 0, 10);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        SEAM_TEST(joins_and_leaves_move_as_few_partitions_as_they_can),
        SEAM_TEST(partition_moves_only_in_its_owners_poll_and_nothing_comes_twice),
        SEAM_TEST(stalled_member_loses_its_partition_and_keeps_its_views),
        SEAM_TEST(commit_from_an_earlier_tenure_is_refused),
        SEAM_TEST(slow_member_without_a_rival_keeps_its_place),
        SEAM_TEST(waiting_in_a_poll_or_on_the_descriptor_is_no_stall),
        SEAM_TEST(member_that_ignores_its_descriptor_after_a_sync_stalls),
        SEAM_TEST(sleeping_member_takes_over_from_a_stalled_one),
        SEAM_TEST(members_may_name_different_topics),
        SEAM_TEST(topics_of_one_partition_spread_over_the_members),
        SEAM_TEST(callback_cannot_poll_or_close_nor_seek_as_it_yields),
        SEAM_TEST(reset_sets_the_commits_of_an_idle_group),
        SEAM_TEST(deleted_group_is_forgotten_for_good),
    };
    check_select(argc, argv);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
