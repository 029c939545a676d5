#include "run.h"

#include "clock.h"

int64_t run_now(const struct run *run)
{
    return monotonic_ns() - run->origin_ns;
}

void run_start_clock(struct run *run)
{
    run->origin_ns = monotonic_ns();
}

bool run_is_cancelled(const struct run *run)
{
    return run->is_interrupted || run->has_failed;
}

void run_sleep_until(const struct run *run, int64_t due_ns)
{
    for (int64_t left_ns = due_ns - run_now(run); left_ns > 0 && !run_is_cancelled(run);
         left_ns = due_ns - run_now(run)) {
        sleep_until(monotonic_ns() + (left_ns < RUN_CHECK_NS ? left_ns : RUN_CHECK_NS));
    }
}
