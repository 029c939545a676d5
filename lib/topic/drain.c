#include "topic/drain.h"

#include "log/append.h"
#include "os/cpu.h"
#include "os/stamp.h"
#include "quota/retention.h"

/* Part of the ring's format: after a kill, an open batch is read again in one piece. */
#define BATCH_FRAMES 1024U
#define BATCH_BYTES (WEIR_STAGING_BYTES - 32 * WEIR_KIB)
#define PREFETCH_BYTES 2048U
#define MOST_ROOM_STEPS 4096U

struct weir_drain {
    struct weir_stamper stamper;
    struct weir_entry entries[BATCH_FRAMES];
    struct weir_entry sorted[BATCH_FRAMES];
    uint16_t partition_of[BATCH_FRAMES];
    uint16_t sorted_partition_of[BATCH_FRAMES];
    uint8_t staging[WEIR_STAGING_BYTES];
    uint16_t counts[]; /* for each partition; zero between batches */
};

struct batch {
    const struct weir_entry *entries; /* one that is to be skipped has the size 0 */
    const uint16_t *partition_of;
    uint32_t count;
    uint32_t end; /* in the ring */
    uint64_t cost;
    bool is_plain; /* one partition, and nothing to skip */
};

static struct batch read_batch(struct weir_drain *drain,
                               const struct weir_producer_ring *producer_ring, uint32_t head,
                               uint32_t most)
{
    const struct weir_ring *ring = &producer_ring->ring;
    const struct weir_cost_model cost_model = producer_ring->cost_model;
    const bool is_open = ring->progress.batch != 0;
    const uint32_t frames = (uint32_t)weir_min(is_open ? ring->progress.batch : most, BATCH_FRAMES);
    const uint64_t most_cost = is_open ? UINT64_MAX : BATCH_BYTES;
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
        drain->partition_of[count] = (uint16_t)frame.partition;
        any_bits |= frame.partition | (uint32_t)frame.is_skipped << 16U;
        all_bits &= frame.partition;
        cost += weir_record_cost(cost_model, WEIR_RECORD_HEAD + frame.size);
    }
    return (struct batch){drain->entries, drain->partition_of, count, position,
                          cost,           any_bits == all_bits};
}

/* Groups the frames by partition, with the partitions in the order in which they first appear. */
static void sort_batch(struct weir_drain *drain, struct batch *batch, uint32_t partitions)
{
    const uint16_t placed = 0x8000U;
    uint16_t next = 0;
    for (uint32_t at = 0; at < batch->count; at++) {
        if (drain->partition_of[at] >= partitions) {
            drain->partition_of[at] = 0;
        }
        drain->counts[drain->partition_of[at]]++;
    }
    for (uint32_t at = 0; at < batch->count; at++) {
        uint16_t *count = &drain->counts[drain->partition_of[at]];
        if (*count < placed) {
            const uint16_t start = next;
            next = (uint16_t)(next + *count);
            *count = (uint16_t)(placed + start);
        }
        const uint32_t to = (uint32_t)((*count)++ - placed);
        drain->sorted[to] = drain->entries[at];
        drain->sorted_partition_of[to] = drain->partition_of[at];
    }
    for (uint32_t at = 0; at < batch->count; at++) {
        drain->counts[drain->partition_of[at]] = 0;
    }
    batch->entries = drain->sorted;
    batch->partition_of = drain->sorted_partition_of;
}

static uint32_t run_length(const struct batch *batch, uint32_t from)
{
    uint32_t to = batch->is_plain ? batch->count : from + 1;
    while (to < batch->count && batch->partition_of[to] == batch->partition_of[from] &&
           batch->entries[to].size != 0) {
        to++;
    }
    return to - from;
}

static bool do_checkpoints_fail(const struct weir_work *work)
{
    return atomic_load(&work->errors[WEIR_BACKGROUND_CHECKPOINT].is_set);
}

