/*
 * One topic's part of the budget, and the credit that its producers draw from it without a lock.
 */
#ifndef WEIR_QUOTA_QUOTA_H
#define WEIR_QUOTA_QUOTA_H

#include "log/log.h"

/* One topic, as the budget sees it. */
struct weir_quota {
    struct weir_topic_files topic_files;
    struct weir_log *logs;
    struct weir_quota *next;
    struct weir_topic_options options; /* with defaults; from here on, under the budget's lock */
    uint64_t ring_bytes;
    uint64_t guaranteed_bytes; /* its reserve, or the small part that every topic keeps */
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
    struct weir_wait_set stored; /* its consumers have something to look at */
};

/* Makes the topic's logs, or returns false for want of memory. */
bool weir_quota_init(struct weir_quota *quota, struct weir_storage *storage, const char *topic,
                     uint64_t topic_id, uint32_t partitions);
void weir_quota_destroy(struct weir_quota *quota);

/* Sets the counts of lost messages to those of the last checkpoint. */
void weir_quota_restore_losses(struct weir_quota *quota, uint64_t evicted, uint64_t expired);

/* With the budget locked. What a topic has promised, without its rings. */
uint64_t weir_quota_usage(const struct weir_quota *quota);

/* What a record costs in credit, with its part of the blocks that small segments leave unused. */
struct weir_cost_model {
    uint32_t shift;
    uint32_t surcharge;
};

static inline uint32_t weir_record_cost(struct weir_cost_model cost_model, uint32_t record_size)
{
    return record_size + (record_size >> cost_model.shift) + cost_model.surcharge;
}

struct weir_cost_model weir_quota_cost_model(const struct weir_quota *quota);

/* The bytes that a topic takes before it holds any message. */
uint64_t weir_budget_fixed(const struct weir_topic_options *options);

/* Returns credit to the pool, without a lock. */
void weir_quota_give(struct weir_quota *quota, uint32_t credit);

/* After credit has come back, unspent or as stored messages: wakes those who were short of it. */
static inline void weir_quota_wake_waiters(struct weir_quota *quota)
{
    /* Pairs with the store in retention's find_candidate, whose caller then looks once more. */
    if (atomic_load(&quota->is_awaited) && atomic_exchange(&quota->is_awaited, false)) {
        weir_work_announce_room(quota->topic_files.storage->work);
    }
}

/* Takes at least `needed` from the pool, or returns 0. */
static inline uint32_t weir_quota_take(struct weir_quota *quota, uint32_t needed)
{
    const uint32_t wanted = (uint32_t)weir_max(needed, atomic_load(&quota->chunk));
    uint32_t pool = atomic_load_explicit(&quota->pool, memory_order_relaxed);
    uint32_t taken = 0;
    do {
        taken = pool < needed ? 0 : (uint32_t)weir_min(pool, wanted);
    } while (taken != 0 && !atomic_compare_exchange_weak(&quota->pool, &pool, pool - taken));
    return taken;
}

/* For messages in a ring that an earlier owner left, which were accepted without asking. */
void weir_quota_grant(struct weir_quota *quota, uint64_t credit);

/* For credit that a producer will not spend. */
void weir_quota_cancel(struct weir_quota *quota, uint64_t credit);

/* The drain turns credit into content. Between these two, it may count as both. */
static inline void weir_quota_begin_storing(struct weir_quota *quota, uint64_t credit)
{
    atomic_store_explicit(&quota->storing, credit, memory_order_relaxed);
}

static inline void weir_quota_end_storing(struct weir_quota *quota, uint64_t credit)
{
    atomic_fetch_sub(&quota->outstanding, credit);
    /* Pairs with the loads in the budget's measure_room. */
    atomic_store_explicit(&quota->storing, 0, memory_order_release);
}

/* A commit may have made room, so topping up is worth another try. */
void weir_quota_note_commit(struct weir_quota *quota);

#endif
