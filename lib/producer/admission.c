/* The slow side of publishing: getting credit and room, waiting for them, and refusing. */
#include "producer/producer.h"

#include "format/record.h"
#include "os/cpu.h"
#include "topic/drain.h"
#include "topic/linger.h"

#define SPREAD_BATCH_BYTES (16 * 1024)
#define ROOM_SPIN_NS 50000
#define TURN_TRIES 512U
#define OWN_DRAIN_FRAMES 1024U

static uint32_t least_loaded(const struct weir_producer *producer, uint32_t among)
{
    const struct weir_storage *storage = producer->topic->registry->storage;
    uint32_t best = 0;
    uint64_t best_load = UINT64_MAX;
    for (; among != 0; among &= among - 1) {
        const uint32_t broker = weir_bit_first(among);
        const uint64_t load =
            atomic_load(&storage->brokers[broker].bytes) + producer->spread.sent[broker];
        if (load < best_load) {
            best = broker;
            best_load = load;
        }
    }
    return best;
}

/* Takes the broker's partitions in turn, unless one's other copies lie on lighter brokers. */
static bool choose_on(struct weir_producer *producer, uint32_t broker)
{
    struct weir_spread *spread = &producer->spread;
    const struct weir_topic *topic = producer->topic;
    const struct weir_storage *storage = topic->registry->storage;
    uint64_t best_load = UINT64_MAX;
    uint32_t candidates = atomic_load(&topic->replicas) > 1 ? 8 : 1;
    for (uint32_t step = 0; step < topic->partitions && candidates > 0; step++) {
        const uint32_t partition = (spread->turns[broker] + step) % topic->partitions;
        uint32_t copies = weir_log_serving(weir_topic_log(topic, partition));
        uint64_t load = 0;
        if ((copies & weir_bit(broker)) == 0) {
            continue;
        }
        for (candidates--; copies != 0; copies &= copies - 1) {
            load += atomic_load(&storage->brokers[weir_bit_first(copies)].bytes) +
                    spread->sent[weir_bit_first(copies)];
        }
        if (load < best_load) {
            best_load = load;
            spread->partition = partition;
        }
    }
    spread->turns[broker] = spread->partition + 1;
    return best_load != UINT64_MAX;
}

void weir_admission_pick_partition(struct weir_producer *producer)
{
    struct weir_spread *spread = &producer->spread;
    const struct weir_topic *topic = producer->topic;
    if (atomic_load(&producer->producer_ring->drained) >= spread->since) {
        memset(spread->sent, 0, sizeof spread->sent);
    }
    spread->since = producer->producer_ring->ring.writer.sequence + 1;
    spread->left_bytes = SPREAD_BATCH_BYTES;
    for (uint32_t among = atomic_load(&topic->registry->storage->online); among != 0;) {
        const uint32_t broker = least_loaded(producer, among);
        among = choose_on(producer, broker) ? 0 : among & ~weir_bit(broker);
    }
    for (uint32_t copies = weir_log_serving(weir_topic_log(topic, spread->partition)); copies != 0;
         copies &= copies - 1) {
        spread->sent[weir_bit_first(copies)] += SPREAD_BATCH_BYTES;
    }
}

static int check_blocked(struct weir_producer *producer, struct weir_request *request,
                         struct weir_error *error)
{
    struct weir_topic *topic = producer->topic;
    if ((atomic_load(&topic->blocked) & WEIR_BLOCKED_FAULT) != 0) {
        weir_lock(&topic->drain_lock);
        (void)weir_drain_and_unlock(topic, UINT32_MAX, NULL);
    }
    if ((atomic_load(&topic->blocked) & WEIR_BLOCKED_DELETED) != 0) {
        return weir_topic_fail_deleted(topic, error);
    }
    const int code = weir_background_error_get(topic->registry->work, &topic->fault, error);
    if (code < 0) {
        return code;
    }
    if (request->is_keyless && weir_log_serving(weir_topic_log(topic, request->partition)) == 0) {
        weir_admission_pick_partition(producer);
        request->partition = producer->spread.partition;
    }
    const struct weir_log *log = weir_topic_log(topic, request->partition);
    if (weir_log_serving(log) != 0) {
        return WEIR_OK;
    }
    return (atomic_load(&topic->blocked) & WEIR_BLOCKED_DELETED) != 0
               ? weir_topic_fail_deleted(topic, error)
               : weir_log_fail_offline(log, error);
}

static uint32_t find_credit(struct weir_topic *topic, uint32_t needed)
{
    struct weir_budget *budget = topic->registry->budget;
    uint32_t taken = weir_quota_take(&topic->quota, needed);
    if (taken == 0 && weir_try_lock(&topic->drain_lock)) {
        /* Only what is stored can be retired, and storing frees credit that was overestimated. */
        (void)weir_drain_and_unlock(topic, UINT32_MAX, NULL);
        taken = weir_quota_take(&topic->quota, needed);
    }
    taken = taken != 0 ? taken : weir_budget_refill(budget, &topic->quota, needed);
    for (int stored = 1; taken == 0 && stored > 0;) {
        weir_lock(&topic->drain_lock);
        stored = weir_drain_and_unlock(topic, UINT32_MAX, NULL);
        taken = weir_budget_refill(budget, &topic->quota, needed);
    }
    return taken;
}

void weir_admission_return_credit(struct weir_producer *producer)
{
    struct weir_quota *quota = &producer->topic->quota;
    const uint32_t chunk = atomic_load(&quota->chunk);
    if (producer->credit > 2 * chunk) {
        weir_quota_give(quota, producer->credit - chunk);
        producer->credit = chunk;
    }
}

/*
 * If somebody else has been draining, room will come in a moment, and the records will be in the
 * cache of the core that reads them. Taking over would only drag them across.
 */
