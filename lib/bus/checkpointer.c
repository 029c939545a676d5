/*
 * The checkpointer's step: it expires old segments, plans where copies go, makes checkpoints, and
 * drops the spare segments that are no longer needed.
 */
#include "bus/bus.h"
#include "log/spare.h"
#include "quota/retention.h"
#include "store/checkpoint.h"
#include "topic/durable_offsets.h"
#include "topic/placement.h"

static bool is_checkpoint_due(struct weir_worker *worker, int64_t now_ns)
{
    const struct weir_balancer *balancer = &worker->bus->balancer;
    if (atomic_load(&balancer->work.has_edits) && worker->due_ns == 0 &&
        balancer->work.sync_interval_ns > 0) {
        worker->due_ns = weir_clock_after(now_ns, balancer->work.sync_interval_ns);
    }
    return (atomic_load(&balancer->work.wants_checkpoint) && now_ns >= worker->retry_ns) ||
           (worker->due_ns != 0 && now_ns >= worker->due_ns);
}

int64_t weir_checkpointer_step(struct weir_worker *worker)
{
    struct weir_balancer *balancer = &worker->bus->balancer;
    const bool is_forced = weir_work_take_expiry(&balancer->work);
    const int64_t now_ns = weir_clock_now_ns();
    int64_t due_ns = WEIR_NEVER;
    weir_lock(&balancer->admin);
    for (uint32_t index = 0; index < balancer->registry.topic_count; index++) {
        due_ns = weir_clock_earlier(
            due_ns, weir_clock_after(
                        now_ns, weir_topic_expire(balancer->registry.topics[index], is_forced)));
    }
    if (is_checkpoint_due(worker, now_ns)) {
        (void)weir_placement_plan(&balancer->registry);
        const int code = weir_checkpoint(&balancer->store, NULL);
        weir_drainer_watch_members(worker->bus);
        worker->due_ns = 0;
        worker->retry_ns = code < 0 ? now_ns + WEIR_RETRY_NS : 0;
        if (code == WEIR_OK && weir_placement_plan(&balancer->registry)) {
            weir_work_ask_checkpoint(&balancer->work);
        }
    }
    for (uint32_t index = 0; index < balancer->registry.topic_count; index++) {
        weir_retention_shrink(&balancer->budget, &balancer->registry.topics[index]->quota);
        while (weir_spare_drop(&balancer->registry.topics[index]->quota.topic_files, true)) {
        }
    }
    due_ns = weir_clock_earlier(due_ns, weir_durable_offsets_write(&balancer->registry, false));
    weir_unlock(&balancer->admin);
    (void)is_checkpoint_due(worker, now_ns);
    if (atomic_load(&balancer->work.wants_checkpoint)) {
        due_ns = weir_clock_earlier(due_ns, worker->retry_ns);
    }
    return worker->due_ns == 0 ? due_ns : weir_clock_earlier(due_ns, worker->due_ns);
}
