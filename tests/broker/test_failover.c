/* Losing a broker, while running or between runs, and getting it back. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "fixture.h"
#include "seam.h"
#include "traffic.h"

#define BROKERS 3
#define PARTITIONS 6
#define ROUND 100

/* In every partition, each message's number is its offset. */
static void publish_round(struct fixture *fixture, uint64_t round)
{
    struct weir_producer *producer = fixture_producer(fixture, "alarms");
    /* Order holds only within a producer, and the last round's may still have some in its ring. */
    fixture_store(fixture);
    for (uint32_t i = 0; i < PARTITIONS * ROUND; i++) {
        traffic_publish(producer, TO_PARTITION(i % PARTITIONS), round * ROUND + i / PARTITIONS, 1);
    }
}

static void consume_round(struct weir_consumer *consumer, uint64_t round)
{
    uint64_t seen[PARTITIONS] = {0};
    assert_ok(
        weir_consumer_stop_at(consumer, NULL, WEIR_ALL_PARTITIONS, (round + 1) * ROUND, &why));
    for (uint32_t i = 0; i < PARTITIONS * ROUND; i++) {
        struct weir_message message = traffic_next(consumer);
        assert_int_equal(message.kind, WEIR_KIND_MESSAGE);
        assert_int_equal(message.offset, round * ROUND + seen[message.partition]++);
        assert_int_equal(traffic_number(&message), message.offset);
    }
    traffic_commit(consumer);
}

static struct weir_consumer *join(struct fixture *fixture)
{
    return fixture_consumer(fixture, "alarms", CONSUMER(.group = "g"));
}

/* Two rounds are published, and the first is committed. */
static struct weir_consumer *start(void **state, size_t brokers, uint32_t flags)
{
    fixture_use_brokers(*state, brokers);
    struct fixture *fixture = fixture_start(
        state, flags, TOPIC(.partitions = PARTITIONS, .replicas = 2, .segment_bytes = 16 * KIB));
    struct weir_consumer *consumer = join(fixture);
    publish_round(fixture, 0);
    consume_round(consumer, 0);
    publish_round(fixture, 1);
    return consumer;
}

static void flush(struct fixture *fixture)
{
    assert_ok(weir_bus_flush(fixture->bus, WEIR_LEVEL_DURABLE, PATIENCE_NS, &why));
}

static void expect_offline(struct fixture *fixture, uint32_t id)
{
    assert_eventually(fixture_broker(fixture, id).state == WEIR_BROKER_STATE_OFFLINE);
    assert_string_not_equal(fixture_broker(fixture, id).problem, "");
    assert_true(weir_bus_status(fixture->bus, &why) < 0);
    assert_non_null(strstr(why.text, fixture->brokers[id].text));
}

static void expect_restored(struct fixture *fixture)
{
    assert_ok(weir_broker_rebalance(fixture->balancer, PATIENCE_NS, &why));
    assert_int_equal(fixture_stats(fixture).degraded_partitions, 0);
    assert_ok(weir_bus_status(fixture->bus, &why));
    assert_ok(weir_bus_verify(fixture->bus, NULL, NULL, &why));
}

static void replace(struct fixture *fixture, uint32_t id)
{
    assert_ok(weir_broker_add(fixture->balancer, fixture->brokers[BROKERS].text, 0, &why));
    assert_ok(weir_broker_remove(fixture->balancer, id, PATIENCE_NS, &why));
    expect_restored(fixture);
}

static void count_broker_findings(void *context, const struct weir_finding *finding)
{
    *(uint32_t *)context |= finding->kind == WEIR_FOUND_BROKER ? 1U << finding->broker : 0;
}

static void any_broker_may_fail_while_running(void **state)
{
    struct fixture *fixture = *state;
    for (uint32_t run = 0; run < 2 * BROKERS; run++) {
        uint32_t victim = run % BROKERS;
        fixture->options.append_mode = run < BROKERS ? WEIR_APPEND_MAPPED : WEIR_APPEND_PWRITE;
        struct weir_consumer *consumer = start(state, BROKERS, run < BROKERS ? 0 : WEIR_OPEN_PREAD);
        seam_break(CALL_IO, fixture->brokers[victim].text, EIO);
        publish_round(fixture, 2);
        consume_round(consumer, 1);
        flush(fixture);
        expect_offline(fixture, victim);
        replace(fixture, victim);
        consume_round(consumer, 2);
        publish_round(fixture, 3);
        fixture_reopen(fixture);
        consume_round(join(fixture), 3);
        seam_mend();
        fixture_wipe(fixture);
    }
}

