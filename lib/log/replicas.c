#include "log/replicas.h"

#include "log/marks.h"

int weir_log_fail_over(struct weir_log *log, uint32_t broker, const struct weir_error *cause,
                       struct weir_error *error)
{
    weir_assert(weir_holds(&log->lock));
    if (cause->code != WEIR_E_IO || (weir_log_recorded_copies(log) & ~weir_bit(broker)) == 0) {
        return weir_fail_with(error, cause);
    }
    weir_storage_take_offline(log->topic_files->storage, broker, cause);
    weir_log_drop_copies(log, weir_bit(broker));
    return WEIR_OK;
}

void weir_log_drop_offline(struct weir_log *log)
{
    weir_assert(weir_holds(&log->lock));
    const uint32_t online = weir_log_online(log);
    const uint32_t current = atomic_load(&log->current);
    const uint32_t offline = (current | atomic_load(&log->filling)) & ~online;
    if (offline != 0 && atomic_load(&log->is_loaded) && (current & online) != 0) {
        weir_log_drop_copies(log, offline);
    }
}

void weir_log_drop_files(struct weir_log *log, struct weir_segment *segment, uint32_t brokers)
{
    weir_assert(weir_holds(&log->lock));
    if (!segment->is_retired) {
        weir_log_count_on(log, segment->present & brokers, 0 - (uint64_t)segment->used,
                          0 - weir_segment_messages(segment));
    }
    weir_lock(&log->marks.lock);
    segment->present &= ~brokers;
    weir_unlock(&log->marks.lock);
    segment->needs_replacing &= ~brokers;
    if (weir_segment_intact_copies(segment) == 0) {
        /* No better file is left to replace the others with. */
        segment->needs_replacing = 0;
    }
    weir_cache_forget(&log->topic_files->storage->cache, &segment->handles, brokers, false);
    weir_log_account(log, segment);
}

static void drop_files_as_stale(struct weir_log *log, struct weir_segment *segment,
                                uint32_t brokers)
{
    const uint32_t working = segment->present & brokers & weir_log_online(log);
    weir_log_add_stale(log, working, weir_segment_price(segment->capacity, working));
    weir_log_drop_files(log, segment, brokers);
}

void weir_log_drop_copies(struct weir_log *log, uint32_t brokers)
{
    weir_assert(weir_holds(&log->lock));
    weir_lock(&log->marks.lock);
    atomic_fetch_or(&log->missing, atomic_fetch_and(&log->current, ~brokers) & brokers);
    atomic_fetch_and(&log->filling, ~brokers);
    log->marks.synced_parents &= ~brokers;
    log->marks.last_drop = ++log->marks.changes;
    weir_marks_advance(log);
    weir_unlock(&log->marks.lock);
    log->has_directory &= ~brokers;
    const uint32_t working = brokers & weir_log_online(log);
    weir_log_add_stale(log, working, (uint64_t)weir_bit_count(working) * WEIR_BLOCK);
    for (uint32_t index = 0; index < atomic_load(&log->count); index++) {
        drop_files_as_stale(log, weir_log_segment(log, index), brokers);
    }
    for (struct weir_segment *segment = log->retired; segment != NULL; segment = segment->next) {
        drop_files_as_stale(log, segment, brokers);
    }
    for (struct weir_segment *segment = log->superseded; segment != NULL; segment = segment->next) {
        drop_files_as_stale(log, segment, brokers);
    }
    weir_topic_files_ask(log->topic_files, WEIR_CHORE_PLAN);
    weir_work_ask_checkpoint(log->topic_files->storage->work);
}

void weir_log_add_stale(struct weir_log *log, uint32_t brokers, uint64_t bytes)
{
    weir_assert(weir_holds(&log->lock));
    atomic_fetch_or(&log->stale, brokers);
    log->stale_bytes += bytes;
    weir_account_add(&log->topic_files->account, (struct weir_amounts){.other_files = bytes});
}

void weir_log_forget_stale(struct weir_log *log, uint32_t brokers)
{
    weir_assert(weir_holds(&log->lock));
    if ((atomic_fetch_and(&log->stale, ~brokers) & ~brokers) == 0 && log->stale_bytes != 0) {
        weir_account_add(&log->topic_files->account,
                         (struct weir_amounts){.other_files = 0 - log->stale_bytes});
        log->stale_bytes = 0;
        weir_work_announce_progress(log->topic_files->storage->work);
    }
}

void weir_log_refresh(struct weir_log *log)
{
    weir_log_drop_offline(log);
    weir_log_forget_stale(log, ~weir_log_online(log));
    if (log->active != NULL) {
        weir_log_account(log, log->active);
    }
    for (struct weir_segment *segment = log->retired; segment != NULL; segment = segment->next) {
        weir_log_account(log, segment);
    }
    for (struct weir_segment *segment = log->superseded; segment != NULL; segment = segment->next) {
        weir_log_account(log, segment);
    }
    if (log->superseded != NULL || atomic_load(&log->topic_files->form) != 0) {
        weir_topic_files_ask(log->topic_files, WEIR_CHORE_REWRITE);
    }
    weir_lock(&log->marks.lock);
    weir_marks_show(log);
    if (log->marks.synced.offset < log->marks.tip.offset) {
        weir_marks_make_dirty(log, weir_log_writing(log));
    }
    weir_marks_notify(log, true, true);
    weir_unlock(&log->marks.lock);
    weir_topic_files_announce(log->topic_files);
}

void weir_log_note_return(struct weir_log *log, uint32_t broker)
{
    weir_log_drop_offline(log);
    if (((atomic_load(&log->current) | atomic_load(&log->filling)) & weir_bit(broker)) != 0) {
        log->needs_sealing = log->active != NULL;
        log->has_directory &= ~weir_bit(broker);
    }
}

struct weir_amounts weir_log_move_amounts(const struct weir_log *log)
{
    return (struct weir_amounts){.moves = 1,
                                 .moving = atomic_load(&log->live_bytes) + WEIR_LOG_OVERHEAD};
}

uint64_t weir_log_begin_move(struct weir_log *log)
{
    weir_assert(weir_holds(&log->lock) && !atomic_load(&log->is_moving));
    struct weir_account *account = &log->topic_files->account;
    const struct weir_amounts change = weir_log_move_amounts(log);
    weir_lock(&account->accounts->lock);
    const uint64_t lacking = weir_account_try(account, &change, 0);
    weir_unlock(&account->accounts->lock);
    atomic_store(&log->is_moving, lacking == 0);
    return lacking;
}

void weir_log_end_move(struct weir_log *log)
{
    weir_assert(weir_holds(&log->lock));
    if (atomic_exchange(&log->is_moving, false)) {
        const struct weir_amounts change = weir_log_move_amounts(log);
        weir_account_add(
            &log->topic_files->account,
            (struct weir_amounts){.moves = 0 - change.moves, .moving = 0 - change.moving});
        weir_work_announce_progress(log->topic_files->storage->work);
    }
}
