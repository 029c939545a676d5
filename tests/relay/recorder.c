#include "recorder.h"

#include <poll.h>
#include <stdlib.h>

static void record_batch(void *context, struct weir_relay *relay, uint64_t first_ticket,
                         const struct weir_message *messages, size_t count, size_t stride)
{
    struct recorder *recorder = context;

    assert_ptr_equal(relay, recorder->relay);
    assert_int_equal(stride, sizeof *messages);
    assert_in_range(count, 1, RECORDER_CAPACITY - recorder->count);
    for (size_t index = 0; index < count; index++) {
        assert_string_equal(messages[index].topic, messages[0].topic);
        recorder->deliveries[recorder->count++] = (struct delivery){
            .message = &messages[index],
            .ticket = first_ticket + index,
            .number = traffic_number(&messages[index]),
            .time_ns = check_now_ns(),
            .batch = recorder->batches,
        };
    }
    recorder->batches++;
}

static void record_gap(void *context, const struct weir_message *gap)
{
    struct recorder *recorder = context;

    recorder->last_gap = *gap;
    recorder->gaps++;
}

struct recorder *recorder_open(struct fixture *fixture, const char *const *topics,
                               const struct weir_relay_options *options)
{
    struct recorder *recorder = check_allocate(1, sizeof *recorder);
    struct weir_relay_options ours = {.size = sizeof ours};
    size_t count = 0;

    if (options != NULL) {
        ours = *options;
    }
    ours.flags |= WEIR_RELAY_THREADLESS;
    ours.sink = record_batch;
    ours.on_gap = record_gap;
    ours.context = recorder;
    while (topics[count] != NULL) {
        count++;
    }
    assert_ok(weir_relay_open(fixture->bus, topics, count, &ours, &recorder->relay, &why));
    return recorder;
}

struct recorder *recorder_start(struct fixture *fixture, const struct weir_relay_options *options)
{
    struct recorder *recorder = recorder_open(fixture, (const char *[]){"alarms", NULL}, options);

    recorder_step(recorder);
    return recorder;
}

void recorder_close(struct recorder *recorder)
{
    assert_ok(weir_relay_close(recorder->relay, &why));
    free(recorder);
}

int64_t recorder_step(struct recorder *recorder)
{
    int64_t wait_ns = 0;

    for (int steps = 0; wait_ns == 0; steps++) {
        assert_in_range(steps, 0, 10000);
        assert_ok(weir_relay_step(recorder->relay, &wait_ns, &why));
    }
    return wait_ns;
}

void recorder_await(struct recorder *recorder, size_t count)
{
    struct pollfd watched = {assert_ok(weir_relay_fd(recorder->relay, &why)), POLLIN, 0};

    for (int64_t wait_ns = recorder_step(recorder); recorder->count < count;
         wait_ns = recorder_step(recorder)) {
        const int64_t sleep_ns = wait_ns < 0 ? PATIENCE_NS : wait_ns;
        const int ready = poll(&watched, 1, (int)(sleep_ns / WEIR_MILLISECOND) + 1);

        assert_true(ready > 0 || wait_ns > 0);
    }
}

void recorder_answer(struct recorder *recorder, size_t first, size_t count, uint32_t outcome)
{
    assert_in_range(first + count, 0, recorder->count);
    for (size_t index = first; index < first + count; index++) {
        struct delivery *delivery = &recorder->deliveries[index];

        assert_int_equal(traffic_number(delivery->message), delivery->number);
        assert_ok(weir_relay_acknowledge(recorder->relay, delivery->ticket, 1, outcome,
                                         "the far side says no", &why));
        delivery->is_answered = true;
    }
    recorder_step(recorder);
}

void recorder_accept_all(struct recorder *recorder)
{
    for (size_t index = 0; index < recorder->count; index++) {
        if (!recorder->deliveries[index].is_answered) {
            recorder_answer(recorder, index, 1, WEIR_SINK_DONE);
        }
    }
}

const char *recorder_digits(const struct recorder *recorder, size_t first)
{
    static char digits[RECORDER_CAPACITY + 1];
    size_t length = 0;

    for (size_t index = first; index < recorder->count; index++) {
        const uint64_t number = recorder->deliveries[index].number;

        digits[length++] = "0123456789?"[number < 10 ? number : 10];
    }
    digits[length] = '\0';
    return digits;
}

void store_keys(struct fixture *fixture, const char *topic, const char *keys, uint64_t first)
{
    struct weir_producer *producer = fixture_producer(fixture, topic);

    for (size_t index = 0; keys[index] != '\0'; index++) {
        const bool has_key = keys[index] != '-';

        traffic_publish(producer, has_key ? ENVELOPE(.key = &keys[index], .key_size = 1) : NULL,
                        first + index, 1);
    }
    assert_ok(weir_producer_close(producer, &why));
}

void store_plain(struct fixture *fixture, const char *topic, uint64_t first, uint64_t count,
                 size_t size)
{
    struct weir_producer *producer = fixture_producer(fixture, topic);

    for (uint64_t number = first; number < first + count; number++) {
        assert_ok(traffic_send(producer, NULL, number, size, PATIENCE_NS));
    }
    assert_ok(weir_producer_close(producer, &why));
}

uint64_t committed(struct fixture *fixture)
{
    return fixture_cursor(fixture, "relay", "alarms", 0).committed_offset;
}
