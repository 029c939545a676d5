/* Polling: batches, views, several topics and their priorities. */
#include "fixture.h"
#include "seam.h"
#include "traffic.h"

static struct weir_consumer *open_both(struct fixture *fixture)
{
    const char *const topics[] = {"alarms", "critical"};
    struct weir_consumer *consumer = NULL;
    assert_ok(weir_consumer_open(fixture->bus, topics, 2, NULL, &consumer, &why));
    return consumer;
}

static void poll_drains_the_ring_itself_and_fills_the_batch(void **state)
{
    struct fixture *fixture = *state;
    struct weir_message batch[8];
    fixture->options.linger_ns = SEAM_HOUR;
    fixture_start(state, WEIR_OPEN_THREADLESS, NULL);
    struct weir_consumer *consumer = fixture_consumer(fixture, "alarms", NULL);
    traffic_publish(fixture_producer(fixture, "alarms"), NULL, 0, 11);
    assert_int_equal(traffic_poll(consumer, batch, 8, 0), 8);
    assert_int_equal(traffic_poll(consumer, batch, 8, WEIR_FOREVER), 3);
    assert_int_equal(batch[2].offset, 10);
    traffic_expect_none(consumer);
    struct weir_consumer_stats stats = traffic_stats(consumer);
    assert_int_equal(stats.delivered, 11);
    assert_int_equal(stats.partitions, 1);
    assert_in_range(stats.requested_ns, seam_wall_clock() - SEAM_HOUR, stats.delivered_ns);
}

static void batch_follows_the_stride_of_a_newer_caller(void **state)
{
    struct {
        struct weir_message message;
        uint64_t later;
    } batch[3];
    struct fixture *fixture = fixture_start(state, 0, NULL);
    struct weir_consumer *consumer = fixture_consumer(fixture, "alarms", NULL);
    traffic_publish(fixture_producer(fixture, "alarms"), NULL, 0, 3);
    fixture_store(fixture);
    memset(batch, 0xff, sizeof batch);
    assert_int_equal(weir_consumer_poll(consumer, &batch[0].message, 3, sizeof *batch, 0, &why), 3);
    for (size_t i = 0; i < COUNT_OF(batch); i++) {
        assert_int_equal(traffic_number(&batch[i].message), i);
        assert_int_equal(batch[i].later, 0);
    }
}

static void every_way_to_append_and_read_gives_the_same_messages(void **state)
{
    struct fixture *fixture = *state;
    for (uint32_t way = 0; way < 6; way++) {
        fixture->options.append_mode = way % 3;
        fixture_start(state, way < 3 ? 0 : WEIR_OPEN_PREAD, TOPIC(.segment_bytes = 64 * KIB));
        struct weir_producer *producer = fixture_producer(fixture, "alarms");
        struct weir_consumer *consumer = fixture_consumer(fixture, "alarms", NULL);
        for (uint64_t i = 0; i < 300; i++) {
            assert_ok(traffic_send(producer, NULL, i, (size_t)(8 + i * i / 3), PATIENCE_NS));
        }
        traffic_expect(consumer, 0, 300);
        fixture_reopen(fixture);
        traffic_expect(fixture_consumer(fixture, "alarms", NULL), 0, 300);
        fixture_wipe(fixture);
    }
}

static void segments_roll_by_bytes_and_by_count(void **state)
{
    struct fixture *fixture = fixture_start(state, 0, TOPIC(.segment_bytes = 4 * KIB));
    fixture_topic(fixture, "counted", TOPIC(.segment_messages = 10));
    traffic_publish(fixture_producer(fixture, "alarms"), NULL, 0, 95);
    traffic_publish(fixture_producer(fixture, "counted"), NULL, 0, 95);
    fixture_reopen(fixture);
    assert_in_range(fixture_partition(fixture, "alarms", 0).segments, 5, 10);
    assert_int_equal(fixture_partition(fixture, "counted", 0).segments, 10);
    traffic_expect(fixture_consumer(fixture, "counted", NULL), 0, 95);
}

