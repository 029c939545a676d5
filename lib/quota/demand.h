/*
 * Asking a topic's rewriter for room, and its answers.
 *
 * Retention cannot wait for a rewrite, so it asks and goes on. The rewriter answers once it has
 * made some room or has found none, and whoever is still short then asks again. When it has tried
 * all that it can, it is *exhausted*, and is not asked until the topic's logs or commits have
 * moved.
 */
#ifndef WEIR_QUOTA_DEMAND_H
#define WEIR_QUOTA_DEMAND_H

#include "quota/quota.h"

#define WEIR_NEED_ROOM 1U
#define WEIR_NEED_LOSS 2U /* what is not committed may go, as far as the topic's policy allows */
#define WEIR_NEED_DIRE 4U /* somebody is refused */

/* A number that stands for one partition's end and commit, and the sum over a topic. */
static inline uint64_t weir_demand_log_state(uint64_t end, uint64_t needed_from)
{
    return (end << 32U) + needed_from;
}

/* What counts in that sum besides the logs. */
uint64_t weir_demand_base_state(const struct weir_quota *quota);
uint64_t weir_demand_state(const struct weir_quota *quota);

/* Whether asking with this need may bring room. */
bool weir_demand_has_hope(const struct weir_quota *quota, uint32_t need);

/* Whether it may have sealed segments that the rewriter will compress. */
bool weir_demand_may_compress(const struct weir_quota *quota);

void weir_demand_ask(struct weir_quota *quota, uint32_t need);

/* The topic's options were set. */
void weir_demand_reset(struct weir_quota *quota);

/* For the rewriter. */
void weir_demand_answer(struct weir_quota *quota, bool has_gained);
void weir_demand_set_exhausted(struct weir_quota *quota, uint32_t need, uint64_t state);
void weir_demand_set_formed(struct weir_quota *quota, uint32_t seals);
void weir_demand_set_failing(struct weir_quota *quota, bool is_failing);

#endif
