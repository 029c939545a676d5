/* The scribe's step: ages, the plan for copies, checkpoints, and spares that are of no more use. */
#include "balancer/bulletin.h"
#include "balancer/checkpoint.h"
#include "balancer/replica.h"
#include "broker/retention.h"
#include "bus/bus.h"
#include "log/spare.h"

/* Returns the span until the topic's next look. */
static int64_t expire(struct weir_topic *topic, bool is_forced)
{
    struct weir_balancer *balancer = topic->balancer;
    const int64_t max_age_ns = topic->share.options.max_age_ns;
    const int64_t age_ns = weir_site_age_ns(&balancer->site);
    if (max_age_ns == 0) {
        return WEIR_NEVER;
    }
    if (is_forced || topic->expiry_ns == WEIR_NEVER || topic->expiry_ns <= age_ns) {
        /* The clock of ages is recorded as it goes, or frequent power cuts would stop it. */
        if (topic->expiry_ns != 0 && topic->expiry_ns != WEIR_NEVER) {
            weir_site_ask_checkpoint(&balancer->site);
        }
        topic->expiry_ns = weir_retention_expire(&topic->share, max_age_ns);
        if (topic->is_high) {
            weir_site_wake(&balancer->site, WEIR_SLOT_TENDER);
        }
    }
    return topic->expiry_ns == WEIR_NEVER
               ? WEIR_NEVER
               : (int64_t)weir_less((uint64_t)topic->expiry_ns, (uint64_t)age_ns);
}

static bool is_checkpoint_due(struct weir_worker *worker, int64_t now_ns)
{
    const struct weir_balancer *balancer = &worker->bus->balancer;
    if (balancer->has_edits && worker->due_ns == 0 && balancer->sync_interval_ns > 0) {
        worker->due_ns = weir_clock_after(now_ns, balancer->sync_interval_ns);
    }
    return (balancer->site.wants_checkpoint && now_ns >= worker->retry_ns) ||
           (worker->due_ns != 0 && now_ns >= worker->due_ns);
}

int64_t weir_scribe_step(struct weir_worker *worker)
{
    struct weir_balancer *balancer = &worker->bus->balancer;
    const bool is_forced = atomic_exchange(&balancer->wants_expiry, false);
    const int64_t now_ns = weir_clock_now_ns();
    int64_t due_ns = WEIR_NEVER;
    weir_lock(&balancer->admin);
    for (uint32_t index = 0; index < balancer->topic_count; index++) {
        due_ns = weir_clock_earlier(
            due_ns, weir_clock_after(now_ns, expire(balancer->topics[index], is_forced)));
    }
    if (is_checkpoint_due(worker, now_ns)) {
        (void)weir_replica_plan(balancer);
        const int code = weir_checkpoint(balancer, NULL);
        weir_tender_watch_members(worker->bus);
        worker->due_ns = 0;
        worker->retry_ns = code < 0 ? now_ns + WEIR_RETRY_NS : 0;
        if (code == WEIR_OK && weir_replica_plan(balancer)) {
            weir_site_ask_checkpoint(&balancer->site);
        }
    }
    for (uint32_t index = 0; index < balancer->topic_count; index++) {
        weir_retention_shrink(&balancer->budget, &balancer->topics[index]->share);
        while (weir_spare_drop(&balancer->topics[index]->share.shelf, true)) {
        }
    }
    due_ns = weir_clock_earlier(due_ns, weir_bulletin_write(balancer, false));
    weir_unlock(&balancer->admin);
    (void)is_checkpoint_due(worker, now_ns);
    if (balancer->site.wants_checkpoint) {
        due_ns = weir_clock_earlier(due_ns, worker->retry_ns);
    }
    return worker->due_ns == 0 ? due_ns : weir_clock_earlier(due_ns, worker->due_ns);
}
