#include "stop.h"

#include "macros.h"

#include <errno.h>
#include <signal.h>
#include <stdatomic.h>

static atomic_bool requested;
static struct weir_producer *_Atomic waiting_producer;

static void on_signal(int number)
{
    const int saved = errno;
    struct weir_producer *producer = atomic_load(&waiting_producer);
    (void)number;
    atomic_store(&requested, true);
    if (producer != NULL) {
        weir_producer_wake(producer);
    }
    errno = saved;
}

void stop_listen(void)
{
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP};
    /* Without SA_RESTART, so that a blocked write comes back. */
    const struct sigaction action = {.sa_handler = on_signal};
    for (size_t index = 0; index < COUNT_OF(numbers); index++) {
        struct sigaction before;
        (void)sigaction(numbers[index], NULL, &before);
        const bool under_nohup = numbers[index] == SIGHUP && before.sa_handler == SIG_IGN;
        if (!under_nohup) {
            (void)sigaction(numbers[index], &action, NULL);
        }
    }
}

bool stop_requested(void)
{
    return atomic_load(&requested);
}

void stop_await(void)
{
    sigset_t all;
    sigset_t before;
    (void)sigfillset(&all);
    (void)pthread_sigmask(SIG_SETMASK, &all, &before);
    while (!stop_requested()) {
        (void)sigsuspend(&before);
    }
    (void)pthread_sigmask(SIG_SETMASK, &before, NULL);
}

void stop_wakes(struct weir_producer *producer)
{
    atomic_store(&waiting_producer, producer);
}
