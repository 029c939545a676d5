/*
 * A consumer of one topic, on this process's bus or on the owner's. A zeroed one is closed.
 *
 * On the owner's it shares the partitions with the group's other members, so it may gain and lose
 * them at any poll. What it had not committed of one that it loses is delivered again.
 */
#ifndef WEIRCTL_READER_H
#define WEIRCTL_READER_H

#include "proxy.h"

struct reader;

/* Is told of a partition that was gained. It may seek, and must say where to stop. */
typedef int reader_place_fn(void *context, struct reader *reader, uint32_t partition,
                            struct weir_error *error);

struct reader_options {
    const char *topic;
    uint32_t partitions;
    const char *group; /* which a reader on the owner's bus must have */
    int64_t fold_window_ns;
    reader_place_fn *place;
    void *context;
};

struct reader {
    struct reader_options options;
    struct weir_bus *bus;
    struct weir_consumer *consumer; /* NULL if the link is used */
    struct link link;
    struct buffer messages;       /* the reply that the last batch lies in */
    struct weir_wire_gains gains; /* that are still to be placed */
    uint32_t first_share;         /* how many partitions it got first, or 0 while it has had none */
    bool is_drained;              /* a poll is of no use before the next notice */
    int64_t ttls_ns[WEIR_MOST_POLLED];
};

/* Places the partitions that it gets at once. Close the reader after a failure too. */
int reader_open(struct reader *reader, const struct proxy *proxy,
                const struct reader_options *options, struct weir_error *error);

/* Takes up to WEIR_MOST_POLLED. The last batch must have been committed, or be given up. */
int reader_poll(struct reader *reader, struct weir_message *batch, size_t capacity,
                int64_t timeout_ns, struct weir_error *error);

/* What is left of the deadline of one of the last batch, as weir_message_ttl. */
int64_t reader_ttl(const struct reader *reader, const struct weir_message *batch, size_t index);

/* For none of these is a partition that was lost a failure. */
int reader_commit(struct reader *reader, struct weir_error *error);
int reader_commit_through(struct reader *reader, const struct weir_message *message,
                          struct weir_error *error);
int reader_seek(struct reader *reader, struct position position, struct weir_error *error);
int reader_stop_at(struct reader *reader, uint32_t partition, uint64_t offset,
                   struct weir_error *error);
int reader_close_windows(struct reader *reader, struct weir_error *error);

/* On the owner's bus, it waits until the commits are durable. Closing a bus of our own does that.
 */
int reader_close(struct reader *reader, struct weir_error *error);

#endif