static int append_run(struct weir_topic *topic, struct weir_producer_ring *producer_ring,
                      uint32_t partition, const struct weir_append *append,
                      struct weir_error *error)
{
    struct weir_log *log = weir_topic_log(topic, partition);
    for (uint32_t steps = 0;; steps++) {
        weir_lock(&log->lock);
        const int code = weir_log_append(log, append, error);
        if (code > 0) {
            weir_ring_mark_done(&producer_ring->ring, (uint32_t)code);
        }
        if (code > 0 && !producer_ring->is_recovered) {
            atomic_store_explicit(&producer_ring->ends[partition], atomic_load(&log->end),
                                  memory_order_relaxed);
        }
        weir_unlock(&log->lock);
        if ((code != WEIR_E_FULL && code != WEIR_E_NO_SPACE) || steps == MOST_ROOM_STEPS) {
            return code;
        }
        const int room = weir_retention_make_room(topic->registry->budget, &topic->quota,
                                                  append->entries->size + 3 * (uint64_t)WEIR_BLOCK,
                                                  code == WEIR_E_NO_SPACE);
        /* A full disk is no fault yet while a checkpoint can still free segments on it. */
        if (room == WEIR_E_AGAIN &&
            (code == WEIR_E_FULL || !do_checkpoints_fail(topic->registry->work))) {
            return weir_fail(error, room, "\"%s\" waits for a checkpoint to free room",
                             topic->name);
        }
        if (room < 0) {
            return code;
        }
    }
}

static int store_batch(struct weir_topic *topic, struct weir_producer_ring *producer_ring,
                       const struct batch *batch, struct weir_error *error)
{
    struct weir_ring *ring = &producer_ring->ring;
    struct weir_append append = {
        .stamp = {ring->identity.producer_id, weir_stamp(&topic->drain->stamper)},
        .staging = topic->drain->staging};
    weir_quota_begin_storing(&topic->quota, batch->cost);
    weir_ring_open_batch(ring, batch->count);
    while (ring->progress.done < batch->count) {
        const uint32_t done = ring->progress.done;
        if (batch->entries[done].size == 0) {
            weir_ring_mark_done(ring, 1);
            continue;
        }
        append.entries = batch->entries + done;
        append.count = run_length(batch, done);
        const int code =
            append_run(topic, producer_ring, batch->partition_of[done], &append, error);
        if (code < 0) {
            return code;
        }
    }
    weir_ring_close_batch(ring, batch->end);
    atomic_store_explicit(&producer_ring->drained, ring->progress.sequence, memory_order_release);
    weir_quota_end_storing(&topic->quota, batch->cost);
    return WEIR_OK;
}

static bool allocate_drain(struct weir_topic *topic)
{
    if (topic->drain == NULL) {
        topic->drain =
            weir_sys_allocate(sizeof *topic->drain + topic->partitions * sizeof(uint16_t));
        if (topic->drain != NULL) {
            topic->drain->stamper.has_counter = topic->registry->storage->has_counter;
        }
    }
    return topic->drain != NULL;
}

static void note_failure(struct weir_topic *topic, struct weir_producer_ring *producer_ring,
                         int code, const struct weir_error *cause)
{
    struct weir_work *work = topic->registry->work;
    if (code == WEIR_E_OFFLINE) {
        weir_topic_update_blocked(topic);
    } else if (code == WEIR_E_FULL) {
        weir_background_error_set(work, &topic->no_room, code, cause);
    } else if (code != WEIR_E_AGAIN) {
        weir_background_error_set(work, &topic->fault, code, cause);
        atomic_fetch_or(&topic->blocked, WEIR_BLOCKED_FAULT);
    }
    producer_ring->is_stuck = true;
    if (!atomic_exchange(&topic->is_stuck, true)) {
        weir_work_wake(work, WEIR_SLOT_DRAINER);
    }
}

static bool has_stuck_ring(const struct weir_topic *topic)
{
    const struct weir_producer_ring *producer_ring = topic->producer_rings;
    while (producer_ring != NULL && !producer_ring->is_stuck) {
        producer_ring = producer_ring->next;
    }
    return producer_ring != NULL;
}

