/*
 * Keeps a thread from being cancelled inside the library, where it may hold a lock.
 *
 * Whatever may reach a cancellation point of libc, a callback included, runs between these two.
 */
#ifndef WEIR_BASE_CANCEL_H
#define WEIR_BASE_CANCEL_H

#include <pthread.h>

/* Returns the state to give to weir_cancel_resume. */
static inline int weir_cancel_suspend(void)
{
    int state = PTHREAD_CANCEL_ENABLE;
    (void)pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state);
    return state;
}

static inline void weir_cancel_resume(int state)
{
    (void)pthread_setcancelstate(state, &state);
}

#endif
