#include "cargo.h"

#include <stdio.h>
#include <stdlib.h>

#include "traffic.h"

#define NUMBER_DIGITS 8

struct sample {
    char key[24];
    char value[CARGO_MAX_BYTES + 1];
};

static void make_sample(const struct cargo *cargo, uint32_t number, struct sample *sample)
{
    snprintf(sample->key, sizeof sample->key, "sensor-%u", number % CARGO_KEYS);
    snprintf(sample->value, sizeof sample->value, "%0*u", NUMBER_DIGITS, number);
    memset(sample->value + NUMBER_DIGITS, 'a' + (int)(number % 26),
           cargo->value_size - NUMBER_DIGITS);
    sample->value[cargo->value_size] = '\0';
}

static uint32_t number_of(const struct cargo *cargo, struct nats_text value)
{
    uint64_t number = 0;

    assert_int_equal(value.size, cargo->value_size);
    assert_true(nats_read_number((struct nats_text){value.bytes, NUMBER_DIGITS}, &number));
    assert_in_range(number, 0, cargo->count - 1);
    return (uint32_t)number;
}

static void note_ids(struct fixture *fixture, struct cargo *cargo)
{
    struct weir_consumer *consumer = fixture_consumer(fixture, "alarms", NULL);

    for (uint32_t index = 0; index < cargo->count; index++) {
        const struct weir_message message = traffic_next(consumer);
        const struct nats_text value = {message.value, message.value_size};

        weir_message_id(&message, cargo->ids[number_of(cargo, value)]);
    }
    assert_ok(weir_consumer_close(consumer, &why));
}

struct cargo *cargo_store(struct fixture *fixture, uint32_t count, size_t value_size)
{
    struct cargo *cargo = check_allocate(1, sizeof *cargo);
    struct weir_producer *producer = fixture_producer(fixture, "alarms");
    struct sample sample;

    cargo->count = count;
    cargo->value_size = value_size;
    cargo->ids = check_allocate(count, sizeof *cargo->ids);
    for (uint32_t key = 0; key < CARGO_KEYS; key++) {
        cargo->expected[key] = key;
    }
    for (uint32_t number = 0; number < count; number++) {
        make_sample(cargo, number, &sample);
        assert_ok(weir_producer_send(producer, KEYED(sample.key), sample.value, value_size,
                                     PATIENCE_NS, &why));
    }
    assert_ok(weir_producer_close(producer, &why));
    note_ids(fixture, cargo);
    return cargo;
}

void cargo_receive(struct cargo *cargo, struct nats_text key, struct nats_text id,
                   struct nats_text value)
{
    const uint32_t number = number_of(cargo, value);
    uint32_t *expected = &cargo->expected[number % CARGO_KEYS];
    struct sample sample;

    make_sample(cargo, number, &sample);
    assert_true(nats_text_is(key, sample.key));
    assert_true(nats_text_is(value, sample.value));
    assert_true(nats_text_is(id, cargo->ids[number]));
    if (number < *expected) {
        cargo->duplicates++;
        return;
    }
    assert_int_equal(number, *expected);
    *expected += CARGO_KEYS;
    cargo->arrived++;
}

void cargo_finish(struct cargo *cargo)
{
    print_message("%u of %u arrived in order, with %u duplicates\n", cargo->arrived, cargo->count,
                  cargo->duplicates);
    assert_int_equal(cargo->arrived, cargo->count);
    free(cargo->ids);
    free(cargo);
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
