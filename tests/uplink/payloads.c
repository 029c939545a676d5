#include "payloads.h"

#include <stdio.h>
#include <stdlib.h>

#include "traffic.h"

#define NUMBER_DIGITS 8

struct sample {
    char key[24];
    char value[PAYLOADS_MAX_BYTES + 1];
};

static void make_sample(const struct payloads *payloads, uint32_t number, struct sample *sample)
{
    snprintf(sample->key, sizeof sample->key, "sensor-%u", number % PAYLOADS_KEYS);
    snprintf(sample->value, sizeof sample->value, "%0*u", NUMBER_DIGITS, number);
    memset(sample->value + NUMBER_DIGITS, 'a' + (int)(number % 26),
           payloads->value_size - NUMBER_DIGITS);
    sample->value[payloads->value_size] = '\0';
}

static uint32_t number_of(const struct payloads *payloads, struct nats_text value)
{
    uint64_t number = 0;

    assert_int_equal(value.size, payloads->value_size);
    assert_true(nats_read_number((struct nats_text){value.bytes, NUMBER_DIGITS}, &number));
    assert_in_range(number, 0, payloads->count - 1);
    return (uint32_t)number;
}

static void note_ids(struct fixture *fixture, struct payloads *payloads)
{
    struct weir_consumer *consumer = fixture_consumer(fixture, "alarms", NULL);

    for (uint32_t index = 0; index < payloads->count; index++) {
        const struct weir_message message = traffic_next(consumer);
        const struct nats_text value = {message.value, message.value_size};

        weir_message_id(&message, payloads->ids[number_of(payloads, value)]);
    }
    assert_ok(weir_consumer_close(consumer, &why));
}

struct payloads *payloads_store(struct fixture *fixture, uint32_t count, size_t value_size)
{
    struct payloads *payloads = check_allocate(1, sizeof *payloads);
    struct weir_producer *producer = fixture_producer(fixture, "alarms");
    struct sample sample;

    payloads->count = count;
    payloads->value_size = value_size;
    payloads->ids = check_allocate(count, sizeof *payloads->ids);
    for (uint32_t key = 0; key < PAYLOADS_KEYS; key++) {
        payloads->expected[key] = key;
    }
    for (uint32_t number = 0; number < count; number++) {
        make_sample(payloads, number, &sample);
        assert_ok(weir_producer_send(producer, KEYED(sample.key), sample.value, value_size,
                                     PATIENCE_NS, &why));
    }
    assert_ok(weir_producer_close(producer, &why));
    note_ids(fixture, payloads);
    return payloads;
}

void payloads_receive(struct payloads *payloads, struct nats_text key, struct nats_text id,
                      struct nats_text value)
{
    const uint32_t number = number_of(payloads, value);
    uint32_t *expected = &payloads->expected[number % PAYLOADS_KEYS];
    struct sample sample;

    make_sample(payloads, number, &sample);
    assert_true(nats_text_is(key, sample.key));
    assert_true(nats_text_is(value, sample.value));
    assert_true(nats_text_is(id, payloads->ids[number]));
    if (number < *expected) {
        payloads->duplicates++;
        return;
    }
    assert_int_equal(number, *expected);
    *expected += PAYLOADS_KEYS;
    payloads->arrived++;
}

void payloads_finish(struct payloads *payloads)
{
    print_message("%u of %u arrived in order, with %u duplicates\n", payloads->arrived,
                  payloads->count, payloads->duplicates);
    assert_int_equal(payloads->arrived, payloads->count);
    free(payloads->ids);
    free(payloads);
}

void store_text(struct fixture *fixture, const char *key, const char *value)
{
    struct weir_producer *producer = NULL;

    assert_ok(weir_producer_open(fixture->bus, "alarms",
                                 PRODUCER(.ring_bytes = 64 * KIB + 2 * strlen(value)), &producer,
                                 &why));
    assert_ok(weir_producer_send(producer, key != NULL ? KEYED(key) : NULL, value, strlen(value),
                                 PATIENCE_NS, &why));
    assert_ok(weir_producer_close(producer, &why));
}

void store_tombstone(struct fixture *fixture, const char *key)
{
    struct weir_producer *producer = NULL;

    assert_ok(weir_producer_open(fixture->bus, "alarms", PRODUCER(.ring_bytes = 64 * KIB),
                                 &producer, &why));
    assert_ok(weir_producer_send(
        producer, ENVELOPE(.flags = WEIR_ENVELOPE_TOMBSTONE, .key = key, .key_size = strlen(key)),
        "", 0, PATIENCE_NS, &why));
    assert_ok(weir_producer_close(producer, &why));
}

const char *dead_letter_reasons(struct fixture *fixture)
{
    static char reasons[4096];
    struct weir_consumer *consumer = fixture_consumer(fixture, "dead", NULL);
    struct weir_message letter;
    struct weir_header header;

    reasons[0] = '\0';
    while (assert_ok(traffic_poll(consumer, &letter, 1, 0)) == 1) {
        for (size_t position = 0; weir_message_header(&letter, &position, &header) == 1;) {
            const size_t length = strlen(reasons);

            if (strcmp(header.name, "weir.reason") == 0) {
                snprintf(reasons + length, sizeof reasons - length, "%.*s\n",
                         (int)header.value_size, (const char *)header.value);
            }
        }
    }
    assert_ok(weir_consumer_close(consumer, &why));
    return reasons;
}

void check_contains(const char *text, const char *words, const char *file, int line)
{
    if (strstr(text, words) == NULL) {
        fail_msg("%s:%d: \"%s\" is not in: %s", file, line, words, text);
    }
}
