#include "quota/retention.h"

#include "log/retire.h"
#include "log/spare.h"
#include "os/clock.h"

struct candidate {
    struct weir_share *share;
    struct weir_log *log;
    struct weir_oldest oldest;
    bool is_lossy;
};

static bool is_above_floor(const struct weir_share *share)
{
    return weir_share_usage(share) + share->ring_bytes > share->floor_bytes;
}

static bool may_give(const struct weir_share *share, const struct weir_shortage *shortage)
{
    return share == shortage->asker || (!shortage->is_own && is_above_floor(share));
}

static bool may_lose(const struct weir_share *share, const struct weir_shortage *shortage)
{
    const struct weir_share *asker = shortage->asker;
    return share->options.when_full == WEIR_FULL_DROP_OLDEST && !shortage->is_lossless &&
           (asker == NULL || share->options.priority <= asker->options.priority ||
            (shortage->is_dire && !is_above_floor(asker)));
}

static bool goes_before(const struct candidate *left, const struct candidate *right)
{
    if (left->is_lossy != right->is_lossy) {
        return right->is_lossy;
    }
    if (left->is_lossy && left->share->options.priority != right->share->options.priority) {
        return left->share->options.priority < right->share->options.priority;
    }
    if (left->is_lossy && is_above_floor(left->share) != is_above_floor(right->share)) {
        return is_above_floor(left->share);
    }
    if (left->oldest.is_active != right->oldest.is_active) {
        return right->oldest.is_active;
    }
    return left->oldest.touched_ns < right->oldest.touched_ns;
}

static void consider(struct weir_share *share, const struct weir_shortage *shortage,
                     struct candidate *best)
{
    struct weir_site *site = share->shelf.site;
    bool is_held_back = false;
    if (shortage->is_dire) {
        share->is_awaited = true;
    }
    for (uint32_t partition = 0; partition < share->shelf.partitions; partition++) {
        struct candidate next = {.share = share, .log = &share->logs[partition]};
        if (next.log->count == 0 || !weir_log_oldest(next.log, &next.oldest) ||
            (next.oldest.is_active && !shortage->is_dire)) {
            continue;
        }
        next.is_lossy = next.oldest.end > next.log->floor;
        if (next.is_lossy && !may_lose(share, shortage)) {
            is_held_back = true;
        } else if (!next.oldest.all_are_pinned && (best->log == NULL || goes_before(&next, best))) {
            *best = next;
        }
    }
    if (is_held_back && best->log == NULL) {
        share->pressure++;
        weir_bell_ring(&share->stored, site->work->waiters);
    }
}

static uint64_t uncommitted(const struct weir_log *log, const struct weir_oldest *oldest)
{
    return weir_less(oldest->end, weir_max(oldest->base, log->floor));
}

bool weir_retention_free(struct weir_budget *budget, const struct weir_shortage *shortage)
{
    struct candidate best = {0};
    for (struct weir_share *share = budget->shares; share != NULL; share = share->next) {
        if (may_give(share, shortage)) {
            consider(share, shortage, &best);
        }
    }
    if (best.log == NULL) {
        return false;
    }
    /* If the log has changed meanwhile, the caller measures again and comes back. */
    if (weir_log_retire(best.log, &best.oldest, WEIR_GAP_EVICTED)) {
        best.share->evicted += uncommitted(best.log, &best.oldest);
    }
    return true;
}

static bool is_within_reach(const struct weir_share *share, const struct weir_share *asker,
                            bool is_own)
{
    return share == asker || !is_own;
}

static bool drop_a_spare(const struct weir_budget *budget, const struct weir_share *asker,
                         bool is_own)
{
    for (struct weir_share *share = budget->shares; share != NULL; share = share->next) {
        if (is_within_reach(share, asker, is_own) && weir_spare_drop(&share->shelf, false)) {
            return true;
        }
    }
    return false;
}

/* Finds the log with the most slack. Returns whether retired segments await a checkpoint. */
static bool survey_logs(const struct weir_budget *budget, const struct weir_share *asker,
                        bool is_own, struct weir_log **slackest)
{
    uint32_t most_slack = 2 * WEIR_BLOCK;
    bool has_retired = false;
    for (struct weir_share *share = budget->shares; share != NULL; share = share->next) {
        for (uint32_t partition = 0;
             is_within_reach(share, asker, is_own) && partition < share->shelf.partitions;
             partition++) {
            struct weir_oldest oldest;
            (void)weir_log_oldest(&share->logs[partition], &oldest);
            has_retired = has_retired || oldest.has_retired;
            if (oldest.slack_bytes > most_slack) {
                most_slack = oldest.slack_bytes;
                *slackest = &share->logs[partition];
            }
        }
    }
    return has_retired;
}

