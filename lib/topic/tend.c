#include "topic/tend.h"

#include "base/cancel.h"
#include "log/roll.h"
#include "quota/excess.h"
#include "quota/hold.h"
#include "topic/drain.h"
#include "topic/placement.h"

/* Room in the budget and a broker's return announce themselves. Room on the disk does not. */
static bool needs_retry(struct weir_topic *topic)
{
    bool needs = false;
    for (struct weir_producer_ring *ring = NULL;
         (ring = weir_producer_ring_next(topic, ring, true)) != NULL;) {
        const int code = atomic_load(&ring->failure);
        needs = needs || (code < 0 && code != WEIR_E_OFFLINE && code != WEIR_E_FULL);
    }
    return needs;
}

static bool is_being_read(struct weir_topic *topic)
{
    const uint32_t reads = atomic_load(&topic->late_reads);
    return atomic_exchange(&topic->tended_reads, reads) != reads;
}

/* A producer that has half filled its ring again during one drain is faster with help. */
static bool is_outrun(struct weir_topic *topic)
{
    bool is = false;
    for (struct weir_producer_ring *ring = NULL;
         (ring = weir_producer_ring_next(topic, ring, true)) != NULL;) {
        is = is || weir_ring_used(&ring->ring) > ring->ring.size / 2;
    }
    return is;
}

int64_t weir_tend_rings(struct weir_topic *topic, uint32_t slot, int64_t now_ns)
{
    struct weir_work *work = topic->registry->work;
    const int64_t rest_ns = atomic_load(&topic->rest_ns);
    if (now_ns < rest_ns && atomic_load(&topic->stuck_rings) == 0) {
        return rest_ns;
    }
    bool flows = weir_producer_rings_have_flowed(topic);
    if (!flows) {
        weir_drain_listen(topic, slot);
        flows = weir_producer_rings_have_flowed(topic);
    }
    if (atomic_load(&topic->stuck_rings) > 0) {
        weir_wait_set_arm(&work->room, slot);
    }
    const int code = weir_drain_topic(topic, UINT32_MAX, true, NULL);
    if (!flows) {
        return code < 0 && needs_retry(topic) ? now_ns + WEIR_RETRY_NS : WEIR_NEVER;
    }
    const int64_t due_ns = weir_clock_after(now_ns, work->linger_ns);
    if (is_being_read(topic)) {
        /* A consumer drains better for itself, and needs the processor. */
        atomic_store(&topic->rest_ns, work->is_threadless ? 0 : due_ns);
        return due_ns;
    }
    return code > 0 && atomic_load(&topic->stuck_rings) == 0 && is_outrun(topic) ? now_ns : due_ns;
}

void weir_tend_set_watch(struct weir_topic *topic, struct weir_watch watch)
{
    weir_lock(&topic->registry->watch_lock);
    topic->watch = watch;
    atomic_store(&topic->is_high, false);
    atomic_store(&topic->has_watch, watch.on_cross != NULL);
    weir_unlock(&topic->registry->watch_lock);
    weir_topic_files_wake(&topic->quota.topic_files);
}

/* One lock for all topics, so that their callbacks never overlap. */
static void check_watch(struct weir_topic *topic)
{
    const struct weir_watch *watch = &topic->watch;
    weir_lock(&topic->registry->watch_lock);
    /* Looked at again after a crossing, since a commit wakes the drainer only while it is high. */
    while (watch->on_cross != NULL) {
        const uint64_t backlog = weir_topic_backlog(topic);
        if (atomic_load(&topic->is_high) ? backlog > watch->low : backlog < watch->high) {
            break;
        }
        atomic_store(&topic->is_high, !atomic_load(&topic->is_high));
        const int cancel_state = weir_cancel_suspend();
        watch->on_cross(watch->context, topic->name, backlog, atomic_load(&topic->is_high));
        weir_cancel_resume(cancel_state);
    }
    weir_unlock(&topic->registry->watch_lock);
}

/* Returns the age at which to look again, which is soon enough for what is appended meanwhile. */
static int64_t expire_all(struct weir_topic *topic, int64_t soon_ns)
{
    int64_t next_ns = WEIR_NEVER;
    for (uint32_t partition = 0; partition < topic->partitions; partition++) {
        next_ns = weir_clock_earlier(next_ns, weir_retention_expire(&topic->quota, partition));
        if (atomic_load(&weir_topic_log(topic, partition)->count) > 0) {
            next_ns = weir_clock_earlier(next_ns, soon_ns);
        }
    }
    return next_ns;
}

/* Returns the time until the next look. */
static int64_t expire(struct weir_topic *topic, bool is_asked)
{
    const int64_t max_age_ns = atomic_load(&topic->quota.topic_files.max_age_ns);
    if (max_age_ns == 0) {
        return WEIR_NEVER;
    }
    const int64_t age_ns = weir_storage_age_ns(topic->registry->storage);
    if (topic->expiry_ns <= age_ns && topic->expiry_ns != 0) {
        /* Unless it is recorded, frequent power cuts would keep the store's age from growing. */
        weir_work_ask_checkpoint(topic->registry->work);
    }
    if (is_asked || topic->expiry_ns <= age_ns) {
        topic->expiry_ns =
            expire_all(topic, weir_clock_after(age_ns, weir_age_grain_ns(max_age_ns)));
    }
    return topic->expiry_ns == WEIR_NEVER
               ? WEIR_NEVER
               : (int64_t)weir_less((uint64_t)topic->expiry_ns, (uint64_t)age_ns);
}

