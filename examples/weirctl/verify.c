/* Checks the store. Findings are the command's result, and so go to standard output. */
#include "output.h"
#include "progress.h"
#include "snapshot.h"
#include "store.h"
#include "text.h"

#include <inttypes.h>
#include <string.h>

static void print_finding(void *context, const struct weir_finding *finding)
{
    struct buffer line = {0};
    (void)context;
    text_add_printable(&line, finding->text, strlen(finding->text));
    buffer_add_byte(&line, '\n');
    progress_hide();
    progress_show();
    (void)output_print(&line);
}

static enum status print_totals(const struct request *request)
{
    struct snapshot snapshot;
    struct weir_error error;
    const int result = snapshot_take(&snapshot, request->proxy, &error);
    const size_t topics = snapshot.topic_count;
    uint64_t messages = 0;
    for (size_t index = 0; index < topics; index++) {
        messages += snapshot.topics[index].retained;
    }
    snapshot_free(&snapshot);
    if (result < 0) {
        return report_result(result, &error);
    }
    struct buffer text = {0};
    buffer_format(&text, "ok: %" PRIu64 " message%s in %zu topic%s\n", messages,
                  report_plural(messages), topics, report_plural(topics));
    return output_print(&text);
}

/* Reads the files here, which spares an owner the work unless there is something to heal. */
static int find_damage(const struct request *request, struct weir_error *error)
{
    const struct weir_bus_options options = {.size = sizeof options, .flags = STORE_READ};
    struct weir_bus *bus = NULL;
    if (!proxy_is_remote(request->proxy)) {
        return weir_bus_verify(request->proxy->bus, print_finding, NULL, error);
    }
    int result = weir_bus_open(request->directory, &options, &bus, error);
    result = result < 0 ? result : weir_bus_verify(bus, print_finding, NULL, error);
    (void)weir_bus_close(bus, NULL);
    return result == WEIR_E_DAMAGED ? proxy_verify(request->proxy, error) : result;
}

static enum status verify(const struct request *request)
{
    struct weir_error error;
    progress_start("verifying", NULL, 0);
    int result = find_damage(request, &error);
    /* The first pass has healed what it could. The status must say whether anything is left. */
    if (result == WEIR_E_DAMAGED && options_has(request->arguments, OPTION_HEAL)) {
        result = proxy_verify(request->proxy, &error);
    }
    progress_stop();
    return result < 0 ? report_result(result, &error) : print_totals(request);
}

enum status command_verify(const struct request *request)
{
    const bool heals = options_has(request->arguments, OPTION_HEAL);
    return store_run(request, heals ? STORE_OWN : STORE_READ, verify);
}
