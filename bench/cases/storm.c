/*
 * A million alarms a second into a small budget, in front of a sink that takes one in a hundred.
 *
 * One thread publishes both topics and never waits for room. One consumer reads both. The main
 * thread watches the disk and the memory from outside the library. When the storm is over, the
 * consumer reads what is left at full speed, so that every accepted alarm is accounted for.
 *
 * `crowd` is the same beside bad clients of the control socket, and `backups` beside one backup
 * after another.
 */
#include "cases/crowd.h"
#include "cases/rounds.h"
#include "harness/trial.h"
#include "output/plot.h"
#include "systems/bus.h"

#include <dirent.h>
#include <math.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdlib.h>

#define BUDGET_BYTES (64 * MIB)
#define CRITICAL_RESERVE_BYTES (8 * MIB)
#define ALARM_INTERVAL_NS MICROSECOND
#define CRITICAL_ONE_IN 1000
#define SINK_INTERVAL_NS (100 * MICROSECOND)
#define SINK_BATCH 16
#define TIMELY_NS (10 * MILLISECOND)
#define SLICES 400

enum {
    BULK,
    CRITICAL,
    TOPIC_COUNT
};

enum company {
    ALONE,
    CROWD,
    BACKUPS
};

struct scene {
    const struct settings *settings;
    enum company company;
};

static const char *const topics[TOPIC_COUNT] = {"bulk", "critical"};

/* The counts of one topic: first the publisher's, then the consumer's. */
struct counts {
    alignas(APART) uint64_t accepted;
    uint64_t refused;
    alignas(APART) uint64_t delivered; /* during the storm */
    uint64_t left_over;
    uint64_t lost;
};

struct slice {
    uint64_t disk_bytes;
    uint64_t resident_bytes;
    uint32_t descriptors;
    int64_t worst_ns; /* among the critical alarms that were due in it */
};

struct report {
    struct counts by_topic[TOPIC_COUNT];
    int64_t length_ns;
    int64_t publishing_ns;
    uint64_t timely;
    uint64_t backups;
    uint64_t backup_bytes;
    struct histogram latency;
    struct slice slices[SLICES];
};

struct storm {
    struct report *report;
    struct weir_bus *bus;
    const char *work;
    struct weir_producer *producers[TOPIC_COUNT];
    struct weir_consumer *consumer;
    int64_t start_ns;
    atomic_bool is_over;
};

static void *publish(void *argument)
{
    struct storm *storm = argument;
    struct report *report = storm->report;
    const int64_t count = report->length_ns / ALARM_INTERVAL_NS;
    int64_t time_ns = 0;
    for (int64_t index = 0; index < count; index++) {
        const int64_t due_ns = storm->start_ns + index * ALARM_INTERVAL_NS;
        if (due_ns > time_ns && due_ns > (time_ns = monotonic_ns())) {
            sleep_until(due_ns);
        }
        const int kind = index % CRITICAL_ONE_IN == 0 ? CRITICAL : BULK;
        struct counts *counts = &report->by_topic[kind];
        const struct stamp stamp = {.sequence = counts->accepted, .due_ns = due_ns};
        if (bus_publish(storm->producers[kind], NULL, USUAL_BYTES, &stamp, 0)) {
            counts->accepted++;
        } else {
            counts->refused++;
        }
    }
    report->publishing_ns = monotonic_ns() - storm->start_ns;
    atomic_store(&storm->is_over, true);
    return NULL;
}

static uint64_t accounted(const struct counts *counts)
{
    return counts->delivered + counts->left_over + counts->lost;
}

static void record_critical(const struct storm *storm, int64_t due_ns)
{
    struct report *report = storm->report;
    const int64_t latency_ns = monotonic_ns() - due_ns;
    struct slice *slice = &report->slices[(due_ns - storm->start_ns) * SLICES / report->length_ns];
    slice->worst_ns = latency_ns > slice->worst_ns ? latency_ns : slice->worst_ns;
    report->timely += latency_ns <= TIMELY_NS;
    histogram_add(&report->latency, latency_ns);
}

