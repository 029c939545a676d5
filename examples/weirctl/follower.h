/*
 * Tells a read-only consumer when the log has gone from under it.
 *
 * A read-only bus keeps to the copies that existed when it opened, and learns of a move or a
 * deletion only when a partition's directory has gone. Until then that looks like an eviction, and
 * in a partition that had no files like a quiet topic. So its view is compared with that of a newly
 * opened bus.
 */
#ifndef WEIRCTL_FOLLOWER_H
#define WEIRCTL_FOLLOWER_H

#include "commands.h"
#include "probe.h"
#include "snapshot.h"

struct follower {
    const struct request *request; /* its first operand is the topic */
    uint32_t partition;            /* or WEIR_ALL_PARTITIONS */
    uint32_t suspicions;           /* looks in a row that found a partition cut off */
    int64_t next_look_ns;
    bool has_gaps;
    struct range gaps[WEIR_MAX_PARTITIONS]; /* the last that was put down to retention */
};

/* Cheap between looks, which are a second or more apart. Reports why it fails. */
enum status follower_check(struct follower *follower);

void follower_note_gap(struct follower *follower, const struct weir_message *gap);

/* Fails, and reports it, if a gap's messages have only moved since the topic was as `opened`. */
enum status follower_check_gaps(const struct follower *follower,
                                const struct topic_snapshot *opened);

#endif
