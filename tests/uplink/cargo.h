/*
 * What the tests send through a sink, and the check on what arrives at the far side.
 */
#ifndef TESTS_UPLINK_CARGO_H
#define TESTS_UPLINK_CARGO_H

#include "fixture.h"
#include "nats_reader.h"

#define CARGO_KEYS 997U
#define CARGO_MAX_BYTES 1000

/* Numbered messages of text. Message N has the key "sensor-K", where K is N % CARGO_KEYS. */
struct cargo {
    uint32_t count;
    size_t value_size;
    char (*ids)[WEIR_ID_SIZE];
    uint32_t expected[CARGO_KEYS];
    uint32_t arrived;
    uint32_t duplicates;
};

/* Stores the messages in the topic "alarms", which must be empty, and notes their ids. */
struct cargo *cargo_store(struct fixture *fixture, uint32_t count, size_t value_size);

/* Fails the test unless the message is whole, and either the next of its key or a duplicate. */
void cargo_receive(struct cargo *cargo, struct nats_text key, struct nats_text id,
                   struct nats_text value);

/* Fails the test unless every message has arrived, and frees the cargo. */
void cargo_finish(struct cargo *cargo);

/* Stores one message in "alarms". `key` may be NULL. */
void store_text(struct fixture *fixture, const char *key, const char *value);

/* The weir.reason of each message in the topic "dead", a line each. Lives until the next call. */
const char *dead_letter_reasons(struct fixture *fixture);

#define assert_contains(text, words) check_contains(text, words, __FILE__, __LINE__)

void check_contains(const char *text, const char *words, const char *file, int line);

#endif
