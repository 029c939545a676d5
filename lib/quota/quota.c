#include "quota/quota.h"

#include "log/retire.h"
#include "log/spare.h"

bool weir_quota_init(struct weir_quota *quota, struct weir_storage *storage, const char *topic,
                     uint64_t topic_id, uint32_t partitions)
{
    quota->logs = weir_sys_allocate(partitions * sizeof *quota->logs);
    if (quota->logs == NULL) {
        return false;
    }
    weir_topic_files_init(&quota->topic_files, storage, topic, topic_id, partitions);
    for (uint32_t partition = 0; partition < partitions; partition++) {
        weir_log_init(&quota->logs[partition], &quota->topic_files, partition);
    }
    return true;
}

void weir_quota_destroy(struct weir_quota *quota)
{
    for (uint32_t partition = 0; partition < quota->topic_files.partitions; partition++) {
        weir_log_destroy(&quota->logs[partition]);
    }
    while (weir_spare_drop(&quota->topic_files, false)) {
    }
    weir_sys_free(quota->logs);
}

uint64_t weir_budget_fixed(const struct weir_topic_options *options)
{
    /* A directory for the topic, and for each partition a directory and a last, partial block. */
    return (2 * (uint64_t)options->partitions + 1) * (WEIR_BLOCK + 2 * WEIR_FILE_OVERHEAD) *
           options->replicas;
}

uint64_t weir_quota_usage(const struct weir_quota *quota)
{
    weir_assert(weir_holds_rank(WEIR_RANK_BUDGET));
    return (atomic_load(&quota->topic_files.content) + atomic_load(&quota->outstanding)) *
               quota->options.replicas +
           weir_budget_fixed(&quota->options);
}

struct weir_cost_model weir_quota_cost_model(const struct weir_quota *quota)
{
    const uint32_t waste = WEIR_BLOCK + 2 * WEIR_FILE_OVERHEAD;
    struct weir_cost_model cost_model = {
        .surcharge = waste / atomic_load(&quota->topic_files.segment_messages)};
    while (cost_model.shift < 6 && atomic_load(&quota->topic_files.segment_bytes) >>
                                       (cost_model.shift + 1) >= 2 * WEIR_BLOCK) {
        cost_model.shift++;
    }
    return cost_model;
}

void weir_quota_give(struct weir_quota *quota, uint32_t credit)
{
    uint32_t pool = atomic_load(&quota->pool);
    uint32_t pooled = 0;
    do {
        /* The upper half of the range is left for a refill that is under way. */
        pooled = (uint32_t)weir_min(credit, weir_less(INT32_MAX, pool));
    } while (!atomic_compare_exchange_weak(&quota->pool, &pool, pool + pooled));
    if (pooled < credit) {
        atomic_fetch_sub(&quota->outstanding, credit - pooled);
    }
    weir_quota_wake_waiters(quota);
}

void weir_quota_grant(struct weir_quota *quota, uint64_t credit)
{
    atomic_fetch_add(&quota->outstanding, credit);
}

void weir_quota_cancel(struct weir_quota *quota, uint64_t credit)
{
    atomic_fetch_sub(&quota->outstanding, credit);
}

void weir_quota_note_commit(struct weir_quota *quota)
{
    /* Most commits find it clear, and a store would take the cache line from the producers. */
    if (atomic_load(&quota->is_starved)) {
        atomic_store(&quota->is_starved, false);
    }
}

void weir_quota_restore_losses(struct weir_quota *quota, uint64_t evicted, uint64_t expired)
{
    atomic_store(&quota->evicted, evicted);
    atomic_store(&quota->expired, expired);
}
