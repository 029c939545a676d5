/*
 * uplink through kcat to the mock cluster of three brokers that kcat hosts on the loopback address.
 * The mock speaks Kafka's protocol, and is not Apache Kafka.
 */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "payloads.h"
#include "process.h"

#define PARTITIONS 4 /* of every topic that the mock makes */
#define MOCK_ANNOUNCEMENT "replaced with "
#define RECIPE_START "uplink store alarms --group kafka"
#define RECIPE_MESSAGES 100

/* Runs the command in its arguments, and spoils three runs in eight. $0 is a file to count in. */
static const char unreliable[] = "echo >>\"$0\"\n"
                                 "case $(($(wc -l <\"$0\") % 8)) in\n"
                                 "2) exit 1 ;;\n"
                                 "4) head -n 100 | \"$@\"; kill -KILL $$ ;;\n"
                                 "7) \"$@\"; exit 1 ;;\n"
                                 "*) exec \"$@\" ;;\n"
                                 "esac\n";

/* Stands in for kcat in PATH. While the file "silent" exists, each kcat soon gets SIGTERM. */
static const char terminator[] = "#!/bin/sh\n"
                                 "[ -e silent ] || exec \"$KCAT\" \"$@\"\n"
                                 "timeout --foreground --preserve-status -k 2 1 \"$KCAT\" \"$@\"\n"
                                 "status=$?\n"
                                 "echo \"exit $status\" >>terminated\n"
                                 "exit $status\n";

static struct path kcat;

static pid_t start_mock(const struct fixture *fixture, char brokers[128])
{
    const struct path log = scratch_join(fixture->root.text, "mock.log");
    const char *found = NULL;

    /* The user's own settings for kcat may name a real cluster. */
    assert_int_equal(setenv("HOME", fixture->root.text, 1), 0);
    assert_int_equal(unsetenv("KCAT_CONFIG") | unsetenv("KAFKACAT_CONFIG"), 0);
    const pid_t mock = process_start(
        WORDS(kcat.text, "-P", "-b", "", "-t", "unused", "-X", "test.mock.num.brokers=3"),
        log.text);
    assert_eventually((found = strstr(scratch_text(log.text), MOCK_ANNOUNCEMENT)) != NULL &&
                      strchr(found, '\n') != NULL);
    assert_int_equal(sscanf(found, MOCK_ANNOUNCEMENT "%127s", brokers), 1);
    return mock;
}

static void forward(const struct fixture *fixture, const char *brokers)
{
    const struct path log = scratch_join(fixture->root.text, "uplink.log");
    const struct path counter = scratch_join(fixture->root.text, "runs");
    const pid_t uplink = process_start(
        WORDS(UPLINK, fixture->store.text, "alarms", "--dead-letter", "dead", "--retry-max", "50ms",
              "-K", "\\t", "--with-id", "--", "sh", "-c", unreliable, counter.text, kcat.text, "-P",
              "-b", brokers, "-t", "{topic}", "-K", "\\t", "-X", "partitioner=murmur2_random", "-X",
              "enable.idempotence=true"),
        log.text);
    int status = PROCESS_RUNNING;

    /* Patience for each run of the command, however many there are. */
    while (status == PROCESS_RUNNING) {
        const size_t runs = strlen(scratch_text(counter.text));

        assert_eventually((status = process_status(uplink)) != PROCESS_RUNNING ||
                          strlen(scratch_text(counter.text)) > runs);
    }
    print_message("%s", scratch_text(log.text));
    assert_int_equal(status, 0);
}

static struct nats_text next_field(const char **rest)
{
    const struct nats_text field = {*rest, strcspn(*rest, " \n")};

    assert_int_not_equal(field.bytes[field.size], '\0');
    *rest += field.size + 1;
    return field;
}

/* A line for each: its partition, key and value. */
static const char *read_records(const struct fixture *fixture, const char *brokers)
{
    const struct path log = scratch_join(fixture->root.text, "records");
    const pid_t reader = process_start(
        WORDS(kcat.text, "-C", "-b", brokers, "-t", "alarms", "-e", "-q", "-f", "%p %k %s\\n"),
        log.text);

    assert_int_equal(process_finish(reader), 0);
    return scratch_text(log.text);
}

static void read_back(const struct fixture *fixture, const char *brokers, struct payloads *payloads)
{
    for (const char *rest = read_records(fixture, brokers); *rest != '\0';) {
        const struct nats_text partition = next_field(&rest);
        const struct nats_text key = next_field(&rest);
        const struct nats_text id = next_field(&rest);

        assert_int_equal(strtoul(partition.bytes, NULL, 10),
                         weir_partition_of_key(key.bytes, key.size, PARTITIONS));
        payloads_receive(payloads, key, id, next_field(&rest));
    }
}

static void all_reach_their_keys_partitions_although_the_command_fails(void **state)
{
    struct fixture *fixture = fixture_start(state, 0, TOPIC(.partitions = PARTITIONS));
    struct payloads *payloads = payloads_store(fixture, quick_or_long(4000, 20000), 40);
    char brokers[128];

    fixture_topic(fixture, "dead", NULL);
    store_text(fixture, "sensor-1", "two\nlines");
    fixture_close(fixture);
    start_mock(fixture, brokers);
    forward(fixture, brokers);
    read_back(fixture, brokers, payloads);
    assert_true(payloads->duplicates > 0);
    payloads_finish(payloads);
    fixture_open(fixture);
    assert_string_equal(dead_letter_reasons(fixture), "the message contains the delimiter\n");
}

