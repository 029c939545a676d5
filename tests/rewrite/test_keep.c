/* The last messages of each key, tombstones and lookups. */
#include "devices.h"

#define KEEPING(count, ...) TOPIC(.keep_per_key = (count), .segment_bytes = 64 * KIB, __VA_ARGS__)
#define QUIET 200
#define FLOODER QUIET
#define FLOOD 30000

/* Each quiet device sends the numbers 0 to 2, and then one device sends several times the room. */
static struct fixture *flood(void **state, uint32_t flags, const struct weir_topic_options *options)
{
    struct fixture *fixture = fixture_start(state, flags, options);
    struct weir_producer *producer = fixture_producer(fixture, "alarms");
    for (uint32_t i = 0; i < 3 * QUIET; i++) {
        assert_ok(devices_send(producer, i % QUIET, i / QUIET, PATIENCE_NS));
    }
    for (uint64_t number = 0; number < FLOOD; number++) {
        assert_ok(devices_send(producer, FLOODER, number, PATIENCE_NS));
    }
    assert_ok(weir_bus_flush(fixture->bus, WEIR_LEVEL_DURABLE, PATIENCE_NS, &why));
    return fixture;
}

static void expect_last_two(struct weir_bus *bus)
{
    for (uint32_t device = 0; device <= FLOODER; device++) {
        const struct found found = devices_look_up(bus, device, 2);
        const uint64_t newest = device == FLOODER ? FLOOD - 1 : 2;
        assert_int_equal(found.count, 2);
        assert_int_equal(found.numbers[0], newest - 1);
        assert_int_equal(found.numbers[1], newest);
    }
    assert_int_equal(devices_look_up(bus, FLOODER + 1, 2).count, 0);
}

static void last_of_each_key_outlast_a_flood_and_are_found_by_every_bus(void **state)
{
    struct fixture *fixture = flood(state, 0, KEEPING(2, .partitions = 2, .max_bytes = 2 * MIB));
    expect_last_two(fixture->bus);
    assert_int_equal(fixture_topic_info(fixture, "alarms").lookups, QUIET + 2);
    const struct census *census = devices_census(fixture->bus);
    assert_true(census->evicted > FLOOD / 2);
    assert_int_equal(census->messages + census->evicted, 3 * QUIET + FLOOD);
    struct weir_bus *reader = devices_open_reader(fixture);
    expect_last_two(reader);
    assert_ok(weir_bus_close(reader, &why));
    fixture_reopen(fixture);
    expect_last_two(fixture->bus);
    assert_ok(weir_bus_verify(fixture->bus, NULL, NULL, &why));
}

static void keeping_goes_with_compression_and_copies(void **state)
{
    fixture_use_brokers(*state, 2);
    expect_last_two(flood(state, WEIR_OPEN_THREADLESS,
                          KEEPING(2, .compression = WEIR_COMPRESSION_DEFLATE, .replicas = 2,
                                  .when_full = WEIR_FULL_DROP_OLDEST, .max_bytes = 2 * MIB))
                        ->bus);
}

static void lookup_sees_what_was_just_accepted_also_without_keeping(void **state)
{
    struct fixture *fixture = fixture_start(state, WEIR_OPEN_THREADLESS, TOPIC(.partitions = 3));
    struct weir_producer *producer = fixture_producer(fixture, "alarms");
    for (uint32_t number = 0; number < 50; number++) {
        assert_ok(devices_send(producer, number % 7, number, 0));
        assert_int_equal(devices_look_up(fixture->bus, number % 7, 1).numbers[0], number);
    }
    assert_refused(weir_key_lookup(fixture->balancer, "alarms", "a", 1, 1, NULL, NULL, &why),
                   WEIR_E_INVALID, "callback");
}

