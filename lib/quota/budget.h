/*
 * Dividing the store's budget among topics: their limits, the sizes of their segments, and the
 * headroom that backlogs leave.
 *
 * A topic is a *backlog* once it holds more than the `passing_bytes` of one whose messages merely
 * pass through. Only topics that are none, and groups, may use the headroom.
 *
 * All of it is under the accounts' lock, which functions take themselves unless they say "locked".
 */
#ifndef WEIR_QUOTA_BUDGET_H
#define WEIR_QUOTA_BUDGET_H

#include "quota/quota.h"

struct weir_budget {
    struct weir_storage *storage;
    struct weir_accounts *accounts;
    struct weir_quota *quotas;
    struct weir_account store;    /* for metadata and cursors files, and the room for moves */
    _Atomic uint64_t total_bytes; /* changes under `admin` too */
    uint64_t former_bytes;        /* a higher total, which holds until the old rings are drained */
    uint64_t headroom_bytes;
    uint64_t passing_bytes;
    uint64_t ahead_bytes; /* as a quota's, for all of them */
};

void weir_budget_init(struct weir_budget *budget, struct weir_storage *storage);

/* A former total, which an open may give, stays in force until the second call. */
void weir_budget_set_total(struct weir_budget *budget, uint64_t total_bytes, uint64_t former_bytes);
void weir_budget_end_former(struct weir_budget *budget);

uint64_t weir_budget_default_ring(const struct weir_budget *budget);

/* Sets aside what the store's own files may come to need. They are paid for on its account. */
void weir_budget_set_aside(struct weir_budget *budget, uint64_t bytes);

/*
 * Refuses options that could not work, beside `other_bytes` of what is no topic's. `replaced` is
 * the quota that they are for, or NULL.
 */
int weir_budget_check(struct weir_budget *budget, const struct weir_topic_options *options,
                      const struct weir_quota *replaced, uint64_t other_bytes,
                      struct weir_error *error);

/* Refuses a total that is out of range. */
int weir_budget_check_range(uint64_t total_bytes, struct weir_error *error);

/* Refuses one in which the topics could not work. */
int weir_budget_check_total(struct weir_budget *budget, uint64_t total_bytes, uint64_t other_bytes,
                            struct weir_error *error);

/* Adds a quota, or changes the options of one that is there. */
void weir_budget_set(struct weir_budget *budget, struct weir_quota *quota,
                     const struct weir_topic_options *options);

/* Waits until nobody holds it. Its files count until its account is cleared. */
void weir_budget_remove(struct weir_budget *budget, struct weir_quota *quota);

struct weir_topic_options weir_budget_options(struct weir_budget *budget,
                                              const struct weir_quota *quota);

/* Counts a ring that recovery found, or with a negated size one that has gone. */
void weir_budget_count_ring(struct weir_budget *budget, struct weir_quota *quota, uint64_t bytes);

/* Locked. After anything has changed that the sizes of segments and pools depend on. */
void weir_budget_plan(struct weir_budget *budget);

/* Locked. */
bool weir_budget_is_backlog(const struct weir_budget *budget, const struct weir_quota *quota);

/* The most credit that a producer with a ring of that size could ever be given. */
uint32_t weir_budget_largest(struct weir_budget *budget, const struct weir_quota *quota,
                             uint64_t ring_bytes);

/* Walks the quotas from NULL. Holds the files of the one that it returns, and lets go of `quota`.
 */
struct weir_quota *weir_budget_next(struct weir_budget *budget, struct weir_quota *quota);

#endif
