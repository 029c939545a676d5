/*
 * A *job*: a run of one log's sealed segments that are to become one, and doing it within the room
 * that the topic has set aside.
 */
#ifndef WEIR_REWRITE_JOB_H
#define WEIR_REWRITE_JOB_H

#include "log/rewrite.h"
#include "quota/budget.h"

/* What a topic's jobs share. */
struct weir_jobs {
    struct weir_budget *budget;
    struct weir_quota *quota;
    _Atomic uint64_t written_bytes;
    _Atomic uint64_t shed;
};

/* It is empty while `end` is 0. */
struct weir_job {
    struct weir_log *log;
    uint64_t base;
    uint64_t end;
    uint64_t read_bytes;
    uint64_t kept_bytes; /* about the most that it writes */
    int64_t created_ns;
    uint32_t form;
};

/* Starts one with a segment. */
struct weir_job weir_job_of(struct weir_log *log, const struct weir_sealed *sealed,
                            uint64_t kept_bytes);

/* The same, and with the one before it if that is small, and not much more work. */
struct weir_job weir_job_begin(const struct weir_jobs *jobs, struct weir_log *log,
                               const struct weir_sealed *first, uint64_t kept_bytes);

/* Adds the next segment, or returns false if the job would grow too large. */
bool weir_job_extend(struct weir_job *job, const struct weir_sealed *next, uint64_t kept_bytes);

/* Takes the callbacks from `filter`. Returns a weir_rewrite_outcome, or WEIR_E_AGAIN to wait. */
int weir_job_do(struct weir_jobs *jobs, const struct weir_job *job,
                struct weir_rewrite_order filter, struct weir_error *error);

#endif
