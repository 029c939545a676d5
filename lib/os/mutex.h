/*
 * Mutexes with ranks. A thread may wait for one only while all that it holds rank lower.
 *
 * This list is the lock order of the whole library. Builds with `checks` enforce it.
 */
#ifndef WEIR_OS_MUTEX_H
#define WEIR_OS_MUTEX_H

#include "base/assert.h"
#include "os/sys.h"

enum weir_rank {
    WEIR_RANK_RELAY, /* a relay's tickets and state */

    /* These may be held while waiting for a broker's disk. */
    WEIR_RANK_ADMIN,  /* one change of topics or brokers at a time */
    WEIR_RANK_STEP,   /* the background work of a threadless bus */
    WEIR_RANK_LOOKUP, /* what a topic's lookups keep */
    WEIR_RANK_DRAIN,  /* the reading end of one ring */
    WEIR_RANK_LOG,    /* one partition's files */

    /* These may wait only for the directories of the store and the rings. */
    WEIR_RANK_CATALOG, /* what a checkpoint records, and one checkpoint at a time */
    WEIR_RANK_CURSORS, /* one cursors file */

    /* These never wait for a disk. */
    WEIR_RANK_WATCH,    /* the topics' watches and their callbacks */
    WEIR_RANK_REGISTRY, /* the lists of topics and groups, placement and assignment */
    WEIR_RANK_RINGS,    /* a topic's list of rings */
    WEIR_RANK_MARKS,    /* how far one partition is stored, synced and recorded */
    WEIR_RANK_QUEUE,    /* the logs that one broker is to sync */
    WEIR_RANK_BUDGET,   /* the accounts, and the quotas of all topics */
    WEIR_RANK_METADATA, /* the images of the catalog and the offsets */
    WEIR_RANK_CLIENTS,  /* the table of producers and consumers */
    WEIR_RANK_CACHE,    /* open and mapped segments */
    WEIR_RANK_STORAGE,  /* the spares, and the brokers' names */
    WEIR_RANK_ERRORS,   /* the texts of background errors */
};

struct weir_mutex {
    pthread_mutex_t raw;
    enum weir_rank rank;
};

void weir_mutex_init(struct weir_mutex *mutex, enum weir_rank rank);
void weir_mutex_destroy(struct weir_mutex *mutex);

#ifdef WEIR_CHECKS

void weir_lock(struct weir_mutex *mutex);
bool weir_try_lock(struct weir_mutex *mutex);
void weir_unlock(struct weir_mutex *mutex);

#else

static inline void weir_lock(struct weir_mutex *mutex)
{
    weir_sys_mutex_lock(&mutex->raw);
}

static inline bool weir_try_lock(struct weir_mutex *mutex)
{
    return weir_sys_mutex_try_lock(&mutex->raw);
}

static inline void weir_unlock(struct weir_mutex *mutex)
{
    weir_sys_mutex_unlock(&mutex->raw);
}

#endif

/* For assertions alone: whether this thread holds it, or any mutex of a rank. */
bool weir_holds(const struct weir_mutex *mutex);
bool weir_holds_rank(enum weir_rank rank);

#endif
