#include "command_sink.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "child.h"
#include "isolation.h"
#include "tap.h"

#define TOPIC_MARK "{topic}"

struct command_sink {
    struct command_sink_options options;
    size_t argument_count;
    struct buffer input;
    struct isolation isolation;
    int stop_fd;
};

static int check_options(const struct command_sink_options *options, struct weir_error *error)
{
    const char *key_delimiter = options->key_delimiter;
    const char *confirm = options->confirm;

    if (options->arguments == NULL || options->arguments[0] == NULL) {
        return sink_fail(error, WEIR_E_INVALID, "the command sink needs a program to run");
    }
    if (options->delimiter[0] == '\0' || (key_delimiter != NULL && key_delimiter[0] == '\0')) {
        return sink_fail(error, WEIR_E_INVALID, "a delimiter cannot be empty");
    }
    if (key_delimiter != NULL && strstr(key_delimiter, options->delimiter) != NULL) {
        return sink_fail(error, WEIR_E_INVALID, "the key delimiter cannot contain the delimiter");
    }
    if (confirm != NULL && (confirm[0] == '\0' || strlen(confirm) > TAP_MAX_TEXT_BYTES ||
                            strchr(confirm, '\n') != NULL)) {
        return sink_fail(error, WEIR_E_INVALID,
                         "the text that confirms must be 1 to %d bytes of one line",
                         TAP_MAX_TEXT_BYTES);
    }
    if (options->timeout_ns < 0) {
        return sink_fail(error, WEIR_E_INVALID, "the timeout cannot be negative");
    }
    return WEIR_OK;
}

/* The distance from `start` to the first `delimiter` after it, or SIZE_MAX. */
static size_t find_delimiter(const struct buffer *input, size_t start, const char *delimiter)
{
    const char *record = input->bytes + start;
    const char *found = memmem(record, input->size - start, delimiter, strlen(delimiter));

    return found != NULL ? (size_t)(found - record) : SIZE_MAX;
}

/*
 * Splits the last record as its reader will, which also catches a long delimiter that is made of
 * the end of one field and the start of the next. Returns why it is unfit, or NULL.
 */
static const char *check_record(const struct command_sink *sink, size_t start,
                                const struct weir_message *message)
{
    const struct command_sink_options *options = &sink->options;
    const size_t size = sink->input.size - start - strlen(options->delimiter);

    if (find_delimiter(&sink->input, start, options->delimiter) != size) {
        return "the message contains the delimiter";
    }
    if (options->key_delimiter == NULL && weir_message_is_tombstone(message) == 1) {
        return "the message deletes its key, and keys are written only with a key delimiter";
    }
    if (size == 0) {
        return "the message is empty, and programs such as kcat skip empty records";
    }
    if (options->key_delimiter == NULL) {
        return NULL;
    }
    const size_t split = find_delimiter(&sink->input, start, options->key_delimiter);

    if (message->key != NULL) {
        return split != message->key_size ? "the key contains the key delimiter" : NULL;
    }
    return split <= size && strlen(options->key_delimiter) <= size - split
               ? "the message has no key, and its value contains the key delimiter"
               : NULL;
}

static void add_record(struct command_sink *sink, const struct weir_message *message)
{
    struct buffer *input = &sink->input;

    if (sink->options.key_delimiter != NULL && message->key != NULL) {
        buffer_add(input, message->key, message->key_size);
        buffer_add_text(input, sink->options.key_delimiter);
    }
    if (sink->options.with_id) {
        char id[WEIR_ID_SIZE];

        weir_message_id(message, id);
        buffer_add_text(input, id);
        buffer_add_text(input, " ");
    }
    buffer_add(input, message->value, message->value_size);
    buffer_add_text(input, sink->options.delimiter);
}

/* If memory ran out, the message is accepted here and checked again before its run. */
static int check_message(void *context, const struct weir_message *message,
                         struct weir_error *error)
{
    struct command_sink *sink = context;

    if (sink_check_size(message, sink->options.max_message_bytes, error) < 0) {
        return WEIR_E_LIMIT;
    }
    buffer_clear(&sink->input);
    add_record(sink, message);
    const char *refusal = sink->input.has_failed ? NULL : check_record(sink, 0, message);

    return refusal != NULL ? sink_fail(error, WEIR_E_INVALID, "%s", refusal) : WEIR_OK;
}

static bool write_input(struct command_sink *sink, const struct weir_message *const *messages,
                        size_t count)
{
    buffer_clear(&sink->input);
    for (size_t index = 0; index < count; index++) {
        const size_t start = sink->input.size;

        add_record(sink, messages[index]);
        if (sink->input.has_failed || check_record(sink, start, messages[index]) != NULL) {
            return false;
        }
    }
    return true;
}

