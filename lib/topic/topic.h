/*
 * A topic: its logs, its producers' rings, and where its copies belong. The registry lists all
 * topics of a store.
 *
 * Topics are counted references, so a deleted one stays in memory, empty and blocked, until its
 * last producer and consumer have let go.
 */
#ifndef WEIR_TOPIC_TOPIC_H
#define WEIR_TOPIC_TOPIC_H

#include "quota/budget.h"
#include "ring/directory.h"

/* Why producers must take the slow path. */
#define WEIR_BLOCKED_DELETED 1U
#define WEIR_BLOCKED_FAULT 2U   /* the drain has failed */
#define WEIR_BLOCKED_OFFLINE 4U /* some partition has no copy that serves */

/* What a log that is not loaded yet must be told. */
#define WEIR_PENDING_UNCLEAN 1U /* it was not closed cleanly */
#define WEIR_PENDING_CUT 2U     /* what was not durable may be lost, as in a power cut */

enum weir_refusal {
    WEIR_REFUSED_RING,
    WEIR_REFUSED_FULL,
    WEIR_REFUSED_SIZE,
    WEIR_REFUSED_FAULT,
    WEIR_REFUSAL_KINDS,
};

/* Masks of brokers, under the registry's lock. The log itself knows which copies it writes. */
struct weir_placement {
    uint32_t placed;         /* may have files of it; those that the log does not write are stale */
    uint32_t wanted;         /* are to be wiped and given a new copy */
    uint32_t leaving;        /* have a copy that goes once it is replaced */
    uint32_t seen;           /* had its directory when the store was opened */
    uint32_t drafted_placed; /* in the checkpoint that is being made */
    uint32_t drafted_current;
    uint32_t recorded_placed;
    uint32_t recorded_current;
    uint64_t recorded_end;    /* of its log, synced or not, in the checkpoint that the open read */
    uint32_t maybe_current;   /* what some catalog on disk may say is current */
    _Atomic uint32_t pending; /* WEIR_PENDING_; changed under `admin` */
};

struct weir_watch {
    weir_backlog_fn *on_cross;
    void *context;
    uint64_t high;
    uint64_t low;
};

struct weir_producer_ring;
struct weir_drain;
struct weir_pending_checkpoint;

/*
 * All topics of a store. The list changes under both `admin` and `lock`, so either will do to read
 * it.
 */
struct weir_registry {
    struct weir_work *work;
    struct weir_storage *storage;
    struct weir_budget *budget;
    struct weir_ring_directory *rings;
    struct weir_mutex lock;                     /* the disk is never touched under it */
    struct weir_topic *topics[WEIR_MAX_TOPICS]; /* by falling priority, then by name */
    uint32_t topic_count;
    _Atomic bool has_durable_changes; /* for the file of durable offsets */
    int64_t durable_offsets_ns;       /* when that may be written next */
};

void weir_registry_init(struct weir_registry *registry, struct weir_budget *budget,
                        struct weir_ring_directory *rings);
void weir_registry_destroy(struct weir_registry *registry);

struct weir_topic {
    struct weir_quota quota;
    struct weir_registry *registry;
    struct weir_placement *placements;
    struct weir_pending_checkpoint *pending_checkpoints; /* of the checkpoint that is being made */
    char name[WEIR_NAME_SIZE];
    uint32_t partitions;
    uint32_t references;
    _Atomic int32_t priority;
    _Atomic uint32_t replicas;
    bool is_live;      /* under `admin`: it has had producers since the store was last closed */
    int64_t expiry_ns; /* the checkpointer's: the age at which to look for old segments */
    struct weir_background_error fault;   /* of the drain, while WEIR_BLOCKED_FAULT is set */
    struct weir_background_error no_room; /* accepted messages cannot be stored */
    struct weir_background_error lost_ring;
    _Atomic uint64_t refusals[WEIR_REFUSAL_KINDS];

