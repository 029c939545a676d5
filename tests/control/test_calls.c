/* Publishing, consuming and backing up through the socket, with and without threads. */
#include <stdlib.h>

#include "caller.h"
#include "seam.h"
#include "traffic.h"

static uint32_t mode;

static int send_number(struct caller *caller, uint64_t number)
{
    uint8_t value[1000] = {0};
    memcpy(value, &number, sizeof number);
    wire_make_send(&caller->request, ENVELOPE(.key = NULL), value, sizeof value);
    return caller_call(caller);
}

static struct caller *open_producer(struct fixture *fixture)
{
    struct caller *caller = caller_open(fixture);
    assert_ok(
        caller_ask(caller, WIRE_HEAD(WEIR_CALL_PRODUCER_OPEN, 16 * KIB), "alarms", "sidecar"));
    return caller;
}

static void envelope_goes_in_and_comes_out_whole(void **state)
{
    struct fixture *fixture = fixture_start(state, mode, NULL);
    struct caller *producer = open_producer(fixture);
    struct caller *member = caller_join(fixture);
    const struct weir_header sent[] = {{"site", "no\0rth", 6}, {"", "", 0}};
    struct weir_message message;
    struct weir_header header;
    size_t position = 0;
    assert_int_equal(caller_poll(member, &message, 1), 0);
    wire_make_send(&producer->request,
                   ENVELOPE(.key = "", .headers = sent, .header_count = 2, .timestamp_ns = 77,
                            .dedup_id = "id", .dedup_id_size = 2, .ttl_ns = SEAM_HOUR),
                   "12345678", 8);
    assert_ok(caller_call(producer));
    do {
        caller_await_notice(member);
    } while (caller_poll(member, &message, 1) == 0);
    assert_non_null(message.key);
    assert_int_equal(message.key_size, 0);
    assert_int_equal(message.timestamp_ns, 77);
    assert_memory_equal(message.value, "12345678", message.value_size);
    assert_memory_equal(weir_message_dedup_id(&message, NULL), "id", 2);
    assert_in_range(weir_message_ttl(fixture->bus, &message), SEAM_MINUTE, SEAM_HOUR);
    assert_int_equal(weir_message_header(&message, &position, &header), 1);
    assert_memory_equal(header.value, sent[0].value, 6);
    caller_close(member);
    caller_close(producer);
}

static void full_topic_refuses_at_once_and_a_notice_tells_of_room(void **state)
{
    struct fixture *fixture =
        fixture_start(state, mode, TOPIC(.max_bytes = 256 * KIB, .segment_bytes = 16 * KIB));
    struct weir_consumer *member = fixture_consumer(fixture, "alarms", CONSUMER(.group = "g"));
    struct caller *producer = open_producer(fixture);
    uint64_t count = 0;
    for (int result = WEIR_OK; result != WEIR_E_FULL; count += result == WEIR_OK) {
        result = send_number(producer, count);
        assert_true(result == WEIR_OK || result == WEIR_E_AGAIN || result == WEIR_E_FULL);
    }
    for (uint64_t number = 0; number < count; number++) {
        assert_int_equal(*(const uint64_t *)traffic_next(member).value, number);
    }
    traffic_commit(member);
    weir_consumer_release(member);
    do {
        caller_await_notice(producer);
    } while (send_number(producer, count) < 0);
    caller_close(producer);
}

static void messages_of_many_pieces_arrive_whole_in_little_memory(void **state)
{
    static const size_t sizes[] = {8, 256 * KIB - 650, 3 * MIB + 1, 9, 700 * KIB};
    struct fixture *fixture = fixture_start(state, mode, NULL);
    struct weir_producer *producer = NULL;
    assert_ok(weir_producer_open(fixture->bus, "alarms", PRODUCER(.ring_bytes = 8 * MIB), &producer,
                                 &why));
    for (size_t at = 0; at < COUNT_OF(sizes); at++) {
        assert_ok(traffic_send(producer, KEYED("key"), at, sizes[at], PATIENCE_NS));
    }
    assert_ok(weir_bus_flush(fixture->bus, WEIR_LEVEL_DURABLE, PATIENCE_NS, &why));
    struct caller *member = caller_join(fixture);
    const uint64_t allocated = seam_count(SEAM_ALLOCATED_BYTES);
    for (size_t done = 0; done < COUNT_OF(sizes);) {
        struct weir_message batch[COUNT_OF(sizes)];
        const int count = caller_poll(member, batch, COUNT_OF(batch));
        for (int at = 0; at < count; at++, done++) {
            assert_int_equal(batch[at].value_size, sizes[done]);
            assert_int_equal(traffic_number(&batch[at]), done);
        }
    }
    assert_in_range(seam_count(SEAM_ALLOCATED_BYTES) - allocated, 0, 2 * MIB);
    caller_close(member);
}

