/*
 * Replaying the rings that an earlier owner of the store left. Their messages are stored, except
 * for those that a log's tail has already.
 */
#ifndef WEIR_TOPIC_REPLAY_H
#define WEIR_TOPIC_REPLAY_H

#include "format/record.h"
#include "topic/producer_ring.h"

/* Lists a recovered ring among the topic's. Returns false for want of memory. */
bool weir_replay_adopt(struct weir_topic *topic, struct weir_producer_ring *producer_ring);

/* Notes a record in a log's tail, which a recovered ring may still hold. */
void weir_replay_note_stored(struct weir_topic *topic, uint32_t partition,
                             const struct weir_origin *origin);

/* A log has failed to load, and the copy that was noted may not return. */
void weir_replay_forget_stored(struct weir_topic *topic, uint32_t partition);

/* Before the logs that were read are started: has the drain skip the frames that they hold. */
void weir_replay_skip_stored(struct weir_topic *topic);

bool weir_replay_has_rings(struct weir_topic *topic);

#endif
