#include "balancer/balancer.h"

#include "base/name.h"

void weir_balancer_init(struct weir_balancer *balancer, const struct weir_bus_options *options,
                        struct weir_work_hooks hooks)
{
    weir_work_init(&balancer->work, options, hooks);
    weir_clients_init(&balancer->clients, &balancer->work);
    weir_storage_init(&balancer->storage, &balancer->work, options);
    weir_ring_directory_init(&balancer->rings, &balancer->storage);
    weir_budget_init(&balancer->budget, &balancer->storage);
    weir_registry_init(&balancer->registry, &balancer->budget, &balancer->rings);
    weir_coordinator_init(&balancer->coordinator, &balancer->registry);
    weir_store_init(&balancer->store, &balancer->coordinator);
    weir_mutex_init(&balancer->admin, WEIR_RANK_ADMIN);
    balancer->generation = weir_fork_generation();
}

void weir_balancer_destroy(struct weir_balancer *balancer)
{
    weir_mutex_destroy(&balancer->admin);
    weir_store_destroy(&balancer->store);
    weir_registry_destroy(&balancer->registry);
    weir_ring_directory_close(&balancer->rings);
    weir_storage_destroy(&balancer->storage);
    weir_clients_destroy(&balancer->clients);
    weir_work_destroy(&balancer->work);
}

int weir_balancer_check(const struct weir_balancer *balancer, bool writes, struct weir_error *error)
{
    if (balancer == NULL) {
        return weir_fail(error, WEIR_E_INVALID, "the bus or its balancer is NULL");
    }
    if (weir_fork_is_child(balancer->generation)) {
        return weir_fail_forked(error);
    }
    if (writes && balancer->storage.is_read_only) {
        return weir_fail(error, WEIR_E_READ_ONLY, "%s was opened read-only",
                         balancer->storage.path);
    }
    return WEIR_OK;
}

int weir_balancer_find_topic(struct weir_balancer *balancer, const char *name,
                             struct weir_topic **topic, struct weir_error *error)
{
    int code = weir_balancer_check(balancer, false, error);
    if (code < 0 || (code = weir_name_check(name, "topic", error)) < 0) {
        return code;
    }
    *topic = weir_topic_acquire(&balancer->registry, name);
    return *topic != NULL ? WEIR_OK
                          : weir_fail(error, WEIR_E_NOT_FOUND, "%s has no topic \"%s\"",
                                      balancer->storage.path, name);
}
