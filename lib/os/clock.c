#include "os/clock.h"

#include <weir.h>

#include "os/sys.h"

int64_t weir_clock_now_ns(void)
{
    return weir_sys_clock_ns(CLOCK_MONOTONIC);
}

int64_t weir_clock_wall_ns(void)
{
    return weir_sys_clock_ns(CLOCK_REALTIME);
}

int64_t weir_clock_deadline(int64_t timeout_ns)
{
    if (timeout_ns <= 0) {
        return timeout_ns == 0 ? 0 : WEIR_NEVER;
    }
    return weir_clock_after(weir_clock_now_ns(), timeout_ns);
}

int64_t weir_clock_remaining(int64_t deadline_ns)
{
    if (deadline_ns == WEIR_NEVER) {
        return WEIR_FOREVER;
    }
    const int64_t now_ns = deadline_ns == 0 ? 0 : weir_clock_now_ns();
    return deadline_ns > now_ns ? deadline_ns - now_ns : 0;
}
