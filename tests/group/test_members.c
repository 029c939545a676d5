/* What a member costs: in a large group, when memory is short, and when its cursors file hangs. */
#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "fixture.h"
#include "process.h"
#include "seam.h"
#include "traffic.h"

#define MEMBERS 256U
#define PARTITIONS 1024U

static struct weir_consumer *join(struct fixture *fixture, const char *group)
{
    return fixture_consumer(fixture, "alarms", CONSUMER(.group = group));
}

/* In the first round partitions are given up, and in the second taken. */
static void settle(struct weir_consumer **members, size_t count)
{
    for (size_t i = 0; i < 2 * count; i++) {
        traffic_expect_none(members[i % count]);
    }
}

static void join_all(struct fixture *fixture, struct weir_consumer **members, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        members[i] = join(fixture, "g");
    }
    settle(members, count);
}

static void member_allocates_only_for_what_it_owns(void **state)
{
    struct fixture *fixture =
        fixture_start(state, WEIR_OPEN_THREADLESS, TOPIC(.partitions = PARTITIONS));
    struct weir_consumer *members[MEMBERS];
    members[0] = join(fixture, "g");
    const uint64_t live = seam_count(SEAM_LIVE_ALLOCATIONS);
    const uint64_t bytes = seam_count(SEAM_ALLOCATED_BYTES);
    join_all(fixture, members + 1, MEMBERS - 1);
    settle(members, MEMBERS);
    for (size_t i = 0; i < MEMBERS; i++) {
        assert_int_equal(traffic_stats(members[i]).partitions, PARTITIONS / MEMBERS);
    }
    /* A rebalance borrows 8 bytes a partition. A reader for each would take about 250. */
    assert_in_range((seam_count(SEAM_ALLOCATED_BYTES) - bytes) / MEMBERS, 0, 24 * PARTITIONS);
    assert_in_range((seam_count(SEAM_LIVE_ALLOCATIONS) - live) / MEMBERS, 0, 6);
}

static void rebalance_wakes_only_the_members_whose_partitions_move(void **state)
{
    struct fixture *fixture = fixture_start(state, WEIR_OPEN_THREADLESS, TOPIC(.partitions = 128));
    struct weir_consumer *members[32];
    int descriptors[COUNT_OF(members)];
    join_all(fixture, members, COUNT_OF(members));
    for (size_t i = 0; i < COUNT_OF(members); i++) {
        descriptors[i] = assert_ok(weir_consumer_fd(members[i], &why));
        traffic_expect_none(members[i]);
    }
    struct weir_consumer *newcomer = join(fixture, "g");
    uint32_t woken = 0;
    for (size_t i = 0; i < COUNT_OF(members); i++) {
        if (process_is_readable(descriptors[i], 0)) {
            traffic_expect_none(members[i]);
            woken++;
        }
    }
    traffic_expect_none(newcomer);
    assert_int_equal(traffic_stats(newcomer).partitions, 3);
    assert_int_equal(woken, 3);
}

static void count_gains(void *context, struct weir_consumer *consumer, uint32_t change,
                        const char *topic, uint32_t partition)
{
    uint32_t *gains = context;
    (void)consumer;
    (void)topic;
    gains[partition] += change == WEIR_CHANGE_GAINED;
}

/* Returns whether the fault was met. */
static bool inherit_short_of_memory(struct fixture *fixture, uint64_t nth, bool is_lasting)
{
    uint32_t gains[20] = {0};
    struct weir_message messages[COUNT_OF(gains)];
    struct weir_consumer *first = join(fixture, "g");
    struct weir_consumer *heir = fixture_consumer(
        fixture, "alarms", CONSUMER(.group = "g", .on_assignment = count_gains, .context = gains));
    assert_ok(weir_consumer_close(first, &why));
    seam_fail((struct seam_fault){{CALL_ALLOCATE, NULL}, nth, is_lasting, ENOMEM, 0});
    int count = traffic_poll(heir, messages, COUNT_OF(messages), 0);
    const bool was_met = seam_failed_kinds() != 0;
    seam_mend();
    assert_true(count > 0 || count == WEIR_E_NO_MEMORY);
    for (count = count < 0 ? 0 : count; count < (int)COUNT_OF(gains); count++) {
        assert_int_equal(traffic_next(heir).offset, 0);
    }
    traffic_expect_none(heir);
    for (size_t i = 0; i < COUNT_OF(gains); i++) {
        assert_int_equal(gains[i], 1);
    }
    assert_ok(weir_consumer_close(heir, &why));
    return was_met;
}

static void partition_that_finds_no_memory_is_taken_by_the_next_poll(void **state)
{
    struct fixture *fixture = fixture_start(state, WEIR_OPEN_THREADLESS, TOPIC(.partitions = 20));
    struct weir_producer *producer = fixture_producer(fixture, "alarms");
    for (uint32_t partition = 0; partition < 20; partition++) {
        traffic_publish(producer, TO_PARTITION(partition), partition, 1);
    }
    fixture_store(fixture);
    uint64_t nth = 1;
    while (inherit_short_of_memory(fixture, nth, false)) {
        assert_true(inherit_short_of_memory(fixture, nth++, true));
    }
    assert_true(nth > 20);
}

