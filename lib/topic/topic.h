/*
 * A topic: its logs, its producers' rings, and where its copies belong. The registry lists all
 * topics of a store.
 *
 * Topics are counted references, so a deleted one stays in memory, empty and blocked, until its
 * last producer and consumer have let go.
 */
#ifndef WEIR_TOPIC_TOPIC_H
#define WEIR_TOPIC_TOPIC_H

#include "log/sync_queue.h"
#include "quota/budget.h"
#include "rewrite/lookup.h"
#include "rewrite/rewriter.h"
#include "ring/directory.h"

/* Why producers must take the slow path. */
#define WEIR_BLOCKED_DELETED 1U
#define WEIR_BLOCKED_FAULT 2U   /* the drain has failed */
#define WEIR_BLOCKED_OFFLINE 4U /* some partition has no copy that serves */

/* What a log that is not loaded yet must be told. */
#define WEIR_PENDING_UNCLEAN 1U /* it was not closed cleanly */
#define WEIR_PENDING_CUT 2U     /* what was not durable may be lost, as in a power cut */
#define WEIR_PENDING_UNEVEN 4U  /* some of its current copies may lack what the others have */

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
    uint32_t dismissed;      /* have one that is written only until no catalog calls it current */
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

/* The working memory of so many drains at once is kept between them. */
#define WEIR_IDLE_DRAINS 4U

struct weir_producer_ring;
struct weir_drain;
struct weir_pending_checkpoint;

/*
 * All topics of a store. The list changes under `admin`, the catalog's lock and `lock` together, so
 * any of them will do to read it.
 */
struct weir_registry {
    struct weir_work *work;
    struct weir_storage *storage;
    struct weir_budget *budget;
    struct weir_ring_directory *rings;
    struct weir_mutex lock;                     /* the disk is never touched under it */
    struct weir_topic *topics[WEIR_MAX_TOPICS]; /* by falling priority, then by name */
    uint32_t topic_count;
    uint32_t drainer_count;
    uint32_t drainer_brokers[WEIR_DRAINERS]; /* of the topics that each serves, or 0 */
    struct weir_mutex watch_lock;
    struct weir_sync_queue queues[WEIR_MAX_BROKERS];
    _Atomic bool has_durable_changes; /* for the file of durable offsets */
    int64_t durable_offsets_ns;       /* when that may be written next */
};

void weir_registry_init(struct weir_registry *registry, struct weir_budget *budget,
                        struct weir_ring_directory *rings);
void weir_registry_destroy(struct weir_registry *registry);

struct weir_topic {
    struct weir_quota quota;
    struct weir_rewriter rewriter;
    struct weir_lookups lookups;
    struct weir_registry *registry;
    struct weir_placement *placements;
    struct weir_pending_checkpoint *pending_checkpoints; /* of the checkpoint that is being made */
    char name[WEIR_NAME_SIZE];
    uint32_t partitions;
    uint32_t references;
    _Atomic int32_t priority;
    _Atomic uint32_t replicas;
    bool is_live; /* under the catalog's lock: it has had producers since the last close */
    struct weir_background_error fault;   /* of the drain, while WEIR_BLOCKED_FAULT is set */
    struct weir_background_error no_room; /* accepted messages cannot be stored */
    struct weir_background_error lost_ring;
    struct weir_background_error failed_chore;
    _Atomic uint64_t refusals[WEIR_REFUSAL_KINDS];
    _Atomic uint64_t duplicates;
    uint32_t recorded_ids; /* under the catalog's lock: the `dedup_ids` of its file of ids, or 0 */
    struct weir_watch watch; /* under the registry's `watch_lock` */
    _Atomic bool has_watch;
    _Atomic bool is_high;

    /* These belong to the drainer that has set `is_tended`. */
    _Atomic bool is_tended;
    uint32_t epoch;         /* the storage's, when its copies were last planned */
    uint32_t failed_chores; /* to be tried again at `retry_ns` */
    uint32_t next_prepared; /* the partition whose turn it is to get a spare */
    int64_t retry_ns;
    int64_t expiry_ns; /* the age at which to look for old segments */

