#include "progress.h"

#include "clock.h"

#include <inttypes.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <unistd.h>

#include <weir.h>

#define QUIET_NS (500 * WEIR_MILLISECOND)
#define REDRAW_NS (200 * WEIR_MILLISECOND)

static pthread_mutex_t screen = PTHREAD_MUTEX_INITIALIZER;

static struct {
    pthread_t thread;
    pthread_cond_t stopped;
    const char *activity;
    const char *unit;
    uint64_t total;
    _Atomic uint64_t done;
    bool running; /* this and `drawn` are guarded by `screen` */
    bool drawn;
} progress;

static void draw(int64_t elapsed_ns)
{
    const uint64_t done = atomic_load_explicit(&progress.done, memory_order_relaxed);
    char amount[64] = "";
    char share[16] = "";
    if (progress.unit != NULL) {
        (void)snprintf(amount, sizeof amount, " %" PRIu64 " %s,", done, progress.unit);
    }
    if (progress.total > 0 && done <= progress.total) {
        (void)snprintf(share, sizeof share, " %.0f%%,",
                       100.0 * (double)done / (double)progress.total);
    }
    (void)fprintf(stderr, "\r%s:%s%s %.1f s\033[K", progress.activity, amount, share,
                  (double)elapsed_ns / (double)WEIR_SECOND);
    progress.drawn = true;
}

static void *keep_drawing(void *unused)
{
    const int64_t started_ns = monotonic_ns();
    int64_t due_ns = started_ns + QUIET_NS;
    (void)pthread_mutex_lock(&screen);
    while (progress.running) {
        const struct timespec due = timespec_of(due_ns);
        if (pthread_cond_timedwait(&progress.stopped, &screen, &due) != 0) {
            due_ns = monotonic_ns() + REDRAW_NS;
            /* A job in the background must leave the prompt alone. */
            const pid_t foreground = tcgetpgrp(STDERR_FILENO);
            if (foreground < 0 || foreground == getpgrp()) {
                draw(due_ns - REDRAW_NS - started_ns);
            }
        }
    }
    (void)pthread_mutex_unlock(&screen);
    return unused;
}

/* Signals must reach the main thread, whose waits they are meant to end. */
static bool start_thread(void)
{
    sigset_t all;
    sigset_t before;
    (void)sigfillset(&all);
    (void)pthread_sigmask(SIG_SETMASK, &all, &before);
    const bool started = pthread_create(&progress.thread, NULL, keep_drawing, NULL) == 0;
    (void)pthread_sigmask(SIG_SETMASK, &before, NULL);
    return started;
}

void progress_start(const char *activity, const char *unit, uint64_t total)
{
    if (!isatty(STDERR_FILENO)) {
        return;
    }
    pthread_condattr_t attributes;
    (void)pthread_condattr_init(&attributes);
    (void)pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    (void)pthread_cond_init(&progress.stopped, &attributes);
    (void)pthread_condattr_destroy(&attributes);
    progress.activity = activity;
    progress.unit = unit;
    progress.total = total;
    progress_set(0);
    (void)pthread_mutex_lock(&screen);
    progress.running = start_thread();
    (void)pthread_mutex_unlock(&screen);
}

void progress_set(uint64_t done)
{
    atomic_store_explicit(&progress.done, done, memory_order_relaxed);
}

void progress_stop(void)
{
    progress_hide();
    const bool was_running = progress.running;
    progress.running = false;
    progress_show();
    if (was_running) {
        (void)pthread_cond_signal(&progress.stopped);
        (void)pthread_join(progress.thread, NULL);
        (void)pthread_cond_destroy(&progress.stopped);
    }
}

void progress_hide(void)
{
    (void)pthread_mutex_lock(&screen);
    if (progress.drawn) {
        (void)fputs("\r\033[K", stderr);
        progress.drawn = false;
    }
}

void progress_show(void)
{
    (void)pthread_mutex_unlock(&screen);
}
