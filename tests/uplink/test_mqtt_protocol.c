/*
 * MQTT's packets, filters and properties, against bytes that are spelt out from the specification.
 */
#include "mqtt_message.h"
#include "mqtt_reader.h"
#include "mqtt_topic.h"
#include "mqtt_writer.h"
#include "payloads.h"
#include "peer.h"
#include "traffic.h"

static struct mqtt_packet read_5(struct mqtt_bytes input)
{
    return mqtt_read_packet(input, MQTT_5, 1000);
}

static void expect_output(struct buffer *output, struct mqtt_bytes bytes)
{
    assert_int_equal(output->size, bytes.size);
    assert_memory_equal(output->bytes, bytes.bytes, bytes.size);
    buffer_free(output);
}

static void connect_resumes_a_session_that_never_expires(void **state)
{
    struct mqtt_hello hello = {MQTT_5, "id", "u", "pw", 60, 1024};
    struct buffer output = {0};

    (void)state;
    mqtt_write_connect(&output, &hello);
    expect_output(
        &output,
        BYTES("\x10\36\0\4MQTT\5\xC0\0\74\10\x11\xFF\xFF\xFF\xFF\x21\4\0\0\2id\0\1u\0\2pw"));
    hello = (struct mqtt_hello){MQTT_3_1_1, "id", NULL, NULL, 60, 1024};
    mqtt_write_connect(&output, &hello);
    expect_output(&output, BYTES("\x10\16\0\4MQTT\4\0\0\74\0\2id"));
    mqtt_write_subscribe(&output, MQTT_5, 1, "x/#", 1);
    mqtt_write_subscribe(&output, MQTT_3_1_1, 2, "x/#", 1);
    expect_output(&output, BYTES("\x82\11\0\1\0\0\3x/#\x19\x82\10\0\2\0\3x/#\1"));
}

static void lengths_take_one_more_byte_at_each_bound(void **state)
{
    static const char payload[2097152];
    const size_t bounds[] = {128, 16384, 2097152};

    (void)state;
    for (size_t index = 0; index < 2 * COUNT_OF(bounds); index++) {
        const size_t remaining = bounds[index / 2] - 1 + index % 2;
        const struct mqtt_packet publish = {.topic = BYTES("t"),
                                            .payload = {payload, remaining - 3}};
        struct buffer output = {0};

        mqtt_write_publish(&output, MQTT_3_1_1, &publish);
        assert_int_equal(output.size, 2 + (index + 1) / 2 + remaining);
        assert_int_equal(mqtt_publish_size(MQTT_3_1_1, &publish), output.size);
        assert_int_equal(
            mqtt_read_packet((struct mqtt_bytes){output.bytes, output.size}, MQTT_3_1_1, SIZE_MAX)
                .payload.size,
            remaining - 3);
        buffer_free(&output);
    }
}

static void what_the_specification_forbids_is_broken(void **state)
{
    const struct mqtt_bytes inputs[] = {
        BYTES("\x30\x80\x80\x80\x80"),  /* a length of five bytes */
        BYTES("\xD1\0"),                /* reserved flags */
        BYTES("\xD0\1x"),               /* a byte too many */
        BYTES("\0\0"),                  /* a reserved type */
        BYTES("\x50\2\0\1"),            /* PUBREC */
        BYTES("\x34\6\0\1t\0\1\0"),     /* QoS 2 */
        BYTES("\x32\6\0\1t\0\0\0"),     /* the id 0 */
        BYTES("\x30\3\0\0\0"),          /* no topic */
        BYTES("\x30\4\0\1\xFF\0"),      /* no UTF-8 */
        BYTES("\x30\4\0\1\0\0"),        /* a NUL */
        BYTES("\x30\4\0\1t\1"),         /* properties past the end */
        BYTES("\x30\7\0\1t\3\x23\0\1"), /* an alias */
        BYTES("\x20\6\0\0\3\x21\0\0"),  /* a Receive Maximum of 0 */
        BYTES("\x40\xFF\x7F"),          /* a large PUBACK */
        BYTES("HTTP/1.1 400 Bad Request"),
    };

    (void)state;
    for (size_t index = 0; index < COUNT_OF(inputs); index++) {
        assert_int_equal(read_5(inputs[index]).type, MQTT_BROKEN);
    }
}

static void reasons_are_read_in_each_of_their_forms(void **state)
{
    const struct mqtt_packet worded = read_5(BYTES("\x40\12\0\7\x87\6\x1F\0\3no\n"));
    char text[100];

    (void)state;
    assert_int_equal(read_5(BYTES("\x40\2\1\2")).id, 258);
    assert_int_equal(read_5(BYTES("\x40\3\0\1\x10")).reason, 0x10);
    assert_int_equal(read_5(BYTES("\x20\2\0\1")).reason, 0x84);
    assert_int_equal(read_5(BYTES("\xE0\0")).type, MQTT_DISCONNECT);
    mqtt_describe_reason(&worded, text, sizeof text);
    assert_string_equal(text, "not authorized (0x87): no?");
}

static void publish_past_the_limit_is_known_from_its_start(void **state)
{
    const struct mqtt_bytes start = BYTES("\x32\xFF\xFF\xFF\x7F\0\1t\0\11");
    const struct mqtt_packet packet = read_5(start);

    (void)state;
    assert_int_equal(read_5((struct mqtt_bytes){start.bytes, start.size - 1}).type,
                     MQTT_INCOMPLETE);
    assert_true(packet.type == MQTT_PUBLISH && packet.is_too_large && packet.id == 9);
    assert_int_equal(packet.size, 5 + MQTT_MAX_REMAINING_BYTES);
}

