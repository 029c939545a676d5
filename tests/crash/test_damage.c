/*
 * Stores whose files were damaged, lost, or put back from another time.
 */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/bytes.h"
#include "catalog.h"
#include "check.h"
#include "files.h"
#include "format/identity.h"
#include "format/record.h"
#include "image.h"

#define SHEDDER (HOST_PRODUCERS - 1)
#define FIRST_PARTITION_SEGMENTS "*/" KEPT_TOPIC ".*/0/*.seg"

enum ruin {
    RUIN_EMPTY,
    RUIN_MISSING,
    RUIN_ZEROS,
    RUIN_ONES,
    RUIN_KINDS
};

struct survey {
    uint32_t messages;
    uint32_t gaps;
    uint64_t lost; /* as the gaps count them */
    uint32_t reasons;
};

static void begin(struct host *host, uint32_t brokers, uint32_t replicas)
{
    image_begin(host, dice_seed());
    host->plan.flags = WEIR_OPEN_THREADLESS;
    host->plan.brokers = brokers;
    host->plan.replicas = replicas;
    host->plan.segment_bytes = 4096;
    host->plan.topic_bytes = 0;
    host->plan.sync_interval_ns = -1;
}

static struct image close_and_keep(struct host *host)
{
    assert_true(host_close(host));
    return image_take(host);
}

/* Reads everything. Unlike an audit it allows losses, though never a bad byte or a moved message.
 */
static struct survey survey_bus(struct host *host)
{
    static const char *const topics[] = {KEPT_TOPIC, SHED_TOPIC};
    struct survey survey = {0};
    struct weir_consumer *consumer = NULL;
    struct weir_message message;
    REQUIRE(host_open_bus(host), "the store does not open");
    SUCCEED(weir_bus_flush(host->bus, WEIR_LEVEL_STORED, PATIENCE_NS, &why), &why);
    SUCCEED(weir_consumer_open(host->bus, topics, 2, NULL, &consumer, &why), &why);
    while (SUCCEED(weir_consumer_poll(consumer, &message, 1, sizeof message, 0, &why), &why) > 0) {
        if (message.kind == WEIR_KIND_GAP) {
            survey.gaps++;
            survey.lost += message.count;
            survey.reasons |= 1U << message.reason;
        } else {
            ledger_recognise(host->ledger, &message);
            survey.messages++;
        }
    }
    SUCCEED(weir_consumer_close(consumer, &why), &why);
    return survey;
}

static void ruin_file(const char *path, enum ruin ruin)
{
    if (ruin == RUIN_EMPTY) {
        scratch_write(path, "", 0);
    } else if (ruin == RUIN_MISSING) {
        scratch_remove(path);
    } else {
        files_fill(path, 0, SIZE_MAX, ruin == RUIN_ZEROS ? 0x00 : 0xff);
    }
}

static void require_loss_reported(struct host *host)
{
    const uint32_t count = host->ledger->count;
    const struct survey survey = survey_bus(host);
    REQUIRE(survey.messages + survey.lost == count && survey.lost <= 40,
            "%u of %u messages came, and gaps count %" PRIu64, survey.messages, count, survey.lost);
    REQUIRE(survey.lost == 0 || survey.reasons == 1U << WEIR_GAP_DAMAGED,
            "the gaps have the reasons %#x", survey.reasons);
    host_fill(host, 0, 10);
    host_fill(host, SHEDDER, 5);
    REQUIRE(survey_bus(host).messages == survey.messages + 15, "new messages do not arrive");
}

static void try_ruined_file(struct host *host, const char *path, enum ruin ruin)
{
    ruin_file(path, ruin);
    host->findings = 0;
    if (strstr(path, ".seg") != NULL && host->plan.replicas == 1) {
        require_loss_reported(host);
        return;
    }
    host_recover(host);
    const bool is_metadata = strstr(path, "/catalog.") != NULL || strstr(path, "/offsets.") != NULL;
    REQUIRE(!is_metadata || strstr(path, "/store/") == NULL ||
                (host->findings & 1U << WEIR_FOUND_METADATA) != 0,
            "the damage was not reported");
    host_resume(host);
    if (strstr(path, "/identity") == NULL || host->plan.brokers == 0) {
        weir_bus_verify(host->bus, NULL, NULL, &why);
        host_resume(host);
        SUCCEED(weir_bus_verify(host->bus, NULL, NULL, &why), &why);
    }
}

