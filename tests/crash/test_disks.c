/*
 * Disks that are full, that fail a sync or that stall, and the ways of asking for durability.
 */
#include <errno.h>
#include <string.h>

#include "check.h"
#include "image.h"

#define SHEDDER (HOST_PRODUCERS - 1)

static void begin(struct host *host, const char *name, uint32_t append_mode)
{
    trial_describe("%s, append mode %u", name, append_mode);
    image_begin(host, dice_seed());
    host->plan.flags = WEIR_OPEN_THREADLESS;
    host->plan.append_mode = append_mode;
    host->plan.sync_interval_ns = 0;
    host->plan.segment_bytes = 4096;
}

static struct weir_partition_info partition_info(struct host *host, uint32_t partition)
{
    struct weir_partition_info partitions[PARTITIONS];
    assert_ok(host_list_partitions(host, partitions, &why));
    return partitions[partition];
}

static void end_with_power_cuts(struct host *host)
{
    struct image image = image_take(host);
    host_close(host);
    for (int i = 0; i < 8; i++) {
        image_check(&image, host, CRASH_POWER_CUT);
    }
    image_free(&image);
    image_end(host);
}

static void full_disk_refuses_publishing_while_reading_goes_on_and_then_resumes(void **state)
{
    (void)state;
    for (uint32_t mode = 0; mode < 3; mode++) {
        struct host host;
        begin(&host, __func__, mode);
        host_fill(&host, 0, 40);
        host_flush(&host);
        host.expects_errors = true;
        seam_break(CALL_CREATE | CALL_GROW, NULL, ENOSPC);
        int result = WEIR_OK;
        while (result == WEIR_OK) {
            result = host_send(&host, 0, 0, WEIR_SECOND, &why);
        }
        assert_int_equal(result, WEIR_E_NO_SPACE);
        assert_int_equal(weir_bus_status(host.bus, &why), WEIR_E_NO_SPACE);
        host_catch_up(&host);
        assert_true(host.ledger->notes[39].is_handled);
        seam_mend();
        host_resume(&host);
        assert_ok(weir_bus_status(host.bus, &why));
        host_audit(&host);
        end_with_power_cuts(&host);
    }
}

static void store_opens_reads_and_commits_with_no_space_or_inodes(void **state)
{
    (void)state;
    for (int crash = CRASH_KILL; crash <= CRASH_POWER_CUT; crash++) {
        struct host host;
        begin(&host, __func__, WEIR_APPEND_AUTO);
        host_fill(&host, 0, 150);
        host_flush(&host);
        struct image image = image_take(&host);
        host_close(&host);
        image_crash(&image, &host, (enum crash)crash);
        image_free(&image);
        host.expects_errors = true;
        seam_break(CALL_CREATE | CALL_GROW, NULL, ENOSPC);
        host_recover(&host);
        assert_false(host_open_clients(&host));
        assert_non_null(host.consumer);
        host_catch_up(&host);
        assert_true(host_flush(&host));
        struct weir_group_info cursor;
        assert_ok(weir_group_list(weir_bus_balancer(host.bus), &cursor, 1, sizeof cursor, &why));
        assert_int_equal(cursor.committed_offset, partition_info(&host, 0).end_offset);
        seam_mend();
        host_resume(&host);
        end_with_power_cuts(&host);
    }
}

static void what_is_committed_makes_room_on_a_disk_that_stays_full(void **state)
{
    (void)state;
    for (uint32_t mode = 0; mode < 3; mode++) {
        struct host host;
        begin(&host, __func__, mode);
        host_fill(&host, 0, 150);
        host_catch_up(&host);
        host_flush(&host);
        const uint64_t full_at = partition_info(&host, 0).end_offset;
        seam_break(CALL_CREATE | CALL_GROW, "/" KEPT_TOPIC ".", ENOSPC);
        for (uint32_t round = 0; round < 60; round++) {
            host_fill(&host, 0, 5);
            assert_true(host_flush(&host));
            host_catch_up(&host);
        }
        assert_true(partition_info(&host, 0).start_offset >= full_at);
        seam_mend();
        end_with_power_cuts(&host);
    }
}

static void crash_and_recover(struct host *host)
{
    struct image image = image_take(host);
    host_close(host);
    seam_mend();
    image_crash(&image, host, CRASH_POWER_CUT);
    image_free(&image);
    host_recover(host);
}

static bool is_gap_at(const struct host *host, int64_t offset)
{
    const char *topic = SHED_TOPIC;
    struct weir_consumer *consumer = NULL;
    struct weir_message message;
    assert_ok(weir_consumer_open(host->bus, &topic, 1, NULL, &consumer, &why));
    assert_ok(weir_consumer_seek(consumer, topic, 0, WEIR_SEEK_OFFSET, offset, &why));
    assert_int_equal(weir_consumer_poll(consumer, &message, 1, sizeof message, 0, &why), 1);
    assert_ok(weir_consumer_close(consumer, &why));
    return message.kind == WEIR_KIND_GAP;
}

