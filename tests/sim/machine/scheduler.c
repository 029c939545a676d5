#include "scheduler.h"

#include <inttypes.h>
#include <string.h>

#define TICK_NS 20
#define STACK_BYTES (1024 * 1024)
#define LINES 1024
#define MOST_POINTS 100000000 /* of one life */

static struct thread threads[MOST_THREADS];
static struct thread *current;
static sem_t is_over;
static int64_t now_ns = WEIR_SECOND;
static int64_t delayed_ns;       /* in all, up to delayed_until_ns */
static int64_t delayed_until_ns; /* the end of the last delay */
static uint64_t points;
static bool has_ambushed[LINES];

static struct {
    struct dice dice;
    uint32_t thread_count; /* none from here on is used */
    bool has_stopped;
    int64_t first_deadline_ns;
    uint64_t next_switch; /* these three are counts of points */
    uint64_t stop;
    uint64_t limit;
    uint32_t switch_span;
    uint32_t pause_odds; /* at a switch */
    int64_t longest_pause_ns;
    uint32_t line_salt;
    uint32_t line_odds;
    uint32_t visits[LINES];
    struct ambush ambush; /* none is laid while its countdown is 0 */
    bool has_passed_ambush[LINES];
} life;

int64_t draw_scale(struct dice *dice, int64_t most)
{
    const uint32_t bits = 64 - (uint32_t)__builtin_clzll((uint64_t)most);
    const uint64_t bound = (uint64_t)most >> dice_below(dice, bits < 12 ? bits : 12);
    return 1 + (int64_t)(dice_roll(dice) % bound);
}

static void await_turn(sem_t *turn)
{
    while (sem_wait(turn) != 0) {
    }
}

/* Ends the waits that are due. Returns how many threads can run. */
static uint32_t list_ready(struct thread *ready[MOST_THREADS])
{
    uint32_t count = 0;
    life.first_deadline_ns = NEVER;
    for (struct thread *thread = threads; thread < threads + life.thread_count; thread++) {
        if (thread->wait != WAIT_NONE && thread->deadline_ns > now_ns) {
            if (thread->deadline_ns < life.first_deadline_ns) {
                life.first_deadline_ns = thread->deadline_ns;
            }
        } else {
            thread->wait = WAIT_NONE;
            ready[count++] = thread;
        }
    }
    return count;
}

static struct thread *choose_next(void)
{
    struct thread *ready[MOST_THREADS];
    uint32_t count = 0;
    while ((count = list_ready(ready)) == 0) {
        if (life.first_deadline_ns == NEVER) {
            trial_break("progress", "every thread waits for ever");
            scheduler_stop();
        }
        now_ns = life.first_deadline_ns;
    }
    life.next_switch = points + 1 + dice_below(&life.dice, life.switch_span);
    life.next_switch = life.stop < life.next_switch ? life.stop : life.next_switch;
    return ready[dice_below(&life.dice, count)];
}

static void pass_turn(void)
{
    struct thread *self = current;
    struct thread *next = choose_next();
    if (next == self) {
        return;
    }
    current = next;
    sem_post(&next->turn);
    await_turn(&self->turn);
    if (life.has_stopped) {
        longjmp(self->exit, 1);
    }
}

void scheduler_wait(enum wait_kind kind, const void *channel, int64_t deadline_ns)
{
    current->wait = kind;
    current->channel = channel;
    current->deadline_ns = deadline_ns;
    current->yields = 0;
    pass_turn();
}

void scheduler_wake(const void *channel)
{
    for (struct thread *thread = threads; thread < threads + life.thread_count; thread++) {
        if (thread->channel == channel && thread->wait != WAIT_ENDED) {
            thread->wait = WAIT_NONE;
        }
    }
}

void scheduler_rouse(void)
{
    for (struct thread *thread = threads; thread < threads + life.thread_count; thread++) {
        if (thread->wait == WAIT_REST) {
            thread->wait = WAIT_NONE;
        }
    }
}

