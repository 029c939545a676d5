#include "options.h"

#include <stdlib.h>
#include <string.h>
#include <weir.h>

#include "cli.h"
#include "units.h"

#define MAX_RATE 100000000
#define MAX_DEVICES 1000000
#define DAY (86400 * WEIR_SECOND)

static const char help[] =
    "Usage: alarm_storm [OPTION]...\n"
    "Rehearses an alarm storm on a weir bus. Two groups read the alarms: \"storage\" as fast as\n"
    "it can, and \"analysis\" slowly. Each alarm's bytes, count and order are checked.\n"
    "\n"
    "The alarms, by default from a simulated fleet of street facilities:\n"
    "  --devices N         the size of the fleet (100000)\n"
    "  --rate N            alarms a second before and after the storm (10000)\n"
    "  --storm-rate N      alarms a second during it (100000)\n"
    "  --duration TIME     30% calm, 30% storm and 40% calm (10s)\n"
    "  --flooders N        N broken devices raise the whole storm, and the others stay quiet.\n"
    "                      The results then say what the quiet ones lost (0)\n"
    "  --trace FILE        replay a CSV file instead, or - for standard input. Its columns are\n"
    "                      alarm_id, device_id, start_timestamp and optionally end_timestamp.\n"
    "                      Times are seconds or ISO 8601 dates\n"
    "  --columns " COLUMNS_SYNTAX "\n"
    "                      the trace's own names for those columns. A NAME with a comma goes in\n"
    "                      double quotes: 'kind=\"Alarm, type\",device=Site,start=Raised At'\n"
    "  --speed X           X times as fast as real time, or full (the fleet: 1; a trace: full)\n"
    "  --critical PERCENT  get a synthetic severity that sends them to a topic of their own,\n"
    "                      ahead of the rest (0.1)\n"
    "  --major PERCENT     escalate but stay among the routine alarms, where folding must not\n"
    "                      hide them (0)\n"
    "  --seed N            for the fleet and the severities (1)\n"
    "\n"
    "The bus:\n"
    "  --budget SIZE       disk for the whole store (256M)\n"
    "  --when-full POLICY  for routine alarms: reject, which makes the publisher wait,\n"
    "                      drop-oldest, or fair, which drops from the devices that hold the most\n"
    "                      (drop-oldest if --budget is given, otherwise reject)\n"
    "  --compress          pack the backlog of routine alarms\n"
    "  --store DIR         make the store there and keep it (a temporary one, in $TMPDIR)\n"
    "\n"
    "The analysis group:\n"
    "  --sink-rate N       messages a second that it can take, or 0 for no limit (50000)\n"
    "  --outage            it reads nothing until the last alarm is raised. Waiting would not\n"
    "                      help the publisher then, so it gives up what a full topic refuses\n"
    "  --fold TIME         fold the repeats of a device's routine alarm within this window, which\n"
    "                      for a trace is in the trace's own time (off)\n"
    "  --catch-up N        fold a partition's whole backlog once it is N messages (off)\n"
    "\n"
    "Output:\n"
    "  --json              print the results as one JSON object\n"
    "  --report FILE       also write an HTML page with plots\n"
    "  --help              print this text\n"
    "\n"
    "SIZE is like 4096, 64K, 16M or 1G. TIME is like 500ms, 30s, 5m, 2h or 7d.\n"
    "Exit status: 0 if every check held, 1 if one did not or the run failed, 2 for wrong usage.\n"
    "\n"
    "Examples: alarm_storm --budget 16M --sink-rate 10000 --report storm.html\n"
    "          alarm_storm --budget 64M --flooders 10 --outage --when-full fair --compress\n";

static const char *const policies[] = {
    [WEIR_FULL_REJECT] = "reject",
    [WEIR_FULL_DROP_OLDEST] = "drop-oldest",
    [WEIR_FULL_FAIR] = "fair",
};

const char *options_policy(const struct options *options)
{
    return policies[options->when_full];
}

void options_print_help(FILE *out)
{
    fputs(help, out);
}

