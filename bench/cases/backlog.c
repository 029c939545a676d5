/* Writing and reading a backlog on one thread. */
#include "cases/backlog.h"

#include "cases/rounds.h"
#include "harness/trial.h"
#include "systems/bus.h"

#include <stdlib.h>

struct weir_bus *backlog_open(const struct backlog *backlog)
{
    const struct weir_bus_options options = {.budget_bytes = 4 * GIB,
                                             .mapped_bytes = backlog->mapped_bytes};
    return bus_open(backlog->directory.text, options, 0);
}

void backlog_append(struct weir_bus *bus, const struct backlog *backlog)
{
    struct weir_producer *producer =
        bus_producer(bus, BUS_TOPIC, (struct weir_producer_options){0});
    for (struct stamp stamp = {.sequence = backlog->first}; stamp.sequence < backlog->end;
         stamp.sequence++) {
        bus_publish(producer, NULL, USUAL_BYTES, &stamp, WEIR_FOREVER);
    }
    bus_flush(bus, WEIR_LEVEL_STORED);
}

static void make(const void *input, void *result)
{
    struct weir_bus *bus = backlog_open(input);
    bus_topic(bus, BUS_TOPIC, (struct weir_topic_options){0});
    backlog_append(bus, input);
    bus_close(bus);
    *(bool *)result = true;
}

void backlog_make(const struct backlog *backlog)
{
    bool is_made;
    directory_make(backlog->directory.text);
    trial_run("making a backlog", make, backlog, &is_made, sizeof is_made);
}

int64_t backlog_read(struct weir_bus *bus, const struct backlog *backlog)
{
    const struct workload workload = usual_workload();
    struct checker checker = checker_for(&workload, NULL);
    struct weir_consumer *consumer =
        bus_consumer(bus, BUS_TOPIC, (struct weir_consumer_options){0});
    const int64_t start_ns = monotonic_ns();
    while (checker.received < backlog->end) {
        bus_read(consumer, &checker);
    }
    const int64_t span_ns = monotonic_ns() - start_ns;
    struct weir_error error;
    checked(weir_consumer_close(consumer, &error), &error);
    free(checker.next);
    return span_ns;
}