static void any_broker_may_be_lost_between_runs(void **state)
{
    struct fixture *fixture = *state;
    for (uint32_t victim = 0; victim < BROKERS; victim++) {
        uint32_t reported = 0;
        start(state, BROKERS, 0);
        fixture_close(fixture);
        scratch_remove(fixture->brokers[victim].text);
        fixture->options.on_finding = count_broker_findings;
        fixture->options.context = &reported;
        fixture_open(fixture);
        fixture->options.on_finding = NULL;
        assert_int_equal(reported, 1U << victim);
        expect_offline(fixture, victim);
        publish_round(fixture, 2);
        consume_round(join(fixture), 1);
        replace(fixture, victim);
        fixture_reopen(fixture);
        consume_round(join(fixture), 2);
        assert_false(scratch_exists(fixture->brokers[victim].text));
        fixture_wipe(fixture);
    }
}

static void store_comes_back_from_any_broker_after_its_directory_is_lost(void **state)
{
    struct fixture *fixture = *state;
    for (uint32_t named = 0; named < BROKERS; named++) {
        start(state, BROKERS, 0);
        fixture_close(fixture);
        scratch_remove(fixture->store.text);
        fixture->options.brokers = &fixture->broker_names[named];
        fixture->options.broker_count = 1;
        fixture_open(fixture);
        publish_round(fixture, 2);
        fixture_use_brokers(fixture, 0);
        fixture_reopen(fixture);
        struct weir_consumer *consumer = join(fixture);
        consume_round(consumer, 1);
        consume_round(consumer, 2);
        expect_restored(fixture);
        fixture_wipe(fixture);
    }
}

static void copies_are_restored_on_a_broker_with_room_unasked(void **state)
{
    struct fixture *fixture = *state;
    start(state, BROKERS, WEIR_OPEN_THREADLESS);
    seam_break(CALL_IO, fixture->brokers[0].text, EIO);
    flush(fixture);
    assert_eventually((seam_pass(SEAM_MINUTE), fixture_step(fixture),
                       fixture_stats(fixture).degraded_partitions == 0));
    fixture_close(fixture);
    scratch_remove(fixture->brokers[1].text);
    fixture_open(fixture);
    consume_round(join(fixture), 1);
}

static void broker_that_returns_catches_up_unasked(void **state)
{
    struct fixture *fixture = *state;
    start(state, 2, WEIR_OPEN_THREADLESS);
    seam_break(CALL_IO, fixture->brokers[0].text, EIO);
    publish_round(fixture, 2);
    flush(fixture);
    assert_int_equal(fixture_stats(fixture).degraded_partitions, PARTITIONS);
    assert_int_equal(fixture_partition(fixture, "alarms", 0).behind_mask, 1);
    seam_mend();
    assert_eventually((seam_pass(SEAM_MINUTE), fixture_step(fixture),
                       fixture_stats(fixture).degraded_partitions == 0));
    expect_restored(fixture);
    fixture_close(fixture);
    scratch_remove(fixture->brokers[1].text);
    fixture_open(fixture);
    struct weir_consumer *consumer = join(fixture);
    consume_round(consumer, 1);
    consume_round(consumer, 2);
}

static void empty_mount_point_is_reported_and_left_bare(void **state)
{
    struct fixture *fixture = *state;
    start(state, 2, WEIR_OPEN_THREADLESS);
    fixture_close(fixture);
    assert_int_equal(rename(fixture->brokers[1].text, fixture->brokers[3].text), 0);
    assert_int_equal(mkdir(fixture->brokers[1].text, 0777), 0);
    fixture_open(fixture);
    expect_offline(fixture, 1);
    publish_round(fixture, 2);
    seam_pass(SEAM_HOUR);
    fixture_step(fixture);
    consume_round(join(fixture), 1);
    fixture_reopen(fixture);
    assert_int_equal(scratch_entries(fixture->brokers[1].text), 0);
    assert_int_equal(weir_broker_add(fixture->balancer, fixture->brokers[3].text, 0, &why), 1);
    expect_restored(fixture);
}

