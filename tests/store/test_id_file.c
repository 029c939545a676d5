/* The files that keep ids, and changes of the option `dedup_ids`. */
#include <errno.h>
#include <glob.h>
#include <stdio.h>

#include "fixture.h"
#include "process.h"
#include "seam.h"
#include "traffic.h"

/* Returns how many of them were stored. */
static uint64_t offer(struct fixture *fixture, uint64_t first, uint64_t count)
{
    struct weir_producer *producer = fixture_producer(fixture, "alarms");
    const uint64_t duplicates = fixture_topic_info(fixture, "alarms").duplicates;
    traffic_publish_ids(producer, first, count);
    assert_ok(weir_producer_close(producer, &why));
    return count - (fixture_topic_info(fixture, "alarms").duplicates - duplicates);
}

static int resize(struct fixture *fixture, uint64_t dedup_ids)
{
    return weir_topic_set(fixture->balancer, "alarms", TOPIC(.dedup_ids = dedup_ids), &why);
}

static size_t count_files(const struct fixture *fixture)
{
    glob_t found = {0};
    (void)glob(scratch_join(fixture->store.text, "ids-*").text, 0, NULL, &found);
    const size_t count = found.gl_pathc;
    globfree(&found);
    return count;
}

static void resizing_keeps_the_latest_ids_in_one_file(void **state)
{
    for (int reopens = 0; reopens < 2; reopens++) {
        struct fixture *fixture = fixture_start(state, WEIR_OPEN_THREADLESS, NULL);
        assert_int_equal(offer(fixture, 0, 5) + offer(fixture, 0, 5), 10);
        assert_int_equal(count_files(fixture), 0);
        assert_ok(resize(fixture, 10));
        assert_int_equal(offer(fixture, 100, 25), 25);
        assert_ok(resize(fixture, 1000));
        if (reopens) {
            fixture_reopen(fixture);
            assert_string_equal(fixture->findings, "");
        }
        assert_int_equal(offer(fixture, 115, 100), 90);
        assert_int_equal(offer(fixture, 115, 100), 0);
        assert_ok(resize(fixture, 3));
        if (reopens) {
            fixture_reopen(fixture);
        }
        assert_int_equal(count_files(fixture), 1);
        assert_int_equal(offer(fixture, 212, 3), 0);
        assert_int_equal(offer(fixture, 211, 1), 1);
        assert_ok(resize(fixture, 0));
        assert_int_equal(count_files(fixture), 0);
        assert_int_equal(offer(fixture, 211, 1), 1);
        fixture_wipe(fixture);
    }
}

/* A drain that last found no ids must not pass frames on unseen. */
static void ids_that_are_turned_on_count_from_the_next_message(void **state)
{
    struct fixture *fixture = fixture_start(state, WEIR_OPEN_THREADLESS, NULL);
    for (uint64_t first = 0; first < 600; first += 100) {
        assert_ok(resize(fixture, 0));
        assert_int_equal(offer(fixture, first, 50), 50);
        assert_ok(resize(fixture, 100));
        assert_int_equal(offer(fixture, first + 50, 50), 50);
        assert_int_equal(offer(fixture, first + 50, 50), 0);
    }
}

static void *publish_each_twice(void *context)
{
    for (uint64_t step = 0; step < 40000; step++) {
        const uint64_t id = step / 2;
        (void)traffic_send(context, ENVELOPE(.dedup_id = &id, .dedup_id_size = sizeof id), id, 8,
                           PATIENCE_NS);
    }
    return NULL;
}

static void resizing_under_traffic_lets_no_repeat_through(void **state)
{
    struct fixture *fixture = fixture_start(state, 0, TOPIC(.dedup_ids = 1));
    struct dice dice = dice_stream(0);
    const pthread_t thread =
        process_start_thread(publish_each_twice, fixture_producer(fixture, "alarms"));
    for (int round = 0; round < 100; round++) {
        assert_ok(resize(fixture, 1 + dice_below(&dice, 600)));
    }
    process_join(thread);
    fixture_reopen(fixture);
    assert_string_equal(fixture->findings, "");
    assert_int_equal(fixture_topic_info(fixture, "alarms").duplicates, 20000);
    traffic_expect(fixture_consumer(fixture, "alarms", NULL), 0, 20000);
}

static void budget_pays_for_ids_until_their_topic_is_deleted(void **state)
{
    struct fixture *fixture = *state;
    fixture->options.budget_bytes = 4 * MIB;
    fixture_start(state, WEIR_OPEN_THREADLESS, TOPIC(.dedup_ids = 10));
    assert_int_equal(offer(fixture, 0, 10), 10);
    const uint64_t used_bytes = fixture_stats(fixture).used_bytes;
    assert_true(resize(fixture, 4 * MIB / 16) < 0);
    assert_true(
        weir_topic_create(fixture->balancer, "large", TOPIC(.dedup_ids = 4 * MIB / 16), &why) < 0);
    assert_int_equal(count_files(fixture), 1);
    assert_ok(resize(fixture, MIB / 16));
    assert_int_equal(offer(fixture, 0, 10), 0);
    assert_true(fixture_stats(fixture).used_bytes > used_bytes + MIB - 64 * KIB);
    traffic_fill(fixture_producer(fixture, "alarms"), 0);
    assert_in_range(scratch_disk_bytes(fixture->store.text), 0, 4 * MIB);
    assert_ok(weir_topic_delete(fixture->balancer, "alarms", &why));
    assert_int_equal(count_files(fixture), 0);
    fixture_topic(fixture, "alarms", TOPIC(.dedup_ids = 10));
    assert_int_equal(offer(fixture, 0, 10), 10);
}

