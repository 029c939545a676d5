/*
 * The bus: a balancer, and the background work that keeps it going.
 *
 * There are five kinds of worker. A drainer tends the topics on one set of brokers and watches
 * clocks for clients, and never waits for a sync. The checkpointer makes checkpoints. Each broker
 * has a worker that syncs on it, and a copier that brings it copies from the others. A rewriter
 * compresses and sheds for the topics of one drainer. Each is a step that returns when it is next
 * due, run by a thread of its own or, one after the other, by whoever steps a threadless bus.
 */
#ifndef WEIR_BUS_BUS_H
#define WEIR_BUS_BUS_H

#include "balancer/balancer.h"

/* The last sync that was awaited. Counts are of its log's `waits`. */
struct weir_last_sync {
    const struct weir_log *log; /* only to compare */
    uint32_t waits;             /* when it began */
    uint32_t due_waits;         /* once those whom it released are back */
    int64_t due_ns;             /* by when they should be */
};

struct weir_worker {
    struct weir_bus *bus;
    pthread_t thread;
    uint32_t slot;
    _Atomic bool is_claimed; /* by the one who starts its thread */
    _Atomic bool is_running;
    _Atomic bool is_asked; /* a copier, to look at its copies */
    int64_t due_ns;        /* of the next checkpoint, or 0 */
    int64_t paused_ns;     /* until when a checkpoint that is only expected waits */
    int64_t retry_ns;      /* of what has failed, or 0 */
    int64_t probe_ns;      /* of a broker that is offline, or 0 */
    struct weir_last_sync last_sync;
    bool is_in_round; /* of routine syncs */
    bool has_round_failed;
    bool awaits_room; /* for a copy */
};

struct weir_control;

struct weir_bus {
    struct weir_balancer balancer;
    struct weir_worker workers[WEIR_SLOT_CLIENTS];
    struct weir_mutex step_lock;
    _Atomic bool is_stopping;
    struct weir_control *control; /* or NULL */
};

/* Opening and closing, but for the control socket. */
int weir_bus_begin(const char *directory, const struct weir_bus_options *options,
                   struct weir_bus **bus, struct weir_error *error);
int weir_bus_end(struct weir_bus *bus, struct weir_error *error);

static inline void weir_bus_set_control(struct weir_bus *bus, struct weir_control *control)
{
    bus->control = control;
}

int64_t weir_drainer_step(struct weir_worker *worker);
int64_t weir_checkpointer_step(struct weir_worker *worker);
int64_t weir_broker_worker_step(struct weir_worker *worker);
int64_t weir_copier_step(struct weir_worker *worker);
int64_t weir_rewriter_step(struct weir_worker *worker);

/* For a broker's worker. Starts the copier too, which a store with one broker never needs. */
int weir_copier_ask(struct weir_bus *bus, uint32_t broker, struct weir_error *error);

/* For when a durable offset may have moved: a member that it woke stalls unless it polls. */
void weir_drainer_watch_members(struct weir_bus *bus);

/* The part of a broker worker's step that syncs. */
int64_t weir_syncer_step(struct weir_worker *worker, int64_t now_ns);

/* With no thread running. */
int weir_syncer_sync_all(struct weir_bus *bus, uint32_t broker, struct weir_error *error);

/* The hooks of struct weir_work. `context` is the bus. */
int64_t weir_workers_step(void *context);
int weir_workers_start_one(void *context, uint32_t slot, struct weir_error *error);

int weir_workers_start(struct weir_bus *bus, struct weir_error *error);

/* Without threads: what is readable when a step is wanted, and whether one is now. */
int weir_workers_fd(struct weir_bus *bus, struct weir_error *error);
bool weir_workers_have_more(const struct weir_bus *bus);

/* From then on the bus is threadless. */
void weir_workers_stop(struct weir_bus *bus);

#endif
