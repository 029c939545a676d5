#include "quota/budget.h"

#include <inttypes.h>

#include "quota/demand.h"
#include "quota/rewrite_room.h"
#include "ring/ring.h"

/* For directories that have grown, and the filesystem's own blocks. */
#define UNCOUNTED_BYTES (32 * WEIR_KIB)
#define DEFAULT_RING_BYTES (2 * WEIR_MIB)
#define MOST_PASSING_BYTES (16 * WEIR_MIB)
#define MOST_POOL_BYTES (64 * WEIR_MIB)
#define MOST_TOMBSTONE_BYTES (256 * WEIR_KIB)
#define LEAST_CONTENT_BYTES (8 * WEIR_KIB)

static uint64_t limit_of(uint64_t total_bytes)
{
    return weir_less(total_bytes, total_bytes / 512 + UNCOUNTED_BYTES);
}

/* The part of the headroom that even a store's only topic leaves, for more groups and brokers. */
static uint64_t least_headroom(const struct weir_budget *budget)
{
    return 32 * WEIR_KIB + atomic_load(&budget->total_bytes) / 256;
}

static uint64_t own_limit(const struct weir_topic_options *options)
{
    return options->max_bytes == 0 ? UINT64_MAX / 2 : options->max_bytes;
}

void weir_budget_init(struct weir_budget *budget, struct weir_storage *storage)
{
    budget->storage = storage;
    budget->accounts = &storage->accounts;
    weir_account_init(&budget->store, budget->accounts);
}

uint64_t weir_budget_default_ring(const struct weir_budget *budget)
{
    return weir_min(DEFAULT_RING_BYTES, atomic_load(&budget->total_bytes) / 8);
}

/*
 * Rolls are dear, so small partitions get fewer segments. But no eviction should take more than an
 * eighth of a topic, nor should the active segments, half empty on average, leave more unused.
 * They should also fit in `mapped_bytes` together, or each append and read would map one anew.
 */
static uint32_t segment_limit(const struct weir_topic_options *options, uint64_t fair_bytes,
                              uint64_t mapped_bytes)
{
    const uint64_t whole = fair_bytes / options->replicas;
    const uint64_t part = whole / options->partitions;
    const uint64_t least = weir_min(weir_min(part / 4, whole / 8), 256 * WEIR_KIB);
    const uint64_t mappable = weir_max(mapped_bytes / 3 * 2 / options->partitions, 64 * WEIR_KIB);
    const uint64_t most =
        weir_max(part / 16, weir_min(weir_max(weir_min(part / 8, WEIR_MIB), least), mappable));
    return (uint32_t)weir_max(weir_min(most, options->segment_bytes) / WEIR_BLOCK * WEIR_BLOCK,
                              WEIR_BLOCK);
}

/* What a topic keeps from the others even when it is empty. */
static uint64_t kept_bytes(const struct weir_topic_options *options)
{
    return weir_max(options->reserve_bytes, weir_quota_fixed(options));
}

static uint32_t largest_within(const struct weir_quota *quota, uint64_t shared_bytes)
{
    const struct weir_topic_options *options = &quota->options;
    const uint64_t bytes =
        weir_less(weir_min(weir_less(own_limit(options), weir_quota_fixed(options)), shared_bytes),
                  quota->rewrite_target + (uint64_t)quota->tombstone_target * options->replicas);
    /* Idle producers keep a little credit, which nobody can take back. */
    return (uint32_t)weir_min((bytes - bytes / 64) / options->replicas, UINT32_MAX);
}

/* `reach` is what the other topics and the store could leave it. */
static void plan_quota(const struct weir_budget *budget, struct weir_quota *quota, uint32_t topics,
                       uint64_t reach)
{
    const struct weir_topic_options *options = &quota->options;
    const uint64_t most = weir_min(own_limit(options), reach);
    const uint64_t fair = weir_min(
        most, weir_max(atomic_load(&budget->total_bytes) / topics, options->reserve_bytes));
    const uint64_t mapped_bytes = budget->storage->cache.pools[WEIR_HANDLE_MAP].most_bytes;
    const struct weir_segment_plan segments = {
        .segment_bytes = segment_limit(options, fair, mapped_bytes),
        .segment_messages = (uint32_t)weir_min(options->segment_messages - 1, UINT32_MAX - 1) + 1,
        .max_age_ns = options->max_age_ns,
        .priority = options->priority,
        .form = (options->compression != WEIR_COMPRESSION_NONE ? WEIR_FORM_DEFLATED : 0) |
                (options->keep_per_key > 0 ? WEIR_FORM_KEYED : 0),
        .is_resident = most <= mapped_bytes};
    weir_topic_files_follow_plan(&quota->topic_files, &segments);
    weir_rewrite_room_plan(quota, most);
    quota->tombstone_target =
        options->keep_per_key == 0
            ? 0
            : (uint32_t)weir_min(fair / 64 / options->replicas, MOST_TOMBSTONE_BYTES);
    quota->ahead_bytes = weir_min(
        (uint64_t)segments.segment_bytes * options->partitions * options->replicas, fair / 8);
    quota->shared_reach = weir_less(reach, weir_quota_fixed(options) + least_headroom(budget));
    /* Enough for full rings, since a message costs about twice its size until it is stored. */
    quota->pool_target =
        (uint32_t)weir_min(weir_min(3 * quota->topic_files.account.amounts.rings, MOST_POOL_BYTES),
                           fair / 16 / options->replicas);
    atomic_store(&quota->chunk,
                 (uint32_t)weir_min(fair / 1024 / options->replicas, 128 * WEIR_KIB));
    atomic_store(&quota->largest, largest_within(quota, quota->shared_reach));
    weir_quota_limit_tombstone_credit(quota);
    if (quota->pool_target == 0) {
        (void)weir_quota_recall(quota);
    }
}

