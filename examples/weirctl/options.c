#include "options.h"

#include "cli.h"
#include "clock.h"
#include "text.h"
#include "units.h"

#include <string.h>

#define KIB INT64_C(1024)
#define MIB (1024 * KIB)
#define GIB (1024 * MIB)

static bool parse_integer(const char *text, int64_t *number)
{
    const bool is_negative = text[0] == '-';
    const bool is_valid = cli_parse_count(is_negative ? text + 1 : text, number);
    *number = is_negative ? -*number : *number;
    return is_valid;
}

static bool parse_size(const char *text, int64_t *number)
{
    uint64_t bytes = 0;
    return units_parse_size(text, &bytes) && bytes <= INT64_MAX && cli_parse_size(text, number);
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
    return *number != 0 || cli_parse_count(text, number);
}

static bool parse_policy(const char *text, int64_t *number)
{
    *number = strcmp(text, "reject") == 0        ? WEIR_FULL_REJECT
              : strcmp(text, "drop-oldest") == 0 ? WEIR_FULL_DROP_OLDEST
                                                 : WEIR_FULL_FAIR;
    return *number != WEIR_FULL_FAIR || strcmp(text, "fair") == 0;
}

static const struct cli_type a_path = {"PATH", cli_parse_length, 1, WEIR_PATH_SIZE - 1,
                                       "a path of 1 to 1023 bytes"};
static const struct cli_type a_group = {"G", cli_parse_length, 0, INT64_MAX, "a name"};
static const struct cli_type a_key = {"K", cli_parse_length, 0, WEIR_MAX_KEY_BYTES,
                                      "a key of up to 65535 bytes"};
static const struct cli_type a_delimiter = {"DELIM", cli_parse_length, 1, 256, "1 to 256 bytes"};
static const struct cli_type a_count = {"N", parse_integer, 0, INT64_MAX, "a number from 0"};
static const struct cli_type a_frame_count = {"N", parse_integer, 1, INT64_MAX, "a number from 1"};
static const struct cli_type a_kept_count = {"N", parse_integer, 0, UINT32_MAX,
                                             "a number from 0 to 4294967295"};
static const struct cli_type an_id_count = {"N", parse_integer, 0, WEIR_MAX_DEDUP_IDS,
                                            "a number from 0 to 16777216"};
static const struct cli_type a_last_count = {"N", parse_integer, 1, INT32_MAX,
                                             "a number from 1 to 2147483647"};
static const struct cli_type a_key_count = {"N", parse_integer, 1, 1000000,
                                            "a number from 1 to 1000000"};
static const struct cli_type a_priority = {"N", parse_integer, INT32_MIN, INT32_MAX,
                                           "a whole number that fits in 32 bits"};
static const struct cli_type a_partition = {"N", parse_integer, 0, WEIR_MAX_PARTITIONS - 1,
                                            "a number from 0 to 4095"};
static const struct cli_type a_partition_count = {"N", parse_integer, 1, WEIR_MAX_PARTITIONS,
                                                  "a number from 1 to 4096"};
static const struct cli_type a_replica_count = {"N", parse_integer, 1, WEIR_MAX_REPLICAS,
                                                "from 1 to 4 replicas, each on its own broker"};
static const struct cli_type a_size = {"SIZE", parse_size, 0, INT64_MAX,
                                       "a size such as 4096, 64K, 16M or 1G"};
static const struct cli_type a_budget = {"SIZE", parse_size, MIB, INT64_MAX,
                                         "a size from 1M, such as 64M or 1G"};
static const struct cli_type a_file_size = {"SIZE", parse_size, 4 * KIB, GIB,
                                            "a size from 4K to 1G"};
static const struct cli_type a_table_size = {"SIZE", parse_size, 256 * KIB, 64 * GIB,
                                             "a size from 256K to 64G"};
static const struct cli_type an_age = {"TIME", units_parse_span, 0, INT64_MAX,
                                       "a time such as 500ms, 30s, 5m, 2h or 7d"};
static const struct cli_type a_period = {"TIME", units_parse_span, 1, INT64_MAX / 2,
                                         "a time above 0, such as 500ms, 30s or 5m"};
