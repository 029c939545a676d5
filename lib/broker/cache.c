#include "broker/cache.h"

#include "base/bytes.h"
#include "os/spin.h"
#include "os/sys.h"

#define MOST_MAPPINGS 2048U

void weir_cache_init(struct weir_cache *cache, uint32_t open_files, uint64_t mapped_bytes)
{
    *cache = (struct weir_cache){0};
    weir_mutex_init(&cache->lock, WEIR_RANK_CACHE);
    cache->pools[WEIR_HANDLE_FD].most = open_files;
    cache->pools[WEIR_HANDLE_MAP].most = MOST_MAPPINGS;
    cache->pools[WEIR_HANDLE_MAP].most_bytes = mapped_bytes;
}

void weir_cache_destroy(struct weir_cache *cache)
{
    while (cache->unused != NULL) {
        struct weir_handle *handle = cache->unused;
        cache->unused = handle->sibling;
        weir_sys_free(handle);
    }
    weir_mutex_destroy(&cache->lock);
}

static void close_resource(const struct weir_handle *handle)
{
    if (handle->kind == WEIR_HANDLE_MAP) {
        weir_sys_unmap(handle->map, handle->size);
    } else {
        weir_sys_close(handle->fd);
    }
}

static void unlist_handle(struct weir_pool *pool, const struct weir_handle *handle)
{
    if (handle->newer != NULL) {
        handle->newer->older = handle->older;
    } else {
        pool->newest = handle->older;
    }
    if (handle->older != NULL) {
        handle->older->newer = handle->newer;
    } else {
        pool->oldest = handle->newer;
    }
}

static void list_handle(struct weir_pool *pool, struct weir_handle *handle)
{
    handle->newer = NULL;
    handle->older = pool->newest;
    if (pool->newest != NULL) {
        pool->newest->newer = handle;
    } else {
        pool->oldest = handle;
    }
    pool->newest = handle;
}

/* `link` is what points to the handle in its segment's list. */
static void detach(struct weir_cache *cache, struct weir_handle **link)
{
    struct weir_handle *handle = *link;
    unlist_handle(&cache->pools[handle->kind], handle);
    *link = handle->sibling;
    handle->owner = NULL;
}

/* Locked, but lets go meanwhile: unmapping megabytes must not hold up the others. */
static void discard(struct weir_cache *cache, struct weir_handle *handle)
{
    weir_assert(weir_holds(&cache->lock));
    weir_assert(handle->users == 0 && handle->owner == NULL);
    const struct weir_handle resource = *handle;
    cache->pools[handle->kind].count--;
    cache->pools[handle->kind].bytes -= handle->size;
    handle->sibling = cache->unused;
    cache->unused = handle;
    weir_unlock(&cache->lock);
    close_resource(&resource);
    weir_lock_spinning(&cache->lock);
}

static void discard_idle(struct weir_cache *cache, struct weir_handle **link)
{
    struct weir_handle *handle = *link;
    cache->pools[handle->kind].idle--;
    detach(cache, link);
    discard(cache, handle);
}

/* Returns the link to an idle handle, of which there must be one. */
static struct weir_handle **find_victim(struct weir_pool *pool)
{
    while (pool->oldest->users > 0 || pool->oldest->is_recent) {
        struct weir_handle *handle = pool->oldest;
        handle->is_recent = false;
        unlist_handle(pool, handle);
        list_handle(pool, handle);
    }
    struct weir_handle **link = pool->oldest->owner;
    while (*link != pool->oldest) {
        link = &(*link)->sibling;
    }
    return link;
}

static void keep_within_limits(struct weir_cache *cache, struct weir_pool *pool)
{
    weir_assert(weir_holds(&cache->lock));
    while (pool->idle > 0 && (pool->count > pool->most || pool->bytes > pool->most_bytes)) {
        discard_idle(cache, find_victim(pool));
    }
}

struct weir_handle *weir_cache_find(struct weir_cache *cache, struct weir_handle **owner,
                                    const struct weir_handle *wanted)
{
    weir_lock_spinning(&cache->lock);
    struct weir_handle *handle = *owner;
    while (handle != NULL && (handle->kind != wanted->kind || handle->broker != wanted->broker ||
                              handle->generation != wanted->generation)) {
        handle = handle->sibling;
    }
    if (handle != NULL) {
        cache->pools[handle->kind].idle -= handle->users++ == 0;
        handle->is_recent = true;
    }
    weir_unlock(&cache->lock);
    return handle;
}

struct weir_handle *weir_cache_add(struct weir_cache *cache, struct weir_handle **owner,
                                   const struct weir_handle *opened)
{
    weir_lock_spinning(&cache->lock);
    struct weir_handle *handle = cache->unused;
    if (handle != NULL) {
        cache->unused = handle->sibling;
    } else {
        handle = weir_sys_allocate(sizeof *handle);
    }
    if (handle == NULL) {
        close_resource(opened);
    } else {
        *handle = *opened;
        handle->users = 1;
        handle->owner = owner;
        handle->sibling = *owner;
        *owner = handle;
        list_handle(&cache->pools[handle->kind], handle);
        cache->pools[handle->kind].count++;
        cache->pools[handle->kind].bytes += handle->size;
        keep_within_limits(cache, &cache->pools[handle->kind]);
    }
    weir_unlock(&cache->lock);
    return handle;
}

void weir_cache_release(struct weir_cache *cache, struct weir_handle *handle)
{
    if (handle == NULL) {
        return;
    }
    weir_lock_spinning(&cache->lock);
    struct weir_pool *pool = &cache->pools[handle->kind];
    weir_assert(handle->users > 0);
    if (handle->users == 1 && handle->owner != NULL) {
        /*
         * Trimmed while this one is in use, so that a segment larger than the limit is not mapped
         * anew each time. That may let go of the lock, so the handle is looked at again below.
         */
        keep_within_limits(cache, pool);
    }
    handle->users--;
    if (handle->users == 0 && handle->owner == NULL) {
        discard(cache, handle);
    } else if (handle->users == 0) {
        pool->idle++;
    }
    weir_unlock(&cache->lock);
}

void weir_cache_forget(struct weir_cache *cache, struct weir_handle **owner, uint32_t brokers,
                       bool only_maps)
{
    weir_lock_spinning(&cache->lock);
    for (struct weir_handle **link = owner; *link != NULL;) {
        struct weir_handle *handle = *link;
        if ((brokers & weir_bit(handle->broker)) == 0 ||
            (only_maps && handle->kind != WEIR_HANDLE_MAP)) {
            link = &handle->sibling;
        } else if (handle->users == 0) {
            discard_idle(cache, link);
            link = owner; /* the list may have changed while the lock was let go */
        } else {
            detach(cache, link);
        }
    }
    weir_unlock(&cache->lock);
}

void weir_cache_shed(struct weir_cache *cache, enum weir_handle_kind kind)
{
    weir_lock_spinning(&cache->lock);
    while (cache->pools[kind].idle > 0) {
        discard_idle(cache, find_victim(&cache->pools[kind]));
    }
    weir_unlock(&cache->lock);
}

void weir_cache_usage(struct weir_cache *cache, uint32_t *open_files, uint64_t *mapped_bytes)
{
    weir_lock_spinning(&cache->lock);
    *open_files = cache->pools[WEIR_HANDLE_FD].count;
    *mapped_bytes = cache->pools[WEIR_HANDLE_MAP].bytes;
    weir_unlock(&cache->lock);
}
