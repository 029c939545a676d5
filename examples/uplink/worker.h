/* The thread of a sink or a source: it takes no signals, and waits in poll until it is woken. */
#ifndef UPLINK_WORKER_H
#define UPLINK_WORKER_H

#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

#include <weir.h>

struct worker {
    pthread_t thread;
    int wake_fd;
    atomic_bool is_stopping;
};

int worker_start(struct worker *worker, void *(*run)(void *), void *argument,
                 struct weir_error *error);

/* For the thread. The first of the `count` descriptors is left for the wake. */
void worker_wait(struct worker *worker, struct pollfd *watched, size_t count, int64_t deadline_ns);

void worker_wake(const struct worker *worker);

/* Sets `is_stopping` and waits for the thread, unless that was done before. */
void worker_stop(struct worker *worker);

/* Stops it too. */
void worker_destroy(struct worker *worker);

#endif
