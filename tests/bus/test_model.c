/*
 * Random publishes, polls, seeks, commits and reopens, held against a model: a list of messages for
 * each partition, and a position and a commit for each reader.
 */
#include "fixture.h"
#include "seam.h"
#include "traffic.h"

#define PARTITIONS 3
#define READERS 3
#define STEPS 500
#define MAX_BURST 20

struct entry {
    uint64_t number;
    int64_t timestamp_ns;
    uint32_t size;
};

struct reader {
    struct weir_consumer *consumer;
    uint64_t positions[PARTITIONS];
    uint64_t commits[PARTITIONS];
};

struct model {
    struct fixture *fixture;
    struct dice dice;
    struct weir_producer *producer;
    struct reader readers[READERS];
    struct entry entries[PARTITIONS][STEPS * MAX_BURST];
    uint64_t ends[PARTITIONS];
    uint64_t published;
};

static const char *const groups[READERS] = {NULL, "first", "second"};

static void open_reader(struct model *model, size_t index)
{
    struct reader *reader = &model->readers[index];
    reader->consumer = fixture_consumer(model->fixture, "alarms", CONSUMER(.group = groups[index]));
    memcpy(reader->positions, reader->commits, sizeof reader->positions);
}

static void open_bus(struct model *model)
{
    struct weir_bus_options *options = &model->fixture->options;
    options->flags = (dice_one_in(&model->dice, 2) ? WEIR_OPEN_THREADLESS : 0) |
                     (dice_one_in(&model->dice, 4) ? WEIR_OPEN_PREAD : 0);
    options->append_mode = dice_below(&model->dice, 3);
    options->mapped_bytes = dice_below(&model->dice, 2) * MIB;
    fixture_reopen(model->fixture);
    model->producer = fixture_producer(model->fixture, "alarms");
    for (size_t i = 0; i < READERS; i++) {
        open_reader(model, i);
    }
}

static void publish(struct model *model)
{
    for (uint32_t burst = dice_below(&model->dice, MAX_BURST); burst > 0; burst--) {
        uint32_t largest = dice_one_in(&model->dice, 50) ? 30000 : 300;
        struct entry entry = {model->published++, 0, 8 + dice_below(&model->dice, largest)};
        entry.timestamp_ns = 1 + (int64_t)entry.number + dice_below(&model->dice, 50);
        uint32_t partition = weir_partition_of_key(&entry.number, sizeof entry.number, PARTITIONS);
        assert_ok(traffic_send(model->producer,
                               ENVELOPE(.key = &entry.number, .key_size = sizeof entry.number,
                                        .timestamp_ns = entry.timestamp_ns),
                               entry.number, entry.size, PATIENCE_NS));
        model->entries[partition][model->ends[partition]++] = entry;
    }
}

static bool has_unread(const struct model *model, const struct reader *reader)
{
    return memcmp(reader->positions, model->ends, sizeof model->ends) != 0;
}

static void poll_and_compare(struct model *model, struct reader *reader)
{
    struct weir_message batch[TRAFFIC_BATCH];
    size_t capacity = 1 + dice_below(&model->dice, TRAFFIC_BATCH);
    bool is_due = has_unread(model, reader);
    int count =
        assert_ok(traffic_poll(reader->consumer, batch, capacity, is_due ? PATIENCE_NS : 0));
    assert_in_range(count, is_due, is_due ? capacity : 0);
    for (int i = 0; i < count; i++) {
        const struct weir_message *message = &batch[i];
        assert_int_equal(message->offset, reader->positions[message->partition]++);
        assert_true(message->offset < model->ends[message->partition]);
        const struct entry *entry = &model->entries[message->partition][message->offset];
        assert_int_equal(traffic_number(message), entry->number);
        assert_int_equal(message->value_size, entry->size);
        assert_int_equal(message->timestamp_ns, entry->timestamp_ns);
        assert_memory_equal(message->key, &entry->number, sizeof entry->number);
    }
}

static uint64_t sought(const struct model *model, uint32_t partition, uint32_t whence,
                       int64_t target)
{
    uint64_t offset = 0;
    switch (whence) {
    case WEIR_SEEK_END:
        return model->ends[partition];
    case WEIR_SEEK_OFFSET:
        return (uint64_t)target;
    case WEIR_SEEK_TIME:
        while (offset < model->ends[partition] &&
               model->entries[partition][offset].timestamp_ns < target) {
            offset++;
        }
        return offset;
    default:
        return 0;
    }
}

static void seek(struct model *model, struct reader *reader)
{
    uint32_t partition = dice_below(&model->dice, PARTITIONS);
    uint32_t whence = WEIR_SEEK_START + dice_below(&model->dice, 4);
    uint64_t range = whence == WEIR_SEEK_TIME ? model->published + 60 : model->ends[partition] + 1;
    int64_t target = dice_below(&model->dice, (uint32_t)range);
    fixture_store(model->fixture);
    assert_ok(weir_consumer_seek(reader->consumer, "alarms", partition, whence, target, &why));
    reader->positions[partition] = sought(model, partition, whence, target);
}

static void take_step(struct model *model)
{
    size_t index = dice_below(&model->dice, READERS);
    struct reader *reader = &model->readers[index];
    uint32_t choice = dice_below(&model->dice, 100);
    if (choice < 30) {
        publish(model);
    } else if (choice < 72) {
        poll_and_compare(model, reader);
    } else if (choice < 82) {
        seek(model, reader);
    } else if (choice < 94 && groups[index] != NULL) {
        traffic_commit(reader->consumer);
        memcpy(reader->commits, reader->positions, sizeof reader->commits);
    } else if (choice < 98) {
        assert_ok(weir_consumer_close(reader->consumer, &why));
        open_reader(model, index);
    } else {
        open_bus(model);
    }
}

static void run_round(void **state, struct model *model)
{
    uint32_t replicas = 1 + dice_below(&model->dice, 2);
    fixture_use_brokers(*state, replicas == 1 ? 0 : 3);
    model->fixture =
        fixture_start(state, 0,
                      TOPIC(.partitions = PARTITIONS, .replicas = replicas,
                            .segment_bytes = 4 * KIB << dice_below(&model->dice, 8),
                            .segment_messages = dice_one_in(&model->dice, 3) ? 37 : 0));
    open_bus(model);
    for (int step = 0; step < STEPS; step++) {
        take_step(model);
    }
    for (size_t i = 0; i < READERS; i++) {
        while (has_unread(model, &model->readers[i])) {
            poll_and_compare(model, &model->readers[i]);
        }
    }
    assert_int_equal(fixture_topic_info(model->fixture, "alarms").accepted, model->published);
    assert_ok(weir_bus_verify(model->fixture->bus, NULL, NULL, &why));
    fixture_wipe(model->fixture);
}

static void bus_behaves_as_lists_with_positions(void **state)
{
    static struct model model;
    for (uint32_t round = 0; round < quick_or_long(3, 300); round++) {
        memset(&model, 0, sizeof model);
        model.dice = dice_stream(round);
        run_round(state, &model);
    }
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        SEAM_TEST(bus_behaves_as_lists_with_positions),
    };
    check_select(argc, argv);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
