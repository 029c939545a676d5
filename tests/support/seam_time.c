/*
 * The wrappers for what differs from one run to the next: clocks, threads, waits and chance.
 *
 * Each clock is the real one plus a shift. In a simulation the real part is zero.
 */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "dice.h"
#include "os/stamp.h"
#include "seam_wrap.h"

#define SIMULATED_EPOCH_NS (INT64_C(1700000000) * WEIR_SECOND)
#define SIMULATED_TICK_NS 10000

static _Atomic int64_t monotonic_shift_ns;
static _Atomic int64_t boot_shift_ns;
static _Atomic int64_t wall_shift_ns;
static atomic_bool is_jittery;
static bool is_simulated;
static struct dice simulated_dice;
static uint64_t chosen_boot_id; /* 0 for the real one */

WRAP(int64_t, clock_ns, clockid_t clock)
{
    struct seam_call call = PLAIN_CALL(CALL_CLOCK);
    int64_t now_ns = 0;
    if (is_simulated) {
        seam_pass(SIMULATED_TICK_NS);
    }
    PERFORM(call, now_ns = is_simulated ? 0 : real_clock_ns(clock));
    if (clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE) {
        return now_ns + LOAD(wall_shift_ns);
    }
    return now_ns + (clock == CLOCK_BOOTTIME ? LOAD(boot_shift_ns) : LOAD(monotonic_shift_ns));
}

/* Timestamps from the processor's cycle counter would not repeat. */
WRAP_SYMBOL(bool, has_cycle_counter, weir_stamper_is_possible, void)
{
    return !is_simulated && real_has_cycle_counter();
}

WRAP(uint64_t, boot_id, void)
{
    return chosen_boot_id != 0 ? chosen_boot_id : real_boot_id();
}

WRAP(uint64_t, random, void)
{
    return is_simulated ? dice_roll(&simulated_dice) : real_random();
}

/* The ways take turns, so that any processor tests them all. */
WRAP(enum weir_copying, copying, void)
{
    static _Thread_local uint64_t turn;
    return (enum weir_copying)((is_simulated ? dice_roll(&simulated_dice) : turn++) %
                               (WEIR_COPY_IN_BULK + 1));
}

WRAP(int, start_thread, pthread_t *thread, void *(*run)(void *), void *argument)
{
    struct seam_call call = PLAIN_CALL(CALL_START_THREAD);
    const int result = ATTEMPT(call, real_start_thread(thread, run, argument));
    seam_add(SEAM_THREADS, 1);
    seam_add(SEAM_LIVE_THREADS, result == 0);
    return result;
}

WRAP(void, join_thread, pthread_t thread)
{
    struct seam_call call = PLAIN_CALL(CALL_JOIN_THREAD);
    PERFORM(call, real_join_thread(thread));
    seam_add(SEAM_LIVE_THREADS, -1);
}

static void jitter(void)
{
    static _Atomic uint64_t rolls;
    if (!LOAD(is_jittery)) {
        return;
    }
    struct dice dice = dice_stream(ADD(rolls, 1));
    if (dice_one_in(&dice, 8)) {
        usleep(dice_below(&dice, 50));
    }
}

static void simulate_wait(const uint32_t *word, uint32_t expected, int64_t timeout_ns)
{
    if (*word != expected) {
        return;
    }
    if (timeout_ns < 0) {
        fputs("the only thread of a simulation went to sleep for ever\n", stderr);
        abort();
    }
    seam_pass(timeout_ns);
}

WRAP(void, futex_wait, void *word, uint32_t expected, int64_t timeout_ns)
{
    struct seam_call call = PLAIN_CALL(CALL_WAIT);
    call.timeout_ns = timeout_ns;
    jitter();
    PERFORM(call, is_simulated ? simulate_wait(word, expected, timeout_ns)
                               : real_futex_wait(word, expected, timeout_ns));
    seam_add(SEAM_WAKE_UPS, 1);
}

WRAP(void, futex_wake, void *word)
{
    struct seam_call call = PLAIN_CALL(CALL_WAKE);
    jitter();
    PERFORM(call, real_futex_wake(word));
}

static int count_descriptor(int fd)
{
    seam_add(SEAM_LIVE_DESCRIPTORS, fd >= 0);
    return fd;
}

WRAP(int, eventfd, void)
{
    struct seam_call call = PLAIN_CALL(CALL_OTHER);
    return count_descriptor(ATTEMPT(call, real_eventfd()));
}

WRAP(int, socket, void)
{
    struct seam_call call = PLAIN_CALL(CALL_OTHER);
    return count_descriptor(ATTEMPT(call, real_socket()));
}

WRAP(int, accept, int fd)
{
    struct seam_call call = PLAIN_CALL(CALL_OTHER);
    return count_descriptor(ATTEMPT(call, real_accept(fd)));
}

WRAP(int, poller, void)
{
    struct seam_call call = PLAIN_CALL(CALL_OTHER);
    return count_descriptor(ATTEMPT(call, real_poller()));
}

WRAP(int, poller_wait, int poller, struct epoll_event *events, int capacity, int timeout_ms)
{
    const int count = real_poller_wait(poller, events, capacity, timeout_ms);
    seam_add(SEAM_WAKE_UPS, timeout_ms != 0);
    return count;
}

WRAP(void, eventfd_add, int fd)
{
    struct seam_call call = FILE_CALL(CALL_WAKE, fd, "");
    PERFORM(call, real_eventfd_add(fd));
}

WRAP(uint64_t, eventfd_take, int fd)
{
    struct seam_call call = FILE_CALL(CALL_WAKE, fd, "");
    uint64_t count = 0;
    PERFORM(call, count = real_eventfd_take(fd));
    return count;
}

static int64_t unshifted_ns(clockid_t clock)
{
    return is_simulated ? 0 : real_clock_ns(clock);
}

static void set_shifts(int64_t uptime_ns, int64_t wall_ns)
{
    STORE(monotonic_shift_ns, uptime_ns);
    STORE(boot_shift_ns, uptime_ns);
    STORE(wall_shift_ns, wall_ns);
}

void seam_reset_time(void)
{
    set_shifts(0, 0);
    STORE(is_jittery, false);
    is_simulated = false;
    chosen_boot_id = 0;
}

void seam_pass(int64_t span_ns)
{
    ADD(monotonic_shift_ns, span_ns);
    ADD(boot_shift_ns, span_ns);
    ADD(wall_shift_ns, span_ns);
}

void seam_set_wall_clock(int64_t time_ns)
{
    STORE(wall_shift_ns, time_ns - unshifted_ns(CLOCK_REALTIME));
}

int64_t seam_wall_clock(void)
{
    return unshifted_ns(CLOCK_REALTIME) + LOAD(wall_shift_ns);
}

void seam_simulate(uint64_t seed)
{
    is_simulated = true;
    set_shifts(WEIR_SECOND, SIMULATED_EPOCH_NS + WEIR_SECOND);
    seam_reseed(seed);
}

void seam_reseed(uint64_t seed)
{
    simulated_dice.state = seed;
}

bool seam_is_simulated(void)
{
    return is_simulated;
}

void seam_jitter(void)
{
    STORE(is_jittery, true);
}

uint64_t seam_boot_id(void)
{
    return wrap_boot_id();
}

void seam_set_boot_id(uint64_t id)
{
    chosen_boot_id = id;
}

void seam_reboot(void)
{
    seam_set_boot_id(seam_boot_id() + 1);
    STORE(boot_shift_ns, WEIR_SECOND - unshifted_ns(CLOCK_BOOTTIME));
}
