/* Fixed seeds of the simulator, and tests that it repeats exactly and that its checks bite. */
#include <string.h>

#include "check.h"
#include "dice.h"
#include "runner.h"

#define MOST_SEEDS_TO_NOTICE 200

/*
 * Every seed that has found a fault. Any change to the library or the actors gives a seed another
 * course, so each of these faults also needs a test of its own beside the code that had it.
 */
static struct regression {
    const char *name;
    uint64_t seed;
} regressions[] = {
    {"durable_send_that_is_refused_as_full_is_not_delivered", 18},
    {"broker_that_is_being_added_is_not_called_offline", 25},
    {"threadless_bus_does_not_spin_without_room", 146},
    {"footer_written_after_the_last_sync_is_not_taken_for_damage", 277},
    {"broker_that_goes_during_a_read_leaves_no_gap", 1798518010084},
    {"copy_goes_on_when_its_source_returns", 1798518010121},
    {"offset_of_a_dead_letter_is_not_given_out_again", 1798518086041},
    {"deletion_whose_write_fails_late_is_not_refused", 1798518086066},
    {"creation_whose_write_fails_late_is_not_refused", 1798518086202},
    {"full_disk_has_no_spares_made_without_end", 1798518086096},
    {"index_that_a_power_cut_may_have_torn_is_no_damage", 1798518086150},
    {"locating_in_a_deleted_topic_finds_no_topic", 1798518086170},
    {"moved_copy_takes_appends_until_it_is_recorded_as_stale", 1798518634092},
    {"copy_that_needs_mending_at_its_end_becomes_current", 1798518634119},
    {"tail_that_no_owner_has_recovered_is_no_damage", 1798518634162},
    {"recovery_copies_only_once_all_files_are_counted", 1798518634586},
    {"mirror_has_no_offsets_that_are_newer_than_its_catalog", 1798518944056},
    {"broker_that_is_being_removed_is_not_called_offline", 1798518944272},
    {"metadata_is_read_again_before_its_older_twin_stands_in", 1798519153107},
    {"limit_on_messages_may_fall_during_an_append", 5},
    {"worker_locks_no_log_that_needs_no_repair", 22},
    {"directory_that_is_made_during_a_sync_is_no_failure", 1798520026156},
    {"broker_whose_adding_is_in_doubt_keeps_its_identity", 1798520026168},
    {"reader_excuses_an_index_before_recovery", 1798520026198},
    {"offsets_at_risk_are_not_called_durable_later", 1798519454757},
    {"seek_in_a_deleted_topic_finds_no_topic", 1798520233399},
    {"identity_of_a_store_that_was_not_made_stays_removed", 1798521282337},
    {"reboot_expires_nothing_early", 1798521282431},
    {"files_that_a_cut_brings_back_may_leave_no_room_for_rings", 1798521282615},
    {"worker_passes_over_a_log_that_waits_for_another_disk", 1798521282916},
    {"index_may_be_torn_by_a_cut_after_a_close", 1798521283128},
    {"kill_and_reboot_expire_nothing_early", 1798522555210},
    {"topics_on_a_full_disk_do_not_ask_each_other_for_ever", 1798522555272},
    {"damaged_ring_that_cannot_be_removed_gives_no_gap_to_a_new_topic", 1798524419723},
    {"cut_brings_back_files_where_rings_were", 1798522057340},
    {"index_of_an_old_segment_may_be_torn_after_a_close", 1798522058084},
    {"copy_that_was_dropped_just_before_a_kill_has_a_gap", 1798525679566},
    {"offset_that_a_recovery_skipped_unrecorded_is_no_damage", 1798525678609},
    {"kill_does_not_age_what_a_full_topic_took_late", 1798525679476},
    {"broker_whose_removal_is_refused_keeps_its_stale_copies_on_record", 1798525679690},
    {"spares_that_a_cut_brings_back_go_before_anything_is_made", 1798525679760},
    {"copy_from_a_frozen_broker_holds_up_no_sync", 1798525679732},
    {"mending_from_a_frozen_broker_holds_up_no_sync", 1798526346118},
    {"empty_segment_that_outlasts_a_close_gets_its_header", 1798553797723},
    {"copy_that_missed_an_append_explains_a_gap", 1798553797866},
    {"tail_that_is_recovered_after_a_close_is_still_at_risk", 1798554692332},
    {"letter_that_a_closing_relay_sends_counts", 1798554692667},
    {"reader_excuses_the_header_of_an_empty_segment", 1798555294470},
    {"records_of_a_failed_write_do_not_fill_a_later_hole", 1798555295562},
    {"copy_that_no_catalog_knows_takes_no_appends_alone", 1798556198443},
    {"appends_that_only_an_absent_copy_took_are_a_gap", 1798558097769},
    {"store_whose_making_was_cut_short_opens_only_once_it_is_recorded", 1798558098777},
    {"room_of_a_replica_that_is_going_is_waited_for", 1798559407434},
    {"member_that_is_told_to_drain_during_a_poll_does", 1798565338018},
    {"broker_that_returns_to_a_full_store_overbooks_it", 1798565339034},
    {"commit_behind_outputs_that_none_awaited_counts", 1798567277225},
    {"index_that_a_failed_write_tore_is_no_fault", 1798567277952},
    {"id_that_a_write_tore_in_an_earlier_life_is_no_fault", 1798568275114},
    {"rewriter_does_not_wait_for_a_copy_that_waits_for_room", 1798673301039},
    {"age_does_not_leap_under_a_deadline", 1798673386057},
    {"copy_is_not_current_before_the_start_is_recorded", 1798673386268},
    {"actor_that_rests_just_as_it_is_stopped_ends", 1798673387524},
    {"fault_on_a_socket_is_mended_too", 1798675275425},
    {"move_keeps_its_room_under_a_lowered_budget", 1798675275454},
    {"fault_on_a_socket_ends_with_the_others", 1798675275832},
    {"copy_may_lack_a_file_while_the_budget_has_no_room", 1798675973558},
    {"model_outlasts_thousands_of_spares_on_a_full_disk", 1798676435112},
    {"topic_is_not_made_as_its_last_broker_fails", 1798676435226},
    {"backup_names_the_failure_of_its_first_call", 1798676731119},
    {"ring_may_wait_after_a_kill_under_a_lowered_budget", 1798676926841},
    {"directory_of_rings_is_made_once_there_is_room", 1798678388344},
    {"copy_may_lack_a_file_while_its_disk_is_full", 1798696863744},
    {"new_copy_outlasts_a_rewrite_that_its_source_has_not_synced", 1798696863826},
    {"eviction_is_overtaken_by_a_change_of_policy", 1798696863992},
    {"copy_may_lack_a_file_after_a_cut_in_a_full_store", 1798698402087},
    {"rebalance_without_memory_does_not_hide_messages", 1798699146497},
    {"member_that_is_told_to_drain_during_its_open_does", 1798700045560},
    {"tail_regains_its_copies_under_a_lowered_budget", 1798707904271},
};

