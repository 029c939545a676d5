/* A disk that hangs holds up only what needs it, and a durable send waits only for its own sync. */
#include <errno.h>
#include <stdio.h>

#include "gate.h"
#include "process.h"
#include "seam.h"
#include "traffic.h"

#define ROUTINE_PARTITIONS 300U
#define FEW_SYNCS 12U
#define STEP_NS (100 * WEIR_MILLISECOND)

static int keep_sending(struct errand *errand)
{
    int code = WEIR_OK;
    while (code == WEIR_OK && !atomic_load(&errand->must_stop)) {
        code = errand_send_one(errand);
    }
    return code;
}

static int open_large_producer(struct errand *errand)
{
    return weir_producer_open(errand->fixture->bus, "bulk", PRODUCER(.ring_bytes = 4 * MIB),
                              &errand->producer, &why);
}

static int delete_bulk(struct errand *errand)
{
    return weir_topic_delete(errand->fixture->balancer, "bulk", &why);
}

static int flush_bus(struct errand *errand)
{
    return weir_bus_flush(errand->fixture->bus, WEIR_LEVEL_DURABLE, PATIENCE_NS, &why);
}

static void make_durable(struct fixture *fixture)
{
    assert_ok(weir_bus_flush(fixture->bus, WEIR_LEVEL_DURABLE, PATIENCE_NS, &why));
}

/* One broker hangs */

/* The topic "bulk" is on the broker that will hang, and "critical" on the other. */
struct scene {
    struct fixture *fixture;
    struct weir_producer *bulk;
    struct weir_producer *critical;
    uint32_t bad_broker;
    const char *bad_path;
};

static struct fixture *open_two_brokers(void **state)
{
    struct fixture *fixture = *state;
    fixture_use_brokers(fixture, 2);
    fixture->options.budget_bytes = 24 * MIB;
    fixture->options.sync_interval_ns = 20 * WEIR_MILLISECOND;
    /* The seam cannot hold a write through a mapping. */
    fixture->options.append_mode = WEIR_APPEND_PWRITE;
    fixture_open(fixture);
    return fixture;
}

static uint32_t broker_of(struct fixture *fixture, const char *topic, uint32_t partition)
{
    return fixture_partition(fixture, topic, partition).current_mask == 1 ? 0 : 1;
}

static struct scene set_scene(void **state)
{
    struct fixture *fixture = open_two_brokers(state);
    fixture_topic(fixture, "bulk", TOPIC(.when_full = WEIR_FULL_DROP_OLDEST));
    fixture_topic(fixture, "critical",
                  TOPIC(.priority = 1, .reserve_bytes = 2 * MIB, .max_bytes = 2 * MIB));
    const uint32_t bad_broker = broker_of(fixture, "bulk", 0);
    assert_int_not_equal(broker_of(fixture, "critical", 0), bad_broker);
    const struct scene scene = {fixture, fixture_producer(fixture, "bulk"),
                                fixture_producer(fixture, "critical"), bad_broker,
                                fixture->brokers[bad_broker].text};
    traffic_publish(scene.bulk, NULL, 0, 10);
    make_durable(fixture);
    return scene;
}

static void fill_store_with_bulk(const struct scene *scene)
{
    for (uint64_t number = 0; number < 3000; number++) {
        assert_ok(traffic_send(scene->bulk, NULL, number, 10 * KIB, PATIENCE_NS));
    }
    make_durable(scene->fixture);
}

static void ignore_crossing(void *context, const char *topic, uint64_t backlog, int is_high)
{
    (void)context;
    (void)topic;
    (void)backlog;
    (void)is_high;
}

/* Only that they return matters, since the topic may be offline or half deleted. */
static void expect_calls_on_topic_return(struct weir_balancer *balancer, const char *topic)
{
    struct weir_partition_info partition;
    (void)weir_topic_get(balancer, topic, TOPIC(.flags = 0), &why);
    assert_held();
    (void)weir_partition_list(balancer, topic, &partition, 1, sizeof partition, &why);
    assert_held();
    (void)weir_topic_watch(balancer, topic, 1000, 10, ignore_crossing, NULL, &why);
    assert_held();
}

static void expect_calls_that_do_not_block_return(struct fixture *fixture)
{
    struct weir_topic_info topics[4];
    struct weir_client_info clients[8];
    (void)weir_bus_status(fixture->bus, &why);
    assert_held();
    (void)fixture_stats(fixture);
    assert_held();
    (void)fixture_broker(fixture, 0);
    assert_held();
    assert_ok(weir_client_list(fixture->balancer, clients, 8, sizeof *clients, &why));
    assert_held();
    assert_ok(weir_topic_list(fixture->balancer, topics, 4, sizeof *topics, &why));
    assert_held();
    expect_calls_on_topic_return(fixture->balancer, "bulk");
    expect_calls_on_topic_return(fixture->balancer, "mirrored");
    expect_calls_on_topic_return(fixture->balancer, "critical");
}

