/* Running the background steps: on threads, or for a host that has none to spare. */
#include "bus/bus.h"

#include "topic/placement.h"

static int64_t run_step(struct weir_worker *worker)
{
    if (worker->slot < WEIR_DRAINERS) {
        return weir_drainer_step(worker);
    }
    if (worker->slot == WEIR_SLOT_CHECKPOINTER) {
        return weir_checkpointer_step(worker);
    }
    if (worker->slot >= WEIR_SLOT_REWRITERS) {
        return weir_rewriter_step(worker);
    }
    return worker->slot < WEIR_SLOT_COPIERS ? weir_broker_worker_step(worker)
                                            : weir_copier_step(worker);
}

static void *work(void *argument)
{
    struct weir_worker *worker = argument;
    struct weir_waiter *waiter = &worker->bus->balancer.work.waiters[worker->slot];
    for (;;) {
        weir_waiter_clear(waiter);
        if (atomic_load(&worker->bus->is_stopping)) {
            return NULL;
        }
        weir_waiter_sleep(waiter, run_step(worker));
    }
}

int64_t weir_workers_step(void *context)
{
    struct weir_bus *bus = context;
    struct weir_balancer *balancer = &bus->balancer;
    weir_lock(&bus->step_lock);
    weir_waiter_clear(&balancer->work.waiters[0]);
    int64_t due_ns = run_step(&bus->workers[0]);
    for (uint32_t rest = atomic_load(&balancer->storage.known); rest != 0; rest &= rest - 1) {
        const uint32_t broker = weir_bit_first(rest);
        due_ns = weir_clock_earlier(due_ns, run_step(&bus->workers[WEIR_SLOT_BROKERS + broker]));
        due_ns = weir_clock_earlier(due_ns, run_step(&bus->workers[WEIR_SLOT_COPIERS + broker]));
    }
    due_ns = weir_clock_earlier(due_ns, run_step(&bus->workers[WEIR_SLOT_REWRITERS]));
    due_ns = weir_clock_earlier(due_ns, run_step(&bus->workers[WEIR_SLOT_CHECKPOINTER]));
    weir_unlock(&bus->step_lock);
    return due_ns;
}

int weir_workers_start_one(void *context, uint32_t slot, struct weir_error *error)
{
    struct weir_worker *worker = &((struct weir_bus *)context)->workers[slot];
    if (worker->bus->balancer.work.is_threadless || atomic_exchange(&worker->is_claimed, true)) {
        return WEIR_OK;
    }
    const int result = weir_sys_start_thread(&worker->thread, work, worker);
    atomic_store(&worker->is_running, result == 0);
    atomic_store(&worker->is_claimed, result == 0);
    return result < 0 ? weir_fail_system(error, result, "cannot start a thread") : WEIR_OK;
}

int weir_workers_start(struct weir_bus *bus, struct weir_error *error)
{
    const struct weir_registry *registry = &bus->balancer.registry;
    for (uint32_t index = 0; index < registry->topic_count; index++) {
        weir_placement_choose_drainer(registry->topics[index]);
        /* What was asked while the bus opened has started no thread. */
        weir_topic_files_ask(&registry->topics[index]->quota.topic_files, WEIR_CHORE_REWRITE);
    }
    int code = weir_workers_start_one(bus, 0, error);
    code = code < 0 ? code : weir_workers_start_one(bus, WEIR_SLOT_CHECKPOINTER, error);
    for (uint32_t rest = atomic_load(&bus->balancer.storage.known); rest != 0 && code == WEIR_OK;
         rest &= rest - 1) {
        code = weir_workers_start_one(bus, WEIR_SLOT_BROKERS + weir_bit_first(rest), error);
    }
    return code;
}

/* Returns whether any was running. */
static bool join_workers(struct weir_bus *bus)
{
    bool has_any = false;
    for (uint32_t slot = 0; slot < WEIR_SLOT_CLIENTS; slot++) {
        if (atomic_exchange(&bus->workers[slot].is_running, false)) {
            weir_waiter_signal(&bus->balancer.work.waiters[slot]);
            weir_sys_join_thread(bus->workers[slot].thread);
            has_any = true;
        }
    }
    return has_any;
}

void weir_workers_stop(struct weir_bus *bus)
{
    atomic_store(&bus->is_stopping, true);
    /* A worker may start another until it has ended. */
    while (join_workers(bus)) {
    }
    weir_work_set_threadless(&bus->balancer.work, true);
}

int weir_workers_fd(struct weir_bus *bus, struct weir_error *error)
{
    return weir_waiter_fd(&bus->balancer.work.waiters[0], error);
}

bool weir_workers_have_more(const struct weir_bus *bus)
{
    return weir_waiter_is_signalled(&bus->balancer.work.waiters[0]);
}
