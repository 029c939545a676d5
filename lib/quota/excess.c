#include "quota/excess.h"

#include "log/retire.h"
#include "log/roll.h"
#include "log/spare.h"

/* Each step returns 1 if it freed something, 0 if it had nothing, WEIR_E_AGAIN or a failure. */
typedef int step_fn(struct weir_quota *quota, struct weir_error *error);

/* Of two results, the one that says more: success, then a failure, then waiting. */
static int combine(int left, int right)
{
    if (left > 0 || right > 0) {
        return 1;
    }
    return left == 0 || (left == WEIR_E_AGAIN && right != 0) ? right : left;
}

/* Which logs are to release their retired segments. */
enum release {
    RELEASE_UNKEPT, /* all but those that keep one for their next roll */
    RELEASE_FAR,    /* the first that can, of those whose next roll is far */
    RELEASE_ONE,    /* the first that can */
};

static int release_retired(struct weir_quota *quota, enum release which, struct weir_error *error)
{
    const struct weir_topic_files *topic_files = &quota->topic_files;
    int result = 0;
    for (uint32_t partition = 0;
         partition < topic_files->partitions && atomic_load(&topic_files->retired_logs) > 0 &&
         (result <= 0 || which == RELEASE_UNKEPT);
         partition++) {
        struct weir_log *log = &quota->logs[partition];
        if (!atomic_load(&log->has_retired) || weir_log_serving(log) == 0 ||
            (which == RELEASE_FAR &&
             atomic_load(&log->slack_bytes) < atomic_load(&topic_files->segment_bytes) / 2)) {
            continue;
        }
        weir_lock(&log->lock);
        if (which != RELEASE_UNKEPT || !weir_log_keep_retired(log)) {
            result = combine(result, weir_log_release(log, error));
        }
        weir_unlock(&log->lock);
    }
    if (result > 0) {
        weir_work_announce_progress(topic_files->storage->work);
    }
    return result;
}

bool weir_excess_release_far(struct weir_quota *quota)
{
    return release_retired(quota, RELEASE_FAR, NULL) > 0;
}

static int free_unused(struct weir_quota *quota, struct weir_error *error)
{
    return weir_spare_drop(&quota->topic_files, false) ? 1
                                                       : release_retired(quota, RELEASE_ONE, error);
}

static int trim_most_slack(struct weir_quota *quota, struct weir_error *error)
{
    struct weir_log *best = quota->logs;
    for (uint32_t partition = 1; partition < quota->topic_files.partitions; partition++) {
        if (atomic_load(&quota->logs[partition].slack_bytes) > atomic_load(&best->slack_bytes)) {
            best = &quota->logs[partition];
        }
    }
    if (atomic_load(&best->slack_bytes) == 0) {
        return 0;
    }
    weir_lock(&best->lock);
    const int code = weir_log_trim(best, error);
    weir_unlock(&best->lock);
    if (code < 0) {
        return code;
    }
    weir_work_announce_progress(quota->topic_files.storage->work);
    return 1;
}

static bool has_excess(const struct weir_budget *budget, const struct weir_quota *quota)
{
    weir_lock(&budget->accounts->lock);
    const bool has = quota->topic_files.account.sums.excess > 0;
    weir_unlock(&budget->accounts->lock);
    return has;
}

/* A stale copy is kept while no other serves, and only its broker's copier wipes it. */
static bool keeps_stale_copy(const struct weir_log *log)
{
    struct weir_work *work = log->topic_files->storage->work;
    for (uint32_t rest = atomic_load(&log->stale); rest != 0; rest &= rest - 1) {
        const uint32_t broker = weir_bit_first(rest);
        if (weir_log_serving(log) == 0 ||
            weir_work_get_error(work, WEIR_BACKGROUND_MAINTENANCE + broker, NULL) < 0 ||
            weir_work_get_error(work, WEIR_BACKGROUND_COPY + broker, NULL) < 0) {
            return true;
        }
    }
    return false;
}

