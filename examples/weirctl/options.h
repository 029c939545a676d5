/*
 * The options of all commands, and the reading of a command line.
 *
 * An option has one meaning and one range wherever it is used. Options and operands may come in any
 * order, and abbreviations are not accepted, so that a new option never breaks a script.
 */
#ifndef WEIRCTL_OPTIONS_H
#define WEIRCTL_OPTIONS_H

#include "report.h"

enum option {
    OPTION_BUDGET,
    OPTION_BROKER,
    OPTION_RING_DIRECTORY,
    OPTION_PARTITIONS,
    OPTION_REPLICAS,
    OPTION_SEGMENT_BYTES,
    OPTION_SEGMENT_MESSAGES,
    OPTION_MAX_BYTES,
    OPTION_MAX_AGE,
    OPTION_WHEN_FULL,
    OPTION_PRIORITY,
    OPTION_RESERVE,
    OPTION_COMPRESS,
    OPTION_NO_COMPRESS,
    OPTION_KEEP_PER_KEY,
    OPTION_KEY_TABLE_BYTES,
    OPTION_DEDUP,
    OPTION_IF_MISSING,
    OPTION_GROUP,
    OPTION_PARTITION,
    OPTION_KEEP_PARTITION,
    OPTION_FROM,
    OPTION_SINCE,
    OPTION_UNTIL,
    OPTION_LAST,
    OPTION_TOP,
    OPTION_KEY,
    OPTION_COUNT,
    OPTION_FOLLOW,
    OPTION_FOLD,
    OPTION_DELIMITER,
    OPTION_RING_BYTES,
    OPTION_INTERVAL,
    OPTION_FRAMES,
    OPTION_FORCE,
    OPTION_HOLD,
    OPTION_HEAL,
    OPTION_REMOVABLE,
    OPTION_JSON,
    OPTION_PROMETHEUS,
    OPTION_HELP,
    OPTION_TOTAL,
};

/* OPTION_BIT(JSON) is OPTION_JSON's place in a set of options. */
#define OPTION_BIT(name) (UINT64_C(1) << OPTION_##name)

/* What --from holds in place of an offset. */
#define FROM_START (-1)
#define FROM_END (-2)

/* One more than any command takes, so that the first extra one can be named. */
#define MAX_OPERANDS 5

struct arguments {
    const char *operands[MAX_OPERANDS];
    size_t operand_count;
    uint64_t given;
    const char *text[OPTION_TOTAL]; /* as it was typed, or NULL */
    int64_t number[OPTION_TOTAL];   /* what it means, or 0 */
    const char *brokers[WEIR_MAX_BROKERS];
    size_t broker_count;
    struct buffer delimiter; /* with its escapes decoded; the caller frees it */
};

/* Reads words up to a NULL into zeroed `arguments`, and reports what is wrong with them. */
enum status options_parse(char *const *words, struct arguments *arguments);

/* Reports options that are not among those `allowed` to `command`, or that exclude each other. */
enum status options_check(const struct arguments *arguments, const char *command, uint64_t allowed);

/* Reports a name that no topic or group can have. */
enum status options_check_name(const char *name);

bool options_has(const struct arguments *arguments, enum option option);
int64_t options_number(const struct arguments *arguments, enum option option, int64_t otherwise);

/* Adds a line of help for each option in the set. */
void options_describe(struct buffer *out, uint64_t set);

#endif
