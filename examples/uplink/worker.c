#include "worker.h"

#include <errno.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "sink.h"

int worker_start(struct worker *worker, void *(*run)(void *), void *argument,
                 struct weir_error *error)
{
    sigset_t all;
    sigset_t before;

    worker->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (worker->wake_fd < 0) {
        return sink_fail_system(error, errno, "cannot make a descriptor");
    }
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    const int failure = pthread_create(&worker->thread, NULL, run, argument);

    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (failure != 0) {
        close(worker->wake_fd);
        return sink_fail_system(error, failure, "cannot start a thread");
    }
    return WEIR_OK;
}

void worker_wait(struct worker *worker, struct pollfd *watched, size_t count, int64_t deadline_ns)
{
    eventfd_t wakes = 0;

    watched[0] = (struct pollfd){.fd = worker->wake_fd, .events = POLLIN};
    if (poll(watched, count, sink_poll_ms(deadline_ns)) > 0 && watched[0].revents != 0) {
        eventfd_read(worker->wake_fd, &wakes);
    }
}

void worker_wake(const struct worker *worker)
{
    eventfd_write(worker->wake_fd, 1);
}

void worker_stop(struct worker *worker)
{
    if (!atomic_exchange(&worker->is_stopping, true)) {
        worker_wake(worker);
        pthread_join(worker->thread, NULL);
    }
}

void worker_destroy(struct worker *worker)
{
    worker_stop(worker);
    close(worker->wake_fd);
}
