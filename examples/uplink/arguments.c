#include "arguments.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "sink.h"
#include "units.h"

const char arguments_help[] =
    "Usage: uplink STORE TOPIC... [OPTION]... --nats SERVERS --subject PREFIX\n"
    "       uplink STORE TOPIC... [OPTION]... -- PROGRAM [ARGUMENT]...\n"
    "\n"
    "Forwards what the topics hold, and exits when all of it is acknowledged.\n"
    "\n"
    "  --group NAME            whose commits say how far it has come (relay)\n"
    "  --dead-letter TOPIC     where refused messages go; without it they are retried\n"
    "  --max-message-bytes SIZE\n"
    "                          refuse a message whose key, headers and value are larger\n"
    "  --batch N               messages in a batch (256)\n"
    "  --in-flight N           messages read and not yet committed (4096)\n"
    "  --in-flight-bytes SIZE  the same in bytes (4M)\n"
    "  --rate N                messages a second (no limit)\n"
    "  --retry-min TIME        the first back-off, which then doubles (100ms)\n"
    "  --retry-max TIME        the longest back-off (30s)\n"
    "  --timeout TIME          for a reply from NATS (5s) or one run of PROGRAM (60s)\n"
    "  --give-up TIME          stop after so long without progress (never)\n"
    "  --grace TIME            when stopping, how long to wait for the sink (5s)\n"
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
    "  -K, --key-delimiter TEXT  write each key, and this after it\n"
    "  --with-id                 write the message's id and a space before its value\n"
    "A message that keeps failing while others pass is refused.\n"
    "\n"
    "Exit status: 0 all was forwarded, 1 failed or stopped before that, 2 wrong usage.\n";

/* One of the pointers says where the value goes, and so how it is read. */
struct setting {
    const char *name;
    const char **text;
    char *delimiter;
    uint32_t *count;
    uint64_t *large_count;
    uint64_t *size;
    int64_t *span;
};

/* Returns the byte that `*text` starts with, or 0 for a bad escape, and moves past it. */
static char take_byte(const char **text)
{
    static const char letters[] = "nrt\\";
    const char *start = *text;

    if (start[0] != '\\') {
        return *(*text)++;
    }
    if (start[1] == 'x' && isxdigit((unsigned char)start[2]) && isxdigit((unsigned char)start[3])) {
        const char digits[] = {start[2], start[3], '\0'};

        *text += 4;
        return (char)strtol(digits, NULL, 16);
    }
    const char *letter = start[1] != '\0' ? strchr(letters, start[1]) : NULL;

    if (letter == NULL) {
        return '\0';
    }
    *text += 2;
    return "\n\r\t\\"[letter - letters];
}

static bool parse_delimiter(const char *text, char *delimiter)
{
    size_t size = 0;

    while (*text != '\0' && size < DELIMITER_SIZE - 1) {
        delimiter[size] = take_byte(&text);
        if (delimiter[size++] == '\0') {
            return false;
        }
    }
    delimiter[size] = '\0';
    return size > 0 && *text == '\0';
}

/* Returns NULL, or what the value should have been. */
static const char *store_value(const struct setting *setting, const char *value)
{
    uint64_t count = 0;

    if (setting->text != NULL) {
        *setting->text = value;
        return NULL;
    }
    if (setting->delimiter != NULL) {
        return parse_delimiter(value, setting->delimiter) ? NULL : "1 to 63 bytes, none of them 0";
    }
    if (setting->size != NULL) {
        return units_parse_size(value, setting->size) && *setting->size > 0 ? NULL
                                                                            : "a size such as 4M";
    }
    if (setting->span != NULL) {
        return units_parse_span(value, setting->span) && *setting->span > 0 ? NULL
                                                                            : "a time such as 5s";
    }
    if (!units_parse_count(value, &count) || count == 0 || count > UINT32_MAX) {
        return "a number from 1 to 4294967295";
    }
    if (setting->count != NULL) {
        *setting->count = (uint32_t)count;
    } else if (setting->large_count != NULL) {
        *setting->large_count = count;
    }
    return NULL;
}

static struct setting find_setting(struct arguments *arguments, const char *word)
{
    const struct setting settings[] = {
        {"--group", .text = &arguments->relay.group},
        {"--dead-letter", .text = &arguments->relay.dead_letter_topic},
        {"--max-message-bytes", .size = &arguments->command.max_message_bytes},
        {"--batch", .count = &arguments->relay.batch_messages},
        {"--in-flight", .count = &arguments->relay.in_flight_messages},
        {"--in-flight-bytes", .size = &arguments->relay.in_flight_bytes},
        {"--rate", .large_count = &arguments->relay.messages_per_second},
        {"--retry-min", .span = &arguments->relay.retry_min_ns},
        {"--retry-max", .span = &arguments->relay.retry_max_ns},
        {"--timeout", .span = &arguments->command.timeout_ns},
        {"--give-up", .span = &arguments->give_up_ns},
        {"--grace", .span = &arguments->grace_ns},
        {"--nats", .text = &arguments->nats.servers},
        {"--subject", .text = &arguments->nats.prefix},
        {"--confirm", .text = &arguments->command.confirm},
        {"-D", .delimiter = arguments->delimiter},
        {"--delimiter", .delimiter = arguments->delimiter},
        {"-K", .delimiter = arguments->key_delimiter},
        {"--key-delimiter", .delimiter = arguments->key_delimiter},
    };
    const size_t length = strcspn(word, "=");