/* A failed write may land all the same, and its message may be stored again from its ring. */
static void record_of_a_failed_write_never_comes_back(void **state)
{
    (void)state;
    for (uint64_t round = 0; round < 60; round++) {
        struct host host;
        begin(&host, __func__, WEIR_APPEND_PWRITE);
        host.dice.state += round;
        host_fill(&host, SHEDDER, 3);
        host_flush(&host);
        host.expects_errors = true;
        seam_fail((struct seam_fault){.filter = {CALL_WRITE | CALL_CREATE, "/" SHED_TOPIC "."},
                                      .nth = 1,
                                      .is_lasting = true,
                                      .error_number = EIO,
                                      .halves_written = 2});
        for (uint32_t i = 0; i < 8; i++) {
            host_publish(&host, SHEDDER, &host.dice, 0);
        }
        assert_false(host_flush(&host));
        /* A sync and a checkpoint then record that the segment has ended. */
        for (uint32_t i = 0; i < 3; i++) {
            host_publish(&host, 0, &host.dice, 0);
            host_publish(&host, SHEDDER, &host.dice, 0);
            host_pass_time(&host, 1100 * WEIR_MILLISECOND);
        }
        crash_and_recover(&host);
        const bool was_gap = is_gap_at(&host, 3);
        host_fill(&host, SHEDDER, 1);
        assert_true(host_flush(&host));
        crash_and_recover(&host);
        assert_int_equal(is_gap_at(&host, 3), was_gap);
        host_close(&host);
        image_end(&host);
    }
}

static void failed_sync_freezes_the_durable_offset_and_is_reported(void **state)
{
    (void)state;
    for (uint32_t mode = 0; mode < 3; mode++) {
        struct host host;
        begin(&host, __func__, mode);
        host_fill(&host, SHEDDER, 10);
        host_flush(&host);
        host_fill(&host, SHEDDER, 10);
        host.expects_errors = true;
        seam_fail(
            (struct seam_fault){.filter = {CALL_SYNC_FILE, ".seg"}, .nth = 1, .error_number = EIO});
        assert_refused(weir_bus_flush(host.bus, WEIR_LEVEL_DURABLE, WEIR_SECOND, &why), WEIR_E_IO,
                       SHED_TOPIC);
        assert_int_equal(weir_bus_status(host.bus, &why), WEIR_E_IO);
        assert_int_equal(partition_info(&host, SHEDDER).durable_offset, 10);
        /* The next sync would succeed and write nothing, in this bus and in the next. */
        assert_false(host_flush(&host));
        assert_int_equal(partition_info(&host, SHEDDER).durable_offset, 10);
        host_resume(&host);
        end_with_power_cuts(&host);
    }
}

static void stored_messages_and_commits_become_durable_by_the_interval(void **state)
{
    (void)state;
    struct host host;
    begin(&host, __func__, WEIR_APPEND_AUTO);
    host_fill(&host, 0, 5);
    host_catch_up(&host);
    host_fill(&host, SHEDDER, 5);
    host_pass_time(&host, 5 * WEIR_MILLISECOND);
    assert_int_equal(partition_info(&host, SHEDDER).end_offset, 5);
    assert_int_equal(partition_info(&host, SHEDDER).durable_offset, 0);
    host_pass_time(&host, WEIR_SECOND);
    assert_int_equal(partition_info(&host, SHEDDER).durable_offset, 5);
    host_note_durable(&host);
    end_with_power_cuts(&host);
}

static void durable_producer_is_durable_at_each_publish(void **state)
{
    (void)state;
    struct host host;
    begin(&host, __func__, WEIR_APPEND_AUTO);
    host.plan.sync_interval_ns = -1;
    assert_true(host_open_clients(&host));
    assert_ok(weir_producer_close(host.producers[0], &why));
    const struct weir_producer_options options = {
        .size = sizeof options, .flags = WEIR_PRODUCER_DURABLE, .ring_bytes = 4096};
    assert_ok(weir_producer_open(host.bus, KEPT_TOPIC, &options, &host.producers[0], &why));
    host.streams[0] = ledger_open_stream(host.ledger, KEPT);
    host_fill(&host, 0, 40);
    host_note_durable(&host);
    end_with_power_cuts(&host);
}

static void durable_consumer_sees_nothing_that_a_power_cut_could_take(void **state)
{
    (void)state;
    struct host host;
    begin(&host, __func__, WEIR_APPEND_AUTO);
    host.plan.sync_interval_ns = -1;
    host_fill(&host, SHEDDER, 3);
    host_flush(&host);
    host_fill(&host, SHEDDER, 2);
    host_pass_time(&host, 5 * WEIR_SECOND);
    const struct weir_consumer_options options = {.size = sizeof options,
                                                  .flags = WEIR_CONSUMER_DURABLE};
    struct weir_consumer *consumer = NULL;
    struct weir_message batch[8];
    assert_ok(
        weir_consumer_open(host.bus, (const char *[]){SHED_TOPIC}, 1, &options, &consumer, &why));
    assert_int_equal(weir_consumer_poll(consumer, batch, 8, sizeof *batch, WEIR_SECOND, &why), 3);
    assert_int_equal(weir_consumer_poll(consumer, batch, 8, sizeof *batch, WEIR_SECOND, &why), 0);
    host_flush(&host);
    assert_int_equal(weir_consumer_poll(consumer, batch, 8, sizeof *batch, WEIR_SECOND, &why), 2);
    image_end(&host);
}

