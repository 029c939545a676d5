/* weirctl, the operator's tool: the table of commands, their help, and the choice among them. */
#include "output.h"
#include "store.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define OPENS_ITSELF 0U

#define STORE_OPTIONS (OPTION_BIT(BUDGET) | OPTION_BIT(RING_DIRECTORY))
#define TOPIC_OPTIONS                                                                              \
    (OPTION_BIT(REPLICAS) | OPTION_BIT(SEGMENT_BYTES) | OPTION_BIT(SEGMENT_MESSAGES) |             \
     OPTION_BIT(MAX_BYTES) | OPTION_BIT(MAX_AGE) | OPTION_BIT(WHEN_FULL) | OPTION_BIT(PRIORITY) |  \
     OPTION_BIT(RESERVE) | OPTION_BIT(COMPRESS) | OPTION_BIT(NO_COMPRESS) |                        \
     OPTION_BIT(KEEP_PER_KEY) | OPTION_BIT(KEY_TABLE_BYTES) | OPTION_BIT(DEDUP))
#define POSITION_OPTIONS (OPTION_BIT(PARTITION) | OPTION_BIT(FROM) | OPTION_BIT(SINCE))
#define LINE_OPTIONS (OPTION_BIT(DELIMITER) | OPTION_BIT(JSON))
#define PRODUCE_OPTIONS                                                                            \
    (LINE_OPTIONS | OPTION_BIT(PARTITION) | OPTION_BIT(KEEP_PARTITION) | OPTION_BIT(RING_BYTES))
#define CONSUME_OPTIONS                                                                            \
    (LINE_OPTIONS | POSITION_OPTIONS | OPTION_BIT(GROUP) | OPTION_BIT(KEY) | OPTION_BIT(COUNT) |   \
     OPTION_BIT(FOLLOW) | OPTION_BIT(FOLD) | OPTION_BIT(UNTIL) | OPTION_BIT(LAST))

struct command {
    const char *name;
    const char *action;   /* the word after DIR, or "" */
    const char *operands; /* those that follow, each after a space */
    command_fn *run;
    uint32_t open_flags;
    uint64_t options;
    const char *summary;
};

static const struct command commands[] = {
    {"init", "", "", command_init, OPENS_ITSELF, STORE_OPTIONS | OPTION_BIT(BROKER),
     "Make a store"},
    {"create", "", " TOPIC", command_create, OPENS_ITSELF,
     TOPIC_OPTIONS | OPTION_BIT(PARTITIONS) | OPTION_BIT(IF_MISSING),
     "Make a topic, and the store if need be"},
    {"produce", "", " TOPIC", command_produce, OPENS_ITSELF, PRODUCE_OPTIONS,
     "Publish each line of standard input"},
    {"consume", "", " TOPIC", command_consume, OPENS_ITSELF, CONSUME_OPTIONS,
     "Print messages; read-only without --group"},
    {"requeue", "", " DEAD_TOPIC", command_requeue, OPENS_ITSELF, 0,
     "Send dead letters back to their topics"},
    {"get", "", " TOPIC KEY", command_get, STORE_READ, OPTION_BIT(LAST) | OPTION_BIT(JSON),
     "Print a key's newest value"},
    {"keys", "", " TOPIC", command_keys, STORE_READ, OPTION_BIT(TOP) | OPTION_BIT(JSON),
     "List the keys that hold the most"},
    {"stat", "", "", command_stat, OPENS_ITSELF, OPTION_BIT(JSON) | OPTION_BIT(PROMETHEUS),
     "Show budget, topics, lag and brokers"},
    {"top", "", "", command_top, OPENS_ITSELF, OPTION_BIT(INTERVAL) | OPTION_BIT(FRAMES),
     "Show the same live, with rates"},
    {"verify", "", "", command_verify, OPENS_ITSELF, OPTION_BIT(HEAL),
     "Check every checksum and replica"},
    {"recover", "", "", command_recover, OPENS_ITSELF, OPTION_BIT(BROKER),
     "Recover after a crash, or from a broker"},
    {"backup", "", " TARGET", command_backup, OPENS_ITSELF, OPTION_BIT(HOLD),
     "Copy the store into a new directory"},
    {"serve", "", "", command_serve, OPENS_ITSELF, 0, "Own the store, and let other commands in"},
    {"set", "", "", command_set, OPENS_ITSELF, STORE_OPTIONS, "Change the store's settings"},
    {"topic", "list", "", command_topic_list, OPENS_ITSELF, OPTION_BIT(JSON),
     "List topics and their settings"},
    {"topic", "set", " TOPIC", command_topic_set, STORE_OWN, TOPIC_OPTIONS,
     "Change the settings that are given"},
    {"topic", "delete", " TOPIC", command_topic_delete, STORE_OWN, 0,
     "Delete a topic and its messages"},
    {"group", "list", "", command_group_list, OPENS_ITSELF, OPTION_BIT(JSON),
     "List commits and lag by partition"},
    {"group", "reset", " GROUP TOPIC", command_group_reset, STORE_OWN,
     POSITION_OPTIONS | OPTION_BIT(FORCE), "Move a group, by default to the start"},
    {"group", "delete", " GROUP", command_group_delete, STORE_OWN, 0,
     "Forget a group, and free what it held"},
    {"broker", "list", "", command_broker_list, OPENS_ITSELF, OPTION_BIT(JSON), "List brokers"},
    {"broker", "add", " PATH", command_broker_add, STORE_OWN, OPTION_BIT(REMOVABLE),
     "Add a broker, or find one that has moved"},
    {"broker", "remove", " ID|PATH", command_broker_remove, STORE_OWN, 0,
     "Empty a broker and forget it"},
    {"broker", "rebalance", "", command_broker_rebalance, STORE_OWN, 0,
     "Restore copies and even out the load"},
    {"broker", "promote", " ID|PATH", command_broker_promote, STORE_OWN, 0,
     "Serve stale copies, losing what they lack"},
};