    for (size_t index = 0; index < sizeof settings / sizeof settings[0]; index++) {
        const char *name = settings[index].name;

        if (strlen(name) == length && strncmp(name, word, length) == 0) {
            return settings[index];
        }
    }
    return (struct setting){0};
}

/* Returns how many words it took. */
static int parse_option(struct arguments *arguments, char *const *words, struct weir_error *error)
{
    const struct setting setting = find_setting(arguments, words[0]);
    const char *equals = strchr(words[0], '=');
    const char *value = equals != NULL ? equals + 1 : words[1];

    if (setting.name == NULL) {
        return sink_fail(error, WEIR_E_INVALID, "there is no option %s", words[0]);
    }
    if (value == NULL) {
        return sink_fail(error, WEIR_E_INVALID, "%s needs a value", setting.name);
    }
    const char *wanted = store_value(&setting, value);

    if (wanted != NULL) {
        return sink_fail(error, WEIR_E_INVALID, "%s takes %s, not \"%s\"", setting.name, wanted,
                         value);
    }
    return equals != NULL ? 1 : 2;
}

/* Returns how many words it took. */
static int parse_word(struct arguments *arguments, char *const *words, struct weir_error *error)
{
    if (strcmp(words[0], "--help") == 0 || strcmp(words[0], "-h") == 0) {
        arguments->wants_help = true;
    } else if (strcmp(words[0], "--with-id") == 0) {
        arguments->command.with_id = true;
    } else if (strcmp(words[0], "--id-per-subject") == 0) {
        arguments->nats.has_id_per_subject = true;
    } else if (words[0][0] == '-') {
        return parse_option(arguments, words, error);
    } else if (arguments->store == NULL) {
        arguments->store = words[0];
    } else if (arguments->topic_count < WEIR_MAX_TOPICS) {
        arguments->topics[arguments->topic_count++] = words[0];
    } else {
        return sink_fail(error, WEIR_E_INVALID, "name at most %d topics", WEIR_MAX_TOPICS);
    }
    return 1;
}

static int check_nats(const struct arguments *arguments, struct weir_error *error)
{
    const struct command_sink_options *command = &arguments->command;

    if (arguments->nats.prefix == NULL) {
        return sink_fail(error, WEIR_E_INVALID, "--nats needs --subject");
    }
    if (command->delimiter != NULL || command->key_delimiter != NULL || command->with_id) {
        return sink_fail(error, WEIR_E_INVALID, "-D, -K and --with-id do not go with --nats");
    }
    if (command->confirm != NULL) {
        return sink_fail(error, WEIR_E_INVALID, "--confirm does not go with --nats");
    }
    for (size_t index = 0; index < arguments->topic_count; index++) {
        if (!nats_subject_is_valid(arguments->topics[index])) {
            return sink_fail(error, WEIR_E_INVALID, "the topic %s cannot be part of a NATS subject",
                             arguments->topics[index]);
        }
    }
    return WEIR_OK;
}

static int check_arguments(const struct arguments *arguments, struct weir_error *error)
{
    if (arguments->topic_count == 0) {
        return sink_fail(error, WEIR_E_INVALID, "name a store and at least one topic");
    }
    if ((arguments->nats.servers != NULL) == (arguments->command.arguments != NULL)) {
        return sink_fail(error, WEIR_E_INVALID, "name one sink: either --nats or -- PROGRAM");
    }
    if (arguments->nats.servers != NULL) {
        return check_nats(arguments, error);
    }
    if (arguments->nats.has_id_per_subject) {
        return sink_fail(error, WEIR_E_INVALID, "--id-per-subject goes only with --nats");
    }
    return arguments->nats.prefix != NULL
               ? sink_fail(error, WEIR_E_INVALID, "--subject goes only with --nats")
               : WEIR_OK;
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

int arguments_parse(struct arguments *arguments, char *const *words, struct weir_error *error)
{
    *arguments =
        (struct arguments){.relay.size = sizeof arguments->relay, .grace_ns = 5 * WEIR_SECOND};
    while (*words != NULL && strcmp(*words, "--") != 0) {
        const int taken = parse_word(arguments, words, error);

        if (taken < 0) {
            return taken;
        }
        words += taken;
    }
    arguments->command.arguments = *words != NULL ? (const char *const *)words + 1 : NULL;
    arguments->command.delimiter = unless_empty(arguments->delimiter);
    arguments->command.key_delimiter = unless_empty(arguments->key_delimiter);
    arguments->command.has_dead_letters = arguments->relay.dead_letter_topic != NULL;
    if (arguments->command.arguments != NULL && arguments->command.arguments[0] != NULL) {
        arguments->warning = warn_of_kcat(arguments->command.arguments);
    }
    arguments->nats.has_dead_letters = arguments->command.has_dead_letters;
    arguments->nats.max_message_bytes = arguments->command.max_message_bytes;
    arguments->nats.timeout_ns = arguments->command.timeout_ns;
    arguments->nats.credentials = (struct nats_credentials){
        .token = unless_empty(getenv("NATS_TOKEN")),
        .user = unless_empty(getenv("NATS_USER")),
        .password = unless_empty(getenv("NATS_PASSWORD")),
    };
    return arguments->wants_help ? WEIR_OK : check_arguments(arguments, error);
}
