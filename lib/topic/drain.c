#include "topic/drain.h"

#include "log/ids.h"
#include "log/roll.h"
#include "os/spin.h"
#include "os/stamp.h"
#include "quota/excess.h"
#include "quota/room.h"
#include "topic/window.h"

#define FETCHED_FRAMES 8U          /* of the next run */
#define ENOUGH_BYTES (128 * 1024U) /* for a window, and for fetching the next one meanwhile */

/* The working memory of one drain. */
struct weir_drain {
    struct weir_stamper stamper;
    struct weir_window *window; /* it lies behind the hints */
    struct weir_append append;
    uint64_t live;     /* what the logs have grown by, and the account does not show yet */
    bool found_no_ids; /* at its last append, since only the log's lock can tell */
    uint8_t staging[WEIR_STAGING_BYTES];
    struct weir_hint hints[]; /* for each partition */
};

static void drop_duplicates(struct weir_topic *topic, struct weir_ring *ring, struct weir_log *log,
                            const struct weir_append *append)
{
    weir_log_pass_over(log, append);
    weir_ring_note_dropping(ring);
    weir_ring_mark_done(ring, append->count);
    atomic_fetch_add(&topic->duplicates, append->count);
}

static int store_run(struct weir_drain *drain, struct weir_producer_ring *producer_ring,
                     struct weir_log *log, struct weir_error *error)
{
    struct weir_ring *ring = &producer_ring->ring;
    const struct weir_append *append = &drain->append;
    struct weir_run run;
    const int code = weir_log_write(log, append, &run, error);
    if (weir_log_has_ids(log)) {
        weir_ids_settle(log, code < 0 ? 0 : atomic_load(&log->end) + run.count);
    }
    if (code == WEIR_OK) {
        if (weir_append_has_unlisted(append)) {
            /* The window is widened before any of its frames counts as done. */
            weir_window_grow(drain->window, producer_ring, run);
            weir_ring_open_window(ring, run.count);
        }
        weir_ring_note_missed(ring, atomic_load(&log->missing));
        weir_ring_mark_done(ring, run.count);
        drain->live += weir_log_publish(log, append, run);
    } else if (code == WEIR_E_NO_SPACE) {
        /* Each try makes a file, whose slack must not pass for room that another try could use. */
        (void)weir_log_trim(log, NULL);
    }
    return code;
}

/* Stores or drops the first entries, at least one, or fails. */
static int append_run(struct weir_topic *topic, struct weir_drain *drain,
                      struct weir_producer_ring *producer_ring, struct weir_log *log,
                      struct weir_error *error)
{
    struct weir_append *append = &drain->append;
    struct weir_ring *ring = &producer_ring->ring;
    const uint32_t done = ring->progress.done;
    int code = WEIR_OK;
    append->trail = producer_ring->is_recovered ? NULL : &producer_ring->trails[log->partition];
    weir_lock_spinning(&log->lock);
    drain->found_no_ids = !weir_log_has_ids(log);
    if (weir_log_has_ids(log)) {
        append->unlisted = (struct weir_unlisted){0};
    }
    const struct weir_verdict verdict = weir_log_has_ids(log)
                                            ? weir_ids_screen(log, append)
                                            : (struct weir_verdict){append->count, false};
    append->count = verdict.count;
    if (verdict.are_duplicates) {
        drop_duplicates(topic, ring, log, append);
    } else {
        code = store_run(drain, producer_ring, log, error);
    }
    if (producer_ring->is_recovered) {
        atomic_fetch_add(&topic->accepted_before, ring->progress.done - done);
    }
    weir_unlock(&log->lock);
    return code;
}

/* An append has failed with `code`. Returns WEIR_OK if it is worth another try. */
static int make_room(struct weir_topic *topic, const struct weir_log *log, uint32_t size, int code,
                     struct weir_error *error)
{
    struct weir_error cause;
    if (code != WEIR_E_FULL && code != WEIR_E_NO_SPACE) {
        return code;
    }
    const uint64_t bytes =
        weir_segment_price(weir_segment_capacity_for(WEIR_SEGMENT_HEADER + WEIR_RECORD_HEAD + size),
                           weir_log_writing(log));
    const int room =
        weir_excess_free_for_segment(topic->registry->budget, weir_shortage_of(&topic->quota),
                                     bytes, code == WEIR_E_NO_SPACE, &cause);
    if (room == WEIR_E_AGAIN) {
        return weir_fail(error, room, "\"%s\" waits for a checkpoint or a deletion to free room",
                         topic->name);
    }
    if (room == WEIR_OK || room == WEIR_E_FULL) {
        return room == WEIR_OK ? room : code;
    }
    return weir_fail_with(error, &cause);
}

