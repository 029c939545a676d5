/*
 * The disk that the store takes: its files in whole blocks, and a block for each directory. No call
 * may raise that above the budget.
 */
#ifndef TESTS_SIM_USAGE_H
#define TESTS_SIM_USAGE_H

#include "seam.h"

/* Counts the files anew, after a crash or anything else that the seam has not seen. */
void usage_recount(void);

/* A budget that was lowered holds from the second call on. */
void usage_set_budget(uint64_t budget_bytes);
void usage_end_lowering(void);

/*
 * Files that a power cut has brought back may take the place of those that it emptied from memory,
 * which the next open must make again. If so, that counts as a lowered budget.
 */
void usage_owe(int64_t bytes);
int64_t usage_bytes_of(uint32_t volume);

/* After a power cut has brought files back, it holds from when they have come below it. */
void usage_excuse(void);
bool usage_is_excused(void);

/* Only some volumes count: not a former broker, and none whose files the store cannot manage. */
void usage_count_volume(uint32_t volume, bool counts);

/* These two surround a call, with no scheduling point between them. */
void usage_before(const struct seam_call *call);
void usage_after(const struct seam_call *call, uint32_t volume);

#endif
