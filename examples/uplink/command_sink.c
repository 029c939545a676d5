#include "command_sink.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "child.h"

#define TOPIC_MARK "{topic}"

struct command_sink {
    struct command_sink_options options;
    size_t argument_count;
    struct buffer input;
    int stop_fd;
};

static int check_options(const struct command_sink_options *options, struct weir_error *error)
{
    const char *key_delimiter = options->key_delimiter;

    if (options->arguments == NULL || options->arguments[0] == NULL) {
        return sink_fail(error, WEIR_E_INVALID, "the command sink needs a program to run");
    }
    if (options->delimiter[0] == '\0' || (key_delimiter != NULL && key_delimiter[0] == '\0')) {
        return sink_fail(error, WEIR_E_INVALID, "a delimiter cannot be empty");
    }
    if (key_delimiter != NULL && strstr(key_delimiter, options->delimiter) != NULL) {
        return sink_fail(error, WEIR_E_INVALID, "the key delimiter cannot contain the delimiter");
    }
    if (options->timeout_ns < 0) {
        return sink_fail(error, WEIR_E_INVALID, "the timeout cannot be negative");
    }
    return WEIR_OK;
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
    **sink = made;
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

/* Returns NULL, or why the message was left out. */
static const char *add_record(struct command_sink *sink, const struct weir_message *message)
{
    struct buffer *input = &sink->input;
    const size_t start = input->size;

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
    const char *refusal = input->has_failed ? NULL : check_record(sink, start, message);

    if (refusal != NULL) {
        input->size = start;
    }
    return refusal;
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

static int run_program(const struct command_sink *sink, const char *topic, struct weir_error *error)
{
    char **arguments = calloc(sink->argument_count + 1, sizeof *arguments);
    struct buffer text = {0};
    int result = WEIR_OK;

    for (size_t index = 0; index < sink->argument_count; index++) {
        add_argument(&text, sink->options.arguments[index], topic);
    }
    if (arguments == NULL || text.has_failed || sink->input.has_failed) {
        result = sink_fail_memory(error);
    } else if (sink->input.size > 0) {
        for (size_t index = 0, position = 0; index < sink->argument_count; index++) {
            arguments[index] = text.bytes + position;
            position += strlen(arguments[index]) + 1;
        }
        result = child_run(arguments, &sink->input, sink->options.timeout_ns, sink->stop_fd, error);
    }
    free(arguments);
    buffer_free(&text);
    return result;
}

void command_sink_take(void *context, struct weir_relay *relay, uint64_t first_ticket,
                       const struct weir_message *messages, size_t count, size_t stride)
{
    struct command_sink *sink = context;
    const char **refusals = calloc(count, sizeof *refusals);
    struct weir_error error = {0};

    if (refusals == NULL) {
        weir_relay_acknowledge(relay, first_ticket, count, WEIR_SINK_RETRY, "out of memory", NULL);
        return;
    }
    buffer_clear(&sink->input);
    for (size_t index = 0; index < count; index++) {
        refusals[index] = add_record(sink, sink_message(messages, stride, index));
    }
    const uint32_t outcome =
        run_program(sink, messages->topic, &error) == WEIR_OK ? WEIR_SINK_DONE : WEIR_SINK_RETRY;

    for (size_t index = 0; index < count; index++) {
        const char *refusal = refusals[index];

        weir_relay_acknowledge(relay, first_ticket + index, 1,
                               refusal != NULL ? WEIR_SINK_REFUSED : outcome,
                               refusal != NULL ? refusal : error.text, NULL);
    }
    free(refusals);
}

void command_sink_stop(struct command_sink *sink)
{
    eventfd_write(sink->stop_fd, 1);
}

void command_sink_close(struct command_sink *sink)
{
    if (sink != NULL) {
        close(sink->stop_fd);
        buffer_free(&sink->input);
        free(sink);
    }
}
