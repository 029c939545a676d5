/* Ctrl-C, closed pipes and terminals: what a shell script cannot arrange. */
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "child.h"
#include "fixture.h"

/* Far more than a pipe holds. */
#define MESSAGES 20000
#define LINE_BYTES 101

static struct fixture *make_store(void **state, const char *value, uint32_t count)
{
    struct fixture *fixture = fixture_start(state, 0, NULL);
    struct weir_producer *producer = fixture_producer(fixture, "alarms");
    for (uint32_t index = 0; index < count; index++) {
        char number[LINE_BYTES];
        (void)snprintf(number, sizeof number, "%0*u", LINE_BYTES - 1, (unsigned)index);
        const char *text = value != NULL ? value : number;
        assert_ok(weir_producer_send(producer, KEYED("k"), text, strlen(text), PATIENCE_NS, &why));
    }
    fixture_close(fixture);
    return fixture;
}

static uint64_t committed(struct fixture *fixture)
{
    fixture_open(fixture);
    return fixture_cursor(fixture, "g", "alarms", 0).committed_offset;
}

static int bytes_waiting(const struct child *child)
{
    int count = 0;
    assert_int_equal(ioctl(fileno(child->output), FIONREAD, &count), 0);
    return count;
}

static void interrupt_on_a_blocked_pipe_commits_exactly_the_lines_written(void **state)
{
    struct fixture *fixture = make_store(state, NULL, MESSAGES);
    struct child child =
        child_start(CHILD_PIPED, WORDS("consume", fixture->store.text, "alarms", "--group", "g"));
    assert_eventually(bytes_waiting(&child) > 32768);
    assert_int_equal(kill(child.id, SIGINT), 0);
    assert_int_equal(child_reap(&child), 0);
    child_hear_rest(&child);
    assert_true(child.heard.size < MESSAGES * LINE_BYTES);
    assert_int_equal(committed(fixture) * LINE_BYTES, child.heard.size);
    child_free(&child);
}

static void closed_pipe_commits_no_more_than_it_took(void **state)
{
    struct fixture *fixture = make_store(state, NULL, MESSAGES);
    struct child child =
        child_start(CHILD_PIPED, WORDS("consume", fixture->store.text, "alarms", "--group", "g"));
    const int capacity = fcntl(fileno(child.output), F_GETPIPE_SZ);
    assert_eventually(bytes_waiting(&child) > 32768);
    assert_int_equal(fclose(child.output), 0);
    child.output = NULL;
    assert_int_equal(child_reap(&child), 0);
    assert_in_range(committed(fixture) * LINE_BYTES, 32768, capacity);
    child_free(&child);
}

static void idle_follower_notices_that_its_reader_has_gone(void **state)
{
    struct fixture *fixture = make_store(state, "only", 1);
    struct child child =
        child_start(CHILD_PIPED, WORDS("consume", fixture->store.text, "alarms", "--follow"));
    child_await(&child, "only\n");
    assert_int_equal(fclose(child.output), 0);
    child.output = NULL;
    assert_int_equal(child_reap(&child), 0);
    child_free(&child);
}

static void follower_fails_once_its_partition_has_moved(void **state)
{
    const struct fixture *fixture = make_store(state, "only", 1);
    const char *store = fixture->store.text;
    const struct path disk = scratch_join(fixture->root.text, "disk");
    struct child child = child_start(CHILD_PIPED, WORDS("consume", store, "alarms", "--follow"));
    child_await(&child, "only\n");
    child_expect(WORDS("broker", store, "add", disk.text), "1");
    child_expect(WORDS("broker", store, "remove", "0"), "");
    assert_int_equal(child_finish(&child), 1);
    assert_non_null(strstr(child.heard.bytes, "alarms/0 moved to another broker"));
    child_free(&child);
}

/* No file vanishes here, so only a second look at the store shows it. */
static void follower_fails_once_a_partition_that_was_empty_has_moved(void **state)
{
    fixture_use_brokers(*state, 2);
    struct fixture *fixture = fixture_start(state, 0, TOPIC(.partitions = 2));
    struct weir_producer *producer = fixture_producer(fixture, "alarms");
    assert_ok(weir_producer_send(producer, TO_PARTITION(0), "only", 4, PATIENCE_NS, &why));
    fixture_store(fixture);
    struct child child =
        child_start(CHILD_PIPED, WORDS("consume", fixture->store.text, "alarms", "--follow"));
    child_await(&child, "only\n");
    const int home = __builtin_ctz(fixture_partition(fixture, "alarms", 1).current_mask);
    assert_ok(weir_broker_remove(fixture->balancer, (uint32_t)home, PATIENCE_NS, &why));
    assert_ok(weir_producer_send(producer, TO_PARTITION(1), "later", 5, PATIENCE_NS, &why));
    assert_int_equal(child_finish(&child), 1);
    assert_non_null(strstr(child.heard.bytes, "cannot follow alarms/1 past offset 0"));
    child_free(&child);
}

