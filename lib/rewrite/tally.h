/*
 * A bounded table with a *tally* for each key of each partition. Messages without a key share one.
 *
 * Keys are compared whole, so two never share a tally. If they do not all fit, they are counted in
 * *rounds*: each takes the keys whose hashes lie in one part of the range.
 */
#ifndef WEIR_REWRITE_TALLY_H
#define WEIR_REWRITE_TALLY_H

#include "base/bytes.h"
#include "base/error.h"

#include <stdbool.h>

struct weir_tally {
    struct weir_tally *next;
    uint64_t bytes;
    uint64_t last;      /* the newest offset */
    uint64_t tombstone; /* one more than the offset of the newest, or 0 */
    uint64_t cut;       /* messages below it may go */
    uint32_t count;     /* it stops at UINT32_MAX */
    uint32_t seen;
    uint16_t hash; /* a part of it */
    uint16_t partition;
    uint16_t key_size;
    bool has_key;
    bool has_older; /* than its tombstone */
    bool drops_tombstone;
    uint8_t key[];
};

struct weir_tally_chunk;

/* It starts as zeros, but for the first three fields. */
struct weir_tallies {
    uint64_t most_bytes;
    uint64_t seed;
    uint32_t rounds; /* a power of two */

    uint32_t round;
    struct weir_tally **buckets;
    size_t bucket_count;
    struct weir_tally_chunk *chunks;
    uint64_t bytes;
    uint64_t count;
    int failure; /* WEIR_E_FULL or WEIR_E_NO_MEMORY, once a key was left out */
};

/* Empties it for a round of at most so many messages. */
int weir_tallies_begin(struct weir_tallies *tallies, uint64_t messages, struct weir_error *error);

/* Returns NULL if the key is of another round, or has no tally. */
struct weir_tally *weir_tallies_find(const struct weir_tallies *tallies,
                                     const struct weir_message *message);

/* The same, but makes one if there is room, and counts the message. */
struct weir_tally *weir_tallies_count(struct weir_tallies *tallies,
                                      const struct weir_message *message);

/* After a failure: doubles the rounds, and goes back to the first. */
int weir_tallies_split(struct weir_tallies *tallies, struct weir_error *error);

void weir_tallies_each(const struct weir_tallies *tallies,
                       void (*call)(void *context, struct weir_tally *tally), void *context);

void weir_tallies_free(struct weir_tallies *tallies);

static inline uint64_t weir_message_bytes(const struct weir_message *message)
{
    return (uint64_t)message->key_size + message->headers_size + message->value_size;
}

#endif
