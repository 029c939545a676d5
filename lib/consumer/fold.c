#include "consumer/fold.h"

#include "base/assert.h"
#include "base/bytes.h"
#include "base/hash.h"
#include "format/extras.h"
#include "os/clock.h"
#include "os/sys.h"

/* An entry is in one queue, by when it closes. With repeats, it is in its partition's list too. */
enum chain {
    CHAIN_QUEUE,
    CHAIN_HOLDING
};
enum queue {
    QUEUE_TIMED,
    QUEUE_CATCHING_UP,
    QUEUE_DUE,
    QUEUES
};

struct entry {
    struct weir_message summary; /* its count is 0 while nothing is held */
    struct weir_fold_partition *partition;
    union {
        int64_t deadline_ns;
        uint64_t closed_at; /* once it is spent: how far its partition had been read */
    };
    int64_t opened_ns; /* the timestamp of the window's first message */
    struct {
        uint32_t before;
        uint32_t after;
    } links[2];
    uint32_t next; /* in its bucket, or among the free or the spent */
    uint32_t hash;
    int32_t rank; /* the highest of its window */
    uint16_t key_size;
    uint8_t queue;
    bool hides_rank; /* no message of that rank has been delivered */
};

/* weir.h states this bound: an entry, its bucket, and the padding of its slot. */
_Static_assert(sizeof(struct entry) + sizeof(uint32_t) + 15 <= 220, "the table's stated size");

struct weir_fold {
    struct entry *entries;
    uint8_t *slots; /* for each entry: the fold key, then the newest value, key and headers */
    uint32_t *buckets;
    weir_fold_key_fn *derive;
    weir_fold_rank_fn *rank;
    void *context;
    int64_t window_ns;
    uint64_t held;
    uint32_t capacity;
    uint32_t slot_bytes;
    uint32_t touched; /* entries that have ever been used */
    uint32_t free;
    uint32_t spent;
    struct weir_fold_list queues[QUEUES];
};

struct fold_key {
    const void *bytes;
    uint32_t size;
    uint32_t hash;
};

struct weir_fold *weir_fold_create(const struct weir_consumer_options *options)
{
    const uint32_t slot_bytes = weir_pad8(options->fold_message_bytes) + 8;
    const uint64_t each = sizeof(struct entry) + slot_bytes + sizeof(uint32_t);
    const uint64_t size = sizeof(struct weir_fold) + each * options->fold_keys;
    struct weir_fold *fold = size > SIZE_MAX / 2 ? NULL : weir_sys_allocate((size_t)size);
    if (fold != NULL) {
        fold->capacity = options->fold_keys;
        fold->slot_bytes = slot_bytes;
        fold->entries = (struct entry *)(void *)(fold + 1);
        fold->slots = (uint8_t *)(fold->entries + fold->capacity);
        fold->buckets = (uint32_t *)(void *)(fold->slots + (size_t)slot_bytes * fold->capacity);
        fold->derive = options->fold_key;
        fold->rank = options->fold_rank;
        fold->context = options->context;
        fold->window_ns = options->fold_window_ns;
    }
    return fold;
}

void weir_fold_destroy(struct weir_fold *fold)
{
    weir_sys_free(fold);
}

static struct entry *entry_at(const struct weir_fold *fold, uint32_t number)
{
    weir_assert(number != 0 && number <= fold->touched);
    return &fold->entries[number - 1];
}

static uint8_t *slot_of(const struct weir_fold *fold, uint32_t number)
{
    return fold->slots + (size_t)(number - 1) * fold->slot_bytes;
}

static void chain_append(const struct weir_fold *fold, struct weir_fold_list *list,
                         enum chain chain, uint32_t number)
{
    entry_at(fold, number)->links[chain].before = list->last;
    entry_at(fold, number)->links[chain].after = 0;
    if (list->last != 0) {
        entry_at(fold, list->last)->links[chain].after = number;
    } else {
        list->first = number;
    }
    list->last = number;
}

