/*
 * What a topic's drainer does for it: draining at the linger, and the chores that need its disks.
 *
 * Topics that lie on the same brokers share a drainer. So one that waits for a frozen disk holds up
 * only topics that need that disk anyway.
 *
 * While messages flow the drainer comes by once a linger, and producers never wake it. When a round
 * finds that nothing was published, it arms their wait set and sleeps until one of them wakes it.
 */
#ifndef WEIR_TOPIC_TEND_H
#define WEIR_TOPIC_TEND_H

#include "topic/topic.h"

/* Both are for the drainer in `slot`, and return when it should come back. */
int64_t weir_tend_rings(struct weir_topic *topic, uint32_t slot, int64_t now_ns);
int64_t weir_tend_chores(struct weir_topic *topic, uint32_t slot, int64_t now_ns);

/* No callback of the former watch runs once this has returned. */
void weir_tend_set_watch(struct weir_topic *topic, struct weir_watch watch);

#endif
