/*
 * When a broker worker syncs: at the interval, or at once for whoever waits.
 *
 * Writing back a flood in one burst stalls everything else that needs the disk or the processors.
 * So a heavy round starts early, and rests between files until the time when it was due.
 */
#include "bus/bus.h"
#include "log/sync.h"

#include "broker/identity.h"
#include "topic/durable_offsets.h"
#include "topic/producer_ring.h"

#define HEAVY_BYTES (8 * WEIR_MIB)
#define BURST_BYTES WEIR_MIB
#define RESTS_PER_WORK 4
#define EARLY_PART 4 /* of the interval */
#define MOST_GATHER_NS 250000

struct round {
    struct weir_worker *worker;
    uint32_t broker;
    bool is_for_waiters; /* it covers only the logs that somebody waits for */
    int64_t rest_until_ns;
    uint64_t burst_bytes;
    int64_t burst_ns;
};

static struct weir_broker *broker_of(const struct weir_worker *worker)
{
    return &worker->bus->balancer.storage.brokers[worker->slot - WEIR_SLOT_BROKERS];
}

static void rest(void *context, uint64_t bytes, int64_t span_ns)
{
    struct round *round = context;
    struct weir_worker *worker = round->worker;
    struct weir_waiter *waiter = &worker->bus->balancer.work.waiters[worker->slot];
    round->burst_bytes += bytes;
    round->burst_ns += span_ns;
    if (round->burst_bytes < BURST_BYTES) {
        return;
    }
    const int64_t until_ns = weir_clock_earlier(
        round->rest_until_ns, weir_clock_now_ns() + RESTS_PER_WORK * round->burst_ns);
    round->burst_bytes = 0;
    round->burst_ns = 0;
    for (weir_waiter_clear(waiter);
         weir_clock_remaining(until_ns) != 0 && !atomic_load(&broker_of(worker)->is_urgent) &&
         !atomic_load(&worker->bus->is_stopping);
         weir_waiter_clear(waiter)) {
        weir_waiter_sleep(waiter, until_ns);
    }
    /* Whatever signals were cleared here are for the broker worker's next step. */
    weir_waiter_signal(waiter);
}

static int sync_topic(struct weir_topic *topic, struct round *round, struct weir_error *error)
{
    const struct weir_pace pace = {rest, round};
    int failure = WEIR_OK;
    bool has_moved = false;
    for (uint32_t partition = 0; partition < topic->partitions; partition++) {
        struct weir_log *log = weir_topic_log(topic, partition);
        const uint64_t durable = atomic_load(&log->durable);
        if ((weir_log_writing(log) & weir_bit(round->broker)) != 0 &&
            (!round->is_for_waiters || atomic_load(&log->wanted) > durable)) {
            const int code =
                weir_log_sync(log, round->broker, round->rest_until_ns != 0 ? &pace : NULL,
                              failure < 0 ? NULL : error);
            failure = failure < 0 ? failure : code;
            has_moved = has_moved || atomic_load(&log->durable) != durable;
        }
    }
    if (has_moved) {
        weir_topic_announce(topic);
        weir_durable_offsets_note(topic->registry);
    }
    if (!round->is_for_waiters) {
        struct weir_error cause;
        weir_background_error_set(topic->registry->work, &topic->lost_ring,
                                  weir_producer_rings_check_files(topic, &cause), &cause);
    }
    return (atomic_load(&topic->blocked) & WEIR_BLOCKED_DELETED) != 0 ? WEIR_OK : failure;
}

/* Without its identity, the next open would not look at what a broker holds. */
static int keep_identity(struct weir_balancer *balancer, uint32_t broker, struct weir_error *error)
{
    struct weir_storage *storage = &balancer->storage;
    struct stat status;
    if (weir_sys_stat(atomic_load(&storage->brokers[broker].directory), WEIR_IDENTITY_FILE,
                      &status) != -ENOENT) {
        return WEIR_OK;
    }
    /* It may be gone because the broker has been removed just now. */
    weir_lock(&balancer->admin);
    const int result = (atomic_load(&storage->online) & weir_bit(broker)) == 0
                           ? 0
                           : weir_identity_write(&storage->access,
                                                 atomic_load(&storage->brokers[broker].directory),
                                                 &balancer->storage.brokers[broker].identity);
    weir_unlock(&balancer->admin);
    return result < 0
               ? weir_storage_fail(storage, broker, result, "make", WEIR_IDENTITY_FILE, error)
               : WEIR_OK;
}