static void chain_remove(const struct weir_fold *fold, struct weir_fold_list *list,
                         enum chain chain, uint32_t number)
{
    const uint32_t before = entry_at(fold, number)->links[chain].before;
    const uint32_t after = entry_at(fold, number)->links[chain].after;
    if (before != 0) {
        entry_at(fold, before)->links[chain].after = after;
    } else {
        list->first = after;
    }
    if (after != 0) {
        entry_at(fold, after)->links[chain].before = before;
    } else {
        list->last = before;
    }
}

static void requeue(struct weir_fold *fold, uint32_t number, enum queue queue)
{
    struct entry *entry = entry_at(fold, number);
    chain_remove(fold, &fold->queues[entry->queue], CHAIN_QUEUE, number);
    entry->queue = (uint8_t)queue;
    chain_append(fold, &fold->queues[queue], CHAIN_QUEUE, number);
}

/* Takes an entry out of the table. One that held repeats is spent, and the others free at once. */
static void close_entry(struct weir_fold *fold, uint32_t number)
{
    struct entry *entry = entry_at(fold, number);
    uint32_t *link = &fold->buckets[entry->hash % fold->capacity];
    while (*link != number) {
        link = &entry_at(fold, *link)->next;
    }
    *link = entry->next;
    chain_remove(fold, &fold->queues[entry->queue], CHAIN_QUEUE, number);
    if (entry->summary.count > 0) {
        chain_remove(fold, &entry->partition->holding, CHAIN_HOLDING, number);
    }
    weir_assert(fold->held >= entry->summary.count && entry->partition->entries > 0);
    fold->held -= entry->summary.count;
    entry->partition->entries--;
    entry->closed_at = entry->partition->read_end;
    uint32_t *list = entry->summary.count > 0 ? &fold->spent : &fold->free;
    entry->next = *list;
    *list = number;
}

void weir_fold_recycle(struct weir_fold *fold)
{
    while (fold->spent != 0) {
        const uint32_t number = fold->spent;
        fold->spent = entry_at(fold, number)->next;
        entry_at(fold, number)->next = fold->free;
        fold->free = number;
    }
}

static uint32_t find_entry(const struct weir_fold *fold,
                           const struct weir_fold_partition *partition, const struct fold_key *key)
{
    uint32_t number = fold->buckets[key->hash % fold->capacity];
    for (; number != 0; number = entry_at(fold, number)->next) {
        const struct entry *entry = entry_at(fold, number);
        if (entry->hash == key->hash && entry->partition == partition &&
            entry->key_size == key->size &&
            memcmp(slot_of(fold, number), key->bytes, key->size) == 0) {
            break;
        }
    }
    return number;
}

static uint32_t open_entry(struct weir_fold *fold, struct weir_fold_partition *partition,
                           const struct fold_key *key, enum queue queue)
{
    uint32_t number = fold->free;
    if (number != 0) {
        fold->free = entry_at(fold, number)->next;
    } else if (fold->touched < fold->capacity) {
        number = ++fold->touched;
    } else {
        return 0;
    }
    uint32_t *bucket = &fold->buckets[key->hash % fold->capacity];
    *entry_at(fold, number) = (struct entry){.partition = partition,
                                             .next = *bucket,
                                             .hash = key->hash,
                                             .key_size = (uint16_t)key->size,
                                             .queue = (uint8_t)queue};
    *bucket = number;
    partition->entries++;
    memcpy(slot_of(fold, number), key->bytes, key->size);
    chain_append(fold, &fold->queues[queue], CHAIN_QUEUE, number);
    return number;
}

static struct weir_message summarise(const struct weir_message *before,
                                     const struct weir_message *newest)
{
    struct weir_message summary = *newest;
    summary.kind = WEIR_KIND_SUMMARY;
    if (before->count > 0) {
        summary.count = before->count + 1;
        summary.first_offset = before->first_offset;
        summary.first_ns = before->first_ns;
    }
    return summary;
}

static const void *keep_bytes(uint8_t **out, const void *bytes, size_t size)
{
    const void *kept = bytes == NULL ? NULL : memcpy(*out, bytes, size);
    *out += size;
    return kept;
}

