/* The producer and consumer threads of a flow, and the main thread that watches their counters. */
#include "harness/flow.h"

#include "harness/trial.h"

#include <stdalign.h>
#include <stdatomic.h>
#include <stdlib.h>

struct plan {
    const struct transport *transport;
    const struct workload *workload;
    const char *directory;
};

struct worker {
    alignas(APART) _Atomic uint64_t messages;
    struct flow *flow;
    pthread_t thread;
    uint32_t index;
    struct histogram *latency;
};

struct flow {
    const struct transport *transport;
    const struct workload *workload;
    void *state;
    struct worker *producers;
    struct worker *consumers;
    pthread_barrier_t ready;
    int64_t start_ns;
    atomic_bool is_over;
};

struct reading {
    int64_t time_ns;
    int64_t cpu_ns;
    uint64_t messages;
};

struct checker checker_for(const struct workload *workload, struct histogram *latency)
{
    const size_t streams = (size_t)workload->producers * workload->partitions;
    return (struct checker){.message_bytes = workload->message_bytes,
                            .producers = workload->producers,
                            .partitions = workload->partitions,
                            .next = allocate(streams, sizeof(uint64_t)),
                            .latency = latency};
}

/* A pair gets a processor each. Any other number of threads is left to the scheduler. */
static void pin_if_paired(const struct workload *workload, unsigned processor)
{
    if (workload->producers == 1 && workload->groups == 1 && !workload->is_backlog) {
        thread_pin(processor);
    }
}

static void send_freely(struct worker *worker)
{
    const struct flow *flow = worker->flow;
    const uint64_t limit = flow->workload->messages;
    for (struct stamp stamp = {.producer = worker->index}; !stamp.is_last;) {
        stamp.is_last = stamp.sequence + 1 == limit ||
                        atomic_load_explicit(&flow->is_over, memory_order_relaxed);
        flow->transport->send(flow->state, &stamp);
        atomic_store_explicit(&worker->messages, ++stamp.sequence, memory_order_relaxed);
    }
}

/* The schedule never slips, so a stall counts against every message that it delays. */
static void send_paced(struct worker *worker)
{
    const struct flow *flow = worker->flow;
    const struct workload *workload = flow->workload;
    const int64_t interval_ns = SECOND / workload->per_second;
    const int64_t from_ns = flow->start_ns + workload->warm_ns;
    struct stamp stamp = {.producer = worker->index};
    for (int64_t due_ns = flow->start_ns; !stamp.is_last; due_ns += interval_ns) {
        stamp.due_ns = due_ns >= from_ns ? due_ns : 0;
        stamp.is_last = due_ns >= from_ns + workload->window_ns;
        if (workload->producer_sleeps) {
            sleep_until(due_ns);
        } else {
            spin_until(due_ns);
        }
        flow->transport->send(flow->state, &stamp);
        atomic_store_explicit(&worker->messages, ++stamp.sequence, memory_order_relaxed);
    }
}

static void *produce(void *argument)
{
    struct worker *worker = argument;
    struct flow *flow = worker->flow;
    pin_if_paired(flow->workload, 0);
    pthread_barrier_wait(&flow->ready);
    if (flow->workload->per_second == 0) {
        send_freely(worker);
    } else {
        send_paced(worker);
    }
    if (flow->transport->finish != NULL) {
        flow->transport->finish(flow->state, worker->index);
    }
    return NULL;
}

static void *consume(void *argument)
{
    struct worker *worker = argument;
    const struct flow *flow = worker->flow;
    struct checker checker = checker_for(flow->workload, worker->latency);
    pin_if_paired(flow->workload, 1);
    while (flow->transport->receive != NULL && !checker_is_done(&checker)) {
        flow->transport->receive(flow->state, worker->index, &checker);
        atomic_store_explicit(&worker->messages, checker.received, memory_order_relaxed);
    }
    free(checker.next);
    return NULL;
}

