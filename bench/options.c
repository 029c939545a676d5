/* One table describes the options, for parsing them and for --help. */
#include "options.h"

#include <errno.h>
#include <stddef.h>
#include <stdlib.h>

#define EXIT_USAGE 2
#define OPTION(member) offsetof(struct options, member)
#define MODEL(member) offsetof(struct options, settings.model.member)

enum kind {
    FLAG,
    TEXT,
    NUMBER
};

struct option_rule {
    const char *name;
    const char *help;
    size_t offset;
    enum kind kind;
    uint32_t least;
    uint32_t most;
    uint32_t usual;
};

static const struct bench_case *const cases[] = {
    &steady_case,     &small_case, &growing_case,    &fan_in_case,    &replay_case,
    &spin_case,       &wake_case,  &cpu_case,        &durable_case,   &open_case,
    &storm_case,      &sizes_case, &partitions_case, &producers_case, &kafka_model_case,
    &iot_buffer_case, &wear_case};

static const char *const systems[] = {"weir",   "weir-remapping", "mutex",  "pwrite",
                                      "memcpy", "ck_ring",        "zeromq", "lmdb"};

static const struct option_rule general_rules[] = {
    {"--peers", "also run ck_ring, zeromq and lmdb", OPTION(settings.with_peers), FLAG, 0, 0, 0},
    {"--against", "also run the weir of this git revision", OPTION(against), TEXT, 0, 0, 0},
    {"--json", "print one line of JSON for each median", OPTION(is_json), FLAG, 0, 0, 0},
    {"--brief", "only check that the cases work", OPTION(settings.is_brief), FLAG, 0, 0, 0},
    {"--system", "of the systems compared, run only this", OPTION(settings.system), TEXT, 0, 0, 0},
    {"--rounds", "in place of each case's own", OPTION(settings.rounds), NUMBER, 1, MAX_ROUNDS, 0},
    {"--seconds", "of each timed round, likewise", OPTION(settings.seconds), NUMBER, 1, 600, 0},
    {"--directory", "where stores are made (/var/tmp)", OPTION(directory), TEXT, 0, 0, 0},
    {"--output", "a directory for plots and traces", OPTION(output), TEXT, 0, 0, 0},
    {"--docs", "a directory whose benchmarks.md and plots to rewrite", OPTION(docs), TEXT, 0, 0, 0},
    {0}};

static const struct option_rule model_rules[] = {
    {"--producers", "nodes that publish", MODEL(producers), NUMBER, 1, MODEL_MAX_NODES, 3},
    {"--consumers", "nodes that pull", MODEL(consumers), NUMBER, 1, 16, 2},
    {"--brokers", "nodes that store", MODEL(brokers), NUMBER, 1, WEIR_MAX_BROKERS, 4},
    {"--topics", "in all", MODEL(topics), NUMBER, 1, MODEL_MAX_TOPICS, 10},
    {"--partitions", "of each topic on each broker", MODEL(partitions), NUMBER, 1,
     MODEL_MAX_PARTITIONS, 10},
    {"--min-bytes", "of a message", MODEL(min_bytes), NUMBER, STAMP_BYTES, 16 * KIB, 100},
    {"--max-bytes", "of a message", MODEL(max_bytes), NUMBER, STAMP_BYTES, 16 * KIB, 100},
    {"--interval-us", "between a producer's messages", MODEL(interval_us), NUMBER, 1, 5000, 100},
    {"--link-mbps", "the rate of each link", MODEL(link_mbps), NUMBER, 1, 100000, 100},
    {"--link-delay-us", "the delay of each link", MODEL(link_delay_us), NUMBER, 0, 10000, 50},
    {"--packet-bytes", "larger messages are split", MODEL(packet_bytes), NUMBER, 16, 65535, 1500},
    {"--seed", "of the random choices", MODEL(seed), NUMBER, 0, UINT32_MAX, 1},
    {0}};

