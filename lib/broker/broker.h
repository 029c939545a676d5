/*
 * A broker: one storage directory, with its identity, its load, and the work that waits on it.
 */
#ifndef WEIR_BROKER_BROKER_H
#define WEIR_BROKER_BROKER_H

#include <stdatomic.h>

#include "format/identity.h"
#include "os/fork.h"

struct weir_broker {
    struct weir_identity identity;
    struct weir_claim claim;
    _Atomic int directory;       /* its number stays the same when the broker comes back */
    _Atomic uint32_t generation; /* counts the times that it was attached */
    _Atomic uint32_t flags;
    _Atomic bool is_readable_mapped;
    _Atomic bool is_writable_mapped;
    _Atomic bool may_share_blocks; /* with a copy of a file */

    _Atomic bool has_maintenance;

    _Atomic uint32_t readers;
    _Atomic uint64_t bytes;
    _Atomic uint64_t messages;
    _Atomic uint64_t read_bytes;
    _Atomic uint64_t syncs;
    _Atomic int64_t sync_total_ns;
    _Atomic int64_t sync_max_ns;

    /* These three are under the storage's lock. */
    char location[WEIR_PATH_SIZE]; /* absolute, or relative to the store if it lies inside */
    char path[WEIR_PATH_SIZE];     /* absolute, for messages */
    struct weir_error problem;     /* why it is offline */
};

/* Adds to what it holds. Negated amounts wrap round, and so subtract. */
static inline void weir_broker_count(struct weir_broker *broker, uint64_t bytes, uint64_t messages)
{
    atomic_fetch_add_explicit(&broker->bytes, bytes, memory_order_relaxed);
    atomic_fetch_add_explicit(&broker->messages, messages, memory_order_relaxed);
}

static inline void weir_broker_count_read(struct weir_broker *broker, uint64_t bytes)
{
    atomic_fetch_add(&broker->read_bytes, bytes);
}

void weir_broker_count_reader(struct weir_broker *broker, bool has_joined);
void weir_broker_count_sync(struct weir_broker *broker, int64_t span_ns);

/* Its worker takes the request before it does the work, so that none can be missed. */
bool weir_broker_take_maintenance(struct weir_broker *broker);

#endif
