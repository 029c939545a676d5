/* A broker worker's step: the slow work on one broker, where a slow disk holds up nobody else. */
#include "broker/attach.h"
#include "bus/bus.h"
#include "store/checkpoint.h"
#include "store/recover.h"

#define PROBE_NS (2 * WEIR_SECOND)

static void maintain_if_due(struct weir_worker *worker, uint32_t broker, int64_t now_ns)
{
    struct weir_balancer *balancer = &worker->bus->balancer;
    struct weir_error cause;
    if (now_ns < worker->retry_ns ||
        (!weir_broker_take_maintenance(&balancer->storage.brokers[broker]) &&
         worker->retry_ns == 0)) {
        return;
    }
    int code = weir_checkpoint_mirror(&balancer->store, broker, &cause);
    code = code < 0 ? code : weir_copier_ask(worker->bus, broker, &cause);
    worker->retry_ns = code < 0 ? now_ns + WEIR_RETRY_NS : 0;
    weir_work_set_error(&balancer->work, WEIR_BACKGROUND_MAINTENANCE + broker, code, &cause);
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
        weir_work_clear_broker(&balancer->work, broker);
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
