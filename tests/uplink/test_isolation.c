/*
 * The search for a message that keeps failing, with a far side that the test plays.
 *
 * A message is one character, and '!' fails any run that it is in. A lower-case letter has the key
 * "lower", an upper-case one "upper", and any other character is its own key, unless the test says.
 */
#include <ctype.h>

#include "isolation.h"
#include "payloads.h"
#include "process.h"
#include "sink.h"

#define REFUSAL "the message keeps failing while others pass: no\n"

enum keys {
    BY_CASE,
    ONE_KEY,
    NO_KEY
};

struct far_side {
    /* Runs are numbered from 0. */
    unsigned outage_start;
    unsigned outage_end;
    const char *pattern; /* of the runs after the outage, over and over. An 'x' fails */
    unsigned halt_from;  /* 0 for never */
    const char *missing_topic;
    bool times_out;
    uint32_t batch_messages;
    bool lacks_dead_letters;

    struct isolation isolation;
    struct weir_relay *relay;
    unsigned runs;
    char arrived[256]; /* of the runs that passed */
};

static int check_nothing(void *context, const struct weir_message *message,
                         struct weir_error *error)
{
    (void)context;
    (void)message;
    (void)error;
    return WEIR_OK;
}

static bool is_down(const struct far_side *side, unsigned run, const char *topic)
{
    if (side->missing_topic != NULL && strcmp(topic, side->missing_topic) == 0) {
        return true;
    }
    if (run < side->outage_end) {
        return run >= side->outage_start;
    }
    return side->pattern != NULL &&
           side->pattern[(run - side->outage_end) % strlen(side->pattern)] == 'x';
}

static enum isolation_result play_run(void *context, const struct weir_message *const *messages,
                                      size_t count, struct weir_error *error)
{
    struct far_side *side = context;
    const unsigned run = side->runs++;
    char values[257] = "";

    sink_error_set(error, side->times_out ? WEIR_E_AGAIN : WEIR_E_IO, 0, "no");
    if (side->halt_from > 0 && run >= side->halt_from) {
        return ISOLATION_HALTED;
    }
    for (size_t index = 0; index < count; index++) {
        values[index] = *(const char *)messages[index]->value;
    }
    if (is_down(side, run, messages[0]->topic) || strchr(values, '!') != NULL) {
        return ISOLATION_FAILED;
    }
    const size_t length = strlen(side->arrived);

    assert_true(length + count < sizeof side->arrived);
    memcpy(side->arrived + length, values, count);
    return ISOLATION_PASSED;
}

static void take(void *context, struct weir_relay *relay, uint64_t first_ticket,
                 const struct weir_message *messages, size_t count, size_t stride)
{
    struct far_side *side = context;

    isolation_deliver(&side->isolation, relay, first_ticket, messages, count, stride);
}

static struct fixture *store_all(void **state, const char *values, enum keys keys)
{
    if (((struct fixture *)*state)->bus != NULL) {
        fixture_wipe(*state);
    }
    struct fixture *fixture = fixture_start(state, WEIR_OPEN_THREADLESS, NULL);
    struct weir_producer *producer = fixture_producer(fixture, "alarms");

    fixture_topic(fixture, "dead", NULL);
    fixture_topic(fixture, "other", NULL);
    for (; *values != '\0'; values++) {
        const char own[] = {*values, '\0'};
        const char *key = isupper((unsigned char)*values) ? "upper" : own;

        key = keys == ONE_KEY || islower((unsigned char)*values) ? "lower" : key;
        assert_ok(weir_producer_send(producer, keys == NO_KEY ? NULL : KEYED(key), own, 1,
                                     PATIENCE_NS, &why));
    }
    assert_ok(weir_producer_close(producer, &why));
    fixture_store(fixture);
    return fixture;
}

static bool step(struct fixture *fixture, const struct far_side *side)
{
    int64_t wait_ns = 0;

    for (int count = 0; count < 16; count++) {
        assert_ok(weir_relay_step(side->relay, &wait_ns, &why));
        fixture_step(fixture);
    }
    return fixture_cursor(fixture, "relay", "alarms", 0).lag_messages == 0;
}