void scheduler_delay(int64_t span_ns)
{
    const int64_t end_ns = now_ns + span_ns;
    if (end_ns > delayed_until_ns) {
        delayed_ns += end_ns - (delayed_until_ns > now_ns ? delayed_until_ns : now_ns);
        delayed_until_ns = end_ns;
    }
    scheduler_wait(WAIT_DELAY, NULL, end_ns);
}

/* A thread that keeps yielding waits for one that is held up, and would only use up points. */
void scheduler_yield(void)
{
    const uint32_t yields = current->yields;
    scheduler_wait(WAIT_DELAY, NULL, now_ns + (MICROSECOND << (yields < 12 ? yields : 12)));
    current->yields = yields + 1;
}

static void pause_thread(void)
{
    scheduler_delay(draw_scale(&life.dice, life.longest_pause_ns));
}

void scheduler_point(void)
{
    now_ns += TICK_NS;
    if (++points < life.next_switch || current == NULL) {
        return;
    }
    if (points >= life.limit) {
        trial_break("progress", "the threads run on without end");
    }
    if (points >= life.stop || points >= life.limit) {
        scheduler_stop();
    }
    if (dice_one_in(&life.dice, life.pause_odds)) {
        pause_thread();
    } else {
        pass_turn();
    }
}

bool scheduler_lie_in_wait(struct ambush ambush, int64_t deadline_ns)
{
    life.ambush = ambush;
    memcpy(life.has_passed_ambush, has_ambushed, sizeof has_ambushed);
    scheduler_wait(WAIT_REST, &life.ambush, deadline_ns);
    const bool has_sprung = life.ambush.countdown == 0;
    life.ambush.countdown = 0;
    return has_sprung;
}

/* A line counts once, and not at all after an ambush there, so a seed works through the lines. */
static void pass_ambush(unsigned line, bool is_store)
{
    struct ambush *ambush = &life.ambush;
    /* Only the library's own threads use an atomic outside a call. */
    if (ambush->countdown == 0 || current == NULL || current->call != NULL ||
        (ambush->counts_only_stores && !is_store) || life.has_passed_ambush[line % LINES]) {
        return;
    }
    life.has_passed_ambush[line % LINES] = true;
    if (--ambush->countdown > 0) {
        return;
    }
    has_ambushed[line % LINES] = true;
    trial_trace("is ambushed at a line %u", line);
    scheduler_wake(ambush);
    scheduler_delay(ambush->hold_ns);
}

/*
 * A narrow race needs a long pause at one place, which may be reached once among a million points.
 * So each life picks some lines of the source, and pauses at the first visits to each above all.
 */
static void touch(unsigned line, bool is_store)
{
    pass_ambush(line, is_store);
    const uint32_t lot = ((line ^ life.line_salt) * UINT32_C(0x9e3779b1)) >> 16U;
    if (current != NULL && lot < life.line_odds &&
        dice_below(&life.dice, ++life.visits[line % LINES]) < 3) {
        trial_trace("pauses at a line %u", line);
        pause_thread();
    }
    scheduler_point();
}

void scheduler_touch(unsigned line)
{
    touch(line, false);
}

void scheduler_touch_to_store(unsigned line)
{
    touch(line, true);
}

static void *run_thread(void *argument)
{
    struct thread *self = argument;
    await_turn(&self->turn);
    if (life.has_stopped) {
        return NULL;
    }
    if (setjmp(self->exit) == 0) {
        self->run(self->argument);
        self->wait = WAIT_ENDED;
        self->deadline_ns = NEVER;
        scheduler_wake(self);
        current = choose_next();
        sem_post(&current->turn);
    }
    return NULL;
}

