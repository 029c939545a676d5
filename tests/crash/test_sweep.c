/*
 * Fails the Nth system call or allocation of a fixed piece of work, for every N, once and from then
 * on. Nothing may crash, hang, leak or be lost, and once the fault is gone the same bus works
 * again. A power cut soon after shows whether anything was wrongly called durable.
 */
#include <inttypes.h>

#include "check.h"
#include "image.h"

struct sweep {
    const char *name;
    uint32_t append_mode;
    uint32_t flags;
    uint32_t brokers;
    bool recovers; /* the work starts from a crash, and not from nothing */
    enum crash crash;
};

/* Returns whether the work was long enough to reach the fault. */
static bool try_fault(struct host *host, uint64_t number, bool is_lasting)
{
    host->expects_errors = true;
    seam_fail((struct seam_fault){.filter = {CALL_FALLIBLE, NULL},
                                  .nth = number,
                                  .is_lasting = is_lasting,
                                  .halves_written = (uint32_t)((number - 1) % 3)});
    host_work(host, 30);
    host_close(host);
    host_work(host, 6);
    seam_mend();
    struct image during = image_take(host);
    host_resume(host);
    struct image after = image_take(host);
    host_close(host);
    host_recover(host);
    host_close(host);
    image_check(&during, host, number % 4 == 0 ? CRASH_KILL : CRASH_POWER_CUT);
    image_check(&after, host, CRASH_POWER_CUT);
    image_free(&during);
    image_free(&after);
    return seam_matched_calls() >= number;
}

static struct image prepare(struct host *host, const struct sweep *sweep)
{
    image_begin(host, dice_seed());
    host->plan.append_mode = sweep->append_mode;
    host->plan.flags = WEIR_OPEN_THREADLESS | sweep->flags;
    host->plan.brokers = sweep->brokers;
    host->plan.replicas = sweep->brokers > 1 ? 2 : 1;
    host->plan.segment_bytes = 4096;
    host->plan.sync_interval_ns = 0;
    if (sweep->recovers) {
        host_work(host, 100);
        host_open_clients(host);
        for (uint32_t i = 0; i < 12; i++) {
            host_publish(host, i % HOST_PRODUCERS, &host->dice, 0);
        }
    }
    const struct image start = image_take(host);
    host_close(host);
    return start;
}

static void run_sweep(const struct sweep *sweep)
{
    struct host host;
    struct image start = prepare(&host, sweep);
    const struct dice dice = host.dice;
    const uint32_t stride = quick_or_long(101, 1);
    uint32_t trials = 0;
    bool was_reached = true;
    for (uint64_t number = 1 + dice_seed() % stride; was_reached; number += stride) {
        for (int is_lasting = 0; is_lasting < 2; is_lasting++, trials++) {
            trial_describe("%s: call %" PRIu64 " fails %s", sweep->name, number,
                           is_lasting ? "from then on" : "once");
            host.dice = dice;
            seam_reseed(dice.state);
            image_crash(&start, &host, sweep->crash);
            was_reached = try_fault(&host, number, is_lasting);
        }
    }
    print_message("%u trials passed, in work of %" PRIu64 " calls\n", trials, seam_matched_calls());
    image_free(&start);
    image_end(&host);
}

static void any_call_may_fail_in_a_new_store(void **state)
{
    (void)state;
    run_sweep(&(struct sweep){.name = "new", .append_mode = WEIR_APPEND_PWRITE});
}

static void any_call_may_fail_after_a_kill(void **state)
{
    (void)state;
    run_sweep(&(struct sweep){.name = "kill", .append_mode = WEIR_APPEND_MAPPED, .recovers = true});
}

static void any_call_may_fail_after_a_power_cut(void **state)
{
    (void)state;
    run_sweep(&(struct sweep){
        .name = "cut", .flags = WEIR_OPEN_PREAD, .recovers = true, .crash = CRASH_POWER_CUT});
}

static void any_call_may_fail_with_replicas(void **state)
{
    (void)state;
    run_sweep(&(struct sweep){.name = "replicas", .brokers = 3, .recovers = true});
}

/* Each of the bus's threads may be the one that cannot start. */
static void any_thread_may_fail_to_start(void **state)
{
    (void)state;
    bool was_reached = true;
    for (uint64_t number = 1; was_reached; number++) {
        struct host host = {.dice = {dice_seed()}, .ledger = ledger_map(NULL)};
        host.plan = (struct plan){.directory = trial_directory(), .brokers = 2, .replicas = 2};
        host.expects_errors = true;
        trial_describe("threads: call %" PRIu64 " fails", number);
        seam_reset();
        seam_fail(
            (struct seam_fault){.filter = {CALL_START_THREAD | CALL_OTHER, NULL}, .nth = number});
        host_open_bus(&host);
        host_close(&host);
        was_reached = seam_failed_kinds() != 0;
        seam_mend();
        assert_true(host_open_clients(&host) && host_publish(&host, 0, &host.dice, WEIR_FOREVER));
        assert_true(host_close(&host));
        ledger_unmap(host.ledger);
    }
}

int main(int argc, char **argv)
{
    check_select(argc, argv);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_call_may_fail_in_a_new_store),
        cmocka_unit_test(any_call_may_fail_after_a_kill),
        cmocka_unit_test(any_call_may_fail_after_a_power_cut),
        cmocka_unit_test(any_call_may_fail_with_replicas),
        cmocka_unit_test(any_thread_may_fail_to_start),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
