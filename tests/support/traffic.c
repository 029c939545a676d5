/* Numbered messages. */
#include "traffic.h"

#include <string.h>

#define FILL_LIMIT 10000000
#define FILL_TIMEOUT_NS (20 * WEIR_MILLISECOND)

static uint64_t word_at(uint64_t number, size_t position)
{
    return number + position * UINT64_C(0x0123456789abcdef);
}

static size_t bytes_at(size_t size, size_t position)
{
    return size - position < sizeof(uint64_t) ? size - position : sizeof(uint64_t);
}

int traffic_send(struct weir_producer *producer, const struct weir_envelope *envelope,
                 uint64_t number, size_t size, int64_t timeout_ns)
{
    void *value = NULL;
    int result = weir_producer_reserve(producer, envelope, size, &value, timeout_ns, &why);
    if (result < 0) {
        return result;
    }
    uint64_t *words = value;
    size_t whole = size / sizeof *words;
    for (size_t i = 0; i < whole; i++) {
        words[i] = word_at(number, i * sizeof *words);
    }
    uint64_t last = word_at(number, whole * sizeof *words);
    memcpy(words + whole, &last, bytes_at(size, whole * sizeof *words));
    return weir_producer_commit(producer, size, &why);
}

uint64_t traffic_number(const struct weir_message *message)
{
    const uint64_t *words = message->value;
    size_t whole = message->value_size / sizeof *words;
    if (whole == 0 || (uintptr_t)words % sizeof *words != 0) {
        return TRAFFIC_BROKEN;
    }
    for (size_t i = 1; i < whole; i++) {
        if (words[i] != word_at(words[0], i * sizeof *words)) {
            return TRAFFIC_BROKEN;
        }
    }
    uint64_t last = word_at(words[0], whole * sizeof *words);
    size_t rest = bytes_at(message->value_size, whole * sizeof *words);
    return memcmp(words + whole, &last, rest) == 0 ? words[0] : TRAFFIC_BROKEN;
}

int traffic_poll(struct weir_consumer *consumer, struct weir_message *messages, size_t capacity,
                 int64_t timeout_ns)
{
    return weir_consumer_poll(consumer, messages, capacity, sizeof *messages, timeout_ns, &why);
}

void traffic_publish(struct weir_producer *producer, const struct weir_envelope *envelope,
                     uint64_t first, uint64_t count)
{
    for (uint64_t number = first; number < first + count; number++) {
        assert_ok(traffic_send(producer, envelope, number, TRAFFIC_VALUE_BYTES, PATIENCE_NS));
    }
}

void traffic_publish_ids(struct weir_producer *producer, uint64_t first, uint64_t count)
{
    for (uint64_t number = first; number < first + count; number++) {
        const struct weir_envelope envelope = {
            .size = sizeof envelope, .dedup_id = &number, .dedup_id_size = sizeof number};
        traffic_publish(producer, &envelope, number, 1);
    }
}

uint64_t traffic_fill(struct weir_producer *producer, uint64_t first)
{
    uint64_t count = 0;
    for (int refusals = 0; refusals < 2;) {
        assert_true(count < FILL_LIMIT);
        int result = traffic_send(producer, NULL, first + count, TRAFFIC_VALUE_BYTES,
                                  refusals == 0 ? 0 : FILL_TIMEOUT_NS);
        if (result == WEIR_E_FULL || result == WEIR_E_AGAIN) {
            refusals += result == WEIR_E_FULL;
            assert_ok(weir_producer_flush(producer, WEIR_LEVEL_DURABLE, PATIENCE_NS, &why));
        } else {
            assert_ok(result);
            refusals = 0;
            count++;
        }
    }
    return count;
}

struct weir_message traffic_next(struct weir_consumer *consumer)
{
    struct weir_message message = {0};
    assert_int_equal(assert_ok(traffic_poll(consumer, &message, 1, PATIENCE_NS)), 1);
    return message;
}

void traffic_expect(struct weir_consumer *consumer, uint64_t first, uint64_t count)
{
    struct weir_message batch[TRAFFIC_BATCH];
    for (uint64_t done = 0; done < count;) {
        size_t capacity = count - done < TRAFFIC_BATCH ? (size_t)(count - done) : TRAFFIC_BATCH;
        int polled = assert_ok(traffic_poll(consumer, batch, capacity, PATIENCE_NS));
        assert_in_range(polled, 1, capacity);
        for (int i = 0; i < polled; i++, done++) {
            assert_int_equal(batch[i].kind, WEIR_KIND_MESSAGE);
            assert_int_equal(traffic_number(&batch[i]), first + done);
        }
    }
}

void traffic_expect_none(struct weir_consumer *consumer)
{
    struct weir_message message;
    assert_int_equal(assert_ok(traffic_poll(consumer, &message, 1, 0)), 0);
}

struct weir_message traffic_expect_gap(struct weir_consumer *consumer, uint32_t reason)
{
    struct weir_message gap = traffic_next(consumer);
    assert_int_equal(gap.kind, WEIR_KIND_GAP);
    assert_int_equal(gap.reason, reason);
    assert_null(gap.key);
    assert_int_equal(gap.value_size, 0);
    return gap;
}

void traffic_commit(struct weir_consumer *consumer)
{
    assert_ok(weir_consumer_commit(consumer, &why));
}

struct weir_consumer_stats traffic_stats(struct weir_consumer *consumer)
{
    struct weir_consumer_stats stats = {.size = sizeof stats};
    assert_ok(weir_consumer_get_stats(consumer, &stats, &why));
    return stats;
}
