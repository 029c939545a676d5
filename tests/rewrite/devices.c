#include "devices.h"

#define MOST_PARTITIONS 8

int devices_send(struct weir_producer *producer, uint32_t device, uint64_t number,
                 int64_t timeout_ns)
{
    return traffic_send(producer, ENVELOPE(.key = &device, .key_size = sizeof device), number,
                        TRAFFIC_VALUE_BYTES, timeout_ns);
}

int devices_delete(struct weir_producer *producer, uint32_t device, int64_t timeout_ns)
{
    return weir_producer_send(
        producer,
        ENVELOPE(.flags = WEIR_ENVELOPE_TOMBSTONE, .key = &device, .key_size = sizeof device), NULL,
        0, timeout_ns, &why);
}

static void note_found(void *context, const struct weir_message *message)
{
    struct found *found = context;
    found->numbers[found->count++ % DEVICES_MOST_FOUND] = traffic_number(message);
}

struct found devices_look_up(struct weir_bus *bus, uint32_t device, uint32_t most)
{
    struct found found = {0};
    const int count = assert_ok(weir_key_lookup(weir_bus_balancer(bus), "alarms", &device,
                                                sizeof device, most, note_found, &found, &why));
    assert_int_equal(count, found.count);
    return found;
}

static void count(struct census *census, const struct weir_message *message)
{
    if (message->kind == WEIR_KIND_GAP) {
        assert_true(message->reason == WEIR_GAP_EVICTED || message->reason == WEIR_GAP_DAMAGED);
        *(message->reason == WEIR_GAP_EVICTED ? &census->evicted : &census->damaged) +=
            message->count;
        return;
    }
    uint32_t device = 0;
    assert_int_equal(message->key_size, sizeof device);
    memcpy(&device, message->key, sizeof device);
    assert_true(device < DEVICES_MOST);
    census->messages++;
    if (weir_message_is_tombstone(message) != 0) {
        census->tombstones++;
        return;
    }
    const uint64_t number = traffic_number(message);
    assert_true(number != TRAFFIC_BROKEN);
    assert_true(census->counts[device]++ == 0 || number > census->newest[device]);
    census->newest[device] = number;
}

const struct census *devices_census(struct weir_bus *bus)
{
    static struct census census;
    struct weir_partition_info partitions[MOST_PARTITIONS];
    uint64_t next[MOST_PARTITIONS] = {0};
    struct weir_consumer *consumer = NULL;
    uint64_t left = 0;
    memset(&census, 0, sizeof census);
    const int partition_count = assert_ok(weir_partition_list(
        weir_bus_balancer(bus), "alarms", partitions, MOST_PARTITIONS, sizeof *partitions, &why));
    for (int i = 0; i < partition_count; i++) {
        left += partitions[i].end_offset;
    }
    assert_ok(weir_consumer_open(bus, &(const char *){"alarms"}, 1, NULL, &consumer, &why));
    while (left > 0) {
        const struct weir_message message = traffic_next(consumer);
        assert_int_equal(message.first_offset, next[message.partition]);
        assert_in_range(message.next_offset - message.first_offset, 1, left);
        next[message.partition] = message.next_offset;
        left -= message.next_offset - message.first_offset;
        count(&census, &message);
    }
    assert_ok(weir_consumer_close(consumer, &why));
    return &census;
}

struct weir_bus *devices_open_reader(const struct fixture *fixture)
{
    struct weir_bus *bus = NULL;
    assert_ok(weir_bus_open(fixture->store.text,
                            SIZED(weir_bus_options, .flags = WEIR_OPEN_READ_ONLY), &bus, &why));
    return bus;
}
