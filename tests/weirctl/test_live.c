/*
 * weirctl in another process, while this one publishes at full speed into a small topic whose
 * segments are reused. A value is a function of its offset, so a torn or stale record shows.
 */
#include <inttypes.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "child.h"
#include "fixture.h"

#define MAX_VALUE_BYTES 320
#define LAP_MESSAGES 100000 /* many times what the topic, a pipe and a batch hold together */

struct flood {
    struct fixture *fixture;
    struct weir_producer *producer;
    pthread_t thread;
    uint64_t seed;
    _Atomic uint64_t sent;
    atomic_bool stopping;
    struct weir_error error;
};

static struct flood flood;

/* Sizes repeat, so that an old record often lies exactly where a new one is expected. */
static size_t make_value(uint64_t offset, char *value)
{
    const uint64_t mixed = (offset ^ flood.seed) * UINT64_C(0x9e3779b97f4a7c15);
    const size_t words = offset / 50000 % 2 == 0 ? 12 : 1 + (size_t)(mixed >> 32) % 20;
    for (size_t digit = 0; digit < 16; digit++) {
        value[digit] = (char)('a' + (mixed >> (4 * digit) & 15));
    }
    for (size_t word = 1; word < words; word++) {
        memcpy(value + 16 * word, value, 16);
    }
    return 16 * words;
}

static void *publish(void *unused)
{
    char value[MAX_VALUE_BYTES];
    for (uint64_t offset = 0; !atomic_load(&flood.stopping); offset++) {
        if (weir_producer_send(flood.producer, NULL, value, make_value(offset, value), PATIENCE_NS,
                               &flood.error) < 0) {
            break;
        }
        atomic_store_explicit(&flood.sent, offset + 1, memory_order_relaxed);
    }
    return unused;
}

static void let_flood_lap(void)
{
    const uint64_t before = atomic_load(&flood.sent);
    assert_eventually(atomic_load(&flood.sent) > before + LAP_MESSAGES);
}

static const char *start_flood(void **state)
{
    flood = (struct flood){.seed = dice_seed()};
    flood.fixture = fixture_start(state, 0,
                                  TOPIC(.when_full = WEIR_FULL_DROP_OLDEST, .max_bytes = 2 * MIB,
                                        .segment_bytes = 256 * KIB));
    flood.producer = fixture_producer(flood.fixture, "alarms");
    assert_int_equal(pthread_create(&flood.thread, NULL, publish, NULL), 0);
    let_flood_lap();
    return flood.fixture->store.text;
}

static int stop_flood(void **state)
{
    if (flood.producer != NULL) {
        atomic_store(&flood.stopping, true);
        (void)pthread_join(flood.thread, NULL);
        flood.producer = NULL;
    }
    if (flood.error.code < 0) {
        print_error("publishing failed: %s\n", flood.error.text);
    }
    return fixture_tear_down(state) != 0 ? -1 : flood.error.code;
}

struct tally {
    uint64_t next_offset;
    uint64_t messages;
    uint64_t gaps; /* after the first message */
};

static const char *after(const char *line, const char *label)
{
    const char *found = strstr(line, label);
    if (found == NULL) {
        fail_msg("expected %s in: %s", label, line);
        return "";
    }
    return found + strlen(label);
}

static void check_line(const char *line, struct tally *tally)
{
    if (strncmp(line, "{\"gap\"", 6) == 0) {
        assert_int_equal(strtoull(after(line, "\"from\":"), NULL, 10), tally->next_offset);
        assert_string_equal(after(line, "\"reason\":"), "\"evicted\"}}\n");
        tally->next_offset += strtoull(after(line, "\"count\":"), NULL, 10);
        tally->gaps += tally->messages > 0 ? 1 : 0;
        return;
    }
    char expected[MAX_VALUE_BYTES + 4];
    memcpy(expected + make_value(tally->next_offset, expected), "\"}\n", 4);
    assert_int_equal(strtoull(after(line, "\"offset\":"), NULL, 10), tally->next_offset);
    assert_string_equal(after(line, "\"value\":\""), expected);
    tally->next_offset++;
    tally->messages++;
}

