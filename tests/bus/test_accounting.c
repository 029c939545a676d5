/*
 * For every group, across closes and kills, and counting each message once:
 *
 *     accepted = delivered + folded + in gaps + dead-lettered + still pending
 *
 * Each life of the bus is a child that acts at random and writes what it sees into shared memory.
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
#define LIVES 8
#define STEPS 80
#define MAX_BURST 150
#define MAX_OFFSETS (LIVES * STEPS * MAX_BURST)

enum group {
    PLAIN,
    FOLDING,
    CATCHING_UP,
    REJECTING,
    GROUPS
};
enum fate {
    PENDING,
    DELIVERED,
    FOLDED,
    IN_GAP,
    DEAD_LETTERED,
    FATES
};

struct books {
    struct fixture *fixture;
    struct dice dice;
    int64_t passed_ns; /* in the child, so that the parent's clock can follow */
    uint64_t accepted[PARTITIONS];
    uint8_t life;
    uint8_t missed_in[GROUPS][PARTITIONS][MAX_OFFSETS]; /* the last life that had it in a gap */
    uint8_t fates[GROUPS][PARTITIONS][MAX_OFFSETS];
};

static const struct weir_consumer_options options[GROUPS] = {
    {sizeof *options, .group = "plain"},
    {sizeof *options, .group = "folding", .fold_window_ns = WEIR_SECOND, .fold_keys = 10},
    {sizeof *options, .group = "catching-up", .catch_up_messages = 100},
    {sizeof *options, .group = "rejecting", .dead_letter_topic = "dead", .max_attempts = 2},
};

/* After a restart a message may be seen again. Its first fate counts. */
static void book(struct books *books, enum group group, uint32_t partition, uint64_t offset,
                 enum fate fate)
{
    assert_true(partition < PARTITIONS && offset < books->accepted[partition]);
    if (books->fates[group][partition][offset] == PENDING) {
        books->fates[group][partition][offset] = (uint8_t)fate;
    }
}

static void book_message(struct books *books, enum group group, const struct weir_message *message)
{
    bool is_gap = message->kind == WEIR_KIND_GAP;
    uint64_t count = 0;
    for (uint64_t offset = message->first_offset; offset < message->next_offset;
         offset += is_gap ? 1 : KEYS) {
        uint8_t *missed_in = &books->missed_in[group][message->partition][offset];
        if (!is_gap && *missed_in == books->life) {
            continue;
        }
        *missed_in = is_gap ? books->life : *missed_in;
        count++;
        enum fate fate = offset == message->offset ? DELIVERED : FOLDED;
        book(books, group, message->partition, offset, is_gap ? IN_GAP : fate);
    }
    assert_int_equal(message->count, count);
    if (is_gap) {
        assert_true(message->reason == WEIR_GAP_EVICTED || message->reason == WEIR_GAP_EXPIRED);
        assert_true(message->next_offset <=
                    fixture_partition(books->fixture, "alarms", message->partition).start_offset);
    } else {
        assert_int_equal(traffic_number(message), message->offset);
    }
}

static int consume(struct books *books, enum group group, struct weir_consumer *consumer)
{
    struct weir_message batch[TRAFFIC_BATCH];
    bool is_skipped[PARTITIONS] = {false};
    int count = assert_ok(traffic_poll(consumer, batch, 1 + dice_below(&books->dice, 64), 0));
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
            book_message(books, group, message);
        }
    }
    if (group == REJECTING || !dice_one_in(&books->dice, 4)) {
        traffic_commit(consumer);
    }
    weir_consumer_release(consumer);
    return count;
}

static void publish(struct books *books, struct weir_producer *producer)
{
    uint32_t partition = dice_below(&books->dice, PARTITIONS);
    for (uint32_t burst = dice_below(&books->dice, MAX_BURST); burst > 0; burst--) {
        uint64_t offset = books->accepted[partition];
        uint8_t key = (uint8_t)(offset % KEYS);
        const struct weir_header origin = {"partition", partition == 0 ? "0" : "1", 1};
        int result = traffic_send(producer,
                                  ENVELOPE(.flags = WEIR_ENVELOPE_PARTITION, .partition = partition,
                                           .key = &key, .key_size = 1, .headers = &origin,
                                           .header_count = 1),
                                  offset, TRAFFIC_VALUE_BYTES, 0);
        assert_true(result == WEIR_OK || result == WEIR_E_FULL || result == WEIR_E_AGAIN);
        books->accepted[partition] += result == WEIR_OK;
    }
}

