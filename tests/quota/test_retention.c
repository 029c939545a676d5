/* The budget, and who gives way when it is spent. */
#include <errno.h>

#include "gate.h"
#include "seam.h"
#include "traffic.h"

#define BUDGET_BYTES (4 * MIB)
#define DROPPING(...) TOPIC(.when_full = WEIR_FULL_DROP_OLDEST, __VA_ARGS__)

static struct fixture *start(void **state, const struct weir_topic_options *topic)
{
    struct fixture *fixture = *state;
    fixture->options.budget_bytes = BUDGET_BYTES;
    return fixture_start(state, WEIR_OPEN_THREADLESS, topic);
}

static struct weir_consumer *join(struct fixture *fixture, const char *group)
{
    return fixture_consumer(fixture, "alarms", CONSUMER(.group = group));
}

static void consume(struct weir_consumer *consumer, uint64_t first, uint64_t count)
{
    traffic_expect(consumer, first, count);
    traffic_commit(consumer);
    weir_consumer_release(consumer);
}

static void expect_within_budget(struct fixture *fixture)
{
    struct weir_bus_stats stats = fixture_stats(fixture);
    assert_in_range(scratch_disk_bytes(fixture->root.text), 0, stats.budget_bytes);
    assert_in_range(stats.used_bytes + stats.left_bytes, 0, stats.budget_bytes);
}

static void reject_frees_nothing_without_a_group(void **state)
{
    struct fixture *fixture = start(state, NULL);
    struct weir_producer *producer = fixture_producer(fixture, "alarms");
    uint64_t count = traffic_fill(producer, 0);
    assert_true(count * TRAFFIC_VALUE_BYTES > BUDGET_BYTES / 2);
    traffic_expect(fixture_consumer(fixture, "alarms", NULL), 0, count);
    assert_int_equal(traffic_fill(producer, count), 0);
    expect_within_budget(fixture);
}

static void reject_frees_only_what_every_group_has_committed(void **state)
{
    struct fixture *fixture = start(state, NULL);
    struct weir_producer *producer = fixture_producer(fixture, "alarms");
    struct weir_consumer *fast = join(fixture, "fast");
    struct weir_consumer *slow = join(fixture, "slow");
    uint64_t count = traffic_fill(producer, 0);
    consume(fast, 0, count);
    traffic_expect(slow, 0, count / 2);
    weir_consumer_release(slow);
    assert_int_equal(traffic_fill(producer, count), 0);
    traffic_commit(slow);
    uint64_t more = traffic_fill(producer, count);
    assert_in_range(more, count / 5, count * 2 / 3);
    traffic_expect(slow, count / 2, count - count / 2 + more);
    assert_int_equal(fixture_topic_info(fixture, "alarms").evicted, 0);
}

static void absent_group_holds_messages_until_it_is_deleted(void **state)
{
    struct fixture *fixture = start(state, NULL);
    assert_ok(weir_group_reset(fixture->balancer, "away", "alarms", WEIR_ALL_PARTITIONS,
                               WEIR_SEEK_START, 0, &why));
    fixture_reopen(fixture);
    struct weir_producer *producer = fixture_producer(fixture, "alarms");
    uint64_t count = traffic_fill(producer, 0);
    consume(join(fixture, "present"), 0, count);
    assert_int_equal(traffic_fill(producer, count), 0);
    assert_ok(weir_group_delete(fixture->balancer, "away", &why));
    assert_true(traffic_fill(producer, count) > count / 2);
}

static void full_store_can_be_opened_read_and_emptied(void **state)
{
    struct fixture *fixture = start(state, NULL);
    uint64_t count = traffic_fill(fixture_producer(fixture, "alarms"), 0);
    consume(join(fixture, "first"), 0, 1);
    fixture_reopen(fixture);
    consume(join(fixture, "first"), 1, count - 1);
    consume(join(fixture, "second"), 0, count);
    expect_within_budget(fixture);
    struct weir_producer *producer = NULL;
    assert_ok(weir_producer_open(fixture->bus, "alarms", NULL, &producer, &why));
    assert_true(traffic_fill(producer, count) > count / 2);
}

