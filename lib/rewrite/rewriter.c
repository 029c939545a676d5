#include "rewrite/rewriter.h"

#include "log/marks.h"
#include "log/roll.h"
#include "log/sync.h"
#include "os/clock.h"
#include "quota/demand.h"
#include "quota/retention.h"
#include "quota/rewrite_room.h"
#include "rewrite/pass.h"
#include "rewrite/survey.h"

/* Each of the steps here returns 1 if it has done something, 0 if not, or WEIR_E_AGAIN to wait. */

void weir_rewriter_init(struct weir_rewriter *rewriter, struct weir_budget *budget,
                        struct weir_quota *quota)
{
    rewriter->jobs.budget = budget;
    rewriter->jobs.quota = quota;
    rewriter->futile_seals = UINT32_MAX;
}

void weir_rewriter_destroy(struct weir_rewriter *rewriter)
{
    weir_pass_free(rewriter->pass);
    rewriter->pass = NULL;
}

static uint32_t slot_of_rewriter(const struct weir_rewriter *rewriter)
{
    return WEIR_SLOT_REWRITERS + atomic_load(&rewriter->jobs.quota->topic_files.drainer);
}

static bool has_superseded(const struct weir_quota *quota)
{
    bool has = false;
    for (uint32_t partition = 0; partition < quota->topic_files.partitions && !has; partition++) {
        has = atomic_load(&quota->logs[partition].has_superseded);
    }
    return has;
}

int weir_rewriter_ask(struct weir_rewriter *rewriter, struct weir_error *error)
{
    struct weir_quota *quota = rewriter->jobs.quota;
    struct weir_work *work = quota->topic_files.storage->work;
    const struct weir_topic_options options = weir_budget_options(rewriter->jobs.budget, quota);
    if (!weir_options_rewrite(&options) && !has_superseded(quota) &&
        atomic_load(&quota->demand.need) == 0 && !atomic_load(&rewriter->is_in_use)) {
        return WEIR_OK;
    }
    atomic_store(&rewriter->is_in_use, true);
    atomic_store(&rewriter->is_asked, true);
    weir_work_wake(work, slot_of_rewriter(rewriter));
    const int code = weir_work_start(work, slot_of_rewriter(rewriter), error);
    if (code < 0) {
        weir_demand_set_failing(quota, true);
    }
    return code;
}

static int end_rewrites(const struct weir_quota *quota, struct weir_error *error)
{
    int code = WEIR_OK;
    for (uint32_t partition = 0; partition < quota->topic_files.partitions && code == WEIR_OK;
         partition++) {
        struct weir_log *log = &quota->logs[partition];
        if (atomic_load(&log->has_superseded) && weir_log_serving(log) != 0) {
            code = weir_log_end_rewrite(log, error);
        }
    }
    return code;
}

static bool always_holds(void *context, const struct weir_log *log)
{
    (void)context;
    (void)log;
    return true;
}

/* What every group has committed is about to go, unless the topic keeps some of it. */
static int form_log(struct weir_rewriter *rewriter, struct weir_log *log, uint32_t form,
                    struct weir_error *error)
{
    const uint64_t from = (form & WEIR_FORM_KEYED) != 0 ? 0 : atomic_load(&log->lowest_commit);
    const uint64_t recorded_end = weir_log_read_record(log).end;
    struct weir_sealed sealed;
    if (weir_log_serving(log) == 0 || atomic_load(&log->sync_failure) != 0 ||
        !weir_log_next_unformed(log, from, form, &sealed)) {
        return 0;
    }
    if (sealed.end > recorded_end) {
        weir_log_await_record(log, sealed.end, true);
        if (atomic_load(&rewriter->jobs.quota->demand.need) != 0) {
            (void)weir_log_request_sync(log, sealed.end, NULL);
        }
        return WEIR_E_AGAIN;
    }
    struct weir_job job = weir_job_begin(&rewriter->jobs, log, &sealed, sealed.capacity);
    while (weir_log_next_unformed(log, job.end, form, &sealed) && sealed.base == job.end &&
           sealed.end <= recorded_end && weir_job_extend(&job, &sealed, sealed.capacity)) {
    }
    const int code = weir_job_do(&rewriter->jobs, &job,
                                 (struct weir_rewrite_order){.still_holds = always_holds}, error);
    rewriter->must_look_again = rewriter->must_look_again || code == WEIR_E_AGAIN;
    rewriter->is_cramped = code == WEIR_REWRITE_CRAMPED;
    rewriter->has_formed = code == WEIR_REWRITE_DONE;
    return code < 0 ? code : 1;
}

