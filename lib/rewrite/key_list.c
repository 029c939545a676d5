#include "rewrite/key_list.h"

#include "log/seek.h"
#include "log/visit.h"
#include "os/vector.h"
#include "rewrite/tally.h"

/* The keys that hold the most so far, as a heap with the least of them first. */
struct leaders {
    struct weir_key_info *keys;
    size_t count;
    size_t capacity;
    size_t most;
    size_t all;
    bool lacks_memory;
};

static bool holds_less(const struct weir_key_info *left, const struct weir_key_info *right)
{
    if (left->messages != right->messages || left->bytes != right->bytes) {
        return left->messages != right->messages ? left->messages < right->messages
                                                 : left->bytes < right->bytes;
    }
    return memcmp(left->key, right->key, sizeof left->key) > 0;
}

/* Puts a key in the place of the first. */
static void sink_leader(struct leaders *leaders, const struct weir_key_info *key)
{
    struct weir_key_info *keys = leaders->keys;
    size_t at = 0;
    for (size_t child = 1; child < leaders->count; child = 2 * at + 1) {
        child += child + 1 < leaders->count && holds_less(&keys[child + 1], &keys[child]);
        if (!holds_less(&keys[child], key)) {
            break;
        }
        keys[at] = keys[child];
        at = child;
    }
    keys[at] = *key;
}

static void add_leader(struct leaders *leaders, const struct weir_key_info *key)
{
    struct weir_key_info *keys =
        weir_vector_grow(leaders->keys, &leaders->capacity, leaders->count + 1, sizeof *keys);
    if (keys == NULL) {
        leaders->lacks_memory = true;
        return;
    }
    size_t at = leaders->count++;
    for (; at > 0 && holds_less(key, &keys[(at - 1) / 2]); at = (at - 1) / 2) {
        keys[at] = keys[(at - 1) / 2];
    }
    keys[at] = *key;
    leaders->keys = keys;
}

static void offer_leader(void *context, struct weir_tally *tally)
{
    struct leaders *leaders = context;
    struct weir_key_info key = {.messages = tally->count,
                                .bytes = tally->bytes,
                                .key_size = tally->key_size,
                                .partition = tally->partition};
    memcpy(key.key, tally->key, (size_t)weir_min(tally->key_size, sizeof key.key));
    leaders->all++;
    if (leaders->count < leaders->most) {
        add_leader(leaders, &key);
    } else if (leaders->count > 0 && holds_less(leaders->keys, &key)) {
        sink_leader(leaders, &key);
    }
}

static bool count_keyed(void *context, const struct weir_message *message)
{
    struct weir_tallies *tallies = context;
    if (message->key != NULL) {
        (void)weir_tallies_count(tallies, message);
    }
    return tallies->failure == WEIR_OK;
}

static int count_round(struct weir_log *log, struct weir_tallies *tallies,
                       struct weir_visitor *visitor, struct weir_error *error)
{
    const int code = weir_tallies_begin(tallies, weir_log_messages(log), error);
    if (code < 0 || weir_log_serving(log) == 0) {
        return code < 0 ? code : weir_log_fail_offline(log, error);
    }
    return weir_log_visit(log, weir_log_skip_expired(log, atomic_load(&log->start)),
                          atomic_load(&log->end), visitor, count_keyed, tallies, error);
}

/*
 * A round that does not fit is replaced by its two halves, so no key is offered twice. They differ
 * in the next higher bit, so the rounds are taken in the order of their bits reversed.
 */
static int offer_log(struct weir_log *log, struct weir_tallies *tallies, struct leaders *leaders,
                     struct weir_visitor *visitor, struct weir_error *error)
{
    int code = WEIR_OK;
    tallies->rounds = 1;
    tallies->round = 0;
    while (code == WEIR_OK && (code = count_round(log, tallies, visitor, error)) == WEIR_OK) {
        const uint32_t round = tallies->round;
        if (tallies->failure != WEIR_OK) {
            code = weir_tallies_split(tallies, error);
            tallies->round = round;
            continue;
        }
        weir_tallies_each(tallies, offer_leader, leaders);
        uint32_t bit = tallies->rounds / 2;
        for (; (tallies->round & bit) != 0; bit /= 2) {
            tallies->round ^= bit;
        }
        tallies->round |= bit;
        if (bit == 0) {
            break;
        }
    }
    return code;
}

int weir_key_list_fill(struct weir_quota *quota, uint64_t table_bytes, struct weir_listing *listing,
                       struct weir_error *error)
{
    struct weir_tallies tallies = {.most_bytes = table_bytes, .seed = weir_sys_random()};
    struct weir_visitor visitor = {0};
    struct leaders leaders = {.most = listing->capacity};
    int code = WEIR_OK;
    for (uint32_t partition = 0; partition < quota->topic_files.partitions && code == WEIR_OK;
         partition++) {
        code = offer_log(&quota->logs[partition], &tallies, &leaders, &visitor, error);
    }
    code = code == WEIR_OK && leaders.lacks_memory ? weir_fail_memory(error) : code;
    const size_t count = code < 0 ? 0 : leaders.count;
    while (code == WEIR_OK && leaders.count > 1) {
        const struct weir_key_info last = leaders.keys[--leaders.count];
        leaders.keys[leaders.count] = leaders.keys[0];
        sink_leader(&leaders, &last);
    }
    for (size_t at = 0; at < count; at++) {
        weir_listing_add(listing, &leaders.keys[at], sizeof *leaders.keys);
    }
    weir_tallies_free(&tallies);
    weir_visitor_destroy(&visitor);
    weir_sys_free(leaders.keys);
    return code < 0 ? code : (int)weir_min(leaders.all, INT32_MAX);
}