static void ruin_each_file(uint32_t brokers, uint32_t replicas)
{
    struct host host;
    begin(&host, brokers, replicas);
    host_fill(&host, 0, 50);
    host_consume(&host, 0);
    host_fill(&host, SHEDDER, 30);
    host_flush(&host);
    host_audit(&host);
    struct image image = close_and_keep(&host);
    const struct files files = files_find(host.plan.directory, "*");
    for (size_t i = 0; i < files.count * RUIN_KINDS; i++) {
        const char *path = files.paths[i / RUIN_KINDS].text;
        trial_describe("ruin %zu of %s", i % RUIN_KINDS, path);
        image_crash(&image, &host, CRASH_KILL);
        try_ruined_file(&host, path, (enum ruin)(i % RUIN_KINDS));
        host_close(&host);
    }
    free(files.paths);
    image_free(&image);
    image_end(&host);
}

static void any_one_file_may_be_empty_missing_zeros_or_ones(void **state)
{
    (void)state;
    ruin_each_file(0, 1);
}

static void any_one_file_may_be_ruined_without_loss_given_a_replica(void **state)
{
    (void)state;
    ruin_each_file(2, 2);
}

static void empty_for_good(const struct host *host, const char *path)
{
    const int fd = open(path, O_RDWR | O_TRUNC | O_CLOEXEC);
    disk_synced(host->disk, fd);
    assert_int_equal(close(fd), 0);
}

static void flip_for_good(const struct host *host, const char *path, size_t position)
{
    files_flip(path, position, 1);
    const int fd = open(path, O_RDWR | O_CLOEXEC);
    disk_synced(host->disk, fd);
    assert_int_equal(close(fd), 0);
}

static struct path store_two_copies(struct host *host, uint32_t broker)
{
    begin(host, 2, 2);
    host_fill(host, 0, 100);
    assert_true(host_close(host));
    return files_pick(host_broker_path(&host->plan, broker).text, FIRST_PARTITION_SEGMENTS, 0);
}

static void drop_a_copy_and_cut_the_power(struct host *host, uint32_t broker)
{
    struct weir_topic_options options = {.size = sizeof options};
    struct weir_balancer *balancer = weir_bus_balancer(host->bus);
    assert_ok(weir_broker_rebalance(balancer, PATIENCE_NS, &why));
    assert_ok(weir_topic_get(balancer, KEPT_TOPIC, &options, &why));
    options.replicas = 1;
    assert_ok(catalog_set(host->ledger, host->bus, KEPT, &options, &why));
    host_pass_time(host, WEIR_SECOND);
    struct image image = image_take(host);
    host_close(host);
    for (uint32_t cut = 0; cut < 20; cut++) {
        trial_describe("cut %u after repairing broker %u", cut, broker);
        image_crash(&image, host, CRASH_POWER_CUT);
        host_recover(host);
        host_close(host);
    }
    image_free(&image);
    image_end(host);
}

static void restored_segment_is_durable_before_its_source_is_dropped(void **state)
{
    (void)state;
    for (uint32_t broker = 0; broker < 2; broker++) {
        struct host host;
        empty_for_good(&host, store_two_copies(&host, broker).text);
        assert_true(host_open_bus(&host));
        drop_a_copy_and_cut_the_power(&host, broker);
    }
}

static void healed_message_is_durable_although_its_first_sync_fails(void **state)
{
    (void)state;
    for (uint32_t broker = 0; broker < 2; broker++) {
        struct host host;
        const struct path file = store_two_copies(&host, broker);
        flip_for_good(&host, file.text, 64);
        assert_true(host_open_bus(&host));
        seam_break(CALL_SYNC_FILE, file.text, ENOSPC);
        assert_true(weir_bus_verify(host.bus, NULL, NULL, &why) < 0);
        seam_mend();
        for (uint32_t round = 0; round < 10; round++) {
            host_pass_time(&host, WEIR_SECOND);
        }
        drop_a_copy_and_cut_the_power(&host, broker);
    }
}

/* The messages that depend on a byte: a whole batch if it is in the header, and otherwise one. */
static uint32_t count_dependants(const struct contents *segment, size_t at)
{
    const uint32_t salt = weir_load32(segment->bytes + 12);
    struct weir_batch_header batch;
    for (size_t header = at / 8 * 8; header + WEIR_BATCH_HEADER > at && header >= 8; header -= 8) {
        if (header + WEIR_BATCH_HEADER <= segment->size &&
            weir_batch_read_header(false, segment->bytes + header, salt, &batch)) {
            return batch.count;
        }
    }
    return 1;
}

