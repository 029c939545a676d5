/* When broker workers sync. The interval is an hour, so only seam_pass ever reaches it. */
#include "fixture.h"
#include "seam.h"
#include "traffic.h"

#define FLOOD_MESSAGES 50000U

/* Leaves the bus ten minutes before its sync is due, with `count` messages stored. */
static struct fixture *approach_the_interval(void **state, uint64_t count)
{
    struct fixture *fixture = *state;
    fixture->options.sync_interval_ns = SEAM_HOUR;
    fixture_use_brokers(fixture, 1);
    fixture_start(state, 0, NULL);
    struct weir_producer *producer = fixture_producer(fixture, "alarms");
    traffic_publish(producer, NULL, 0, count);
    fixture_store(fixture);
    assert_eventually(seam_is_quiet_for(20 * WEIR_MILLISECOND));
    seam_pass(50 * SEAM_MINUTE);
    return fixture;
}

/* The broker worker wakes to mirror a changed catalog, and then reads the clock. */
static void wake_broker_worker(struct fixture *fixture)
{
    fixture_topic(fixture, "other", NULL);
}

static void let_the_held_sync_take_a_minute(uint64_t held_before)
{
    assert_eventually(seam_count(SEAM_SYNCS_HELD) > held_before);
    seam_pass(SEAM_MINUTE);
    seam_mend();
}

static uint64_t durable_offset(struct fixture *fixture)
{
    return fixture_partition(fixture, "alarms", 0).durable_offset;
}

/* The worker starts a large sync early, finds the disk slow, and pauses before the rest of it. */
static struct fixture *pause_an_early_sync(void **state)
{
    struct fixture *fixture = approach_the_interval(state, FLOOD_MESSAGES);
    const uint64_t held = seam_count(SEAM_SYNCS_HELD);
    seam_hold_syncs(fixture->brokers[0].text);
    wake_broker_worker(fixture);
    let_the_held_sync_take_a_minute(held);
    assert_eventually(seam_is_quiet_for(50 * WEIR_MILLISECOND));
    assert_int_equal(durable_offset(fixture), 0);
    return fixture;
}

static void light_sync_waits_for_its_interval(void **state)
{
    struct fixture *fixture = approach_the_interval(state, 100);
    wake_broker_worker(fixture);
    assert_eventually(seam_is_quiet_for(50 * WEIR_MILLISECOND));
    assert_int_equal(durable_offset(fixture), 0);
}

static void heavy_sync_starts_early_and_pauses_until_somebody_waits(void **state)
{
    struct fixture *fixture = pause_an_early_sync(state);
    assert_ok(weir_bus_flush(fixture->bus, WEIR_LEVEL_DURABLE, PATIENCE_NS, &why));
    assert_int_equal(durable_offset(fixture), FLOOD_MESSAGES);
}

static void heavy_sync_does_not_pause_past_the_time_that_it_was_due(void **state)
{
    struct fixture *fixture = approach_the_interval(state, FLOOD_MESSAGES);
    const uint64_t held = seam_count(SEAM_SYNCS_HELD);
    seam_hold_syncs(fixture->brokers[0].text);
    wake_broker_worker(fixture);
    assert_eventually(seam_count(SEAM_SYNCS_HELD) > held);
    seam_pass(10 * SEAM_MINUTE);
    seam_mend();
    assert_eventually(durable_offset(fixture) == FLOOD_MESSAGES);
}

static void heavy_sync_that_a_request_starts_does_not_pause(void **state)
{
    struct fixture *fixture = approach_the_interval(state, FLOOD_MESSAGES);
    const uint64_t held = seam_count(SEAM_SYNCS_HELD);
    seam_hold_syncs(fixture->brokers[0].text);
    assert_int_equal(weir_bus_flush(fixture->bus, WEIR_LEVEL_DURABLE, 0, &why), WEIR_E_AGAIN);
    let_the_held_sync_take_a_minute(held);
    assert_eventually(durable_offset(fixture) == FLOOD_MESSAGES);
}

static void close_ends_a_pause_and_makes_all_durable(void **state)
{
    struct fixture *fixture = pause_an_early_sync(state);
    fixture_reopen(fixture);
    assert_int_equal(durable_offset(fixture), FLOOD_MESSAGES);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        SEAM_TEST(light_sync_waits_for_its_interval),
        SEAM_TEST(heavy_sync_starts_early_and_pauses_until_somebody_waits),
        SEAM_TEST(heavy_sync_does_not_pause_past_the_time_that_it_was_due),
        SEAM_TEST(heavy_sync_that_a_request_starts_does_not_pause),
        SEAM_TEST(close_ends_a_pause_and_makes_all_durable),
    };
    check_select(argc, argv);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