static struct totals totals;

static void run_seeds(struct run run)
{
#ifdef __SANITIZE_THREAD__
    print_message("only one thread runs at a time, so the thread sanitizer can find nothing\n");
    skip();
#endif
    run.jobs = 1;
    runner_free(&totals);
    runner_run(&run, &totals);
    runner_print(&totals, false);
}

static void fixed_seeds_keep_every_promise(void **state)
{
    (void)state;
    run_seeds((struct run){.first_seed = dice_seed(), .seeds = quick_or_long(4, 200)});
    assert_int_equal(totals.failed_seeds, 0);
}

static void run_regression(void **state)
{
    const struct regression *regression = *state;
    run_seeds((struct run){.first_seed = regression->seed, .seeds = 1});
    assert_int_equal(totals.failed_seeds, 0);
}

static void a_seed_repeats_exactly(void **state)
{
    (void)state;
    const struct run run = {.first_seed = dice_seed() + 1000, .seeds = quick_or_long(1, 20)};
    run_seeds(run);
    const struct record first = totals.sum;
    run_seeds(run);
    assert_int_equal(totals.sum.digest, first.digest);
    assert_int_equal(totals.sum.points, first.points);
}

static void require_noticed(struct seam_filter ignored)
{
    print_message("a broken promise is expected here:\n");
    run_seeds((struct run){.first_seed = dice_seed(),
                           .seeds = MOST_SEEDS_TO_NOTICE,
                           .is_quiet = true,
                           .ignored_syncs = ignored});
    assert_int_equal(totals.failed_seeds, 1);
    const struct run honest = {.first_seed = totals.failures[0].first->seed, .seeds = 1};
    run_seeds(honest);
    assert_int_equal(totals.failed_seeds, 0);
}

static void checks_fail_without_segment_syncs(void **state)
{
    (void)state;
    require_noticed((struct seam_filter){CALL_SYNC_FILE, ".seg"});
}

static void checks_fail_without_syncs_of_commits(void **state)
{
    (void)state;
    require_noticed((struct seam_filter){CALL_SYNC_FILE, "/offsets."});
}

static void checks_fail_without_syncs_of_partition_directories(void **state)
{
    (void)state;
    require_noticed((struct seam_filter){CALL_SYNC_DIRECTORY, "/alpha."});
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(fixed_seeds_keep_every_promise),
        cmocka_unit_test(a_seed_repeats_exactly),
        cmocka_unit_test(checks_fail_without_segment_syncs),
        cmocka_unit_test(checks_fail_without_syncs_of_commits),
        cmocka_unit_test(checks_fail_without_syncs_of_partition_directories),
    };
    struct CMUnitTest named[COUNT_OF(regressions)];
    for (size_t i = 0; i < COUNT_OF(regressions); i++) {
        named[i] = (struct CMUnitTest){.name = regressions[i].name,
                                       .test_func = run_regression,
                                       .initial_state = &regressions[i]};
    }
    if (argc > 1 && strcmp(argv[1], "regressions") == 0) {
        return cmocka_run_group_tests(named, NULL, NULL);
    }
    check_select(argc, argv);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
