/* The cases that send at a fixed rate, and measure latency or processor time. */
#include "cases/rounds.h"

#include "output/plot.h"
#include "systems/systems.h"

static void compare_latency(const struct settings *settings, struct sheet *sheet,
                            struct workload workload, const char *rival, const char *title)
{
    for (uint32_t turn = 0; turn < 2 * rounds_of(settings, 5); turn++) {
        const char *system = turn % 2 == 0 ? "weir" : rival;
        struct outcome outcome;
        if (round_run_named(settings, system, workload, &outcome)) {
            sheet_add_latency(sheet, system, MICROSECOND, &outcome.latency);
        }
    }
    struct chart chart = {.title = title,
                          .x = {.label = "percentile", .scale = SCALE_PERCENTILE},
                          .y = {.label = "latency, microseconds", .scale = SCALE_LOG}};
    for (size_t index = 0; index < sheet->row_count; index++) {
        chart_add_latency(&chart, sheet->rows[index].system, &sheet->rows[index]);
    }
    plot_write(settings->plots, sheet->name, &chart, 1);
}

static void run_spin(const struct settings *settings, struct sheet *sheet)
{
    struct workload workload = usual_workload();
    workload.per_second = 100000;
    workload.consumer_spins = true;
    compare_latency(settings, sheet, workload, "ck_ring", "spin: 100,000 a second, spinning");
}

const struct bench_case spin_case = {
    .name = "spin",
    .summary = "latency at 100,000 a second to a spinning consumer",
    .run = run_spin,
    .bars = (const struct bar[]){{"weir", "ck_ring", AT_MOST, 1.5}, {0}}};

static void run_wake(const struct settings *settings, struct sheet *sheet)
{
    struct workload workload = usual_workload();
    workload.per_second = 10000;
    compare_latency(settings, sheet, workload, "mutex", "wake: 10,000 a second, sleeping");
}

const struct bench_case wake_case = {
    .name = "wake",
    .summary = "latency at 10,000 a second to a sleeping consumer",
    .run = run_wake,
    .bars = (const struct bar[]){{"weir", "mutex", AT_MOST, 1.25}, {0}}};

static void run_cpu(const struct settings *settings, struct sheet *sheet)
{
    static const char *const systems[] = {"weir", "mutex"};
    struct workload workload = usual_workload();
    workload.per_second = 10000;
    workload.producer_sleeps = true;
    workload.linger_ns = 5 * MILLISECOND;
    for (uint32_t round = 0; round < rounds_of(settings, 5); round++) {
        struct outcome alone;
        round_run(settings, &pacing_transport, workload, &alone);
        for (size_t turn = 0; turn < COUNT_OF(systems); turn++) {
            const char *system = systems[(round + turn) % COUNT_OF(systems)];
            struct outcome outcome;
            if (round_run_named(settings, system, workload, &outcome)) {
                sheet_add(sheet, system, "points added", outcome.cpu_points - alone.cpu_points);
            }
        }
        sheet_add(sheet, pacing_transport.name, "points", alone.cpu_points);
    }
}

const struct bench_case cpu_case = {
    .name = "cpu",
    .summary = "points of a core above the pacing loop, at 10,000 a second with a 5 ms linger",
    .run = run_cpu,
    .bars = (const struct bar[]){{"weir", "mutex", AT_MOST, 0.25}, {0}}};