static bool has_members(struct fixture *fixture)
{
    if ((mode & WEIR_OPEN_THREADLESS) != 0) {
        fixture_step(fixture);
    }
    return fixture_cursor(fixture, "g", "alarms", 0).members > 0;
}

static void member_that_dies_has_committed_only_what_it_said(void **state)
{
    struct fixture *fixture = fixture_start(state, mode, NULL);
    struct weir_message batch[10];
    traffic_publish(fixture_producer(fixture, "alarms"), NULL, 0, 30);
    fixture_store(fixture);
    struct caller *member = caller_join(fixture);
    assert_int_equal(caller_poll(member, batch, 10), 10);
    assert_ok(caller_ask(member, WIRE_HEAD(WEIR_CALL_CONSUMER_COMMIT, 0), NULL, NULL));
    assert_int_equal(caller_poll(member, batch, 10), 10);
    member->request.head = WIRE_HEAD(WEIR_CALL_CONSUMER_COMMIT_THROUGH, 0);
    wire_add(&member->request, (const char *)&batch[2] + WEIR_WIRE_FIELDS_AT,
             WEIR_WIRE_FIELDS_BYTES);
    assert_ok(caller_call(member));
    caller_close(member);
    assert_eventually(!has_members(fixture));
    traffic_expect(fixture_consumer(fixture, "alarms", CONSUMER(.group = "g")), 13, 17);
}

static void owner_finishes_a_backup_without_being_asked(void **state)
{
    struct fixture *fixture = fixture_start(state, mode, TOPIC(.segment_bytes = 16 * KIB));
    const struct path target = scratch_join(fixture->root.text, "backup");
    struct caller *caller = caller_open(fixture);
    struct weir_backup_progress progress;
    traffic_publish(fixture_producer(fixture, "alarms"), NULL, 0, 1000);
    assert_refused(caller_ask(caller, WIRE_HEAD(WEIR_CALL_BACKUP_OPEN, 0), "backup", NULL),
                   WEIR_E_INVALID, "start with /");
    assert_ok(caller_ask(caller, WIRE_HEAD(WEIR_CALL_BACKUP_OPEN, 0), target.text, NULL));
    assert_eventually(((mode & WEIR_OPEN_THREADLESS) != 0 ? fixture_step(fixture) : 0,
                       !scratch_exists(scratch_join(target.text, "unfinished-backup").text)));
    assert_int_equal(caller_ask(caller, WIRE_HEAD(WEIR_CALL_BACKUP_STEP, 0), NULL, NULL), 0);
    memcpy(&progress, caller->reply, sizeof progress);
    assert_int_equal(progress.messages, 1000);
    caller_close(caller);
}

static void closing_the_bus_stores_what_clients_sent_and_hangs_up(void **state)
{
    struct fixture *fixture = fixture_start(state, mode, NULL);
    struct caller *producer = open_producer(fixture);
    assert_ok(send_number(producer, 7));
    fixture_reopen(fixture);
    assert_int_equal(send_number(producer, 8), HUNG_UP);
    assert_int_equal(fixture_partition(fixture, "alarms", 0).durable_offset, 1);
    caller_close(producer);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        SEAM_TEST(envelope_goes_in_and_comes_out_whole),
        SEAM_TEST(full_topic_refuses_at_once_and_a_notice_tells_of_room),
        SEAM_TEST(messages_of_many_pieces_arrive_whole_in_little_memory),
        SEAM_TEST(member_that_dies_has_committed_only_what_it_said),
        SEAM_TEST(owner_finishes_a_backup_without_being_asked),
        SEAM_TEST(closing_the_bus_stores_what_clients_sent_and_hangs_up),
    };
    check_select(argc, argv);
    mode = WEIR_OPEN_CONTROL;
    const int failures = cmocka_run_group_tests_name("with threads", tests, NULL, NULL);
    mode |= WEIR_OPEN_THREADLESS;
    return failures + cmocka_run_group_tests_name("threadless", tests, NULL, NULL);
}
