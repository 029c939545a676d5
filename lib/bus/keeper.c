/* A keeper's step: the slow work on one broker, where a slow disk holds up nobody else. */
#include "balancer/checkpoint.h"
#include "balancer/recover.h"
#include "balancer/replica.h"
#include "bus/bus.h"

#define PROBE_NS (2 * WEIR_SECOND)

static int do_chores(struct weir_balancer *balancer, uint32_t broker, struct weir_error *error)
{
    struct weir_tour tour;
    int code = weir_checkpoint_mirror(balancer, broker, error);
    weir_tour_start(&tour, balancer);
    for (uint32_t index = 0; index < tour.count && code == WEIR_OK; index++) {
        code = weir_replica_work(tour.topics[index], broker, error);
    }
    weir_tour_end(&tour);
    /* A copy pins its segment and pays for it twice, which may have stood in somebody's way. */
    weir_bell_ring(&balancer->site.room, balancer->site.waiters);
    return code;
}

static void chores_if_due(struct weir_worker *worker, uint32_t broker, int64_t now_ns)
{
    struct weir_balancer *balancer = &worker->bus->balancer;
    struct weir_error cause;
    if (now_ns < worker->retry_ns ||
        (!atomic_exchange(&balancer->site.volumes[broker].has_chores, false) &&
         worker->retry_ns == 0)) {
        return;
    }
    const int code = do_chores(balancer, broker, &cause);
    weir_balancer_note(balancer, WEIR_TROUBLE_CHORES + broker, code, &cause);
    worker->retry_ns = code < 0 ? now_ns + WEIR_RETRY_NS : 0;
    if (code > 0) {
        weir_site_give_chores(&balancer->site, weir_bit(broker));
    }
    weir_event_raise(&balancer->progress);
}

static void probe(struct weir_balancer *balancer, uint32_t broker)
{
    struct weir_site *site = &balancer->site;
    struct weir_error problem;
    weir_lock(&balancer->admin);
    if ((balancer->known & ~site->online & weir_bit(broker)) != 0) {
        memset(balancer->mirrors[broker], 0, sizeof balancer->mirrors[broker]);
        if (weir_broker_attach(&balancer->brokers[broker], site, balancer->directory, true, NULL,
                               &problem) < 0 ||
            weir_recover_broker(balancer, broker, &problem) < 0) {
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
        memset(balancer->mirrors[broker], 0, sizeof balancer->mirrors[broker]);
        weir_balancer_note(balancer, WEIR_TROUBLE_SYNC + broker, WEIR_OK, NULL);
        weir_balancer_note(balancer, WEIR_TROUBLE_CHORES + broker, WEIR_OK, NULL);
        if (worker->probe_ns != 0 && now_ns >= worker->probe_ns) {
            probe(balancer, broker);
            worker->probe_ns = 0;
        }
        worker->probe_ns = worker->probe_ns == 0 ? now_ns + PROBE_NS : worker->probe_ns;
        return (balancer->known & weir_bit(broker)) != 0 ? worker->probe_ns : WEIR_NEVER;
    }
    worker->probe_ns = 0;
    const int64_t sync_ns = weir_syncer_step(worker, now_ns);
    chores_if_due(worker, broker, now_ns);
    return weir_clock_earlier(sync_ns, worker->retry_ns == 0 ? WEIR_NEVER : worker->retry_ns);
}
