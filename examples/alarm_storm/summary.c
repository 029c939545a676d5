#include "summary.h"

#include <inttypes.h>

#include "macros.h"
#include "units.h"

#define PERCENTILES 4

static const struct {
    double percent;
    const char *name;
    const char *json_name;
} percentiles[PERCENTILES] = {
    {50, "median", "p50"}, {99, "p99", "p99"}, {99.95, "p99.95", "p9995"}, {100, "worst", "max"}};

static bool check_group(const struct rehearsal *rehearsal, const struct group *group,
                        struct failure *verdict)
{
    const struct publisher *publisher = &rehearsal->publisher;
    const uint64_t published = rehearsal->run.published;
    const uint64_t settled = group->delivered + group->folded + group->lost;
    const uint64_t critical = group->latency[SEVERITY_CRITICAL].count;
    const bool rejects = rehearsal->run.options->when_full == WEIR_FULL_REJECT;
    const struct {
        uint64_t count;
        const char *text;
    } faults[] = {
        {group->altered, "messages are not what was published"},
        {group->tally.out_of_order, "alarms came twice or out of order"},
        {published > settled ? published - settled : 0, "alarms vanished without a gap"},
        {settled > published ? settled - published : 0, "more alarms came than were published"},
        {rejects ? group->lost : 0, "alarms were dropped"},
        {publisher->critical > critical ? publisher->critical - critical : 0,
         "critical alarms did not arrive"},
        {tally_mismatches(&group->tally, &publisher->tally, group->lost > 0),
         "pairs of device and kind have the wrong count or last alarm"},
        {tally_hidden_escalations(&group->tally, &publisher->tally),
         "pairs of device and kind had an escalation hidden"},
    };
    for (size_t index = 0; index < COUNT_OF(faults); index++) {
        if (faults[index].count > 0) {
            return failure_set(verdict, "FAILED: in the %s group, %" PRIu64 " %s.", group->name,
                               faults[index].count, faults[index].text);
        }
    }
    return true;
}

bool summary_check(const struct rehearsal *rehearsal, struct failure *verdict)
{
    const struct group *analysis = &rehearsal->groups[ROLE_ANALYSIS];
    if (rehearsal->run.is_interrupted) {
        return failure_set(verdict, "Interrupted, so the counts were not checked.");
    }
    if (rehearsal->peak_disk_bytes > rehearsal->run.options->budget_bytes) {
        return failure_set(verdict, "FAILED: the store outgrew its budget.");
    }
    if (!check_group(rehearsal, analysis, verdict) ||
        !check_group(rehearsal, &rehearsal->groups[ROLE_STORAGE], verdict)) {
        return false;
    }
    failure_set(verdict, "OK: both groups account for every alarm, in order per device%s%s.",
                analysis->tally.is_folding ? ", kind" : "",
                rehearsal->publisher.critical > 0 || analysis->tally.is_folding ? " and topic"
                                                                                : "");
    return true;
}

/* With a comma between thousands. */
static struct summary_text format_count(uint64_t count)
{
    struct summary_text grouped = {""};
    char digits[24];
    const int size = snprintf(digits, sizeof digits, "%" PRIu64, count);
    char *next = grouped.text;
    for (int index = 0; index < size; index++) {
        if (index > 0 && (size - index) % 3 == 0) {
            *next++ = ',';
        }
        *next++ = digits[index];
    }
    return grouped;
}

static struct summary_row *fill_counts(const struct group *group, size_t role,
                                       struct summary_row *row)
{
    static const struct summary_text labels[] = {
        {"delivered"}, {"folded"}, {"lost"}, {"gaps"}, {"peak backlog"}};
    const uint64_t counts[] = {group->delivered, group->folded, group->lost, group->gaps,
                               group->peak_backlog};
    for (size_t index = 0; index < COUNT_OF(counts); index++, row++) {
        row->label = labels[index];
        row->cells[role] = format_count(counts[index]);
    }
    return row;
}

static struct summary_row *fill_latencies(const struct histogram *latency, const char *severity,
                                          size_t role, struct summary_row *row)
{
    for (size_t index = 0; index < PERCENTILES; index++, row++) {
        const int64_t ns = histogram_percentile(latency, percentiles[index].percent);
        snprintf(row->label.text, sizeof row->label.text, "%s latency, %s", severity,
                 percentiles[index].name);
        snprintf(row->cells[role].text, sizeof row->cells[role].text, "%s",
                 latency->count > 0 ? units_format_span(ns).text : "-");
    }
    return row;
}

