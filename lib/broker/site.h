/*
 * The store's directory and its brokers, with what all logs share: the cache of open files, the
 * count of bytes on disk, and the clock of ages.
 */
#ifndef WEIR_BROKER_SITE_H
#define WEIR_BROKER_SITE_H

#include "base/bytes.h"
#include "base/error.h"
#include "broker/broker.h"
#include "broker/cache.h"
#include "os/access.h"
#include "os/fork.h"
#include "work/work.h"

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
};

void weir_site_init(struct weir_site *site, struct weir_work *work,
                    const struct weir_bus_options *options);
void weir_site_destroy(struct weir_site *site);

void weir_site_give_chores(struct weir_site *site, uint32_t volumes);

/* The clock of ages. It never runs faster than real time, whatever happens to the wall clock. */
int64_t weir_site_age_ns(const struct weir_site *site);
void weir_site_set_age(struct weir_site *site, int64_t age_at_boot_ns);
void weir_site_age_at_least(struct weir_site *site, int64_t age_ns);

/* Describes a failed call on a file of a volume. */
int weir_site_fail(struct weir_site *site, uint32_t volume, int result, const char *action,
                   const char *path, struct weir_error *error);
void weir_site_path(struct weir_site *site, uint32_t volume, char path[WEIR_PATH_SIZE]);
void weir_site_take_online(struct weir_site *site, uint32_t volume);
void weir_site_take_offline(struct weir_site *site, uint32_t volume,
                            const struct weir_error *problem);

/* Whether a broker lies outside the store's directory. */
bool weir_site_is_outside(struct weir_site *site, uint32_t broker);

#endif
