/* The checkpointer's step: it makes checkpoints, and publishes the durable offsets. */
#include "bus/bus.h"
#include "store/checkpoint.h"
#include "topic/durable_offsets.h"

/* With 1,000 busy partitions, checkpoints without this pause cost a quarter of the throughput. */
#define EXPECTED_PAUSE_NS 10000000

static int64_t next_checkpoint_ns(struct weir_worker *worker, int64_t now_ns)
{
    const struct weir_work *work = &worker->bus->balancer.work;
    if (atomic_load(&work->has_edits) && worker->due_ns == 0 && work->sync_interval_ns > 0) {
        worker->due_ns = weir_clock_after(now_ns, work->sync_interval_ns);
    }
    const int64_t due_ns = worker->due_ns == 0 ? WEIR_NEVER : worker->due_ns;
    if (atomic_load(&work->wants_checkpoint)) {
        return weir_clock_earlier(due_ns, worker->retry_ns);
    }
    return atomic_load(&work->expects_checkpoint) ? weir_clock_earlier(due_ns, worker->paused_ns)
                                                  : due_ns;
}

int64_t weir_checkpointer_step(struct weir_worker *worker)
{
    struct weir_balancer *balancer = &worker->bus->balancer;
    const int64_t now_ns = weir_clock_now_ns();
    weir_lock(&balancer->store.lock);
    if (now_ns >= next_checkpoint_ns(worker, now_ns)) {
        const int code = weir_checkpoint(&balancer->store, NULL);
        weir_drainer_watch_members(worker->bus);
        worker->due_ns = 0;
        worker->retry_ns = code < 0 ? now_ns + WEIR_RETRY_NS : 0;
        worker->paused_ns = now_ns + (code < 0 ? WEIR_RETRY_NS : EXPECTED_PAUSE_NS);
    }
    const int64_t due_ns = weir_durable_offsets_write(&balancer->registry, false);
    weir_unlock(&balancer->store.lock);
    return weir_clock_earlier(due_ns, next_checkpoint_ns(worker, now_ns));
}
