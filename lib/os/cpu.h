/*
 * Hints to the processor: fetching memory ahead, and spinning.
 */
#ifndef WEIR_OS_CPU_H
#define WEIR_OS_CPU_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define WEIR_PREFETCH_STEP 256U
#define WEIR_PREFETCH_REACH 1024U

static inline void weir_prefetch(const uint8_t *address, bool writes)
{
    if (!writes) {
        __builtin_prefetch(address);
        return;
    }
#if defined(__x86_64__)
    /* The builtin would fall back to a read on the baseline, where this is at worst a no-op. */
    __asm__ volatile("prefetchw %0" : : "m"(*address));
#else
    __builtin_prefetch(address, 1);
#endif
}

/* Asks for every line of an object. */
static inline void weir_prefetch_all(const void *object, size_t size, bool writes)
{
    for (size_t at = 0; at < size; at += 64) {
        weir_prefetch((const uint8_t *)object + at, writes);
    }
    weir_prefetch((const uint8_t *)object + size - 1, writes);
}

static inline void weir_prefetch_four(const uint8_t *from, bool writes)
{
    weir_prefetch(from, writes);
    weir_prefetch(from + 64, writes);
    weir_prefetch(from + 128, writes);
    weir_prefetch(from + 192, writes);
}

/*
 * Asks for the lines of a message of `size` bytes, up to WEIR_PREFETCH_REACH of them: by then the
 * processor has seen the pattern. In fours, since a loop over lines costs more than a spare
 * request.
 */
static inline __attribute__((always_inline)) void weir_prefetch_span(const uint8_t *from,
                                                                     uint32_t size, bool writes)
{
    weir_prefetch_four(from, writes);
    for (uint32_t at = WEIR_PREFETCH_STEP;
         __builtin_expect(at < size, 0) && at < WEIR_PREFETCH_REACH; at += WEIR_PREFETCH_STEP) {
        weir_prefetch_four(from + at, writes);
    }
}

/* Writes what is there to every 64th byte, which takes those lines out of other cores' caches. */
static inline void weir_claim_span(volatile uint8_t *from, uint32_t size)
{
    for (size_t at = 0; at < size; at += 64) {
        from[at] = from[at];
    }
}

/* Tells the processor that this is a spin. */
static inline void weir_relax(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

/* Spins for about a microsecond, and leaves another core's cache lines alone meanwhile. */
static inline void weir_pause(void)
{
    for (uint32_t spins = 0; spins < 32; spins++) {
        weir_relax();
    }
}

#endif
