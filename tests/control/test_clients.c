/* Clients that hang, flood, die halfway or talk nonsense. */
#include <sys/socket.h>

#include "caller.h"
#include "seam.h"
#include "traffic.h"

#define STEPPED (WEIR_OPEN_CONTROL | WEIR_OPEN_THREADLESS)
#define BAD_CLIENTS 20

static int ask_status(struct caller *caller)
{
    return caller_ask(caller, WIRE_HEAD(WEIR_CALL_BUS_STATUS, 0), NULL, NULL);
}

static void assert_turned_away(struct fixture *fixture, const void *bytes, size_t size, int code,
                               const char *words)
{
    struct caller *caller = caller_open(fixture);
    caller_write(caller, bytes, size);
    assert_refused(caller_hear(caller), code, words);
    assert_int_equal(caller_hear(caller), HUNG_UP);
    caller_close(caller);
}

static void size_past_the_limit_is_refused_from_its_first_eight_bytes(void **state)
{
    struct fixture *fixture = fixture_start(state, STEPPED, NULL);
    struct weir_request_head head = WIRE_HEAD(WEIR_CALL_TOPIC_GET, 0);
    const uint64_t allocated = seam_count(SEAM_ALLOCATED_BYTES);
    head.size = WEIR_MOST_REQUEST_BYTES + 1;
    assert_turned_away(fixture, &head, 8, WEIR_E_LIMIT, "the limit is 8192");
    head.size = UINT32_MAX;
    assert_turned_away(fixture, &head, 8, WEIR_E_LIMIT, "4294967295 bytes");
    assert_in_range(seam_count(SEAM_ALLOCATED_BYTES) - allocated, 0, 8 * KIB);
}

static void nonsense_gets_an_answer_that_names_it(void **state)
{
    struct fixture *fixture = fixture_start(state, STEPPED, NULL);
    struct caller *caller = caller_open(fixture);
    assert_turned_away(fixture, "GET / HTTP/1.1\r\n", 16, WEIR_E_VERSION, "version 1");
    assert_refused(caller_ask(caller, WIRE_HEAD(999, 0), NULL, NULL), WEIR_E_VERSION,
                   "no call 999");
    assert_refused(caller_ask(caller, WIRE_HEAD(WEIR_CALL_CONSUMER_POLL, 1), NULL, NULL),
                   WEIR_E_INVALID, "has not opened");
    assert_refused(caller_ask(caller, WIRE_HEAD(WEIR_CALL_TOPIC_SET, 0), "alarms", "options"),
                   WEIR_E_INVALID, "size");
    assert_ok(ask_status(caller));
    caller->request.fields[0] = 9;
    assert_turned_away(fixture, &caller->request, wire_size(&caller->request), WEIR_E_INVALID,
                       "field 0");
    caller_close(caller);
}

static void add_some_field(struct wire_request *request, struct dice *dice)
{
    static const char *const names[] = {"alarms", "alarms", "alarms", "g",
                                        "other",  "",       NULL,     "a/b"};
    uint32_t words[32] = {(1 + dice_below(dice, 32)) * 4}; /* never 47, which is a slash */
    for (size_t at = 1; at < COUNT_OF(words); at++) {
        words[at] =
            dice_one_in(dice, 4) ? (uint32_t)(dice_roll(dice) >> dice_below(dice, 64)) % 5000 : 0;
    }
    if (dice_one_in(dice, 3)) {
        wire_add(request, words, dice_one_in(dice, 2) ? words[0] : WEIR_WIRE_FIELDS_BYTES);
    } else {
        wire_add_text(request, names[dice_below(dice, COUNT_OF(names))]);
    }
}

/* No field starts with a slash, so nothing is written outside the store. */
static void any_call_with_any_arguments_gets_a_reply(void **state)
{
    ((struct fixture *)*state)->options.budget_bytes = 64 * MIB;
    struct fixture *fixture = fixture_start(state, STEPPED, NULL);
    struct dice dice = dice_stream(0);
    struct caller *callers[] = {caller_open(fixture), caller_open(fixture), caller_open(fixture)};
    uint32_t successes = 0;
    for (uint32_t round = 0; round < quick_or_long(20000, 1000000); round++) {
        struct caller *caller = callers[dice_below(&dice, COUNT_OF(callers))];
        caller->request.head = WIRE_HEAD((uint16_t)dice_below(&dice, WEIR_CALL_END + 1), 0);
        for (uint32_t at = 0; at < WEIR_REQUEST_NUMBERS; at++) {
            const uint64_t numbers[] = {0,          0,          1,         2,
                                        UINT32_MAX, UINT64_MAX, INT64_MAX, dice_roll(&dice)};
            caller->request.head.numbers[at] = numbers[dice_below(&dice, COUNT_OF(numbers))];
        }
        for (uint32_t left = dice_below(&dice, 6); left > 0; left--) {
            add_some_field(&caller->request, &dice);
        }
        const int result = caller_call(caller);
        assert_int_not_equal(result, HUNG_UP);
        successes += result >= 0;
        fixture_topic(fixture, "alarms", TOPIC(.flags = WEIR_TOPIC_IF_MISSING));
    }
    assert_true(successes > 4000);
    assert_ok(weir_bus_verify(fixture->bus, NULL, NULL, &why));
    for (size_t at = 0; at < COUNT_OF(callers); at++) {
        caller_close(callers[at]);
    }
}