static void tombstone_hides_what_is_older_for_good(void **state)
{
    struct fixture *fixture =
        fixture_start(state, WEIR_OPEN_THREADLESS, KEEPING(4, .max_bytes = MIB));
    struct weir_producer *producer = fixture_producer(fixture, "alarms");
    for (uint32_t device = 0; device < 3; device++) {
        assert_ok(devices_send(producer, device, 1, 0));
    }
    assert_ok(devices_delete(producer, 0, 0));
    assert_ok(devices_delete(producer, 1, 0));
    assert_ok(devices_send(producer, 1, 2, 0));
    fixture_store(fixture);
    assert_int_equal(devices_census(fixture->bus)->tombstones, 2);
    for (uint64_t number = 0; number < FLOOD; number++) {
        assert_ok(devices_send(producer, FLOODER, number, PATIENCE_NS));
        if (number % 500 == 0) {
            assert_int_equal(devices_look_up(fixture->bus, 0, 4).count, 0);
            assert_int_equal(devices_look_up(fixture->bus, 1, 4).count, 1);
            assert_int_equal(devices_look_up(fixture->bus, 2, 4).count, 1);
        }
    }
    fixture_store(fixture);
    const struct census *census = devices_census(fixture->bus);
    assert_int_equal(census->counts[0], 0);
    assert_int_equal(census->counts[1], 1);
    assert_int_equal(census->newest[1], 2);
}

static void tombstone_needs_a_key_and_no_value(void **state)
{
    struct fixture *fixture = fixture_start(state, WEIR_OPEN_THREADLESS, NULL);
    struct weir_producer *producer = fixture_producer(fixture, "alarms");
    const struct weir_header header = {"by", "operator", 8};
    struct weir_envelope envelope =
        *ENVELOPE(.flags = WEIR_ENVELOPE_TOMBSTONE, .headers = &header, .header_count = 1);
    assert_refused(weir_producer_send(producer, &envelope, NULL, 0, 0, &why), WEIR_E_INVALID,
                   "key");
    envelope.key = "";
    assert_refused(weir_producer_send(producer, &envelope, "v", 1, 0, &why), WEIR_E_INVALID,
                   "value");
    assert_ok(weir_producer_send(producer, &envelope, NULL, 0, 0, &why));
    const struct weir_message message = traffic_next(fixture_consumer(fixture, "alarms", NULL));
    struct weir_header found;
    size_t position = 0;
    assert_int_equal(weir_message_is_tombstone(&message), 1);
    assert_int_equal(weir_message_header(&message, &position, &found), 1);
    assert_string_equal(found.name, "by");
    assert_int_equal(weir_message_header(&message, &position, &found), 0);
}

/* Sends one message for each device from `first`, and returns the device that was refused. */
static uint32_t fill_with_keys(struct weir_producer *producer, uint32_t first)
{
    for (uint32_t device = first;;) {
        const int result = devices_send(producer, device, 7, 20 * WEIR_MILLISECOND);
        if (result == WEIR_E_FULL) {
            return device;
        }
        device += result == WEIR_E_AGAIN ? 0 : (uint32_t)assert_ok(result) + 1;
        assert_true(device < DEVICES_MOST);
    }
}

static void topic_full_of_kept_keys_refuses_until_some_are_deleted(void **state)
{
    struct fixture *fixture =
        fixture_start(state, WEIR_OPEN_THREADLESS,
                      KEEPING(1, .when_full = WEIR_FULL_DROP_OLDEST, .max_bytes = MIB));
    struct weir_producer *producer = fixture_producer(fixture, "alarms");
    const uint32_t count = fill_with_keys(producer, 0);
    fixture_store(fixture);
    assert_int_equal(devices_census(fixture->bus)->messages, count);
    for (uint32_t device = 0; device < count / 2; device++) {
        assert_ok(devices_delete(producer, device, PATIENCE_NS));
    }
    assert_true(fill_with_keys(producer, count) > count + count / 4);
    for (uint32_t device = 0; device < count; device++) {
        assert_int_equal(devices_look_up(fixture->bus, device, 1).count, device >= count / 2);
    }
}

