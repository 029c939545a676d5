/* The slow side of publishing: getting credit and room, waiting for them, and refusing. */
#include "producer/producer.h"

#include "format/record.h"
#include "os/spin.h"
#include "quota/room.h"
#include "topic/drain.h"

#define SPREAD_BATCH_BYTES (16 * 1024)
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
    if (weir_ring_drained(&producer->producer_ring->ring) >= spread->since) {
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

static int check_blocked(struct weir_producer *producer, struct weir_admission *request,
                         struct weir_error *error)
{
    struct weir_topic *topic = producer->topic;
    if ((atomic_load(&topic->blocked) & WEIR_BLOCKED_FAULT) != 0) {
        (void)weir_drain_topic(topic, UINT32_MAX, true, NULL);
    }
    if (weir_topic_is_deleted(topic)) {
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
    return weir_log_serving(log) != 0 ? WEIR_OK : weir_log_fail_offline(log, error);
}

/* Only what is stored can be retired, and storing gives back the part of its cost that was spare.
 */
static uint32_t take_credit(struct weir_producer *producer, uint32_t needed)
{
    struct weir_topic *topic = producer->topic;
    uint32_t taken = weir_quota_take(&topic->quota, needed);
    if (taken == 0 &&
        weir_drain_ring(topic, producer->producer_ring, UINT32_MAX, false, NULL) > 0) {
        taken = weir_quota_take(&topic->quota, needed);
    }
    taken = taken != 0 ? taken : weir_credit_take(topic->registry->budget, &topic->quota, needed);
    for (int stored = 1; taken == 0 && stored > 0;) {
        stored = weir_drain_topic(topic, UINT32_MAX, true, NULL);
        taken = weir_credit_take(topic->registry->budget, &topic->quota, needed);
    }
    return taken;
}

static int check_cost(const struct weir_producer *producer, uint32_t size, uint32_t cost,
                      struct weir_error *error)
{
    const struct weir_topic *topic = producer->topic;
    if (cost <= producer->credit) {
        return WEIR_OK;
    }
    const uint32_t largest = weir_budget_largest(topic->registry->budget, &topic->quota,
                                                 producer->producer_ring->file.size);
    if (cost > largest) {
        return weir_fail(error, WEIR_E_LIMIT,
                         "a message of %u bytes cannot fit \"%s\": it needs %u, and its limit, the "
                         "budget and the ring leave room for %u",
                         size, topic->name, cost, largest);
    }
    return WEIR_OK;
}

static int find_credit(struct weir_producer *producer, struct weir_admission *request,
                       uint32_t cost, struct weir_error *error)
{
    struct weir_topic *topic = producer->topic;
    struct weir_budget *budget = topic->registry->budget;
    if (cost <= producer->credit) {
        return WEIR_OK;
    }
    /* First, since the rewriter may make room and be done before the refusal. */
    const bool could_come = weir_credit_may_come(budget, &topic->quota);
    producer->credit += take_credit(producer, cost - producer->credit);
    if (cost > producer->credit && request->is_tombstone) {
        producer->credit +=
            weir_credit_take_for_tombstone(budget, &topic->quota, cost - producer->credit);
    }
    if (cost <= producer->credit || weir_topic_is_deleted(topic)) {
        return cost <= producer->credit ? WEIR_OK : weir_topic_fail_deleted(topic, error);
    }
    request->is_held_back = could_come || weir_credit_may_come(budget, &topic->quota);
    if (request->is_held_back) {
        return weir_fail(error, WEIR_E_AGAIN, "\"%s\" is full, but is being rewritten to make room",
                         topic->name);
    }
    return weir_fail(error, WEIR_E_FULL,
                     "\"%s\" is full: its limit or the budget is reached, and what it holds is "
                     "kept, is not committed by every group, or is being read",
                     topic->name);
}

void weir_admission_return_credit(struct weir_producer *producer)
{
    struct weir_quota *quota = &producer->topic->quota;
    const uint32_t chunk = atomic_load(&quota->chunk);
    if (producer->credit > 2 * chunk) {
        weir_quota_give(quota, producer->credit - chunk);
        producer->credit = chunk;
        weir_work_announce_room(producer->topic->registry->work);
    }
}

static uint64_t progress_of(const struct weir_producer *producer)
{
    return weir_ring_drained(&producer->producer_ring->ring) +
           atomic_load_explicit(&producer->topic->late_reads, memory_order_relaxed);
}

/*
 * If somebody else has been draining, or is catching up to do so, room will come in a moment, and
 * the records will be in the cache of the core that reads them. Taking over would only drag them
 * across.
 */
static int find_room(struct weir_producer *producer, uint32_t size, uint8_t **body,
                     struct weir_error *error)
{
    struct weir_ring *ring = &producer->producer_ring->ring;
    bool is_helped = progress_of(producer) != producer->seen_progress;
    for (struct weir_spin spin = {0}; (*body = weir_ring_reserve(ring, size)) == NULL;) {
        if (is_helped && weir_spin_again(&spin)) {
            continue;
        }
        const int code = weir_drain_ring(producer->topic, producer->producer_ring, OWN_DRAIN_FRAMES,
                                         false, error);
        producer->seen_progress = progress_of(producer);
        if (code < 0 && (code != WEIR_E_BUSY || is_helped)) {
            return code == WEIR_E_BUSY ? weir_fail(error, WEIR_E_AGAIN, "the ring is full") : code;
        }
        is_helped = is_helped || code == WEIR_E_BUSY;
    }
    return WEIR_OK;
}

static int try_admit(struct weir_producer *producer, struct weir_admission *request, uint8_t **body,
                     struct weir_error *error)
{
    const uint32_t cost = weir_record_cost(producer->surcharge, WEIR_RECORD_HEAD + request->size);
    request->is_held_back = false;
    int code = atomic_load(&producer->topic->blocked) == 0
                   ? WEIR_OK
                   : check_blocked(producer, request, error);
    code = code < 0 ? code : check_cost(producer, request->size, cost, error);
    /* Credit comes last, since returning it after a refusal would wake this very producer. */
    code = code < 0 ? code : find_room(producer, request->size, body, error);
    return code < 0 ? code : find_credit(producer, request, cost, error);
}

static int refuse(struct weir_topic *topic, const struct weir_admission *request, int code)
{
    const enum weir_refusal refusal = code == WEIR_E_FULL || request->is_held_back
                                          ? WEIR_REFUSED_FULL
                                      : code == WEIR_E_AGAIN ? WEIR_REFUSED_RING
                                      : code == WEIR_E_LIMIT ? WEIR_REFUSED_SIZE
                                                             : WEIR_REFUSED_FAULT;
    weir_topic_count_refusal(topic, refusal);
    return code;
}

int weir_admission_wait(struct weir_producer *producer, struct weir_admission *request,
                        int64_t timeout_ns, uint8_t **body, struct weir_error *error)
{
    struct weir_topic *topic = producer->topic;
    struct weir_work *work = topic->registry->work;
    struct weir_client *client = &producer->client;
    struct weir_error cause;
    int code = try_admit(producer, request, body, &cause);
    const int64_t deadline_ns = code < 0 ? weir_clock_deadline(timeout_ns) : 0;
    while (code < 0 && (deadline_ns != 0 || producer->has_fd)) {
        weir_waiter_clear(&work->waiters[client->slot]);
        weir_wait_set_arm(&work->room, client->slot);
        code = try_admit(producer, request, body, &cause);
        if ((code != WEIR_E_AGAIN && code != WEIR_E_FULL) ||
            weir_clock_remaining(deadline_ns) == 0 || weir_client_take_wake(client) ||
            (code == WEIR_E_AGAIN &&
             weir_work_get_error(work, WEIR_BACKGROUND_CHECKPOINT, &cause) < 0)) {
            break;
        }
        weir_client_set_waiting(client, true);
        weir_work_sleep(work, &work->waiters[client->slot], deadline_ns);
        weir_client_set_waiting(client, false);
    }
    producer->awaits_room = code < 0 && producer->has_fd;
    weir_receipt_keep_news(producer);
    if (code < 0) {
        weir_admission_return_credit(producer);
        return refuse(topic, request, weir_fail_with(error, &cause));
    }
    return WEIR_OK;
}
