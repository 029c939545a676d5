#include "topic/drain.h"

#include "log/append.h"
#include "os/cpu.h"
#include "os/stamp.h"
#include "quota/retention.h"

/* Part of the ring's format: after a kill, an open window is read again in one piece. */
#define WINDOW_FRAMES 1024U
#define WINDOW_BYTES (WEIR_STAGING_BYTES - 32 * WEIR_KIB)
#define PREFETCH_BYTES 2048U
#define MOST_ROOM_STEPS 4096U

struct weir_drain {
    struct weir_stamper stamper;
    struct weir_entry entries[WINDOW_FRAMES];
    struct weir_entry sorted[WINDOW_FRAMES];
    uint16_t lanes[WINDOW_FRAMES];
    uint16_t sorted_lanes[WINDOW_FRAMES];
    uint8_t staging[WEIR_STAGING_BYTES];
    uint16_t counts[]; /* for each partition; zero between windows */
};

struct window {
    const struct weir_entry *entries; /* one that is to be skipped has the size 0 */
    const uint16_t *lanes;
    uint32_t count;
    uint32_t end; /* in the ring */
    uint64_t cost;
    bool is_plain; /* one lane, and nothing to skip */
};

static struct window read_window(struct weir_drain *drain, const struct weir_feed *feed,
                                 uint32_t head, uint32_t most)
{
    const struct weir_ring *ring = &feed->ring;
    const struct weir_tariff tariff = feed->tariff;
    const bool is_open = ring->progress.window != 0;
    const uint32_t frames =
        (uint32_t)weir_min(is_open ? ring->progress.window : most, WINDOW_FRAMES);
    const uint64_t most_cost = is_open ? UINT64_MAX : WINDOW_BYTES;
    const uint64_t first = ring->progress.sequence;
    uint32_t position = ring->progress.position;
    const uint32_t written = head > position ? head : ring->size;
    uint32_t any_bits = 0;
    uint32_t all_bits = UINT32_MAX;
    uint32_t count = 0;
    uint64_t cost = 0;
    /* Each frame's place depends on the one before, and all lie in another core's cache. */
    for (uint32_t at = position; at < written && at < position + PREFETCH_BYTES;
         at += WEIR_CACHE_LINE) {
        weir_prefetch(ring->memory + at, false);
    }
    for (; count < frames && position != head && cost < most_cost; count++) {
        struct weir_frame frame;
        position = weir_ring_read(ring, position, first + count, &frame);
        if (position + PREFETCH_BYTES + WEIR_PREFETCH_REACH < written) {
            weir_prefetch_span(frame.content + PREFETCH_BYTES, WEIR_FRAME_PREFIX + frame.size,
                               false);
        }
        drain->entries[count] = (struct weir_entry){
            frame.content, first + count, frame.is_skipped ? 0 : frame.size, frame.checksum};
        drain->lanes[count] = (uint16_t)frame.lane;
        any_bits |= frame.lane | (uint32_t)frame.is_skipped << 16U;
        all_bits &= frame.lane;
        cost += weir_tariff_cost(tariff, WEIR_RECORD_HEAD + frame.size);
    }
    return (struct window){drain->entries, drain->lanes, count,
                           position,       cost,         any_bits == all_bits};
}

/* Groups the frames by lane, with the lanes in the order in which they first appear. */
static void sort_window(struct weir_drain *drain, struct window *window, uint32_t partitions)
{
    const uint16_t placed = 0x8000U;
    uint16_t next = 0;
    for (uint32_t at = 0; at < window->count; at++) {
        drain->lanes[at] = drain->lanes[at] < partitions ? drain->lanes[at] : 0;
        drain->counts[drain->lanes[at]]++;
    }
    for (uint32_t at = 0; at < window->count; at++) {
        uint16_t *count = &drain->counts[drain->lanes[at]];
        if (*count < placed) {
            const uint16_t start = next;
            next = (uint16_t)(next + *count);
            *count = (uint16_t)(placed + start);
        }
        const uint32_t to = (uint32_t)((*count)++ - placed);
        drain->sorted[to] = drain->entries[at];
        drain->sorted_lanes[to] = drain->lanes[at];
    }
    for (uint32_t at = 0; at < window->count; at++) {
        drain->counts[drain->lanes[at]] = 0;
    }
    window->entries = drain->sorted;
    window->lanes = drain->sorted_lanes;
}

