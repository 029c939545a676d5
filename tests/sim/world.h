/*
 * What the host and its actors share, and how they call the bus.
 */
#ifndef TESTS_SIM_WORLD_H
#define TESTS_SIM_WORLD_H

#include "catalog.h"
#include "check.h"
#include "commits.h"
#include "faults.h"
#include "plan.h"
#include "record.h"
#include "scheduler.h"
#include "volumes.h"

/* Actors stop in this order. */
enum role {
    ROLE_SOURCE, /* publishes, administers or makes trouble */
    ROLE_SINK,   /* once the sources have stopped, takes all that it can get */
    ROLE_SERVICE,
    ROLES
};

struct group_state {
    uint32_t members;       /* those that are opening or closing too */
    bool is_claimed;        /* by an administrator, so that members leave and none joins */
    bool is_served;         /* by an actor, so it must drain */
    bool is_refused;        /* unless the budget has no room for it to join */
    uint32_t forced_resets; /* odd during one */
    struct restart {
        bool is_due; /* the next tenure must start there, if the topic has this epoch */
        uint32_t epoch;
        uint64_t offset;
    } restarts[LEDGER_TOPICS][LEDGER_PARTITIONS];
};

/* What ends with the process. */
struct life {
    struct weir_bus *bus;
    struct weir_bus_options options;
    int64_t pace_ns;        /* the usual length of an actor's rest */
    int64_t lull_until_ns;  /* nobody publishes before this */
    enum role running_from; /* the roles before it are told to stop */
    bool is_to_crash;       /* so an actor may bring the crash on */
    uint32_t trials;        /* checks under way that take long, for which the life is prolonged */
    uint32_t first_serial;
    struct group_state groups[LEDGER_GROUPS];
    uint32_t moves_begun; /* calls that may make copies */
    uint32_t moves_ended;
    uint32_t budget_changes; /* odd during one */
    const char *probe_step;  /* what the probe waits for, or NULL */
    int64_t probe_step_ns;   /* since when, by the fair clock */
};

struct world {
    struct plan plan;
    struct ledger *ledger;
    struct life life;
    bool has_store;
    bool has_letters;     /* the topic for dead letters was made */
    bool may_lack_room;   /* a fault or a power cut came after all was last known to be stored */
    bool had_failed_call; /* in the last life */
    bool may_have_torn_index; /* a write failed, or the power was cut after a close, which syncs no
                                 index */
    bool may_lack_file; /* a copy, since a fault or a power cut, while its copier is held up */
    bool may_have_uneven_copies; /* a call failed, and no audit has come since */
    bool may_be_overbooked; /* a broker has been away, and the accounts have not fitted since */
    bool has_promoted;
    enum presence brokers[VOLUMES];
    uint32_t volumes_used;
    uint32_t group_resets[LEDGER_GROUPS]; /* odd during one */
};

extern struct world world;

struct weir_balancer *world_balancer(void);

/* Makes rests so long that `span_ns` takes a few of them, for the rest of this life. */
void world_slow_down(int64_t span_ns);

/* Calls */

/* Sets of the failures that a call may have without a fault. */
#define MAY(code) (1U << -(code))
#define MAY_WAIT (MAY(WEIR_E_AGAIN) | MAY(WEIR_E_FULL))
#define MAY_NOT_FIT (MAY(WEIR_E_FULL) | MAY(WEIR_E_LIMIT))
#define MAY_BE_GONE MAY(WEIR_E_NOT_FOUND)
#define MAY_FAIL UINT32_MAX

/* Calls a function with `&why` as its last argument, judges its result, and gives that. */
#define CALL(allowed, function, ...)                                                               \
    (call_begin(#function, false), call_end(allowed, function(__VA_ARGS__, &why)))

/* The same for a function that "does not block". */
#define PROMPT_CALL(allowed, function, ...)                                                        \
    (call_begin(#function, true), call_end(allowed, function(__VA_ARGS__, &why)))

void call_begin(const char *name, bool must_not_block);
int call_end(uint32_t allowed, int result);

/* Flushes the bus, judges the result and notes what it promises. */
int world_flush(uint32_t level, int64_t timeout_ns);
void world_judge_flush(int result);

#endif
