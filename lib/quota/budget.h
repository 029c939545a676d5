/*
 * Dividing the store's budget among topics, and the credit that lets a producer accept a message.
 *
 * broker/account.h counts files, after the fact. This counts promises: what the logs hold, and the
 * credit that is out, whether it lies in a topic's pool, with a producer or, spent, in a ring.
 * Credit is granted only while all of that fits, so the drain has somewhere to put what was
 * accepted. Producers take it from the pool without a lock, and the drain tops the pool up.
 *
 * The lock comes before any log's.
 */
#ifndef WEIR_QUOTA_BUDGET_H
#define WEIR_QUOTA_BUDGET_H

#include "quota/quota.h"

struct weir_budget {
    struct weir_mutex lock;
    struct weir_storage *storage;
    struct weir_quota *quotas;
    uint64_t total_bytes;
    uint64_t overhead_bytes; /* of files that belong to no topic */
};

void weir_budget_init(struct weir_budget *budget, struct weir_storage *storage);
void weir_budget_destroy(struct weir_budget *budget);
void weir_budget_set_total(struct weir_budget *budget, uint64_t total_bytes);

/* Refuses options that could not work. `replaced` is the quota that they are for, or NULL. */
int weir_budget_check(struct weir_budget *budget, const struct weir_topic_options *options,
                      const struct weir_quota *replaced, struct weir_error *error);

/* Adds a quota, or changes the options of one that is there. */
void weir_budget_set(struct weir_budget *budget, struct weir_quota *quota,
                     const struct weir_topic_options *options);
void weir_budget_remove(struct weir_budget *budget, struct weir_quota *quota);
struct weir_topic_options weir_budget_options(struct weir_budget *budget,
                                              const struct weir_quota *quota);

/* Counts files that are made whatever the budget says: metadata, and recovered rings. */
void weir_budget_charge(struct weir_budget *budget, struct weir_quota *quota, int64_t bytes);

/*
 * Frees budget for a ring of `quota`, or with NULL for any other use, and charges it if `keeps`.
 * Returns WEIR_E_AGAIN if a checkpoint must come first, or WEIR_E_FULL.
 */
int weir_budget_claim(struct weir_budget *budget, struct weir_quota *quota, uint64_t bytes,
                      bool keeps);

/* Tops up the pool, retiring what it may, and takes `needed` from it as weir_quota_take does. */
uint32_t weir_budget_refill(struct weir_budget *budget, struct weir_quota *quota, uint32_t needed);

#endif
