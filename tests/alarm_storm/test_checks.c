/* The example's own checks and measures: each must notice what it is there to notice. */
#include <stdlib.h>
#include <string.h>

#include "check.h"
#include "dice.h"
#include "histogram.h"
#include "tally.h"
#include "text.h"
#include "timeline.h"

static struct source make_fleet(void)
{
    const struct fleet fleet = {100000, 10000, 100000, WEIR_SECOND};
    struct source source;
    struct failure failure = {""};
    assert_true(source_from_fleet(&source, &fleet, &failure));
    source.seed = dice_seed();
    source.critical_percent = 10;
    return source;
}

static void the_fleet_keeps_its_schedule_size_and_share_of_critical_alarms(void **state)
{
    const struct source source = make_fleet();
    uint32_t critical = 0;
    uint32_t in_storm = 0;
    (void)state;
    for (uint32_t number = 1; number <= source.count; number++) {
        struct alarm alarm;
        char json[ALARM_MAX_JSON_BYTES];
        source_alarm(&source, number, &alarm);
        assert_in_range(alarm_serialize(&alarm, json, sizeof json), 175, 225);
        critical += alarm.severity == SEVERITY_CRITICAL;
        in_storm += alarm.offset_ns / (300 * WEIR_MILLISECOND) == 1;
    }
    assert_int_equal(source.count, 37000);
    assert_int_equal(in_storm, 30000);
    assert_in_range(critical, 3200, 4200);
}

static void the_serializer_asks_for_enough_room(void **state)
{
    const struct source source = make_fleet();
    struct alarm alarm;
    char json[ALARM_MAX_JSON_BYTES];
    (void)state;
    source_alarm(&source, 1, &alarm);
    const int64_t size = alarm_serialize(&alarm, json, sizeof json);
    const int64_t wanted = alarm_serialize(&alarm, json, (size_t)size);
    assert_true(wanted > size);
    assert_int_equal(alarm_serialize(&alarm, json, (size_t)wanted), size);
}

static void any_changed_byte_is_noticed(void **state)
{
    const struct source source = make_fleet();
    struct alarm alarm;
    char json[ALARM_MAX_JSON_BYTES];
    (void)state;
    source_alarm(&source, 4711, &alarm);
    const char *key = alarm.device_name;
    const size_t size = (size_t)alarm_serialize(&alarm, json, sizeof json);
    assert_true(alarm_matches(&alarm, key, strlen(key), json, size));
    assert_false(alarm_matches(&alarm, key, strlen(key) - 1, json, size));
    assert_false(alarm_matches(&alarm, key, strlen(key), json, size - 1));
    for (size_t index = 0; index < size; index++) {
        json[index] ^= 1;
        assert_false(alarm_matches(&alarm, key, strlen(key), json, size));
        json[index] ^= 1;
    }
}

static void names_stay_text_in_json(void **state)
{
    char escaped[64];
    (void)state;
    text_escape_json("a\"b\\\n\xc3\xa9", escaped);
    assert_string_equal(escaped, "a\\u0022b\\u005c\\u000a\xc3\xa9");
}

/*
 * One device, whose odd alarms are of one kind and whose even ones of another. A digit is an alarm,
 * and each + before it is one more that it stands for.
 */
static struct tally tally_of(const char *arrivals, bool is_folding)
{
    const struct source source = {.devices = 1, .keys = 2};
    struct tally tally;
    assert_true(tally_open(&tally, &source, is_folding));
    for (; *arrivals != '\0'; arrivals++) {
        const uint32_t folded = (uint32_t)strspn(arrivals, "+");
        arrivals += folded;
        const uint32_t number = (uint32_t)(*arrivals - '0');
        const struct alarm alarm = {.number = number, .key = number % 2};
        tally_add(&tally, &alarm, folded + 1);
    }
    return tally;
}

static void the_tally_notices_loss_repeats_and_disorder(void **state)
{
    static const struct {
        const char *arrivals;
        bool is_folding;
        bool has_losses;
        uint64_t out_of_order;
        uint64_t mismatches;
    } cases[] = {
        {"123456", false, false, 0, 0}, {"12456", false, false, 0, 1},
        {"12456", false, true, 0, 0},   {"1233456", false, true, 1, 1},
        {"132456", false, false, 1, 0}, {"12+6+5", true, false, 0, 0},
        {"12+6+3", true, false, 0, 1},  {"12+65", true, false, 0, 1},
        {"32+615", true, false, 1, 0},
    };
    struct tally published = tally_of("123456", false);
    (void)state;
    for (size_t index = 0; index < COUNT_OF(cases); index++) {
        struct tally received = tally_of(cases[index].arrivals, cases[index].is_folding);
        assert_int_equal(received.out_of_order, cases[index].out_of_order);
        assert_int_equal(tally_mismatches(&received, &published, cases[index].has_losses),
                         cases[index].mismatches);
        tally_close(&received);
    }
    tally_close(&published);
}

