/*
 * Tells a read-only follower when nothing more can reach it.
 *
 * A read-only bus keeps to the copies that existed when it opened. If a partition moves to another
 * broker, or its topic is deleted, that looks like a quiet topic. So the follower's ends are now
 * and then compared with those that a newly opened bus sees.
 */
#ifndef WEIRCTL_FOLLOWER_H
#define WEIRCTL_FOLLOWER_H

#include "commands.h"

struct follower {
    const struct request *request; /* its first operand is the topic */
    uint32_t partition;            /* or WEIR_ALL_PARTITIONS */
    uint32_t suspicions;           /* looks in a row that found a partition cut off */
    int64_t next_look_ns;
};

/* Cheap between looks, which are a second or more apart. Reports why it fails. */
enum status follower_check(struct follower *follower);

#endif
