/* requeue on letters that the library wrote, and under kills. test_once.sh has forged letters. */
#include <signal.h>
#include <stdlib.h>

#include "child.h"
#include "fixture.h"

#define LETTERS 40000
#define KILLS 20
#define HOUR_NS (3600 * WEIR_SECOND)

static struct weir_message next_of(struct weir_consumer *consumer)
{
    struct weir_message message;
    assert_int_equal(
        assert_ok(weir_consumer_poll(consumer, &message, 1, sizeof message, PATIENCE_NS, &why)), 1);
    return message;
}

static void reject_next(struct fixture *fixture, const char *topic, const char *dead_topic)
{
    struct weir_consumer *consumer = fixture_consumer(
        fixture, topic, CONSUMER(.group = "g", .dead_letter_topic = dead_topic, .max_attempts = 1));
    const struct weir_message message = next_of(consumer);
    assert_ok(weir_consumer_reject(consumer, &message, "no", &why));
    assert_ok(weir_consumer_commit(consumer, &why));
    assert_ok(weir_consumer_close(consumer, &why));
}

/* Leaves a message in "alarms", and its letter in "dead". */
static struct fixture *make_letter(void **state, const struct weir_envelope *envelope,
                                   const char *value)
{
    struct fixture *fixture = fixture_start(state, 0, TOPIC(.partitions = 4, .dedup_ids = 100));
    fixture_topic(fixture, "dead", NULL);
    assert_ok(weir_producer_send(fixture_producer(fixture, "alarms"), envelope, value,
                                 strlen(value), PATIENCE_NS, &why));
    reject_next(fixture, "alarms", "dead");
    return fixture;
}

static void requeue_one(struct fixture *fixture, const char *dead_topic)
{
    fixture_close(fixture);
    child_expect(WORDS("requeue", fixture->store.text, dead_topic),
                 "1 requeued, 0 duplicates, 0 not sent");
    fixture_open(fixture);
}

static struct weir_message second_alarm(struct fixture *fixture)
{
    struct weir_consumer *consumer = fixture_consumer(fixture, "alarms", NULL);
    (void)next_of(consumer);
    return next_of(consumer);
}

static void assert_headers(const struct weir_message *message, const char *only_name)
{
    struct weir_header header;
    size_t position = 0;
    if (only_name != NULL) {
        assert_int_equal(weir_message_header(message, &position, &header), 1);
        assert_string_equal(header.name, only_name);
    }
    assert_int_equal(weir_message_header(message, &position, &header), 0);
}

static void message_returns_as_it_was_although_its_first_id_is_remembered(void **state)
{
    const struct weir_header header = {"weir.reason", "its own", 7};
    struct fixture *fixture = make_letter(
        state,
        ENVELOPE(.key = "k", .key_size = 1, .headers = &header, .header_count = 1,
                 .timestamp_ns = 5, .dedup_id = "a", .dedup_id_size = 1, .ttl_ns = HOUR_NS),
        "open");
    requeue_one(fixture, "dead");
    const struct weir_message message = second_alarm(fixture);
    assert_memory_equal(message.key, "k", 1);
    assert_memory_equal(message.value, "open", 4);
    assert_int_equal(message.timestamp_ns, 5);
    assert_headers(&message, "weir.reason");
    assert_in_range(weir_message_ttl(fixture->bus, &message), HOUR_NS / 2, HOUR_NS);
}

static void keyless_message_returns_to_its_partition(void **state)
{
    struct fixture *fixture = make_letter(state, TO_PARTITION(3), "v");
    requeue_one(fixture, "dead");
    const struct weir_message message = second_alarm(fixture);
    assert_null(message.key);
    assert_int_equal(message.partition, 3);
    assert_int_equal(message.offset, 1);
    assert_int_equal(weir_message_ttl(fixture->bus, &message), 0);
}

static void tombstone_returns_as_one(void **state)
{
    struct fixture *fixture = make_letter(
        state, ENVELOPE(.flags = WEIR_ENVELOPE_TOMBSTONE, .key = "k", .key_size = 1), "");
    requeue_one(fixture, "dead");
    const struct weir_message message = second_alarm(fixture);
    assert_int_equal(weir_message_is_tombstone(&message), 1);
    assert_headers(&message, NULL);
}

static void message_that_fails_again_is_requeued_again(void **state)
{
    struct fixture *fixture = make_letter(state, KEYED("k"), "v");
    requeue_one(fixture, "dead");
    reject_next(fixture, "alarms", "dead");
    requeue_one(fixture, "dead");
    assert_int_equal(fixture_topic_info(fixture, "alarms").messages, 3);
}

