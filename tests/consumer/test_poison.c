/* Messages that fail or crash their handler, and the dead-letter topic. */
#include <signal.h>
#include <stdio.h>

#include "fixture.h"
#include "process.h"
#include "seam.h"
#include "traffic.h"

#define POISON 5
#define MESSAGES 10

static struct weir_consumer *join(struct fixture *fixture)
{
    return fixture_consumer(fixture, "alarms", CONSUMER(.group = "g", .dead_letter_topic = "dead"));
}

static struct fixture *start(void **state, const struct weir_topic_options *dead)
{
    const struct weir_header header = {"site", "north", 5};
    struct fixture *fixture = fixture_start(state, WEIR_OPEN_THREADLESS, NULL);
    fixture_topic(fixture, "dead", dead);
    traffic_publish(fixture_producer(fixture, "alarms"),
                    ENVELOPE(.key = "door", .key_size = 4, .headers = &header, .header_count = 1),
                    0, MESSAGES);
    fixture_store(fixture);
    return fixture;
}

static uint64_t committed(struct fixture *fixture)
{
    return fixture_cursor(fixture, "g", "alarms", 0).committed_offset;
}

static void expect_header(const struct weir_message *message, const char *name, const char *value)
{
    struct weir_header header = {0};
    size_t position = 0;
    do {
        assert_int_equal(weir_message_header(message, &position, &header), 1);
    } while (header.name == NULL || strcmp(header.name, name) != 0);
    assert_int_equal(header.value_size, strlen(value));
    assert_memory_equal(header.value, value, header.value_size);
}

static struct weir_message expect_only_dead_letter(struct fixture *fixture)
{
    struct weir_message letter = traffic_next(fixture_consumer(fixture, "dead", NULL));
    assert_int_equal(fixture_partition(fixture, "dead", 0).end_offset, 1);
    assert_int_equal(traffic_number(&letter), POISON);
    assert_memory_equal(letter.key, "door", 4);
    expect_header(&letter, "site", "north");
    expect_header(&letter, "weir.topic", "alarms");
    expect_header(&letter, "weir.partition", "0");
    expect_header(&letter, "weir.offset", "5");
    expect_header(&letter, "weir.group", "g");
    return letter;
}

/* Handles all that there is, rejects the poison, and returns how often that came. */
static uint32_t reject_poison(struct weir_consumer *consumer, uint32_t *handled)
{
    struct weir_message batch[MESSAGES];
    uint32_t rejections = 0;
    for (int count; (count = assert_ok(traffic_poll(consumer, batch, MESSAGES, 0))) > 0;) {
        for (int i = 0; i < count; i++) {
            if (batch[i].offset == POISON) {
                assert_int_equal(batch[i].attempts, rejections++);
                int result = weir_consumer_reject(consumer, &batch[i], "bad JSON", &why);
                assert_true(result == WEIR_OK || (result == WEIR_E_FULL && rejections == 3));
                break;
            }
            assert_int_equal(batch[i].offset, *handled + (*handled >= POISON));
            ++*handled;
        }
        traffic_commit(consumer);
    }
    return rejections;
}

static void rejected_message_is_retried_and_then_dead_lettered_alone(void **state)
{
    struct fixture *fixture = start(state, NULL);
    struct weir_consumer *consumer = join(fixture);
    struct weir_consumer *reader = fixture_consumer(fixture, "alarms", NULL);
    char id[WEIR_ID_SIZE];
    uint32_t handled = 0;
    assert_int_equal(reject_poison(consumer, &handled), 3);
    assert_int_equal(handled, MESSAGES - 1);
    assert_int_equal(committed(fixture), MESSAGES);
    assert_int_equal(traffic_stats(consumer).dead_lettered, 1);
    assert_int_equal(fixture_partition(fixture, "dead", 0).durable_offset, 1);
    traffic_expect(reader, 0, POISON);
    struct weir_message original = traffic_next(reader);
    weir_message_id(&original, id);
    struct weir_message letter = expect_only_dead_letter(fixture);
    expect_header(&letter, "weir.reason", "bad JSON");
    expect_header(&letter, "weir.id", id);
}

static void commit_never_passes_a_rejected_message(void **state)
{
    struct fixture *fixture = start(state, NULL);
    struct weir_consumer *consumer = join(fixture);
    struct weir_message batch[MESSAGES];
    assert_int_equal(traffic_poll(consumer, batch, MESSAGES, 0), MESSAGES);
    assert_ok(weir_consumer_reject(consumer, &batch[POISON], NULL, &why));
    traffic_commit(consumer);
    weir_consumer_commit_through(consumer, &batch[MESSAGES - 1], &why);
    assert_int_equal(committed(fixture), POISON);
    traffic_expect(consumer, POISON, MESSAGES - POISON);
    traffic_commit(consumer);
    assert_int_equal(fixture_topic_info(fixture, "dead").accepted, 0);
}