static void views_outlive_a_flood_that_overtakes_them(void **state)
{
    struct fixture *fixture =
        fixture_start(state, 0,
                      TOPIC(.when_full = WEIR_FULL_DROP_OLDEST, .max_bytes = 256 * KIB,
                            .segment_bytes = 16 * KIB));
    struct weir_producer *producer = fixture_producer(fixture, "alarms");
    struct weir_consumer *consumer = fixture_consumer(fixture, "alarms", NULL);
    struct weir_message batch[TRAFFIC_BATCH];
    traffic_publish(producer, NULL, 0, TRAFFIC_BATCH);
    fixture_store(fixture);
    int count = assert_ok(traffic_poll(consumer, batch, TRAFFIC_BATCH, 0));
    traffic_publish(producer, NULL, TRAFFIC_BATCH, 10000);
    fixture_store(fixture);
    for (int i = 0; i < count; i++) {
        assert_int_equal(traffic_number(&batch[i]), i);
    }
    assert_true(fixture_topic_info(fixture, "alarms").disk_bytes <= 256 * KIB);
    struct weir_message gap = traffic_expect_gap(consumer, WEIR_GAP_EVICTED);
    assert_int_equal(gap.first_offset, count);
    assert_int_equal(gap.count, gap.next_offset - gap.first_offset);
    traffic_expect(consumer, gap.next_offset, TRAFFIC_BATCH + 10000 - gap.next_offset);
    assert_int_equal(traffic_stats(consumer).lost, gap.count);
}

static void higher_topic_overtakes_a_backlog(void **state)
{
    struct fixture *fixture = fixture_start(state, WEIR_OPEN_THREADLESS, NULL);
    struct weir_message batch[16];
    fixture_topic(fixture, "critical", TOPIC(.priority = 1));
    struct weir_consumer *consumer = open_both(fixture);
    struct weir_producer *critical = fixture_producer(fixture, "critical");
    traffic_publish(fixture_producer(fixture, "alarms"), NULL, 0, 5000);
    for (uint64_t i = 0; i < 100; i++) {
        traffic_publish(critical, NULL, i, 1);
        assert_true(assert_ok(traffic_poll(consumer, batch, COUNT_OF(batch), 0)) > 0);
        assert_string_equal(batch[0].topic, "critical");
        assert_int_equal(traffic_number(&batch[0]), i);
    }
}

static void lower_topic_keeps_a_small_share_at_any_batch_size(void **state)
{
    struct fixture *fixture = fixture_start(state, 0, NULL);
    struct weir_message batch[TRAFFIC_BATCH];
    fixture_topic(fixture, "critical", TOPIC(.priority = 1));
    traffic_publish(fixture_producer(fixture, "alarms"), NULL, 0, 3000);
    traffic_publish(fixture_producer(fixture, "critical"), NULL, 0, 3000);
    fixture_store(fixture);
    for (size_t capacity = 1; capacity <= TRAFFIC_BATCH; capacity *= 4) {
        struct weir_consumer *consumer = open_both(fixture);
        int lower = 0;
        for (int seen = 0; seen < 2000;) {
            int count = assert_ok(traffic_poll(consumer, batch, capacity, 0));
            for (int i = 0; i < count; i++, seen++) {
                lower += strcmp(batch[i].topic, "alarms") == 0;
            }
        }
        assert_in_range(lower, 10, 400);
    }
}

static void partitions_and_equal_topics_take_turns(void **state)
{
    struct fixture *fixture = fixture_start(state, 0, TOPIC(.partitions = 3));
    struct weir_producer *producer = fixture_producer(fixture, "alarms");
    uint32_t seen[4] = {0};
    fixture_topic(fixture, "critical", NULL);
    for (uint32_t partition = 0; partition < 3; partition++) {
        traffic_publish(producer, TO_PARTITION(partition), 0, 1000);
    }
    traffic_publish(fixture_producer(fixture, "critical"), NULL, 0, 1000);
    fixture_store(fixture);
    struct weir_consumer *consumer = open_both(fixture);
    for (int i = 0; i < 900; i++) {
        struct weir_message message = traffic_next(consumer);
        seen[strcmp(message.topic, "alarms") == 0 ? message.partition : 3]++;
    }
    for (size_t i = 0; i < COUNT_OF(seen); i++) {
        assert_in_range(seen[i], 100, 600);
    }
}

