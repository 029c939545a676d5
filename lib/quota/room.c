#include "quota/room.h"

#include <inttypes.h>

#include "quota/demand.h"
#include "quota/excess.h"
#include "quota/hold.h"
#include "quota/rewrite_room.h"

/* Locked. A topic that is no backlog may take from the headroom what lets its messages pass. */
static uint64_t shared_room(const struct weir_budget *budget, const struct weir_quota *quota,
                            uint64_t needed)
{
    const struct weir_account *account = &quota->topic_files.account;
    uint64_t room = weir_account_shared_room(account, budget->headroom_bytes);
    if (!weir_budget_is_backlog(budget, quota)) {
        const uint64_t passing =
            weir_less(budget->passing_bytes / account->amounts.copies + quota->tombstone_credit,
                      account->amounts.credit);
        room = weir_max(room,
                        weir_min(weir_account_shared_room(account, 0), weir_max(needed, passing)));
    }
    return room + weir_account_reserved_room(account);
}

/* Locked. What makes room comes before any message. */
static void fill_set_asides(const struct weir_budget *budget, struct weir_quota *quota)
{
    struct weir_account *account = &quota->topic_files.account;
    const uint64_t lacking = quota->tombstone_target - quota->tombstone_credit;
    weir_rewrite_room_fill(quota);
    if (lacking > 0) {
        const uint64_t granted = weir_min(
            lacking, weir_min(weir_account_own_room(account), shared_room(budget, quota, lacking)));
        weir_account_add_locked(account, &(struct weir_amounts){.credit = granted});
        quota->tombstone_credit += (uint32_t)granted;
    }
}

/*
 * Locked. Adds to a pool of `pool` as far as there is room, and returns how much. Says whether the
 * topic's own limit or the store is short of that, and of the room that is to be kept ahead.
 */
static uint32_t grant(const struct weir_budget *budget, struct weir_quota *quota, uint32_t pool,
                      uint32_t needed, struct weir_shortage *shortage, bool *is_short)
{
    struct weir_account *account = &quota->topic_files.account;
    fill_set_asides(budget, quota);
    const uint64_t lacking = weir_less(needed, pool);
    const uint64_t wanted = weir_max(weir_less(quota->pool_target, pool), lacking);
    const uint64_t own = weir_account_own_room(account);
    const uint64_t shared = shared_room(budget, quota, lacking);
    const uint64_t granted = account->is_closed ? 0 : weir_min(wanted, weir_min(own, shared));
    weir_account_add_locked(account, &(struct weir_amounts){.credit = granted});
    shortage->is_dire = granted < lacking;
    shortage->is_own = shortage->is_dire
                           ? own < lacking
                           : own < wanted + quota->ahead_bytes / account->amounts.copies;
    *is_short =
        !account->is_closed && (shortage->is_own || shared < wanted ||
                                (weir_account_reserved_room(account) == 0 &&
                                 weir_account_shared_room(account, budget->ahead_bytes) == 0));
    return (uint32_t)granted;
}

static bool recall_pools(struct weir_budget *budget, const struct weir_quota *kept)
{
    bool has_any = false;
    weir_lock(&budget->accounts->lock);
    for (struct weir_quota *quota = budget->quotas; quota != NULL; quota = quota->next) {
        has_any = (quota != kept && weir_quota_recall(quota)) || has_any;
    }
    weir_unlock(&budget->accounts->lock);
    return has_any;
}

/* In the order of the harm that they do. Other topics get their pools back when there is room. */
static bool make_room(struct weir_budget *budget, struct weir_shortage shortage,
                      const struct weir_quota *kept)
{
    shortage.is_dire = false;
    if (weir_retention_retire(budget, &shortage) ||
        (!shortage.is_own && recall_pools(budget, kept))) {
        return true;
    }
    shortage.is_dire = true;
    return weir_retention_retire(budget, &shortage);
}

