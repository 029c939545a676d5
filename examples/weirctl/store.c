#include "store.h"

#include "progress.h"

#include <sys/stat.h>
#include <unistd.h>

static void warn_of_finding(void *context, const struct weir_finding *finding)
{
    (void)context;
    (void)report(STATUS_DONE, "warning: %s", finding->text);
}

static enum status open_store(struct request *request, uint32_t flags)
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
    struct weir_error error;
    progress_start("opening", NULL, 0);
    const int result = weir_bus_open(request->directory, &options, &request->bus, &error);
    progress_stop();
    return report_result(result, &error);
}

enum status store_run(const struct request *request, uint32_t flags, command_fn *command)
{
    struct request opened = *request;
    if (open_store(&opened, flags) != STATUS_DONE) {
        return STATUS_FAILED;
    }
    opened.balancer = weir_bus_balancer(opened.bus);
    const enum status status = command != NULL ? command(&opened) : STATUS_DONE;

    struct weir_error error;
    progress_start("syncing", NULL, 0);
    const int result = weir_bus_close(opened.bus, &error);
    progress_stop();
    return report_result(result, &error) == STATUS_DONE ? status : STATUS_FAILED;
}

/* The directory is made here, so that a mistyped or unmounted broker cannot become a new store. */
enum status command_recover(const struct request *request)
{
    const bool made = request->arguments->broker_count > 0 && mkdir(request->directory, 0777) == 0;
    const enum status status = store_run(request, STORE_OWN, NULL);
    if (made && status != STATUS_DONE) {
        (void)rmdir(request->directory);
    }
    return status;
}

/* A store keeps the options that it was last opened with. */
enum status command_set(const struct request *request)
{
    if (request->arguments->given == 0) {
        return report(STATUS_USAGE, "set needs --budget or --ring-directory");
    }
    return store_run(request, STORE_OWN, NULL);
}