static void changed_priority_reaches_an_open_consumer(void **state)
{
    struct fixture *fixture = fixture_start(state, 0, NULL);
    struct weir_message batch[8];
    fixture_topic(fixture, "critical", TOPIC(.priority = 1));
    struct weir_consumer *consumer = open_both(fixture);
    traffic_publish(fixture_producer(fixture, "alarms"), NULL, 0, 100);
    traffic_publish(fixture_producer(fixture, "critical"), NULL, 0, 100);
    fixture_store(fixture);
    assert_string_equal(traffic_next(consumer).topic, "critical");
    assert_ok(weir_topic_set(fixture->balancer, "alarms", TOPIC(.priority = 2), &why));
    assert_int_equal(traffic_poll(consumer, batch, 8, 0), 8);
    assert_string_equal(batch[0].topic, "alarms");
}

static void durable_consumer_sees_only_what_is_synced(void **state)
{
    struct fixture *fixture = *state;
    fixture->options.sync_interval_ns = -1;
    struct weir_producer *producer = fixture_producer(fixture_start(state, 0, NULL), "alarms");
    struct weir_consumer *consumer =
        fixture_consumer(fixture, "alarms", CONSUMER(.flags = WEIR_CONSUMER_DURABLE));
    traffic_publish(producer, NULL, 0, 5);
    assert_ok(weir_bus_flush(fixture->bus, WEIR_LEVEL_DURABLE, PATIENCE_NS, &why));
    traffic_publish(producer, NULL, 5, 5);
    fixture_store(fixture);
    traffic_expect(consumer, 0, 5);
    traffic_expect_none(consumer);
    assert_ok(weir_bus_flush(fixture->bus, WEIR_LEVEL_DURABLE, PATIENCE_NS, &why));
    traffic_expect(consumer, 5, 5);
}

static void bad_consumer_options_are_refused_and_make_no_group(void **state)
{
    char name[WEIR_NAME_SIZE + 1] = "";
    const struct weir_consumer_options *options[] = {
        &(struct weir_consumer_options){0},
        CONSUMER(.group = "g", .flags = 0x80),
        CONSUMER(.group = "../g"),
        CONSUMER(.group = ""),
        CONSUMER(.group = "g", .name = memset(name, 'n', WEIR_NAME_SIZE)),
        CONSUMER(.group = "g", .reserved = 1),
        CONSUMER(.group = "g", .linger_ns = -1),
        CONSUMER(.group = "g", .fold_window_ns = -1),
        CONSUMER(.dead_letter_topic = "dead"),
        CONSUMER(.group = "g", .dead_letter_topic = "alarms"),
        CONSUMER(.group = "g", .dead_letter_topic = "dead", .fold_window_ns = 1),
        CONSUMER(.group = "g", .dead_letter_topic = "dead", .catch_up_messages = 1),
    };
    const char *topic = "alarms";
    struct fixture *fixture = fixture_start(state, 0, NULL);
    struct weir_consumer *consumer = NULL;
    fixture_topic(fixture, "dead", NULL);
    for (size_t i = 0; i < COUNT_OF(options); i++) {
        assert_refused(weir_consumer_open(fixture->bus, &topic, 1, options[i], &consumer, &why),
                       WEIR_E_INVALID, "");
    }
    assert_refused(weir_consumer_open(fixture->bus, &topic, 1,
                                      CONSUMER(.group = "g", .dead_letter_topic = "absent"),
                                      &consumer, &why),
                   WEIR_E_NOT_FOUND, "absent");
    assert_int_equal(weir_group_list(fixture->balancer, NULL, 0, 0, &why), 0);
}