static void letter_of_a_letter_goes_back_one_step_at_a_time(void **state)
{
    struct fixture *fixture = make_letter(state, KEYED("k"), "v");
    fixture_topic(fixture, "buried", NULL);
    reject_next(fixture, "dead", "buried");
    assert_ok(weir_group_reset(fixture->balancer, "weirctl.requeue", "dead", WEIR_ALL_PARTITIONS,
                               WEIR_SEEK_END, 0, &why));
    requeue_one(fixture, "buried");
    assert_int_equal(fixture_topic_info(fixture, "alarms").messages, 1);
    requeue_one(fixture, "dead");
    const struct weir_message message = second_alarm(fixture);
    assert_headers(&message, NULL);
}

/* Every other letter has no key and no partition, and so is placed by its id. */
static void write_letters(struct fixture *fixture)
{
    const struct weir_header origin = {"weir.topic", "alarms", 6};
    fixture_topic(fixture, "dead", TOPIC(.partitions = 2));
    struct weir_producer *producer = fixture_producer(fixture, "dead");
    for (uint32_t number = 0; number < LETTERS; number++) {
        const bool has_key = number % 2 == 0;
        assert_ok(weir_producer_send(producer,
                                     ENVELOPE(.key = has_key ? &number : NULL,
                                              .key_size = has_key ? sizeof number : 0,
                                              .headers = &origin, .header_count = 1),
                                     &number, sizeof number, PATIENCE_NS, &why));
    }
    fixture_close(fixture);
}

static uint64_t stored_alarms(const struct fixture *fixture)
{
    struct weir_bus *bus = NULL;
    struct weir_partition_info partitions[4];
    assert_ok(weir_bus_open(fixture->store.text,
                            SIZED(weir_bus_options, .flags = WEIR_OPEN_READ_ONLY), &bus, &why));
    assert_ok(weir_partition_list(weir_bus_balancer(bus), "alarms", partitions,
                                  COUNT_OF(partitions), sizeof partitions[0], &why));
    assert_ok(weir_bus_close(bus, &why));
    uint64_t total = 0;
    for (size_t index = 0; index < COUNT_OF(partitions); index++) {
        total += partitions[index].end_offset;
    }
    return total;
}

/* It may have finished by the time of the kill. Returns whether it had not. */
static bool kill_at_work(const struct fixture *fixture, struct dice *dice)
{
    const uint64_t before = stored_alarms(fixture);
    const uint64_t wanted = before + 1 + dice_below(dice, 600);
    struct child child = child_start(CHILD_PIPED, WORDS("requeue", fixture->store.text, "dead"));
    assert_eventually(stored_alarms(fixture) >= (wanted < LETTERS ? wanted : LETTERS));
    assert_int_equal(kill(child.id, SIGKILL), 0);
    const int ending = process_wait(child.id);
    assert_true(ending == SIGKILL || ending == 0);
    child_free(&child);
    return ending == SIGKILL;
}

static void kills_lose_no_letter_and_repeat_none(void **state)
{
    struct fixture *fixture = fixture_start(state, 0, TOPIC(.partitions = 4, .dedup_ids = 512));
    struct dice dice = dice_stream(0);
    write_letters(fixture);
    uint32_t kills = 0;
    while (kills < KILLS && kill_at_work(fixture, &dice)) {
        kills++;
    }
    child_expect(WORDS("requeue", fixture->store.text, "dead"), " 0 not sent");
    fixture_open(fixture);
    const struct weir_topic_info info = fixture_topic_info(fixture, "alarms");
    print_message("%u kills, %u duplicates\n", (unsigned)kills, (unsigned)info.duplicates);
    assert_int_equal(info.messages, LETTERS);

    bool *seen = check_allocate(LETTERS, sizeof *seen);
    struct weir_consumer *consumer = fixture_consumer(fixture, "alarms", NULL);
    for (uint32_t count = 0; count < LETTERS; count++) {
        const struct weir_message message = next_of(consumer);
        uint32_t number = 0;
        assert_int_equal(message.value_size, sizeof number);
        memcpy(&number, message.value, sizeof number);
        assert_true(number < LETTERS && !seen[number]);
        seen[number] = true;
    }
    free(seen);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(message_returns_as_it_was_although_its_first_id_is_remembered),
        FIXTURE_TEST(keyless_message_returns_to_its_partition),
        FIXTURE_TEST(tombstone_returns_as_one),
        FIXTURE_TEST(message_that_fails_again_is_requeued_again),
        FIXTURE_TEST(letter_of_a_letter_goes_back_one_step_at_a_time),
        FIXTURE_TEST(kills_lose_no_letter_and_repeat_none),
    };
    check_select(argc, argv);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
