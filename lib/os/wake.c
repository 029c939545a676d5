#include "os/wake.h"

#include <errno.h>

#include "base/error.h"
#include "os/clock.h"
#include "os/sys.h"

#define WAITER_CLEAR 0U
#define WAITER_SIGNALLED 1U
#define WAITER_ASLEEP 2U

void weir_waiter_init(struct weir_waiter *waiter)
{
    atomic_init(&waiter->state, WAITER_CLEAR);
    atomic_init(&waiter->fd, -1);
    atomic_init(&waiter->writes_owed, 0);
    atomic_init(&waiter->writers, 0);
}

void weir_waiter_close_fd(struct weir_waiter *waiter)
{
    /* Pairs with make_readable: a signal either sees no descriptor, or is seen here. */
    const int fd = atomic_exchange(&waiter->fd, -1);
    if (fd < 0) {
        return;
    }
    while (atomic_load(&waiter->writers) != 0) {
        weir_sys_yield();
    }
    atomic_store(&waiter->writes_owed, 0);
    weir_sys_close(fd);
}

static void make_readable(struct weir_waiter *waiter)
{
    atomic_fetch_add(&waiter->writers, 1);
    const int fd = atomic_load(&waiter->fd);
    if (fd >= 0) {
        /* Counted first: a clear that finds nothing to read yet leaves that to the next one. */
        atomic_fetch_add(&waiter->writes_owed, 1);
        weir_sys_eventfd_add(fd);
    }
    atomic_fetch_sub(&waiter->writers, 1);
}

int weir_waiter_fd(struct weir_waiter *waiter, struct weir_error *error)
{
    int fd = atomic_load(&waiter->fd);
    if (fd >= 0) {
        return fd;
    }
    const int made = weir_sys_eventfd();
    if (made < 0) {
        return weir_fail_system(error, made, "cannot make a descriptor");
    }
    if (!atomic_compare_exchange_strong(&waiter->fd, &fd, made)) {
        weir_sys_close(made);
        return fd;
    }
    weir_waiter_signal(waiter);
    make_readable(waiter);
    return made;
}

void weir_waiter_signal(struct weir_waiter *waiter)
{
    /* Pairs with the exchange in weir_waiter_clear: the work is visible to whoever clears. */
    const uint32_t before = atomic_exchange(&waiter->state, WAITER_SIGNALLED);
    if (before == WAITER_SIGNALLED) {
        return;
    }
    const int saved_errno = errno;
    if (before == WAITER_ASLEEP) {
        weir_sys_futex_wake(&waiter->state);
    }
    if (atomic_load(&waiter->fd) >= 0) {
        make_readable(waiter);
    }
    errno = saved_errno;
}

void weir_waiter_clear(struct weir_waiter *waiter)
{
    /* The descriptor goes first, so that the write of any later signal stays in it. */
    if (atomic_load(&waiter->writes_owed) != 0) {
        const uint64_t count = weir_sys_eventfd_take(atomic_load(&waiter->fd));
        atomic_fetch_sub(&waiter->writes_owed, (uint32_t)count);
    }
    uint32_t expected = WAITER_SIGNALLED;
    (void)atomic_compare_exchange_strong(&waiter->state, &expected, WAITER_CLEAR);
}

bool weir_waiter_is_signalled(const struct weir_waiter *waiter)
{
    return atomic_load(&waiter->state) == WAITER_SIGNALLED;
}

void weir_waiter_sleep(struct weir_waiter *waiter, int64_t deadline_ns)
{
    const int64_t timeout_ns = weir_clock_remaining(deadline_ns);
    uint32_t state = WAITER_CLEAR;
    if (timeout_ns == 0 || !atomic_compare_exchange_strong(&waiter->state, &state, WAITER_ASLEEP)) {
        return;
    }
    weir_sys_futex_wait(&waiter->state, WAITER_ASLEEP, timeout_ns);
    state = WAITER_ASLEEP;
    (void)atomic_compare_exchange_strong(&waiter->state, &state, WAITER_CLEAR);
}
