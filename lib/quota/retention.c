#include "quota/retention.h"

#include "log/retire.h"
#include "log/spare.h"
#include "os/clock.h"

struct candidate {
    struct weir_quota *quota;
    struct weir_log *log;
    struct weir_oldest oldest;
    bool is_lossy;
};

static bool is_above_guarantee(const struct weir_quota *quota)
{
    return weir_quota_usage(quota) + quota->ring_bytes > quota->guaranteed_bytes;
}

static bool may_give(const struct weir_quota *quota, const struct weir_shortage *shortage)
{
    return quota == shortage->requester || (!shortage->is_own && is_above_guarantee(quota));
}

static bool may_lose(const struct weir_quota *quota, const struct weir_shortage *shortage)
{
    const struct weir_quota *requester = shortage->requester;
    return quota->options.when_full == WEIR_FULL_DROP_OLDEST && !shortage->is_lossless &&
           (requester == NULL || quota->options.priority <= requester->options.priority ||
            (shortage->may_take_active && !is_above_guarantee(requester)));
}

static bool goes_before(const struct candidate *left, const struct candidate *right)
{
    if (left->is_lossy != right->is_lossy) {
        return right->is_lossy;
    }
    if (left->is_lossy && left->quota->options.priority != right->quota->options.priority) {
        return left->quota->options.priority < right->quota->options.priority;
    }
    if (left->is_lossy && is_above_guarantee(left->quota) != is_above_guarantee(right->quota)) {
        return is_above_guarantee(left->quota);
    }
    if (left->oldest.is_active != right->oldest.is_active) {
        return right->oldest.is_active;
    }
    return left->oldest.last_append_ns < right->oldest.last_append_ns;
}

static void find_candidate(struct weir_quota *quota, const struct weir_shortage *shortage,
                           struct candidate *best)
{
    struct weir_storage *storage = quota->topic_files.storage;
    bool is_held_back = false;
    if (shortage->may_take_active) {
        atomic_store(&quota->is_awaited, true);
    }
    for (uint32_t partition = 0; partition < quota->topic_files.partitions; partition++) {
        struct candidate next = {.quota = quota, .log = &quota->logs[partition]};
        if (atomic_load(&next.log->count) == 0 || !weir_log_oldest(next.log, &next.oldest) ||
            (next.oldest.is_active && !shortage->may_take_active)) {
            continue;
        }
        next.is_lossy = next.oldest.end > atomic_load(&next.log->lowest_commit);
        if (next.is_lossy && !may_lose(quota, shortage)) {
            is_held_back = true;
        } else if (!next.oldest.all_are_pinned && (best->log == NULL || goes_before(&next, best))) {
            *best = next;
        }
    }
    if (is_held_back && best->log == NULL) {
        atomic_fetch_add(&quota->pressure, 1);
        weir_wait_set_wake(&quota->stored, storage->work->waiters);
    }
}

static uint64_t uncommitted(const struct weir_log *log, const struct weir_oldest *oldest)
{
    return weir_less(oldest->end, weir_max(oldest->base, atomic_load(&log->lowest_commit)));
}

bool weir_retention_free(struct weir_budget *budget, const struct weir_shortage *shortage)
{
    weir_assert(weir_holds(&budget->lock));
    struct candidate best = {0};
    for (struct weir_quota *quota = budget->quotas; quota != NULL; quota = quota->next) {
        if (may_give(quota, shortage)) {
            find_candidate(quota, shortage, &best);
        }
    }
    if (best.log == NULL) {
        return false;
    }
    /* If the log has changed meanwhile, the caller measures again and comes back. */
    if (weir_log_retire(best.log, &best.oldest, WEIR_GAP_EVICTED)) {
        atomic_fetch_add(&best.quota->evicted, uncommitted(best.log, &best.oldest));
    }
    return true;
}

static bool is_within_reach(const struct weir_quota *quota, const struct weir_quota *requester,
                            bool is_own)
{
    return quota == requester || !is_own;
}

static bool drop_a_spare(const struct weir_budget *budget, const struct weir_quota *requester,
                         bool is_own)
{
    for (struct weir_quota *quota = budget->quotas; quota != NULL; quota = quota->next) {
        if (is_within_reach(quota, requester, is_own) &&
            weir_spare_drop(&quota->topic_files, false)) {
            return true;
        }
    }
    return false;
}

/* Finds the log with the most slack. Returns whether retired segments await a checkpoint. */
static bool find_most_slack(const struct weir_budget *budget, const struct weir_quota *requester,
                            bool is_own, struct weir_log **log_to_seal)
{
    uint32_t most_slack = 2 * WEIR_BLOCK;
    bool has_retired = false;
    for (struct weir_quota *quota = budget->quotas; quota != NULL; quota = quota->next) {
        for (uint32_t partition = 0;
             is_within_reach(quota, requester, is_own) && partition < quota->topic_files.partitions;
             partition++) {
            struct weir_oldest oldest;
            (void)weir_log_oldest(&quota->logs[partition], &oldest);
            has_retired = has_retired || oldest.has_retired;
            if (oldest.slack_bytes > most_slack) {
                most_slack = oldest.slack_bytes;
                *log_to_seal = &quota->logs[partition];
            }
        }
    }
    return has_retired;
}