static void flipped_bit_costs_at_most_its_own_message_or_in_a_header_its_batch(void **state)
{
    (void)state;
    struct host host;
    begin(&host, 0, 1);
    host_fill(&host, 0, 100);
    struct image image = close_and_keep(&host);
    const struct path path = files_pick(host.plan.directory, FIRST_PARTITION_SEGMENTS, 1);
    const struct contents segment = files_read(path.text);
    uint32_t losses = 0;
    uint64_t most_lost = 0;
    for (size_t at = 0; at < 4096; at += at < 160 ? quick_or_long(3, 1) : quick_or_long(53, 1)) {
        trial_describe("a flipped bit in byte %zu", at);
        image_crash(&image, &host, CRASH_KILL);
        files_flip(path.text, at, (uint8_t)(1U << dice_below(&host.dice, 8)));
        host.plan.flags = WEIR_OPEN_THREADLESS | (at % 2 == 0 ? WEIR_OPEN_PREAD : 0);
        const struct survey survey = survey_bus(&host);
        REQUIRE(survey.messages + survey.lost == 100 &&
                    survey.lost <= count_dependants(&segment, at),
                "%u messages came, and gaps count %" PRIu64, survey.messages, survey.lost);
        REQUIRE(survey.lost == 0 || (survey.reasons == 1U << WEIR_GAP_DAMAGED &&
                                     weir_bus_verify(host.bus, NULL, NULL, &why) == WEIR_E_DAMAGED),
                "the loss is not reported as damage");
        losses += survey.gaps;
        most_lost = weir_max(most_lost, survey.lost);
        host_close(&host);
    }
    assert_true(losses > 50 && most_lost > 1);
    free(segment.bytes);
    image_free(&image);
    image_end(&host);
}

struct saved_files {
    struct files files;
    struct contents contents[4];
};

static struct saved_files save_files(const struct host *host, const char *pattern)
{
    struct saved_files saved = {.files = files_find(host->plan.directory, pattern)};
    assert_in_range(saved.files.count, 2, 4);
    for (size_t i = 0; i < saved.files.count; i++) {
        saved.contents[i] = files_read(saved.files.paths[i].text);
    }
    return saved;
}

static void restore_files(struct saved_files *saved)
{
    for (size_t i = 0; i < saved->files.count; i++) {
        scratch_write(saved->files.paths[i].text, saved->contents[i].bytes,
                      saved->contents[i].size);
        free(saved->contents[i].bytes);
    }
    free(saved->files.paths);
}

static void require_all_and_more(struct host *host)
{
    const uint32_t count = host->ledger->count;
    assert_int_equal(survey_bus(host).messages, count);
    host_fill(host, 0, 20);
    host_close(host);
    const struct survey survey = survey_bus(host);
    assert_int_equal(survey.messages, count + 20);
    assert_int_equal(survey.lost, 0);
    image_end(host);
}

static void log_wins_over_older_metadata(void **state)
{
    (void)state;
    for (int knew_topics = 0; knew_topics < 2; knew_topics++) {
        struct host host;
        begin(&host, 0, 1);
        trial_describe("%s, %d", __func__, knew_topics);
        assert_true(knew_topics ? host_open_clients(&host) : host_open_bus(&host));
        host_close(&host);
        struct saved_files saved = save_files(&host, "*/store/[co]*s.[01]");
        struct saved_files catalogs = save_files(&host, "*/store/catalog.[01]");
        host_fill(&host, 0, 80);
        host_fill(&host, SHEDDER, 5);
        host_close(&host);
        restore_files(&saved);
        restore_files(&catalogs);
        require_all_and_more(&host);
    }
}

static void log_wins_when_metadata_is_gone(void **state)
{
    (void)state;
    static const char *const patterns[] = {"*/catalog.[01]", "*/offsets.[01]", "*/store/*.[01]"};
    for (size_t i = 0; i < COUNT_OF(patterns); i++) {
        struct host host;
        begin(&host, 0, 1);
        trial_describe("%s, %s", __func__, patterns[i]);
        host_fill(&host, 0, 80);
        host_fill(&host, SHEDDER, 5);
        host_close(&host);
        const struct files files = files_find(host.plan.directory, patterns[i]);
        for (size_t file = 0; file < files.count; file++) {
            scratch_remove(files.paths[file].text);
        }
        free(files.paths);
        assert_true(host_open_bus(&host));
        assert_true((host.findings & 1U << WEIR_FOUND_METADATA) != 0);
        require_all_and_more(&host);
    }
}

