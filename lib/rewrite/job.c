#include "rewrite/job.h"

#include "quota/excess.h"
#include "quota/rewrite_room.h"

/* Room comes only at a job's end, and a threadless bus does a whole job in one step. */
#define MOST_READ_BYTES (16 * WEIR_MIB)

struct weir_job weir_job_of(struct weir_log *log, const struct weir_sealed *sealed,
                            uint64_t kept_bytes)
{
    return (struct weir_job){.log = log,
                             .base = sealed->base,
                             .end = sealed->end,
                             .read_bytes = sealed->capacity,
                             .kept_bytes = weir_min(kept_bytes, sealed->capacity),
                             .created_ns = sealed->created_ns,
                             .form = sealed->form & WEIR_FORM_DEFLATED};
}

/* A segment's first messages expire only with its last, so it must not span too long a time. */
static bool join(struct weir_job *job, const struct weir_sealed *next, uint64_t kept_bytes)
{
    const int64_t max_age_ns = atomic_load(&job->log->topic_files->max_age_ns);
    if (next->end - job->base > INT32_MAX ||
        (max_age_ns != 0 &&
         next->last_append_ns - job->created_ns > weir_age_grain_ns(max_age_ns))) {
        return false;
    }
    job->end = next->end;
    job->read_bytes += next->capacity;
    job->kept_bytes += weir_min(kept_bytes, next->capacity);
    job->form |= next->form & WEIR_FORM_DEFLATED;
    return true;
}

struct weir_job weir_job_begin(const struct weir_jobs *jobs, struct weir_log *log,
                               const struct weir_sealed *first, uint64_t kept_bytes)
{
    const uint32_t small_bytes = weir_rewrite_small_bytes(jobs->quota);
    struct weir_sealed before;
    if (first->base > 0 && weir_log_next_sealed(log, first->base - 1, &before) &&
        before.end == first->base && before.capacity <= small_bytes &&
        before.plain_bytes <= 2 * weir_max(small_bytes, first->capacity)) {
        struct weir_job job = weir_job_of(log, &before, before.capacity);
        if (join(&job, first, kept_bytes)) {
            return job;
        }
    }
    return weir_job_of(log, first, kept_bytes);
}

bool weir_job_extend(struct weir_job *job, const struct weir_sealed *next, uint64_t kept_bytes)
{
    return job->read_bytes + next->capacity <= MOST_READ_BYTES &&
           job->kept_bytes + weir_min(kept_bytes, next->capacity) <=
               atomic_load(&job->log->topic_files->segment_bytes) &&
           join(job, next, kept_bytes);
}

/* Pays for its files, or for smaller ones if no more room can be had. */
static int pay_for_files(const struct weir_jobs *jobs, struct weir_rewrite_order *order,
                         struct weir_error *error)
{
    struct weir_account *account = &jobs->quota->topic_files.account;
    struct weir_shortage shortage = weir_shortage_lossless(jobs->quota);
    shortage.is_of_rewriter = true;
    while (order->capacity >= WEIR_BLOCK) {
        order->paid_bytes = weir_segment_price(order->capacity, order->brokers);
        if (weir_account_take_files(account, (struct weir_amounts){.files = order->paid_bytes})) {
            return WEIR_REWRITE_DONE;
        }
        const int code =
            weir_excess_free_for_segment(jobs->budget, shortage, order->paid_bytes, false, error);
        if (code == WEIR_E_FULL) {
            const uint64_t room = weir_account_file_room(account) / weir_bit_count(order->brokers);
            order->capacity = (uint32_t)weir_min(
                weir_less(room, WEIR_FILE_OVERHEAD) / WEIR_BLOCK * WEIR_BLOCK, order->capacity);
            order->is_short_of_room = true;
        } else if (code < 0) {
            return code;
        }
    }
    return WEIR_REWRITE_CRAMPED;
}

int weir_job_do(struct weir_jobs *jobs, const struct weir_job *job,
                struct weir_rewrite_order filter, struct weir_error *error)
{
    struct weir_storage *storage = job->log->topic_files->storage;
    struct weir_rewrite_order order = filter;
    uint32_t written_bytes = 0;
    order.base = job->base;
    order.end = job->end;
    order.form = job->form | atomic_load(&job->log->topic_files->form);
    order.capacity = (uint32_t)weir_min(weir_whole_blocks(job->read_bytes) + 2 * WEIR_BLOCK,
                                        weir_rewrite_room_take(jobs->quota));
    int code = weir_log_check_rewritable(job->log, &order.brokers, error);
    if (code < 0 || (code = pay_for_files(jobs, &order, error)) != WEIR_REWRITE_DONE) {
        return code;
    }
    weir_storage_begin_transit(storage);
    code = weir_log_rewrite(job->log, &order, &written_bytes, error);
    weir_storage_end_transit(storage, true);
    atomic_fetch_add(&jobs->written_bytes, written_bytes);
    return code;
}
