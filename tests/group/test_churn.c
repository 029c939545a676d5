/*
 * Members on many threads join, leave and stall at random, under constant publishing.
 *
 * For each partition the test records its owner, its tenure and how far it has been handled.
 * Workers cannot assert, so they count faults.
 */
#include <inttypes.h>
#include <stdatomic.h>

#include "fixture.h"
#include "process.h"
#include "seam.h"
#include "traffic.h"

#define PARTITIONS 8
#define WORKERS 5
#define STALL_TIMEOUT_NS (4 * WEIR_MILLISECOND)

struct partition_state {
    const struct worker *owner; /* kept only where nobody stalls */
    const struct worker *reader;
    uint32_t tenure;
    uint64_t handled;
};

struct churn {
    struct fixture *fixture;
    struct weir_producer *producer;
    bool has_stalls;
    _Atomic int events_left;
    atomic_bool is_over;
    _Atomic uint32_t faults;
    _Atomic uint32_t losses;
    _Atomic uint32_t yields;
    uint64_t published;
    pthread_mutex_t lock;
    struct partition_state partitions[PARTITIONS];
    uint64_t repeats;
};

struct worker {
    struct churn *churn;
    struct dice dice;
    struct weir_consumer *consumer;
};

static void require(struct churn *churn, bool holds, const char *what)
{
    if (!holds && churn->faults++ < 10) {
        print_error("%s (last error: %s)\n", what, why.text);
    }
}

static void commit(struct worker *worker)
{
    int result = weir_consumer_commit(worker->consumer, &why);
    require(worker->churn,
            result == WEIR_OK || (result == WEIR_E_FENCED && worker->churn->has_stalls),
            "a commit failed");
}

static void note_change(void *context, struct weir_consumer *consumer, uint32_t change,
                        const char *topic, uint32_t partition)
{
    struct worker *worker = context;
    struct churn *churn = worker->churn;
    struct partition_state *known = &churn->partitions[partition];
    (void)consumer;
    (void)topic;
    if (change == WEIR_CHANGE_YIELDING) {
        commit(worker);
    }
    churn->losses += change == WEIR_CHANGE_LOST;
    churn->yields += change == WEIR_CHANGE_YIELDING;
    if (!churn->has_stalls) {
        pthread_mutex_lock(&churn->lock);
        require(churn, known->owner == (change == WEIR_CHANGE_GAINED ? NULL : worker),
                "two owners");
        known->owner = change == WEIR_CHANGE_GAINED ? worker : NULL;
        pthread_mutex_unlock(&churn->lock);
    }
}

static void handle(struct worker *worker, const struct weir_message *message)
{
    struct churn *churn = worker->churn;
    struct partition_state *known = &churn->partitions[message->partition];
    require(churn, traffic_number(message) == message->offset * PARTITIONS + message->partition,
            "a view holds the wrong bytes");
    require(churn, churn->has_stalls || known->owner == worker, "a message without ownership");
    if (known->reader == NULL || message->tenure > known->tenure) {
        known->tenure = message->tenure;
        known->reader = worker;
    }
    require(churn, message->tenure < known->tenure || known->reader == worker,
            "two owners in one tenure");
    require(churn, message->offset <= known->handled, "a message was skipped");
    if (message->offset == known->handled) {
        known->handled++;
    } else {
        churn->repeats++;
    }
}

static int work(struct worker *worker, int64_t stall_ns)
{
    struct weir_message batch[16];
    int count = traffic_poll(worker->consumer, batch, COUNT_OF(batch), WEIR_MILLISECOND / 4);
    require(worker->churn, count >= 0, "a poll failed");
    if (stall_ns > 0) {
        check_sleep(stall_ns);
    }
    pthread_mutex_lock(&worker->churn->lock);
    for (int i = 0; i < count; i++) {
        handle(worker, &batch[i]);
    }
    pthread_mutex_unlock(&worker->churn->lock);
    if (dice_one_in(&worker->dice, 2)) {
        commit(worker);
    }
    return count;
}

