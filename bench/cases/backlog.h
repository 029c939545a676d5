/* A store with one partition of unread messages, which outlives the trials that open it. */
#ifndef BENCH_BACKLOG_H
#define BENCH_BACKLOG_H

#include "harness/flow.h"

struct backlog {
    struct path directory;
    uint64_t mapped_bytes; /* the bus's option */
    uint64_t first;        /* the sequence number that the next append starts with */
    uint64_t end;          /* and the one that it stops before */
};

struct weir_bus *backlog_open(const struct backlog *backlog);

/* Publishes the messages from `first` to `end`, and waits until they are stored. */
void backlog_append(struct weir_bus *bus, const struct backlog *backlog);

/* Makes the store with those messages and closes it, in a trial of its own. */
void backlog_make(const struct backlog *backlog);

/* Reads and checks every message below `end`, and returns how long that took. */
int64_t backlog_read(struct weir_bus *bus, const struct backlog *backlog);

#endif
