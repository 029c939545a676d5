/* Compression of a backlog. */
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "devices.h"
#include "seam.h"

#define SEGMENT_BYTES (128 * KIB)
#define PACKED(...)                                                                                \
    TOPIC(.compression = WEIR_COMPRESSION_DEFLATE, .segment_bytes = SEGMENT_BYTES, __VA_ARGS__)
#define BACKLOG 5000
#define DEVICES 50
#define PRIME UINT64_C(0x100000001b3)

static void publish(struct fixture *fixture, uint64_t count)
{
    struct weir_producer *producer = fixture_producer(fixture, "alarms");
    for (uint64_t number = 0; number < count; number++) {
        assert_ok(devices_send(producer, (uint32_t)(number % DEVICES), number, PATIENCE_NS));
    }
    assert_ok(weir_producer_close(producer, &why));
    assert_ok(weir_bus_flush(fixture->bus, WEIR_LEVEL_DURABLE, PATIENCE_NS, &why));
}

/* Lets a threadless bus pack all that it can. */
static void pack(struct fixture *fixture)
{
    assert_ok(weir_bus_flush(fixture->bus, WEIR_LEVEL_DURABLE, PATIENCE_NS, &why));
    assert_eventually(
        (fixture_step(fixture), fixture_topic_info(fixture, "alarms").saved_bytes > 0));
}

static void switch_on(struct fixture *fixture)
{
    struct weir_topic_options options = {.size = sizeof options};
    assert_ok(weir_topic_get(fixture->balancer, "alarms", &options, &why));
    options.compression = WEIR_COMPRESSION_DEFLATE;
    assert_ok(weir_topic_set(fixture->balancer, "alarms", &options, &why));
}

static uint64_t mix(uint64_t digest, const void *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        digest = (digest ^ ((const uint8_t *)bytes)[i]) * PRIME;
    }
    return digest + size;
}

/* Of all that a reader learns from the first `count` messages. */
static uint64_t digest_of(struct weir_bus *bus, uint64_t count)
{
    struct weir_consumer *consumer = NULL;
    uint64_t digest = 0;
    assert_ok(weir_consumer_open(bus, &(const char *){"alarms"}, 1, NULL, &consumer, &why));
    for (uint64_t offset = 0; offset < count; offset++) {
        const struct weir_message message = traffic_next(consumer);
        const uint64_t numbers[] = {message.kind,
                                    message.offset,
                                    message.key != NULL,
                                    message.producer_id,
                                    message.sequence,
                                    (uint64_t)message.timestamp_ns,
                                    (uint64_t)message.stored_ns,
                                    (uintptr_t)message.value % 8};
        for (size_t i = 0; i < COUNT_OF(numbers); i++) {
            digest = (digest ^ numbers[i]) * PRIME;
        }
        digest = mix(digest, message.key, message.key_size);
        digest = mix(digest, message.headers, message.headers_size);
        digest = mix(digest, message.value, message.value_size);
    }
    assert_ok(weir_consumer_close(consumer, &why));
    return digest;
}

static void publish_all_shapes(struct fixture *fixture)
{
    static const char text[3000] = "some text";
    const struct weir_header header = {"site", "north", 5};
    struct weir_producer *producers[] = {fixture_producer(fixture, "alarms"),
                                         fixture_producer(fixture, "alarms")};
    struct dice dice = dice_stream(0);
    for (uint64_t i = 0; i < BACKLOG; i++) {
        const bool has_key = !dice_one_in(&dice, 3);
        const struct weir_envelope *envelope =
            ENVELOPE(.key = has_key ? text : NULL, .key_size = has_key ? dice_below(&dice, 12) : 0,
                     .headers = &header, .header_count = dice_below(&dice, 2),
                     .timestamp_ns = dice_one_in(&dice, 9) ? (int64_t)dice_roll(&dice) : 0);
        assert_ok(weir_producer_send(producers[dice_below(&dice, 2)], envelope, text,
                                     dice_below(&dice, dice_one_in(&dice, 20) ? sizeof text : 99),
                                     PATIENCE_NS, &why));
    }
    fixture_store(fixture);
}

static void every_reader_gets_the_same_messages_as_before(void **state)
{
    struct fixture *fixture =
        fixture_start(state, WEIR_OPEN_THREADLESS, TOPIC(.segment_bytes = SEGMENT_BYTES));
    publish_all_shapes(fixture);
    const uint64_t digest = digest_of(fixture->bus, BACKLOG);
    const uint64_t plain_bytes = fixture_partition(fixture, "alarms", 0).bytes;
    assert_ok(weir_bus_flush(fixture->bus, WEIR_LEVEL_DURABLE, PATIENCE_NS, &why));
    struct weir_bus *reader = devices_open_reader(fixture);
    switch_on(fixture);
    pack(fixture);
    assert_true(fixture_partition(fixture, "alarms", 0).bytes < plain_bytes / 2);
    assert_int_equal(digest_of(fixture->bus, BACKLOG), digest);
    assert_int_equal(digest_of(reader, BACKLOG), digest);
    assert_ok(weir_bus_close(reader, &why));
    const uint64_t saved_bytes = fixture_topic_info(fixture, "alarms").saved_bytes;
    fixture_reopen(fixture);
    assert_int_equal(fixture_topic_info(fixture, "alarms").saved_bytes, saved_bytes);
    assert_int_equal(digest_of(fixture->bus, BACKLOG), digest);
    assert_ok(weir_bus_verify(fixture->bus, NULL, NULL, &why));
}

