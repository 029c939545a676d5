#include "base/hash.h"

#include <weir.h>

#include "base/bytes.h"

#define KAFKA_SEED 0x9747b28cU
#define MURMUR_FACTOR 0x5bd1e995U

uint32_t weir_hash_key(const void *key, size_t size)
{
    const uint8_t *next = key;
    uint32_t hash = KAFKA_SEED ^ (uint32_t)size;
    for (; size >= 4; size -= 4, next += 4) {
        const uint32_t word = weir_load32(next) * MURMUR_FACTOR;
        hash = (hash * MURMUR_FACTOR) ^ ((word ^ (word >> 24U)) * MURMUR_FACTOR);
    }
    for (size_t index = 0; index < size; index++) {
        hash ^= (uint32_t)next[index] << (8 * index);
    }
    if (size > 0) {
        hash *= MURMUR_FACTOR;
    }
    hash = (hash ^ (hash >> 13U)) * MURMUR_FACTOR;
    return hash ^ (hash >> 15U);
}

uint32_t weir_partition_of_key(const void *key, size_t key_size, uint32_t partitions)
{
    return partitions == 0 ? 0 : weir_hash_partition(key, key == NULL ? 0 : key_size, partitions);
}
