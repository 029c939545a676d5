/*
 * The calls by which a host begins, runs and ends a bus. They join the bus and its control socket,
 * which stands on the bus's other calls: on a thread of its own, or in the steps of a threadless
 * bus.
 */
#include "base/finding.h"
#include "base/sized.h"
#include "bus/bus.h"
#include "control/server.h"

struct weir_control {
    struct weir_server *server;
    pthread_t thread;
    int stop_fd; /* wakes the thread, or is negative without one */
    _Atomic bool is_stopping;
    _Atomic bool is_stepped; /* any thread may step a threadless bus */
};

static void *serve(void *argument)
{
    struct weir_control *control = argument;
    while (!atomic_load(&control->is_stopping)) {
        (void)weir_server_step(control->server, true);
    }
    return NULL;
}

static void free_control(struct weir_control *control)
{
    if (control->server != NULL) {
        weir_server_close(control->server);
    }
    if (control->stop_fd >= 0) {
        weir_sys_close(control->stop_fd);
    }
    weir_sys_free(control);
}

static int start_server(struct weir_bus *bus, struct weir_control *control,
                        struct weir_error *error)
{
    const struct weir_storage *storage = &bus->balancer.storage;
    const struct weir_server_place place = {bus, storage->path, storage->directory,
                                            storage->access.user};
    if (bus->balancer.work.is_threadless) {
        const int fd = weir_workers_fd(bus, error);
        return fd < 0 ? fd : weir_server_open(&place, fd, &control->server, error);
    }
    control->stop_fd = weir_sys_eventfd();
    if (control->stop_fd < 0) {
        return weir_fail_system(error, control->stop_fd, "cannot make a descriptor");
    }
    const int code = weir_server_open(&place, control->stop_fd, &control->server, error);
    const int result = code < 0 ? 0 : weir_sys_start_thread(&control->thread, serve, control);
    return result < 0 ? weir_fail_system(error, result, "cannot start a thread") : code;
}

/* A full disk must not keep a service from starting, and so from making room. */
static int start_control(struct weir_bus *bus, const struct weir_bus_options *options,
                         struct weir_error *error)
{
    struct weir_error cause;
    struct weir_control *control = weir_sys_allocate(sizeof *control);
    if (control == NULL) {
        return weir_fail_memory(error);
    }
    control->stop_fd = -1;
    const int code = start_server(bus, control, &cause);
    if (code == WEIR_OK) {
        weir_bus_set_control(bus, control);
        return WEIR_OK;
    }
    free_control(control);
    if (code != WEIR_E_NO_SPACE) {
        return weir_fail_with(error, &cause);
    }
    weir_report(
        &(struct weir_reporter){.on_finding = options->on_finding, .context = options->context},
        WEIR_FINDING(WEIR_FOUND_METADATA), "%s", cause.text);
    return WEIR_OK;
}

int weir_bus_open(const char *directory, const struct weir_bus_options *options,
                  struct weir_bus **bus, struct weir_error *error)
{
    struct weir_bus_options ours;
    struct weir_bus *made = NULL;
    if (bus == NULL) {
        return weir_fail(error, WEIR_E_INVALID, "the place for the bus is NULL");
    }
    *bus = NULL;
    int code = weir_sized_read(&ours, sizeof ours, options, "weir_bus_options", error);
    if (code < 0 || (code = weir_bus_begin(directory, &ours, &made, error)) < 0) {
        return code;
    }
    if ((ours.flags & WEIR_OPEN_READ_ONLY) == 0) {
        weir_server_remove_socket(made->balancer.storage.directory);
    }
    if ((ours.flags & WEIR_OPEN_CONTROL) != 0 && (code = start_control(made, &ours, error)) < 0) {
        (void)weir_bus_end(made, NULL);
        return code;
    }
    *bus = made;
    return WEIR_OK;
}

int weir_bus_close(struct weir_bus *bus, struct weir_error *error)
{
    const int code = bus == NULL ? WEIR_OK : weir_balancer_check(&bus->balancer, false, error);
    if (bus == NULL || code < 0) {
        return code;
    }
    struct weir_control *control = bus->control;
    if (control != NULL && control->stop_fd >= 0) {
        atomic_store(&control->is_stopping, true);
        weir_sys_eventfd_add(control->stop_fd);
        weir_sys_join_thread(control->thread);
    }
    if (control != NULL) {
        free_control(control);
    }
    return weir_bus_end(bus, error);
}

static int check_threadless(struct weir_bus *bus, struct weir_error *error)
{
    if (bus == NULL) {
        return weir_fail(error, WEIR_E_INVALID, "the bus or its balancer is NULL");
    }
    const int code = weir_balancer_check(&bus->balancer, true, error);
    return code == WEIR_OK && !bus->balancer.work.is_threadless
               ? weir_fail(error, WEIR_E_INVALID,
                           "the bus was not opened with WEIR_OPEN_THREADLESS")
               : code;
}

static int64_t step_control(struct weir_control *control)
{
    if (control == NULL || atomic_exchange(&control->is_stepped, true)) {
        return WEIR_NEVER;
    }
    const int64_t due_ns = weir_server_step(control->server, false);
    atomic_store(&control->is_stepped, false);
    return due_ns;
}

int weir_bus_step(struct weir_bus *bus, int64_t *wait_ns, struct weir_error *error)
{
    const int code = check_threadless(bus, error);
    if (code < 0) {
        return code;
    }
    const int64_t control_ns = step_control(bus->control);
    const int64_t due_ns = weir_clock_earlier(control_ns, weir_workers_step(bus));
    if (wait_ns != NULL) {
        *wait_ns = weir_workers_have_more(bus) ? 0 : weir_clock_remaining(due_ns);
    }
    return WEIR_OK;
}

int weir_bus_fd(struct weir_bus *bus, struct weir_error *error)
{
    const int code = check_threadless(bus, error);
    if (code < 0) {
        return code;
    }
    return bus->control != NULL ? weir_server_fd(bus->control->server)
                                : weir_workers_fd(bus, error);
}