void summary_rows(const struct rehearsal *rehearsal, struct summary_row rows[SUMMARY_ROWS])
{
    for (size_t role = 0; role < ROLE_COUNT; role++) {
        const struct group *group = &rehearsal->groups[role];
        struct summary_row *row = fill_counts(group, role, rows);
        row = fill_latencies(&group->latency[SEVERITY_ROUTINE], "routine", role, row);
        fill_latencies(&group->latency[SEVERITY_CRITICAL], "critical", role, row);
    }
}

static uint64_t publish_rate(const struct rehearsal *rehearsal)
{
    const double seconds = (double)(rehearsal->publisher.finished_ns + 1) / 1e9;
    return (uint64_t)((double)rehearsal->run.published / seconds + 0.5);
}

static double cpu_percent(const struct rehearsal *rehearsal)
{
    return 100 * (double)rehearsal->cpu_ns / (double)(rehearsal->elapsed_ns + 1);
}

static struct flood_losses losses_of(const struct rehearsal *rehearsal, const struct group *group)
{
    return tally_flood_losses(&group->tally, &rehearsal->publisher.raised, rehearsal->run.source);
}

static void print_flood(FILE *out, const struct rehearsal *rehearsal, const char *ending)
{
    const struct flood_losses losses = losses_of(rehearsal, &rehearsal->groups[ROLE_ANALYSIS]);
    fprintf(out, "Quiet devices: %s of their %s alarms never reached analysis.%s",
            format_count(losses.quiet_alarms_lost).text, format_count(losses.quiet_alarms).text,
            ending);
    fprintf(out, "Of the %s that raised any, %s lost an alarm, and %s were not heard at all.%s",
            format_count(losses.quiet_devices).text,
            format_count(losses.quiet_devices_with_loss).text,
            format_count(losses.quiet_devices_silenced).text, ending);
    fprintf(out, "Flooders: %s of their %s alarms never did, and %s of %s lost their newest.%s",
            format_count(losses.flood_alarms_lost).text, format_count(losses.flood_alarms).text,
            format_count(losses.flooders_without_newest).text,
            format_count(rehearsal->run.source->flooders).text, ending);
}

/* After an interruption, what is still to be read would count as lost. */
static bool has_flood_losses(const struct run *run)
{
    return run->source->flooders > 0 && !run->is_interrupted;
}

static void print_losses_and_savings(FILE *out, const struct rehearsal *rehearsal,
                                     const char *ending)
{
    const struct run *run = &rehearsal->run;
    if (run->options->has_outage) {
        fprintf(out, "Outage: a full topic refused %s further alarms.%s",
                format_count(run->refused).text, ending);
    }
    if (has_flood_losses(run)) {
        print_flood(out, rehearsal, ending);
    }
    if (run->options->compresses) {
        fprintf(out, "Packing saved up to %s of disk.%s",
                units_format_size(rehearsal->peak_saved_bytes).text, ending);
    }
}

void summary_print_totals(FILE *out, const struct rehearsal *rehearsal, const char *ending)
{
    const struct run *run = &rehearsal->run;
    fprintf(out, "Published %s alarms from %s devices; %s were critical (synthetic severity).%s",
            format_count(run->published).text, format_count(run->source->devices).text,
            format_count(rehearsal->publisher.critical).text, ending);
    fprintf(out, "Throughput: %s a second for %s. The run ended after %s.%s",
            format_count(publish_rate(rehearsal)).text,
            units_format_span(rehearsal->publisher.finished_ns).text,
            units_format_span(rehearsal->elapsed_ns).text, ending);
    fprintf(out, "The publisher was at most %s late, which counts as latency.%s",
            units_format_span(rehearsal->publisher.worst_delay_ns).text, ending);
    fprintf(out, "Disk: at most %s of a %s budget (%s). Memory: at most %s.%s",
            units_format_size(rehearsal->peak_disk_bytes).text,
            units_format_size(run->options->budget_bytes).text, options_policy(run->options),
            units_format_size(rehearsal->peak_memory_bytes).text, ending);
    fprintf(out, "CPU: %.1f%% of a core, which includes making and checking the JSON.%s",
            cpu_percent(rehearsal), ending);
    print_losses_and_savings(out, rehearsal, ending);
}

void summary_print_text(FILE *out, const struct rehearsal *rehearsal)
{
    struct summary_row rows[SUMMARY_ROWS];
    struct failure verdict = {""};
    summary_rows(rehearsal, rows);
    summary_check(rehearsal, &verdict);
    summary_print_totals(out, rehearsal, "\n");
    fprintf(out, "\n%-26s%14s%14s\n", "", rehearsal->groups[ROLE_ANALYSIS].name,
            rehearsal->groups[ROLE_STORAGE].name);
    for (size_t index = 0; index < SUMMARY_ROWS; index++) {
        fprintf(out, "%-26s%14s%14s\n", rows[index].label.text,
                rows[index].cells[ROLE_ANALYSIS].text, rows[index].cells[ROLE_STORAGE].text);
    }
    fprintf(out, "\n%s\n", verdict.text);
}

