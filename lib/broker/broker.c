#include "broker/broker.h"

void weir_broker_count_reader(struct weir_broker *broker, bool has_joined)
{
    if (has_joined) {
        atomic_fetch_add(&broker->readers, 1);
    } else {
        atomic_fetch_sub(&broker->readers, 1);
    }
}

void weir_broker_count_sync(struct weir_broker *broker, int64_t span_ns)
{
    atomic_fetch_add(&broker->syncs, 1);
    atomic_fetch_add(&broker->sync_total_ns, span_ns);
    int64_t most_ns = atomic_load(&broker->sync_max_ns);
    while (most_ns < span_ns &&
           !atomic_compare_exchange_weak(&broker->sync_max_ns, &most_ns, span_ns)) {
    }
}

bool weir_broker_take_maintenance(struct weir_broker *broker)
{
    return atomic_exchange(&broker->has_maintenance, false);
}
