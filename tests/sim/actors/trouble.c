/* Actors that make disks fail, fill, crawl and freeze, fail single calls, and step the clock. */
#include "actors.h"
#include "bus/bus.h"
#include "system.h"
#include "usage.h"

#define LONG_FREEZE_NS (2 * WEIR_SECOND)
#define LONGEST_STEP_NS WEIR_SECOND /* of the probe's, beside a frozen broker */
#define DAY_NS (86400 * WEIR_SECOND)

static uint32_t draw_volume(struct dice *dice)
{
    const uint32_t volume = dice_below(dice, world.volumes_used + 1);
    if (volume < world.volumes_used && world.brokers[volume] != ABSENT) {
        return volume;
    }
    return world.plan.has_rings_outside && dice_one_in(dice, 4) ? MEMORY_VOLUME : STORE_VOLUME;
}

static void afflict(struct dice *dice, enum ailment ailment)
{
    const uint32_t volume = draw_volume(dice);
    const int64_t span_ns = draw_scale(dice, 20 * world.life.pace_ns);
    faults_afflict(volume, ailment, span_ns < 10 * WEIR_SECOND ? span_ns : 10 * WEIR_SECOND);
}

/* About half of the lives are spared, since some checks hold only without faults. */
static bool strikes(struct actor *actor)
{
    actor_rest(actor, 12);
    actor_await_trials(actor);
    return actor_goes_on(actor);
}

static void afflict_disks(struct actor *actor, enum ailment ailment)
{
    while (strikes(actor)) {
        afflict(&actor->dice, ailment);
        /* A broker that has failed is tried again only after some seconds. */
        if (ailment == DISK_FAILED && dice_one_in(&actor->dice, 3)) {
            actor_rest(actor, 2);
            world_slow_down(4 * WEIR_SECOND);
        }
    }
}

void act_fail_disks(struct actor *actor)
{
    afflict_disks(actor, DISK_FAILED);
}

void act_fill_disks(struct actor *actor)
{
    afflict_disks(actor, DISK_FULL);
}

void act_slow_disks(struct actor *actor)
{
    afflict_disks(actor, DISK_SLOW);
}

/* The brokers that the probe needs: those with its copies, or all while any copy is being made. */
static uint32_t find_needed_brokers(void)
{
    uint32_t needed = 0;
    for (uint32_t index = 0; index < LEDGER_TOPICS; index++) {
        struct weir_partition_info partitions[LEDGER_PARTITIONS];
        const int count = catalog_list(world.ledger, world.life.bus, index, partitions, NULL);
        for (int i = 0; i < count; i++) {
            needed |= partitions[i].behind_mask != 0 ? UINT32_MAX : 0;
            needed |= index == PROBE_TOPIC ? partitions[i].current_mask : 0;
        }
    }
    return needed;
}

static uint32_t find_needless_volume(struct dice *dice)
{
    struct weir_broker_info brokers[WEIR_MAX_BROKERS];
    const int count = PROMPT_CALL(0, weir_broker_list, world_balancer(), brokers, WEIR_MAX_BROKERS,
                                  sizeof *brokers);
    uint32_t needed = find_needed_brokers();
    for (int i = 0; i < count; i++) {
        needed |= brokers[i].state != WEIR_BROKER_STATE_ONLINE ? UINT32_MAX : 0;
    }
    const struct weir_broker_info *broker = &brokers[dice_below(dice, (uint32_t)count)];
    const uint32_t volume = volume_of(broker->path);
    return (needed & 1U << broker->id) == 0 && volume < BROKER_VOLUMES ? volume : NO_VOLUME;
}

static void check_probe_goes_on(uint32_t volume, int64_t start_ns)
{
    const int64_t since_ns =
        world.life.probe_step_ns > start_ns ? world.life.probe_step_ns : start_ns;
    PROMISE("isolation",
            world.life.probe_step == NULL || scheduler_fair_now() - since_ns < LONGEST_STEP_NS,
            "%s waits for the frozen %s, on which the topic has no copy", world.life.probe_step,
            volume_path(volume));
}

bool is_any_copy_behind(void)
{
    const struct weir_registry *registry = &world.life.bus->balancer.registry;
    for (uint32_t index = 0; index < registry->topic_count; index++) {
        const struct weir_topic *topic = registry->topics[index];
        for (uint32_t partition = 0; partition < topic->partitions; partition++) {
            if (topic->placements[partition].placed !=
                atomic_load(&weir_topic_log(topic, partition)->current)) {
                return true;
            }
        }
    }
    return false;
}

static bool is_probe_isolated(uint32_t moves, uint32_t faults)
{
    return faults_count() == faults && world.life.moves_begun == moves && !world.may_lack_room &&
           !usage_is_excused() && !is_any_copy_behind();
}

