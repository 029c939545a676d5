#include "bus/bus.h"

#include "log/marks.h"
#include "log/sync.h"
#include "quota/excess.h"
#include "store/checkpoint.h"
#include "store/open.h"
#include "topic/drain.h"
#include "topic/durable_offsets.h"

#define OPEN_FLAGS                                                                                 \
    (WEIR_OPEN_EXISTING | WEIR_OPEN_NEW | WEIR_OPEN_READ_ONLY | WEIR_OPEN_THREADLESS |             \
     WEIR_OPEN_PREAD | WEIR_OPEN_CONTROL)

static int check_bus_options(const struct weir_bus_options *options, struct weir_error *error)
{
    char path[WEIR_PATH_SIZE];
    if ((options->flags & ~OPEN_FLAGS) != 0 || options->reserved != NULL ||
        options->append_mode > WEIR_APPEND_PWRITE) {
        return weir_fail(error, WEIR_E_INVALID,
                         "the bus's options set an unknown flag, mode or field");
    }
    if ((options->flags & WEIR_OPEN_NEW) != 0 &&
        (options->flags & (WEIR_OPEN_EXISTING | WEIR_OPEN_READ_ONLY)) != 0) {
        return weir_fail(error, WEIR_E_INVALID, "a new store cannot also be existing or read-only");
    }
    if ((options->flags & WEIR_OPEN_CONTROL) != 0 && (options->flags & WEIR_OPEN_READ_ONLY) != 0) {
        return weir_fail(error, WEIR_E_INVALID, "only a bus that owns its store serves a socket");
    }
    if (options->budget_bytes != 0 && weir_budget_check_range(options->budget_bytes, error) < 0) {
        return WEIR_E_LIMIT;
    }
    if (options->linger_ns < 0 || (options->broker_count > 0 && options->brokers == NULL)) {
        return weir_fail(error, WEIR_E_INVALID, "linger_ns is negative, or the brokers are NULL");
    }
    if (options->broker_count > WEIR_MAX_BROKERS) {
        return weir_fail(error, WEIR_E_LIMIT, "a store has at most %d brokers", WEIR_MAX_BROKERS);
    }
    for (size_t at = 0; at < options->broker_count; at++) {
        if (options->brokers[at] == NULL || options->brokers[at][0] == '\0') {
            return weir_fail(error, WEIR_E_INVALID, "the path of broker %zu is empty", at);
        }
    }
    if (options->ring_directory != NULL &&
        (options->ring_directory[0] == '\0' ||
         strnlen(options->ring_directory, sizeof path) == sizeof path)) {
        return weir_fail(error, WEIR_E_INVALID, "ring_directory is empty, or longer than %zu bytes",
                         sizeof path - 1);
    }
    return WEIR_OK;
}

static void init_bus(struct weir_bus *bus, const struct weir_bus_options *options)
{
    const bool is_read_only = (options->flags & WEIR_OPEN_READ_ONLY) != 0;
    weir_balancer_init(&bus->balancer, options,
                       (struct weir_work_hooks){.context = bus,
                                                .step = is_read_only ? NULL : weir_workers_step,
                                                .start_worker = weir_workers_start_one});
    weir_mutex_init(&bus->step_lock, WEIR_RANK_STEP);
    for (uint32_t slot = 0; slot < WEIR_SLOT_CLIENTS; slot++) {
        bus->workers[slot] = (struct weir_worker){.bus = bus, .slot = slot};
    }
}

static void free_bus(struct weir_bus *bus, bool is_recorded)
{
    weir_lock(&bus->balancer.admin);
    weir_store_release(&bus->balancer.store, is_recorded);
    weir_unlock(&bus->balancer.admin);
    weir_balancer_destroy(&bus->balancer);
    weir_mutex_destroy(&bus->step_lock);
    weir_sys_free(bus);
}

/* With no thread running. Stores what the rings hold, making the checkpoints that free room. */
static int store_rings(struct weir_balancer *balancer, struct weir_error *error)
{
    int failure = WEIR_OK;
    for (uint32_t index = 0; index < balancer->registry.topic_count; index++) {
        const int code = weir_flush_stored(balancer->registry.topics[index], NULL, WEIR_NEVER,
                                           failure < 0 ? NULL : error);
        failure = failure < 0 ? failure : code;
    }
    return failure;
}

