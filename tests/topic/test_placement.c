/* Brokers: where partitions, keyless messages and readers go, and growing and shrinking. */
#include <stdio.h>

#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

#include "fixture.h"
#include "process.h"
#include "seam.h"
#include "traffic.h"

static struct fixture *start(void **state, size_t brokers, const struct weir_topic_options *topic)
{
    fixture_use_brokers(*state, brokers);
    return fixture_start(state, 0, topic);
}

static int add(struct fixture *fixture, const char *directory, uint32_t flags)
{
    return weir_broker_add(fixture->balancer, directory, flags, &why);
}

static int broker_count(struct fixture *fixture)
{
    return weir_broker_list(fixture->balancer, NULL, 0, sizeof(struct weir_broker_info), &why);
}

static void fill_partitions(struct fixture *fixture, uint32_t partitions, uint64_t each)
{
    struct weir_producer *producer = fixture_producer(fixture, "alarms");
    for (uint32_t partition = 0; partition < partitions; partition++) {
        traffic_publish(producer, TO_PARTITION(partition), 0, each);
    }
    assert_ok(weir_producer_close(producer, &why));
}

static void expect_partitions(struct weir_consumer *consumer, uint64_t count)
{
    for (uint64_t i = 0; i < count; i++) {
        struct weir_message message = traffic_next(consumer);
        assert_int_equal(traffic_number(&message), message.offset);
    }
    traffic_expect_none(consumer);
}

static void expect_within_a_tenth(struct fixture *fixture, uint32_t brokers)
{
    uint64_t least = UINT64_MAX;
    uint64_t most = 0;
    fixture_store(fixture);
    for (uint32_t id = 0; id < brokers; id++) {
        uint64_t bytes = fixture_broker(fixture, id).bytes;
        least = bytes < least ? bytes : least;
        most = bytes > most ? bytes : most;
    }
    print_message("brokers hold %" PRIu64 " to %" PRIu64 " bytes\n", least, most);
    assert_in_range(most, 1, least + least / 10);
}

static void copies_spread_evenly_and_never_share_a_broker(void **state)
{
    struct fixture *fixture = start(state, 3, TOPIC(.partitions = 6, .replicas = 2));
    for (uint32_t partition = 0; partition < 6; partition++) {
        struct weir_partition_info info = fixture_partition(fixture, "alarms", partition);
        assert_int_equal(__builtin_popcount(info.current_mask), 2);
        assert_int_equal(info.behind_mask, 0);
    }
    for (uint32_t id = 0; id < 3; id++) {
        struct weir_broker_info broker = fixture_broker(fixture, id);
        assert_int_equal(broker.partitions, 4);
        assert_int_equal(broker.state, WEIR_BROKER_STATE_ONLINE);
        assert_string_equal(broker.path, fixture->brokers[id].text);
    }
}

static void new_partition_goes_to_the_least_loaded_broker(void **state)
{
    struct fixture *fixture = start(state, 2, TOPIC(.partitions = 2));
    uint32_t idle_mask = fixture_partition(fixture, "alarms", 1).current_mask;
    uint32_t idle = (uint32_t)__builtin_ctz(idle_mask);
    fill_partitions(fixture, 1, 5000);
    assert_int_equal(fixture_broker(fixture, 1 - idle).messages, 5000);
    assert_true(fixture_broker(fixture, 1 - idle).load_level >
                fixture_broker(fixture, idle).load_level);
    fixture_topic(fixture, "other", NULL);
    assert_int_equal(fixture_partition(fixture, "other", 0).current_mask, idle_mask);
}

static void keyless_traffic_keeps_four_brokers_even(void **state)
{
    struct fixture *fixture = start(state, 4, TOPIC(.partitions = 6));
    traffic_publish(fixture_producer(fixture, "alarms"), NULL, 0, 40000);
    expect_within_a_tenth(fixture, 4);
}

static void keyless_traffic_makes_up_for_a_broker_that_started_fuller(void **state)
{
    struct fixture *fixture = start(state, 4, TOPIC(.partitions = 8));
    fill_partitions(fixture, 1, 8000);
    traffic_publish(fixture_producer(fixture, "alarms"), NULL, 0, 32000);
    expect_within_a_tenth(fixture, 4);
}

