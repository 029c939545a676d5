#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

#include "fixture.h"
#include "seam.h"
#include "traffic.h"

struct meeting {
    _Atomic bool is_open;
    _Atomic uint32_t writers; /* that are inside a write to a segment */
    _Atomic bool has_met;
};

/* A write goes on only once another is under way, or when patience ends. */
static void wait_for_another_writer(void *context, struct seam_call *call)
{
    struct meeting *meeting = context;
    if (call->kind != CALL_WRITE || call->is_over || !atomic_load(&meeting->is_open) ||
        call->position == 0) {
        return;
    }
    if (atomic_fetch_add(&meeting->writers, 1) > 0) {
        atomic_store(&meeting->has_met, true);
    }
    for (int64_t waits = 0;
         waits < PATIENCE_NS / WEIR_MILLISECOND && !atomic_load(&meeting->has_met); waits++) {
        usleep(1000);
    }
    atomic_fetch_sub(&meeting->writers, 1);
}

static void *flush(void *producer)
{
    return weir_producer_flush(producer, WEIR_LEVEL_STORED, PATIENCE_NS, NULL) == WEIR_OK ? producer
                                                                                          : NULL;
}

static void two_brokers_take_the_appends_of_one_topic_at_once(void **state)
{
    static struct meeting meeting;
    struct fixture *fixture = *state;
    fixture_use_brokers(fixture, 2);
    fixture->options.append_mode = WEIR_APPEND_PWRITE;
    fixture_start(state, WEIR_OPEN_THREADLESS, TOPIC(.partitions = 2));
    assert_int_not_equal(fixture_partition(fixture, "alarms", 0).current_mask,
                         fixture_partition(fixture, "alarms", 1).current_mask);
    struct weir_producer *producers[2];
    pthread_t threads[2];
    for (uint32_t at = 0; at < 2; at++) {
        producers[at] = fixture_producer(fixture, "alarms");
        assert_ok(traffic_send(producers[at], TO_PARTITION(at), at, 100, 0));
    }
    seam_watch(wait_for_another_writer, &meeting);
    atomic_store(&meeting.is_open, true);
    for (uint32_t at = 0; at < 2; at++) {
        assert_int_equal(pthread_create(&threads[at], NULL, flush, producers[at]), 0);
    }
    for (uint32_t at = 0; at < 2; at++) {
        void *result = NULL;
        assert_int_equal(pthread_join(threads[at], &result), 0);
        assert_non_null(result);
    }
    atomic_store(&meeting.is_open, false);
    assert_true(atomic_load(&meeting.has_met));
}

#define RUN 20U

/* Runs of messages with the same sizes. The round decides whether a key, a header or a size
 * changes. */
static void publish_runs(struct weir_producer *producer, uint32_t round)
{
    const struct weir_header header = {.name = "unit", .value = "volt", .value_size = 4};
    for (uint32_t at = 0; at < 3 * RUN; at++) {
        const uint32_t shape = round + at / RUN * (round % 5);
        const bool has_key = shape % 2 != 0;
        assert_ok(
            traffic_send(producer,
                         ENVELOPE(.key = has_key ? &at : NULL, .key_size = has_key ? sizeof at : 0,
                                  .headers = &header, .header_count = shape / 2 % 2),
                         round * 3 * RUN + at, 197 + shape / 4 % 3 * 40, 0));
    }
}

/* The two may lie in different mappings. */
static void expect_same(const struct weir_message *message, struct weir_message other)
{
    const size_t from = offsetof(struct weir_message, offset);
    other.tenure = message->tenure;
    assert_memory_equal((const char *)message + from, (const char *)&other + from,
                        sizeof other - from);
    assert_int_equal(message->key == NULL, other.key == NULL);
    assert_memory_equal(message->key, other.key, other.key_size);
    assert_memory_equal(message->headers, other.headers, other.headers_size);
}

/* The consumer that drains trusts the records and takes short cuts. The other verifies each. */
static void first_and_later_readers_get_the_same_messages(void **state)
{
    ((struct fixture *)*state)->options.append_mode = WEIR_APPEND_MAPPED;
    struct fixture *fixture =
        fixture_start(state, WEIR_OPEN_THREADLESS, TOPIC(.segment_bytes = 64 * KIB));
    struct weir_producer *producer = fixture_producer(fixture, "alarms");
    struct weir_consumer *first = fixture_consumer(fixture, "alarms", NULL);
    struct weir_consumer *later = fixture_consumer(fixture, "alarms", NULL);
    struct weir_message trusted[TRAFFIC_BATCH];
    for (uint32_t round = 0, next = 0; round < 120; round++) {
        publish_runs(producer, round);
        for (int count = 0; (count = traffic_poll(first, trusted, TRAFFIC_BATCH, 0)) > 0;) {
            for (int at = 0; at < count; at++, next++) {
                assert_int_equal(traffic_number(&trusted[at]), next);
                expect_same(&trusted[at], traffic_next(later));
            }
        }
        assert_int_equal(next, (round + 1) * 3 * RUN);
    }
}

/* Mostly short. Some lie around the largest that is drained in one pass, and a few far above. */
static size_t size_of_mixed(uint64_t number)
{
    if (number % 97 < 2) {
        return 928 + number % 33;
    }
    return number % 1009 == 0 ? 5000 : 8 + number % 61;
}

/* Credit that a drain failed to give back would soon fill this topic. */
static void mixed_sizes_keep_their_sequence_and_credit_as_the_ring_wraps(void **state)
{
    struct fixture *fixture = fixture_start(state, 0, TOPIC(.max_bytes = 512 * KIB));
    struct weir_producer *producer = NULL;
    assert_ok(weir_producer_open(fixture->bus, "alarms", PRODUCER(.ring_bytes = 32 * KIB),
                                 &producer, &why));
    struct weir_consumer *consumer =
        fixture_consumer(fixture, "alarms", CONSUMER(.group = "readers"));
    for (uint64_t round = 0, first = 0; round < 400; first += round++) {
        for (uint64_t number = first; number < first + round; number++) {
            assert_ok(traffic_send(producer, NULL, number, size_of_mixed(number), PATIENCE_NS));
        }
        /* A consumer would trust what it has drained itself. */
        fixture_store(fixture);
        for (uint64_t number = first; number < first + round; number++) {
            const struct weir_message message = traffic_next(consumer);
            assert_int_equal(traffic_number(&message), number);
            assert_int_equal(message.sequence, number);
            assert_int_equal(message.value_size, size_of_mixed(number));
        }
        traffic_commit(consumer);
    }
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        SEAM_TEST(two_brokers_take_the_appends_of_one_topic_at_once),
        SEAM_TEST(first_and_later_readers_get_the_same_messages),
        SEAM_TEST(mixed_sizes_keep_their_sequence_and_credit_as_the_ring_wraps),
    };
    check_select(argc, argv);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