static void add_argument(struct buffer *text, const char *argument, const char *topic)
{
    for (const char *mark = strstr(argument, TOPIC_MARK); mark != NULL;
         mark = strstr(argument, TOPIC_MARK)) {
        buffer_add(text, argument, (size_t)(mark - argument));
        buffer_add_text(text, topic);
        argument = mark + strlen(TOPIC_MARK);
    }
    buffer_add(text, argument, strlen(argument) + 1);
}

static int run_program(const struct command_sink *sink, const char *topic, size_t count,
                       struct weir_error *error)
{
    const struct command_sink_options *options = &sink->options;
    char **arguments = calloc(sink->argument_count + 1, sizeof *arguments);
    struct buffer text = {0};
    int result = WEIR_OK;

    for (size_t index = 0; index < sink->argument_count; index++) {
        add_argument(&text, options->arguments[index], topic);
    }
    if (arguments == NULL || text.has_failed) {
        result = sink_fail_memory(error);
    } else {
        for (size_t index = 0, position = 0; index < sink->argument_count; index++) {
            arguments[index] = text.bytes + position;
            position += strlen(arguments[index]) + 1;
        }
        result =
            options->confirm != NULL
                ? child_run_confirmed(arguments, &sink->input, options->confirm, count,
                                      options->timeout_ns, sink->stop_fd, error)
                : child_run(arguments, &sink->input, options->timeout_ns, sink->stop_fd, error);
    }
    free(arguments);
    buffer_free(&text);
    return result;
}

static bool is_stopping(const struct command_sink *sink)
{
    return (sink->options.is_host_stopping != NULL && sink->options.is_host_stopping()) ||
           poll(&(struct pollfd){.fd = sink->stop_fd, .events = POLLIN}, 1, 0) > 0;
}

static enum isolation_result halt(struct weir_error *error, const char *reason)
{
    sink_error_set(error, WEIR_E_AGAIN, 0, "%s", reason);
    return ISOLATION_HALTED;
}

static enum isolation_result run_messages(void *context, const struct weir_message *const *messages,
                                          size_t count, struct weir_error *error)
{
    struct command_sink *sink = context;

    if (is_stopping(sink)) {
        return halt(error, "the sink is stopping");
    }
    if (!write_input(sink, messages, count)) {
        return halt(error, "out of memory");
    }
    const int result = run_program(sink, messages[0]->topic, count, error);

    if (result == WEIR_OK) {
        return sink->options.confirm == NULL && is_stopping(sink)
                   ? halt(error, "a stop interrupted the batch")
                   : ISOLATION_PASSED;
    }
    return result == WEIR_E_NO_MEMORY || error->system_code != 0 || is_stopping(sink)
               ? ISOLATION_HALTED
               : ISOLATION_FAILED;
}

int command_sink_open(const struct command_sink_options *options, struct command_sink **sink,
                      struct weir_error *error)
{
    struct command_sink made = {.options = *options};

    made.options.delimiter = options->delimiter != NULL ? options->delimiter : "\n";
    made.options.timeout_ns = options->timeout_ns != 0 ? options->timeout_ns : 60 * WEIR_SECOND;
    *sink = NULL;
    if (check_options(&made.options, error) < 0) {
        return WEIR_E_INVALID;
    }
    while (options->arguments[made.argument_count] != NULL) {
        made.argument_count++;
    }
    made.stop_fd = eventfd(0, EFD_CLOEXEC);
    if (made.stop_fd < 0) {
        return sink_fail_system(error, errno, "cannot make the command sink's descriptor");
    }
    *sink = malloc(sizeof made);
    if (*sink == NULL) {
        close(made.stop_fd);
        return sink_fail_memory(error);
    }
    made.isolation = (struct isolation){.check = check_message,
                                        .run = run_messages,
                                        .context = *sink,
                                        .has_dead_letters = options->has_dead_letters};
    **sink = made;
    return WEIR_OK;
}

void command_sink_take(void *context, struct weir_relay *relay, uint64_t first_ticket,
                       const struct weir_message *messages, size_t count, size_t stride)
{
    struct command_sink *sink = context;

    isolation_deliver(&sink->isolation, relay, first_ticket, messages, count, stride);
}

void command_sink_stop(struct command_sink *sink)
{
    eventfd_write(sink->stop_fd, 1);
}

void command_sink_close(struct command_sink *sink)
{
    if (sink != NULL) {
        close(sink->stop_fd);
        isolation_free(&sink->isolation);
        buffer_free(&sink->input);
        free(sink);
    }
}
