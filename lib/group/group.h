/*
 * Groups and their subscriptions to topics. The coordinator lists all groups of a store.
 *
 * A subscription goes by the topic's name and outlives the topic, so that a group notices when one
 * is made again. A consumer without a group has a nameless one, which is never stored and holds
 * nothing back. Assignments are under the registry's lock.
 */
#ifndef WEIR_GROUP_GROUP_H
#define WEIR_GROUP_GROUP_H

#include "group/commit.h"
#include "topic/topic.h"

struct weir_member;

/* One partition of a subscription. */
struct weir_assignment {
    struct weir_commit commit;
    struct weir_member *owner;
    struct weir_member *next_owner; /* who should own it */
    uint32_t tenure;                /* changes with each new owner, like a generation in Kafka */
    bool is_fenced;                 /* it is being reset, and gets no owner meanwhile */
};

struct weir_subscription {
    struct weir_subscription *next;
    struct weir_group *group;
    struct weir_topic *topic; /* NULL while there is none of that name */
    struct weir_assignment *assignments;
    /* Orders the writes to `file`. That and `id` change under both this and `admin`. */
    struct weir_mutex cursors_lock;
    struct weir_mapped file;
    uint64_t id; /* names the file */
    /* Under the registry's lock: a commit that is not in the file yet, and the offset that is. */
    const struct weir_assignment *saving;
    uint64_t saved_offset;
    uint32_t partitions;
    bool is_tentative; /* the call that made it may yet fail */
    char topic_name[WEIR_NAME_SIZE];
};

struct weir_group {
    struct weir_group *next;
    struct weir_subscription *subscriptions; /* by topic name */
    struct weir_member *members;
    uint32_t member_count;
    bool is_unsettled; /* a rebalance ran out of memory, and is to be tried again */
    char name[WEIR_NAME_SIZE];
};

/* All groups of a store. Its lists change under both the catalog's lock and the registry's lock. */
struct weir_coordinator {
    struct weir_registry *registry;
    struct weir_work *work;
    struct weir_storage *storage;
    struct weir_budget *budget;
    struct weir_ring_directory *rings;
    struct weir_group *groups; /* by name; the nameless ones of lone consumers come first */
    uint32_t next_tenure;
    _Atomic bool is_watching_members;
};

void weir_coordinator_init(struct weir_coordinator *coordinator, struct weir_registry *registry);

/* What follows is called under the catalog's lock, unless it says otherwise. */

struct weir_group *weir_group_named(const struct weir_coordinator *coordinator, const char *name);

/* Finds or makes a group. An empty name always makes one. */
int weir_group_obtain(struct weir_coordinator *coordinator, const char *name,
                      struct weir_group **group, struct weir_error *error);
void weir_group_unlist(struct weir_coordinator *coordinator, const struct weir_group *group);

/* Frees a group that is not listed, and removes its files unless `is_kept`. */
void weir_group_destroy(struct weir_coordinator *coordinator, struct weir_group *group,
                        bool is_kept);

/* Finds or makes a subscription, which is not bound yet if it is new. NULL for want of memory. */
struct weir_subscription *weir_group_subscribe(struct weir_coordinator *coordinator,
                                               struct weir_group *group, const char *topic_name);

/* Gives a subscription fresh assignments on a topic, or with NULL takes them away. */
bool weir_subscription_bind(struct weir_coordinator *coordinator,
                            struct weir_subscription *subscription, struct weir_topic *topic,
                            uint32_t flags);

/* Frees the subscriptions that are tentative, and the group if that leaves it none. */
void weir_group_withdraw(struct weir_coordinator *coordinator, struct weir_group *group);
void weir_group_confirm(struct weir_group *group);

/* Rebinds the subscriptions to a topic that was just made or deleted. Returns whether any was. */
bool weir_groups_rebind(struct weir_coordinator *coordinator, struct weir_topic *topic,
                        bool is_gone);

/* Under the registry's lock. Tells a log its lowest commit, and returns the highest reach. */
uint64_t weir_groups_update_lowest_commit(const struct weir_coordinator *coordinator,
                                          struct weir_topic *topic, uint32_t partition);

/* Does that for every log, taking the lock itself, and tells whoever waits for room. */
void weir_groups_update_lowest_commits(struct weir_coordinator *coordinator);

static inline bool weir_partition_is_meant(uint32_t chosen, uint32_t partition)
{
    return chosen == WEIR_ALL_PARTITIONS || chosen == partition;
}

/*
 * Resetting one partition or all, for which `commits` comes with new offsets. The first call takes
 * them from their owners, and completes the commits for a checkpoint to record. The second makes
 * those the group's, or with NULL leaves the old ones, and hands the partitions out again.
 */
void weir_subscription_begin_reset(struct weir_coordinator *coordinator,
                                   struct weir_subscription *subscription, uint32_t partition,
                                   struct weir_commit *commits);
void weir_subscription_end_reset(struct weir_coordinator *coordinator,
                                 struct weir_subscription *subscription,
                                 const struct weir_commit *commits);

/* While the store opens: take what the offsets say. */
void weir_subscription_restore(struct weir_subscription *subscription, uint64_t id);
void weir_subscription_restore_commit(struct weir_subscription *subscription, uint32_t partition,
                                      const struct weir_commit *commit);

#endif
