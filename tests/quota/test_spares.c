/* Spares are made ahead of need, and must never stand in its way. */
#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

#include "balancer/balancer.h"
#include "fixture.h"
#include "seam.h"
#include "traffic.h"

static void full_disk_has_no_spares_made_without_end(void **state)
{
    fixture_use_brokers(*state, 2);
    struct fixture *fixture = fixture_start(state, WEIR_OPEN_THREADLESS,
                                            TOPIC(.partitions = 2, .segment_bytes = 16 * KIB));
    struct weir_producer *producer = fixture_producer(fixture, "alarms");
    assert_ok(traffic_send(producer, TO_PARTITION(0), 0, 14 * KIB, 0));
    fixture_store(fixture);
    const int full = __builtin_ctz(fixture_partition(fixture, "alarms", 1).current_mask);
    seam_break(CALL_CREATE_FILE, fixture->brokers[full].text, ENOSPC);
    assert_ok(traffic_send(producer, TO_PARTITION(1), 1, 8, 0));
    int64_t wait_ns = 0;
    for (int step = 0; step < 20; step++) {
        (void)weir_bus_step(fixture->bus, &wait_ns, NULL);
    }
    const uint64_t files = scratch_entries(fixture->root.text);
    for (int step = 0; step < 3; step++) {
        (void)weir_producer_flush(producer, WEIR_LEVEL_STORED, 0, NULL);
        assert_int_equal(scratch_entries(fixture->root.text), files);
        (void)weir_bus_step(fixture->bus, &wait_ns, NULL);
        assert_int_equal(scratch_entries(fixture->root.text), files);
    }
    seam_mend();
}

static void topics_on_a_full_disk_do_not_ask_each_other_for_ever(void **state)
{
    fixture_use_brokers(*state, 2);
    struct fixture *fixture = fixture_start(state, WEIR_OPEN_THREADLESS, TOPIC(.partitions = 1));
    fixture_topic(fixture, "other", TOPIC(.partitions = 1));
    struct weir_producer *alarms = fixture_producer(fixture, "alarms");
    struct weir_producer *other = fixture_producer(fixture, "other");
    assert_int_not_equal(fixture_partition(fixture, "alarms", 0).current_mask,
                         fixture_partition(fixture, "other", 0).current_mask);
    seam_break(CALL_CREATE_FILE, NULL, ENOSPC);
    assert_ok(traffic_send(alarms, NULL, 0, 8, 0));
    assert_ok(traffic_send(other, NULL, 0, 8, 0));
    int64_t wait_ns = 0;
    for (int step = 0; step < 100 && wait_ns == 0; step++) {
        assert_ok(weir_bus_step(fixture->bus, &wait_ns, NULL));
    }
    assert_int_equal(weir_producer_flush(alarms, WEIR_LEVEL_STORED, 0, NULL), WEIR_E_NO_SPACE);
    assert_true(wait_ns > 0);
    seam_mend();
}

struct hold {
    pthread_t host;
    _Atomic bool is_set;
    _Atomic uint32_t count;
};

static void hold_drainer_in_a_spare(void *context, struct seam_call *call)
{
    struct hold *hold = context;
    if (call->kind == CALL_FALLOCATE && !call->is_over && atomic_load(&hold->is_set) &&
        !pthread_equal(pthread_self(), hold->host)) {
        atomic_fetch_add(&hold->count, 1);
        for (int waits = 0; waits < 200 && atomic_load(&hold->is_set); waits++) {
            usleep(1000);
        }
    }
}

static void accepted_message_waits_for_a_spare_that_is_being_made(void **state)
{
    static struct hold hold;
    hold.host = pthread_self();
    seam_watch(hold_drainer_in_a_spare, &hold);
    for (uint64_t before = 0; before < 200; before += 10) {
        struct fixture *fixture = *state;
        fixture->options.linger_ns = PATIENCE_NS;
        fixture_start(state, 0, TOPIC(.max_bytes = 64 * KIB));
        struct weir_producer *producer = fixture_producer(fixture, "alarms");
        int stored = WEIR_OK;
        for (uint64_t number = 0;
             stored == WEIR_OK && traffic_send(producer, NULL, number, 200, 0) == WEIR_OK;
             number++) {
            stored = weir_producer_flush(producer, WEIR_LEVEL_STORED, 0, NULL);
            if (number == before) {
                atomic_store(&hold.is_set, true);
            }
            if (number >= before && number < before + 10) {
                weir_work_wake_drainers(&fixture->balancer->work);
                usleep(500);
            }
        }
        atomic_store(&hold.is_set, false);
        assert_int_not_equal(stored, WEIR_E_FULL);
        fixture_wipe(fixture);
    }
    assert_true(atomic_load(&hold.count) > 0);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        SEAM_TEST(full_disk_has_no_spares_made_without_end),
        SEAM_TEST(topics_on_a_full_disk_do_not_ask_each_other_for_ever),
        SEAM_TEST(accepted_message_waits_for_a_spare_that_is_being_made),
    };
    check_select(argc, argv);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