/* Forwards until nothing is left, or else for some hundred runs. Returns whether nothing is. */
static bool forward(struct fixture *fixture, struct far_side *side)
{
    bool is_done = false;

    side->isolation = (struct isolation){.check = check_nothing,
                                         .run = play_run,
                                         .context = side,
                                         .has_dead_letters = !side->lacks_dead_letters};
    assert_ok(weir_relay_open(
        fixture->bus, WORDS("alarms", "other"), 2,
        SIZED(weir_relay_options, .flags = WEIR_RELAY_THREADLESS, .sink = take, .context = side,
              .dead_letter_topic = side->lacks_dead_letters ? NULL : "dead",
              .batch_messages = side->batch_messages, .retry_min_ns = 1, .retry_max_ns = 1),
        &side->relay, &why));
    assert_eventually((is_done = step(fixture, side)) || side->runs > 500);
    assert_ok(weir_relay_close(side->relay, &why));
    isolation_free(&side->isolation);
    return is_done;
}

static void expect_refusals(void **state, const char *values, enum keys keys, const char *arrived,
                            const char *reasons)
{
    struct fixture *fixture = store_all(state, values, keys);
    struct far_side side = {0};

    assert_true(forward(fixture, &side));
    assert_string_equal(side.arrived, arrived);
    assert_string_equal(dead_letter_reasons(fixture), reasons);
}

static void bad_message_is_refused_and_its_neighbours_arrive_once(void **state)
{
    expect_refusals(state, "aAbBc!CdDeE", BY_CASE, "aAbBcCdDeE", REFUSAL);
    expect_refusals(state, "!abcd", BY_CASE, "abcd", REFUSAL);
    expect_refusals(state, "a!!!bcdefghijk", BY_CASE, "abcdefghijk", REFUSAL REFUSAL REFUSAL);
}

static void bad_message_without_a_key_is_overtaken(void **state)
{
    expect_refusals(state, "abc!defg", NO_KEY, "abcdefg", REFUSAL);
    expect_refusals(state, "!abcd", NO_KEY, "abcd", REFUSAL);
    expect_refusals(state, "!!!abcdefghij", NO_KEY, "abcdefghij", REFUSAL REFUSAL REFUSAL);
}

static void message_that_passed_last_is_the_probe_if_no_other_may(void **state)
{
    expect_refusals(state, "abc!def", ONE_KEY, "abccccdef", REFUSAL);
    expect_refusals(state, "abc!", BY_CASE, "abcccc", REFUSAL);
}

static void bad_message_is_found_in_batches_of_one(void **state)
{
    struct fixture *fixture = store_all(state, "a!b", ONE_KEY);
    struct far_side side = {.batch_messages = 1};

    assert_true(forward(fixture, &side));
    assert_string_equal(side.arrived, "aaaab");
    assert_string_equal(dead_letter_reasons(fixture), REFUSAL);
}

static void message_stays_while_nothing_can_pass_in_order(void **state)
{
    struct fixture *fixture = store_all(state, "!abc", ONE_KEY);
    struct far_side side = {0};

    assert_false(forward(fixture, &side));
    assert_string_equal(side.arrived, "");
    assert_string_equal(dead_letter_reasons(fixture), "");
}

/* Each may come again, but only straight after itself. */
static void expect_in_order(const char *arrived, char first, char last)
{
    char latest = (char)(first - 1);

    for (; *arrived != '\0'; arrived++) {
        if (*arrived >= first && *arrived <= last) {
            assert_in_range(*arrived, latest, latest + 1);
            latest = *arrived;
        }
    }
    assert_int_equal(latest, last);
}

static void outage_refuses_nothing_and_keeps_order_wherever_it_ends(void **state)
{
    for (unsigned round = 0; round < 96; round++) {
        struct fixture *fixture =
            store_all(state, round % 2 == 0 ? "aAbBcCdDeEfFgGhH" : "abcdefgh", BY_CASE);
        struct far_side side = {.batch_messages = 6,
                                .outage_start = round / 2 % 2,
                                .pattern = round / 4 % 2 == 0 ? "." : ".x",
                                .outage_end = 2 + round / 8};

        assert_true(forward(fixture, &side));
        assert_string_equal(dead_letter_reasons(fixture), "");
        expect_in_order(side.arrived, 'a', 'h');
        if (round % 2 == 0) {
            expect_in_order(side.arrived, 'A', 'H');
        }
    }
}