/* Locked. Excess that stays until a disk is mended, which nobody should wait for. */
static uint64_t stranded_excess(const struct weir_quota *quota)
{
    const uint64_t excess = quota->topic_files.account.sums.excess;
    bool is_stranded = excess == 0 || atomic_load(&quota->cannot_free);
    for (uint32_t partition = 0; partition < quota->topic_files.partitions && !is_stranded;
         partition++) {
        const struct weir_log *log = &quota->logs[partition];
        is_stranded = keeps_stale_copy(log) ||
                      (atomic_load(&log->has_superseded) && atomic_load(&quota->demand.is_failing));
    }
    return is_stranded ? excess : 0;
}

/* Locked. A replica that is no longer wanted takes appends until a checkpoint has dismissed it. */
static bool has_parting_copy(const struct weir_quota *quota)
{
    bool has = false;
    for (uint32_t partition = 0; partition < quota->topic_files.partitions && !has; partition++) {
        const struct weir_log *log = &quota->logs[partition];
        has = weir_bit_count(weir_log_writing(log)) >
              quota->options.replicas + atomic_load(&log->is_moving);
    }
    return has;
}

static bool is_room_coming(const struct weir_budget *budget, const struct weir_shortage *shortage,
                           bool do_checkpoints_fail)
{
    bool is_copy_parting = false;
    weir_lock(&budget->accounts->lock);
    uint64_t excess = shortage->is_own ? shortage->requester->topic_files.account.sums.excess
                                       : budget->accounts->sums.excess;
    for (const struct weir_quota *quota = budget->quotas; quota != NULL; quota = quota->next) {
        if (!shortage->is_own || quota == shortage->requester) {
            excess -= stranded_excess(quota);
            is_copy_parting = is_copy_parting || has_parting_copy(quota);
        }
    }
    weir_unlock(&budget->accounts->lock);
    return excess > 0 || (is_copy_parting && !do_checkpoints_fail);
}

/* Takes the step for the requester, or else for the first other topic for which it succeeds. */
static int take_step(struct weir_budget *budget, const struct weir_shortage *shortage,
                     bool is_disk_full, step_fn *step, struct weir_error *error)
{
    int result = shortage->requester == NULL ? 0 : step(shortage->requester, error);
    if (result > 0 || shortage->is_own) {
        return result;
    }
    for (struct weir_quota *quota = NULL; (quota = weir_budget_next(budget, quota)) != NULL;) {
        if (result > 0 || quota == shortage->requester ||
            (!is_disk_full && !has_excess(budget, quota))) {
            continue;
        }
        if (weir_shortage_reaches(shortage, quota)) {
            result = combine(result, step(quota, error));
        } else if (!is_disk_full || weir_clock_now_ns() >= atomic_load(&quota->ask_again_ns)) {
            weir_topic_files_ask(&quota->topic_files, WEIR_CHORE_GIVE_BACK);
        }
    }
    return result;
}

int weir_excess_free(struct weir_budget *budget, struct weir_shortage shortage, bool is_disk_full,
                     struct weir_error *error)
{
    struct weir_work *work = budget->storage->work;
    const bool do_checkpoints_fail =
        weir_work_get_error(work, WEIR_BACKGROUND_CHECKPOINT, NULL) < 0;
    const bool is_lossless = shortage.is_lossless || is_disk_full;
    const uint32_t ended_transits = atomic_load(&budget->storage->ended_transits);
    int result = take_step(budget, &shortage, is_disk_full, free_unused, error);
    if (result == WEIR_E_AGAIN) {
        weir_work_ask_checkpoint(work);
    }
    if (result > 0 || (result == WEIR_E_AGAIN && !do_checkpoints_fail)) {
        return result > 0 ? WEIR_OK : result;
    }
    shortage.is_lossless = true;
    shortage.is_dire = is_disk_full;
    if ((result == 0 && weir_retention_retire(budget, &shortage)) ||
        (result = combine(
             result, take_step(budget, &shortage, is_disk_full, trim_most_slack, error))) > 0) {
        return WEIR_OK;
    }
    if (is_disk_full || result < 0) {
        return is_disk_full ? WEIR_E_FULL : result;
    }
    if (is_room_coming(budget, &shortage, do_checkpoints_fail) ||
        weir_storage_await_transit(budget->storage)) {
        return WEIR_E_AGAIN;
    }
    if (atomic_load(&budget->storage->ended_transits) != ended_transits) {
        return WEIR_OK;
    }
    shortage.is_lossless = is_lossless;
    shortage.is_dire = true;
    return weir_retention_retire(budget, &shortage) ? WEIR_OK : WEIR_E_FULL;
}