static void read_only_broker_is_reported_and_the_others_serve(void **state)
{
    struct fixture *fixture = *state;
    start(state, 2, 0);
    fixture_close(fixture);
    seam_break(CALL_MODIFY, fixture->brokers[0].text, EROFS);
    fixture_open(fixture);
    publish_round(fixture, 2);
    flush(fixture);
    expect_offline(fixture, 0);
    consume_round(join(fixture), 1);
}

static void brokers_that_swapped_mount_points_are_not_mistaken(void **state)
{
    struct fixture *fixture = *state;
    start(state, BROKERS, 0);
    fixture_close(fixture);
    scratch_remove(fixture->brokers[0].text);
    assert_int_equal(symlink(fixture->brokers[1].text, fixture->brokers[0].text), 0);
    fixture_open(fixture);
    expect_offline(fixture, 0);
    assert_int_equal(fixture_broker(fixture, 1).state, WEIR_BROKER_STATE_ONLINE);
    consume_round(join(fixture), 1);
}

static void stale_copy_serves_only_when_it_is_promoted(void **state)
{
    struct fixture *fixture = *state;
    start(state, 2, 0);
    fixture_close(fixture);
    assert_int_equal(rename(fixture->brokers[1].text, fixture->brokers[3].text), 0);
    fixture_open(fixture);
    publish_round(fixture, 2);
    fixture_close(fixture);
    assert_int_equal(rename(fixture->brokers[3].text, fixture->brokers[1].text), 0);
    scratch_remove(fixture->brokers[0].text);
    fixture_open(fixture);
    struct weir_consumer *consumer = join(fixture);
    struct weir_producer *producer = fixture_producer(fixture, "alarms");
    struct weir_message message;
    assert_int_equal(fixture_partition(fixture, "alarms", 0).current_mask, 0);
    assert_true(traffic_poll(consumer, &message, 1, 0) <= 0);
    assert_refused(traffic_send(producer, TO_PARTITION(0), 0, 8, 0), WEIR_E_OFFLINE, "alarms");
    assert_int_equal(weir_broker_promote(fixture->balancer, 1, &why), PARTITIONS);
    consume_round(consumer, 1);
    assert_ok(weir_consumer_stop_at(consumer, "alarms", 0, UINT64_MAX, &why));
    traffic_publish(producer, TO_PARTITION(0), 7, 1);
    uint64_t offset = 2 * ROUND;
    while ((message = traffic_next(consumer)).kind == WEIR_KIND_GAP) {
        assert_int_equal(message.first_offset, offset);
        offset = message.next_offset;
    }
    assert_true(offset >= 3 * ROUND);
    assert_int_equal(message.offset, offset);
    assert_int_equal(traffic_number(&message), 7);
}

static void only_copy_on_a_lost_broker_is_not_given_up(void **state)
{
    struct fixture *fixture = *state;
    fixture_use_brokers(fixture, 2);
    fixture_start(state, 0, TOPIC(.partitions = PARTITIONS));
    publish_round(fixture, 0);
    fixture_close(fixture);
    assert_int_equal(rename(fixture->brokers[1].text, fixture->brokers[3].text), 0);
    fixture_open(fixture);
    assert_true(weir_broker_remove(fixture->balancer, 1, PATIENCE_NS, &why) < 0);
    assert_non_null(strstr(why.text, "alarms"));
    fixture_close(fixture);
    assert_int_equal(rename(fixture->brokers[3].text, fixture->brokers[1].text), 0);
    fixture_open(fixture);
    consume_round(join(fixture), 0);
}

static void keyless_messages_avoid_partitions_that_are_offline(void **state)
{
    struct fixture *fixture = *state;
    fixture_use_brokers(fixture, 2);
    fixture_start(state, 0, TOPIC(.partitions = PARTITIONS));
    publish_round(fixture, 0);
    fixture_close(fixture);
    scratch_remove(fixture->brokers[0].text);
    fixture_open(fixture);
    traffic_publish(fixture_producer(fixture, "alarms"), NULL, 0, 3000);
    fixture_store(fixture);
    assert_int_equal(fixture_broker(fixture, 1).messages, 3000 + PARTITIONS * ROUND / 2);
}