static bool lacks_spares(const struct weir_topic_files *topic_files)
{
    return atomic_load(&topic_files->spare_count) < atomic_load(&topic_files->spares_wanted);
}

/* One new file a round, so that draining goes first. A roll that finds none makes its own. */
static void prepare_a_spare(struct weir_topic *topic)
{
    const struct weir_topic_files *topic_files = &topic->quota.topic_files;
    while (lacks_spares(topic_files) && weir_excess_release_far(&topic->quota)) {
    }
    for (uint32_t step = 0; step < topic->partitions && lacks_spares(topic_files); step++) {
        struct weir_log *log = weir_topic_log(topic, topic->next_prepared);
        topic->next_prepared = (topic->next_prepared + 1) % topic->partitions;
        if (atomic_load(&log->wants_spare)) {
            weir_log_prepare_spare(log);
            return;
        }
    }
}

static int plan_copies(struct weir_topic *topic, bool is_asked, struct weir_error *error)
{
    const uint32_t epoch = atomic_load(&topic->registry->storage->epoch);
    if (!is_asked && epoch == topic->epoch) {
        return WEIR_OK;
    }
    const bool refreshes = epoch != topic->epoch;
    topic->epoch = epoch;
    return weir_placement_plan(topic, refreshes, error);
}

static int do_file_work(struct weir_topic *topic, uint32_t chores, struct weir_error *error)
{
    int code = WEIR_OK;
    weir_retention_await_busy(&topic->quota);
    if ((chores & WEIR_CHORE_TIDY) != 0) {
        code = weir_excess_tidy(topic->registry->budget, &topic->quota, error);
    }
    if ((chores & WEIR_CHORE_GIVE_BACK) != 0 && code == WEIR_OK) {
        code = weir_excess_give_back(&topic->quota, error);
    }
    if ((chores & WEIR_CHORE_REWRITE) != 0) {
        const int asked = weir_rewriter_ask(&topic->rewriter, code < 0 ? NULL : error);
        code = code < 0 ? code : asked;
    }
    prepare_a_spare(topic);
    return code;
}

static int64_t do_chores(struct weir_topic *topic, int64_t now_ns)
{
    const bool retries = topic->failed_chores != 0 && now_ns >= topic->retry_ns;
    const uint32_t chores = weir_topic_files_take_chores(&topic->quota.topic_files) |
                            (retries ? topic->failed_chores : 0);
    struct weir_error cause;
    const int planned = plan_copies(topic, (chores & WEIR_CHORE_PLAN) != 0, &cause);
    const int64_t expiry_ns =
        weir_clock_after(now_ns, expire(topic, (chores & WEIR_CHORE_EXPIRE) != 0));
    const int worked = do_file_work(topic, chores, &cause);
    topic->failed_chores &= ~chores;
    if (planned < 0 || worked < 0) {
        topic->failed_chores |=
            (planned < 0 ? WEIR_CHORE_PLAN : 0) |
            (worked < 0 ? chores & (WEIR_CHORE_TIDY | WEIR_CHORE_GIVE_BACK | WEIR_CHORE_REWRITE)
                        : 0);
        topic->retry_ns = now_ns + WEIR_RETRY_NS;
        weir_background_error_set(topic->registry->work, &topic->failed_chore, cause.code, &cause);
    } else if (topic->failed_chores == 0) {
        weir_background_error_set(topic->registry->work, &topic->failed_chore, WEIR_OK, NULL);
    }
    weir_excess_set_stuck(&topic->quota,
                          (topic->failed_chores & (WEIR_CHORE_TIDY | WEIR_CHORE_GIVE_BACK)) != 0);
    if (atomic_load(&topic->has_watch)) {
        check_watch(topic);
    }
    return weir_clock_earlier(expiry_ns, topic->failed_chores != 0 ? topic->retry_ns : WEIR_NEVER);
}

int64_t weir_tend_chores(struct weir_topic *topic, uint32_t slot, int64_t now_ns)
{
    struct weir_topic_files *topic_files = &topic->quota.topic_files;
    int64_t due_ns = WEIR_NEVER;
    if (!weir_topic_files_hold(topic_files)) {
        return due_ns;
    }
    /* Its former drainer may still be at it, and then wakes the new one. */
    if (!atomic_exchange(&topic->is_tended, true)) {
        due_ns = do_chores(topic, now_ns);
        due_ns = weir_clock_earlier(due_ns, weir_hold_watch(&topic->quota, now_ns));
        atomic_store(&topic->is_tended, false);
        if (atomic_load(&topic_files->drainer) != slot && !topic->registry->work->is_threadless) {
            weir_topic_files_wake(topic_files);
        }
    }
    weir_topic_files_let_go(topic_files);
    return due_ns;
}
