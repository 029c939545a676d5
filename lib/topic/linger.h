/*
 * When the drainer drains a topic. While messages flow it comes by once a linger, and producers
 * never wake it. When a round finds that nothing was published, it arms their wait set and sleeps
 * until one of them wakes it.
 */
#ifndef WEIR_TOPIC_LINGER_H
#define WEIR_TOPIC_LINGER_H

#include "topic/topic.h"

/*
 * Drains if that is the drainer's to do, and checks the backlog's watch. Returns when to come back.
 */
int64_t weir_linger_drain(struct weir_topic *topic, int64_t now_ns);

/* With the drain locked. A client has drained, which changes when the drainer comes next. */
static inline void weir_linger_note_consumer_drain(struct weir_topic *topic)
{
    weir_assert(weir_holds(&topic->drain_lock));
    topic->has_helper = true;
}

static inline void weir_linger_note_producer_drain(struct weir_topic *topic)
{
    weir_assert(weir_holds(&topic->drain_lock));
    topic->wants_helper = true;
}

#endif
