#include "stage.h"

#include "clock.h"

int64_t stage_now(const struct stage *stage)
{
    return monotonic_ns() - stage->origin_ns;
}

void stage_start_clock(struct stage *stage)
{
    stage->origin_ns = monotonic_ns();
}

bool stage_is_called_off(const struct stage *stage)
{
    return stage->is_interrupted || stage->has_failed;
}

void stage_sleep_until(const struct stage *stage, int64_t due_ns)
{
    for (int64_t left_ns = due_ns - stage_now(stage); left_ns > 0 && !stage_is_called_off(stage);
         left_ns = due_ns - stage_now(stage)) {
        sleep_until(monotonic_ns() + (left_ns < STAGE_PATIENCE_NS ? left_ns : STAGE_PATIENCE_NS));
    }
}
