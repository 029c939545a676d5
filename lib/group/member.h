/*
 * A consumer's membership of its group: joining, handing partitions over, committing and stalling.
 *
 * A rebalance only names each partition's next owner. The partition changes hands when its owner
 * yields it, leaves, or is declared stalled, and gets a new tenure each time, by which late commits
 * are refused.
 */
#ifndef WEIR_GROUP_MEMBER_H
#define WEIR_GROUP_MEMBER_H

#include "group/cursors.h"

#include "base/bitset.h"
#include "client/client.h"

/* The values of `presence`. A higher one is the time at which the member was first seen away. */
#define WEIR_MEMBER_POLLING 0
#define WEIR_MEMBER_AWAY 1
#define WEIR_MEMBER_PARKED 2 /* waiting on its descriptor */
#define WEIR_MEMBER_STALLED 3

/* A member's part in one subscription. */
struct weir_membership {
    struct weir_subscription *subscription;
    struct weir_bitset changed; /* the partitions whose assignment the member must look at */
};

struct weir_member {
    struct weir_member *next;
    struct weir_coordinator *coordinator;
    struct weir_group *group;
    struct weir_client *client;
    struct weir_membership *memberships; /* the caller's array, one for each of its topics */
    size_t membership_count;
    int64_t stall_timeout_ns;
    uint32_t index; /* during a rebalance */
    _Atomic int64_t presence;
    _Atomic bool has_changes;
    _Atomic bool has_peers;
    struct weir_cursors_copy copy;
    bool counts_attempts;
    _Atomic bool is_stalled;
};

struct weir_member_options {
    struct weir_client *client;
    struct weir_membership *memberships;
    size_t membership_count;
    int64_t stall_timeout_ns;
    bool counts_attempts;
};

void weir_member_init(struct weir_member *member, struct weir_coordinator *coordinator,
                      const struct weir_member_options *options);

/* Under the catalog's lock. Finds or makes its group and subscriptions. Returns 1 if some must be
 * recorded. */
int weir_member_subscribe(struct weir_member *member, const char *group, const char *const *topics,
                          bool from_end, struct weir_error *error);
void weir_member_join(struct weir_member *member);
void weir_member_leave(struct weir_member *member);

void weir_member_enter_poll(struct weir_member *member);
void weir_member_leave_poll(struct weir_member *member, bool is_parked);

/* The consumer calls this before it takes from its sets of changed partitions. */
void weir_member_clear_changes(struct weir_member *member);

/* Tries again a rebalance that ran out of memory. Returns false if it does so again. */
bool weir_member_settle_group(struct weir_member *member);

/* Counts all that it owns of one subscription as changed. */
void weir_member_recall_owned(struct weir_member *member, size_t subscription);

/* Declares the stalls that are due, and returns when to look again. */
int64_t weir_members_watch(struct weir_coordinator *coordinator);

/* The topic that a subscription is bound to now, with a reference; or NULL. */
struct weir_topic *weir_member_topic(const struct weir_member *member, size_t subscription);

/* A member's claim to one partition, which is good while its tenure is the assignment's. */
struct weir_lease {
    struct weir_topic *topic;
    size_t subscription;
    uint32_t partition;
    uint32_t tenure; /* 0 if the member does not own it */
};

/* Sets the tenure and, if there is one, the commit. Returns whether the member should yield. */
bool weir_member_look(const struct weir_member *member, struct weir_lease *lease,
                      struct weir_commit *commit);
void weir_member_yield(struct weir_member *member, const struct weir_lease *lease);

/* Puts a partition back among the changed ones, for the consumer's next look. */
void weir_member_look_again(struct weir_member *member, const struct weir_lease *lease);

/* Stores a commit, or returns false if the tenure is over. It may fault on the cursors file. */
bool weir_member_store(struct weir_member *member, const struct weir_lease *lease,
                       const struct weir_commit *commit);

#endif