static uint32_t run_length(const struct window *window, uint32_t from)
{
    uint32_t to = window->is_plain ? window->count : from + 1;
    while (to < window->count && window->lanes[to] == window->lanes[from] &&
           window->entries[to].size != 0) {
        to++;
    }
    return to - from;
}

static int append_run(struct weir_topic *topic, struct weir_feed *feed, uint32_t partition,
                      const struct weir_append *append, struct weir_error *error)
{
    struct weir_log *log = weir_topic_log(topic, partition);
    for (uint32_t steps = 0;; steps++) {
        weir_lock(&log->lock);
        const int code = weir_log_append(log, append, error);
        if (code > 0) {
            weir_ring_mark_done(&feed->ring, (uint32_t)code);
        }
        if (code > 0 && !feed->was_found) {
            atomic_store_explicit(&feed->ends[partition], log->end, memory_order_relaxed);
        }
        weir_unlock(&log->lock);
        if ((code != WEIR_E_FULL && code != WEIR_E_NO_SPACE) || steps == MOST_ROOM_STEPS) {
            return code;
        }
        const int room = weir_retention_make_room(topic->registry->budget, &topic->share,
                                                  append->entries->size + 3 * (uint64_t)WEIR_BLOCK,
                                                  code == WEIR_E_NO_SPACE);
        /* A full disk is no fault yet while a checkpoint can still free segments on it. */
        if (room == WEIR_E_AGAIN &&
            (code == WEIR_E_FULL ||
             !topic->registry->work->troubles[WEIR_TROUBLE_CHECKPOINT].stands)) {
            return weir_fail(error, room, "\"%s\" waits for a checkpoint to free room",
                             topic->name);
        }
        if (room < 0) {
            return code;
        }
    }
}

static int store_window(struct weir_topic *topic, struct weir_feed *feed,
                        const struct window *window, struct weir_error *error)
{
    struct weir_ring *ring = &feed->ring;
    struct weir_append append = {
        .stamp = {ring->identity.producer_id, weir_stamp(&topic->drain->stamper)},
        .staging = topic->drain->staging};
    weir_share_begin_storing(&topic->share, window->cost);
    weir_ring_open_window(ring, window->count);
    for (uint32_t done = 0; (done = ring->progress.done) < window->count;) {
        if (window->entries[done].size == 0) {
            weir_ring_mark_done(ring, 1);
            continue;
        }
        append.entries = window->entries + done;
        append.count = run_length(window, done);
        const int code = append_run(topic, feed, window->lanes[done], &append, error);
        if (code < 0) {
            return code;
        }
    }
    weir_ring_close_window(ring, window->end);
    atomic_store_explicit(&feed->drained, ring->progress.sequence, memory_order_release);
    weir_share_end_storing(&topic->share, window->cost);
    return WEIR_OK;
}

static bool prepare(struct weir_topic *topic)
{
    if (topic->drain == NULL) {
        topic->drain =
            weir_sys_allocate(sizeof *topic->drain + topic->partitions * sizeof(uint16_t));
        if (topic->drain != NULL) {
            topic->drain->stamper.has_counter = topic->registry->site->has_counter;
        }
    }
    return topic->drain != NULL;
}

static void note_failure(struct weir_topic *topic, struct weir_feed *feed, int code,
                         const struct weir_error *cause)
{
    struct weir_site *site = topic->registry->site;
    if (code == WEIR_E_OFFLINE) {
        weir_topic_update_gate(topic);
    } else if (code == WEIR_E_FULL) {
        weir_trouble_note(topic->registry->work, &topic->no_room, code, cause);
    } else if (code != WEIR_E_AGAIN) {
        weir_trouble_note(topic->registry->work, &topic->fault, code, cause);
        topic->gate |= WEIR_GATE_FAULT;
    }
    feed->is_stuck = true;
    if (!atomic_exchange(&topic->is_stuck, true)) {
        weir_work_wake(site->work, WEIR_SLOT_TENDER);
    }
}

