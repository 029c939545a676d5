/* Commits: what they cover, and what they survive. */
#include <signal.h>

#include "fixture.h"
#include "process.h"
#include "seam.h"
#include "traffic.h"

static struct weir_consumer *join(struct fixture *fixture, const char *group)
{
    return fixture_consumer(fixture, "alarms", CONSUMER(.group = group));
}

static void groups_keep_their_own_commits_across_a_reopen(void **state)
{
    struct fixture *fixture = fixture_start(state, 0, NULL);
    struct weir_consumer *analysis = join(fixture, "analysis");
    struct weir_consumer *storage = join(fixture, "storage");
    traffic_publish(fixture_producer(fixture, "alarms"), NULL, 0, 100);
    traffic_expect(analysis, 0, 70);
    traffic_commit(analysis);
    traffic_expect(storage, 0, 20);
    traffic_commit(storage);
    traffic_expect(storage, 20, 50);
    assert_ok(weir_consumer_close(storage, &why));
    traffic_expect(join(fixture, "storage"), 20, 80);
    fixture_reopen(fixture);
    traffic_expect(join(fixture, "analysis"), 70, 30);
    traffic_expect(join(fixture, "storage"), 20, 80);
}

static void commit_through_takes_a_copy_and_never_moves_back(void **state)
{
    struct fixture *fixture = fixture_start(state, 0, NULL);
    struct weir_consumer *consumer = join(fixture, "g");
    traffic_publish(fixture_producer(fixture, "alarms"), NULL, 0, 10);
    struct weir_message first = traffic_next(consumer);
    struct weir_message second = traffic_next(consumer);
    traffic_expect(consumer, 2, 5);
    second.topic = "alarms";
    assert_ok(weir_consumer_commit_through(consumer, &second, &why));
    assert_ok(weir_consumer_commit_through(consumer, &first, &why));
    assert_int_equal(fixture_cursor(fixture, "g", "alarms", 0).committed_offset, 2);
}

static void commit_through_never_covers_what_was_never_delivered(void **state)
{
    struct fixture *fixture = fixture_start(state, 0, NULL);
    struct weir_consumer *consumer = join(fixture, "g");
    traffic_publish(fixture_producer(fixture, "alarms"), NULL, 0, 10);
    const struct weir_message real = traffic_next(consumer);
    struct weir_message wrong[] = {real, real, real};
    wrong[0].topic = "other";
    wrong[1].topic = NULL;
    wrong[2].partition = 1;
    for (size_t i = 0; i < COUNT_OF(wrong); i++) {
        assert_true(weir_consumer_commit_through(consumer, &wrong[i], &why) < 0);
    }
    assert_refused(weir_consumer_commit_through(consumer, NULL, &why), WEIR_E_INVALID, "");
    assert_int_equal(fixture_cursor(fixture, "g", "alarms", 0).committed_offset, 0);
    struct weir_message ahead = real;
    ahead.next_offset = 500;
    assert_ok(weir_consumer_commit_through(consumer, &ahead, &why));
    assert_int_equal(fixture_cursor(fixture, "g", "alarms", 0).committed_offset, 1);
}

static void commit_some_poll_more_and_die(void *context)
{
    struct fixture *fixture = context;
    fixture_open(fixture);
    struct weir_consumer *consumer = join(fixture, "g");
    traffic_publish(fixture_producer(fixture, "alarms"), NULL, 0, 100);
    traffic_expect(consumer, 0, 30);
    traffic_commit(consumer);
    traffic_expect(consumer, 30, 70);
    raise(SIGKILL);
}

static void kill_keeps_the_commit_and_repeats_what_was_only_polled(void **state)
{
    struct fixture *fixture = fixture_start(state, WEIR_OPEN_THREADLESS, NULL);
    fixture_close(fixture);
    assert_int_equal(process_wait(process_fork(commit_some_poll_more_and_die, fixture)), SIGKILL);
    fixture_open(fixture);
    struct weir_consumer *consumer = join(fixture, "g");
    traffic_expect(consumer, 30, 70);
    traffic_expect_none(consumer);
}