static void rejections_are_counted_across_reopens(void **state)
{
    struct fixture *fixture = start(state, NULL);
    struct weir_consumer *consumer = join(fixture);
    traffic_expect(consumer, 0, POISON);
    traffic_commit(consumer);
    for (uint32_t attempt = 0; attempt < 3; attempt++) {
        struct weir_message message = traffic_next(consumer);
        assert_int_equal(message.offset, POISON);
        assert_int_equal(message.attempts, attempt);
        assert_ok(weir_consumer_reject(consumer, &message, "again", &why));
        traffic_commit(consumer);
        fixture_reopen(fixture);
        consumer = join(fixture);
    }
    traffic_expect(consumer, POISON + 1, MESSAGES - POISON - 1);
    expect_only_dead_letter(fixture);
}

static void rejecting_needs_a_dead_letter_topic(void **state)
{
    struct fixture *fixture = start(state, NULL);
    struct weir_consumer *consumer = fixture_consumer(fixture, "alarms", CONSUMER(.group = "g"));
    struct weir_message message = traffic_next(consumer);
    assert_refused(weir_consumer_reject(consumer, &message, "later", &why), WEIR_E_INVALID,
                   "dead_letter_topic");
    traffic_expect(consumer, 1, 1);
}

static void only_a_message_of_the_last_batch_can_be_rejected(void **state)
{
    struct fixture *fixture = start(state, NULL);
    struct weir_consumer *consumer = join(fixture);
    struct weir_message old = traffic_next(consumer);
    traffic_commit(consumer);
    traffic_expect(consumer, 1, 3);
    assert_refused(weir_consumer_reject(consumer, &old, "late", &why), WEIR_E_INVALID, "batch");
    assert_refused(weir_consumer_reject(consumer, NULL, "none", &why), WEIR_E_INVALID, "");
    traffic_expect(consumer, 4, 1);
}

static void crash_on_poison(void *context)
{
    struct fixture *fixture = context;
    struct weir_message batch[MESSAGES];
    fixture_open(fixture);
    struct weir_consumer *consumer = join(fixture);
    for (int count; (count = assert_ok(traffic_poll(consumer, batch, MESSAGES, 0))) > 0;) {
        for (int i = 0; i < count; i++) {
            if (batch[i].offset == POISON) {
                raise(SIGKILL);
            }
        }
        traffic_commit(consumer);
    }
    fixture_close(fixture);
}

/* The first crash is in a batch, and cannot be blamed on any one message. */
static void crashes_are_counted_and_the_neighbours_are_spared(void **state)
{
    struct fixture *fixture = start(state, NULL);
    int crashes = 0;
    fixture_close(fixture);
    for (int end; (end = process_wait(process_fork(crash_on_poison, fixture))) != 0;) {
        assert_int_equal(end, SIGKILL);
        assert_true(++crashes < 10);
    }
    assert_in_range(crashes, 3, 4);
    fixture_open(fixture);
    assert_int_equal(committed(fixture), MESSAGES);
    expect_only_dead_letter(fixture);
}

static void batches_return_once_the_suspects_are_cleared(void **state)
{
    struct fixture *fixture = start(state, NULL);
    struct weir_message batch[MESSAGES];
    fixture_close(fixture);
    assert_int_equal(process_wait(process_fork(crash_on_poison, fixture)), SIGKILL);
    fixture_open(fixture);
    traffic_publish(fixture_producer(fixture, "alarms"), NULL, MESSAGES, MESSAGES);
    struct weir_consumer *consumer = join(fixture);
    for (uint64_t offset = 0; offset < MESSAGES; offset++) {
        assert_int_equal(traffic_poll(consumer, batch, MESSAGES, 0), 1);
        assert_int_equal(batch[0].offset, offset);
        traffic_commit(consumer);
    }
    assert_int_equal(traffic_poll(consumer, batch, MESSAGES, 0), MESSAGES);
}

