/* The drainer's step: it drains topics at their linger, and watches the clock for clients. */
#include "bus/bus.h"
#include "group/member.h"
#include "topic/linger.h"

void weir_drainer_watch_members(struct weir_bus *bus)
{
    if (!atomic_load(&bus->balancer.coordinator.is_watching_members)) {
        weir_work_wake(&bus->balancer.work, WEIR_SLOT_DRAINER);
    }
}

int64_t weir_drainer_step(struct weir_worker *worker)
{
    struct weir_balancer *balancer = &worker->bus->balancer;
    struct weir_topic_snapshot snapshot;
    const int64_t now_ns = weir_clock_now_ns();
    int64_t due_ns = WEIR_NEVER;
    weir_topic_snapshot_take(&snapshot, &balancer->registry);
    for (uint32_t index = 0; index < snapshot.count; index++) {
        due_ns = weir_clock_earlier(due_ns, weir_linger_drain(snapshot.topics[index], now_ns));
    }
    weir_topic_snapshot_release(&snapshot);
    due_ns = weir_clock_earlier(due_ns, weir_clients_fire_alarms(&balancer->clients));
    return weir_clock_earlier(due_ns, weir_members_watch(&balancer->coordinator));
}
