/*
 * The MQTT sink against a server that the test plays.
 */
#include <stdio.h>

#include "mqtt_reader.h"
#include "mqtt_sink.h"
#include "payloads.h"
#include "peer.h"
#include "process.h"

/* Long enough for a packet that should not come. A busy machine can only hide one. */
#define SILENCE_NS (50 * WEIR_MILLISECOND)

struct rig {
    struct peer peer;
    struct mqtt_sink *sink;
    struct weir_relay *relay;
};

static void rig_open(struct rig *rig, struct fixture *fixture, int64_t timeout_ns)
{
    struct mqtt_sink_options options = {.link.timeout_ns = timeout_ns, .prefix = "site/"};

    peer_open(&rig->peer, &options.link);
    fixture_topic(fixture, "dead", NULL);
    assert_ok(mqtt_sink_open(&options, &rig->sink, &why));
    mqtt_sink_set_bus(rig->sink, fixture->bus);
    assert_ok(
        weir_relay_open(fixture->bus, WORDS("alarms"), 1,
                        SIZED(weir_relay_options, .sink = mqtt_sink_take, .context = rig->sink,
                              .dead_letter_topic = "dead", .retry_max_ns = WEIR_MILLISECOND,
                              .in_flight_messages = 100000, .in_flight_bytes = 64 * MIB),
                        &rig->relay, &why));
}

static void rig_close(struct rig *rig, uint64_t forwarded, uint64_t dead_lettered)
{
    assert_eventually(fixture_relay_stats(rig->relay).forwarded == forwarded &&
                      fixture_relay_stats(rig->relay).dead_lettered == dead_lettered);
    peer_close(&rig->peer);
    weir_relay_stop(rig->relay, 0, NULL);
    mqtt_sink_stop(rig->sink);
    assert_ok(weir_relay_close(rig->relay, &why));
    mqtt_sink_close(rig->sink);
}

/* `value` may be NULL for any. */
static struct mqtt_packet expect_publish(struct rig *rig, const char *value)
{
    assert_int_equal(peer_hear(&rig->peer), MQTT_PUBLISH);
    const struct mqtt_packet packet =
        mqtt_read_packet((struct mqtt_bytes){rig->peer.packet, rig->peer.size}, MQTT_5, SIZE_MAX);

    assert_int_equal(packet.type, MQTT_PUBLISH);
    assert_true(value == NULL || mqtt_bytes_are(packet.payload, value));
    return packet;
}

static void answer(const struct rig *rig, uint16_t id, uint8_t reason)
{
    const char puback[] = {0x40, 3, (char)(id >> 8U), (char)id, (char)reason};

    peer_say(&rig->peer, (struct mqtt_bytes){puback, sizeof puback});
}

static void accept_publish(struct rig *rig, const char *value)
{
    answer(rig, expect_publish(rig, value).id, 0);
}

static void expect_silence(const struct rig *rig)
{
    assert_false(process_is_readable(rig->peer.connection, SILENCE_NS));
}

static void key_waits_for_its_answer_and_a_retry_keeps_its_order(void **state)
{
    struct fixture *fixture = fixture_start(state, 0, NULL);
    struct rig rig;

    store_text(fixture, "pump", "hot");
    store_text(fixture, "pump", "cool");
    store_text(fixture, "fan", "stuck");
    rig_open(&rig, fixture, PATIENCE_NS);
    peer_greet(&rig.peer, NEW_SESSION);
    const struct mqtt_packet first = expect_publish(&rig, "hot");

    assert_true(mqtt_bytes_are(first.topic, "site/pump") && first.qos == 1 && !first.is_repeat);
    answer(&rig, expect_publish(&rig, "stuck").id, 0x10);
    expect_silence(&rig);
    answer(&rig, first.id, 0x97);
    accept_publish(&rig, "hot");
    answer(&rig, expect_publish(&rig, "cool").id, 0x87);
    rig_close(&rig, 2, 1);
    assert_contains(dead_letter_reasons(fixture), "not authorized (0x87)");
}

