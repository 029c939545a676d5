/* Fair shedding, and the list of keys. */
#include "devices.h"

#define FAIR(...) TOPIC(.when_full = WEIR_FULL_FAIR, .segment_bytes = 64 * KIB, __VA_ARGS__)
#define FLOODERS 3
#define QUIET 1000
#define EVERY 50
#define TOTAL ((uint64_t)QUIET * EVERY)

/* The first devices flood. In between, each of the others sends once. */
static void flood(struct fixture *fixture)
{
    struct weir_producer *producer = fixture_producer(fixture, "alarms");
    for (uint32_t i = 0; i < TOTAL; i++) {
        assert_ok(devices_send(producer, i % EVERY == 0 ? FLOODERS + i / EVERY : i % FLOODERS, i,
                               PATIENCE_NS));
    }
    fixture_store(fixture);
}

static void expect_only_flooders_lost(struct fixture *fixture)
{
    const struct census *census = devices_census(fixture->bus);
    for (uint32_t device = FLOODERS; device < FLOODERS + QUIET; device++) {
        assert_int_equal(census->counts[device], 1);
    }
    for (uint64_t number = TOTAL - FLOODERS; number < TOTAL; number++) {
        assert_int_equal(census->newest[number % FLOODERS], number);
    }
    assert_true(census->evicted > TOTAL / 2);
    assert_int_equal(census->messages + census->evicted, TOTAL);
}

static void quiet_devices_lose_nothing_to_a_flood(void **state)
{
    struct fixture *fixture = fixture_start(state, 0, FAIR(.partitions = 4, .max_bytes = 2 * MIB));
    fixture_consumer(fixture, "alarms", CONSUMER(.group = "absent"));
    flood(fixture);
    expect_only_flooders_lost(fixture);
    assert_true(fixture_topic_info(fixture, "alarms").shed > TOTAL / 2);
    fixture_reopen(fixture);
    expect_only_flooders_lost(fixture);
    assert_ok(weir_bus_verify(fixture->bus, NULL, NULL, &why));
}

static void policy_can_be_set_on_a_topic_that_exists(void **state)
{
    struct fixture *fixture = fixture_start(state, WEIR_OPEN_THREADLESS,
                                            TOPIC(.segment_bytes = 64 * KIB, .max_bytes = MIB));
    assert_ok(weir_topic_set(fixture->balancer, "alarms", FAIR(.max_bytes = MIB), &why));
    flood(fixture);
    expect_only_flooders_lost(fixture);
}

static void oldest_go_when_no_key_has_more_than_another(void **state)
{
    const uint32_t devices = 20000;
    struct fixture *fixture = fixture_start(state, WEIR_OPEN_THREADLESS, FAIR(.max_bytes = MIB));
    struct weir_producer *producer = fixture_producer(fixture, "alarms");
    for (uint32_t device = 0; device < devices; device++) {
        assert_ok(devices_send(producer, device, device, PATIENCE_NS));
    }
    fixture_store(fixture);
    const struct census *census = devices_census(fixture->bus);
    assert_in_range(census->messages, 2000, devices / 2);
    for (uint32_t device = 0; device < devices; device++) {
        assert_int_equal(census->counts[device], device >= census->evicted);
    }
}

static void note_lowest(void *context, const struct weir_message *message)
{
    uint64_t *lowest = context;
    *lowest = traffic_number(message) < *lowest ? traffic_number(message) : *lowest;
}

static void deleted_value_does_not_come_back(void **state)
{
    struct fixture *fixture = fixture_start(state, WEIR_OPEN_THREADLESS, FAIR(.max_bytes = MIB));
    struct weir_producer *producer = fixture_producer(fixture, "alarms");
    assert_ok(devices_send(producer, 0, 0, 0));
    for (uint32_t device = 1; device < QUIET; device++) {
        assert_ok(devices_send(producer, device, 0, PATIENCE_NS));
    }
    for (uint64_t number = 1; number < TOTAL / 4; number++) {
        assert_ok(number == 500
                      ? devices_delete(producer, 0, PATIENCE_NS)
                      : devices_send(producer, number > 500 ? 0 : 1, number, PATIENCE_NS));
    }
    uint64_t lowest = UINT64_MAX;
    assert_ok(weir_key_lookup(fixture->balancer, "alarms", &(uint32_t){0}, sizeof(uint32_t),
                              UINT16_MAX, note_lowest, &lowest, &why));
    assert_in_range(lowest, 501, TOTAL);
}

static void keys_are_listed_by_what_they_hold(void **state)
{
    const uint32_t devices = 9000;
    struct weir_key_info keys[4];
    struct fixture *fixture = fixture_start(state, WEIR_OPEN_THREADLESS,
                                            TOPIC(.partitions = 2, .key_table_bytes = 256 * KIB));
    struct weir_producer *producer = fixture_producer(fixture, "alarms");
    assert_int_equal(weir_key_list(fixture->balancer, "alarms", keys, 4, sizeof *keys, &why), 0);
    for (uint32_t device = 0; device < devices; device++) {
        for (uint32_t i = 0; i <= (device % 1000 == 0 ? device / 1000 : 0); i++) {
            assert_ok(devices_send(producer, device, i, PATIENCE_NS));
        }
    }
    assert_int_equal(weir_key_list(fixture->balancer, "alarms", keys, 4, sizeof *keys, &why),
                     devices);
    for (uint32_t place = 0; place < COUNT_OF(keys); place++) {
        const uint32_t device = 8000 - 1000 * place;
        assert_int_equal(keys[place].key_size, sizeof device);
        assert_memory_equal(keys[place].key, &device, sizeof device);
        assert_int_equal(keys[place].messages, 9 - place);
        assert_int_equal(keys[place].bytes, (9 - place) * (sizeof device + TRAFFIC_VALUE_BYTES));
        assert_int_equal(keys[place].partition, weir_partition_of_key(&device, sizeof device, 2));
    }
    assert_refused(weir_key_list(fixture->balancer, "other", keys, 4, sizeof *keys, &why),
                   WEIR_E_NOT_FOUND, "other");
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(quiet_devices_lose_nothing_to_a_flood),
        FIXTURE_TEST(policy_can_be_set_on_a_topic_that_exists),
        FIXTURE_TEST(oldest_go_when_no_key_has_more_than_another),
        FIXTURE_TEST(deleted_value_does_not_come_back),
        FIXTURE_TEST(keys_are_listed_by_what_they_hold),
    };
    check_select(argc, argv);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
