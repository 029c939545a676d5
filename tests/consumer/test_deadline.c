/* Messages with a deadline. */
#include <stdlib.h>

#include "fixture.h"
#include "seam.h"
#include "traffic.h"

#define BRIEF ENVELOPE(.key = "door", .key_size = 4, .ttl_ns = SEAM_HOUR)
#define YEAR_2030_NS (1893456000 * WEIR_SECOND)

static struct fixture *start(void **state, const struct weir_topic_options *topic)
{
    seam_set_wall_clock(YEAR_2030_NS);
    return fixture_start(state, WEIR_OPEN_THREADLESS, topic);
}

static void expect_expired(struct weir_consumer *consumer, uint64_t count)
{
    while (count > 0) {
        const struct weir_message gap = traffic_expect_gap(consumer, WEIR_GAP_EXPIRED);
        assert_in_range(gap.count, 1, count);
        count -= gap.count;
    }
}

static void neighbours_that_have_expired_are_one_gap(void **state)
{
    struct fixture *fixture = start(state, NULL);
    struct weir_producer *producer = fixture_producer(fixture, "alarms");
    traffic_publish(producer, ENVELOPE(.ttl_ns = -1), 0, 1);
    traffic_publish(producer, BRIEF, 1, 3);
    traffic_publish(producer, ENVELOPE(.ttl_ns = INT64_MAX), 4, 1);
    traffic_publish(producer, BRIEF, 5, 1);
    traffic_expect(fixture_consumer(fixture, "alarms", NULL), 0, 6);
    seam_pass(SEAM_HOUR);
    struct weir_consumer *consumer = fixture_consumer(fixture, "alarms", CONSUMER(.group = "g"));
    struct weir_message batch[8];
    assert_int_equal(traffic_poll(consumer, batch, COUNT_OF(batch), 0), 4);
    assert_int_equal(weir_message_ttl(fixture->bus, &batch[0]), 0);
    assert_int_equal(batch[1].reason, WEIR_GAP_EXPIRED);
    assert_int_equal(batch[1].first_offset, 1);
    assert_int_equal(batch[1].count, 3);
    assert_int_equal(traffic_number(&batch[2]), 4);
    assert_int_equal(batch[3].next_offset, 6);
    assert_int_equal(traffic_stats(consumer).lost, 4);
    assert_int_equal(traffic_stats(consumer).delivered, 2);
    traffic_commit(consumer);
    assert_int_equal(fixture_cursor(fixture, "g", "alarms", 0).committed_offset, 6);
}

static void time_left_falls_but_stays_above_zero(void **state)
{
    struct fixture *fixture = start(state, NULL);
    traffic_publish(fixture_producer(fixture, "alarms"), BRIEF, 0, 1);
    const struct weir_message message = traffic_next(fixture_consumer(fixture, "alarms", NULL));
    seam_pass(SEAM_HOUR / 2);
    assert_in_range(weir_message_ttl(fixture->bus, &message), 2, SEAM_HOUR / 2);
    seam_pass(SEAM_HOUR);
    assert_int_equal(weir_message_ttl(fixture->bus, &message), 1);
}

static void either_clock_ends_a_deadline(void **state)
{
    struct fixture *fixture = start(state, NULL);
    struct weir_consumer *consumer = fixture_consumer(fixture, "alarms", NULL);
    struct weir_producer *producer = fixture_producer(fixture, "alarms");
    traffic_publish(producer, BRIEF, 0, 1);
    seam_set_wall_clock(YEAR_2030_NS + 2 * SEAM_HOUR);
    expect_expired(consumer, 1);
    traffic_publish(producer, BRIEF, 1, 1);
    seam_pass(SEAM_HOUR);
    seam_set_wall_clock(YEAR_2030_NS);
    expect_expired(consumer, 1);
}

static void wall_clock_that_is_set_later_ends_no_deadline(void **state)
{
    struct fixture *fixture = start(state, NULL);
    struct weir_consumer *consumer = fixture_consumer(fixture, "alarms", NULL);
    seam_set_wall_clock(SEAM_HOUR);
    traffic_publish(fixture_producer(fixture, "alarms"), BRIEF, 0, 2);
    seam_set_wall_clock(YEAR_2030_NS);
    traffic_expect(consumer, 0, 1);
    seam_pass(SEAM_HOUR);
    expect_expired(consumer, 1);
}