static void the_tally_notices_a_hidden_escalation(void **state)
{
    struct tally published = tally_of("1", false);
    struct tally hidden = tally_of("1+5", true);
    struct tally shown = tally_of("1", true);
    (void)state;
    for (uint32_t number = 3; number <= 5; number += 2) {
        const struct alarm alarm = {.number = number, .key = 1, .is_major = number == 3};
        tally_add(&published, &alarm, 1);
        tally_add(&shown, &alarm, 1);
    }
    assert_int_equal(tally_hidden_escalations(&hidden, &published), 1);
    assert_int_equal(tally_hidden_escalations(&shown, &published), 0);
    tally_close(&published);
    tally_close(&hidden);
    tally_close(&shown);
}

/* Device 0 floods. Each of the first four raises two alarms, and the last is silent. */
static void losses_are_told_apart_by_device(void **state)
{
    const struct source source = {.devices = 5, .keys = 10, .flooders = 1};
    const bool arrives[] = {true, false, true, true, false, true, false, false};
    struct tally raised;
    struct tally received;
    (void)state;
    assert_true(tally_open(&raised, &source, false));
    assert_true(tally_open(&received, &source, false));
    for (uint32_t key = 0; key < COUNT_OF(arrives); key++) {
        const struct alarm alarm = {.number = key + 1, .device = key / 2, .key = key};
        tally_add(&raised, &alarm, 1);
        if (arrives[key]) {
            tally_add(&received, &alarm, 1);
        }
    }
    const struct flood_losses losses = tally_flood_losses(&received, &raised, &source);
    const struct flood_losses expected = {.quiet_alarms = 6,
                                          .quiet_alarms_lost = 3,
                                          .quiet_devices = 3,
                                          .quiet_devices_with_loss = 2,
                                          .quiet_devices_silenced = 1,
                                          .flood_alarms = 2,
                                          .flood_alarms_lost = 1,
                                          .flooders_without_newest = 1};
    assert_memory_equal(&losses, &expected, sizeof losses);
    tally_close(&raised);
    tally_close(&received);
}

static void a_percentile_is_never_low_and_barely_high(void **state)
{
    struct dice dice = dice_stream(0);
    (void)state;
    for (uint32_t round = quick_or_long(2000, 200000); round > 0; round--) {
        const uint64_t ns = dice_roll(&dice) >> (2 + dice_below(&dice, 62));
        struct histogram histogram = {0};
        histogram_add(&histogram, 0);
        histogram_add(&histogram, (int64_t)ns);
        histogram_add(&histogram, INT64_MAX);
        assert_in_range(histogram_percentile(&histogram, 50), ns, ns + ns / HISTOGRAM_STEPS);
        assert_int_equal(histogram_percentile(&histogram, 100), INT64_MAX);
    }
}

static void a_long_timeline_keeps_its_totals_and_peaks(void **state)
{
    static struct timeline timeline = {.interval_ns = 1};
    uint64_t peak = 0;
    (void)state;
    for (uint32_t tick = 1; tick <= 100000; tick++) {
        struct sample sample = {.at_ns = tick, .published = tick};
        sample.groups[ROLE_ANALYSIS].backlog = tick == 777 ? 5 : 1;
        timeline_add(&timeline, &sample);
    }
    for (size_t index = 0; index < timeline.count; index++) {
        const uint64_t backlog = timeline.samples[index].groups[ROLE_ANALYSIS].backlog;
        peak = backlog > peak ? backlog : peak;
    }
    assert_in_range(timeline.count, TIMELINE_SAMPLES / 2, TIMELINE_SAMPLES);
    assert_int_equal(timeline.samples[timeline.count - 1].published, 100000);
    assert_int_equal(peak, 5);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_fleet_keeps_its_schedule_size_and_share_of_critical_alarms),
        cmocka_unit_test(the_serializer_asks_for_enough_room),
        cmocka_unit_test(any_changed_byte_is_noticed),
        cmocka_unit_test(names_stay_text_in_json),
        cmocka_unit_test(the_tally_notices_loss_repeats_and_disorder),
        cmocka_unit_test(the_tally_notices_a_hidden_escalation),
        cmocka_unit_test(losses_are_told_apart_by_device),
        cmocka_unit_test(a_percentile_is_never_low_and_barely_high),
        cmocka_unit_test(a_long_timeline_keeps_its_totals_and_peaks),
    };
    check_select(argc, argv);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
