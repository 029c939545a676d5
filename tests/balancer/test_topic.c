/* Making, changing, listing and deleting topics. */
#include <errno.h>
#include <stdio.h>

#include "fixture.h"
#include "seam.h"
#include "traffic.h"

static struct weir_topic_options options_of(struct fixture *fixture, const char *topic)
{
    struct weir_topic_options options = {.size = sizeof options};
    assert_ok(weir_topic_get(fixture->balancer, topic, &options, &why));
    return options;
}

static int topic_count(struct fixture *fixture)
{
    return assert_ok(
        weir_topic_list(fixture->balancer, NULL, 0, sizeof(struct weir_topic_info), &why));
}

static void defaults_are_filled_in(void **state)
{
    struct weir_topic_options options = options_of(fixture_start(state, 0, NULL), "alarms");
    assert_memory_equal(&options,
                        TOPIC(.partitions = 1, .replicas = 1, .when_full = WEIR_FULL_REJECT,
                              .segment_bytes = 8 * MIB),
                        sizeof options);
}

static void options_and_their_changes_survive_a_reopen(void **state)
{
    struct weir_topic_options wanted =
        *TOPIC(.partitions = 5, .replicas = 1, .when_full = WEIR_FULL_DROP_OLDEST, .priority = -3,
               .segment_bytes = 64 * KIB, .segment_messages = 77, .max_bytes = 9 * MIB,
               .reserve_bytes = 2 * MIB, .max_age_ns = SEAM_HOUR,
               .compression = WEIR_COMPRESSION_DEFLATE, .keep_per_key = 3, .key_table_bytes = MIB);
    struct fixture *fixture = fixture_start(state, 0, &wanted);
    for (int round = 0; round < 2; round++) {
        fixture_reopen(fixture);
        struct weir_topic_options found = options_of(fixture, "alarms");
        assert_memory_equal(&found, &wanted, sizeof found);
        wanted.priority = INT32_MAX;
        wanted.max_bytes = 0;
        assert_ok(weir_topic_set(fixture->balancer, "alarms", &wanted, &why));
    }
}

static void taken_name_is_refused_unless_the_caller_expects_it(void **state)
{
    struct fixture *fixture = fixture_start(state, 0, TOPIC(.partitions = 2));
    assert_refused(weir_topic_create(fixture->balancer, "alarms", NULL, &why), WEIR_E_EXISTS,
                   "alarms");
    fixture_topic(fixture, "alarms", TOPIC(.flags = WEIR_TOPIC_IF_MISSING, .partitions = 9));
    assert_int_equal(options_of(fixture, "alarms").partitions, 2);
}

static void bad_names_are_refused_and_touch_no_file(void **state)
{
    char too_long[WEIR_NAME_SIZE + 1] = "";
    const char *names[] = {NULL, "",   ".",   "..",  "../up", "a/b",         "/root",
                           ".a", "-a", "a b", "a\n", "a\\b",  "caf\xc3\xa9", too_long};
    struct fixture *fixture = fixture_start(state, WEIR_OPEN_THREADLESS, NULL);
    uint64_t digest = scratch_digest(fixture->root.text);
    memset(too_long, 'n', WEIR_NAME_SIZE);
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        assert_refused(weir_topic_create(fixture->balancer, names[i], NULL, &why), WEIR_E_INVALID,
                       "name");
        assert_refused(
            weir_group_reset(fixture->balancer, names[i], "alarms", 0, WEIR_SEEK_START, 0, &why),
            WEIR_E_INVALID, "name");
    }
    assert_int_equal(scratch_digest(fixture->root.text), digest);
}

static void names_that_resemble_the_stores_own_files_are_ordinary(void **state)
{
    char longest[WEIR_NAME_SIZE] = "";
    const char *names[] = {"a",     "A",      "a.b-c_d", "0",      "lock",  "rings",
                           "spare", "broker", "catalog", "topics", "a.seg", longest};
    struct fixture *fixture = fixture_start(state, 0, NULL);
    memset(longest, 'n', WEIR_NAME_SIZE - 1);
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        fixture_topic(fixture, names[i], NULL);
        traffic_publish(fixture_producer(fixture, names[i]), NULL, i, 1);
        fixture_consumer(fixture, names[i], CONSUMER(.group = names[i]));
    }
    fixture_reopen(fixture);
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        traffic_expect(fixture_consumer(fixture, names[i], CONSUMER(.group = names[i])), i, 1);
    }
    assert_ok(weir_bus_verify(fixture->bus, NULL, NULL, &why));
}

