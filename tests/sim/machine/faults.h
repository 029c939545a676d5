/*
 * What is wrong with the disks and the memory. A fault has a time at which it ends, and may outlast
 * a crash.
 */
#ifndef TESTS_SIM_FAULTS_H
#define TESTS_SIM_FAULTS_H

#include "seam.h"

enum ailment {
    DISK_FAILED, /* every call gives EIO */
    DISK_FULL,   /* nothing can be made or can grow */
    DISK_SLOW,
    DISK_FROZEN /* no call returns */
};

/* Starts a life, which has met no fault yet unless one still stands. */
void faults_begin_life(uint64_t seed);

void faults_afflict(uint32_t volume, enum ailment ailment, int64_t span_ns);

/* Fails the `nth` of the next calls of these kinds, and its volume for `span_ns` from then on. */
void faults_fail_call(uint32_t kinds, uint32_t nth, int64_t span_ns);
void faults_mend(void);

/* How many faults this life has had so far, and whether one has made a call fail. */
uint32_t faults_count(void);
bool faults_have_failed_a_call(void);

/* In any life: what it left may be read only after a later crash. */
bool faults_have_torn_a_write(void);
bool faults_stand(void);

/* Takes the time that the call needs, and may refuse it. */
void faults_apply(struct seam_call *call, uint32_t volume);

#endif
