/*
 * Makes stores in such a way that a request that is refused leaves nothing behind.
 *
 * A store cannot be unmade safely, since another process may own it by then. So a request for a new
 * one is first tried on a scratch store. Of the user's paths, only empty directories are removed.
 */
#include "making.h"

#include "store.h"
#include "tree.h"

#include <errno.h>
#include <unistd.h>

static int open_and_close(const char *directory, uint32_t flags)
{
    const struct weir_bus_options options = {.size = sizeof options, .flags = flags};
    struct weir_bus *bus = NULL;
    const int result = weir_bus_open(directory, &options, &bus, NULL);
    return result < 0 ? result : weir_bus_close(bus, NULL);
}

/* Where no scratch store can be made, the request goes ahead untried. */
static enum status try_on_scratch(const struct request *request, command_fn *command)
{
    char path[WEIR_PATH_SIZE];
    if (!tree_make_temporary("weirctl", path, sizeof path)) {
        return STATUS_DONE;
    }
    struct request trial = *request;
    trial.directory = path;
    /* An intact store ignores the request's brokers, so the trial does not touch them. */
    const bool is_made = open_and_close(path, WEIR_OPEN_NEW) == WEIR_OK;
    const enum status status = is_made ? store_run(&trial, STORE_OWN, command) : STATUS_DONE;
    (void)tree_remove(path);
    return status;
}

static bool is_absent(const char *path)
{
    return access(path, F_OK) != 0 && errno == ENOENT;
}

static enum status run_or_tidy(const struct request *request, uint32_t flags, command_fn *command)
{
    const struct arguments *arguments = request->arguments;
    const char *absent[1 + WEIR_MAX_BROKERS];
    size_t count = 0;
    for (size_t index = 0; index <= arguments->broker_count; index++) {
        absent[count] = index == 0 ? request->directory : arguments->brokers[index - 1];
        count += is_absent(absent[count]) ? 1 : 0;
    }
    const enum status status = store_run(request, flags, command);
    while (status != STATUS_DONE && count > 0) {
        (void)rmdir(absent[--count]);
    }
    return status;
}

enum status making_run(const struct request *request, uint32_t flags, command_fn *command)
{
    if (open_and_close(request->directory, STORE_READ) == WEIR_E_NOT_FOUND &&
        try_on_scratch(request, command) != STATUS_DONE) {
        return STATUS_FAILED;
    }
    return run_or_tidy(request, flags, command);
}

enum status command_init(const struct request *request)
{
    return making_run(request, WEIR_OPEN_NEW, NULL);
}
