/*
 * The balancer: the one owner of a bus's parts, and the place where they are changed together.
 *
 * It is never on the path of a message. Producers and consumers hold their topics directly, and
 * come here to open and to close, for which the catalog's lock is enough. `admin` makes one change
 * of topics or brokers happen at a time. That may wait for a broker's disk, so nothing else waits
 * for `admin`.
 */
#ifndef WEIR_BALANCER_BALANCER_H
#define WEIR_BALANCER_BALANCER_H

#include "client/client.h"
#include "group/member.h"
#include "store/store.h"
#include "topic/producer_ring.h"

struct weir_balancer {
    struct weir_work work;
    struct weir_clients clients;
    struct weir_storage storage;
    struct weir_ring_directory rings;
    struct weir_budget budget;
    struct weir_registry registry;
    struct weir_coordinator coordinator;
    struct weir_store store;
    struct weir_mutex admin;
    _Atomic bool has_backup;
    uint32_t generation; /* of the process, which a fork changes */
};

/* Makes the parts, with no store open yet. */
void weir_balancer_init(struct weir_balancer *balancer, const struct weir_bus_options *options,
                        struct weir_work_hooks hooks);
void weir_balancer_destroy(struct weir_balancer *balancer);

/* Checks a handle that a user passed. With `writes`, a read-only bus is refused. */
int weir_balancer_check(const struct weir_balancer *balancer, bool writes,
                        struct weir_error *error);

/* Checks the handle and the name, and takes a reference. */
int weir_balancer_find_topic(struct weir_balancer *balancer, const char *name,
                             struct weir_topic **topic, struct weir_error *error);

/* Says whether a backup is under way, and returns whether one was. */
static inline bool weir_balancer_set_backup(struct weir_balancer *balancer, bool has_backup)
{
    return atomic_exchange(&balancer->has_backup, has_backup);
}

/* Does nothing in the child of a fork. */
void weir_balancer_wake_client(struct weir_balancer *balancer, struct weir_client *client);

/* Makes a producer's ring, after the checkpoint that says that its topic has producers. */
int weir_balancer_add_ring(struct weir_balancer *balancer, struct weir_topic *topic,
                           uint64_t *ring_bytes, struct weir_producer_ring **producer_ring,
                           struct weir_error *error);

/* Joins or makes a group, and records any subscription that is new. */
int weir_balancer_join(struct weir_balancer *balancer, struct weir_member *member,
                       const char *group, const char *const *topics, bool from_end,
                       struct weir_error *error);
void weir_balancer_leave(struct weir_balancer *balancer, struct weir_member *member);

/*
 * Claims the room for a group's subscriptions that are new, and takes the catalog's lock. After a
 * success, the second call unlocks and ends the claim.
 */
int weir_balancer_begin_group(struct weir_balancer *balancer, const char *group,
                              const char *const *topics, size_t topic_count,
                              struct weir_account *claim, struct weir_error *error);
void weir_balancer_end_group(struct weir_balancer *balancer, struct weir_account *claim);

#endif
