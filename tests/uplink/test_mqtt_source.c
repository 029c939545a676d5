/*
 * The MQTT source against a server that the test plays.
 */
#include <stdlib.h>

#include "mqtt_source.h"
#include "payloads.h"
#include "peer.h"
#include "process.h"
#include "traffic.h"

#define SOURCE(...) (&(struct mqtt_source_options){__VA_ARGS__})
#define SUBSCRIBE BYTES("\x82\7\0\1\0\0\1#\x19")
#define SUBACK BYTES("\x90\4\0\1\0\1")
#define PINGREQ BYTES("\xC0\0")

/* With a Server Keep Alive of a second. A ping that comes next shows that nothing else was due. */
#define HASTY_SESSION BYTES("\x20\6\1\0\3\x13\0\1")

struct rig {
    struct peer peer;
    struct mqtt_source *source;
};

static void rig_open(struct rig *rig, struct fixture *fixture, struct mqtt_source_options *options)
{
    peer_open(&rig->peer, &options->link);
    options->topic = "alarms";
    if (options->route_count == 0) {
        options->routes[options->route_count++].filter = "#";
    }
    assert_ok(mqtt_source_open(options, &rig->source, &why));
    assert_ok(mqtt_source_start(rig->source, fixture->bus, &why));
}

static void subscribe(struct rig *rig, struct mqtt_bytes connack)
{
    peer_greet(&rig->peer, connack);
    peer_expect(&rig->peer, SUBSCRIBE);
    peer_say(&rig->peer, SUBACK);
    assert_eventually(peer_has_told("subscribed as gateway"));
}

static struct mqtt_source_stats rig_close(struct rig *rig)
{
    peer_close(&rig->peer);
    const struct mqtt_source_stats stats = mqtt_source_stop(rig->source);

    mqtt_source_close(rig->source);
    return stats;
}

static void publish(const struct rig *rig, const char *topic, uint16_t id, size_t size,
                    struct mqtt_bytes properties)
{
    char *payload = check_allocate(size + 1, 1);
    struct buffer output = {0};

    mqtt_write_publish(&output, MQTT_5,
                       &(struct mqtt_packet){.id = id,
                                             .qos = id != 0,
                                             .topic = mqtt_bytes_of(topic),
                                             .properties = properties,
                                             .payload = {payload, size}});
    peer_say(&rig->peer, (struct mqtt_bytes){output.bytes, output.size});
    buffer_free(&output);
    free(payload);
}

static void publish_plain(const struct rig *rig, const char *topic, uint16_t id, size_t size)
{
    publish(rig, topic, id, size, BYTES(""));
}

/* Returns the id, or 0 for a ping. */
static uint16_t hear_puback(struct rig *rig)
{
    if (peer_hear(&rig->peer) == MQTT_PINGREQ) {
        return 0;
    }
    assert_memory_equal(rig->peer.packet, "\x40\2", 2);
    return (uint16_t)((uint8_t)rig->peer.packet[2] << 8U | (uint8_t)rig->peer.packet[3]);
}

static void expect_puback(struct rig *rig, uint16_t id)
{
    uint16_t heard = 0;

    while ((heard = hear_puback(rig)) == 0) {
    }
    assert_int_equal(heard, id);
}

static void acknowledgement_waits_for_the_sync_and_keeps_to_its_connection(void **state)
{
    struct fixture *fixture = fixture_start(state, WEIR_OPEN_THREADLESS, NULL);
    struct rig rig;

    rig_open(&rig, fixture, SOURCE(.ring_bytes = 0));
    subscribe(&rig, HASTY_SESSION);
    publish_plain(&rig, "pump", 7, 3);
    assert_eventually(fixture_topic_info(fixture, "alarms").accepted == 1);
    peer_expect(&rig.peer, PINGREQ);
    peer_hang_up(&rig.peer);
    peer_greet(&rig.peer, OLD_SESSION);
    publish_plain(&rig, "pump", 8, 3);
    assert_eventually(fixture_topic_info(fixture, "alarms").accepted == 2);
    assert_eventually(fixture_step(fixture) != 0 && process_is_readable(rig.peer.connection, 0));
    expect_puback(&rig, 8);
    assert_int_equal(fixture_partition(fixture, "alarms", 0).durable_offset, 2);
    assert_int_equal(rig_close(&rig).received, 2);
}

static void lost_session_is_told_and_subscribed_again(void **state)
{
    struct rig rig;

    rig_open(&rig, fixture_start(state, 0, NULL), SOURCE(.ring_bytes = 0));
    peer_greet(&rig.peer, BYTES("\x20\3\0\x86\0"));
    subscribe(&rig, NEW_SESSION);
    assert_true(peer_has_told("refused the connection: bad user name or password"));
    peer_say(&rig.peer, BYTES("\xE0\1\x8E"));
    subscribe(&rig, NEW_SESSION);
    assert_true(peer_has_told("another client has the same id") &&
                peer_has_told("lost our session"));
    rig_close(&rig);
}

static void full_topic_pushes_back_while_pings_go_on(void **state)
{
    struct fixture *fixture = fixture_start(state, 0, TOPIC(.max_bytes = 256 * KIB));
    struct weir_consumer *member = fixture_consumer(fixture, "alarms", CONSUMER(.group = "g"));
    const uint64_t count = traffic_fill(fixture_producer(fixture, "alarms"), 0);
    struct rig rig;

    rig_open(&rig, fixture, SOURCE(.ring_bytes = 0));
    subscribe(&rig, HASTY_SESSION);
    publish_plain(&rig, "pump", 1, 20000);
    publish_plain(&rig, "pump", 2, 1);
    assert_eventually(peer_has_told("must wait: \"alarms\" is full"));
    peer_expect(&rig.peer, PINGREQ);
    peer_expect(&rig.peer, PINGREQ);
    traffic_expect(member, 0, count);
    traffic_commit(member);
    weir_consumer_release(member);
    expect_puback(&rig, 1);
    expect_puback(&rig, 2);
    assert_int_equal(traffic_next(member).value_size, 20000);
    rig_close(&rig);
}

