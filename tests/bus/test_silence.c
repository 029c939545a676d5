/* Nothing goes wrong in silence: files that vanish, work that stands still, and old messages. */
#include <stdio.h>
#include <stdlib.h>

#include "fixture.h"
#include "seam.h"
#include "traffic.h"

static const char *const alarms = "alarms";

static const char *metrics_of(const struct fixture *fixture)
{
    static char text[32768];
    assert_in_range(assert_ok(weir_bus_metrics(fixture->bus, text, sizeof text, &why)), 1,
                    sizeof text - 1);
    return text;
}

static void flush(const struct fixture *fixture)
{
    assert_ok(weir_bus_flush(fixture->bus, WEIR_LEVEL_DURABLE, PATIENCE_NS, &why));
}

static void removed_files_are_made_again_before_anything_is_called_durable(void **state)
{
    static const char *const victims[] = {"broker-0/alarms.*/*/*.seg", "broker-0/alarms.*",
                                          "broker-0/identity", "catalog.0", "offsets.1"};
    for (size_t at = 0; at < COUNT_OF(victims); at++) {
        struct fixture *fixture = fixture_start(state, WEIR_OPEN_THREADLESS, NULL);
        struct weir_producer *producer = fixture_producer(fixture, alarms);
        traffic_publish(producer, NULL, 0, 10);
        flush(fixture);
        scratch_remove(scratch_find(fixture->store.text, victims[at]).text);
        traffic_publish(producer, NULL, 10, 10);
        flush(fixture);
        fixture_reopen(fixture);
        assert_string_equal(fixture->findings, "");
        traffic_expect(fixture_consumer(fixture, alarms, NULL), 0, 20);
        fixture_wipe(fixture);
    }
}

static void removed_segments_that_were_not_open_are_reported(void **state)
{
    struct fixture *fixture =
        fixture_start(state, WEIR_OPEN_THREADLESS, TOPIC(.segment_bytes = 4 * KIB));
    traffic_publish(fixture_producer(fixture, alarms), NULL, 0, 100);
    fixture_reopen(fixture);
    scratch_remove(scratch_find(fixture->store.text, "broker-0/alarms.*").text);
    traffic_publish(fixture_producer(fixture, alarms), NULL, 100, 1);
    flush(fixture);
    assert_refused(weir_bus_status(fixture->bus, &why), WEIR_E_DAMAGED, "were removed");
    assert_non_null(strstr(metrics_of(fixture), "stalled{topic=\"alarms\",cause=\"damaged\"} 1"));
}

static void nothing_is_durable_in_a_removed_store(void **state)
{
    struct fixture *fixture = fixture_start(state, WEIR_OPEN_THREADLESS, NULL);
    struct weir_producer *producer = fixture_producer(fixture, alarms);
    traffic_publish(producer, NULL, 0, 10);
    flush(fixture);
    scratch_remove(fixture->store.text);
    traffic_publish(producer, NULL, 10, 10);
    assert_refused(weir_bus_flush(fixture->bus, WEIR_LEVEL_DURABLE, PATIENCE_NS, &why), WEIR_E_IO,
                   "No such file");
    assert_int_equal(fixture_partition(fixture, alarms, 0).durable_offset, 10);
    assert_refused(weir_bus_status(fixture->bus, &why), WEIR_E_IO, "No such file");
    assert_int_equal(weir_bus_close(fixture->bus, NULL), WEIR_E_IO);
    fixture->bus = NULL;
}

static void removed_ring_is_reported_and_its_directory_made_again(void **state)
{
    struct fixture *fixture = fixture_start(state, WEIR_OPEN_THREADLESS, NULL);
    struct weir_producer *producer = fixture_producer(fixture, alarms);
    scratch_remove(scratch_join(fixture->store.text, "rings").text);
    traffic_publish(producer, NULL, 0, 10);
    fixture_store(fixture);
    fixture_step(fixture);
    seam_pass(SEAM_MINUTE);
    fixture_step(fixture);
    assert_refused(weir_bus_status(fixture->bus, &why), WEIR_E_DAMAGED, ".ring was removed");
    assert_ok(weir_producer_close(producer, &why));
    traffic_publish(fixture_producer(fixture, alarms), NULL, 10, 10);
    assert_ok(weir_bus_status(fixture->bus, &why));
    traffic_expect(fixture_consumer(fixture, alarms, NULL), 0, 20);
}

