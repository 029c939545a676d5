/* The checks of the lock order, which only builds with the option `checks` have. */
#include <signal.h>

#include "os/mutex.h"
#include "process.h"

struct pair {
    enum weir_rank first;
    enum weir_rank second;
};

static void lock_both(void *context)
{
    const struct pair *pair = context;
    struct weir_mutex mutexes[2];
    weir_mutex_init(&mutexes[0], pair->first);
    weir_mutex_init(&mutexes[1], pair->second);
    weir_lock(&mutexes[0]);
    weir_lock(&mutexes[1]);
    weir_unlock(&mutexes[1]);
    weir_unlock(&mutexes[0]);
}

static int try_order(enum weir_rank first, enum weir_rank second)
{
    return process_wait(process_fork(lock_both, &(struct pair){first, second}));
}

static void wrong_lock_order_aborts_only_with_checks(void **state)
{
#ifdef WEIR_CHECKS
    const int outcome = SIGABRT;
#else
    const int outcome = 0;
#endif
    (void)state;
    assert_int_equal(try_order(WEIR_RANK_DRAIN, WEIR_RANK_LOG), 0);
    assert_int_equal(try_order(WEIR_RANK_LOG, WEIR_RANK_DRAIN), outcome);
    assert_int_equal(try_order(WEIR_RANK_LOG, WEIR_RANK_LOG), outcome);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(wrong_lock_order_aborts_only_with_checks),
    };
    check_select(argc, argv);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
