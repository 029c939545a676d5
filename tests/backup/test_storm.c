/* A hundred backups of a store that is flooded, and evicts, sheds and packs all the while. */
#include <stdatomic.h>

#include "fixture.h"
#include "process.h"
#include "seam.h"
#include "traffic.h"

/* Under the thread sanitizer, each backup takes seconds. */
#define BACKUPS (PROCESS_IS_SANITIZED ? 5 : 100)
#define TOPIC_BYTES (PROCESS_IS_SANITIZED ? 256 * KIB : MIB)
#define BUDGET_BYTES (6 * MIB)
#define PARTITIONS 2U
#define DEVICES 64U

enum {
    DROPPING,
    FAIR,
    REJECTING,
    TOPICS
};

static const char *const topics[TOPICS] = {"dropping", "fair", "rejecting"};

/* A message's number is its offset, since each topic has one producer that names the partition. */
struct storm {
    struct weir_producer *producers[TOPICS];
    struct weir_consumer *member;
    _Atomic uint64_t accepted[TOPICS][PARTITIONS];
    _Atomic int failure;
    atomic_bool is_over;
};

static void *flood(void *context)
{
    struct storm *storm = context;
    for (uint64_t turn = 0; !atomic_load(&storm->is_over); turn++) {
        const uint32_t partition = (uint32_t)(turn / TOPICS % PARTITIONS);
        _Atomic uint64_t *accepted = &storm->accepted[turn % TOPICS][partition];
        const uint64_t number = atomic_load(accepted);
        const uint32_t device = number % 8 == 0 ? (uint32_t)(number / 8 % DEVICES) : 0;
        const int result =
            traffic_send(storm->producers[turn % TOPICS],
                         ENVELOPE(.flags = WEIR_ENVELOPE_PARTITION, .partition = partition,
                                  .key = &device, .key_size = sizeof device),
                         number, TRAFFIC_VALUE_BYTES, WEIR_MILLISECOND);
        atomic_fetch_add(accepted, result == WEIR_OK);
        if (result < 0 && result != WEIR_E_AGAIN && result != WEIR_E_FULL) {
            atomic_store(&storm->failure, result);
        }
    }
    return NULL;
}

static void *consume(void *context)
{
    struct storm *storm = context;
    while (!atomic_load(&storm->is_over)) {
        struct weir_message batch[TRAFFIC_BATCH];
        int result = traffic_poll(storm->member, batch, TRAFFIC_BATCH, WEIR_MILLISECOND);
        if (result < 0 || (result = weir_consumer_commit(storm->member, NULL)) < 0) {
            atomic_store(&storm->failure, result);
        }
    }
    return NULL;
}

/* Reads from offset 0, or as the group. Returns the messages, and gives where each partition ends.
 */
static uint64_t read_copy(struct weir_bus *bus, uint32_t topic, const char *group,
                          uint64_t ends[PARTITIONS])
{
    struct weir_consumer *consumer = NULL;
    struct weir_message batch[TRAFFIC_BATCH];
    uint64_t messages = 0;
    assert_ok(
        weir_consumer_open(bus, &topics[topic], 1, CONSUMER(.group = group), &consumer, &why));
    for (int count = 1; count > 0;) {
        count = assert_ok(traffic_poll(consumer, batch, TRAFFIC_BATCH, 0));
        for (const struct weir_message *message = batch; message < batch + count; message++) {
            assert_true(group != NULL || message->first_offset == ends[message->partition]);
            ends[message->partition] = message->next_offset;
            if (message->kind == WEIR_KIND_GAP) {
                assert_null(group);
                assert_int_equal(message->reason, WEIR_GAP_EVICTED);
                assert_int_equal(message->count, message->next_offset - message->first_offset);
            } else {
                assert_int_equal(traffic_number(message), message->offset);
                messages++;
            }
        }
    }
    assert_ok(weir_consumer_close(consumer, &why));
    return messages;
}

static void note_accepted(const struct storm *storm, uint64_t counts[TOPICS][PARTITIONS])
{
    for (uint32_t at = 0; at < TOPICS * PARTITIONS; at++) {
        counts[at / PARTITIONS][at % PARTITIONS] =
            atomic_load(&storm->accepted[at / PARTITIONS][at % PARTITIONS]);
    }
}

