/* Looks up one key, and lists those that hold the most. */
#include "commands.h"
#include "output.h"
#include "progress.h"
#include "render.h"
#include "table.h"
#include "text.h"
#include "units.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define FLUSH_BYTES (256 * 1024)
#define DEFAULT_TOP_KEYS 20

struct printer {
    struct weir_bus *bus;
    struct render_style style;
    bool is_json;
    struct buffer text;
    enum status status;
};

static void print_message(void *context, const struct weir_message *message)
{
    struct printer *printer = context;
    if (printer->status != STATUS_DONE) {
        return;
    }
    if (printer->is_json) {
        render_json(&printer->text, message, weir_message_ttl(printer->bus, message),
                    &printer->style);
    } else {
        render_plain(&printer->text, message, &printer->style);
    }
    if (printer->text.size >= FLUSH_BYTES || printer->text.has_failed) {
        size_t written = 0;
        printer->status = output_write(&printer->text, &written);
        buffer_clear(&printer->text);
    }
}

enum status command_get(const struct request *request)
{
    const struct arguments *arguments = request->arguments;
    const char *topic = request->operands[0];
    const char *key = request->operands[1];
    struct printer printer = {
        .bus = request->proxy->bus,
        .style = {.delimiter = &arguments->delimiter, .terminal = isatty(STDOUT_FILENO) != 0},
        .is_json = options_has(arguments, OPTION_JSON),
    };
    struct weir_error error;
    const int count = weir_key_lookup(weir_bus_balancer(printer.bus), topic, key, strlen(key),
                                      (uint32_t)options_number(arguments, OPTION_LAST, 1),
                                      print_message, &printer, &error);
    if (output_print(&printer.text) != STATUS_DONE || printer.status != STATUS_DONE) {
        return STATUS_FAILED;
    }
    return count == 0 ? report(STATUS_FAILED, "%s has no value for the key '%.200s'", topic, key)
                      : report_result(count, &error);
}

static bool is_cut(const struct weir_key_info *key)
{
    return key->key_size > sizeof key->key;
}

static size_t known_size(const struct weir_key_info *key)
{
    return is_cut(key) ? sizeof key->key : key->key_size;
}

static void add_table(struct buffer *out, const struct weir_key_info *keys, size_t count)
{
    struct buffer rows = {0};
    buffer_add_text(&rows, "MESSAGES\tBYTES\tPARTITION\tKEY\n");
    for (const struct weir_key_info *key = keys; key < keys + count; key++) {
        buffer_format(&rows, "%" PRIu64 "\t%s\t%" PRIu32 "\t", key->messages,
                      units_format_size(key->bytes).text, key->partition);
        text_add_printable(&rows, key->key, known_size(key));
        if (is_cut(key)) {
            buffer_format(&rows, "... (%" PRIu32 " bytes)", key->key_size);
        }
        buffer_add_byte(&rows, '\n');
    }
    table_finish(out, &rows, "rrrl");
}

/* A part of a key has a name of its own, so that no script takes it for the key. */
static void add_json(struct buffer *out, const struct weir_key_info *keys, size_t count)
{
    buffer_add_byte(out, '[');
    for (const struct weir_key_info *key = keys; key < keys + count; key++) {
        buffer_add_text(out, key == keys ? "{" : ",{");
        text_add_json_member(out, is_cut(key) ? "key_prefix" : "key", key->key, known_size(key));
        buffer_format(out,
                      ",\"key_size\":%" PRIu32 ",\"partition\":%" PRIu32 ",\"messages\":%" PRIu64
                      ",\"bytes\":%" PRIu64 "}",
                      key->key_size, key->partition, key->messages, key->bytes);
    }
    buffer_add_text(out, "]\n");
}

static enum status print_keys(const struct arguments *arguments, const struct weir_key_info *keys,
                              size_t capacity, size_t total)
{
    struct buffer text = {0};
    const size_t count = total < capacity ? total : capacity;
    (options_has(arguments, OPTION_JSON) ? add_json : add_table)(&text, keys, count);
    const enum status status = output_print(&text);
    if (status == STATUS_DONE && count < total && !options_has(arguments, OPTION_TOP)) {
        (void)report(status, "these are %zu of %zu keys; --top lists more", count, total);
    }
    return status;
}

enum status command_keys(const struct request *request)
{
    const size_t capacity =
        (size_t)options_number(request->arguments, OPTION_TOP, DEFAULT_TOP_KEYS);
    struct weir_key_info *keys = calloc(capacity, sizeof *keys);
    struct weir_error error;
    if (keys == NULL) {
        return report(STATUS_FAILED, "out of memory");
    }
    progress_start("counting keys", NULL, 0);
    const int total = weir_key_list(weir_bus_balancer(request->proxy->bus), request->operands[0],
                                    keys, capacity, sizeof *keys, &error);
    progress_stop();
    const enum status status = total < 0
                                   ? report_result(total, &error)
                                   : print_keys(request->arguments, keys, capacity, (size_t)total);
    free(keys);
    return status;
}
