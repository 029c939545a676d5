/* Publishing: what a message carries, where it goes, and what is refused. */
#include <stdio.h>

#include "fixture.h"
#include "seam.h"
#include "traffic.h"

static int send_text(struct weir_producer *producer, const struct weir_envelope *envelope,
                     const char *text)
{
    return weir_producer_send(producer, envelope, text, strlen(text), 0, &why);
}

static void message_arrives_with_all_its_metadata(void **state)
{
    struct fixture *fixture = fixture_start(state, 0, NULL);
    struct weir_producer *producer = fixture_producer(fixture, "alarms");
    struct weir_consumer *consumer = fixture_consumer(fixture, "alarms", NULL);
    int64_t before_ns = seam_wall_clock();
    assert_ok(send_text(producer, KEYED("lock-7"), "forced"));
    struct weir_message message = traffic_next(consumer);
    assert_string_equal(message.topic, "alarms");
    assert_int_equal(message.kind, WEIR_KIND_MESSAGE);
    assert_int_equal(message.key_size, 6);
    assert_memory_equal(message.key, "lock-7", 6);
    assert_int_equal(message.value_size, 6);
    assert_memory_equal(message.value, "forced", 6);
    assert_int_equal(message.offset + message.first_offset + message.sequence, 0);
    assert_int_equal(message.next_offset, 1);
    assert_int_equal(message.count, 1);
    assert_int_equal(message.attempts, 0);
    assert_true(message.stored_size > 12);
    assert_int_equal(message.first_ns, message.timestamp_ns);
    assert_in_range(message.timestamp_ns, before_ns - WEIR_SECOND, seam_wall_clock() + WEIR_SECOND);
    assert_in_range(message.stored_ns, before_ns - WEIR_SECOND, seam_wall_clock() + WEIR_SECOND);
}

static void timestamp_of_the_caller_is_kept(void **state)
{
    static const int64_t times[] = {1, -1, INT64_MAX, INT64_MIN, 1234567890123456789};
    struct fixture *fixture = fixture_start(state, 0, NULL);
    struct weir_producer *producer = fixture_producer(fixture, "alarms");
    struct weir_consumer *consumer = fixture_consumer(fixture, "alarms", NULL);
    for (size_t i = 0; i < COUNT_OF(times); i++) {
        assert_ok(send_text(producer, ENVELOPE(.timestamp_ns = times[i]), "x"));
        assert_int_equal(traffic_next(consumer).timestamp_ns, times[i]);
    }
}

static void empty_key_differs_from_none_and_a_value_may_be_empty(void **state)
{
    struct fixture *fixture = fixture_start(state, 0, NULL);
    struct weir_producer *producer = fixture_producer(fixture, "alarms");
    struct weir_consumer *consumer = fixture_consumer(fixture, "alarms", NULL);
    assert_ok(weir_producer_send(producer, KEYED(""), NULL, 0, 0, &why));
    assert_ok(weir_producer_send(producer, NULL, NULL, 0, 0, &why));
    struct weir_message empty = traffic_next(consumer);
    assert_non_null(empty.key);
    assert_int_equal(empty.key_size + empty.value_size + empty.headers_size, 0);
    assert_null(traffic_next(consumer).key);
}

static void headers_come_back_in_order(void **state)
{
    const struct weir_header headers[] = {{"site", "a\0b", 3}, {"bare", NULL, 0}, {"site", "c", 1}};
    struct fixture *fixture = fixture_start(state, 0, NULL);
    struct weir_producer *producer = fixture_producer(fixture, "alarms");
    traffic_publish(producer, ENVELOPE(.headers = headers, .header_count = 3), 5, 1);
    struct weir_message message = traffic_next(fixture_consumer(fixture, "alarms", NULL));
    struct weir_header header;
    size_t position = 0;
    for (size_t i = 0; i < COUNT_OF(headers); i++) {
        assert_int_equal(weir_message_header(&message, &position, &header), 1);
        assert_string_equal(header.name, headers[i].name);
        assert_int_equal(header.value_size, headers[i].value_size);
        assert_memory_equal(header.value, headers[i].value, header.value_size);
    }
    assert_int_equal(weir_message_header(&message, &position, &header), 0);
    assert_int_equal(traffic_number(&message), 5);
}