static void print_json_latency(FILE *out, const char *name, const struct histogram *latency)
{
    fprintf(out, ",\"%s\":", name);
    if (latency->count == 0) {
        fputs("null", out);
        return;
    }
    for (size_t index = 0; index < PERCENTILES; index++) {
        fprintf(out, "%c\"%s\":%" PRId64, index == 0 ? '{' : ',', percentiles[index].json_name,
                histogram_percentile(latency, percentiles[index].percent));
    }
    fputc('}', out);
}

static void print_json_group(FILE *out, const struct group *group)
{
    fprintf(out,
            "\"%s\":{\"delivered\":%" PRIu64 ",\"folded\":%" PRIu64 ",\"lost\":%" PRIu64
            ",\"gaps\":%" PRIu64 ",\"critical\":%" PRIu64 ",\"out_of_order\":%" PRIu64
            ",\"peak_backlog\":%" PRIu64,
            group->name, (uint64_t)group->delivered, (uint64_t)group->folded, (uint64_t)group->lost,
            group->gaps, group->latency[SEVERITY_CRITICAL].count, group->tally.out_of_order,
            group->peak_backlog);
    print_json_latency(out, "latency_ns", &group->latency[SEVERITY_ROUTINE]);
    print_json_latency(out, "critical_latency_ns", &group->latency[SEVERITY_CRITICAL]);
    fputc('}', out);
}

static void print_json_flood(FILE *out, const struct rehearsal *rehearsal)
{
    if (!has_flood_losses(&rehearsal->run)) {
        fputs("null", out);
        return;
    }
    const struct flood_losses losses = losses_of(rehearsal, &rehearsal->groups[ROLE_ANALYSIS]);
    fprintf(out,
            "{\"flooders\":%" PRIu32 ",\"flood_alarms\":%" PRIu64 ",\"flood_alarms_lost\":%" PRIu64
            ",\"flooders_without_newest\":%" PRIu64 ",\"quiet_alarms\":%" PRIu64
            ",\"quiet_alarms_lost\":%" PRIu64 ",\"quiet_devices\":%" PRIu64
            ",\"quiet_devices_with_loss\":%" PRIu64 ",\"quiet_devices_silenced\":%" PRIu64 "}",
            rehearsal->run.source->flooders, losses.flood_alarms, losses.flood_alarms_lost,
            losses.flooders_without_newest, losses.quiet_alarms, losses.quiet_alarms_lost,
            losses.quiet_devices, losses.quiet_devices_with_loss, losses.quiet_devices_silenced);
}

void summary_print_json(FILE *out, const struct rehearsal *rehearsal)
{
    const struct run *run = &rehearsal->run;
    struct failure verdict = {""};
    const bool is_ok = summary_check(rehearsal, &verdict);
    fprintf(out,
            "{\"ok\":%s,\"verdict\":\"%s\",\"published\":%" PRIu64 ",\"critical\":%" PRIu64
            ",\"devices\":%" PRIu32 ",\"published_per_second\":%" PRIu64 ",\"elapsed_ns\":%" PRId64
            ",\"cpu_percent\":%.1f,\"budget_bytes\":%" PRIu64 ",\"peak_disk_bytes\":%" PRIu64
            ",\"peak_memory_bytes\":%" PRIu64,
            is_ok ? "true" : "false", verdict.text, (uint64_t)run->published,
            rehearsal->publisher.critical, run->source->devices, publish_rate(rehearsal),
            rehearsal->elapsed_ns, cpu_percent(rehearsal), run->options->budget_bytes,
            rehearsal->peak_disk_bytes, rehearsal->peak_memory_bytes);
    fprintf(out,
            ",\"when_full\":\"%s\",\"refused\":%" PRIu64 ",\"peak_saved_bytes\":%" PRIu64
            ",\"flood\":",
            options_policy(run->options), (uint64_t)run->refused, rehearsal->peak_saved_bytes);
    print_json_flood(out, rehearsal);
    fputs(",\"groups\":{", out);
    print_json_group(out, &rehearsal->groups[ROLE_ANALYSIS]);
    fputc(',', out);
    print_json_group(out, &rehearsal->groups[ROLE_STORAGE]);
    fputs("}}\n", out);
}