static void view_and_position_outlast_the_packing_of_their_segment(void **state)
{
    struct fixture *fixture =
        fixture_start(state, WEIR_OPEN_THREADLESS, TOPIC(.segment_bytes = SEGMENT_BYTES));
    publish(fixture, BACKLOG);
    struct weir_consumer *consumer = fixture_consumer(fixture, "alarms", NULL);
    traffic_expect(consumer, 0, 100);
    const struct weir_message held = traffic_next(consumer);
    switch_on(fixture);
    pack(fixture);
    assert_int_equal(traffic_number(&held), 100);
    traffic_expect(consumer, 101, BACKLOG - 101);
}

static void seeks_find_their_place_in_a_pack(void **state)
{
    struct fixture *fixture = fixture_start(state, WEIR_OPEN_THREADLESS, PACKED());
    struct weir_producer *producer = fixture_producer(fixture, "alarms");
    for (uint64_t number = 0; number < BACKLOG; number++) {
        traffic_publish(producer, ENVELOPE(.timestamp_ns = 10 * (int64_t)number + 10), number, 1);
    }
    pack(fixture);
    struct weir_consumer *consumer = fixture_consumer(fixture, "alarms", NULL);
    struct dice dice = dice_stream(0);
    for (int round = 0; round < 100; round++) {
        const uint32_t number = dice_below(&dice, BACKLOG);
        const bool is_by_time = round % 2 == 0;
        assert_ok(weir_consumer_seek(consumer, "alarms", 0,
                                     is_by_time ? WEIR_SEEK_TIME : WEIR_SEEK_OFFSET,
                                     is_by_time ? 10 * (int64_t)number + 1 : number, &why));
        traffic_expect(consumer, number, 1);
    }
}

/* Publishes the same value until the first refusal, which must be for good. */
static uint64_t fill(struct fixture *fixture, const char *topic, struct dice *dice)
{
    struct weir_producer *producer = fixture_producer(fixture, topic);
    uint8_t value[TRAFFIC_VALUE_BYTES] = {0};
    for (uint64_t count = 0;;) {
        if (dice != NULL) {
            dice_fill(dice, value, sizeof value);
        }
        int result =
            weir_producer_send(producer, NULL, value, sizeof value, 20 * WEIR_MILLISECOND, &why);
        if (result == WEIR_E_FULL) {
            fixture_step(fixture);
            assert_true(weir_producer_send(producer, NULL, value, sizeof value, 0, &why) < 0);
            return count;
        }
        count += result != WEIR_E_AGAIN && assert_ok(result) == WEIR_OK;
    }
}

static void topic_is_full_only_when_packing_can_do_no_more(void **state)
{
    struct fixture *fixture = fixture_start(state, WEIR_OPEN_THREADLESS, PACKED(.max_bytes = MIB));
    fixture_topic(fixture, "plain", TOPIC(.segment_bytes = SEGMENT_BYTES, .max_bytes = MIB));
    assert_true(fill(fixture, "alarms", NULL) > 10 * fill(fixture, "plain", NULL));
    assert_true(fixture_partition(fixture, "alarms", 0).bytes <= MIB);
}

struct peak {
    struct path directory;
    uint64_t bytes;
};

static void note_peak(void *context, struct seam_call *call)
{
    struct peak *peak = context;
    if (call->kind == CALL_RENAME) {
        const uint64_t bytes = scratch_disk_bytes(peak->directory.text);
        peak->bytes = bytes > peak->bytes ? bytes : peak->bytes;
    }
}

static void limit_holds_while_room_that_was_lent_is_needed_again(void **state)
{
    struct fixture *fixture = fixture_start(state, WEIR_OPEN_THREADLESS, PACKED(.max_bytes = MIB));
    struct weir_producer *producer = fixture_producer(fixture, "alarms");
    traffic_publish(producer, NULL, 0, 1);
    fixture_store(fixture);
    struct peak peak = {scratch_find(fixture_broker(fixture, 0).path, "alarms.*"), 0};
    seam_watch(note_peak, &peak);
    for (uint64_t number = 1; traffic_send(producer, NULL, number, TRAFFIC_VALUE_BYTES,
                                           20 * WEIR_MILLISECOND) != WEIR_E_FULL;
         number++) {
        assert_true(number < 1000000);
    }
    seam_watch(NULL, NULL);
    assert_in_range(peak.bytes, MIB / 2, MIB);
}

static void packing_waits_for_no_routine_sync(void **state)
{
    ((struct fixture *)*state)->options.sync_interval_ns = SEAM_HOUR;
    publish(fixture_start(state, 0, PACKED(.max_bytes = MIB)), 2 * (uint64_t)BACKLOG);
}