static const char notes[] =
    "SIZE is 4096, 64K, 16M or 1G, in powers of two. TIME is 500ms, 30s, 5m, 2h or 7d.\n"
    "Exit status: 0 done, 1 failed, 2 wrong usage. See also weirctl(1).\n";

struct synopsis {
    char text[64];
};

static struct synopsis synopsis_of(const struct command *command)
{
    struct synopsis synopsis;
    (void)snprintf(synopsis.text, sizeof synopsis.text, "%s DIR%s%s%s", command->name,
                   command->action[0] != '\0' ? " " : "", command->action, command->operands);
    return synopsis;
}

/* Returns the first command of that name and action. A NULL action matches any. */
static const struct command *find_command(const char *name, const char *action)
{
    for (size_t index = 0; index < COUNT_OF(commands); index++) {
        const struct command *command = &commands[index];
        if (strcmp(command->name, name) == 0 &&
            (action == NULL || strcmp(command->action, action) == 0)) {
            return command;
        }
    }
    return NULL;
}

static enum status print_overview(void)
{
    struct buffer text = {0};
    buffer_add_text(&text, "Usage: weirctl COMMAND DIR ... [OPTION]...\n"
                           "Operates the weir store in the directory DIR.\n\n");
    for (size_t index = 0; index < COUNT_OF(commands); index++) {
        buffer_format(&text, "  %-29s %s\n", synopsis_of(&commands[index]).text,
                      commands[index].summary);
    }
    buffer_format(
        &text,
        "\nget, keys, stat, top, verify, the lists and consume without --group only read.\n"
        "The rest open the store, or go through the socket of the process that has it open.\n"
        "For options: weirctl COMMAND --help\n%s",
        notes);
    return output_print(&text);
}

static enum status print_help(const char *name)
{
    struct buffer text = {0};
    for (size_t index = 0; index < COUNT_OF(commands); index++) {
        const struct command *command = &commands[index];
        if (strcmp(command->name, name) == 0) {
            buffer_format(&text, "Usage: weirctl %s%s\n%s.\n", synopsis_of(command).text,
                          command->options != 0 ? " [OPTION]..." : "", command->summary);
            options_describe(&text, command->options);
            buffer_add_byte(&text, '\n');
        }
    }
    buffer_add_text(&text, notes);
    return output_print(&text);
}

static enum status print_version(void)
{
    struct buffer text = {0};
    buffer_format(&text, "weirctl %s\n", weir_version());
    return output_print(&text);
}