static void drop_oldest_counts_what_a_group_missed_and_nothing_else(void **state)
{
    struct fixture *fixture = start(state, DROPPING(.max_bytes = MIB));
    struct weir_producer *producer = fixture_producer(fixture, "alarms");
    struct weir_consumer *consumer = join(fixture, "g");
    traffic_publish(producer, NULL, 0, 1234);
    consume(consumer, 0, 1234);
    traffic_publish(producer, NULL, 1234, 20000);
    fixture_reopen(fixture);
    consumer = join(fixture, "g");
    struct weir_topic_info info = fixture_topic_info(fixture, "alarms");
    struct weir_message gap = traffic_expect_gap(consumer, WEIR_GAP_EVICTED);
    assert_int_equal(gap.first_offset, 1234);
    assert_int_equal(info.evicted, gap.count);
    assert_int_equal(info.messages, 20000 - gap.count);
    assert_int_equal(info.backlog, info.messages);
    assert_in_range(info.disk_bytes, MIB / 2, MIB);
    traffic_expect(consumer, gap.next_offset, info.messages);
}

static void stuck_views_cannot_break_the_budget(void **state)
{
    struct fixture *fixture = start(state, DROPPING(.max_bytes = 256 * KIB));
    struct weir_producer *producer = fixture_producer(fixture, "alarms");
    struct weir_consumer *readers[200];
    struct weir_message views[COUNT_OF(readers)];
    size_t stuck = 0;
    while (traffic_send(producer, NULL, stuck, 8 * KIB, WEIR_MILLISECOND) == WEIR_OK) {
        assert_true(stuck < COUNT_OF(readers));
        fixture_store(fixture);
        readers[stuck] = fixture_consumer(fixture, "alarms", NULL);
        assert_ok(weir_consumer_seek(readers[stuck], "alarms", 0, WEIR_SEEK_OFFSET, (int64_t)stuck,
                                     &why));
        views[stuck] = traffic_next(readers[stuck]);
        stuck++;
    }
    assert_int_equal(why.code, WEIR_E_FULL);
    assert_in_range(stuck, 8, 32);
    for (size_t i = 0; i < stuck; i++) {
        assert_int_equal(traffic_number(&views[i]), i);
        weir_consumer_release(readers[i]);
    }
    traffic_publish(producer, NULL, 0, 3000);
}

static void reserve_is_kept_from_a_topic_that_fills_the_store(void **state)
{
    struct fixture *fixture = start(state, NULL);
    fixture_topic(fixture, "critical", TOPIC(.reserve_bytes = MIB));
    struct weir_producer *critical = fixture_producer(fixture, "critical");
    traffic_fill(fixture_producer(fixture, "alarms"), 0);
    assert_true(traffic_fill(critical, 0) * TRAFFIC_VALUE_BYTES > MIB / 2);
    expect_within_budget(fixture);
}

/* A failing disk holds the drain half-way, where another thread would only catch it by chance. */
static void reserve_is_kept_while_another_topic_is_half_drained(void **state)
{
    fixture_use_brokers(*state, 2);
    struct fixture *fixture = start(state, TOPIC(.partitions = 2));
    fixture_topic(fixture, "critical", TOPIC(.reserve_bytes = 128 * KIB));
    fixture_topic(fixture, "flood", NULL);
    struct weir_producer *critical = fixture_producer(fixture, "critical");
    struct weir_producer *flood = fixture_producer(fixture, "flood");
    struct weir_producer *halted = NULL;
    assert_ok(weir_producer_open(fixture->bus, "alarms", NULL, &halted, &why));
    assert_ok(traffic_send(halted, TO_PARTITION(0), 0, 48 * KIB, 0));
    assert_ok(traffic_send(halted, TO_PARTITION(1), 1, 8, 0));
    while (traffic_send(flood, NULL, 0, TRAFFIC_VALUE_BYTES, 0) == WEIR_OK) {
    }
    const uint32_t second = fixture_partition(fixture, "alarms", 1).current_mask == 1 ? 0 : 1;
    seam_break(CALL_IO, fixture->brokers[second].text, EMFILE);
    assert_true(weir_producer_flush(halted, WEIR_LEVEL_STORED, 0, &why) < 0);
    assert_int_equal(fixture_partition(fixture, "alarms", 0).end_offset, 1);
    seam_mend();
    assert_ok(traffic_send(critical, NULL, 0, 16 * KIB, 0));
}

