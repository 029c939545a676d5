#include "report.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "chart.h"
#include "summary.h"
#include "text.h"
#include "units.h"

#define CHART_WIDTH 900
#define MAX_LINES 5

static const char opening[] =
    "<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n"
    "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
    "<title>Alarm storm rehearsal</title>\n<style>\n"
    ":root { color-scheme: light dark }\n"
    "body { font: 15px/1.5 system-ui, sans-serif; max-width: 900px; margin: 2em auto;"
    " padding: 0 1em; overflow-wrap: anywhere }\n"
    "h1 { font-size: 1.6em; margin-bottom: .3em }\n"
    "h2 { font-size: 1.1em; margin: 0 }\n"
    ".ok, .bad { padding: .5em .8em; font-weight: 600; border-left: 4px solid }\n"
    ".ok { border-color: " CHART_GREEN "; background: " CHART_GREEN "22 }\n"
    ".bad { border-color: " CHART_RED "; background: " CHART_RED "22 }\n"
    "figure { margin: 1.8em 0; overflow-x: auto }\n"
    "svg { width: 100%; height: auto; min-width: 600px; fill: currentColor }\n"
    ".paper { fill: none }\n"
    ".grid { stroke: #8885 }\n"
    "table { border-collapse: collapse; font-variant-numeric: tabular-nums }\n"
    "th, td { padding: .2em 0 .2em 2em; text-align: right; border-bottom: 1px solid #8885 }\n"
    "tr > :first-child { padding-left: 0; text-align: left; font-weight: normal }\n"
    "</style>\n</head>\n<body>\n<h1>Alarm storm rehearsal</h1>\n";

static void write_settings(FILE *out, const struct options *options)
{
    if (options->trace_path != NULL) {
        fputs("<p>The trace <code>", out);
        text_put(out, TEXT_HTML, options->trace_path);
        fputs("</code>", out);
    } else {
        fprintf(out,
                "<p>A simulated fleet, at %" PRIu64 " alarms a second and %" PRIu64 " in the storm",
                options->fleet.calm_rate, options->fleet.storm_rate);
    }
    if (options->speed == FULL_SPEED) {
        fputs(", played at full speed", out);
    } else if (options->speed != 1) {
        fprintf(out, ", played %g times as fast", options->speed);
    }
    fputs(". ", out);
    if (options->flooders > 0) {
        fprintf(out, "The storm comes from %" PRIu32 " of the devices. ", options->flooders);
    }
    if (options->has_outage) {
        fputs("Analysis is cut off until the last alarm is raised. ", out);
    }
    if (options->sink_rate > 0) {
        fprintf(out, "Analysis takes %" PRIu64 " messages a second. ", options->sink_rate);
    }
    if (options->fold_window_ns > 0) {
        fprintf(out, "Repeats within %s are folded. ",
                units_format_span(options->fold_window_ns).text);
    }
    if (options->catch_up_messages > 0) {
        fprintf(out, "A partition's backlog is folded from %" PRIu64 " messages on.",
                options->catch_up_messages);
    }
    fputs("</p>\n", out);
}

static void fill_rates(double *values, const struct sample *before, const struct sample *sample)
{
    const struct group_sample *now = &sample->groups[ROLE_ANALYSIS];
    const struct group_sample *then = &before->groups[ROLE_ANALYSIS];
    const uint64_t counts[MAX_LINES] = {
        sample->published - before->published,
        sample->groups[ROLE_STORAGE].delivered - before->groups[ROLE_STORAGE].delivered,
        now->lost - then->lost,
        now->folded - then->folded,
        now->delivered - then->delivered,
    };
    for (size_t index = 0; index < MAX_LINES; index++) {
        values[index] = (double)counts[index] * 1e9 / (double)(sample->at_ns - before->at_ns + 1);
    }
}

static void fill_backlogs(double *values, const struct sample *before, const struct sample *sample)
{
    (void)before;
    values[0] = (double)sample->groups[ROLE_STORAGE].backlog;
    values[1] = (double)sample->groups[ROLE_ANALYSIS].backlog;
}

/* Zero means that nothing arrived, and leaves a break in the line. */
static void fill_latencies(double *values, const struct sample *before, const struct sample *sample)
{
    (void)before;
    const uint64_t *analysis = sample->groups[ROLE_ANALYSIS].latency_ns;
    const uint64_t *storage = sample->groups[ROLE_STORAGE].latency_ns;
    values[0] = (double)storage[SEVERITY_ROUTINE] / 1e6;
    values[1] = (double)analysis[SEVERITY_ROUTINE] / 1e6;
    values[2] = (double)analysis[SEVERITY_CRITICAL] / 1e6;
}

static void fill_disk(double *values, const struct sample *before, const struct sample *sample)
{
    (void)before;
    values[0] = (double)sample->disk_bytes / (1 << 20);
    values[1] = (double)sample->budget_bytes / (1 << 20);
    values[2] = (double)sample->saved_bytes / (1 << 20);
}

struct line {
    const char *name;
    const char *colour;
    enum line_style style;
};

