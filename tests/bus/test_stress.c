/*
 * Random administration on several threads, beside producers that wait for ever and groups that
 * count what they get. Workers cannot assert, so they count faults.
 */
#include <stdatomic.h>

#include "fixture.h"
#include "process.h"
#include "seam.h"
#include "traffic.h"

#define BUDGET_BYTES (4 * MIB)
#define PARTITIONS 3
#define SENDERS 2 /* for each topic */
#define ADMINISTRATORS 2
#define SENDER_SHIFT 48U

enum subject {
    KEPT,  /* rejects, so that nothing may be missing */
    SHED,  /* drops the oldest */
    BRIEF, /* is deleted and made again */
    SUBJECTS
};

static const char *const names[SUBJECTS] = {"kept", "shed", "brief"};

struct tally {
    _Atomic uint64_t accepted;
    _Atomic uint64_t settled; /* delivered, or in a gap */
    uint64_t next[SENDERS][PARTITIONS];
};

struct stress {
    struct fixture *fixture;
    _Atomic int acts_left;
    _Atomic uint32_t running;
    _Atomic uint32_t faults;
    atomic_bool stops_sending;
    atomic_bool stops_reading;
    struct tally tallies[SUBJECTS];
};

struct worker {
    struct stress *stress;
    struct dice dice;
    enum subject subject;
    uint64_t sender;
    struct weir_consumer *consumer;
    void (*work)(struct worker *);
    pthread_t thread;
};

static void require(const struct worker *worker, bool holds, const char *what)
{
    if (!holds && worker->stress->faults++ < 10) {
        print_error("%s (last error: %s)\n", what, why.text);
    }
}

/* `refusals` has a bit for each code that a race may cause. */
#define MAY(code) (1U << (uint32_t) - (code))

static bool succeeds(const struct worker *worker, int result, uint32_t refusals, const char *what)
{
    require(worker, result >= 0 || (refusals & MAY(result)) != 0, what);
    return result >= 0;
}

static uint32_t may_vanish(enum subject subject)
{
    return subject == BRIEF ? MAY(WEIR_E_NOT_FOUND) : 0;
}

static void send_burst(struct worker *worker, struct weir_producer *producer, uint64_t *count)
{
    struct dice *dice = &worker->dice;
    for (uint32_t left = dice_below(dice, 400); left > 0; left--) {
        const size_t size = 8 + dice_below(dice, dice_one_in(dice, 20) ? 16000 : 500);
        const int result =
            traffic_send(producer, TO_PARTITION((uint32_t)(*count % PARTITIONS)),
                         worker->sender << SENDER_SHIFT | *count, size, WEIR_FOREVER);
        if (!succeeds(worker, result, may_vanish(worker->subject), "a publish failed")) {
            return;
        }
        ++*count;
        worker->stress->tallies[worker->subject].accepted++;
        if (dice_one_in(dice, 100)) {
            succeeds(worker, weir_producer_flush(producer, WEIR_LEVEL_DURABLE, WEIR_FOREVER, &why),
                     may_vanish(worker->subject) | MAY(WEIR_E_FULL), "a producer's flush failed");
        }
    }
}

static void send_messages(struct worker *worker)
{
    uint64_t count = 0;
    while (!worker->stress->stops_sending) {
        struct weir_producer *producer = NULL;
        const int result = weir_producer_open(worker->stress->fixture->bus, names[worker->subject],
                                              PRODUCER(.ring_bytes = 32 * KIB), &producer, &why);
        if (succeeds(worker, result, may_vanish(worker->subject) | MAY(WEIR_E_FULL),
                     "a producer did not open")) {
            send_burst(worker, producer, &count);
            succeeds(worker, weir_producer_close(producer, &why), MAY(WEIR_E_FULL),
                     "a producer did not close");
        }
    }
}

static void book(const struct worker *worker, const struct weir_message *message)
{
    struct tally *tally = &worker->stress->tallies[worker->subject];
    if (message->kind == WEIR_KIND_GAP) {
        require(worker,
                worker->subject == BRIEF ||
                    (worker->subject == SHED && message->reason == WEIR_GAP_EVICTED),
                "a gap without a cause");
    } else {
        const uint64_t sender = traffic_number(message) >> SENDER_SHIFT;
        const uint64_t count = traffic_number(message) - (sender << SENDER_SHIFT);
        uint64_t *next = &tally->next[sender % SENDERS][message->partition];
        require(worker, sender < SENDERS && count % PARTITIONS == message->partition,
                "a view holds the wrong bytes");
        require(worker, count / PARTITIONS >= *next, "a message came twice or out of order");
        require(worker, worker->subject != KEPT || count / PARTITIONS == *next,
                "a message was skipped");
        *next = count / PARTITIONS + 1;
    }
    tally->settled += message->count;
}

