/*
 * The host: a seed's store, and the lives of the process that owns it.
 *
 * A life opens the bus, audits what it finds, and starts the actors. It ends in a crash at any of
 * those steps, or in a close. Some lives, and always the last, first end every fault and require
 * that everything drains.
 */
#ifndef TESTS_SIM_LIFE_H
#define TESTS_SIM_LIFE_H

#include "seam.h"

/* Runs a seed in the working directory, which must be empty. A process can run only one. */
void life_run_seed(uint64_t seed, struct seam_filter ignored_syncs);

#endif
