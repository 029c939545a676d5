/* The stamp travels as the first members of the JSON, and the consumer parses it back. */
#include "systems/json.h"

#include "systems/bus.h"

#include <stdlib.h>

#define ALARM_CAPACITY 256

struct alarm {
    const struct stamp *stamp;
    uint32_t device;
};

static int64_t serialize(void *context, void *value, size_t capacity)
{
    static const char *const facilities[] = {"manhole cover", "fibre cabinet", "outdoor cabinet",
                                             "electronic lock"};
    const struct alarm *alarm = context;
    const int length =
        snprintf(value, capacity,
                 "{\"sequence\":%" PRIu64 ",\"due\":%" PRId64 ",\"last\":%d,\"device\":%" PRIu32
                 ",\"facility\":\"%s\",\"alarm\":\"opened without a work order\","
                 "\"battery_mv\":%" PRIu32 ",\"signal_dbm\":-%" PRIu32 ",\"firmware\":\"2.4.1\"}",
                 alarm->stamp->sequence, alarm->stamp->due_ns, alarm->stamp->is_last, alarm->device,
                 facilities[alarm->device % COUNT_OF(facilities)], 3000 + alarm->device % 600,
                 60 + alarm->device % 40);
    /* snprintf needs room for a NUL that is not part of the message. */
    return length < 0 || (size_t)length < capacity ? length : length + 1;
}

static struct weir_envelope envelope_of(const struct alarm *alarm)
{
    return (struct weir_envelope){.size = sizeof(struct weir_envelope),
                                  .key = &alarm->device,
                                  .key_size = sizeof alarm->device};
}

static void send_copied(void *state, const struct stamp *stamp)
{
    const struct channel *channel = state;
    struct alarm alarm = {stamp, stamp_key(stamp, channel->workload.keys)};
    const struct weir_envelope envelope = envelope_of(&alarm);
    struct weir_error error;
    char *text = reallocate(NULL, 1, ALARM_CAPACITY);
    const int64_t size = serialize(&alarm, text, ALARM_CAPACITY);
    if (size < 0 || size > ALARM_CAPACITY) {
        fail("an alarm does not fit %d bytes", ALARM_CAPACITY);
    }
    checked(weir_producer_send(channel->producers[0], &envelope, text, (size_t)size, WEIR_FOREVER,
                               &error),
            &error);
    free(text);
}

static void send_in_place(void *state, const struct stamp *stamp)
{
    const struct channel *channel = state;
    struct alarm alarm = {stamp, stamp_key(stamp, channel->workload.keys)};
    const struct weir_envelope envelope = envelope_of(&alarm);
    struct weir_error error;
    checked(weir_producer_serialize(channel->producers[0], &envelope, serialize, &alarm,
                                    WEIR_FOREVER, &error),
            &error);
}

/* Reads the number after the next colon. The text is known to end in a brace. */
static uint64_t next_number(const char **position)
{
    while (**position != ':' && **position != '}') {
        ++*position;
    }
    if (**position == '}') {
        fail("an alarm lacks a member");
    }
    uint64_t number = 0;
    while (*++*position >= '0' && **position <= '9') {
        number = number * 10 + (uint64_t)(**position - '0');
    }
    return number;
}

static struct stamp parse(const char *text, size_t size)
{
    /* Looking for the end also reads every cache line. */
    if (size == 0 || memchr(text, '}', size) != text + size - 1) {
        fail("an alarm is not one JSON object");
    }
    struct stamp stamp = {.sequence = next_number(&text)};
    stamp.due_ns = (int64_t)next_number(&text);
    stamp.is_last = next_number(&text) != 0;
    return stamp;
}

static void check_alarm(struct checker *checker, uint32_t partition, const void *value, size_t size)
{
    const struct stamp stamp = parse(value, size);
    checker_accept(checker, partition, &stamp);
}

static void receive(void *state, uint32_t group, struct checker *checker)
{
    const struct channel *channel = state;
    bus_read_with(channel->consumers[group], checker, check_alarm);
    bus_commit(channel->consumers[group]);
}

const struct transport json_copied_transport = {.name = "copied",
                                                .open = channel_open,
                                                .send = send_copied,
                                                .receive = receive,
                                                .close = channel_close};

const struct transport json_in_place_transport = {.name = "in-place",
                                                  .open = channel_open,
                                                  .send = send_in_place,
                                                  .receive = receive,
                                                  .close = channel_close};
