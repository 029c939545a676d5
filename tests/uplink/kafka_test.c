/*
 * uplink through kcat to the mock cluster of three brokers that kcat hosts on the loopback address.
 * The mock speaks Kafka's protocol, and is not Apache Kafka.
 */
#include <stdio.h>
#include <stdlib.h>

#include "cargo.h"
#include "process.h"

#define PARTITIONS 4 /* of every topic that the mock makes */
#define MOCK_ANNOUNCEMENT "replaced with "

/* Runs the command in its arguments, and spoils three runs in eight. $0 is a file to count in. */
static const char unreliable[] = "echo >>\"$0\"\n"
                                 "case $(($(wc -l <\"$0\") % 8)) in\n"
                                 "2) exit 1 ;;\n"
                                 "4) head -n 100 | \"$@\"; kill -KILL $$ ;;\n"
                                 "7) \"$@\"; exit 1 ;;\n"
                                 "*) exec \"$@\" ;;\n"
                                 "esac\n";

static struct path kcat;

static void start_mock(const struct fixture *fixture, char brokers[128])
{
    const struct path log = scratch_join(fixture->root.text, "mock.log");
    const char *found = NULL;

    process_start(WORDS(kcat.text, "-P", "-b", "", "-t", "unused", "-X", "test.mock.num.brokers=3"),
                  log.text);
    assert_eventually((found = strstr(text_of(log.text), MOCK_ANNOUNCEMENT)) != NULL &&
                      strchr(found, '\n') != NULL);
    assert_int_equal(sscanf(found, MOCK_ANNOUNCEMENT "%127s", brokers), 1);
}

static void forward(const struct fixture *fixture, const char *brokers)
{
    const struct path log = scratch_join(fixture->root.text, "uplink.log");
    const struct path counter = scratch_join(fixture->root.text, "runs");
    const pid_t uplink = process_start(
        WORDS(UPLINK, fixture->store.text, "alarms", "--dead-letter", "dead", "--retry-max", "50ms",
              "-K", "\\t", "--with-id", "--", "sh", "-c", unreliable, counter.text, kcat.text, "-P",
              "-b", brokers, "-t", "{topic}", "-K", "\\t", "-X", "partitioner=murmur2_random", "-X",
              "enable.idempotence=true"),
        log.text);
    int status = PROCESS_RUNNING;

    /* Patience for each run of the command, however many there are. */
    while (status == PROCESS_RUNNING) {
        const size_t runs = strlen(text_of(counter.text));

        assert_eventually((status = process_status(uplink)) != PROCESS_RUNNING ||
                          strlen(text_of(counter.text)) > runs);
    }
    print_message("%s", text_of(log.text));
    assert_int_equal(status, 0);
}

static struct nats_text next_field(const char **rest)
{
    const struct nats_text field = {*rest, strcspn(*rest, " \n")};

    assert_int_not_equal(field.bytes[field.size], '\0');
    *rest += field.size + 1;
    return field;
}

static void read_back(const struct fixture *fixture, const char *brokers, struct cargo *cargo)
{
    const struct path log = scratch_join(fixture->root.text, "records");
    const pid_t reader = process_start(
        WORDS(kcat.text, "-C", "-b", brokers, "-t", "alarms", "-e", "-q", "-f", "%p %k %s\\n"),
        log.text);

    assert_int_equal(process_wait(reader), 0);
    for (const char *rest = text_of(log.text); *rest != '\0';) {
        const struct nats_text partition = next_field(&rest);
        const struct nats_text key = next_field(&rest);
        const struct nats_text id = next_field(&rest);

        assert_int_equal(strtoul(partition.bytes, NULL, 10),
                         weir_partition_of_key(key.bytes, key.size, PARTITIONS));
        cargo_receive(cargo, key, id, next_field(&rest));
    }
}

static void all_reach_their_keys_partitions_although_the_command_fails(void **state)
{
    struct fixture *fixture = fixture_start(state, 0, TOPIC(.partitions = PARTITIONS));
    struct cargo *cargo = cargo_store(fixture, quick_or_long(4000, 20000), 40);
    char brokers[128];

    /* The user's own settings for kcat may name a real cluster. */
    assert_int_equal(setenv("HOME", fixture->root.text, 1), 0);
    assert_int_equal(unsetenv("KCAT_CONFIG") | unsetenv("KAFKACAT_CONFIG"), 0);
    fixture_topic(fixture, "dead", NULL);
    store_text(fixture, "sensor-1", "two\nlines");
    fixture_close(fixture);
    start_mock(fixture, brokers);
    forward(fixture, brokers);
    read_back(fixture, brokers, cargo);
    assert_true(cargo->duplicates > 0);
    cargo_finish(cargo);
    fixture_open(fixture);
    assert_string_equal(dead_letter_reasons(fixture), "the message contains the delimiter\n");
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        PROCESS_TEST(all_reach_their_keys_partitions_although_the_command_fails),
    };

    kcat = process_need("kcat");
    check_select(argc, argv);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
