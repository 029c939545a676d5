/* How the cost of a message grows with its size, with the partitions and with the producers. */
#include "cases/rounds.h"

#include "output/plot.h"

#define PARTITION_LOG_BYTES (256 * KIB)

struct sweep {
    const uint32_t *steps;
    size_t step_count;
    uint32_t brief_step; /* the one after the first that a brief run takes */
    void (*apply)(struct workload *workload, uint32_t step);
    const char *title;
    struct axis axis;
};

static const char *const systems[] = {"weir", "mutex"};

static void name_row(char *name, const char *system, uint32_t step)
{
    snprintf(name, SYSTEM_SIZE, "%s/%" PRIu32, system, step);
}

static void run_step(const struct settings *settings, struct sheet *sheet,
                     const struct sweep *sweep, uint32_t step)
{
    for (size_t index = 0; index < COUNT_OF(systems); index++) {
        struct workload workload = usual_workload();
        struct outcome outcome;
        sweep->apply(&workload, step);
        /* The baseline is here for its shape, and a short look at it is enough. */
        workload.window_ns /= index == 0 ? 1 : 2;
        if (round_run_named(settings, systems[index], workload, &outcome)) {
            char name[SYSTEM_SIZE];
            name_row(name, systems[index], step);
            sheet_add(sheet, name, "ns/message", (double)SECOND / outcome.per_second);
        }
    }
}

static void draw(const struct settings *settings, const struct sheet *sheet,
                 const struct sweep *sweep)
{
    struct chart chart = {.title = sweep->title,
                          .x = sweep->axis,
                          .y = {.label = "nanoseconds a message", .scale = SCALE_LOG}};
    for (size_t step = 0; step < sweep->step_count; step++) {
        for (size_t index = 0; index < COUNT_OF(systems); index++) {
            char name[SYSTEM_SIZE];
            name_row(name, systems[index], sweep->steps[step]);
            const struct row *row = sheet_find(sheet, name);
            if (row != NULL) {
                chart_add_spread(&chart, systems[index], sweep->steps[step], row_spread(row));
            }
        }
    }
    plot_write(settings->plots, sheet->name, &chart, 1);
}

static void run_sweep(const struct settings *settings, struct sheet *sheet,
                      const struct sweep *sweep)
{
    for (uint32_t round = 0; round < rounds_of(settings, 3); round++) {
        for (size_t step = 0; step < sweep->step_count; step++) {
            if (!settings->is_brief || step == 0 || sweep->steps[step] == sweep->brief_step) {
                run_step(settings, sheet, sweep, sweep->steps[step]);
            }
        }
    }
    draw(settings, sheet, sweep);
}

static void apply_size(struct workload *workload, uint32_t step)
{
    workload->message_bytes = step;
}

static void run_sizes(const struct settings *settings, struct sheet *sheet)
{
    static const uint32_t steps[] = {16, 128, 1024, 8 * KIB, 64 * KIB, 512 * KIB};
    const struct sweep sweep = {steps,
                                COUNT_OF(steps),
                                512 * KIB,
                                apply_size,
                                "Cost by message size",
                                (struct axis){.label = "message size", .scale = SCALE_BYTES}};
    run_sweep(settings, sheet, &sweep);
}

const struct bench_case sizes_case = {
    .name = "sizes", .summary = "as steady, from 16 bytes to 512 KiB", .run = run_sizes};

static void apply_partitions(struct workload *workload, uint32_t step)
{
    workload->partitions = step;
    workload->keys = 100000;
    if (step * PARTITION_LOG_BYTES > workload->log_bytes) {
        workload->log_bytes = step * PARTITION_LOG_BYTES;
    }
    /* As in `steady`, the log is in reuse by the time that the window begins. */
    workload->warm_messages = 2 * workload->log_bytes / workload->message_bytes;
}

static void run_partitions(const struct settings *settings, struct sheet *sheet)
{
    static const uint32_t steps[] = {1, 16, 100, 1000};
    const struct sweep sweep = {steps,
                                COUNT_OF(steps),
                                100,
                                apply_partitions,
                                "Cost by partitions",
                                (struct axis){.label = "partitions", .scale = SCALE_LOG}};
    run_sweep(settings, sheet, &sweep);
}

const struct bench_case partitions_case = {
    .name = "partitions",
    .summary = "as steady, with 100,000 keys over 1 to 1,000 partitions",
    .run = run_partitions,
    .bars = (const struct bar[]){{"mutex/16", "weir/16", AT_LEAST, 6},
                                 {"mutex/100", "weir/100", AT_LEAST, 4},
                                 {"mutex/1000", "weir/1000", AT_LEAST, 1},
                                 {0}}};

static void apply_producers(struct workload *workload, uint32_t step)
{
    workload->producers = step;
}

static void run_producers(const struct settings *settings, struct sheet *sheet)
{
    static const uint32_t steps[] = {1, 2, 4, 16, 64};
    const struct sweep sweep = {steps,
                                COUNT_OF(steps),
                                16,
                                apply_producers,
                                "Cost by producers",
                                (struct axis){.label = "producers", .scale = SCALE_DOUBLING}};
    run_sweep(settings, sheet, &sweep);
}

const struct bench_case producers_case = {
    .name = "producers", .summary = "as steady, with 1 to 64 producers", .run = run_producers};