static void outage_that_times_out_keeps_the_order_without_keys(void **state)
{
    for (unsigned end = 1; end < 24; end++) {
        struct fixture *fixture = store_all(state, "abcdef", NO_KEY);
        struct far_side side = {.outage_end = end, .times_out = true};

        assert_true(forward(fixture, &side));
        assert_string_equal(side.arrived, "abcdef");
    }
}

static void far_side_that_fails_now_and_then_does_not_get_a_run_for_each_message(void **state)
{
    const char *const patterns[] = {"x.", "x..", "x.x..x..", "x..x.x..", "x..x..x.", ".x.x..x."};
    char values[201] = "";

    for (size_t index = 0; index < sizeof values - 1; index++) {
        values[index] = "aA1234"[index % 6];
    }
    for (size_t index = 0; index < COUNT_OF(patterns); index++) {
        struct fixture *fixture = store_all(state, values, BY_CASE);
        struct far_side side = {.outage_end = 2, .pattern = patterns[index]};

        assert_true(forward(fixture, &side));
        assert_string_equal(dead_letter_reasons(fixture), "");
        /* If the last message is a suspect, the one before it is its probe. */
        assert_in_range(strlen(side.arrived), strlen(values), strlen(values) + 3);
        assert_in_range(side.runs, 1, 40);
    }
}

static void endless_outage_refuses_nothing(void **state)
{
    struct fixture *fixture = store_all(state, "aAbBcC12", BY_CASE);
    struct far_side side = {.batch_messages = 4, .outage_start = 1, .outage_end = UINT32_MAX};

    assert_false(forward(fixture, &side));
    assert_string_equal(side.arrived, "aAbB");
    assert_string_equal(dead_letter_reasons(fixture), "");
}

static void another_topic_is_no_probe(void **state)
{
    struct fixture *fixture = store_all(state, "aA", BY_CASE);
    struct far_side side = {.missing_topic = "alarms"};

    assert_ok(weir_producer_send(fixture_producer(fixture, "other"), NULL, "x", 1, 0, &why));
    fixture_store(fixture);
    assert_false(forward(fixture, &side));
    assert_string_equal(side.arrived, "x");
    assert_string_equal(dead_letter_reasons(fixture), "");
}

static void halt_at_any_run_refuses_nothing(void **state)
{
    /* Twice whole, once alone, three probes with a try after each, and the last try. */
    const unsigned runs_to_refuse = 10;

    for (unsigned run = 1; run <= runs_to_refuse; run++) {
        struct fixture *fixture = store_all(state, "!abcd", BY_CASE);
        struct far_side side = {.halt_from = run};

        assert_false(forward(fixture, &side));
        assert_string_equal(dead_letter_reasons(fixture), run < runs_to_refuse ? "" : REFUSAL);
    }
}

static void without_dead_letters_only_the_bad_messages_key_waits(void **state)
{
    struct fixture *fixture = store_all(state, "a!b", ONE_KEY);
    struct far_side side = {.lacks_dead_letters = true};
    struct weir_producer *producer = fixture_producer(fixture, "alarms");

    assert_ok(weir_producer_send(producer, KEYED("upper"), "A", 1, 0, &why));
    assert_ok(weir_producer_send(producer, KEYED("upper"), "B", 1, 0, &why));
    fixture_store(fixture);
    assert_false(forward(fixture, &side));
    assert_string_equal(side.arrived, "aAB");
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(bad_message_is_refused_and_its_neighbours_arrive_once),
        FIXTURE_TEST(bad_message_without_a_key_is_overtaken),
        FIXTURE_TEST(message_that_passed_last_is_the_probe_if_no_other_may),
        FIXTURE_TEST(bad_message_is_found_in_batches_of_one),
        FIXTURE_TEST(message_stays_while_nothing_can_pass_in_order),
        FIXTURE_TEST(outage_refuses_nothing_and_keeps_order_wherever_it_ends),
        FIXTURE_TEST(outage_that_times_out_keeps_the_order_without_keys),
        FIXTURE_TEST(far_side_that_fails_now_and_then_does_not_get_a_run_for_each_message),
        FIXTURE_TEST(endless_outage_refuses_nothing),
        FIXTURE_TEST(another_topic_is_no_probe),
        FIXTURE_TEST(halt_at_any_run_refuses_nothing),
        FIXTURE_TEST(without_dead_letters_only_the_bad_messages_key_waits),
    };

    check_select(argc, argv);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
