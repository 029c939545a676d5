/*
 * Kills and power cuts at every step of moving and restoring copies, while publishing goes on, and
 * brokers that fail in turn with different tails.
 */
#include <errno.h>
#include <stdio.h>

#include "check.h"
#include "image.h"

#define NO_BROKER UINT32_MAX

static void require_brokers_online(struct host *host)
{
    struct weir_broker_info brokers[HOST_MOST_BROKERS];
    const int count = SUCCEED(weir_broker_list(weir_bus_balancer(host->bus), brokers,
                                               HOST_MOST_BROKERS, sizeof *brokers, &why),
                              &why);
    for (int i = 0; i < count; i++) {
        REQUIRE(brokers[i].state != WEIR_BROKER_STATE_OFFLINE, "a healthy broker is offline: %s",
                brokers[i].problem);
    }
}

static void fail_on_finding(void *context, const struct weir_finding *finding)
{
    (void)context;
    trial_fail("verifying found: %s", finding->text);
}

static void require_copies_equal(struct host *host)
{
    SUCCEED(weir_broker_rebalance(weir_bus_balancer(host->bus), PATIENCE_NS, &why), &why);
    require_brokers_online(host);
    SUCCEED(weir_bus_verify(host->bus, fail_on_finding, NULL, &why), &why);
    struct weir_partition_info partitions[PARTITIONS];
    SUCCEED(audit_list_partitions(host->bus, partitions, &why), &why);
    for (size_t i = 0; i < PARTITIONS; i++) {
        REQUIRE(__builtin_popcount(partitions[i].current_mask) == (int)host->plan.replicas &&
                    partitions[i].behind_mask == 0,
                "partition %zu has the current copies %#x, and %#x behind", i,
                partitions[i].current_mask, partitions[i].behind_mask);
    }
}

/* Its calls fail from the `nth` on. */
static void break_broker(struct host *host, uint32_t broker, uint32_t nth)
{
    static struct path path;
    path = host_broker_path(&host->plan, broker);
    trial_trace("broker %u fails", broker);
    host->expects_errors = true;
    seam_fail((struct seam_fault){.filter = {CALL_DISK, path.text},
                                  .nth = nth,
                                  .is_lasting = true,
                                  .error_number = EIO,
                                  .halves_written = (nth - 1) % 3});
}

/* Each copy must stand alone, so the last audit is made without one of the brokers. */
static void require_whole(struct host *host)
{
    host_recover(host);
    require_copies_equal(host);
    audit_bus(host->bus, host->ledger);
    host_close(host);
    if (host->plan.replicas > 1) {
        break_broker(host, dice_below(&host->dice, host->plan.brokers), 1);
        host_recover(host);
        host_close(host);
        seam_mend();
        host->expects_errors = false;
    }
}

static void begin(struct host *host, uint32_t round, uint32_t brokers, uint32_t replicas)
{
    image_begin(host, dice_seed() << 32 | round);
    host->plan.brokers = brokers;
    host->plan.replicas = replicas;
    host->plan.sync_interval_ns = 0;
    host_work(host, 40);
    host_fill(host, HOST_PRODUCERS - 1, 5);
}

/* Removes a broker, or rebalances if none is given, in steps with publishing between them. */
static void move_while_publishing(struct host *host, uint32_t leaving)
{
    struct weir_balancer *balancer = weir_bus_balancer(host->bus);
    int result = WEIR_E_AGAIN;
    for (uint32_t tries = 0; result == WEIR_E_AGAIN; tries++) {
        const int64_t timeout_ns = tries < 12 ? 0 : PATIENCE_NS;
        REQUIRE(tries < 14, "the move never ends");
        host_publish(host, tries % HOST_PRODUCERS, &host->dice, 0);
        host_consume(host, 0);
        host_pass_time(host, tries % 4 == 0 ? 10 * WEIR_MILLISECOND : 0);
        result = leaving != NO_BROKER ? weir_broker_remove(balancer, leaving, timeout_ns, &why)
                                      : weir_broker_rebalance(balancer, timeout_ns, &why);
        result = tries > 0 && result == WEIR_E_NOT_FOUND ? WEIR_OK : result;
    }
    SUCCEED(result, &why);
}

