/* What verifying says of a store's metadata and brokers. Damaged messages are in tests/crash. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "fixture.h"
#include "seam.h"
#include "traffic.h"

struct sought {
    uint32_t kind;
    const char *text;
    uint32_t count;
};

static void count_match(void *context, const struct weir_finding *finding)
{
    struct sought *sought = context;
    sought->count += finding->kind == sought->kind && strstr(finding->text, sought->text) != NULL;
}

static void expect_finding(struct fixture *fixture, uint32_t kind, const char *text)
{
    struct sought sought = {kind, text, 0};
    assert_int_equal(weir_bus_verify(fixture->bus, count_match, &sought, &why), WEIR_E_DAMAGED);
    assert_int_equal(sought.count, 1);
}

static struct fixture *start(void **state)
{
    fixture_use_brokers(*state, 2);
    struct fixture *fixture = fixture_start(state, WEIR_OPEN_THREADLESS, TOPIC(.replicas = 2));
    traffic_publish(fixture_producer(fixture, "alarms"), NULL, 0, 10);
    assert_ok(weir_bus_flush(fixture->bus, WEIR_LEVEL_DURABLE, PATIENCE_NS, &why));
    assert_ok(weir_bus_verify(fixture->bus, NULL, NULL, &why));
    return fixture;
}

static void metadata_that_is_lost_behind_the_owner_is_named(void **state)
{
    struct fixture *fixture = start(state);
    scratch_remove(scratch_join(fixture->store.text, "catalog.0").text);
    scratch_remove(scratch_join(fixture->store.text, "catalog.1").text);
    expect_finding(fixture, WEIR_FOUND_METADATA, "catalog.0 and catalog.1 are both lost");
}

static void damaged_identity_is_named(void **state)
{
    struct fixture *fixture = start(state);
    const struct path identity = scratch_join(fixture->brokers[1].text, "identity");
    scratch_write(identity.text, "torn", 4);
    expect_finding(fixture, WEIR_FOUND_METADATA, identity.text);
}

static void missing_broker_and_the_copy_that_it_costs_are_named(void **state)
{
    struct fixture *fixture = start(state);
    fixture_close(fixture);
    scratch_remove(fixture->brokers[1].text);
    fixture_open(fixture);
    expect_finding(fixture, WEIR_FOUND_BROKER, "broker 1 is offline");
    expect_finding(fixture, WEIR_FOUND_BROKER, "alarms/0 has 1 of its 2 copies");
}

static void tear_first_index(struct fixture *fixture)
{
    const struct path path =
        scratch_find(fixture->store.text, "broker-0/alarms.*/0/00000000000000000000-*");
    const int fd = open(path.text, O_WRONLY);
    assert_int_equal(pwrite(fd, "torn", 4, lseek(fd, 0, SEEK_END) - 4), 4);
    close(fd);
}

static void index_that_a_power_cut_may_have_torn_is_no_damage(void **state)
{
    struct fixture *fixture =
        fixture_start(state, WEIR_OPEN_THREADLESS, TOPIC(.segment_bytes = 16 * KIB));
    traffic_publish(fixture_producer(fixture, "alarms"), NULL, 0, 200);
    assert_ok(weir_bus_flush(fixture->bus, WEIR_LEVEL_DURABLE, PATIENCE_NS, &why));
    fixture_topic(fixture, "checkpoint", NULL);
    tear_first_index(fixture);
    expect_finding(fixture, WEIR_FOUND_DAMAGE, "the index is damaged");

    tear_first_index(fixture);
    const struct path image = scratch_join(fixture->root.text, "image");
    scratch_copy(fixture->store.text, image.text);
    fixture_wipe(fixture);
    assert_int_equal(rename(image.text, fixture->store.text), 0);
    seam_reboot();
    fixture_open(fixture);
    assert_ok(weir_bus_verify(fixture->bus, NULL, NULL, &why));
}

static void empty_segment_that_outlasts_a_close_gets_its_header(void **state)
{
    struct fixture *fixture = fixture_start(state, WEIR_OPEN_THREADLESS, TOPIC(.partitions = 1));
    struct weir_producer *producer = fixture_producer(fixture, "alarms");
    seam_break(CALL_WRITE | CALL_UNLINK, ".seg", EIO);
    traffic_publish(producer, NULL, 0, 1);
    assert_int_equal(weir_bus_close(fixture->bus, &why), WEIR_E_IO);
    fixture->bus = NULL;
    seam_mend();
    fixture->options.flags = WEIR_OPEN_READ_ONLY;
    fixture_open(fixture);
    assert_ok(weir_bus_verify(fixture->bus, NULL, NULL, &why));
    fixture->options.flags = WEIR_OPEN_THREADLESS;
    fixture_reopen(fixture);
    assert_ok(weir_bus_flush(fixture->bus, WEIR_LEVEL_DURABLE, PATIENCE_NS, &why));
    assert_ok(weir_bus_verify(fixture->bus, NULL, NULL, &why));
    traffic_expect(fixture_consumer(fixture, "alarms", NULL), 0, 1);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        SEAM_TEST(metadata_that_is_lost_behind_the_owner_is_named),
        SEAM_TEST(damaged_identity_is_named),
        SEAM_TEST(missing_broker_and_the_copy_that_it_costs_are_named),
        SEAM_TEST(index_that_a_power_cut_may_have_torn_is_no_damage),
        SEAM_TEST(empty_segment_that_outlasts_a_close_gets_its_header),
    };
    check_select(argc, argv);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
