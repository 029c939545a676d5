/* Running the background steps: on threads, or for a host that has none to spare. */
#include "bus/bus.h"

static int64_t run_step(struct weir_worker *worker)
{
    if (worker->slot == WEIR_SLOT_DRAINER) {
        return weir_drainer_step(worker);
    }
    return worker->slot == WEIR_SLOT_CHECKPOINTER ? weir_checkpointer_step(worker)
                                                  : weir_broker_worker_step(worker);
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
    weir_waiter_clear(&balancer->work.waiters[WEIR_SLOT_DRAINER]);
    int64_t due_ns = run_step(&bus->workers[WEIR_SLOT_DRAINER]);
    for (uint32_t rest = atomic_load(&balancer->storage.known); rest != 0; rest &= rest - 1) {
        due_ns = weir_clock_earlier(
            due_ns, run_step(&bus->workers[WEIR_SLOT_BROKERS + weir_bit_first(rest)]));
    }
    due_ns = weir_clock_earlier(due_ns, run_step(&bus->workers[WEIR_SLOT_CHECKPOINTER]));
    weir_unlock(&bus->step_lock);
    return due_ns;
}

static int start_worker(struct weir_worker *worker, struct weir_error *error)
{
    const struct weir_storage *storage = &worker->bus->balancer.storage;
    if (worker->is_running || storage->work->is_threadless) {
        return WEIR_OK;
    }
    const int result = weir_sys_start_thread(&worker->thread, work, worker);
    worker->is_running = result == 0;
    return result < 0 ? weir_fail_system(error, result, "cannot start a thread") : WEIR_OK;
}

int weir_workers_start_broker(void *context, uint32_t broker, struct weir_error *error)
{
    return start_worker(&((struct weir_bus *)context)->workers[WEIR_SLOT_BROKERS + broker], error);
}

int weir_workers_start(struct weir_bus *bus, struct weir_error *error)
{
    int code = WEIR_OK;
    for (uint32_t slot = 0; slot < WEIR_SLOT_CLIENTS && code == WEIR_OK; slot++) {
        if (slot < WEIR_SLOT_BROKERS ||
            (atomic_load(&bus->balancer.storage.known) & weir_bit(slot - WEIR_SLOT_BROKERS)) != 0) {
            code = start_worker(&bus->workers[slot], error);
        }
    }
    return code;
}

void weir_workers_stop(struct weir_bus *bus)
{
    atomic_store(&bus->is_stopping, true);
    for (uint32_t slot = 0; slot < WEIR_SLOT_CLIENTS; slot++) {
        if (bus->workers[slot].is_running) {
            weir_waiter_signal(&bus->balancer.work.waiters[slot]);
            weir_sys_join_thread(bus->workers[slot].thread);
            bus->workers[slot].is_running = false;
        }
    }
    weir_work_set_threadless(&bus->balancer.work, true);
}

static int check_threadless(struct weir_bus *bus, struct weir_error *error)
{
    if (bus == NULL) {
        return weir_fail(error, WEIR_E_INVALID, "the bus or its balancer is NULL");
    }
    const int code = weir_balancer_check(&bus->balancer, true, error);
    return code == WEIR_OK && !bus->balancer.work.is_threadless
               ? weir_fail(error, WEIR_E_INVALID,
                           "the bus was not opened with WEIR_OPEN_THREADLESS")
               : code;
}

int weir_bus_step(struct weir_bus *bus, int64_t *wait_ns, struct weir_error *error)
{
    const int code = check_threadless(bus, error);
    if (code < 0) {
        return code;
    }
    const int64_t due_ns = weir_workers_step(bus);
    if (wait_ns != NULL) {
        const bool has_more =
            weir_waiter_is_signalled(&bus->balancer.work.waiters[WEIR_SLOT_DRAINER]);
        *wait_ns = has_more ? 0 : weir_clock_remaining(due_ns);
    }
    return WEIR_OK;
}

int weir_bus_fd(struct weir_bus *bus, struct weir_error *error)
{
    const int code = check_threadless(bus, error);
    return code < 0 ? code : weir_waiter_fd(&bus->balancer.work.waiters[WEIR_SLOT_DRAINER], error);
}
