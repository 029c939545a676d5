/*
 * A topic's rewriter. It compresses and indexes sealed segments as they become durable, and makes
 * room when retention asks.
 *
 * For room it first compresses, and then sheds. If that gains nothing and somebody is refused, it
 * seals the active segments and tries once more. After that a fair topic drops its oldest segments,
 * and any other is exhausted.
 */
#ifndef WEIR_REWRITE_REWRITER_H
#define WEIR_REWRITE_REWRITER_H

#include "rewrite/job.h"

struct weir_pass;

struct weir_rewriter {
    struct weir_jobs jobs;
    struct weir_background_error failure;
    _Atomic uint64_t keys; /* as the last pass counted them */
    _Atomic uint32_t key_rounds;
    _Atomic bool is_in_use; /* it has ever been asked */
    _Atomic bool is_asked;

    /* These belong to the worker that has set `is_running`. */
    _Atomic bool is_running;
    bool has_sealed;      /* the active segments, for the need at hand */
    bool has_formed;      /* a run, in its last step */
    bool is_cramped;      /* so it forms nothing until it is asked again */
    bool must_look_again; /* a job waits for room or for a copy */
    bool is_waiting;
    bool is_backing_off;
    int64_t due_ns;
    uint32_t next_partition;
    uint32_t futile_seals; /* the topic's `seals`, when a pass last gained nothing */
    uint32_t need;         /* that the pass is for */
    struct weir_pass *pass;
};

void weir_rewriter_init(struct weir_rewriter *rewriter, struct weir_budget *budget,
                        struct weir_quota *quota);
void weir_rewriter_destroy(struct weir_rewriter *rewriter);

/* Has the worker that serves it look for work, and starts that if the topic may need it. */
int weir_rewriter_ask(struct weir_rewriter *rewriter, struct weir_error *error);

/* Does at most one job, as the worker in `slot`. Returns when it is next due. */
int64_t weir_rewriter_tend(struct weir_rewriter *rewriter, uint32_t slot);

#endif