static void keyless_traffic_reaches_every_partition_of_one_broker(void **state)
{
    struct fixture *fixture = start(state, 1, TOPIC(.partitions = 4));
    traffic_publish(fixture_producer(fixture, "alarms"), NULL, 0, 20000);
    fixture_store(fixture);
    for (uint32_t partition = 0; partition < 4; partition++) {
        assert_in_range(fixture_partition(fixture, "alarms", partition).end_offset, 2500, 7500);
    }
}

static void readers_spread_over_the_replicas(void **state)
{
    struct fixture *fixture = start(state, 3, TOPIC(.replicas = 3));
    struct weir_consumer *readers[6];
    fill_partitions(fixture, 1, 1000);
    for (size_t i = 0; i < COUNT_OF(readers); i++) {
        readers[i] = fixture_consumer(fixture, "alarms", NULL);
        traffic_expect(readers[i], 0, 500);
    }
    for (uint32_t id = 0; id < 3; id++) {
        assert_int_equal(fixture_broker(fixture, id).readers, 2);
        assert_true(fixture_broker(fixture, id).read_bytes >= 500 * TRAFFIC_VALUE_BYTES);
    }
    struct weir_place place = {.size = sizeof place};
    assert_ok(weir_consumer_close(readers[4], &why));
    assert_ok(weir_partition_locate(fixture->balancer, "alarms", 0, 0, &place, &why));
    assert_int_equal(fixture_broker(fixture, place.broker).readers, 1);
}

static void rebalance_evens_out_a_new_broker_under_a_reader(void **state)
{
    struct fixture *fixture = start(state, 1, TOPIC(.partitions = 4));
    struct weir_consumer *consumer = fixture_consumer(fixture, "alarms", CONSUMER(.group = "g"));
    fill_partitions(fixture, 4, 1000);
    struct weir_message view = traffic_next(consumer);
    assert_int_equal(add(fixture, fixture->brokers[1].text, 0), 1);
    assert_ok(weir_broker_rebalance(fixture->balancer, PATIENCE_NS, &why));
    expect_within_a_tenth(fixture, 2);
    assert_int_equal(traffic_number(&view), 0);
    expect_partitions(consumer, 3999);
    fixture_reopen(fixture);
    expect_within_a_tenth(fixture, 2);
}

static void *publish_meanwhile(void *context)
{
    for (uint64_t i = 1000; i < 11000; i++) {
        if (traffic_send(context, TO_PARTITION(0), i, TRAFFIC_VALUE_BYTES, PATIENCE_NS) < 0) {
            print_error("%s\n", why.text);
            break;
        }
    }
    return NULL;
}

static void removed_broker_is_emptied_while_messages_flow(void **state)
{
    struct fixture *fixture = start(state, 2, TOPIC(.partitions = 4, .segment_bytes = 64 * KIB));
    uint32_t id = (uint32_t)__builtin_ctz(fixture_partition(fixture, "alarms", 0).current_mask);
    fill_partitions(fixture, 4, 1000);
    pthread_t thread = process_start_thread(publish_meanwhile, fixture_producer(fixture, "alarms"));
    int result = weir_broker_remove(fixture->balancer, id, PATIENCE_NS, &why);
    process_join(thread);
    assert_ok(result);
    assert_int_equal(broker_count(fixture), 1);
    fixture_close(fixture);
    assert_true(scratch_disk_bytes(fixture->brokers[id].text) < 64 * KIB);
    scratch_remove(fixture->brokers[id].text);
    fixture_open(fixture);
    assert_ok(weir_bus_status(fixture->bus, &why));
    expect_partitions(fixture_consumer(fixture, "alarms", NULL), 14000);
}

static void removal_goes_on_after_its_timeout(void **state)
{
    struct fixture *fixture = start(state, 2, TOPIC(.partitions = 4));
    fill_partitions(fixture, 4, 1000);
    assert_refused(weir_broker_remove(fixture->balancer, 0, 0, &why), WEIR_E_AGAIN, "moved");
    assert_int_equal(fixture_broker(fixture, 0).state, WEIR_BROKER_STATE_LEAVING);
    assert_eventually(fixture_broker(fixture, 1).messages == 4000 &&
                      fixture_broker(fixture, 0).messages == 0);
    assert_ok(weir_broker_remove(fixture->balancer, 0, PATIENCE_NS, &why));
    assert_int_equal(broker_count(fixture), 1);
}

