#include "base/siphash.h"

#include "base/bytes.h"

#define FINAL_ROUNDS 3U

static inline uint64_t turn_left(uint64_t word, uint32_t bits)
{
    return word << bits | word >> (64 - bits);
}

static inline __attribute__((always_inline)) void sip_round(uint64_t state[4])
{
    state[0] += state[1];
    state[2] += state[3];
    state[1] = turn_left(state[1], 13) ^ state[0];
    state[3] = turn_left(state[3], 16) ^ state[2];
    state[0] = turn_left(state[0], 32) + state[3];
    state[2] += state[1];
    state[1] = turn_left(state[1], 17) ^ state[2];
    state[3] = turn_left(state[3], 21) ^ state[0];
    state[2] = turn_left(state[2], 32);
}

static inline __attribute__((always_inline)) void sip_absorb(uint64_t state[4], uint64_t word)
{
    state[3] ^= word;
    sip_round(state);
    state[0] ^= word;
}

static inline __attribute__((always_inline)) uint64_t sip_squeeze(uint64_t state[4])
{
    for (uint32_t round = 0; round < FINAL_ROUNDS; round++) {
        sip_round(state);
    }
    return state[0] ^ state[1] ^ state[2] ^ state[3];
}

struct weir_wide weir_siphash(struct weir_wide key, const uint8_t *bytes, size_t size)
{
    uint64_t state[4] = {
        key.first ^ UINT64_C(0x736f6d6570736575), key.second ^ UINT64_C(0x646f72616e646f6d) ^ 0xeeU,
        key.first ^ UINT64_C(0x6c7967656e657261), key.second ^ UINT64_C(0x7465646279746573)};
    uint64_t last = (uint64_t)size << 56U;
    for (; size >= 8; size -= 8, bytes += 8) {
        sip_absorb(state, weir_load64(bytes));
    }
    for (size_t at = 0; at < size; at++) {
        last |= (uint64_t)bytes[at] << (8 * at);
    }
    sip_absorb(state, last);
    state[2] ^= 0xeeU;
    const uint64_t first = sip_squeeze(state);
    state[1] ^= 0xddU;
    return (struct weir_wide){first, sip_squeeze(state)};
}