static void reserve_that_the_budget_cannot_back_is_refused(void **state)
{
    struct fixture *fixture = start(state, TOPIC(.reserve_bytes = 3 * MIB));
    assert_refused(weir_topic_create(fixture->balancer, "b", TOPIC(.reserve_bytes = 2 * MIB), &why),
                   WEIR_E_LIMIT, "budget");
    assert_ok(weir_topic_set(fixture->balancer, "alarms", NULL, &why));
    fixture_topic(fixture, "b", TOPIC(.reserve_bytes = 2 * MIB));
}

static void lower_topic_is_shed_first_but_never_starves(void **state)
{
    struct fixture *fixture = start(state, DROPPING(.priority = 0));
    fixture_topic(fixture, "critical", DROPPING(.priority = 1));
    struct weir_producer *low = fixture_producer(fixture, "alarms");
    struct weir_producer *high = fixture_producer(fixture, "critical");
    traffic_publish(high, NULL, 0, 4000);
    traffic_publish(low, NULL, 0, 40000);
    traffic_publish(high, NULL, 4000, 4000);
    fixture_store(fixture);
    assert_int_equal(fixture_topic_info(fixture, "critical").messages, 8000);
    traffic_publish(high, NULL, 8000, 40000);
    traffic_publish(low, NULL, 40000, 5000);
    fixture_store(fixture);
    assert_in_range(fixture_topic_info(fixture, "alarms").disk_bytes, 1, BUDGET_BYTES / 3);
    assert_true(fixture_topic_info(fixture, "critical").disk_bytes > BUDGET_BYTES / 2);
    expect_within_budget(fixture);
}

static void higher_topic_sheds_a_lower_one_only_down_to_its_reserve(void **state)
{
    struct fixture *fixture = start(state, DROPPING(.reserve_bytes = MIB));
    fixture_topic(fixture, "critical", TOPIC(.priority = 1));
    struct weir_producer *high = fixture_producer(fixture, "critical");
    traffic_publish(fixture_producer(fixture, "alarms"), NULL, 0, 40000);
    assert_true(traffic_fill(high, 0) * TRAFFIC_VALUE_BYTES > BUDGET_BYTES / 3);
    assert_true(fixture_topic_info(fixture, "alarms").messages * TRAFFIC_VALUE_BYTES > MIB / 8);
}

static void flood_never_takes_uncommitted_messages_from_a_topic_that_rejects(void **state)
{
    struct fixture *fixture = start(state, NULL);
    fixture_topic(fixture, "flood", DROPPING(.priority = 9));
    traffic_publish(fixture_producer(fixture, "alarms"), NULL, 0, 8000);
    traffic_publish(fixture_producer(fixture, "flood"), NULL, 0, 40000);
    traffic_expect(join(fixture, "g"), 0, 8000);
}

static void committed_messages_of_one_topic_make_room_for_another(void **state)
{
    struct fixture *fixture = start(state, TOPIC(.priority = 5));
    fixture_topic(fixture, "other", NULL);
    uint64_t count = traffic_fill(fixture_producer(fixture, "alarms"), 0);
    consume(join(fixture, "g"), 0, count);
    assert_true(traffic_fill(fixture_producer(fixture, "other"), 0) > count * 2 / 3);
}

static void lowered_limit_and_budget_take_effect(void **state)
{
    struct fixture *fixture = start(state, DROPPING(.partitions = 2));
    traffic_publish(fixture_producer(fixture, "alarms"), NULL, 0, 20000);
    fixture->options.budget_bytes = 2 * MIB;
    fixture_reopen(fixture);
    struct weir_producer *producer = fixture_producer(fixture, "alarms");
    traffic_publish(producer, NULL, 0, 1000);
    fixture_step(fixture);
    expect_within_budget(fixture);
    assert_ok(weir_topic_set(fixture->balancer, "alarms",
                             DROPPING(.partitions = 2, .max_bytes = 256 * KIB), &why));
    fixture_step(fixture);
    assert_in_range(fixture_topic_info(fixture, "alarms").disk_bytes, 0, 256 * KIB);
    traffic_publish(producer, NULL, 0, 5000);
}