static struct weir_consumer *open_rejecting(struct fixture *fixture)
{
    return fixture_consumer(
        fixture, alarms, CONSUMER(.group = "noc", .dead_letter_topic = "dead", .max_attempts = 1));
}

/* The size of a dead letter before it was truncated, or 0 if it was not. */
static unsigned long size_before_cut(const struct weir_message *letter)
{
    struct weir_header header;
    char text[16] = "0";
    for (size_t position = 0; weir_message_header(letter, &position, &header) > 0;) {
        if (strcmp(header.name, "weir.cut") == 0) {
            snprintf(text, sizeof text, "%.*s", (int)header.value_size, (const char *)header.value);
        }
    }
    return strtoul(text, NULL, 10);
}

static void message_of_any_size_reaches_a_small_dead_letter_topic(void **state)
{
    for (size_t size = 8 * KIB; size < 2 * MIB; size += size / 8) {
        struct fixture *fixture = fixture_start(state, WEIR_OPEN_THREADLESS, NULL);
        struct weir_producer *producer = NULL;
        fixture_topic(fixture, "dead", TOPIC(.max_bytes = 256 * KIB));
        assert_ok(weir_producer_open(fixture->bus, alarms, PRODUCER(.ring_bytes = 8 * MIB),
                                     &producer, &why));
        assert_ok(traffic_send(producer, KEYED("pump"), 0, size, 0));
        traffic_publish(producer, KEYED("pump"), 1, 1);
        struct weir_consumer *consumer = open_rejecting(fixture);
        const struct weir_message message = traffic_next(consumer);
        assert_ok(weir_consumer_reject(consumer, &message, "too odd", &why));
        traffic_expect(consumer, 1, 1);
        const struct weir_message letter = traffic_next(fixture_consumer(fixture, "dead", NULL));
        assert_memory_equal(letter.key, "pump", 4);
        assert_in_range(letter.value_size, 8 * KIB, size);
        assert_int_equal(size_before_cut(&letter), letter.value_size < size ? size : 0);
        fixture_wipe(fixture);
    }
}

static void full_topics_and_the_groups_that_wait_for_them_show(void **state)
{
    struct fixture *fixture = fixture_start(state, WEIR_OPEN_THREADLESS, NULL);
    fixture_topic(fixture, "dead", TOPIC(.max_bytes = 256 * KIB));
    traffic_fill(fixture_producer(fixture, "dead"), 0);
    assert_ok(weir_bus_status(fixture->bus, &why));
    assert_non_null(
        strstr(metrics_of(fixture), "stalled{topic=\"dead\",cause=\"topic or budget full\"} 1"));
    traffic_publish(fixture_producer(fixture, alarms), NULL, 0, 2);
    struct weir_consumer *consumer = open_rejecting(fixture);
    const struct weir_message message = traffic_next(consumer);
    assert_int_equal(weir_consumer_reject(consumer, &message, NULL, NULL), WEIR_E_FULL);
    traffic_expect_none(consumer);
    assert_refused(weir_bus_status(fixture->bus, &why), WEIR_E_FULL, "\"noc\" stands still");
    assert_non_null(strstr(metrics_of(fixture), "weir_consumer_stalled{group=\"noc\""));
    assert_ok(weir_topic_set(fixture->balancer, "dead", TOPIC(.max_bytes = 8 * MIB), &why));
    seam_pass(WEIR_SECOND);
    traffic_expect(consumer, 1, 1);
    assert_ok(weir_bus_status(fixture->bus, &why));
    assert_null(strstr(metrics_of(fixture), "stalled{"));
}

