/* Changing the budget of a store that is open. */
#include "bus/bus.h"

#include "store/checkpoint.h"
#include "store/footprint.h"

/* Each gives back the credit that it had under the old budget, and looks at what it holds. */
static void refit_topics(struct weir_balancer *balancer)
{
    for (uint32_t index = 0; index < balancer->registry.topic_count; index++) {
        struct weir_quota *quota = &balancer->registry.topics[index]->quota;
        const struct weir_topic_options options = quota->options;
        weir_budget_set(&balancer->budget, quota, &options);
        (void)weir_topic_files_set_may_retire(&quota->topic_files, true);
        weir_topic_files_ask(&quota->topic_files, WEIR_CHORE_TIDY);
    }
}

int weir_bus_set_budget(struct weir_bus *bus, uint64_t budget_bytes, struct weir_error *error)
{
    struct weir_balancer *balancer = weir_bus_balancer(bus);
    int code = weir_balancer_check(balancer, true, error);
    if (code < 0 || (code = weir_budget_check_range(budget_bytes, error)) < 0) {
        return code;
    }
    weir_lock(&balancer->admin);
    weir_lock(&balancer->store.lock);
    if (budget_bytes < atomic_load(&balancer->budget.total_bytes)) {
        code = weir_footprint_check_budget(&balancer->store, budget_bytes, error);
    }
    if (code == WEIR_OK) {
        code = weir_checkpoint_change(&balancer->store,
                                      &(struct weir_change){.budget_bytes = budget_bytes}, error);
    }
    if (code == WEIR_OK) {
        weir_budget_set_total(&balancer->budget, budget_bytes, 0);
        refit_topics(balancer);
    }
    weir_unlock(&balancer->store.lock);
    weir_unlock(&balancer->admin);
    return code;
}
