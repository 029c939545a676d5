/*
 * Reads a command line by a table of options, one option or operand at a time and in their order.
 *
 * It finds the option, checks its value and stores it. The program words the errors, and decides
 * what operands and "--" mean. "-h" stands for "--help". It uses getopt_long, so only one thread
 * may call.
 */
#ifndef WEIR_EXAMPLES_CLI_H
#define WEIR_EXAMPLES_CLI_H

#include "buffer.h"

#include <stdint.h>

#define CLI_MAX_OPTIONS 64

/* What an option takes: a text that `parse` turns into a number from `least` to `most`. */
struct cli_type {
    const char *label; /* in help, such as "SIZE" */
    bool (*parse)(const char *text, int64_t *number);
    int64_t least;
    int64_t most;
    const char *expected; /* in errors. NULL for "a whole number from LEAST to MOST" */
};

#define CLI_NUMBER(least, most) (&(const struct cli_type){"N", cli_parse_count, least, most, NULL})

bool cli_parse_length(const char *text, int64_t *length); /* for a value that stays text */
bool cli_parse_count(const char *text, int64_t *count);
bool cli_parse_size(const char *text, int64_t *bytes); /* a larger one counts as INT64_MAX */

struct cli_option {
    const char *name;            /* "--name" or "-N" */
    const struct cli_type *type; /* NULL for a flag */
    const char *help;
    size_t offset;
    size_t size; /* 0 if the value is not to be stored */
};

/*
 * Where in the target an option's value goes: a bool for a flag, a const char * for text, and
 * otherwise an integer of 32 or 64 bits.
 */
#define CLI_FIELD(target, member)                                                                  \
    .offset = offsetof(target, member), .size = sizeof(((target *)NULL)->member)

enum cli_result {
    CLI_END,
    CLI_OPTION,
    CLI_OPERAND,   /* "-" is one too */
    CLI_SEPARATOR, /* "--", after which all words are operands */
    CLI_UNKNOWN,
    CLI_MISSING_VALUE,
    CLI_UNWANTED_VALUE,
    CLI_BAD_VALUE,
};

struct cli {
    /* Set by the caller, who zeroes the rest. */
    char *const *words; /* those still to read, up to a NULL */
    const struct cli_option *options;
    size_t option_count;
    void *target;
    bool takes_abbreviations;
    bool letters_take_equals; /* -N=VALUE in place of -NVALUE */

    /* What cli_next has read. All but the first two are of a known option. */
    bool is_past_separator;
    const char *word;
    size_t index;
    const char *name;
    const char *value;
    int64_t number;
    char expected[128];
};

enum cli_result cli_next(struct cli *cli);

/* Adds an option's help without a line end. Its name and label take `width` columns. */
void cli_describe(struct buffer *out, const struct cli_option *option, int width);

#endif