static void expect_stored_and_synced_unasked(const struct scene *scene)
{
    traffic_publish(scene->critical, NULL, 0, 1);
    assert_held();
    assert_eventually(fixture_partition(scene->fixture, "critical", 0).end_offset == 1);
    assert_held();
    assert_eventually(fixture_partition(scene->fixture, "critical", 0).durable_offset == 1);
    assert_held();
}

static void expect_commit_checkpointed(struct weir_consumer *consumer)
{
    traffic_expect(consumer, 0, 1);
    assert_held();
    const uint32_t checkpoints = atomic_load(&gate.checkpoints);
    traffic_commit(consumer);
    assert_eventually(atomic_load(&gate.checkpoints) > checkpoints);
    assert_held();
}

/* Three times what the topic may hold goes through it, durably. */
static void expect_segments_reused(struct weir_producer *producer, struct weir_consumer *consumer)
{
    for (uint64_t first = 1; first < 600; first += 20) {
        for (uint64_t number = first; number < first + 20; number++) {
            assert_ok(traffic_send(producer, NULL, number, 10 * KIB, PATIENCE_NS));
        }
        assert_ok(weir_producer_flush(producer, WEIR_LEVEL_DURABLE, PATIENCE_NS, &why));
        traffic_expect(consumer, first, 20);
        traffic_commit(consumer);
        weir_consumer_release(consumer);
        assert_held();
    }
}

static void expect_critical_topic_unharmed(const struct scene *scene)
{
    struct fixture *fixture = scene->fixture;
    gate_await_arrival();
    expect_stored_and_synced_unasked(scene);
    expect_calls_that_do_not_block_return(fixture);
    struct weir_consumer *consumer = fixture_consumer(fixture, "critical", CONSUMER(.group = "g"));
    assert_held();
    struct weir_producer *producer = fixture_producer(fixture, "critical");
    assert_held();
    expect_commit_checkpointed(consumer);
    expect_segments_reused(producer, consumer);
    assert_ok(weir_producer_close(producer, &why));
    assert_held();
    assert_ok(weir_consumer_close(consumer, &why));
    assert_held();
    expect_calls_that_do_not_block_return(fixture);
    assert_ok(gate_thaw());
}

static void frozen_broker_holds_up_no_topic_on_another(void **state)
{
    const struct scene scene = set_scene(state);
    gate_shut(CALL_DISK, scene.bad_path);
    /* Nobody waits for it, so it is the bus's own thread that meets the frozen disk. */
    traffic_publish(scene.bulk, NULL, 10, 1);
    expect_critical_topic_unharmed(&scene);
}

static void flood_into_a_frozen_broker_of_a_full_store_holds_up_no_other(void **state)
{
    const struct scene scene = set_scene(state);
    fill_store_with_bulk(&scene);
    gate_shut(CALL_DISK, scene.bad_path);
    gate_start_errand((struct errand){.run = keep_sending, .producer = scene.bulk});
    expect_critical_topic_unharmed(&scene);
}

static void unlink_that_hangs_holds_up_no_other_broker(void **state)
{
    const struct scene scene = set_scene(state);
    fill_store_with_bulk(&scene);
    gate_shut(CALL_UNLINK, scene.bad_path);
    /* Its ring fits only once segments are deleted. */
    gate_start_errand((struct errand){.run = open_large_producer, .fixture = scene.fixture});
    expect_critical_topic_unharmed(&scene);
}

static void probe_that_hangs_holds_up_no_other_broker(void **state)
{
    const struct scene scene = set_scene(state);
    fixture_topic(scene.fixture, "mirrored", TOPIC(.replicas = 2));
    struct weir_producer *mirrored = fixture_producer(scene.fixture, "mirrored");
    seam_break(CALL_IO, scene.bad_path, EIO);
    /* A write that fails for one copy of two takes that broker offline. */
    traffic_publish(mirrored, NULL, 0, 1);
    assert_eventually(fixture_broker(scene.fixture, scene.bad_broker).state ==
                      WEIR_BROKER_STATE_OFFLINE);
    gate_shut(CALL_DISK, scene.bad_path);
    gate_await_arrival();
    seam_mend();
    expect_critical_topic_unharmed(&scene);
    assert_eventually(fixture_broker(scene.fixture, scene.bad_broker).state ==
                      WEIR_BROKER_STATE_ONLINE);
}

