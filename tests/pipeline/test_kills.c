/* Kills the program that PIPELINE names while it works, and then counts the rows of its sink. */
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "fixture.h"
#include "process.h"

/* A run that is to be killed has no end, so that no kill comes too late. */
#define ENDLESS "1000000000000"
/* More than can be under way, so that the last run covers all that the others sent. */
#define LAST_ALARMS 1000
#define CHANNELS 3
/*
 * Lives this short may all end before the stage's commit counts. Its outputs since then must stay
 * within the 65,536 ids that a partition remembers, so after this many alarms one run may finish.
 */
#define MOST_UNSETTLED 20000

struct tally {
    uint64_t missing;
    uint64_t repeated;
};

static struct path file_of(const struct fixture *fixture, const char *name)
{
    return scratch_join(fixture->root.text, name);
}

static pid_t start(const struct fixture *fixture, const char *alarms)
{
    const char *program = getenv("PIPELINE");
    assert_non_null(program);
    return process_start(WORDS(program, fixture->root.text, alarms), file_of(fixture, "log").text);
}

static void expect_status(const struct fixture *fixture, int status, int expected)
{
    if (status != expected) {
        fail_msg("status %d: %s", status, scratch_text(file_of(fixture, "log").text));
    }
}

static uint64_t acknowledged(const struct fixture *fixture)
{
    return strtoull(scratch_text(file_of(fixture, "acknowledged").text), NULL, 10);
}

static off_t table_bytes(const struct fixture *fixture)
{
    struct stat status;
    return stat(file_of(fixture, "rows").text, &status) == 0 ? status.st_size : 0;
}

static void kill_within(const struct fixture *fixture, pid_t process, struct dice *dice)
{
    check_sleep(dice_below(dice, 20 * WEIR_MILLISECOND));
    assert_int_equal(kill(process, SIGKILL), 0);
    expect_status(fixture, process_finish(process), 128 + SIGKILL);
}

/* The dice start once both ends have moved. Some further kills fall into the recovery. */
static void kill_at_work(const struct fixture *fixture, struct dice *dice)
{
    const uint64_t alarms = acknowledged(fixture);
    const off_t bytes = table_bytes(fixture);
    const pid_t process = start(fixture, ENDLESS);
    const int64_t deadline_ns = check_now_ns() + PATIENCE_NS;
    while (acknowledged(fixture) <= alarms || table_bytes(fixture) <= bytes) {
        expect_status(fixture, process_status(process), PROCESS_RUNNING);
        check_wait(deadline_ns, "the pipeline works", __FILE__, __LINE__);
    }
    kill_within(fixture, process, dice);
    if (dice_one_in(dice, 4)) {
        kill_within(fixture, start(fixture, ENDLESS), dice);
    }
}

/* Numbers a row's result, from its last two words. */
static uint64_t result_in(const char *row)
{
    static const char *const endings[CHANNELS] = {" log\n", " pager\n", " screen\n"};
    char *rest = NULL;
    (void)strtoull(row, &rest, 10);
    (void)strtoull(rest, &rest, 10);
    const uint64_t alarm = strtoull(rest, &rest, 10);
    for (size_t channel = 0; channel < CHANNELS; channel++) {
        if (strcmp(rest, endings[channel]) == 0) {
            return alarm * CHANNELS + channel;
        }
    }
    return UINT64_MAX;
}

static struct tally count_rows(const struct fixture *fixture, uint64_t alarms)
{
    struct tally tally = {.missing = alarms * CHANNELS};
    bool *seen = check_allocate((size_t)alarms * CHANNELS, sizeof *seen);
    FILE *table = fopen(file_of(fixture, "rows").text, "re");
    assert_non_null(table);
    for (char row[128]; fgets(row, sizeof row, table) != NULL;) {
        const uint64_t result = result_in(row);
        assert_in_range(result, 0, alarms * CHANNELS - 1);
        tally.repeated += seen[result] ? 1 : 0;
        tally.missing -= seen[result] ? 0 : 1;
        seen[result] = true;
    }
    assert_int_equal(fclose(table), 0);
    free(seen);
    return tally;
}

/* Returns how many alarms there are then. */
static uint64_t run_to_end(const struct fixture *fixture)
{
    const uint64_t alarms = acknowledged(fixture) + LAST_ALARMS;
    char text[24];
    (void)snprintf(text, sizeof text, "%" PRIu64, alarms);
    const pid_t process = start(fixture, text);
    int status = PROCESS_RUNNING;
    assert_eventually((status = process_status(process)) != PROCESS_RUNNING);
    expect_status(fixture, status, 0);
    return alarms;
}

static struct tally kill_and_finish(const struct fixture *fixture, uint32_t kills)
{
    struct dice dice = dice_stream(0);
    uint64_t settled = 0;
    for (uint32_t round = 0; round < kills; round++) {
        if (acknowledged(fixture) - settled > MOST_UNSETTLED) {
            settled = run_to_end(fixture);
        }
        kill_at_work(fixture, &dice);
    }
    const uint64_t alarms = run_to_end(fixture);
    const struct tally tally = count_rows(fixture, alarms);
    print_message("%" PRIu64 " alarms: %" PRIu64 " rows missing, %" PRIu64 " repeated\n", alarms,
                  tally.missing, tally.repeated);
    return tally;
}

static void each_result_is_there_once_after_a_hundred_kills(void **state)
{
    struct fixture *fixture = *state;
    const struct tally tally = kill_and_finish(fixture, quick_or_long(100, 500));
    assert_int_equal(tally.missing, 0);
    assert_int_equal(tally.repeated, 0);
    /* The kills did make both the source and the stage repeat themselves. */
    fixture_open(fixture);
    assert_true(fixture_topic_info(fixture, "alarms").duplicates > 0);
    /* A sanitizer can slow the stage so much that each kill comes before its first output. */
    assert_true(PROCESS_IS_SANITIZED || fixture_topic_info(fixture, "notices").duplicates > 0);
}

/* The program leaves topics that exist as they are. */
static void results_repeat_if_the_topics_remember_no_ids(void **state)
{
    struct fixture *fixture = fixture_start(state, 0, TOPIC(.partitions = 4));
    fixture_topic(fixture, "notices", TOPIC(.partitions = 4));
    fixture_close(fixture);
    const struct tally tally = kill_and_finish(fixture, 25);
    assert_int_equal(tally.missing, 0);
    assert_true(tally.repeated > 0);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        PROCESS_TEST(each_result_is_there_once_after_a_hundred_kills),
        PROCESS_TEST(results_repeat_if_the_topics_remember_no_ids),
    };
    check_select(argc, argv);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
