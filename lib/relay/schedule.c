#include "relay/schedule.h"

#include "base/assert.h"
#include "base/error.h"
#include "os/clock.h"
#include "os/sys.h"

/*
 * A key is known by its hash alone. Two that collide in 64 bits would take turns, which costs time
 * and never order.
 */
struct weir_schedule_key {
    struct weir_heap node;          /* in its topic queue's `ready`, or in `waiting` */
    struct weir_heap *queue;        /* its deliveries that are not with the sink, by arrival */
    struct weir_schedule_key *next; /* in its bucket, or among the unused */
    struct weir_topic_queue *topic_queue;
    uint64_t hash;
    uint64_t batch; /* the last that it was taken for */
    int64_t due_ns;
    uint32_t taken;
    bool is_listed; /* `node` is in a heap. Whether it may go is checked when it comes out */
    bool is_stand_in;
    bool is_given_up;
};

int weir_schedule_init(struct weir_schedule *schedule, uint32_t in_flight_messages,
                       struct weir_error *error)
{
    const size_t buckets = weir_delivery_buckets(in_flight_messages);

    schedule->keys = weir_sys_allocate(in_flight_messages * sizeof(struct weir_schedule_key));
    schedule->buckets = weir_sys_allocate(buckets * sizeof(struct weir_schedule_key *));
    if (schedule->keys == NULL || schedule->buckets == NULL) {
        return weir_fail_memory(error);
    }
    for (uint32_t index = 1; index < in_flight_messages; index++) {
        schedule->keys[index - 1].next = &schedule->keys[index];
    }
    schedule->unused = schedule->keys;
    schedule->bucket_mask = buckets - 1;
    schedule->sweep_ns = WEIR_NEVER;
    schedule->seed = weir_sys_random();
    return WEIR_OK;
}

void weir_schedule_destroy(struct weir_schedule *schedule)
{
    weir_sys_free(schedule->keys);
    weir_sys_free(schedule->buckets);
}

static uint64_t mix(uint64_t hash, uint64_t word)
{
    hash = (hash ^ word) * UINT64_C(0x9e3779b97f4a7c15);
    return hash ^ (hash >> 32);
}

uint64_t weir_schedule_hash(const struct weir_schedule *schedule,
                            const struct weir_delivery *delivery)
{
    const unsigned char *key = delivery->message.key;
    uint64_t hash = mix(schedule->seed, delivery->topic_queue->number);

    if (key == NULL) {
        return mix(hash, (uint64_t)delivery->message.partition + 256);
    }
    for (uint32_t index = 0; index < delivery->message.key_size; index++) {
        hash = mix(hash, key[index]);
    }
    return hash;
}

static struct weir_schedule_key *find_key(const struct weir_schedule *schedule,
                                          const struct weir_delivery *delivery, uint64_t hash)
{
    const bool is_stand_in = delivery->message.key == NULL;
    struct weir_schedule_key *key = schedule->buckets[hash & schedule->bucket_mask];

    for (; key != NULL; key = key->next) {
        if (key->hash == hash && key->topic_queue == delivery->topic_queue &&
            key->is_stand_in == is_stand_in) {
            return key;
        }
    }
    return NULL;
}

bool weir_schedule_has_key(const struct weir_schedule *schedule,
                           const struct weir_delivery *delivery)
{
    return find_key(schedule, delivery, weir_schedule_hash(schedule, delivery)) != NULL;
}

static struct weir_schedule_key *key_of(struct weir_schedule *schedule,
                                        const struct weir_delivery *delivery)
{
    const uint64_t hash = weir_schedule_hash(schedule, delivery);
    struct weir_schedule_key **bucket = &schedule->buckets[hash & schedule->bucket_mask];
    struct weir_schedule_key *key = find_key(schedule, delivery, hash);

    if (key != NULL) {
        return key;
    }
    weir_assert(schedule->unused != NULL);
    key = schedule->unused;
    schedule->unused = key->next;
    *key = (struct weir_schedule_key){.next = *bucket,
                                      .topic_queue = delivery->topic_queue,
                                      .hash = hash,
                                      .is_stand_in = delivery->message.key == NULL};
    *bucket = key;
    return key;
}

static void forget_key(struct weir_schedule *schedule, struct weir_schedule_key *key)
{
    weir_assert(!key->is_listed && key->queue == NULL);
    struct weir_schedule_key **link = &schedule->buckets[key->hash & schedule->bucket_mask];

    while (*link != key) {
        link = &(*link)->next;
    }
    *link = key->next;
    key->next = schedule->unused;
    schedule->unused = key;
}

static bool is_with_sink(const struct weir_schedule_key *key)
{
    return key->taken > 0 && !key->is_stand_in;
}

static void list_key(struct weir_schedule_key *key)
{
    key->is_listed = true;
    weir_heap_push(&key->topic_queue->ready, &key->node, key->queue->rank);
}