static void topic_on_both_brokers_does_not_spread_a_stall(void **state)
{
    const struct scene scene = set_scene(state);
    fixture_topic(scene.fixture, "mirrored", TOPIC(.replicas = 2, .priority = 2));
    struct weir_producer *mirrored = fixture_producer(scene.fixture, "mirrored");
    traffic_publish(mirrored, NULL, 0, 10);
    make_durable(scene.fixture);
    /* The good broker's copy may still be waiting for its sync when the stall begins. */
    traffic_publish(mirrored, NULL, 10, 10);
    fixture_store(scene.fixture);
    gate_shut(CALL_DISK, scene.bad_path);
    traffic_publish(mirrored, NULL, 20, 1);
    expect_critical_topic_unharmed(&scene);
}

static void copy_from_a_frozen_broker_holds_up_no_sync_on_its_target(void **state)
{
    const struct scene scene = set_scene(state);
    make_durable(scene.fixture);
    gate_shut(CALL_READ, scene.bad_path);
    struct weir_topic_options options = {.size = sizeof options};
    assert_ok(weir_topic_get(scene.fixture->balancer, "bulk", &options, &why));
    options.replicas = 2;
    assert_ok(weir_topic_set(scene.fixture->balancer, "bulk", &options, &why));
    expect_critical_topic_unharmed(&scene);
}

static void deletion_that_hangs_holds_up_no_other_broker(void **state)
{
    const struct scene scene = set_scene(state);
    assert_ok(weir_producer_close(scene.bulk, &why));
    make_durable(scene.fixture);
    gate_shut(CALL_DISK, scene.bad_path);
    gate_start_errand((struct errand){.run = delete_bulk, .fixture = scene.fixture});
    expect_critical_topic_unharmed(&scene);
}

static void producers_of_one_topic_append_to_different_brokers_at_once(void **state)
{
    struct fixture *fixture = open_two_brokers(state);
    fixture_topic(fixture, "alarms", TOPIC(.partitions = 2));
    assert_int_not_equal(broker_of(fixture, "alarms", 0), broker_of(fixture, "alarms", 1));
    struct weir_producer *unlucky = fixture_producer(fixture, "alarms");
    struct weir_producer *lucky = fixture_producer(fixture, "alarms");
    traffic_publish(unlucky, TO_PARTITION(0), 0, 1);
    traffic_publish(lucky, TO_PARTITION(1), 0, 1);
    make_durable(fixture);
    gate_shut(
        CALL_WRITE,
        scratch_find(fixture->brokers[broker_of(fixture, "alarms", 0)].text, "alarms.*").text);
    const struct errand *stuck =
        gate_start_errand((struct errand){.run = errand_store_one, .producer = unlucky});
    gate_await_arrival();
    traffic_publish(lucky, TO_PARTITION(1), 1, 1000);
    assert_ok(weir_producer_flush(lucky, WEIR_LEVEL_STORED, PATIENCE_NS, &why));
    assert_held();
    assert_int_equal(fixture_partition(fixture, "alarms", 1).end_offset, 1001);
    assert_false(atomic_load(&stuck->is_done));
    assert_ok(gate_thaw());
}

/* The order of syncs */

static struct weir_producer *open_durable_producer(struct fixture *fixture, const char *topic)
{
    struct weir_producer *producer = NULL;
    assert_ok(weir_producer_open(
        fixture->bus, topic,
        PRODUCER(.flags = WEIR_PRODUCER_DURABLE, .ring_bytes = FIXTURE_RING_BYTES), &producer,
        &why));
    traffic_publish(producer, NULL, 0, 1);
    return producer;
}

static void write_each_partition(struct fixture *fixture, struct weir_producer *routine)
{
    for (uint32_t partition = 0; partition < ROUTINE_PARTITIONS; partition++) {
        traffic_publish(routine, TO_PARTITION(partition), partition, 1);
    }
    fixture_store(fixture);
}

/* Makes "routine" and "critical" on one broker, and returns a producer of the first. */
static struct weir_producer *open_routine(struct fixture *fixture, int64_t sync_interval_ns)
{
    fixture_use_brokers(fixture, 1);
    fixture->options.sync_interval_ns = sync_interval_ns;
    fixture_open(fixture);
    fixture_topic(fixture, "routine", TOPIC(.partitions = ROUTINE_PARTITIONS));
    fixture_topic(fixture, "critical", TOPIC(.priority = 1));
    struct weir_producer *routine = fixture_producer(fixture, "routine");
    write_each_partition(fixture, routine);
    make_durable(fixture);
    return routine;
}

static bool ends_within(const struct errand *errand, int64_t span_ns)
{
    const int64_t deadline_ns = check_now_ns() + span_ns;
    while (!atomic_load(&errand->is_done) && check_now_ns() < deadline_ns) {
        check_sleep(WEIR_MILLISECOND);
    }
    return atomic_load(&errand->is_done);
}

