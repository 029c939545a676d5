#include "quota/share.h"

#include "log/retire.h"
#include "log/spare.h"

bool weir_share_init(struct weir_share *share, struct weir_site *site, const char *topic,
                     uint64_t topic_id, uint32_t partitions)
{
    share->logs = weir_sys_allocate(partitions * sizeof *share->logs);
    if (share->logs == NULL) {
        return false;
    }
    weir_shelf_init(&share->shelf, site, topic, topic_id, partitions);
    for (uint32_t partition = 0; partition < partitions; partition++) {
        weir_log_init(&share->logs[partition], &share->shelf, partition);
    }
    return true;
}

void weir_share_destroy(struct weir_share *share)
{
    for (uint32_t partition = 0; partition < share->shelf.partitions; partition++) {
        weir_log_destroy(&share->logs[partition]);
    }
    while (weir_spare_drop(&share->shelf, false)) {
    }
    weir_sys_free(share->logs);
}

uint64_t weir_budget_fixed(const struct weir_topic_options *options)
{
    /* A directory for the topic, and for each partition a directory and a last, partial block. */
    return (2 * (uint64_t)options->partitions + 1) * (WEIR_BLOCK + 2 * WEIR_FILE_OVERHEAD) *
           options->replicas;
}

uint64_t weir_share_usage(const struct weir_share *share)
{
    return (share->shelf.content + share->outstanding) * share->options.replicas +
           weir_budget_fixed(&share->options);
}

struct weir_tariff weir_share_tariff(const struct weir_share *share)
{
    const uint32_t waste = WEIR_BLOCK + 2 * WEIR_FILE_OVERHEAD;
    struct weir_tariff tariff = {.surcharge = waste / share->shelf.segment_messages};
    while (tariff.shift < 6 && share->shelf.segment_bytes >> (tariff.shift + 1) >= 2 * WEIR_BLOCK) {
        tariff.shift++;
    }
    return tariff;
}

void weir_share_give(struct weir_share *share, uint32_t credit)
{
    uint32_t pool = share->pool;
    uint32_t pooled = 0;
    do {
        /* The other half of the word is for a refill that is under way. */
        pooled = (uint32_t)weir_min(credit, weir_less(INT32_MAX, pool));
    } while (!atomic_compare_exchange_weak(&share->pool, &pool, pool + pooled));
    if (pooled < credit) {
        share->outstanding -= credit - pooled;
    }
    weir_share_relieve(share);
}

void weir_share_grant(struct weir_share *share, uint64_t credit)
{
    share->outstanding += credit;
}

void weir_share_cancel(struct weir_share *share, uint64_t credit)
{
    share->outstanding -= credit;
}

void weir_share_note_commit(struct weir_share *share)
{
    /* Most commits find it clear, and a store would take the line from the producers. */
    if (share->is_starved) {
        share->is_starved = false;
    }
}

void weir_share_restore_losses(struct weir_share *share, uint64_t evicted, uint64_t expired)
{
    share->evicted = evicted;
    share->expired = expired;
}
