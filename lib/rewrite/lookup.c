#include "rewrite/lookup.h"

#include "base/cancel.h"
#include "base/hash.h"
#include "format/extras.h"
#include "log/key_index.h"
#include "log/seek.h"
#include "os/vector.h"
#include "rewrite/tally.h"

#define HASHES_AT_ONCE 16U
#define MOST_SEARCHES 8U

/* The hashes of the offsets from `base` on. An offset without a key has any. */
struct weir_tail {
    uint32_t *hashes;
    size_t count;
    size_t capacity;
    uint64_t base;
};

/* A copy of a message. */
struct match {
    struct match *newer;
    struct weir_message message;
    _Alignas(uint64_t) uint8_t bytes[];
};

struct search {
    const struct weir_lookup *lookup;
    struct weir_log *log;
    struct weir_visitor *visitor;
    uint32_t hash;
    struct match *oldest;
    uint32_t count;
    bool is_deleted; /* a tombstone has been met */
    bool lacks_memory;

    /* Of the range that is being read. */
    struct match *first;
    struct match *last;
    uint32_t found;
};

void weir_lookups_init(struct weir_lookups *lookups)
{
    weir_mutex_init(&lookups->lock, WEIR_RANK_LOOKUP);
}

void weir_lookups_destroy(struct weir_lookups *lookups)
{
    for (uint32_t partition = 0; partition < lookups->tail_count; partition++) {
        weir_sys_free(lookups->tails[partition].hashes);
    }
    weir_sys_free(lookups->tails);
    weir_visitor_destroy(&lookups->visitor);
    weir_mutex_destroy(&lookups->lock);
}

static bool note_hash(void *context, const struct weir_message *message)
{
    struct weir_tail *tail = context;
    tail->count = (size_t)(message->next_offset - tail->base);
    if (message->key != NULL) {
        tail->hashes[tail->count - 1] = weir_hash_key(message->key, message->key_size);
    }
    return true;
}

/* Makes it cover the offsets from `from` to `end`. */
static int update_tail(struct weir_tail *tail, struct search *search, uint64_t from, uint64_t end,
                       struct weir_error *error)
{
    const size_t kept = from < tail->base ? 0 : (size_t)weir_less(tail->base + tail->count, from);
    if (kept > 0 && from > tail->base) {
        memmove(tail->hashes, tail->hashes + (from - tail->base), kept * sizeof *tail->hashes);
    }
    tail->base = from;
    tail->count = kept;
    uint32_t *hashes =
        weir_vector_grow(tail->hashes, &tail->capacity, (size_t)(end - from), sizeof *hashes);
    if (hashes == NULL) {
        return weir_fail_memory(error);
    }
    tail->hashes = hashes;
    return weir_log_visit(search->log, from + kept, end, search->visitor, note_hash, tail, error);
}

/* Returns one more than the highest place below `count` that has the hash, or 0. */
static size_t find_in_tail(const struct weir_tail *tail, size_t count, uint32_t hash)
{
    for (; count >= HASHES_AT_ONCE; count -= HASHES_AT_ONCE) {
        /* With no way out of this loop, it becomes a few vector instructions. */
        const uint32_t *hashes = tail->hashes + count - HASHES_AT_ONCE;
        uint32_t matches = 0;
        for (uint32_t at = 0; at < HASHES_AT_ONCE; at++) {
            matches |= hashes[at] == hash;
        }
        if (matches != 0) {
            break;
        }
    }
    while (count > 0 && tail->hashes[count - 1] != hash) {
        count--;
    }
    return count;
}

static struct match *copy_match(const struct weir_message *message)
{
    struct match *match = weir_sys_allocate(sizeof *match + (size_t)weir_message_bytes(message));
    if (match != NULL) {
        uint8_t *key = match->bytes + message->value_size;
        match->message = *message;
        match->message.value = memcpy(match->bytes, message->value, message->value_size);
        match->message.key = memcpy(key, message->key, message->key_size);
        match->message.headers =
            memcpy(key + message->key_size, message->headers, message->headers_size);
    }
    return match;
}

static void forget_first_match(struct search *search)
{
    struct match *match = search->first;
    search->first = match->newer;
    search->found--;
    weir_sys_free(match);
}

static bool collect_match(void *context, const struct weir_message *message)
{
    struct search *search = context;
    const struct weir_lookup *lookup = search->lookup;
    if (message->key == NULL || message->key_size != lookup->key_size ||
        memcmp(message->key, lookup->key, lookup->key_size) != 0) {
        return true;
    }
    const bool deletes = weir_extras_of(message).is_tombstone;
    search->is_deleted = search->is_deleted || deletes;
    while (search->found > (deletes ? 0 : lookup->most - search->count - 1)) {
        forget_first_match(search);
    }
    struct match *match = deletes ? NULL : copy_match(message);
    if (match != NULL) {
        *(search->first == NULL ? &search->first : &search->last->newer) = match;
        search->last = match;
        search->found++;
    }
    search->lacks_memory = !deletes && match == NULL;
    return !search->lacks_memory;
}