static void bad_options_are_refused_and_change_nothing(void **state)
{
    const struct weir_topic_options *options[] = {
        &(struct weir_topic_options){0},
        TOPIC(.flags = 0x80),
        TOPIC(.partitions = WEIR_MAX_PARTITIONS + 1),
        TOPIC(.replicas = 2),
        TOPIC(.replicas = WEIR_MAX_REPLICAS + 1),
        TOPIC(.when_full = WEIR_FULL_FAIR + 1),
        TOPIC(.compression = WEIR_COMPRESSION_DEFLATE + 1),
        TOPIC(.key_table_bytes = 256 * KIB - 1),
        TOPIC(.key_table_bytes = UINT64_MAX),
        TOPIC(.segment_bytes = 4 * KIB - 1),
        TOPIC(.segment_bytes = 1024 * MIB + 1),
        TOPIC(.max_bytes = 1),
        TOPIC(.max_bytes = MIB, .reserve_bytes = 2 * MIB),
        TOPIC(.reserve_bytes = 2048 * MIB),
        TOPIC(.reserve_bytes = UINT64_MAX),
    };
    struct fixture *fixture = fixture_start(state, WEIR_OPEN_THREADLESS, NULL);
    uint64_t digest = scratch_digest(fixture->root.text);
    for (size_t i = 0; i < COUNT_OF(options); i++) {
        int code = weir_topic_create(fixture->balancer, "other", options[i], &why);
        assert_true(code == WEIR_E_INVALID || code == WEIR_E_LIMIT);
        assert_true(weir_topic_set(fixture->balancer, "alarms", options[i], &why) < 0);
    }
    assert_refused(weir_topic_set(fixture->balancer, "alarms", TOPIC(.partitions = 2), &why),
                   WEIR_E_INVALID, "partition");
    assert_int_equal(topic_count(fixture), 1);
    assert_int_equal(scratch_digest(fixture->root.text), digest);
}

static void age_limit_of_for_ever_is_none(void **state)
{
    struct fixture *fixture = fixture_start(state, 0, TOPIC(.max_age_ns = WEIR_FOREVER));
    struct weir_topic_options options = {.size = sizeof options, .max_age_ns = 1};
    assert_ok(weir_topic_get(fixture->balancer, "alarms", &options, &why));
    assert_int_equal(options.max_age_ns, 0);
}

static void every_call_names_the_topic_that_is_missing(void **state)
{
    struct weir_balancer *balancer = fixture_start(state, 0, NULL)->balancer;
    struct weir_partition_info info;
    struct weir_place place = {.size = sizeof place};
    assert_refused(weir_topic_get(balancer, "absent", TOPIC(.flags = 0), &why), WEIR_E_NOT_FOUND,
                   "absent");
    assert_refused(weir_topic_set(balancer, "absent", NULL, &why), WEIR_E_NOT_FOUND, "absent");
    assert_refused(weir_topic_delete(balancer, "absent", &why), WEIR_E_NOT_FOUND, "absent");
    assert_refused(weir_topic_watch(balancer, "absent", 2, 1, NULL, NULL, &why), WEIR_E_NOT_FOUND,
                   "absent");
    assert_refused(weir_partition_list(balancer, "absent", &info, 1, sizeof info, &why),
                   WEIR_E_NOT_FOUND, "absent");
    assert_refused(weir_partition_locate(balancer, "absent", 0, 0, &place, &why), WEIR_E_NOT_FOUND,
                   "absent");
    assert_refused(weir_group_reset(balancer, "g", "absent", 0, WEIR_SEEK_END, 0, &why),
                   WEIR_E_NOT_FOUND, "absent");
}

static void topics_are_listed_by_falling_priority(void **state)
{
    struct fixture *fixture = fixture_start(state, 0, NULL);
    struct weir_topic_info topics[3] = {0};
    fixture_topic(fixture, "debug", TOPIC(.priority = INT32_MIN));
    fixture_topic(fixture, "critical", TOPIC(.priority = INT32_MAX, .partitions = 3));
    assert_int_equal(weir_topic_list(fixture->balancer, topics, 2, sizeof *topics, &why), 3);
    assert_string_equal(topics[0].name, "critical");
    assert_int_equal(topics[0].partitions, 3);
    assert_string_equal(topics[1].name, "alarms");
    assert_string_equal(topics[2].name, "");
}

static void deletion_frees_the_disk_and_fails_the_producers(void **state)
{
    struct fixture *fixture = fixture_start(state, 0, TOPIC(.partitions = 3));
    struct weir_producer *producer = fixture_producer(fixture, "alarms");
    traffic_publish(producer, NULL, 0, 20000);
    assert_ok(weir_topic_delete(fixture->balancer, "alarms", &why));
    assert_refused(traffic_send(producer, NULL, 0, 8, 0), WEIR_E_NOT_FOUND, "alarms");
    fixture_topic(fixture, "alarms", NULL);
    assert_refused(traffic_send(producer, NULL, 0, 8, 0), WEIR_E_NOT_FOUND, "alarms");
    weir_producer_close(producer, NULL);
    assert_eventually(scratch_disk_bytes(fixture->store.text) < MIB);
    assert_eventually(fixture_stats(fixture).used_bytes < MIB);
    fixture_reopen(fixture);
    assert_int_equal(fixture_topic_info(fixture, "alarms").accepted, 0);
    traffic_expect_none(fixture_consumer(fixture, "alarms", NULL));
}