/* A seed has 64 bits, so it may come out negative. */
static bool parse_seed(const char *text, int64_t *seed)
{
    uint64_t bits = 0;
    const bool is_valid = units_parse_count(text, &bits);
    memcpy(seed, &bits, sizeof bits);
    return is_valid;
}

static const struct cli_type a_text = {"TEXT", cli_parse_length, 0, INT64_MAX, "a text"};
static const struct cli_type a_path = {"PATH", cli_parse_length, 1, INT64_MAX, "a path"};
static const struct cli_type a_seed = {"N", parse_seed, INT64_MIN, INT64_MAX,
                                       "a whole number from 0 to 18446744073709551615"};
static const struct cli_type a_budget = {"SIZE", cli_parse_size, 1 << 20, INT64_MAX,
                                         "a size of 1M or more, such as 64M"};
static const struct cli_type a_duration = {"TIME", units_parse_span, 0, 7 * DAY,
                                           "a time such as 500ms, 30s or 5m, up to 7d"};
static const struct cli_type a_window = {"TIME", units_parse_span, 0, 3650 * DAY,
                                         "a time such as 500ms, 30s or 5m, up to 3650d"};

#define FIELD(member) CLI_FIELD(struct options, member)

/* The options that need more than their value stored. */
enum {
    OPTION_DEVICES,
    OPTION_RATE,
    OPTION_STORM_RATE,
    OPTION_FLOODERS,
    OPTION_DURATION,
    OPTION_BUDGET,
    OPTION_COLUMNS,
    OPTION_SPEED,
    OPTION_CRITICAL,
    OPTION_MAJOR,
    OPTION_WHEN_FULL,
};

static const struct cli_option known[] = {
    [OPTION_DEVICES] = {"--devices", CLI_NUMBER(1, MAX_DEVICES), FIELD(fleet.devices)},
    [OPTION_RATE] = {"--rate", CLI_NUMBER(0, MAX_RATE), FIELD(fleet.calm_rate)},
    [OPTION_STORM_RATE] = {"--storm-rate", CLI_NUMBER(0, MAX_RATE), FIELD(fleet.storm_rate)},
    [OPTION_FLOODERS] = {"--flooders", CLI_NUMBER(0, MAX_DEVICES - 1), FIELD(flooders)},
    [OPTION_DURATION] = {"--duration", &a_duration, FIELD(fleet.duration_ns)},
    [OPTION_BUDGET] = {"--budget", &a_budget, FIELD(budget_bytes)},
    [OPTION_COLUMNS] = {"--columns", .type = &a_text},
    [OPTION_SPEED] = {"--speed", .type = &a_text},
    [OPTION_CRITICAL] = {"--critical", .type = &a_text},
    [OPTION_MAJOR] = {"--major", .type = &a_text},
    [OPTION_WHEN_FULL] = {"--when-full", .type = &a_text},
    {"--trace", &a_path, FIELD(trace_path)},
    {"--seed", &a_seed, FIELD(seed)},
    {"--store", &a_path, FIELD(store_path)},
    {"--compress", NULL, FIELD(compresses)},
    {"--outage", NULL, FIELD(has_outage)},
    {"--sink-rate", CLI_NUMBER(0, MAX_RATE), FIELD(sink_rate)},
    {"--fold", &a_window, FIELD(fold_window_ns)},
    {"--catch-up", CLI_NUMBER(0, UINT32_MAX), FIELD(catch_up_messages)},
    {"--json", NULL, FIELD(wants_json)},
    {"--report", &a_path, FIELD(report_path)},
    {"--help", NULL, FIELD(wants_help)},
};

struct parser {
    struct cli cli;
    struct options *options;
    struct failure *failure;
    const char *fleet_option; /* one that was given and makes no sense with a trace */
    bool has_speed;
    bool has_budget;
};

static bool refuse(const struct parser *parser, const char *expected)
{
    return failure_set(parser->failure, "%s takes %s, not \"%.64s\"", parser->cli.name, expected,
                       parser->cli.value);
}

/* The number may end in its unit. */
static bool parse_real(const char *text, const char *unit, double least, double most, double *real)
{
    char *end;
    *real = strtod(text, &end);
    return end != text && (*end == '\0' || strcmp(end, unit) == 0) && *real >= least &&
           *real <= most;
}

