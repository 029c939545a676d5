/*
 * When a broker's worker syncs: at the interval, and at once for whoever waits.
 *
 * It takes turns between a file that is awaited and one that is due. So a waiter of the highest
 * priority sits through at most one other sync, and waiters cannot starve the routine.
 */
#include "bus/bus.h"
#include "log/sync.h"

#include "broker/identity.h"
#include "log/replicas.h"
#include "topic/durable_offsets.h"
#include "topic/producer_ring.h"

#define MOST_GATHER_NS 250000

static uint32_t broker_of(const struct weir_worker *worker)
{
    return worker->slot - WEIR_SLOT_BROKERS;
}

static struct weir_sync_queue *queue_of(const struct weir_worker *worker)
{
    return &worker->bus->balancer.registry.queues[broker_of(worker)];
}

/* Without its identity, the next open would not look at what a broker holds. */
static int keep_identity(struct weir_balancer *balancer, uint32_t broker, struct weir_error *error)
{
    struct weir_storage *storage = &balancer->storage;
    const int directory = weir_storage_broker_fd(storage, broker);
    struct stat status;
    int result = 0;
    if (weir_sys_stat(directory, WEIR_IDENTITY_FILE, &status) != -ENOENT) {
        return WEIR_OK;
    }
    /* It may be gone because the broker has been removed just now. */
    weir_lock(&balancer->store.lock);
    if ((atomic_load(&storage->known) & atomic_load(&storage->online) & weir_bit(broker)) != 0) {
        result =
            weir_identity_write(&storage->access, directory, &storage->brokers[broker].identity);
    }
    weir_unlock(&balancer->store.lock);
    return result < 0
               ? weir_storage_fail(storage, broker, result, "make", WEIR_IDENTITY_FILE, error)
               : WEIR_OK;
}

/* Its logs may have given the broker up meanwhile, and other copies serve. */
static void note_failure(struct weir_worker *worker, int code, const struct weir_error *cause)
{
    struct weir_balancer *balancer = &worker->bus->balancer;
    if (code < 0 && (atomic_load(&balancer->storage.online) & weir_bit(broker_of(worker))) != 0) {
        worker->has_round_failed = true;
        weir_work_set_error(&balancer->work, WEIR_BACKGROUND_SYNC + broker_of(worker), code, cause);
        weir_event_raise(&balancer->work.progress);
    }
}

static void clear_failure(struct weir_worker *worker)
{
    weir_work_set_error(&worker->bus->balancer.work, WEIR_BACKGROUND_SYNC + broker_of(worker),
                        WEIR_OK, NULL);
}

/* Returns 1 if the log has more to sync. */
static int sync_step(struct weir_worker *worker, struct weir_log *log, uint64_t goal)
{
    struct weir_error cause;
    const uint64_t durable = atomic_load(&log->durable);
    const int code = weir_log_sync(log, broker_of(worker), goal, &cause);
    note_failure(worker, code, &cause);
    if (code < 0) {
        weir_topic_files_announce(log->topic_files);
    }
    if (atomic_load(&log->durable) != durable) {
        weir_durable_offsets_note(&worker->bus->balancer.registry);
    }
    return code;
}

/*
 * Threads that each wait for every message would split into two groups that take turns at the disk.
 * Giving those whom the last sync released a moment to come back doubles their rate.
 */
static int sync_gathered(struct weir_worker *worker, struct weir_log *log, uint64_t *goal)
{
    struct weir_last_sync *last = &worker->last_sync;
    const bool follows = last->log == log && !worker->bus->balancer.work.is_threadless;
    while (follows && (int32_t)(atomic_load(&log->waits) - last->due_waits) < 0 &&
           weir_clock_now_ns() < last->due_ns) {
        weir_sys_yield();
    }
    const uint32_t waits = atomic_load(&log->waits);
    const int64_t start_ns = weir_clock_now_ns();
    *goal = weir_log_begin_sync(log, broker_of(worker), WEIR_SYNC_AWAITED);
    const uint32_t released = follows ? waits - last->waits : 0;
    const int code = sync_step(worker, log, *goal);
    const int64_t end_ns = weir_clock_now_ns();
    *last = (struct weir_last_sync){log, waits, atomic_load(&log->waits) + released,
                                    end_ns + weir_clock_earlier(end_ns - start_ns, MOST_GATHER_NS)};
    return code;
}

