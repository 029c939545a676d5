/*
 * A copy of everything that the balancer lists, which outlives its bus.
 *
 * The lists are sized and then filled, so nothing else may be making topics or groups on the bus.
 */
#ifndef WEIRCTL_SNAPSHOT_H
#define WEIRCTL_SNAPSHOT_H

#include <weir.h>

struct topic_snapshot {
    struct weir_topic_info info;
    struct weir_topic_options options;
    struct weir_partition_info *partitions;
    size_t partition_count;
    uint64_t stored;   /* messages, ever */
    uint64_t retained; /* offsets, now; shedding leaves some without a message */
};

struct snapshot {
    int64_t taken_ns; /* monotonic */
    struct weir_bus_stats bus;
    struct weir_error problem; /* its code is WEIR_OK if there is none */
    struct weir_broker_info brokers[WEIR_MAX_BROKERS];
    size_t broker_count;
    struct topic_snapshot *topics;
    size_t topic_count;
    struct weir_group_info *cursors; /* by group, topic and partition */
    size_t cursor_count;
};

/* One group in one topic: a run of a snapshot's cursors, and their totals. */
struct subscription {
    const struct weir_group_info *cursors;
    size_t cursor_count;
    uint64_t committed;
    uint64_t lag_messages;
    uint64_t lag_bytes;
    int64_t lag_ns; /* the worst */
};

/* Free the snapshot even after a failure. */
int snapshot_take(struct snapshot *snapshot, struct weir_bus *bus, struct weir_error *error);
void snapshot_free(struct snapshot *snapshot);

/* Fills all of a zeroed topic but the counts in its `info`. The caller frees its `partitions`. */
int snapshot_take_topic(struct topic_snapshot *topic, struct weir_balancer *balancer,
                        const char *name, struct weir_error *error);

/* The duplicates that all topics together have ever dropped. */
uint64_t snapshot_duplicates(struct weir_balancer *balancer);

/* Totals the run of cursors that starts at `first`. */
struct subscription snapshot_subscription(const struct snapshot *snapshot, size_t first);

/* Words for the library's numbers. */
const char *snapshot_broker_state(const struct weir_broker_info *broker);
const char *snapshot_partition_state(const struct topic_snapshot *topic, size_t partition);
const char *snapshot_policy(const struct topic_snapshot *topic);
const char *snapshot_compression(const struct topic_snapshot *topic);

/* The ids in a mask of brokers, such as "0,2". */
struct broker_ids {
    char text[3 * WEIR_MAX_BROKERS];
};

struct broker_ids snapshot_broker_ids(uint32_t mask);

#endif