static void damaged_id_is_reported_once_and_the_others_are_kept(void **state)
{
    struct fixture *fixture = fixture_start(state, WEIR_OPEN_THREADLESS, TOPIC(.dedup_ids = 100));
    assert_int_equal(offer(fixture, 0, 20), 20);
    fixture_close(fixture);
    FILE *file = fopen(scratch_find(fixture->store.text, "ids-*").text, "r+");
    assert_non_null(file);
    assert_true(fputs("not an id at all", file) >= 0);
    assert_int_equal(fclose(file), 0);
    fixture_open(fixture);
    assert_non_null(strstr(fixture->findings, "has lost 1 ids"));
    fixture_reopen(fixture);
    assert_string_equal(fixture->findings, "");
    assert_int_equal(offer(fixture, 1, 19), 0);
    assert_int_equal(offer(fixture, 0, 1), 1);
}

static void missing_or_empty_file_is_reported_and_made_again(void **state)
{
    for (uint64_t round = 0; round < 16; round++) {
        const uint64_t size = 1 + round / 2;
        struct fixture *fixture =
            fixture_start(state, WEIR_OPEN_THREADLESS, TOPIC(.dedup_ids = size));
        assert_int_equal(offer(fixture, 0, size), size);
        fixture_close(fixture);
        const struct path path = scratch_find(fixture->store.text, "ids-*");
        scratch_remove(path.text);
        if (round % 2 == 1) {
            scratch_write(path.text, "", 0);
        }
        fixture_open(fixture);
        char words[32];
        (void)snprintf(words, sizeof words, "has lost %u ids", (unsigned)size);
        assert_non_null(strstr(fixture->findings, words));
        assert_int_equal(offer(fixture, 0, size), size);
        fixture_reopen(fixture);
        assert_string_equal(fixture->findings, "");
        assert_int_equal(offer(fixture, 0, size), 0);
        fixture_wipe(fixture);
    }
}

static void file_removed_from_a_live_store_is_written_again(void **state)
{
    struct fixture *fixture = fixture_start(state, WEIR_OPEN_THREADLESS, TOPIC(.dedup_ids = 100));
    assert_int_equal(offer(fixture, 0, 20), 20);
    fixture_reopen(fixture);
    scratch_remove(scratch_find(fixture->store.text, "ids-*").text);
    assert_int_equal(offer(fixture, 20, 1), 1);
    fixture_reopen(fixture);
    assert_int_equal(offer(fixture, 0, 21), 0);
}

static void any_call_may_fail_in_a_resize(void **state)
{
    bool was_reached = true;
    for (uint64_t trial = 2; was_reached; trial++) {
        struct fixture *fixture =
            fixture_start(state, WEIR_OPEN_THREADLESS, TOPIC(.partitions = 2, .dedup_ids = 30));
        assert_int_equal(offer(fixture, 0, 10), 10);
        fixture_reopen(fixture);
        assert_int_equal(offer(fixture, 10, 10), 10);
        seam_fail((struct seam_fault){{CALL_FALLIBLE, NULL}, trial / 2, trial % 2 == 1, 0, 1});
        const int code = resize(fixture, 50);
        was_reached = seam_matched_calls() >= trial / 2;
        seam_mend();
        assert_int_equal(offer(fixture, 0, 21), 1);
        fixture_reopen(fixture);
        struct weir_topic_options options = {.size = sizeof options};
        assert_ok(weir_topic_get(fixture->balancer, "alarms", &options, &why));
        assert_int_equal(options.dedup_ids, code < 0 ? 30 : 50);
        assert_int_equal(offer(fixture, 0, 22), 1);
        assert_int_equal(count_files(fixture), 1);
        fixture_wipe(fixture);
    }
}

static void count_lost_ids(void *context, const struct weir_finding *finding)
{
    *(uint64_t *)context += strstr(finding->text, "/ids-") != NULL ? finding->count : 0;
}

static void any_call_may_fail_in_an_open_and_no_id_is_lost_silently(void **state)
{
    bool was_reached = true;
    for (uint64_t nth = 1; was_reached; nth++) {
        struct fixture *fixture =
            fixture_start(state, WEIR_OPEN_THREADLESS, TOPIC(.dedup_ids = 30));
        assert_int_equal(offer(fixture, 0, 30), 30);
        fixture_close(fixture);
        seam_fail((struct seam_fault){.filter = {CALL_FALLIBLE, NULL}, .nth = nth});
        uint64_t lost = 0;
        struct weir_bus_options options = fixture->options;
        options.on_finding = count_lost_ids;
        options.context = &lost;
        (void)weir_bus_open(fixture->store.text, &options, &fixture->bus, &why);
        was_reached = seam_matched_calls() >= nth;
        seam_mend();
        (void)weir_bus_close(fixture->bus, &why);
        fixture_open(fixture);
        assert_int_equal(offer(fixture, 0, 31), 1 + lost);
        fixture_wipe(fixture);
    }
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        SEAM_TEST(resizing_keeps_the_latest_ids_in_one_file),
        SEAM_TEST(ids_that_are_turned_on_count_from_the_next_message),
        SEAM_TEST(resizing_under_traffic_lets_no_repeat_through),
        SEAM_TEST(budget_pays_for_ids_until_their_topic_is_deleted),
        SEAM_TEST(damaged_id_is_reported_once_and_the_others_are_kept),
        SEAM_TEST(missing_or_empty_file_is_reported_and_made_again),
        SEAM_TEST(file_removed_from_a_live_store_is_written_again),
        SEAM_TEST(any_call_may_fail_in_a_resize),
        SEAM_TEST(any_call_may_fail_in_an_open_and_no_id_is_lost_silently),
    };
    check_select(argc, argv);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
