/*
 * The bus: a balancer, and the background work that keeps it going.
 *
 * There are three kinds of worker. The drainer drains at the linger deadline and watches clocks for
 * clients, and never waits for a sync. The checkpointer makes checkpoints and plans where copies
 * go. Each broker's worker syncs and copies on that broker. Each is a step that returns when it is
 * next due, run by a thread of its own or, one after the other, by whoever steps a threadless bus.
 */
#ifndef WEIR_BUS_BUS_H
#define WEIR_BUS_BUS_H

#include "balancer/balancer.h"

struct weir_worker {
    struct weir_bus *bus;
    pthread_t thread;
    uint32_t slot;
    bool is_running;
    int64_t due_ns;            /* of the next sync or checkpoint, or 0 */
    int64_t retry_ns;          /* of what has failed, or 0 */
    int64_t probe_ns;          /* of a broker that is offline, or 0 */
    uint64_t appended_bytes;   /* to its broker, when the last sync of everything started */
    uint32_t expected_demands; /* the demands that a sync waits for, until `gather_ns` */
    int64_t gather_ns;
};

struct weir_bus {
    struct weir_balancer balancer;
    struct weir_worker workers[WEIR_SLOT_CLIENTS];
    struct weir_mutex step_lock;
    _Atomic bool is_stopping;
};

int64_t weir_drainer_step(struct weir_worker *worker);
int64_t weir_checkpointer_step(struct weir_worker *worker);
int64_t weir_broker_worker_step(struct weir_worker *worker);

/* For when a durable offset may have moved: a member that it woke stalls unless it polls. */
void weir_drainer_watch_members(struct weir_bus *bus);

/* The part of a broker worker's step that syncs. */
int64_t weir_syncer_step(struct weir_worker *worker, int64_t now_ns);
int weir_syncer_sync_all(struct weir_bus *bus, uint32_t broker, struct weir_error *error);

/* The hooks of struct weir_work. `context` is the bus. */
int64_t weir_workers_step(void *context);
int weir_workers_start_broker(void *context, uint32_t broker, struct weir_error *error);

int weir_workers_start(struct weir_bus *bus, struct weir_error *error);

/* From then on the bus is threadless. */
void weir_workers_stop(struct weir_bus *bus);

#endif