    struct {
        /* What producers read for each message, away from what the drain writes. */
        _Alignas(WEIR_CACHE_LINE) _Atomic uint32_t blocked;
        _Atomic uint32_t unfenced; /* producers that leave the fence to whoever sleeps */
        struct weir_wait_set accepted;
    };
    struct {
        _Alignas(WEIR_CACHE_LINE) struct weir_mutex drain_lock; /* for all that follows */
        struct weir_producer_ring *producer_rings;
        struct weir_drain *drain; /* one allocation */
        struct weir_watch watch;
        bool has_helper;        /* a consumer has drained since the drainer's last round */
        bool wants_helper;      /* a producer has had to drain its own ring since then */
        _Atomic bool is_rushed; /* the drainer drains without a pause */
        _Atomic bool is_high;
        _Atomic uint32_t change_count; /* changes whenever a consumer could read further */
        _Atomic bool is_stuck;         /* the drain waits for room or for the disk */
    };
};

/* Every topic of one moment, each with a reference, by falling priority. */
struct weir_topic_snapshot {
    uint32_t count;
    struct weir_topic *topics[WEIR_MAX_TOPICS];
};

void weir_topic_snapshot_take(struct weir_topic_snapshot *snapshot, struct weir_registry *registry);
void weir_topic_snapshot_release(const struct weir_topic_snapshot *snapshot);

/* Fills in the defaults, and refuses what is out of range. */
int weir_topic_complete_options(struct weir_topic_options *options, struct weir_error *error);

/* Under `admin`. Makes a topic with no copies and lists it, or returns NULL for want of memory. */
struct weir_topic *weir_topic_add(struct weir_registry *registry, const char *name, uint64_t id,
                                  const struct weir_topic_options *options);

/* Under `admin`. */
void weir_topic_apply(struct weir_topic *topic, const struct weir_topic_options *options);
void weir_topic_set_live(struct weir_topic *topic, bool is_live);
void weir_topic_unlist(struct weir_topic *topic);

/* Under `admin`, for a topic that is being deleted. Turns its clients away. */
void weir_topic_shut(struct weir_topic *topic);

/*
 * Under `admin`. Retires what is too old, if a check is due or forced. Returns the time until the
 * next check.
 */
int64_t weir_topic_expire(struct weir_topic *topic, bool is_forced);

/* Under `admin` or the registry's lock, unless the store is read-only. No reference is taken. */
struct weir_topic *weir_topic_named(const struct weir_registry *registry, const char *name);
struct weir_topic *weir_topic_with_id(const struct weir_registry *registry, uint64_t id);

/* Takes a reference, or returns NULL. */
struct weir_topic *weir_topic_acquire(struct weir_registry *registry, const char *name);
void weir_topic_retain(struct weir_topic *topic); /* under the registry's lock */
void weir_topic_release(struct weir_topic *topic);

static inline struct weir_log *weir_topic_log(const struct weir_topic *topic, uint32_t partition)
{
    return &topic->quota.logs[partition];
}

int weir_topic_check_partition(const struct weir_topic *topic, uint32_t partition,
                               struct weir_error *error);

int weir_topic_fail_deleted(const struct weir_topic *topic, struct weir_error *error);

/* Tells its consumers, and producers that wait for their ring, to look again. */
void weir_topic_announce(struct weir_topic *topic);

void weir_topic_update_blocked(struct weir_topic *topic);
uint64_t weir_topic_backlog(const struct weir_topic *topic);

/* Where a seek in one partition leads. */
int weir_topic_resolve(struct weir_topic *topic, uint32_t partition, uint32_t whence,
                       int64_t target, uint64_t *offset, struct weir_error *error);

/* What keeps a topic from storing or syncing its messages, or WEIR_OK. */
int weir_topic_status(struct weir_topic *topic, struct weir_error *error);
int weir_topic_check_online(const struct weir_topic *topic, struct weir_error *error);

void weir_topic_set_watch(struct weir_topic *topic, struct weir_watch watch);

/* Says what a log must be told when it is loaded: WEIR_PENDING_ flags. */
void weir_topic_set_pending(struct weir_topic *topic, uint32_t partition, uint32_t pending);
void weir_topic_set_recorded_end(struct weir_topic *topic, uint32_t partition, uint64_t end);

void weir_topic_count_refusal(struct weir_topic *topic, enum weir_refusal refusal);
void weir_topic_restore_refusals(struct weir_topic *topic,
                                 const uint64_t refusals[WEIR_REFUSAL_KINDS]);

/* A producer starts or stops leaving the fence after each message to whoever sleeps. */
void weir_topic_count_unfenced(struct weir_topic *topic, bool is_unfenced);

#endif
