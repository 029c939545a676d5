#include "life.h"

#include <string.h>

#include "actors.h"
#include "bus/bus.h"
#include "machine.h"
#include "opening.h"
#include "release.h"
#include "settling.h"
#include "sockets.h"
#include "system.h"
#include "usage.h"

#define CRASHES 26
#define MOST_TRIAL_PACES 100
#define LEAKS 4 /* the seam's counters from SEAM_LIVE_ALLOCATIONS on */

enum ending {
    CRASH_EARLY,
    CRASH_AT_WORK,
    CRASH_IN_CLOSE,
    CLOSE,
    SETTLE
};

static struct dice dice;
static enum ending ending;
static const char *stage; /* the tally for a crash that comes now */
static bool has_closed;
static bool has_closed_since_cut;

static void arm_crash(int64_t most_calls)
{
    static const uint32_t kinds[] = {CALL_CHANGE, CALL_CHANGE, CALL_SYNC,
                                     CALL_RENAME | CALL_UNLINK | CALL_CREATE};
    if (dice_one_in(&dice, 4)) {
        scheduler_stop_after((uint64_t)draw_scale(&dice, 100 * most_calls));
        return;
    }
    const uint32_t kind = kinds[dice_below(&dice, sizeof kinds / sizeof kinds[0])];
    const uint32_t bound = (uint32_t)(kind == CALL_CHANGE ? most_calls : most_calls / 2);
    machine_crash_at(kind, 1 + dice_below(&dice, bound));
}

/*
 * Messages that must be kept may take more than a lowered budget leaves beside the reserves. So may
 * those of a broker that returns, since others could take their room meanwhile.
 */
static void look_at_accounts(void)
{
    const struct weir_storage *storage = &world.life.bus->balancer.storage;
    const struct weir_accounts *accounts = &storage->accounts;
    const bool is_broker_away = atomic_load(&storage->online) != atomic_load(&storage->known);
    const bool do_fit = accounts->sums.claimed + accounts->sums.excess <= accounts->limit_bytes;
    world.may_be_overbooked = is_broker_away || (world.may_be_overbooked && !do_fit);
    /* A move that was under way keeps its room. */
    if (do_fit && accounts->file_limit == accounts->limit_bytes) {
        usage_end_lowering();
    }
}

static void rest(uint32_t paces)
{
    for (uint32_t i = 0; i < paces; i++) {
        look_at_accounts();
        actor_rest_until(scheduler_now() + world.life.pace_ns);
    }
}

/* Afterwards the work gets going again, so that a crash does not meet an idle bus. */
static void await_trials(void)
{
    if (world.life.trials == 0) {
        return;
    }
    for (uint32_t i = 0; i < MOST_TRIAL_PACES && world.life.trials > 0; i++) {
        rest(1);
    }
    world.life.lull_until_ns = 0;
    rest(1 + dice_below(&dice, 6));
}

static void close_bus(const uint64_t held_before[LEAKS])
{
    static const char *const names[LEAKS] = {"allocations", "descriptors", "mappings", "threads"};
    /* A close answers only for what its own bus accepted. */
    const struct flush flush = {.tick = ledger_now(world.ledger),
                                .first_serial = world.life.first_serial};
    stage = "crashes: in a close";
    trial_trace("close");
    const int result = CALL(MAY_WAIT, weir_bus_close, world.life.bus);
    world_judge_flush(result);
    if (result == WEIR_OK) {
        ledger_flushed(world.ledger, flush);
    }
    has_closed = true;
    for (uint32_t i = 0; i < LEAKS; i++) {
        PROMISE("leaks", seam_count(SEAM_LIVE_ALLOCATIONS + i) == held_before[i],
                "a closed bus has leaked %s", names[i]);
    }
}

static void work(void)
{
    stage = "crashes: at work";
    cast_start(&dice);
    if (world.life.is_to_crash) {
        machine_crash_at_emptying(4);
    }
    rest(1 + dice_below(&dice, 24));
    await_trials();
    if (world.life.is_to_crash) {
        arm_crash(40);
        rest(6);
        scheduler_stop();
    }
    if (ending == SETTLE) {
        settling_drain();
    }
    cast_stop(ROLE_SERVICE);
}

static void *live(void *argument)
{
    (void)argument;
    uint64_t held_before[LEAKS];
    for (uint32_t i = 0; i < LEAKS; i++) {
        held_before[i] = seam_count(SEAM_LIVE_ALLOCATIONS + i);
    }
    stage = "crashes: in recovery";
    if (ending == CRASH_EARLY) {
        arm_crash(40);
    }
    opening_open(&dice);
    stage = "crashes: just after recovery";
    opening_prepare(&dice);
    if (faults_count() == 0 && !dice_one_in(&dice, 3)) {
        settling_audit();
    }
    work();
    if (ending == SETTLE) {
        settling_audit();
    }
    if (ending == CRASH_IN_CLOSE) {
        arm_crash(30);
    }
    close_bus(held_before);
    stage = "crashes: after a close";
    scheduler_stop();
}

