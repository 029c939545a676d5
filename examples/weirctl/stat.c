/* The commands that print the store's state once. */
#include "commands.h"
#include "output.h"
#include "view.h"

#define METRICS_FIRST_GUESS 65536

static enum status print_view(const struct request *request, view_fn *as_text, view_fn *as_json)
{
    struct snapshot snapshot;
    struct weir_error error;
    struct buffer text = {0};
    const int result = snapshot_take(&snapshot, request->bus, &error);
    if (result >= 0 && options_has(request->arguments, OPTION_JSON)) {
        as_json(&text, &snapshot);
        buffer_add_byte(&text, '\n');
    } else if (result >= 0) {
        as_text(&text, &snapshot);
    }
    snapshot_free(&snapshot);
    return result < 0 ? report_result(result, &error) : output_print(&text);
}

static enum status print_metrics(const struct request *request)
{
    struct buffer text = {0};
    struct weir_error error;
    for (size_t needed = METRICS_FIRST_GUESS; buffer_reserve(&text, needed) != NULL;) {
        const int length = weir_bus_metrics(request->bus, text.bytes, text.capacity, &error);
        if (length < 0) {
            buffer_free(&text);
            return report_result(length, &error);
        }
        if ((size_t)length < text.capacity) {
            text.size = (size_t)length;
            break;
        }
        needed = (size_t)length + 1;
    }
    return output_print(&text);
}

enum status command_stat(const struct request *request)
{
    if (options_has(request->arguments, OPTION_PROMETHEUS)) {
        return print_metrics(request);
    }
    return print_view(request, view_text_store, view_json_store);
}

enum status command_topic_list(const struct request *request)
{
    return print_view(request, view_text_settings, view_json_topics);
}

enum status command_group_list(const struct request *request)
{
    return print_view(request, view_text_cursors, view_json_groups);
}

enum status command_broker_list(const struct request *request)
{
    return print_view(request, view_text_brokers, view_json_brokers);
}
