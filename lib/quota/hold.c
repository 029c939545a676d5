#include "quota/hold.h"

#include "os/clock.h"

static void announce_release(struct weir_quota *quota)
{
    weir_quota_note_commit(quota);
    (void)weir_topic_files_set_may_retire(&quota->topic_files, true);
    weir_work_announce_progress(quota->topic_files.storage->work);
}

void weir_hold_begin(struct weir_budget *budget, struct weir_quota *quota, int64_t timeout_ns)
{
    const struct weir_topic_options options = weir_budget_options(budget, quota);
    atomic_store(&quota->hold.timeout_ns, timeout_ns < 0 ? WEIR_NEVER : timeout_ns);
    atomic_store(&quota->hold.lapse_ns, 0);
    atomic_store(&quota->hold.has_lapsed, false);
    for (uint32_t partition = 0; partition < quota->topic_files.partitions; partition++) {
        struct weir_log *log = &quota->logs[partition];
        /* A key's last message in the backup may be committed, and outlived only beyond its end. */
        if (options.keep_per_key > 0) {
            weir_log_hold_from(log, 0);
        } else if (options.when_full == WEIR_FULL_REJECT) {
            weir_log_hold_from(log, atomic_load(&log->lowest_commit));
        }
    }
}

void weir_hold_advance(struct weir_quota *quota, uint32_t partition, uint64_t offset)
{
    struct weir_log *log = &quota->logs[partition];
    const bool moves = offset > atomic_load(&log->held_from);
    if (moves) {
        weir_log_hold_from(log, offset);
    }
    const bool is_answered = atomic_load(&quota->hold.pressed_log) == partition &&
                             offset >= atomic_load(&quota->hold.pressed_end) &&
                             atomic_exchange(&quota->hold.lapse_ns, 0) != 0;
    if (moves || is_answered) {
        announce_release(quota);
    }
}

void weir_hold_end(struct weir_quota *quota)
{
    for (uint32_t partition = 0; partition < quota->topic_files.partitions; partition++) {
        weir_log_hold_from(&quota->logs[partition], UINT64_MAX);
    }
    atomic_store(&quota->hold.lapse_ns, 0);
    announce_release(quota);
}

bool weir_hold_press(struct weir_quota *quota, uint32_t partition, uint64_t end)
{
    struct weir_hold *hold = &quota->hold;
    if (end <= atomic_load(&quota->logs[partition].held_from)) {
        return false;
    }
    if (atomic_load(&hold->lapse_ns) == 0) {
        atomic_store(&hold->pressed_log, partition);
        atomic_store(&hold->pressed_end, end);
        atomic_store(&hold->lapse_ns,
                     weir_clock_after(weir_clock_now_ns(), atomic_load(&hold->timeout_ns)));
        weir_topic_files_wake(&quota->topic_files);
    }
    return true;
}

int64_t weir_hold_watch(struct weir_quota *quota, int64_t now_ns)
{
    struct weir_hold *hold = &quota->hold;
    const int64_t lapse_ns = atomic_load(&hold->lapse_ns);
    if (lapse_ns == 0 || lapse_ns > now_ns) {
        return lapse_ns == 0 ? WEIR_NEVER : lapse_ns;
    }
    if (atomic_load(&quota->logs[atomic_load(&hold->pressed_log)].held_from) >=
        atomic_load(&hold->pressed_end)) {
        /* It was pressed just as the backup came so far. Whoever still waits presses again. */
        atomic_store(&hold->lapse_ns, 0);
        announce_release(quota);
    } else {
        /* First, since the backup looks at this after it has copied. */
        atomic_store(&hold->has_lapsed, true);
        weir_hold_end(quota);
    }
    return WEIR_NEVER;
}