static void requests_that_cannot_be_met_change_nothing(void **state)
{
    fixture_use_brokers(*state, 2);
    struct fixture *fixture = fixture_start(state, WEIR_OPEN_THREADLESS, TOPIC(.replicas = 2));
    struct weir_balancer *balancer = fixture->balancer;
    struct path file = scratch_join(fixture->root.text, "file");
    scratch_write(file.text, "x", 1);
    uint64_t digest = scratch_digest(fixture->root.text);
    assert_refused(weir_topic_create(balancer, "b", TOPIC(.replicas = 3), &why), WEIR_E_LIMIT,
                   "brokers");
    assert_refused(weir_broker_remove(balancer, 0, PATIENCE_NS, &why), WEIR_E_LIMIT, "alarms");
    assert_refused(weir_broker_remove(balancer, 2, 0, &why), WEIR_E_NOT_FOUND, "2");
    assert_refused(weir_broker_remove(balancer, UINT32_MAX, 0, &why), WEIR_E_NOT_FOUND, "");
    assert_refused(weir_broker_promote(balancer, 99, &why), WEIR_E_NOT_FOUND, "99");
    assert_refused(add(fixture, NULL, 0), WEIR_E_INVALID, "");
    assert_refused(add(fixture, "", 0), WEIR_E_INVALID, "");
    assert_refused(add(fixture, fixture->brokers[2].text, 0x80), WEIR_E_INVALID, "flag");
    assert_true(add(fixture, file.text, 0) < 0);
    assert_int_equal(broker_count(fixture), 2);
    assert_int_equal(scratch_digest(fixture->root.text), digest);
}

static void last_broker_cannot_be_removed(void **state)
{
    struct fixture *fixture = start(state, 1, NULL);
    assert_true(weir_broker_remove(fixture->balancer, 0, PATIENCE_NS, &why) < 0);
    assert_ok(weir_topic_delete(fixture->balancer, "alarms", &why));
    assert_true(weir_broker_remove(fixture->balancer, 0, PATIENCE_NS, &why) < 0);
    assert_int_equal(fixture_broker(fixture, 0).state, WEIR_BROKER_STATE_ONLINE);
}

static void directory_named_twice_is_one_broker(void **state)
{
    struct fixture *fixture = *state;
    struct path alias = scratch_join(fixture->root.text, "alias");
    assert_int_equal(mkdir(fixture->brokers[0].text, 0777), 0);
    assert_int_equal(symlink(fixture->brokers[0].text, alias.text), 0);
    fixture->broker_names[1] = alias.text;
    fixture_use_brokers(fixture, 2);
    assert_refused(weir_bus_open(fixture->store.text, &fixture->options, &fixture->bus, &why),
                   WEIR_E_INVALID, "twice");
    start(state, 1, NULL);
    assert_int_equal(add(fixture, alias.text, 0), 0);
    assert_int_equal(broker_count(fixture), 1);
}

static void broker_of_another_store_is_refused(void **state)
{
    struct fixture *fixture = start(state, 1, NULL);
    fixture_close(fixture);
    uint64_t digest = scratch_digest(fixture->brokers[0].text);
    fixture->store = scratch_join(fixture->root.text, "second");
    start(state, 0, NULL);
    assert_refused(add(fixture, fixture->brokers[0].text, 0), WEIR_E_EXISTS, "another store");
    assert_int_equal(scratch_digest(fixture->brokers[0].text), digest);
}

