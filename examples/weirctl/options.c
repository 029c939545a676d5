#include "options.h"

#include "clock.h"
#include "text.h"

#include <string.h>

#include "units.h"

#define KIB INT64_C(1024)
#define MIB (1024 * KIB)
#define GIB (1024 * MIB)

static bool parse_text(const char *text, int64_t *number)
{
    *number = (int64_t)strlen(text);
    return true;
}

static bool parse_integer(const char *text, int64_t *number)
{
    const bool negative = text[0] == '-';
    uint64_t magnitude = 0;
    if (!units_parse_count(negative ? text + 1 : text, &magnitude) || magnitude > INT64_MAX) {
        return false;
    }
    *number = negative ? -(int64_t)magnitude : (int64_t)magnitude;
    return true;
}

static bool parse_size(const char *text, int64_t *number)
{
    uint64_t bytes = 0;
    if (!units_parse_size(text, &bytes) || bytes > INT64_MAX) {
        return false;
    }
    *number = (int64_t)bytes;
    return true;
}

static bool parse_moment(const char *text, int64_t *number)
{
    int64_t ago_ns = 0;
    if (!units_parse_span(text, &ago_ns)) {
        return units_parse_date(text, number);
    }
    *number = clock_ns(CLOCK_REALTIME) - ago_ns;
    return true;
}

static bool parse_position(const char *text, int64_t *number)
{
    *number = strcmp(text, "start") == 0 ? FROM_START : strcmp(text, "end") == 0 ? FROM_END : 0;
    return *number != 0 || (text[0] != '-' && parse_integer(text, number));
}

static bool parse_policy(const char *text, int64_t *number)
{
    *number = strcmp(text, "reject") == 0 ? WEIR_FULL_REJECT : WEIR_FULL_DROP_OLDEST;
    return *number == WEIR_FULL_REJECT || strcmp(text, "drop-oldest") == 0;
}

/* What an option takes. */
struct value_kind {
    const char *label;
    bool (*parse)(const char *text, int64_t *number);
    int64_t low;
    int64_t high;
    const char *expected;
};

static const struct value_kind a_path = {"PATH", parse_text, 1, WEIR_PATH_SIZE - 1,
                                         "a path of 1 to 1023 bytes"};
static const struct value_kind a_group = {"G", parse_text, 0, INT64_MAX, "a name"};
static const struct value_kind a_key = {"K", parse_text, 0, WEIR_MAX_KEY_BYTES,
                                        "a key of up to 65535 bytes"};
static const struct value_kind a_delimiter = {"DELIM", parse_text, 1, 256, "1 to 256 bytes"};
static const struct value_kind a_count = {"N", parse_integer, 0, INT64_MAX, "a number from 0"};
static const struct value_kind a_frame_count = {"N", parse_integer, 1, INT64_MAX,
                                                "a number from 1"};
static const struct value_kind a_priority = {"N", parse_integer, INT32_MIN, INT32_MAX,
                                             "a whole number that fits in 32 bits"};
static const struct value_kind a_partition = {"N", parse_integer, 0, WEIR_MAX_PARTITIONS - 1,
                                              "a number from 0 to 4095"};
static const struct value_kind a_partition_count = {"N", parse_integer, 1, WEIR_MAX_PARTITIONS,
                                                    "a number from 1 to 4096"};
static const struct value_kind a_replica_count = {"N", parse_integer, 1, WEIR_MAX_REPLICAS,
                                                  "from 1 to 4 replicas, each on its own broker"};
static const struct value_kind a_size = {"SIZE", parse_size, 0, INT64_MAX,
                                         "a size such as 4096, 64K, 16M or 1G"};
static const struct value_kind a_budget = {"SIZE", parse_size, MIB, INT64_MAX,
                                           "a size from 1M, such as 64M or 1G"};
static const struct value_kind a_file_size = {"SIZE", parse_size, 4 * KIB, GIB,
                                              "a size from 4K to 1G"};
static const struct value_kind an_age = {"TIME", units_parse_span, 0, INT64_MAX,
                                         "a time such as 500ms, 30s, 5m, 2h or 7d"};
static const struct value_kind a_period = {"TIME", units_parse_span, 1, INT64_MAX / 2,
                                           "a time above 0, such as 500ms, 30s or 5m"};
static const struct value_kind a_moment = {
    "TIME", parse_moment, INT64_MIN, INT64_MAX,
    "a time such as 30s, 5m or 2h, or a date such as 2024-03-01 or 2024-03-01T12:30:00Z"};
static const struct value_kind a_position = {"start|end|OFFSET", parse_position, FROM_END,
                                             INT64_MAX, "start, end or an offset"};
static const struct value_kind a_policy = {"reject|drop-oldest", parse_policy, 0, INT64_MAX,
                                           "reject or drop-oldest"};

