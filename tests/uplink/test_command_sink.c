/*
 * The command sink, with small shell scripts as its programs.
 */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "child.h"
#include "command_sink.h"
#include "payloads.h"
#include "process.h"

#define COMMAND(...) ((struct command_sink_options){__VA_ARGS__})

/* The script's $0 is a file for its output, and $1 is the topic in brackets. */
struct rig {
    struct path output;
    const char *words[6];
    struct command_sink *sink;
    struct weir_relay *relay;
};

static struct fixture *start_store(void **state)
{
    struct fixture *fixture = fixture_start(state, 0, NULL);

    fixture_topic(fixture, "dead", NULL);
    return fixture;
}

static void rig_open(struct rig *rig, struct fixture *fixture, const char *script,
                     struct command_sink_options options)
{
    *rig = (struct rig){.output = scratch_join(fixture->root.text, "output"),
                        .words = {"sh", "-c", script, rig->output.text, "[{topic}]"}};
    if (options.arguments == NULL) {
        options.arguments = rig->words;
    }
    assert_ok(command_sink_open(&options, &rig->sink, &why));
    assert_ok(weir_relay_open(fixture->bus, WORDS("alarms"), 1,
                              SIZED(weir_relay_options, .sink = command_sink_take,
                                    .context = rig->sink, .dead_letter_topic = "dead",
                                    .batch_messages = 8, .retry_max_ns = 5 * WEIR_MILLISECOND),
                              &rig->relay, &why));
}

static void rig_close(struct rig *rig)
{
    weir_relay_stop(rig->relay, 0, NULL);
    command_sink_stop(rig->sink);
    assert_ok(weir_relay_close(rig->relay, &why));
    command_sink_close(rig->sink);
}

/* Forwards all that is stored, and returns the script's output. */
static const char *forward(struct fixture *fixture, const char *script,
                           struct command_sink_options options)
{
    struct rig rig;

    rig_open(&rig, fixture, script, options);
    assert_eventually(fixture_cursor(fixture, "relay", "alarms", 0).lag_messages == 0);
    rig_close(&rig);
    return scratch_text(rig.output.text);
}

static void expect_failure(struct fixture *fixture, const char *script,
                           struct command_sink_options options, const char *words)
{
    struct rig rig;

    rig_open(&rig, fixture, script, options);
    assert_eventually(weir_relay_status(rig.relay, &why) < 0);
    assert_contains(why.text, words);
    rig_close(&rig);
    assert_int_equal(fixture_cursor(fixture, "relay", "alarms", 0).committed_offset, 0);
}

static void batch_is_written_as_records_for_its_topic(void **state)
{
    struct fixture *fixture = start_store(state);

    store_text(fixture, "pump", "hot\tvery");
    store_text(fixture, NULL, "$(no shell sees this)");
    store_text(fixture, "fan", "");
    assert_string_equal(forward(fixture, "{ echo \"$1\"; cat /dev/stdin; } >>\"$0\"",
                                COMMAND(.key_delimiter = "\t")),
                        "[alarms]\npump\thot\tvery\n$(no shell sees this)\nfan\t\n");
}

static void message_that_would_be_misread_is_dead_lettered(void **state)
{
    struct fixture *fixture = start_store(state);

    store_text(fixture, "a", "1");
    store_text(fixture, "a", "two;;records");
    store_text(fixture, "a", "ends in half a delimiter;");
    store_text(fixture, "a=>b", "2");
    store_text(fixture, NULL, "looks=>keyed");
    store_text(fixture, NULL, "");
    store_text(fixture, "a", "3;\n4");
    assert_string_equal(
        forward(fixture, "cat >>\"$0\"", COMMAND(.delimiter = ";;", .key_delimiter = "=>")),
        "a=>1;;a=>3;\n4;;");
    assert_string_equal(dead_letter_reasons(fixture),
                        "the message contains the delimiter\n"
                        "the message contains the delimiter\n"
                        "the key contains the key delimiter\n"
                        "the message has no key, and its value contains the key delimiter\n"
                        "the message is empty, and programs such as kcat skip empty records\n");
}

