/*
 * Each change is tried with a fault at each of its calls, and the process is then killed. One that
 * succeeded must be there after the next open, and one that was refused must not.
 */
#include <errno.h>
#include <unistd.h>

#include "fixture.h"
#include "process.h"
#include "seam.h"
#include "traffic.h"

#define MESSAGES 100U

enum outcome {
    DONE,
    REFUSED,
    IN_DOUBT,
    UNDISTURBED
};

struct change {
    int (*make)(struct fixture *fixture);
    bool (*has_happened)(struct fixture *fixture);
};

struct trial {
    const struct change *change;
    struct fixture *fixture;
    uint32_t call;
    bool is_lasting;
};

static bool has_topic(struct fixture *fixture, const char *topic)
{
    return weir_topic_get(fixture->balancer, topic, TOPIC(), NULL) == WEIR_OK;
}

static int count_cursors(struct fixture *fixture)
{
    return assert_ok(weir_group_list(fixture->balancer, NULL, 0, 0, &why));
}

static int count_brokers(struct fixture *fixture)
{
    return assert_ok(weir_broker_list(fixture->balancer, NULL, 0, 0, &why));
}

static int create_topic(struct fixture *fixture)
{
    return weir_topic_create(fixture->balancer, "new", NULL, NULL);
}

static bool is_topic_created(struct fixture *fixture)
{
    return has_topic(fixture, "new");
}

static int delete_topic(struct fixture *fixture)
{
    return weir_topic_delete(fixture->balancer, "alarms", NULL);
}

static bool is_topic_deleted(struct fixture *fixture)
{
    return !has_topic(fixture, "alarms") ||
           fixture_topic_info(fixture, "alarms").messages != MESSAGES;
}

static int set_topic(struct fixture *fixture)
{
    return weir_topic_set(fixture->balancer, "alarms", TOPIC(.priority = 7), NULL);
}

static bool is_topic_set(struct fixture *fixture)
{
    struct weir_topic_options *options = TOPIC();
    assert_ok(weir_topic_get(fixture->balancer, "alarms", options, &why));
    return options->priority == 7;
}

static int reset_to_end(struct fixture *fixture, const char *topic)
{
    return weir_group_reset(fixture->balancer, "noc", topic, WEIR_ALL_PARTITIONS, WEIR_SEEK_END, 0,
                            NULL);
}

static int reset_group(struct fixture *fixture)
{
    return reset_to_end(fixture, "alarms");
}

static bool is_group_reset(struct fixture *fixture)
{
    return fixture_cursor(fixture, "noc", "alarms", 0).committed_offset == MESSAGES;
}

static int extend_group(struct fixture *fixture)
{
    return reset_to_end(fixture, "calm");
}

static bool is_group_extended(struct fixture *fixture)
{
    return count_cursors(fixture) > 1;
}

static int delete_group(struct fixture *fixture)
{
    return weir_group_delete(fixture->balancer, "noc", NULL);
}

static bool is_group_deleted(struct fixture *fixture)
{
    return count_cursors(fixture) == 0;
}

static int add_broker(struct fixture *fixture)
{
    return weir_broker_add(fixture->balancer, scratch_join(fixture->root.text, "more").text, 0,
                           NULL);
}

static bool is_broker_added(struct fixture *fixture)
{
    return count_brokers(fixture) > 3;
}

static int remove_broker(struct fixture *fixture)
{
    return weir_broker_remove(fixture->balancer, 2, 0, NULL);
}

static bool is_broker_removed(struct fixture *fixture)
{
    return count_brokers(fixture) < 3;
}

static void make_change_and_die(void *context)
{
    const struct trial *trial = context;
    struct fixture *fixture = trial->fixture;
    fixture_use_brokers(fixture, 3);
    fixture_start((void **)&fixture, WEIR_OPEN_THREADLESS, NULL);
    fixture_topic(fixture, "calm", NULL);
    traffic_publish(fixture_producer(fixture, "alarms"), NULL, 0, MESSAGES);
    assert_ok(
        weir_consumer_close(fixture_consumer(fixture, "alarms", CONSUMER(.group = "noc")), &why));
    assert_ok(weir_bus_flush(fixture->bus, WEIR_LEVEL_DURABLE, PATIENCE_NS, &why));
    fixture_step(fixture);
    seam_fail((struct seam_fault){.filter = {CALL_IO, NULL},
                                  .nth = trial->call,
                                  .is_lasting = trial->is_lasting,
                                  .error_number = EIO,
                                  .halves_written = 2});
    const int code = trial->change->make(fixture);
    if (seam_failed_kinds() == 0) {
        assert_ok(code);
        _exit(UNDISTURBED);
    }
    if (code == WEIR_E_IN_DOUBT) {
        _exit(IN_DOUBT);
    }
    assert_int_equal(trial->change->has_happened(fixture), code >= 0);
    /* The background work goes on, and may copy what it finds to the mirrors. */
    fixture_step(fixture);
    _exit(code < 0 ? REFUSED : DONE);
}