struct link {
    uint32_t outcome; /* or 0 for none */
    uint64_t sent;
    uint64_t expired;
};

static void send_over(void *context, struct weir_relay *relay, uint64_t first_ticket,
                      const struct weir_message *messages, size_t count, size_t stride)
{
    struct link *link = context;
    (void)messages;
    (void)stride;
    link->sent += count;
    if (link->outcome != 0) {
        assert_ok(weir_relay_acknowledge(relay, first_ticket, count, link->outcome, "down", &why));
    }
}

static void count_expired(void *context, const struct weir_message *gap)
{
    ((struct link *)context)->expired += gap->reason == WEIR_GAP_EXPIRED ? gap->count : 0;
}

static struct weir_relay *start_relay(struct fixture *fixture, struct link *link)
{
    struct weir_relay *relay = NULL;
    const struct weir_relay_options options = {.size = sizeof options,
                                               .flags = WEIR_RELAY_THREADLESS,
                                               .group = "up",
                                               .sink = send_over,
                                               .on_gap = count_expired,
                                               .context = link};
    traffic_publish(fixture_producer(fixture, alarms), NULL, 0, 5);
    fixture_store(fixture);
    assert_ok(weir_relay_open(fixture->bus, &alarms, 1, &options, &relay, &why));
    assert_ok(weir_relay_step(relay, NULL, &why));
    assert_int_equal(link->sent, 5);
    return relay;
}

static void relay_whose_sink_is_silent_shows(void **state)
{
    struct fixture *fixture = fixture_start(state, WEIR_OPEN_THREADLESS, NULL);
    struct link link = {0};
    struct weir_relay *relay = start_relay(fixture, &link);
    assert_ok(weir_relay_status(relay, &why));
    seam_pass(2 * SEAM_MINUTE);
    assert_refused(weir_relay_status(relay, &why), WEIR_E_AGAIN, "no outcome for 120 seconds");
    assert_non_null(strstr(metrics_of(fixture), "weir_consumer_stalled{group=\"up\""));
    assert_ok(weir_relay_close(relay, &why));
}

static void relay_does_not_retry_what_has_expired(void **state)
{
    struct fixture *fixture =
        fixture_start(state, WEIR_OPEN_THREADLESS, TOPIC(.max_age_ns = SEAM_HOUR));
    struct link link = {.outcome = WEIR_SINK_RETRY};
    struct weir_relay *relay = start_relay(fixture, &link);
    assert_non_null(strstr(metrics_of(fixture), "cause=\"callback failed\"} 1"));
    seam_pass(2 * SEAM_HOUR);
    assert_ok(weir_relay_step(relay, NULL, &why));
    assert_int_equal(link.sent, 5);
    assert_int_equal(link.expired, 5);
    assert_ok(weir_relay_status(relay, &why));
    assert_ok(weir_relay_close(relay, &why));
    assert_int_equal(fixture_cursor(fixture, "up", alarms, 0).committed_offset, 5);
}

static void expired_messages_are_not_delivered_even_before_any_background_work(void **state)
{
    struct fixture *fixture =
        fixture_start(state, WEIR_OPEN_THREADLESS, TOPIC(.max_age_ns = SEAM_HOUR));
    traffic_publish(fixture_producer(fixture, alarms), NULL, 0, 5);
    fixture_close(fixture);
    seam_pass(2 * SEAM_HOUR);
    fixture->options.flags = WEIR_OPEN_READ_ONLY;
    fixture_open(fixture);
    assert_int_equal(
        traffic_expect_gap(fixture_consumer(fixture, alarms, NULL), WEIR_GAP_EXPIRED).count, 5);
    fixture->options.flags = WEIR_OPEN_THREADLESS;
    fixture_reopen(fixture);
    /* A young message must not keep the old ones alive. */
    traffic_publish(fixture_producer(fixture, alarms), NULL, 5, 1);
    fixture_store(fixture);
    struct weir_consumer *consumer = fixture_consumer(fixture, alarms, NULL);
    assert_int_equal(traffic_expect_gap(consumer, WEIR_GAP_EXPIRED).count, 5);
    traffic_expect(consumer, 5, 1);
}

