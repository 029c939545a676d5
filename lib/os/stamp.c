#include "os/stamp.h"

#if defined(__x86_64__)
#include <cpuid.h>
#endif

#include <weir.h>

#include "os/clock.h"

#define WINDOW_NS INT64_C(100000)
#define SURVEY_NS (10 * WEIR_MILLISECOND)
#define STALE_SURVEY_NS WEIR_SECOND
/*
 * A reading that took longer than this was interrupted, and cannot match the counter to the clock.
 */
#define MOST_READING_CYCLES 4096U

bool weir_stamper_is_possible(void)
{
#if defined(__x86_64__)
    const unsigned power_leaf = 0x80000007U;
    const unsigned invariant_counter = 1U << 8U;
    unsigned unused = 0;
    unsigned features = 0;
    return __get_cpuid(power_leaf, &unused, &unused, &unused, &features) != 0 &&
           (features & invariant_counter) != 0;
#elif defined(__aarch64__)
    return true;
#else
    return false;
#endif
}

/* The rate comes from the monotonic clock, which nobody steps. */
static void measure_rate(struct weir_stamper *stamper)
{
    const uint64_t before = weir_cycles();
    const int64_t now_ns = weir_clock_now_ns();
    const uint64_t cycles = weir_cycles();
    const int64_t span_ns = now_ns - stamper->survey_ns;
    if (span_ns < SURVEY_NS || cycles - before > MOST_READING_CYCLES) {
        return;
    }
    if (span_ns < STALE_SURVEY_NS && cycles > stamper->survey_cycles) {
        stamper->scale = ((uint64_t)span_ns << 32U) / (cycles - stamper->survey_cycles);
    }
    stamper->survey_cycles = cycles;
    stamper->survey_ns = now_ns;
}

int64_t weir_stamper_anchor(struct weir_stamper *stamper)
{
    if (!stamper->has_counter) {
        return weir_clock_wall_ns();
    }
    /* The counter first: time lost between the two then counts as passed, and ends the window. */
    stamper->anchor_cycles = weir_cycles();
    int64_t now_ns = weir_clock_wall_ns();
    /* An estimate that ran ahead must not make time go back. A real step back is larger. */
    if (now_ns < stamper->last_ns && stamper->last_ns - now_ns < WINDOW_NS) {
        now_ns = stamper->last_ns;
    }
    stamper->anchor_ns = now_ns;
    stamper->last_ns = now_ns;
    /* A slow sender comes here for every message, and must not pay for a second clock each time. */
    if (stamper->window_cycles == 0 || stamper->anchor_cycles - stamper->survey_cycles >=
                                           stamper->window_cycles * (SURVEY_NS / WINDOW_NS)) {
        measure_rate(stamper);
        stamper->window_cycles =
            stamper->scale == 0 ? 0 : ((uint64_t)WINDOW_NS << 32U) / stamper->scale;
    }
    return now_ns;
}
