/*
 * A trial is one measurement in a process of its own, so that it inherits no heap, thread or
 * resident page from the one before, and can end without closing what it opened.
 */
#ifndef BENCH_TRIAL_H
#define BENCH_TRIAL_H

#include <stddef.h>
#include <sys/types.h>

/* Forks a child that dies with its parent. */
pid_t trial_fork(void);

typedef void trial_fn(const void *input, void *result);

/*
 * Runs `trial` on a zeroed result and copies that back. If the trial fails or hangs, so does the
 * caller, with `name` in its message. The caller must have only one thread.
 */
void trial_run(const char *name, trial_fn *trial, const void *input, void *result, size_t size);

/*
 * Runs `work` in a child whose working files belong in a new directory under `parent`, and removes
 * that however the child ends, also at an interrupt. Returns the status to exit with.
 */
int trial_supervise(const char *parent, void (*work)(void *context, const char *directory),
                    void *context);

#endif
