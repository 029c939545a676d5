#include "locks.h"

#include <string.h>

#include "os/mutex.h"
#include "seam_wrap.h"
#include "volumes.h"

static struct holding {
    const void *mutex;
    const struct thread *owner;
} holdings[4 * MOST_THREADS];
static size_t holding_count;

/* The groups of ranks in lib/os/mutex.h. */
static bool may_be_held_for(enum weir_rank rank, const char *path)
{
    if (rank == WEIR_RANK_RELAY || rank >= WEIR_RANK_WATCH) {
        return false;
    }
    /* While a bus opens, nobody else can be waiting for it. */
    const char *call = scheduler_self()->call;
    return rank < WEIR_RANK_CATALOG || volume_of(path) >= BROKER_VOLUMES ||
           (call != NULL && strcmp(call, "weir_bus_open") == 0);
}

void locks_forget(void)
{
    holding_count = 0;
}

static struct holding *find_holding(const void *mutex)
{
    for (size_t i = 0; i < holding_count; i++) {
        if (holdings[i].mutex == mutex) {
            return &holdings[i];
        }
    }
    return NULL;
}

/* The thread at the end of the chain of owners, which may be `thread` itself. */
static const struct thread *find_blocker(const struct thread *thread)
{
    for (uint32_t steps = 0; thread->wait == WAIT_MUTEX; steps++) {
        if (steps == MOST_THREADS) {
            trial_fail("%s is in a deadlock", thread->name);
        }
        thread = find_holding(thread->channel)->owner;
    }
    return thread;
}

static void check_not_blocked(const struct thread *thread, const struct thread *blocker)
{
    if (!thread->must_not_block || blocker->disk_call == NULL) {
        return;
    }
    const bool is_commit = strstr(thread->call, "weir_consumer_commit") != NULL;
    PROMISE("prompt", is_commit && blocker->is_at_cursors, "%s waits for the disk: %s is in %s",
            thread->call, blocker->name, blocker->disk_call);
}

void locks_enter_disk(const char *call, const char *path)
{
    struct thread *self = scheduler_self();
    self->disk_call = call;
    self->is_at_cursors = strstr(path, ".cursors") != NULL;
    for (enum weir_rank rank = 0; rank <= WEIR_RANK_ERRORS; rank++) {
        PROMISE("ranks", !weir_holds_rank(rank) || may_be_held_for(rank, path),
                "a lock of rank %d is held for %s of %s, in %s", (int)rank, call, path,
                self->call != NULL ? self->call : "the background");
    }
    const struct thread *threads = scheduler_threads();
    for (const struct thread *thread = threads; thread < threads + MOST_THREADS; thread++) {
        if (thread->is_used && thread->must_not_block) {
            check_not_blocked(thread, find_blocker(thread));
        }
    }
}

void locks_leave_disk(void)
{
    scheduler_self()->disk_call = NULL;
}

static bool try_to_take(const void *mutex)
{
    if (find_holding(mutex) != NULL) {
        return false;
    }
    REQUIRE(holding_count < sizeof holdings / sizeof *holdings, "too many mutexes are held");
    holdings[holding_count++] = (struct holding){mutex, scheduler_self()};
    return true;
}

WRAP(void, mutex_lock, pthread_mutex_t *mutex)
{
    scheduler_point();
    while (!try_to_take(mutex)) {
        const struct thread *blocker = find_blocker(find_holding(mutex)->owner);
        PROMISE("progress", blocker != scheduler_self(), "%s is in a deadlock", blocker->name);
        check_not_blocked(scheduler_self(), blocker);
        scheduler_wait(WAIT_MUTEX, mutex, NEVER);
    }
}

WRAP(bool, mutex_try_lock, pthread_mutex_t *mutex)
{
    scheduler_point();
    return try_to_take(mutex);
}

WRAP(void, mutex_unlock, pthread_mutex_t *mutex)
{
    struct holding *holding = find_holding(mutex);
    REQUIRE(holding != NULL && holding->owner == scheduler_self(),
            "a mutex is unlocked by a thread that does not hold it");
    *holding = holdings[--holding_count];
    scheduler_wake(mutex);
    scheduler_point();
}