int weir_bus_begin(const char *directory, const struct weir_bus_options *options,
                   struct weir_bus **bus, struct weir_error *error)
{
    int code = check_bus_options(options, error);
    if (code < 0) {
        return code;
    }
    struct weir_bus *made = weir_sys_allocate(sizeof *made);
    if (made == NULL) {
        return weir_fail_memory(error);
    }
    init_bus(made, options);
    struct weir_storage *storage = &made->balancer.storage;
    /* Until it is open, this thread does all the work. */
    const bool is_threadless = storage->work->is_threadless;
    weir_work_set_threadless(storage->work, true);
    weir_lock(&made->balancer.admin);
    code = weir_store_open(&made->balancer.store, directory, options, error);
    weir_unlock(&made->balancer.admin);
    if (code == WEIR_OK && !storage->is_read_only) {
        /* What cannot be stored now stays in its ring, and the status tells why. */
        (void)store_rings(&made->balancer, NULL);
        code = weir_store_lower_budget(&made->balancer.store, error);
        weir_storage_settle_age(storage);
        weir_work_set_threadless(storage->work, is_threadless);
        code = code < 0 ? code : weir_workers_start(made, error);
    }
    if (code < 0) {
        weir_workers_stop(made);
        free_bus(made, false);
        return code;
    }
    *bus = made;
    return WEIR_OK;
}

/* Consumers first, since one may own the producer of its dead letters. */
static void close_clients(const struct weir_balancer *balancer, uint32_t kind)
{
    for (uint32_t slot = WEIR_SLOT_CLIENTS; slot < WEIR_WAITERS; slot++) {
        const struct weir_client *client = balancer->clients.table[slot];
        if (client != NULL && client->info.kind == kind) {
            (void)(kind == WEIR_CLIENT_CONSUMER ? weir_consumer_close(client->handle, NULL)
                                                : weir_producer_close(client->handle, NULL));
        }
    }
}

/* A topic is closed cleanly if no power cut could take anything from it now. */
static int settle_topic(struct weir_topic *topic, struct weir_error *error)
{
    int code = WEIR_OK;
    bool is_clean = true;
    for (const struct weir_producer_ring *producer_ring = topic->producer_rings;
         producer_ring != NULL; producer_ring = producer_ring->next) {
        is_clean = weir_producer_ring_sync(topic->registry, producer_ring) == 0 && is_clean;
    }
    for (uint32_t partition = 0; partition < topic->partitions; partition++) {
        struct weir_log *log = weir_topic_log(topic, partition);
        if (atomic_load(&log->is_loaded) && weir_log_synced(log) < atomic_load(&log->end)) {
            is_clean = false;
            code = weir_log_request_sync(log, atomic_load(&log->end), error);
            if (code == WEIR_E_AGAIN) {
                code = weir_fail(error, WEIR_E_IO, "%s/%u was not synced", topic->name, partition);
            }
        }
    }
    weir_topic_set_live(topic, topic->is_live && !is_clean);
    return code;
}

static void keep_first(struct weir_error *first, int code, const struct weir_error *cause)
{
    if (code < 0 && first->code == WEIR_OK) {
        *first = *cause;
    }
}

/* Returns whether the last checkpoint was made. */
static bool settle_store(struct weir_bus *bus, struct weir_error *first)
{
    struct weir_balancer *balancer = &bus->balancer;
    struct weir_error cause = {0};
    keep_first(first, store_rings(balancer, &cause), &cause);
    for (uint32_t rest = atomic_load(&balancer->storage.online); rest != 0; rest &= rest - 1) {
        keep_first(first, weir_syncer_sync_all(bus, weir_bit_first(rest), &cause), &cause);
    }
    weir_lock(&balancer->store.lock);
    for (uint32_t index = 0; index < balancer->registry.topic_count; index++) {
        keep_first(first, settle_topic(balancer->registry.topics[index], &cause), &cause);
    }
    const int code = weir_checkpoint(&balancer->store, &cause);
    keep_first(first, code, &cause);
    (void)weir_durable_offsets_write(&balancer->registry, true);
    weir_unlock(&balancer->store.lock);
    for (uint32_t index = 0; index < balancer->registry.topic_count; index++) {
        /* What this leaves, the next open finds. */
        (void)weir_excess_tidy(&balancer->budget, &balancer->registry.topics[index]->quota, NULL);
    }
    for (uint32_t rest = atomic_load(&balancer->storage.online); rest != 0; rest &= rest - 1) {
        /* A mirror that fails is no error: the store's own files hold everything. */
        (void)weir_checkpoint_mirror(&balancer->store, weir_bit_first(rest), NULL);
    }
    return code == WEIR_OK;
}

int weir_bus_end(struct weir_bus *bus, struct weir_error *error)
{
    struct weir_error first = {0};
    weir_workers_stop(bus);
    close_clients(&bus->balancer, WEIR_CLIENT_CONSUMER);
    close_clients(&bus->balancer, WEIR_CLIENT_PRODUCER);
    const bool is_recorded = !bus->balancer.storage.is_read_only && settle_store(bus, &first);
    free_bus(bus, is_recorded);
    return first.code < 0 ? weir_fail_with(error, &first) : WEIR_OK;
}

struct weir_balancer *weir_bus_balancer(struct weir_bus *bus)
{
    return bus == NULL ? NULL : &bus->balancer;
}

