/*
 * The machine on which the library runs: it watches every call of the seam, and crashes.
 */
#ifndef TESTS_SIM_MACHINE_H
#define TESTS_SIM_MACHINE_H

#include "seam.h"

/* Starts in the working directory, which must be empty. The disks ignore syncs that match. */
void machine_begin(uint64_t seed, struct seam_filter ignored_syncs);

/* Stops the scheduler at the `nth` of the next calls of these kinds, before or after it. */
void machine_crash_at(uint32_t kinds, uint32_t nth);

/* And soon after one in `odds` of the renames that take the last file out of a directory. */
void machine_crash_at_emptying(uint32_t odds);

/* These come between two lives: first the end of the process, and then perhaps more. */
void machine_end_process(void);
void machine_cut_power(bool is_hidden);
void machine_empty_memory(void);

#endif