static int free_disk_step(struct weir_budget *budget, struct weir_quota *requester, bool is_own,
                          bool is_disk_full)
{
    weir_assert(weir_holds(&budget->lock));
    struct weir_log *log_to_seal = NULL;
    if (drop_a_spare(budget, requester, is_own)) {
        return WEIR_OK;
    }
    if (find_most_slack(budget, requester, is_own, &log_to_seal)) {
        weir_work_ask_checkpoint(budget->storage->work);
        return WEIR_E_AGAIN;
    }
    const struct weir_shortage lossless = {requester, is_own, is_disk_full, true};
    const struct weir_shortage dire = {requester, is_own, true, is_disk_full};
    const bool has_freed = weir_retention_free(budget, &lossless) ||
                           (log_to_seal != NULL && weir_log_seal_early(log_to_seal)) ||
                           weir_retention_free(budget, &dire);
    return has_freed ? WEIR_OK : WEIR_E_FULL;
}

int weir_retention_free_disk(struct weir_budget *budget, struct weir_quota *requester, bool is_own)
{
    return free_disk_step(budget, requester, is_own, false);
}

int weir_retention_make_room(struct weir_budget *budget, struct weir_quota *requester,
                             uint64_t bytes, bool is_disk_full)
{
    weir_lock(&budget->lock);
    const uint64_t max_bytes = requester->options.max_bytes;
    const bool is_own =
        !is_disk_full && max_bytes != 0 &&
        weir_account_disk(&requester->topic_files.account) + bytes * requester->options.replicas >
            max_bytes;
    const uint64_t price = bytes * requester->options.replicas;
    const int code = free_disk_step(budget, requester, is_own, is_disk_full);
    weir_unlock(&budget->lock);
    if (code != WEIR_E_FULL || is_disk_full) {
        return code;
    }
    /* There may be nothing left to free only because another thread is freeing it. */
    weir_storage_await_deletions(budget->storage);
    return weir_account_room(&requester->topic_files.account) >= price ? WEIR_OK : code;
}

void weir_retention_shrink(struct weir_budget *budget, struct weir_quota *quota)
{
    struct weir_storage *storage = budget->storage;
    weir_lock(&budget->lock);
    const uint64_t max_bytes = quota->options.max_bytes;
    for (int code = WEIR_OK; code == WEIR_OK;) {
        const bool is_own =
            max_bytes != 0 && weir_account_disk(&quota->topic_files.account) > max_bytes;
        weir_lock(&storage->lock);
        const bool is_overdrawn = storage->used_bytes > budget->total_bytes;
        weir_unlock(&storage->lock);
        code = is_own || is_overdrawn ? free_disk_step(budget, quota, is_own, false) : WEIR_E_FULL;
    }
    weir_unlock(&budget->lock);
}

/* Returns whether a segment is left, and describes it. */
static bool retire_expired(struct weir_quota *quota, struct weir_log *log, int64_t max_age_ns,
                           int64_t now_ns, struct weir_oldest *oldest)
{
    while (weir_log_oldest(log, oldest)) {
        if (weir_clock_after(oldest->last_append_ns, max_age_ns) > now_ns) {
            return true;
        }
        if (weir_log_retire(log, oldest, WEIR_GAP_EXPIRED)) {
            atomic_fetch_add(&quota->expired, uncommitted(log, oldest));
        }
    }
    return false;
}

void weir_retention_expire_log(struct weir_quota *quota, uint32_t partition)
{
    const int64_t max_age_ns = atomic_load(&quota->topic_files.max_age_ns);
    struct weir_oldest oldest;
    if (max_age_ns != 0) {
        (void)retire_expired(quota, &quota->logs[partition], max_age_ns,
                             weir_storage_age_ns(quota->topic_files.storage), &oldest);
    }
}

/* Returns the age at which to look again. */
static int64_t expire_log(struct weir_quota *quota, struct weir_log *log, int64_t max_age_ns)
{
    struct weir_oldest oldest;
    const int64_t now_ns = weir_storage_age_ns(quota->topic_files.storage);
    const int64_t soon_ns = weir_clock_after(now_ns, weir_age_grain_ns(max_age_ns));
    if (retire_expired(quota, log, max_age_ns, now_ns, &oldest)) {
        return weir_clock_earlier(weir_clock_after(oldest.last_append_ns, max_age_ns), soon_ns);
    }
    return atomic_load(&log->count) > 0 ? soon_ns : WEIR_NEVER;
}

int64_t weir_retention_expire(struct weir_quota *quota, int64_t max_age_ns)
{
    struct weir_storage *storage = quota->topic_files.storage;
    int64_t next_ns = WEIR_NEVER;
    bool held_any = false;
    for (uint32_t partition = 0; partition < quota->topic_files.partitions; partition++) {
        held_any = held_any || atomic_load(&quota->logs[partition].count) > 0;
        next_ns =
            weir_clock_earlier(next_ns, expire_log(quota, &quota->logs[partition], max_age_ns));
    }
    /* An empty topic is looked at in every step, and must not keep a waiter spinning. */
    if (held_any) {
        atomic_store(&quota->is_starved, false);
        weir_work_announce_room(storage->work);
    }
    return next_ns;
}