static void note_success(struct weir_topic *topic, struct weir_producer_ring *producer_ring)
{
    struct weir_work *work = topic->registry->work;
    producer_ring->is_stuck = false;
    if (has_stuck_ring(topic)) {
        return;
    }
    atomic_store(&topic->is_stuck, false);
    weir_background_error_set(work, &topic->no_room, WEIR_OK, NULL);
    atomic_fetch_and(&topic->blocked, ~WEIR_BLOCKED_FAULT);
    weir_background_error_set(work, &topic->fault, WEIR_OK, NULL);
    weir_work_announce_room(work);
    weir_event_raise(&work->progress);
}

int weir_drain_producer_ring(struct weir_topic *topic, struct weir_producer_ring *producer_ring,
                             uint32_t most, struct weir_error *error)
{
    weir_assert(weir_holds(&topic->drain_lock));
    struct weir_quota *quota = &topic->quota;
    struct weir_ring *ring = &producer_ring->ring;
    const uint32_t head = weir_ring_head(ring);
    if (ring->progress.position == head) {
        /* A spinning consumer then finds the next frame's first line on its way already. */
        __builtin_prefetch(ring->memory + head);
        return 0;
    }
    if ((atomic_load(&topic->blocked) & WEIR_BLOCKED_DELETED) != 0) {
        return weir_topic_fail_deleted(topic, error);
    }
    const uint32_t waiting = head - ring->progress.position +
                             (head < ring->progress.position ? ring->size - WEIR_RING_HEADER : 0);
    if (waiting > atomic_load(&producer_ring->peak_bytes)) {
        atomic_store(&producer_ring->peak_bytes, waiting);
    }
    struct weir_error cause;
    uint32_t stored = 0;
    int code = allocate_drain(topic) ? WEIR_OK : weir_fail_memory(&cause);
    while (code == WEIR_OK && stored < most && ring->progress.position != head) {
        struct batch batch = read_batch(topic->drain, producer_ring, head, most - stored);
        if (!batch.is_plain) {
            sort_batch(topic->drain, &batch, topic->partitions);
        }
        const uint32_t done = ring->progress.done;
        code = store_batch(topic, producer_ring, &batch, &cause);
        stored += batch.count;
        if (code == WEIR_OK || ring->progress.done != done) {
            weir_topic_announce(topic);
        }
        if (atomic_load(&quota->pool) < atomic_load(&quota->pool_target) / 2 &&
            !atomic_load(&quota->is_starved)) {
            (void)weir_budget_refill(topic->registry->budget, quota, 0);
        }
    }
    if (code < 0) {
        note_failure(topic, producer_ring, code, &cause);
        return weir_fail_with(error, &cause);
    }
    weir_quota_wake_waiters(quota);
    if (atomic_load(&topic->is_stuck)) {
        note_success(topic, producer_ring);
    }
    return (int)stored;
}

int weir_drain_and_unlock(struct weir_topic *topic, uint32_t most, struct weir_error *error)
{
    weir_assert(weir_holds(&topic->drain_lock));
    int failure = WEIR_OK;
    uint32_t stored = 0;
    /* Every ring gets its turn, and what a closed producer left goes before its successor's. */
    for (struct weir_producer_ring *producer_ring = topic->producer_rings, *next = NULL;
         producer_ring != NULL; producer_ring = next) {
        const int code = weir_drain_producer_ring(topic, producer_ring,
                                                  producer_ring->is_closed ? UINT32_MAX : most,
                                                  failure < 0 ? NULL : error);
        next = producer_ring->next;
        if (code < 0) {
            failure = failure < 0 ? failure : code;
            continue;
        }
        stored += (uint32_t)code;
        if (producer_ring->is_closed) {
            weir_producer_ring_destroy(topic, producer_ring, false);
        }
    }
    weir_unlock(&topic->drain_lock);
    return failure < 0 ? failure : (int)weir_min(stored, INT32_MAX);
}

void weir_drain_listen(struct weir_topic *topic, uint32_t slot)
{
    weir_wait_set_arm(&topic->accepted, slot);
    if (atomic_load(&topic->unfenced) != 0) {
        weir_fence_others();
    }
}