static void scribble(struct fixture *fixture, uint32_t broker, const char *segment)
{
    int fd = open(scratch_join(fixture->brokers[broker].text, segment).text, O_WRONLY);
    assert_int_equal(pwrite(fd, "scribble", 8, 2000), 8);
    close(fd);
}

static void damage_in_one_copy_is_read_around_and_healed(void **state)
{
    struct fixture *fixture = *state;
    struct weir_place place = {.size = sizeof place};
    start(state, 2, 0);
    fixture_store(fixture);
    assert_ok(weir_partition_locate(fixture->balancer, "alarms", 0, 0, &place, &why));
    for (uint32_t broker = 0; broker < 2; broker++) {
        fixture_close(fixture);
        scribble(fixture, broker, place.path);
        fixture_open(fixture);
        for (int reader = 0; reader < 2; reader++) {
            struct weir_consumer *consumer = fixture_consumer(fixture, "alarms", NULL);
            assert_ok(weir_consumer_stop_at(consumer, NULL, WEIR_ALL_PARTITIONS, 0, &why));
            assert_ok(weir_consumer_stop_at(consumer, "alarms", 0, UINT64_MAX, &why));
            traffic_expect(consumer, 0, 2 * ROUND);
        }
        weir_bus_verify(fixture->bus, NULL, NULL, NULL);
        expect_restored(fixture);
    }
}

/* Makes and closes a store with two copies of one partition. */
static void store_two_copies(void **state)
{
    fixture_use_brokers(*state, 2);
    struct fixture *fixture =
        fixture_start(state, WEIR_OPEN_THREADLESS, TOPIC(.replicas = 2, .segment_bytes = 16 * KIB));
    traffic_publish(fixture_producer(fixture, "alarms"), NULL, 0, 2 * ROUND);
    fixture_close(fixture);
}

static struct path file_of(struct fixture *fixture, uint32_t broker, uint64_t offset)
{
    struct weir_place place = {.size = sizeof place};
    fixture_open(fixture);
    assert_ok(weir_partition_locate(fixture->balancer, "alarms", 0, offset, &place, &why));
    fixture_close(fixture);
    return scratch_join(fixture->brokers[broker].text, place.path);
}

/* One copy of a sealed segment is longer, as if a power cut had undone its truncation. */
static struct path store_uneven_copies(void **state, uint32_t longer)
{
    store_two_copies(state);
    const struct path file = file_of(*state, longer, 0);
    assert_int_equal(truncate(file.text, 32 * KIB), 0);
    return file;
}

static void expect_all_messages(struct fixture *fixture)
{
    traffic_expect(fixture_consumer(fixture, "alarms", NULL), 0, 2 * ROUND);
}

static void copy_that_awaits_a_segment_is_not_the_one_to_stay(void **state)
{
    struct fixture *fixture = *state;
    for (uint32_t broker = 0; broker < 2; broker++) {
        store_two_copies(state);
        scratch_write(file_of(fixture, broker, 0).text, "", 0);
        fixture_open(fixture);
        assert_ok(weir_topic_set(fixture->balancer, "alarms",
                                 TOPIC(.replicas = 1, .segment_bytes = 16 * KIB), &why));
        expect_restored(fixture);
        assert_int_equal(__builtin_popcount(fixture_partition(fixture, "alarms", 0).current_mask),
                         1);
        expect_all_messages(fixture);
        fixture_wipe(fixture);
    }
}

static void shorter_file_serves_when_the_broker_of_the_longer_fails(void **state)
{
    struct fixture *fixture = *state;
    for (uint32_t broker = 0; broker < 2; broker++) {
        store_uneven_copies(state, broker);
        fixture_open(fixture);
        seam_break(CALL_IO, fixture->brokers[broker].text, EIO);
        traffic_publish(fixture_producer(fixture, "alarms"), NULL, 2 * ROUND, 1);
        flush(fixture);
        expect_offline(fixture, broker);
        expect_all_messages(fixture);
        seam_mend();
        assert_eventually((seam_pass(SEAM_MINUTE), fixture_step(fixture),
                           fixture_stats(fixture).degraded_partitions == 0));
        expect_restored(fixture);
        fixture_wipe(fixture);
    }
}