/* Returns false at the end of the output. */
static bool check_next_line(const struct child *reader, struct tally *tally)
{
    char line[1024];
    if (fgets(line, sizeof line, reader->output) == NULL) {
        return false;
    }
    check_line(line, tally);
    return true;
}

static void follower_prints_no_torn_or_stale_record_and_reports_being_overtaken(void **state)
{
    const char *store = start_flood(state);
    struct child reader =
        child_start(CHILD_PIPED, WORDS("consume", store, "alarms", "--follow", "--json"));
    struct tally tally = {0};
    const int64_t end_ns = check_now_ns() + quick_or_long(500, 60000) * WEIR_MILLISECOND;
    while (tally.messages == 0 || check_now_ns() < end_ns) {
        assert_true(check_next_line(&reader, &tally));
    }
    /* However fast the reader is, it is overtaken while nobody takes its output. */
    let_flood_lap();
    const uint64_t gaps = tally.gaps;
    for (const uint64_t lapped = atomic_load(&flood.sent); tally.next_offset < lapped;) {
        assert_true(check_next_line(&reader, &tally));
    }
    assert_true(tally.gaps > gaps);
    assert_int_equal(kill(reader.id, SIGTERM), 0);
    while (check_next_line(&reader, &tally)) {
    }
    assert_int_equal(child_reap(&reader), 0);
    print_message("%" PRIu64 " offsets: %" PRIu64 " messages checked, the rest in %" PRIu64
                  " gaps\n",
                  tally.next_offset, tally.messages, tally.gaps + 1);
    child_free(&reader);
}

static void reader_without_follow_ends_although_the_log_grows(void **state)
{
    const char *store = start_flood(state);
    for (uint32_t round = quick_or_long(3, 100); round > 0; round--) {
        struct child reader = child_start(CHILD_PIPED, WORDS("consume", store, "alarms", "--json"));
        struct tally tally = {0};
        while (check_next_line(&reader, &tally)) {
        }
        assert_int_equal(child_reap(&reader), 0);
        assert_true(tally.next_offset > LAP_MESSAGES / 2);
        child_free(&reader);
    }
}

static void stat_top_and_verify_take_reuse_for_no_fault(void **state)
{
    const char *store = start_flood(state);
    for (uint32_t round = quick_or_long(5, 300); round > 0; round--) {
        child_expect(WORDS("stat", store, "--json"), "\"state\":\"ok\"");
        child_expect(WORDS("stat", store, "--prometheus"), "topic=\"alarms\"");
        child_expect(WORDS("top", store, "--frames", "2", "--interval", "10ms"), "alarms/0");
        child_expect(WORDS("verify", store), "ok: ");
    }
}

static void top_shows_a_topic_that_was_made_after_it_started(void **state)
{
    const char *store = start_flood(state);
    struct child top = child_start(CHILD_PIPED, WORDS("top", store, "--interval", "50ms"));
    child_await(&top, "alarms/0");
    fixture_topic(flood.fixture, "later", NULL);
    child_await(&top, "later/0");
    assert_int_equal(kill(top.id, SIGTERM), 0);
    assert_int_equal(child_finish(&top), 0);
    child_free(&top);
}

#define FLOOD_TEST(test) cmocka_unit_test_setup_teardown(test, fixture_set_up, stop_flood)

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        FLOOD_TEST(follower_prints_no_torn_or_stale_record_and_reports_being_overtaken),
        FLOOD_TEST(reader_without_follow_ends_although_the_log_grows),
        FLOOD_TEST(stat_top_and_verify_take_reuse_for_no_fault),
        FLOOD_TEST(top_shows_a_topic_that_was_made_after_it_started),
    };
    check_select(argc, argv);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