static bool parse_policy(const char *text, uint32_t *policy)
{
    for (*policy = WEIR_FULL_REJECT; *policy < COUNT_OF(policies); ++*policy) {
        if (strcmp(text, policies[*policy]) == 0) {
            return true;
        }
    }
    return false;
}

static bool take_option(struct parser *parser)
{
    struct options *options = parser->options;
    const char *value = parser->cli.value;
    switch (parser->cli.index) {
    case OPTION_COLUMNS:
        return columns_parse(&options->columns, value, parser->failure);
    case OPTION_SPEED:
        parser->has_speed = true;
        options->speed = FULL_SPEED;
        return strcmp(value, "full") == 0 || parse_real(value, "x", 1e-3, 1e12, &options->speed) ||
               refuse(parser, "a factor from 0.001 to 1e12, or \"full\"");
    case OPTION_CRITICAL:
        return parse_real(value, "%", 0, 100, &options->critical_percent) ||
               refuse(parser, "a percentage from 0 to 100");
    case OPTION_MAJOR:
        return parse_real(value, "%", 0, 100, &options->major_percent) ||
               refuse(parser, "a percentage from 0 to 100");
    case OPTION_WHEN_FULL:
        return parse_policy(value, &options->when_full) ||
               refuse(parser, "reject, drop-oldest or fair");
    default:
        parser->has_budget = parser->has_budget || parser->cli.index == OPTION_BUDGET;
        if (parser->cli.index <= OPTION_DURATION) {
            parser->fleet_option = parser->cli.name;
        }
        return true;
    }
}

static bool take_word(struct parser *parser, enum cli_result result)
{
    switch (result) {
    case CLI_OPTION:
        return take_option(parser);
    case CLI_BAD_VALUE:
        return refuse(parser, parser->cli.expected);
    case CLI_MISSING_VALUE:
        return failure_set(parser->failure, "%.64s needs a value", parser->cli.word);
    default:
        return failure_set(parser->failure, "\"%.64s\" is not an option", parser->cli.word);
    }
}

static bool check_flooders(const struct options *options, struct failure *failure)
{
    if (options->flooders >= options->fleet.devices) {
        return failure_set(failure,
                           "--flooders must be fewer than --devices, so that some are quiet");
    }
    return options->flooders == 0 || options->fleet.storm_rate > options->fleet.calm_rate ||
           failure_set(failure, "--flooders needs a --storm-rate above --rate");
}

/* Settles what one option means for another. */
static bool reconcile(const struct parser *parser)
{
    struct options *options = parser->options;
    if (!parser->has_speed) {
        options->speed = options->trace_path != NULL ? FULL_SPEED : 1;
    }
    if (options->when_full == 0) {
        options->when_full = parser->has_budget ? WEIR_FULL_DROP_OLDEST : WEIR_FULL_REJECT;
    }
    if (options->columns.are_given && options->trace_path == NULL) {
        return failure_set(parser->failure,
                           "--columns names a trace's columns, so it needs --trace");
    }
    return options->trace_path == NULL || parser->fleet_option == NULL ||
           failure_set(parser->failure, "%s shapes the simulated fleet, which --trace replaces",
                       parser->fleet_option);
}

static const struct options defaults = {
    .fleet = {.devices = 100000,
              .calm_rate = 10000,
              .storm_rate = 100000,
              .duration_ns = 10 * WEIR_SECOND},
    .critical_percent = 0.1,
    .seed = 1,
    .budget_bytes = 256 << 20,
    .sink_rate = 50000,
};

bool options_parse(struct options *options, char *const *words, struct failure *failure)
{
    struct parser parser = {
        .cli = {words, known, COUNT_OF(known), options, .takes_abbreviations = true},
        .options = options,
        .failure = failure};
    *options = defaults;
    options->columns = columns_standard;
    for (enum cli_result result; (result = cli_next(&parser.cli)) != CLI_END;) {
        if (!take_word(&parser, result)) {
            return false;
        }
    }
    return reconcile(&parser) && check_flooders(options, failure);
}
