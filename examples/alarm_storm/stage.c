#include "stage.h"

#include <time.h>

int64_t stage_now(const struct stage *stage)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * WEIR_SECOND + now.tv_nsec - stage->origin_ns;
}

void stage_start_clock(struct stage *stage)
{
    stage->origin_ns += stage_now(stage);
}

bool stage_is_called_off(const struct stage *stage)
{
    return stage->is_interrupted || stage->has_failed;
}

void stage_sleep_until(const struct stage *stage, int64_t due_ns)
{
    for (int64_t left_ns = due_ns - stage_now(stage); left_ns > 0 && !stage_is_called_off(stage);
         left_ns = due_ns - stage_now(stage)) {
        const struct timespec nap = {
            .tv_nsec = (long)(left_ns < STAGE_PATIENCE_NS ? left_ns : STAGE_PATIENCE_NS)};
        nanosleep(&nap, NULL);
    }
}
