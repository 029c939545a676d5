/*
 * A copy of everything that the balancer lists, which outlives its bus.
 *
 * An owner's bus runs on meanwhile, so the lists are not of one instant.
 */
#ifndef WEIRCTL_SNAPSHOT_H
#define WEIRCTL_SNAPSHOT_H

#include "proxy.h"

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
    bool is_live;              /* it is the owner's, and has what only that one knows */
    struct weir_broker_info *brokers;
    size_t broker_count;
    struct weir_client_info *clients;
    size_t client_count;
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
int snapshot_take(struct snapshot *snapshot, struct proxy *proxy, struct weir_error *error);

/* Returns whether the store has an owner that gave one. If not, there is nothing to free. */
bool snapshot_ask_owner(struct snapshot *snapshot, const char *directory, bool warns);
void snapshot_free(struct snapshot *snapshot);

/* Fills all of a zeroed topic but the counts in its `info`. The caller frees its `partitions`. */
int snapshot_take_topic(struct topic_snapshot *topic, struct proxy *proxy, const char *name,
                        struct weir_error *error);

/* A topic's counts, which are zero if they cannot be had. */
struct weir_topic_info snapshot_topic_info(struct proxy *proxy, const char *name);

/* Totals the run of cursors that starts at `first`. */
struct subscription snapshot_subscription(const struct snapshot *snapshot, size_t first);

/* Words for the library's numbers. */
const char *snapshot_broker_state(const struct weir_broker_info *broker);
const char *snapshot_partition_state(const struct topic_snapshot *topic, size_t partition);
const char *snapshot_client_state(const struct weir_client_info *client);
const char *snapshot_policy(const struct topic_snapshot *topic);
const char *snapshot_compression(const struct topic_snapshot *topic);

/* The ids in a mask of brokers, such as "0,2". */
struct broker_ids {
    char text[3 * WEIR_MAX_BROKERS];
};

struct broker_ids snapshot_broker_ids(uint32_t mask);

#endif
