/*
 * A bus in a temporary directory, and short ways to use it. Each function fails the test if the
 * library does, unless it returns the library's result.
 */
#ifndef SUPPORT_FIXTURE_H
#define SUPPORT_FIXTURE_H

#include <string.h>

#include "check.h"
#include "dice.h"
#include "scratch.h"

#define FIXTURE_MAX_BROKERS 4
#define FIXTURE_RING_BYTES (64 * KIB)

/* Options with their size set, as in TOPIC(.partitions = 4). */
#define SIZED(type, ...) (&(struct type){.size = sizeof(struct type), __VA_ARGS__})
#define TOPIC(...) SIZED(weir_topic_options, __VA_ARGS__)
#define PRODUCER(...) SIZED(weir_producer_options, __VA_ARGS__)
#define CONSUMER(...) SIZED(weir_consumer_options, __VA_ARGS__)
#define ENVELOPE(...) SIZED(weir_envelope, __VA_ARGS__)
#define KEYED(text) ENVELOPE(.key = (text), .key_size = strlen(text))
#define TO_PARTITION(number) ENVELOPE(.flags = WEIR_ENVELOPE_PARTITION, .partition = (number))

struct fixture {
    struct path root; /* holds the store and the brokers, and is removed after the test */
    struct path store;
    struct path brokers[FIXTURE_MAX_BROKERS];
    const char *broker_names[FIXTURE_MAX_BROKERS];
    struct weir_bus_options options; /* for the next open */
    char findings[4096];             /* of the last open, unless the options take them */
    struct weir_bus *bus;
    struct weir_balancer *balancer;
};

/* The test's state is a fixture whose bus is not open yet. */
#define FIXTURE_TEST(test) cmocka_unit_test_setup_teardown(test, fixture_set_up, fixture_tear_down)

int fixture_set_up(void **state);
int fixture_tear_down(void **state);

/* Gives the store that is about to be made this many brokers, beside its own directory. */
void fixture_use_brokers(struct fixture *fixture, size_t count);

void fixture_open(struct fixture *fixture);
void fixture_close(struct fixture *fixture);
void fixture_reopen(struct fixture *fixture);

/* Opens the fixture in `state` with these WEIR_OPEN_ flags, and makes the topic "alarms". */
struct fixture *fixture_start(void **state, uint32_t flags, const struct weir_topic_options *topic);

/* Closes the bus and removes its files, for a test of several rounds. */
void fixture_wipe(struct fixture *fixture);

void fixture_topic(struct fixture *fixture, const char *topic,
                   const struct weir_topic_options *options);

/* Has a ring of FIXTURE_RING_BYTES. */
struct weir_producer *fixture_producer(struct fixture *fixture, const char *topic);

struct weir_consumer *fixture_consumer(struct fixture *fixture, const char *topic,
                                       const struct weir_consumer_options *options);

/* Waits until all that was accepted is stored. */
void fixture_store(struct fixture *fixture);

/* Steps a threadless bus until nothing is due at once, and returns how long it may then wait. */
int64_t fixture_step(struct fixture *fixture);

struct weir_bus_stats fixture_stats(struct fixture *fixture);
struct weir_relay_stats fixture_relay_stats(struct weir_relay *relay);
struct weir_topic_info fixture_topic_info(struct fixture *fixture, const char *topic);
struct weir_partition_info fixture_partition(struct fixture *fixture, const char *topic,
                                             uint32_t partition);
struct weir_broker_info fixture_broker(struct fixture *fixture, uint32_t id);
struct weir_group_info fixture_cursor(struct fixture *fixture, const char *group, const char *topic,
                                      uint32_t partition);

#endif