static void message_that_never_fits_is_reported_and_acknowledged_in_its_turn(void **state)
{
    const size_t sizes[] = {1, 40 * KIB, 3 * MIB, 2};
    struct fixture *fixture = fixture_start(state, 0, NULL);
    struct weir_consumer *consumer = fixture_consumer(fixture, "alarms", NULL);
    struct rig rig;

    rig_open(&rig, fixture, SOURCE(.ring_bytes = 64 * KIB));
    subscribe(&rig, NEW_SESSION);
    for (size_t index = 0; index < COUNT_OF(sizes); index++) {
        publish_plain(&rig, "pump", (uint16_t)(index + 1), sizes[index]);
    }
    for (size_t index = 0; index < COUNT_OF(sizes); index++) {
        expect_puback(&rig, (uint16_t)(index + 1));
    }
    assert_int_equal(traffic_next(consumer).value_size, 1);
    assert_int_equal(traffic_next(consumer).value_size, 2);
    assert_true(peer_has_told("dropped a message on pump that is too large"));
    assert_int_equal(rig_close(&rig).too_large, 2);
}

static void routes_share_one_subscription_and_one_order(void **state)
{
    struct fixture *fixture = fixture_start(state, 0, NULL);
    struct rig rig;

    fixture_topic(fixture, "critical", TOPIC(.priority = 1));
    rig_open(
        &rig, fixture,
        SOURCE(.routes = {{"#", NULL}, {"+/fire", "critical"}, {"#", NULL}}, .route_count = 3));
    subscribe(&rig, NEW_SESSION);
    /* More than it allows, as a server of version 3.1.1 may send. */
    for (uint16_t id = 1; id <= 3000; id++) {
        publish_plain(&rig, id % 3 == 0 ? "hall/fire" : "hall/fan", id, 1);
    }
    for (uint16_t id = 1; id <= 3000; id++) {
        expect_puback(&rig, id);
    }
    assert_int_equal(fixture_partition(fixture, "alarms", 0).durable_offset, 2000);
    assert_int_equal(fixture_partition(fixture, "critical", 0).durable_offset, 1000);
    rig_close(&rig);
}

static void property_is_the_id_and_a_packet_id_is_none(void **state)
{
    struct fixture *fixture = fixture_start(state, 0, TOPIC(.dedup_ids = 8));
    struct rig rig;

    rig_open(&rig, fixture, SOURCE(.id_property = "n"));
    subscribe(&rig, NEW_SESSION);
    publish_plain(&rig, "pump", 0, 1);
    for (uint16_t round = 0; round < 2; round++) {
        publish(&rig, "pump", (uint16_t)(round + 1), 1, BYTES("\x26\0\1n\0\1x"));
        expect_puback(&rig, (uint16_t)(round + 1));
        publish_plain(&rig, "pump", 9, 1);
        expect_puback(&rig, 9);
    }
    assert_int_equal(fixture_partition(fixture, "alarms", 0).end_offset, 4);
    rig_close(&rig);
}

static void refused_subscription_or_deleted_topic_ends_it(void **state)
{
    struct fixture *fixture = fixture_start(state, 0, NULL);
    struct rig rig;

    rig_open(&rig, fixture, SOURCE(.ring_bytes = 0));
    peer_greet(&rig.peer, NEW_SESSION);
    peer_expect(&rig.peer, SUBSCRIBE);
    peer_say(&rig.peer, BYTES("\x90\4\0\1\0\x87"));
    peer_expect(&rig.peer, BYTES("\xE0\0"));
    peer_hang_up(&rig.peer);
    assert_eventually(mqtt_source_status(rig.source, &why) < 0);
    assert_contains(why.text, "refused the subscription to #: not authorized");
    rig_close(&rig);

    rig_open(&rig, fixture, SOURCE(.ring_bytes = 0));
    subscribe(&rig, NEW_SESSION);
    assert_ok(weir_topic_delete(fixture->balancer, "alarms", &why));
    publish_plain(&rig, "pump", 1, 1);
    peer_expect(&rig.peer, BYTES("\xE0\0"));
    peer_hang_up(&rig.peer);
    assert_eventually(mqtt_source_status(rig.source, &why) == WEIR_E_NOT_FOUND);
    rig_close(&rig);
}

static void server_that_falls_silent_is_left(void **state)
{
    struct rig rig;

    rig_open(&rig, fixture_start(state, 0, NULL), SOURCE(.link.timeout_ns = 2 * WEIR_SECOND));
    subscribe(&rig, HASTY_SESSION);
    peer_greet(&rig.peer, OLD_SESSION);
    assert_true(peer_has_told("does not answer"));
    rig_close(&rig);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(acknowledgement_waits_for_the_sync_and_keeps_to_its_connection),
        FIXTURE_TEST(lost_session_is_told_and_subscribed_again),
        FIXTURE_TEST(full_topic_pushes_back_while_pings_go_on),
        FIXTURE_TEST(message_that_never_fits_is_reported_and_acknowledged_in_its_turn),
        FIXTURE_TEST(routes_share_one_subscription_and_one_order),
        FIXTURE_TEST(property_is_the_id_and_a_packet_id_is_none),
        FIXTURE_TEST(refused_subscription_or_deleted_topic_ends_it),
        FIXTURE_TEST(server_that_falls_silent_is_left),
    };

    check_select(argc, argv);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
