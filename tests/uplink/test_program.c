/*
 * The program uplink, as a user runs it.
 */
#include <signal.h>

#include "payloads.h"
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
    const int seen = process_finish(process_start(words, log.text));

    assert_contains(scratch_text(log.text), output);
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

    assert_eventually(strstr(scratch_text(log.text), "running") != NULL);
    kill(uplink, SIGTERM);
    assert_int_equal(process_finish(uplink), 1);
    assert_contains(scratch_text(log.text), "2 left");
}

/* As when a service manager signals both, and the program takes that for the end of its work. */
static void batch_that_a_stop_interrupts_is_sent_again_unless_it_is_confirmed(void **state)
{
    const struct fixture *fixture = make_store(state);
    const char *store = fixture->store.text;
    const char *script = "kill -TERM $PPID; sed 's/^/sent /'";

    expect_run(fixture, WORDS(UPLINK, store, "alarms", "--grace", "1h", "--", "sh", "-c", script),
               1, "2 left");
    expect_run(fixture,
               WORDS(UPLINK, store, "alarms", "--grace", "1h", "--confirm", "sent", "--", "sh",
                     "-c", script),
               0, "sent hot\nsent stuck\nuplink: 2 forwarded");
}

static void output_is_passed_on_but_for_confirmations_among_the_errors(void **state)
{
    const struct fixture *fixture = make_store(state);

    expect_run(fixture,
               WORDS(UPLINK, fixture->store.text, "alarms", "--confirm", "sent", "--", "sh", "-c",
                     "{ echo before; sed 's/^/sent /'; echo after; } >&2"),
               0, "before\nafter\nuplink: 2 forwarded");
}

static void output_that_cannot_be_passed_on_commits_nothing(void **state)
{
    const struct fixture *fixture = make_store(state);
    const struct path log = log_of(fixture);
    const pid_t uplink =
        process_start(WORDS("/bin/sh", "-c", "exec \"$@\" >&-", "sh", UPLINK, fixture->store.text,
                            "alarms", "--confirm", "t", "--", "cat"),
                      log.text);

    assert_eventually(strstr(scratch_text(log.text), "cannot pass on the output of cat") != NULL);
    process_end(uplink, SIGTERM);
    assert_contains(scratch_text(log.text), "2 left");
}

static void message_over_the_limit_is_dead_lettered_unsent(void **state)
{
    struct fixture *fixture = fixture_start(state, 0, NULL);

    fixture_topic(fixture, "dead", NULL);
    store_text(fixture, "fan", "stuck");
    store_text(fixture, "pump", "hot");
    fixture_close(fixture);
    expect_run(fixture,
               WORDS(UPLINK, fixture->store.text, "alarms", "--dead-letter", "dead",
                     "--max-message-bytes", "7", "--", "cat"),
               0, "hot\nuplink: 1 forwarded, 0 retries, 1 dead-lettered");
}

/* Nothing is run, since the store is absent. */
static void escape_that_kcat_reads_differently_gets_a_warning(void **state)
{
    const struct fixture *fixture = *state;
    const char *const delimiters[] = {"\\r\\n", "\\\\", "\\x1eab", "\\x0d\\x0a", "\\t\\n"};

    for (size_t index = 0; index < COUNT_OF(delimiters); index++) {
        expect_run(fixture,
                   WORDS(UPLINK, fixture->store.text, "alarms", "-D", delimiters[index], "--",
                         "/no/such/kcat", "-D", delimiters[index]),
                   1, "uplink: ");
        assert_int_equal(strstr(scratch_text(log_of(fixture).text), "kcat reads") != NULL,
                         index < 3);
    }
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
    expect_run(fixture, WORDS(UPLINK, store, "alarms", "--confirm=", "--", "cat"), 2, "one line");
    expect_run(fixture,
               WORDS(UPLINK, store, "alarms", "--nats", "", "--subject", "s", "--confirm", "x"), 2,
               "--confirm does not go");
    expect_run(fixture, WORDS(UPLINK, store, "alarms", "--id-per-subject", "--", "cat"), 2,
               "only with --nats");
    expect_run(fixture, WORDS(UPLINK, store, "alarms", "--max-message-bytes", "0"), 2, "a size");
    expect_run(fixture, WORDS(UPLINK, store, "alarm", "--", "cat"), 1, "alarm");
    expect_run(fixture, WORDS(UPLINK, absent.text, "alarms", "--", "cat"), 1, "absent");
    expect_run(fixture, WORDS(UPLINK, "--\033a\302\233b\233\303\251"), 2, "--?a??b?\303\251\n");
    assert_false(scratch_exists(absent.text));
}

