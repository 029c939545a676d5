#include "system.h"

#include <errno.h>

#include "descriptors.h"
#include "os/stamp.h"
#include "seam_wrap.h"

#define EPOCH_NS (INT64_C(1700000000) * WEIR_SECOND)
#define CLOCK_READING_NS 2000 /* far more than it takes, so that a spin has few turns */

static struct dice dice;
static bool has_membarrier;
static uint64_t boot_id;
static int64_t booted_ns;
static int64_t wall_shift_ns;
static uint64_t event_counts[MOST_DESCRIPTORS];
static uint64_t all_events;

void system_begin(uint64_t seed)
{
    dice.state = seed;
    has_membarrier = !dice_one_in(&dice, 4);
    boot_id = 1;
    wall_shift_ns = EPOCH_NS;
}

void system_reboot(void)
{
    boot_id++;
    booted_ns = scheduler_now();
}

void system_step_wall_clock(int64_t span_ns)
{
    const int64_t shift_ns = wall_shift_ns + span_ns;
    wall_shift_ns = shift_ns > 0 ? shift_ns : 0;
}

void seam_reset_time(void)
{
}

WRAP(int64_t, clock_ns, clockid_t clock)
{
    scheduler_pass(CLOCK_READING_NS);
    const bool is_wall = clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE;
    const int64_t now_ns = scheduler_now() + (is_wall ? wall_shift_ns : -booted_ns);
    scheduler_point();
    return now_ns;
}

WRAP_SYMBOL(bool, has_cycle_counter, weir_stamper_is_possible, void)
{
    return false;
}

WRAP(uint64_t, boot_id, void)
{
    return boot_id;
}

WRAP(uint64_t, random, void)
{
    return dice_roll(&dice);
}

WRAP(enum weir_copying, copying, void)
{
    return (enum weir_copying)dice_below(&dice, WEIR_COPY_IN_BULK + 1);
}

WRAP(int, membarrier, int command)
{
    (void)command;
    scheduler_point();
    return has_membarrier ? 0 : -ENOSYS;
}

WRAP(int, start_thread, pthread_t *thread, void *(*run)(void *), void *argument)
{
    struct seam_call call = PLAIN_CALL(CALL_START_THREAD);
    if (seam_enter(&call)) {
        *thread = scheduler_start("weir", run, argument)->handle;
        seam_add(SEAM_LIVE_THREADS, 1);
    }
    return seam_leave(&call, call.result);
}

WRAP(void, join_thread, pthread_t thread)
{
    scheduler_join(scheduler_find(thread));
    seam_add(SEAM_LIVE_THREADS, -1);
}

WRAP(void, yield, void)
{
    scheduler_point();
    scheduler_yield();
}

/* A signal ends a wait early now and then. */
WRAP(void, futex_wait, void *word, uint32_t expected, int64_t timeout_ns)
{
    scheduler_point();
    if (*(const uint32_t *)word != expected || dice_one_in(&dice, 200)) {
        return;
    }
    const struct thread *self = scheduler_self();
    PROMISE("prompt", !self->must_not_block, "%s goes to sleep", self->call);
    const bool is_endless = timeout_ns < 0 || timeout_ns > NEVER - scheduler_now();
    scheduler_wait(WAIT_FUTEX, word, is_endless ? NEVER : scheduler_now() + timeout_ns);
}

WRAP(void, futex_wake, void *word)
{
    scheduler_point();
    scheduler_wake(word);
}

WRAP(int, eventfd, void)
{
    struct seam_call call = PLAIN_CALL(CALL_OTHER);
    const int fd = ATTEMPT(call, real_eventfd());
    if (fd >= 0) {
        descriptors_add(fd, "eventfd");
        event_counts[fd] = 0;
        seam_add(SEAM_LIVE_DESCRIPTORS, 1);
    }
    return fd;
}

WRAP(void, eventfd_add, int fd)
{
    scheduler_point();
    REQUIRE(descriptors_has(fd, "eventfd"), "a descriptor is signalled after it was closed");
    event_counts[fd]++;
    scheduler_wake(&event_counts[fd]);
    system_note_event();
}

WRAP(uint64_t, eventfd_take, int fd)
{
    scheduler_point();
    REQUIRE(descriptors_has(fd, "eventfd"), "a descriptor is read after it was closed");
    const uint64_t count = event_counts[fd];
    event_counts[fd] = 0;
    return count;
}

void system_await_descriptor(int fd, int64_t deadline_ns)
{
    if (event_counts[fd] == 0) {
        scheduler_wait(WAIT_REST, &event_counts[fd], deadline_ns);
    }
}

bool system_is_signalled(int fd)
{
    return event_counts[fd] != 0;
}

void system_note_event(void)
{
    all_events++;
    scheduler_wake(&all_events);
}

bool system_await_event(enum wait_kind kind, int64_t deadline_ns)
{
    const uint64_t seen = all_events;
    scheduler_wait(kind, &all_events, deadline_ns);
    return all_events != seen && scheduler_now() < deadline_ns;
}