static void crash_does_not_blame_a_message_of_another_partition(void **state)
{
    struct fixture *fixture = fixture_start(state, WEIR_OPEN_THREADLESS, TOPIC(.partitions = 3));
    struct weir_producer *producer = fixture_producer(fixture, "alarms");
    fixture_topic(fixture, "dead", NULL);
    for (uint32_t partition = 0; partition < 3; partition++) {
        traffic_publish(producer, TO_PARTITION(partition), 0, partition == 1 ? POISON + 2 : POISON);
    }
    fixture_close(fixture);
    for (int crashes = 0; process_wait(process_fork(crash_on_poison, fixture)) != 0;) {
        assert_true(++crashes < 10);
    }
    fixture_open(fixture);
    assert_int_equal(fixture_topic_info(fixture, "dead").accepted, 1);
    assert_int_equal(fixture_topic_info(fixture, "alarms").backlog, 0);
}

static void clean_closes_without_a_commit_blame_nobody(void **state)
{
    struct fixture *fixture = start(state, NULL);
    for (int run = 0; run < 6; run++) {
        struct weir_message message = traffic_next(join(fixture));
        assert_int_equal(message.offset, 0);
        assert_int_equal(message.attempts, 0);
        fixture_reopen(fixture);
    }
}

static void full_dead_letter_topic_holds_back_the_commit(void **state)
{
    struct fixture *fixture = start(state, TOPIC(.max_bytes = 128 * KIB));
    struct weir_consumer *consumer = join(fixture);
    uint64_t filling = traffic_fill(fixture_producer(fixture, "dead"), 0);
    uint32_t handled = 0;
    assert_int_equal(reject_poison(consumer, &handled), 3);
    traffic_commit(consumer);
    assert_int_equal(handled, POISON);
    assert_int_equal(committed(fixture), POISON);
    assert_ok(weir_topic_set(fixture->balancer, "dead", TOPIC(.max_bytes = MIB), &why));
    seam_pass(SEAM_MINUTE);
    traffic_expect(consumer, POISON + 1, MESSAGES - POISON - 1);
    struct weir_consumer *reader = fixture_consumer(fixture, "dead", NULL);
    traffic_expect(reader, 0, filling);
    struct weir_message letter = traffic_next(reader);
    expect_header(&letter, "weir.reason", "bad JSON");
    traffic_expect_none(reader);
}

static void largest_message_can_be_dead_lettered(void **state)
{
    static char bytes[WEIR_MAX_HEADER_BYTES - 6];
    const struct weir_header header = {"h", bytes, sizeof bytes};
    struct fixture *fixture = fixture_start(state, 0, NULL);
    struct weir_producer *producer = NULL;
    fixture_topic(fixture, "dead", NULL);
    assert_ok(weir_producer_open(fixture->bus, "alarms", PRODUCER(.ring_bytes = 4 * MIB), &producer,
                                 &why));
    assert_ok(traffic_send(producer, NULL, 0, 2 * MIB, PATIENCE_NS));
    traffic_publish(producer, ENVELOPE(.headers = &header, .header_count = 1), 1, 1);
    struct weir_consumer *consumer = fixture_consumer(
        fixture, "alarms", CONSUMER(.group = "g", .dead_letter_topic = "dead", .max_attempts = 1));
    for (int i = 0; i < 2; i++) {
        struct weir_message message = traffic_next(consumer);
        assert_ok(weir_consumer_reject(consumer, &message, "too large", &why));
    }
    traffic_expect(fixture_consumer(fixture, "dead", NULL), 0, 2);
}

static void every_partition_that_waits_for_a_dead_letter_resumes(void **state)
{
    struct fixture *fixture = fixture_start(state, WEIR_OPEN_THREADLESS, TOPIC(.partitions = 2));
    struct weir_producer *producer = fixture_producer(fixture, "alarms");
    fixture_topic(fixture, "dead", TOPIC(.max_bytes = 128 * KIB));
    traffic_fill(fixture_producer(fixture, "dead"), 0);
    struct weir_consumer *consumer = fixture_consumer(
        fixture, "alarms", CONSUMER(.group = "g", .dead_letter_topic = "dead", .max_attempts = 1));
    for (uint32_t partition = 0; partition < 2; partition++) {
        traffic_publish(producer, TO_PARTITION(partition), 0, 2);
        struct weir_message message = traffic_next(consumer);
        assert_refused(weir_consumer_reject(consumer, &message, NULL, &why), WEIR_E_FULL, "");
    }
    assert_ok(weir_topic_set(fixture->balancer, "dead", TOPIC(.max_bytes = MIB), &why));
    seam_pass(SEAM_MINUTE);
    for (uint32_t partition = 0; partition < 2; partition++) {
        struct weir_message message;
        assert_int_equal(traffic_poll(consumer, &message, 1, 0), 1);
        assert_int_equal(message.offset, 1);
    }
}