/* Fetches what the run that starts at `from` will need, and the hint for the one after it. */
static void prefetch_run(struct weir_topic *topic, const struct weir_drain *drain,
                         const uint8_t *ring, uint32_t from)
{
    const struct weir_window *window = drain->window;
    if (from == window->count) {
        return;
    }
    const struct weir_entry *entries = window->entries;
    const uint32_t to = from + weir_window_run(window, from);
    const uint32_t partition = entries[from].partition;
    weir_hint_prefetch(&drain->hints[partition], weir_topic_log(topic, partition), true);
    for (uint32_t at = from; at < to && at < from + FETCHED_FRAMES; at++) {
        weir_prefetch_span(ring + entries[at].position, entries[at].size, false);
    }
    if (to < window->count) {
        weir_prefetch_all(&drain->hints[entries[to].partition], sizeof *drain->hints, true);
    }
}

static void take_window(const struct weir_topic *topic, struct weir_drain *drain,
                        const struct weir_producer_ring *producer_ring, uint32_t head,
                        uint32_t most)
{
    const struct weir_ring *ring = &producer_ring->ring;
    const enum weir_copying copying = weir_sys_copying();
    /* Grouping, screening ids and copying in bulk each need a list of the frames. */
    const bool needs_list =
        topic->partitions > 1 || !drain->found_no_ids || copying == WEIR_COPY_IN_BULK;
    if (needs_list || !weir_window_seed(drain->window, producer_ring, head, most)) {
        weir_window_fill(drain->window, producer_ring, head, most,
                         atomic_load(&topic->registry->storage->is_upgraded));
    }
    drain->append =
        (struct weir_append){.ring = ring->memory,
                             .unlisted = drain->window->unlisted,
                             .copying = copying,
                             .origin = {weir_stamp(&drain->stamper), ring->identity.producer_id,
                                        ring->progress.sequence},
                             .staging = drain->staging};
    drain->live = 0;
}

static int store_window(struct weir_topic *topic, struct weir_drain *drain,
                        struct weir_producer_ring *producer_ring, struct weir_error *error)
{
    struct weir_ring *ring = &producer_ring->ring;
    const struct weir_window *window = drain->window;
    struct weir_append *append = &drain->append;
    uint32_t run_end = 0;
    int code = WEIR_OK;
    weir_ring_open_window(ring, window->count);
    while (code == WEIR_OK && ring->progress.done < window->count) {
        append->entries = window->entries + ring->progress.done;
        if (append->entries->size == 0) {
            weir_ring_mark_done(ring, 1);
            continue;
        }
        struct weir_log *log = weir_topic_log(topic, append->entries->partition);
        if (run_end <= ring->progress.done) {
            run_end = ring->progress.done + weir_window_run(window, ring->progress.done);
            prefetch_run(topic, drain, ring->memory, run_end);
        }
        append->hint = &drain->hints[append->entries->partition];
        append->count = run_end - ring->progress.done;
        code = append_run(topic, drain, producer_ring, log, error);
        if (code < 0) {
            weir_account_add(&topic->quota.topic_files.account,
                             (struct weir_amounts){.live = drain->live});
            drain->live = 0;
            code = make_room(topic, log, append->entries->size, code, error);
        }
    }
    if (code == WEIR_OK) {
        /* First, so that whoever finds the ring empty also finds its credit back. */
        weir_credit_settle(topic->registry->budget, &topic->quota, window->cost, drain->live);
        weir_ring_close_window(ring, window->end);
        weir_work_announce_room(topic->registry->work);
    }
    return code;
}

static struct weir_drain *take_drain(struct weir_topic *topic)
{
    struct weir_drain *drain = NULL;
    for (uint32_t at = 0; at < WEIR_IDLE_DRAINS && drain == NULL; at++) {
        drain = atomic_exchange(&topic->idle_drains[at], NULL);
    }
    const size_t size = sizeof *drain + topic->partitions * sizeof *drain->hints +
                        weir_window_size(topic->partitions);
    if (drain == NULL && (drain = weir_sys_allocate(size)) != NULL) {
        drain->window = weir_window_init(drain->hints + topic->partitions, topic->partitions);
        drain->stamper.has_counter = topic->registry->storage->has_counter;
    }
    return drain;
}

static void put_drain(struct weir_topic *topic, struct weir_drain *drain)
{
    for (uint32_t at = 0; at < WEIR_IDLE_DRAINS && drain != NULL; at++) {
        drain = atomic_exchange(&topic->idle_drains[at], drain);
    }
    weir_sys_free(drain);
}

