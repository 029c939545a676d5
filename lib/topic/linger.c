#include "topic/linger.h"

#include "base/cancel.h"
#include "topic/drain.h"

#define FLOOD_FRAMES 2048
#define RUSH_FRAMES 256

/* With the drain locked. Whether anything was published since the last round. */
static bool has_flowed(const struct weir_topic *topic)
{
    weir_assert(weir_holds(&topic->drain_lock));
    bool has = false;
    for (struct weir_producer_ring *producer_ring = topic->producer_rings; producer_ring != NULL;
         producer_ring = producer_ring->next) {
        const uint32_t written = weir_ring_written(&producer_ring->ring);
        has = has || written != producer_ring->seen_written;
        producer_ring->seen_written = written;
    }
    return has;
}

/*
 * With the drain locked. Whether clients have drained all that each ring held at the last round,
 * and FLOOD_FRAMES more. Records that their reader drains itself are in its cache and need no
 * second check, so the drainer keeps out of the way, and comes back twice as soon.
 */
static bool is_drained_by_others(const struct weir_topic *topic)
{
    weir_assert(weir_holds(&topic->drain_lock));
    const struct weir_producer_ring *producer_ring = topic->producer_rings;
    while (producer_ring != NULL && (int32_t)((uint32_t)atomic_load(&producer_ring->drained) -
                                              producer_ring->seen_written) >= FLOOD_FRAMES) {
        producer_ring = producer_ring->next;
    }
    return producer_ring == NULL && topic->producer_rings != NULL;
}

static void check_watch(struct weir_topic *topic)
{
    weir_lock(&topic->drain_lock);
    const struct weir_watch *watch = &topic->watch;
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
    weir_unlock(&topic->drain_lock);
}

int64_t weir_linger_drain(struct weir_topic *topic, int64_t now_ns)
{
    weir_lock(&topic->drain_lock);
    const bool is_alone = !topic->has_helper;
    const bool stands_by = !is_alone && is_drained_by_others(topic);
    const bool has_one_ring = topic->producer_rings != NULL && topic->producer_rings->next == NULL;
    const bool is_needed =
        is_alone && has_one_ring && (topic->wants_helper || atomic_load(&topic->is_rushed));
    topic->has_helper = false;
    topic->wants_helper = false;
    atomic_store(&topic->is_rushed, is_needed);
    bool flows = has_flowed(topic);
    if (stands_by) {
        weir_unlock(&topic->drain_lock);
        check_watch(topic);
        return weir_clock_after(now_ns, topic->registry->work->linger_ns / 2);
    }
    if (!flows && topic->producer_rings != NULL) {
        weir_drain_listen(topic, WEIR_SLOT_DRAINER);
        flows = has_flowed(topic);
    }
    if (atomic_load(&topic->is_stuck)) {
        weir_wait_set_arm(&topic->registry->work->room, WEIR_SLOT_DRAINER);
    }
    const int code = weir_drain_and_unlock(topic, UINT32_MAX, NULL);
    check_watch(topic);
    atomic_store(&topic->is_rushed, is_needed && code >= RUSH_FRAMES);
    if (atomic_load(&topic->is_rushed)) {
        /* A lone producer that has to drain its own ring does two threads' work on one. */
        return now_ns;
    }
    if (flows) {
        return weir_clock_after(now_ns, topic->registry->work->linger_ns);
    }
    /* Room in the budget announces itself. Room on the disk does not. */
    return code < 0 && code != WEIR_E_OFFLINE && code != WEIR_E_FULL ? now_ns + WEIR_RETRY_NS
                                                                     : WEIR_NEVER;
}
