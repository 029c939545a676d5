/* What the bus tells of itself: the registry, lag, metrics and watches. */
#include <stdatomic.h>

#include "fixture.h"
#include "seam.h"
#include "traffic.h"

struct crossings {
    _Atomic int highs;
    _Atomic int lows;
    _Atomic uint64_t backlog;
};

static struct weir_client_info client_named(struct fixture *fixture, const char *name)
{
    struct weir_client_info clients[4] = {0};
    assert_ok(weir_client_list(fixture->balancer, clients, 4, sizeof *clients, &why));
    size_t i = 0;
    while (i < 3 && strcmp(clients[i].name, name) != 0) {
        i++;
    }
    assert_string_equal(clients[i].name, name);
    return clients[i];
}

static void registry_shows_producers_and_consumers(void **state)
{
    struct fixture *fixture = fixture_start(state, WEIR_OPEN_THREADLESS, TOPIC(.partitions = 3));
    struct weir_producer *producer = NULL;
    assert_ok(weir_producer_open(fixture->bus, "alarms", PRODUCER(.name = "in"), &producer, &why));
    traffic_publish(producer, KEYED("door"), 0, 10);
    struct weir_client_info in = client_named(fixture, "in");
    assert_int_equal(in.kind, WEIR_CLIENT_PRODUCER);
    assert_string_equal(in.subject, "alarms");
    assert_int_equal(in.messages, 10);
    assert_int_equal(in.pending, 10);
    assert_int_equal(in.ring_bytes, 2 * MIB);
    struct weir_consumer *consumer =
        fixture_consumer(fixture, "alarms", CONSUMER(.group = "g", .name = "out"));
    assert_int_equal(traffic_next(consumer).producer_id, in.id);
    assert_true(client_named(fixture, "in").ring_peak_bytes >= 10 * TRAFFIC_VALUE_BYTES);
    struct weir_client_info out = client_named(fixture, "out");
    assert_int_equal(out.kind, WEIR_CLIENT_CONSUMER);
    assert_string_equal(out.subject, "g");
    assert_int_equal(out.messages, 1);
    assert_int_equal(out.partitions, 3);
    assert_int_equal(fixture_cursor(fixture, "g", "alarms", 2).owner, out.id);
    assert_ok(weir_producer_close(producer, &why));
    assert_int_equal(weir_client_list(fixture->balancer, NULL, 0, sizeof out, &why), 1);
}

static void lag_is_given_in_messages_bytes_and_time(void **state)
{
    struct fixture *fixture =
        fixture_start(state, WEIR_OPEN_THREADLESS, TOPIC(.segment_bytes = 16 * KIB));
    struct weir_consumer *consumer = fixture_consumer(fixture, "alarms", CONSUMER(.group = "g"));
    traffic_publish(fixture_producer(fixture, "alarms"), NULL, 0, 500);
    traffic_expect(consumer, 0, 200);
    traffic_commit(consumer);
    fixture_store(fixture);
    seam_pass(SEAM_HOUR);
    struct weir_group_info cursor = fixture_cursor(fixture, "g", "alarms", 0);
    assert_int_equal(cursor.committed_offset, 200);
    assert_int_equal(cursor.members, 1);
    assert_int_equal(cursor.lag_messages, 300);
    assert_in_range(cursor.lag_ns, SEAM_HOUR - WEIR_SECOND, 2 * SEAM_HOUR);
    assert_int_equal(fixture_topic_info(fixture, "alarms").backlog, 300);
    for (uint64_t number = 200; number < 500; number++) {
        cursor.lag_bytes -= traffic_next(consumer).stored_size;
    }
    assert_int_equal(cursor.lag_bytes, 0);
    traffic_commit(consumer);
    cursor = fixture_cursor(fixture, "g", "alarms", 0);
    assert_int_equal(cursor.lag_messages + cursor.lag_bytes + (uint64_t)cursor.lag_ns, 0);
}

static void cursors_are_listed_by_group_topic_and_partition(void **state)
{
    struct fixture *fixture = fixture_start(state, 0, TOPIC(.partitions = 2));
    struct weir_group_info cursors[5];
    fixture_topic(fixture, "aaa", NULL);
    fixture_consumer(fixture, "alarms", CONSUMER(.group = "second"));
    fixture_consumer(fixture, "alarms", CONSUMER(.group = "first"));
    fixture_consumer(fixture, "aaa", CONSUMER(.group = "first"));
    assert_int_equal(weir_group_list(fixture->balancer, cursors, 5, sizeof *cursors, &why), 5);
    assert_string_equal(cursors[0].topic, "aaa");
    assert_string_equal(cursors[2].group, "first");
    assert_int_equal(cursors[2].partition, 1);
    assert_string_equal(cursors[3].group, "second");
}

