/*
 * Sharing the store's budget among topics, and the credit that lets a producer accept a message.
 *
 * The ledger counts files, after the fact. This counts promises: what the logs hold, and the credit
 * that is out, whether it lies in a topic's pool, in a producer's hand or, spent, in a ring. Credit
 * is granted only while all of that fits, so the drain has somewhere to put what was accepted.
 * Producers take it from the pool without a lock, and the drain tops the pool up.
 *
 * The lock comes before any log's.
 */
#ifndef WEIR_QUOTA_BUDGET_H
#define WEIR_QUOTA_BUDGET_H

#include "log/log.h"

/* One topic, as the budget sees it. */
struct weir_share {
    struct weir_shelf shelf;
    struct weir_log *logs;
    struct weir_share *next;
    struct weir_topic_options options; /* with defaults; from here on, under the budget's lock */
    uint64_t ring_bytes;
    uint64_t floor_bytes; /* its reserve, or the small share that every topic keeps */
    uint64_t headroom_bytes;

    _Atomic uint64_t outstanding; /* credit is in bytes of one copy */
    _Atomic uint64_t storing;     /* the part of it that may be in the logs as well by now */
    _Atomic uint32_t pool;
    _Atomic uint32_t pool_target;
    _Atomic uint32_t chunk;    /* what a producer takes at a time */
    _Atomic uint32_t largest;  /* the largest record that could ever fit */
    _Atomic bool is_starved;   /* topping up is no use until something is committed */
    _Atomic bool is_awaited;   /* somebody was short of room while its credit was out */
    _Atomic uint32_t pressure; /* counts the times that uncommitted messages were in the way */
    _Atomic uint64_t evicted;
    _Atomic uint64_t expired;
    struct weir_bell stored; /* its consumers have something to look at */
};

struct weir_budget {
    struct weir_mutex lock;
    struct weir_site *site;
    struct weir_share *shares;
    uint64_t total_bytes;
    uint64_t overhead_bytes; /* of files that belong to no topic */
};

/* What a record costs in credit, with its part of the blocks that small segments leave unused. */
struct weir_tariff {
    uint32_t shift;
    uint32_t surcharge;
};

static inline uint32_t weir_tariff_cost(struct weir_tariff tariff, uint32_t record_size)
{
    return record_size + (record_size >> tariff.shift) + tariff.surcharge;
}

struct weir_tariff weir_share_tariff(const struct weir_share *share);

void weir_budget_init(struct weir_budget *budget, struct weir_site *site);
void weir_budget_destroy(struct weir_budget *budget);
void weir_budget_set_total(struct weir_budget *budget, uint64_t total_bytes);

/* Refuses options that could not work. `replaced` is the share that they are for, or NULL. */
int weir_budget_check(struct weir_budget *budget, const struct weir_topic_options *options,
                      const struct weir_share *replaced, struct weir_error *error);

/* The bytes that a topic takes before it holds any message. */
uint64_t weir_budget_fixed(const struct weir_topic_options *options);

/* Adds a share, or changes the options of one that is there. */
void weir_budget_set(struct weir_budget *budget, struct weir_share *share,
                     const struct weir_topic_options *options);
void weir_budget_remove(struct weir_budget *budget, struct weir_share *share);
struct weir_topic_options weir_budget_options(struct weir_budget *budget,
                                              const struct weir_share *share);

/* Counts files that are made whatever the budget says: metadata, and rings that were found. */
void weir_budget_charge(struct weir_budget *budget, struct weir_share *share, int64_t bytes);

/*
 * Frees budget for a ring of `share`, or with NULL for any other use, and charges it if `keeps`.
 * Returns WEIR_E_AGAIN if a checkpoint must come first, or WEIR_E_FULL.
 */
int weir_budget_claim(struct weir_budget *budget, struct weir_share *share, uint64_t bytes,
                      bool keeps);

/* Tops up the pool, retiring what it may, and takes `needed` from it as weir_share_take does. */
uint32_t weir_budget_refill(struct weir_budget *budget, struct weir_share *share, uint32_t needed);

/* Returns credit to the pool, without a lock. */
void weir_share_give(struct weir_share *share, uint32_t credit);

/* After credit has come back, unspent or as stored messages: wakes those who were short of it. */
static inline void weir_share_relieve(struct weir_share *share)
{
    /* Pairs with the store in retention's search, after which the searcher looks once more. */
    if (share->is_awaited && atomic_exchange(&share->is_awaited, false)) {
        weir_work_announce_room(share->shelf.site->work);
    }
}

/* Takes at least `needed` from the pool, or returns 0. */
static inline uint32_t weir_share_take(struct weir_share *share, uint32_t needed)
{
    const uint32_t wanted = (uint32_t)weir_max(needed, share->chunk);
    uint32_t pool = atomic_load_explicit(&share->pool, memory_order_relaxed);
    uint32_t taken = 0;
    do {
        taken = pool < needed ? 0 : (uint32_t)weir_min(pool, wanted);
    } while (taken != 0 && !atomic_compare_exchange_weak(&share->pool, &pool, pool - taken));
    return taken;
}

/* Locked. What a topic has promised, without its rings. */
uint64_t weir_share_usage(const struct weir_share *share);

#endif