static void note_success(struct weir_topic *topic, struct weir_feed *feed)
{
    struct weir_site *site = topic->registry->site;
    feed->is_stuck = false;
    for (feed = topic->feeds; feed != NULL && !feed->is_stuck; feed = feed->next) {
    }
    if (feed == NULL) {
        topic->is_stuck = false;
        weir_trouble_note(topic->registry->work, &topic->no_room, WEIR_OK, NULL);
        topic->gate &= ~WEIR_GATE_FAULT;
        weir_trouble_note(topic->registry->work, &topic->fault, WEIR_OK, NULL);
        weir_work_announce_room(site->work);
        weir_event_raise(&topic->registry->work->progress);
    }
}

int weir_drain_feed(struct weir_topic *topic, struct weir_feed *feed, uint32_t most,
                    struct weir_error *error)
{
    struct weir_share *share = &topic->share;
    struct weir_ring *ring = &feed->ring;
    const uint32_t head = weir_ring_head(ring);
    if (ring->progress.position == head) {
        /* A spinning consumer then finds the next frame's first line on its way already. */
        __builtin_prefetch(ring->memory + head);
        return 0;
    }
    if ((topic->gate & WEIR_GATE_DELETED) != 0) {
        return weir_topic_fail_deleted(topic, error);
    }
    const uint32_t waiting = head - ring->progress.position +
                             (head < ring->progress.position ? ring->size - WEIR_RING_HEADER : 0);
    if (waiting > feed->peak_bytes) {
        feed->peak_bytes = waiting;
    }
    struct weir_error cause;
    uint32_t stored = 0;
    int code = prepare(topic) ? WEIR_OK : weir_fail_memory(&cause);
    while (code == WEIR_OK && stored < most && ring->progress.position != head) {
        struct window window = read_window(topic->drain, feed, head, most - stored);
        if (!window.is_plain) {
            sort_window(topic->drain, &window, topic->partitions);
        }
        const uint32_t done = ring->progress.done;
        code = store_window(topic, feed, &window, &cause);
        stored += window.count;
        if (code == WEIR_OK || ring->progress.done != done) {
            weir_topic_announce(topic);
        }
        if (share->pool < share->pool_target / 2 && !share->is_starved) {
            (void)weir_budget_refill(topic->registry->budget, share, 0);
        }
    }
    if (code < 0) {
        note_failure(topic, feed, code, &cause);
        return weir_fail_with(error, &cause);
    }
    weir_share_relieve(share);
    if (topic->is_stuck) {
        note_success(topic, feed);
    }
    return (int)stored;
}

int weir_drain_and_unlock(struct weir_topic *topic, uint32_t most, struct weir_error *error)
{
    int failure = WEIR_OK;
    uint32_t stored = 0;
    /* Every ring gets its turn, and what a closed producer left goes before its successor's. */
    for (struct weir_feed *feed = topic->feeds, *next = NULL; feed != NULL; feed = next) {
        const int code = weir_drain_feed(topic, feed, feed->is_orphan ? UINT32_MAX : most,
                                         failure < 0 ? NULL : error);
        next = feed->next;
        failure = failure == WEIR_OK && code < 0 ? code : failure;
        stored += code > 0 ? (uint32_t)code : 0;
        if (code >= 0 && feed->is_orphan) {
            weir_feed_destroy(topic, feed, false);
        }
    }
    weir_unlock(&topic->drain_lock);
    return failure < 0 ? failure : (int)weir_min(stored, INT32_MAX);
}

void weir_drain_listen(struct weir_topic *topic, uint32_t slot)
{
    weir_bell_arm(&topic->accepted, slot);
    if (topic->unfenced != 0) {
        weir_fence_others();
    }
}