static void misbehave(struct caller *caller, uint32_t habit)
{
    caller->request.head = WIRE_HEAD(WEIR_CALL_BUS_METRICS, 0);
    wire_add_text(&caller->request, "padding");
    if (habit == 0) {
        caller_write(caller, &caller->request, wire_size(&caller->request) - 3);
    } else if (habit == 1) {
        while (send(caller->fd, &caller->request, wire_size(&caller->request), MSG_NOSIGNAL) > 0) {
            fixture_step(caller->fixture);
        }
    } else if (habit == 2) {
        assert_ok(caller_ask(caller, WIRE_HEAD(WEIR_CALL_CONSUMER_OPEN, 0), "alarms", "g"));
        caller->request.head = WIRE_HEAD(WEIR_CALL_CONSUMER_POLL, WEIR_MOST_POLLED);
        caller_write(caller, &caller->request, wire_size(&caller->request));
    } else if (habit == 3) {
        assert_ok(caller_ask(caller, WIRE_HEAD(WEIR_CALL_PRODUCER_OPEN, 4 * KIB), "alarms", NULL));
    }
}

static void memory_and_descriptors_level_off_and_others_are_served(void **state)
{
    struct fixture *fixture = fixture_start(state, STEPPED, NULL);
    struct caller *good = caller_open(fixture);
    uint64_t held[2][2] = {{0}};
    traffic_publish(fixture_producer(fixture, "alarms"), NULL, 0, 1000);
    for (uint32_t round = 0; round < 5; round++) {
        struct caller *callers[BAD_CLIENTS];
        for (uint32_t at = 0; at < BAD_CLIENTS; at++) {
            misbehave(callers[at] = caller_open(fixture), at % 5);
        }
        assert_ok(ask_status(good));
        for (uint32_t at = 0; at < BAD_CLIENTS; at++) {
            caller_close(callers[at]);
        }
        assert_ok(caller_ask(good, WIRE_HEAD(WEIR_CALL_BUS_FLUSH, 0), NULL, NULL));
        fixture_step(fixture);
        held[round > 0][0] = seam_count(SEAM_LIVE_ALLOCATIONS);
        held[round > 0][1] = seam_count(SEAM_LIVE_DESCRIPTORS);
    }
    assert_memory_equal(held[0], held[1], sizeof held[0]);
    caller_close(good);
}

static void silent_clients_make_way_but_members_do_not(void **state)
{
    struct fixture *fixture = fixture_start(state, STEPPED, NULL);
    struct caller *callers[WEIR_MOST_CONNECTIONS + 1];
    for (uint32_t at = 0; at <= WEIR_MOST_CONNECTIONS; at++) {
        assert_ok(ask_status(callers[at] = caller_open(fixture)));
    }
    assert_int_equal(ask_status(callers[0]), HUNG_UP);
    for (uint32_t at = 1; at <= WEIR_MOST_CONNECTIONS; at++) {
        assert_ok(caller_ask(callers[at], WIRE_HEAD(WEIR_CALL_CONSUMER_OPEN, 0), "alarms", "g"));
    }
    assert_turned_away(fixture, "", 0, WEIR_E_BUSY, "64 clients");
    for (uint32_t at = 0; at <= WEIR_MOST_CONNECTIONS; at++) {
        caller_close(callers[at]);
    }
}

/* Returns a member whose poll has a reply under way that is larger than the socket takes. */
static struct caller *ask_for_much(struct fixture *fixture)
{
    struct weir_producer *producer = NULL;
    assert_ok(weir_producer_open(fixture->bus, "alarms", PRODUCER(.ring_bytes = 8 * MIB), &producer,
                                 &why));
    assert_ok(traffic_send(producer, NULL, 0, 3 * MIB, PATIENCE_NS));
    assert_ok(weir_bus_flush(fixture->bus, WEIR_LEVEL_DURABLE, PATIENCE_NS, &why));
    struct caller *member = caller_join(fixture);
    member->request.head = WIRE_HEAD(WEIR_CALL_CONSUMER_POLL, 100);
    caller_write(member, &member->request, wire_size(&member->request));
    assert_in_range(fixture_step(fixture), 1, 10 * WEIR_SECOND);
    return member;
}

static void client_is_not_cut_off_for_the_owners_delay(void **state)
{
    struct caller *member = ask_for_much(fixture_start(state, STEPPED, NULL));
    seam_pass(11 * WEIR_SECOND);
    assert_int_equal(caller_hear(member), 1);
    caller_close(member);
}

static void client_that_leaves_its_messages_unread_is_cut_off(void **state)
{
    struct fixture *fixture = fixture_start(state, STEPPED, NULL);
    struct caller *member = ask_for_much(fixture);
    seam_pass(11 * WEIR_SECOND);
    fixture_step(fixture);
    assert_int_equal(fixture_cursor(fixture, "g", "alarms", 0).members, 0);
    assert_int_equal(caller_hear(member), HUNG_UP);
    caller_close(member);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        SEAM_TEST(size_past_the_limit_is_refused_from_its_first_eight_bytes),
        SEAM_TEST(nonsense_gets_an_answer_that_names_it),
        SEAM_TEST(any_call_with_any_arguments_gets_a_reply),
        SEAM_TEST(memory_and_descriptors_level_off_and_others_are_served),
        SEAM_TEST(silent_clients_make_way_but_members_do_not),
        SEAM_TEST(client_is_not_cut_off_for_the_owners_delay),
        SEAM_TEST(client_that_leaves_its_messages_unread_is_cut_off),
    };
    check_select(argc, argv);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
