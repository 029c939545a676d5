/*
 * The store's directory and its brokers, with what all logs share: the cache of open files, the
 * accounts of disk, and the store's age, which is the clock that retention goes by.
 */
#ifndef WEIR_BROKER_STORAGE_H
#define WEIR_BROKER_STORAGE_H

#include "base/bytes.h"
#include "base/error.h"
#include "broker/account.h"
#include "broker/broker.h"
#include "broker/cache.h"
#include "format/extras.h"
#include "os/access.h"
#include "os/fork.h"
#include "work/work.h"

struct weir_storage {
    struct weir_work *work;
    int directory; /* of the store */
    uint64_t device;
    uint64_t inode;
    struct weir_claim claim;
    char path[WEIR_PATH_SIZE];
    struct weir_broker brokers[WEIR_MAX_BROKERS];
    _Atomic uint32_t known; /* masks of brokers, which change under the `admin` lock */
    _Atomic uint32_t leaving;
    bool has_counter;
    bool can_fence_others;
    struct weir_cache cache;
    struct weir_accounts accounts;
    struct weir_mutex lock;
    _Atomic uint32_t epoch;         /* counts the changes to the masks of brokers */
    _Atomic uint32_t online;        /* a mask of brokers */
    _Atomic uint32_t failed_broker; /* the broker of the last weir_storage_fail */
    _Atomic uint32_t transits;      /* see weir_storage_begin_transit */
    _Atomic uint32_t ended_transits;
    _Atomic bool is_transit_awaited;
    _Atomic bool
        is_upgraded; /* an earlier release would refuse the store, so batches may be written */
    _Atomic int64_t age_base_ns;
    struct weir_access access;
    uint32_t append_mode;
    bool is_read_only;
    bool is_age_settled;
    bool may_map;
    bool has_fast_crc;
};

void weir_storage_init(struct weir_storage *storage, struct weir_work *work,
                       const struct weir_bus_options *options);
void weir_storage_destroy(struct weir_storage *storage);

static inline int weir_storage_broker_fd(const struct weir_storage *storage, uint32_t broker)
{
    return atomic_load(&storage->brokers[broker].directory);
}

void weir_storage_path(struct weir_storage *storage, uint32_t broker, char path[WEIR_PATH_SIZE]);

/* Whether a broker lies outside the store's directory. */
bool weir_storage_is_outside(struct weir_storage *storage, uint32_t broker);

void weir_storage_set_upgraded(struct weir_storage *storage);

void weir_storage_ask_maintenance(struct weir_storage *storage, uint32_t brokers);

/* The store's age. It never runs faster than real time, whatever happens to the wall clock. */
int64_t weir_storage_age_ns(const struct weir_storage *storage);
struct weir_moment weir_storage_now(const struct weir_storage *storage);
void weir_storage_set_age(struct weir_storage *storage, int64_t age_at_boot_ns);
void weir_storage_age_at_least(struct weir_storage *storage, int64_t age_ns);

/* Once an owner has opened. The age then makes no more leaps, which would end deadlines early. */
void weir_storage_settle_age(struct weir_storage *storage);

/* The time until a message's deadline, which is 0 once it has passed; or WEIR_FOREVER. */
int64_t weir_storage_time_left(const struct weir_storage *storage,
                               const struct weir_message *message);

/*
 * A file that is being made, reused or deleted is *in transit*: it is paid for, but is in no list
 * where somebody who is short of room could find it. Ending says whether there was such a file.
 */
void weir_storage_begin_transit(struct weir_storage *storage);
void weir_storage_end_transit(struct weir_storage *storage, bool had_file);

/* Whether any is under way. If so, its end will be announced as progress. */
bool weir_storage_await_transit(struct weir_storage *storage);

/* Describes a failed call on a file of a broker. */
int weir_storage_fail(struct weir_storage *storage, uint32_t broker, int result, const char *action,
                      const char *path, struct weir_error *error);

/* After a mask of brokers has changed: has every topic's copies planned anew. */
void weir_storage_note_change(struct weir_storage *storage);

void weir_storage_take_online(struct weir_storage *storage, uint32_t broker);
void weir_storage_take_offline(struct weir_storage *storage, uint32_t broker,
                               const struct weir_error *problem);

#endif