static void smallest_budget_carries_many_partitions(void **state)
{
    struct fixture *fixture = *state;
    fixture->options.budget_bytes = MIB;
    fixture_start(state, WEIR_OPEN_THREADLESS, TOPIC(.partitions = 32));
    struct weir_producer *producer = fixture_producer(fixture, "alarms");
    struct weir_consumer *consumer = join(fixture, "g");
    for (uint32_t i = 0; i < 6000; i++) {
        traffic_publish(producer, TO_PARTITION(i % 32), i, 1);
        consume(consumer, i, 1);
    }
    expect_within_budget(fixture);
}

/* Threadless, so that the files hold still while they are measured. */
static void allocated_disk_never_exceeds_the_budget(void **state)
{
    static const char *const topics[] = {"alarms", "copied", "kept"};
    struct weir_producer *producers[COUNT_OF(topics)];
    struct dice dice = dice_stream(0);
    fixture_use_brokers(*state, 2);
    struct fixture *fixture = start(state, DROPPING(.partitions = 5));
    fixture_topic(fixture, "copied", DROPPING(.partitions = 2, .replicas = 2, .priority = 1));
    fixture_topic(fixture, "kept", TOPIC(.max_bytes = MIB, .reserve_bytes = 256 * KIB));
    for (uint32_t round = 0; round < quick_or_long(100, 10000); round++) {
        for (size_t i = 0; round % 50 == 0 && i < COUNT_OF(topics); i++) {
            producers[i] = fixture_producer(fixture, topics[i]);
        }
        uint32_t topic = dice_below(&dice, COUNT_OF(topics));
        uint32_t largest = dice_one_in(&dice, 4) ? 30000 : 500;
        for (uint32_t i = 0; i < 40; i++) {
            int result =
                traffic_send(producers[topic], ENVELOPE(.key = &i, .key_size = sizeof i), i,
                             8 + dice_below(&dice, largest), topic < 2 ? PATIENCE_NS : 0);
            assert_true(result == WEIR_OK || topic == 2);
        }
        expect_within_budget(fixture);
        if (round % 50 == 49) {
            fixture_reopen(fixture);
        }
    }
    assert_true(fixture_topic_info(fixture, "alarms").evicted > 0);
}

static int send_large(struct errand *errand)
{
    return traffic_send(errand->producer, NULL, 0, 100 * KIB, 0);
}

static void eviction_that_has_waited_heeds_a_new_policy(void **state)
{
    struct fixture *fixture = *state;
    fixture->options.append_mode = WEIR_APPEND_PWRITE;
    fixture->options.budget_bytes = BUDGET_BYTES;
    fixture_start(state, 0, DROPPING(.max_bytes = MIB, .segment_bytes = 16 * KIB));
    struct weir_producer *small = fixture_producer(fixture, "alarms");
    struct weir_producer *large = NULL;
    assert_ok(weir_producer_open(fixture->bus, "alarms", PRODUCER(.ring_bytes = 256 * KIB), &large,
                                 &why));
    (void)join(fixture, "absent");
    /* Little at a time, or the credit that a full ring gives back would fit the large message. */
    for (uint64_t sent = 0; sent < 10000; sent += 20) {
        traffic_publish(small, NULL, sent, 20);
        fixture_store(fixture);
    }
    assert_ok(weir_bus_flush(fixture->bus, WEIR_LEVEL_DURABLE, PATIENCE_NS, &why));

    /* An append hangs with the log's lock, and an eviction waits for that. */
    gate_shut(CALL_WRITE, ".seg");
    gate_start_errand((struct errand){.run = errand_store_one, .producer = small});
    gate_await_arrival();
    const uint64_t evicted = fixture_topic_info(fixture, "alarms").evicted;
    gate_start_errand((struct errand){.run = send_large, .producer = large});
    check_sleep(100 * WEIR_MILLISECOND);
    assert_ok(weir_topic_set(
        fixture->balancer, "alarms",
        TOPIC(.when_full = WEIR_FULL_REJECT, .max_bytes = MIB, .segment_bytes = 16 * KIB), &why));
    assert_held();
    const int result = gate_thaw();
    assert_int_equal(fixture_topic_info(fixture, "alarms").evicted, evicted);
    assert_int_equal(result, WEIR_E_FULL);
}