/* Reads a range that is older than all before it. */
static int search_range(struct search *search, uint64_t from, uint64_t to, struct weir_error *error)
{
    const int code =
        weir_log_visit(search->log, from, to, search->visitor, collect_match, search, error);
    if (search->first != NULL) {
        search->last->newer = search->oldest;
        search->oldest = search->first;
    }
    search->count += search->found;
    search->first = NULL;
    search->found = 0;
    return code == WEIR_OK && search->lacks_memory ? weir_fail_memory(error) : code;
}

static bool goes_on_searching(const struct search *search, int code)
{
    return code == WEIR_OK && !search->is_deleted && search->count < search->lookup->most;
}

static int search_log(struct search *search, struct weir_tail *tail, struct weir_error *error)
{
    struct weir_log *log = search->log;
    /* A vector may be twice as large as it must, and is there twice while it grows. */
    const uint64_t most_hashes =
        search->lookup->table_bytes / (3 * sizeof *tail->hashes) / log->topic_files->partitions;
    const uint64_t start = weir_log_skip_expired(log, atomic_load(&log->start));
    const uint64_t unindexed = weir_max(weir_log_unindexed_from(log), start);
    const uint64_t end = weir_max(atomic_load(&log->end), unindexed);
    uint64_t before = weir_max(unindexed, weir_less(end, most_hashes));
    int code = update_tail(tail, search, before, end, error);
    for (size_t count = tail->count;
         goes_on_searching(search, code) && (count = find_in_tail(tail, count, search->hash)) > 0;
         count--) {
        code = search_range(search, before + count - 1, before + count, error);
    }
    for (uint64_t offset = 0; goes_on_searching(search, code) && before > start; before = offset) {
        const enum weir_key_search result = weir_log_find_key(log, search->hash, &before, &offset);
        if (result == WEIR_KEY_ABSENT || before <= start || offset < start) {
            break;
        }
        code = search_range(search, offset, result == WEIR_KEY_FOUND ? offset + 1 : before, error);
    }
    return code;
}

static void free_matches(struct search *search)
{
    for (search->first = search->oldest; search->first != NULL;) {
        forget_first_match(search);
    }
    search->oldest = NULL;
    search->count = 0;
    search->found = 0;
}

static int search_locked(struct weir_lookups *lookups, struct search *search,
                         struct weir_error *error)
{
    const uint32_t partitions = search->log->topic_files->partitions;
    if (lookups->tails == NULL) {
        lookups->tails = weir_sys_allocate(partitions * sizeof *lookups->tails);
        lookups->tail_count = lookups->tails == NULL ? 0 : partitions;
    }
    if (lookups->tails == NULL) {
        return weir_fail_memory(error);
    }
    /* A rewrite may take the messages that it was heading for, in favour of some that came later.
     */
    for (uint32_t tries = 0;;) {
        const uint64_t end = atomic_load(&search->log->end);
        const uint32_t replacements = atomic_load(&search->log->replacements);
        const int code = weir_log_serving(search->log) == 0
                             ? weir_log_fail_offline(search->log, error)
                             : search_log(search, &lookups->tails[search->log->partition], error);
        if (!goes_on_searching(search, code) || atomic_load(&search->log->end) == end ||
            atomic_load(&search->log->replacements) == replacements || ++tries == MOST_SEARCHES) {
            return code;
        }
        free_matches(search);
    }
}

int weir_lookups_find(struct weir_lookups *lookups, struct weir_log *log,
                      const struct weir_lookup *lookup, struct weir_error *error)
{
    struct search search = {.lookup = lookup,
                            .log = log,
                            .visitor = &lookups->visitor,
                            .hash = weir_hash_key(lookup->key, lookup->key_size)};
    atomic_fetch_add(&lookups->count, 1);
    weir_lock(&lookups->lock);
    const int code = search_locked(lookups, &search, error);
    weir_unlock(&lookups->lock);
    const int count = (int)search.count;
    const int cancel_state = weir_cancel_suspend();
    for (struct match *match = search.oldest; match != NULL && code == WEIR_OK;
         match = match->newer) {
        match->message.topic = lookup->topic;
        lookup->on_message(lookup->context, &match->message);
    }
    weir_cancel_resume(cancel_state);
    free_matches(&search);
    return code < 0 ? code : count;
}
