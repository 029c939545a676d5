/*
 * What the simulator and the crash tests share: a scratch directory, and a way to report a failure.
 *
 * A broken promise ends the process with TRIAL_BROKEN, since it may be found in a child or a
 * thread.
 */
#ifndef TESTS_SIM_TRIAL_H
#define TESTS_SIM_TRIAL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <weir.h>

#include "dice.h"
#include "scratch.h"

#define TRIAL_BROKEN 42
#define TRIAL_PATH_SIZE 512

/* Set by a fuzzer, which keeps an input only if the process aborts. */
extern bool trial_aborts;

/* Set by the simulator, which keeps a trace and makes a report of its own. */
extern void (*trial_on_trace)(const char *text);
extern void (*trial_on_failure)(const char *check, const char *text);

/* This process's scratch directory, emptied. It is in memory if possible, and goes at exit. */
const char *trial_directory(void);
void trial_empty_directory(const char *directory);

/* Says what is being tried, in case it fails. A trial that then hangs is ended by an alarm. */
__attribute__((format(printf, 1, 2))) void trial_describe(const char *format, ...);

/* Prints under WEIR_TRACE, to follow a failure that is being replayed. */
bool trial_is_tracing(void);
__attribute__((format(printf, 1, 2))) void trial_trace(const char *format, ...);

__attribute__((format(printf, 1, 2))) _Noreturn void trial_fail(const char *format, ...);

#define REQUIRE(condition, ...) ((condition) ? (void)0 : trial_fail(__VA_ARGS__))

/* As trial_fail, but it returns if `check` is among the names in WEIR_SKIP_CHECKS. */
__attribute__((format(printf, 2, 3))) void trial_break(const char *check, const char *format, ...);

/* A requirement with a name. docs/simulator.md lists them. */
#define PROMISE(check, condition, ...) ((condition) ? (void)0 : trial_break(check, __VA_ARGS__))

/* Requires a weir call to succeed, and returns its result. */
int trial_succeed(int result, const struct weir_error *error, const char *call);

#define SUCCEED(call, error) trial_succeed((call), (error), #call)

/* As realloc, but it never fails. */
void *trial_resize(void *memory, size_t size);

/* Runs `work` in a child, and returns its exit status or its negated signal. */
int trial_in_child(void (*work)(void *), void *context);

#endif
