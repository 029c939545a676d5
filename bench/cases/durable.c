/*
 * Sends that wait for their sync: how many there can be, and how long an urgent one takes beside a
 * thousand routine partitions that the same broker has to sync.
 */
#include "cases/rounds.h"
#include "harness/trial.h"
#include "systems/bus.h"

#include <stdatomic.h>
#include <stdlib.h>

#define ROUTINE_PARTITIONS 1000U
#define BRIEF_PARTITIONS 20U
#define SWEEP_INTERVAL_NS (20 * MILLISECOND)
#define SEND_INTERVAL_NS (5 * MILLISECOND)
/* With the default of a second, the median send would fall between the routine syncs. */
#define SYNC_INTERVAL_NS (50 * MILLISECOND)

struct urgent_trial {
    const struct settings *settings;
    bool is_busy;
};

struct routine {
    struct weir_producer *producer;
    uint32_t partitions;
    atomic_bool is_over;
};

static void write_each_partition(const struct routine *routine)
{
    struct weir_envelope envelope = {.size = sizeof envelope, .flags = WEIR_ENVELOPE_PARTITION};
    for (; envelope.partition < routine->partitions; envelope.partition++) {
        bus_publish(routine->producer, &envelope, USUAL_BYTES, &(struct stamp){0}, WEIR_FOREVER);
    }
}

static void *keep_busy(void *argument)
{
    const struct routine *routine = argument;
    for (int64_t due_ns = monotonic_ns(); !atomic_load(&routine->is_over);
         due_ns += SWEEP_INTERVAL_NS) {
        sleep_until(due_ns);
        write_each_partition(routine);
    }
    return NULL;
}

/* A slow send counts for each that fell due while it lasted, or a stall would be one sample. */
static void time_sends(struct weir_producer *producer, int64_t window_ns, struct histogram *latency)
{
    const int64_t start_ns = monotonic_ns();
    for (int64_t due_ns = start_ns; due_ns < start_ns + window_ns;) {
        sleep_until(due_ns);
        const int64_t called_ns = monotonic_ns();
        bus_publish(producer, NULL, USUAL_BYTES, &(struct stamp){0}, WEIR_FOREVER);
        const int64_t done_ns = monotonic_ns();
        histogram_add(latency, done_ns - called_ns);
        for (due_ns += SEND_INTERVAL_NS; due_ns < done_ns; due_ns += SEND_INTERVAL_NS) {
            histogram_add(latency, done_ns - due_ns);
        }
    }
}

static void measure_urgent(const void *input, void *result)
{
    const struct urgent_trial *trial = input;
    const struct settings *settings = trial->settings;
    struct routine routine = {.partitions =
                                  settings->is_brief ? BRIEF_PARTITIONS : ROUTINE_PARTITIONS};
    struct weir_bus *bus = bus_open(
        settings->work, (struct weir_bus_options){.sync_interval_ns = SYNC_INTERVAL_NS}, 0);
    bus_topic(bus, "routine",
              (struct weir_topic_options){.partitions = routine.partitions,
                                          .when_full = WEIR_FULL_DROP_OLDEST});
    bus_topic(bus, "critical",
              (struct weir_topic_options){.priority = 1, .reserve_bytes = 8 * MIB});
    routine.producer = bus_producer(bus, "routine", (struct weir_producer_options){0});
    struct weir_producer *critical = bus_producer(
        bus, "critical", (struct weir_producer_options){.flags = WEIR_PRODUCER_DURABLE});
    write_each_partition(&routine);
    bus_publish(critical, NULL, USUAL_BYTES, &(struct stamp){0}, WEIR_FOREVER);
    bus_flush(bus, WEIR_LEVEL_DURABLE);

    atomic_store(&routine.is_over, !trial->is_busy);
    const pthread_t writer = thread_start(keep_busy, &routine);
    time_sends(critical, window_of(settings, 2 * SECOND), result);
    atomic_store(&routine.is_over, true);
    pthread_join(writer, NULL);
    bus_close(bus);
}

static void run_urgent(const struct settings *settings, struct sheet *sheet, bool is_busy)
{
    const char *row = is_busy ? "weir-busy" : "weir-idle";
    const struct urgent_trial trial = {settings, is_busy};
    if (!is_wanted(settings, "weir")) {
        return;
    }
    struct histogram *latency = allocate(1, sizeof *latency);
    against_begin_turn();
    directory_make(settings->work);
    trial_run(row, measure_urgent, &trial, latency, sizeof *latency);
    directory_remove(settings->work);
    against_end_turn();
    sheet_add_latency(sheet, row, MILLISECOND, latency);
    free(latency);
}

static void run_durable(const struct settings *settings, struct sheet *sheet)
{
    for (uint32_t round = 0; round < rounds_of(settings, 5); round++) {
        round_run_durable(settings, sheet, "weir", 8);
        round_run_durable(settings, sheet, "pwrite", 1);
    }
    /* Afterwards, so that removing a thousand directories does not slow the syncs above. */
    for (uint32_t round = 0; round < rounds_of(settings, 5); round++) {
        run_urgent(settings, sheet, false);
        run_urgent(settings, sheet, true);
    }
}

const struct bench_case durable_case = {
    .name = "durable",
    .summary = "eight threads that wait for each sync, and one urgent send beside 1,000 partitions",
    .run = run_durable,
    .bars = (const struct bar[]){
        {"weir", "pwrite", AT_LEAST, 3}, {"weir-busy", "weir-idle", AT_MOST, 3}, {0}}};