void weir_budget_plan(struct weir_budget *budget)
{
    const uint64_t total_bytes = atomic_load(&budget->total_bytes);
    uint64_t kept = budget->store.reserve_bytes;
    uint64_t ahead_bytes = 0;
    uint32_t topics = 0;
    weir_accounts_set_limit(budget->accounts,
                            limit_of(weir_max(total_bytes, budget->former_bytes)));
    for (const struct weir_quota *quota = budget->quotas; quota != NULL; quota = quota->next) {
        topics++;
        kept += kept_bytes(&quota->options);
    }
    for (struct weir_quota *quota = budget->quotas; quota != NULL; quota = quota->next) {
        plan_quota(budget, quota, topics,
                   weir_less(limit_of(total_bytes), kept - kept_bytes(&quota->options)));
        ahead_bytes += quota->ahead_bytes;
    }
    budget->ahead_bytes = weir_min(ahead_bytes, total_bytes / 8);
    budget->passing_bytes = topics > 1 ? weir_min(total_bytes / 64, MOST_PASSING_BYTES) : 0;
    budget->headroom_bytes = least_headroom(budget) + 2 * budget->passing_bytes +
                             (topics > 1 ? weir_ring_size(weir_budget_default_ring(budget)) : 0);
}

static void plan_and_unlock(struct weir_budget *budget)
{
    weir_budget_plan(budget);
    weir_unlock(&budget->accounts->lock);
    weir_work_announce_progress(budget->storage->work);
}

void weir_budget_set_total(struct weir_budget *budget, uint64_t total_bytes, uint64_t former_bytes)
{
    weir_lock(&budget->accounts->lock);
    atomic_store(&budget->total_bytes, total_bytes);
    budget->former_bytes = former_bytes;
    plan_and_unlock(budget);
}

void weir_budget_end_former(struct weir_budget *budget)
{
    weir_budget_set_total(budget, atomic_load(&budget->total_bytes), 0);
}

void weir_budget_set_aside(struct weir_budget *budget, uint64_t bytes)
{
    weir_lock(&budget->accounts->lock);
    const uint64_t before = budget->store.reserve_bytes;
    if (bytes == before) {
        weir_unlock(&budget->accounts->lock);
        return;
    }
    /* Held, so that it is counted as used, and reserved, so that no other file takes its disk. */
    weir_account_add_locked(&budget->store, &(struct weir_amounts){.fixed = bytes - before});
    weir_account_set_limits(&budget->store, 0, bytes);
    plan_and_unlock(budget);
}

static uint64_t least_bytes(const struct weir_topic_options *options)
{
    return weir_max(options->reserve_bytes,
                    weir_quota_fixed(options) + LEAST_CONTENT_BYTES * options->replicas) +
           weir_rewrite_room_least(options);
}

static uint64_t least_bytes_of_all(struct weir_budget *budget, const struct weir_quota *left_out)
{
    uint64_t bytes = 0;
    weir_lock(&budget->accounts->lock);
    for (const struct weir_quota *quota = budget->quotas; quota != NULL; quota = quota->next) {
        bytes += quota == left_out ? 0 : least_bytes(&quota->options);
    }
    weir_unlock(&budget->accounts->lock);
    return bytes;
}

static int check_fit(uint64_t total_bytes, uint64_t topic_bytes, uint64_t other_bytes,
                     struct weir_error *error)
{
    if (topic_bytes + other_bytes <= limit_of(total_bytes)) {
        return WEIR_OK;
    }
    const uint64_t needed = topic_bytes + other_bytes + UNCOUNTED_BYTES;
    return weir_fail(error, WEIR_E_LIMIT,
                     "the topics' partitions and reserves would need %" PRIu64
                     " bytes, and with the store's other files a budget of %" PRIu64
                     ", not %" PRIu64,
                     topic_bytes, needed + needed / 511 + 1, total_bytes);
}

