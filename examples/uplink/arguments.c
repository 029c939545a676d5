#include "arguments.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "bridge_arguments.h"
#include "cli.h"
#include "sink.h"
#include "text.h"
#include "units.h"

static const char *const usages[] = {"--mqtt HOST:PORT", "--nats SERVERS --subject PREFIX",
                                     "-- PROGRAM [ARGUMENT]...",
                                     "--from-mqtt HOST:PORT --subscribe FILTER"};

static const char general_help[] =
    "\n"
    "Forwards what the topics hold, and exits when all of it is acknowledged.\n"
    "--from-mqtt fills them, with or without a sink, until a signal.\n"
    "\n"
    "  --follow                go on until a signal, and serve the store's socket meanwhile\n"
    "  --group NAME            whose commits say how far it has come (relay)\n"
    "  --dead-letter TOPIC     where refused messages go; without it they are retried\n"
    "  --max-attempts N        dead-letter a key that fails so often while others pass\n"
    "  --max-message-bytes SIZE\n"
    "                          refuse a message whose key, headers and value are larger\n"
    "  --batch N               messages in a batch (256)\n"
    "  --in-flight N           messages read and not yet committed (4096)\n"
    "  --in-flight-bytes SIZE  the same in bytes (4M)\n"
    "  --rate N                messages a second (no limit)\n"
    "  --retry-min TIME        the first back-off, which then doubles (100ms)\n"
    "  --retry-max TIME        the longest back-off (30s)\n"
    "  --timeout TIME          for MQTT (30s), NATS (5s) or one run of PROGRAM (60s)\n"
    "  --give-up TIME          stop after so long without progress (never)\n"
    "  --grace TIME            when stopping, how long to wait for the sink (5s)\n";

static const char side_help[] =
    "\n"
    "MQTT:\n"
    "  --from-mqtt HOST:PORT   take messages into the first TOPIC, with their topic as key\n"
    "  --subscribe FILTER      may be repeated\n"
    "  --route TOPIC=FILTER    subscribe, and take what matches into this one of the TOPICs\n"
    "  --id-property NAME      the user property by which a topic with --dedup drops repeats\n"
    "  --ring-bytes SIZE       for each topic; a message may have half of it (2M)\n"
    "  --mqtt HOST:PORT        publish there, with each message's key as its topic\n"
    "  --mqtt-prefix TEXT      goes before the key, such as site-7/\n"
    "  --client-id ID          names the sessions (made from the host's name and STORE)\n"
    "  --mqtt-version V        5 or 3.1.1 (5)\n"
    "  --from-mqtt-version V   if that side has another\n"
    "  --qos N                 0 or 1, on both sides; 0 can lose messages (1)\n"
    "  --keep-alive TIME       (60s)\n"
    "  Credentials come from MQTT_USER and MQTT_PASSWORD. With --mqtt, those for\n"
    "  --from-mqtt come from FROM_MQTT_USER and FROM_MQTT_PASSWORD.\n"
    "\n"
    "NATS JetStream:\n"
    "  --nats SERVERS          HOST:PORT, separated by commas\n"
    "  --subject PREFIX        a topic's messages go to the subject PREFIX.TOPIC\n"
    "  --id-per-subject        make a message's id differ by subject, for a stream that\n"
    "                          is to store it under several\n"
    "  Credentials come from NATS_TOKEN, or from NATS_USER and NATS_PASSWORD.\n"
    "\n"
    "PROGRAM reads a batch on its standard input, and acknowledges it by exiting with 0.\n"
    "{topic} in an ARGUMENT stands for the batch's topic.\n"
    "  --confirm TEXT            it must also print a line with TEXT for each message, on\n"
    "                            either stream. For kcat -v -v: 'Message delivered'\n"
    "  -D, --delimiter TEXT      ends each message; takes \\n, \\t and \\xNN (\\n)\n"
    "  -K, --key-delimiter TEXT  write each key, and this after it. A tombstone is then\n"
    "                            its key and an empty value; without -K it is refused\n"
    "  --with-id                 write the message's id and a space before its value\n"
    "A message that keeps failing while others pass is refused.\n"
    "\n"
    "Exit status: 0 all was forwarded, or it was to go on until a signal;\n"
    "1 failed or stopped before that; 2 wrong usage.\n";

