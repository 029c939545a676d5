/*
 * Compares this build of weir with that of another revision.
 *
 * bench/run builds this program a second time, with that revision's header and library. The first
 * program starts the second with the same arguments, and both go through the same cases. Only one
 * runs at a time: they alternate at each measurement of weir, and at the end of a case the second
 * sends its rows to the first. The second leaves out the systems that are not weir.
 *
 * Without a comparison, the calls after against_follow do nothing.
 */
#ifndef BENCH_AGAINST_H
#define BENCH_AGAINST_H

#include "harness/sheet.h"
#include "harness/support.h"

/* Whether this is the second program. */
bool against_is_second(void);

/* In the first program: starts the second, which is to keep its stores in `work`. */
void against_start(const char *program, char *const *arguments, const struct path *work);

/* In the second program: waits for its first turn, and returns the directory for its stores. */
struct path against_follow(void);

/* Put these around each measurement that both programs make, with its set-up and clean-up. */
void against_begin_turn(void);
void against_end_turn(void);

/* After a case: the second program's rows join the first's, each named ROW@REVISION. */
void against_merge(struct sheet *sheet);

#endif
