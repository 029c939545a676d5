#include "os/mutex.h"

void weir_mutex_init(struct weir_mutex *mutex, enum weir_rank rank)
{
    (void)pthread_mutex_init(&mutex->raw, NULL);
    mutex->rank = rank;
}

void weir_mutex_destroy(struct weir_mutex *mutex)
{
    weir_assert(!weir_holds(mutex));
    (void)pthread_mutex_destroy(&mutex->raw);
}

#ifdef WEIR_CHECKS

#define RANKS (WEIR_RANK_ERRORS + 1)

static _Thread_local const struct weir_mutex *held[RANKS];

bool weir_holds(const struct weir_mutex *mutex)
{
    return held[mutex->rank] == mutex;
}

bool weir_holds_rank(enum weir_rank rank)
{
    return held[rank] != NULL;
}

static bool keeps_lock_order(const struct weir_mutex *mutex)
{
    size_t rank = mutex->rank;
    while (rank < RANKS && held[rank] == NULL) {
        rank++;
    }
    return rank == RANKS;
}

void weir_lock(struct weir_mutex *mutex)
{
    weir_assert(keeps_lock_order(mutex));
    weir_sys_mutex_lock(&mutex->raw);
    held[mutex->rank] = mutex;
}

/* It never waits, so it cannot deadlock in any order. */
bool weir_try_lock(struct weir_mutex *mutex)
{
    weir_assert(!weir_holds_rank(mutex->rank) || weir_holds(mutex));
    if (!weir_sys_mutex_try_lock(&mutex->raw)) {
        return false;
    }
    held[mutex->rank] = mutex;
    return true;
}

void weir_unlock(struct weir_mutex *mutex)
{
    weir_assert(weir_holds(mutex));
    held[mutex->rank] = NULL;
    weir_sys_mutex_unlock(&mutex->raw);
}

#endif