static void removable_broker_is_never_mapped(void **state)
{
    struct fixture *fixture = *state;
    fixture->options.append_mode = WEIR_APPEND_MAPPED;
    start(state, 1, NULL);
    assert_int_equal(add(fixture, fixture->brokers[1].text, WEIR_BROKER_REMOVABLE), 1);
    assert_ok(weir_topic_set(fixture->balancer, "alarms", TOPIC(.replicas = 2), &why));
    fill_partitions(fixture, 1, 3000);
    assert_ok(weir_broker_rebalance(fixture->balancer, PATIENCE_NS, &why));
    for (int round = 0; round < 2; round++) {
        traffic_expect(fixture_consumer(fixture, "alarms", NULL), 0, 2000);
        traffic_expect(fixture_consumer(fixture, "alarms", NULL), 0, 2000);
        assert_int_equal(fixture_broker(fixture, 1).readers, 1);
        assert_int_equal(process_mappings(fixture->brokers[1].text, ""), 0);
        assert_true(process_mappings(fixture->brokers[0].text, "") > 0);
        fixture_reopen(fixture);
    }
    assert_int_equal(fixture_broker(fixture, 1).flags, WEIR_BROKER_REMOVABLE);
}

static void number_of_replicas_can_rise_and_fall(void **state)
{
    struct fixture *fixture = start(state, 3, NULL);
    fill_partitions(fixture, 1, 1000);
    for (uint32_t replicas = 3; replicas > 0; replicas--) {
        assert_ok(weir_topic_set(fixture->balancer, "alarms", TOPIC(.replicas = replicas), &why));
        assert_ok(weir_broker_rebalance(fixture->balancer, PATIENCE_NS, &why));
        assert_int_equal(__builtin_popcount(fixture_partition(fixture, "alarms", 0).current_mask),
                         replicas);
        assert_ok(weir_bus_verify(fixture->bus, NULL, NULL, &why));
    }
    traffic_expect(fixture_consumer(fixture, "alarms", NULL), 0, 1000);
}

/* The limit falls with the replicas, while accepted messages still wait in the ring. */
static void room_of_a_replica_that_is_going_is_waited_for(void **state)
{
    struct fixture *fixture = *state;
    for (uint64_t stored = 100; stored < 300; stored += 20) {
        fixture_use_brokers(fixture, 2);
        fixture_start(state, WEIR_OPEN_THREADLESS, TOPIC(.replicas = 2, .segment_bytes = 4 * KIB));
        struct weir_consumer *consumer =
            fixture_consumer(fixture, "alarms", CONSUMER(.group = "g"));
        struct weir_producer *producer = fixture_producer(fixture, "alarms");
        traffic_publish(producer, NULL, 0, stored);
        fixture_store(fixture);
        traffic_publish(producer, NULL, stored, 100);
        assert_ok(weir_topic_set(fixture->balancer, "alarms",
                                 TOPIC(.max_bytes = 32 * KIB, .segment_bytes = 4 * KIB), &why));
        assert_ok(weir_producer_close(producer, &why));
        traffic_expect(consumer, 0, stored + 100);
        fixture_wipe(fixture);
    }
}

static void slow_sync_of_one_broker_holds_up_no_other(void **state)
{
    struct fixture *fixture = start(state, 2, TOPIC(.partitions = 2));
    struct weir_producer *producer = fixture_producer(fixture, "alarms");
    struct weir_consumer *consumer = fixture_consumer(fixture, "alarms", CONSUMER(.group = "g"));
    uint32_t slow = (uint32_t)__builtin_ctz(fixture_partition(fixture, "alarms", 0).current_mask);
    uint64_t held = seam_count(SEAM_SYNCS_HELD);
    traffic_publish(producer, TO_PARTITION(0), 0, 1);
    fixture_store(fixture);
    seam_hold_syncs(fixture->brokers[slow].text);
    assert_refused(weir_bus_flush(fixture->bus, WEIR_LEVEL_DURABLE, WEIR_MILLISECOND, &why),
                   WEIR_E_AGAIN, "");
    assert_eventually(seam_count(SEAM_SYNCS_HELD) > held);
    traffic_publish(producer, TO_PARTITION(1), 1, 5000);
    traffic_expect(consumer, 0, 1);
    traffic_expect(consumer, 1, 5000);
    traffic_commit(consumer);
    assert_refused(weir_bus_flush(fixture->bus, WEIR_LEVEL_DURABLE, WEIR_MILLISECOND, &why),
                   WEIR_E_AGAIN, "");
    assert_eventually(fixture_partition(fixture, "alarms", 1).durable_offset == 5000);
    assert_int_equal(fixture_partition(fixture, "alarms", 0).durable_offset, 0);
}

