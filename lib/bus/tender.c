/* The tender's step: it drains topics at their linger, and watches the clock for clients. */
#include "bus/bus.h"
#include "group/member.h"
#include "topic/linger.h"

void weir_tender_watch_members(struct weir_bus *bus)
{
    if (!bus->balancer.coordinator.is_watching_members) {
        weir_work_wake(&bus->balancer.work, WEIR_SLOT_TENDER);
    }
}

int64_t weir_tender_step(struct weir_worker *worker)
{
    struct weir_balancer *balancer = &worker->bus->balancer;
    struct weir_tour tour;
    const int64_t now_ns = weir_clock_now_ns();
    int64_t due_ns = WEIR_NEVER;
    weir_tour_start(&tour, &balancer->registry);
    for (uint32_t index = 0; index < tour.count; index++) {
        due_ns = weir_clock_earlier(due_ns, weir_linger_drain(tour.topics[index], now_ns));
    }
    weir_tour_end(&tour);
    due_ns = weir_clock_earlier(due_ns, weir_clients_ring_alarms(&balancer->clients));
    return weir_clock_earlier(due_ns, weir_members_watch(&balancer->coordinator));
}