/* ---- The recipe in the documentation --------------------------------------------------------- */

static void store_readings(struct fixture *fixture, int first, int end)
{
    for (int number = first; number < end; number++) {
        char key[24];
        char value[24];

        snprintf(key, sizeof key, "pump-%d", number % 10);
        snprintf(value, sizeof value, "reading-%d", number);
        store_text(fixture, key, value);
    }
}

/* Returns how many records there are, with duplicates. */
static size_t expect_readings(const struct fixture *fixture, const char *brokers)
{
    const char *records = read_records(fixture, brokers);
    size_t count = 0;

    for (int number = 0; number < RECIPE_MESSAGES; number++) {
        char record[48];

        snprintf(record, sizeof record, " pump-%d reading-%d\n", number % 10, number);
        assert_contains(records, record);
    }
    for (; *records != '\0'; records++) {
        count += *records == '\n';
    }
    return count;
}

static pid_t start_recipe(const struct fixture *fixture, const char *brokers)
{
    const struct path stand_in = scratch_join(fixture->root.text, "kcat");
    const struct path log = scratch_join(fixture->root.text, "uplink.log");
    const char *recipe = strstr(scratch_text(UPLINK_PAGE), RECIPE_START);
    char script[1024];
    int length = 0;

    assert_non_null(recipe);
    while (recipe[length] != '\0' && (recipe[length] != '\n' || recipe[length - 1] == '\\')) {
        length++;
    }
    snprintf(
        script, sizeof script,
        "cd \"$0\" && export PATH=\"$0:${1%%/*}:$PATH\" KCAT=\"$2\" && brokers=$3 && exec %.*s",
        length, recipe);
    scratch_write(stand_in.text, terminator, strlen(terminator));
    assert_int_equal(chmod(stand_in.text, 0700), 0);
    return process_start(
        WORDS("/bin/sh", "-c", script, fixture->root.text, UPLINK, kcat.text, brokers), log.text);
}

static void recipe_loses_nothing_when_kcat_is_terminated_before_a_silent_broker(void **state)
{
    struct fixture *fixture = fixture_start(state, 0, NULL);
    const struct path silent = scratch_join(fixture->root.text, "silent");
    const struct path terminated = scratch_join(fixture->root.text, "terminated");
    char brokers[128];

    fixture_topic(fixture, "dead", NULL);
    store_readings(fixture, 0, RECIPE_MESSAGES);
    fixture_close(fixture);
    const pid_t mock = start_mock(fixture, brokers);

    assert_int_equal(kill(mock, SIGSTOP), 0);
    assert_int_equal(process_wait(mock), SIGSTOP);
    scratch_write(silent.text, "", 0);
    const pid_t uplink = start_recipe(fixture, brokers);

    assert_eventually(strstr(scratch_text(terminated.text), "exit 0") != NULL);
    scratch_remove(silent.text);
    assert_int_equal(kill(mock, SIGCONT), 0);
    assert_int_equal(process_finish(uplink), 0);
    expect_readings(fixture, brokers);
    fixture_open(fixture);
    assert_string_equal(dead_letter_reasons(fixture), "");
}

static struct fixture *store_readings_around_a_giant(void **state)
{
    struct fixture *fixture = fixture_start(state, 0, NULL);
    char *giant = memset(check_allocate(1000002, 1), 'x', 1000001);

    fixture_topic(fixture, "dead", NULL);
    store_readings(fixture, 0, RECIPE_MESSAGES / 2);
    store_text(fixture, "pump-1", giant);
    store_readings(fixture, RECIPE_MESSAGES / 2, RECIPE_MESSAGES);
    fixture_close(fixture);
    free(giant);
    return fixture;
}

static void recipe_moves_past_a_message_that_is_too_large(void **state)
{
    struct fixture *fixture = store_readings_around_a_giant(state);
    char brokers[128];

    start_mock(fixture, brokers);
    assert_int_equal(process_finish(start_recipe(fixture, brokers)), 0);
    assert_int_equal(expect_readings(fixture, brokers), RECIPE_MESSAGES);
    fixture_open(fixture);
    assert_string_equal(dead_letter_reasons(fixture),
                        "the message is too large: 1000007 bytes, and the limit is 990000\n");
}

static void message_that_is_too_large_for_kcat_is_found_without_a_limit(void **state)
{
    struct fixture *fixture = store_readings_around_a_giant(state);
    const struct path log = scratch_join(fixture->root.text, "uplink.log");
    char brokers[128];

    start_mock(fixture, brokers);
    const pid_t uplink = process_start(WORDS(UPLINK, fixture->store.text, "alarms", "--dead-letter",
                                             "dead", "-K", "\\t", "--", kcat.text, "-P", "-b",
                                             brokers, "-t", "alarms", "-K", "\\t"),
                                       log.text);

    assert_int_equal(process_finish(uplink), 0);
    expect_readings(fixture, brokers);
    fixture_open(fixture);
    assert_contains(dead_letter_reasons(fixture), "keeps failing while others pass");
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        PROCESS_TEST(all_reach_their_keys_partitions_although_the_command_fails),
        PROCESS_TEST(recipe_loses_nothing_when_kcat_is_terminated_before_a_silent_broker),
        PROCESS_TEST(recipe_moves_past_a_message_that_is_too_large),
        PROCESS_TEST(message_that_is_too_large_for_kcat_is_found_without_a_limit),
    };

    kcat = process_need("kcat");
    check_select(argc, argv);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