static struct weir_backup_progress take_and_check(struct fixture *fixture,
                                                  const struct storm *storm, const char *target)
{
    uint64_t least[TOPICS][PARTITIONS];
    uint64_t most[TOPICS][PARTITIONS];
    struct weir_backup_progress progress = {.size = sizeof progress};
    struct weir_backup *backup = NULL;
    struct weir_bus *copy = NULL;
    uint64_t messages = 0;
    note_accepted(storm, least);
    assert_ok(weir_backup_open(fixture->bus, target,
                               SIZED(weir_backup_options, .hold_timeout_ns = PATIENCE_NS), &backup,
                               &why));
    note_accepted(storm, most);
    while (assert_ok(weir_backup_step(backup, &progress, &why)) > 0) {
        assert_in_range(fixture_stats(fixture).used_bytes, 0, BUDGET_BYTES);
    }
    weir_backup_close(backup);
    assert_ok(
        weir_bus_open(target, SIZED(weir_bus_options, .flags = WEIR_OPEN_READ_ONLY), &copy, &why));
    assert_ok(weir_bus_verify(copy, NULL, NULL, &why));
    for (uint32_t topic = 0; topic < TOPICS; topic++) {
        uint64_t ends[PARTITIONS] = {0};
        messages += read_copy(copy, topic, NULL, ends);
        for (uint32_t partition = 0; partition < PARTITIONS; partition++) {
            assert_in_range(ends[partition], least[topic][partition], most[topic][partition] + 1);
        }
    }
    assert_int_equal(messages, progress.messages);
    assert_ok(weir_bus_close(copy, &why));
    assert_ok(
        weir_bus_open(target, SIZED(weir_bus_options, .flags = WEIR_OPEN_THREADLESS), &copy, &why));
    read_copy(copy, REJECTING, "g", (uint64_t[PARTITIONS]){0});
    assert_ok(weir_bus_close(copy, &why));
    return progress;
}

static void start_storm(struct fixture *fixture, struct storm *storm)
{
    static const uint32_t policies[TOPICS] = {WEIR_FULL_DROP_OLDEST, WEIR_FULL_FAIR,
                                              WEIR_FULL_REJECT};
    fixture->options.budget_bytes = BUDGET_BYTES;
    fixture_open(fixture);
    for (uint32_t topic = 0; topic < TOPICS; topic++) {
        fixture_topic(fixture, topics[topic],
                      TOPIC(.partitions = PARTITIONS, .when_full = policies[topic],
                            .max_bytes = TOPIC_BYTES, .segment_bytes = TOPIC_BYTES / 32,
                            .compression = WEIR_COMPRESSION_DEFLATE));
        storm->producers[topic] = fixture_producer(fixture, topics[topic]);
    }
    storm->member = fixture_consumer(fixture, topics[REJECTING], CONSUMER(.group = "g"));
}

static void each_backup_verifies_and_is_a_prefix_with_exact_gaps(void **state)
{
    struct fixture *fixture = *state;
    static struct storm storm;
    const struct path target = scratch_join(fixture->root.text, "backup");
    uint64_t dropped = 0;
    start_storm(fixture, &storm);
    const pthread_t threads[] = {process_start_thread(flood, &storm),
                                 process_start_thread(consume, &storm)};
    assert_eventually(fixture_topic_info(fixture, topics[DROPPING]).evicted > 0 &&
                      fixture_topic_info(fixture, topics[FAIR]).shed > 0);
    const struct weir_topic_info before = fixture_topic_info(fixture, topics[DROPPING]);
    for (int round = 0;
         round < BACKUPS ||
         fixture_topic_info(fixture, topics[DROPPING]).rewritten_bytes == before.rewritten_bytes;
         round++) {
        assert_in_range(round, 0, 1000);
        dropped += take_and_check(fixture, &storm, target.text).dropped;
        scratch_remove(target.text);
    }
    atomic_store(&storm.is_over, true);
    process_join(threads[0]);
    process_join(threads[1]);
    const struct weir_topic_info after = fixture_topic_info(fixture, topics[DROPPING]);
    assert_int_equal(atomic_load(&storm.failure), WEIR_OK);
    assert_true(after.evicted > before.evicted && after.rewritten_bytes > before.rewritten_bytes);
    print_message("%llu evicted meanwhile, and %llu offsets dropped before their turn\n",
                  (unsigned long long)(after.evicted - before.evicted),
                  (unsigned long long)dropped);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        SEAM_TEST(each_backup_verifies_and_is_a_prefix_with_exact_gaps),
    };
    check_select(argc, argv);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
