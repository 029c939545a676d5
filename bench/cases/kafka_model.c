/* After Ma Haoran's NS-3 model of Kafka: its two runs, and their rows, traces and plots. */
#include "cases/rounds.h"
#include "model/cluster.h"
#include "output/plot.h"

#include <stdlib.h>

#define CHART_POINTS 300
#define OPENING_PUBLISHES 900
#define OPENING_PULLS 40

struct run {
    const char *name;   /* of its files */
    const char *prefix; /* of its rows */
    uint32_t replicas;
    uint32_t percent;
};

/* The passages of one direction, and what to call them. */
struct phase {
    const struct passage *passages;
    size_t count;
    size_t opening;
    const char *noun;
    const char *begun;
    const char *ended;
};

static void add(struct sheet *sheet, const struct run *run, const char *what, const char *unit,
                double value)
{
    char name[SYSTEM_SIZE];
    snprintf(name, sizeof name, "%s%s", run->prefix, what);
    sheet_add(sheet, name, unit, value);
}

static void add_delay(struct sheet *sheet, const struct run *run, const char *what,
                      const struct phase *phase)
{
    char name[SYSTEM_SIZE];
    struct histogram delays = {0};
    for (size_t index = 0; index < phase->count; index++) {
        histogram_add(&delays, phase->passages[index].ended_ns - phase->passages[index].begun_ns);
    }
    snprintf(name, sizeof name, "%s%s", run->prefix, what);
    sheet_add_latency(sheet, name, MILLISECOND, &delays);
}

static void add_loads(struct sheet *sheet, const struct run *run, const struct history *history,
                      uint32_t brokers)
{
    for (uint32_t index = 0; index < brokers; index++) {
        const struct weir_broker_info *broker = &history->brokers[index];
        char what[32];
        snprintf(what, sizeof what, "broker%" PRIu32 "_holds", broker->id);
        add(sheet, run, what, "messages", (double)broker->messages);
        snprintf(what, sizeof what, "broker%" PRIu32 "_serves", broker->id);
        add(sheet, run, what, "pulls", (double)history->served[broker->id]);
    }
}

static struct path file_path(const char *directory, const struct run *run, const char *ending)
{
    char name[64];
    snprintf(name, sizeof name, "%s-%s.csv", run->name, ending);
    return path_join(directory, name);
}

static void write_trace(const char *directory, const struct run *run, const struct phase *phase)
{
    const struct path path = file_path(directory, run, phase->ended);
    FILE *file = file_open(path.text, "w");
    fprintf(file, "message,node,topic,partition,broker,segment,offset,size,%s_ns,%s_ns\n",
            phase->begun, phase->ended);
    for (size_t index = 0; index < phase->count; index++) {
        const struct passage *passage = &phase->passages[index];
        fprintf(file, "%" PRIu64 ",%" PRIu32 ",%" PRIu32 ",%" PRIu32 ",%" PRIu32 ",",
                passage->message, passage->node, passage->topic, passage->partition,
                passage->broker);
        fprintf(file, "%" PRIu64 ",%" PRIu64 ",%" PRIu32 ",%" PRId64 ",%" PRId64 "\n",
                passage->segment, passage->offset, passage->size, passage->begun_ns,
                passage->ended_ns);
    }
    file_close(file, path.text);
}

static void write_loads(const char *directory, const struct run *run, const struct history *history,
                        uint32_t brokers)
{
    const struct path path = file_path(directory, run, "brokers");
    FILE *file = file_open(path.text, "w");
    fputs("broker,partitions,messages,bytes,read_bytes,pulls,load_level\n", file);
    for (uint32_t index = 0; index < brokers; index++) {
        const struct weir_broker_info *broker = &history->brokers[index];
        fprintf(file,
                "%" PRIu32 ",%" PRIu32 ",%" PRIu64 ",%" PRIu64 ",%" PRIu64 ",%" PRIu64 ",%" PRIu32
                "\n",
                broker->id, broker->partitions, broker->messages, broker->bytes, broker->read_bytes,
                history->served[broker->id], broker->load_level);
    }
    file_close(file, path.text);
}

