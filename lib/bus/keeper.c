/* A keeper's step: the slow work on one broker, where a slow disk holds up nobody else. */
#include "broker/attach.h"
#include "bus/bus.h"
#include "log/copy.h"
#include "store/checkpoint.h"
#include "store/recover.h"
#include "topic/replica.h"

#define PROBE_NS (2 * WEIR_SECOND)

/* Returns 1 if there is more to do at once. */
static int restore_copies(struct weir_balancer *balancer, struct weir_topic *topic, uint32_t broker,
                          struct weir_error *error)
{
    int code = WEIR_OK;
    for (uint32_t partition = 0; partition < topic->partitions && code == WEIR_OK; partition++) {
        struct weir_log *log = weir_topic_log(topic, partition);
        uint64_t lacking = 0;
        code = weir_replica_renew(topic, partition, broker, error);
        if (code == WEIR_OK && weir_bit_count(log->current | log->filling) > 1) {
            code = weir_log_restore_step(log, broker, &lacking, error);
        }
        if (code == WEIR_E_FULL) {
            weir_lock(&balancer->admin);
            code = weir_checkpoint_claim(&balancer->store, &topic->share, lacking, false, error);
            weir_unlock(&balancer->admin);
            code = code < 0 ? code : 1;
        }
    }
    return (topic->gate & WEIR_GATE_DELETED) != 0 ? WEIR_OK : code;
}

static int do_chores(struct weir_balancer *balancer, uint32_t broker, struct weir_error *error)
{
    struct weir_tour tour;
    int code = weir_checkpoint_mirror(&balancer->store, broker, error);
    weir_tour_start(&tour, &balancer->registry);
    for (uint32_t index = 0; index < tour.count && code == WEIR_OK; index++) {
        code = restore_copies(balancer, tour.topics[index], broker, error);
    }
    weir_tour_end(&tour);
    /* A copy pins its segment and pays for it twice, which may have stood in somebody's way. */
    weir_work_announce_room(&balancer->work);
    return code;
}

static void chores_if_due(struct weir_worker *worker, uint32_t broker, int64_t now_ns)
{
    struct weir_balancer *balancer = &worker->bus->balancer;
    struct weir_error cause;
    if (now_ns < worker->retry_ns ||
        (!weir_broker_take_chores(&balancer->site.brokers[broker]) && worker->retry_ns == 0)) {
        return;
    }
    const int code = do_chores(balancer, broker, &cause);
    weir_work_note(&balancer->work, WEIR_TROUBLE_CHORES + broker, code, &cause);
    worker->retry_ns = code < 0 ? now_ns + WEIR_RETRY_NS : 0;
    if (code > 0) {
        weir_site_give_chores(&balancer->site, weir_bit(broker));
    }
    weir_event_raise(&balancer->work.progress);
}

static void probe(struct weir_balancer *balancer, uint32_t broker)
{
    struct weir_site *site = &balancer->site;
    struct weir_error problem;
    weir_lock(&balancer->admin);
    if ((balancer->site.known & ~site->online & weir_bit(broker)) != 0) {
        memset(balancer->store.mirrors[broker], 0, sizeof balancer->store.mirrors[broker]);
        if (weir_broker_attach(&balancer->site.brokers[broker], site, true, NULL, &problem) < 0 ||
            weir_recover_broker(&balancer->store, broker, &problem) < 0) {
            weir_site_take_offline(site, broker, &problem);
        }
    }
    weir_unlock(&balancer->admin);
}

int64_t weir_keeper_step(struct weir_worker *worker)
{
    struct weir_balancer *balancer = &worker->bus->balancer;
    const uint32_t broker = worker->slot - WEIR_SLOT_KEEPERS;
    const int64_t now_ns = weir_clock_now_ns();
    if ((balancer->site.online & weir_bit(broker)) == 0) {
        memset(balancer->store.mirrors[broker], 0, sizeof balancer->store.mirrors[broker]);
        weir_work_note(&balancer->work, WEIR_TROUBLE_SYNC + broker, WEIR_OK, NULL);
        weir_work_note(&balancer->work, WEIR_TROUBLE_CHORES + broker, WEIR_OK, NULL);
        if (worker->probe_ns != 0 && now_ns >= worker->probe_ns) {
            probe(balancer, broker);
            worker->probe_ns = 0;
        }
        worker->probe_ns = worker->probe_ns == 0 ? now_ns + PROBE_NS : worker->probe_ns;
        return (balancer->site.known & weir_bit(broker)) != 0 ? worker->probe_ns : WEIR_NEVER;
    }
    worker->probe_ns = 0;
    const int64_t sync_ns = weir_syncer_step(worker, now_ns);
    chores_if_due(worker, broker, now_ns);
    return weir_clock_earlier(sync_ns, worker->retry_ns == 0 ? WEIR_NEVER : worker->retry_ns);
}
