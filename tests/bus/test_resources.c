/* The bus as a guest: what it allocates, holds open, and does while nothing happens. */
#include <sys/resource.h>

#include "fixture.h"
#include "process.h"
#include "seam.h"
#include "traffic.h"

static void carry(struct weir_producer *producer, struct weir_consumer *consumer, uint64_t count)
{
    for (uint64_t first = 0; first < count; first += 100) {
        traffic_publish(producer, KEYED("door"), first, 100);
        traffic_expect(consumer, first, 100);
        traffic_commit(consumer);
    }
}

static void read_a_log_larger_than_the_address_space(void *context)
{
    struct fixture *fixture = context;
    const uint64_t count = quick_or_long(96, 4096) * MIB / (16 * KIB);
    uint64_t resident_bytes = 0;
    process_limit(RLIMIT_AS, quick_or_long(64, 256) * MIB);
    fixture->options.mapped_bytes = quick_or_long(16, 0) * MIB;
    fixture->options.budget_bytes = 5000 * MIB;
    fixture_start(&context, 0, NULL);
    struct weir_producer *producer = fixture_producer(fixture, "alarms");
    for (uint64_t i = 0; i < count; i++) {
        assert_ok(traffic_send(producer, NULL, i, 16 * KIB, PATIENCE_NS));
    }
    struct weir_consumer *consumer = fixture_consumer(fixture, "alarms", NULL);
    traffic_expect(consumer, 0, count / 2);
    resident_bytes = process_resident_bytes();
    traffic_expect(consumer, count / 2, count / 2);
    assert_in_range(process_resident_bytes(), 0, resident_bytes + 16 * MIB);
    fixture_close(fixture);
}

/* It runs first, before threads have left their heaps in the address space. */
static void log_may_be_larger_than_the_address_space(void **state)
{
    if (PROCESS_IS_SANITIZED) {
        print_message("a sanitizer needs more address space than the limit allows\n");
        skip();
    }
    assert_int_equal(process_wait(process_fork(read_a_log_larger_than_the_address_space, *state)),
                     0);
}

static void publishing_and_polling_allocate_nothing_once_running(void **state)
{
    struct fixture *fixture = *state;
    for (uint32_t way = 0; way < 3; way++) {
        fixture->options.append_mode = way;
        fixture_start(state,
                      WEIR_OPEN_THREADLESS | (way == WEIR_APPEND_PWRITE ? WEIR_OPEN_PREAD : 0),
                      TOPIC(.partitions = 2, .max_bytes = MIB));
        struct weir_producer *producer = fixture_producer(fixture, "alarms");
        struct weir_consumer *consumer =
            fixture_consumer(fixture, "alarms", CONSUMER(.group = "g"));
        carry(producer, consumer, 40000);
        uint64_t allocations = seam_count(SEAM_ALLOCATIONS);
        uint64_t start = fixture_topic_info(fixture, "alarms").accepted;
        carry(producer, consumer, 40000);
        assert_int_equal(seam_count(SEAM_ALLOCATIONS) - allocations, 0);
        assert_true(fixture_topic_info(fixture, "alarms").messages < start);
        fixture_wipe(fixture);
    }
}

static void accepting_makes_no_system_call_while_the_ring_has_room(void **state)
{
    struct fixture *fixture = fixture_start(state, WEIR_OPEN_THREADLESS, NULL);
    struct weir_producer *producer = NULL;
    assert_ok(weir_producer_open(fixture->bus, "alarms", NULL, &producer, &why));
    traffic_publish(producer, NULL, 0, 1);
    uint64_t calls = seam_own_calls();
    traffic_publish(producer, KEYED("door"), 1, 2000);
    traffic_publish(producer, NULL, 2001, 2000);
    assert_int_equal(seam_own_calls(), calls);
}

static void threadless_bus_starts_no_thread_and_says_when_to_step(void **state)
{
    uint64_t threads = seam_count(SEAM_THREADS);
    struct fixture *fixture = fixture_start(state, WEIR_OPEN_THREADLESS, NULL);
    struct weir_producer *producer = fixture_producer(fixture, "alarms");
    int fd = assert_ok(weir_bus_fd(fixture->bus, &why));
    for (uint64_t i = 0; i < 3; i++) {
        for (int64_t wait_ns, steps = 0; (wait_ns = fixture_step(fixture)) >= 0; steps++) {
            assert_true(steps < 100);
            seam_pass(wait_ns);
        }
        assert_int_equal(fixture_partition(fixture, "alarms", 0).durable_offset, i);
        assert_false(process_is_readable(fd, 0));
        traffic_publish(producer, NULL, i, 1);
        assert_true(process_is_readable(fd, 0));
    }
    assert_int_equal(seam_count(SEAM_THREADS), threads);
}

static void *sleep_in_poll(void *context)
{
    struct weir_message message;
    traffic_poll(context, &message, 1, WEIR_FOREVER);
    return NULL;
}