static int try_change(struct trial *trial)
{
    struct fixture *fixture = trial->fixture;
    const int outcome = -process_wait(process_fork(make_change_and_die, trial));
    assert_in_range(outcome, DONE, UNDISTURBED);
    fixture_open(fixture);
    assert_ok(weir_bus_status(fixture->bus, &why));
    if (outcome != IN_DOUBT) {
        assert_int_equal(trial->change->has_happened(fixture), outcome != REFUSED);
    }
    fixture_wipe(fixture);
    scratch_remove(scratch_join(fixture->root.text, "more").text);
    return outcome;
}

static void sweep(void **state, struct change change)
{
    uint32_t outcomes[UNDISTURBED + 1] = {0};
    for (uint32_t call = 1; outcomes[UNDISTURBED] == 0; call++) {
        const int once = try_change(&(struct trial){&change, *state, call, false});
        assert_int_not_equal(once, IN_DOUBT);
        outcomes[once]++;
        outcomes[try_change(&(struct trial){&change, *state, call, true})]++;
    }
    assert_true(outcomes[REFUSED] > 0 && outcomes[DONE] > 0);
    /* Only a disk that fails for good in a write or its sync leaves a doubt. */
    assert_in_range(outcomes[IN_DOUBT], 2, 3);
}

static void creating_a_topic_is_all_or_nothing(void **state)
{
    sweep(state, (struct change){create_topic, is_topic_created});
}

static void deleting_a_topic_is_all_or_nothing(void **state)
{
    sweep(state, (struct change){delete_topic, is_topic_deleted});
}

static void setting_a_topic_is_all_or_nothing(void **state)
{
    sweep(state, (struct change){set_topic, is_topic_set});
}

static void resetting_a_group_is_all_or_nothing(void **state)
{
    sweep(state, (struct change){reset_group, is_group_reset});
    sweep(state, (struct change){extend_group, is_group_extended});
}

static void deleting_a_group_is_all_or_nothing(void **state)
{
    sweep(state, (struct change){delete_group, is_group_deleted});
}

static void adding_a_broker_is_all_or_nothing(void **state)
{
    sweep(state, (struct change){add_broker, is_broker_added});
}

static void removing_a_broker_is_all_or_nothing(void **state)
{
    sweep(state, (struct change){remove_broker, is_broker_removed});
}

static void consumer_that_fails_to_open_leaves_no_group(void **state)
{
    static const char *const topics[] = {"alarms", "calm"};
    struct fixture *fixture = fixture_start(state, WEIR_OPEN_THREADLESS, NULL);
    struct weir_consumer *consumer = NULL;
    uint32_t call = 0;
    fixture_topic(fixture, "calm", NULL);
    while (consumer == NULL) {
        assert_int_equal(count_cursors(fixture), 0);
        seam_fail(
            (struct seam_fault){.filter = {CALL_IO, NULL}, .nth = ++call, .error_number = EIO});
        (void)weir_consumer_open(fixture->bus, topics, 2, CONSUMER(.group = "noc"), &consumer,
                                 NULL);
    }
    assert_true(call > 2);
}

static void removal_that_fails_moves_nothing_later(void **state)
{
    fixture_use_brokers(*state, 2);
    struct fixture *fixture = fixture_start(state, WEIR_OPEN_THREADLESS, TOPIC(.partitions = 2));
    seam_break(CALL_IO, fixture->store.text, EIO);
    assert_refused(weir_broker_remove(fixture->balancer, 1, PATIENCE_NS, &why), WEIR_E_IO,
                   "catalog");
    seam_mend();
    fixture_reopen(fixture);
    assert_int_equal(fixture_broker(fixture, 1).state, WEIR_BROKER_STATE_ONLINE);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        SEAM_TEST(creating_a_topic_is_all_or_nothing),
        SEAM_TEST(deleting_a_topic_is_all_or_nothing),
        SEAM_TEST(setting_a_topic_is_all_or_nothing),
        SEAM_TEST(resetting_a_group_is_all_or_nothing),
        SEAM_TEST(deleting_a_group_is_all_or_nothing),
        SEAM_TEST(adding_a_broker_is_all_or_nothing),
        SEAM_TEST(removing_a_broker_is_all_or_nothing),
        SEAM_TEST(consumer_that_fails_to_open_leaves_no_group),
        SEAM_TEST(removal_that_fails_moves_nothing_later),
    };
    check_select(argc, argv);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
