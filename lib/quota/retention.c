#include "quota/retention.h"

#include "log/retire.h"
#include "quota/demand.h"
#include "quota/hold.h"
#include "quota/rewrite_room.h"

struct candidate {
    struct weir_quota *quota;
    struct weir_log *log;
    uint64_t start;
    uint64_t end;
    int64_t age_ns;
    uint32_t when_full;
    bool is_active;
    bool is_lossy;
    bool is_backlog;
};

static bool is_above_reserve(const struct weir_quota *quota)
{
    const struct weir_account *account = &quota->topic_files.account;
    return account->sums.held > account->reserve_bytes;
}

static bool may_give(const struct weir_quota *quota, const struct weir_shortage *shortage)
{
    return quota == shortage->requester ||
           (!shortage->is_own && is_above_reserve(quota) && !atomic_load(&quota->cannot_free) &&
            (atomic_load(&quota->busy_log) == 0 || weir_shortage_reaches(shortage, quota)));
}

/* The store itself, a topic within its reserve and one that is no backlog may take from anyone. */
static bool is_privileged(const struct weir_budget *budget, const struct weir_quota *requester)
{
    return requester == NULL || !is_above_reserve(requester) ||
           !weir_budget_is_backlog(budget, requester);
}

static bool may_lose(const struct weir_budget *budget, const struct weir_quota *quota,
                     const struct weir_shortage *shortage)
{
    const struct weir_quota *requester = shortage->requester;
    if (quota->options.when_full == WEIR_FULL_REJECT || shortage->is_lossless) {
        return false;
    }
    if (shortage->is_own ||
        (shortage->is_dire && (quota == requester || is_privileged(budget, requester)))) {
        return true;
    }
    return weir_budget_is_backlog(budget, quota) && is_above_reserve(quota) &&
           (requester == NULL || quota->options.priority <= requester->options.priority);
}

/* Whether what it may lose is for its rewriter to choose, or should be compressed first. */
static bool is_left_to_rewriter(const struct weir_budget *budget, const struct weir_quota *quota,
                                const struct weir_shortage *shortage)
{
    const bool cannot_wait = shortage->is_dire && quota != shortage->requester &&
                             is_privileged(budget, shortage->requester);
    if (shortage->is_of_rewriter || (cannot_wait && atomic_load(&quota->demand.is_failing))) {
        return false;
    }
    return quota->options.when_full == WEIR_FULL_FAIR ||
           (weir_demand_may_compress(quota) && !cannot_wait);
}

static bool goes_before(const struct candidate *left, const struct candidate *right)
{
    if (left->is_lossy != right->is_lossy) {
        return right->is_lossy;
    }
    if (left->is_lossy && left->is_backlog != right->is_backlog) {
        return left->is_backlog;
    }
    if (left->is_lossy && left->quota->options.priority != right->quota->options.priority) {
        return left->quota->options.priority < right->quota->options.priority;
    }
    if (left->is_active != right->is_active) {
        return right->is_active;
    }
    return left->age_ns < right->age_ns;
}

static bool is_committed(const struct candidate *candidate)
{
    return candidate->log != NULL && !candidate->is_lossy && !candidate->is_active;
}

static bool will_need_file(const struct weir_log *log)
{
    return atomic_load(&log->slack_bytes) <= atomic_load(&log->topic_files->segment_bytes) / 8 &&
           !atomic_load(&log->has_retired);
}

/*
 * A log reuses its own file with one rename, and another's with two dearer ones. So among committed
 * segments, that of a log which is about to roll may go before one that is up to twice as old.
 */
static void prefer_needy(const struct candidate *needy, struct candidate *best)
{
    if (needy->log != NULL && best->quota == needy->quota && is_committed(best) &&
        needy->age_ns - best->age_ns <=
            weir_storage_age_ns(needy->log->topic_files->storage) - needy->age_ns &&
        needy->end <= atomic_load(&needy->log->held_from)) {
        *best = *needy;
    }
}

static void find_candidate(const struct weir_budget *budget, struct weir_quota *quota,
                           const struct weir_shortage *shortage, struct candidate *best)
{
    const bool loses = may_lose(budget, quota, shortage);
    struct candidate next = {.quota = quota,
                             .when_full = quota->options.when_full,
                             .is_backlog =
                                 weir_budget_is_backlog(budget, quota) && is_above_reserve(quota)};
    const bool keeps = quota->options.keep_per_key > 0;
    const bool gives_lossy = loses && !is_left_to_rewriter(budget, quota, shortage);
    struct candidate needy = {0};
    bool is_held_back = false;
    for (uint32_t partition = 0; partition < quota->topic_files.partitions; partition++) {
        next.log = &quota->logs[partition];
        const uint64_t end = atomic_load(&next.log->oldest_end);
        next.is_active = end == UINT64_MAX;
        if (end == 0 || (next.is_active && !shortage->is_dire)) {
            continue;
        }
        next.start = atomic_load(&next.log->start);
        next.age_ns = atomic_load(&next.log->oldest_ns);
        next.end = next.is_active ? atomic_load(&next.log->end) : end;
        next.is_lossy = next.end > atomic_load(&next.log->lowest_commit);
        if (is_committed(&next) && (needy.log == NULL || next.age_ns < needy.age_ns) &&
            will_need_file(next.log)) {
            needy = next;
        }
        if (next.is_lossy && !loses) {
            is_held_back = true;
        } else if (!keeps && (!next.is_lossy || gives_lossy) &&
                   (best->log == NULL || goes_before(&next, best)) &&
                   !weir_hold_press(quota, partition, next.end)) {
            *best = next;
        }
    }
    prefer_needy(&needy, best);
    if (is_held_back && best->log == NULL) {
        atomic_fetch_add(&quota->pressure, 1);
        weir_wait_set_wake(&quota->pressed, budget->storage->work->waiters);
    }
}