static void options_of_mqtt_that_cannot_work_are_named(void **state)
{
    static const struct {
        const char *words[7];
        const char *complaint;
    } cases[] = {
        {{"--from-mqtt", "127.0.0.1:1"}, "needs --subscribe"},
        {{"--from-mqtt", "", "--subscribe", "#"}, "HOST:PORT"},
        {{"--from-mqtt", "127.0.0.1:1", "--subscribe", "a#"}, "is no filter"},
        {{"--from-mqtt", "127.0.0.1:1", "--route", "a/#"}, "TOPIC=FILTER"},
        {{"--from-mqtt", "127.0.0.1:1", "--route", "other=#"}, "name that topic"},
        {{"--from-mqtt", "127.0.0.1:1", "--subscribe", "#", "--mqtt", "127.0.0.1:1"}, "go round"},
        {{"--from-mqtt", "127.0.0.1:1", "--subscribe=#", "--id-property=n", "--mqtt-version=3.1.1"},
         "no properties"},
        {{"--mqtt", "127.0.0.1:1", "--subscribe", "#"}, "only with --from-mqtt"},
        {{"--from-mqtt=localhost:1", "--subscribe=#", "--mqtt=127.0.0.1:1", "--mqtt-prefix=p/"},
         "go round"},
        {{"--from-mqtt=127.0.0.1:1", "--subscribe=#", "--ring-bytes=1K"}, "4K to 1G"},
        {{"--mqtt", "127.0.0.1"}, "HOST:PORT"},
        {{"--mqtt", "mqtts://127.0.0.1:1"}, "stunnel"},
        {{"--mqtt", "127.0.0.1:1", "--mqtt-prefix", "+/"}, "prefix"},
        {{"--mqtt", "127.0.0.1:1", "--qos", "2"}, "0 or 1"},
        {{"--mqtt", "127.0.0.1:1", "--keep-alive", "500ms"}, "whole seconds"},
        {{"--mqtt", "127.0.0.1:1", "--", "cat"}, "name one sink"},
        {{"--client-id", "a", "--", "cat"}, "only with --mqtt"},
    };
    const struct fixture *fixture = make_store(state);

    for (size_t index = 0; index < COUNT_OF(cases); index++) {
        const char *words[10] = {UPLINK, fixture->store.text, "alarms"};

        memcpy(words + 3, cases[index].words, sizeof cases[index].words);
        expect_run(fixture, words, 2, cases[index].complaint);
    }
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        PROCESS_TEST(backlog_is_forwarded_once_for_each_group),
        PROCESS_TEST(giving_up_says_what_is_left),
        PROCESS_TEST(signal_ends_it_although_the_program_hangs),
        PROCESS_TEST(batch_that_a_stop_interrupts_is_sent_again_unless_it_is_confirmed),
        PROCESS_TEST(output_is_passed_on_but_for_confirmations_among_the_errors),
        PROCESS_TEST(output_that_cannot_be_passed_on_commits_nothing),
        PROCESS_TEST(message_over_the_limit_is_dead_lettered_unsent),
        PROCESS_TEST(escape_that_kcat_reads_differently_gets_a_warning),
        PROCESS_TEST(mistakes_are_named),
        PROCESS_TEST(options_of_mqtt_that_cannot_work_are_named),
    };

    check_select(argc, argv);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
