/* Resetting a group that has members. */
#include <errno.h>

#include "fixture.h"
#include "seam.h"
#include "traffic.h"

static int force(const struct fixture *fixture, uint32_t partition, int64_t offset)
{
    return weir_group_force_reset(fixture->balancer, "g", "alarms", partition, WEIR_SEEK_OFFSET,
                                  offset, &why);
}

static struct weir_consumer *start_reading(struct fixture *fixture)
{
    struct weir_consumer *member = fixture_consumer(fixture, "alarms", CONSUMER(.group = "g"));
    traffic_publish(fixture_producer(fixture, "alarms"), TO_PARTITION(0), 0, 100);
    traffic_expect(member, 0, 50);
    traffic_commit(member);
    traffic_expect(member, 50, 10);
    return member;
}

static void member_is_fenced_and_goes_on_from_the_new_place(void **state)
{
    struct fixture *fixture = fixture_start(state, 0, NULL);
    struct weir_consumer *member = start_reading(fixture);
    assert_refused(weir_group_reset(fixture->balancer, "g", "alarms", 0, WEIR_SEEK_START, 0, &why),
                   WEIR_E_BUSY, "member");
    assert_ok(force(fixture, WEIR_ALL_PARTITIONS, 7));
    assert_refused(weir_consumer_commit(member, &why), WEIR_E_FENCED, "alarms/0");
    assert_int_equal(fixture_cursor(fixture, "g", "alarms", 0).committed_offset, 7);
    traffic_expect(member, 7, 93);
    fixture_reopen(fixture);
    assert_int_equal(fixture_cursor(fixture, "g", "alarms", 0).committed_offset, 7);
}

static void other_partitions_keep_their_owner_and_its_place(void **state)
{
    struct fixture *fixture = fixture_start(state, 0, TOPIC(.partitions = 2));
    struct weir_consumer *member = start_reading(fixture);
    assert_ok(force(fixture, 1, 0));
    traffic_expect(member, 60, 40);
    traffic_commit(member);
    assert_int_equal(fixture_cursor(fixture, "g", "alarms", 0).committed_offset, 100);
}

static void reset_that_fails_leaves_the_old_commit(void **state)
{
    struct fixture *fixture = fixture_start(state, WEIR_OPEN_THREADLESS, NULL);
    struct weir_consumer *member = start_reading(fixture);
    seam_break(CALL_OPEN_WRITE, "/offsets.", EIO);
    assert_refused(force(fixture, 0, 7), WEIR_E_IO, "offsets");
    seam_mend();
    traffic_expect(member, 50, 50);
}

static void count_and_acknowledge(void *context, struct weir_relay *relay, uint64_t first_ticket,
                                  const struct weir_message *messages, size_t count, size_t stride)
{
    (void)messages;
    (void)stride;
    *(uint64_t *)context += count;
    assert_ok(weir_relay_acknowledge(relay, first_ticket, count, WEIR_SINK_DONE, NULL, &why));
}

static bool has_forwarded(struct fixture *fixture, struct weir_relay *relay)
{
    assert_ok(weir_relay_step(relay, &(int64_t){0}, &why));
    return fixture_cursor(fixture, "g", "alarms", 0).committed_offset == 100;
}

static void relay_sends_again_from_the_new_place(void **state)
{
    struct fixture *fixture = fixture_start(state, 0, NULL);
    struct weir_relay *relay = NULL;
    uint64_t count = 0;
    traffic_publish(fixture_producer(fixture, "alarms"), NULL, 0, 100);
    assert_ok(weir_relay_open(fixture->bus, &(const char *){"alarms"}, 1,
                              SIZED(weir_relay_options, .flags = WEIR_RELAY_THREADLESS,
                                    .group = "g", .sink = count_and_acknowledge, .context = &count),
                              &relay, &why));
    assert_eventually(has_forwarded(fixture, relay));
    assert_ok(force(fixture, 0, 70));
    assert_eventually(has_forwarded(fixture, relay));
    assert_int_equal(count, 130);
    assert_ok(weir_relay_close(relay, &why));
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        SEAM_TEST(member_is_fenced_and_goes_on_from_the_new_place),
        SEAM_TEST(other_partitions_keep_their_owner_and_its_place),
        SEAM_TEST(reset_that_fails_leaves_the_old_commit),
        SEAM_TEST(relay_sends_again_from_the_new_place),
    };
    check_select(argc, argv);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