static struct weir_consumer *join(struct fixture *fixture, enum subject subject)
{
    return fixture_consumer(fixture, names[subject],
                            CONSUMER(.group = names[subject], .stall_timeout_ns = SEAM_HOUR));
}

static void read_messages(struct worker *worker)
{
    struct weir_consumer *consumer = worker->consumer;
    struct weir_message batch[TRAFFIC_BATCH];
    while (!worker->stress->stops_reading) {
        const int count = traffic_poll(consumer, batch, COUNT_OF(batch), WEIR_FOREVER);
        succeeds(worker, count, 0, "a poll failed");
        if (dice_one_in(&worker->dice, 16)) {
            check_sleep(2 * WEIR_MILLISECOND);
        }
        for (int i = 0; i < count; i++) {
            book(worker, &batch[i]);
        }
        succeeds(worker, weir_consumer_commit(consumer, &why),
                 worker->subject == BRIEF ? MAY(WEIR_E_FENCED) : 0, "a commit failed");
    }
}

static struct weir_topic_options draw_options(struct dice *dice, enum subject subject)
{
    const bool drops = subject == SHED || (subject == BRIEF && dice_one_in(dice, 2));
    return *TOPIC(.partitions = PARTITIONS, .replicas = 1 + dice_below(dice, 2),
                  .when_full = drops ? WEIR_FULL_DROP_OLDEST : WEIR_FULL_REJECT,
                  .priority = (int32_t)dice_below(dice, 3),
                  .segment_bytes = 4 * KIB << dice_below(dice, 6),
                  .max_bytes = dice_one_in(dice, 3) ? 0 : 256 * KIB << dice_below(dice, 3),
                  .reserve_bytes = 256 * KIB * dice_below(dice, 2));
}

static void change_topic(struct worker *worker)
{
    struct weir_balancer *balancer = worker->stress->fixture->balancer;
    const enum subject subject = (enum subject)dice_below(&worker->dice, SUBJECTS);
    const struct weir_topic_options options = draw_options(&worker->dice, subject);
    const uint32_t unfit = MAY(WEIR_E_FULL) | MAY(WEIR_E_LIMIT);
    if (subject == BRIEF && dice_one_in(&worker->dice, 2)) {
        succeeds(worker, weir_topic_delete(balancer, names[BRIEF], &why), may_vanish(BRIEF),
                 "a topic was not deleted");
        succeeds(worker, weir_topic_create(balancer, names[BRIEF], &options, &why),
                 unfit | MAY(WEIR_E_EXISTS), "a topic was not made");
    } else {
        succeeds(worker, weir_topic_set(balancer, names[subject], &options, &why),
                 unfit | may_vanish(subject), "a topic was not changed");
    }
}

static void change_brokers(struct worker *worker)
{
    struct fixture *fixture = worker->stress->fixture;
    const uint32_t broker = dice_below(&worker->dice, FIXTURE_MAX_BROKERS);
    const int64_t timeout_ns = dice_below(&worker->dice, 50) * WEIR_MILLISECOND;
    switch (dice_below(&worker->dice, 3)) {
    case 0:
        succeeds(worker,
                 weir_broker_add(fixture->balancer, fixture->brokers[broker].text,
                                 dice_below(&worker->dice, 2), &why),
                 0, "a broker was not added");
        break;
    case 1:
        succeeds(worker, weir_broker_remove(fixture->balancer, broker, timeout_ns, &why),
                 MAY(WEIR_E_AGAIN) | MAY(WEIR_E_NOT_FOUND) | MAY(WEIR_E_LIMIT) | MAY(WEIR_E_FULL),
                 "a broker was not removed");
        break;
    default:
        succeeds(worker, weir_broker_rebalance(fixture->balancer, timeout_ns, &why),
                 MAY(WEIR_E_AGAIN) | MAY(WEIR_E_FULL), "a rebalance failed");
    }
}

static void judge_finding(void *context, const struct weir_finding *finding)
{
    /* A topic that was just given another replica lacks it for a while. */
    require(context, strstr(finding->text, "1 of its 2") != NULL, finding->text);
}

