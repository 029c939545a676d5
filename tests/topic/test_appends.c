#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

#include "fixture.h"
#include "seam.h"
#include "traffic.h"

struct meeting {
    _Atomic bool is_open;
    _Atomic uint32_t writers; /* that are inside a write to a segment */
    _Atomic bool has_met;
};

/* A write goes on only once another is under way, or when patience ends. */
static void wait_for_another_writer(void *context, struct seam_call *call)
{
    struct meeting *meeting = context;
    if (call->kind != CALL_WRITE || call->is_over || !atomic_load(&meeting->is_open) ||
        call->position == 0) {
        return;
    }
    if (atomic_fetch_add(&meeting->writers, 1) > 0) {
        atomic_store(&meeting->has_met, true);
    }
    for (int64_t waits = 0;
         waits < PATIENCE_NS / WEIR_MILLISECOND && !atomic_load(&meeting->has_met); waits++) {
        usleep(1000);
    }
    atomic_fetch_sub(&meeting->writers, 1);
}

static void *flush(void *producer)
{
    return weir_producer_flush(producer, WEIR_LEVEL_STORED, PATIENCE_NS, NULL) == WEIR_OK ? producer
                                                                                          : NULL;
}

static void two_brokers_take_the_appends_of_one_topic_at_once(void **state)
{
    static struct meeting meeting;
    struct fixture *fixture = *state;
    fixture_use_brokers(fixture, 2);
    fixture->options.append_mode = WEIR_APPEND_PWRITE;
    fixture_start(state, WEIR_OPEN_THREADLESS, TOPIC(.partitions = 2));
    assert_int_not_equal(fixture_partition(fixture, "alarms", 0).current_mask,
                         fixture_partition(fixture, "alarms", 1).current_mask);
    struct weir_producer *producers[2];
    pthread_t threads[2];
    for (uint32_t at = 0; at < 2; at++) {
        producers[at] = fixture_producer(fixture, "alarms");
        assert_ok(traffic_send(producers[at], TO_PARTITION(at), at, 100, 0));
    }
    seam_watch(wait_for_another_writer, &meeting);
    atomic_store(&meeting.is_open, true);
    for (uint32_t at = 0; at < 2; at++) {
        assert_int_equal(pthread_create(&threads[at], NULL, flush, producers[at]), 0);
    }
    for (uint32_t at = 0; at < 2; at++) {
        void *result = NULL;
        assert_int_equal(pthread_join(threads[at], &result), 0);
        assert_non_null(result);
    }
    atomic_store(&meeting.is_open, false);
    assert_true(atomic_load(&meeting.has_met));
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        SEAM_TEST(two_brokers_take_the_appends_of_one_topic_at_once),
    };
    check_select(argc, argv);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