static void syncs_are_counted_and_timed(void **state)
{
    struct fixture *fixture = fixture_start(state, 0, NULL);
    traffic_publish(fixture_producer(fixture, "alarms"), NULL, 0, 10);
    assert_ok(weir_bus_flush(fixture->bus, WEIR_LEVEL_DURABLE, PATIENCE_NS, &why));
    struct weir_broker_info broker = fixture_broker(fixture, 0);
    assert_true(broker.syncs > 0);
    assert_in_range(broker.sync_max_ns, 0, broker.sync_total_ns);
}

static void metrics_escape_names_and_fit_any_buffer(void **state)
{
    static char text[32 * KIB];
    struct fixture *fixture = fixture_start(state, WEIR_OPEN_THREADLESS, NULL);
    struct weir_producer *producer = NULL;
    assert_ok(weir_producer_open(fixture->bus, "alarms", PRODUCER(.name = "a\"b\\c\nd\xff"),
                                 &producer, &why));
    traffic_publish(producer, NULL, 0, 123);
    int length = assert_ok(weir_bus_metrics(fixture->bus, NULL, 0, &why));
    assert_int_equal(weir_bus_metrics(fixture->bus, text, sizeof text, &why), length);
    assert_int_equal(strlen(text), length);
    assert_non_null(strstr(text, "a\\\"b\\\\c\\nd"));
    assert_null(strchr(text, 0xff));
    assert_non_null(strstr(text, "{topic=\"alarms\"} 123\n"));
    for (const char *line = text; *line != '\0'; line += strcspn(line, "\n") + 1) {
        assert_true(strncmp(line, "weir_", 5) == 0 || strncmp(line, "# ", 2) == 0);
    }
    for (size_t capacity = 1; capacity < (size_t)length; capacity += 97) {
        text[capacity] = '!';
        assert_int_equal(weir_bus_metrics(fixture->bus, text, capacity, &why), length);
        assert_int_equal(strlen(text), capacity - 1);
        assert_int_equal(text[capacity], '!');
    }
}

static void note_crossing(void *context, const char *topic, uint64_t backlog, int is_high)
{
    struct crossings *crossings = context;
    if (strcmp(topic, "alarms") == 0) {
        crossings->backlog = backlog;
        ++*(is_high ? &crossings->highs : &crossings->lows);
    }
}

static void watch_tells_of_each_crossing_once(void **state)
{
    static struct crossings crossings;
    struct fixture *fixture = fixture_start(state, 0, NULL);
    struct weir_producer *producer = fixture_producer(fixture, "alarms");
    struct weir_consumer *consumer = fixture_consumer(fixture, "alarms", CONSUMER(.group = "g"));
    assert_ok(
        weir_topic_watch(fixture->balancer, "alarms", 100, 10, note_crossing, &crossings, &why));
    for (int round = 1; round <= 3; round++) {
        traffic_publish(producer, NULL, 0, 100);
        assert_eventually(crossings.highs == round);
        assert_int_equal(crossings.backlog, 100);
        traffic_expect(consumer, 0, 50);
        traffic_commit(consumer);
        assert_int_equal(crossings.lows, round - 1);
        traffic_expect(consumer, 50, 50);
        traffic_commit(consumer);
        assert_eventually(crossings.lows == round);
        assert_int_equal(crossings.backlog, 0);
    }
    assert_int_equal(crossings.highs, 3);
}

static void watch_needs_ordered_thresholds_and_can_be_removed(void **state)
{
    static struct crossings crossings;
    struct fixture *fixture = fixture_start(state, WEIR_OPEN_THREADLESS, NULL);
    struct weir_balancer *balancer = fixture->balancer;
    assert_refused(weir_topic_watch(balancer, "alarms", 5, 5, note_crossing, &crossings, &why),
                   WEIR_E_INVALID, "");
    assert_ok(weir_topic_watch(balancer, "alarms", 5, 1, note_crossing, &crossings, &why));
    assert_ok(weir_topic_watch(balancer, "alarms", 0, 0, NULL, NULL, &why));
    traffic_publish(fixture_producer(fixture, "alarms"), NULL, 0, 10);
    fixture_store(fixture);
    fixture_step(fixture);
    assert_int_equal(crossings.highs, 0);
    assert_ok(weir_topic_watch(balancer, "alarms", 5, 1, note_crossing, &crossings, &why));
    fixture_step(fixture);
    assert_int_equal(crossings.highs, 1);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        SEAM_TEST(registry_shows_producers_and_consumers),
        SEAM_TEST(lag_is_given_in_messages_bytes_and_time),
        SEAM_TEST(cursors_are_listed_by_group_topic_and_partition),
        SEAM_TEST(syncs_are_counted_and_timed),
        SEAM_TEST(metrics_escape_names_and_fit_any_buffer),
        SEAM_TEST(watch_tells_of_each_crossing_once),
        SEAM_TEST(watch_needs_ordered_thresholds_and_can_be_removed),
    };
    check_select(argc, argv);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