static void inspect(struct worker *worker)
{
    struct weir_bus *bus = worker->stress->fixture->bus;
    struct weir_bus_stats stats = {.size = sizeof stats};
    char text[64];
    succeeds(worker, weir_bus_get_stats(bus, &stats, &why), 0, "no statistics");
    require(worker, stats.used_bytes <= BUDGET_BYTES, "the budget is exceeded");
    switch (dice_below(&worker->dice, 3)) {
    case 0:
        succeeds(worker, weir_bus_verify(bus, judge_finding, worker, &why), MAY(WEIR_E_DAMAGED),
                 "a verification failed");
        break;
    case 1:
        succeeds(worker, weir_bus_metrics(bus, text, sizeof text, &why), 0, "no metrics");
        break;
    default:
        succeeds(worker, weir_bus_flush(bus, WEIR_LEVEL_DURABLE, WEIR_FOREVER, &why),
                 MAY(WEIR_E_FULL), "a flush failed");
    }
}

static void administer(struct worker *worker)
{
    static void (*const acts[])(struct worker *) = {change_topic, change_brokers, inspect};
    while (worker->stress->acts_left-- > 0) {
        acts[dice_below(&worker->dice, COUNT_OF(acts))](worker);
        check_sleep(dice_below(&worker->dice, 3) * WEIR_MILLISECOND);
    }
    worker->stress->stops_sending = true;
}

static void *run_worker(void *context)
{
    struct worker *worker = context;
    worker->work(worker);
    worker->stress->running--;
    return NULL;
}

static void start_worker(struct worker *worker, void (*work)(struct worker *))
{
    worker->work = work;
    worker->stress->running++;
    worker->thread = process_start_thread(run_worker, worker);
}

static void run_round(struct fixture *fixture, struct stress *stress, uint32_t round)
{
    struct worker workers[SUBJECTS * (1 + SENDERS) + ADMINISTRATORS];
    for (uint32_t i = 0; i < COUNT_OF(workers); i++) {
        workers[i] = (struct worker){.stress = stress,
                                     .dice = dice_stream(round * COUNT_OF(workers) + i),
                                     .subject = (enum subject)(i % SUBJECTS),
                                     .sender = i / SUBJECTS % SENDERS};
        if (i < SUBJECTS) {
            const struct weir_topic_options options = draw_options(&workers[i].dice, i);
            fixture_topic(fixture, names[i], &options);
            workers[i].consumer = join(fixture, workers[i].subject);
        }
        start_worker(&workers[i], i < SUBJECTS                   ? read_messages
                                  : i < SUBJECTS * (1 + SENDERS) ? send_messages
                                                                 : administer);
    }
    assert_eventually(stress->running == SUBJECTS);
    assert_eventually(stress->tallies[KEPT].settled == stress->tallies[KEPT].accepted);
    assert_eventually(stress->tallies[SHED].settled == stress->tallies[SHED].accepted);
    stress->stops_reading = true;
    for (uint32_t i = 0; i < COUNT_OF(workers); i++) {
        weir_consumer_wake(workers[i].consumer);
        process_join(workers[i].thread);
    }
    assert_int_equal(stress->faults, 0);
}

static void administration_beside_traffic_loses_nothing_and_blocks_nobody(void **state)
{
    struct fixture *fixture = *state;
    for (uint32_t round = 0; round < quick_or_long(2, 100); round++) {
        struct stress stress = {.fixture = fixture, .acts_left = 150};
        fixture_use_brokers(fixture, FIXTURE_MAX_BROKERS);
        fixture->options.budget_bytes = BUDGET_BYTES;
        /* No periodic checkpoint, which would make up for a lost wake-up. */
        fixture->options.sync_interval_ns = round % 2 == 0 ? -1 : 10 * WEIR_MILLISECOND;
        fixture_open(fixture);
        run_round(fixture, &stress, round);
        assert_ok(weir_broker_rebalance(fixture->balancer, PATIENCE_NS, &why));
        fixture_reopen(fixture);
        assert_ok(weir_bus_verify(fixture->bus, NULL, NULL, &why));
        for (enum subject subject = KEPT; subject <= SHED; subject++) {
            const struct weir_topic_info info = fixture_topic_info(fixture, names[subject]);
            assert_int_equal(info.accepted, stress.tallies[subject].accepted);
            assert_int_equal(info.backlog, 0);
        }
        assert_in_range(scratch_disk_bytes(fixture->root.text), 0, BUDGET_BYTES);
        fixture_wipe(fixture);
    }
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        SEAM_TEST(administration_beside_traffic_loses_nothing_and_blocks_nobody),
    };
    check_select(argc, argv);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
