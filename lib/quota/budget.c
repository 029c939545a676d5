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

static uint64_t disk_limit(const struct weir_budget *budget)
{
    return weir_less(budget->total_bytes, budget->total_bytes / 512 + UNCOUNTED_BYTES);
}

static uint64_t own_limit(const struct weir_topic_options *options)
{
    return options->max_bytes == 0 ? UINT64_MAX / 2 : options->max_bytes;
}

void weir_budget_init(struct weir_budget *budget, struct weir_storage *storage)
{
    weir_mutex_init(&budget->lock, WEIR_RANK_BUDGET);
    budget->storage = storage;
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

static void plan_quota(const struct weir_budget *budget, struct weir_quota *quota, uint32_t topics,
                       uint64_t reserved_bytes)
{
    const struct weir_topic_options *options = &quota->options;
    struct weir_topic_files *topic_files = &quota->topic_files;
    const uint64_t reach = weir_min(
        own_limit(options), weir_less(disk_limit(budget), reserved_bytes - options->reserve_bytes));
    const uint64_t fair =
        weir_min(reach, weir_max(budget->total_bytes / topics, options->reserve_bytes));
    const struct weir_segment_plan segments = {
        .segment_bytes = segment_limit(options, fair),
        .segment_messages = (uint32_t)weir_min(options->segment_messages - 1, UINT32_MAX - 1) + 1,
        .max_age_ns = options->max_age_ns,
        .is_resident = reach <= budget->storage->cache.pools[WEIR_HANDLE_MAP].most_bytes};
    weir_topic_files_follow_plan(topic_files, &segments);
    quota->guaranteed_bytes = weir_max(
        options->reserve_bytes, weir_min(own_limit(options), budget->total_bytes / 64 / topics));
    quota->headroom_bytes = weir_min((uint64_t)atomic_load(&topic_files->segment_bytes) *
                                         options->partitions * options->replicas,
                                     fair / 8);
    atomic_store(&quota->pool_target,
                 (uint32_t)weir_min(weir_min(2 * quota->ring_bytes, MOST_POOL_BYTES),
                                    fair / 16 / options->replicas));
    atomic_store(&quota->chunk, (uint32_t)weir_min(fair / 1024 / options->replicas, 32 * WEIR_KIB));
    const uint64_t content = weir_less(promisable(reach), weir_budget_fixed(options));
    atomic_store(&quota->largest, (uint32_t)weir_min(content / options->replicas, UINT32_MAX));
    atomic_store(&quota->is_starved, false);
    weir_account_set_limits(&topic_files->account, own_limit(options),
                            weir_less(options->reserve_bytes, quota->ring_bytes));
}

static void plan(const struct weir_budget *budget)
{
    uint32_t topics = 0;
    uint64_t reserved_bytes = 0;
    for (const struct weir_quota *quota = budget->quotas; quota != NULL; quota = quota->next) {
        topics++;
        reserved_bytes += quota->options.reserve_bytes;
    }
    for (struct weir_quota *quota = budget->quotas; quota != NULL; quota = quota->next) {
        plan_quota(budget, quota, topics, reserved_bytes);
    }
    weir_work_announce_room(budget->storage->work);
}

void weir_budget_set_total(struct weir_budget *budget, uint64_t total_bytes)
{
    weir_lock(&budget->lock);
    budget->total_bytes = total_bytes;
    weir_storage_set_budget(budget->storage, disk_limit(budget));
    plan(budget);
    weir_unlock(&budget->lock);
}

static uint64_t least_bytes(const struct weir_topic_options *options)
{
    return weir_max(options->reserve_bytes,
                    weir_budget_fixed(options) + LEAST_CONTENT_BYTES * options->replicas);
}

int weir_budget_check(struct weir_budget *budget, const struct weir_topic_options *options,
                      const struct weir_quota *replaced, struct weir_error *error)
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
    const uint64_t available = promisable(disk_limit(budget));
    needed = weir_min(needed, UINT64_MAX / 2);
    for (const struct weir_quota *quota = budget->quotas; quota != NULL; quota = quota->next) {
        needed += quota == replaced ? 0 : least_bytes(&quota->options);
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

void weir_budget_set(struct weir_budget *budget, struct weir_quota *quota,
                     const struct weir_topic_options *options)
{
    weir_lock(&budget->lock);
    if (quota->options.replicas == 0) {
        quota->next = budget->quotas;
        budget->quotas = quota;
    }
    weir_account_refund(&quota->topic_files.account, directory_bytes(&quota->options));
    quota->options = *options;
    (void)weir_account_pay(&quota->topic_files.account, directory_bytes(options), true);
    atomic_fetch_sub(&quota->outstanding, atomic_exchange(&quota->pool, 0));
    plan(budget);
    weir_unlock(&budget->lock);
}

void weir_budget_remove(struct weir_budget *budget, struct weir_quota *quota)
{
    weir_lock(&budget->lock);
    struct weir_quota **link = &budget->quotas;
    while (*link != quota) {
        link = &(*link)->next;
    }
    *link = quota->next;
    weir_account_refund(&quota->topic_files.account, directory_bytes(&quota->options));
    weir_account_set_limits(&quota->topic_files.account, 0, 0);
    atomic_store(&quota->pool_target, 0);
    atomic_store(&quota->pool, 0);
    quota->options.max_bytes = 1;
    budget->overhead_bytes += quota->ring_bytes;
    plan(budget);
    weir_unlock(&budget->lock);
}

struct weir_topic_options weir_budget_options(struct weir_budget *budget,
                                              const struct weir_quota *quota)
{
    weir_lock(&budget->lock);
    const struct weir_topic_options options = quota->options;
    weir_unlock(&budget->lock);
    return options;
}

static bool has_quota(const struct weir_budget *budget, const struct weir_quota *quota)
{
    const struct weir_quota *member = budget->quotas;
    while (member != NULL && member != quota) {
        member = member->next;
    }
    return member != NULL;
}

static void count_overhead(struct weir_budget *budget, struct weir_quota *quota, int64_t bytes)
{
    if (!has_quota(budget, quota)) {
        budget->overhead_bytes += (uint64_t)bytes;
        if (bytes < 0) {
            weir_work_announce_room(budget->storage->work);
        }
        return;
    }
    quota->ring_bytes += (uint64_t)bytes;
    if (quota->ring_bytes == 0) {
        atomic_fetch_sub(&quota->outstanding, atomic_exchange(&quota->pool, 0));
    }
    plan(budget);
}

void weir_budget_charge(struct weir_budget *budget, struct weir_quota *quota, int64_t bytes)
{
    weir_lock(&budget->lock);
    if (bytes > 0) {
        (void)weir_storage_pay(budget->storage, (uint64_t)bytes, true);
    } else {
        weir_storage_refund(budget->storage, (uint64_t)-bytes);
    }
    count_overhead(budget, quota, bytes);
    weir_unlock(&budget->lock);
}

/* What a topic, or with NULL the store, could still promise. */
struct room {
    uint64_t own;      /* under its limit */
    uint64_t reserved; /* of its guaranteed bytes */
    uint64_t shared;
    uint64_t shared_headroom;
};

static struct room measure_room(const struct weir_budget *budget,
                                const struct weir_quota *requester)
{
    struct room room = {.own = UINT64_MAX / 2};
    uint64_t promised = budget->overhead_bytes;
    uint64_t used = budget->overhead_bytes;
    for (const struct weir_quota *quota = budget->quotas; quota != NULL; quota = quota->next) {
        const uint64_t storing = atomic_load(&quota->storing);
        const uint64_t usage = weir_quota_usage(quota);
        /* What is being stored counts twice for a moment, and that must not eat into a reserve. */
        const uint64_t twice =
            weir_max(storing, atomic_load(&quota->storing)) * quota->options.replicas;
        used += weir_less(usage, twice) + quota->ring_bytes;
        promised += weir_max(usage + quota->ring_bytes, quota->guaranteed_bytes);
        room.shared_headroom += quota->headroom_bytes;
        if (quota == requester) {
            room.own = weir_less(promisable(own_limit(&quota->options)), usage);
            room.reserved = weir_less(quota->guaranteed_bytes, usage + quota->ring_bytes);
        }
    }
    const uint64_t limit = promisable(disk_limit(budget));
    room.reserved = weir_min(room.reserved, weir_less(limit, used));
    room.shared = weir_less(limit, promised);
    room.shared_headroom = weir_min(room.shared_headroom, budget->total_bytes / 8);
    return room;
}

static void recall_pools(const struct weir_budget *budget, const struct weir_quota *requester)
{
    for (struct weir_quota *quota = budget->quotas; quota != NULL; quota = quota->next) {
        if (quota != requester) {
            atomic_fetch_sub(&quota->outstanding, atomic_exchange(&quota->pool, 0));
        }
    }
}

/*
 * Retires segments until `wanted` bytes fit with room to spare for the next segments' files, or
 * nothing more may go. Only for the `needed` ones does it go as far as active segments.
 */
static uint64_t free_room(struct weir_budget *budget, struct weir_quota *requester, uint64_t needed,
                          uint64_t wanted, bool counts_limit)
{
    for (bool has_recalled = false;;) {
        struct room room = measure_room(budget, requester);
        room.own = counts_limit ? room.own : UINT64_MAX / 2;
        const uint64_t available = weir_min(room.own, room.reserved + room.shared);
        const bool lacks_own = counts_limit && wanted + requester->headroom_bytes > room.own;
        const bool lacks_shared =
            wanted > room.reserved && wanted - room.reserved + room.shared_headroom > room.shared;
        const struct weir_shortage own = {requester, true, room.own < needed, false};
        const struct weir_shortage shared = {requester, false, room.reserved + room.shared < needed,
                                             false};
        if ((lacks_own && weir_retention_free(budget, &own)) ||
            (lacks_shared && weir_retention_free(budget, &shared))) {
            continue;
        }
        if (!shared.may_take_active || has_recalled) {
            return available;
        }
        recall_pools(budget, requester);
        has_recalled = true;
    }
}

/* Returns whether the pool would hold `needed` if nobody took from it. */
static bool top_up(struct weir_budget *budget, struct weir_quota *quota, uint32_t needed)
{
    const uint64_t replicas = quota->options.replicas;
    const uint64_t pool = atomic_load(&quota->pool);
    const uint64_t wanted = weir_less(weir_max(atomic_load(&quota->pool_target), needed), pool);
    const uint64_t available =
        free_room(budget, quota, weir_less(needed, pool) * replicas, wanted * replicas, true);
    const uint64_t granted = weir_min(wanted, available / replicas);
    atomic_fetch_add(&quota->outstanding, granted);
    atomic_fetch_add(&quota->pool, (uint32_t)granted);
    atomic_store(&quota->is_starved, granted < wanted);
    return pool + granted >= needed;
}

uint32_t weir_budget_refill(struct weir_budget *budget, struct weir_quota *quota, uint32_t needed)
{
    uint32_t taken = 0;
    weir_lock(&budget->lock);
    /* Others take from the pool meanwhile, and being outrun is no reason to be refused. */
    for (bool tries_again = has_quota(budget, quota); tries_again && taken == 0;) {
        tries_again = top_up(budget, quota, needed) && needed > 0;
        taken = needed > 0 ? weir_quota_take(quota, needed) : 0;
    }
    weir_unlock(&budget->lock);
    return taken;
}

int weir_budget_claim(struct weir_budget *budget, struct weir_quota *quota, uint64_t bytes,
                      bool keeps)
{
    weir_lock(&budget->lock);
    int code = free_room(budget, quota, bytes, bytes, false) < bytes ? WEIR_E_FULL : WEIR_OK;
    if (code == WEIR_OK) {
        /* Counted first, since a ring may take its place within its topic's reserve. */
        count_overhead(budget, quota, (int64_t)bytes);
        while (code == WEIR_OK && !weir_storage_pay(budget->storage, bytes, false)) {
            code = weir_retention_free_disk(budget, quota, false);
        }
        if (code == WEIR_OK && !keeps) {
            weir_storage_refund(budget->storage, bytes);
        }
        if (code < 0 || !keeps) {
            count_overhead(budget, quota, -(int64_t)bytes);
        }
    }
    weir_unlock(&budget->lock);
    return code;
}