static void idle_bus_neither_wakes_nor_writes(void **state)
{
    struct fixture *fixture = *state;
    const struct weir_consumer_options *options[] = {
        CONSUMER(.group = "g", .stall_timeout_ns = 10 * WEIR_MILLISECOND),
        CONSUMER(.group = "g", .stall_timeout_ns = 10 * WEIR_MILLISECOND),
        CONSUMER(.linger_ns = WEIR_MILLISECOND, .flags = WEIR_CONSUMER_FROM_END),
    };
    struct weir_consumer *consumers[COUNT_OF(options)];
    pthread_t threads[COUNT_OF(options)];
    fixture->options.sync_interval_ns = 10 * WEIR_MILLISECOND;
    fixture_start(state, 0, TOPIC(.partitions = 200));
    consumers[0] = fixture_consumer(fixture, "alarms", options[0]);
    carry(fixture_producer(fixture, "alarms"), consumers[0], 500);
    for (size_t i = 0; i < COUNT_OF(options); i++) {
        consumers[i] = i == 0 ? consumers[0] : fixture_consumer(fixture, "alarms", options[i]);
        threads[i] = process_start_thread(sleep_in_poll, consumers[i]);
    }
    assert_eventually(seam_is_quiet_for(200 * WEIR_MILLISECOND));
    bool is_quiet = quick_or_long(0, 1) == 0 || seam_is_quiet_for(SEAM_MINUTE);
    for (size_t i = 0; i < COUNT_OF(options); i++) {
        weir_consumer_wake(consumers[i]);
        process_join(threads[i]);
    }
    assert_true(is_quiet);
}

static void many_segments_need_few_descriptors_and_mappings(void **state)
{
    struct fixture *fixture = *state;
    const uint32_t segments = quick_or_long(600, 20000);
    uint64_t limit = process_limit(RLIMIT_NOFILE, 256);
    fixture->options.mapped_bytes = MIB;
    fixture_start(state, 0, TOPIC(.segment_bytes = 4 * KIB, .segment_messages = 1));
    traffic_publish(fixture_producer(fixture, "alarms"), NULL, 0, segments);
    fixture_reopen(fixture);
    assert_true(fixture_partition(fixture, "alarms", 0).segments >= segments);
    traffic_expect(fixture_consumer(fixture, "alarms", NULL), 0, segments);
    assert_in_range(process_descriptors(fixture->store.text, ""), 1, 64 + 16);
    assert_in_range(process_mappings(fixture->store.text, ""), 0, 256 + TRAFFIC_BATCH + 16);
    assert_in_range(fixture_stats(fixture).open_files, 0, 64);
    process_limit(RLIMIT_NOFILE, limit);
}

static void segments_retire_past_an_idle_consumer_without_a_trace(void **state)
{
    struct fixture *fixture =
        fixture_start(state, WEIR_OPEN_THREADLESS,
                      TOPIC(.when_full = WEIR_FULL_DROP_OLDEST, .max_bytes = 128 * KIB,
                            .segment_bytes = 4 * KIB));
    struct weir_producer *producer = fixture_producer(fixture, "alarms");
    struct weir_consumer *consumer = fixture_consumer(fixture, "alarms", CONSUMER(.group = "g"));
    traffic_publish(producer, NULL, 0, 1);
    traffic_expect(consumer, 0, 1);
    weir_consumer_release(consumer);
    traffic_publish(producer, NULL, 1, quick_or_long(4000, 100000));
    assert_int_equal(process_descriptors(fixture->store.text, "(deleted)"), 0);
    assert_int_equal(process_mappings(fixture->store.text, "(deleted)"), 0);
    assert_in_range(scratch_entries(fixture->store.text), 1, 100);
    assert_ok(weir_topic_delete(fixture->balancer, "alarms", &why));
    fixture_step(fixture);
    assert_int_equal(process_descriptors(fixture->store.text, "(deleted)"), 0);
}

static void close_gives_back_every_descriptor_and_mapping(void **state)
{
    uint32_t descriptors = process_descriptors("", "");
    fixture_use_brokers(*state, 2);
    struct fixture *fixture = fixture_start(state, 0, TOPIC(.replicas = 2));
    struct weir_producer *producer = fixture_producer(fixture, "alarms");
    struct weir_consumer *consumer = fixture_consumer(fixture, "alarms", CONSUMER(.group = "g"));
    assert_ok(weir_producer_fd(producer, &why));
    assert_ok(weir_consumer_fd(consumer, &why));
    carry(producer, consumer, 1000);
    fixture_close(fixture);
    assert_int_equal(process_descriptors("", ""), descriptors);
    assert_int_equal(process_mappings(fixture->root.text, ""), 0);
}

static void most_clients_are_allowed_and_no_more(void **state)
{
    const char *topic = "alarms";
    struct fixture *fixture = fixture_start(state, 0, NULL);
    struct weir_consumer *consumer = NULL;
    struct weir_consumer *extra = NULL;
    for (int i = 0; i < WEIR_MAX_CLIENTS; i++) {
        consumer = fixture_consumer(fixture, topic, NULL);
    }
    assert_refused(weir_consumer_open(fixture->bus, &topic, 1, NULL, &extra, &why), WEIR_E_LIMIT,
                   "1000");
    struct weir_producer *producer = NULL;
    const uint64_t entries = scratch_entries(fixture->store.text);
    assert_refused(weir_producer_open(fixture->bus, topic, NULL, &producer, &why), WEIR_E_LIMIT,
                   "1000");
    assert_int_equal(scratch_entries(fixture->store.text), entries);
    assert_int_equal(fixture_stats(fixture).ring_bytes, 0);
    assert_ok(weir_consumer_close(consumer, &why));
    fixture_producer(fixture, topic);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        SEAM_TEST(log_may_be_larger_than_the_address_space),
        SEAM_TEST(publishing_and_polling_allocate_nothing_once_running),
        SEAM_TEST(accepting_makes_no_system_call_while_the_ring_has_room),
        SEAM_TEST(threadless_bus_starts_no_thread_and_says_when_to_step),
        SEAM_TEST(idle_bus_neither_wakes_nor_writes),
        SEAM_TEST(many_segments_need_few_descriptors_and_mappings),
        SEAM_TEST(segments_retire_past_an_idle_consumer_without_a_trace),
        SEAM_TEST(close_gives_back_every_descriptor_and_mapping),
        SEAM_TEST(most_clients_are_allowed_and_no_more),
    };
    check_select(argc, argv);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
