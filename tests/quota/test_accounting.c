/*
 * For every group, across closes and kills, and counting each message once:
 *
 *     accepted = delivered + folded + in gaps + dead-lettered + still pending
 *
 * Each run of the bus is a child that acts at random and writes what it sees into shared memory.
 * A message is known by its partition and offset, which is also its number. Its key is its offset
 * modulo KEYS, so a summary's range, less the gaps, tells which messages it stands for.
 */
#include <inttypes.h>
#include <signal.h>
#include <sys/mman.h>

#include "fixture.h"
#include "process.h"
#include "seam.h"
#include "traffic.h"

#define PARTITIONS 2
#define KEYS 7
#define RUNS 8
#define STEPS 80
#define MAX_BURST 150
#define MAX_OFFSETS (RUNS * STEPS * MAX_BURST)

enum group {
    PLAIN,
    FOLDING,
    CATCHING_UP,
    REJECTING,
    GROUPS
};
enum outcome {
    PENDING,
    DELIVERED,
    FOLDED,
    IN_GAP,
    DEAD_LETTERED,
    OUTCOMES
};

struct tally {
    struct fixture *fixture;
    struct dice dice;
    int64_t passed_ns; /* in the child, so that the parent's clock can follow */
    uint64_t accepted[PARTITIONS];
    uint8_t run;
    uint8_t missed_in[GROUPS][PARTITIONS][MAX_OFFSETS]; /* the last run that had it in a gap */
    uint8_t outcomes[GROUPS][PARTITIONS][MAX_OFFSETS];
};

static const struct weir_consumer_options options[GROUPS] = {
    {sizeof *options, .group = "plain"},
    {sizeof *options, .group = "folding", .fold_window_ns = WEIR_SECOND, .fold_keys = 10},
    {sizeof *options, .group = "catching-up", .catch_up_messages = 100},
    {sizeof *options, .group = "rejecting", .dead_letter_topic = "dead", .max_attempts = 2},
};

/* After a restart a message may be seen again. Its first outcome counts. */
static void record(struct tally *tally, enum group group, uint32_t partition, uint64_t offset,
                   enum outcome outcome)
{
    assert_true(partition < PARTITIONS && offset < tally->accepted[partition]);
    if (tally->outcomes[group][partition][offset] == PENDING) {
        tally->outcomes[group][partition][offset] = (uint8_t)outcome;
    }
}

static void book_message(struct tally *tally, enum group group, const struct weir_message *message)
{
    bool is_gap = message->kind == WEIR_KIND_GAP;
    uint64_t count = 0;
    for (uint64_t offset = message->first_offset; offset < message->next_offset;
         offset += is_gap ? 1 : KEYS) {
        uint8_t *missed_in = &tally->missed_in[group][message->partition][offset];
        if (!is_gap && *missed_in == tally->run) {
            continue;
        }
        *missed_in = is_gap ? tally->run : *missed_in;
        count++;
        enum outcome outcome = offset == message->offset ? DELIVERED : FOLDED;
        record(tally, group, message->partition, offset, is_gap ? IN_GAP : outcome);
    }
    assert_int_equal(message->count, count);
    if (is_gap) {
        assert_true(message->reason == WEIR_GAP_EVICTED || message->reason == WEIR_GAP_EXPIRED);
        assert_true(message->next_offset <=
                    fixture_partition(tally->fixture, "alarms", message->partition).start_offset);
    } else {
        assert_int_equal(traffic_number(message), message->offset);
    }
}

static int consume(struct tally *tally, enum group group, struct weir_consumer *consumer)
{
    struct weir_message batch[TRAFFIC_BATCH];
    bool is_skipped[PARTITIONS] = {false};
    int count = assert_ok(traffic_poll(consumer, batch, 1 + dice_below(&tally->dice, 64), 0));
    for (int i = 0; i < count; i++) {
        const struct weir_message *message = &batch[i];
        if (is_skipped[message->partition]) {
            continue;
        }
        if (group == REJECTING && message->kind == WEIR_KIND_MESSAGE &&
            message->offset % 97 == 13) {
            assert_ok(weir_consumer_reject(consumer, message, "poison", &why));
            is_skipped[message->partition] = true;
        } else {
            book_message(tally, group, message);
        }
    }
    if (group == REJECTING || !dice_one_in(&tally->dice, 4)) {
        traffic_commit(consumer);
    }
    weir_consumer_release(consumer);
    return count;
}

static void publish(struct tally *tally, struct weir_producer *producer)
{
    uint32_t partition = dice_below(&tally->dice, PARTITIONS);
    for (uint32_t burst = dice_below(&tally->dice, MAX_BURST); burst > 0; burst--) {
        uint64_t offset = tally->accepted[partition];
        uint8_t key = (uint8_t)(offset % KEYS);
        const struct weir_header origin = {"partition", partition == 0 ? "0" : "1", 1};
        int result = traffic_send(producer,
                                  ENVELOPE(.flags = WEIR_ENVELOPE_PARTITION, .partition = partition,
                                           .key = &key, .key_size = 1, .headers = &origin,
                                           .header_count = 1),
                                  offset, TRAFFIC_VALUE_BYTES, 0);
        assert_true(result == WEIR_OK || result == WEIR_E_FULL || result == WEIR_E_AGAIN);
        tally->accepted[partition] += result == WEIR_OK;
    }
}

