/*
 * Commands to devices: the limit on attempts, an end to back-offs, and deadlines.
 */
#include <stdlib.h>
#include <string.h>

#include "dice.h"
#include "recorder.h"
#include "seam.h"

#define HOUR (3600 * WEIR_SECOND)
#define MOST_COMMANDS 150000
#define OFFLINE 0 /* the device */

/* A link to devices, each of which is a key. It answers at once. */
struct fleet {
    struct fixture *fixture;
    struct weir_producer *producer;
    struct weir_relay *relay;
    uint32_t bound;
    uint32_t offline_devices; /* from 0 up */
    bool is_down;
    bool allows_repeats;
    uint64_t repeats;
    uint64_t published;
    uint64_t to_offline;
    uint64_t served;
    uint64_t expired;
    uint64_t next_number[MOST_COMMANDS]; /* by device: none below it may come */
};

static uint32_t device_of(const struct weir_message *message)
{
    uint32_t device = 0;

    memcpy(&device, message->key, sizeof device);
    return device;
}

static void send_to_devices(void *context, struct weir_relay *relay, uint64_t first_ticket,
                            const struct weir_message *messages, size_t count, size_t stride)
{
    struct fleet *fleet = context;

    (void)stride;
    for (size_t index = 0; index < count; index++) {
        const uint32_t device = device_of(&messages[index]);
        const bool passes = !fleet->is_down && device >= fleet->offline_devices;

        if (passes && fleet->allows_repeats && fleet->next_number[device] > 0) {
            fleet->repeats++;
        } else if (passes) {
            assert_in_range(traffic_number(&messages[index]), fleet->next_number[device],
                            MOST_COMMANDS);
            fleet->next_number[device] = traffic_number(&messages[index]) + 1;
            fleet->served++;
        }
        assert_ok(weir_relay_acknowledge(relay, first_ticket + index, 1,
                                         passes ? WEIR_SINK_DONE : WEIR_SINK_RETRY, "no route",
                                         &why));
    }
}

static void count_expired(void *context, const struct weir_message *gap)
{
    struct fleet *fleet = context;

    assert_int_equal(gap->reason, WEIR_GAP_EXPIRED);
    fleet->expired += gap->count;
}

/* Back-offs end only by weir_relay_retry_now. */
static struct fleet *fleet_open(void **state, uint32_t partitions, uint32_t bound, uint64_t bytes)
{
    struct fleet *fleet = check_allocate(1, sizeof *fleet);

    fleet->fixture = fixture_start(state, WEIR_OPEN_THREADLESS, TOPIC(.partitions = partitions));
    fixture_topic(fleet->fixture, "dead", TOPIC(.partitions = 1));
    fleet->producer = fixture_producer(fleet->fixture, "alarms");
    fleet->bound = bound;
    fleet->offline_devices = 1;
    assert_ok(weir_relay_open(
        fleet->fixture->bus, (const char *[]){"alarms"}, 1,
        RELAY(.flags = WEIR_RELAY_THREADLESS, .sink = send_to_devices, .on_gap = count_expired,
              .context = fleet, .dead_letter_topic = "dead", .max_attempts = 3,
              .in_flight_messages = bound, .in_flight_bytes = bytes, .retry_min_ns = HOUR),
        &fleet->relay, &why));
    return fleet;
}

static void command(struct fleet *fleet, uint32_t device, int64_t ttl_ns)
{
    assert_ok(traffic_send(fleet->producer,
                           ENVELOPE(.key = &device, .key_size = sizeof device, .ttl_ns = ttl_ns),
                           fleet->published++, 8, PATIENCE_NS));
    fleet->to_offline += device < fleet->offline_devices;
}

static struct weir_relay_stats retry_all(struct fleet *fleet)
{
    fixture_store(fleet->fixture);
    assert_ok(weir_relay_retry_now(fleet->relay, &why));
    for (int64_t wait_ns = 0; wait_ns == 0;) {
        assert_ok(weir_relay_step(fleet->relay, &wait_ns, &why));
        assert_in_range(fixture_relay_stats(fleet->relay).in_flight_messages, 0, fleet->bound);
    }
    return fixture_relay_stats(fleet->relay);
}

