#include "quota/quota.h"

#include "log/retire.h"
#include "log/spare.h"

bool weir_quota_init(struct weir_quota *quota)
{
    const uint32_t partitions = quota->topic_files.partitions;
    quota->logs = weir_sys_allocate(partitions * sizeof *quota->logs);
    for (uint32_t partition = 0; quota->logs != NULL && partition < partitions; partition++) {
        weir_log_init(&quota->logs[partition], &quota->topic_files, partition);
    }
    return quota->logs != NULL;
}

void weir_quota_destroy(struct weir_quota *quota)
{
    weir_assert(quota->topic_files.spares == NULL);
    for (uint32_t partition = 0; partition < quota->topic_files.partitions; partition++) {
        weir_log_destroy(&quota->logs[partition]);
    }
    weir_sys_free(quota->logs);
}

void weir_quota_restore_losses(struct weir_quota *quota, uint64_t evicted, uint64_t expired)
{
    atomic_store(&quota->evicted, evicted);
    atomic_store(&quota->expired, expired);
}

uint64_t weir_quota_fixed(const struct weir_topic_options *options)
{
    /* The topic's own directory is the half. */
    return (2 * (uint64_t)options->partitions + 1) * WEIR_LOG_OVERHEAD / 2 * options->replicas;
}

uint32_t weir_quota_surcharge(const struct weir_quota *quota)
{
    const uint32_t most_messages = atomic_load(&quota->topic_files.segment_messages);
    return most_messages == UINT32_MAX ? 0
                                       : (WEIR_BLOCK + 2 * WEIR_FILE_OVERHEAD) / most_messages + 1;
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
        weir_account_add(&quota->topic_files.account,
                         (struct weir_amounts){.credit = (uint64_t)pooled - credit});
    }
}

bool weir_quota_recall(struct weir_quota *quota)
{
    const uint64_t pool = atomic_exchange(&quota->pool, 0);
    weir_account_add_locked(&quota->topic_files.account,
                            &(struct weir_amounts){.credit = 0 - pool});
    return pool > 0;
}

void weir_quota_limit_tombstone_credit(struct weir_quota *quota)
{
    const uint64_t beyond = weir_less(quota->tombstone_credit, quota->tombstone_target);
    weir_account_add_locked(&quota->topic_files.account,
                            &(struct weir_amounts){.credit = 0 - beyond});
    quota->tombstone_credit -= (uint32_t)beyond;
}

void weir_quota_note_commit(struct weir_quota *quota)
{
    /* Most commits find it clear, and a store would take the cache line from the producers. */
    if (atomic_load(&quota->is_full)) {
        atomic_store(&quota->is_full, false);
    }
}

void weir_quota_count_evicted(struct weir_quota *quota, uint64_t messages)
{
    atomic_fetch_add(&quota->evicted, messages);
}