static void rejecting_topic_keeps_all_that_a_group_has_not_read(void **state)
{
    struct fixture *fixture =
        fixture_start(state, WEIR_OPEN_THREADLESS, KEEPING(1, .max_bytes = MIB));
    struct weir_consumer *consumer = fixture_consumer(fixture, "alarms", CONSUMER(.group = "g"));
    struct weir_producer *producer = fixture_producer(fixture, "alarms");
    uint64_t count = 0;
    for (int result = 0; result != WEIR_E_FULL; count += result == WEIR_OK) {
        result = devices_send(producer, count == 0 ? 0 : FLOODER, count, 20 * WEIR_MILLISECOND);
        assert_true(count < FLOOD);
    }
    traffic_expect(consumer, 0, count);
    traffic_commit(consumer);
    assert_ok(devices_send(producer, FLOODER, count, PATIENCE_NS));
    assert_int_equal(devices_look_up(fixture->bus, 0, 1).count, 1);
}

/* Each head then names another producer and time, so it is as long as heads get. */
static void kept_messages_of_producers_that_take_turns_fit_their_rewrite(void **state)
{
    struct fixture *fixture =
        fixture_start(state, WEIR_OPEN_THREADLESS, TOPIC(.keep_per_key = 1, .max_bytes = 6 * MIB));
    struct weir_producer *producers[] = {fixture_producer(fixture, "alarms"),
                                         fixture_producer(fixture, "alarms")};
    struct dice dice = dice_stream(0);
    for (uint32_t i = 0; i < 3 * FLOOD; i++) {
        const uint32_t device = i % 3 == 0 ? i : 0;
        assert_ok(traffic_send(producers[i % 2],
                               ENVELOPE(.key = &device, .key_size = sizeof device,
                                        .timestamp_ns = (int64_t)dice_roll(&dice)),
                               i, device == 0 ? 104 : 8, PATIENCE_NS));
        fixture_store(fixture);
    }
    assert_int_equal(devices_look_up(fixture->bus, 3, 1).numbers[0], 3);
}

static void more_keys_than_the_table_holds_are_counted_in_rounds(void **state)
{
    const uint32_t devices = 12000;
    struct fixture *fixture =
        fixture_start(state, WEIR_OPEN_THREADLESS,
                      KEEPING(1, .max_bytes = 5 * MIB, .key_table_bytes = 256 * KIB));
    struct weir_producer *producer = fixture_producer(fixture, "alarms");
    for (uint32_t i = 0; i < 3 * devices; i++) {
        assert_ok(devices_send(producer, i < devices ? i : i % 100, i / 100, PATIENCE_NS));
    }
    fixture_store(fixture);
    const struct weir_topic_info info = fixture_topic_info(fixture, "alarms");
    assert_int_equal(info.keys, devices);
    assert_true(info.key_rounds >= 4);
    for (uint32_t device = 0; device < devices; device += 7) {
        assert_int_equal(devices_look_up(fixture->bus, device, 1).numbers[0],
                         device < 100 ? 3 * devices / 100 - 1 : device / 100);
    }
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(last_of_each_key_outlast_a_flood_and_are_found_by_every_bus),
        FIXTURE_TEST(keeping_goes_with_compression_and_copies),
        FIXTURE_TEST(lookup_sees_what_was_just_accepted_also_without_keeping),
        FIXTURE_TEST(tombstone_hides_what_is_older_for_good),
        FIXTURE_TEST(tombstone_needs_a_key_and_no_value),
        FIXTURE_TEST(topic_full_of_kept_keys_refuses_until_some_are_deleted),
        FIXTURE_TEST(rejecting_topic_keeps_all_that_a_group_has_not_read),
        FIXTURE_TEST(kept_messages_of_producers_that_take_turns_fit_their_rewrite),
        FIXTURE_TEST(more_keys_than_the_table_holds_are_counted_in_rounds),
    };
    check_select(argc, argv);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
