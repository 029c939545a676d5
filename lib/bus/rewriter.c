/*
 * A rewriter's step: it serves the topics of one drainer, and so waits for no other disks.
 */
#include "bus/bus.h"

int64_t weir_rewriter_step(struct weir_worker *worker)
{
    struct weir_balancer *balancer = &worker->bus->balancer;
    struct weir_topic_snapshot snapshot;
    int64_t due_ns = WEIR_NEVER;
    weir_topic_snapshot_take(&snapshot, &balancer->registry);
    for (uint32_t index = 0; index < snapshot.count; index++) {
        struct weir_topic *topic = snapshot.topics[index];
        if (balancer->work.is_threadless ||
            WEIR_SLOT_REWRITERS + atomic_load(&topic->quota.topic_files.drainer) == worker->slot) {
            due_ns = weir_clock_earlier(due_ns, weir_rewriter_tend(&topic->rewriter, worker->slot));
        }
    }
    weir_topic_snapshot_release(&snapshot);
    return due_ns;
}