static void serve_the_others(struct fleet *fleet)
{
    for (int tries = 0; fleet->served < fleet->published - fleet->to_offline; tries++) {
        assert_in_range(tries, 0, 10000);
        retry_all(fleet);
    }
}

/* The offline devices' last commands count as failed only while others go on passing. */
static void settle_all(struct fleet *fleet)
{
    for (int tries = 0; retry_all(fleet).in_flight_messages > 0; tries++) {
        assert_in_range(tries, 0, 10000);
        command(fleet, MOST_COMMANDS - 1, 0);
    }
}

static bool has_reason(const struct weir_message *letter, const char *reason)
{
    struct weir_header header;

    for (size_t position = 0; weir_message_header(letter, &position, &header) == 1;) {
        if (strcmp(header.name, "weir.reason") == 0) {
            return header.value_size >= strlen(reason) &&
                   memcmp(header.value, reason, strlen(reason)) == 0;
        }
    }
    return false;
}

/* Each command was served once or has one letter, in the order of its device. */
static void fleet_close(struct fleet *fleet)
{
    const struct weir_relay_stats stats = fixture_relay_stats(fleet->relay);
    struct weir_consumer *letters = fixture_consumer(fleet->fixture, "dead", NULL);

    assert_int_equal(fleet->served, fleet->published - fleet->to_offline);
    assert_int_equal(stats.forwarded, fleet->served + fleet->repeats);
    assert_int_equal(stats.dead_lettered + stats.lost, fleet->to_offline);
    assert_int_equal(stats.lost, fleet->expired);
    for (uint64_t count = 0; count < stats.dead_lettered; count++) {
        const struct weir_message letter = traffic_next(letters);
        uint64_t *next = &fleet->next_number[device_of(&letter)];

        assert_in_range(device_of(&letter), 0, fleet->offline_devices - 1);
        assert_true(has_reason(&letter, *next == 0 ? "max_attempts reached: no route"
                                                   : "max_attempts reached"));
        assert_in_range(traffic_number(&letter), *next, MOST_COMMANDS);
        *next = traffic_number(&letter) + 1;
    }
    traffic_expect_none(letters);
    assert_ok(weir_relay_close(fleet->relay, &why));
    free(fleet);
}

static void one_device_is_offline_for_good_and_100000_others_are_served(void **state)
{
    struct fleet *fleet = fleet_open(state, 4, 1024, 0);
    struct dice dice = dice_stream(0);

    for (uint32_t device = 1; device <= 100000; device++) {
        const uint32_t burst = device % 30000 == 1 ? 4000 : dice_one_in(&dice, 10);

        for (uint32_t count = 0; count < burst; count++) {
            command(fleet, OFFLINE, 0);
        }
        command(fleet, device, 0);
    }
    serve_the_others(fleet);
    settle_all(fleet);
    fleet_close(fleet);
}

static void devices_keep_their_order_behind_bursts_to_offline_ones(void **state)
{
    for (uint32_t round = 0; round < quick_or_long(12, 300); round++) {
        struct dice dice = dice_stream(round);
        struct fleet *fleet = fleet_open(state, 1 + dice_below(&dice, 3), 1 + dice_below(&dice, 40),
                                         dice_one_in(&dice, 2) ? 100 : 0);
        struct fixture *fixture = fleet->fixture;

        fleet->offline_devices = 1 + dice_below(&dice, 3);
        for (int burst = 0; burst < 40; burst++) {
            const uint32_t device = dice_below(&dice, 7);

            for (uint32_t count = dice_below(&dice, 60); count > 0; count--) {
                command(fleet, device, 0);
            }
            retry_all(fleet);
        }
        serve_the_others(fleet);
        settle_all(fleet);
        fleet_close(fleet);
        fixture_wipe(fixture);
    }
}

static void more_probes_than_are_remembered_cost_only_repeats(void **state)
{
    struct fleet *fleet = fleet_open(state, 1, 2, 0);

    fleet->allows_repeats = true;
    for (uint32_t count = 0; count < 8000; count++) {
        command(fleet, count < 3000 ? OFFLINE : count, 0);
    }
    serve_the_others(fleet);
    settle_all(fleet);
    assert_int_equal(fleet->repeats, 4096);
    fleet_close(fleet);
}

