/*
 * Which segment goes when room is needed, or because it is old.
 *
 * Nothing goes before its room is needed. Then first goes what every group has committed, and after
 * that what drop-oldest topics may lose, from the lowest priority up. No topic loses anything for
 * another while it is within its reserve, and none for a backlog of lower priority.
 *
 * Where a rewrite would lose less than retiring a segment, the topic's rewriter is asked instead.
 */
#ifndef WEIR_QUOTA_RETENTION_H
#define WEIR_QUOTA_RETENTION_H

#include "quota/budget.h"

struct weir_shortage {
    struct weir_quota *requester; /* or NULL for the store itself */
    uint32_t brokers;             /* the caller may wait for topics that lie on these alone */
    bool is_own;                  /* the requester's limit is short, so other topics cannot help */
    bool is_dire;                 /* somebody is refused otherwise, so active segments may go too */
    bool is_lossless;             /* only what every group has committed may go */
    bool is_of_rewriter;          /* so nothing is left to a rewriter */
};

static inline struct weir_shortage weir_shortage_of(struct weir_quota *requester)
{
    return (struct weir_shortage){.requester = requester,
                                  .brokers = atomic_load(&requester->topic_files.brokers)};
}

static inline struct weir_shortage weir_shortage_lossless(struct weir_quota *requester)
{
    struct weir_shortage shortage = weir_shortage_of(requester);
    shortage.is_lossless = true;
    return shortage;
}

static inline bool weir_shortage_reaches(const struct weir_shortage *shortage,
                                         const struct weir_quota *quota)
{
    return quota == shortage->requester ||
           (atomic_load(&quota->topic_files.brokers) & ~shortage->brokers) == 0;
}

/* Retires one segment, or returns false if none may go. After true, measure again. */
bool weir_retention_retire(struct weir_budget *budget, const struct weir_shortage *shortage);

/* For the topic's drainer: waits for the log that retention found locked, and says so after. */
void weir_retention_await_busy(struct weir_quota *quota);

/* Retires what is too old in one partition. Returns the age at which to look again. */
int64_t weir_retention_expire(struct weir_quota *quota, uint32_t partition);

#endif
