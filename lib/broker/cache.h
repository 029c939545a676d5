/*
 * The bounded cache of descriptors and mappings of segment files.
 *
 * A handle is one descriptor or one mapping. It is kept in the list of the segment that it belongs
 * to, so finding it takes no look-up by name. Idle handles are closed in turn to keep within the
 * limits, and one that was used since its last turn is passed over. So a use touches no other
 * handle. One in use is never closed, but it may be detached from its segment, and is then closed
 * by its last user. Any thread may call.
 */
#ifndef WEIR_BROKER_CACHE_H
#define WEIR_BROKER_CACHE_H

#include <stdint.h>

#include "os/mutex.h"

enum weir_handle_kind {
    WEIR_HANDLE_FD,
    WEIR_HANDLE_MAP,
};

struct weir_handle {
    struct weir_handle *sibling;
    struct weir_handle **owner; /* the segment's list, or NULL once detached */
    struct weir_handle *newer;  /* among those that have an owner */
    struct weir_handle *older;
    uint8_t *map;
    size_t size; /* of the mapping */
    int fd;
    uint32_t users;
    uint32_t broker;
    uint32_t generation; /* of the broker when the file was opened */
    enum weir_handle_kind kind;
    bool is_writable;
    bool is_recent; /* it was used since its turn last came */
};

struct weir_pool {
    struct weir_handle *newest;
    struct weir_handle *oldest;
    uint64_t bytes;
    uint64_t most_bytes;
    uint32_t count;
    uint32_t idle; /* of those that have an owner */
    uint32_t most;
};

struct weir_cache {
    struct weir_mutex lock;
    struct weir_pool pools[2];
    struct weir_handle *unused;
};

void weir_cache_init(struct weir_cache *cache, uint32_t open_files, uint64_t mapped_bytes);
void weir_cache_destroy(struct weir_cache *cache);

/* Takes the handle in `*owner` that matches the kind, broker and generation of `wanted`. */
struct weir_handle *weir_cache_find(struct weir_cache *cache, struct weir_handle **owner,
                                    const struct weir_handle *wanted);

/* Takes over what `opened` holds. If memory is short, closes it and returns NULL. */
struct weir_handle *weir_cache_add(struct weir_cache *cache, struct weir_handle **owner,
                                   const struct weir_handle *opened);

/* NULL is ignored. */
void weir_cache_release(struct weir_cache *cache, struct weir_handle *handle);

/* Detaches the handles of a list that are on the given brokers: all, or only the mappings. */
void weir_cache_forget(struct weir_cache *cache, struct weir_handle **owner, uint32_t brokers,
                       bool only_maps);

/* Closes every idle handle of a kind, for when the process has run out of them. */
void weir_cache_shed(struct weir_cache *cache, enum weir_handle_kind kind);

void weir_cache_usage(struct weir_cache *cache, uint32_t *open_files, uint64_t *mapped_bytes);

#endif