static void outage_of_the_link_dead_letters_nothing(void **state)
{
    struct fleet *fleet = fleet_open(state, 2, 16, 0);

    fleet->offline_devices = 0;
    for (int outage = 0; outage < 5; outage++) {
        fleet->is_down = true;
        for (uint32_t count = 0; count < 300; count++) {
            command(fleet, count < 50 ? 0 : count % 20, 0);
        }
        for (int tries = 0; tries < 50; tries++) {
            assert_int_equal(retry_all(fleet).dead_lettered, 0);
        }
        fleet->is_down = false;
        serve_the_others(fleet);
    }
    fleet_close(fleet);
}

static void letters_of_a_key_share_their_syncs(void **state)
{
    struct fleet *fleet = fleet_open(state, 1, 4096, 0);

    for (int count = 0; count < 3000; count++) {
        command(fleet, OFFLINE, 0);
    }
    retry_all(fleet);
    const uint64_t syncs = seam_count(SEAM_SYNCS);

    settle_all(fleet);
    assert_in_range(seam_count(SEAM_SYNCS) - syncs, 1, 100);
    fleet_close(fleet);
}

static void command_that_went_ahead_is_not_lost_when_it_expires(void **state)
{
    struct fleet *fleet = fleet_open(state, 1, 4, 0);

    for (uint32_t count = 0; count < 40; count++) {
        command(fleet, count % 10 == 7 ? count : OFFLINE, HOUR);
    }
    serve_the_others(fleet);
    seam_pass(2 * HOUR);
    settle_all(fleet);
    assert_int_equal(fleet->expired, 36);
    assert_int_equal(committed(fleet->fixture), 40);
    fleet_close(fleet);
}

static void limit_is_reached_at_the_last_failure_that_counts(void **state)
{
    struct fixture *fixture = fixture_start(state, 0, NULL);

    fixture_topic(fixture, "dead", NULL);
    store_keys(fixture, "alarms", "--bc", 0);
    struct recorder *recorder = recorder_start(
        fixture, RELAY(.dead_letter_topic = "dead", .max_attempts = 2, .retry_min_ns = HOUR));

    recorder_answer(recorder, 2, 1, WEIR_SINK_DONE);
    recorder_answer(recorder, 0, 1, WEIR_SINK_RETRY);
    for (size_t last = 4; last < 7; last++) {
        assert_int_equal(fixture_relay_stats(recorder->relay).dead_lettered, 0);
        if (last == 6) {
            store_keys(fixture, "alarms", "d", 4);
            recorder_step(recorder);
            recorder_answer(recorder, last++, 1, WEIR_SINK_DONE);
        }
        assert_ok(weir_relay_retry_now(recorder->relay, &why));
        recorder_step(recorder);
        recorder_answer(recorder, last, 1, WEIR_SINK_RETRY);
    }
    assert_delivered(recorder, 0, "01230040");
    assert_int_equal(fixture_relay_stats(recorder->relay).dead_lettered, 1);
    assert_int_equal(committed(fixture), 1);
    recorder_close(recorder);
}

static void options_of_the_limit_are_checked(void **state)
{
    struct fixture *fixture = fixture_start(state, 0, NULL);
    const char *const topics[] = {"alarms"};
    struct weir_relay *relay = NULL;

    assert_refused(weir_relay_open(fixture->bus, topics, 1,
                                   RELAY(.sink = send_to_devices, .max_attempts = 1), &relay, &why),
                   WEIR_E_INVALID, "dead_letter_topic");
    assert_refused(weir_relay_open(fixture->bus, topics, 1,
                                   RELAY(.sink = send_to_devices, .reserved_number = 1), &relay,
                                   &why),
                   WEIR_E_INVALID, "reserved");
    assert_refused(weir_relay_retry_now(NULL, &why), WEIR_E_INVALID, "NULL");
}

