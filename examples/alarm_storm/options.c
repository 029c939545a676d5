#include "options.h"

#include <getopt.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <weir.h>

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
    "  --trace FILE        replay a CSV file instead, or - for standard input. Its columns are\n"
    "                      alarm_id, device_id, start_timestamp and optionally end_timestamp.\n"
    "                      Times are seconds or ISO 8601 dates\n"
    "  --columns " COLUMNS_SYNTAX "\n"
    "                      the trace's own names for those columns. A NAME with a comma goes in\n"
    "                      double quotes: 'kind=\"Alarm, type\",device=Site,start=Raised At'\n"
    "  --speed X           X times as fast as real time, or full (the fleet: 1; a trace: full)\n"
    "  --critical PERCENT  get a synthetic severity that sends them to a topic of their own,\n"
    "                      ahead of the rest (0.1)\n"
    "  --seed N            for the fleet and the severities (1)\n"
    "\n"
    "The bus:\n"
    "  --budget SIZE       disk for the whole store (256M)\n"
    "  --when-full POLICY  for routine alarms: reject, which makes the publisher wait, or\n"
    "                      drop-oldest (drop-oldest if --budget is given, otherwise reject)\n"
    "  --store DIR         make the store there and keep it (a temporary one, in $TMPDIR)\n"
    "\n"
    "The analysis group:\n"
    "  --sink-rate N       messages a second that it can take, or 0 for no limit (50000)\n"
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
    "Example: alarm_storm --budget 16M --sink-rate 10000 --report storm.html\n";

static const struct option known[] = {
    {"devices", required_argument, NULL, 'n'},
    {"rate", required_argument, NULL, 'r'},
    {"storm-rate", required_argument, NULL, 'R'},
    {"duration", required_argument, NULL, 'd'},
    {"trace", required_argument, NULL, 't'},
    {"columns", required_argument, NULL, 'l'},
    {"speed", required_argument, NULL, 'x'},
    {"critical", required_argument, NULL, 'c'},
    {"seed", required_argument, NULL, 'e'},
    {"budget", required_argument, NULL, 'b'},
    {"when-full", required_argument, NULL, 'w'},
    {"store", required_argument, NULL, 's'},
    {"sink-rate", required_argument, NULL, 'k'},
    {"fold", required_argument, NULL, 'f'},
    {"catch-up", required_argument, NULL, 'u'},
    {"json", no_argument, NULL, 'j'},
    {"report", required_argument, NULL, 'o'},
    {"help", no_argument, NULL, 'h'},
    {NULL, 0, NULL, 0},
};

struct parser {
    struct options *options;
    struct failure *failure;
    const char *name; /* of the option in hand */
    const char *value;
    const char *fleet_option; /* one that was given and makes no sense with a trace */
    bool has_speed;
    bool has_budget;
    bool has_policy;
};

void options_print_help(FILE *out)
{
    fputs(help, out);
}

static bool refuse(const struct parser *parser, const char *wanted)
{
    return failure_set(parser->failure, "--%s takes %s, not \"%.64s\"", parser->name, wanted,
                       parser->value);
}

static bool take_count(const struct parser *parser, uint64_t least, uint64_t most, uint64_t *count)
{
    char wanted[80];
    snprintf(wanted, sizeof wanted, "a whole number from %" PRIu64 " to %" PRIu64, least, most);
    return (units_parse_count(parser->value, count) && *count >= least && *count <= most) ||
           refuse(parser, wanted);
}

static bool take_span(const struct parser *parser, int64_t most_days, int64_t *ns)
{
    char wanted[80];
    snprintf(wanted, sizeof wanted, "a time such as 500ms, 30s or 5m, up to %" PRId64 "d",
             most_days);
    return (units_parse_span(parser->value, ns) && *ns <= most_days * DAY) ||
           refuse(parser, wanted);
}

/* The number may end in its unit. */
static bool parse_real(const char *text, const char *unit, double least, double most, double *real)
{
    char *end;
    *real = strtod(text, &end);
    return end != text && (*end == '\0' || strcmp(end, unit) == 0) && *real >= least &&
           *real <= most;
}

static bool take_path(const struct parser *parser, const char **path)
{
    *path = parser->value;
    return parser->value[0] != '\0' || refuse(parser, "a path");
}