/* A broker that failed before the segment was sealed has a longer file with fewer messages. */
static void longer_file_never_overwrites_messages_that_it_lacks(void **state)
{
    struct fixture *fixture = *state;
    for (uint32_t broker = 0; broker < 2; broker++) {
        const struct path longer = store_uneven_copies(state, broker);
        assert_int_equal(truncate(longer.text, 2 * KIB), 0);
        assert_int_equal(truncate(longer.text, 32 * KIB), 0);
        fixture_open(fixture);
        expect_all_messages(fixture);
        expect_restored(fixture);
        expect_all_messages(fixture);
        fixture_wipe(fixture);
    }
}

static void files_that_differ_only_in_size_are_no_damage(void **state)
{
    struct fixture *fixture = *state;
    store_uneven_copies(state, 0);
    fixture->options.flags = WEIR_OPEN_READ_ONLY;
    fixture_open(fixture);
    assert_ok(weir_bus_verify(fixture->bus, NULL, NULL, &why));
}

static void copies_that_lose_different_files_heal_each_other(void **state)
{
    struct fixture *fixture = *state;
    store_two_copies(state);
    const struct path files[] = {file_of(fixture, 0, 0), file_of(fixture, 1, ROUND)};
    fixture_open(fixture);
    scratch_remove(files[0].text);
    scratch_remove(files[1].text);
    assert_int_equal(weir_bus_verify(fixture->bus, NULL, NULL, NULL), WEIR_E_DAMAGED);
    expect_restored(fixture);
    expect_all_messages(fixture);
}

static void store_opens_although_a_part_of_one_broker_is_unreadable(void **state)
{
    struct fixture *fixture = *state;
    /* The last segment, the partition's directory, and the topic's. */
    for (uint32_t run = 0; run < 6; run++) {
        const uint32_t broker = run % 2;
        uint32_t reported = 0;
        store_two_copies(state);
        struct path bad = file_of(fixture, broker, 2 * ROUND - 1);
        for (uint32_t up = 0; up < run / 2; up++) {
            *strrchr(bad.text, '/') = '\0';
        }
        seam_break(CALL_IO, bad.text, EIO);
        fixture->options.on_finding = count_broker_findings;
        fixture->options.context = &reported;
        fixture_open(fixture);
        fixture->options.on_finding = NULL;
        assert_int_equal(reported, 1U << broker);
        expect_offline(fixture, broker);
        expect_all_messages(fixture);
        seam_mend();
        fixture_wipe(fixture);
    }
}

static void seek_by_time_goes_around_a_broker_that_fails(void **state)
{
    struct fixture *fixture = *state;
    for (uint32_t broker = 0; broker < 2; broker++) {
        store_two_copies(state);
        fixture_open(fixture);
        struct weir_consumer *consumer = fixture_consumer(fixture, "alarms", NULL);
        traffic_expect(consumer, 0, 1);
        seam_break(CALL_IO, fixture->brokers[broker].text, EIO);
        assert_ok(weir_consumer_seek(consumer, "alarms", 0, WEIR_SEEK_TIME, 1, &why));
        traffic_expect(consumer, 0, 2 * ROUND);
        seam_mend();
        fixture_wipe(fixture);
    }
}