static void newer_metadata_gives_a_gap_and_offsets_never_repeat(void **state)
{
    (void)state;
    struct host host;
    begin(&host, 0, 1);
    trial_describe("%s", __func__);
    host_fill(&host, 0, 30);
    host_fill(&host, SHEDDER, 5);
    struct image image = close_and_keep(&host);
    host_fill(&host, 0, 30);
    host_catch_up(&host);
    host_close(&host);
    struct saved_files saved = save_files(&host, "*/store/*.[01]");
    image_crash(&image, &host, CRASH_KILL);
    restore_files(&saved);
    const struct survey survey = survey_bus(&host);
    assert_int_equal(survey.messages, 35);
    assert_int_equal(survey.lost, 30);
    host_fill(&host, 0, 10);
    host_catch_up(&host);
    for (uint32_t serial = 35; serial < 45; serial++) {
        assert_true(host.ledger->notes[serial].is_handled);
    }
    image_free(&image);
    image_end(&host);
}

static void publish_to_first_partition(struct host *host, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++) {
        assert_ok(host_send(host, 0, 0, PATIENCE_NS, &why));
    }
}

static void group_that_committed_past_the_surviving_log_gets_all_new_messages(void **state)
{
    (void)state;
    struct host host;
    begin(&host, 0, 1);
    trial_describe("%s", __func__);
    assert_true(host_open_clients(&host));
    publish_to_first_partition(&host, 900);
    host_flush(&host);
    struct image image = image_take(&host);
    publish_to_first_partition(&host, 100);
    host_catch_up(&host);
    host_flush(&host);
    struct saved_files saved = save_files(&host, "*/store/offsets.[01]");
    host_close(&host);
    image_crash(&image, &host, CRASH_POWER_CUT);
    image_free(&image);
    restore_files(&saved);

    assert_true(host_open_bus(&host));
    assert_ok(weir_producer_open(host.bus, KEPT_TOPIC, NULL, &host.producers[0], &why));
    host.streams[0] = ledger_open_stream(host.ledger, KEPT);
    publish_to_first_partition(&host, 200);
    host_flush(&host);
    image = image_take(&host);
    host_close(&host);
    image_crash(&image, &host, CRASH_POWER_CUT);
    assert_true(host_open_clients(&host));
    host_catch_up(&host);
    for (uint32_t serial = 0; serial < 1100; serial++) {
        assert_int_equal(host.ledger->notes[serial].is_handled, serial >= 900);
    }
    image_free(&image);
    image_end(&host);
}

static void offsets_go_on_after_everything_expires_and_the_power_is_cut(void **state)
{
    (void)state;
    struct host host;
    struct camera camera;
    struct weir_partition_info partitions[PARTITIONS];
    struct weir_topic_options options = {.size = sizeof options};
    begin(&host, 0, 1);
    trial_describe("%s", __func__);
    host_fill(&host, SHEDDER, 50);
    assert_ok(weir_topic_get(weir_bus_balancer(host.bus), SHED_TOPIC, &options, &why));
    options.max_age_ns = 60 * WEIR_SECOND;
    assert_ok(catalog_set(host.ledger, host.bus, SHED, &options, &why));
    host_flush(&host);
    camera_start(&camera, &host, 1);
    for (int i = 0; i < 10; i++) {
        host_pass_time(&host, 30 * WEIR_SECOND);
    }
    camera_shoot(&camera);
    camera_stop(&camera);
    assert_ok(host_list_partitions(&host, partitions, &why));
    assert_int_equal(partitions[SHEDDER].start_offset, 50);
    host_close(&host);
    for (size_t i = 0; i < 4 * camera.count; i++) {
        image_crash(&camera.images[i / 4], &host, CRASH_POWER_CUT);
        host_fill(&host, SHEDDER, 1);
        host_audit(&host);
        assert_in_range(host.ledger->notes[50].next_offset, 51, 52);
        host_close(&host);
    }
    camera_free(&camera);
    image_end(&host);
}