/* Each of `operands` goes with a word of the command's pattern. */
static enum status check_names(const char *pattern, const char *const *operands)
{
    for (const char *word = strchr(pattern, ' '); word != NULL; word = strchr(word + 1, ' ')) {
        const bool is_name = strncmp(word, " TOPIC", 6) == 0 || strncmp(word, " GROUP", 6) == 0 ||
                             strncmp(word, " DEAD_TOPIC", 11) == 0;
        if (is_name && options_check_name(*operands) != STATUS_DONE) {
            return STATUS_USAGE;
        }
        operands++;
    }
    return STATUS_DONE;
}

static enum status run_command(const struct command *command, const struct arguments *arguments)
{
    const size_t leading = command->action[0] != '\0' ? 2 : 1;
    size_t expected = leading;
    for (const char *character = command->operands; *character != '\0'; character++) {
        expected += *character == ' ' ? 1 : 0;
    }
    if (arguments->operand_count > expected) {
        return report(STATUS_USAGE, "unexpected argument '%s'", arguments->operands[expected]);
    }
    if (arguments->operand_count < expected) {
        return report(STATUS_USAGE, "usage: weirctl %s", synopsis_of(command).text);
    }
    if (options_check(arguments, synopsis_of(command).text, command->options) != STATUS_DONE ||
        check_names(command->operands, arguments->operands + leading) != STATUS_DONE) {
        return STATUS_USAGE;
    }
    const struct request request = {.arguments = arguments,
                                    .directory = arguments->operands[0],
                                    .operands = arguments->operands + leading};
    return command->open_flags == OPENS_ITSELF
               ? command->run(&request)
               : store_run(&request, command->open_flags, command->run);
}

/* `command` is the first of its name; the action may choose another. */
static enum status choose_action(const struct command *command, const struct arguments *arguments)
{
    const char *name = command->name;
    if (options_has(arguments, OPTION_HELP)) {
        return print_help(name);
    }
    if (command->action[0] == '\0') {
        return run_command(command, arguments);
    }
    if (arguments->operand_count < 2) {
        return report(STATUS_USAGE, "%s needs a directory and then an action, such as list", name);
    }
    command = find_command(name, arguments->operands[1]);
    if (command == NULL) {
        return report(STATUS_USAGE, "unknown action '%s'; the order is: weirctl %s DIR ACTION",
                      arguments->operands[1], name);
    }
    return run_command(command, arguments);
}

static enum status run_words(char *const *words, bool only_help)
{
    const struct command *command = find_command(words[0], NULL);
    if (command == NULL) {
        return report(STATUS_USAGE, "unknown command '%s'; try 'weirctl --help'", words[0]);
    }
    struct arguments arguments = {.given = only_help ? OPTION_BIT(HELP) : 0};
    enum status status = options_parse(words + 1, &arguments);
    if (status == STATUS_DONE) {
        status = choose_action(command, &arguments);
    }
    if (status == STATUS_USAGE) {
        (void)report(status, "try 'weirctl %s --help'", command->name);
    }
    buffer_free(&arguments.delimiter);
    return status;
}

/*
 * If a standard stream is closed, a file of the store would take its number and be written over.
 * The stand-in is opened the wrong way round, so that using the stream still fails.
 */
static bool guard_standard_streams(void)
{
    for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++) {
        if (fcntl(stream, F_GETFD) < 0 && errno == EBADF &&
            open("/dev/null", stream == STDIN_FILENO ? O_WRONLY : O_RDONLY) != stream) {
            return false;
        }
    }
    return true;
}

static enum status run(char *const *words)
{
    if (words[0] == NULL) {
        return report(STATUS_USAGE, "usage: weirctl COMMAND DIR ...; try 'weirctl --help'");
    }
    if (strcmp(words[0], "--version") == 0) {
        return print_version();
    }
    if (strcmp(words[0], "--help") == 0 || strcmp(words[0], "-h") == 0 ||
        strcmp(words[0], "help") == 0) {
        return words[1] == NULL ? print_overview() : run_words(words + 1, true);
    }
    return run_words(words, false);
}

int main(int count, char **words)
{
    if (count < 1 || !guard_standard_streams()) {
        return STATUS_FAILED;
    }
    /* Both become failed writes, after which the store is closed in good order. */
    (void)signal(SIGPIPE, SIG_IGN);
    (void)signal(SIGXFSZ, SIG_IGN);
    return (int)run(words + 1);
}