int64_t weir_message_ttl(struct weir_bus *bus, const struct weir_message *message)
{
    if (bus == NULL || message == NULL) {
        return 0;
    }
    const int64_t left_ns = weir_storage_time_left(&bus->balancer.storage, message);
    return left_ns == WEIR_FOREVER ? 0 : (int64_t)weir_max((uint64_t)left_ns, 1);
}

static int flush_commits(struct weir_work *work, uint32_t edits, int64_t deadline_ns,
                         struct weir_error *error)
{
    const uint32_t failures = weir_work_failures(work, WEIR_BACKGROUND_CHECKPOINT);
    int code = WEIR_OK;
    while (code == WEIR_OK) {
        const uint32_t seen = weir_event_read(&work->progress);
        if ((int32_t)(atomic_load(&work->recorded_edits) - edits) >= 0) {
            break;
        }
        weir_work_ask_checkpoint(work);
        if (weir_clock_remaining(deadline_ns) == 0) {
            return weir_fail(error, WEIR_E_AGAIN, "the commits are not durable yet");
        }
        weir_work_await(work, &work->progress, seen, deadline_ns);
        code = weir_work_fresh_error(work, WEIR_BACKGROUND_CHECKPOINT, failures, error);
    }
    return code;
}

static void demand_syncs(const struct weir_topic_snapshot *snapshot)
{
    for (uint32_t index = 0; index < snapshot->count; index++) {
        const struct weir_topic *topic = snapshot->topics[index];
        for (uint32_t partition = 0; partition < topic->partitions; partition++) {
            struct weir_log *log = weir_topic_log(topic, partition);
            if (atomic_load(&log->is_loaded)) {
                (void)weir_log_request_sync(log, atomic_load(&log->end), NULL);
            }
        }
    }
}

static int await_syncs(const struct weir_topic_snapshot *snapshot, int64_t deadline_ns,
                       struct weir_error *error)
{
    for (uint32_t index = 0; index < snapshot->count; index++) {
        struct weir_topic *topic = snapshot->topics[index];
        for (uint32_t partition = 0; partition < topic->partitions; partition++) {
            const uint64_t wanted = atomic_load(&weir_topic_log(topic, partition)->wanted);
            const int code = weir_flush_log(topic, partition, wanted, deadline_ns, error);
            if (code < 0 && !weir_topic_is_deleted(topic)) {
                return code;
            }
        }
    }
    return WEIR_OK;
}

/* A partition that went offline before it was closed may hold messages that were never synced. */
static int check_unseen_tails(const struct weir_topic_snapshot *snapshot, struct weir_error *error)
{
    for (uint32_t index = 0; index < snapshot->count; index++) {
        const struct weir_topic *topic = snapshot->topics[index];
        for (uint32_t partition = 0; partition < topic->partitions; partition++) {
            const struct weir_log *log = weir_topic_log(topic, partition);
            if (!atomic_load(&log->is_loaded) &&
                atomic_load(&topic->placements[partition].pending) != 0 &&
                !weir_topic_is_deleted(topic)) {
                return weir_log_fail_offline(log, error);
            }
        }
    }
    return WEIR_OK;
}

/* All logs are asked first and waited for after, so that they share a round of syncs. */
static int flush_durable(struct weir_balancer *balancer, const struct weir_topic_snapshot *snapshot,
                         uint32_t edits, int64_t deadline_ns, struct weir_error *error)
{
    struct weir_error unseen;
    /* Before the demands, which skip a log that is loaded only later. */
    const bool has_unseen = check_unseen_tails(snapshot, &unseen) < 0;
    demand_syncs(snapshot);
    int code = await_syncs(snapshot, deadline_ns, error);
    code = code < 0 ? code : flush_commits(&balancer->work, edits, deadline_ns, error);
    return code == WEIR_OK && has_unseen ? weir_fail_with(error, &unseen) : code;
}

int weir_bus_flush(struct weir_bus *bus, uint32_t level, int64_t timeout_ns,
                   struct weir_error *error)
{
    struct weir_topic_snapshot snapshot;
    int code = weir_balancer_check(weir_bus_balancer(bus), true, error);
    if (code < 0 || (code = weir_flush_check_level(level, error)) < 0) {
        return code;
    }
    const int64_t deadline_ns = weir_clock_deadline(timeout_ns);
    const uint32_t edits = atomic_load(&bus->balancer.work.edits);
    weir_topic_snapshot_take(&snapshot, &bus->balancer.registry);
    for (uint32_t index = 0; index < snapshot.count && code == WEIR_OK; index++) {
        code = weir_flush_stored(snapshot.topics[index], NULL, deadline_ns, error);
        code = code == WEIR_E_NOT_FOUND ? WEIR_OK : code;
    }
    if (code == WEIR_OK && level == WEIR_LEVEL_DURABLE) {
        code = flush_durable(&bus->balancer, &snapshot, edits, deadline_ns, error);
    }
    weir_topic_snapshot_release(&snapshot);
    return code;
}
