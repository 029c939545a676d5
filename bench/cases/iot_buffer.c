/*
 * After Gu Xin and Cheng Shuling's tuning of Kafka for IoT facilities: how the size of the
 * producer's buffer, and serializing straight into it, bear on latency and processor time.
 */
#include "cases/rounds.h"
#include "output/plot.h"
#include "systems/json.h"
#include "systems/systems.h"

#define HEADLINE_RING (2 * MIB)
#define SATURATED_ROUNDS 5

static const uint64_t rings[] = {64 * KIB, 256 * KIB, MIB, HEADLINE_RING, 16 * MIB, 64 * MIB};

enum {
    COPIED,
    IN_PLACE,
    WAY_COUNT
};

static const struct transport *const ways[WAY_COUNT] = {&json_copied_transport,
                                                        &json_in_place_transport};

struct label {
    char text[SYSTEM_SIZE];
};

static struct label label_of(const char *measure, int way, uint64_t ring)
{
    struct label label;
    const bool is_small = ring < MIB;
    snprintf(label.text, sizeof label.text, "%s/%s/%" PRIu64 "%s", measure, ways[way]->name,
             ring / (is_small ? KIB : MIB), is_small ? "KiB" : "MiB");
    return label;
}

static struct workload alarm_workload(uint64_t ring)
{
    struct workload workload = usual_workload();
    workload.brokers = 3;
    workload.partitions = 3;
    workload.keys = 100000;
    workload.ring_bytes = ring;
    workload.per_second = 10000;
    workload.producer_sleeps = true;
    workload.linger_ns = 5 * MILLISECOND;
    workload.warm_ns = SECOND / 10;
    return workload;
}

/* Returns how many points writing in place saved. */
static double run_ring(const struct settings *settings, struct sheet *sheet, uint64_t ring,
                       double baseline)
{
    double points[WAY_COUNT];
    for (int way = 0; way < WAY_COUNT; way++) {
        struct outcome outcome;
        round_run(settings, ways[way], alarm_workload(ring), &outcome);
        points[way] = outcome.cpu_points - baseline;
        sheet_add_latency(sheet, label_of("latency", way, ring).text, MILLISECOND,
                          &outcome.latency);
        sheet_add(sheet, label_of("cpu", way, ring).text, "points added", points[way]);
        if (ring == HEADLINE_RING && way == IN_PLACE) {
            sheet_add(sheet, "p9995_ms", "ms",
                      in_units(histogram_percentile(&outcome.latency, 99.95), MILLISECOND));
            sheet_add(sheet, "added_cpu", "points added", points[way]);
        }
    }
    return points[COPIED] - points[IN_PLACE];
}

static void run_paced(const struct settings *settings, struct sheet *sheet)
{
    const size_t stride = settings->is_brief ? 3 : 1;
    double savings[COUNT_OF(rings)];
    size_t count = 0;
    struct outcome alone;
    round_run(settings, &pacing_transport, alarm_workload(0), &alone);
    sheet_add(sheet, "no_bus", "points", alone.cpu_points);
    for (size_t index = 0; index < COUNT_OF(rings); index += stride) {
        savings[count++] = run_ring(settings, sheet, rings[index], alone.cpu_points);
    }
    sheet_add(sheet, "in_place_saves", "points", spread_of(savings, count).median);
}

static void run_saturated(const struct settings *settings, struct sheet *sheet)
{
    struct workload workload = alarm_workload(HEADLINE_RING);
    struct outcome outcomes[WAY_COUNT];
    workload.per_second = 0;
    workload.window_ns = SECOND / 2;
    for (int way = 0; way < WAY_COUNT; way++) {
        round_run(settings, ways[way], workload, &outcomes[way]);
        sheet_add(sheet, label_of("saturated", way, HEADLINE_RING).text, RATE_UNIT,
                  outcomes[way].per_second);
    }
    sheet_add(sheet, "in_place_gains", "%",
              100 * (outcomes[IN_PLACE].per_second / outcomes[COPIED].per_second - 1));
}

static void chart_way(struct chart *charts, const struct sheet *sheet, int way)
{
    for (size_t index = 0; index < COUNT_OF(rings); index++) {
        const struct row *latency = sheet_find(sheet, label_of("latency", way, rings[index]).text);
        const struct row *cpu = sheet_find(sheet, label_of("cpu", way, rings[index]).text);
        if (latency != NULL && cpu != NULL) {
            chart_add_spread(&charts[0], ways[way]->name, (double)rings[index], row_spread(cpu));
            chart_add(&charts[1], ways[way]->name, (double)rings[index],
                      row_percentile(latency, 99.95));
            chart_add_latency(&charts[2 + way], units_format_exact_size(rings[index]).text,
                              latency);
        }
    }
}

static void draw(const char *directory, const struct sheet *sheet)
{
    const struct axis ring = {.label = "ring size", .scale = SCALE_BYTES};
    const struct axis percentile = {.label = "percentile", .scale = SCALE_PERCENTILE};
    const struct axis latency = {.label = "milliseconds"};
    struct chart charts[] = {
        {.title = "Added processor time", .x = ring, .y = {.label = "points of a core"}},
        {.title = "Latency at p99.95", .x = ring, .y = latency},
        {.title = "Latency by ring size, copied", .x = percentile, .y = latency},
        {.title = "Latency by ring size, in place", .x = percentile, .y = latency}};
    for (int way = 0; way < WAY_COUNT; way++) {
        chart_way(charts, sheet, way);
    }
    plot_write(directory, sheet->name, charts, COUNT_OF(charts));
}

static void run_iot_buffer(const struct settings *settings, struct sheet *sheet)
{
    for (uint32_t round = 0; round < rounds_of(settings, 3); round++) {
        run_paced(settings, sheet);
    }
    for (uint32_t round = 0; round < rounds_of(settings, SATURATED_ROUNDS); round++) {
        run_saturated(settings, sheet);
    }
    draw(settings->plots, sheet);
}

const struct bench_case iot_buffer_case = {
    .name = "iot-buffer",
    .summary = "JSON alarms at 10,000 a second through rings of 64 KiB to 64 MiB, three brokers",
    .run = run_iot_buffer,
    .bars =
        (const struct bar[]){{"p9995_ms", NULL, UNDER, 10}, {"added_cpu", NULL, UNDER, 3.3}, {0}}};
