/*
 * What the bus's threads signal each other through: the table of waiters, the requests for
 * background work, and the last error of each kind of that work.
 *
 * Any layer may ask for work here, without knowing who does it. The workers themselves are in bus/.
 */
#ifndef WEIR_WORK_WORK_H
#define WEIR_WORK_WORK_H

#include "base/error.h"
#include "os/event.h"
#include "os/mutex.h"
#include "os/wait_set.h"

/* The first waiters of the table belong to the workers, and the rest to clients. */
#define WEIR_DRAINERS 32U /* from slot 0 */
#define WEIR_SLOT_CHECKPOINTER WEIR_DRAINERS
#define WEIR_SLOT_BROKERS (WEIR_SLOT_CHECKPOINTER + 1)
#define WEIR_SLOT_COPIERS (WEIR_SLOT_BROKERS + WEIR_MAX_BROKERS)
#define WEIR_SLOT_REWRITERS (WEIR_SLOT_COPIERS + WEIR_MAX_BROKERS) /* one for each drainer */
#define WEIR_SLOT_CLIENTS (WEIR_SLOT_REWRITERS + WEIR_DRAINERS)

/* Where the last error of each kind of background work is kept. */
#define WEIR_BACKGROUND_CHECKPOINT 0U
#define WEIR_BACKGROUND_SYNC 1U /* plus the broker */
#define WEIR_BACKGROUND_MAINTENANCE (WEIR_BACKGROUND_SYNC + WEIR_MAX_BROKERS)
#define WEIR_BACKGROUND_COPY (WEIR_BACKGROUND_MAINTENANCE + WEIR_MAX_BROKERS)
#define WEIR_BACKGROUND_KINDS (WEIR_BACKGROUND_COPY + WEIR_MAX_BROKERS)

/* How soon background work that has failed is tried again. */
#define WEIR_RETRY_NS (250 * WEIR_MILLISECOND)

/* An error that no call could return, kept until the work succeeds. */
struct weir_background_error {
    _Atomic uint32_t failures; /* counts them all, so that a waiter can tell a new one */
    _Atomic bool is_set;
    struct weir_error error;
};

/* How the layers below the bus call up into it. */
struct weir_work_hooks {
    void *context;
    /* Does a threadless bus's work, and returns when more is due. NULL if there never is any. */
    int64_t (*step)(void *context);
    int (*start_worker)(void *context, uint32_t slot, struct weir_error *error);
};

struct weir_work {
    struct weir_work_hooks hooks;
    int64_t linger_ns;
    int64_t sync_interval_ns;
    bool is_threadless;
    _Atomic uint32_t drainers; /* a mask of those that run */
    _Atomic bool wants_checkpoint;
    _Atomic bool expects_checkpoint;
    _Atomic bool has_edits;
    _Atomic uint32_t edits; /* counts the changes that the next periodic checkpoint should keep */
    _Atomic uint32_t recorded_edits;
    struct weir_wait_set room;  /* budget may have come free */
    struct weir_event progress; /* some background work has ended */
    struct weir_mutex error_lock;
    struct weir_background_error errors[WEIR_BACKGROUND_KINDS];
    struct weir_waiter waiters[WEIR_WAITERS];
};

void weir_work_init(struct weir_work *work, const struct weir_bus_options *options,
                    struct weir_work_hooks hooks);
void weir_work_destroy(struct weir_work *work);

/* Only while no worker's thread runs. */
void weir_work_set_threadless(struct weir_work *work, bool is_threadless);

/* Wakes a worker. Without threads, all of them use the waiter of slot 0. */
void weir_work_wake(struct weir_work *work, uint32_t slot);

/* Each of them keeps the clients' timers, since any one may be waiting for a disk. */
void weir_work_wake_drainers(struct weir_work *work);

/* Starts a worker's thread, unless it runs already or the bus is threadless. */
int weir_work_start(struct weir_work *work, uint32_t slot, struct weir_error *error);

/* Tells whoever waits for room in the budget to look again. */
static inline void weir_work_announce_room(struct weir_work *work)
{
    weir_wait_set_wake(&work->room, work->waiters);
}

/* Files were freed, or other background work has ended: tells all who wait. */
void weir_work_announce_progress(struct weir_work *work);

/* Has a checkpoint made at once. */
void weir_work_ask_checkpoint(struct weir_work *work);

/* Has one made soon, for a need that is only foreseen. Many such needs then share it. */
void weir_work_expect_checkpoint(struct weir_work *work);

/* Notes a change of metadata, and has a checkpoint made within the sync interval. */
void weir_work_edited(struct weir_work *work);

/* Beginning clears the requests, and returns the count of edits to confirm once it is durable. */
uint32_t weir_work_begin_checkpoint(struct weir_work *work);
void weir_work_confirm_checkpoint(struct weir_work *work, uint32_t edits);

/* Both wait, and do a threadless bus's work meanwhile. They may return early. */
void weir_work_sleep(struct weir_work *work, struct weir_waiter *waiter, int64_t deadline_ns);
void weir_work_await(struct weir_work *work, struct weir_event *event, uint32_t seen,
                     int64_t deadline_ns);

/* Keeps `error` if `code` is negative, and otherwise clears what was kept. */
void weir_background_error_set(struct weir_work *work, struct weir_background_error *failure,
                               int code, const struct weir_error *error);
int weir_background_error_get(struct weir_work *work, const struct weir_background_error *failure,
                              struct weir_error *error);

/* The same for a WEIR_BACKGROUND_ kind. */
void weir_work_set_error(struct weir_work *work, uint32_t kind, int code,
                         const struct weir_error *error);
int weir_work_get_error(struct weir_work *work, uint32_t kind, struct weir_error *error);

/* Clears the errors of all work on a broker that has gone. */
void weir_work_clear_broker(struct weir_work *work, uint32_t broker);

/* An older failure may have passed, so only a fresh one ends a wait. Take the count first. */
static inline uint32_t weir_work_failures(const struct weir_work *work, uint32_t kind)
{
    return atomic_load(&work->errors[kind].failures);
}

int weir_work_fresh_error(struct weir_work *work, uint32_t kind, uint32_t failures,
                          struct weir_error *error);

#endif
