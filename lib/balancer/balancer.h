/*
 * The balancer: the bus's one coordinator, which knows every broker, topic, group and client.
 *
 * It is never on the path of a message. Producers and consumers hold their topics directly, and
 * come here to open, to commit and to close.
 *
 * Locks, in the order in which they are taken: `admin`, a topic's drain lock, the budget's, a
 * log's; and `lock`, under which nothing else is taken and the disk is never touched. The lists of
 * topics, groups and brokers change only under both `admin` and `lock`, so either will do to read.
 */
#ifndef WEIR_BALANCER_BALANCER_H
#define WEIR_BALANCER_BALANCER_H

#include "balancer/document.h"
#include "broker/broker.h"
#include "broker/budget.h"
#include "os/event.h"

/* Where the last failure of each kind of background work is kept. */
#define WEIR_TROUBLE_CHECKPOINT 0U
#define WEIR_TROUBLE_SYNC 1U /* plus the volume */
#define WEIR_TROUBLE_CHORES (WEIR_TROUBLE_SYNC + WEIR_MAX_BROKERS)
#define WEIR_TROUBLES (WEIR_TROUBLE_CHORES + WEIR_MAX_BROKERS)

/* How soon background work that has failed is tried again. */
#define WEIR_RETRY_NS (250 * WEIR_MILLISECOND)

struct weir_topic;
struct weir_group;
struct weir_client;

struct weir_trouble {
    _Atomic uint32_t failures; /* ever, so that a waiter can tell a fresh one */
    _Atomic bool stands;
    struct weir_error error;
};

/* A deleted topic whose folder may still be on some broker. */
struct weir_tombstone {
    struct weir_tombstone *next;
    char folder[WEIR_FOLDER_SIZE];
};

struct weir_balancer {
    struct weir_site site;
    struct weir_budget budget;
    pthread_mutex_t admin;
    pthread_mutex_t lock;
    uint32_t generation; /* of the process */
    uint64_t store_id;
    uint64_t device;
    int directory;
    uint64_t inode;
    uint64_t ring_token;
    uint64_t first_ring_serial;        /* since the store was opened */
    _Atomic bool has_tentative_images; /* they may hold a change that is refused: mirror neither */
    bool has_rings_outside;
    _Atomic bool has_durable_news; /* for the bulletin */
    int64_t bulletin_ns;           /* when it may be written next */
    int ring_directory;
    struct weir_claim claim;
    char path[WEIR_PATH_SIZE];
    char ring_choice[WEIR_PATH_SIZE]; /* what the user named, or empty */
    char ring_path[WEIR_PATH_SIZE + 64];
    int64_t linger_ns;
    int64_t sync_interval_ns;
    bool has_counter;
    bool can_fence_others;

    struct weir_broker brokers[WEIR_MAX_BROKERS];
    _Atomic uint32_t known; /* a mask of brokers, like the next */
    _Atomic uint32_t leaving;
    struct weir_topic *topics[WEIR_MAX_TOPICS]; /* by falling priority, then by name */
    uint32_t topic_count;
    struct weir_tombstone *tombstones;
    struct weir_group *groups; /* by name; the nameless ones of lone consumers come first */
    struct weir_client *clients[WEIR_WAITERS];
    uint64_t next_ring_serial;
    uint32_t next_tenure;

    struct weir_document catalog;
    struct weir_document offsets;
    struct weir_pair mirrors[WEIR_MAX_BROKERS][2]; /* each belongs to its keeper */
    uint64_t metadata_bytes;
    uint64_t boot_id;
    _Atomic uint32_t edits; /* counts what the next periodic checkpoint should keep */
    _Atomic uint32_t recorded_edits;
    _Atomic bool has_edits;
    _Atomic bool is_watching_members;
    _Atomic bool wants_expiry;
    _Atomic bool has_alarms;

    struct weir_event progress; /* some background work has ended */
    struct weir_trouble troubles[WEIR_TROUBLES];

    /* Given by the bus: does a threadless bus's work, and returns when more is due. */
    int64_t (*step)(struct weir_balancer *balancer);
    /* Given by the bus: makes sure that a broker's background work will be done. */
    int (*employ)(struct weir_balancer *balancer, uint32_t broker, struct weir_error *error);
};

/* Checks a handle that a user passed. With `writes`, a read-only bus is refused. */
int weir_balancer_check(const struct weir_balancer *balancer, bool writes,
                        struct weir_error *error);

/* Latches the outcome of background work: `error` if `code` is negative, and otherwise success. */
void weir_balancer_note(struct weir_balancer *balancer, uint32_t trouble, int code,
                        const struct weir_error *error);
int weir_balancer_trouble(struct weir_balancer *balancer, uint32_t trouble,
                          struct weir_error *error);

/* Has a checkpoint made within the sync interval. */
void weir_balancer_edited(struct weir_balancer *balancer);

/* Both wait, and do a threadless bus's work meanwhile. They may return early. */
void weir_balancer_sleep(struct weir_balancer *balancer, struct weir_waiter *waiter,
                         int64_t deadline_ns);
void weir_balancer_await(struct weir_balancer *balancer, uint32_t seen, int64_t deadline_ns);

/* A producer or a consumer, in the registry. */
struct weir_client {
    struct weir_client_info info; /* its constant part */
    uint32_t slot;                /* of its waiter */
    void *handle;
    void (*describe)(const struct weir_client *client, struct weir_client_info *info);
    struct weir_trouble trouble;   /* what holds it up */
    _Atomic int64_t unanswered_ns; /* since when its sink owes outcomes and gives none, or 0 */
    _Atomic bool is_waiting;
    _Atomic bool is_woken;
    _Atomic int64_t alarm_ns; /* when the tender is to signal its descriptor, or 0 */
};

int weir_client_register(struct weir_balancer *balancer, struct weir_client *client,
                         struct weir_error *error);
void weir_client_unregister(struct weir_balancer *balancer, const struct weir_client *client);
void weir_client_wake(struct weir_balancer *balancer, struct weir_client *client);

/* For a client that waits on its descriptor: has it signalled at a time, which may be WEIR_NEVER.
 */
void weir_client_set_alarm(struct weir_balancer *balancer, struct weir_client *client,
                           int64_t alarm_ns);

/* Signals the clients whose time has come, and returns the next such time. */
int64_t weir_clients_ring_alarms(struct weir_balancer *balancer);

/* Under `lock`. */
int weir_client_status(const struct weir_client *client, struct weir_error *error);

/* As weir_balancer_note and weir_balancer_trouble, for a trouble of a topic's or a client's. */
void weir_trouble_note(struct weir_balancer *balancer, struct weir_trouble *latch, int code,
                       const struct weir_error *error);
int weir_trouble_check(struct weir_balancer *balancer, const struct weir_trouble *latch,
                       struct weir_error *error);

#endif