static void resends_keep_their_ids_and_count_towards_the_maximum(void **state)
{
    struct fixture *fixture = fixture_start(state, 0, NULL);
    struct rig rig;

    store_text(fixture, "a", "1");
    store_text(fixture, "b", "2");
    store_text(fixture, "c", "3");
    rig_open(&rig, fixture, PATIENCE_NS);
    peer_greet(&rig.peer, BYTES("\x20\6\0\0\3\x21\0\2"));
    const uint16_t first_id = expect_publish(&rig, "1").id;
    const uint16_t second_id = expect_publish(&rig, "2").id;

    expect_silence(&rig);
    peer_say(&rig.peer, BYTES("\xE0\1\x8B"));
    peer_greet(&rig.peer, BYTES("\x20\6\1\0\3\x21\0\1"));
    struct mqtt_packet again = expect_publish(&rig, "1");

    assert_true(again.is_repeat && again.id == first_id);
    expect_silence(&rig);
    answer(&rig, first_id, 0);
    again = expect_publish(&rig, "2");
    assert_true(again.is_repeat && again.id == second_id);
    peer_say(&rig.peer, BYTES("\xE0\1\x8B"));
    peer_greet(&rig.peer, NEW_SESSION);
    assert_false(expect_publish(&rig, "2").is_repeat);
    answer(&rig, second_id, 0);
    accept_publish(&rig, "3");
    rig_close(&rig, 3, 0);
}

static void id_in_use_is_skipped_when_the_ids_wrap(void **state)
{
    struct fixture *fixture = fixture_start(state, 0, NULL);
    struct weir_producer *producer = fixture_producer(fixture, "alarms");
    const uint32_t count = UINT16_MAX + 10;
    struct rig rig;

    for (uint32_t number = 0; number < count; number++) {
        assert_ok(weir_producer_send(producer, NULL, "x", 1, PATIENCE_NS, &why));
    }
    rig_open(&rig, fixture, PATIENCE_NS);
    peer_greet(&rig.peer, NEW_SESSION);
    const uint16_t held_id = expect_publish(&rig, NULL).id;

    for (uint32_t number = 1; number < count; number++) {
        const uint16_t id = expect_publish(&rig, NULL).id;

        assert_int_not_equal(id, held_id);
        answer(&rig, id, 0);
    }
    answer(&rig, held_id, 0);
    rig_close(&rig, count, 0);
}

static void limits_of_the_server_are_obeyed(void **state)
{
    struct fixture *fixture = fixture_start(state, 0, NULL);
    char large[200];
    struct rig rig;

    snprintf(large, sizeof large, "%0199d", 0);
    store_text(fixture, "a", large);
    store_text(fixture, "b/#", "wild");
    store_text(fixture, "c", "small");
    rig_open(&rig, fixture, PATIENCE_NS);
    /* At most 255 bytes, at QoS 0. */
    peer_greet(&rig.peer, BYTES("\x20\12\0\0\7\x27\0\0\0\xFF\x24\0"));
    assert_int_equal(expect_publish(&rig, "small").qos, 0);
    peer_expect(&rig.peer, BYTES("\xC0\0"));
    assert_int_equal(fixture_relay_stats(rig.relay).forwarded, 0);
    peer_say(&rig.peer, BYTES("\xD0\0"));
    rig_close(&rig, 1, 2);
    assert_contains(dead_letter_reasons(fixture), "limit of 255 bytes");
    assert_contains(dead_letter_reasons(fixture), "no MQTT topic");
}