static _Noreturn void refuse(const char *subject, const char *problem)
{
    fputs("bench: ", stderr);
    for (; *subject != '\0'; subject++) {
        fputc(*subject >= ' ' && *subject <= '~' ? *subject : '?', stderr);
    }
    fprintf(stderr, " %s; see --help\n", problem);
    _Exit(EXIT_USAGE);
}

static void print_rules(const char *heading, const struct option_rule *rule)
{
    static const char *const values[] = {[FLAG] = "", [TEXT] = "NAME", [NUMBER] = "N"};
    printf("\n%s:\n", heading);
    for (; rule->name != NULL; rule++) {
        printf("  %s %-*s %s", rule->name, 18 - (int)strlen(rule->name), values[rule->kind],
               rule->help);
        if (rule->usual != 0) {
            printf(" (%" PRIu32 ")", rule->usual);
        }
        putchar('\n');
    }
}

static _Noreturn void print_help(void)
{
    puts("Usage: bench/run [CASE...] [OPTION...]\n\nCases, by default all but wear:");
    for (size_t index = 0; index < COUNT_OF(cases); index++) {
        printf("  %-12s %s\n", cases[index]->name, cases[index]->summary);
    }
    print_rules("Options", general_rules);
    print_rules("Options of kafka-model", model_rules);
    file_close(stdout, "the standard output");
    _Exit(EXIT_SUCCESS);
}

static const struct option_rule *rule_named(const struct option_rule *rule, const char *name)
{
    while (rule->name != NULL && strcmp(rule->name, name) != 0) {
        rule++;
    }
    return rule->name != NULL ? rule : NULL;
}

static uint32_t parse_number(const struct option_rule *rule, const char *text)
{
    char *end = NULL;
    errno = 0;
    const long long number = strtoll(text, &end, 10);
    if (errno != 0 || end == text || *end != '\0' || number < rule->least || number > rule->most) {
        char problem[80];
        snprintf(problem, sizeof problem, "needs a whole number from %" PRIu32 " to %" PRIu32,
                 rule->least, rule->most);
        refuse(rule->name, problem);
    }
    return (uint32_t)number;
}

/* Returns how many arguments the option took. */
static size_t take_option(struct options *options, char *const *arguments)
{
    const struct option_rule *rule = rule_named(general_rules, arguments[0]);
    rule = rule != NULL ? rule : rule_named(model_rules, arguments[0]);
    if (rule == NULL) {
        refuse(arguments[0], "is not an option");
    }
    void *field = (char *)options + rule->offset;
    if (rule->kind == FLAG) {
        *(bool *)field = true;
        return 1;
    }
    if (arguments[1] == NULL || arguments[1][0] == '\0') {
        refuse(rule->name, "needs a value");
    }
    if (rule->kind == TEXT) {
        *(const char **)field = arguments[1];
    } else {
        *(uint32_t *)field = parse_number(rule, arguments[1]);
    }
    return 2;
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

void options_parse(struct options *options, char *const *arguments)
{
    *options =
        (struct options){.directory = "/var/tmp", .against_program = getenv("WEIR_BENCH_AGAINST")};
    for (const struct option_rule *rule = model_rules; rule->name != NULL; rule++) {
        memcpy((char *)options + rule->offset, &rule->usual, sizeof rule->usual);
    }
    while (*arguments != NULL) {
        if (strcmp(*arguments, "--help") == 0 || strcmp(*arguments, "-h") == 0) {
            print_help();
        } else if (**arguments == '-') {
            arguments += take_option(options, arguments);
        } else {
            choose(options, *arguments++);
        }
    }
    check_together(options);
    const bool wants_all = options->chosen_count == 0;
    for (size_t index = 0; wants_all && index < COUNT_OF(cases); index++) {
        if (!cases[index]->is_on_request) {
            choose(options, cases[index]->name);
        }
    }
}
