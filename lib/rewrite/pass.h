/*
 * A *pass* sheds messages from one topic, a step at a time.
 *
 * It has all that is stored made durable and recorded, with the commits, and surveys it. It then
 * judges each sealed segment, and rewrites those in which enough may go.
 */
#ifndef WEIR_REWRITE_PASS_H
#define WEIR_REWRITE_PASS_H

#include "rewrite/job.h"

struct weir_pass;

struct weir_pass_result {
    uint64_t state; /* the weir_demand_state of what it saw */
    uint64_t keys;
    uint32_t rounds;
    bool has_gained;
    bool has_seen_all; /* no message has come since */
};

/*
 * Returns NULL for want of memory. `rounds` is how many to try first. A pass that `is_thorough`
 * rewrites a segment for a single message.
 */
struct weir_pass *weir_pass_begin(struct weir_jobs *jobs, bool may_lose, bool is_thorough,
                                  uint32_t rounds);

/* Returns 1 if more steps are left, and 0 at the end. WEIR_E_AGAIN means to wait. */
int weir_pass_step(struct weir_pass *pass, struct weir_error *error);

struct weir_pass_result weir_pass_result(const struct weir_pass *pass);

/* At any step. NULL is ignored. */
void weir_pass_free(struct weir_pass *pass);

#endif
