#include "quota/budget.h"

#include <inttypes.h>

#include "quota/retention.h"

/* For the store's own directories, the identity files and metadata that has just grown. */
#define UNCOUNTED_BYTES (64 * WEIR_KIB)
#define MOST_POOL_BYTES (64 * WEIR_MIB)
#define LEAST_CONTENT_BYTES (8 * WEIR_KIB)

/* Promises stop short of a limit, since sealing a segment wastes a little. */
static uint64_t promisable(uint64_t limit_bytes)
{
    return limit_bytes - limit_bytes / 64;
}

static uint64_t ledger_limit(const struct weir_budget *budget)
{
    return weir_less(budget->total_bytes, budget->total_bytes / 512 + UNCOUNTED_BYTES);
}

static uint64_t own_limit(const struct weir_topic_options *options)
{
    return options->max_bytes == 0 ? UINT64_MAX / 2 : options->max_bytes;
}

void weir_budget_init(struct weir_budget *budget, struct weir_site *site)
{
    weir_mutex_init(&budget->lock, WEIR_RANK_BUDGET);
    budget->site = site;
}

void weir_budget_destroy(struct weir_budget *budget)
{
    weir_mutex_destroy(&budget->lock);
}

static uint32_t segment_limit(const struct weir_topic_options *options, uint64_t fair_bytes)
{
    const uint64_t part = fair_bytes / options->replicas / options->partitions;
    const uint64_t most = part >= 16 * WEIR_MIB ? part / 16 : weir_min(part / 8, WEIR_MIB);
    return (uint32_t)weir_max(weir_min(most, options->segment_bytes) / WEIR_BLOCK * WEIR_BLOCK,
                              WEIR_BLOCK);
}

static void plan_share(const struct weir_budget *budget, struct weir_share *share, uint32_t topics,
                       uint64_t reserved_bytes)
{
    const struct weir_topic_options *options = &share->options;
    struct weir_shelf *shelf = &share->shelf;
    const uint64_t reach =
        weir_min(own_limit(options),
                 weir_less(ledger_limit(budget), reserved_bytes - options->reserve_bytes));
    const uint64_t fair =
        weir_min(reach, weir_max(budget->total_bytes / topics, options->reserve_bytes));
    const struct weir_shelf_plan segments = {
        .segment_bytes = segment_limit(options, fair),
        .segment_messages = (uint32_t)weir_min(options->segment_messages - 1, UINT32_MAX - 1) + 1,
        .max_age_ns = options->max_age_ns,
        .is_resident = reach <= budget->site->cache.pools[WEIR_HANDLE_MAP].most_bytes};
    weir_shelf_follow_plan(shelf, &segments);
    share->floor_bytes = weir_max(options->reserve_bytes,
                                  weir_min(own_limit(options), budget->total_bytes / 64 / topics));
    share->headroom_bytes = weir_min(
        (uint64_t)shelf->segment_bytes * options->partitions * options->replicas, fair / 8);
    share->pool_target = (uint32_t)weir_min(weir_min(2 * share->ring_bytes, MOST_POOL_BYTES),
                                            fair / 16 / options->replicas);
    share->chunk = (uint32_t)weir_min(fair / 1024 / options->replicas, 32 * WEIR_KIB);
    const uint64_t content = weir_less(promisable(reach), weir_budget_fixed(options));
    share->largest = (uint32_t)weir_min(content / options->replicas, UINT32_MAX);
    share->is_starved = false;
    weir_account_set_limits(&shelf->account, own_limit(options),
                            weir_less(options->reserve_bytes, share->ring_bytes));
}

static void plan(const struct weir_budget *budget)
{
    uint32_t topics = 0;
    uint64_t reserved_bytes = 0;
    for (const struct weir_share *share = budget->shares; share != NULL; share = share->next) {
        topics++;
        reserved_bytes += share->options.reserve_bytes;
    }
    for (struct weir_share *share = budget->shares; share != NULL; share = share->next) {
        plan_share(budget, share, topics, reserved_bytes);
    }
    weir_work_announce_room(budget->site->work);
}

void weir_budget_set_total(struct weir_budget *budget, uint64_t total_bytes)
{
    weir_lock(&budget->lock);
    budget->total_bytes = total_bytes;
    weir_site_set_budget(budget->site, ledger_limit(budget));
    plan(budget);
    weir_unlock(&budget->lock);
}

static uint64_t least_bytes(const struct weir_topic_options *options)
{
    return weir_max(options->reserve_bytes,
                    weir_budget_fixed(options) + LEAST_CONTENT_BYTES * options->replicas);
}

