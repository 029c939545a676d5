/*
 * Sharing a group's partitions among its members, whenever either changes. Under the registry's
 * lock.
 */
#ifndef WEIR_GROUP_REBALANCE_H
#define WEIR_GROUP_REBALANCE_H

#include "group/group.h"

/* Names each assignment's next owner, and gives free assignments to theirs at once. */
void weir_group_reassign(struct weir_coordinator *coordinator, struct weir_group *group);

/* Gives an assignment to its next owner, with a new tenure. */
void weir_assignment_hand_over(struct weir_coordinator *coordinator,
                               struct weir_assignment *assignment);

#endif
