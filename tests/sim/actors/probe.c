/*
 * A well-behaved user of a topic with a reserve. It has one small message under way at a time, so
 * it stays far within that reserve, and nothing that others do may refuse it or hold it up.
 */
#include "actors.h"
#include "member.h"
#include "sender.h"
#include "usage.h"

#define PROBE_PATIENCE_NS (5 * WEIR_SECOND)

struct probe {
    struct sender sender;
    struct member member;
    bool was_over_budget;
    uint32_t budget_changes;
};

/* The actor that freezes disks looks at how long a step has taken. */
static void begin_step(const char *step)
{
    world.life.probe_step = step;
    world.life.probe_step_ns = scheduler_fair_now();
}

static bool succeeds(const struct probe *probe, int result)
{
    PROMISE("reserve",
            result != WEIR_E_FULL || faults_count() > 0 || probe->was_over_budget ||
                world.may_lack_room || probe->budget_changes != world.life.budget_changes,
            "a topic within its reserve is refused, at %s: %s", world.life.probe_step, why.text);
    return result >= 0;
}

static bool open_clients(struct probe *probe)
{
    begin_step("the opening of a consumer");
    if (probe->member.consumer == NULL &&
        !succeeds(probe, member_open(&probe->member, 1U << PROBE_TOPIC))) {
        return false;
    }
    begin_step("a poll");
    for (int count = 1; count > 0;) {
        count = member_poll(&probe->member, MOST_BATCH, 0);
        if (count < 0 || member_commit(&probe->member) < 0) {
            return false;
        }
    }
    begin_step("the opening of a producer");
    return probe->sender.producer != NULL ||
           succeeds(probe, sender_open(&probe->sender, PROBE_TOPIC));
}

static void pass_message(struct probe *probe)
{
    struct actor *actor = probe->sender.actor;
    begin_step("a publish");
    if (!sender_may_go_on() ||
        !succeeds(probe, sender_send(&probe->sender, 4 + dice_below(&actor->dice, 1000),
                                     PROBE_PATIENCE_NS))) {
        return;
    }
    begin_step("a durable flush");
    if (dice_one_in(&actor->dice, 2)) {
        sender_flush(&probe->sender, WEIR_LEVEL_DURABLE, PROBE_PATIENCE_NS);
    }
    begin_step("the delivery of a message");
    if (actor_goes_on(actor) && member_poll(&probe->member, MOST_BATCH, PROBE_PATIENCE_NS) > 0) {
        record_tally("messages through a reserve");
        member_commit(&probe->member);
    }
}

static void close_clients(struct probe *probe)
{
    begin_step("the closing of clients");
    sender_close(&probe->sender);
    member_close(&probe->member);
}

void act_probe(struct actor *actor)
{
    struct probe probe = {.sender = {.actor = actor, .ring_bytes = 4 * KIB},
                          .member = {.actor = actor, .group = GROUP_PROBE}};
    for (; actor_goes_on(actor); actor_rest(actor, 1)) {
        /* A lull is for timings, which a fault ends. */
        if (scheduler_now() < world.life.lull_until_ns && faults_count() == 0) {
            continue;
        }
        probe.was_over_budget = usage_is_excused() || world.may_be_overbooked;
        probe.budget_changes = world.life.budget_changes & ~1U;
        if (open_clients(&probe)) {
            pass_message(&probe);
        }
        if (dice_one_in(&actor->dice, 5)) {
            close_clients(&probe);
        }
        begin_step(NULL);
    }
    close_clients(&probe);
    begin_step(NULL);
}