static void live(void *context)
{
    struct tally *tally = context;
    struct weir_consumer *consumers[GROUPS];
    fixture_open(tally->fixture);
    struct weir_producer *producer = fixture_producer(tally->fixture, "alarms");
    for (size_t group = 0; group < GROUPS; group++) {
        consumers[group] = fixture_consumer(tally->fixture, "alarms", &options[group]);
    }
    for (uint32_t steps = dice_below(&tally->dice, STEPS); steps > 0; steps--) {
        publish(tally, producer);
        for (uint32_t polls = dice_below(&tally->dice, 12); polls > 0; polls--) {
            enum group group = (enum group)dice_below(&tally->dice, GROUPS);
            consume(tally, group, consumers[group]);
        }
        int64_t span_ns = dice_one_in(&tally->dice, 60) ? SEAM_HOUR : WEIR_SECOND / 4;
        seam_pass(span_ns);
        tally->passed_ns += span_ns;
        fixture_step(tally->fixture);
    }
    publish(tally, producer);
    if (dice_one_in(&tally->dice, 2)) {
        raise(SIGKILL);
    }
    fixture_close(tally->fixture);
}

static void book_dead_letters(struct tally *tally)
{
    struct weir_consumer *reader = fixture_consumer(tally->fixture, "dead", NULL);
    struct weir_message letter;
    while (assert_ok(traffic_poll(reader, &letter, 1, 0)) == 1) {
        struct weir_header header = {"", "", 0};
        for (size_t position = 0; strcmp(header.name, "partition") != 0;) {
            assert_int_equal(weir_message_header(&letter, &position, &header), 1);
        }
        assert_int_equal(traffic_number(&letter) % 97, 13);
        record(tally, REJECTING, *(const char *)header.value == '1', traffic_number(&letter),
               DEAD_LETTERED);
    }
    assert_ok(weir_consumer_close(reader, &why));
}

/* Every message below a commit is accounted for, and those retained above it are the lag. */
static void audit(struct tally *tally, enum group group, uint64_t totals[OUTCOMES])
{
    for (uint32_t partition = 0; partition < PARTITIONS; partition++) {
        struct weir_group_info cursor =
            fixture_cursor(tally->fixture, options[group].group, "alarms", partition);
        uint64_t start = fixture_partition(tally->fixture, "alarms", partition).start_offset;
        assert_int_equal(tally->accepted[partition] - cursor.lag_messages,
                         start > cursor.committed_offset ? start : cursor.committed_offset);
        for (uint64_t offset = 0; offset < tally->accepted[partition]; offset++) {
            uint8_t outcome = tally->outcomes[group][partition][offset];
            assert_true(outcome != PENDING || offset >= cursor.committed_offset);
            totals[outcome]++;
        }
    }
}

static void audit_all(struct tally *tally, uint64_t totals[OUTCOMES])
{
    fixture_store(tally->fixture);
    book_dead_letters(tally);
    assert_int_equal(fixture_topic_info(tally->fixture, "alarms").accepted,
                     tally->accepted[0] + tally->accepted[1]);
    for (int group = 0; group < GROUPS; group++) {
        audit(tally, (enum group)group, totals);
    }
}

static void finish(struct tally *tally, enum group group)
{
    struct weir_consumer *consumer = fixture_consumer(tally->fixture, "alarms", &options[group]);
    while (consume(tally, group, consumer) > 0 || traffic_stats(consumer).held > 0) {
        weir_consumer_close_windows(consumer);
    }
    traffic_commit(consumer);
}

static void run_round(void **state, struct tally *tally, uint32_t when_full,
                      uint64_t totals[OUTCOMES])
{
    struct fixture *fixture =
        fixture_start(state, WEIR_OPEN_THREADLESS,
                      TOPIC(.partitions = PARTITIONS, .when_full = when_full,
                            .max_bytes = 256 * KIB, .max_age_ns = 30 * SEAM_MINUTE));
    tally->fixture = fixture;
    fixture_topic(fixture, "dead", NULL);
    for (tally->run = 1; tally->run <= RUNS; tally->run++) {
        fixture_close(fixture);
        int end = process_wait(process_fork(live, tally));
        assert_true(end == 0 || end == SIGKILL);
        seam_pass(tally->passed_ns);
        tally->passed_ns = 0;
        fixture_open(fixture);
        audit_all(tally, (uint64_t[OUTCOMES]){0});
    }
    for (int group = 0; group < GROUPS; group++) {
        finish(tally, (enum group)group);
    }
    audit_all(tally, totals);
    fixture_wipe(fixture);
}

static void every_accepted_message_has_one_outcome_in_every_group(void **state)
{
    uint64_t totals[OUTCOMES] = {0};
    for (uint32_t round = 0; round < quick_or_long(2, 200); round++) {
        struct tally *tally =
            mmap(NULL, sizeof *tally, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
        assert_true(tally != MAP_FAILED);
        tally->dice = dice_stream(round);
        run_round(state, tally, round % 2 == 0 ? WEIR_FULL_DROP_OLDEST : WEIR_FULL_REJECT, totals);
        munmap(tally, sizeof *tally);
    }
    print_message("%" PRIu64 " delivered, %" PRIu64 " folded, %" PRIu64 " in gaps, %" PRIu64
                  " dead-lettered\n",
                  totals[DELIVERED], totals[FOLDED], totals[IN_GAP], totals[DEAD_LETTERED]);
    assert_int_equal(totals[PENDING], 0);
    for (int outcome = DELIVERED; outcome < OUTCOMES; outcome++) {
        assert_true(totals[outcome] > 0);
    }
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        SEAM_TEST(every_accepted_message_has_one_outcome_in_every_group),
    };
    check_select(argc, argv);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