/* Compresses or indexes one run. Partitions take turns. */
static int form_some(struct weir_rewriter *rewriter, struct weir_error *error)
{
    struct weir_quota *quota = rewriter->jobs.quota;
    const uint32_t form = atomic_load(&quota->topic_files.form);
    const uint32_t seals = atomic_load(&quota->topic_files.seals);
    int outcome = 0;
    for (uint32_t step = 0;
         step < quota->topic_files.partitions && form != 0 && !rewriter->is_cramped; step++) {
        const int code = form_log(rewriter, &quota->logs[rewriter->next_partition], form, error);
        rewriter->next_partition = (rewriter->next_partition + 1) % quota->topic_files.partitions;
        if (code != 0 && code != WEIR_E_AGAIN) {
            return code;
        }
        outcome = code == 0 ? outcome : code;
    }
    if (outcome == 0) {
        weir_demand_set_formed(quota, seals);
        return 0;
    }
    const int code =
        weir_work_get_error(quota->topic_files.storage->work, WEIR_BACKGROUND_CHECKPOINT, error);
    return code < 0 ? code : outcome;
}

static uint32_t active_bytes(struct weir_log *log)
{
    weir_lock(&log->lock);
    const uint32_t bytes =
        log->active == NULL || log->active->end == log->active->base || weir_log_serving(log) == 0
            ? 0
            : log->active->used;
    weir_unlock(&log->lock);
    return bytes;
}

/* The fullest first, since each may waste most of a block. */
static int seal_active_segments(struct weir_quota *quota, uint32_t least_bytes,
                                struct weir_error *error)
{
    int code = WEIR_OK;
    for (uint32_t step = 0; step < quota->topic_files.partitions && code == WEIR_OK &&
                            weir_rewrite_room_may_seal(quota);
         step++) {
        struct weir_log *fullest = NULL;
        uint32_t most_bytes = least_bytes;
        for (uint32_t partition = 0; partition < quota->topic_files.partitions; partition++) {
            const uint32_t bytes = active_bytes(&quota->logs[partition]);
            fullest = bytes > most_bytes ? &quota->logs[partition] : fullest;
            most_bytes = (uint32_t)weir_max(most_bytes, bytes);
        }
        if (fullest == NULL) {
            break;
        }
        weir_lock(&fullest->lock);
        code = weir_log_seal(fullest, error);
        weir_unlock(&fullest->lock);
    }
    return code < 0 ? code : 1;
}

static int answer(struct weir_rewriter *rewriter, bool has_gained)
{
    rewriter->has_sealed = false;
    weir_demand_answer(rewriter->jobs.quota, has_gained);
    return 1;
}

static uint64_t topic_bytes(const struct weir_quota *quota)
{
    uint64_t bytes = 0;
    for (uint32_t partition = 0; partition < quota->topic_files.partitions; partition++) {
        bytes += atomic_load(&quota->logs[partition].bytes);
    }
    return bytes;
}

/* It has cost two passes to learn that no key can give, so it frees as much as a pass aims to. */
static bool drop_oldest(const struct weir_jobs *jobs)
{
    struct weir_shortage shortage = weir_shortage_of(jobs->quota);
    shortage.is_own = shortage.is_dire = shortage.is_of_rewriter = true;
    const double goal = (double)topic_bytes(jobs->quota) * (1 - WEIR_GOAL_PART);
    bool has_dropped = false;
    while (weir_retention_retire(jobs->budget, &shortage)) {
        has_dropped = true;
        if ((double)topic_bytes(jobs->quota) <= goal) {
            break;
        }
    }
    return has_dropped;
}

/* Compressing and shedding have gained nothing. */
static int take_last_resort(struct weir_rewriter *rewriter, struct weir_pass_result result,
                            struct weir_error *error)
{
    struct weir_quota *quota = rewriter->jobs.quota;
    const struct weir_topic_options options = weir_budget_options(rewriter->jobs.budget, quota);
    rewriter->futile_seals = atomic_load(&quota->topic_files.seals);
    if ((rewriter->need & WEIR_NEED_DIRE) == 0) {
        return answer(rewriter, false);
    }
    if (!rewriter->has_sealed) {
        rewriter->has_sealed = true;
        return seal_active_segments(quota, weir_options_shed(&options) ? 0 : 2 * WEIR_BLOCK, error);
    }
    if (!result.has_seen_all) {
        return answer(rewriter, false);
    }
    if (options.when_full == WEIR_FULL_FAIR && (rewriter->need & WEIR_NEED_LOSS) != 0 &&
        drop_oldest(&rewriter->jobs)) {
        return answer(rewriter, true);
    }
    const bool is_lent = weir_rewrite_room_lend(quota);
    weir_demand_set_exhausted(quota, rewriter->need, result.state);
    return answer(rewriter, is_lent);
}

static int go_on_with_pass(struct weir_rewriter *rewriter, struct weir_error *error)
{
    const int code = weir_pass_step(rewriter->pass, error);
    if (code != 0) {
        return code;
    }
    const struct weir_pass_result result = weir_pass_result(rewriter->pass);
    weir_rewriter_destroy(rewriter);
    if (result.rounds != 0) {
        atomic_store(&rewriter->keys, result.keys);
        atomic_store(&rewriter->key_rounds, result.rounds);
    }
    return result.has_gained ? answer(rewriter, true) : take_last_resort(rewriter, result, error);
}

