/*
 * What a seed leaves for its runner: a digest of its trace, counts of what it exercised, and its
 * failure. The trace is what trial_trace is given.
 */
#ifndef TESTS_SIM_RECORD_H
#define TESTS_SIM_RECORD_H

#include <stdbool.h>
#include <stdint.h>

#define MOST_TALLIES 160

struct tally {
    const char *name; /* a literal, which a forked child shares with its parent */
    uint64_t count;
};

struct record {
    uint64_t seed;
    uint64_t digest;
    uint64_t crashes;
    uint64_t points;
    char check[32]; /* that failed, or "" */
    char failure[512];
    struct tally tallies[MOST_TALLIES];
};

/* From now on, a failure is noted in `result`. Unless it is quiet, it is also printed in full. */
void record_begin(struct record *result, bool is_quiet);

/* Adds a line to the seed's configuration, which a failure prints. */
__attribute__((format(printf, 1, 2))) void record_describe(const char *format, ...);

void record_tally(const char *name);
void record_crash(void);

#endif