/* It looks again and again, since a step that was slow may be over by the thaw. */
static void freeze_beside_probe(struct actor *actor)
{
    const uint32_t moves = world.life.moves_ended;
    const uint32_t volume = find_needless_volume(&actor->dice);
    if (volume == NO_VOLUME || !is_probe_isolated(moves, 0)) {
        return;
    }
    const int64_t start_ns = scheduler_fair_now();
    const int64_t thaw_ns = scheduler_now() + LONG_FREEZE_NS;
    bool is_counted = false;
    faults_afflict(volume, DISK_FROZEN, LONG_FREEZE_NS);
    world_slow_down(LONG_FREEZE_NS / 2);
    world.life.trials++;
    while (actor_goes_on(actor) && scheduler_now() < thaw_ns && is_probe_isolated(moves, 1)) {
        check_probe_goes_on(volume, start_ns);
        if (!is_counted && scheduler_fair_now() - start_ns >= LONGEST_STEP_NS) {
            record_tally("freezes beside a topic with a reserve");
            is_counted = true;
        }
        actor_rest_until(scheduler_now() + LONGEST_STEP_NS / 8);
    }
    world.life.trials--;
}

void act_isolate(struct actor *actor)
{
    if (!cast_has(act_probe) || world.plan.is_threadless || world.volumes_used == 0 ||
        dice_one_in(&actor->dice, 2)) {
        return;
    }
    for (actor_rest(actor, 3); actor_goes_on(actor) && faults_count() == 0; actor_rest(actor, 1)) {
        freeze_beside_probe(actor);
    }
}

void act_freeze_disks(struct actor *actor)
{
    for (actor_rest(actor, 6); actor_goes_on(actor); actor_rest(actor, 20)) {
        actor_await_trials(actor);
        afflict(&actor->dice, DISK_FROZEN);
    }
}

static void fail_a_call(struct dice *dice)
{
    static const uint32_t kinds[] = {CALL_FALLIBLE, CALL_FALLIBLE, CALL_ALLOCATE, CALL_SYNC,
                                     CALL_CHANGE,   CALL_UNLINK,   CALL_RENAME,   CALL_MAP};
    const uint32_t kind = kinds[dice_below(dice, sizeof kinds / sizeof kinds[0])];
    faults_fail_call(kind, (uint32_t)draw_scale(dice, kind == CALL_FALLIBLE ? 400 : 40), 0);
}

void act_fail_calls(struct actor *actor)
{
    while (strikes(actor)) {
        fail_a_call(&actor->dice);
        while (dice_one_in(&actor->dice, 2) && actor_goes_on(actor)) {
            actor_rest(actor, 1);
            fail_a_call(&actor->dice);
        }
    }
}

static void step_clock(struct dice *dice)
{
    const int64_t span_ns = draw_scale(dice, dice_one_in(dice, 2) ? WEIR_SECOND : 3650 * DAY_NS);
    const bool goes_back = dice_one_in(dice, 2);
    trial_trace("the wall clock steps %s by %.3f s", goes_back ? "back" : "on",
                (double)span_ns / WEIR_SECOND);
    record_tally("fault: steps of the clock");
    system_step_wall_clock(goes_back ? -span_ns : span_ns);
}

void act_step_clock(struct actor *actor)
{
    while (strikes(actor)) {
        step_clock(&actor->dice);
    }
}

bool trouble_before_change(struct dice *dice)
{
    if ((cast_has(act_fail_disks) || cast_has(act_fail_calls)) && world.life.trials == 0 &&
        dice_one_in(dice, 4)) {
        const uint32_t nth = 1 + dice_below(dice, 8);
        faults_fail_call(CALL_WRITE | CALL_SYNC, nth,
                         dice_one_in(dice, 2) ? world.life.pace_ns : 0);
        return true;
    }
    return false;
}

void trouble_after_change(struct dice *dice)
{
    if (world.life.is_to_crash && dice_one_in(dice, faults_have_failed_a_call() ? 2 : 16)) {
        record_tally("crashes brought on by a change");
        scheduler_stop_after((uint64_t)draw_scale(dice, 1000));
    }
}

void trouble_before_open(struct dice *dice)
{
    const uint32_t choice = dice_below(dice, 10);
    /* If the last life left copies stale, this may take away the only current one. */
    const bool follows_failure = world.had_failed_call && choice >= 5;
    if ((choice == 0 || follows_failure) && cast_has(act_fail_disks)) {
        const uint32_t volume = draw_volume(dice);
        faults_afflict(volume, DISK_FAILED, draw_scale(dice, 10 * WEIR_SECOND));
    } else if (choice == 1 && cast_has(act_fill_disks)) {
        afflict(dice, DISK_FULL);
    } else if (choice < 4 && cast_has(act_fail_calls)) {
        fail_a_call(dice);
    } else if (choice == 4 && cast_has(act_step_clock)) {
        step_clock(dice);
    }
}
