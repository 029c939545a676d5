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

/* Rests until one of the library's descriptors for waking is readable, or as scheduler_wait would.
 */
void system_await_descriptor(int fd, int64_t deadline_ns);
bool system_is_signalled(int fd);

/* Anything that may make some descriptor ready. A wait returns whether one has come meanwhile. */
void system_note_event(void);
bool system_await_event(enum wait_kind kind, int64_t deadline_ns);

#endif