static void tombstone_is_written_as_its_key_and_an_empty_value(void **state)
{
    struct fixture *fixture = start_store(state);

    store_text(fixture, "pump", "hot");
    store_tombstone(fixture, "pump");
    assert_string_equal(forward(fixture, "cat >>\"$0\"", COMMAND(.key_delimiter = "=")),
                        "pump=hot\npump=\n");
}

static void tombstone_is_dead_lettered_where_keys_are_not_written(void **state)
{
    struct fixture *fixture = start_store(state);

    store_tombstone(fixture, "pump");
    store_text(fixture, "pump", "hot");
    assert_string_equal(forward(fixture, "cut -d ' ' -f 2 >>\"$0\"", COMMAND(.with_id = true)),
                        "hot\n");
    assert_contains(dead_letter_reasons(fixture), "deletes its key");
}

static void failures_keep_even_keyless_messages_in_order(void **state)
{
    struct fixture *fixture = start_store(state);
    char expected[256] = "";

    for (int letter = 'a'; letter <= 'z'; letter++) {
        store_text(fixture, NULL, (char[]){(char)letter, '\0'});
        snprintf(expected + strlen(expected), 3, "%c\n", letter);
    }
    assert_string_equal(forward(fixture,
                                "if [ -e \"$0.flip\" ]; then rm \"$0.flip\"; cat >>\"$0\"; "
                                "else : >\"$0.flip\"; exit 1; fi",
                                COMMAND(.with_id = false)),
                        expected);
}

static void each_kind_of_failure_is_named_and_commits_nothing(void **state)
{
    struct fixture *fixture = start_store(state);

    store_text(fixture, NULL, "one");
    store_text(fixture, NULL, "two");
    expect_failure(fixture, "cat >/dev/null; exit 3", COMMAND(.with_id = false),
                   "sh exited with 3");
    expect_failure(fixture, "kill -TERM $$; cat >/dev/null", COMMAND(.with_id = false),
                   "died of signal 15");
    expect_failure(fixture, "read -r line", COMMAND(.with_id = false), "bytes of its input unread");
    expect_failure(fixture, "exec sleep 600", COMMAND(.timeout_ns = WEIR_MILLISECOND), "timeout");
    expect_failure(fixture, NULL, COMMAND(.arguments = WORDS("/no/such/program")),
                   "/no/such/program");
}

static void exit_0_without_a_line_for_each_message_commits_nothing(void **state)
{
    struct fixture *fixture = start_store(state);

    store_text(fixture, NULL, "one");
    expect_failure(fixture, "cat >/dev/null", COMMAND(.confirm = "ok"), "confirmed 0 of 1");
    expect_failure(fixture, "cat >/dev/null; echo ok >&2; exit 3", COMMAND(.confirm = "ok"),
                   "exited with 3");
}

/* Runs the script with no input and nowhere for its output to show, and wants `lines` of "ok". */
static int confirm(const char *script, size_t lines)
{
    char words[][256] = {"sh", "-c", ""};
    const int streams[] = {dup(STDOUT_FILENO), dup(STDERR_FILENO)};
    const int nowhere = open("/dev/null", O_WRONLY | O_CLOEXEC);

    snprintf(words[2], sizeof words[2], "%s", script);
    dup2(nowhere, STDOUT_FILENO);
    dup2(nowhere, STDERR_FILENO);
    const int result = child_run_confirmed((char *[]){words[0], words[1], words[2], NULL},
                                           &(struct buffer){0}, "ok", lines, PATIENCE_NS, -1, &why);

    dup2(streams[0], STDOUT_FILENO);
    dup2(streams[1], STDERR_FILENO);
    close(streams[0]);
    close(streams[1]);
    close(nowhere);
    return result;
}

