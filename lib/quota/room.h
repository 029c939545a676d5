/*
 * Asking for room before taking it: credit for messages, and claims for everything else. Both
 * retire segments as retention allows.
 *
 * Credit lies in a topic's pool, with a producer or, spent, in a ring. Producers take it from the
 * pool without a lock, and the drain tops the pool up as it stores their messages.
 */
#ifndef WEIR_QUOTA_ROOM_H
#define WEIR_QUOTA_ROOM_H

#include "quota/retention.h"

/* Returns at least `needed` credit, or 0. */
uint32_t weir_credit_take(struct weir_budget *budget, struct weir_quota *quota, uint32_t needed);

/* For when that has failed. Returns exactly `needed`, or 0. */
uint32_t weir_credit_take_for_tombstone(struct weir_budget *budget, struct weir_quota *quota,
                                        uint32_t needed);

/* Whether the topic's rewriter may yet make the room that was lacking. */
bool weir_credit_may_come(struct weir_budget *budget, const struct weir_quota *quota);

/* Takes back `credit`, of which `live` bytes have been stored, and tops up the pool. */
void weir_credit_settle(struct weir_budget *budget, struct weir_quota *quota, uint64_t credit,
                        uint64_t live);

/* Retires what it may for a claim that lacks room, or else recalls pools. False if it did neither.
 */
bool weir_room_make(struct weir_budget *budget, struct weir_shortage shortage);

/* Makes a change to what an account holds, or fails with WEIR_E_FULL and the room that `use` needs.
 * It may wait for rewriters. */
int weir_room_claim(struct weir_budget *budget, struct weir_account *account,
                    struct weir_amounts change, struct weir_shortage shortage, const char *use,
                    struct weir_error *error);

/*
 * Those that follow also wait until the disk of their files is free, which takes background work.
 *
 * The first is for a ring, which weir_budget_count_ring gives back. The second opens an account for
 * a change that is about to be made, and the third closes it once the change is counted elsewhere.
 */
int weir_room_claim_ring(struct weir_budget *budget, struct weir_quota *quota, uint64_t bytes,
                         struct weir_error *error);
int weir_room_begin(struct weir_budget *budget, struct weir_account *claim, uint64_t bytes,
                    struct weir_shortage shortage, const char *use, struct weir_error *error);
void weir_room_end(struct weir_budget *budget, struct weir_account *claim);

#endif
