/* Waiters, wait sets, deadlines and timestamps. */
#include <fcntl.h>

#include "fixture.h"
#include "os/clock.h"
#include "os/stamp.h"
#include "os/wait_set.h"
#include "os/wake.h"
#include "process.h"
#include "seam.h"

struct rally {
    struct weir_waiter sides[2];
    uint32_t strokes;
};

static void await(struct weir_waiter *waiter)
{
    while (!weir_waiter_is_signalled(waiter)) {
        weir_waiter_sleep(waiter, WEIR_NEVER);
    }
    weir_waiter_clear(waiter);
}

static void *return_strokes(void *context)
{
    struct rally *rally = context;
    for (uint32_t i = 0; i < rally->strokes; i++) {
        await(&rally->sides[1]);
        weir_waiter_signal(&rally->sides[0]);
    }
    return NULL;
}

static void signal_stays_until_it_is_cleared(void **state)
{
    struct weir_waiter waiter;
    (void)state;
    weir_waiter_init(&waiter);
    uint64_t calls = seam_own_calls();
    weir_waiter_signal(&waiter);
    weir_waiter_sleep(&waiter, WEIR_NEVER);
    assert_true(weir_waiter_is_signalled(&waiter));
    assert_int_equal(seam_own_calls(), calls);
    weir_waiter_clear(&waiter);
    weir_waiter_sleep(&waiter, weir_clock_deadline(WEIR_MILLISECOND));
    assert_false(weir_waiter_is_signalled(&waiter));
    weir_waiter_close_fd(&waiter);
}

static void descriptor_is_readable_while_signalled(void **state)
{
    struct weir_waiter waiter;
    (void)state;
    weir_waiter_init(&waiter);
    int fd = assert_ok(weir_waiter_fd(&waiter, &why));
    assert_int_equal(fcntl(fd, F_GETFD), FD_CLOEXEC);
    for (int round = 0; round < 3; round++) {
        assert_true(process_is_readable(fd, 0));
        weir_waiter_clear(&waiter);
        assert_false(process_is_readable(fd, 0));
        weir_waiter_signal(&waiter);
        weir_waiter_signal(&waiter);
    }
    assert_int_equal(weir_waiter_fd(&waiter, &why), fd);
    weir_waiter_close_fd(&waiter);
    assert_int_equal(fcntl(fd, F_GETFD), -1);
}

/* A lost signal would hang this test. */
static void no_signal_is_lost_between_two_sleepers(void **state)
{
    struct rally rally = {.strokes = quick_or_long(500, 100000)};
    (void)state;
    seam_jitter();
    weir_waiter_init(&rally.sides[0]);
    weir_waiter_init(&rally.sides[1]);
    pthread_t partner = process_start_thread(return_strokes, &rally);
    for (uint32_t i = 0; i < rally.strokes; i++) {
        weir_waiter_signal(&rally.sides[1]);
        await(&rally.sides[0]);
    }
    process_join(partner);
    assert_false(weir_waiter_is_signalled(&rally.sides[0]));
    assert_false(weir_waiter_is_signalled(&rally.sides[1]));
}

static void deadlines_neither_overflow_nor_follow_the_wall_clock(void **state)
{
    (void)state;
    assert_int_equal(weir_clock_deadline(0), 0);
    assert_int_equal(weir_clock_deadline(INT64_MIN), WEIR_NEVER);
    assert_int_equal(weir_clock_deadline(INT64_MAX), WEIR_NEVER);
    assert_true(weir_clock_remaining(WEIR_NEVER) < 0);
    int64_t deadline_ns = weir_clock_deadline(SEAM_HOUR);
    seam_set_wall_clock(0);
    assert_in_range(weir_clock_remaining(deadline_ns), SEAM_HOUR / 2, SEAM_HOUR);
    seam_pass(SEAM_HOUR);
    assert_int_equal(weir_clock_remaining(deadline_ns), 0);
}

static void wait_set_signals_each_armed_waiter_once(void **state)
{
    static struct weir_waiter table[WEIR_WAITERS];
    static struct weir_wait_set wait_set;
    (void)state;
    for (uint32_t slot = 0; slot < WEIR_WAITERS; slot++) {
        weir_waiter_init(&table[slot]);
        weir_wait_set_arm(&wait_set, slot);
        if (slot % 3 != 0) {
            weir_wait_set_disarm(&wait_set, slot);
        }
    }
    weir_wait_set_wake(&wait_set, table);
    assert_false(weir_wait_set_is_armed(&wait_set));
    for (uint32_t slot = 0; slot < WEIR_WAITERS; slot++) {
        assert_int_equal(weir_waiter_is_signalled(&table[slot]), slot % 3 == 0);
    }
}

static void stamps_follow_the_wall_clock_and_its_steps(void **state)
{
    struct weir_stamper stamper = {.has_counter = weir_stamper_is_possible()};
    (void)state;
    for (int64_t end_ns = check_now_ns() + 40 * WEIR_MILLISECOND; check_now_ns() < end_ns;) {
        int64_t before_ns = seam_wall_clock();
        int64_t stamp_ns = weir_stamp(&stamper);
        assert_in_range(stamp_ns, before_ns - WEIR_MILLISECOND,
                        seam_wall_clock() + WEIR_MILLISECOND);
    }
    seam_set_wall_clock(SEAM_HOUR);
    check_sleep(WEIR_MILLISECOND);
    assert_in_range(weir_stamp(&stamper), SEAM_HOUR, 2 * SEAM_HOUR);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        SEAM_TEST(signal_stays_until_it_is_cleared),
        SEAM_TEST(descriptor_is_readable_while_signalled),
        SEAM_TEST(no_signal_is_lost_between_two_sleepers),
        SEAM_TEST(deadlines_neither_overflow_nor_follow_the_wall_clock),
        SEAM_TEST(wait_set_signals_each_armed_waiter_once),
        SEAM_TEST(stamps_follow_the_wall_clock_and_its_steps),
    };
    check_select(argc, argv);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