static void topic_made_again_gives_one_gap_and_then_progress(void **state)
{
    struct fixture *fixture = fixture_start(state, 0, NULL);
    struct weir_consumer *consumers[] = {join(fixture, "g"),
                                         fixture_consumer(fixture, "alarms", NULL)};
    traffic_publish(fixture_producer(fixture, "alarms"), NULL, 0, 50);
    traffic_expect(consumers[0], 0, 20);
    traffic_commit(consumers[0]);
    struct weir_message view = traffic_next(consumers[1]);
    assert_ok(weir_topic_delete(fixture->balancer, "alarms", &why));
    traffic_expect_none(consumers[0]);
    fixture_topic(fixture, "alarms", TOPIC(.partitions = 2));
    traffic_publish(fixture_producer(fixture, "alarms"), TO_PARTITION(0), 1000, 5);
    assert_string_equal(view.topic, "alarms");
    assert_int_equal(traffic_number(&view), 0);
    for (size_t i = 0; i < COUNT_OF(consumers); i++) {
        traffic_expect_gap(consumers[i], WEIR_GAP_DELETED);
        traffic_expect(consumers[i], 1000, 5);
        traffic_expect_none(consumers[i]);
        assert_int_equal(traffic_stats(consumers[i]).partitions, 2);
    }
    traffic_commit(consumers[0]);
}

static void absent_group_hears_once_of_a_topic_made_again(void **state)
{
    struct fixture *fixture = fixture_start(state, 0, NULL);
    struct weir_consumer *consumer = join(fixture, "g");
    traffic_publish(fixture_producer(fixture, "alarms"), NULL, 0, 50);
    traffic_expect(consumer, 0, 20);
    traffic_commit(consumer);
    fixture_reopen(fixture);
    assert_ok(weir_topic_delete(fixture->balancer, "alarms", &why));
    fixture_reopen(fixture);
    fixture_topic(fixture, "alarms", NULL);
    traffic_publish(fixture_producer(fixture, "alarms"), NULL, 1000, 30);
    fixture_reopen(fixture);
    consumer = join(fixture, "g");
    traffic_expect_gap(consumer, WEIR_GAP_DELETED);
    traffic_commit(consumer);
    fixture_reopen(fixture);
    traffic_expect(join(fixture, "g"), 1000, 30);
}

static void commit_of_a_deleted_topic_does_not_skip_in_its_successor(void **state)
{
    struct fixture *fixture = fixture_start(state, 0, NULL);
    struct weir_consumer *consumer = join(fixture, "g");
    traffic_publish(fixture_producer(fixture, "alarms"), NULL, 0, 5);
    traffic_expect(consumer, 0, 4);
    struct weir_message old = traffic_next(consumer);
    old.topic = "alarms";
    assert_ok(weir_topic_delete(fixture->balancer, "alarms", &why));
    fixture_topic(fixture, "alarms", NULL);
    traffic_publish(fixture_producer(fixture, "alarms"), NULL, 1000, 30);
    traffic_expect_gap(consumer, WEIR_GAP_DELETED);
    traffic_expect(consumer, 1000, 30);
    assert_refused(weir_consumer_commit_through(consumer, &old, &why), WEIR_E_FENCED, "");
}

static void join_and_die(void *context)
{
    fixture_open(context);
    join(context, "g");
    raise(SIGKILL);
}

static void kill_keeps_the_commit_after_the_rings_have_moved(void **state)
{
    struct fixture *fixture = fixture_start(state, WEIR_OPEN_THREADLESS, NULL);
    const struct path rings = scratch_join(fixture->root.text, "elsewhere");
    fixture_close(fixture);
    assert_int_equal(process_wait(process_fork(join_and_die, fixture)), SIGKILL);
    fixture->options.ring_directory = rings.text;
    assert_int_equal(process_wait(process_fork(commit_some_poll_more_and_die, fixture)), SIGKILL);
    fixture_open(fixture);
    assert_int_equal(fixture_cursor(fixture, "g", "alarms", 0).committed_offset, 30);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        SEAM_TEST(groups_keep_their_own_commits_across_a_reopen),
        SEAM_TEST(commit_through_takes_a_copy_and_never_moves_back),
        SEAM_TEST(commit_through_never_covers_what_was_never_delivered),
        SEAM_TEST(kill_keeps_the_commit_and_repeats_what_was_only_polled),
        SEAM_TEST(topic_made_again_gives_one_gap_and_then_progress),
        SEAM_TEST(absent_group_hears_once_of_a_topic_made_again),
        SEAM_TEST(commit_of_a_deleted_topic_does_not_skip_in_its_successor),
        SEAM_TEST(kill_keeps_the_commit_after_the_rings_have_moved),
    };
    check_select(argc, argv);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
