/* Opens a sample store, which changes it, and requires all that was put there. */
#include <string.h>

#include "sample.h"

static bool is_same(const void *bytes, size_t size, const void *expected, size_t expected_size)
{
    if (bytes == NULL || expected == NULL) {
        return bytes == expected;
    }
    return size == expected_size && memcmp(bytes, expected, size) == 0;
}

static void check_headers(const struct weir_message *message, const struct weir_envelope *expected)
{
    struct weir_header header;
    size_t position = 0;
    for (size_t i = 0; i < expected->header_count; i++) {
        const struct weir_header *wanted = &expected->headers[i];
        require(weir_message_header(message, &position, &header) == 1);
        require(strcmp(header.name, wanted->name) == 0);
        require(is_same(header.value, header.value_size, wanted->value, wanted->value_size));
    }
    require(weir_message_header(message, &position, &header) == 0);
}

static void check_message(const struct weir_message *message, uint32_t number)
{
    struct sample_message expected;
    sample_message_make(&expected, number, 1);
    const struct weir_envelope *envelope = &expected.envelope;
    require(message->timestamp_ns == envelope->timestamp_ns);
    require(message->stored_ns > 0 && message->producer_id != 0);
    require(is_same(message->key, message->key_size, envelope->key, envelope->key_size));
    require(is_same(message->value, message->value_size, expected.value, expected.value_size));
    check_headers(message, envelope);
}

static void require_end(struct weir_consumer *consumer)
{
    struct weir_message message;
    require(must(weir_consumer_poll(consumer, &message, 1, sizeof message, 0, &sample_why)) == 0);
    must(weir_consumer_close(consumer, &sample_why));
}

/* Every message comes in order or is counted in a gap, and gaps have `reason`, or there is none. */
static void check_topic(struct weir_bus *bus, const char *topic, uint32_t partitions,
                        uint32_t total, uint32_t reason)
{
    struct weir_consumer *consumer = sample_consumer(bus, topic, "late");
    uint32_t passed[SAMPLE_PARTITIONS] = {0};
    bool saw_gap = false;
    for (uint64_t seen = 0; seen < total;) {
        const struct weir_message message = sample_next(consumer);
        require(message.partition < partitions);
        if (message.kind == WEIR_KIND_GAP) {
            require(message.reason == reason);
            saw_gap = true;
        } else {
            check_message(&message, passed[message.partition] * partitions + message.partition);
        }
        passed[message.partition] += (uint32_t)message.count;
        seen += message.count;
    }
    require(saw_gap == (reason != 0));
    require_end(consumer);
}

static void check_dead_letter(struct weir_bus *bus)
{
    struct weir_consumer *consumer = sample_consumer(bus, "dead", NULL);
    const struct weir_message message = sample_next(consumer);
    struct weir_header header;
    size_t position = 0;
    do {
        require(weir_message_header(&message, &position, &header) == 1);
    } while (strcmp(header.name, "weir.reason") != 0);
    require(is_same(header.value, header.value_size, "unreadable", strlen("unreadable")));
    require_end(consumer);

    consumer = sample_consumer(bus, "cut", "picky");
    const struct weir_message retried = sample_next(consumer);
    require(retried.offset == 1 && retried.attempts == 1);
    must(weir_consumer_close(consumer, &sample_why));
}

static void check_index(struct weir_bus *bus)
{
    struct weir_consumer *consumer = sample_consumer(bus, "long", NULL);
    for (uint32_t number = 7; number < SAMPLE_LONG; number += 50) {
        const bool by_time = number % 100 == 7;
        must(weir_consumer_seek(consumer, NULL, 0, by_time ? WEIR_SEEK_TIME : WEIR_SEEK_OFFSET,
                                by_time ? SAMPLE_EPOCH_NS + number : number, &sample_why));
        const struct weir_message message = sample_next(consumer);
        check_message(&message, number);
    }
    must(weir_consumer_close(consumer, &sample_why));
}

static void check_replaced(struct weir_bus *bus)
{
    struct weir_consumer *consumer = sample_consumer(bus, "again", "late");
    const struct weir_message gap = sample_next(consumer);
    require(gap.kind == WEIR_KIND_GAP && gap.reason == WEIR_GAP_DELETED);
    require_end(consumer);
}

static uint64_t committed(struct weir_bus *bus, const char *topic, uint32_t partition)
{
    struct weir_group_info rows[32];
    const int count =
        must(weir_group_list(weir_bus_balancer(bus), rows, 32, sizeof rows[0], &sample_why));
    for (int i = 0; i < count && i < 32; i++) {
        if (strcmp(rows[i].group, "reader") == 0 && strcmp(rows[i].topic, topic) == 0 &&
            rows[i].partition == partition) {
            return rows[i].committed_offset;
        }
    }
    return UINT64_MAX;
}

static void check_metadata(struct weir_bus *bus)
{
    const struct weir_topic_options expected = sample_shapes_options();
    struct weir_topic_options options = {.size = sizeof options};
    must(weir_topic_get(weir_bus_balancer(bus), "shapes", &options, &sample_why));
    require(memcmp(&options, &expected, sizeof options) == 0);

    struct weir_bus_stats stats = {.size = sizeof stats};
    must(weir_bus_get_stats(bus, &stats, &sample_why));
    require(stats.budget_bytes == SAMPLE_BUDGET_BYTES && stats.degraded_partitions == 0);
    require(committed(bus, "shapes", 1) == SAMPLE_COMMITTED);
    require(committed(bus, "pending", 0) == 1);
}

static void allow_only_the_kill(void *context, const struct weir_finding *finding)
{
    bool *was_replayed = context;
    *was_replayed |= finding->kind == WEIR_FOUND_REPLAY;
    sample_require(finding->kind == WEIR_FOUND_UNCLEAN || finding->kind == WEIR_FOUND_REPLAY,
                   finding->text, __FILE__, __LINE__);
}

static void allow_only_the_damage(void *context, const struct weir_finding *finding)
{
    (void)context;
    sample_require(finding->topic != NULL && strcmp(finding->topic, "long") == 0 &&
                       finding->offset == SAMPLE_DAMAGED && finding->count == 1,
                   finding->text, __FILE__, __LINE__);
}

void sample_check(const char *directory)
{
    bool was_replayed = false;
    const struct weir_bus_options options = {
        .size = sizeof options,
        .flags = WEIR_OPEN_EXISTING,
        .on_finding = allow_only_the_kill,
        .context = &was_replayed,
    };
    struct weir_bus *bus = NULL;
    must(weir_bus_open(directory, &options, &bus, &sample_why));
    require(was_replayed);
    require(weir_bus_verify(bus, allow_only_the_damage, NULL, &sample_why) == WEIR_E_DAMAGED);
    check_metadata(bus);
    check_topic(bus, "shapes", SAMPLE_PARTITIONS, SAMPLE_SHAPES, 0);
    check_topic(bus, "evicted", 1, SAMPLE_EVICTED, WEIR_GAP_EVICTED);
    check_topic(bus, "expired", 1, SAMPLE_FEW, WEIR_GAP_EXPIRED);
    check_topic(bus, "cut", 1, SAMPLE_FEW, WEIR_GAP_UNCLEAN);
    check_topic(bus, "pending", 1, SAMPLE_FEW, 0);
    check_topic(bus, "wrapped", 1, SAMPLE_WRAPPED, 0);
    check_topic(bus, "long", 1, SAMPLE_LONG, WEIR_GAP_DAMAGED);
    check_index(bus);
    check_replaced(bus);
    check_dead_letter(bus);
    must(weir_bus_close(bus, &sample_why));
}