static void hold_repeat(struct weir_fold *fold, uint32_t number, const struct weir_message *message)
{
    struct entry *entry = entry_at(fold, number);
    uint8_t *out = slot_of(fold, number) + weir_pad8(entry->key_size);
    if (entry->summary.count == 0) {
        chain_append(fold, &entry->partition->holding, CHAIN_HOLDING, number);
    }
    entry->summary = summarise(&entry->summary, message);
    entry->summary.value = keep_bytes(&out, message->value, message->value_size);
    entry->summary.key = keep_bytes(&out, message->key, message->key_size);
    entry->summary.headers = keep_bytes(&out, message->headers, message->headers_size);
    fold->held++;
}

static bool derive_key(const struct weir_fold *fold, const struct weir_message *message,
                       uint8_t buffer[WEIR_FOLD_KEY_BYTES], struct fold_key *key)
{
    *key = (struct fold_key){.bytes = message->key, .size = message->key_size};
    if (fold->derive != NULL) {
        const int64_t size = fold->derive(fold->context, message, buffer, WEIR_FOLD_KEY_BYTES);
        key->bytes = size < 0 || size > WEIR_FOLD_KEY_BYTES ? NULL : buffer;
        key->size = (uint32_t)size;
    }
    if (key->bytes == NULL || key->size > fold->slot_bytes - 8) {
        return false;
    }
    key->hash = weir_hash_key(key->bytes, key->size) + message->partition;
    return true;
}

static bool is_past_window(const struct weir_fold *fold, const struct entry *entry,
                           const struct weir_message *message, int64_t now_ns)
{
    return entry->queue == QUEUE_TIMED &&
           (now_ns >= entry->deadline_ns ||
            message->timestamp_ns >= weir_clock_after(entry->opened_ns, fold->window_ns));
}

static void start_window(const struct weir_fold *fold, uint32_t number,
                         const struct weir_message *message, int64_t now_ns)
{
    entry_at(fold, number)->deadline_ns = weir_clock_after(now_ns, fold->window_ns);
    entry_at(fold, number)->opened_ns = message->timestamp_ns;
}

/* While catching up, a summary ends with the highest message so far. A new entry keeps its rank. */
static void reveal_rank(struct weir_fold *fold, uint32_t number, const struct fold_key *key,
                        int64_t now_ns, struct weir_message *summary)
{
    struct weir_fold_partition *partition = entry_at(fold, number)->partition;
    const int32_t rank = entry_at(fold, number)->rank;
    *summary = entry_at(fold, number)->summary;
    close_entry(fold, number);
    number = open_entry(fold, partition, key, QUEUE_TIMED);
    if (number != 0) {
        start_window(fold, number, summary, now_ns);
        entry_at(fold, number)->rank = rank;
    }
}

static void hold_ranked(struct weir_fold *fold, uint32_t number, const struct weir_message *message,
                        int32_t rank, bool is_repeat)
{
    struct entry *entry = entry_at(fold, number);
    if (!is_repeat || rank > entry->rank) {
        entry->rank = rank;
        entry->hides_rank = true;
    }
    hold_repeat(fold, number, message);
}

uint32_t weir_fold_offer(struct weir_fold *fold, struct weir_fold_partition *partition,
                         const struct weir_message *message, int64_t now_ns, bool catches_up,
                         size_t room, struct weir_message out[2])
{
    uint8_t buffer[WEIR_FOLD_KEY_BYTES];
    struct fold_key key;
    uint32_t count = 0;
    out[0] = *message;
    if ((fold->window_ns == 0 && !catches_up && partition->entries == 0) ||
        !derive_key(fold, message, buffer, &key)) {
        return 1;
    }
    /* One with a deadline must not wait in the table. */
    const bool fits =
        weir_extras_of(message).deadline == NULL &&
        (uint64_t)key.size + message->key_size + message->headers_size + message->value_size <=
            fold->slot_bytes - 8;
    const int32_t rank = fold->rank == NULL ? 0 : fold->rank(fold->context, message);
    uint32_t number = find_entry(fold, partition, &key);
    if (number != 0 && entry_at(fold, number)->hides_rank && rank < entry_at(fold, number)->rank) {
        reveal_rank(fold, number, &key, now_ns, out);
        return 1;
    }
    if (number != 0 && !catches_up &&
        (rank > entry_at(fold, number)->rank ||
         is_past_window(fold, entry_at(fold, number), message, now_ns))) {
        out[0] = entry_at(fold, number)->summary;
        count = out[0].count > 0;
        close_entry(fold, number);
        number = 0;
        if (count == room) {
            return count;
        }
    }
    if (number != 0 && !fits) {
        /* It cannot be held, so it ends the window and is the summary's newest message itself. */
        const struct weir_message *held = &entry_at(fold, number)->summary;
        out[0] = held->count > 0 ? summarise(held, message) : *message;
        close_entry(fold, number);
        return 1;
    }
    const bool is_repeat = number != 0;
    if (!is_repeat && fits && (catches_up || fold->window_ns > 0)) {
        number = open_entry(fold, partition, &key, catches_up ? QUEUE_CATCHING_UP : QUEUE_TIMED);
    }
    if (number != 0 && (is_repeat || catches_up)) {
        if (catches_up && entry_at(fold, number)->queue == QUEUE_TIMED) {
            requeue(fold, number, QUEUE_CATCHING_UP);
        }
        hold_ranked(fold, number, message, rank, is_repeat);
        return count;
    }
    if (number != 0) {
        start_window(fold, number, message, now_ns);
        entry_at(fold, number)->rank = rank;
    }
    out[count] = *message;
    return count + 1;
}