static void join(struct worker *worker)
{
    const char *topic = "alarms";
    struct churn *churn = worker->churn;
    int result = weir_consumer_open(
        churn->fixture->bus, &topic, 1,
        CONSUMER(.group = "g", .on_assignment = note_change, .context = worker,
                 .stall_timeout_ns = churn->has_stalls ? STALL_TIMEOUT_NS : SEAM_HOUR),
        &worker->consumer, &why);
    require(churn, result == WEIR_OK, "a join failed");
}

static void leave(struct worker *worker)
{
    require(worker->churn, weir_consumer_close(worker->consumer, &why) == 0, "a leave failed");
    worker->consumer = NULL;
}

static void *come_and_go(void *context)
{
    struct worker *worker = context;
    struct churn *churn = worker->churn;
    while (churn->events_left-- > 0) {
        if (worker->consumer == NULL) {
            join(worker);
        } else if (churn->has_stalls && dice_one_in(&worker->dice, 4)) {
            work(worker, 2 * STALL_TIMEOUT_NS);
        } else {
            leave(worker);
        }
        for (uint32_t i = dice_below(&worker->dice, 12); i > 0 && worker->consumer != NULL; i--) {
            work(worker, 0);
        }
    }
    leave(worker);
    return NULL;
}

static void *publish(void *context)
{
    struct churn *churn = context;
    while (!churn->is_over) {
        int result = traffic_send(churn->producer, TO_PARTITION(churn->published % PARTITIONS),
                                  churn->published, 64, WEIR_MILLISECOND);
        require(churn, result == WEIR_OK || result == WEIR_E_FULL || result == WEIR_E_AGAIN,
                "a publish failed");
        churn->published += result == WEIR_OK;
        if (churn->published % 64 == 0) {
            check_sleep(WEIR_MILLISECOND / 10);
        }
    }
    return NULL;
}

static void expect_all_handled(struct churn *churn)
{
    struct worker last = {churn, dice_stream(WORKERS), NULL};
    uint64_t handled = 0;
    fixture_store(churn->fixture);
    join(&last);
    while (work(&last, 0) > 0) {
    }
    leave(&last);
    for (size_t i = 0; i < PARTITIONS; i++) {
        handled += churn->partitions[i].handled;
    }
    print_message("%" PRIu64 " messages, %" PRIu64 " repeated; %u partitions yielded, %u lost\n",
                  churn->published, churn->repeats, churn->yields, churn->losses);
    assert_int_equal(churn->faults, 0);
    assert_int_equal(handled, churn->published);
}

static void run(void **state, struct churn *churn)
{
    struct worker workers[WORKERS];
    pthread_t threads[WORKERS];
    churn->fixture = fixture_start(state, 0, TOPIC(.partitions = PARTITIONS, .max_bytes = 2 * MIB));
    churn->producer = fixture_producer(churn->fixture, "alarms");
    churn->events_left = (int)quick_or_long(1000, 20000);
    pthread_t publisher = process_start_thread(publish, churn);
    for (size_t i = 0; i < WORKERS; i++) {
        workers[i] = (struct worker){churn, dice_stream(i), NULL};
        threads[i] = process_start_thread(come_and_go, &workers[i]);
    }
    for (size_t i = 0; i < WORKERS; i++) {
        process_join(threads[i]);
    }
    churn->is_over = true;
    process_join(publisher);
    expect_all_handled(churn);
}

static void graceful_hand_overs_lose_nothing_and_repeat_nothing(void **state)
{
    struct churn churn = {.lock = PTHREAD_MUTEX_INITIALIZER};
    run(state, &churn);
    assert_int_equal(churn.repeats, 0);
    assert_int_equal(churn.losses, 0);
    assert_true(churn.yields > 0);
}

static void stalls_lose_nothing_and_each_tenure_has_one_owner(void **state)
{
    struct churn churn = {.lock = PTHREAD_MUTEX_INITIALIZER, .has_stalls = true};
    run(state, &churn);
    assert_true(churn.losses > 0);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        SEAM_TEST(graceful_hand_overs_lose_nothing_and_repeat_nothing),
        SEAM_TEST(stalls_lose_nothing_and_each_tenure_has_one_owner),
    };
    check_select(argc, argv);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