int weir_budget_check(struct weir_budget *budget, const struct weir_topic_options *options,
                      const struct weir_share *replaced, struct weir_error *error)
{
    uint64_t needed = options == NULL ? 0 : least_bytes(options);
    if (options != NULL && needed > own_limit(options)) {
        return weir_fail(error, WEIR_E_LIMIT,
                         "max_bytes is %" PRIu64 ", but the topic's partitions, replicas and "
                         "reserve need %" PRIu64,
                         options->max_bytes, needed);
    }
    weir_lock(&budget->lock);
    const uint64_t total_bytes = budget->total_bytes;
    const uint64_t available = promisable(ledger_limit(budget));
    needed = weir_min(needed, UINT64_MAX / 2);
    for (const struct weir_share *share = budget->shares; share != NULL; share = share->next) {
        needed += share == replaced ? 0 : least_bytes(&share->options);
    }
    weir_unlock(&budget->lock);
    if (needed > available) {
        return weir_fail(error, WEIR_E_LIMIT,
                         "the topics' partitions and reserves would need %" PRIu64
                         " bytes, and a budget of %" PRIu64 " has %" PRIu64 " for them",
                         needed, total_bytes, available);
    }
    return WEIR_OK;
}

static uint64_t directory_bytes(const struct weir_topic_options *options)
{
    return ((uint64_t)options->partitions + 1) * WEIR_BLOCK * options->replicas;
}

void weir_budget_set(struct weir_budget *budget, struct weir_share *share,
                     const struct weir_topic_options *options)
{
    weir_lock(&budget->lock);
    if (share->options.replicas == 0) {
        share->next = budget->shares;
        budget->shares = share;
    }
    weir_account_refund(&share->shelf.account, directory_bytes(&share->options));
    share->options = *options;
    (void)weir_account_pay(&share->shelf.account, directory_bytes(options), true);
    share->outstanding -= atomic_exchange(&share->pool, 0);
    plan(budget);
    weir_unlock(&budget->lock);
}

void weir_budget_remove(struct weir_budget *budget, struct weir_share *share)
{
    weir_lock(&budget->lock);
    struct weir_share **link = &budget->shares;
    while (*link != share) {
        link = &(*link)->next;
    }
    *link = share->next;
    weir_account_refund(&share->shelf.account, directory_bytes(&share->options));
    weir_account_set_limits(&share->shelf.account, 0, 0);
    share->pool_target = 0;
    share->pool = 0;
    share->options.max_bytes = 1;
    budget->overhead_bytes += share->ring_bytes;
    plan(budget);
    weir_unlock(&budget->lock);
}

struct weir_topic_options weir_budget_options(struct weir_budget *budget,
                                              const struct weir_share *share)
{
    weir_lock(&budget->lock);
    const struct weir_topic_options options = share->options;
    weir_unlock(&budget->lock);
    return options;
}

static bool is_member(const struct weir_budget *budget, const struct weir_share *share)
{
    const struct weir_share *member = budget->shares;
    while (member != NULL && member != share) {
        member = member->next;
    }
    return member != NULL;
}

static void count_overhead(struct weir_budget *budget, struct weir_share *share, int64_t bytes)
{
    if (!is_member(budget, share)) {
        budget->overhead_bytes += (uint64_t)bytes;
        if (bytes < 0) {
            weir_work_announce_room(budget->site->work);
        }
        return;
    }
    share->ring_bytes += (uint64_t)bytes;
    if (share->ring_bytes == 0) {
        share->outstanding -= atomic_exchange(&share->pool, 0);
    }
    plan(budget);
}

void weir_budget_charge(struct weir_budget *budget, struct weir_share *share, int64_t bytes)
{
    weir_lock(&budget->lock);
    if (bytes > 0) {
        (void)weir_site_pay(budget->site, (uint64_t)bytes, true);
    } else {
        weir_site_refund(budget->site, (uint64_t)-bytes);
    }
    count_overhead(budget, share, bytes);
    weir_unlock(&budget->lock);
}

/* What a topic, or with NULL the store, could still promise. */
struct room {
    uint64_t own;      /* under its limit */
    uint64_t reserved; /* of its floor */
    uint64_t shared;
    uint64_t shared_headroom;
};