static void deadline_holds_through_packing_and_for_a_read_only_bus(void **state)
{
    struct fixture *fixture =
        start(state, TOPIC(.compression = WEIR_COMPRESSION_DEFLATE, .segment_bytes = 64 * KIB));
    struct weir_producer *producer = fixture_producer(fixture, "alarms");
    for (uint64_t first = 0; first < 3000; first += 10) {
        traffic_publish(producer, BRIEF, first, 7);
        traffic_publish(producer, NULL, first + 7, 3);
    }
    assert_ok(weir_bus_flush(fixture->bus, WEIR_LEVEL_DURABLE, PATIENCE_NS, &why));
    assert_eventually(
        (fixture_step(fixture), fixture_topic_info(fixture, "alarms").saved_bytes > 0));
    traffic_expect(fixture_consumer(fixture, "alarms", NULL), 0, 3000);
    seam_pass(SEAM_HOUR);
    for (int round = 0; round < 2; round++) {
        struct weir_consumer *consumer = fixture_consumer(fixture, "alarms", NULL);
        for (uint64_t first = 0; first < 3000; first += 10) {
            expect_expired(consumer, 7);
            traffic_expect(consumer, first + 7, 3);
        }
        fixture->options.flags = WEIR_OPEN_READ_ONLY;
        fixture_reopen(fixture);
    }
}

static void message_with_a_deadline_never_waits_in_a_fold(void **state)
{
    struct fixture *fixture = start(state, NULL);
    struct weir_producer *producer = fixture_producer(fixture, "alarms");
    struct weir_consumer *consumer =
        fixture_consumer(fixture, "alarms", CONSUMER(.fold_window_ns = 9 * SEAM_HOUR));
    traffic_publish(producer, KEYED("door"), 0, 3);
    traffic_publish(producer, BRIEF, 3, 2);
    traffic_expect(consumer, 0, 1);
    const struct weir_message summary = traffic_next(consumer);
    assert_int_equal(summary.count, 3);
    assert_int_equal(traffic_number(&summary), 3);
    seam_pass(SEAM_HOUR);
    expect_expired(consumer, 1);
    traffic_expect_none(consumer);
}

static void dead_letter_has_its_deadline_as_a_header_and_does_not_expire(void **state)
{
    struct fixture *fixture = start(state, NULL);
    fixture_topic(fixture, "dead", NULL);
    struct weir_consumer *consumer = fixture_consumer(
        fixture, "alarms", CONSUMER(.group = "g", .dead_letter_topic = "dead", .max_attempts = 1));
    traffic_publish(fixture_producer(fixture, "alarms"), BRIEF, 0, 2);
    struct weir_message message = traffic_next(consumer);
    assert_ok(weir_consumer_reject(consumer, &message, "no", &why));
    seam_pass(2 * SEAM_HOUR);
    expect_expired(consumer, 1);
    message = traffic_next(fixture_consumer(fixture, "dead", NULL));
    assert_int_equal(traffic_number(&message), 0);
    char expiry[24] = "";
    struct weir_header header;
    for (size_t position = 0; weir_message_header(&message, &position, &header) > 0;) {
        if (strcmp(header.name, "weir.expires") == 0 && header.value_size < sizeof expiry) {
            memcpy(expiry, header.value, header.value_size);
        }
    }
    assert_in_range(strtoull(expiry, NULL, 10), YEAR_2030_NS + SEAM_HOUR / 2,
                    YEAR_2030_NS + 2 * SEAM_HOUR);
}

static void dead_letter_that_waits_past_its_deadline_is_still_sent(void **state)
{
    struct fixture *fixture = start(state, NULL);
    fixture_topic(fixture, "dead", NULL);
    struct weir_consumer *consumer = fixture_consumer(
        fixture, "alarms", CONSUMER(.group = "g", .dead_letter_topic = "dead", .max_attempts = 1));
    traffic_publish(fixture_producer(fixture, "alarms"), BRIEF, 0, 1);
    const struct weir_message message = traffic_next(consumer);
    assert_ok(weir_topic_delete(fixture->balancer, "dead", &why));
    assert_true(weir_consumer_reject(consumer, &message, "no", &why) < 0);
    assert_true(weir_bus_status(fixture->bus, &why) < 0);
    seam_pass(SEAM_HOUR);
    fixture_topic(fixture, "dead", NULL);
    traffic_expect_none(consumer);
    assert_int_equal(traffic_stats(consumer).dead_lettered, 1);
    assert_ok(weir_bus_status(fixture->bus, &why));
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        SEAM_TEST(neighbours_that_have_expired_are_one_gap),
        SEAM_TEST(time_left_falls_but_stays_above_zero),
        SEAM_TEST(either_clock_ends_a_deadline),
        SEAM_TEST(wall_clock_that_is_set_later_ends_no_deadline),
        SEAM_TEST(deadline_holds_through_packing_and_for_a_read_only_bus),
        SEAM_TEST(message_with_a_deadline_never_waits_in_a_fold),
        SEAM_TEST(dead_letter_has_its_deadline_as_a_header_and_does_not_expire),
        SEAM_TEST(dead_letter_that_waits_past_its_deadline_is_still_sent),
    };
    check_select(argc, argv);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