bool arguments_print_help(const char *program)
{
    for (size_t index = 0; index < COUNT_OF(usages); index++) {
        printf("%s %s STORE TOPIC... [OPTION]... %s\n", index == 0 ? "Usage:" : "      ", program,
               usages[index]);
    }
    return printf("%s%s", general_help, side_help) >= 0 && fflush(stdout) == 0;
}

/* Returns false unless the text stands for 1 to DELIMITER_SIZE - 1 bytes, none of them 0. */
static bool decode_delimiter(const char *text, char delimiter[DELIMITER_SIZE])
{
    size_t size = 0;

    for (; *text != '\0' && size < DELIMITER_SIZE - 1; size++) {
        delimiter[size] = *text;
        const size_t length = *text == '\\' ? text_unescape(text, "nrt\\", &delimiter[size]) : 1;

        if (length == 0 || delimiter[size] == '\0') {
            return false;
        }
        text += length;
    }
    delimiter[size] = '\0';
    return size > 0 && *text == '\0';
}

static bool parse_delimiter(const char *text, int64_t *length)
{
    char delimiter[DELIMITER_SIZE];

    return decode_delimiter(text, delimiter) && cli_parse_length(delimiter, length);
}

static bool parse_version(const char *text, int64_t *version)
{
    *version = strcmp(text, "3.1.1") == 0 ? MQTT_3_1_1 : MQTT_5;
    return *version == MQTT_3_1_1 || strcmp(text, "5") == 0;
}

static const struct cli_type a_version = {"V", parse_version, MQTT_3_1_1, MQTT_5, "5 or 3.1.1"};
static const struct cli_type a_ring = {"SIZE", cli_parse_size, 4096, 1 << 30,
                                       "a size from 4K to 1G"};
static const struct cli_type a_qos = {"N", cli_parse_count, 0, 1, "0 or 1"};
static const struct cli_type a_text = {"TEXT", cli_parse_length, 0, INT64_MAX, "a text"};
static const struct cli_type a_count = {"N", cli_parse_count, 1, UINT32_MAX,
                                        "a number from 1 to 4294967295"};
static const struct cli_type a_size = {"SIZE", cli_parse_size, 1, INT64_MAX, "a size such as 4M"};
static const struct cli_type a_span = {"TIME", units_parse_span, 1, INT64_MAX, "a time such as 5s"};
static const struct cli_type a_delimiter = {"TEXT", parse_delimiter, 1, DELIMITER_SIZE - 1,
                                            "1 to 63 bytes, none of them 0"};

#define FIELD(member) CLI_FIELD(struct arguments, member)

/* These are for take_word, so the table stores nothing for them. */
enum {
    OPTION_D,
    OPTION_DELIMITER,
    OPTION_K,
    OPTION_KEY_DELIMITER,
    OPTION_SUBSCRIBE,
    OPTION_ROUTE
};

static const struct cli_option options[] = {
    [OPTION_D] = {"-D", .type = &a_delimiter},
    [OPTION_DELIMITER] = {"--delimiter", .type = &a_delimiter},
    [OPTION_K] = {"-K", .type = &a_delimiter},
    [OPTION_KEY_DELIMITER] = {"--key-delimiter", .type = &a_delimiter},
    [OPTION_SUBSCRIBE] = {"--subscribe", .type = &a_text},
    [OPTION_ROUTE] = {"--route", .type = &a_text},
    {"--group", &a_text, FIELD(relay.group)},
    {"--dead-letter", &a_text, FIELD(relay.dead_letter_topic)},
    {"--max-attempts", &a_count, FIELD(relay.max_attempts)},
    {"--max-message-bytes", &a_size, FIELD(command.max_message_bytes)},
    {"--batch", &a_count, FIELD(relay.batch_messages)},
    {"--in-flight", &a_count, FIELD(relay.in_flight_messages)},
    {"--in-flight-bytes", &a_size, FIELD(relay.in_flight_bytes)},
    {"--rate", &a_count, FIELD(relay.messages_per_second)},
    {"--retry-min", &a_span, FIELD(relay.retry_min_ns)},
    {"--retry-max", &a_span, FIELD(relay.retry_max_ns)},
    {"--timeout", &a_span, FIELD(command.timeout_ns)},
    {"--give-up", &a_span, FIELD(give_up_ns)},
    {"--grace", &a_span, FIELD(grace_ns)},
    {"--nats", &a_text, FIELD(nats.servers)},
    {"--subject", &a_text, FIELD(nats.prefix)},
    {"--id-per-subject", NULL, FIELD(nats.has_id_per_subject)},
    {"--from-mqtt", &a_text, FIELD(source.link.server)},
    {"--from-mqtt-version", &a_version, FIELD(source.link.version)},
    {"--id-property", &a_text, FIELD(source.id_property)},
    {"--ring-bytes", &a_ring, FIELD(source.ring_bytes)},
    {"--mqtt", &a_text, FIELD(mqtt.link.server)},
    {"--mqtt-prefix", &a_text, FIELD(mqtt.prefix)},
    {"--mqtt-version", &a_version, FIELD(mqtt.link.version)},
    {"--client-id", &a_text, FIELD(mqtt.link.client_id)},
    {"--keep-alive", &a_span, FIELD(mqtt.link.keep_alive_ns)},
    {"--qos", &a_qos, FIELD(qos)},
    {"--confirm", &a_text, FIELD(command.confirm)},
    {"--with-id", NULL, FIELD(command.with_id)},
    {"--follow", NULL, FIELD(follows)},
    {"--help", NULL, FIELD(wants_help)},
};

