#include "topic/replay.h"

#include "ring/roster.h"

static bool is_record(const struct weir_topic *topic, const struct weir_frame *frame)
{
    return frame->size >= WEIR_BODY_HEAD && frame->partition < topic->partitions &&
           weir_body_size(frame->content) != 0;
}

/* Also skips what is no record. Returns the credit that the waiting frames stand for. */
static uint64_t skip_stored_frames(const struct weir_topic *topic,
                                   const struct weir_producer_ring *producer_ring)
{
    const struct weir_ring *ring = &producer_ring->ring;
    uint32_t position = ring->progress.position;
    uint64_t cost = 0;
    for (uint64_t sequence = ring->progress.sequence; sequence != ring->writer.sequence;
         sequence++) {
        struct weir_frame frame;
        position = weir_ring_read(ring, position, sequence, &frame);
        cost += weir_record_cost(producer_ring->surcharge, WEIR_RECORD_HEAD + frame.size);
        if (!frame.is_skipped && (!is_record(topic, &frame) ||
                                  sequence < atomic_load(&producer_ring->ends[frame.partition]))) {
            weir_frame_skip(&frame);
        }
    }
    return cost;
}

void weir_replay_skip_stored(struct weir_topic *topic)
{
    for (struct weir_producer_ring *ring = NULL;
         (ring = weir_producer_ring_next(topic, ring, true)) != NULL;) {
        if (ring->is_recovered) {
            weir_lock(&ring->lock);
            (void)skip_stored_frames(topic, ring);
            weir_producer_ring_unlock(topic, ring);
            /* The skips must last: after the next checkpoint, those records are in no log's tail.
             */
            (void)weir_producer_ring_sync(topic->registry, ring);
        }
    }
}

bool weir_replay_has_rings(struct weir_topic *topic)
{
    weir_lock(&topic->rings_lock);
    const struct weir_producer_ring *producer_ring = topic->producer_rings;
    while (producer_ring != NULL && !producer_ring->is_recovered) {
        producer_ring = producer_ring->next;
    }
    weir_unlock(&topic->rings_lock);
    return producer_ring != NULL;
}

void weir_replay_note_stored(struct weir_topic *topic, uint32_t partition,
                             const struct weir_origin *origin)
{
    weir_lock(&topic->rings_lock);
    for (struct weir_producer_ring *producer_ring = topic->producer_rings; producer_ring != NULL;
         producer_ring = producer_ring->next) {
        if (producer_ring->ring.identity.producer_id == origin->producer_id &&
            producer_ring->is_recovered) {
            _Atomic uint64_t *end = &producer_ring->ends[partition];
            atomic_store(end, weir_max(atomic_load(end), origin->sequence + 1));
        }
    }
    weir_unlock(&topic->rings_lock);
}

void weir_replay_forget_stored(struct weir_topic *topic, uint32_t partition)
{
    weir_lock(&topic->rings_lock);
    for (struct weir_producer_ring *producer_ring = topic->producer_rings; producer_ring != NULL;
         producer_ring = producer_ring->next) {
        if (producer_ring->is_recovered) {
            atomic_store(&producer_ring->ends[partition], 0);
        }
    }
    weir_unlock(&topic->rings_lock);
}

bool weir_replay_adopt(struct weir_topic *topic, struct weir_producer_ring *producer_ring)
{
    const struct weir_ring_identity *identity = &producer_ring->ring.identity;
    producer_ring->ends = weir_sys_allocate(topic->partitions * sizeof *producer_ring->ends);
    if (producer_ring->ends == NULL) {
        return false;
    }
    producer_ring->is_closed = true;
    producer_ring->is_recovered = true;
    producer_ring->surcharge = weir_quota_surcharge(&topic->quota);
    weir_account_add(&topic->quota.topic_files.account,
                     (struct weir_amounts){.credit = skip_stored_frames(topic, producer_ring)});
    topic->is_live = true;
    weir_budget_count_ring(topic->registry->budget, &topic->quota, producer_ring->file.size);
    weir_producer_ring_enlist(topic, producer_ring);
    (void)weir_roster_add(topic->registry->rings,
                          weir_roster_ring(identity->producer_id, identity->topic_id));
    return true;
}
