#include "os/wait_set.h"

#include "base/assert.h"
#include "base/bytes.h"
#include "os/sys.h"

/* From linux/membarrier.h, which musl's compilers do not see. */
#define BARRIER_RUN 8
#define BARRIER_REGISTER 16

void weir_wait_set_arm(struct weir_wait_set *wait_set, uint32_t slot)
{
    weir_assert(slot < WEIR_WAITERS);
    /* The word before the summary, and the other way round in waking, so no bit is missed. */
    atomic_fetch_or(&wait_set->words[slot / 64], UINT64_C(1) << slot % 64);
    atomic_fetch_or(&wait_set->summary, weir_bit(slot / 64));
}

void weir_wait_set_disarm(struct weir_wait_set *wait_set, uint32_t slot)
{
    weir_assert(slot < WEIR_WAITERS);
    atomic_fetch_and(&wait_set->words[slot / 64], ~(UINT64_C(1) << slot % 64));
}

void weir_wait_set_wake_armed(struct weir_wait_set *wait_set, struct weir_waiter *table)
{
    for (uint32_t words = atomic_exchange(&wait_set->summary, 0); words != 0; words &= words - 1) {
        const uint32_t word = weir_bit_first(words);
        for (uint64_t bits = atomic_exchange(&wait_set->words[word], 0); bits != 0;
             bits &= bits - 1) {
            weir_waiter_signal(&table[word * 64 + (uint32_t)__builtin_ctzll(bits)]);
        }
    }
}

bool weir_fence_prepare(void)
{
    return weir_sys_membarrier(BARRIER_REGISTER) == 0 && weir_sys_membarrier(BARRIER_RUN) == 0;
}

void weir_fence_others(void)
{
    (void)weir_sys_membarrier(BARRIER_RUN);
}
