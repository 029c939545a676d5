/*
 * Sharing a group's partitions among its members, whenever either changes. Under the registry's
 * lock. Only a member that gains a partition or is to give one up hears of it.
 */
#ifndef WEIR_GROUP_REBALANCE_H
#define WEIR_GROUP_REBALANCE_H

#include "group/group.h"

/* Names each assignment's next owner, and gives free assignments to theirs at once. */
void weir_group_reassign(struct weir_coordinator *coordinator, struct weir_group *group);

/* Gives an assignment to its next owner, with a new tenure. */
void weir_assignment_hand_over(struct weir_coordinator *coordinator,
                               const struct weir_subscription *subscription, uint32_t partition);

/* Takes it from its owner. It gets none until `is_fenced` is cleared. */
void weir_assignment_fence(const struct weir_subscription *subscription, uint32_t partition);

/* Wakes a member, to look at its topics and at the partitions that are marked as changed. */
void weir_member_notify(struct weir_member *member);

/* Does that for each member of a subscription whose topic has come or gone. */
void weir_subscription_notify(const struct weir_subscription *subscription);

#endif
