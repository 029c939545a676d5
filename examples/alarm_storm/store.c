#include "store.h"

#include <errno.h>
#include <string.h>

#include "tree.h"

const char *const store_topics[SEVERITY_COUNT] = {"alarms", "critical"};

static bool make_temporary(struct store *store, struct failure *failure)
{
    if (!tree_make_temporary("alarm_storm", store->temporary_path, sizeof store->temporary_path)) {
        store->temporary_path[0] = '\0';
        return failure_set(failure, "cannot make a store in %s: %s; set TMPDIR or use --store",
                           tree_temporary_parent(), strerror(errno));
    }
    return true;
}

static int create_topics(struct weir_bus *bus, const struct options *options,
                         struct weir_error *error)
{
    const struct weir_topic_options routine = {
        .size = sizeof routine,
        .partitions = 4,
        .when_full = options->when_full,
        .compression = options->compresses ? WEIR_COMPRESSION_DEFLATE : WEIR_COMPRESSION_NONE,
    };
    const struct weir_topic_options critical = {
        .size = sizeof critical,
        .when_full = WEIR_FULL_REJECT,
        .priority = 1,
        .reserve_bytes = options->budget_bytes / 8,
    };
    struct weir_balancer *balancer = weir_bus_balancer(bus);
    const int result = weir_topic_create(balancer, store_topics[SEVERITY_ROUTINE], &routine, error);
    return result < 0
               ? result
               : weir_topic_create(balancer, store_topics[SEVERITY_CRITICAL], &critical, error);
}

bool store_open(struct store *store, const struct options *options, struct failure *failure)
{
    *store = (struct store){0};
    if (options->store_path == NULL && !make_temporary(store, failure)) {
        return false;
    }
    /* Messages from an earlier run would fail every check, and a real store is not ours to fill. */
    const struct weir_bus_options bus = {
        .size = sizeof bus, .flags = WEIR_OPEN_NEW, .budget_bytes = options->budget_bytes};
    const char *path = options->store_path != NULL ? options->store_path : store->temporary_path;
    struct weir_error error;
    if (weir_bus_open(path, &bus, &store->bus, &error) < 0 ||
        create_topics(store->bus, options, &error) < 0) {
        return failure_set(failure, "cannot make a new store: %s", error.text);
    }
    return true;
}

uint64_t store_saved_bytes(struct weir_bus *bus)
{
    struct weir_topic_info topics[SEVERITY_COUNT];
    const int count =
        weir_topic_list(weir_bus_balancer(bus), topics, SEVERITY_COUNT, sizeof topics[0], NULL);
    uint64_t bytes = 0;
    for (int index = 0; index < count && index < SEVERITY_COUNT; index++) {
        bytes += topics[index].saved_bytes;
    }
    return bytes;
}

bool store_close(struct store *store, struct failure *failure)
{
    struct weir_error error;
    const bool is_closed = weir_bus_close(store->bus, &error) == WEIR_OK ||
                           failure_set(failure, "cannot close the store: %s", error.text);
    store->bus = NULL;
    if (store->temporary_path[0] != '\0' && !tree_remove(store->temporary_path)) {
        return failure_set(failure, "cannot remove %s: %s", store->temporary_path, strerror(errno));
    }
    return is_closed;
}