static const struct cli_type a_moment = {
    "TIME", parse_moment, INT64_MIN, INT64_MAX,
    "a time such as 30s, 5m or 2h, or a date such as 2024-03-01 or 2024-03-01T12:30:00Z"};
static const struct cli_type a_position = {"start|end|OFFSET", parse_position, FROM_END, INT64_MAX,
                                           "start, end or an offset"};
static const struct cli_type a_policy = {"POLICY", parse_policy, 0, INT64_MAX,
                                         "reject, drop-oldest or fair"};

static const struct cli_option definitions[OPTION_TOTAL] = {
    [OPTION_BUDGET] = {"--budget", &a_budget, .help = "disk for the whole store (new: 1G)"},
    [OPTION_BROKER] = {"--broker", &a_path, .help = "a storage directory; repeat it for several"},
    [OPTION_RING_DIRECTORY] = {"--ring-directory", &a_path, .help = "where producers' rings live"},
    [OPTION_PARTITIONS] = {"--partitions", &a_partition_count, .help = "fixed for good (1)"},
    [OPTION_REPLICAS] = {"--replicas", &a_replica_count,
                         .help = "copies, each on another broker (1)"},
    [OPTION_SEGMENT_BYTES] = {"--segment-bytes", &a_file_size,
                              .help = "the size of a segment (8M)"},
    [OPTION_SEGMENT_MESSAGES] = {"--segment-messages", &a_count,
                                 .help = "messages in a segment (0: no limit)"},
    [OPTION_MAX_BYTES] = {"--max-bytes", &a_size,
                          .help = "disk for all copies (0: only the budget)"},
    [OPTION_MAX_AGE] = {"--max-age", &an_age, .help = "older messages expire (0: never)"},
    [OPTION_WHEN_FULL] = {"--when-full", &a_policy, .help = "reject, drop-oldest or fair (reject)"},
    [OPTION_PRIORITY] = {"--priority", &a_priority,
                         .help = "higher is served first and shed last (0)"},
    [OPTION_RESERVE] = {"--reserve", &a_size, .help = "budget that no other topic can take (0)"},
    [OPTION_COMPRESS] = {"--compress", NULL, .help = "pack a backlog in the background"},
    [OPTION_NO_COMPRESS] = {"--no-compress", NULL, .help = "pack nothing more (the default)"},
    [OPTION_KEEP_PER_KEY] = {"--keep-per-key", &a_kept_count,
                             .help = "never drop a key's newest N for room (0)"},
    [OPTION_KEY_TABLE_BYTES] = {"--key-table-bytes", &a_table_size,
                                .help = "memory for counting keys (16M)"},
    [OPTION_DEDUP] = {"--dedup", &an_id_count, .help = "ids that each partition remembers (0)"},
    [OPTION_IF_MISSING] = {"--if-missing", NULL, .help = "leave an existing topic as it is"},
    [OPTION_GROUP] = {"--group", &a_group, .help = "join it, resume, and commit"},
    [OPTION_PARTITION] = {"--partition", &a_partition, .help = "only this partition"},
    [OPTION_KEEP_PARTITION] = {"--keep-partition", NULL,
                               .help = "with --json: obey each \"partition\""},
    [OPTION_FROM] = {"--from", &a_position, .help = "where to start"},
    [OPTION_SINCE] = {"--since", &a_moment, .help = "start this long ago, or at a date (UTC)"},
    [OPTION_UNTIL] = {"--until", &a_moment, .help = "end this long ago, or at a date (UTC)"},
    [OPTION_LAST] = {"--last", &a_last_count, .help = "only the newest N messages"},
    [OPTION_TOP] = {"--top", &a_key_count, .help = "how many keys to list (20)"},
    [OPTION_KEY] = {"--key", &a_key, .help = "print only messages with this key"},
    [OPTION_COUNT] = {"--count", &a_count, .help = "end after this many messages"},
    [OPTION_FOLLOW] = {"--follow", NULL, .help = "wait for more at the end"},
    [OPTION_FOLD] = {"--fold", &a_period, .help = "one line for a key's repeats in this window"},
    [OPTION_DELIMITER] = {"-K", &a_delimiter, .help = "between key and value; knows \\t and \\xNN"},
    [OPTION_RING_BYTES] = {"--ring-bytes", &a_file_size, .help = "twice the largest message (2M)"},
    [OPTION_INTERVAL] = {"--interval", &a_period, .help = "between frames (1s)"},
    [OPTION_FRAMES] = {"--frames", &a_frame_count, .help = "end after this many frames"},
    [OPTION_FORCE] = {"--force", NULL, .help = "also if it has members, which then go on there"},
    [OPTION_HOLD] = {"--hold", &a_period, .help = "how long a full topic may wait for it (5s)"},
    [OPTION_HEAL] = {"--heal", NULL, .help = "mend copies from good ones"},
    [OPTION_REMOVABLE] = {"--removable", NULL, .help = "it may vanish at any moment: never map it"},
    [OPTION_JSON] = {"--json", NULL, .help = "JSON, on one line for each message or report"},
    [OPTION_PROMETHEUS] = {"--prometheus", NULL, .help = "Prometheus's text format"},
    [OPTION_HELP] = {"--help", NULL, .help = "this text"},
};

