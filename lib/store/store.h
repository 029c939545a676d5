/*
 * The store's own state: its identity, the catalog and the offsets with their mirrors, and the
 * tombstones of deleted topics. The rest of this folder reads and writes them.
 */
#ifndef WEIR_STORE_STORE_H
#define WEIR_STORE_STORE_H

#include "group/group.h"
#include "store/metadata_file.h"

/* Where the library puts a broker inside a store. */
struct weir_inner_broker {
    char name[20];
};

struct weir_inner_broker weir_inner_broker_of(uint32_t id);

/* Keeps a backup from being opened until it is whole. */
#define WEIR_UNFINISHED_FILE "unfinished-backup"

/* A deleted topic whose directory may still be on some broker. */
struct weir_tombstone {
    struct weir_tombstone *next;
    char directory_name[WEIR_TOPIC_DIRECTORY_SIZE];
};

/* It changes under the catalog's lock. The tombstones change under `admin` too. */
struct weir_store {
    struct weir_coordinator *coordinator;
    struct weir_registry *registry;
    struct weir_work *work;
    struct weir_storage *storage;
    struct weir_budget *budget;
    struct weir_ring_directory *rings;
    struct weir_mutex lock; /* the catalog's lock */
    uint64_t store_id;
    uint64_t boot_id;
    struct weir_tombstone *tombstones;
    struct weir_mutex image_lock; /* for a broker worker, which copies the images without `lock` */
    struct weir_metadata_file catalog;
    struct weir_metadata_file offsets;
    struct weir_pair mirrors[WEIR_MAX_BROKERS][2]; /* each belongs to its broker's worker */
    uint64_t metadata_bytes;                       /* that the account has been charged */
    uint64_t footprint_bytes;
    uint64_t durable_offsets_bytes;
    uint64_t id_file_bytes;
    _Atomic bool has_tentative_images; /* they may hold a change that is refused: mirror neither */
};

void weir_store_init(struct weir_store *store, struct weir_coordinator *coordinator);
void weir_store_destroy(struct weir_store *store);

/*
 * Under `admin`. Frees all groups and topics, however far the open came. With `is_recorded`,
 * cursors files go too.
 */
void weir_store_release(struct weir_store *store, bool is_recorded);

/*
 * A change that is recorded first and made in memory after. The checkpoint describes the store as
 * it will be. New topics and groups are in memory already, and have a way to undo that instead.
 */
struct weir_change {
    const struct weir_topic *topic; /* gets these options, or with none is deleted */
    const struct weir_topic_options *options;
    const struct weir_group *group;               /* is deleted */
    const struct weir_subscription *subscription; /* gets these commits where it is fenced */
    const struct weir_commit *commits;
    uint32_t toggled_brokers; /* are added or removed */
    uint64_t budget_bytes;    /* or 0 */
    void (*undo)(void *context);
    void *context;
};

#endif
