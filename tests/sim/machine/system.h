/*
 * The simulated clocks, chance, threads and waits. They take the place of the seam's own.
 */
#ifndef TESTS_SIM_SYSTEM_H
#define TESTS_SIM_SYSTEM_H

#include "scheduler.h"

/* Some machines have no membarrier, as the seed decides. */
void system_begin(uint64_t seed);
void system_reboot(void);
void system_step_wall_clock(int64_t span_ns);

/* Rests until one of the library's descriptors is readable, or as scheduler_wait would. */
void system_await_descriptor(int fd, int64_t deadline_ns);

#endif