static int clear(struct weir_budget *budget, struct weir_share *asker, bool is_own,
                 bool is_disk_full)
{
    struct weir_log *slackest = NULL;
    if (drop_a_spare(budget, asker, is_own)) {
        return WEIR_OK;
    }
    if (survey_logs(budget, asker, is_own, &slackest)) {
        weir_work_ask_checkpoint(budget->site->work);
        return WEIR_E_AGAIN;
    }
    const struct weir_shortage gentle = {asker, is_own, is_disk_full, true};
    const struct weir_shortage dire = {asker, is_own, true, is_disk_full};
    const bool has_freed = weir_retention_free(budget, &gentle) ||
                           (slackest != NULL && weir_log_seal_early(slackest)) ||
                           weir_retention_free(budget, &dire);
    return has_freed ? WEIR_OK : WEIR_E_FULL;
}

int weir_retention_clear_ledger(struct weir_budget *budget, struct weir_share *asker, bool is_own)
{
    return clear(budget, asker, is_own, false);
}

int weir_retention_make_room(struct weir_budget *budget, struct weir_share *asker, uint64_t bytes,
                             bool is_disk_full)
{
    weir_lock(&budget->lock);
    const uint64_t max_bytes = asker->options.max_bytes;
    const bool is_own =
        !is_disk_full && max_bytes != 0 &&
        weir_account_disk(&asker->shelf.account) + bytes * asker->options.replicas > max_bytes;
    const uint64_t price = bytes * asker->options.replicas;
    const int code = clear(budget, asker, is_own, is_disk_full);
    weir_unlock(&budget->lock);
    if (code != WEIR_E_FULL || is_disk_full) {
        return code;
    }
    /* There may be nothing left to free only because another thread is freeing it. */
    weir_site_await_deletions(budget->site);
    return weir_account_room(&asker->shelf.account) >= price ? WEIR_OK : code;
}

void weir_retention_shrink(struct weir_budget *budget, struct weir_share *share)
{
    struct weir_site *site = budget->site;
    weir_lock(&budget->lock);
    const uint64_t max_bytes = share->options.max_bytes;
    for (int code = WEIR_OK; code == WEIR_OK;) {
        const bool is_own = max_bytes != 0 && weir_account_disk(&share->shelf.account) > max_bytes;
        weir_lock(&site->ledger_lock);
        const bool is_overdrawn = site->used_bytes > budget->total_bytes;
        weir_unlock(&site->ledger_lock);
        code = is_own || is_overdrawn ? clear(budget, share, is_own, false) : WEIR_E_FULL;
    }
    weir_unlock(&budget->lock);
}

/* Returns whether a segment is left, and describes it. */
static bool retire_expired(struct weir_share *share, struct weir_log *log, int64_t max_age_ns,
                           int64_t now_ns, struct weir_oldest *oldest)
{
    while (weir_log_oldest(log, oldest)) {
        if (weir_clock_after(oldest->touched_ns, max_age_ns) > now_ns) {
            return true;
        }
        if (weir_log_retire(log, oldest, WEIR_GAP_EXPIRED)) {
            share->expired += uncommitted(log, oldest);
        }
    }
    return false;
}

void weir_retention_expire_log(struct weir_share *share, uint32_t partition)
{
    const int64_t max_age_ns = share->shelf.max_age_ns;
    struct weir_oldest oldest;
    if (max_age_ns != 0) {
        (void)retire_expired(share, &share->logs[partition], max_age_ns,
                             weir_site_age_ns(share->shelf.site), &oldest);
    }
}

/* Returns the age at which to look again. */
static int64_t expire_log(struct weir_share *share, struct weir_log *log, int64_t max_age_ns)
{
    struct weir_oldest oldest;
    const int64_t now_ns = weir_site_age_ns(share->shelf.site);
    const int64_t soon_ns = weir_clock_after(now_ns, weir_age_grain_ns(max_age_ns));
    if (retire_expired(share, log, max_age_ns, now_ns, &oldest)) {
        return weir_clock_earlier(weir_clock_after(oldest.touched_ns, max_age_ns), soon_ns);
    }
    return log->count > 0 ? soon_ns : WEIR_NEVER;
}

int64_t weir_retention_expire(struct weir_share *share, int64_t max_age_ns)
{
    struct weir_site *site = share->shelf.site;
    int64_t next_ns = WEIR_NEVER;
    bool held_any = false;
    for (uint32_t partition = 0; partition < share->shelf.partitions; partition++) {
        held_any = held_any || share->logs[partition].count > 0;
        next_ns =
            weir_clock_earlier(next_ns, expire_log(share, &share->logs[partition], max_age_ns));
    }
    /* An empty topic is looked at in every step, and must not keep a waiter spinning. */
    if (held_any) {
        share->is_starved = false;
        weir_work_announce_room(site->work);
    }
    return next_ns;
}