static void filters_match_as_the_specification_says(void **state)
{
    static const struct {
        const char *filter;
        const char *other;
        bool covers;
    } cases[] = {
        {"a/#", "a", true},       {"a/#", "a/b/c", true},     {"a/#", "ab", false},
        {"a/+", "a", false},      {"a/+", "a/", true},        {"a/+", "a/b/c", false},
        {"+/+", "/a", true},      {"+", "/a", false},         {"#", "$SYS/a", false},
        {"+/a", "$SYS/a", false}, {"$SYS/#", "$SYS/a", true}, {"a", "A", false},
        {"a/#", "a/+/c", true},   {"a/+", "a/#", false},      {"a/b", "a/+", false},
        {"a/b", "a/b/", false},
    };
    static const char *const wrong[] = {"", "a#", "#/a", "a/+b", "a\tb", "$share/g", "$share//a"};

    (void)state;
    for (size_t index = 0; index < COUNT_OF(cases); index++) {
        assert_true(mqtt_filter_is_valid(cases[index].filter));
        assert_int_equal(mqtt_filter_covers(cases[index].filter, mqtt_bytes_of(cases[index].other)),
                         cases[index].covers);
    }
    for (size_t index = 0; index < COUNT_OF(wrong); index++) {
        assert_false(mqtt_filter_is_valid(wrong[index]));
    }
    assert_string_equal(mqtt_filter_unshared("$share/g/a/#"), "a/#");
}

static struct weir_message store(struct fixture *fixture, const struct weir_envelope *envelope)
{
    struct weir_consumer *consumer =
        fixture_consumer(fixture, "alarms", CONSUMER(.flags = WEIR_CONSUMER_FROM_END));

    assert_ok(weir_producer_send(fixture_producer(fixture, "alarms"), envelope, "", 0, PATIENCE_NS,
                                 &why));
    return traffic_next(consumer);
}

static void message_is_the_same_after_a_trip(void **state)
{
    const struct weir_header headers[] = {
        {"plain", "text", 4},
        {"", "", 0},
        {"binary", "\0\xFF\n", 3},
        {"weir.timestamp_ns", "1", 1},
        {"mqtt.content_type", "a", 1},
        {"mqtt.content_type", "b", 1},
        {"mqtt.response_topic", "#", 1},
        {"mqtt.correlation_data", "\0", 1},
        {"mqtt.payload_format", "1", 1},
        {"mqtt.retain", "1", 1},
    };
    struct fixture *fixture = fixture_start(state, 0, NULL);
    const struct weir_message sent =
        store(fixture,
              ENVELOPE(.flags = WEIR_ENVELOPE_TOMBSTONE, .key = "pump", .key_size = 4,
                       .headers = headers, .header_count = COUNT_OF(headers), .timestamp_ns = -5));
    struct mqtt_scratch scratches[2] = {0};
    struct mqtt_packet publish;
    struct weir_envelope envelope;
    char id[WEIR_ID_SIZE];

    assert_ok(mqtt_publish_of(&sent, "site/", INT64_MAX, &scratches[0], &publish, &why));
    assert_ok(mqtt_envelope_of(&publish, "weir.id", &scratches[1], &envelope, &why));
    weir_message_id(&sent, id);
    assert_true(publish.is_retained && mqtt_bytes_are(publish.topic, "site/pump"));
    assert_memory_equal(envelope.dedup_id, id, WEIR_ID_SIZE - 1);
    assert_int_equal(envelope.header_count, 1 + COUNT_OF(headers));
    for (size_t index = 0; index < COUNT_OF(headers); index++) {
        const struct weir_header *header = &envelope.headers[1 + index];

        assert_string_equal(header->name, headers[index].name);
        assert_int_equal(header->value_size, headers[index].value_size);
        assert_memory_equal(header->value, headers[index].value, header->value_size);
    }
    const struct weir_message received = store(fixture, &envelope);

    assert_true(weir_message_is_tombstone(&received) == 1 && received.timestamp_ns == -5);
    assert_true(weir_message_ttl(fixture->bus, &received) > INT32_MAX * WEIR_SECOND);
    mqtt_scratch_free(&scratches[0]);
    mqtt_scratch_free(&scratches[1]);
}

static void key_that_is_no_topic_is_refused(void **state)
{
    static const char *const keys[] = {"",     "a/#",          "+",         "a\nb",
                                       "\xFF", "\xEF\xBF\xBF", "$CONTROL/x"};
    struct mqtt_scratch scratch = {0};
    struct mqtt_packet publish;
    struct weir_message message = {.topic = "alarms"};

    (void)state;
    assert_ok(mqtt_publish_of(&message, "", 0, &scratch, &publish, &why));
    assert_true(mqtt_bytes_are(publish.topic, "alarms"));
    for (size_t index = 0; index < COUNT_OF(keys); index++) {
        message.key = keys[index];
        message.key_size = (uint32_t)strlen(keys[index]);
        assert_refused(mqtt_publish_of(&message, "", 0, &scratch, &publish, &why), WEIR_E_INVALID,
                       "no MQTT topic");
    }
    mqtt_scratch_free(&scratch);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(connect_resumes_a_session_that_never_expires),
        cmocka_unit_test(lengths_take_one_more_byte_at_each_bound),
        cmocka_unit_test(what_the_specification_forbids_is_broken),
        cmocka_unit_test(reasons_are_read_in_each_of_their_forms),
        cmocka_unit_test(publish_past_the_limit_is_known_from_its_start),
        cmocka_unit_test(filters_match_as_the_specification_says),
        FIXTURE_TEST(message_is_the_same_after_a_trip),
        cmocka_unit_test(key_that_is_no_topic_is_refused),
    };

    check_select(argc, argv);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