static void retry_now_ends_every_back_off_once(void **state)
{
    struct fixture *fixture = fixture_start(state, 0, NULL);

    store_keys(fixture, "alarms", "ab-a", 0);
    struct recorder *recorder = recorder_start(fixture, RELAY(.retry_min_ns = HOUR));

    recorder_answer(recorder, 0, 4, WEIR_SINK_RETRY);
    assert_delivered(recorder, 4, "");
    assert_ok(weir_relay_retry_now(recorder->relay, &why));
    recorder_step(recorder);
    recorder_answer(recorder, 4, 4, WEIR_SINK_RETRY);
    assert_delivered(recorder, 4, "0123");
    recorder_close(recorder);
}

/* Message 0 has no deadline, and 1 and 2 have an hour. All have one key. */
static struct recorder *start_with_deadlines(struct fixture *fixture,
                                             const struct weir_relay_options *options)
{
    struct weir_producer *producer = fixture_producer(fixture, "alarms");

    store_keys(fixture, "alarms", "a", 0);
    traffic_publish(producer, ENVELOPE(.key = "a", .key_size = 1, .ttl_ns = HOUR), 1, 2);
    fixture_store(fixture);
    return recorder_start(fixture, options);
}

static void expect_two_expired(struct fixture *fixture, struct recorder *recorder)
{
    assert_int_equal(recorder->gaps, 2);
    assert_int_equal(recorder->last_gap.reason, WEIR_GAP_EXPIRED);
    assert_int_equal(fixture_relay_stats(recorder->relay).lost, 2);
    assert_int_equal(fixture_relay_stats(recorder->relay).in_flight_messages, 0);
    assert_int_equal(committed(fixture), 3);
    assert_ok(weir_relay_status(recorder->relay, &why));
    recorder_close(recorder);
}

static void deadline_passes_behind_the_key(void **state)
{
    struct fixture *fixture = fixture_start(state, WEIR_OPEN_THREADLESS, NULL);
    struct recorder *recorder = start_with_deadlines(fixture, RELAY(.batch_messages = 1));

    seam_pass(2 * HOUR);
    recorder_answer(recorder, 0, 1, WEIR_SINK_DONE);
    assert_delivered(recorder, 0, "0");
    expect_two_expired(fixture, recorder);
}

static void deadline_passes_under_the_rate_limit(void **state)
{
    seam_simulate(dice_seed());
    struct fixture *fixture = fixture_start(state, WEIR_OPEN_THREADLESS, NULL);
    struct recorder *recorder = start_with_deadlines(fixture, RELAY(.messages_per_second = 1));

    recorder_answer(recorder, 0, 1, WEIR_SINK_DONE);
    seam_pass(2 * HOUR);
    recorder_step(recorder);
    assert_delivered(recorder, 0, "0");
    expect_two_expired(fixture, recorder);
}

static void deadline_ends_a_long_back_off(void **state)
{
    struct fixture *fixture = fixture_start(state, WEIR_OPEN_THREADLESS, NULL);
    struct recorder *recorder = start_with_deadlines(fixture, RELAY(.retry_min_ns = 100 * HOUR));

    recorder_answer(recorder, 0, 1, WEIR_SINK_DONE);
    recorder_answer(recorder, 1, 2, WEIR_SINK_RETRY);
    assert_in_range(recorder_step(recorder), 1, HOUR + WEIR_SECOND);
    seam_pass(2 * HOUR);
    recorder_step(recorder);
    assert_delivered(recorder, 0, "012");
    expect_two_expired(fixture, recorder);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        SEAM_TEST(one_device_is_offline_for_good_and_100000_others_are_served),
        SEAM_TEST(devices_keep_their_order_behind_bursts_to_offline_ones),
        SEAM_TEST(more_probes_than_are_remembered_cost_only_repeats),
        SEAM_TEST(outage_of_the_link_dead_letters_nothing),
        SEAM_TEST(letters_of_a_key_share_their_syncs),
        SEAM_TEST(command_that_went_ahead_is_not_lost_when_it_expires),
        SEAM_TEST(limit_is_reached_at_the_last_failure_that_counts),
        SEAM_TEST(options_of_the_limit_are_checked),
        SEAM_TEST(retry_now_ends_every_back_off_once),
        SEAM_TEST(deadline_passes_behind_the_key),
        SEAM_TEST(deadline_passes_under_the_rate_limit),
        SEAM_TEST(deadline_ends_a_long_back_off),
    };

    check_select(argc, argv);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
