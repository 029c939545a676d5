/*
 * Relays with threads, which come and go while messages are published, and a far side that answers
 * from a thread of its own: late, in any order, and often with a retry.
 */
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "recorder.h"

#define KEYS 61U
#define IN_FLIGHT 96U
#define RELAYS 2U
#define POISON_EVERY 4999U

static const char *const topics[] = {"alarms", "critical"};

struct pending {
    struct weir_relay *relay;
    const struct weir_message *messages;
    uint64_t first_ticket;
    size_t count;
};

/* Message N has the key N % KEYS, so each key's numbers must first arrive in steps of KEYS. */
struct far_side {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct pending pending[RELAYS * IN_FLIGHT];
    size_t pending_count;
    uint64_t expected[KEYS];
    struct dice dice;
    bool is_done;
    _Atomic uint32_t arrived;
    _Atomic uint32_t faults;
};

static void take_batch(void *context, struct weir_relay *relay, uint64_t first_ticket,
                       const struct weir_message *messages, size_t count, size_t stride)
{
    struct far_side *side = context;

    (void)stride;
    pthread_mutex_lock(&side->lock);
    if (side->pending_count < COUNT_OF(side->pending)) {
        side->pending[side->pending_count++] =
            (struct pending){relay, messages, first_ticket, count};
    } else {
        side->faults++;
    }
    pthread_cond_signal(&side->changed);
    pthread_mutex_unlock(&side->lock);
}

static uint32_t receive(struct far_side *side, uint64_t number)
{
    uint64_t *expected = &side->expected[number % KEYS];

    side->faults += number > *expected;
    if (number == *expected) {
        *expected += KEYS;
        side->arrived++;
    }
    return number % POISON_EVERY == 0 ? WEIR_SINK_REFUSED : WEIR_SINK_DONE;
}

static void answer_batch(struct far_side *side, const struct pending *batch)
{
    bool has_failed[KEYS] = {false};
    uint32_t outcomes[IN_FLIGHT] = {0};

    for (size_t index = 0; index < batch->count; index++) {
        const uint64_t number = traffic_number(&batch->messages[index]);
        bool *is_retry = &has_failed[number % KEYS];

        *is_retry = *is_retry || dice_one_in(&side->dice, 20);
        outcomes[index] = *is_retry ? WEIR_SINK_RETRY : receive(side, number);
        /* It arrived, and the answer was lost. */
        if (dice_one_in(&side->dice, 50)) {
            *is_retry = true;
            outcomes[index] = WEIR_SINK_RETRY;
        }
    }
    for (size_t index = batch->count; index-- > 0;) {
        side->faults += weir_relay_acknowledge(batch->relay, batch->first_ticket + index, 1,
                                               outcomes[index], "poison", NULL) != WEIR_OK;
    }
}

static void *run_far_side(void *argument)
{
    struct far_side *side = argument;

    pthread_mutex_lock(&side->lock);
    while (!side->is_done) {
        if (side->pending_count == 0) {
            pthread_cond_wait(&side->changed, &side->lock);
            continue;
        }
        struct pending *place =
            &side->pending[dice_below(&side->dice, (uint32_t)side->pending_count)];
        const struct pending batch = *place;

        *place = side->pending[--side->pending_count];
        pthread_mutex_unlock(&side->lock);
        answer_batch(side, &batch);
        pthread_mutex_lock(&side->lock);
    }
    pthread_mutex_unlock(&side->lock);
    return NULL;
}

static struct weir_relay *open_relay(struct fixture *fixture, struct far_side *side)
{
    struct weir_relay *relay = NULL;

    assert_ok(weir_relay_open(fixture->bus, topics, COUNT_OF(topics),
                              RELAY(.sink = take_batch, .context = side,
                                    .dead_letter_topic = "dead", .batch_messages = 16,
                                    .in_flight_messages = IN_FLIGHT, .in_flight_bytes = 16 * KIB,
                                    .retry_min_ns = 1000, .retry_max_ns = 100000),
                              &relay, &why));
    return relay;
}

static void close_relay(struct weir_relay *relay)
{
    assert_ok(weir_relay_stop(relay, PATIENCE_NS, &why));
    assert_ok(weir_relay_close(relay, &why));
}

static void publish_while_relays_change(struct fixture *fixture, struct far_side *side,
                                        struct weir_relay **relays, uint32_t total)
{
    struct weir_producer *producers[] = {fixture_producer(fixture, topics[0]),
                                         fixture_producer(fixture, topics[1])};
    struct dice dice = dice_stream(1);

    for (uint32_t number = 0; number < total; number++) {
        const uint32_t key = number % KEYS;
        struct weir_relay **relay = &relays[dice_below(&dice, RELAYS)];

        assert_ok(traffic_send(producers[key % 4 == 0],
                               ENVELOPE(.key = &key, .key_size = sizeof key), number,
                               8 + dice_below(&dice, 400), PATIENCE_NS));
        if (dice_one_in(&dice, 1000)) {
            assert_eventually(side->arrived + 1000 > number);
            assert_in_range(fixture_relay_stats(*relay).in_flight_messages, 0, IN_FLIGHT);
            assert_in_range(fixture_relay_stats(*relay).in_flight_bytes, 0, 16 * KIB);
            close_relay(*relay);
            *relay = open_relay(fixture, side);
        }
    }
}

static void every_key_arrives_whole_and_in_order(void **state)
{
    struct fixture *fixture = fixture_start(state, 0, TOPIC(.partitions = 4));
    const uint32_t total = quick_or_long(20000, 1000000);
    static struct far_side side = {.lock = PTHREAD_MUTEX_INITIALIZER,
                                   .changed = PTHREAD_COND_INITIALIZER};
    pthread_t thread;

    side.dice = dice_stream(0);
    for (uint32_t key = 0; key < KEYS; key++) {
        side.expected[key] = key;
    }
    fixture_topic(fixture, "critical", TOPIC(.partitions = 2, .priority = 1));
    fixture_topic(fixture, "dead", NULL);
    assert_int_equal(pthread_create(&thread, NULL, run_far_side, &side), 0);
    struct weir_relay *relays[RELAYS] = {open_relay(fixture, &side), open_relay(fixture, &side)};

    publish_while_relays_change(fixture, &side, relays, total);
    assert_eventually(side.arrived == total || side.faults > 0);
    assert_eventually(fixture_topic_info(fixture, "alarms").backlog == 0);
    assert_eventually(fixture_topic_info(fixture, "critical").backlog == 0);
    close_relay(relays[0]);
    close_relay(relays[1]);
    pthread_mutex_lock(&side.lock);
    side.is_done = true;
    pthread_cond_signal(&side.changed);
    pthread_mutex_unlock(&side.lock);
    pthread_join(thread, NULL);
    assert_int_equal(side.faults, 0);
    assert_true(fixture_topic_info(fixture, "dead").messages >= (total - 1) / POISON_EVERY + 1);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(every_key_arrives_whole_and_in_order),
    };

    check_select(argc, argv);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
