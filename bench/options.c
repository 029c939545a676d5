/* One table describes the options, for parsing them and for --help. */
#include "options.h"

#include "cli.h"
#include "text.h"

#include <stdlib.h>

#define EXIT_USAGE 2
#define FIELD(member) CLI_FIELD(struct options, member)
#define NUMBER(least, most) (&(const struct cli_type){"N", parse_number, least, most, NULL})
#define MODEL(member) FIELD(settings.model.member)

static const struct bench_case *const cases[] = {
    &steady_case,  &small_case,       &growing_case,    &fan_in_case,     &replay_case,
    &spin_case,    &wake_case,        &cpu_case,        &durable_case,    &once_case,
    &open_case,    &storm_case,       &crowd_case,      &backups_case,    &capacity_case,
    &fair_case,    &lookup_case,      &sizes_case,      &partitions_case, &producers_case,
    &members_case, &kafka_model_case, &iot_buffer_case, &wear_case};

static const char *const systems[] = {
    "weir",  "weir-remapping", "weir-deflate", "weir-tethered", "weir-tethered-deflate",
    "mutex", "pwrite",         "memcpy",       "ck_ring",       "zeromq",
    "lmdb"};

/* Allows a sign and leading blanks. What overflows is outside every option's range. */
static bool parse_number(const char *text, int64_t *number)
{
    char *end = NULL;
    *number = strtoll(text, &end, 10);
    return end != text && *end == '\0';
}

static const struct cli_type a_name = {"NAME", cli_parse_length, 1, INT64_MAX, "a value"};
static const struct cli_type a_trace = {"FILE", cli_parse_length, 1, INT64_MAX, "a value"};
static const struct cli_type a_revision = {"REV", cli_parse_length, 1, INT64_MAX, "a value"};

/* Those of kafka-model come last, and --help shows their defaults. */
static const struct cli_option known[] = {
    {"--help", NULL, "this text", FIELD(wants_help)},
    {"--peers", NULL, "also run ck_ring, zeromq and lmdb", FIELD(settings.with_peers)},
    {"--against", &a_revision, "also run the weir of this git revision", FIELD(against)},
    {"--json", NULL, "print one line of JSON for each median", FIELD(is_json)},
    {"--brief", NULL, "only check that the cases work", FIELD(settings.is_brief)},
    {"--system", &a_name, "of the systems compared, run only this", FIELD(settings.system)},
    {"--rounds", NUMBER(1, MAX_ROUNDS), "in place of each case's own", FIELD(settings.rounds)},
    {"--seconds", NUMBER(1, 600), "of each timed round, likewise", FIELD(settings.seconds)},
    {"--directory", &a_name, "where stores are made (/var/tmp)", FIELD(directory)},
    {"--output", &a_name, "a directory for plots and traces", FIELD(output)},
    {"--docs", &a_name, "a directory whose benchmarks.md and plots to rewrite", FIELD(docs)},
    {"--trace", &a_trace, "alarms for capacity, as alarm_storm reads them; may be repeated",
     .size = 0},
    {"--producers", NUMBER(1, MODEL_MAX_NODES), "nodes that publish", MODEL(producers)},
    {"--consumers", NUMBER(1, 16), "nodes that pull", MODEL(consumers)},
    {"--brokers", NUMBER(1, WEIR_MAX_BROKERS), "nodes that store", MODEL(brokers)},
    {"--topics", NUMBER(1, MODEL_MAX_TOPICS), "in all", MODEL(topics)},
    {"--partitions", NUMBER(1, MODEL_MAX_PARTITIONS), "of each topic on each broker",
     MODEL(partitions)},
    {"--min-bytes", NUMBER(STAMP_BYTES, 16 * KIB), "of a message", MODEL(min_bytes)},
    {"--max-bytes", NUMBER(STAMP_BYTES, 16 * KIB), "of a message", MODEL(max_bytes)},
    {"--interval-us", NUMBER(1, 5000), "between a producer's messages", MODEL(interval_us)},
    {"--link-mbps", NUMBER(1, 100000), "the rate of each link", MODEL(link_mbps)},
    {"--link-delay-us", NUMBER(0, 10000), "the delay of each link", MODEL(link_delay_us)},
    {"--packet-bytes", NUMBER(16, 65535), "larger messages are split", MODEL(packet_bytes)},
    {"--seed", NUMBER(0, UINT32_MAX), "of the random choices", MODEL(seed)},
};

static const struct options defaults = {.directory = "/var/tmp",
                                        .settings.model = {.producers = 3,
                                                           .consumers = 2,
                                                           .brokers = 4,
                                                           .topics = 10,
                                                           .partitions = 10,
                                                           .min_bytes = 100,
                                                           .max_bytes = 100,
                                                           .interval_us = 100,
                                                           .link_mbps = 100,
                                                           .link_delay_us = 50,
                                                           .packet_bytes = 1500,
                                                           .seed = 1}};

