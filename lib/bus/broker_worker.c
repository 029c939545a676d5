/* A broker worker's step: the slow work on one broker, where a slow disk holds up nobody else. */
#include "broker/attach.h"
#include "bus/bus.h"
#include "log/copy.h"
#include "store/checkpoint.h"
#include "store/recover.h"
#include "topic/placement.h"

#define PROBE_NS (2 * WEIR_SECOND)

/* Returns 1 if there is more to do at once. */
static int restore_copies(struct weir_balancer *balancer, struct weir_topic *topic, uint32_t broker,
                          struct weir_error *error)
{
    int code = WEIR_OK;
    for (uint32_t partition = 0; partition < topic->partitions && code == WEIR_OK; partition++) {
        struct weir_log *log = weir_topic_log(topic, partition);
        uint64_t lacking = 0;
        code = weir_placement_renew(topic, partition, broker, error);
        if (code == WEIR_OK &&
            weir_bit_count(atomic_load(&log->current) | atomic_load(&log->filling)) > 1) {
            code = weir_log_restore_step(log, broker, &lacking, error);
        }
        if (code == WEIR_E_FULL) {
            weir_lock(&balancer->admin);
            code = weir_checkpoint_claim(&balancer->store, &topic->quota, lacking, false, error);
            weir_unlock(&balancer->admin);
            code = code < 0 ? code : 1;
        }
    }
    return (atomic_load(&topic->blocked) & WEIR_BLOCKED_DELETED) != 0 ? WEIR_OK : code;
}

static int do_maintenance(struct weir_balancer *balancer, uint32_t broker, struct weir_error *error)
{
    struct weir_topic_snapshot snapshot;
    int code = weir_checkpoint_mirror(&balancer->store, broker, error);
    weir_topic_snapshot_take(&snapshot, &balancer->registry);
    for (uint32_t index = 0; index < snapshot.count && code == WEIR_OK; index++) {
        code = restore_copies(balancer, snapshot.topics[index], broker, error);
    }
    weir_topic_snapshot_release(&snapshot);
    /* Copying pins a segment and counts it twice, which may have kept a producer waiting. */
    weir_work_announce_room(&balancer->work);
    return code;
}

static void maintain_if_due(struct weir_worker *worker, uint32_t broker, int64_t now_ns)
{
    struct weir_balancer *balancer = &worker->bus->balancer;
    struct weir_error cause;
    if (now_ns < worker->retry_ns ||
        (!weir_broker_take_maintenance(&balancer->storage.brokers[broker]) &&
         worker->retry_ns == 0)) {
        return;
    }
    const int code = do_maintenance(balancer, broker, &cause);
    weir_work_set_error(&balancer->work, WEIR_BACKGROUND_MAINTENANCE + broker, code, &cause);
    worker->retry_ns = code < 0 ? now_ns + WEIR_RETRY_NS : 0;
    if (code > 0) {
        weir_storage_ask_maintenance(&balancer->storage, weir_bit(broker));
    }
    weir_event_raise(&balancer->work.progress);
}

static void probe(struct weir_balancer *balancer, uint32_t broker)
{
    struct weir_storage *storage = &balancer->storage;
    struct weir_error problem;
    weir_lock(&balancer->admin);
    if ((atomic_load(&balancer->storage.known) & ~atomic_load(&storage->online) &
         weir_bit(broker)) != 0) {
        memset(balancer->store.mirrors[broker], 0, sizeof balancer->store.mirrors[broker]);
        if (weir_broker_attach(&balancer->storage.brokers[broker], storage, true, NULL, &problem) <
                0 ||
            weir_recover_broker(&balancer->store, broker, &problem) < 0) {
            weir_storage_take_offline(storage, broker, &problem);
        }
    }
    weir_unlock(&balancer->admin);
}

int64_t weir_broker_worker_step(struct weir_worker *worker)
{
    struct weir_balancer *balancer = &worker->bus->balancer;
    const uint32_t broker = worker->slot - WEIR_SLOT_BROKERS;
    const int64_t now_ns = weir_clock_now_ns();
    if ((atomic_load(&balancer->storage.online) & weir_bit(broker)) == 0) {
        memset(balancer->store.mirrors[broker], 0, sizeof balancer->store.mirrors[broker]);
        weir_work_set_error(&balancer->work, WEIR_BACKGROUND_SYNC + broker, WEIR_OK, NULL);
        weir_work_set_error(&balancer->work, WEIR_BACKGROUND_MAINTENANCE + broker, WEIR_OK, NULL);
        if (worker->probe_ns != 0 && now_ns >= worker->probe_ns) {
            probe(balancer, broker);
            worker->probe_ns = 0;
        }
        worker->probe_ns = worker->probe_ns == 0 ? now_ns + PROBE_NS : worker->probe_ns;
        return (atomic_load(&balancer->storage.known) & weir_bit(broker)) != 0 ? worker->probe_ns
                                                                               : WEIR_NEVER;
    }
    worker->probe_ns = 0;
    const int64_t sync_ns = weir_syncer_step(worker, now_ns);
    maintain_if_due(worker, broker, now_ns);
    return weir_clock_earlier(sync_ns, worker->retry_ns == 0 ? WEIR_NEVER : worker->retry_ns);
}