static const struct definition {
    const char *name;
    const struct value_kind *value; /* NULL for a flag */
    const char *help;
} definitions[OPTION_TOTAL] = {
    [OPTION_BUDGET] = {"--budget", &a_budget, "disk for the whole store (new: 1G)"},
    [OPTION_BROKER] = {"--broker", &a_path, "a storage directory; repeat it for several"},
    [OPTION_RING_DIRECTORY] = {"--ring-directory", &a_path, "where producers' rings live"},
    [OPTION_PARTITIONS] = {"--partitions", &a_partition_count, "fixed for good (1)"},
    [OPTION_REPLICAS] = {"--replicas", &a_replica_count, "copies, each on another broker (1)"},
    [OPTION_SEGMENT_BYTES] = {"--segment-bytes", &a_file_size, "the size of a segment (8M)"},
    [OPTION_SEGMENT_MESSAGES] = {"--segment-messages", &a_count,
                                 "messages in a segment (0: no limit)"},
    [OPTION_MAX_BYTES] = {"--max-bytes", &a_size, "disk for all copies (0: only the budget)"},
    [OPTION_MAX_AGE] = {"--max-age", &an_age, "older messages expire (0: never)"},
    [OPTION_WHEN_FULL] = {"--when-full", &a_policy, "push back, or make room (reject)"},
    [OPTION_PRIORITY] = {"--priority", &a_priority, "higher is served first and shed last (0)"},
    [OPTION_RESERVE] = {"--reserve", &a_size, "budget that no other topic can take (0)"},
    [OPTION_IF_MISSING] = {"--if-missing", NULL, "leave an existing topic as it is"},
    [OPTION_GROUP] = {"--group", &a_group, "own the store, resume, and commit"},
    [OPTION_PARTITION] = {"--partition", &a_partition, "only this partition"},
    [OPTION_KEEP_PARTITION] = {"--keep-partition", NULL, "with --json: obey each \"partition\""},
    [OPTION_FROM] = {"--from", &a_position, "where to start"},
    [OPTION_SINCE] = {"--since", &a_moment, "start this long ago, or at a date (UTC)"},
    [OPTION_KEY] = {"--key", &a_key, "print only messages with this key"},
    [OPTION_COUNT] = {"--count", &a_count, "end after this many messages"},
    [OPTION_FOLLOW] = {"--follow", NULL, "wait for more at the end"},
    [OPTION_FOLD] = {"--fold", &a_period, "one line for a key's repeats in this window"},
    [OPTION_DELIMITER] = {"-K", &a_delimiter, "between key and value; knows \\t and \\xNN"},
    [OPTION_RING_BYTES] = {"--ring-bytes", &a_file_size, "twice the largest message (2M)"},
    [OPTION_INTERVAL] = {"--interval", &a_period, "between frames (1s)"},
    [OPTION_FRAMES] = {"--frames", &a_frame_count, "end after this many frames"},
    [OPTION_HEAL] = {"--heal", NULL, "own the store, and mend copies from good ones"},
    [OPTION_REMOVABLE] = {"--removable", NULL, "it may vanish at any moment: never map it"},
    [OPTION_JSON] = {"--json", NULL, "JSON, on one line for each message or report"},
    [OPTION_PROMETHEUS] = {"--prometheus", NULL, "Prometheus's text format"},
    [OPTION_HELP] = {"--help", NULL, "this text"},
};

static const enum option exclusive_pairs[][2] = {
    {OPTION_FROM, OPTION_SINCE},
    {OPTION_JSON, OPTION_PROMETHEUS},
    {OPTION_JSON, OPTION_DELIMITER},
    {OPTION_PARTITION, OPTION_KEEP_PARTITION},
};

bool options_has(const struct arguments *arguments, enum option option)
{
    return (arguments->given >> option & 1) != 0;
}

int64_t options_number(const struct arguments *arguments, enum option option, int64_t otherwise)
{
    return options_has(arguments, option) ? arguments->number[option] : otherwise;
}

/* Sets `*attached` to the value in --name=value or -Kvalue. */
static enum option find_option(const char *word, const char **attached)
{
    const bool is_short = word[1] != '-';
    const size_t length = is_short ? 2 : strcspn(word, "=");
    *attached = word[length] == '\0' ? NULL : word + length + (is_short ? 0 : 1);
    if (strcmp(word, "-h") == 0) {
        return OPTION_HELP;
    }
    for (enum option option = 0; option < OPTION_TOTAL; option++) {
        const char *name = definitions[option].name;
        if (strlen(name) == length && strncmp(name, word, length) == 0) {
            return option;
        }
    }
    return OPTION_TOTAL;
}

/* Decodes the first byte of a delimiter, and returns how many characters spelled it. */
static size_t decode_byte(const char *text, char *byte)
{
    *byte = text[0];
    if (text[0] != '\\') {
        return 1;
    }
    if (text[1] == 'x' && text_hex_digit(text[2]) >= 0 && text_hex_digit(text[3]) >= 0) {
        *byte = (char)(text_hex_digit(text[2]) * 16 + text_hex_digit(text[3]));
        return 4;
    }
    if (text[1] == 't' || text[1] == 'n') {
        *byte = (char)(text[1] == 't' ? '\t' : '\n');
        return 2;
    }
    return text[1] == '\\' ? 2 : 1;
}

