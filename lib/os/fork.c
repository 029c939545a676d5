#include "os/fork.h"

#include <fcntl.h>

#include "base/assert.h"
#include "os/sys.h"

_Atomic uint32_t weir_fork_count;

static pthread_once_t handlers_once = PTHREAD_ONCE_INIT;

/*
 * It has no rank: fork takes it in whatever thread the host chooses, and nothing is taken under it.
 */
static pthread_mutex_t claims_lock = PTHREAD_MUTEX_INITIALIZER;
static struct weir_claim *claims;

static void before_fork(void)
{
    weir_sys_mutex_lock(&claims_lock);
}

static void after_fork_in_parent(void)
{
    weir_sys_mutex_unlock(&claims_lock);
}

static void after_fork_in_child(void)
{
    for (; claims != NULL; claims = claims->next) {
        weir_sys_close(claims->fd);
    }
    atomic_fetch_add(&weir_fork_count, 1);
    weir_sys_mutex_unlock(&claims_lock);
}

static void install_handlers(void)
{
    (void)pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}

uint32_t weir_fork_generation(void)
{
    (void)pthread_once(&handlers_once, install_handlers);
    return atomic_load(&weir_fork_count);
}

int weir_claim_take(struct weir_claim *claim, int directory)
{
    (void)pthread_once(&handlers_once, install_handlers);
    weir_sys_mutex_lock(&claims_lock);
    const int fd = weir_sys_open(directory, ".", O_RDONLY | O_DIRECTORY);
    const int result = fd < 0 ? fd : weir_sys_lock(fd);
    if (result == 0) {
        *claim = (struct weir_claim){.next = claims, .fd = fd, .is_held = true};
        claims = claim;
    } else if (fd >= 0) {
        weir_sys_close(fd);
    }
    weir_sys_mutex_unlock(&claims_lock);
    return result;
}

void weir_claim_drop(struct weir_claim *claim)
{
    if (!claim->is_held) {
        return;
    }
    weir_sys_mutex_lock(&claims_lock);
    struct weir_claim **link = &claims;
    while (*link != claim) {
        weir_assert(*link != NULL);
        link = &(*link)->next;
    }
    *link = claim->next;
    /* A child that has not run its handler or its exec yet still shares the descriptor. */
    weir_sys_unlock(claim->fd);
    weir_sys_close(claim->fd);
    claim->is_held = false;
    weir_sys_mutex_unlock(&claims_lock);
}
