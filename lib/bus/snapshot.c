#include "bus/snapshot.h"

#include "balancer/balancer.h"
#include "base/error.h"
#include "os/sys.h"

/* Lists up to rows->count elements, and returns how many exist. */
typedef int list_fn(struct weir_balancer *balancer, const struct weir_rows *rows,
                    struct weir_error *error);

static int list_brokers(struct weir_balancer *balancer, const struct weir_rows *rows,
                        struct weir_error *error)
{
    return weir_broker_list(balancer, rows->elements, rows->count, rows->stride, error);
}

static int list_topics(struct weir_balancer *balancer, const struct weir_rows *rows,
                       struct weir_error *error)
{
    return weir_topic_list(balancer, rows->elements, rows->count, rows->stride, error);
}

static int list_groups(struct weir_balancer *balancer, const struct weir_rows *rows,
                       struct weir_error *error)
{
    return weir_group_list(balancer, rows->elements, rows->count, rows->stride, error);
}

static int list_clients(struct weir_balancer *balancer, const struct weir_rows *rows,
                        struct weir_error *error)
{
    return weir_client_list(balancer, rows->elements, rows->count, rows->stride, error);
}

static int make_room(struct weir_rows *rows, size_t count, struct weir_error *error)
{
    weir_sys_free(rows->elements);
    rows->elements = NULL;
    if (count <= SIZE_MAX / 2 / rows->stride) {
        rows->elements = weir_sys_allocate(count * rows->stride);
    }
    rows->count = count;
    return rows->elements == NULL ? weir_fail_memory(error) : WEIR_OK;
}

/* A list may grow between two calls, so each attempt leaves it some room. */
static int gather(struct weir_rows *rows, list_fn *list, struct weir_balancer *balancer,
                  struct weir_error *error)
{
    int found = 0;
    do {
        const int result = make_room(rows, (size_t)found + (size_t)found / 8 + 16, error);
        found = result < 0 ? result : list(balancer, rows, error);
        if (found < 0) {
            return found;
        }
    } while ((size_t)found > rows->count);
    rows->count = (size_t)found;
    return WEIR_OK;
}

static int add_partitions(struct weir_rows *rows, const struct weir_topic_info *topic,
                          struct weir_balancer *balancer, struct weir_error *error)
{
    struct weir_partition_row *next = (struct weir_partition_row *)rows->elements + rows->count;
    struct weir_error cause;
    const int found = weir_partition_list(balancer, topic->name, &next->info, topic->partitions,
                                          sizeof *next, &cause);
    if (found < 0) {
        return found == WEIR_E_NOT_FOUND ? WEIR_OK : weir_fail_with(error, &cause);
    }
    /* The counts differ if the topic was deleted and made again. */
    for (uint32_t i = 0; i < topic->partitions && i < (uint32_t)found; i++) {
        next[i].topic = topic->name;
        rows->count++;
    }
    return WEIR_OK;
}

static int gather_partitions(struct weir_snapshot *snapshot, struct weir_balancer *balancer,
                             struct weir_error *error)
{
    const struct weir_topic_info *topics = snapshot->topics.elements;
    size_t total = 1;
    for (size_t i = 0; i < snapshot->topics.count; i++) {
        total += topics[i].partitions;
    }
    int result = make_room(&snapshot->partitions, total, error);
    snapshot->partitions.count = 0;
    for (size_t i = 0; result == WEIR_OK && i < snapshot->topics.count; i++) {
        result = add_partitions(&snapshot->partitions, &topics[i], balancer, error);
    }
    return result;
}

static int gather_lists(struct weir_snapshot *snapshot, struct weir_balancer *balancer,
                        struct weir_error *error)
{
    int result = gather(&snapshot->brokers, list_brokers, balancer, error);
    if (result == WEIR_OK) {
        result = gather(&snapshot->topics, list_topics, balancer, error);
    }
    if (result == WEIR_OK) {
        result = gather_partitions(snapshot, balancer, error);
    }
    if (result == WEIR_OK) {
        result = gather(&snapshot->groups, list_groups, balancer, error);
    }
    if (result == WEIR_OK) {
        result = gather(&snapshot->clients, list_clients, balancer, error);
    }
    return result;
}

int weir_snapshot_take(struct weir_snapshot *snapshot, struct weir_bus *bus,
                       struct weir_error *error)
{
    *snapshot = (struct weir_snapshot){
        .bus.size = sizeof snapshot->bus,
        .brokers.stride = sizeof(struct weir_broker_info),
        .topics.stride = sizeof(struct weir_topic_info),
        .partitions.stride = sizeof(struct weir_partition_row),
        .groups.stride = sizeof(struct weir_group_info),
        .clients.stride = sizeof(struct weir_client_info),
    };
    const int result = weir_bus_get_stats(bus, &snapshot->bus, error);
    snapshot->is_owner = result == WEIR_OK && !weir_bus_balancer(bus)->storage.is_read_only;
    return result < 0 ? result : gather_lists(snapshot, weir_bus_balancer(bus), error);
}

void weir_snapshot_free(struct weir_snapshot *snapshot)
{
    weir_sys_free(snapshot->brokers.elements);
    weir_sys_free(snapshot->topics.elements);
    weir_sys_free(snapshot->partitions.elements);
    weir_sys_free(snapshot->groups.elements);
    weir_sys_free(snapshot->clients.elements);
}