static void take(const struct storm *storm, const struct weir_message *message, bool is_over)
{
    const int kind = strcmp(message->topic, topics[CRITICAL]) == 0 ? CRITICAL : BULK;
    struct counts *counts = &storm->report->by_topic[kind];
    if (message->kind == WEIR_KIND_GAP) {
        counts->lost += message->count;
        return;
    }
    const struct stamp stamp = payload_read(message->value, message->value_size);
    if (stamp.sequence != accounted(counts)) {
        fail("%s alarm %" PRIu64 " came after %" PRIu64 " were accounted for", topics[kind],
             stamp.sequence, accounted(counts));
    }
    *(is_over ? &counts->left_over : &counts->delivered) += 1;
    if (kind == CRITICAL) {
        record_critical(storm, stamp.due_ns);
    }
}

/* An alarm has arrived when the sink has finished with it. The sink saves up no idle time. */
static void sink_batch(const struct storm *storm, bool is_over, int64_t *free_ns)
{
    struct weir_message batch[SINK_BATCH];
    struct weir_error error;
    const int count = checked(
        weir_consumer_poll(storm->consumer, batch, SINK_BATCH, sizeof *batch, TIMELY_NS, &error),
        &error);
    const int64_t earliest_ns = monotonic_ns() - SINK_INTERVAL_NS;
    *free_ns = *free_ns > earliest_ns ? *free_ns : earliest_ns;
    for (int index = 0; index < count; index++) {
        if (!is_over && batch[index].kind != WEIR_KIND_GAP) {
            *free_ns += SINK_INTERVAL_NS;
            sleep_until(*free_ns);
        }
        take(storm, &batch[index], is_over);
    }
    bus_commit(storm->consumer);
}

static void *consume(void *argument)
{
    const struct storm *storm = argument;
    int64_t free_ns = 0;
    while (!atomic_load(&storm->is_over)) {
        sink_batch(storm, false, &free_ns);
    }
    for (int kind = 0; kind < TOPIC_COUNT; kind++) {
        const struct counts *counts = &storm->report->by_topic[kind];
        while (accounted(counts) < counts->accepted) {
            sink_batch(storm, true, &free_ns);
        }
        if (accounted(counts) != counts->accepted) {
            fail("more %s alarms are accounted for than were accepted", topics[kind]);
        }
    }
    return NULL;
}

static void prepare(struct storm *storm, uint32_t flags)
{
    const struct weir_topic_options options[TOPIC_COUNT] = {
        [BULK] = {.when_full = WEIR_FULL_DROP_OLDEST},
        [CRITICAL] = {.priority = 1, .reserve_bytes = CRITICAL_RESERVE_BYTES}};
    storm->bus = bus_open(
        storm->work, (struct weir_bus_options){.flags = flags, .budget_bytes = BUDGET_BYTES}, 0);
    for (int kind = 0; kind < TOPIC_COUNT; kind++) {
        bus_topic(storm->bus, topics[kind], options[kind]);
        storm->producers[kind] =
            bus_producer(storm->bus, topics[kind], (struct weir_producer_options){0});
    }
    const struct weir_consumer_options consumer = {.size = sizeof consumer, .group = "sink"};
    struct weir_error error;
    checked(
        weir_consumer_open(storm->bus, topics, TOPIC_COUNT, &consumer, &storm->consumer, &error),
        &error);
}

static uint32_t count_descriptors(void)
{
    uint32_t count = 0;
    DIR *directory = opendir("/proc/self/fd");
    require(directory != NULL, "list", "the descriptors");
    for (const struct dirent *entry = NULL; (entry = readdir(directory)) != NULL;) {
        count += entry->d_name[0] != '.';
    }
    closedir(directory);
    return count;
}

static void watch_storm(struct storm *storm)
{
    struct report *report = storm->report;
    storm->start_ns = monotonic_ns() + MILLISECOND;
    const pthread_t consumer = thread_start(consume, storm);
    const pthread_t publisher = thread_start(publish, storm);
    for (int index = 0; index < SLICES; index++) {
        sleep_until(storm->start_ns + report->length_ns * (index + 1) / SLICES);
        report->slices[index].disk_bytes = tree_bytes(path_join(storm->work, "store").text);
        report->slices[index].resident_bytes = memory_bytes("VmRSS:");
        report->slices[index].descriptors = count_descriptors();
    }
    pthread_join(publisher, NULL);
    pthread_join(consumer, NULL);
}