uint32_t weir_credit_take(struct weir_budget *budget, struct weir_quota *quota, uint32_t needed)
{
    struct weir_shortage shortage = weir_shortage_of(quota);
    uint32_t taken = 0;
    bool is_short = true;
    do {
        weir_lock(&budget->accounts->lock);
        /* Being outrun by other producers is no reason to be refused, and leads to another try. */
        const uint32_t before = atomic_load(&quota->pool);
        const uint32_t granted = grant(budget, quota, before, needed, &shortage, &is_short);
        const uint32_t pool = atomic_exchange(&quota->pool, 0) + granted;
        taken = pool < needed
                    ? 0
                    : (uint32_t)weir_min(pool, weir_max(needed, atomic_load(&quota->chunk)));
        atomic_fetch_add(&quota->pool, pool - taken);
        weir_unlock(&budget->accounts->lock);
    } while (taken == 0 && (!shortage.is_dire || (is_short && make_room(budget, shortage, quota))));
    atomic_store(&quota->is_full, taken == 0);
    return taken;
}

uint32_t weir_credit_take_for_tombstone(struct weir_budget *budget, struct weir_quota *quota,
                                        uint32_t needed)
{
    weir_lock(&budget->accounts->lock);
    const uint32_t taken = quota->tombstone_credit < needed ? 0 : needed;
    quota->tombstone_credit -= taken;
    weir_unlock(&budget->accounts->lock);
    return taken;
}

bool weir_credit_may_come(struct weir_budget *budget, const struct weir_quota *quota)
{
    const struct weir_topic_options options = weir_budget_options(budget, quota);
    return weir_options_rewrite(&options) &&
           weir_demand_has_hope(quota, options.when_full == WEIR_FULL_REJECT ? 0 : WEIR_NEED_LOSS);
}

/* Returns whether it is short. */
static bool top_up(struct weir_budget *budget, struct weir_quota *quota, struct weir_amounts change,
                   struct weir_shortage *shortage)
{
    bool is_short = false;
    weir_lock(&budget->accounts->lock);
    weir_account_add_locked(&quota->topic_files.account, &change);
    const uint32_t granted =
        grant(budget, quota, atomic_load(&quota->pool), 0, shortage, &is_short);
    if (granted > 0) {
        atomic_fetch_add(&quota->pool, granted);
    }
    weir_unlock(&budget->accounts->lock);
    return is_short;
}

void weir_credit_settle(struct weir_budget *budget, struct weir_quota *quota, uint64_t credit,
                        uint64_t live)
{
    struct weir_shortage shortage = weir_shortage_of(quota);
    struct weir_amounts change = {.credit = 0 - credit, .live = live};
    while (top_up(budget, quota, change, &shortage) &&
           weir_topic_files_set_may_retire(&quota->topic_files, false) &&
           weir_retention_retire(budget, &shortage)) {
        (void)weir_topic_files_set_may_retire(&quota->topic_files, true);
        change = (struct weir_amounts){0};
    }
}

bool weir_room_make(struct weir_budget *budget, struct weir_shortage shortage)
{
    return make_room(budget, shortage, NULL);
}

/*
 * More copies must not make any topic evict. A topic's first ring may come from the headroom, or it
 * could not open again after a restart.
 */
static uint64_t headroom_to_leave(const struct weir_budget *budget,
                                  const struct weir_amounts *change,
                                  const struct weir_quota *requester)
{
    if (change->copies > 0 || change->move_room > 0) {
        return weir_max(budget->headroom_bytes, budget->ahead_bytes);
    }
    const bool is_further_ring =
        change->rings > 0 && requester->topic_files.account.amounts.rings > 0;
    return is_further_ring && weir_budget_is_backlog(budget, requester) ? budget->headroom_bytes
                                                                        : 0;
}

static int fail_full(const struct weir_budget *budget, const char *use, uint64_t bytes,
                     struct weir_error *error)
{
    return weir_fail(error, WEIR_E_FULL,
                     "the budget of %s has no room for %s, which needs %" PRIu64 " more bytes",
                     budget->storage->path, use, bytes);
}

/* A rewriter that waits for a backup is not waited for: the caller may be who makes its steps. */
static bool await_answer(struct weir_quota *quota, uint32_t answers)
{
    struct weir_work *work = quota->topic_files.storage->work;
    const uint32_t seen = weir_event_read(&work->progress);
    if (atomic_load(&quota->demand.answers) != answers || atomic_load(&quota->demand.need) == 0 ||
        atomic_load(&quota->demand.is_failing) || weir_hold_pressed_log(quota) != UINT32_MAX) {
        return false;
    }
    weir_work_await(work, &work->progress, seen, weir_clock_now_ns() + WEIR_RETRY_NS);
    return true;
}