static void lag_is_not_moved_by_a_step_of_the_wall_clock(void **state)
{
    struct fixture *fixture = fixture_start(state, WEIR_OPEN_THREADLESS, NULL);
    fixture_consumer(fixture, alarms, CONSUMER(.group = "noc"));
    traffic_publish(fixture_producer(fixture, alarms), NULL, 0, 5);
    flush(fixture);
    seam_pass(SEAM_HOUR);
    for (int64_t step_ns = -24 * SEAM_HOUR; step_ns <= 48 * SEAM_HOUR; step_ns += 72 * SEAM_HOUR) {
        seam_set_wall_clock(seam_wall_clock() + step_ns);
        assert_in_range(fixture_cursor(fixture, "noc", alarms, 0).lag_ns, SEAM_HOUR,
                        SEAM_HOUR + PATIENCE_NS);
    }
}

static void lag_is_measured_for_a_caller_with_a_smaller_struct(void **state)
{
    struct fixture *fixture = fixture_start(state, WEIR_OPEN_THREADLESS, NULL);
    struct weir_group_info info = {.members = 77};
    fixture_consumer(fixture, alarms, CONSUMER(.group = "noc"));
    traffic_publish(fixture_producer(fixture, alarms), NULL, 0, 5);
    fixture_store(fixture);
    assert_ok(weir_group_list(fixture->balancer, &info, 1,
                              offsetof(struct weir_group_info, members), &why));
    assert_int_equal(info.lag_messages, 5);
    assert_int_equal(info.members, 77);
}

static void setting_a_topic_keeps_the_options_that_the_caller_lacks(void **state)
{
    struct fixture *fixture =
        fixture_start(state, WEIR_OPEN_THREADLESS, TOPIC(.max_age_ns = SEAM_HOUR));
    struct weir_topic_options options = {.size = offsetof(struct weir_topic_options, max_age_ns),
                                         .priority = 3};
    assert_ok(weir_topic_set(fixture->balancer, alarms, &options, &why));
    options.size = sizeof options;
    assert_ok(weir_topic_get(fixture->balancer, alarms, &options, &why));
    assert_int_equal(options.max_age_ns, SEAM_HOUR);
}

static struct fixture reader_of(const struct fixture *owner)
{
    struct fixture reader = {
        .store = owner->store,
        .options = {.size = sizeof reader.options, .flags = WEIR_OPEN_READ_ONLY}};
    fixture_open(&reader);
    return reader;
}

static void reader_follows_what_the_owner_makes_durable(void **state)
{
    ((struct fixture *)*state)->options.sync_interval_ns = -1;
    struct fixture *owner = fixture_start(state, WEIR_OPEN_THREADLESS, NULL);
    struct weir_producer *producer = fixture_producer(owner, alarms);
    traffic_publish(producer, NULL, 0, 5);
    flush(owner);
    fixture_step(owner);
    traffic_publish(producer, NULL, 5, 5);
    fixture_store(owner);
    struct fixture reader = reader_of(owner);
    assert_int_equal(fixture_partition(&reader, alarms, 0).durable_offset, 5);
    struct weir_consumer *consumer =
        fixture_consumer(&reader, alarms, CONSUMER(.flags = WEIR_CONSUMER_DURABLE));
    traffic_expect(consumer, 0, 5);
    traffic_expect_none(consumer);
    flush(owner);
    seam_pass(WEIR_SECOND);
    fixture_step(owner);
    traffic_expect(consumer, 5, 5);
    fixture_close(&reader);
}

