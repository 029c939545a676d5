/*
 * The configuration that a seed draws for its store, and for the topics that it makes.
 */
#ifndef TESTS_SIM_PLAN_H
#define TESTS_SIM_PLAN_H

#include "ledger.h"

#define KIB UINT64_C(1024)
#define MIB (1024 * KIB)

/* The first topic is the probe's alone. The dead letters have one outside the ledger. */
#define PROBE_TOPIC 0
#define FIRST_SHARED_TOPIC 1
#define LETTERS "letters"

#define KEYS 12

enum group {
    GROUP_PROBE,
    GROUP_FIRST,
    GROUP_SECOND,
    GROUP_FOLDING,
    GROUP_POISON,
    GROUP_RELAY
};

struct plan {
    bool is_threadless;
    bool has_rings_outside;
    bool has_limits;
    bool has_reserves;
    bool has_priorities;
    bool has_ages;
    bool has_ids; /* that never repeat, so that no message may be dropped for its own */
    bool changes_budget;
    bool hides_power_cuts;
    uint32_t old_crashes;       /* that the store has behind it when it leaves format 1 */
    uint32_t power_cut_eighths; /* of the crashes; the others are kills */
    uint32_t dropping_eighths;  /* of the topics */
    uint32_t rewriting_eighths; /* of the topics compress, and as many keep keys or are fair */
    uint32_t brokers;           /* outside the store, at first; 0 for one inside it */
    uint32_t most_replicas;
    uint32_t topic_count; /* the probe's included */
    uint32_t most_value_bytes;
    uint32_t group_topics[LEDGER_GROUPS]; /* bit N is set if the group reads topic N */
    uint64_t budget_bytes;
};

struct plan plan_draw(struct dice *dice);

/* What may differ from one opening of the bus to the next, apart from the budget. */
struct weir_bus_options plan_draw_bus(const struct plan *plan, struct dice *dice);
uint64_t plan_draw_budget(struct dice *dice);
struct weir_topic_options plan_draw_topic(const struct plan *plan, struct dice *dice);

/* Traces a topic's options. */
void plan_trace_topic(const char *verb, const char *name, const struct weir_topic_options *options);

#endif
