/*
 * Plain mutexes, which cannot fail on Linux, without a result to ignore at each use.
 */
#ifndef WEIR_OS_MUTEX_H
#define WEIR_OS_MUTEX_H

#include <pthread.h>
#include <stdbool.h>

static inline void weir_mutex_init(pthread_mutex_t *mutex)
{
    (void)pthread_mutex_init(mutex, NULL);
}

static inline void weir_mutex_destroy(pthread_mutex_t *mutex)
{
    (void)pthread_mutex_destroy(mutex);
}

static inline void weir_lock(pthread_mutex_t *mutex)
{
    (void)pthread_mutex_lock(mutex);
}

static inline bool weir_try_lock(pthread_mutex_t *mutex)
{
    return pthread_mutex_trylock(mutex) == 0;
}

static inline void weir_unlock(pthread_mutex_t *mutex)
{
    (void)pthread_mutex_unlock(mutex);
}

#endif