static void remove_a_broker(struct host *host)
{
    struct weir_partition_info partitions[PARTITIONS];
    SUCCEED(audit_list_partitions(host->bus, partitions, &why), &why);
    const uint32_t mask = partitions[dice_below(&host->dice, PARTITIONS)].current_mask;
    move_while_publishing(host, (uint32_t)__builtin_ctz(mask));
}

static void add_a_broker(struct host *host)
{
    const struct path path = host_broker_path(&host->plan, host->plan.brokers);
    SUCCEED(weir_broker_add(weir_bus_balancer(host->bus), path.text, 0, &why), &why);
    move_while_publishing(host, NO_BROKER);
}

static void restore_a_broker(struct host *host)
{
    break_broker(host, dice_below(&host->dice, host->plan.brokers), 1);
    host_work(host, 20);
    seam_mend();
    host_resume(host);
    move_while_publishing(host, NO_BROKER);
}

static void crash_at_every_step(void (*change)(struct host *), uint32_t brokers, uint32_t replicas)
{
    size_t steps = 0;
    for (uint32_t round = 0; round < quick_or_long(1, 6); round++) {
        struct host host;
        struct camera camera;
        trial_describe("round %u", round);
        begin(&host, round, brokers, replicas);
        camera_start(&camera, &host, quick_or_long(30, 1));
        change(&host);
        camera_shoot(&camera);
        camera_stop(&camera);
        host_close(&host);
        for (size_t i = 0; i < 2 * camera.count; i++) {
            trial_describe("round %u, image %zu, %s", round, i / 2, i % 2 ? "power cut" : "kill");
            image_crash(&camera.images[i / 2], &host, i % 2 ? CRASH_POWER_CUT : CRASH_KILL);
            require_whole(&host);
        }
        steps += camera.count;
        camera_free(&camera);
        image_end(&host);
    }
    print_message("a kill and a power cut passed at each of %zu steps\n", steps);
}

static void moving_the_only_copy_survives_a_crash_at_any_step(void **state)
{
    (void)state;
    crash_at_every_step(remove_a_broker, 2, 1);
}

static void moving_a_replica_survives_a_crash_at_any_step(void **state)
{
    (void)state;
    crash_at_every_step(remove_a_broker, 3, 2);
}

static void growing_survives_a_crash_at_any_step(void **state)
{
    (void)state;
    crash_at_every_step(add_a_broker, 1, 1);
}

static void restoring_in_place_survives_a_crash_at_any_step(void **state)
{
    (void)state;
    crash_at_every_step(restore_a_broker, 2, 2);
}

static void restoring_beside_a_spare_broker_survives_a_crash_at_any_step(void **state)
{
    (void)state;
    crash_at_every_step(restore_a_broker, 3, 2);
}

/* The failed broker keeps a tail that the other lacks, or the other way round after the crash. */
static void fail_over(struct host *host, uint32_t broker)
{
    break_broker(host, broker, 1 + dice_below(&host->dice, 20));
    host_work(host, 1 + dice_below(&host->dice, 30));
    struct image image = image_take(host);
    host_close(host);
    seam_mend();
    image_crash(&image, host, dice_one_in(&host->dice, 4) ? CRASH_KILL : CRASH_POWER_CUT);
    image_free(&image);
    host_recover(host);
}

static void failovers_with_different_tails_end_in_equal_copies(void **state)
{
    (void)state;
    for (uint32_t round = 0; round < quick_or_long(6, 300); round++) {
        struct host host;
        trial_describe("failover round %u", round);
        begin(&host, round, 2 + round % 2, 2);
        for (uint32_t turn = 0; turn < 2 + round % 3; turn++) {
            fail_over(&host, turn % host.plan.brokers);
        }
        host_resume(&host);
        require_whole(&host);
        image_end(&host);
    }
}

int main(int argc, char **argv)
{
    check_select(argc, argv);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(moving_the_only_copy_survives_a_crash_at_any_step),
        cmocka_unit_test(moving_a_replica_survives_a_crash_at_any_step),
        cmocka_unit_test(growing_survives_a_crash_at_any_step),
        cmocka_unit_test(restoring_in_place_survives_a_crash_at_any_step),
        cmocka_unit_test(restoring_beside_a_spare_broker_survives_a_crash_at_any_step),
        cmocka_unit_test(failovers_with_different_tails_end_in_equal_copies),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