static void store_of_a_newer_format_is_refused_and_left_unchanged(void **state)
{
    (void)state;
    struct host host;
    begin(&host, 0, 1);
    trial_describe("%s", __func__);
    host_fill(&host, 0, 30);
    struct image image = image_take(&host);
    host_close(&host);
    image_crash(&image, &host, CRASH_KILL);
    for (size_t side = 0; side < 2; side++) {
        files_fill(files_pick(host.plan.directory, "*/catalog.?", side).text, 8, 1,
                   WEIR_FORMAT + 1);
    }
    const uint64_t digest = scratch_digest(host.plan.directory);
    assert_refused(
        weir_bus_open(scratch_join(host.plan.directory, "store").text, NULL, &host.bus, &why),
        WEIR_E_VERSION, "format");
    assert_int_equal(scratch_digest(host.plan.directory), digest);
    image_free(&image);
    image_end(&host);
}

/* A power cut can undo the removal of an empty segment and keep the one that took its place. */
static void empty_segment_that_comes_back_does_not_hide_its_successor(void **state)
{
    (void)state;
    static const char *const salts[] = {"80000000.seg", "bfffffff.seg"};
    struct host host;
    begin(&host, 0, 1);
    host_fill(&host, 0, 100);
    struct image image = close_and_keep(&host);
    for (size_t i = 0; i < COUNT_OF(salts); i++) {
        image_crash(&image, &host, CRASH_KILL);
        struct path path = files_pick(host.plan.directory, FIRST_PARTITION_SEGMENTS, 1);
        memcpy(strrchr(path.text, '-') + 1, salts[i], strlen(salts[i]) + 1);
        scratch_write(path.text, "", 0);
        assert_int_equal(survey_bus(&host).messages, 100);
        host_close(&host);
    }
    image_free(&image);
    image_end(&host);
}

static void unclean_open_reads_the_unsynced_tail_and_not_the_backlog(void **state)
{
    (void)state;
    static const uint8_t value[4000];
    const struct weir_topic_options options = {.size = sizeof options, .segment_bytes = 64 * KIB};
    struct weir_producer *producer = NULL;
    struct host host;
    begin(&host, 0, 1);
    assert_true(host_open_bus(&host));
    assert_ok(weir_topic_create(weir_bus_balancer(host.bus), "bulk", &options, &why));
    assert_ok(weir_producer_open(host.bus, "bulk", NULL, &producer, &why));
    for (uint32_t i = 1; i <= 2010; i++) {
        assert_ok(weir_producer_send(producer, NULL, value, sizeof value, PATIENCE_NS, &why));
        if (i == 2000) {
            host_flush(&host);
        }
        host_pass_time(&host, i < 2000 ? 0 : 10 * WEIR_MILLISECOND);
    }
    struct image image = image_take(&host);
    host_close(&host);
    for (int is_cut = 0; is_cut < 2; is_cut++) {
        image_crash(&image, &host, is_cut ? CRASH_POWER_CUT : CRASH_KILL);
        const uint64_t before = seam_count(SEAM_BYTES_READ);
        assert_true(host_open_bus(&host));
        assert_in_range(seam_count(SEAM_BYTES_READ) - before, 1, 8 * options.segment_bytes);
        host_close(&host);
    }
    image_free(&image);
    image_end(&host);
}

int main(int argc, char **argv)
{
    check_select(argc, argv);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_one_file_may_be_empty_missing_zeros_or_ones),
        cmocka_unit_test(any_one_file_may_be_ruined_without_loss_given_a_replica),
        cmocka_unit_test(restored_segment_is_durable_before_its_source_is_dropped),
        cmocka_unit_test(healed_message_is_durable_although_its_first_sync_fails),
        cmocka_unit_test(flipped_bit_costs_at_most_its_own_message_or_in_a_header_its_batch),
        cmocka_unit_test(log_wins_over_older_metadata),
        cmocka_unit_test(log_wins_when_metadata_is_gone),
        cmocka_unit_test(newer_metadata_gives_a_gap_and_offsets_never_repeat),
        cmocka_unit_test(group_that_committed_past_the_surviving_log_gets_all_new_messages),
        cmocka_unit_test(offsets_go_on_after_everything_expires_and_the_power_is_cut),
        cmocka_unit_test(store_of_a_newer_format_is_refused_and_left_unchanged),
        cmocka_unit_test(empty_segment_that_comes_back_does_not_hide_its_successor),
        cmocka_unit_test(unclean_open_reads_the_unsynced_tail_and_not_the_backlog),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