bool weir_fold_next(struct weir_fold *fold, int64_t now_ns, struct weir_message *summary)
{
    for (;;) {
        uint32_t number = fold->queues[QUEUE_DUE].first;
        if (number == 0) {
            number = fold->queues[QUEUE_TIMED].first;
            if (number == 0 || entry_at(fold, number)->deadline_ns > now_ns) {
                return false;
            }
        }
        *summary = entry_at(fold, number)->summary;
        close_entry(fold, number);
        if (summary->count > 0) {
            return true;
        }
    }
}

int64_t weir_fold_deadline(const struct weir_fold *fold)
{
    const uint32_t first = fold->queues[QUEUE_TIMED].first;
    if (fold->queues[QUEUE_DUE].first != 0) {
        return 0;
    }
    return fold->held == 0 || first == 0 ? WEIR_NEVER : entry_at(fold, first)->deadline_ns;
}

void weir_fold_close(struct weir_fold *fold, struct weir_fold_partition *partition)
{
    for (uint32_t number = partition->holding.first; number != 0;
         number = entry_at(fold, number)->links[CHAIN_HOLDING].after) {
        if (entry_at(fold, number)->queue != QUEUE_DUE) {
            requeue(fold, number, QUEUE_DUE);
        }
    }
}

void weir_fold_forget(struct weir_fold *fold, struct weir_fold_partition *partition)
{
    for (uint32_t queue = 0; queue < QUEUES && partition->entries > 0; queue++) {
        for (uint32_t number = fold->queues[queue].first, next = 0; number != 0; number = next) {
            next = entry_at(fold, number)->links[CHAIN_QUEUE].after;
            if (entry_at(fold, number)->partition == partition) {
                close_entry(fold, number);
            }
        }
    }
}

uint64_t weir_fold_lowest_held(const struct weir_fold *fold,
                               const struct weir_fold_partition *partition)
{
    return partition->holding.first == 0
               ? UINT64_MAX
               : entry_at(fold, partition->holding.first)->summary.first_offset;
}

uint64_t weir_fold_reach(const struct weir_fold *fold, const struct weir_fold_partition *partition,
                         const struct weir_message *message)
{
    uint64_t limit = UINT64_MAX;
    /* The spent entries are the last batch's summaries, from its end backwards. */
    for (uint32_t number = fold->spent; number != 0; number = entry_at(fold, number)->next) {
        const struct entry *entry = entry_at(fold, number);
        if (entry->partition != partition) {
            continue;
        }
        if (entry->closed_at <= message->offset) {
            break;
        }
        if (message->kind == WEIR_KIND_SUMMARY && entry->summary.offset == message->offset) {
            return weir_min(limit, entry->closed_at);
        }
        limit = weir_min(limit, entry->summary.first_offset);
    }
    return weir_min(limit, message->next_offset);
}

uint64_t weir_fold_held(const struct weir_fold *fold)
{
    return fold->held;
}