static void lines_that_confirm_are_counted_once_however_they_come(void **state)
{
    const struct {
        const char *script;
        size_t lines;
    } cases[] = {
        {"echo ok; echo is ok too >&2; echo no", 2},
        {"echo ok ok ok", 1},
        {"printf 'ok\\nok'", 2},
        {"printf o; printf k >&2", 0},
        {"printf 'o\\nk\\n\\0ok\\n'", 1},
        {"printf '%4095sok\\n%3839sok%9000s\\nok%9000sok\\n%9000s\\n' '' '' '' '' ''", 3},
        {"yes ok | head -n 50000; yes ok | head -n 50000 >&2", 100000},
        {"echo ok; yes &", 1},
    };

    (void)state;
    for (size_t index = 0; index < COUNT_OF(cases); index++) {
        char words[32];

        snprintf(words, sizeof words, "confirmed %zu of", cases[index].lines);
        assert_ok(confirm(cases[index].script, cases[index].lines));
        assert_refused(confirm(cases[index].script, cases[index].lines + 1), WEIR_E_IO, words);
    }
}

static void batch_larger_than_any_pipe_arrives_and_raises_no_sigpipe(void **state)
{
    struct fixture *fixture = start_store(state);
    const size_t size = 3 * MIB;
    char *value = memset(check_allocate(size + 1, 1), 'x', size);
    char exit_at_once[] = "false";

    store_text(fixture, NULL, value);
    /* On this thread, where SIGPIPE is neither blocked nor ignored. */
    signal(SIGPIPE, SIG_DFL);
    assert_refused(child_run((char *[]){exit_at_once, NULL},
                             &(struct buffer){.bytes = value, .size = size}, PATIENCE_NS, -1, &why),
                   WEIR_E_IO, "exited with 1");
    assert_int_equal(strlen(forward(fixture, "cat >>\"$0\"", COMMAND(.with_id = false))), size + 1);
    free(value);
}

static bool has_ended(long process)
{
    char path[64];

    snprintf(path, sizeof path, "/proc/%ld/stat", process);
    const char *state = strrchr(scratch_text(path), ')');

    return state == NULL || state[2] == 'Z';
}

static void stop_ends_a_hung_program_and_its_children(void **state)
{
    struct fixture *fixture = start_store(state);
    struct rig rig;

    store_text(fixture, NULL, "one");
    rig_open(&rig, fixture, "sleep 600 & echo $! >\"$0\"; wait", COMMAND(.timeout_ns = INT64_MAX));
    assert_eventually(strchr(scratch_text(rig.output.text), '\n') != NULL);
    const long sleeper = strtol(scratch_text(rig.output.text), NULL, 10);

    assert_false(has_ended(sleeper));
    rig_close(&rig);
    assert_eventually(has_ended(sleeper));
}

static void bad_options_are_refused(void **state)
{
    struct command_sink *sink = NULL;

    (void)state;
    assert_refused(command_sink_open(&COMMAND(.with_id = false), &sink, &why), WEIR_E_INVALID,
                   "program");
    assert_refused(
        command_sink_open(&COMMAND(.arguments = WORDS("cat"), .delimiter = ""), &sink, &why),
        WEIR_E_INVALID, "empty");
    assert_refused(
        command_sink_open(&COMMAND(.arguments = WORDS("cat"), .key_delimiter = "\n"), &sink, &why),
        WEIR_E_INVALID, "contain");
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(batch_is_written_as_records_for_its_topic),
        FIXTURE_TEST(message_that_would_be_misread_is_dead_lettered),
        FIXTURE_TEST(tombstone_is_written_as_its_key_and_an_empty_value),
        FIXTURE_TEST(tombstone_is_dead_lettered_where_keys_are_not_written),
        FIXTURE_TEST(failures_keep_even_keyless_messages_in_order),
        FIXTURE_TEST(each_kind_of_failure_is_named_and_commits_nothing),
        FIXTURE_TEST(exit_0_without_a_line_for_each_message_commits_nothing),
        cmocka_unit_test(lines_that_confirm_are_counted_once_however_they_come),
        FIXTURE_TEST(batch_larger_than_any_pipe_arrives_and_raises_no_sigpipe),
        FIXTURE_TEST(stop_ends_a_hung_program_and_its_children),
        cmocka_unit_test(bad_options_are_refused),
    };

    check_select(argc, argv);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