static int take_operand(struct arguments *arguments, const char *word, struct weir_error *error)
{
    if (arguments->store == NULL) {
        arguments->store = word;
    } else if (arguments->topic_count < WEIR_MAX_TOPICS) {
        arguments->topics[arguments->topic_count++] = word;
    } else {
        return sink_fail(error, WEIR_E_INVALID, "name at most %d topics", WEIR_MAX_TOPICS);
    }
    return WEIR_OK;
}

static int take_word(struct arguments *arguments, const struct cli *cli, enum cli_result result,
                     struct weir_error *error)
{
    if (result == CLI_OPTION && (cli->index == OPTION_SUBSCRIBE || cli->index == OPTION_ROUTE)) {
        return bridge_arguments_add_route(arguments, cli->value, cli->index == OPTION_ROUTE, error);
    }
    if (result == CLI_OPTION) {
        if (cli->index <= OPTION_KEY_DELIMITER) {
            decode_delimiter(cli->value, cli->index <= OPTION_DELIMITER ? arguments->delimiter
                                                                        : arguments->key_delimiter);
        }
        return WEIR_OK;
    }
    if (result == CLI_OPERAND && cli->word[0] != '-') {
        return take_operand(arguments, cli->word, error);
    }
    if (result == CLI_MISSING_VALUE) {
        return sink_fail(error, WEIR_E_INVALID, "%s needs a value", cli->name);
    }
    if (result == CLI_BAD_VALUE) {
        return sink_fail(error, WEIR_E_INVALID, "%s takes %s, not \"%s\"", cli->name, cli->expected,
                         cli->value);
    }
    return sink_fail(error, WEIR_E_INVALID, "there is no option %s", cli->word);
}

/* `side` is the option that is used in place of a program. */
static int check_without_program(const struct command_sink_options *command, const char *side,
                                 struct weir_error *error)
{
    if (command->delimiter != NULL || command->key_delimiter != NULL || command->with_id) {
        return sink_fail(error, WEIR_E_INVALID, "-D, -K and --with-id do not go with %s", side);
    }
    return command->confirm != NULL
               ? sink_fail(error, WEIR_E_INVALID, "--confirm does not go with %s", side)
               : WEIR_OK;
}

static int check_nats(const struct arguments *arguments, struct weir_error *error)
{
    if (arguments->nats.prefix == NULL) {
        return sink_fail(error, WEIR_E_INVALID, "--nats needs --subject");
    }
    for (size_t index = 0; index < arguments->topic_count; index++) {
        if (!nats_subject_is_valid(arguments->topics[index])) {
            return sink_fail(error, WEIR_E_INVALID, "the topic %s cannot be part of a NATS subject",
                             arguments->topics[index]);
        }
    }
    return check_without_program(&arguments->command, "--nats", error);
}