#ifdef WEIR_OPEN_CONTROL

static void *back_up(void *argument)
{
    struct storm *storm = argument;
    const struct path target = path_join(storm->work, "backup");
    while (!atomic_load(&storm->is_over)) {
        struct weir_backup_progress progress = {.size = sizeof progress};
        struct weir_backup *backup = NULL;
        struct weir_error error;
        checked(weir_backup_open(storm->bus, target.text, NULL, &backup, &error), &error);
        while (checked(weir_backup_step(backup, &progress, &error), &error) > 0) {
        }
        weir_backup_close(backup);
        directory_remove(target.text);
        storm->report->backups++;
        storm->report->backup_bytes += progress.bytes;
    }
    return NULL;
}

static void watch_in_company(struct storm *storm, enum company company)
{
    if (company == CROWD) {
        const pid_t crowd = crowd_start(path_join(storm->work, "store").text, topics[BULK]);
        prepare(storm, WEIR_OPEN_CONTROL);
        watch_storm(storm);
        crowd_stop(crowd);
    } else {
        prepare(storm, 0);
        const pthread_t archivist = thread_start(back_up, storm);
        watch_storm(storm);
        pthread_join(archivist, NULL);
    }
}

#endif

static void measure(const void *input, void *result)
{
    const struct scene *scene = input;
    const struct settings *settings = scene->settings;
    struct storm storm = {.report = result, .work = settings->work};
    /* Even briefly, the storm has to outgrow the budget. */
    storm.report->length_ns =
        settings->is_brief ? SECOND * 2 / 5 : window_of(settings, 20 * SECOND);
    if (scene->company == ALONE) {
        prepare(&storm, 0);
        watch_storm(&storm);
    }
#ifdef WEIR_OPEN_CONTROL
    if (scene->company != ALONE) {
        watch_in_company(&storm, scene->company);
    }
#endif
    bus_close(storm.bus);
}

static void add_counts(struct sheet *sheet, const struct report *report)
{
    const struct counts *bulk = &report->by_topic[BULK];
    const struct counts *critical = &report->by_topic[CRITICAL];
    const uint64_t offered = (uint64_t)(report->length_ns / ALARM_INTERVAL_NS);
    sheet_add(sheet, "offered", RATE_UNIT,
              (double)offered / in_units(report->publishing_ns, SECOND));
    sheet_add_latency(sheet, "critical_latency", MILLISECOND, &report->latency);
    sheet_add(sheet, "critical_late", "%",
              100 -
                  100 * (double)report->timely / (double)(critical->accepted + critical->refused));
    sheet_add(sheet, "critical_accepted", "messages", (double)critical->accepted);
    sheet_add(sheet, "critical_refused", "messages", (double)critical->refused);
    sheet_add(sheet, "critical_lost", "messages", (double)critical->lost);
    sheet_add(sheet, "bulk_refused", "messages", (double)bulk->refused);
    sheet_add(sheet, "bulk_delivered", "messages", (double)bulk->delivered);
    sheet_add(sheet, "bulk_evicted", "messages", (double)bulk->lost);
    sheet_add(sheet, "bulk_left_over", "messages", (double)bulk->left_over);
}

static void add_peaks(struct sheet *sheet, const struct report *report)
{
    double disk = 0;
    double resident[2] = {0};
    for (int index = 0; index < SLICES; index++) {
        double *half = &resident[index * 2 / SLICES];
        *half = fmax(*half, in_mebibytes(report->slices[index].resident_bytes));
        disk = fmax(disk, in_mebibytes(report->slices[index].disk_bytes));
    }
    sheet_add(sheet, "disk_peak", "MiB", disk);
    sheet_add(sheet, "resident_first_half", "MiB", resident[0]);
    sheet_add(sheet, "resident_second_half", "MiB", resident[1]);
}