    struct {
        /* What producers read for each message, away from what the drain writes. */
        _Alignas(WEIR_CACHE_LINE) _Atomic uint32_t blocked;
        _Atomic uint32_t unfenced; /* producers that leave the fence to whoever sleeps */
        struct weir_wait_set accepted;
    };
    struct {
        _Alignas(WEIR_CACHE_LINE) struct weir_mutex rings_lock;
        struct weir_producer_ring *producer_rings;
        _Atomic uint64_t accepted_before; /* through rings that are gone, or were recovered */
        _Atomic uint32_t stuck_rings;     /* whose drain waits for room or for the disk */
        struct weir_drain *_Atomic idle_drains[WEIR_IDLE_DRAINS];
        _Atomic uint32_t late_reads;   /* counts consumers' reads of what was stored already */
        _Atomic uint32_t tended_reads; /* that count, at the drainer's last visit */
        _Atomic int64_t rest_ns; /* until then, a drainer that is woken does only the chores */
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

/* Under `admin`. Makes a topic with a quota and no copies, or returns NULL for want of memory. */
struct weir_topic *weir_topic_make(struct weir_registry *registry, const char *name, uint64_t id,
                                   const struct weir_topic_options *options);

/* Under `admin` and the catalog's lock. */
void weir_topic_enlist(struct weir_topic *topic);
void weir_topic_unlist(struct weir_topic *topic);
void weir_topic_apply(struct weir_topic *topic, const struct weir_topic_options *options);

/* Under `admin`. Returns a table of ids for each of its logs, or NULL for want of memory. */
struct weir_id_table *weir_topic_make_id_tables(const struct weir_topic *topic, uint64_t dedup_ids);

/* Gives them to the logs if it `applies` them, and frees what is left over. */
void weir_topic_end_id_tables(struct weir_topic *topic, struct weir_id_table *tables, bool applies);

/* Under the catalog's lock. */
void weir_topic_set_recorded_ids(struct weir_topic *topic, uint32_t recorded_ids);
void weir_topic_set_live(struct weir_topic *topic, bool is_live);

/* Under `admin`, for a topic that is being deleted. Turns its clients away. */
void weir_topic_shut(struct weir_topic *topic);

/* Under any lock of the list, unless the store is read-only. No reference is taken. */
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

static inline bool weir_topic_is_deleted(const struct weir_topic *topic)
{
    return (atomic_load(&topic->blocked) & WEIR_BLOCKED_DELETED) != 0;
}

/* A commit may have made room, or lowered the backlog. */
void weir_topic_note_commit(struct weir_topic *topic);

/*
 * A consumer is behind. It reads what others drained more slowly than what it drains itself, so
 * those who could keep it behind a flood give it time to catch up.
 */
static inline void weir_topic_count_late_read(struct weir_topic *topic)
{
    atomic_fetch_add_explicit(&topic->late_reads, 1, memory_order_relaxed);
}

void weir_topic_update_blocked(struct weir_topic *topic);
uint64_t weir_topic_backlog(const struct weir_topic *topic);

/* Where a seek in one partition leads. */
int weir_topic_resolve(struct weir_topic *topic, uint32_t partition, uint32_t whence,
                       int64_t target, uint64_t *offset, struct weir_error *error);

/* What keeps a topic from storing or syncing its messages, or WEIR_OK. */
int weir_topic_status(struct weir_topic *topic, struct weir_error *error);
int weir_topic_check_online(const struct weir_topic *topic, struct weir_error *error);

/* Says what a log must be told when it is loaded: WEIR_PENDING_ flags. */
void weir_topic_set_pending(struct weir_topic *topic, uint32_t partition, uint32_t pending);
void weir_topic_set_recorded_end(struct weir_topic *topic, uint32_t partition, uint64_t end);

void weir_topic_restore_duplicates(struct weir_topic *topic, uint64_t duplicates);
void weir_topic_count_refusal(struct weir_topic *topic, enum weir_refusal refusal);
void weir_topic_restore_refusals(struct weir_topic *topic,
                                 const uint64_t refusals[WEIR_REFUSAL_KINDS]);

/* A producer starts or stops leaving the fence after each message to whoever sleeps. */
void weir_topic_count_unfenced(struct weir_topic *topic, bool is_unfenced);

#endif