static void change_that_cannot_be_written_is_not_made(void **state)
{
    struct fixture *fixture = fixture_start(state, WEIR_OPEN_THREADLESS, NULL);
    seam_break(CALL_IO, fixture->root.text, EIO);
    assert_true(weir_topic_create(fixture->balancer, "other", NULL, &why) < 0);
    assert_true(weir_topic_set(fixture->balancer, "alarms", TOPIC(.priority = 4), &why) < 0);
    assert_true(weir_topic_delete(fixture->balancer, "alarms", &why) < 0);
    seam_mend();
    for (int round = 0; round < 2; round++) {
        assert_int_equal(topic_count(fixture), 1);
        assert_int_equal(options_of(fixture, "alarms").priority, 0);
        seam_pass(SEAM_MINUTE);
        fixture_step(fixture);
        fixture_reopen(fixture);
    }
}

static void locate_names_the_segment_that_holds_an_offset(void **state)
{
    struct fixture *fixture = *state;
    struct weir_place place = {.size = sizeof place};
    fixture_use_brokers(fixture, 1);
    struct weir_balancer *balancer =
        fixture_start(state, 0, TOPIC(.segment_messages = 100))->balancer;
    traffic_publish(fixture_producer(fixture, "alarms"), NULL, 0, 250);
    fixture_store(fixture);
    for (uint64_t offset = 0; offset < 250; offset += 33) {
        assert_ok(weir_partition_locate(balancer, "alarms", 0, offset, &place, &why));
        assert_int_equal(place.broker, 0);
        assert_int_equal(place.segment_offset, offset / 100 * 100);
        assert_int_equal(place.segment_messages, offset < 200 ? 100 : 50);
        assert_true(scratch_exists(scratch_join(fixture->brokers[0].text, place.path).text));
    }
    assert_refused(weir_partition_locate(balancer, "alarms", 0, 250, &place, &why),
                   WEIR_E_NOT_FOUND, "250");
    assert_refused(weir_partition_locate(balancer, "alarms", 1, 0, &place, &why), WEIR_E_INVALID,
                   "");
}

static void topic_may_have_the_most_partitions(void **state)
{
    struct fixture *fixture =
        fixture_start(state, WEIR_OPEN_THREADLESS, TOPIC(.partitions = WEIR_MAX_PARTITIONS));
    traffic_publish(fixture_producer(fixture, "alarms"), TO_PARTITION(WEIR_MAX_PARTITIONS - 1), 0,
                    1);
    fixture_reopen(fixture);
    traffic_expect(fixture_consumer(fixture, "alarms", CONSUMER(.group = "g")), 0, 1);
}

static void most_topics_are_allowed_and_no_more(void **state)
{
    if (quick_or_long(0, 1) == 0) {
        print_message("a thousand checkpoints are for the long form\n");
        skip();
    }
    struct fixture *fixture = fixture_start(state, WEIR_OPEN_THREADLESS, NULL);
    for (int i = 1; i < WEIR_MAX_TOPICS; i++) {
        char name[16];
        snprintf(name, sizeof name, "t%d", i);
        fixture_topic(fixture, name, NULL);
    }
    assert_refused(weir_topic_create(fixture->balancer, "more", NULL, &why), WEIR_E_LIMIT, "1024");
    fixture_reopen(fixture);
    assert_int_equal(topic_count(fixture), WEIR_MAX_TOPICS);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        SEAM_TEST(defaults_are_filled_in),
        SEAM_TEST(options_and_their_changes_survive_a_reopen),
        SEAM_TEST(taken_name_is_refused_unless_the_caller_expects_it),
        SEAM_TEST(bad_names_are_refused_and_touch_no_file),
        SEAM_TEST(names_that_resemble_the_stores_own_files_are_ordinary),
        SEAM_TEST(bad_options_are_refused_and_change_nothing),
        SEAM_TEST(age_limit_of_for_ever_is_none),
        SEAM_TEST(every_call_names_the_topic_that_is_missing),
        SEAM_TEST(topics_are_listed_by_falling_priority),
        SEAM_TEST(deletion_frees_the_disk_and_fails_the_producers),
        SEAM_TEST(change_that_cannot_be_written_is_not_made),
        SEAM_TEST(locate_names_the_segment_that_holds_an_offset),
        SEAM_TEST(topic_may_have_the_most_partitions),
        SEAM_TEST(most_topics_are_allowed_and_no_more),
    };
    check_select(argc, argv);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