static void draw(const char *directory, const struct report *report)
{
    struct chart charts[] = {
        {.title = "storm: disk and memory", .x = {.label = "seconds"}, .y = {.label = "MiB"}},
        {.title = "storm: the slowest critical alarm of each moment",
         .x = {.label = "seconds"},
         .y = {.label = "milliseconds"}}};
    for (int index = 0; index < SLICES; index++) {
        const struct slice *slice = &report->slices[index];
        const double time = in_units(report->length_ns * (index + 1) / SLICES, SECOND);
        chart_add(&charts[0], "allocated disk", time, in_mebibytes(slice->disk_bytes));
        chart_add(&charts[0], "budget", time, in_mebibytes(BUDGET_BYTES));
        chart_add(&charts[0], "resident memory", time, in_mebibytes(slice->resident_bytes));
        chart_add(&charts[1], "latency", time, in_units(slice->worst_ns, MILLISECOND));
        chart_add(&charts[1], "bar", time, in_units(TIMELY_NS, MILLISECOND));
    }
    plot_write(directory, "storm", charts, COUNT_OF(charts));
}

static void add_company(struct sheet *sheet, const struct report *report, enum company company)
{
    double descriptors[2] = {0};
    for (int index = 0; index < SLICES; index++) {
        double *half = &descriptors[index * 2 / SLICES];
        *half = fmax(*half, report->slices[index].descriptors);
    }
    if (company == CROWD) {
        sheet_add(sheet, "descriptors_first_half", "open", descriptors[0]);
        sheet_add(sheet, "descriptors_second_half", "open", descriptors[1]);
    } else if (company == BACKUPS) {
        sheet_add(sheet, "backups", "taken", (double)report->backups);
        sheet_add(sheet, "backup_rate", "MiB/s",
                  in_mebibytes(report->backup_bytes) / in_units(report->length_ns, SECOND));
    }
}

static void run_scene(const struct settings *settings, struct sheet *sheet, enum company company)
{
    struct report *report = allocate(1, sizeof *report);
    for (uint32_t round = 0; round < rounds_of(settings, 1); round++) {
        against_begin_turn();
        directory_make(settings->work);
        trial_run("storm", measure, &(struct scene){settings, company}, report, sizeof *report);
        directory_remove(settings->work);
        against_end_turn();
        add_counts(sheet, report);
        add_peaks(sheet, report);
        add_company(sheet, report, company);
    }
    if (company == ALONE) {
        draw(settings->plots, report);
    }
    free(report);
}

static void run_storm(const struct settings *settings, struct sheet *sheet)
{
    run_scene(settings, sheet, ALONE);
}

static void run_crowd(const struct settings *settings, struct sheet *sheet)
{
    if (BUS_IS_LIVE) {
        run_scene(settings, sheet, CROWD);
    }
}

static void run_backups(const struct settings *settings, struct sheet *sheet)
{
    if (BUS_IS_LIVE) {
        run_scene(settings, sheet, BACKUPS);
    }
}

static const struct bar bars[] = {{"disk_peak", NULL, AT_MOST, 64},
                                  {"resident_second_half", "resident_first_half", AT_MOST, 1.05},
                                  {"critical_refused", NULL, AT_MOST, 0},
                                  {"critical_lost", NULL, AT_MOST, 0},
                                  {"critical_late", NULL, AT_MOST, 0.05},
                                  {0}};

const struct bench_case storm_case = {
    .name = "storm",
    .summary = "a million alarms a second for 20 s into 64 MiB, and a sink that takes 10,000",
    .run = run_storm,
    .bars = bars};

const struct bench_case crowd_case = {
    .name = "crowd",
    .summary = "the storm, beside 20 clients of the socket that hang, flood or die halfway",
    .run = run_crowd,
    .bars = bars};

const struct bench_case backups_case = {
    .name = "backups",
    .summary = "the storm, while one backup after another is written to the same disk",
    .run = run_backups,
    .bars = (const struct bar[]){{"disk_peak", NULL, AT_MOST, 64},
                                 {"critical_refused", NULL, AT_MOST, 0},
                                 {"critical_lost", NULL, AT_MOST, 0},
                                 {0}}};