static void random_bytes_lose_no_room(void **state)
{
    struct dice dice = dice_stream(0);
    struct fixture *fixture =
        fixture_start(state, WEIR_OPEN_THREADLESS, PACKED(.max_bytes = 4 * MIB));
    fixture_topic(fixture, "plain", TOPIC(.segment_bytes = SEGMENT_BYTES, .max_bytes = 4 * MIB));
    assert_true(100 * fill(fixture, "alarms", &dice) >= 98 * fill(fixture, "plain", &dice));
}

/* Packs a backlog, closes the bus, and spoils a byte in the first pack of one copy. */
static void damage_first_pack(struct fixture *fixture)
{
    struct weir_place place = {.size = sizeof place};
    uint8_t byte = 0;
    publish(fixture, BACKLOG);
    pack(fixture);
    assert_ok(weir_partition_locate(fixture->balancer, "alarms", 0, 0, &place, &why));
    const struct path path = scratch_join(fixture_broker(fixture, place.broker).path, place.path);
    fixture_close(fixture);
    const int fd = open(path.text, O_RDWR | O_CLOEXEC);
    assert_int_equal(pread(fd, &byte, 1, 1000), 1);
    assert_int_equal(pwrite(fd, &(uint8_t){byte ^ 1U}, 1, 1000), 1);
    assert_int_equal(close(fd), 0);
    fixture_open(fixture);
}

static void damaged_pack_costs_its_own_messages_and_says_so(void **state)
{
    struct fixture *fixture = fixture_start(state, WEIR_OPEN_THREADLESS, PACKED());
    damage_first_pack(fixture);
    const struct census *census = devices_census(fixture->bus);
    assert_in_range(census->damaged, 1, 64 * KIB / TRAFFIC_VALUE_BYTES);
    assert_int_equal(census->messages + census->damaged, BACKLOG);
    assert_int_equal(weir_bus_verify(fixture->bus, NULL, NULL, &why), WEIR_E_DAMAGED);
}

static void other_copy_stands_in_for_a_damaged_pack(void **state)
{
    fixture_use_brokers(*state, 2);
    struct fixture *fixture = fixture_start(state, WEIR_OPEN_THREADLESS, PACKED(.replicas = 2));
    damage_first_pack(fixture);
    assert_int_equal(devices_census(fixture->bus)->messages, BACKLOG);
}

static void consumer_follows_a_producer_while_the_workers_pack(void **state)
{
    struct fixture *fixture = fixture_start(state, 0, PACKED(.max_bytes = 4 * MIB));
    struct weir_producer *producer = fixture_producer(fixture, "alarms");
    struct weir_consumer *consumer = fixture_consumer(fixture, "alarms", CONSUMER(.group = "g"));
    const uint64_t lead = 4 * (uint64_t)BACKLOG;
    traffic_publish(producer, NULL, 0, lead);
    for (uint64_t read = 0; read < 5 * lead; read += 1000) {
        traffic_publish(producer, NULL, lead + read, 1000);
        traffic_expect(consumer, read, 1000);
        traffic_commit(consumer);
    }
    assert_true(fixture_topic_info(fixture, "alarms").rewritten_bytes > 0);
}

/* A copy lacks a segment and cannot be given it, so nothing can be rewritten. */
static void nobody_waits_for_packing_while_a_copier_fails(void **state)
{
    struct fixture *fixture = *state;
    struct weir_producer *producer = NULL;
    fixture_use_brokers(fixture, 2);
    fixture->options.budget_bytes = 4 * MIB;
    fixture_start(state, 0, TOPIC(.replicas = 2, .segment_bytes = SEGMENT_BYTES));
    traffic_fill(fixture_producer(fixture, "alarms"), 0);
    fixture_close(fixture);
    scratch_remove(
        scratch_find(fixture->brokers[1].text, "alarms.*/0/00000000000000000000-*").text);
    seam_break(CALL_CREATE_FILE, fixture->brokers[1].text, ENOSPC);
    fixture_open(fixture);
    switch_on(fixture);
    assert_refused(
        weir_producer_open(fixture->bus, "alarms", PRODUCER(.ring_bytes = MIB), &producer, &why),
        WEIR_E_FULL, "no room for a ring");
    seam_mend();
    assert_eventually(fixture_topic_info(fixture, "alarms").saved_bytes > 0);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(every_reader_gets_the_same_messages_as_before),
        FIXTURE_TEST(view_and_position_outlast_the_packing_of_their_segment),
        FIXTURE_TEST(seeks_find_their_place_in_a_pack),
        FIXTURE_TEST(topic_is_full_only_when_packing_can_do_no_more),
        SEAM_TEST(limit_holds_while_room_that_was_lent_is_needed_again),
        FIXTURE_TEST(packing_waits_for_no_routine_sync),
        SEAM_TEST(nobody_waits_for_packing_while_a_copier_fails),
        FIXTURE_TEST(random_bytes_lose_no_room),
        FIXTURE_TEST(damaged_pack_costs_its_own_messages_and_says_so),
        FIXTURE_TEST(other_copy_stands_in_for_a_damaged_pack),
        FIXTURE_TEST(consumer_follows_a_producer_while_the_workers_pack),
    };
    check_select(argc, argv);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