static struct worker *start_workers(struct flow *flow, uint32_t count, void *(*run)(void *))
{
    struct worker *workers = allocate(count, sizeof *workers);
    for (uint32_t index = 0; index < count; index++) {
        workers[index].flow = flow;
        workers[index].index = index;
        workers[index].latency = run == consume ? allocate(1, sizeof(struct histogram)) : NULL;
        workers[index].thread = thread_start(run, &workers[index]);
    }
    return workers;
}

static void join_workers(const struct worker *workers, uint32_t count)
{
    for (uint32_t index = 0; index < count; index++) {
        pthread_join(workers[index].thread, NULL);
    }
}

static struct reading take_reading(const struct flow *flow)
{
    struct reading reading = {monotonic_ns(), clock_ns(CLOCK_PROCESS_CPUTIME_ID), 0};
    for (uint32_t index = 0; index < flow->workload->producers; index++) {
        reading.messages += atomic_load(&flow->producers[index].messages);
    }
    for (uint32_t index = 0; flow->consumers != NULL && index < flow->workload->groups; index++) {
        const uint64_t received = atomic_load(&flow->consumers[index].messages);
        reading.messages = received < reading.messages ? received : reading.messages;
    }
    return reading;
}

/* Lets the producers go, and returns when they have finished. */
static void measure(struct flow *flow, struct outcome *outcome)
{
    const struct workload *workload = flow->workload;
    struct reading first = take_reading(flow);
    struct reading last;
    flow->start_ns = monotonic_ns();
    pthread_barrier_wait(&flow->ready);
    if (workload->messages != 0) {
        join_workers(flow->producers, workload->producers);
        last = take_reading(flow);
    } else {
        sleep_until(flow->start_ns + workload->warm_ns);
        while ((first = take_reading(flow)).messages < workload->warm_messages) {
            sleep_until(first.time_ns + SECOND / 100);
        }
        sleep_until(first.time_ns + workload->window_ns);
        last = take_reading(flow);
        atomic_store(&flow->is_over, true);
        join_workers(flow->producers, workload->producers);
    }
    const int64_t span_ns = last.time_ns - first.time_ns;
    outcome->per_second = (double)(last.messages - first.messages) / in_units(span_ns, SECOND);
    outcome->cpu_points = 100 * in_units(last.cpu_ns - first.cpu_ns, span_ns);
}

static void collect(const struct flow *flow, struct outcome *outcome)
{
    join_workers(flow->consumers, flow->workload->groups);
    for (uint32_t index = 0; index < flow->workload->groups; index++) {
        histogram_merge(&outcome->latency, flow->consumers[index].latency);
        free(flow->consumers[index].latency);
    }
    free(flow->consumers);
    free(flow->producers);
}

static void run_plan(const void *input, void *result)
{
    const struct plan *plan = input;
    const struct workload *workload = plan->workload;
    struct flow flow = {.transport = plan->transport, .workload = workload};
    if (flow.transport->open != NULL) {
        flow.state = flow.transport->open(workload, plan->directory);
    }
    pthread_barrier_init(&flow.ready, NULL, workload->producers + 1);
    if (!workload->is_backlog) {
        flow.consumers = start_workers(&flow, workload->groups, consume);
    }
    flow.producers = start_workers(&flow, workload->producers, produce);
    measure(&flow, result);
    if (flow.consumers == NULL) {
        flow.consumers = start_workers(&flow, workload->groups, consume);
    }
    collect(&flow, result);
    if (flow.transport->close != NULL) {
        flow.transport->close(flow.state);
    }
}

void flow_run(const struct transport *transport, const struct workload *workload,
              const char *directory, struct outcome *outcome)
{
    const struct plan plan = {transport, workload, directory};
    directory_make(directory);
    trial_run(transport->name, run_plan, &plan, outcome, sizeof *outcome);
    directory_remove(directory);
}