static void only_copy_goes_on_when_its_broker_returns(void **state)
{
    struct fixture *fixture = *state;
    start(state, 2, WEIR_OPEN_THREADLESS);
    fixture_topic(fixture, "single", NULL);
    struct weir_producer *producer = fixture_producer(fixture, "single");
    traffic_publish(producer, NULL, 0, ROUND);
    flush(fixture);
    const int broker = __builtin_ctz(fixture_partition(fixture, "single", 0).current_mask);
    seam_break(CALL_IO, fixture->brokers[broker].text, EIO);
    traffic_publish(producer, NULL, ROUND, 1);
    traffic_publish(fixture_producer(fixture, "alarms"), NULL, 0, 1);
    assert_true(weir_bus_flush(fixture->bus, WEIR_LEVEL_DURABLE, PATIENCE_NS, &why) < 0);
    assert_eventually(
        (weir_bus_step(fixture->bus, &(int64_t){0}, NULL),
         fixture_broker(fixture, (uint32_t)broker).state == WEIR_BROKER_STATE_OFFLINE));
    seam_mend();
    assert_eventually((seam_pass(SEAM_MINUTE), weir_bus_step(fixture->bus, &(int64_t){0}, NULL),
                       weir_bus_status(fixture->bus, NULL) == WEIR_OK));
    traffic_publish(producer, NULL, ROUND + 1, ROUND - 1);
    fixture_reopen(fixture);
    traffic_expect(fixture_consumer(fixture, "single", NULL), 0, 2 * ROUND);
    expect_restored(fixture);
}

static void second_copy_stands_in_for_an_unreadable_identity(void **state)
{
    static const char *const names[] = {"broker-0/identity", "broker-0/identity.copy"};
    struct fixture *fixture = fixture_start(state, WEIR_OPEN_THREADLESS, NULL);
    traffic_publish(fixture_producer(fixture, "alarms"), NULL, 0, 2 * ROUND);
    for (size_t at = 0; at < COUNT_OF(names); at++) {
        const struct path bad = scratch_join(fixture->store.text, names[at]);
        fixture_close(fixture);
        seam_break(CALL_IO, bad.text, EIO);
        fixture_open(fixture);
        assert_int_equal(fixture_broker(fixture, 0).state, WEIR_BROKER_STATE_ONLINE);
        expect_all_messages(fixture);
        seam_mend();
    }
}

static void copy_of_a_working_broker_is_not_taken_for_it(void **state)
{
    struct fixture *fixture = *state;
    start(state, 2, 0);
    const char *copy = fixture->brokers[3].text;
    assert_int_equal(mkdir(copy, 0777), 0);
    assert_int_equal(link(scratch_join(fixture->brokers[1].text, "identity").text,
                          scratch_join(copy, "identity").text),
                     0);
    assert_refused(weir_broker_add(fixture->balancer, copy, 0, &why), WEIR_E_EXISTS, "a copy");
    assert_string_equal(fixture_broker(fixture, 1).path, fixture->brokers[1].text);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        SEAM_TEST(any_broker_may_fail_while_running),
        SEAM_TEST(any_broker_may_be_lost_between_runs),
        SEAM_TEST(store_comes_back_from_any_broker_after_its_directory_is_lost),
        SEAM_TEST(copies_are_restored_on_a_broker_with_room_unasked),
        SEAM_TEST(broker_that_returns_catches_up_unasked),
        SEAM_TEST(empty_mount_point_is_reported_and_left_bare),
        SEAM_TEST(read_only_broker_is_reported_and_the_others_serve),
        SEAM_TEST(brokers_that_swapped_mount_points_are_not_mistaken),
        SEAM_TEST(stale_copy_serves_only_when_it_is_promoted),
        SEAM_TEST(only_copy_on_a_lost_broker_is_not_given_up),
        SEAM_TEST(keyless_messages_avoid_partitions_that_are_offline),
        SEAM_TEST(damage_in_one_copy_is_read_around_and_healed),
        SEAM_TEST(copy_that_awaits_a_segment_is_not_the_one_to_stay),
        SEAM_TEST(shorter_file_serves_when_the_broker_of_the_longer_fails),
        SEAM_TEST(longer_file_never_overwrites_messages_that_it_lacks),
        SEAM_TEST(files_that_differ_only_in_size_are_no_damage),
        SEAM_TEST(copies_that_lose_different_files_heal_each_other),
        SEAM_TEST(store_opens_although_a_part_of_one_broker_is_unreadable),
        SEAM_TEST(seek_by_time_goes_around_a_broker_that_fails),
        SEAM_TEST(only_copy_goes_on_when_its_broker_returns),
        SEAM_TEST(second_copy_stands_in_for_an_unreadable_identity),
        SEAM_TEST(copy_of_a_working_broker_is_not_taken_for_it),
    };
    check_select(argc, argv);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
