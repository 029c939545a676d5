/* A broker worker's step: the slow work on one broker, where a slow disk holds up nobody else. */
#include "broker/attach.h"
#include "bus/bus.h"
#include "log/copy.h"
#include "quota/excess.h"
#include "store/checkpoint.h"
#include "store/recover.h"
#include "topic/placement.h"

#define PROBE_NS (2 * WEIR_SECOND)
#define BUSY_RETRY_NS WEIR_MILLISECOND

static int renew_copies(struct weir_topic *topic, uint32_t broker, struct weir_error *error)
{
    int code = WEIR_OK;
    if (!weir_topic_files_hold(&topic->quota.topic_files)) {
        return code;
    }
    for (uint32_t partition = 0; partition < topic->partitions && code == WEIR_OK; partition++) {
        code = weir_placement_renew(topic, partition, broker, error);
    }
    weir_topic_files_let_go(&topic->quota.topic_files);
    return weir_topic_is_deleted(topic) ? WEIR_OK : code;
}

/*
 * Returns 1 if there is more to do at once, or WEIR_E_AGAIN once room has been announced. Logs that
 * are busy are passed over.
 */
static int restore_copies(struct weir_balancer *balancer, struct weir_topic *topic, uint32_t broker,
                          bool *is_any_busy, struct weir_error *error)
{
    int code = WEIR_OK;
    if (!weir_topic_files_hold(&topic->quota.topic_files)) {
        return code;
    }
    for (uint32_t partition = 0; partition < topic->partitions && code == WEIR_OK; partition++) {
        code = weir_log_restore_step(weir_topic_log(topic, partition), broker, error);
        *is_any_busy = *is_any_busy || code == WEIR_E_BUSY;
        code = code == WEIR_E_BUSY ? WEIR_OK : code;
    }
    if (code == WEIR_E_FULL) {
        weir_wait_set_arm(&balancer->work.room, WEIR_SLOT_BROKERS + broker);
        code = weir_excess_free(&balancer->budget, weir_shortage_lossless(&topic->quota), false,
                                error);
        code = code < 0 ? code : 1;
    }
    weir_topic_files_let_go(&topic->quota.topic_files);
    return weir_topic_is_deleted(topic) ? WEIR_OK : code;
}

static int do_maintenance(struct weir_balancer *balancer, uint32_t broker, bool *is_any_busy,
                          struct weir_error *error)
{
    struct weir_topic_snapshot snapshot;
    int code = weir_checkpoint_mirror(&balancer->store, broker, error);
    weir_topic_snapshot_take(&snapshot, &balancer->registry);
    /* Every stale copy goes first, since a new one may need its room. */
    for (uint32_t index = 0; index < snapshot.count && code == WEIR_OK; index++) {
        code = renew_copies(snapshot.topics[index], broker, error);
    }
    for (uint32_t index = 0; index < snapshot.count && code == WEIR_OK; index++) {
        code = restore_copies(balancer, snapshot.topics[index], broker, is_any_busy, error);
    }
    weir_topic_snapshot_release(&snapshot);
    return code;
}

static void maintain_if_due(struct weir_worker *worker, uint32_t broker, int64_t now_ns)
{
    struct weir_balancer *balancer = &worker->bus->balancer;
    struct weir_error cause;
    bool is_any_busy = false;
    if ((now_ns < worker->retry_ns && !worker->awaits_room) ||
        (!weir_broker_take_maintenance(&balancer->storage.brokers[broker]) &&
         worker->retry_ns == 0)) {
        return;
    }
    const int code = do_maintenance(balancer, broker, &is_any_busy, &cause);
    worker->awaits_room = code == WEIR_E_AGAIN;
    worker->retry_ns = code < 0 ? now_ns + WEIR_RETRY_NS : 0;
    if (code == WEIR_OK && is_any_busy) {
        worker->retry_ns = now_ns + BUSY_RETRY_NS;
    }
    weir_work_set_error(&balancer->work, WEIR_BACKGROUND_MAINTENANCE + broker,
                        worker->awaits_room ? WEIR_OK : code, &cause);
    if (code > 0) {
        weir_storage_ask_maintenance(&balancer->storage, weir_bit(broker));
    }
    weir_event_raise(&balancer->work.progress);
}

/* Returns false if an administrative call is under way, which may be waiting for another disk. */
static bool probe(struct weir_balancer *balancer, uint32_t broker)
{
    struct weir_storage *storage = &balancer->storage;
    struct weir_error problem;
    weir_broker_await_disk(storage, broker);
    if (!weir_try_lock(&balancer->admin)) {
        return false;
    }
    if ((atomic_load(&balancer->storage.known) & ~atomic_load(&storage->online) &
         weir_bit(broker)) != 0) {
        memset(balancer->store.mirrors[broker], 0, sizeof balancer->store.mirrors[broker]);
        if (weir_broker_attach(&storage->brokers[broker], storage,
                               storage->brokers[broker].location, true, NULL, &problem) < 0 ||
            weir_recover_broker(&balancer->store, broker, &problem) < 0) {
            weir_storage_take_offline(storage, broker, &problem);
        }
    }
    weir_unlock(&balancer->admin);
    return true;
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
        if ((atomic_load(&balancer->storage.known) & weir_bit(broker)) == 0) {
            worker->probe_ns = 0;
            return WEIR_NEVER;
        }
        if (now_ns >= worker->probe_ns) {
            const bool is_put_off = worker->probe_ns != 0 && !probe(balancer, broker);
            worker->probe_ns = now_ns + (is_put_off ? WEIR_RETRY_NS : PROBE_NS);
        }
        return worker->probe_ns;
    }
    worker->probe_ns = 0;
    const int64_t sync_ns = weir_syncer_step(worker, now_ns);
    maintain_if_due(worker, broker, now_ns);
    return weir_clock_earlier(sync_ns, worker->retry_ns == 0 ? WEIR_NEVER : worker->retry_ns);
}
