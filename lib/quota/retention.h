/*
 * Which segment goes when room is needed, or because it is old.
 *
 * Nothing goes before its room is needed. Then first goes what every group has committed, and after
 * that what drop-oldest topics may lose, from the lowest priority up. No topic loses anything for
 * another while it is within its guaranteed bytes, or for one of lower priority that is above its
 * own guarantee.
 */
#ifndef WEIR_QUOTA_RETENTION_H
#define WEIR_QUOTA_RETENTION_H

#include "quota/budget.h"

struct weir_shortage {
    struct weir_quota *requester; /* or NULL for the store itself */
    bool is_own;                  /* the requester's limit is short, so other topics cannot help */
    bool may_take_active;         /* active segments may go too */
    bool is_lossless;             /* only what every group has committed may go */
};

/* With the budget locked. Retires one segment, or returns false if none may go. */
bool weir_retention_free(struct weir_budget *budget, const struct weir_shortage *shortage);

/*
 * With the budget locked. Takes one step towards room for a file in the count of bytes on disk.
 * Returns WEIR_E_AGAIN if a checkpoint must come first, or WEIR_E_FULL if no step is left.
 */
int weir_retention_free_disk(struct weir_budget *budget, struct weir_quota *requester, bool is_own);

/*
 * The same for a segment of `bytes` that the count, or else the disk, has refused. Takes the lock.
 */
int weir_retention_make_room(struct weir_budget *budget, struct weir_quota *requester,
                             uint64_t bytes, bool is_disk_full);

/* Gives back what a topic may lose, while it or the store is above a limit that was lowered. */
void weir_retention_shrink(struct weir_budget *budget, struct weir_quota *quota);

/* Retires what is too old in one partition, as a consumer does before it takes anything. */
void weir_retention_expire_log(struct weir_quota *quota, uint32_t partition);

/* Retires what is older than `max_age_ns`. Returns the age at which to look again. */
int64_t weir_retention_expire(struct weir_quota *quota, int64_t max_age_ns);

#endif
