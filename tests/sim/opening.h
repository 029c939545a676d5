/*
 * The start of a life: opening the bus, and holding what it has against the ledger.
 */
#ifndef TESTS_SIM_OPENING_H
#define TESTS_SIM_OPENING_H

#include "world.h"

/* Once for each seed. */
void opening_begin(void);

/* If a fault makes that fail, it ends the faults and tries again. */
void opening_open(struct dice *dice);

/* Checks topics, groups and brokers, and makes the topics that a new store needs. */
void opening_prepare(struct dice *dice);

/* Requires that a finding is not of damage, unless something may have caused some. */
weir_finding_fn opening_judge_finding;

/* Of the bus that is open. Returns a weir code. */
int opening_set_budget(uint64_t budget);

#endif