/* `best` is the segment that goes meanwhile, if any. */
static void ask_rewriter(const struct weir_budget *budget, struct weir_quota *quota,
                         const struct weir_shortage *shortage, const struct candidate *best)
{
    const bool loses =
        may_lose(budget, quota, shortage) &&
        (best->log == NULL || quota->options.priority <= best->quota->options.priority);
    const bool is_dire = shortage->is_dire && best->log == NULL;
    const uint32_t need =
        WEIR_NEED_ROOM | (loses ? WEIR_NEED_LOSS : 0) | (is_dire ? WEIR_NEED_DIRE : 0);
    if (weir_demand_may_compress(quota)) {
        quota->is_rewrite_room_lent = false;
        weir_rewrite_room_fill(quota);
        weir_demand_ask(quota, need);
    } else if ((is_dire || weir_options_shed(&quota->options)) &&
               weir_demand_has_hope(quota, need)) {
        weir_demand_ask(quota, need);
    }
}

static void ask_rewriters(const struct weir_budget *budget, const struct weir_shortage *shortage,
                          const struct candidate *best)
{
    for (struct weir_quota *quota = budget->quotas; quota != NULL; quota = quota->next) {
        if (weir_options_rewrite(&quota->options) && may_give(quota, shortage)) {
            ask_rewriter(budget, quota, shortage, best);
        }
    }
}

/* Comes with a hold on its topic's files, if there is one. */
static struct candidate choose(struct weir_budget *budget, const struct weir_shortage *shortage)
{
    struct candidate best = {0};
    weir_lock(&budget->accounts->lock);
    for (struct weir_quota *quota = budget->quotas; quota != NULL; quota = quota->next) {
        if (!may_give(quota, shortage) || !weir_topic_files_hold(&quota->topic_files)) {
            continue;
        }
        struct weir_quota *former = best.quota;
        find_candidate(budget, quota, shortage, &best);
        struct weir_quota *loser = best.quota == quota ? former : quota;
        if (loser != NULL) {
            weir_topic_files_let_go(&loser->topic_files);
        }
    }
    if (!shortage->is_of_rewriter && (best.log == NULL || best.is_lossy)) {
        ask_rewriters(budget, shortage, &best);
    }
    weir_unlock(&budget->accounts->lock);
    return best;
}

/* The policy may have changed while the log's lock was awaited, and newer messages have come. */
static bool has_same_policy(const struct candidate *victim)
{
    const struct weir_quota *quota = victim->quota;
    weir_lock(&quota->topic_files.account.accounts->lock);
    const bool is_same =
        quota->options.when_full == victim->when_full && quota->options.keep_per_key == 0;
    weir_unlock(&quota->topic_files.account.accounts->lock);
    return is_same;
}

/* The files of another topic are left to its drainer, and to whoever runs short of disk first. */
static void evict(const struct candidate *victim, const struct weir_shortage *shortage)
{
    struct weir_log *log = victim->log;
    const bool is_own = victim->quota == shortage->requester;
    if (atomic_load(&log->start) != victim->start || !has_same_policy(victim)) {
        return;
    }
    /* In this order: a backup that has no hold yet will see these commits, or later ones. */
    const uint64_t passed_end = victim->is_lossy ? UINT64_MAX : atomic_load(&log->lowest_commit);
    const uint64_t most_end = weir_min(passed_end, atomic_load(&log->held_from));
    atomic_fetch_add(&victim->quota->evicted,
                     weir_log_evict(log, most_end, victim->is_active, is_own));
    if (is_own && weir_log_keep_retired(log)) {
        return;
    }
    if (!is_own || weir_log_release(log, NULL) < 0) {
        weir_topic_files_ask(log->topic_files, WEIR_CHORE_TIDY);
    }
}

bool weir_retention_retire(struct weir_budget *budget, const struct weir_shortage *shortage)
{
    const struct candidate victim = choose(budget, shortage);
    if (victim.log == NULL) {
        return false;
    }
    bool is_locked = true;
    if (weir_shortage_reaches(shortage, victim.quota)) {
        weir_lock(&victim.log->lock);
    } else {
        /* Its holder may be waiting for a disk that is none of the caller's business. */
        is_locked = weir_try_lock(&victim.log->lock);
    }
    if (is_locked) {
        evict(&victim, shortage);
        weir_unlock(&victim.log->lock);
    } else {
        atomic_store(&victim.quota->busy_log, victim.log->partition + 1);
        weir_topic_files_wake(&victim.quota->topic_files);
    }
    weir_topic_files_let_go(&victim.quota->topic_files);
    return true;
}

void weir_retention_await_busy(struct weir_quota *quota)
{
    const uint32_t busy_log = atomic_load(&quota->busy_log);
    if (busy_log != 0) {
        weir_lock(&quota->logs[busy_log - 1].lock);
        weir_unlock(&quota->logs[busy_log - 1].lock);
        atomic_store(&quota->busy_log, 0);
        weir_work_announce_progress(quota->topic_files.storage->work);
    }
}

int64_t weir_retention_expire(struct weir_quota *quota, uint32_t partition)
{
    const int64_t max_age_ns = atomic_load(&quota->topic_files.max_age_ns);
    uint64_t lost = 0;
    if (max_age_ns == 0) {
        return WEIR_NEVER;
    }
    const int64_t next_ns = weir_log_expire(&quota->logs[partition], max_age_ns, &lost);
    if (lost > 0) {
        atomic_fetch_add(&quota->expired, lost);
    }
    return next_ns;
}
