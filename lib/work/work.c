#include "work/work.h"

#include "base/bytes.h"

#define DEFAULT_LINGER_NS (5 * WEIR_MILLISECOND)

void weir_work_init(struct weir_work *work, const struct weir_bus_options *options,
                    struct weir_work_hooks hooks)
{
    work->hooks = hooks;
    work->linger_ns = options->linger_ns != 0 ? options->linger_ns : DEFAULT_LINGER_NS;
    work->sync_interval_ns =
        options->sync_interval_ns != 0 ? options->sync_interval_ns : WEIR_SECOND;
    work->is_threadless = (options->flags & (WEIR_OPEN_READ_ONLY | WEIR_OPEN_THREADLESS)) != 0;
    atomic_init(&work->drainers, weir_bit(0));
    weir_mutex_init(&work->error_lock, WEIR_RANK_ERRORS);
    for (uint32_t slot = 0; slot < WEIR_WAITERS; slot++) {
        weir_waiter_init(&work->waiters[slot]);
    }
}

void weir_work_destroy(struct weir_work *work)
{
    for (uint32_t slot = 0; slot < WEIR_WAITERS; slot++) {
        weir_waiter_close_fd(&work->waiters[slot]);
    }
    weir_mutex_destroy(&work->error_lock);
}

void weir_work_set_threadless(struct weir_work *work, bool is_threadless)
{
    work->is_threadless = is_threadless;
}

void weir_work_wake(struct weir_work *work, uint32_t slot)
{
    weir_assert(slot < WEIR_SLOT_CLIENTS);
    weir_waiter_signal(&work->waiters[work->is_threadless ? 0 : slot]);
}

void weir_work_wake_drainers(struct weir_work *work)
{
    for (uint32_t rest = atomic_load(&work->drainers); rest != 0; rest &= rest - 1) {
        weir_work_wake(work, weir_bit_first(rest));
    }
}

int weir_work_start(struct weir_work *work, uint32_t slot, struct weir_error *error)
{
    /* First, so that no wake is missed by a thread that starts at once. */
    if (slot < WEIR_DRAINERS) {
        atomic_fetch_or(&work->drainers, weir_bit(slot));
    }
    return work->hooks.start_worker(work->hooks.context, slot, error);
}

void weir_work_announce_progress(struct weir_work *work)
{
    weir_event_raise(&work->progress);
    weir_work_announce_room(work);
}

void weir_work_ask_checkpoint(struct weir_work *work)
{
    if (!atomic_exchange(&work->wants_checkpoint, true)) {
        weir_work_wake(work, WEIR_SLOT_CHECKPOINTER);
    }
}

void weir_work_expect_checkpoint(struct weir_work *work)
{
    if (!atomic_exchange(&work->expects_checkpoint, true)) {
        weir_work_wake(work, WEIR_SLOT_CHECKPOINTER);
    }
}

void weir_work_edited(struct weir_work *work)
{
    atomic_fetch_add(&work->edits, 1);
    if (!atomic_load(&work->has_edits) && !atomic_exchange(&work->has_edits, true)) {
        weir_work_wake(work, WEIR_SLOT_CHECKPOINTER);
    }
}

uint32_t weir_work_begin_checkpoint(struct weir_work *work)
{
    atomic_store(&work->wants_checkpoint, false);
    atomic_store(&work->expects_checkpoint, false);
    atomic_store(&work->has_edits, false);
    return atomic_load(&work->edits);
}

void weir_work_confirm_checkpoint(struct weir_work *work, uint32_t edits)
{
    atomic_store(&work->recorded_edits, edits);
}

/* Returns until when the caller may sleep. */
static int64_t step_if_threadless(struct weir_work *work, int64_t deadline_ns)
{
    if (!work->is_threadless || work->hooks.step == NULL) {
        return deadline_ns;
    }
    const int64_t due_ns = work->hooks.step(work->hooks.context);
    const bool has_more = weir_waiter_is_signalled(&work->waiters[0]);
    if (due_ns != WEIR_NEVER) {
        /* The host's own idea of when to step next is out of date now. */
        weir_work_wake(work, 0);
    }
    return has_more ? 0 : weir_clock_earlier(deadline_ns, due_ns);
}

void weir_work_sleep(struct weir_work *work, struct weir_waiter *waiter, int64_t deadline_ns)
{
    weir_waiter_sleep(waiter, step_if_threadless(work, deadline_ns));
}

void weir_work_await(struct weir_work *work, struct weir_event *event, uint32_t seen,
                     int64_t deadline_ns)
{
    /* The work that is awaited may need it. */
    weir_assert(!weir_holds_rank(WEIR_RANK_CATALOG));
    weir_event_wait(event, seen, step_if_threadless(work, deadline_ns));
}

void weir_background_error_set(struct weir_work *work, struct weir_background_error *failure,
                               int code, const struct weir_error *error)
{
    if (code >= 0) {
        atomic_store(&failure->is_set, false);
        return;
    }
    weir_lock(&work->error_lock);
    failure->error = *error;
    atomic_store(&failure->is_set, true);
    atomic_fetch_add(&failure->failures, 1);
    weir_unlock(&work->error_lock);
}

int weir_background_error_get(struct weir_work *work, const struct weir_background_error *failure,
                              struct weir_error *error)
{
    if (!atomic_load(&failure->is_set)) {
        return WEIR_OK;
    }
    weir_lock(&work->error_lock);
    const int code = weir_fail_with(error, &failure->error);
    weir_unlock(&work->error_lock);
    return code;
}

void weir_work_set_error(struct weir_work *work, uint32_t kind, int code,
                         const struct weir_error *error)
{
    weir_assert(kind < WEIR_BACKGROUND_KINDS);
    weir_background_error_set(work, &work->errors[kind], code, error);
}

void weir_work_clear_broker(struct weir_work *work, uint32_t broker)
{
    for (uint32_t kind = WEIR_BACKGROUND_SYNC + broker; kind < WEIR_BACKGROUND_KINDS;
         kind += WEIR_MAX_BROKERS) {
        weir_work_set_error(work, kind, WEIR_OK, NULL);
    }
}

int weir_work_get_error(struct weir_work *work, uint32_t kind, struct weir_error *error)
{
    weir_assert(kind < WEIR_BACKGROUND_KINDS);
    return weir_background_error_get(work, &work->errors[kind], error);
}

int weir_work_fresh_error(struct weir_work *work, uint32_t kind, uint32_t failures,
                          struct weir_error *error)
{
    return weir_work_failures(work, kind) == failures ? WEIR_OK
                                                      : weir_work_get_error(work, kind, error);
}