static bool take_speed(struct parser *parser)
{
    parser->has_speed = true;
    parser->options->speed = FULL_SPEED;
    return strcmp(parser->value, "full") == 0 ||
           parse_real(parser->value, "x", 1e-3, 1e12, &parser->options->speed) ||
           refuse(parser, "a factor from 0.001 to 1e12, or \"full\"");
}

static bool take_budget(struct parser *parser)
{
    uint64_t *bytes = &parser->options->budget_bytes;
    parser->has_budget = true;
    return (units_parse_size(parser->value, bytes) && *bytes >= 1 << 20) ||
           refuse(parser, "a size of 1M or more, such as 64M");
}

static bool take_policy(struct parser *parser)
{
    parser->has_policy = true;
    parser->options->drops_oldest = strcmp(parser->value, "drop-oldest") == 0;
    return parser->options->drops_oldest || strcmp(parser->value, "reject") == 0 ||
           refuse(parser, "reject or drop-oldest");
}

static bool take_fleet_option(struct parser *parser, int letter)
{
    struct fleet *fleet = &parser->options->fleet;
    parser->fleet_option = parser->name;
    switch (letter) {
    case 'n':
        return take_count(parser, 1, MAX_DEVICES, &fleet->devices);
    case 'r':
        return take_count(parser, 0, MAX_RATE, &fleet->calm_rate);
    case 'R':
        return take_count(parser, 0, MAX_RATE, &fleet->storm_rate);
    default:
        return take_span(parser, 7, &fleet->duration_ns);
    }
}

static bool take_option(struct parser *parser, int letter)
{
    struct options *options = parser->options;
    switch (letter) {
    case 't':
        return take_path(parser, &options->trace_path);
    case 'l':
        return columns_parse(&options->columns, parser->value, parser->failure);
    case 's':
        return take_path(parser, &options->store_path);
    case 'o':
        return take_path(parser, &options->report_path);
    case 'x':
        return take_speed(parser);
    case 'c':
        return parse_real(parser->value, "%", 0, 100, &options->critical_percent) ||
               refuse(parser, "a percentage from 0 to 100");
    case 'e':
        return take_count(parser, 0, UINT64_MAX, &options->seed);
    case 'b':
        return take_budget(parser);
    case 'w':
        return take_policy(parser);
    case 'k':
        return take_count(parser, 0, MAX_RATE, &options->sink_rate);
    case 'f':
        return take_span(parser, 3650, &options->fold_window_ns);
    case 'u':
        return take_count(parser, 0, UINT32_MAX, &options->catch_up_messages);
    case 'j':
        options->wants_json = true;
        return true;
    case 'h':
        options->wants_help = true;
        return true;
    default:
        return take_fleet_option(parser, letter);
    }
}

/* Settles what one option means for another. */
static bool reconcile(const struct parser *parser)
{
    struct options *options = parser->options;
    if (!parser->has_speed) {
        options->speed = options->trace_path != NULL ? FULL_SPEED : 1;
    }
    if (!parser->has_policy) {
        options->drops_oldest = parser->has_budget;
    }
    if (options->columns.are_given && options->trace_path == NULL) {
        return failure_set(parser->failure,
                           "--columns names a trace's columns, so it needs --trace");
    }
    return options->trace_path == NULL || parser->fleet_option == NULL ||
           failure_set(parser->failure, "--%s shapes the simulated fleet, which --trace replaces",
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

bool options_parse(struct options *options, int count, char **arguments, struct failure *failure)
{
    struct parser parser = {.options = options, .failure = failure};
    *options = defaults;
    options->columns = columns_standard;
    while (optind < count) {
        const char *word = arguments[optind];
        int index = 0;
        const int letter = getopt_long(count, arguments, "+:h", known, &index);
        if (letter == -1 || letter == '?') {
            return failure_set(failure, "\"%.64s\" is not an option", word);
        }
        if (letter == ':') {
            return failure_set(failure, "%.64s needs a value", word);
        }
        parser.name = known[index].name;
        parser.value = optarg;
        if (!take_option(&parser, letter)) {
            return false;
        }
    }
    return reconcile(&parser);
}
