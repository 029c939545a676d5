/*
 * Power cuts at random moments of random work, recovery included, one after another on one store.
 * The last tests take a safeguard away and require that the same trials then fail.
 */
#include <stdio.h>

#include "check.h"
#include "image.h"

#define RUNS 6

/* Recovery is short, so it is watched more closely than the work after it. */
static void run_once(struct host *host, struct camera *camera)
{
    camera_start(camera, host, 8);
    host_recover(host);
    camera->odds = 40;
    for (uint32_t rounds = dice_below(&host->dice, 10); rounds > 0; rounds--) {
        host_work(host, 1 + dice_below(&host->dice, 20));
        camera_shoot(camera);
    }
    host_close(host);
    camera_shoot(camera);
    camera_stop(camera);
}

static uint32_t try_store(uint32_t store, uint32_t brokers, const struct seam_filter *ignored)
{
    struct host host;
    image_begin(&host, dice_seed() << 32 | store << 2 | brokers);
    host.plan.brokers = brokers;
    host.plan.replicas = brokers > 1 ? 2 : 1;
    host.ignored_syncs = *ignored;
    uint32_t images = 0;
    for (uint32_t run = 0; run < RUNS; run++) {
        struct camera camera;
        trial_describe("store %u with %u brokers, run %u", store, brokers, run);
        run_once(&host, &camera);
        for (size_t i = 0; i < camera.count; i++) {
            trial_describe("store %u with %u brokers, run %u, image %zu", store, brokers, run, i);
            const enum crash crash = image_pick_crash(&host.dice);
            image_check(&camera.images[i], &host, crash);
            images += crash != CRASH_KILL;
        }
        const uint32_t next = dice_below(&host.dice, (uint32_t)camera.count);
        trial_trace("going on from image %u", next);
        image_crash(&camera.images[next], &host,
                    dice_one_in(&host.dice, 4) ? CRASH_KILL : image_pick_crash(&host.dice));
        camera_free(&camera);
    }
    image_end(&host);
    return images;
}

static void try_images(uint32_t wanted, uint32_t brokers, const struct seam_filter *ignored)
{
    uint32_t images = 0;
    for (uint32_t store = 0; images < wanted; store++) {
        images += try_store(store, brokers, ignored);
    }
    print_message("%u power-cut images passed\n", images);
}

static void power_cuts_keep_every_promise(void **state)
{
    (void)state;
    try_images(quick_or_long(250, 10000), 0, &(struct seam_filter){0});
}

static void power_cuts_keep_every_promise_with_replicas(void **state)
{
    (void)state;
    try_images(quick_or_long(100, 5000), 3, &(struct seam_filter){0});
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

static void try_sabotaged(void *ignored)
{
    try_images(3000, 0, ignored);
}

static void require_noticed(struct seam_filter ignored)
{
    trial_directory();
    print_message("a broken promise is expected here:\n");
    assert_int_equal(trial_in_child(try_sabotaged, &ignored), TRIAL_BROKEN);
}

static void trials_fail_without_segment_syncs(void **state)
{
    (void)state;
    require_noticed((struct seam_filter){CALL_SYNC_FILE, ".seg"});
}

static void trials_fail_without_syncs_of_commits(void **state)
{
    (void)state;
    require_noticed((struct seam_filter){CALL_SYNC_FILE, "/offsets."});
}

static void trials_fail_without_syncs_of_partition_directories(void **state)
{
    (void)state;
    require_noticed((struct seam_filter){CALL_SYNC_DIRECTORY, "/" KEPT_TOPIC "."});
}

int main(int argc, char **argv)
{
    check_select(argc, argv);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(power_cuts_keep_every_promise),
        cmocka_unit_test(power_cuts_keep_every_promise_with_replicas),
        cmocka_unit_test(recovery_does_not_act_on_a_checkpoint_that_a_cut_can_undo),
        cmocka_unit_test(trials_fail_without_segment_syncs),
        cmocka_unit_test(trials_fail_without_syncs_of_commits),
        cmocka_unit_test(trials_fail_without_syncs_of_partition_directories),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