/* Under `rings_lock`, so that one ring's success does not clear another's failure. */
static void note_outcome(struct weir_topic *topic, struct weir_producer_ring *producer_ring,
                         int code, const struct weir_error *cause)
{
    struct weir_work *work = topic->registry->work;
    weir_lock(&topic->rings_lock);
    const int before = atomic_exchange(&producer_ring->failure, code);
    atomic_fetch_add(&topic->stuck_rings, (uint32_t)((code < 0) - (before < 0)));
    if (atomic_load(&topic->stuck_rings) == 0) {
        weir_background_error_set(work, &topic->no_room, WEIR_OK, NULL);
        atomic_fetch_and(&topic->blocked, ~WEIR_BLOCKED_FAULT);
        weir_background_error_set(work, &topic->fault, WEIR_OK, NULL);
    } else if (code == WEIR_E_FULL) {
        weir_background_error_set(work, &topic->no_room, code, cause);
    } else if (code == WEIR_E_OFFLINE) {
        weir_topic_update_blocked(topic);
    } else if (code < 0 && code != WEIR_E_AGAIN) {
        weir_background_error_set(work, &topic->fault, code, cause);
        atomic_fetch_or(&topic->blocked, WEIR_BLOCKED_FAULT);
    }
    weir_unlock(&topic->rings_lock);
    if (code != before) {
        weir_topic_files_wake(&topic->quota.topic_files);
        weir_work_announce_progress(work);
    }
}

/* Pairs with weir_producer_ring_watch: the watcher sees the ring's progress, or is seen here. */
static void tell_watcher(const struct weir_topic *topic, struct weir_producer_ring *producer_ring)
{
    const uint32_t watcher =
        atomic_load(&producer_ring->watcher) == 0 ? 0 : atomic_exchange(&producer_ring->watcher, 0);
    if (watcher != 0) {
        weir_waiter_signal(&topic->registry->work->waiters[watcher - 1]);
    }
}

static int drain_locked(struct weir_topic *topic, struct weir_producer_ring *producer_ring,
                        uint32_t most, struct weir_error *error)
{
    struct weir_ring *ring = &producer_ring->ring;
    const uint32_t head = weir_ring_look(ring, most == UINT32_MAX ? most : ENOUGH_BYTES);
    if (ring->progress.position == head) {
        return 0;
    }
    if (weir_topic_is_deleted(topic)) {
        return weir_topic_fail_deleted(topic, error);
    }
    if (weir_ring_seen_used(ring) > atomic_load(&producer_ring->peak_bytes)) {
        atomic_store(&producer_ring->peak_bytes, weir_ring_seen_used(ring));
    }
    struct weir_error cause;
    struct weir_drain *drain = take_drain(topic);
    uint32_t stored = 0;
    int code = drain != NULL ? WEIR_OK : weir_fail_memory(&cause);
    while (code == WEIR_OK && stored < most && ring->progress.position != head) {
        take_window(topic, drain, producer_ring, head, most - stored);
        code = store_window(topic, drain, producer_ring, &cause);
        stored += drain->window->count;
    }
    put_drain(topic, drain);
    if (code < 0 && weir_topic_is_deleted(topic)) {
        return weir_topic_fail_deleted(topic, error);
    }
    if (code < 0 || atomic_load(&producer_ring->failure) < 0) {
        note_outcome(topic, producer_ring, code, &cause);
    }
    tell_watcher(topic, producer_ring);
    return code < 0 ? weir_fail_with(error, &cause) : (int)stored;
}

static int drain_and_unlock(struct weir_topic *topic, struct weir_producer_ring *producer_ring,
                            uint32_t most, struct weir_error *error)
{
    const int code = drain_locked(topic, producer_ring, most, error);
    weir_producer_ring_unlock(topic, producer_ring);
    return code;
}

int weir_drain_ring(struct weir_topic *topic, struct weir_producer_ring *producer_ring,
                    uint32_t most, bool waits, struct weir_error *error)
{
    if (!weir_producer_ring_lock(producer_ring, waits)) {
        return WEIR_E_BUSY;
    }
    return drain_and_unlock(topic, producer_ring, most, error);
}

int weir_drain_topic(struct weir_topic *topic, uint32_t most, bool waits, struct weir_error *error)
{
    int failure = WEIR_OK;
    uint64_t stored = 0;
    for (struct weir_producer_ring *ring = NULL;
         (ring = weir_producer_ring_next(topic, ring, true)) != NULL;) {
        if ((!waits && atomic_load(&ring->failure) < 0) || !weir_producer_ring_lock(ring, waits)) {
            continue;
        }
        /* What an earlier owner left goes before its successor's. */
        const int code = drain_and_unlock(topic, ring, ring->is_recovered ? UINT32_MAX : most,
                                          failure < 0 ? NULL : error);
        failure = failure < 0 || code >= 0 ? failure : code;
        stored += code < 0 ? 0 : (uint64_t)code;
    }
    return failure < 0 ? failure : (int)weir_min(stored, INT32_MAX);
}

void weir_drain_listen(struct weir_topic *topic, uint32_t slot)
{
    weir_wait_set_arm(&topic->accepted, slot);
    if (atomic_load(&topic->unfenced) != 0) {
        weir_fence_others();
    }
}
