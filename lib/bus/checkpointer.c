/* The checkpointer's step: it makes checkpoints, and publishes the durable offsets. */
#include "bus/bus.h"
#include "store/checkpoint.h"
#include "topic/durable_offsets.h"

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
    const int64_t now_ns = weir_clock_now_ns();
    weir_lock(&balancer->store.lock);
    if (is_checkpoint_due(worker, now_ns)) {
        const int code = weir_checkpoint(&balancer->store, NULL);
        weir_drainer_watch_members(worker->bus);
        worker->due_ns = 0;
        worker->retry_ns = code < 0 ? now_ns + WEIR_RETRY_NS : 0;
    }
    int64_t due_ns = weir_durable_offsets_write(&balancer->registry, false);
    weir_unlock(&balancer->store.lock);
    (void)is_checkpoint_due(worker, now_ns);
    if (atomic_load(&balancer->work.wants_checkpoint)) {
        due_ns = weir_clock_earlier(due_ns, worker->retry_ns);
    }
    return worker->due_ns == 0 ? due_ns : weir_clock_earlier(due_ns, worker->due_ns);
}
