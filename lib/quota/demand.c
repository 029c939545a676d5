#include "quota/demand.h"

uint64_t weir_demand_base_state(const struct weir_quota *quota)
{
    const uint64_t changes = (uint64_t)atomic_load(&quota->demand.settings) +
                             atomic_load(&quota->topic_files.storage->epoch);
    return changes * UINT64_C(0x9e3779b97f4a7c15);
}

uint64_t weir_demand_state(const struct weir_quota *quota)
{
    uint64_t state = weir_demand_base_state(quota);
    for (uint32_t partition = 0; partition < quota->topic_files.partitions; partition++) {
        const struct weir_log *log = &quota->logs[partition];
        state += weir_demand_log_state(atomic_load(&log->end), atomic_load(&log->needed_from));
    }
    return state;
}

bool weir_demand_has_hope(const struct weir_quota *quota, uint32_t need)
{
    return !atomic_load(&quota->demand.is_failing) &&
           atomic_load(&quota->demand.exhausted_at[(need & WEIR_NEED_LOSS) != 0]) !=
               weir_demand_state(quota);
}

bool weir_demand_may_compress(const struct weir_quota *quota)
{
    return (atomic_load(&quota->topic_files.form) & WEIR_FORM_DEFLATED) != 0 &&
           !atomic_load(&quota->demand.is_failing) &&
           atomic_load(&quota->demand.formed_seals) != atomic_load(&quota->topic_files.seals);
}

void weir_demand_ask(struct weir_quota *quota, uint32_t need)
{
    if ((atomic_fetch_or(&quota->demand.need, need) & need) != need) {
        weir_topic_files_ask(&quota->topic_files, WEIR_CHORE_REWRITE);
    }
}

void weir_demand_reset(struct weir_quota *quota)
{
    atomic_fetch_add(&quota->demand.settings, 1);
    atomic_store(&quota->demand.formed_seals, atomic_load(&quota->topic_files.seals) - 1);
}

void weir_demand_answer(struct weir_quota *quota, bool has_gained)
{
    if (has_gained) {
        atomic_fetch_add(&quota->demand.gains, 1);
        weir_quota_note_commit(quota);
        (void)weir_topic_files_set_may_retire(&quota->topic_files, true);
        /* It may be above a limit that was lowered. */
        weir_topic_files_ask(&quota->topic_files, WEIR_CHORE_TIDY);
    }
    if (atomic_exchange(&quota->demand.need, 0) != 0 || has_gained) {
        atomic_fetch_add(&quota->demand.answers, 1);
        weir_work_announce_progress(quota->topic_files.storage->work);
    }
}

void weir_demand_set_exhausted(struct weir_quota *quota, uint32_t need, uint64_t state)
{
    atomic_store(&quota->demand.exhausted_at[0], state);
    if ((need & WEIR_NEED_LOSS) != 0) {
        atomic_store(&quota->demand.exhausted_at[1], state);
    }
}

void weir_demand_set_formed(struct weir_quota *quota, uint32_t seals)
{
    if (atomic_exchange(&quota->demand.formed_seals, seals) != seals) {
        (void)weir_topic_files_set_may_retire(&quota->topic_files, true);
    }
}

void weir_demand_set_failing(struct weir_quota *quota, bool is_failing)
{
    if (atomic_exchange(&quota->demand.is_failing, is_failing) != is_failing) {
        weir_work_announce_progress(quota->topic_files.storage->work);
    }
}