static void reader_exports_only_what_it_knows(void **state)
{
    struct fixture *owner = fixture_start(state, WEIR_OPEN_THREADLESS, NULL);
    struct fixture reader = reader_of(owner);
    assert_non_null(strstr(metrics_of(owner), "weir_failing 0"));
    assert_non_null(strstr(metrics_of(&reader), "weir_partition_end_offset{"));
    assert_null(strstr(metrics_of(&reader), "weir_failing"));
    assert_null(strstr(metrics_of(&reader), "weir_broker_syncs_total"));
    fixture_close(&reader);
}

static void series_of_clients_outlive_a_restart(void **state)
{
    struct fixture *fixture = fixture_start(state, WEIR_OPEN_THREADLESS, NULL);
    for (int run = 0; run < 2; run++) {
        fixture_producer(fixture, alarms);
        fixture_producer(fixture, alarms);
        assert_non_null(
            strstr(metrics_of(fixture), "accepted_total{topic=\"alarms\",name=\"\",id=\"0\"}"));
        assert_non_null(
            strstr(metrics_of(fixture), "accepted_total{topic=\"alarms\",name=\"\",id=\"1\"}"));
        fixture_reopen(fixture);
    }
}

static void replica_serves_when_the_others_directory_is_removed(void **state)
{
    fixture_use_brokers(*state, 2);
    struct fixture *fixture = fixture_start(state, WEIR_OPEN_THREADLESS, TOPIC(.replicas = 2));
    struct weir_producer *producer = fixture_producer(fixture, alarms);
    traffic_publish(producer, NULL, 0, 10);
    flush(fixture);
    scratch_remove(fixture->brokers[1].text);
    traffic_publish(producer, NULL, 10, 10);
    flush(fixture);
    assert_refused(weir_bus_status(fixture->bus, &why), WEIR_E_OFFLINE, "broker 1");
}

static void reader_goes_on_following_after_what_it_took_for_expired(void **state)
{
    struct fixture *owner =
        fixture_start(state, WEIR_OPEN_THREADLESS, TOPIC(.max_age_ns = SEAM_HOUR));
    struct weir_producer *producer = fixture_producer(owner, alarms);
    traffic_publish(producer, NULL, 0, 5);
    fixture_store(owner);
    struct fixture reader = reader_of(owner);
    struct weir_consumer *consumer = fixture_consumer(&reader, alarms, NULL);
    traffic_expect(consumer, 0, 1);
    assert_ok(weir_topic_set(owner->balancer, alarms, NULL, &why));
    seam_pass(2 * SEAM_HOUR);
    traffic_expect_gap(consumer, WEIR_GAP_EXPIRED);
    traffic_publish(producer, NULL, 5, 5);
    fixture_store(owner);
    traffic_expect(consumer, 5, 5);
    fixture_close(&reader);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        SEAM_TEST(removed_files_are_made_again_before_anything_is_called_durable),
        SEAM_TEST(removed_segments_that_were_not_open_are_reported),
        SEAM_TEST(nothing_is_durable_in_a_removed_store),
        SEAM_TEST(removed_ring_is_reported_and_its_directory_made_again),
        SEAM_TEST(message_of_any_size_reaches_a_small_dead_letter_topic),
        SEAM_TEST(full_topics_and_the_groups_that_wait_for_them_show),
        SEAM_TEST(relay_whose_sink_is_silent_shows),
        SEAM_TEST(relay_does_not_retry_what_has_expired),
        SEAM_TEST(expired_messages_are_not_delivered_even_before_any_background_work),
        SEAM_TEST(lag_is_not_moved_by_a_step_of_the_wall_clock),
        SEAM_TEST(lag_is_measured_for_a_caller_with_a_smaller_struct),
        SEAM_TEST(setting_a_topic_keeps_the_options_that_the_caller_lacks),
        SEAM_TEST(reader_follows_what_the_owner_makes_durable),
        SEAM_TEST(reader_exports_only_what_it_knows),
        SEAM_TEST(series_of_clients_outlive_a_restart),
        SEAM_TEST(replica_serves_when_the_others_directory_is_removed),
        SEAM_TEST(reader_goes_on_following_after_what_it_took_for_expired),
    };
    check_select(argc, argv);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