static void headers_follow_their_stride(void **state)
{
    const struct weir_header headers[] = {{"one", "1", 1}, {NULL, NULL, 0}, {"two", "2", 1}, {0}};
    struct fixture *fixture = fixture_start(state, 0, NULL);
    traffic_publish(
        fixture_producer(fixture, "alarms"),
        ENVELOPE(.headers = headers, .header_count = 2, .header_stride = 2 * sizeof *headers), 0,
        1);
    struct weir_message message = traffic_next(fixture_consumer(fixture, "alarms", NULL));
    struct weir_header header;
    size_t position = 0;
    assert_int_equal(weir_message_header(&message, &position, &header), 1);
    assert_int_equal(weir_message_header(&message, &position, &header), 1);
    assert_string_equal(header.name, "two");
}

static void key_picks_the_partition_unless_one_is_named(void **state)
{
    struct fixture *fixture = fixture_start(state, 0, TOPIC(.partitions = 7));
    struct weir_producer *producer = fixture_producer(fixture, "alarms");
    struct weir_consumer *consumer = fixture_consumer(fixture, "alarms", NULL);
    for (uint32_t i = 0; i < 50; i++) {
        char key[32];
        snprintf(key, sizeof key, "%.*s%u", (int)i % 9, "cabinet--", i);
        struct weir_envelope envelope = *KEYED(key);
        traffic_publish(producer, &envelope, i, 1);
        struct weir_message message = traffic_next(consumer);
        assert_int_equal(message.partition, weir_partition_of_key(key, strlen(key), 7));
        assert_int_equal(traffic_number(&message), i);
        envelope.flags = WEIR_ENVELOPE_PARTITION;
        envelope.partition = i % 7;
        traffic_publish(producer, &envelope, i, 1);
        assert_int_equal(traffic_next(consumer).partition, i % 7);
    }
}

/* A short message with a key has a path of its own, between bare ones and longer ones. */
static void keys_and_values_of_every_short_size_arrive(void **state)
{
    struct fixture *fixture = fixture_start(state, WEIR_OPEN_THREADLESS, TOPIC(.partitions = 7));
    struct weir_producer *producer = fixture_producer(fixture, "alarms");
    struct weir_consumer *consumer = fixture_consumer(fixture, "alarms", NULL);
    uint8_t bytes[1024];
    for (size_t at = 0; at < sizeof bytes; at++) {
        bytes[at] = (uint8_t)(at % 251 + 1);
    }
    for (size_t round = 0; round < 6000; round++) {
        const size_t key_size = round % 2 == 0 ? round % 19 : round % 787;
        const size_t value_size = round % 797;
        const bool has_key = round % 11 > 2;
        assert_ok(weir_producer_send(producer,
                                     has_key ? ENVELOPE(.key = bytes, .key_size = key_size) : NULL,
                                     bytes + 1, value_size, 0, &why));
        const struct weir_message message = traffic_next(consumer);
        assert_int_equal(message.key != NULL, has_key);
        assert_int_equal(message.key_size, has_key ? key_size : 0);
        assert_memory_equal(message.key, bytes, message.key_size);
        assert_int_equal(message.value_size, value_size);
        assert_memory_equal(message.value, bytes + 1, value_size);
        assert_true(!has_key || message.partition == weir_partition_of_key(bytes, key_size, 7));
    }
}

