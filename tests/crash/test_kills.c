/*
 * A real process, with three producer threads, a committing consumer and the bus's own threads, is
 * killed again and again on one store: at a random system call, or after a random publish.
 */
#include <pthread.h>
#include <signal.h>
#include <unistd.h>

#include "check.h"
#include "host.h"
#include "seam.h"

#define KILLS_PER_STORE 20

struct victim {
    struct host host;
    _Atomic int64_t calls_left;
    uint32_t last_message;
    uint32_t delay_us;
};

struct worker {
    struct victim *victim;
    uint32_t index;
    struct dice dice;
};

static void count_down(void *context, struct seam_call *call)
{
    struct victim *victim = context;
    if (!call->is_over && (call->kind & CALL_DISK) != 0 && --victim->calls_left == 0) {
        kill(getpid(), SIGKILL);
    }
}

/* The timer's signal lands at any instruction, while all the threads are at work. */
static void arm_timer(uint32_t delay_us)
{
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL};
    const struct itimerspec delay = {.it_value.tv_nsec = 1000 + (long)delay_us * 1000};
    timer_t timer;
    REQUIRE(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0 &&
                timer_settime(timer, 0, &delay, NULL) == 0,
            "cannot set a timer");
}

static void *produce(void *context)
{
    struct worker *worker = context;
    struct victim *victim = worker->victim;
    bool is_armed = false;
    while (victim->host.ledger->count < victim->last_message + 1000) {
        host_publish(&victim->host, worker->index, &worker->dice, WEIR_FOREVER);
        if (!is_armed && victim->host.ledger->count >= victim->last_message) {
            arm_timer(victim->delay_us);
            is_armed = true;
        }
    }
    kill(getpid(), SIGKILL);
    return NULL;
}

static void run_victim(void *context)
{
    struct victim *victim = context;
    seam_watch(count_down, victim);
    REQUIRE(host_open_clients(&victim->host), "the victim cannot start");
    struct worker workers[HOST_PRODUCERS];
    for (uint32_t i = 0; i < HOST_PRODUCERS; i++) {
        workers[i] = (struct worker){victim, i, {dice_roll(&victim->host.dice)}};
        pthread_t thread;
        REQUIRE(pthread_create(&thread, NULL, produce, &workers[i]) == 0, "cannot start a thread");
    }
    for (;;) {
        host_consume(&victim->host, WEIR_FOREVER);
    }
}

/* Returns whether the kill came before the victim was ready to publish. */
static bool kill_once(struct host *host)
{
    struct victim victim = {.host = *host};
    const uint32_t streams = host->ledger->stream_count;
    victim.host.dice.state = dice_roll(&host->dice);
    victim.last_message = host->ledger->count + dice_below(&host->dice, 800);
    victim.delay_us = dice_below(&host->dice, 300);
    if (dice_one_in(&host->dice, 2)) {
        victim.calls_left = 1 + dice_below(&host->dice, 300U * host->plan.replicas);
    }
    const int status = trial_in_child(run_victim, &victim);
    REQUIRE(status == -SIGKILL, "the victim ended with status %d", status);
    return host->ledger->stream_count == streams;
}

static uint32_t try_store(uint32_t store)
{
    struct host host = {.dice = {dice_seed() << 32 | store}, .ledger = ledger_map(NULL)};
    host.plan = host_plan(trial_directory(), &host.dice);
    host.plan.flags &= ~WEIR_OPEN_THREADLESS;
    host.plan.sync_interval_ns = dice_one_in(&host.dice, 2) ? WEIR_MILLISECOND : 0;
    host.plan.brokers = store % 3 == 2 ? 3 : 0;
    host.plan.replicas = store % 3 == 2 ? 2 : 1;
    uint32_t early_kills = 0;
    for (uint32_t round = 1; round <= KILLS_PER_STORE; round++) {
        trial_describe("store %u, kill %u", store, round);
        early_kills += kill_once(&host);
        /* Otherwise the recovery is left to the next victim. */
        if (round == KILLS_PER_STORE || dice_one_in(&host.dice, 2)) {
            host_recover(&host);
            host_close(&host);
        }
    }
    ledger_unmap(host.ledger);
    return early_kills;
}

static void accepted_messages_survive_kills_once_and_in_order(void **state)
{
    (void)state;
    const uint32_t stores = quick_or_long(3, 100);
    uint32_t early_kills = 0;
    for (uint32_t store = 0; store < stores; store++) {
        early_kills += try_store(store);
    }
    print_message("%u kills passed, %u of them while opening and recovering\n",
                  stores * KILLS_PER_STORE, early_kills);
}

int main(int argc, char **argv)
{
    check_select(argc, argv);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(accepted_messages_survive_kills_once_and_in_order),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