/* Returns whether the fault was met. */
static bool open_short_of_memory(struct fixture *fixture, uint64_t nth, bool is_lasting)
{
    const char *topic = "alarms";
    struct weir_consumer *consumer = NULL;
    struct weir_message message;
    seam_fail((struct seam_fault){{CALL_ALLOCATE, NULL}, nth, is_lasting, ENOMEM, 0});
    const int code = weir_consumer_open(fixture->bus, &topic, 1, NULL, &consumer, &why);
    const int count = code < 0 ? code : traffic_poll(consumer, &message, 1, 0);
    const bool was_met = seam_failed_kinds() != 0;
    seam_mend();
    assert_true(count == 1 || count == WEIR_E_NO_MEMORY);
    if (consumer != NULL && count < 0) {
        assert_int_equal(traffic_poll(consumer, &message, 1, 0), 1);
    }
    assert_ok(weir_consumer_close(consumer, &why));
    return was_met;
}

static void lack_of_memory_never_passes_for_an_empty_topic(void **state)
{
    struct fixture *fixture = fixture_start(state, WEIR_OPEN_THREADLESS, NULL);
    traffic_publish(fixture_producer(fixture, "alarms"), NULL, 0, 1);
    fixture_store(fixture);
    uint64_t nth = 1;
    while (open_short_of_memory(fixture, nth, false)) {
        assert_true(open_short_of_memory(fixture, nth++, true));
    }
    assert_true(nth > 3);
}

/* A page fault that waits for a frozen disk, played by a handler that takes its time. */
static struct {
    void *start;
    size_t size;
    _Atomic bool is_waiting;
    _Atomic bool may_go_on;
} fault;

static void wait_in_fault(int signal_number)
{
    const int64_t deadline_ns = check_now_ns() + PATIENCE_NS;
    (void)signal_number;
    atomic_store(&fault.is_waiting, true);
    while (!atomic_load(&fault.may_go_on) && check_now_ns() < deadline_ns) {
        check_sleep(WEIR_MILLISECOND);
    }
    atomic_store(&fault.is_waiting, false);
    (void)mprotect(fault.start, fault.size, PROT_READ | PROT_WRITE);
}

/* There must be only one. */
static void protect_cursors_file(void)
{
    char line[1024] = "";
    FILE *maps = fopen("/proc/self/maps", "re");
    assert_non_null(maps);
    while (strstr(line, ".cursors") == NULL) {
        assert_non_null(fgets(line, sizeof line, maps));
    }
    (void)fclose(maps);
    char *rest = NULL;
    const uintptr_t start = (uintptr_t)strtoumax(line, &rest, 16);
    memcpy((void *)&fault.start, &start, sizeof start);
    fault.size = (uintptr_t)strtoumax(rest + 1, NULL, 16) - start;
    assert_int_equal(mprotect(fault.start, fault.size, PROT_READ), 0);
    assert_int_equal(sigaction(SIGSEGV, &(struct sigaction){.sa_handler = wait_in_fault}, NULL), 0);
}

static void *commit(void *consumer)
{
    (void)weir_consumer_commit(consumer, NULL);
    return NULL;
}

static void make_calls_that_do_not_block(struct fixture *fixture)
{
    assert_ok(weir_bus_status(fixture->bus, &why));
    (void)fixture_stats(fixture);
    (void)fixture_broker(fixture, 0);
    (void)fixture_partition(fixture, "alarms", 0);
    assert_ok(weir_topic_get(fixture->balancer, "alarms", TOPIC(.flags = 0), &why));
    assert_ok(weir_client_list(fixture->balancer, NULL, 0, sizeof(struct weir_client_info), &why));
}

static void fault_on_a_cursors_file_holds_up_only_its_own_commit(void **state)
{
    struct fixture *fixture = fixture_start(state, 0, NULL);
    struct weir_consumer *frozen = join(fixture, "frozen");
    traffic_publish(fixture_producer(fixture, "alarms"), NULL, 0, 10);
    traffic_expect(frozen, 0, 10);
    protect_cursors_file();
    struct weir_consumer *other = join(fixture, "other");
    const pthread_t committer = process_start_thread(commit, frozen);
    assert_eventually(atomic_load(&fault.is_waiting));

    make_calls_that_do_not_block(fixture);
    traffic_expect(other, 0, 10);
    traffic_commit(other);
    /* A kill would undo the commit that hangs, so its messages must not be freed yet. */
    const uint64_t backlog = fixture_topic_info(fixture, "alarms").backlog;
    const bool was_waiting = atomic_load(&fault.is_waiting);
    atomic_store(&fault.may_go_on, true);
    process_join(committer);
    assert_true(was_waiting);
    assert_int_equal(backlog, 10);
    assert_int_equal(fixture_topic_info(fixture, "alarms").backlog, 0);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        SEAM_TEST(member_allocates_only_for_what_it_owns),
        SEAM_TEST(rebalance_wakes_only_the_members_whose_partitions_move),
        SEAM_TEST(partition_that_finds_no_memory_is_taken_by_the_next_poll),
        SEAM_TEST(lack_of_memory_never_passes_for_an_empty_topic),
        SEAM_TEST(fault_on_a_cursors_file_holds_up_only_its_own_commit),
    };
    check_select(argc, argv);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