static bool serve_awaited(struct weir_worker *worker)
{
    struct weir_log *log = weir_sync_queue_take(queue_of(worker), WEIR_SYNC_AWAITED);
    struct weir_error cause;
    if (log == NULL) {
        return false;
    }
    const int identity = keep_identity(&worker->bus->balancer, broker_of(worker), &cause);
    uint64_t goal = 0;
    const int code = sync_gathered(worker, log, &goal);
    if (code > 0) {
        (void)weir_log_request_sync(log, goal, NULL);
    } else if (code == WEIR_OK && !worker->is_in_round) {
        clear_failure(worker);
    }
    note_failure(worker, identity, &cause);
    weir_topic_files_let_go(log->topic_files);
    return true;
}

static bool serve_due(struct weir_worker *worker)
{
    struct weir_log *log = weir_sync_queue_take(queue_of(worker), WEIR_SYNC_DUE);
    if (log == NULL) {
        return false;
    }
    const uint64_t goal = weir_log_begin_sync(log, broker_of(worker), WEIR_SYNC_DUE);
    while (sync_step(worker, log, goal) > 0) {
        (void)serve_awaited(worker);
    }
    weir_topic_files_let_go(log->topic_files);
    return true;
}

static void begin_round(struct weir_worker *worker)
{
    struct weir_balancer *balancer = &worker->bus->balancer;
    struct weir_topic_snapshot snapshot;
    struct weir_error cause;
    worker->is_in_round = true;
    worker->has_round_failed = false;
    weir_sync_queue_make_due(queue_of(worker));
    note_failure(worker, keep_identity(balancer, broker_of(worker), &cause), &cause);
    weir_topic_snapshot_take(&snapshot, &balancer->registry);
    for (uint32_t index = 0; index < snapshot.count; index++) {
        weir_producer_rings_check_files(snapshot.topics[index]);
    }
    weir_topic_snapshot_release(&snapshot);
}

static void end_round(struct weir_worker *worker)
{
    worker->is_in_round = false;
    if (!worker->has_round_failed) {
        clear_failure(worker);
    }
    weir_drainer_watch_members(worker->bus);
}

/* The interval counts from acceptance, and a message may have lingered. */
static int64_t next_round_ns(const struct weir_worker *worker)
{
    const struct weir_work *work = &worker->bus->balancer.work;
    const int64_t since_ns = atomic_load(&queue_of(worker)->dirty_since_ns);
    if (since_ns == 0 || work->sync_interval_ns < 0) {
        return WEIR_NEVER;
    }
    return weir_clock_after(since_ns,
                            work->sync_interval_ns -
                                weir_clock_earlier(work->linger_ns, work->sync_interval_ns / 2));
}

/* Between rounds, mirrors get their turn too. */
static bool must_pause(const struct weir_worker *worker)
{
    const struct weir_broker *broker = &worker->bus->balancer.storage.brokers[broker_of(worker)];
    return weir_clock_remaining(next_round_ns(worker)) == 0 ||
           (!worker->is_in_round && atomic_load(&broker->has_maintenance));
}

int64_t weir_syncer_step(struct weir_worker *worker, int64_t now_ns)
{
    bool has_served = false;
    if (now_ns >= next_round_ns(worker)) {
        begin_round(worker);
    }
    do {
        has_served = serve_awaited(worker);
        if (worker->is_in_round && serve_due(worker)) {
            has_served = true;
        } else if (worker->is_in_round) {
            end_round(worker);
        }
    } while (has_served && !must_pause(worker));
    return has_served ? now_ns : next_round_ns(worker);
}

static int sync_whole(struct weir_log *log, uint32_t broker, struct weir_error *error)
{
    int code = 1;
    weir_lock(&log->lock);
    weir_log_drop_offline(log);
    weir_unlock(&log->lock);
    while (code > 0) {
        code = weir_log_sync(log, broker, UINT64_MAX, error);
    }
    return code;
}

int weir_syncer_sync_all(struct weir_bus *bus, uint32_t broker, struct weir_error *error)
{
    struct weir_registry *registry = &bus->balancer.registry;
    struct weir_error cause;
    const int identity = keep_identity(&bus->balancer, broker, &cause);
    int failure = WEIR_OK;
    for (uint32_t index = 0; index < registry->topic_count; index++) {
        for (uint32_t partition = 0; partition < registry->topics[index]->partitions; partition++) {
            const int code = sync_whole(weir_topic_log(registry->topics[index], partition), broker,
                                        failure < 0 ? NULL : error);
            failure = failure < 0 ? failure : code;
        }
    }
    weir_durable_offsets_note(registry);
    const bool is_online = (atomic_load(&bus->balancer.storage.online) & weir_bit(broker)) != 0;
    return failure == WEIR_OK && identity < 0 && is_online ? weir_fail_with(error, &cause)
                                                           : failure;
}