static void live(void *context)
{
    struct books *books = context;
    struct weir_consumer *consumers[GROUPS];
    fixture_open(books->fixture);
    struct weir_producer *producer = fixture_producer(books->fixture, "alarms");
    for (size_t group = 0; group < GROUPS; group++) {
        consumers[group] = fixture_consumer(books->fixture, "alarms", &options[group]);
    }
    for (uint32_t steps = dice_below(&books->dice, STEPS); steps > 0; steps--) {
        publish(books, producer);
        for (uint32_t polls = dice_below(&books->dice, 12); polls > 0; polls--) {
            enum group group = (enum group)dice_below(&books->dice, GROUPS);
            consume(books, group, consumers[group]);
        }
        int64_t span_ns = dice_one_in(&books->dice, 60) ? SEAM_HOUR : WEIR_SECOND / 4;
        seam_pass(span_ns);
        books->passed_ns += span_ns;
        fixture_step(books->fixture);
    }
    publish(books, producer);
    if (dice_one_in(&books->dice, 2)) {
        raise(SIGKILL);
    }
    fixture_close(books->fixture);
}

static void book_dead_letters(struct books *books)
{
    struct weir_consumer *reader = fixture_consumer(books->fixture, "dead", NULL);
    struct weir_message letter;
    while (assert_ok(traffic_poll(reader, &letter, 1, 0)) == 1) {
        struct weir_header header = {"", "", 0};
        for (size_t position = 0; strcmp(header.name, "partition") != 0;) {
            assert_int_equal(weir_message_header(&letter, &position, &header), 1);
        }
        assert_int_equal(traffic_number(&letter) % 97, 13);
        book(books, REJECTING, *(const char *)header.value == '1', traffic_number(&letter),
             DEAD_LETTERED);
    }
    assert_ok(weir_consumer_close(reader, &why));
}

/* All below a commit has met its fate, and the bus reports what it retains of the rest as lag. */
static void audit(struct books *books, enum group group, uint64_t totals[FATES])
{
    for (uint32_t partition = 0; partition < PARTITIONS; partition++) {
        struct weir_group_info cursor =
            fixture_cursor(books->fixture, options[group].group, "alarms", partition);
        uint64_t start = fixture_partition(books->fixture, "alarms", partition).start_offset;
        assert_int_equal(books->accepted[partition] - cursor.lag_messages,
                         start > cursor.committed_offset ? start : cursor.committed_offset);
        for (uint64_t offset = 0; offset < books->accepted[partition]; offset++) {
            uint8_t fate = books->fates[group][partition][offset];
            assert_true(fate != PENDING || offset >= cursor.committed_offset);
            totals[fate]++;
        }
    }
}

static void audit_all(struct books *books, uint64_t totals[FATES])
{
    fixture_store(books->fixture);
    book_dead_letters(books);
    assert_int_equal(fixture_topic_info(books->fixture, "alarms").accepted,
                     books->accepted[0] + books->accepted[1]);
    for (int group = 0; group < GROUPS; group++) {
        audit(books, (enum group)group, totals);
    }
}

static void finish(struct books *books, enum group group)
{
    struct weir_consumer *consumer = fixture_consumer(books->fixture, "alarms", &options[group]);
    while (consume(books, group, consumer) > 0 || traffic_stats(consumer).held > 0) {
        weir_consumer_close_windows(consumer);
    }
    traffic_commit(consumer);
}

static void run_round(void **state, struct books *books, uint32_t when_full, uint64_t totals[FATES])
{
    struct fixture *fixture =
        fixture_start(state, WEIR_OPEN_THREADLESS,
                      TOPIC(.partitions = PARTITIONS, .when_full = when_full,
                            .max_bytes = 256 * KIB, .max_age_ns = 30 * SEAM_MINUTE));
    books->fixture = fixture;
    fixture_topic(fixture, "dead", NULL);
    for (books->life = 1; books->life <= LIVES; books->life++) {
        fixture_close(fixture);
        int end = process_wait(process_fork(live, books));
        assert_true(end == 0 || end == SIGKILL);
        seam_pass(books->passed_ns);
        books->passed_ns = 0;
        fixture_open(fixture);
        audit_all(books, (uint64_t[FATES]){0});
    }
    for (int group = 0; group < GROUPS; group++) {
        finish(books, (enum group)group);
    }
    audit_all(books, totals);
    fixture_wipe(fixture);
}

static void every_accepted_message_meets_one_fate_in_every_group(void **state)
{
    uint64_t totals[FATES] = {0};
    for (uint32_t round = 0; round < quick_or_long(2, 200); round++) {
        struct books *books =
            mmap(NULL, sizeof *books, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
        assert_true(books != MAP_FAILED);
        books->dice = dice_stream(round);
        run_round(state, books, round % 2 == 0 ? WEIR_FULL_DROP_OLDEST : WEIR_FULL_REJECT, totals);
        munmap(books, sizeof *books);
    }
    print_message("%" PRIu64 " delivered, %" PRIu64 " folded, %" PRIu64 " in gaps, %" PRIu64
                  " dead-lettered\n",
                  totals[DELIVERED], totals[FOLDED], totals[IN_GAP], totals[DEAD_LETTERED]);
    assert_int_equal(totals[PENDING], 0);
    for (int fate = DELIVERED; fate < FATES; fate++) {
        assert_true(totals[fate] > 0);
    }
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        SEAM_TEST(every_accepted_message_meets_one_fate_in_every_group),
    };
    check_select(argc, argv);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