/* Lets a few routine syncs pass, one at a time, and holds the rest until the send is done. */
static void expect_send_overtakes(struct fixture *fixture, struct weir_producer *critical)
{
    gate_await_arrival();
    const struct errand *send =
        gate_start_errand((struct errand){.run = errand_send_one, .producer = critical});
    assert_eventually(fixture_partition(fixture, "critical", 0).end_offset == 2);
    while (atomic_load(&gate.admitted) < FEW_SYNCS && !ends_within(send, STEP_NS)) {
        atomic_fetch_add(&gate.admitted, 1);
    }
    assert_eventually(atomic_load(&send->is_done));
    assert_held();
    assert_ok(gate_thaw());
}

static void durable_send_overtakes_routine_syncs(void **state)
{
    struct fixture *fixture = *state;
    struct weir_producer *routine = open_routine(fixture, 500 * WEIR_MILLISECOND);
    struct weir_producer *critical = open_durable_producer(fixture, "critical");
    gate_shut(CALL_SYNC_FILE, "/routine.");
    write_each_partition(fixture, routine);
    expect_send_overtakes(fixture, critical);
}

static void durable_send_overtakes_a_flush_of_the_whole_bus(void **state)
{
    struct fixture *fixture = *state;
    struct weir_producer *routine = open_routine(fixture, -1);
    struct weir_producer *critical = open_durable_producer(fixture, "critical");
    write_each_partition(fixture, routine);
    gate_shut(CALL_SYNC_FILE, "/routine.");
    gate_start_errand((struct errand){.run = flush_bus, .fixture = fixture});
    expect_send_overtakes(fixture, critical);
}

/* Lets one sync pass, and returns whether all of "routine" is durable. */
static bool step_and_check_routine(struct fixture *fixture)
{
    static struct weir_partition_info partitions[ROUTINE_PARTITIONS];
    bool is_durable = true;
    atomic_store(&gate.admitted, atomic_load(&gate.arrived));
    assert_ok(weir_partition_list(fixture->balancer, "routine", partitions, ROUTINE_PARTITIONS,
                                  sizeof *partitions, &why));
    for (size_t i = 0; i < ROUTINE_PARTITIONS; i++) {
        is_durable = is_durable && partitions[i].durable_offset == partitions[i].end_offset;
    }
    return is_durable;
}

static void constant_durable_sends_do_not_starve_routine_syncs(void **state)
{
    struct fixture *fixture = *state;
    struct weir_producer *routine = open_routine(fixture, 20 * WEIR_MILLISECOND);
    /* While one sender's sync is held, the next asks, so somebody always waits. */
    for (size_t i = 0; i < GATE_ERRANDS; i++) {
        gate_start_errand((struct errand){.run = keep_sending,
                                          .producer = open_durable_producer(fixture, "critical")});
    }
    gate_shut(CALL_SYNC_FILE, "/critical.");
    gate_await_arrival();
    write_each_partition(fixture, routine);
    assert_eventually(step_and_check_routine(fixture));
    assert_held();
    assert_ok(gate_thaw());
}

static void durable_wait_for_a_slow_replica_is_asleep(void **state)
{
    struct fixture *fixture = open_two_brokers(state);
    fixture_topic(fixture, "mirrored", TOPIC(.replicas = 2));
    struct weir_producer *producer = open_durable_producer(fixture, "mirrored");
    make_durable(fixture);
    gate_shut(CALL_SYNC_FILE, scratch_find(fixture->brokers[1].text, "mirrored.*").text);
    const struct errand *send =
        gate_start_errand((struct errand){.run = errand_send_one, .producer = producer});
    gate_await_arrival();
    assert_eventually(seam_is_quiet_for(3 * STEP_NS));
    assert_held();
    assert_false(atomic_load(&send->is_done));
    assert_ok(gate_thaw());
    assert_in_range(send->calls, 1, 100);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        GATE_TEST(frozen_broker_holds_up_no_topic_on_another),
        GATE_TEST(flood_into_a_frozen_broker_of_a_full_store_holds_up_no_other),
        GATE_TEST(unlink_that_hangs_holds_up_no_other_broker),
        GATE_TEST(probe_that_hangs_holds_up_no_other_broker),
        GATE_TEST(topic_on_both_brokers_does_not_spread_a_stall),
        GATE_TEST(copy_from_a_frozen_broker_holds_up_no_sync_on_its_target),
        GATE_TEST(deletion_that_hangs_holds_up_no_other_broker),
        GATE_TEST(producers_of_one_topic_append_to_different_brokers_at_once),
        GATE_TEST(durable_send_overtakes_routine_syncs),
        GATE_TEST(durable_send_overtakes_a_flush_of_the_whole_bus),
        GATE_TEST(constant_durable_sends_do_not_starve_routine_syncs),
        GATE_TEST(durable_wait_for_a_slow_replica_is_asleep),
    };
    check_select(argc, argv);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