static void suspects_are_tried_beside_steady_traffic(void **state)
{
    const char *const topics[] = {"alarms", "critical"};
    struct fixture *fixture = fixture_start(state, WEIR_OPEN_THREADLESS, TOPIC(.partitions = 2));
    struct weir_consumer *consumer = NULL;
    struct weir_message batch[MESSAGES];
    fixture_topic(fixture, "dead", NULL);
    fixture_topic(fixture, "critical", TOPIC(.priority = 1));
    traffic_publish(fixture_producer(fixture, "alarms"), TO_PARTITION(1), 0, MESSAGES);
    fixture_close(fixture);
    assert_int_equal(process_wait(process_fork(crash_on_poison, fixture)), SIGKILL);
    fixture_open(fixture);
    struct weir_producer *beside = fixture_producer(fixture, "alarms");
    struct weir_producer *above = fixture_producer(fixture, "critical");
    assert_ok(weir_consumer_open(fixture->bus, topics, 2,
                                 CONSUMER(.group = "g", .dead_letter_topic = "dead"), &consumer,
                                 &why));
    for (uint64_t i = 0; i < 200; i++) {
        traffic_publish(beside, TO_PARTITION(0), i, 1);
        traffic_publish(above, NULL, i, 1);
        fixture_store(fixture);
        assert_ok(traffic_poll(consumer, batch, MESSAGES, 0));
        traffic_commit(consumer);
    }
    assert_int_equal(fixture_cursor(fixture, "g", "alarms", 1).committed_offset, MESSAGES);
    assert_in_range(fixture_cursor(fixture, "g", "alarms", 0).committed_offset, 150, 200);
    assert_in_range(fixture_cursor(fixture, "g", "critical", 0).committed_offset, 190, 200);
}

static void replay_after_crashes_comes_whole_and_in_batches(void **state)
{
    struct fixture *fixture = start(state, NULL);
    struct weir_message batch[MESSAGES];
    fixture_close(fixture);
    for (int crashes = 0; process_wait(process_fork(crash_on_poison, fixture)) != 0;) {
        assert_true(++crashes < 10);
    }
    fixture_open(fixture);
    struct weir_consumer *consumer = join(fixture);
    assert_ok(weir_consumer_seek(consumer, "alarms", 0, WEIR_SEEK_START, 0, &why));
    assert_int_equal(traffic_poll(consumer, batch, MESSAGES, 0), MESSAGES);
}

static void offset_of_a_dead_letter_is_not_given_out_again(void **state)
{
    struct fixture *fixture = start(state, NULL);
    struct weir_consumer *consumer = join(fixture);
    struct weir_message batch[MESSAGES];
    for (int attempt = 0; attempt < 3; attempt++) {
        assert_ok(traffic_poll(consumer, batch, MESSAGES, 0));
        assert_ok(weir_consumer_reject(consumer, &batch[attempt == 0 ? POISON : 0], NULL, &why));
    }
    /* A power cut that keeps the cursors file, and loses the messages. */
    const struct path image = scratch_join(fixture->root.text, "image");
    scratch_copy(fixture->store.text, image.text);
    fixture_wipe(fixture);
    assert_int_equal(rename(image.text, fixture->store.text), 0);
    scratch_remove(scratch_find(fixture->store.text, "broker-0/alarms.*/0/*.seg").text);
    seam_reboot();
    fixture_open(fixture);
    assert_true(fixture_partition(fixture, "alarms", 0).end_offset > POISON);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        SEAM_TEST(rejected_message_is_retried_and_then_dead_lettered_alone),
        SEAM_TEST(commit_never_passes_a_rejected_message),
        SEAM_TEST(rejections_are_counted_across_reopens),
        SEAM_TEST(rejecting_needs_a_dead_letter_topic),
        SEAM_TEST(only_a_message_of_the_last_batch_can_be_rejected),
        SEAM_TEST(crashes_are_counted_and_the_neighbours_are_spared),
        SEAM_TEST(batches_return_once_the_suspects_are_cleared),
        SEAM_TEST(crash_does_not_blame_a_message_of_another_partition),
        SEAM_TEST(clean_closes_without_a_commit_blame_nobody),
        SEAM_TEST(full_dead_letter_topic_holds_back_the_commit),
        SEAM_TEST(largest_message_can_be_dead_lettered),
        SEAM_TEST(every_partition_that_waits_for_a_dead_letter_resumes),
        SEAM_TEST(suspects_are_tried_beside_steady_traffic),
        SEAM_TEST(replay_after_crashes_comes_whole_and_in_batches),
        SEAM_TEST(offset_of_a_dead_letter_is_not_given_out_again),
    };
    check_select(argc, argv);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