static void expect_padded(struct weir_consumer *consumer, size_t key_size, const uint8_t *value,
                          size_t value_size)
{
    const struct weir_message message = traffic_next(consumer);
    assert_int_equal(message.kind, WEIR_KIND_MESSAGE);
    assert_int_equal(message.key_size, key_size);
    assert_int_equal(message.value_size, value_size);
    assert_memory_equal(message.value, value, value_size);
    for (size_t at = value_size; at % 8 != 0; at++) {
        assert_int_equal(((const uint8_t *)message.value)[at], 0);
    }
}

/* Each size comes in threes, and a key makes up for a shorter value. */
static void flood_of_repeated_sizes_is_padded_and_verifies(void **state)
{
    struct fixture *fixture = fixture_start(state, WEIR_OPEN_THREADLESS, NULL);
    struct weir_producer *producer = fixture_producer(fixture, "alarms");
    uint8_t bytes[800];
    for (size_t at = 0; at < sizeof bytes; at++) {
        bytes[at] = (uint8_t)(at % 251 + 1);
    }
    for (size_t round = 0; round < 6 * (sizeof bytes - 16); round++) {
        if (round < 6) {
            /* The quickest commits wait until the cycle counter's rate is known. */
            check_sleep(10 * WEIR_MILLISECOND);
        }
        const size_t key_size = round % 6 < 3 ? 0 : 8;
        const size_t size = round / 6 + 8 - key_size;
        void *value = NULL;
        assert_ok(weir_producer_reserve(producer, key_size > 0 ? KEYED("lock-777") : NULL, size + 8,
                                        &value, 0, &why));
        memcpy(value, bytes + round % 6, size + 8 - round % 6);
        assert_ok(weir_producer_commit(producer, size, &why));
    }
    /* A consumer would trust what it has drained itself. */
    fixture_store(fixture);
    struct weir_consumer *consumer = fixture_consumer(fixture, "alarms", NULL);
    for (size_t round = 0; round < 6 * (sizeof bytes - 16); round++) {
        const size_t key_size = round % 6 < 3 ? 0 : 8;
        expect_padded(consumer, key_size, bytes + round % 6, round / 6 + 8 - key_size);
    }
}

static void reservation_is_invisible_until_committed_and_may_shrink(void **state)
{
    struct fixture *fixture = fixture_start(state, 0, NULL);
    struct weir_producer *producer = fixture_producer(fixture, "alarms");
    struct weir_consumer *consumer = fixture_consumer(fixture, "alarms", NULL);
    void *value = NULL;
    assert_ok(weir_producer_reserve(producer, KEYED("odd"), 1000, &value, 0, &why));
    assert_int_equal((uintptr_t)value % 8, 0);
    memset(value, 'x', 1000);
    fixture_store(fixture);
    traffic_expect_none(consumer);
    assert_ok(weir_producer_commit(producer, 3, &why));
    struct weir_message message = traffic_next(consumer);
    assert_int_equal(message.value_size, 3);
    assert_true(message.stored_size < 200);
}

static void abandoned_reservations_leave_no_trace(void **state)
{
    struct fixture *fixture = fixture_start(state, 0, TOPIC(.max_bytes = 256 * KIB));
    struct weir_producer *producer = fixture_producer(fixture, "alarms");
    void *value = NULL;
    weir_producer_abort(producer);
    for (int i = 0; i < 1000; i++) {
        assert_ok(weir_producer_reserve(producer, NULL, 5000, &value, 0, &why));
        weir_producer_abort(producer);
    }
    assert_ok(weir_producer_reserve(producer, NULL, 8, &value, 0, &why));
    assert_refused(weir_producer_commit(producer, 9, &why), WEIR_E_INVALID, "reserv");
    assert_refused(weir_producer_commit(producer, 8, &why), WEIR_E_INVALID, "reserv");
    traffic_publish(producer, NULL, 7, 1);
    assert_ok(weir_producer_reserve(producer, NULL, 8, &value, 0, &why));
    assert_refused(weir_producer_reserve(producer, NULL, 8, &value, 0, &why), WEIR_E_INVALID, "");
    assert_ok(weir_producer_close(producer, &why));
    struct weir_message message = traffic_next(fixture_consumer(fixture, "alarms", NULL));
    assert_int_equal(traffic_number(&message), 7);
    assert_int_equal(message.sequence, 0);
    assert_int_equal(fixture_topic_info(fixture, "alarms").accepted, 1);
}

