/*
 * Sharing a group's partitions among its members, whenever either changes. Under the registry's
 * lock.
 */
#ifndef WEIR_GROUP_REBALANCE_H
#define WEIR_GROUP_REBALANCE_H

#include "group/group.h"

/* Names each seat's heir, and gives free seats to theirs at once. */
void weir_group_reassign(struct weir_coordinator *coordinator, struct weir_group *group);

/* Gives a seat to its heir, with a new tenure. */
void weir_seat_hand_over(struct weir_coordinator *coordinator, struct weir_seat *seat);

#endif
