#include "report.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "plot.h"
#include "summary.h"
#include "text.h"
#include "units.h"

/* Okabe and Ito's palette, which colour-blind readers can tell apart. */
#define GREY "#8a8f98"
#define BLUE "#0072b2"
#define GREEN "#009e73"
#define ORANGE "#e69f00"
#define RED "#d55e00"
#define PURPLE "#cc79a7"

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
    ".ok { border-color: " GREEN "; background: " GREEN "22 }\n"
    ".bad { border-color: " RED "; background: " RED "22 }\n"
    "figure { margin: 1.8em 0 }\n"
    "figure div { overflow-x: auto }\n"
    "figcaption span { display: inline-block; margin-right: 1.3em; font-size: .9em }\n"
    "figcaption i { display: inline-block; width: 22px; margin: 0 6px 3px 0 }\n"
    "svg { display: block; min-width: 600px }\n"
    "svg text { font-size: 12px; fill: currentColor; opacity: .75 }\n"
    ".grid { stroke: #8885 }\n"
    ".line { fill: none; stroke-linejoin: round; stroke-linecap: round }\n"
    "table { border-collapse: collapse; font-variant-numeric: tabular-nums }\n"
    "th, td { padding: .2em 0 .2em 2em; text-align: right; border-bottom: 1px solid #8885 }\n"
    "tr > :first-child { padding-left: 0; text-align: left; font-weight: normal }\n"
    "</style>\n</head>\n<body>\n<h1>Alarm storm rehearsal</h1>\n";

static void write_settings(FILE *out, const struct options *options)
{
    if (options->trace_path != NULL) {
        fputs("<p>The trace <code>", out);
        text_put_html(out, options->trace_path);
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

static void fill_rates(struct plot *plot, size_t point, const struct sample *sample)
{
    static const struct sample start = {0};
    const struct sample *before = point > 0 ? sample - 1 : &start;
    const struct group_sample *now = &sample->groups[ROLE_ANALYSIS];
    const struct group_sample *then = &before->groups[ROLE_ANALYSIS];
    const uint64_t counts[PLOT_MAX_SERIES] = {
        sample->published - before->published,
        sample->groups[ROLE_STORAGE].delivered - before->groups[ROLE_STORAGE].delivered,
        now->lost - then->lost,
        now->folded - then->folded,
        now->delivered - then->delivered,
    };
    for (size_t index = 0; index < PLOT_MAX_SERIES; index++) {
        plot->series[index].values[point] =
            (double)counts[index] * 1e9 / (double)(sample->at_ns - before->at_ns + 1);
    }
}

static void fill_backlogs(struct plot *plot, size_t point, const struct sample *sample)
{
    plot->series[0].values[point] = (double)sample->groups[ROLE_STORAGE].backlog;
    plot->series[1].values[point] = (double)sample->groups[ROLE_ANALYSIS].backlog;
}

static void fill_latencies(struct plot *plot, size_t point, const struct sample *sample)
{
    const uint64_t *analysis = sample->groups[ROLE_ANALYSIS].latency_ns;
    const uint64_t *storage = sample->groups[ROLE_STORAGE].latency_ns;
    plot->series[0].values[point] = (double)storage[SEVERITY_ROUTINE];
    plot->series[1].values[point] = (double)analysis[SEVERITY_ROUTINE];
    plot->series[2].values[point] = (double)analysis[SEVERITY_CRITICAL];
}

static void fill_disk(struct plot *plot, size_t point, const struct sample *sample)
{
    plot->series[0].values[point] = (double)sample->disk_bytes / (1 << 20);
    plot->series[1].values[point] = (double)sample->budget_bytes / (1 << 20);
}

struct line {
    const char *name;
    const char *colour;
    enum plot_style style;
};

static const struct figure {
    const char *title;
    enum plot_scale scale;
    void (*fill)(struct plot *plot, size_t point, const struct sample *sample);
    struct line lines[PLOT_MAX_SERIES];
} figures[] = {
    {"Rate, in alarms a second",
     PLOT_COUNT,
     fill_rates,
     {{"published", GREY, PLOT_SOLID},
      {"to storage", GREEN, PLOT_DASHED},
      {"lost to analysis", PURPLE, PLOT_SOLID},
      {"folded for analysis", ORANGE, PLOT_SOLID},
      {"to analysis", BLUE, PLOT_SOLID}}},
    {"Backlog, in alarms",
     PLOT_COUNT,
     fill_backlogs,
     {{"storage", GREEN, PLOT_SOLID}, {"analysis", BLUE, PLOT_SOLID}}},
    {"Latency, the worst of each moment",
     PLOT_LATENCY,
     fill_latencies,
     {{"routine, to storage", GREEN, PLOT_SOLID},
      {"routine, to analysis", BLUE, PLOT_SOLID},
      {"critical, to analysis", RED, PLOT_DOTS}}},
    {"Disk",
     PLOT_MEBIBYTES,
     fill_disk,
     {{"used", BLUE, PLOT_SOLID}, {"budget", GREY, PLOT_DASHED}}},
};

static void write_figure(FILE *out, const struct timeline *timeline, const struct figure *figure)
{
    struct plot plot = {.title = figure->title, .scale = figure->scale, .points = timeline->count};
    for (size_t index = 0; index < PLOT_MAX_SERIES && figure->lines[index].name != NULL; index++) {
        const struct line *line = &figure->lines[index];
        plot.series[plot.series_count++] =
            (struct plot_series){.name = line->name, .colour = line->colour, .style = line->style};
    }
    for (size_t point = 0; point < plot.points; point++) {
        plot.seconds[point] = (double)timeline->samples[point].at_ns / 1e9;
        figure->fill(&plot, point, &timeline->samples[point]);
    }
    plot_write(out, &plot);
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

static void write_page(FILE *out, const struct rehearsal *rehearsal)
{
    struct failure verdict = {""};
    const bool is_ok = summary_check(rehearsal, &verdict);
    fputs(opening, out);
    write_settings(out, rehearsal->stage.options);
    fprintf(out, "<p class=\"%s\">%s</p>\n<p>", is_ok ? "ok" : "bad", verdict.text);
    summary_print_totals(out, rehearsal, "<br>\n");
    fputs("</p>\n", out);
    for (size_t index = 0; index < sizeof figures / sizeof figures[0]; index++) {
        write_figure(out, &rehearsal->timeline, &figures[index]);
    }
    write_table(out, rehearsal);
    fputs("</body>\n</html>\n", out);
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
    const char *path = rehearsal->stage.options->report_path;
    FILE *out = fopen(path, "w");
    if (out == NULL) {
        return refuse_path(path, errno, failure);
    }
    write_page(out, rehearsal);
    const bool is_written = ferror(out) == 0;
    return (fclose(out) == 0 && is_written) || refuse_path(path, errno, failure);
}