static int run_round(struct weir_bus *bus, struct round *round, struct weir_error *error)
{
    struct weir_topic_snapshot snapshot;
    struct weir_error cause;
    const int identity = keep_identity(&bus->balancer, round->broker, &cause);
    int failure = WEIR_OK;
    weir_topic_snapshot_take(&snapshot, &bus->balancer.registry);
    for (uint32_t index = 0; index < snapshot.count; index++) {
        const int code = sync_topic(snapshot.topics[index], round, failure < 0 ? NULL : error);
        failure = failure < 0 ? failure : code;
    }
    weir_topic_snapshot_release(&snapshot);
    /* Its logs may have given the broker up meanwhile, and other copies serve. */
    const bool is_online =
        (atomic_load(&bus->balancer.storage.online) & weir_bit(round->broker)) != 0;
    return failure == WEIR_OK && identity < 0 && is_online ? weir_fail_with(error, &cause)
                                                           : failure;
}

int weir_syncer_sync_all(struct weir_bus *bus, uint32_t broker, struct weir_error *error)
{
    return run_round(bus, &(struct round){.broker = broker}, error);
}

/*
 * The waiters that the last sync released are about to ask again. Starting without them would split
 * the waiters into two groups that take turns, each for a whole sync.
 */
static void await_demands(const struct weir_worker *worker)
{
    const struct weir_broker *broker = broker_of(worker);
    while (atomic_load(&broker->demands) < worker->expected_demands &&
           weir_clock_remaining(worker->gather_ns) != 0) {
        weir_sys_yield();
    }
}

static void sync_now(struct weir_worker *worker, struct round *round)
{
    struct weir_balancer *balancer = &worker->bus->balancer;
    struct weir_broker *broker = broker_of(worker);
    struct weir_error cause;
    if (weir_broker_take_urgency(broker)) {
        round->rest_until_ns = 0;
    }
    const uint32_t served = weir_broker_take_demands(broker);
    const int64_t start_ns = weir_clock_now_ns();
    const int code = run_round(worker->bus, round, &cause);
    const int64_t end_ns = weir_clock_now_ns();
    worker->expected_demands = served + atomic_load(&broker->demands);
    worker->gather_ns = end_ns + weir_clock_earlier(end_ns - start_ns, MOST_GATHER_NS);
    weir_work_set_error(&balancer->work, WEIR_BACKGROUND_SYNC + round->broker, code, &cause);
    if (code < 0) {
        (void)weir_broker_mark_dirty(broker);
    }
    weir_event_raise(&balancer->work.progress);
}

int64_t weir_syncer_step(struct weir_worker *worker, int64_t now_ns)
{
    const struct weir_balancer *balancer = &worker->bus->balancer;
    struct weir_broker *broker = broker_of(worker);
    const bool has_thread = !balancer->work.is_threadless;
    const int64_t early_ns = has_thread ? balancer->work.sync_interval_ns / EARLY_PART : 0;
    struct round round = {.worker = worker, .broker = worker->slot - WEIR_SLOT_BROKERS};
    const bool is_heavy =
        atomic_load(&broker->appended_bytes) - worker->appended_bytes >= HEAVY_BYTES;
    if (worker->due_ns != 0 && now_ns >= worker->due_ns - (is_heavy ? early_ns : 0)) {
        round.rest_until_ns = now_ns < worker->due_ns ? worker->due_ns : 0;
        worker->due_ns = 0;
        worker->appended_bytes = atomic_load(&broker->appended_bytes);
        weir_broker_take_dirty(broker);
        sync_now(worker, &round);
        weir_drainer_watch_members(worker->bus);
    } else if (atomic_load(&broker->is_urgent)) {
        if (has_thread) {
            await_demands(worker);
        }
        round.is_for_waiters = true;
        sync_now(worker, &round);
    }
    if (atomic_load(&broker->is_dirty) && worker->due_ns == 0 &&
        balancer->work.sync_interval_ns > 0) {
        /* The interval counts from acceptance, and a message may have lingered. */
        const int64_t linger_ns =
            weir_clock_earlier(balancer->work.linger_ns, balancer->work.sync_interval_ns / 2);
        worker->due_ns = weir_clock_after(now_ns, balancer->work.sync_interval_ns - linger_ns);
    }
    if (worker->due_ns == 0) {
        return WEIR_NEVER;
    }
    return now_ns < worker->due_ns - early_ns ? worker->due_ns - early_ns : worker->due_ns;
}