/* Recovers from a kill, and cuts the power at each step of that. */
static void cut_recovery_from(const struct image *kill, struct host *host)
{
    struct camera camera;
    image_crash(kill, host, CRASH_KILL);
    camera_start(&camera, host, 1);
    camera.moments = (struct seam_filter){CALL_SYNC_FILE, "/offsets."};
    host_recover(host);
    camera_stop(&camera);
    host_close(host);
    for (uint32_t cut = 0; cut < 4 && camera.count > 0; cut++) {
        image_check(&camera.images[cut % camera.count], host, CRASH_POWER_CUT);
    }
    camera_free(&camera);
}

static void recovery_does_not_act_on_a_checkpoint_that_a_cut_can_undo(void **state)
{
    (void)state;
    for (uint32_t store = 0; store < quick_or_long(2, 20); store++) {
        struct host host;
        struct camera kills;
        trial_describe("store %u", store);
        image_begin(&host, dice_seed() << 32 | store);
        host_recover(&host);
        host_work(&host, 150);
        camera_start(&kills, &host, 1);
        kills.moments = (struct seam_filter){CALL_SYNC_FILE, "/offsets."};
        host_work(&host, 100);
        camera_stop(&kills);
        host_close(&host);
        for (size_t at = 0; at < kills.count; at++) {
            cut_recovery_from(&kills.images[at], &host);
        }
        camera_free(&kills);
        image_end(&host);
    }
}

struct stall {
    struct seam_filter calls;
    _Atomic bool is_reached;
    _Atomic bool is_released;
};

static void wait_until_released(void *context, struct seam_call *call)
{
    struct stall *stall = context;
    if (call->is_over || !seam_matches(stall->calls, call)) {
        return;
    }
    stall->is_reached = true;
    while (!stall->is_released) {
        check_sleep(WEIR_MILLISECOND);
    }
}

static void publish_to_partition(struct host *host, uint8_t partition, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++) {
        SUCCEED(host_send(host, 1, partition, PATIENCE_NS, &why), &why);
    }
}

static void stalled_sync_holds_up_neither_other_brokers_nor_producers(void **state)
{
    (void)state;
    struct host host = {.ledger = ledger_map(NULL)};
    host.plan = (struct plan){.directory = trial_directory(), .brokers = 2, .replicas = 1};
    host.plan.sync_interval_ns = WEIR_MILLISECOND;
    host.plan.segment_bytes = 4096;
    trial_describe("%s", __func__);
    seam_reset();
    assert_true(host_open_clients(&host));
    const uint32_t stalled_mask = partition_info(&host, 0).current_mask;
    assert_int_not_equal(stalled_mask, partition_info(&host, 1).current_mask);
    host_close(&host);

    const struct path stalled = host_broker_path(&host.plan, (uint32_t)__builtin_ctz(stalled_mask));
    struct stall stall = {.calls = {CALL_SYNC, stalled.text}, .is_released = true};
    seam_watch(wait_until_released, &stall);
    assert_true(host_open_clients(&host));
    stall.is_released = false;
    stall.is_reached = false;
    publish_to_partition(&host, 0, 1);
    assert_eventually(stall.is_reached);
    publish_to_partition(&host, 1, 300);
    assert_eventually(partition_info(&host, 1).durable_offset == 300);
    publish_to_partition(&host, 0, 5);
    stall.is_released = true;
    assert_true(host_flush(&host));
    host_audit(&host);
    host_close(&host);
    seam_watch(NULL, NULL);
    ledger_unmap(host.ledger);
}

int main(int argc, char **argv)
{
    check_select(argc, argv);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(full_disk_refuses_publishing_while_reading_goes_on_and_then_resumes),
        cmocka_unit_test(store_opens_reads_and_commits_with_no_space_or_inodes),
        cmocka_unit_test(what_is_committed_makes_room_on_a_disk_that_stays_full),
        cmocka_unit_test(record_of_a_failed_write_never_comes_back),
        cmocka_unit_test(failed_sync_freezes_the_durable_offset_and_is_reported),
        cmocka_unit_test(stored_messages_and_commits_become_durable_by_the_interval),
        cmocka_unit_test(durable_producer_is_durable_at_each_publish),
        cmocka_unit_test(durable_consumer_sees_nothing_that_a_power_cut_could_take),
        cmocka_unit_test(recovery_does_not_act_on_a_checkpoint_that_a_cut_can_undo),
        cmocka_unit_test(stalled_sync_holds_up_neither_other_brokers_nor_producers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
