/*
 * What logs share: a site for the whole store, a volume for each broker, a shelf for each topic.
 *
 * The ledger counts the bytes of files, and no file is made or grown before it is paid for, which
 * is what keeps the store within its budget. Its lock is a leaf, and also guards the spares.
 */
#ifndef WEIR_BROKER_SITE_H
#define WEIR_BROKER_SITE_H

#include "base/bytes.h"
#include "base/error.h"
#include "broker/cache.h"
#include "os/access.h"
#include "os/fork.h"
#include "work/work.h"

/* A topic's folder is its name and this. */
#define WEIR_FOLDER_SUFFIX (sizeof ".0000.0123456789abcdef" - 1)
#define WEIR_FOLDER_SIZE (WEIR_NAME_SIZE + 32)

struct weir_identity {
    uint64_t store_id;
    uint64_t uid; /* tells it from an earlier broker that had the same id */
    uint32_t id;
};

struct weir_broker {
    struct weir_identity identity;
    struct weir_claim claim;
    uint32_t flags;
    char location[WEIR_PATH_SIZE]; /* absolute, or relative to the store if it lies inside */
};

struct weir_volume {
    _Atomic int directory;       /* its number stays the same when the broker returns */
    _Atomic uint32_t generation; /* counts those returns */
    _Atomic bool is_readable_mapped;
    _Atomic bool is_writable_mapped;
    _Atomic bool is_dirty;  /* something on it awaits a sync */
    _Atomic bool is_urgent; /* and somebody awaits that sync */
    _Atomic bool has_chores;
    _Atomic uint32_t demands; /* for a sync, since the last one started */
    _Atomic uint32_t readers;
    _Atomic uint64_t appended_bytes;
    _Atomic uint64_t bytes;
    _Atomic uint64_t messages;
    _Atomic uint64_t read_bytes;
    _Atomic uint64_t syncs;
    _Atomic int64_t sync_total_ns;
    _Atomic int64_t sync_max_ns;
    char path[WEIR_PATH_SIZE]; /* with `problem`, under the ledger's lock */
    struct weir_error problem;
};

struct weir_site {
    struct weir_work *work;
    int directory; /* of the store */
    uint64_t device;
    uint64_t inode;
    struct weir_claim claim;
    char path[WEIR_PATH_SIZE];
    struct weir_broker brokers[WEIR_MAX_BROKERS];
    _Atomic uint32_t known; /* masks of brokers, which change under `admin` */
    _Atomic uint32_t leaving;
    bool has_counter;
    bool can_fence_others;
    struct weir_cache cache;
    struct weir_mutex ledger_lock;
    uint64_t budget_bytes;
    uint64_t used_bytes;
    uint64_t promised_bytes;  /* the used ones, and the unused part of each reserve */
    _Atomic uint32_t online;  /* a mask of volumes */
    _Atomic uint32_t culprit; /* the volume of the last weir_site_fail */
    _Atomic int64_t age_base_ns;
    struct weir_access access;
    uint32_t append_mode;
    bool is_read_only;
    bool may_map;
    bool has_fast_crc;
    _Atomic uint32_t dropping; /* spares that are being deleted */
    struct weir_event dropped;
    struct weir_volume volumes[WEIR_MAX_BROKERS];
};

struct weir_segment;

struct weir_shelf {
    struct weir_site *site;
    uint64_t topic_id;
    uint32_t partitions;
    char folder[WEIR_FOLDER_SIZE];
    _Atomic uint32_t segment_bytes;
    _Atomic uint32_t segment_messages;
    _Atomic int64_t max_age_ns; /* or 0 */
    _Atomic bool is_resident;   /* small enough to stay mapped while it goes round */
    _Atomic uint64_t content;   /* the bytes of one copy that only retention can free */
    uint64_t limit_bytes;       /* from here on, under the ledger's lock */
    uint64_t reserve_bytes;
    uint64_t disk_bytes;
    struct weir_segment *spares;
};

/* No segment spans more than this, so no message outlives its limit by more. */
static inline int64_t weir_age_grain_ns(int64_t max_age_ns)
{
    return max_age_ns / 8 + 1;
}

void weir_site_init(struct weir_site *site, struct weir_work *work,
                    const struct weir_bus_options *options);
void weir_site_destroy(struct weir_site *site);

void weir_site_give_chores(struct weir_site *site, uint32_t volumes);

/* The clock of ages. It never runs faster than real time, whatever happens to the wall clock. */
int64_t weir_site_age_ns(const struct weir_site *site);
void weir_site_age_at_least(struct weir_site *site, int64_t age_ns);

/* Describes a failed call on a file of a volume. */
int weir_site_fail(struct weir_site *site, uint32_t volume, int result, const char *action,
                   const char *path, struct weir_error *error);
void weir_site_path(struct weir_site *site, uint32_t volume, char path[WEIR_PATH_SIZE]);
void weir_site_take_offline(struct weir_site *site, uint32_t volume,
                            const struct weir_error *problem);

/* Pays for a file that belongs to no topic, if the budget has room or `must` be overdrawn. */
bool weir_site_pay(struct weir_site *site, uint64_t bytes, bool must);
void weir_site_refund(struct weir_site *site, uint64_t bytes);

/* The same for a topic's files. */
bool weir_shelf_pay(struct weir_shelf *shelf, uint64_t bytes, bool must);
void weir_shelf_refund(struct weir_shelf *shelf, uint64_t bytes);
uint64_t weir_shelf_room(struct weir_shelf *shelf);
uint64_t weir_shelf_disk(struct weir_shelf *shelf);
void weir_shelf_set_limits(struct weir_shelf *shelf, uint64_t limit_bytes, uint64_t reserve_bytes);

/* Whether a broker lies outside the store's directory. */
bool weir_site_is_outside(struct weir_site *site, uint32_t broker);

#endif