static void only_the_message_that_the_server_hangs_up_on_is_refused(void **state)
{
    struct fixture *fixture = fixture_start(state, 0, NULL);
    struct rig rig;

    store_text(fixture, "a", "fine");
    store_text(fixture, "b", "poison");
    rig_open(&rig, fixture, PATIENCE_NS);
    const int64_t began_ns = check_now_ns();

    peer_greet(&rig.peer, NEW_SESSION);
    expect_publish(&rig, "fine");
    expect_publish(&rig, "poison");
    peer_hang_up(&rig.peer);
    /* A server that is shutting down says nothing of the message. */
    for (int round = 0; round < 4; round++) {
        peer_greet(&rig.peer, OLD_SESSION);
        expect_publish(&rig, "fine");
        peer_say(&rig.peer, BYTES("\xE0\1\x8B"));
    }
    peer_greet(&rig.peer, OLD_SESSION);
    accept_publish(&rig, "fine");
    /* A hang-up that comes late may be the link's, so these three refuse nothing. */
    for (int round = 0; round < 3; round++) {
        expect_publish(&rig, "poison");
        check_sleep(round == 0 ? 300 * WEIR_MILLISECOND + 2 * (check_now_ns() - began_ns) : 0);
        peer_hang_up(&rig.peer);
        peer_greet(&rig.peer, OLD_SESSION);
    }
    expect_publish(&rig, "poison");
    peer_hang_up(&rig.peer);
    while (fixture_relay_stats(rig.relay).dead_lettered == 0) {
        if (process_is_readable(rig.peer.listener, SILENCE_NS)) {
            peer_greet(&rig.peer, OLD_SESSION);
            expect_publish(&rig, "poison");
            peer_hang_up(&rig.peer);
        }
    }
    rig_close(&rig, 1, 1);
    assert_contains(dead_letter_reasons(fixture), "each of 3 tries");
}

static void timeout_grows_until_a_slow_message_gets_through(void **state)
{
    struct fixture *fixture = fixture_start(state, 0, NULL);
    const int64_t timeout_ns = 500 * WEIR_MILLISECOND;
    struct rig rig;
    uint16_t id = 0;

    store_text(fixture, "a", "slow");
    rig_open(&rig, fixture, timeout_ns);
    for (int tries = 0; tries == 0 || process_is_readable(rig.peer.connection, 5 * timeout_ns / 4);
         tries++) {
        assert_in_range(tries, 0, 4);
        peer_greet(&rig.peer, OLD_SESSION);
        id = expect_publish(&rig, "slow").id;
    }
    answer(&rig, id, 0);
    rig_close(&rig, 1, 0);
}

static void deadline_goes_along_and_one_that_passes_in_an_outage_is_a_gap(void **state)
{
    struct fixture *fixture = fixture_start(state, 0, NULL);
    struct weir_producer *producer = fixture_producer(fixture, "alarms");
    const int64_t short_ns = 300 * WEIR_MILLISECOND;
    struct mqtt_property expiry;
    struct rig rig;

    rig_open(&rig, fixture, PATIENCE_NS);
    assert_ok(
        weir_producer_send(producer, ENVELOPE(.ttl_ns = short_ns), "late", 4, PATIENCE_NS, &why));
    assert_ok(weir_producer_send(producer, ENVELOPE(.ttl_ns = 1000 * WEIR_SECOND), "due", 3,
                                 PATIENCE_NS, &why));
    check_sleep(2 * short_ns);
    peer_greet(&rig.peer, NEW_SESSION);
    struct mqtt_packet packet = expect_publish(&rig, "due");

    assert_true(mqtt_next_property(&packet.properties, &expiry) &&
                expiry.id == MQTT_MESSAGE_EXPIRY);
    assert_in_range(expiry.number, 900, 1000);
    answer(&rig, packet.id, 0);
    assert_eventually(fixture_relay_stats(rig.relay).lost == 1);
    rig_close(&rig, 1, 0);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(key_waits_for_its_answer_and_a_retry_keeps_its_order),
        FIXTURE_TEST(resends_keep_their_ids_and_count_towards_the_maximum),
        FIXTURE_TEST(id_in_use_is_skipped_when_the_ids_wrap),
        FIXTURE_TEST(limits_of_the_server_are_obeyed),
        FIXTURE_TEST(only_the_message_that_the_server_hangs_up_on_is_refused),
        FIXTURE_TEST(timeout_grows_until_a_slow_message_gets_through),
        FIXTURE_TEST(deadline_goes_along_and_one_that_passes_in_an_outage_is_a_gap),
    };

    check_select(argc, argv);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
