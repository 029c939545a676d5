/*
 * A program that uses the bus as real ones do, and notes each promise in a ledger.
 *
 * Its segments, rings and limits are tiny, so that a few hundred messages roll, retire and reuse
 * segments and wrap the rings.
 */
#ifndef TESTS_CRASH_HOST_H
#define TESTS_CRASH_HOST_H

#include "ledger.h"
#include "seam.h"

/*
 * Partitions are numbered across both topics. The first two are of KEPT_TOPIC, which rejects when
 * it is full and is read by the one group. The last is of SHED_TOPIC, which drops its oldest.
 */
#define PARTITIONS 3
#define KEPT_PARTITIONS 2
#define KEPT_TOPIC "kept"
#define SHED_TOPIC "shed"

/* The topics' indexes in the ledger. */
enum {
    KEPT,
    SHED
};

#define HOST_PRODUCERS 3
#define HOST_MOST_BROKERS 4

/* How a store is set up, for all its life. */
struct plan {
    const char *directory;
    uint32_t flags;
    uint32_t append_mode;
    uint32_t brokers; /* outside the store; 0 for one inside it */
    uint32_t replicas;
    uint64_t segment_bytes;
    uint64_t topic_bytes; /* of one copy; 0 for no limit */
    int64_t sync_interval_ns;
};

struct host {
    struct plan plan;
    struct ledger *ledger;
    struct dice dice;
    bool expects_errors; /* otherwise only a lack of room is allowed */
    struct weir_bus *bus;
    struct weir_producer *producers[HOST_PRODUCERS];
    uint16_t streams[HOST_PRODUCERS];
    struct weir_consumer *consumer;
    bool joined_full_disk; /* so its commits need a checkpoint to survive a kill */
    uint32_t findings;     /* bit N is set if kind N was found */

    /* Only between image_begin and image_end. */
    struct disk *disk;
    struct camera *camera; /* while one is running */
};

/* A threadless plan with one broker and one copy, and the rest chosen at random. */
struct plan host_plan(const char *directory, struct dice *dice);
struct path host_broker_path(const struct plan *plan, uint32_t number);

/* Returns whether a call succeeded, having required that its failure is allowed and explained. */
bool host_check(const struct host *host, int result, const struct weir_error *error);

/* Each of these returns whether it succeeded. Those that open do only what is still to do. */
bool host_open_bus(struct host *host);
bool host_open_clients(struct host *host);
bool host_publish(struct host *host, uint32_t producer, struct dice *dice, int64_t timeout_ns);
bool host_flush(struct host *host);
bool host_close(struct host *host);

/* These two return a weir code. */
int host_send(struct host *host, uint32_t producer, uint32_t partition, int64_t timeout_ns,
              struct weir_error *error);
int host_list_partitions(struct host *host, struct weir_partition_info partitions[PARTITIONS],
                         struct weir_error *error);

bool host_has_topics(const struct host *host);

/* Notes that all messages and commits so far are durable. */
void host_note_durable(struct host *host);

/* Polls once and commits some of the batch. Returns how much was delivered. */
int host_consume(struct host *host, int64_t timeout_ns);

/* Lets simulated time pass, and does the background work that is due. */
void host_pass_time(struct host *host, int64_t span_ns);

/* Takes `count` random steps, such as publishing, consuming, flushing or closing. */
void host_work(struct host *host, uint32_t count);

/* Publishes `count` messages through one producer, and requires that they are accepted. */
void host_fill(struct host *host, uint32_t producer, uint32_t count);

/* Consumes and commits all there is. */
void host_catch_up(struct host *host);

/* Gives failed brokers time to be tried again, then requires that all work succeeds. */
void host_resume(struct host *host);

/* Holds the topics, the commits and all messages against the ledger. */
void host_audit(struct host *host);

/* Opens the bus and audits it. */
void host_recover(struct host *host);

#endif
