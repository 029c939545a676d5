/*
 * The wall clock at the price of the cycle counter, for one thread at a time.
 *
 * The real clock is read at least every 100 microseconds, and the counter, whose rate is learned
 * from those readings, fills in between. A counter that jumps only causes an early reading, and a
 * step of the clock shows within that span. Without a steady counter, every call reads the clock.
 */
#ifndef WEIR_OS_STAMP_H
#define WEIR_OS_STAMP_H

#include <stdbool.h>
#include <stdint.h>

struct weir_stamper {
    uint64_t anchor_cycles;
    uint64_t window_cycles; /* 0 until the rate is known */
    uint64_t scale;         /* nanoseconds a cycle, times 2^32 */
    int64_t anchor_ns;
    int64_t last_ns;
    uint64_t survey_cycles; /* where the measuring of the rate began */
    int64_t survey_ns;
    bool has_counter;
};

/* Slow under a hypervisor, so ask once. */
bool weir_stamper_is_possible(void);

int64_t weir_stamper_anchor(struct weir_stamper *stamper);

static inline uint64_t weir_cycles(void)
{
#if defined(__x86_64__)
    return __builtin_ia32_rdtsc();
#elif defined(__aarch64__)
    uint64_t cycles = 0;
    __asm__ volatile("mrs %0, cntvct_el0" : "=r"(cycles));
    return cycles;
#else
    return 0;
#endif
}

/* Sets `last_ns` from a reading of the counter, unless the clock must be read again. */
static inline bool weir_stamper_advance(struct weir_stamper *stamper, uint64_t cycles)
{
    const uint64_t elapsed = cycles - stamper->anchor_cycles;
    if (elapsed >= stamper->window_cycles) {
        return false;
    }
    stamper->last_ns = stamper->anchor_ns + (int64_t)((elapsed * stamper->scale) >> 32U);
    return true;
}

static inline int64_t weir_stamp(struct weir_stamper *stamper)
{
    return weir_stamper_advance(stamper, weir_cycles()) ? stamper->last_ns
                                                        : weir_stamper_anchor(stamper);
}

#endif
