/* The cases that count messages a second, with several systems doing the same work in turn. */
#include "cases/rounds.h"

#include "output/plot.h"

static void race(const struct settings *settings, struct sheet *sheet, struct workload workload,
                 const char *const *systems, size_t count)
{
    const uint32_t rounds = rounds_of(settings, workload.messages == 0 ? 5 : 3);
    for (uint32_t round = 0; round < rounds; round++) {
        for (size_t turn = 0; turn < count; turn++) {
            const char *system = systems[(round + turn) % count];
            struct outcome outcome;
            if (round_run_named(settings, system, workload, &outcome)) {
                sheet_add(sheet, system, RATE_UNIT, outcome.per_second);
            }
        }
    }
}

static void race_queues(const struct settings *settings, struct sheet *sheet, size_t message_bytes,
                        const char *const *systems, size_t count)
{
    struct workload workload = usual_workload();
    workload.message_bytes = message_bytes;
    /* So that the window holds the first sync and all of the second that follows it. */
    workload.warm_ns = SECOND;
    race(settings, sheet, workload, systems, count);
}

static void run_steady(const struct settings *settings, struct sheet *sheet)
{
    static const char *const systems[] = {
        "weir",    "weir-deflate", "weir-tethered", "weir-tethered-deflate",
        "ck_ring", "zeromq",       "mutex"};
    race_queues(settings, sheet, USUAL_BYTES, systems, COUNT_OF(systems));
    struct chart chart = {.title = "steady: 200-byte messages, round by round",
                          .x = {.label = "round"},
                          .y = {.label = "messages a second"}};
    for (size_t index = 0; index < sheet->row_count; index++) {
        const struct row *row = &sheet->rows[index];
        for (size_t round = 0; round < row->rounds; round++) {
            chart_add(&chart, row->system, (double)round + 1, row->samples[round]);
        }
    }
    plot_write(settings->plots, sheet->name, &chart, 1);
}

const struct bench_case steady_case = {
    .name = "steady",
    .summary = "one producer, one consumer, 200 bytes, a 64 MiB log that is reused",
    .run = run_steady,
    .bars = (const struct bar[]){{"weir", "ck_ring", AT_LEAST, 1},
                                 {"weir", "zeromq", AT_LEAST, 10},
                                 {"weir-deflate", "weir", AT_LEAST, 0.9},
                                 {"weir-tethered-deflate", "weir-tethered", AT_LEAST, 0.9},
                                 {0}}};

static void run_small(const struct settings *settings, struct sheet *sheet)
{
    static const char *const systems[] = {"weir", "ck_ring", "zeromq", "mutex"};
    race_queues(settings, sheet, 32, systems, COUNT_OF(systems));
}

const struct bench_case small_case = {
    .name = "small",
    .summary = "as steady, with 32 bytes",
    .run = run_small,
    .bars = (const struct bar[]){{"weir", "ck_ring", AT_LEAST, 0.8}, {0}}};

static void run_growing(const struct settings *settings, struct sheet *sheet)
{
    static const char *const systems[] = {"weir", "pwrite", "lmdb"};
    struct workload workload = usual_workload();
    workload.is_backlog = true;
    workload.messages = GIB / USUAL_BYTES;
    workload.log_bytes = 0;
    workload.budget_bytes = 2 * GIB;
    race(settings, sheet, workload, systems, COUNT_OF(systems));
}

const struct bench_case growing_case = {
    .name = "growing",
    .summary = "a 1 GiB backlog into fresh segments, under a 2 GiB budget",
    .run = run_growing,
    .bars = (const struct bar[]){
        {"weir", "pwrite", AT_LEAST, 0.6}, {"weir", "lmdb", AT_LEAST, 3}, {0}}};

static void run_fan_in(const struct settings *settings, struct sheet *sheet)
{
    static const char *const systems[] = {"weir", "mutex"};
    struct workload workload = usual_workload();
    workload.producers = 4;
    workload.keys = 100000;
    workload.partitions = 16;
    workload.groups = 2;
    workload.warm_ns = SECOND;
    race(settings, sheet, workload, systems, COUNT_OF(systems));
}

const struct bench_case fan_in_case = {
    .name = "fan-in",
    .summary = "four producers, 100,000 keys, 16 partitions, two groups",
    .run = run_fan_in,
    .bars = (const struct bar[]){{"weir", "mutex", AT_LEAST, 3}, {0}}};
