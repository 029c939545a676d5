/*
 * The program uplink, as a user runs it.
 */
#include <signal.h>

#include "cargo.h"
#include "process.h"

static struct path log_of(const struct fixture *fixture)
{
    return scratch_join(fixture->root.text, "log");
}

static void expect_run(const struct fixture *fixture, const char *const *words, int status,
                       const char *output)
{
    const struct path log = log_of(fixture);

    scratch_remove(log.text);
    const int seen = process_wait(process_start(words, log.text));

    assert_contains(text_of(log.text), output);
    assert_int_equal(seen, status);
}

static struct fixture *make_store(void **state)
{
    struct fixture *fixture = fixture_start(state, 0, NULL);

    store_text(fixture, "pump", "hot");
    store_text(fixture, "fan", "stuck");
    fixture_close(fixture);
    return fixture;
}

static void backlog_is_forwarded_once_for_each_group(void **state)
{
    const struct fixture *fixture = make_store(state);
    const char *store = fixture->store.text;

    expect_run(fixture, WORDS(UPLINK, store, "alarms", "-K", "\\t", "-D=\\x3b", "--", "cat"), 0,
               "pump\thot;fan\tstuck;uplink: 2 forwarded");
    expect_run(fixture, WORDS(UPLINK, store, "alarms", "--", "cat"), 0, "uplink: 0 forwarded");
    expect_run(fixture, WORDS(UPLINK, store, "alarms", "--group", "other", "--", "cat"), 0,
               "hot\nstuck\n");
}

static void giving_up_says_what_is_left(void **state)
{
    const struct fixture *fixture = make_store(state);

    expect_run(fixture,
               WORDS(UPLINK, fixture->store.text, "alarms", "--give-up", "100ms", "--", "false"), 1,
               "2 left");
}

static void signal_ends_it_although_the_program_hangs(void **state)
{
    const struct fixture *fixture = make_store(state);
    const struct path log = log_of(fixture);
    const pid_t uplink =
        process_start(WORDS(UPLINK, fixture->store.text, "alarms", "--grace", "10ms", "--timeout",
                            "1h", "--", "sh", "-c", "echo running; exec sleep 600"),
                      log.text);

    assert_eventually(strstr(text_of(log.text), "running") != NULL);
    kill(uplink, SIGTERM);
    assert_int_equal(process_wait(uplink), 1);
    assert_contains(text_of(log.text), "2 left");
}

static void mistakes_are_named(void **state)
{
    const struct fixture *fixture = make_store(state);
    const struct path absent = scratch_join(fixture->root.text, "absent");
    const char *store = fixture->store.text;

    expect_run(fixture, WORDS(UPLINK, "--help"), 0, "Usage:");
    expect_run(fixture, WORDS(UPLINK, store), 2, "topic");
    expect_run(fixture, WORDS(UPLINK, store, "alarms"), 2, "name one sink");
    expect_run(fixture, WORDS(UPLINK, store, "alarms", "--"), 2, "needs a program");
    expect_run(fixture, WORDS(UPLINK, store, "alarms", "--rate"), 2, "--rate needs a value");
    expect_run(fixture, WORDS(UPLINK, store, "alarms", "--timeout", "5"), 2, "a time such as");
    expect_run(fixture, WORDS(UPLINK, store, "alarms", "-D", "\\"), 2, "-D takes");
    expect_run(fixture, WORDS(UPLINK, store, "alarms", "--fast"), 2, "no option --fast");
    expect_run(fixture, WORDS(UPLINK, store, "alarms", "--nats", ""), 2, "needs --subject");
    expect_run(fixture, WORDS(UPLINK, store, "alarms", "--nats", "", "--subject", "s"), 2,
               "HOST:PORT");
    expect_run(fixture, WORDS(UPLINK, store, "alarm", "--", "cat"), 1, "alarm");
    expect_run(fixture, WORDS(UPLINK, absent.text, "alarms", "--", "cat"), 1, "absent");
    expect_run(fixture, WORDS(UPLINK, "--\033a\302\233b\233\303\251"), 2, "--?a??b?\303\251\n");
    assert_false(scratch_exists(absent.text));
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        PROCESS_TEST(backlog_is_forwarded_once_for_each_group),
        PROCESS_TEST(giving_up_says_what_is_left),
        PROCESS_TEST(signal_ends_it_although_the_program_hangs),
        PROCESS_TEST(mistakes_are_named),
    };

    check_select(argc, argv);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