#define WIDE 32U

/* Those that start a segment, and those that make a spare. */
static void count_renames(void *context, struct seam_call *call)
{
    uint32_t *renames = context;
    if (call->kind == CALL_RENAME && call->is_over) {
        renames[strstr(call->path, "spare-") != NULL]++;
    }
}

/* The messages that a partition takes in each round. */
static uint32_t share_of(uint32_t partition)
{
    return 4 + partition / 8;
}

static void publish_unevenly(struct weir_producer *producer, struct weir_consumer *consumer,
                             uint32_t rounds)
{
    struct weir_message batch[TRAFFIC_BATCH];
    for (uint32_t turn = 0; turn < rounds * WIDE; turn++) {
        seam_pass(WEIR_MILLISECOND);
        traffic_publish(producer, TO_PARTITION(turn % WIDE), 0, share_of(turn % WIDE));
        while (traffic_poll(consumer, batch, TRAFFIC_BATCH, 0) > 0) {
        }
        traffic_commit(consumer);
    }
}

static void wide_topic_reuses_files_in_place_and_keeps_like_histories(void **state)
{
    ((struct fixture *)*state)->options.sync_interval_ns = WEIR_FOREVER;
    struct fixture *fixture =
        fixture_start(state, WEIR_OPEN_THREADLESS, TOPIC(.partitions = WIDE, .max_bytes = 8 * MIB));
    struct weir_producer *producer = fixture_producer(fixture, "alarms");
    struct weir_consumer *consumer = join(fixture, "g");
    uint32_t renames[2] = {0};
    publish_unevenly(producer, consumer, 500);
    seam_watch(count_renames, renames);
    publish_unevenly(producer, consumer, 500);
    seam_watch(NULL, NULL);
    assert_in_range(renames[1], 0, renames[0] * 2 / 5);
    uint64_t least = UINT64_MAX;
    uint64_t most = 0;
    for (uint32_t partition = 0; partition < WIDE; partition++) {
        const struct weir_partition_info info = fixture_partition(fixture, "alarms", partition);
        const uint64_t rounds = (info.end_offset - info.start_offset) / share_of(partition);
        least = rounds < least ? rounds : least;
        most = rounds > most ? rounds : most;
    }
    assert_in_range(most, 1, 3 * least);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        SEAM_TEST(reject_frees_nothing_without_a_group),
        SEAM_TEST(reject_frees_only_what_every_group_has_committed),
        SEAM_TEST(absent_group_holds_messages_until_it_is_deleted),
        SEAM_TEST(full_store_can_be_opened_read_and_emptied),
        SEAM_TEST(drop_oldest_counts_what_a_group_missed_and_nothing_else),
        SEAM_TEST(stuck_views_cannot_break_the_budget),
        SEAM_TEST(reserve_is_kept_from_a_topic_that_fills_the_store),
        SEAM_TEST(reserve_is_kept_while_another_topic_is_half_drained),
        SEAM_TEST(reserve_that_the_budget_cannot_back_is_refused),
        SEAM_TEST(lower_topic_is_shed_first_but_never_starves),
        SEAM_TEST(higher_topic_sheds_a_lower_one_only_down_to_its_reserve),
        SEAM_TEST(flood_never_takes_uncommitted_messages_from_a_topic_that_rejects),
        SEAM_TEST(committed_messages_of_one_topic_make_room_for_another),
        SEAM_TEST(lowered_limit_and_budget_take_effect),
        GATE_TEST(eviction_that_has_waited_heeds_a_new_policy),
        SEAM_TEST(smallest_budget_carries_many_partitions),
        SEAM_TEST(wide_topic_reuses_files_in_place_and_keeps_like_histories),
        SEAM_TEST(allocated_disk_never_exceeds_the_budget),
    };
    check_select(argc, argv);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