static void half_a_ring_arrives_whole_whatever_the_segment_size(void **state)
{
    struct fixture *fixture = fixture_start(state, 0, TOPIC(.segment_bytes = 4 * KIB));
    struct weir_consumer *consumer = fixture_consumer(fixture, "alarms", NULL);
    struct weir_producer *producer = NULL;
    assert_ok(weir_producer_open(fixture->bus, "alarms", NULL, &producer, &why));
    for (uint64_t i = 0; i < 8; i++) {
        assert_ok(traffic_send(producer, NULL, i, i % 2 == 0 ? MIB : 8 + 1000 * i, PATIENCE_NS));
    }
    assert_refused(traffic_send(producer, NULL, 0, MIB + 1, WEIR_FOREVER), WEIR_E_LIMIT, "1048576");
    assert_refused(traffic_send(producer, KEYED("k"), 0, MIB, 0), WEIR_E_LIMIT, "1048576");
    assert_refused(traffic_send(producer, KEYED("k"), 0, SIZE_MAX, 0), WEIR_E_LIMIT, "");
    traffic_expect(consumer, 0, 8);
    assert_int_equal(fixture_topic_info(fixture, "alarms").refused_size, 3);
}

static void half_of_the_smallest_ring_fits_at_every_position(void **state)
{
    struct fixture *fixture = fixture_start(state, WEIR_OPEN_THREADLESS, NULL);
    struct weir_consumer *consumer = fixture_consumer(fixture, "alarms", NULL);
    struct weir_producer *producer = NULL;
    struct dice dice = dice_stream(0);
    assert_ok(weir_producer_open(fixture->bus, "alarms", PRODUCER(.ring_bytes = 4 * KIB), &producer,
                                 &why));
    for (uint64_t i = 0; i < 1000; i += 2) {
        assert_ok(traffic_send(producer, NULL, i, 8 + dice_below(&dice, 2041), PATIENCE_NS));
        assert_ok(traffic_send(producer, NULL, i + 1, 2 * KIB, PATIENCE_NS));
    }
    traffic_expect(consumer, 0, 1000);
}

static void keys_and_headers_work_up_to_their_limits(void **state)
{
    static char bytes[WEIR_MAX_KEY_BYTES + 1];
    struct weir_header header = {"h", bytes, WEIR_MAX_HEADER_BYTES - 6};
    struct weir_envelope envelope = *ENVELOPE(.key = bytes, .key_size = WEIR_MAX_KEY_BYTES,
                                              .headers = &header, .header_count = 1);
    struct fixture *fixture = fixture_start(state, 0, NULL);
    struct weir_producer *producer = NULL;
    assert_ok(weir_producer_open(fixture->bus, "alarms", NULL, &producer, &why));
    traffic_publish(producer, &envelope, 0, 1);
    envelope.key_size++;
    assert_refused(send_text(producer, &envelope, "x"), WEIR_E_LIMIT, "65535");
    envelope.key_size--;
    header.value_size++;
    assert_refused(send_text(producer, &envelope, "x"), WEIR_E_LIMIT, "65535");
    header.value_size = SIZE_MAX;
    assert_refused(send_text(producer, &envelope, "x"), WEIR_E_LIMIT, "65535");
    struct weir_message message = traffic_next(fixture_consumer(fixture, "alarms", NULL));
    assert_int_equal(message.key_size, WEIR_MAX_KEY_BYTES);
    assert_int_equal(message.headers_size, WEIR_MAX_HEADER_BYTES);
    assert_int_equal(traffic_number(&message), 0);
}

