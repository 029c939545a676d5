#include "cli.h"

#include "units.h"

#include <getopt.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

/* getopt_long returns this plus the index for a long option, which no letter can be. */
#define FIRST_LONG (UCHAR_MAX + 1)

bool cli_parse_length(const char *text, int64_t *length)
{
    *length = (int64_t)strlen(text);
    return true;
}

bool cli_parse_count(const char *text, int64_t *count)
{
    uint64_t whole = 0;
    const bool is_valid = units_parse_count(text, &whole) && whole <= INT64_MAX;
    *count = is_valid ? (int64_t)whole : 0;
    return is_valid;
}

bool cli_parse_size(const char *text, int64_t *bytes)
{
    uint64_t whole = 0;
    const bool is_valid = units_parse_size(text, &whole);
    *bytes = whole <= INT64_MAX ? (int64_t)whole : INT64_MAX;
    return is_valid;
}

/* Shows getopt_long the next two words alone, so it neither reorders words nor keeps state. */
static int call_getopt(struct cli *cli)
{
    static char help[] = "--help";
    char *words[] = {help, strcmp(cli->word, "-h") == 0 ? help : cli->words[-1], *cli->words, NULL};
    struct option names[CLI_MAX_OPTIONS + 1] = {{0}};
    char letters[2 * CLI_MAX_OPTIONS + 3] = "+:";
    size_t name_count = 0;
    for (size_t index = 0; index < cli->option_count && index < CLI_MAX_OPTIONS; index++) {
        const char *name = cli->options[index].name;
        const bool has_value = cli->options[index].type != NULL;
        if (name[1] == '-') {
            names[name_count++] =
                (struct option){name + 2, has_value ? required_argument : no_argument, NULL,
                                FIRST_LONG + (int)index};
        } else {
            (void)snprintf(letters + strlen(letters), 3, "%c%s", name[1], has_value ? ":" : "");
        }
    }
    optind = 0;
    optopt = 0;
    const int code = getopt_long(words[2] != NULL ? 3 : 2, words, letters, names, NULL);
    cli->words += optind > 2 ? 1 : 0;
    cli->value = optarg;
    return code;
}

/* Returns whether `code` is of an option, and the word spells it in a way that is allowed. */
static bool identify(struct cli *cli, int code)
{
    for (cli->index = 0; cli->index < cli->option_count; cli->index++) {
        cli->name = cli->options[cli->index].name;
        if (code == FIRST_LONG + (int)cli->index) {
            return cli->takes_abbreviations || strcmp(cli->word, "-h") == 0 ||
                   strcspn(cli->word, "=") == strlen(cli->name);
        }
        if (code == cli->name[1] && code != '-') {
            const bool is_attached = cli->letters_take_equals && cli->word[2] != '\0';
            cli->value = is_attached ? cli->word + 3 : cli->value;
            return !is_attached || cli->word[2] == '=';
        }
    }
    return false;
}

static void store(const struct cli *cli, const struct cli_option *option)
{
    const bool is_set = true;
    const uint32_t narrow = (uint32_t)cli->number;
    const void *source = &cli->number;
    if (option->type == NULL) {
        source = &is_set;
    } else if (option->type->parse == cli_parse_length) {
        source = &cli->value;
    } else if (option->size == sizeof narrow) {
        source = &narrow;
    }
    if (option->size > 0) {
        memcpy((char *)cli->target + option->offset, source, option->size);
    }
}

static void note_expected(struct cli *cli, const struct cli_type *type)
{
    if (type->expected != NULL) {
        (void)snprintf(cli->expected, sizeof cli->expected, "%s", type->expected);
    } else {
        (void)snprintf(cli->expected, sizeof cli->expected,
                       "a whole number from %" PRId64 " to %" PRId64, type->least, type->most);
    }
}

static enum cli_result read_option(struct cli *cli)
{
    const int code = call_getopt(cli);
    const bool is_refused = code == '?' || code == ':';
    if (!identify(cli, is_refused ? optopt : code)) {
        return CLI_UNKNOWN;
    }
    const struct cli_type *type = cli->options[cli->index].type;
    if (type != NULL) {
        note_expected(cli, type);
    }
    if (is_refused) {
        return type != NULL ? CLI_MISSING_VALUE : CLI_UNWANTED_VALUE;
    }
    if (type != NULL && (!type->parse(cli->value, &cli->number) || cli->number < type->least ||
                         cli->number > type->most)) {
        return CLI_BAD_VALUE;
    }
    store(cli, &cli->options[cli->index]);
    return CLI_OPTION;
}

enum cli_result cli_next(struct cli *cli)
{
    if (*cli->words == NULL) {
        return CLI_END;
    }
    cli->word = *cli->words++;
    if (cli->is_past_separator || cli->word[0] != '-' || cli->word[1] == '\0') {
        return CLI_OPERAND;
    }
    cli->is_past_separator = strcmp(cli->word, "--") == 0;
    return cli->is_past_separator ? CLI_SEPARATOR : read_option(cli);
}

void cli_describe(struct buffer *out, const struct cli_option *option, int width)
{
    buffer_format(out, "  %s %-*s %s", option->name, width - (int)strlen(option->name),
                  option->type != NULL ? option->type->label : "", option->help);
}