static void former_broker_with_old_topics_is_refused_until_it_is_emptied(void **state)
{
    fixture_use_brokers(*state, 3);
    struct fixture *fixture = fixture_start(state, 0, TOPIC(.replicas = 2));
    const struct path moved = scratch_join(fixture->root.text, "moved");
    const int id = __builtin_ctz(fixture_partition(fixture, "alarms", 0).current_mask);
    traffic_publish(fixture_producer(fixture, "alarms"), NULL, 0, 10);
    fixture_close(fixture);
    assert_int_equal(rename(fixture->brokers[id].text, moved.text), 0);
    fixture_open(fixture);
    assert_ok(weir_broker_remove(fixture->balancer, (uint32_t)id, PATIENCE_NS, &why));
    const uint64_t digest = scratch_digest(moved.text);
    assert_refused(weir_broker_add(fixture->balancer, moved.text, 0, &why), WEIR_E_EXISTS,
                   "empty it first");
    assert_int_equal(scratch_digest(moved.text), digest);
    scratch_remove(moved.text);
    assert_ok(weir_broker_add(fixture->balancer, moved.text, 0, &why));
}

static void move_goes_on_when_the_topic_that_it_waited_for_is_deleted(void **state)
{
    struct fixture *fixture = *state;
    fixture->options.budget_bytes = 8 * MIB;
    fixture_use_brokers(fixture, 1);
    fixture_start(state, WEIR_OPEN_THREADLESS, TOPIC(.segment_bytes = 16 * KIB));
    fixture_topic(fixture, "later", NULL);
    fill_partitions(fixture, 1, 4000);
    traffic_publish(fixture_producer(fixture, "later"), NULL, 0, 4000);
    fixture_store(fixture);
    assert_int_equal(add(fixture, scratch_join(fixture->root.text, "added").text, 0), 1);
    assert_int_equal(weir_broker_remove(fixture->balancer, 0, 0, &why), WEIR_E_AGAIN);
    for (int step = 0; step < 4; step++) {
        assert_ok(weir_bus_step(fixture->bus, NULL, &why));
    }
    assert_int_equal(fixture_partition(fixture, "later", 0).behind_mask, 0);

    assert_ok(weir_topic_delete(fixture->balancer, "alarms", &why));
    (void)fixture_step(fixture);
    assert_int_equal(fixture_partition(fixture, "later", 0).current_mask, 2);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        SEAM_TEST(copies_spread_evenly_and_never_share_a_broker),
        SEAM_TEST(new_partition_goes_to_the_least_loaded_broker),
        SEAM_TEST(keyless_traffic_keeps_four_brokers_even),
        SEAM_TEST(keyless_traffic_makes_up_for_a_broker_that_started_fuller),
        SEAM_TEST(keyless_traffic_reaches_every_partition_of_one_broker),
        SEAM_TEST(readers_spread_over_the_replicas),
        SEAM_TEST(rebalance_evens_out_a_new_broker_under_a_reader),
        SEAM_TEST(removed_broker_is_emptied_while_messages_flow),
        SEAM_TEST(removal_goes_on_after_its_timeout),
        SEAM_TEST(requests_that_cannot_be_met_change_nothing),
        SEAM_TEST(last_broker_cannot_be_removed),
        SEAM_TEST(directory_named_twice_is_one_broker),
        SEAM_TEST(broker_of_another_store_is_refused),
        SEAM_TEST(removable_broker_is_never_mapped),
        SEAM_TEST(number_of_replicas_can_rise_and_fall),
        SEAM_TEST(room_of_a_replica_that_is_going_is_waited_for),
        SEAM_TEST(slow_sync_of_one_broker_holds_up_no_other),
        SEAM_TEST(former_broker_with_old_topics_is_refused_until_it_is_emptied),
        SEAM_TEST(move_goes_on_when_the_topic_that_it_waited_for_is_deleted),
    };
    check_select(argc, argv);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