static void bad_envelopes_are_refused_and_change_nothing(void **state)
{
    const struct weir_header nameless = {NULL, "x", 1};
    const struct weir_header valueless = {"name", NULL, 1};
    const struct weir_envelope *envelopes[] = {
        &(struct weir_envelope){0},
        ENVELOPE(.flags = 0x80),
        ENVELOPE(.key_size = 3),
        ENVELOPE(.header_count = 1),
        ENVELOPE(.headers = &nameless, .header_count = 1),
        ENVELOPE(.headers = &valueless, .header_count = 1),
        ENVELOPE(.headers = &valueless, .header_count = 1, .header_stride = 1),
        TO_PARTITION(2),
        TO_PARTITION(WEIR_ALL_PARTITIONS),
    };
    struct fixture *fixture = fixture_start(state, 0, TOPIC(.partitions = 2));
    struct weir_producer *producer = fixture_producer(fixture, "alarms");
    for (size_t i = 0; i < COUNT_OF(envelopes); i++) {
        assert_refused(send_text(producer, envelopes[i], "x"), WEIR_E_INVALID, "");
    }
    assert_refused(weir_producer_send(producer, NULL, NULL, 1, 0, &why), WEIR_E_INVALID, "");
    assert_refused(weir_producer_reserve(producer, NULL, 1, NULL, 0, &why), WEIR_E_INVALID, "");
    assert_refused(weir_producer_flush(producer, 3, 0, &why), WEIR_E_INVALID, "");
    traffic_publish(producer, NULL, 0, 1);
    assert_int_equal(traffic_next(fixture_consumer(fixture, "alarms", NULL)).sequence, 0);
}

static void bad_producer_options_are_refused(void **state)
{
    char name[WEIR_NAME_SIZE + 1] = "";
    const struct weir_producer_options *options[] = {
        &(struct weir_producer_options){0},
        PRODUCER(.flags = 0x80),
        PRODUCER(.name = memset(name, 'n', WEIR_NAME_SIZE)),
        PRODUCER(.reserved = name),
    };
    struct fixture *fixture = fixture_start(state, 0, NULL);
    struct weir_producer *producer = NULL;
    for (size_t i = 0; i < COUNT_OF(options); i++) {
        assert_refused(weir_producer_open(fixture->bus, "alarms", options[i], &producer, &why),
                       WEIR_E_INVALID, "");
    }
    assert_refused(weir_producer_open(fixture->bus, "absent", NULL, &producer, &why),
                   WEIR_E_NOT_FOUND, "absent");
    assert_refused(weir_producer_open(fixture->bus, "alarms", PRODUCER(.ring_bytes = 4 * KIB - 1),
                                      &producer, &why),
                   WEIR_E_LIMIT, "4 KiB");
    assert_refused(weir_producer_open(fixture->bus, "alarms",
                                      PRODUCER(.ring_bytes = 1024 * MIB + 1), &producer, &why),
                   WEIR_E_LIMIT, "1 GiB");
    assert_refused(weir_producer_open(fixture->bus, "alarms", PRODUCER(.ring_bytes = 1024 * MIB),
                                      &producer, &why),
                   WEIR_E_LIMIT, "exceeds the budget");
    assert_null(producer);
    assert_int_equal(fixture_stats(fixture).ring_bytes, 0);
}

static void ids_are_never_given_twice(void **state)
{
    char ids[12][WEIR_ID_SIZE];
    struct fixture *fixture = fixture_start(state, 0, NULL);
    for (size_t i = 0; i < COUNT_OF(ids); i += 2) {
        struct weir_producer *producer = fixture_producer(fixture, "alarms");
        traffic_publish(producer, NULL, i, 2);
        assert_ok(weir_producer_close(producer, &why));
        if (i % 4 == 0) {
            fixture_reopen(fixture);
        }
    }
    struct weir_consumer *consumer = fixture_consumer(fixture, "alarms", NULL);
    for (size_t i = 0; i < COUNT_OF(ids); i++) {
        struct weir_message message = traffic_next(consumer);
        assert_int_equal(message.sequence, i % 2);
        weir_message_id(&message, ids[i]);
        assert_int_equal(strspn(ids[i], "0123456789abcdef"), 32);
        for (size_t earlier = 0; earlier < i; earlier++) {
            assert_string_not_equal(ids[i], ids[earlier]);
        }
    }
}