static const enum option exclusive_pairs[][2] = {
    {OPTION_COMPRESS, OPTION_NO_COMPRESS}, {OPTION_FROM, OPTION_SINCE},
    {OPTION_UNTIL, OPTION_FOLLOW},         {OPTION_JSON, OPTION_PROMETHEUS},
    {OPTION_JSON, OPTION_DELIMITER},       {OPTION_PARTITION, OPTION_KEEP_PARTITION},
};

bool options_has(const struct arguments *arguments, enum option option)
{
    return (arguments->given >> option & 1) != 0;
}

int64_t options_number(const struct arguments *arguments, enum option option, int64_t otherwise)
{
    return options_has(arguments, option) ? arguments->number[option] : otherwise;
}

static enum status set_delimiter(struct arguments *arguments, const char *text)
{
    while (*text != '\0') {
        char byte = *text;
        const size_t length = text_unescape(text, "nt\\", &byte);
        text += length > 0 ? length : 1;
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

static enum status take_option(struct arguments *arguments, const struct cli *cli)
{
    const size_t option = cli->index;
    arguments->given |= UINT64_C(1) << option;
    if (definitions[option].type == NULL) {
        return STATUS_DONE;
    }
    if (option == OPTION_BROKER) {
        return add_broker(arguments, cli->value);
    }
    if (arguments->text[option] != NULL) {
        return report(STATUS_USAGE, "%s is given twice", cli->name);
    }
    arguments->text[option] = cli->value;
    arguments->number[option] = cli->number;
    if (option == OPTION_GROUP) {
        return options_check_name(cli->value);
    }
    return option == OPTION_DELIMITER ? set_delimiter(arguments, cli->value) : STATUS_DONE;
}

static enum status take_word(struct arguments *arguments, const struct cli *cli,
                             enum cli_result result)
{
    switch (result) {
    case CLI_OPTION:
        return take_option(arguments, cli);
    case CLI_UNKNOWN:
        return report(STATUS_USAGE, "unknown option '%s'", cli->word);
    case CLI_MISSING_VALUE:
        return report(STATUS_USAGE, "%s needs %s", cli->name, cli->expected);
    case CLI_UNWANTED_VALUE:
        return report(STATUS_USAGE, "%s takes no value", cli->name);
    case CLI_BAD_VALUE:
        return report(STATUS_USAGE, "%s needs %s, not '%s'", cli->name, cli->expected, cli->value);
    default:
        if (result == CLI_OPERAND && arguments->operand_count < MAX_OPERANDS) {
            arguments->operands[arguments->operand_count++] = cli->word;
        }
        return STATUS_DONE;
    }
}

enum status options_parse(char *const *words, struct arguments *arguments)
{
    struct cli cli = {.words = words, .options = definitions, .option_count = OPTION_TOTAL};
    enum status status = STATUS_DONE;
    for (enum cli_result result; status == STATUS_DONE && (result = cli_next(&cli)) != CLI_END;) {
        status = take_word(arguments, &cli, result);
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
        if ((set >> option & 1) != 0) {
            cli_describe(out, &definitions[option], 30);
            buffer_add_byte(out, '\n');
        }
    }
}
