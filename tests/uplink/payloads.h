/*
 * What the tests send through a sink, and the check on what arrives at the far side.
 */
#ifndef TESTS_UPLINK_PAYLOADS_H
#define TESTS_UPLINK_PAYLOADS_H

#include "fixture.h"
#include "nats_reader.h"

#define PAYLOADS_KEYS 997U
#define PAYLOADS_MAX_BYTES 1000

/* Numbered messages of text. Message N has the key "sensor-K", where K is N % PAYLOADS_KEYS. */
struct payloads {
    uint32_t count;
    size_t value_size;
    char (*ids)[WEIR_ID_SIZE];
    uint32_t expected[PAYLOADS_KEYS];
    uint32_t arrived;
    uint32_t duplicates;
};

/* Stores the messages in the topic "alarms", which must be empty, and notes their ids. */
struct payloads *payloads_store(struct fixture *fixture, uint32_t count, size_t value_size);

/* Fails the test unless the message is whole, and either the next of its key or a duplicate. */
void payloads_receive(struct payloads *payloads, struct nats_text key, struct nats_text id,
                      struct nats_text value);

/* Fails the test unless every message has arrived, and frees `payloads`. */
void payloads_finish(struct payloads *payloads);

/* Stores one message in "alarms". `key` may be NULL. */
void store_text(struct fixture *fixture, const char *key, const char *value);
void store_tombstone(struct fixture *fixture, const char *key);

/* The weir.reason of each message in the topic "dead", a line each. Lives until the next call. */
const char *dead_letter_reasons(struct fixture *fixture);

#define assert_contains(text, words) check_contains(text, words, __FILE__, __LINE__)

void check_contains(const char *text, const char *words, const char *file, int line);

#endif