struct thread *scheduler_start(const char *name, void *(*run)(void *), void *argument)
{
    struct thread *thread = threads;
    while (thread->is_used) {
        REQUIRE(++thread < threads + MOST_THREADS, "there are too many threads");
    }
    const uint32_t index = (uint32_t)(thread - threads);
    life.thread_count = index < life.thread_count ? life.thread_count : index + 1;
    *thread = (struct thread){.is_used = true, .run = run, .argument = argument};
    snprintf(thread->name, sizeof thread->name, "%s-%u", name, index);
    pthread_attr_t attributes;
    REQUIRE(sem_init(&thread->turn, 0, 0) == 0 && pthread_attr_init(&attributes) == 0 &&
                pthread_attr_setstacksize(&attributes, STACK_BYTES) == 0 &&
                pthread_create(&thread->handle, &attributes, run_thread, thread) == 0,
            "cannot start a thread");
    pthread_attr_destroy(&attributes);
    return thread;
}

static void reap(struct thread *thread)
{
    pthread_join(thread->handle, NULL);
    sem_destroy(&thread->turn);
    thread->is_used = false;
}

void scheduler_join(struct thread *thread)
{
    while (thread->wait != WAIT_ENDED) {
        scheduler_wait(WAIT_JOIN, thread, NEVER);
    }
    reap(thread);
}

struct thread *scheduler_find(pthread_t handle)
{
    for (struct thread *thread = threads; thread < threads + life.thread_count; thread++) {
        if (thread->is_used && pthread_equal(thread->handle, handle)) {
            return thread;
        }
    }
    trial_fail("the library joins a thread that it has not started");
}

void scheduler_stop(void)
{
    struct thread *self = current;
    life.has_stopped = true;
    current = NULL;
    sem_post(&is_over);
    longjmp(self->exit, 1);
}

void scheduler_stop_after(uint64_t count)
{
    life.stop = points + count;
    life.next_switch = life.stop < life.next_switch ? life.stop : life.next_switch;
}

static void draw_habits(uint64_t seed, int64_t longest_pause_ns)
{
    memset(&life, 0, sizeof life);
    life.dice.state = seed;
    life.stop = UINT64_MAX;
    life.limit = points + MOST_POINTS;
    life.longest_pause_ns = longest_pause_ns;
    life.switch_span = 32U << dice_below(&life.dice, 9);
    life.pause_odds = 16U << dice_below(&life.dice, 8);
    life.line_salt = (uint32_t)dice_roll(&life.dice);
    life.line_odds = dice_one_in(&life.dice, 3) ? 0 : UINT16_MAX >> (3 + dice_below(&life.dice, 4));
}

void scheduler_run(uint64_t seed, int64_t longest_pause_ns, void *(*first)(void *))
{
    draw_habits(seed, longest_pause_ns);
    REQUIRE(sem_init(&is_over, 0, 0) == 0, "cannot make a semaphore");
    current = scheduler_start("host", first, NULL);
    sem_post(&current->turn);
    await_turn(&is_over);
    for (struct thread *thread = threads; thread < threads + life.thread_count; thread++) {
        if (thread->is_used) {
            sem_post(&thread->turn);
            reap(thread);
        }
    }
    sem_destroy(&is_over);
}

struct thread *scheduler_self(void)
{
    return current;
}

const struct thread *scheduler_threads(void)
{
    return threads;
}

void scheduler_print_threads(FILE *stream)
{
    static const char *const waits[] = {"runs",           "is delayed",        "rests",
                                        "awaits a mutex", "sleeps on a futex", "joins a thread"};
    for (const struct thread *thread = threads; thread < threads + life.thread_count; thread++) {
        if (thread->is_used && thread->wait != WAIT_ENDED) {
            fprintf(stream, "  %-16s %s%s %s %s\n", thread->name, waits[thread->wait],
                    thread->wait != WAIT_NONE && thread->deadline_ns == NEVER ? " for ever" : "",
                    thread->call != NULL ? thread->call : "",
                    thread->disk_call != NULL ? thread->disk_call : "");
        }
    }
}

int64_t scheduler_now(void)
{
    return now_ns;
}

void scheduler_pass(int64_t span_ns)
{
    now_ns += span_ns;
}

int64_t scheduler_fair_now(void)
{
    return (delayed_until_ns > now_ns ? delayed_until_ns : now_ns) - delayed_ns;
}

uint64_t scheduler_points(void)
{
    return points;
}
