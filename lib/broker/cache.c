#include "broker/cache.h"

#include "base/bytes.h"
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

static void leave_idle(struct weir_pool *pool, const struct weir_handle *handle)
{
    *(handle->newer != NULL ? &handle->newer->older : &pool->newest) = handle->older;
    *(handle->older != NULL ? &handle->older->newer : &pool->oldest) = handle->newer;
}

static void join_idle(struct weir_pool *pool, struct weir_handle *handle)
{
    handle->newer = NULL;
    handle->older = pool->newest;
    *(pool->newest != NULL ? &pool->newest->newer : &pool->oldest) = handle;
    pool->newest = handle;
}

static void cut_loose(struct weir_handle *handle)
{
    struct weir_handle **link = handle->owner;
    while (*link != handle) {
        link = &(*link)->sibling;
    }
    *link = handle->sibling;
    handle->owner = NULL;
}

/* Lets go of the lock meanwhile: unmapping megabytes must not hold up the others. */
static void discard(struct weir_cache *cache, struct weir_handle *handle)
{
    const struct weir_handle resource = *handle;
    cache->pools[handle->kind].count--;
    cache->pools[handle->kind].bytes -= handle->size;
    handle->sibling = cache->unused;
    cache->unused = handle;
    weir_unlock(&cache->lock);
    close_resource(&resource);
    weir_lock(&cache->lock);
}

static void discard_idle(struct weir_cache *cache, struct weir_handle *handle)
{
    leave_idle(&cache->pools[handle->kind], handle);
    cut_loose(handle);
    discard(cache, handle);
}

static void keep_within_limits(struct weir_cache *cache, struct weir_pool *pool)
{
    while (pool->oldest != NULL && (pool->count > pool->most || pool->bytes > pool->most_bytes)) {
        discard_idle(cache, pool->oldest);
    }
}

struct weir_handle *weir_cache_find(struct weir_cache *cache, struct weir_handle **owner,
                                    const struct weir_handle *wanted)
{
    weir_lock(&cache->lock);
    struct weir_handle *handle = *owner;
    while (handle != NULL && (handle->kind != wanted->kind || handle->broker != wanted->broker ||
                              handle->generation != wanted->generation)) {
        handle = handle->sibling;
    }
    if (handle != NULL && handle->users++ == 0) {
        leave_idle(&cache->pools[handle->kind], handle);
    }
    weir_unlock(&cache->lock);
    return handle;
}

struct weir_handle *weir_cache_add(struct weir_cache *cache, struct weir_handle **owner,
                                   const struct weir_handle *opened)
{
    weir_lock(&cache->lock);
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
    weir_lock(&cache->lock);
    struct weir_pool *pool = &cache->pools[handle->kind];
    handle->users--;
    if (handle->users == 0 && handle->owner == NULL) {
        discard(cache, handle);
    } else if (handle->users == 0) {
        /* Trimmed first, so that a segment larger than the limit is not mapped anew each time. */
        handle->users++;
        keep_within_limits(cache, pool);
        if (--handle->users == 0 && handle->owner == NULL) {
            discard(cache, handle);
        } else if (handle->users == 0) {
            join_idle(pool, handle);
        }
    }
    weir_unlock(&cache->lock);
}

void weir_cache_forget(struct weir_cache *cache, struct weir_handle **owner, uint32_t brokers,
                       bool only_maps)
{
    weir_lock(&cache->lock);
    for (struct weir_handle *handle = *owner; handle != NULL;) {
        if ((brokers & weir_bit(handle->broker)) == 0 ||
            (only_maps && handle->kind != WEIR_HANDLE_MAP)) {
            handle = handle->sibling;
            continue;
        }
        if (handle->users == 0) {
            discard_idle(cache, handle);
        } else {
            cut_loose(handle);
        }
        handle = *owner;
    }
    weir_unlock(&cache->lock);
}

void weir_cache_shed(struct weir_cache *cache, enum weir_handle_kind kind)
{
    weir_lock(&cache->lock);
    while (cache->pools[kind].oldest != NULL) {
        discard_idle(cache, cache->pools[kind].oldest);
    }
    weir_unlock(&cache->lock);
}

void weir_cache_usage(struct weir_cache *cache, uint32_t *open_files, uint64_t *mapped_bytes)
{
    weir_lock(&cache->lock);
    *open_files = cache->pools[WEIR_HANDLE_FD].count;
    *mapped_bytes = cache->pools[WEIR_HANDLE_MAP].bytes;
    weir_unlock(&cache->lock);
}
