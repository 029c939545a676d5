/*
 * The room for moves. While a partition moves it has one copy more, which nothing may be lost for.
 *
 * Whoever orders moves first sets aside the room for the largest. They then go one after another,
 * and small ones several at a time.
 */
#ifndef WEIR_TOPIC_MOVE_H
#define WEIR_TOPIC_MOVE_H

#include "topic/topic.h"

/* The room that moving one partition takes. */
uint64_t weir_move_cost(const struct weir_log *log);

/* The room for the largest move that is under way, or due for a copy that is leaving. */
uint64_t weir_moves_largest(struct weir_registry *registry, uint32_t also_leaving);

/* Under `admin`. Sets aside at least so much, or fails with WEIR_E_FULL and what is lacking. */
int weir_moves_set_aside(struct weir_registry *registry, uint64_t bytes, struct weir_error *error);

/* Gives back what was set aside beyond weir_moves_largest. */
void weir_moves_give_back(struct weir_registry *registry);

/* With the log locked. Returns WEIR_E_AGAIN if other moves must end first, or WEIR_E_FULL. */
int weir_move_begin(struct weir_log *log);

#endif