static void linger_stores_a_message_that_nobody_asks_for(void **state)
{
    struct fixture *fixture = fixture_start(state, 0, NULL);
    struct weir_producer *producer = fixture_producer(fixture, "alarms");
    for (uint64_t i = 0; i < 3; i++) {
        traffic_publish(producer, NULL, i, 1);
        assert_eventually(fixture_partition(fixture, "alarms", 0).end_offset == i + 1);
        check_sleep(15 * WEIR_MILLISECOND);
    }
}

static void flush_reaches_the_level_that_it_is_asked_for(void **state)
{
    struct fixture *fixture = *state;
    fixture->options.linger_ns = SEAM_HOUR;
    fixture->options.sync_interval_ns = -1;
    struct weir_producer *producer = fixture_producer(fixture_start(state, 0, NULL), "alarms");
    traffic_publish(producer, NULL, 0, 3);
    assert_ok(weir_producer_flush(producer, WEIR_LEVEL_STORED, WEIR_FOREVER, &why));
    assert_int_equal(fixture_partition(fixture, "alarms", 0).end_offset, 3);
    assert_int_equal(fixture_partition(fixture, "alarms", 0).durable_offset, 0);
    traffic_publish(producer, NULL, 3, 2);
    assert_ok(weir_producer_flush(producer, WEIR_LEVEL_DURABLE, WEIR_FOREVER, &why));
    assert_int_equal(fixture_partition(fixture, "alarms", 0).durable_offset, 5);
}

static void durable_producer_returns_only_after_the_sync(void **state)
{
    struct fixture *fixture = fixture_start(state, 0, NULL);
    struct weir_producer *producer = NULL;
    assert_ok(weir_producer_open(fixture->bus, "alarms", PRODUCER(.flags = WEIR_PRODUCER_DURABLE),
                                 &producer, &why));
    for (uint64_t i = 0; i < 20; i++) {
        uint64_t syncs = seam_count(SEAM_SYNCS);
        traffic_publish(producer, NULL, i, 1);
        assert_true(seam_count(SEAM_SYNCS) > syncs);
        assert_int_equal(fixture_partition(fixture, "alarms", 0).durable_offset, i + 1);
    }
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        SEAM_TEST(message_arrives_with_all_its_metadata),
        SEAM_TEST(timestamp_of_the_caller_is_kept),
        SEAM_TEST(empty_key_differs_from_none_and_a_value_may_be_empty),
        SEAM_TEST(headers_come_back_in_order),
        SEAM_TEST(headers_follow_their_stride),
        SEAM_TEST(key_picks_the_partition_unless_one_is_named),
        SEAM_TEST(keys_and_values_of_every_short_size_arrive),
        FIXTURE_TEST(flood_of_repeated_sizes_is_padded_and_verifies),
        SEAM_TEST(reservation_is_invisible_until_committed_and_may_shrink),
        SEAM_TEST(abandoned_reservations_leave_no_trace),
        SEAM_TEST(half_a_ring_arrives_whole_whatever_the_segment_size),
        SEAM_TEST(half_of_the_smallest_ring_fits_at_every_position),
        SEAM_TEST(keys_and_headers_work_up_to_their_limits),
        SEAM_TEST(bad_envelopes_are_refused_and_change_nothing),
        SEAM_TEST(bad_producer_options_are_refused),
        SEAM_TEST(ids_are_never_given_twice),
        SEAM_TEST(linger_stores_a_message_that_nobody_asks_for),
        SEAM_TEST(flush_reaches_the_level_that_it_is_asked_for),
        SEAM_TEST(durable_producer_returns_only_after_the_sync),
    };
    check_select(argc, argv);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