static void bad_topic_lists_and_batches_are_refused(void **state)
{
    const char *const topics[] = {"absent", "alarms", "alarms", NULL};
    struct fixture *fixture = fixture_start(state, 0, NULL);
    const struct weir_consumer_options *options = CONSUMER(.group = "g");
    struct weir_bus *bus = fixture->bus;
    struct weir_consumer *consumer = NULL;
    struct weir_message message;
    assert_refused(weir_consumer_open(bus, topics, 2, options, &consumer, &why), WEIR_E_NOT_FOUND,
                   "absent");
    assert_refused(weir_consumer_open(bus, topics + 1, 2, options, &consumer, &why), WEIR_E_INVALID,
                   "alarms");
    assert_refused(weir_consumer_open(bus, topics + 2, 2, options, &consumer, &why), WEIR_E_INVALID,
                   "");
    assert_refused(weir_consumer_open(bus, topics, 0, NULL, &consumer, &why), WEIR_E_INVALID, "");
    assert_refused(weir_consumer_open(bus, NULL, 1, NULL, &consumer, &why), WEIR_E_INVALID, "");
    assert_int_equal(weir_group_list(fixture->balancer, NULL, 0, 0, &why), 0);
    consumer = fixture_consumer(fixture, "alarms", NULL);
    assert_refused(traffic_poll(consumer, NULL, 1, 0), WEIR_E_INVALID, "");
    assert_refused(traffic_poll(consumer, &message, 0, 0), WEIR_E_INVALID, "");
    assert_refused(weir_consumer_poll(consumer, &message, 1, 8, 0, &why), WEIR_E_INVALID, "stride");
    assert_refused(weir_consumer_commit(consumer, &why), WEIR_E_INVALID, "group");
}

static void large_message_is_copied_beside_steady_traffic(void **state)
{
    struct fixture *fixture =
        fixture_start(state, WEIR_OPEN_THREADLESS | WEIR_OPEN_PREAD, TOPIC(.partitions = 2));
    struct weir_consumer *consumer = fixture_consumer(fixture, "alarms", NULL);
    struct weir_producer *producer = NULL;
    struct weir_message batch[TRAFFIC_BATCH];
    int large = 0;
    assert_ok(weir_producer_open(fixture->bus, "alarms", NULL, &producer, &why));
    assert_ok(traffic_send(producer, TO_PARTITION(1), 0, 200 * KIB, 0));
    for (uint64_t i = 0; i < 3; i++) {
        traffic_publish(producer, TO_PARTITION(0), i, 1);
        fixture_store(fixture);
        for (int count = assert_ok(traffic_poll(consumer, batch, TRAFFIC_BATCH, 0)); count > 0;) {
            large += batch[--count].partition == 1;
        }
    }
    assert_int_equal(large, 1);
}

static void single_polls_take_turns_among_a_few_of_many_partitions(void **state)
{
    static const uint32_t busy[] = {0, 31, 32, 97, 99};
    struct fixture *fixture = fixture_start(state, WEIR_OPEN_THREADLESS, TOPIC(.partitions = 100));
    struct weir_producer *producer = fixture_producer(fixture, "alarms");
    struct weir_consumer *consumer = fixture_consumer(fixture, "alarms", NULL);
    for (size_t i = 0; i < COUNT_OF(busy); i++) {
        traffic_publish(producer, TO_PARTITION(busy[i]), 0, 3);
    }
    fixture_store(fixture);
    for (size_t i = 0; i < 3 * COUNT_OF(busy); i++) {
        assert_int_equal(traffic_next(consumer).partition, busy[i % COUNT_OF(busy)]);
    }
    traffic_expect_none(consumer);
    traffic_publish(producer, TO_PARTITION(64), 0, 1);
    assert_int_equal(traffic_next(consumer).partition, 64);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        SEAM_TEST(poll_drains_the_ring_itself_and_fills_the_batch),
        SEAM_TEST(batch_follows_the_stride_of_a_newer_caller),
        SEAM_TEST(every_way_to_append_and_read_gives_the_same_messages),
        SEAM_TEST(segments_roll_by_bytes_and_by_count),
        SEAM_TEST(views_outlive_a_flood_that_overtakes_them),
        SEAM_TEST(higher_topic_overtakes_a_backlog),
        SEAM_TEST(lower_topic_keeps_a_small_share_at_any_batch_size),
        SEAM_TEST(partitions_and_equal_topics_take_turns),
        SEAM_TEST(changed_priority_reaches_an_open_consumer),
        SEAM_TEST(durable_consumer_sees_only_what_is_synced),
        SEAM_TEST(bad_consumer_options_are_refused_and_make_no_group),
        SEAM_TEST(bad_topic_lists_and_batches_are_refused),
        SEAM_TEST(large_message_is_copied_beside_steady_traffic),
        SEAM_TEST(single_polls_take_turns_among_a_few_of_many_partitions),
    };
    check_select(argc, argv);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