static uint32_t count_gains(struct weir_budget *budget, const struct weir_shortage *awaited)
{
    uint32_t gains = 0;
    for (struct weir_quota *quota = NULL; (quota = weir_budget_next(budget, quota)) != NULL;) {
        const uint32_t answers = atomic_load(&quota->demand.answers);
        while (awaited != NULL && weir_shortage_reaches(awaited, quota) &&
               weir_topic_files_check_open(&quota->topic_files, NULL) == WEIR_OK &&
               await_answer(quota, answers)) {
        }
        gains += atomic_load(&quota->demand.gains);
    }
    return gains;
}

/* As weir_room_make, but it also waits for the rewriters that this asks. */
static bool await_room(struct weir_budget *budget, struct weir_shortage shortage)
{
    const uint32_t gains = count_gains(budget, NULL);
    return weir_room_make(budget, shortage) || count_gains(budget, &shortage) != gains;
}

int weir_room_claim(struct weir_budget *budget, struct weir_account *account,
                    struct weir_amounts change, struct weir_shortage shortage, const char *use,
                    struct weir_error *error)
{
    uint64_t lacking = 0;
    do {
        weir_lock(&budget->accounts->lock);
        lacking = weir_account_try(account, &change,
                                   headroom_to_leave(budget, &change, shortage.requester));
        if (lacking == 0 && change.rings > 0) {
            weir_budget_plan(budget);
        }
        weir_unlock(&budget->accounts->lock);
    } while (lacking > 0 && await_room(budget, shortage));
    return lacking == 0 ? WEIR_OK : fail_full(budget, use, lacking, error);
}

static int await_files(struct weir_budget *budget, struct weir_account *account, uint64_t bytes,
                       struct weir_shortage shortage, struct weir_error *error)
{
    struct weir_work *work = budget->storage->work;
    const uint32_t failures = weir_work_failures(work, WEIR_BACKGROUND_CHECKPOINT);
    for (int code = WEIR_OK;;) {
        const uint32_t seen = weir_event_read(&work->progress);
        if (weir_account_take_files(account, (struct weir_amounts){.other_files = bytes})) {
            return WEIR_OK;
        }
        if (code < 0) {
            return code;
        }
        code = weir_excess_free(budget, shortage, false, error);
        if (code == WEIR_E_AGAIN) {
            weir_work_await(work, &work->progress, seen, weir_clock_now_ns() + WEIR_RETRY_NS);
            code = weir_work_fresh_error(work, WEIR_BACKGROUND_CHECKPOINT, failures, error);
        }
    }
}

static int claim_with_files(struct weir_budget *budget, struct weir_account *account,
                            struct weir_amounts change, struct weir_shortage shortage,
                            const char *use, struct weir_error *error)
{
    const uint64_t bytes = change.rings + change.fixed;
    int code = weir_room_claim(budget, account, change, shortage, use, error);
    if (code == WEIR_OK && (code = await_files(budget, account, bytes, shortage, error)) < 0) {
        weir_account_add(
            account, (struct weir_amounts){.rings = 0 - change.rings, .fixed = 0 - change.fixed});
        weir_work_announce_progress(budget->storage->work);
        return code == WEIR_E_FULL ? fail_full(budget, use, bytes, error) : code;
    }
    return code;
}

int weir_room_claim_ring(struct weir_budget *budget, struct weir_quota *quota, uint64_t bytes,
                         struct weir_error *error)
{
    return claim_with_files(budget, &quota->topic_files.account,
                            (struct weir_amounts){.rings = bytes}, weir_shortage_of(quota),
                            "a ring", error);
}

int weir_room_begin(struct weir_budget *budget, struct weir_account *claim, uint64_t bytes,
                    struct weir_shortage shortage, const char *use, struct weir_error *error)
{
    weir_account_init(claim, budget->accounts);
    return claim_with_files(budget, claim, (struct weir_amounts){.fixed = bytes}, shortage, use,
                            error);
}

void weir_room_end(struct weir_budget *budget, struct weir_account *claim)
{
    const uint64_t bytes = weir_account_read(claim).fixed;
    if (bytes > 0) {
        weir_account_add(claim,
                         (struct weir_amounts){.fixed = 0 - bytes, .other_files = 0 - bytes});
        weir_work_announce_progress(budget->storage->work);
    }
}
