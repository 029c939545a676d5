/* Numbered messages whose key is a device's number, and what a topic holds of them. */
#ifndef TESTS_REWRITE_DEVICES_H
#define TESTS_REWRITE_DEVICES_H

#include "fixture.h"
#include "traffic.h"

#define DEVICES_MOST 40000
#define DEVICES_MOST_FOUND 8

int devices_send(struct weir_producer *producer, uint32_t device, uint64_t number,
                 int64_t timeout_ns);
int devices_delete(struct weir_producer *producer, uint32_t device, int64_t timeout_ns);

struct found {
    uint64_t numbers[DEVICES_MOST_FOUND];
    uint32_t count;
};

struct found devices_look_up(struct weir_bus *bus, uint32_t device, uint32_t most);

struct census {
    uint64_t messages; /* tombstones too */
    uint64_t tombstones;
    uint64_t evicted;
    uint64_t damaged;
    uint64_t newest[DEVICES_MOST];
    uint32_t counts[DEVICES_MOST];
};

/*
 * Reads the topic "alarms" from offset 0 to its end. Offsets must follow on each other, and each
 * device's numbers must rise. The result lives until the next call.
 */
const struct census *devices_census(struct weir_bus *bus);

/* A second bus on the fixture's store, which only reads. */
struct weir_bus *devices_open_reader(const struct fixture *fixture);

#endif
