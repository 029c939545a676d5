/*
 * Looking up a key's newest messages.
 *
 * Rewritten segments have key indexes. For the *tail* of a log, which has none yet, lookups keep
 * the hash of each message's key in memory. They bring that up to date themselves, so a topic in
 * which nobody looks pays nothing. Whatever has neither is read.
 */
#ifndef WEIR_REWRITE_LOOKUP_H
#define WEIR_REWRITE_LOOKUP_H

#include "log/visit.h"

struct weir_tail;

/* A topic's lookups take turns. */
struct weir_lookups {
    struct weir_mutex lock;
    struct weir_tail *tails; /* one for each partition, from the first lookup on */
    uint32_t tail_count;
    struct weir_visitor visitor;
    _Atomic uint64_t count;
};

void weir_lookups_init(struct weir_lookups *lookups);
void weir_lookups_destroy(struct weir_lookups *lookups);

struct weir_lookup {
    const char *topic;
    const void *key;
    uint32_t key_size;
    uint32_t most;
    uint64_t table_bytes; /* for all tails */
    weir_message_fn *on_message;
    void *context;
};

/* Returns the number of messages that it has given. */
int weir_lookups_find(struct weir_lookups *lookups, struct weir_log *log,
                      const struct weir_lookup *lookup, struct weir_error *error);

#endif
