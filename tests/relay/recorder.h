/*
 * A sink that only writes down what it is given, on a threadless relay, so that a test decides
 * every outcome and when the relay acts on it.
 */
#ifndef TESTS_RELAY_RECORDER_H
#define TESTS_RELAY_RECORDER_H

#include "fixture.h"
#include "traffic.h"

#define RECORDER_CAPACITY 4096
#define RELAY(...) SIZED(weir_relay_options, __VA_ARGS__)

struct delivery {
    const struct weir_message *message; /* until it is answered */
    uint64_t ticket;
    uint64_t number;
    int64_t time_ns;
    size_t batch;
    bool is_answered;
};

struct recorder {
    struct weir_relay *relay;
    struct delivery deliveries[RECORDER_CAPACITY];
    size_t count;
    size_t batches;
    struct weir_message last_gap;
    size_t gaps;
};

/* `topics` ends with NULL. The relay has not been stepped yet. */
struct recorder *recorder_open(struct fixture *fixture, const char *const *topics,
                               const struct weir_relay_options *options);

/* On the topic "alarms", after the first steps. */
struct recorder *recorder_start(struct fixture *fixture, const struct weir_relay_options *options);
void recorder_close(struct recorder *recorder);

/* Steps until nothing is due at once, and returns how long the relay may then wait. */
int64_t recorder_step(struct recorder *recorder);

/* Steps and sleeps, as an event loop would, until there have been so many deliveries. */
void recorder_await(struct recorder *recorder, size_t count);

/* Answers deliveries by their place in the record, and then steps. */
void recorder_answer(struct recorder *recorder, size_t first, size_t count, uint32_t outcome);

/* Answers with WEIR_SINK_DONE until nothing more comes at once. */
void recorder_accept_all(struct recorder *recorder);

/* Stores a message for each letter, which is its key; '-' has none. They are numbered from `first`.
 */
void store_keys(struct fixture *fixture, const char *topic, const char *keys, uint64_t first);

/* Stores messages of one size that have no key. */
void store_plain(struct fixture *fixture, const char *topic, uint64_t first, uint64_t count,
                 size_t size);

/* The relay's commit in the first partition of "alarms". */
uint64_t committed(struct fixture *fixture);

/* The deliveries from `first` on have exactly these numbers, each written as one digit. */
#define assert_delivered(recorder, first, digits)                                                  \
    assert_string_equal(recorder_digits(recorder, first), digits)

const char *recorder_digits(const struct recorder *recorder, size_t first);

#endif