static uint8_t *await_drainer(struct weir_producer *producer, uint32_t size)
{
    struct weir_producer_ring *producer_ring = producer->producer_ring;
    uint8_t *body = weir_ring_reserve(&producer_ring->ring, size);
    if (body != NULL || atomic_load(&producer_ring->drained) == producer->seen_drained) {
        return body;
    }
    const int64_t deadline_ns = weir_clock_now_ns() + ROOM_SPIN_NS;
    while (body == NULL && weir_clock_now_ns() < deadline_ns) {
        weir_pause();
        body = weir_ring_reserve(&producer_ring->ring, size);
    }
    return body;
}

/* Returns true with the drain locked, or false if its holder has made room meanwhile. */
static bool await_drain_lock(struct weir_producer *producer, uint32_t size)
{
    struct weir_topic *topic = producer->topic;
    for (uint32_t tries = 0; atomic_load(&topic->is_rushed) && tries < TURN_TRIES; tries++) {
        if (weir_try_lock(&topic->drain_lock)) {
            return true;
        }
        weir_sys_yield();
        if (weir_ring_reserve(&producer->producer_ring->ring, size) != NULL) {
            return false;
        }
    }
    weir_lock(&topic->drain_lock);
    return true;
}

static int find_room(struct weir_producer *producer, uint32_t size, bool may_wait, uint8_t **body,
                     struct weir_error *error)
{
    struct weir_topic *topic = producer->topic;
    for (*body = await_drainer(producer, size); *body == NULL;
         *body = weir_ring_reserve(&producer->producer_ring->ring, size)) {
        if (may_wait && !await_drain_lock(producer, size)) {
            continue;
        }
        if (!may_wait && !weir_try_lock(&topic->drain_lock)) {
            producer->seen_drained = atomic_load(&producer->producer_ring->drained);
            return weir_fail(error, WEIR_E_AGAIN, "the ring is full");
        }
        const int code =
            weir_drain_producer_ring(topic, producer->producer_ring, OWN_DRAIN_FRAMES, error);
        producer->seen_drained = atomic_load(&producer->producer_ring->drained);
        weir_linger_note_producer_drain(topic);
        weir_unlock(&topic->drain_lock);
        if (code < 0) {
            return code;
        }
    }
    return WEIR_OK;
}

static int try_admit(struct weir_producer *producer, struct weir_request *request, bool may_wait,
                     uint8_t **body, struct weir_error *error)
{
    const struct weir_topic *topic = producer->topic;
    const uint32_t cost = weir_record_cost(producer->cost_model, WEIR_RECORD_HEAD + request->size);
    const int code =
        atomic_load(&topic->blocked) == 0 ? WEIR_OK : check_blocked(producer, request, error);
    if (code < 0) {
        return code;
    }
    if (cost > atomic_load(&topic->quota.largest)) {
        return weir_fail(error, WEIR_E_LIMIT,
                         "a message of %u bytes cannot fit \"%s\", whose limit leaves room for %u",
                         request->size, topic->name, (uint32_t)atomic_load(&topic->quota.largest));
    }
    if (cost > producer->credit) {
        producer->credit += find_credit(producer->topic, cost - producer->credit);
    }
    if (cost > producer->credit) {
        return weir_fail(error, WEIR_E_FULL,
                         "\"%s\" is full: its limit or the budget is reached, and what it holds is "
                         "not committed by every group, or is being read",
                         topic->name);
    }
    return find_room(producer, request->size, may_wait, body, error);
}

static int refuse(struct weir_topic *topic, int code)
{
    const enum weir_refusal refusal = code == WEIR_E_AGAIN   ? WEIR_REFUSED_RING
                                      : code == WEIR_E_FULL  ? WEIR_REFUSED_FULL
                                      : code == WEIR_E_LIMIT ? WEIR_REFUSED_SIZE
                                                             : WEIR_REFUSED_FAULT;
    weir_topic_count_refusal(topic, refusal);
    return code;
}

int weir_admission_wait(struct weir_producer *producer, struct weir_request *request,
                        int64_t timeout_ns, uint8_t **body, struct weir_error *error)
{
    struct weir_topic *topic = producer->topic;
    struct weir_storage *storage = topic->registry->storage;
    struct weir_client *client = &producer->client;
    struct weir_error cause;
    int code = try_admit(producer, request, timeout_ns != 0, body, &cause);
    const int64_t deadline_ns = code < 0 ? weir_clock_deadline(timeout_ns) : 0;
    while (code < 0 && (deadline_ns != 0 || producer->has_fd)) {
        weir_waiter_clear(&storage->work->waiters[client->slot]);
        weir_wait_set_arm(&storage->work->room, client->slot);
        if (code == WEIR_E_AGAIN) {
            weir_wait_set_arm(&topic->quota.stored, client->slot);
        }
        const int before = code;
        code = try_admit(producer, request, timeout_ns != 0, body, &cause);
        if (code == WEIR_E_AGAIN && before != code) {
            continue;
        }
        if ((code != WEIR_E_AGAIN && code != WEIR_E_FULL) ||
            weir_clock_remaining(deadline_ns) == 0 || weir_client_take_wake(client) ||
            (code == WEIR_E_AGAIN &&
             weir_work_get_error(topic->registry->work, WEIR_BACKGROUND_CHECKPOINT, &cause) < 0)) {
            break;
        }
        weir_client_set_waiting(client, true);
        weir_work_sleep(topic->registry->work, &storage->work->waiters[client->slot], deadline_ns);
        weir_client_set_waiting(client, false);
    }
    if (code < 0) {
        weir_admission_return_credit(producer);
        return refuse(topic, weir_fail_with(error, &cause));
    }
    return WEIR_OK;
}
