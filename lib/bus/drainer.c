/* A drainer's step: it tends its topics, and watches the clock for clients. */
#include "bus/bus.h"
#include "group/member.h"
#include "topic/tend.h"

void weir_drainer_watch_members(struct weir_bus *bus)
{
    if (!atomic_load(&bus->balancer.coordinator.is_watching_members)) {
        weir_work_wake_drainers(&bus->balancer.work);
    }
}

int64_t weir_drainer_step(struct weir_worker *worker)
{
    struct weir_balancer *balancer = &worker->bus->balancer;
    struct weir_topic_snapshot snapshot;
    const int64_t now_ns = weir_clock_now_ns();
    int64_t due_ns = WEIR_NEVER;
    weir_topic_snapshot_take(&snapshot, &balancer->registry);
    /* Every ring first, since a chore may take long. */
    for (uint32_t pass = 0; pass < 2; pass++) {
        for (uint32_t index = 0; index < snapshot.count; index++) {
            struct weir_topic *topic = snapshot.topics[index];
            if (balancer->work.is_threadless ||
                atomic_load(&topic->quota.topic_files.drainer) == worker->slot) {
                due_ns = weir_clock_earlier(
                    due_ns,
                    (pass == 0 ? weir_tend_rings : weir_tend_chores)(topic, worker->slot, now_ns));
            }
        }
    }
    weir_topic_snapshot_release(&snapshot);
    due_ns = weir_clock_earlier(due_ns, weir_clients_fire_alarms(&balancer->clients));
    return weir_clock_earlier(due_ns, weir_members_watch(&balancer->coordinator));
}