int weir_budget_check(struct weir_budget *budget, const struct weir_topic_options *options,
                      const struct weir_quota *replaced, uint64_t other_bytes,
                      struct weir_error *error)
{
    const uint64_t needed = least_bytes(options);
    if (needed > own_limit(options)) {
        return weir_fail(error, WEIR_E_LIMIT,
                         "max_bytes is %" PRIu64 ", but the topic's partitions, replicas and "
                         "reserve need %" PRIu64,
                         options->max_bytes, needed);
    }
    return check_fit(atomic_load(&budget->total_bytes),
                     needed + least_bytes_of_all(budget, replaced), other_bytes, error);
}

int weir_budget_check_range(uint64_t total_bytes, struct weir_error *error)
{
    return total_bytes >= WEIR_MIB && total_bytes <= UINT64_MAX / 2048
               ? WEIR_OK
               : weir_fail(error, WEIR_E_LIMIT,
                           "the budget is %" PRIu64 " bytes, not 1 MiB to 8 PiB", total_bytes);
}

int weir_budget_check_total(struct weir_budget *budget, uint64_t total_bytes, uint64_t other_bytes,
                            struct weir_error *error)
{
    return check_fit(total_bytes, least_bytes_of_all(budget, NULL), other_bytes, error);
}

static uint64_t directory_bytes(const struct weir_topic_options *options)
{
    return ((uint64_t)options->partitions + 1) * WEIR_BLOCK * options->replicas;
}

void weir_budget_set(struct weir_budget *budget, struct weir_quota *quota,
                     const struct weir_topic_options *options)
{
    struct weir_account *account = &quota->topic_files.account;
    weir_lock(&budget->accounts->lock);
    if (quota->options.replicas == 0) {
        quota->next = budget->quotas;
        budget->quotas = quota;
    }
    (void)weir_quota_recall(quota);
    weir_account_add_locked(
        account,
        &(struct weir_amounts){.files = directory_bytes(options) - directory_bytes(&quota->options),
                               .fixed = weir_quota_fixed(options) + quota->rewrite_bytes -
                                        account->amounts.fixed,
                               .copies = options->replicas - account->amounts.copies});
    quota->options = *options;
    quota->is_rewrite_room_lent = false;
    weir_demand_reset(quota);
    atomic_store(&quota->is_full, false);
    plan_and_unlock(budget);
}

void weir_budget_remove(struct weir_budget *budget, struct weir_quota *quota)
{
    weir_topic_files_close(&quota->topic_files);
    weir_lock(&budget->accounts->lock);
    struct weir_quota **link = &budget->quotas;
    while (*link != quota) {
        link = &(*link)->next;
    }
    *link = quota->next;
    quota->pool_target = 0;
    quota->tombstone_target = 0;
    weir_quota_limit_tombstone_credit(quota);
    (void)weir_quota_recall(quota);
    weir_account_close(&quota->topic_files.account);
    plan_and_unlock(budget);
}

struct weir_topic_options weir_budget_options(struct weir_budget *budget,
                                              const struct weir_quota *quota)
{
    weir_lock(&budget->accounts->lock);
    const struct weir_topic_options options = quota->options;
    weir_unlock(&budget->accounts->lock);
    return options;
}

void weir_budget_count_ring(struct weir_budget *budget, struct weir_quota *quota, uint64_t bytes)
{
    weir_lock(&budget->accounts->lock);
    weir_account_add_locked(&quota->topic_files.account,
                            &(struct weir_amounts){.rings = bytes, .other_files = bytes});
    plan_and_unlock(budget);
}

bool weir_budget_is_backlog(const struct weir_budget *budget, const struct weir_quota *quota)
{
    const struct weir_amounts *amounts = &quota->topic_files.account.amounts;
    return weir_less(amounts->live + amounts->credit,
                     (uint64_t)atomic_load(&quota->pool) + quota->tombstone_credit) *
               amounts->copies >=
           budget->passing_bytes;
}

uint32_t weir_budget_largest(struct weir_budget *budget, const struct weir_quota *quota,
                             uint64_t ring_bytes)
{
    weir_lock(&budget->accounts->lock);
    const uint32_t largest = largest_within(quota, weir_less(quota->shared_reach, ring_bytes));
    weir_unlock(&budget->accounts->lock);
    return largest;
}

struct weir_quota *weir_budget_next(struct weir_budget *budget, struct weir_quota *quota)
{
    weir_lock(&budget->accounts->lock);
    struct weir_quota *next = quota == NULL ? budget->quotas : quota->next;
    while (next != NULL && !weir_topic_files_hold(&next->topic_files)) {
        next = next->next;
    }
    weir_unlock(&budget->accounts->lock);
    if (quota != NULL) {
        weir_topic_files_let_go(&quota->topic_files);
    }
    return next;
}
