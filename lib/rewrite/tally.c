#include "rewrite/tally.h"

#include <inttypes.h>

#include "base/bytes.h"
#include "os/sys.h"

#define CHUNK_BYTES (16 * 1024U)
#define BYTES_PER_BUCKET 128U
#define MOST_ROUNDS 65536U

/* weir.h states this bound: a tally, the padding of its key, and its part of the buckets. */
_Static_assert(offsetof(struct weir_tally, key) + 7 + sizeof(void *) <= 72, "a key's stated size");

struct weir_tally_chunk {
    struct weir_tally_chunk *next;
    size_t used;
    size_t capacity;
    _Alignas(uint64_t) uint8_t bytes[];
};

static uint64_t mix(uint64_t state, uint64_t word)
{
    state = (state ^ word) * UINT64_C(0xd6e8feb86659fd93);
    state = (state ^ state >> 32U) * UINT64_C(0x9e3779b97f4a7c15);
    return state ^ state >> 29U;
}

/* It has a random seed, since keys that were made to collide could not be split into rounds. */
static uint64_t hash_of(const struct weir_tallies *tallies, const struct weir_message *message)
{
    const uint8_t *key = message->key;
    uint64_t state = mix(tallies->seed, (uint64_t)message->partition << 32U | message->key_size);
    uint64_t rest = 0;
    uint32_t at = 0;
    for (; at + 8 <= message->key_size; at += 8) {
        state = mix(state, weir_load64(key + at));
    }
    for (; at < message->key_size; at++) {
        rest = rest << 8U | key[at];
    }
    return mix(state, rest);
}

void weir_tallies_free(struct weir_tallies *tallies)
{
    while (tallies->chunks != NULL) {
        struct weir_tally_chunk *chunk = tallies->chunks;
        tallies->chunks = chunk->next;
        weir_sys_free(chunk);
    }
    weir_sys_free((void *)tallies->buckets);
    tallies->buckets = NULL;
    tallies->bucket_count = 0;
}

int weir_tallies_begin(struct weir_tallies *tallies, uint64_t messages, struct weir_error *error)
{
    const size_t bucket_count =
        (size_t)weir_min(weir_min(messages / tallies->rounds + 1, INT32_MAX / BYTES_PER_BUCKET),
                         tallies->most_bytes / BYTES_PER_BUCKET);
    weir_tallies_free(tallies);
    tallies->bytes = bucket_count * sizeof(struct weir_tally *);
    tallies->count = 0;
    tallies->failure = WEIR_OK;
    tallies->buckets = weir_sys_allocate((size_t)tallies->bytes);
    tallies->bucket_count = tallies->buckets == NULL ? 0 : bucket_count;
    return tallies->buckets == NULL ? weir_fail_memory(error) : WEIR_OK;
}

/* Returns the link to its tally, or to where that would go; or NULL in another round. */
static struct weir_tally **find_link(const struct weir_tallies *tallies,
                                     const struct weir_message *message, uint64_t hash)
{
    if ((hash >> 32U & (tallies->rounds - 1)) != tallies->round) {
        return NULL;
    }
    struct weir_tally **link =
        &tallies->buckets[(uint64_t)(uint32_t)hash * tallies->bucket_count >> 32U];
    for (; *link != NULL; link = &(*link)->next) {
        const struct weir_tally *tally = *link;
        if (tally->hash == hash >> 48U && tally->partition == message->partition &&
            tally->key_size == message->key_size && tally->has_key == (message->key != NULL) &&
            (message->key == NULL || memcmp(tally->key, message->key, message->key_size) == 0)) {
            break;
        }
    }
    return link;
}

struct weir_tally *weir_tallies_find(const struct weir_tallies *tallies,
                                     const struct weir_message *message)
{
    struct weir_tally *const *link = find_link(tallies, message, hash_of(tallies, message));
    return link == NULL ? NULL : *link;
}

static struct weir_tally *allocate_tally(struct weir_tallies *tallies, uint32_t key_size)
{
    const size_t size = weir_pad8((uint32_t)offsetof(struct weir_tally, key) + key_size);
    struct weir_tally_chunk *chunk = tallies->chunks;
    if (chunk == NULL || chunk->capacity - chunk->used < size) {
        const size_t capacity = size * (CHUNK_BYTES / size + 1);
        const bool fits = tallies->bytes + sizeof *chunk + capacity <= tallies->most_bytes;
        chunk = fits ? weir_sys_allocate(sizeof *chunk + capacity) : NULL;
        if (chunk == NULL) {
            tallies->failure = fits ? WEIR_E_NO_MEMORY : WEIR_E_FULL;
            return NULL;
        }
        chunk->next = tallies->chunks;
        chunk->capacity = capacity;
        tallies->chunks = chunk;
        tallies->bytes += sizeof *chunk + capacity;
    }
    chunk->used += size;
    tallies->count++;
    return (struct weir_tally *)(void *)(chunk->bytes + chunk->used - size);
}

struct weir_tally *weir_tallies_count(struct weir_tallies *tallies,
                                      const struct weir_message *message)
{
    const uint64_t hash = hash_of(tallies, message);
    struct weir_tally **link = find_link(tallies, message, hash);
    struct weir_tally *tally = link == NULL ? NULL : *link;
    if (link != NULL && tally == NULL &&
        (tally = *link = allocate_tally(tallies, message->key_size)) != NULL) {
        tally->hash = (uint16_t)(hash >> 48U);
        tally->partition = (uint16_t)message->partition;
        tally->key_size = (uint16_t)message->key_size;
        tally->has_key = message->key != NULL;
        if (message->key != NULL) {
            memcpy(tally->key, message->key, message->key_size);
        }
    }
    if (tally != NULL) {
        tally->count += tally->count < UINT32_MAX;
        tally->bytes += weir_message_bytes(message);
        tally->last = message->offset;
    }
    return tally;
}

int weir_tallies_split(struct weir_tallies *tallies, struct weir_error *error)
{
    if (tallies->failure == WEIR_E_NO_MEMORY) {
        return weir_fail_memory(error);
    }
    if (tallies->rounds == MOST_ROUNDS) {
        return weir_fail(error, WEIR_E_LIMIT,
                         "key_table_bytes is %" PRIu64 ", which is too little for the topic's keys",
                         tallies->most_bytes);
    }
    tallies->rounds *= 2;
    tallies->round = 0;
    return WEIR_OK;
}

void weir_tallies_each(const struct weir_tallies *tallies,
                       void (*call)(void *context, struct weir_tally *tally), void *context)
{
    for (size_t bucket = 0; bucket < tallies->bucket_count; bucket++) {
        for (struct weir_tally *tally = tallies->buckets[bucket]; tally != NULL;
             tally = tally->next) {
            call(context, tally);
        }
    }
}