static struct room measure_room(const struct weir_budget *budget, const struct weir_share *asker)
{
    struct room room = {.own = UINT64_MAX / 2};
    uint64_t promised = budget->overhead_bytes;
    uint64_t used = budget->overhead_bytes;
    for (const struct weir_share *share = budget->shares; share != NULL; share = share->next) {
        const uint64_t storing = share->storing;
        const uint64_t usage = weir_share_usage(share);
        /* What is being stored counts twice for a moment, and that must not eat into a reserve. */
        const uint64_t twice = weir_max(storing, share->storing) * share->options.replicas;
        used += weir_less(usage, twice) + share->ring_bytes;
        promised += weir_max(usage + share->ring_bytes, share->floor_bytes);
        room.shared_headroom += share->headroom_bytes;
        if (share == asker) {
            room.own = weir_less(promisable(own_limit(&share->options)), usage);
            room.reserved = weir_less(share->floor_bytes, usage + share->ring_bytes);
        }
    }
    const uint64_t limit = promisable(ledger_limit(budget));
    room.reserved = weir_min(room.reserved, weir_less(limit, used));
    room.shared = weir_less(limit, promised);
    room.shared_headroom = weir_min(room.shared_headroom, budget->total_bytes / 8);
    return room;
}

static void recall_pools(const struct weir_budget *budget, const struct weir_share *asker)
{
    for (struct weir_share *share = budget->shares; share != NULL; share = share->next) {
        if (share != asker) {
            share->outstanding -= atomic_exchange(&share->pool, 0);
        }
    }
}

/*
 * Retires segments until `wanted` bytes fit with room to spare for the next segments' files, or
 * nothing more may go. Only for the `needed` ones does it go as far as active segments.
 */
static uint64_t free_room(struct weir_budget *budget, struct weir_share *asker, uint64_t needed,
                          uint64_t wanted, bool counts_limit)
{
    for (bool has_recalled = false;;) {
        struct room room = measure_room(budget, asker);
        room.own = counts_limit ? room.own : UINT64_MAX / 2;
        const uint64_t available = weir_min(room.own, room.reserved + room.shared);
        const bool lacks_own = counts_limit && wanted + asker->headroom_bytes > room.own;
        const bool lacks_shared =
            wanted > room.reserved && wanted - room.reserved + room.shared_headroom > room.shared;
        const struct weir_shortage own = {asker, true, room.own < needed, false};
        const struct weir_shortage shared = {asker, false, room.reserved + room.shared < needed,
                                             false};
        if ((lacks_own && weir_retention_free(budget, &own)) ||
            (lacks_shared && weir_retention_free(budget, &shared))) {
            continue;
        }
        if (!shared.is_dire || has_recalled) {
            return available;
        }
        recall_pools(budget, asker);
        has_recalled = true;
    }
}

/* Returns whether the pool would hold `needed` if nobody took from it. */
static bool top_up(struct weir_budget *budget, struct weir_share *share, uint32_t needed)
{
    const uint64_t replicas = share->options.replicas;
    const uint64_t pool = share->pool;
    const uint64_t wanted = weir_less(weir_max(share->pool_target, needed), pool);
    const uint64_t available =
        free_room(budget, share, weir_less(needed, pool) * replicas, wanted * replicas, true);
    const uint64_t granted = weir_min(wanted, available / replicas);
    share->outstanding += granted;
    share->pool += (uint32_t)granted;
    share->is_starved = granted < wanted;
    return pool + granted >= needed;
}

uint32_t weir_budget_refill(struct weir_budget *budget, struct weir_share *share, uint32_t needed)
{
    uint32_t taken = 0;
    weir_lock(&budget->lock);
    /* Others take from the pool meanwhile, and being outrun is no reason to be refused. */
    for (bool goes_on = is_member(budget, share); goes_on && taken == 0;) {
        goes_on = top_up(budget, share, needed) && needed > 0;
        taken = needed > 0 ? weir_share_take(share, needed) : 0;
    }
    weir_unlock(&budget->lock);
    return taken;
}

int weir_budget_claim(struct weir_budget *budget, struct weir_share *share, uint64_t bytes,
                      bool keeps)
{
    weir_lock(&budget->lock);
    int code = free_room(budget, share, bytes, bytes, false) < bytes ? WEIR_E_FULL : WEIR_OK;
    if (code == WEIR_OK) {
        /* Counted first, since a ring may take its place within its topic's reserve. */
        count_overhead(budget, share, (int64_t)bytes);
        while (code == WEIR_OK && !weir_site_pay(budget->site, bytes, false)) {
            code = weir_retention_clear_ledger(budget, share, false);
        }
        if (code == WEIR_OK && !keeps) {
            weir_site_refund(budget->site, bytes);
        }
        if (code < 0 || !keeps) {
            count_overhead(budget, share, -(int64_t)bytes);
        }
    }
    weir_unlock(&budget->lock);
    return code;
}
