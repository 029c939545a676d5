/* Changing the budget of an open store. */
#include "fixture.h"
#include "seam.h"
#include "traffic.h"

static struct fixture *start(void **state, uint64_t budget_bytes,
                             const struct weir_topic_options *topic)
{
    ((struct fixture *)*state)->options.budget_bytes = budget_bytes;
    struct fixture *fixture = fixture_start(state, 0, topic);
    fixture->options.budget_bytes = 0;
    return fixture;
}

static void higher_budget_lets_a_full_topic_go_on_and_is_kept(void **state)
{
    struct fixture *fixture = start(state, 2 * MIB, NULL);
    struct weir_producer *producer = fixture_producer(fixture, "alarms");
    const uint64_t count = traffic_fill(producer, 0);
    assert_ok(weir_bus_set_budget(fixture->bus, 8 * MIB, &why));
    traffic_publish(producer, NULL, count, 2 * count);
    fixture_reopen(fixture);
    assert_int_equal(fixture_stats(fixture).budget_bytes, 8 * MIB);
    traffic_expect(fixture_consumer(fixture, "alarms", NULL), 0, 3 * count);
}

static void topic_that_drops_comes_down_without_a_publish(void **state)
{
    struct fixture *fixture = start(state, 16 * MIB, TOPIC(.when_full = WEIR_FULL_DROP_OLDEST));
    traffic_publish(fixture_producer(fixture, "alarms"), NULL, 0, 40000);
    assert_ok(weir_bus_set_budget(fixture->bus, 2 * MIB, &why));
    assert_eventually(scratch_disk_bytes(fixture->store.text) <= 2 * MIB);
}

static void topic_that_rejects_keeps_all_and_refuses_until_it_is_read(void **state)
{
    struct fixture *fixture = start(state, 16 * MIB, NULL);
    struct weir_consumer *member = fixture_consumer(fixture, "alarms", CONSUMER(.group = "g"));
    struct weir_producer *producer = fixture_producer(fixture, "alarms");
    traffic_publish(producer, NULL, 0, 40000);
    assert_ok(weir_bus_set_budget(fixture->bus, 2 * MIB, &why));
    const uint64_t count = 40000 + traffic_fill(producer, 40000);
    assert_in_range(count, 40000, 42000);
    traffic_expect(member, 0, count);
    traffic_commit(member);
    weir_consumer_release(member);
    traffic_publish(producer, NULL, count, 1000);
    assert_eventually(scratch_disk_bytes(fixture->store.text) <= 2 * MIB);
}

static void what_was_accepted_under_the_higher_budget_is_stored(void **state)
{
    ((struct fixture *)*state)->options.budget_bytes = 16 * MIB;
    struct fixture *fixture =
        fixture_start(state, WEIR_OPEN_THREADLESS, TOPIC(.segment_bytes = 64 * KIB));
    struct weir_producer *producer = fixture_producer(fixture, "alarms");
    traffic_publish(producer, NULL, 0, 30000);
    assert_ok(weir_producer_flush(producer, WEIR_LEVEL_STORED, PATIENCE_NS, &why));
    traffic_publish(producer, NULL, 30000, 3000);
    assert_ok(weir_bus_set_budget(fixture->bus, 4 * MIB, &why));
    assert_ok(weir_producer_flush(producer, WEIR_LEVEL_STORED, PATIENCE_NS, &why));
    traffic_expect(fixture_consumer(fixture, "alarms", NULL), 0, 33000);
}

static void budget_that_cannot_work_is_refused(void **state)
{
    struct fixture *fixture = start(state, 16 * MIB, TOPIC(.reserve_bytes = 4 * MIB));
    assert_refused(weir_bus_set_budget(fixture->bus, 2 * MIB, &why), WEIR_E_LIMIT, "reserves");
    assert_refused(weir_bus_set_budget(fixture->bus, 0, &why), WEIR_E_LIMIT, "1 MiB");
    assert_refused(weir_bus_set_budget(NULL, MIB, &why), WEIR_E_INVALID, "NULL");
    assert_int_equal(fixture_stats(fixture).budget_bytes, 16 * MIB);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        SEAM_TEST(higher_budget_lets_a_full_topic_go_on_and_is_kept),
        SEAM_TEST(topic_that_drops_comes_down_without_a_publish),
        SEAM_TEST(topic_that_rejects_keeps_all_and_refuses_until_it_is_read),
        SEAM_TEST(what_was_accepted_under_the_higher_budget_is_stored),
        SEAM_TEST(budget_that_cannot_work_is_refused),
    };
    check_select(argc, argv);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
