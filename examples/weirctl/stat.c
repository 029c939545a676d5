/* The commands that print the store's state once: its owner's word, or else that of its files. */
#include "output.h"
#include "store.h"
#include "view.h"

struct views {
    view_fn *as_text;
    view_fn *as_json;
};

/* Frees the snapshot. */
static enum status print_snapshot(const struct request *request, struct snapshot *snapshot)
{
    const struct views *views = request->state;
    struct buffer text = {0};
    if (options_has(request->arguments, OPTION_JSON)) {
        views->as_json(&text, snapshot);
        buffer_add_byte(&text, '\n');
    } else {
        views->as_text(&text, snapshot);
    }
    snapshot_free(snapshot);
    return output_print(&text);
}

static enum status print_files(const struct request *request)
{
    struct snapshot snapshot;
    struct weir_error error;
    const int result = snapshot_take(&snapshot, request->proxy, &error);
    if (result < 0) {
        snapshot_free(&snapshot);
        return report_result(result, &error);
    }
    return print_snapshot(request, &snapshot);
}

static enum status print_view(const struct request *request, view_fn *as_text, view_fn *as_json)
{
    struct views views = {as_text, as_json};
    struct request viewing = *request;
    struct snapshot snapshot;
    viewing.state = &views;
    return snapshot_ask_owner(&snapshot, request->directory, true)
               ? print_snapshot(&viewing, &snapshot)
               : store_run(&viewing, STORE_READ, print_files);
}

static int take_metrics(struct proxy *proxy, void *context, struct weir_error *error)
{
    const int result = proxy_list(proxy, WEIR_CALL_BUS_METRICS, NULL, 1, context, error);
    if (result < 0) {
        buffer_free(context);
    }
    return result;
}

static enum status print_metrics_of_files(const struct request *request)
{
    struct buffer text = {0};
    struct weir_error error;
    const int result = take_metrics(request->proxy, &text, &error);
    return result < 0 ? report_result(result, &error) : output_print(&text);
}

enum status command_stat(const struct request *request)
{
    struct buffer text = {0};
    if (!options_has(request->arguments, OPTION_PROMETHEUS)) {
        return print_view(request, view_text_store, view_json_store);
    }
    return proxy_ask_owner(request->directory, true, take_metrics, &text)
               ? output_print(&text)
               : store_run(request, STORE_READ, print_metrics_of_files);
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
