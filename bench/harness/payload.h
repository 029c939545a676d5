/*
 * The message that every system carries, and the checks that every consumer makes.
 *
 * A producer writes each byte: a stamp, and then a filling that depends on the sequence number. A
 * consumer checks the order and reads the filling in each cache line, so no system gains by leaving
 * the bytes in the producer's cache. The stamp of a producer's last message says so, which tells
 * the consumer how many to expect.
 */
#ifndef BENCH_PAYLOAD_H
#define BENCH_PAYLOAD_H

#include "harness/support.h"
#include "histogram.h"

#include <inttypes.h>
#include <string.h>

#define STAMP_BYTES 16U
#define STAMP_LAST_BIT 15
#define STAMP_SEQUENCE_SHIFT 16

struct stamp {
    uint64_t sequence;
    int64_t due_ns; /* when it was meant to be sent, or 0 if that is not measured */
    uint32_t producer;
    bool is_last;
};

struct checker {
    size_t message_bytes;
    uint32_t producers;
    uint32_t partitions;
    uint32_t ended;    /* producers whose last message has come */
    uint64_t expected; /* from those */
    uint64_t received;
    uint64_t *next; /* the least sequence number that may come, by partition and producer */
    struct histogram *latency;
};

static inline void payload_write(void *value, size_t size, const struct stamp *stamp)
{
    const uint64_t word = stamp->sequence << STAMP_SEQUENCE_SHIFT |
                          (uint64_t)stamp->is_last << STAMP_LAST_BIT | stamp->producer;
    unsigned char *bytes = value;
    memcpy(bytes, &word, sizeof word);
    memcpy(bytes + sizeof word, &stamp->due_ns, sizeof stamp->due_ns);
    memset(bytes + STAMP_BYTES, (unsigned char)stamp->sequence, size - STAMP_BYTES);
}

/* `size` is at least STAMP_BYTES. */
static inline struct stamp payload_read(const void *value, size_t size)
{
    const unsigned char *bytes = value;
    uint64_t word;
    memcpy(&word, bytes, sizeof word);
    struct stamp stamp = {.sequence = word >> STAMP_SEQUENCE_SHIFT,
                          .producer = (uint32_t)word & ((1U << STAMP_LAST_BIT) - 1),
                          .is_last = (word >> STAMP_LAST_BIT & 1) != 0};
    memcpy(&stamp.due_ns, bytes + sizeof word, sizeof stamp.due_ns);

    const unsigned filling = (unsigned char)stamp.sequence;
    unsigned wrong = size > STAMP_BYTES ? bytes[size - 1] ^ filling : 0;
    for (size_t position = CACHE_LINE; position < size; position += CACHE_LINE) {
        wrong |= bytes[position] ^ filling;
    }
    if (wrong != 0) {
        fail("message %" PRIu64 " has the wrong bytes", stamp.sequence);
    }
    return stamp;
}

/* A stable choice among `keys` that does not follow the sequence numbers. */
static inline uint32_t stamp_key(const struct stamp *stamp, uint32_t keys)
{
    const uint32_t mixed = ((uint32_t)stamp->sequence + (stamp->producer << 24)) * 2654435761U;
    return (uint32_t)((uint64_t)mixed * keys >> 32);
}

static inline void checker_accept(struct checker *checker, uint32_t partition,
                                  const struct stamp *stamp)
{
    if (stamp->producer >= checker->producers || partition >= checker->partitions) {
        fail("a message names producer %" PRIu32 " and partition %" PRIu32, stamp->producer,
             partition);
    }
    /* One partition of several sees only some numbers, so there a loss shows in the total. */
    uint64_t *next = &checker->next[partition * checker->producers + stamp->producer];
    if (stamp->sequence != *next && (checker->partitions == 1 || stamp->sequence < *next)) {
        fail("message %" PRIu64 " came when %" PRIu64 " was next", stamp->sequence, *next);
    }
    *next = stamp->sequence + 1;
    checker->received++;
    if (stamp->is_last) {
        checker->ended++;
        checker->expected += stamp->sequence + 1;
    }
    if (stamp->due_ns != 0) {
        histogram_add(checker->latency, monotonic_ns() - stamp->due_ns);
    }
}

static inline void checker_take(struct checker *checker, uint32_t partition, const void *value,
                                size_t size)
{
    if (size != checker->message_bytes) {
        fail("a message has %zu bytes and not %zu", size, checker->message_bytes);
    }
    const struct stamp stamp = payload_read(value, size);
    checker_accept(checker, partition, &stamp);
}

static inline bool checker_is_done(const struct checker *checker)
{
    return checker->ended == checker->producers && checker->received == checker->expected;
}

#endif
