/*
 * A flow drives one system with one workload: it starts the threads, paces them, checks what
 * arrives and takes the measurements. Every system goes through this same code.
 */
#ifndef BENCH_FLOW_H
#define BENCH_FLOW_H

#include "harness/payload.h"

struct workload {
    size_t message_bytes;
    uint32_t producers;
    uint32_t groups; /* each has one consumer, and gets every message */
    uint32_t partitions;
    uint32_t keys;          /* 0 for messages without one */
    uint32_t per_second;    /* 0 for as fast as they go */
    uint64_t messages;      /* from each producer; 0 to go on for the window */
    int64_t warm_ns;        /* before the window, and not measured */
    uint64_t warm_messages; /* nor does the window begin until so many have been carried */
    int64_t window_ns;
    int64_t linger_ns;    /* of the consumer, in a system that can */
    bool producer_sleeps; /* between paced messages; otherwise it spins */
    bool consumer_spins;
    bool is_backlog; /* measure the writing alone, and read it all afterwards */
    bool is_durable; /* each send waits for the disk */

    /* For weir alone. Zero is its default. */
    bool compresses;
    uint32_t brokers;
    uint32_t open_files;
    uint64_t log_bytes;
    uint64_t ring_bytes;
    uint64_t budget_bytes;
    uint64_t mapped_bytes;
};

/* A system under test. Each producer and each group has a thread. All but `send` may be NULL. */
struct transport {
    const char *name;
    void *(*open)(const struct workload *workload, const char *directory);
    /* Waits for room if need be. */
    void (*send)(void *state, const struct stamp *stamp);
    /* After a producer's last message: makes what it sent readable. */
    void (*finish)(void *state, uint32_t producer);
    /* Waits for messages and gives a batch of them to the checker. */
    void (*receive)(void *state, uint32_t group, struct checker *checker);
    /* Only for what the end of the trial's process would leave behind. */
    void (*close)(void *state);
};

struct outcome {
    double per_second; /* that reached the slowest group, or were written to a backlog */
    double cpu_points; /* of the whole process; 100 is one core */
    struct histogram latency;
};

/* Runs the flow as a trial, in `directory`, which it makes and removes. */
void flow_run(const struct transport *transport, const struct workload *workload,
              const char *directory, struct outcome *outcome);

/* Free its `next` when done. */
struct checker checker_for(const struct workload *workload, struct histogram *latency);

#endif
