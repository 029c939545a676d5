/*
 * Runs seeds, each in a child of its own, and sums up what they did.
 */
#ifndef TESTS_SIM_RUNNER_H
#define TESTS_SIM_RUNNER_H

#include "record.h"
#include "seam.h"

#define MOST_FAILURES 64

struct run {
    uint64_t first_seed;
    uint64_t seeds;
    uint32_t jobs;
    bool goes_on;  /* after a failure */
    bool is_quiet; /* a failure prints no trace */
    struct seam_filter ignored_syncs;
};

/* Failures of one check whose texts differ only in their numbers. */
struct failure {
    struct record *first;
    uint64_t count;
};

struct totals {
    uint64_t seeds;
    uint64_t failed_seeds;
    struct record sum; /* its digest covers those of all seeds */
    struct failure failures[MOST_FAILURES];
};

void runner_run(const struct run *run, struct totals *totals);

/* A signal handler: the seeds that are running are the last. */
void runner_interrupt(int signal_number);

void runner_print(const struct totals *totals, bool shows_tallies);
void runner_free(struct totals *totals);

#endif