static void follower_prints_what_it_folded_and_fails_once_its_topic_is_deleted(void **state)
{
    const char *store = make_store(state, "same", 3)->store.text;
    struct child child = child_start(
        CHILD_PIPED, WORDS("consume", store, "alarms", "--follow", "--fold", "1h", "--json"));
    child_await(&child, "same");
    child_expect(WORDS("topic", store, "delete", "alarms"), "");
    assert_int_equal(child_finish(&child), 1);
    assert_non_null(strstr(child.heard.bytes, "was deleted"));
    assert_non_null(strstr(child.heard.bytes, "\"count\":2"));
    child_free(&child);
}

static void lines_are_published_as_they_arrive_and_counted_at_an_interrupt(void **state)
{
    const char *store = make_store(state, NULL, 0)->store.text;
    struct child producer = child_start(CHILD_PIPED, WORDS("produce", store, "alarms"));
    child_type(&producer, "one\ntwo\nunfinish");
    child_expect(WORDS("consume", store, "alarms", "--follow", "--count", "2"), "one\ntwo\n");
    assert_int_equal(kill(producer.id, SIGINT), 0);
    assert_int_equal(child_finish(&producer), 1);
    assert_non_null(strstr(producer.heard.bytes, "2 lines were accepted"));
    child_expect(WORDS("verify", store), "ok: 2 messages");
    child_free(&producer);
}

static void terminal_gets_escapes_and_a_pipe_gets_bytes(void **state)
{
    const char *store = make_store(state, "a\033[2J\xff", 1)->store.text;
    struct child child = child_start(CHILD_TERMINAL, WORDS("consume", store, "alarms"));
    assert_int_equal(child_finish(&child), 0);
    assert_string_equal(child.heard.bytes, "a\\x1b[2J\\xff\r\n");
    child_expect(WORDS("consume", store, "alarms"), "a\033[2J\xff\n");
    child_free(&child);
}

static void long_work_shows_progress_and_then_erases_it(void **state)
{
    const char *store = make_store(state, NULL, 0)->store.text;
    struct child child = child_start(CHILD_WATCHED, WORDS("produce", store, "alarms"));
    child_type(&child, "one\ntwo\n");
    child_await(&child, "publishing: 2 lines");
    assert_int_equal(close(child.input), 0);
    child.input = -1;
    assert_int_equal(child_finish(&child), 0);
    assert_string_equal(strrchr(child.heard.bytes, '\r'), "\r\033[K");
    child_free(&child);
}

static void top_gives_the_screen_back_at_q_and_at_an_interrupt(void **state)
{
    static const char *const keys[] = {"q", "\003"};
    const char *store = make_store(state, NULL, 1)->store.text;
    assert_int_equal(setenv("TERM", "xterm", 1), 0);
    for (size_t index = 0; index < COUNT_OF(keys); index++) {
        struct child child = child_start(CHILD_TERMINAL, WORDS("top", store));
        child_await(&child, "alarms/0");
        child_type(&child, keys[index]);
        assert_int_equal(child_finish(&child), 0);
        assert_string_equal(strrchr(child.heard.bytes, '\033'), "\033[?1049l");
        child_free(&child);
    }
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(interrupt_on_a_blocked_pipe_commits_exactly_the_lines_written),
        FIXTURE_TEST(closed_pipe_commits_no_more_than_it_took),
        FIXTURE_TEST(idle_follower_notices_that_its_reader_has_gone),
        FIXTURE_TEST(follower_fails_once_its_partition_has_moved),
        FIXTURE_TEST(follower_fails_once_a_partition_that_was_empty_has_moved),
        FIXTURE_TEST(follower_prints_what_it_folded_and_fails_once_its_topic_is_deleted),
        FIXTURE_TEST(lines_are_published_as_they_arrive_and_counted_at_an_interrupt),
        FIXTURE_TEST(terminal_gets_escapes_and_a_pipe_gets_bytes),
        FIXTURE_TEST(long_work_shows_progress_and_then_erases_it),
        FIXTURE_TEST(top_gives_the_screen_back_at_q_and_at_an_interrupt),
    };
    check_select(argc, argv);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