static void run_life(enum ending its_ending)
{
    static const int64_t paces_us[] = {200, 2000, 2000, 20000, 20000, 200000};
    ending = its_ending;
    has_closed = false;
    world.ledger->is_promoting = false;
    world.life = (struct life){.first_serial = world.ledger->count};
    world.life.is_to_crash = ending == CRASH_EARLY || ending == CRASH_AT_WORK;
    world.life.pace_ns =
        paces_us[dice_below(&dice, sizeof paces_us / sizeof *paces_us)] * MICROSECOND;
    faults_begin_life(dice_roll(&dice));
    sockets_begin_life(dice_roll(&dice));
    trial_trace("== a life begins, at a pace of %.4f s", (double)world.life.pace_ns / WEIR_SECOND);
    const int64_t longest_pause_ns = 4 * world.life.pace_ns;
    scheduler_run(
        dice_roll(&dice),
        longest_pause_ns < 50 * WEIR_MILLISECOND ? longest_pause_ns : 50 * WEIR_MILLISECOND, live);
    machine_end_process();
    for (uint32_t group = 0; group < LEDGER_GROUPS; group++) {
        world.group_resets[group] += world.group_resets[group] % 2;
    }
    /* The next open knows only the lower budget, and not what was promised under the higher. */
    world.may_lack_room = world.may_lack_room || faults_count() > 0 || usage_is_excused();
    world.had_failed_call = faults_have_failed_a_call();
    if (world.had_failed_call) {
        world.may_have_uneven_copies = true;
        world.may_lack_file = true;
        world.may_have_torn_index = true;
        /* A group that was joined on a failing disk has no file to carry its commits. */
        commits_put_at_risk(world.ledger);
    }
}

static void cut_power(void)
{
    const bool is_hidden = world.plan.hides_power_cuts && dice_one_in(&dice, 3);
    trial_trace("== the power is cut%s", is_hidden ? ", for the disks alone" : "");
    record_tally(is_hidden ? "fault: hidden power cuts" : "fault: power cuts");
    machine_cut_power(is_hidden);
    ledger_cut_power(world.ledger);
    world.ledger->hides_power_cut = world.ledger->hides_power_cut || is_hidden;
    world.may_lack_room = true;
    world.may_lack_file = true;
}

static void kill_process(void)
{
    trial_trace("== the process is killed");
    record_tally("fault: kills");
    if (world.plan.has_rings_outside && dice_one_in(&dice, 5)) {
        trial_trace("== and the rings are lost");
        record_tally("fault: lost rings");
        machine_empty_memory();
        ledger_lose_rings(world.ledger);
    }
}

/* Returns whether there was a crash. */
static bool end_life(void)
{
    const bool cuts_power = dice_below(&dice, 8) < world.plan.power_cut_eighths;
    has_closed_since_cut = has_closed_since_cut || has_closed;
    world.may_have_torn_index = world.may_have_torn_index || (cuts_power && has_closed_since_cut);
    has_closed_since_cut = has_closed_since_cut && !cuts_power;
    if (has_closed && !cuts_power) {
        return false;
    }
    record_tally(stage);
    record_crash();
    (cuts_power ? cut_power : kill_process)();
    return true;
}

static void name_things(struct ledger *ledger)
{
    static const char *const topics[LEDGER_TOPICS] = {"critical", "alpha", "beta", "gamma"};
    static const char *const groups[LEDGER_GROUPS] = {"probe",   "first",  "second",
                                                      "folding", "poison", "relay"};
    for (uint32_t i = 0; i < LEDGER_TOPICS; i++) {
        stpcpy(ledger->topics[i].name, topics[i]);
    }
    for (uint32_t i = 0; i < LEDGER_GROUPS; i++) {
        stpcpy(ledger->group_names[i], groups[i]);
    }
}

void life_run_seed(uint64_t seed, struct seam_filter ignored_syncs)
{
    static const enum ending endings[] = {
        CRASH_EARLY,   CRASH_EARLY,   CRASH_EARLY,    CRASH_AT_WORK, CRASH_AT_WORK, CRASH_AT_WORK,
        CRASH_AT_WORK, CRASH_AT_WORK, CRASH_IN_CLOSE, CRASH_AT_WORK, CLOSE,         SETTLE};
    dice.state = seed;
    dice.state = dice_roll(&dice);
    world.ledger = ledger_map(NULL);
    name_things(world.ledger);
    world.plan = plan_draw(&dice);
    cast_draw(&dice);
    machine_begin(dice_roll(&dice), ignored_syncs);
    opening_begin();
    for (uint32_t crashes = 0; crashes < CRASHES; crashes += end_life()) {
        const bool upgrades = release_is_first() && crashes >= world.plan.old_crashes;
        if (upgrades) {
            record_tally("stores upgraded");
        }
        release_choose(crashes < world.plan.old_crashes);
        run_life(upgrades && dice_one_in(&dice, 2)
                     ? CRASH_EARLY
                     : endings[dice_below(&dice, sizeof endings / sizeof endings[0])]);
        scheduler_pass(draw_scale(&dice, 2 * WEIR_SECOND));
    }
    faults_mend();
    run_life(SETTLE);
}