static const struct figure {
    const char *title;
    struct axis axis;
    void (*fill)(double *values, const struct sample *before, const struct sample *sample);
    struct line lines[MAX_LINES];
} figures[] = {
    {"Rate, in alarms a second",
     {.label = "alarms a second"},
     fill_rates,
     {{"published", CHART_GREY, LINE_SOLID},
      {"to storage", CHART_GREEN, LINE_DASHED},
      {"lost to analysis", CHART_PURPLE, LINE_SOLID},
      {"folded for analysis", CHART_ORANGE, LINE_SOLID},
      {"to analysis", CHART_BLUE, LINE_SOLID}}},
    {"Backlog, in alarms",
     {.label = "alarms"},
     fill_backlogs,
     {{"storage", CHART_GREEN, LINE_SOLID}, {"analysis", CHART_BLUE, LINE_SOLID}}},
    {"Latency, the worst of each moment",
     {.label = "milliseconds", .scale = SCALE_LOG},
     fill_latencies,
     {{"routine, to storage", CHART_GREEN, LINE_SOLID},
      {"routine, to analysis", CHART_BLUE, LINE_SOLID},
      {"critical, to analysis", CHART_RED, LINE_DOTS}}},
    {"Disk",
     {.label = "MiB"},
     fill_disk,
     {{"used", CHART_BLUE, LINE_SOLID},
      {"budget", CHART_GREY, LINE_DASHED},
      {"saved by packing", CHART_GREEN, LINE_SOLID}}},
};

/* A series that is zero throughout is left out. */
static void add_series(struct chart *chart, const struct timeline *timeline,
                       const struct figure *figure, size_t line)
{
    static const struct sample start = {0};
    double most = 0;
    for (size_t point = 0; point < timeline->count; point++) {
        double values[MAX_LINES] = {0};
        figure->fill(values, point > 0 ? &timeline->samples[point - 1] : &start,
                     &timeline->samples[point]);
        chart_add(chart, figure->lines[line].name, (double)timeline->samples[point].at_ns / 1e9,
                  values[line]);
        most = fmax(most, values[line]);
    }
    if (most == 0) {
        buffer_free(&chart->series[line].points);
    }
}

static bool write_figure(FILE *out, const struct timeline *timeline, const struct figure *figure)
{
    struct chart chart = {.title = figure->title, .x = {.label = "seconds"}, .y = figure->axis};
    for (size_t line = 0; line < MAX_LINES && figure->lines[line].name != NULL; line++) {
        chart.series[line].colour = figure->lines[line].colour;
        chart.series[line].style = figure->lines[line].style;
        add_series(&chart, timeline, figure, line);
    }
    fputs("<figure>\n", out);
    const bool is_whole = chart_write(out, figure->title, &chart, 1, CHART_WIDTH);
    fputs("</figure>\n", out);
    chart_free(&chart);
    return is_whole;
}

static void write_table(FILE *out, const struct rehearsal *rehearsal)
{
    struct summary_row rows[SUMMARY_ROWS];
    summary_rows(rehearsal, rows);
    fprintf(out, "<h2>Groups</h2>\n<table>\n<tr><td></td><th>%s</th><th>%s</th></tr>\n",
            rehearsal->groups[ROLE_ANALYSIS].name, rehearsal->groups[ROLE_STORAGE].name);
    for (size_t index = 0; index < SUMMARY_ROWS; index++) {
        fprintf(out, "<tr><th>%s</th><td>%s</td><td>%s</td></tr>\n", rows[index].label.text,
                rows[index].cells[ROLE_ANALYSIS].text, rows[index].cells[ROLE_STORAGE].text);
    }
    fputs("</table>\n<p>Latency runs from the moment an alarm was due to be published until a poll "
          "returned it.</p>\n",
          out);
}

/* Returns false if memory ran out. */
static bool write_page(FILE *out, const struct rehearsal *rehearsal)
{
    struct failure verdict = {""};
    const bool is_ok = summary_check(rehearsal, &verdict);
    bool is_whole = true;
    fputs(opening, out);
    write_settings(out, rehearsal->run.options);
    fprintf(out, "<p class=\"%s\">%s</p>\n<p>", is_ok ? "ok" : "bad", verdict.text);
    summary_print_totals(out, rehearsal, "<br>\n");
    fputs("</p>\n", out);
    for (size_t index = 0; index < COUNT_OF(figures); index++) {
        is_whole = write_figure(out, &rehearsal->timeline, &figures[index]) && is_whole;
    }
    write_table(out, rehearsal);
    fputs("</body>\n</html>\n", out);
    return is_whole;
}

static bool refuse_path(const char *path, int code, struct failure *failure)
{
    return failure_set(failure, "cannot write the report %s: %s", path, strerror(code));
}

bool report_check_path(const struct options *options, struct failure *failure)
{
    const char *path = options->report_path;
    struct stat report;
    struct stat trace;
    if (stat(path, &report) != 0) {
        const int descriptor = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
        return (descriptor >= 0 && close(descriptor) == 0 && unlink(path) == 0) ||
               refuse_path(path, errno, failure);
    }
    if (options->trace_path != NULL && stat(options->trace_path, &trace) == 0 &&
        trace.st_dev == report.st_dev && trace.st_ino == report.st_ino) {
        return failure_set(failure, "the report %s would overwrite the trace", path);
    }
    if (S_ISDIR(report.st_mode)) {
        return refuse_path(path, EISDIR, failure);
    }
    return access(path, W_OK) == 0 || refuse_path(path, errno, failure);
}

bool report_write(const struct rehearsal *rehearsal, struct failure *failure)
{
    const char *path = rehearsal->run.options->report_path;
    FILE *out = fopen(path, "w");
    if (out == NULL) {
        return refuse_path(path, errno, failure);
    }
    const bool is_written = write_page(out, rehearsal) && ferror(out) == 0;
    return (fclose(out) == 0 && is_written) || refuse_path(path, errno, failure);
}