static enum status set_delimiter(struct arguments *arguments, const char *text)
{
    while (*text != '\0') {
        char byte = 0;
        text += decode_byte(text, &byte);
        if (byte == '\n') {
            return report(STATUS_USAGE, "-K cannot hold a line break, which ends a message");
        }
        buffer_add_byte(&arguments->delimiter, byte);
    }
    return arguments->delimiter.has_failed ? report(STATUS_FAILED, "out of memory") : STATUS_DONE;
}

static enum status add_broker(struct arguments *arguments, const char *path)
{
    if (arguments->broker_count == WEIR_MAX_BROKERS) {
        return report(STATUS_USAGE, "a store has at most %d brokers", WEIR_MAX_BROKERS);
    }
    arguments->brokers[arguments->broker_count++] = path;
    return STATUS_DONE;
}

static enum status set_value(struct arguments *arguments, enum option option, const char *text)
{
    const char *name = definitions[option].name;
    const struct value_kind *kind = definitions[option].value;
    int64_t *number = &arguments->number[option];
    if (text == NULL) {
        return report(STATUS_USAGE, "%s needs %s", name, kind->expected);
    }
    if (!kind->parse(text, number) || *number < kind->low || *number > kind->high) {
        return report(STATUS_USAGE, "%s needs %s, not '%s'", name, kind->expected, text);
    }
    if (option == OPTION_BROKER) {
        return add_broker(arguments, text);
    }
    if (arguments->text[option] != NULL) {
        return report(STATUS_USAGE, "%s is given twice", name);
    }
    arguments->text[option] = text;
    if (option == OPTION_GROUP) {
        return options_check_name(text);
    }
    return option == OPTION_DELIMITER ? set_delimiter(arguments, text) : STATUS_DONE;
}

/* Moves `*words` on if the option's value is the next word. */
static enum status read_option(char *const **words, struct arguments *arguments)
{
    const char *value = NULL;
    const enum option option = find_option(**words, &value);
    if (option == OPTION_TOTAL) {
        return report(STATUS_USAGE, "unknown option '%s'", **words);
    }
    arguments->given |= UINT64_C(1) << option;
    if (definitions[option].value == NULL) {
        return value == NULL ? STATUS_DONE
                             : report(STATUS_USAGE, "%s takes no value", definitions[option].name);
    }
    if (value == NULL && (*words)[1] != NULL) {
        value = *++*words;
    }
    return set_value(arguments, option, value);
}

enum status options_parse(char *const *words, struct arguments *arguments)
{
    enum status status = STATUS_DONE;
    bool only_operands = false;
    for (; status == STATUS_DONE && *words != NULL; words++) {
        const char *word = *words;
        if (!only_operands && strcmp(word, "--") == 0) {
            only_operands = true;
        } else if (!only_operands && word[0] == '-' && word[1] != '\0') {
            status = read_option(&words, arguments);
        } else if (arguments->operand_count < MAX_OPERANDS) {
            arguments->operands[arguments->operand_count++] = word;
        }
    }
    return status;
}

enum status options_check(const struct arguments *arguments, const char *command, uint64_t allowed)
{
    for (enum option option = 0; option < OPTION_TOTAL; option++) {
        if (options_has(arguments, option) && (allowed >> option & 1) == 0) {
            return report(STATUS_USAGE, "%s has no option %s", command, definitions[option].name);
        }
    }
    for (size_t index = 0; index < COUNT_OF(exclusive_pairs); index++) {
        const enum option *pair = exclusive_pairs[index];
        if (options_has(arguments, pair[0]) && options_has(arguments, pair[1])) {
            return report(STATUS_USAGE, "give either %s or %s", definitions[pair[0]].name,
                          definitions[pair[1]].name);
        }
    }
    return STATUS_DONE;
}

enum status options_check_name(const char *name)
{
    const size_t length =
        strspn(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789._-");
    if (length > 0 && length < WEIR_NAME_SIZE && name[length] == '\0' && name[0] != '.' &&
        name[0] != '-') {
        return STATUS_DONE;
    }
    return report(STATUS_USAGE,
                  "invalid name '%.200s': use 1 to 127 of A-Z a-z 0-9 . _ - and do not start with "
                  ". or -",
                  name);
}

void options_describe(struct buffer *out, uint64_t set)
{
    for (enum option option = 0; option < OPTION_TOTAL; option++) {
        const struct definition *definition = &definitions[option];
        if ((set >> option & 1) != 0) {
            buffer_format(
                out, "  %s %-*s %s\n", definition->name, 30 - (int)strlen(definition->name),
                definition->value != NULL ? definition->value->label : "", definition->help);
        }
    }
}