static int check_arguments(const struct arguments *arguments, struct weir_error *error)
{
    const bool has_program = arguments->command.arguments != NULL;
    const bool has_mqtt = arguments->mqtt.link.server != NULL;
    const int sinks = (arguments->nats.servers != NULL) + has_program + has_mqtt;

    if (arguments->topic_count == 0) {
        return sink_fail(error, WEIR_E_INVALID, "name a store and at least one topic");
    }
    if (sinks > 1 || (sinks == 0 && arguments->source.link.server == NULL)) {
        return sink_fail(error, WEIR_E_INVALID, "name one sink: --mqtt, --nats or -- PROGRAM");
    }
    if (arguments->nats.servers != NULL) {
        return check_nats(arguments, error);
    }
    if (arguments->nats.has_id_per_subject) {
        return sink_fail(error, WEIR_E_INVALID, "--id-per-subject goes only with --nats");
    }
    if (arguments->nats.prefix != NULL) {
        return sink_fail(error, WEIR_E_INVALID, "--subject goes only with --nats");
    }
    return has_program ? WEIR_OK
                       : check_without_program(&arguments->command,
                                               has_mqtt ? "--mqtt" : "--from-mqtt alone", error);
}

/* kcat knows neither \r nor a doubled backslash, and takes all the digits that follow \x. */
static bool has_escape_that_kcat_misreads(const char *text)
{
    for (text = strchr(text, '\\'); text != NULL; text = strchr(text + 1, '\\')) {
        if (text[1] == 'r' || text[1] == '\\' ||
            (text[1] == 'x' && strspn(text + 2, "0123456789abcdefABCDEF") > 2)) {
            return true;
        }
    }
    return false;
}

static bool is_delimiter_option(const char *word)
{
    return strncmp(word, "-D", 2) == 0 || strncmp(word, "-K", 2) == 0;
}

static const char *warn_of_kcat(const char *const *words)
{
    const char *slash = strrchr(words[0], '/');
    const char *name = slash != NULL ? slash + 1 : words[0];

    if (strcmp(name, "kcat") != 0 && strcmp(name, "kafkacat") != 0) {
        return NULL;
    }
    for (words++; *words != NULL; words++) {
        if ((is_delimiter_option(words[-1]) || is_delimiter_option(words[0])) &&
            has_escape_that_kcat_misreads(words[0])) {
            return "kcat reads an escape in its delimiter differently: use only \\n, \\t, and "
                   "\\xNN with no hexadecimal digit after it";
        }
    }
    return NULL;
}

static const char *unless_empty(const char *text)
{
    return text != NULL && text[0] != '\0' ? text : NULL;
}

static void read_credentials(struct arguments *arguments)
{
    arguments->nats.credentials = (struct nats_credentials){
        .token = unless_empty(getenv("NATS_TOKEN")),
        .user = unless_empty(getenv("NATS_USER")),
        .password = unless_empty(getenv("NATS_PASSWORD")),
    };
    arguments->mqtt.link.user = unless_empty(getenv("MQTT_USER"));
    arguments->mqtt.link.password = unless_empty(getenv("MQTT_PASSWORD"));
    arguments->source.link.user = unless_empty(getenv("FROM_MQTT_USER"));
    arguments->source.link.password = unless_empty(getenv("FROM_MQTT_PASSWORD"));
}

int arguments_parse(struct arguments *arguments, char *const *words, struct weir_error *error)
{
    struct cli cli = {words, options, COUNT_OF(options), arguments, .letters_take_equals = true};

    *arguments = (struct arguments){
        .relay.size = sizeof arguments->relay, .grace_ns = 5 * WEIR_SECOND, .qos = 1};
    for (enum cli_result result; (result = cli_next(&cli)) != CLI_END && result != CLI_SEPARATOR;) {
        if (take_word(arguments, &cli, result, error) < 0) {
            return WEIR_E_INVALID;
        }
    }
    arguments->command.arguments = cli.is_past_separator ? (const char *const *)cli.words : NULL;
    arguments->command.delimiter = unless_empty(arguments->delimiter);
    arguments->command.key_delimiter = unless_empty(arguments->key_delimiter);
    arguments->command.has_dead_letters = arguments->relay.dead_letter_topic != NULL;
    if (arguments->command.arguments != NULL && arguments->command.arguments[0] != NULL) {
        arguments->warning = warn_of_kcat(arguments->command.arguments);
    }
    arguments->nats.has_dead_letters = arguments->command.has_dead_letters;
    arguments->nats.max_message_bytes = arguments->command.max_message_bytes;
    arguments->nats.timeout_ns = arguments->command.timeout_ns;
    read_credentials(arguments);
    if (arguments->wants_help) {
        return WEIR_OK;
    }
    return check_arguments(arguments, error) < 0 ? WEIR_E_INVALID
                                                 : bridge_arguments_finish(arguments, error);
}
