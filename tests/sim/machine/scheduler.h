/*
 * Runs real threads one at a time, in an order that follows from a seed, on a virtual clock.
 *
 * A thread loses its turn only at a point: a call through the seam, an access to an atomic in the
 * library, or a wait. So the simulator's own code needs no locks, and all that it does between two
 * calls of the library is one step. Each point takes a moment, so that spins end. When every thread
 * waits, the clock jumps to the first deadline.
 */
#ifndef TESTS_SIM_SCHEDULER_H
#define TESTS_SIM_SCHEDULER_H

#include <pthread.h>
#include <semaphore.h>
#include <setjmp.h>
#include <stdio.h>

#include "trial.h"

#define MICROSECOND INT64_C(1000)
#define NEVER INT64_MAX
#define MOST_THREADS 96

enum wait_kind {
    WAIT_NONE,
    WAIT_DELAY, /* for the processor or a disk */
    WAIT_REST,  /* the simulator's own, which scheduler_rouse ends */
    WAIT_MUTEX,
    WAIT_FUTEX,
    WAIT_JOIN,
    WAIT_ENDED
};

struct thread {
    char name[24];
    enum wait_kind wait;
    const void *channel; /* what it waits for */
    int64_t deadline_ns;
    uint32_t yields; /* since it last waited for anything else */

    const char *call;      /* the function of weir.h that it is in, or NULL */
    bool must_not_block;   /* as that function promises */
    const char *disk_call; /* the call of the seam for which it needs a disk now, or NULL */
    bool is_at_cursors;    /* and that is for a cursors file */

    bool is_used;
    pthread_t handle;
    sem_t turn;
    jmp_buf exit;
    void *(*run)(void *);
    void *argument;
};

/*
 * Runs one life of the process, from a thread that is not itself scheduled. Returns once a thread
 * has called scheduler_stop, and all of them are gone. Pauses last up to `longest_pause_ns`.
 */
void scheduler_run(uint64_t seed, int64_t longest_pause_ns, void *(*first)(void *));

/* Ends every thread where it stands, as a kill does. */
_Noreturn void scheduler_stop(void);

/* The same, after this many more points. */
void scheduler_stop_after(uint64_t count);

struct thread *scheduler_start(const char *name, void *(*run)(void *), void *argument);
void scheduler_join(struct thread *thread);
struct thread *scheduler_find(pthread_t handle);

/* The thread whose turn it is, or NULL between lives. */
struct thread *scheduler_self(void);

/* All MOST_THREADS of them, used or not. */
const struct thread *scheduler_threads(void);
void scheduler_print_threads(FILE *stream);

void scheduler_point(void);
void scheduler_touch(unsigned line);
void scheduler_touch_to_store(unsigned line);

/* Holds up whichever of the library's own threads makes a chosen access to an atomic. */
struct ambush {
    uint32_t countdown;      /* of lines of the source, from 1 */
    bool counts_only_stores; /* which are what can overwrite another thread's request */
    int64_t hold_ns;
};

/* Rests until a thread is held, and returns whether one is. For one caller at a time. */
bool scheduler_lie_in_wait(struct ambush ambush, int64_t deadline_ns);
void scheduler_yield(void);

/* Waits until `channel` is woken or the deadline has come. */
void scheduler_wait(enum wait_kind kind, const void *channel, int64_t deadline_ns);
void scheduler_wake(const void *channel);
void scheduler_rouse(void);

/* Holds the thread up for reasons that are not the library's. */
void scheduler_delay(int64_t span_ns);

int64_t scheduler_now(void);
void scheduler_pass(int64_t span_ns);

/* A clock that stands still while any thread is delayed, by which the library's speed is judged. */
int64_t scheduler_fair_now(void);

uint64_t scheduler_points(void);

/* From 1 to `most`, with each power of two as likely as the next. */
int64_t draw_scale(struct dice *dice, int64_t most);

#endif
