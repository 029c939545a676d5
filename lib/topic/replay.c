#include "topic/replay.h"

#include "format/record.h"
#include "ring/roster.h"

static bool is_record(const struct weir_topic *topic, const struct weir_frame *frame)
{
    uint8_t record[WEIR_RECORD_LEAST] = {0};
    if (frame->size < WEIR_BODY_HEAD || frame->lane >= topic->partitions) {
        return false;
    }
    memcpy(record + WEIR_RECORD_HEAD, frame->content, WEIR_BODY_HEAD);
    return weir_record_size(record) != 0;
}

/* Returns the credit that the waiting frames stand for. */
static uint64_t mark_frames(const struct weir_topic *topic, const struct weir_feed *feed)
{
    const struct weir_ring *ring = &feed->ring;
    uint32_t position = ring->progress.position;
    uint64_t cost = 0;
    for (uint64_t sequence = ring->progress.sequence; sequence != ring->writer.sequence;
         sequence++) {
        struct weir_frame frame;
        position = weir_ring_read(ring, position, sequence, &frame);
        cost += weir_tariff_cost(feed->tariff, WEIR_RECORD_HEAD + frame.size);
        if (!frame.is_skipped && (!is_record(topic, &frame) || sequence < feed->ends[frame.lane])) {
            weir_frame_skip(&frame);
        }
    }
    return cost;
}

void weir_replay_skip_stored(struct weir_topic *topic, struct weir_feed *feed)
{
    (void)mark_frames(topic, feed);
    /* The next checkpoint moves the logs' marks past the records that told us this. */
    (void)weir_feed_sync(topic->registry, feed);
}

void weir_replay_note_stored(struct weir_topic *topic, uint32_t partition, const uint8_t *record)
{
    for (struct weir_feed *feed = topic->feeds; feed != NULL; feed = feed->next) {
        if (feed->ring.identity.producer_id == weir_record_producer(record) && feed->was_found) {
            feed->ends[partition] =
                weir_max(feed->ends[partition], weir_record_sequence(record) + 1);
        }
    }
}

void weir_replay_forget_stored(struct weir_topic *topic, uint32_t partition)
{
    for (struct weir_feed *feed = topic->feeds; feed != NULL; feed = feed->next) {
        if (feed->was_found) {
            feed->ends[partition] = 0;
        }
    }
}

bool weir_replay_adopt(struct weir_topic *topic, struct weir_feed *feed)
{
    const struct weir_ring_identity *identity = &feed->ring.identity;
    feed->ends = weir_sys_allocate(topic->partitions * sizeof *feed->ends);
    if (feed->ends == NULL) {
        return false;
    }
    feed->is_orphan = true;
    feed->was_found = true;
    feed->drained = feed->ring.progress.sequence;
    feed->tariff = weir_share_tariff(&topic->share);
    weir_share_grant(&topic->share, mark_frames(topic, feed));
    topic->is_live = true;
    weir_budget_charge(topic->registry->budget, &topic->share, feed->file.size);
    weir_feed_enlist(topic, feed);
    (void)weir_roster_add(topic->registry->rings,
                          weir_roster_ring(identity->producer_id, identity->topic_id));
    return true;
}