static int shed_for_need(struct weir_rewriter *rewriter, uint64_t state, struct weir_error *error)
{
    struct weir_quota *quota = rewriter->jobs.quota;
    const struct weir_topic_options options = weir_budget_options(rewriter->jobs.budget, quota);
    /* Ahead of need, a pass that has gained nothing is not tried again for each commit. */
    if (!weir_options_shed(&options) ||
        ((rewriter->need & WEIR_NEED_DIRE) == 0 &&
         rewriter->futile_seals == atomic_load(&quota->topic_files.seals))) {
        return take_last_resort(
            rewriter, (struct weir_pass_result){.state = state, .has_seen_all = true}, error);
    }
    /* Fewer rounds than last time may do now. */
    const uint32_t rounds = (uint32_t)weir_max(atomic_load(&rewriter->key_rounds) / 2, 1);
    rewriter->pass = weir_pass_begin(&rewriter->jobs, (rewriter->need & WEIR_NEED_LOSS) != 0,
                                     rewriter->has_sealed, rounds);
    return rewriter->pass == NULL ? weir_fail_memory(error) : 1;
}

static int take_rewriter_step(struct weir_rewriter *rewriter, struct weir_error *error)
{
    struct weir_quota *quota = rewriter->jobs.quota;
    const uint64_t state = weir_demand_state(quota);
    int code = end_rewrites(quota, error);
    if (code < 0 || rewriter->pass != NULL) {
        return code < 0 ? code : go_on_with_pass(rewriter, error);
    }
    if (rewriter->has_formed) {
        rewriter->has_formed = false;
        if ((atomic_load(&quota->topic_files.form) & WEIR_FORM_DEFLATED) != 0) {
            return answer(rewriter, true);
        }
    }
    rewriter->need = atomic_load(&quota->demand.need);
    /* An index makes no room, and shedding would write the same segments again. */
    if (rewriter->need == 0 || (atomic_load(&quota->topic_files.form) & WEIR_FORM_DEFLATED) != 0) {
        code = form_some(rewriter, error);
    }
    return code != 0 || rewriter->need == 0 ? code : shed_for_need(rewriter, state, error);
}

/* Returns when it is next due. */
static int64_t run_rewriter(struct weir_rewriter *rewriter, uint32_t slot)
{
    struct weir_quota *quota = rewriter->jobs.quota;
    struct weir_work *work = quota->topic_files.storage->work;
    struct weir_error cause;
    rewriter->must_look_again = false;
    int code = take_rewriter_step(rewriter, &cause);
    code = weir_topic_files_check_open(&quota->topic_files, NULL) < 0 ? 0 : code;
    const bool fails = code < 0 && code != WEIR_E_AGAIN;
    weir_background_error_set(work, &rewriter->failure, fails ? code : WEIR_OK, &cause);
    if (fails) {
        weir_rewriter_destroy(rewriter);
    }
    weir_demand_set_failing(quota, fails);
    if (fails) {
        (void)answer(rewriter, false);
    }
    /* A record that nobody is in a hurry for will ask by itself. */
    const bool waits =
        code == WEIR_E_AGAIN && (rewriter->must_look_again || rewriter->pass != NULL ||
                                 atomic_load(&quota->demand.need) != 0 || has_superseded(quota));
    rewriter->is_backing_off = fails;
    if (waits) {
        weir_wait_set_arm(&work->room, slot);
    }
    rewriter->is_waiting = waits;
    if (code > 0) {
        return 0;
    }
    return fails || waits ? weir_clock_now_ns() + WEIR_RETRY_NS : WEIR_NEVER;
}

int64_t weir_rewriter_tend(struct weir_rewriter *rewriter, uint32_t slot)
{
    struct weir_topic_files *topic_files = &rewriter->jobs.quota->topic_files;
    int64_t due_ns = WEIR_NEVER;
    if (!atomic_load(&rewriter->is_in_use) || !weir_topic_files_hold(topic_files)) {
        return due_ns;
    }
    /* Its former worker may still be at it, and then asks the new one. */
    if (!atomic_exchange(&rewriter->is_running, true)) {
        const bool is_asked =
            !rewriter->is_backing_off && atomic_exchange(&rewriter->is_asked, false);
        rewriter->is_cramped = rewriter->is_cramped && !is_asked;
        if (is_asked || rewriter->is_waiting || weir_clock_now_ns() >= rewriter->due_ns) {
            rewriter->due_ns = run_rewriter(rewriter, slot);
        }
        due_ns = rewriter->due_ns;
        atomic_store(&rewriter->is_running, false);
        if (slot_of_rewriter(rewriter) != slot && !topic_files->storage->work->is_threadless) {
            weir_topic_files_ask(topic_files, WEIR_CHORE_REWRITE);
        }
    }
    weir_topic_files_let_go(topic_files);
    return due_ns;
}
