/*
 * Kafka's key hash, which is murmur2 with its own seed, so that a key's partition is the same here
 * and on a cluster.
 */
#ifndef WEIR_BASE_HASH_H
#define WEIR_BASE_HASH_H

#include <stddef.h>
#include <stdint.h>

uint32_t weir_hash_key(const void *key, size_t size);

static inline uint32_t weir_hash_partition(const void *key, size_t size, uint32_t partitions)
{
    return (weir_hash_key(key, size) & (uint32_t)INT32_MAX) % partitions;
}

#endif