static void chart_times(struct chart *chart, const struct phase *phase, size_t count)
{
    chart->x.label = phase->noun;
    chart->y.label = "milliseconds from the start";
    for (size_t index = 0; index < count && index < phase->count;
         index += count / CHART_POINTS + 1) {
        const struct passage *passage = &phase->passages[index];
        chart_add(chart, phase->begun, (double)index, in_units(passage->begun_ns, MILLISECOND));
        chart_add(chart, phase->ended, (double)index, in_units(passage->ended_ns, MILLISECOND));
    }
}

static void chart_delays(struct chart *chart, const struct phase *phase)
{
    const size_t group = phase->count / CHART_POINTS + 1;
    double *delays = allocate(group, sizeof *delays);
    chart->x.label = phase->noun;
    chart->y.label = "milliseconds";
    for (size_t first = 0; first < phase->count; first += group) {
        size_t count = 0;
        for (; count < group && first + count < phase->count; count++) {
            const struct passage *passage = &phase->passages[first + count];
            delays[count] = in_units(passage->ended_ns - passage->begun_ns, MILLISECOND);
        }
        chart_add_spread(chart, "median and range of neighbours", (double)first,
                         spread_of(delays, count));
    }
    free(delays);
}

static void draw(const char *directory, const struct run *run, const struct phase phases[2])
{
    struct chart charts[] = {{.title = "Publish and store times"},
                             {.title = "Request and delivery times"},
                             {.title = "Publish and store times: the opening"},
                             {.title = "Request and delivery times: the opening"},
                             {.title = "Store time less publish time"},
                             {.title = "Delivery time less request time"}};
    for (size_t index = 0; index < 2; index++) {
        chart_times(&charts[index], &phases[index], phases[index].count);
        chart_times(&charts[2 + index], &phases[index], phases[index].opening);
        chart_delays(&charts[4 + index], &phases[index]);
    }
    plot_write(directory, run->name, charts, COUNT_OF(charts));
}

static void report(const struct settings *settings, struct sheet *sheet, const struct run *run,
                   const struct history *history)
{
    const struct phase phases[] = {{history->passages, history->published, OPENING_PUBLISHES,
                                    "message", "published", "stored"},
                                   {history->passages + history->published, history->consumed,
                                    OPENING_PULLS, "pull", "requested", "delivered"}};
    add(sheet, run, "published", "messages", (double)history->published);
    add(sheet, run, "consumed", "messages", (double)history->consumed);
    add(sheet, run, "segments", "segments", (double)history->segments);
    add_delay(sheet, run, "store_delay", &phases[0]);
    add_delay(sheet, run, "pull_delay", &phases[1]);
    add_loads(sheet, run, history, settings->model.brokers);
    if (settings->traces != NULL) {
        write_trace(settings->traces, run, &phases[0]);
        write_trace(settings->traces, run, &phases[1]);
        write_loads(settings->traces, run, history, settings->model.brokers);
    }
    draw(settings->plots, run, phases);
}

static void run_kafka_model(const struct settings *settings, struct sheet *sheet)
{
    static const struct run runs[] = {{"kafka-model", "", 1, 100},
                                      {"kafka-model-replicated", "replicated/", 2, 1000}};
    for (uint32_t turn = 0; turn < rounds_of(settings, 1) * COUNT_OF(runs); turn++) {
        const struct run *run = &runs[turn % COUNT_OF(runs)];
        struct model model = {settings->model, run->replicas, run->percent, settings->work};
        if (settings->is_brief) {
            model.percent /= 100;
            model.settings.topics = 2;
            model.settings.partitions = 1;
        }
        if (run->replicas <= settings->model.brokers) {
            against_begin_turn();
            struct history *history = cluster_run(&model);
            against_end_turn();
            report(settings, sheet, run, history);
            free(history);
        }
    }
}

const struct bench_case kafka_model_case = {
    .name = "kafka-model",
    .summary = "producers, brokers and consumers on a modelled star network, then with replicas",
    .run = run_kafka_model};
