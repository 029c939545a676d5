#include "store.h"

#include "holder.h"
#include "output.h"
#include "progress.h"
#include "stop.h"
#include "units.h"

#include <sys/stat.h>
#include <unistd.h>

static void warn_of_finding(void *context, const struct weir_finding *finding)
{
    (void)context;
    (void)report(STATUS_DONE, "warning: %s", finding->text);
}

static int open_store(const struct request *request, uint32_t flags, struct weir_error *error)
{
    const struct arguments *arguments = request->arguments;
    const struct weir_bus_options options = {
        .size = sizeof options,
        .flags = flags,
        .budget_bytes = (uint64_t)arguments->number[OPTION_BUDGET],
        .brokers = arguments->broker_count > 0 ? arguments->brokers : NULL,
        .broker_count = arguments->broker_count,
        .ring_directory = arguments->text[OPTION_RING_DIRECTORY],
        .on_finding = warn_of_finding,
    };
    progress_start("opening", NULL, 0);
    const int result = weir_bus_open(request->directory, &options, &request->proxy->bus, error);
    progress_stop();
    return result;
}

/* Without a socket, the error stays the one that opening gave, and is explained. */
static enum status reach_owner(const struct request *request, bool may_connect,
                               const struct weir_error *busy)
{
    struct weir_error error;
    const int result = may_connect
                           ? proxy_connect(&request->proxy->link, request->directory, &error)
                           : WEIR_E_NOT_FOUND;
    if (result >= 0) {
        return STATUS_DONE;
    }
    const struct holder holder = holder_of(request->directory);
    (void)report(STATUS_FAILED, "%s%s", busy->text, holder.text);
    if (may_connect) {
        (void)report(STATUS_FAILED, "%s",
                     result != WEIR_E_NOT_FOUND
                         ? error.text
                         : "to let this command in, the owner must open it with WEIR_OPEN_CONTROL, "
                           "as 'weirctl serve' does");
    }
    return STATUS_FAILED;
}

enum status store_run(const struct request *request, uint32_t flags, command_fn *command)
{
    struct proxy proxy = {0};
    struct request opened = *request;
    struct weir_error error;
    opened.proxy = &proxy;
    int result = open_store(&opened, flags, &error);
    enum status status =
        result == WEIR_E_BUSY
            ? reach_owner(&opened, (flags & (WEIR_OPEN_NEW | WEIR_OPEN_CONTROL)) == 0, &error)
            : report_result(result, &error);
    if (status == STATUS_DONE && command != NULL) {
        status = command(&opened);
    }
    link_close(&proxy.link);
    progress_start("syncing", NULL, 0);
    result = weir_bus_close(proxy.bus, &error);
    progress_stop();
    return report_result(result, &error) == STATUS_DONE ? status : STATUS_FAILED;
}

static enum status explain_recovery(const struct request *request)
{
    return proxy_is_remote(request->proxy)
               ? report(STATUS_DONE, "%s is open, so its owner has recovered it",
                        request->directory)
               : STATUS_DONE;
}

/* The directory is made here, so that a mistyped or unmounted broker cannot become a new store. */
enum status command_recover(const struct request *request)
{
    const bool made = request->arguments->broker_count > 0 && mkdir(request->directory, 0777) == 0;
    const enum status status = store_run(request, STORE_OWN, explain_recovery);
    if (made && status != STATUS_DONE) {
        (void)rmdir(request->directory);
    }
    return status;
}

/* A store keeps the options that it was last opened with, so on our own bus that has done it. */
static enum status set_live(const struct request *request)
{
    struct weir_error error;
    if (!proxy_is_remote(request->proxy)) {
        return STATUS_DONE;
    }
    if (options_has(request->arguments, OPTION_RING_DIRECTORY)) {
        return report(STATUS_FAILED,
                      "rings cannot move while the store is open; its owner can pass "
                      "ring_directory when it next opens it");
    }
    const uint64_t budget_bytes = (uint64_t)request->arguments->number[OPTION_BUDGET];
    return report_result(proxy_set_budget(request->proxy, budget_bytes, &error), &error);
}

/* Before the change, since a store comes down to its budget at once. 0 if it cannot be read. */
static uint64_t measure_store(const char *directory)
{
    const struct weir_bus_options options = {.size = sizeof options, .flags = STORE_READ};
    struct weir_bus_stats stats = {.size = sizeof stats};
    struct weir_bus *bus = NULL;
    if (weir_bus_open(directory, &options, &bus, NULL) >= 0) {
        (void)weir_bus_get_stats(bus, &stats, NULL);
    }
    (void)weir_bus_close(bus, NULL);
    return stats.used_bytes;
}

enum status command_set(const struct request *request)
{
    if (request->arguments->given == 0) {
        return report(STATUS_USAGE, "set needs --budget or --ring-directory");
    }
    const uint64_t budget_bytes =
        (uint64_t)options_number(request->arguments, OPTION_BUDGET, INT64_MAX);
    const uint64_t used_bytes = measure_store(request->directory);
    const enum status status = store_run(request, STORE_OWN, set_live);
    if (status == STATUS_DONE && used_bytes > budget_bytes) {
        (void)report(status,
                     "the store held %s: topics that may drop messages now do, read or not, and "
                     "those that reject refuse new ones until their groups have committed enough",
                     units_format_size(used_bytes).text);
    }
    return status;
}

static enum status serve(const struct request *request)
{
    struct buffer text = {0};
    (void)request;
    buffer_add_text(&text, "ready\n");
    const enum status status = output_print(&text);
    if (status == STATUS_DONE) {
        stop_await();
    }
    return status;
}

enum status command_serve(const struct request *request)
{
    stop_listen();
    return store_run(request, STORE_OWN | WEIR_OPEN_CONTROL, serve);
}