static void offer_key(struct weir_schedule *schedule, struct weir_schedule_key *key)
{
    if (is_with_sink(key)) {
        return;
    }
    if (key->is_given_up) {
        schedule->sweep_ns = 0;
    }
    if (!key->is_listed) {
        list_key(key);
    }
}

void weir_schedule_add(struct weir_schedule *schedule, struct weir_delivery *delivery)
{
    delivery->key = key_of(schedule, delivery);
    weir_heap_push(&delivery->key->queue, &delivery->node, delivery->node.rank);
    offer_key(schedule, delivery->key);
}

void weir_schedule_advance(struct weir_schedule *schedule, int64_t now_ns)
{
    while (schedule->waiting != NULL && schedule->waiting->rank <= now_ns) {
        list_key(weir_heap_pop(&schedule->waiting));
    }
}

int64_t weir_schedule_deadline(const struct weir_schedule *schedule)
{
    return schedule->waiting != NULL ? schedule->waiting->rank : WEIR_NEVER;
}

static struct weir_schedule_key *pop_ready_key(struct weir_schedule *schedule,
                                               struct weir_topic_queue *topic_queue, int64_t now_ns)
{
    while (topic_queue->ready != NULL) {
        struct weir_schedule_key *key = weir_heap_pop(&topic_queue->ready);

        if (key->due_ns > now_ns) {
            weir_heap_push(&schedule->waiting, &key->node, key->due_ns);
            continue;
        }
        key->is_listed = false;
        if (!is_with_sink(key) || key->batch == schedule->batch) {
            return key;
        }
    }
    return NULL;
}

uint32_t weir_schedule_take(struct weir_schedule *schedule, struct weir_topic_queue *topic_queue,
                            uint32_t limit, int64_t now_ns, struct weir_delivery_queue *batch)
{
    uint32_t count = 0;

    schedule->batch++;
    for (; count < limit; count++) {
        struct weir_schedule_key *key = pop_ready_key(schedule, topic_queue, now_ns);

        if (key == NULL) {
            break;
        }
        weir_delivery_enqueue(batch, weir_heap_pop(&key->queue));
        key->taken++;
        key->batch = schedule->batch;
        if (key->queue != NULL) {
            list_key(key);
        }
    }
    return count;
}

void weir_schedule_finish(struct weir_schedule *schedule, struct weir_delivery *delivery)
{
    weir_assert(delivery->key->taken > 0);
    struct weir_schedule_key *key = delivery->key;

    delivery->key = NULL;
    key->taken--;
    if (key->queue != NULL) {
        offer_key(schedule, key);
    } else if (key->taken == 0) {
        forget_key(schedule, key);
    }
}

void weir_schedule_retry(struct weir_schedule *schedule, struct weir_delivery *delivery,
                         int64_t due_ns)
{
    weir_assert(delivery->key->taken > 0);
    struct weir_schedule_key *key = delivery->key;

    key->taken--;
    if (due_ns > key->due_ns) {
        key->due_ns = due_ns;
    }
    weir_heap_push(&key->queue, &delivery->node, delivery->node.rank);
    offer_key(schedule, key);
}

void weir_schedule_give_up(struct weir_schedule *schedule, struct weir_delivery *delivery)
{
    if (delivery->key->is_stand_in) {
        delivery->is_given_up = true;
        schedule->sweep_ns = 0;
    } else {
        delivery->key->is_given_up = true;
    }
}

void weir_schedule_ask_sweep(struct weir_schedule *schedule, int64_t due_ns)
{
    schedule->sweep_ns = weir_clock_earlier(schedule->sweep_ns, due_ns);
}

static void sweep_key(struct weir_schedule *schedule, struct weir_schedule_key *key,
                      bool (*keep)(void *context, struct weir_delivery *delivery), void *context)
{
    struct weir_heap *rest = key->queue;

    key->queue = NULL;
    key->is_listed = false;
    while (rest != NULL) {
        struct weir_delivery *delivery = weir_heap_pop(&rest);

        delivery->key = NULL;
        delivery->is_given_up |= key->is_given_up && key->taken == 0;
        if (keep(context, delivery)) {
            delivery->key = key;
            weir_heap_push(&key->queue, &delivery->node, delivery->node.rank);
        }
    }
    if (key->queue != NULL) {
        offer_key(schedule, key);
    } else if (key->taken == 0) {
        forget_key(schedule, key);
    }
}

/* A key cannot be taken out of the middle of a heap, so all are listed anew. */
void weir_schedule_sweep(struct weir_schedule *schedule, bool ends_back_offs,
                         bool (*keep)(void *context, struct weir_delivery *delivery), void *context)
{
    schedule->waiting = NULL;
    schedule->sweep_ns = WEIR_NEVER;
    for (size_t bucket = 0; bucket <= schedule->bucket_mask; bucket++) {
        for (struct weir_schedule_key *next = schedule->buckets[bucket]; next != NULL;) {
            struct weir_schedule_key *key = next;

            next = key->next;
            key->due_ns = ends_back_offs ? 0 : key->due_ns;
            sweep_key(schedule, key, keep, context);
        }
    }
}