/* Returns whether `bytes` more would pass its own limit, or the store's. */
static bool is_short(struct weir_budget *budget, struct weir_shortage *shortage, uint64_t bytes)
{
    const struct weir_account *account = &shortage->requester->topic_files.account;
    weir_lock(&budget->accounts->lock);
    shortage->is_own = account->amounts.files + bytes > weir_account_file_limit(account);
    const bool is_shared_short =
        bytes == 0 ? budget->accounts->sums.guarded > budget->accounts->limit_bytes
                   : bytes > weir_account_shared_file_room(account);
    weir_unlock(&budget->accounts->lock);
    return shortage->is_own || is_shared_short;
}

int weir_excess_free_for_segment(struct weir_budget *budget, struct weir_shortage shortage,
                                 uint64_t bytes, bool is_disk_full, struct weir_error *error)
{
    if (is_disk_full) {
        return weir_excess_free(budget, shortage, true, error);
    }
    const int code = is_short(budget, &shortage, bytes)
                         ? weir_excess_free(budget, shortage, false, error)
                         : WEIR_OK;
    /* There may have been nothing left to free only because another thread has just freed it. */
    return code == WEIR_E_FULL && !is_short(budget, &shortage, bytes) ? WEIR_OK : code;
}

static bool is_above_own_limit(struct weir_budget *budget, const struct weir_account *account)
{
    weir_lock(&budget->accounts->lock);
    const bool is_above = account->amounts.files > account->limit_bytes + account->sums.surplus;
    weir_unlock(&budget->accounts->lock);
    return is_above;
}

int weir_excess_tidy(struct weir_budget *budget, struct weir_quota *quota, struct weir_error *error)
{
    struct weir_shortage shortage = weir_shortage_of(quota);
    int code = release_retired(quota, RELEASE_UNKEPT, error);
    while (weir_spare_drop(&quota->topic_files, true)) {
    }
    code = code == WEIR_E_AGAIN ? WEIR_OK : code;
    while (code >= 0) {
        const bool is_over = is_short(budget, &shortage, 0);
        shortage.is_own = is_above_own_limit(budget, &quota->topic_files.account);
        code = is_over || shortage.is_own ? weir_excess_free(budget, shortage, false, error)
                                          : WEIR_E_FULL;
    }
    return code == WEIR_E_AGAIN || code == WEIR_E_FULL ? WEIR_OK : code;
}

int weir_excess_give_back(struct weir_quota *quota, struct weir_error *error)
{
    int result = free_unused(quota, error);
    result = result == 0 ? trim_most_slack(quota, error) : result;
    /* Asking wakes a drainer, which tries its own rings again and would ask in turn for ever. */
    atomic_store(&quota->ask_again_ns, result > 0 ? 0 : weir_clock_now_ns() + WEIR_RETRY_NS);
    return result == WEIR_E_AGAIN || result > 0 ? WEIR_OK : result;
}

void weir_excess_set_stuck(struct weir_quota *quota, bool cannot_free)
{
    if (atomic_load(&quota->cannot_free) != cannot_free) {
        atomic_store(&quota->cannot_free, cannot_free);
        weir_work_announce_progress(quota->topic_files.storage->work);
    }
}
