/*
 * The library's mutexes, modelled so that their owners are known, and the rules on who may wait for
 * a disk.
 */
#ifndef TESTS_SIM_LOCKS_H
#define TESTS_SIM_LOCKS_H

#include "scheduler.h"

/* Frees the mutexes of a life that has ended. One of them, for claims, outlives its bus. */
void locks_forget(void);

/* This thread is about to wait for a disk, in `call` on `path`. */
void locks_enter_disk(const char *call, const char *path);
void locks_leave_disk(void);

#endif