static _Noreturn void refuse(const char *subject, const char *problem)
{
    fputs("bench: ", stderr);
    text_put(stderr, TEXT_MASKED, subject);
    fprintf(stderr, " %s; see --help\n", problem);
    _Exit(EXIT_USAGE);
}

static void describe(struct buffer *text, const struct cli_option *option)
{
    const size_t place = option->offset - offsetof(struct options, settings.model);
    if (place == 0) {
        buffer_add_text(text, "\nOptions of kafka-model:\n");
    }
    cli_describe(text, option, 18);
    if (place < sizeof defaults.settings.model) {
        uint32_t usual;
        memcpy(&usual, (const char *)&defaults + option->offset, sizeof usual);
        buffer_format(text, " (%" PRIu32 ")", usual);
    }
    buffer_add_byte(text, '\n');
}

static _Noreturn void print_help(void)
{
    struct buffer text = {0};
    buffer_add_text(&text,
                    "Usage: bench/run [CASE...] [OPTION...]\n\nCases, by default all but wear:\n");
    for (size_t index = 0; index < COUNT_OF(cases); index++) {
        buffer_format(&text, "  %-12s %s\n", cases[index]->name, cases[index]->summary);
    }
    buffer_add_text(&text, "\nOptions:\n");
    for (size_t index = 0; index < COUNT_OF(known); index++) {
        describe(&text, &known[index]);
    }
    require(!text.has_failed, "compose", "the help");
    fwrite(text.bytes, 1, text.size, stdout);
    file_close(stdout, "the standard output");
    _Exit(EXIT_SUCCESS);
}

static void choose(struct options *options, const char *name)
{
    for (size_t index = 0; index < options->chosen_count; index++) {
        if (strcmp(options->chosen[index]->name, name) == 0) {
            return;
        }
    }
    for (size_t index = 0; index < COUNT_OF(cases); index++) {
        if (strcmp(cases[index]->name, name) == 0) {
            options->chosen[options->chosen_count++] = cases[index];
            return;
        }
    }
    refuse(name, "is not a case");
}

static void check_together(const struct options *options)
{
    const struct settings *settings = &options->settings;
    bool is_known = settings->system == NULL;
    for (size_t index = 0; !is_known && index < COUNT_OF(systems); index++) {
        is_known = strcmp(systems[index], settings->system) == 0;
    }
    if (!is_known) {
        refuse(settings->system, "is not a system");
    }
    if (settings->model.min_bytes > settings->model.max_bytes) {
        refuse("--min-bytes", "is above --max-bytes");
    }
    if (options->against != NULL && options->against_program == NULL) {
        refuse("--against", "works only through bench/run");
    }
    if (options->against != NULL && options->docs != NULL) {
        refuse("--against", "does not go with --docs");
    }
#ifndef BENCH_PEERS
    if (settings->with_peers) {
        refuse("--peers", "needs a build with -Dpeers=true");
    }
#endif
}

static void add_trace(struct settings *settings, const char *path)
{
    if (settings->alarm_trace_count == MAX_ALARM_TRACES) {
        refuse("--trace", "is given too often");
    }
    if (strcmp(path, "-") == 0) {
        refuse("--trace", "needs a file");
    }
    settings->alarm_traces[settings->alarm_trace_count++] = path;
}

static void take_word(struct options *options, const struct cli *cli, enum cli_result result)
{
    if (result == CLI_OPERAND && cli->word[0] != '-') {
        choose(options, cli->word);
    } else if (result == CLI_MISSING_VALUE || result == CLI_BAD_VALUE) {
        char problem[sizeof cli->expected + 8];
        snprintf(problem, sizeof problem, "needs %s", cli->expected);
        refuse(cli->name, problem);
    } else if (result != CLI_OPTION) {
        refuse(cli->word, "is not an option");
    } else if (options->wants_help) {
        print_help();
    } else if (known[cli->index].type == &a_trace) {
        add_trace(&options->settings, cli->value);
    }
}

void options_parse(struct options *options, char *const *arguments)
{
    struct cli cli = {arguments, known, COUNT_OF(known), .target = options};
    *options = defaults;
    options->against_program = getenv("WEIR_BENCH_AGAINST");
    for (enum cli_result result; (result = cli_next(&cli)) != CLI_END;) {
        take_word(options, &cli, result);
    }
    check_together(options);
    const bool wants_all = options->chosen_count == 0;
    for (size_t index = 0; wants_all && index < COUNT_OF(cases); index++) {
        if (!cases[index]->is_on_request) {
            choose(options, cases[index]->name);
        }
    }
}
