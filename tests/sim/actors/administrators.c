/* Actors that make, change and delete topics, reset and delete groups, and change the budget. */
#include <inttypes.h>
#include <string.h>

#include "actors.h"
#include "opening.h"

#define MAY_BE_REFUSED (MAY_NOT_FIT | MAY(WEIR_E_INVALID))

static void tally_change(const char *name, int result)
{
    trial_trace("the change gives %d", result);
    if (result == WEIR_E_IN_DOUBT) {
        record_tally("changes in doubt");
    } else {
        record_tally(result < 0 ? "changes refused" : name);
    }
}

static void set_topic(struct actor *actor, uint32_t index)
{
    const struct ledger_topic *topic = &world.ledger->topics[index];
    struct weir_topic_options options = plan_draw_topic(&world.plan, &actor->dice);
    options.partitions = topic->options.partitions;
    plan_trace_topic("set", topic->name, &options);
    world.life.moves_begun++;
    tally_change("topics changed",
                 CALL(MAY_BE_REFUSED, catalog_set, world.ledger, world.life.bus, index, &options));
    world.life.moves_ended++;
}

/* A topic that is in doubt is deleted, which settles the matter if it succeeds. */
static void change_topic(struct actor *actor, uint32_t index)
{
    /* Deletions are rare so that topics fill, but each kind of change must meet its faults. */
    const uint32_t deletion_odds = trouble_before_change(&actor->dice) ? 2 : 6;
    const struct ledger_topic *topic = &world.ledger->topics[index];
    if (topic->presence == ABSENT) {
        const struct weir_topic_options options = plan_draw_topic(&world.plan, &actor->dice);
        plan_trace_topic("create", topic->name, &options);
        tally_change("topics made again", CALL(MAY_BE_REFUSED, catalog_create, world.ledger,
                                               world.life.bus, index, &options));
    } else if (topic->presence == UNSURE || dice_one_in(&actor->dice, deletion_odds)) {
        trial_trace("delete %s", topic->name);
        tally_change("topics deleted", CALL(topic->presence == UNSURE ? MAY_BE_GONE : 0,
                                            catalog_delete, world.ledger, world.life.bus, index));
    } else {
        actor_await_trials(actor);
        set_topic(actor, index);
    }
}

void act_change_topics(struct actor *actor)
{
    for (actor_rest(actor, 6); actor_goes_on(actor); actor_rest(actor, 6)) {
        change_topic(actor, actor_draw_topic(actor));
        trouble_after_change(&actor->dice);
    }
}

static void force_reset(struct seat seat, uint64_t offset)
{
    struct group_state *state = &world.life.groups[seat.group];
    struct restart *restart = &state->restarts[seat.topic][seat.partition];
    *restart = (struct restart){true, world.ledger->topics[seat.topic].epoch, offset};
    state->forced_resets++;
    const int result = CALL(MAY_BE_REFUSED | MAY_BE_GONE, commits_force_reset, world.ledger,
                            world.life.bus, seat, offset);
    state->forced_resets++;
    restart->is_due = restart->is_due && result == WEIR_OK;
    tally_change("groups reset with their members", result);
}

static void reset_group(struct actor *actor, uint32_t group, bool is_forced)
{
    struct seat seat = {.group = group, .topic = actor_draw_topic(actor)};
    const struct ledger_topic *topic = &world.ledger->topics[seat.topic];
    if (topic->presence != PRESENT) {
        return;
    }
    seat.partition = dice_below(&actor->dice, topic->options.partitions);
    const uint64_t end = topic->partitions[seat.partition].stored_offset;
    const uint64_t offset = end - dice_below(&actor->dice, (uint32_t)end + 1) / 4;
    trial_trace("reset %s in %s/%u to %" PRIu64, world.ledger->group_names[group], topic->name,
                seat.partition, offset);
    if (is_forced) {
        force_reset(seat, offset);
        return;
    }
    tally_change("groups reset", CALL(MAY_BE_REFUSED | MAY_BE_GONE, commits_reset, world.ledger,
                                      world.life.bus, seat, offset));
}

static void change_group(struct actor *actor, uint32_t group, bool is_forced)
{
    memset(world.life.groups[group].restarts, 0, sizeof world.life.groups[group].restarts);
    world.group_resets[group]++;
    trouble_before_change(&actor->dice);
    if (!is_forced && dice_one_in(&actor->dice, 3)) {
        trial_trace("delete the group %s", world.ledger->group_names[group]);
        tally_change("groups deleted",
                     CALL(MAY_BE_GONE, commits_delete, world.ledger, world.life.bus, group));
    } else {
        reset_group(actor, group, is_forced);
    }
    world.group_resets[group]++;
    trouble_after_change(&actor->dice);
}

void act_change_groups(struct actor *actor)
{
    for (actor_rest(actor, 3); actor_goes_on(actor); actor_rest(actor, 3)) {
        const uint32_t group = GROUP_FIRST + dice_below(&actor->dice, LEDGER_GROUPS - GROUP_FIRST);
        struct group_state *state = &world.life.groups[group];
        if (group <= GROUP_SECOND && state->members > 0 && dice_one_in(&actor->dice, 2)) {
            change_group(actor, group, true);
            continue;
        }
        state->is_claimed = true;
        for (uint32_t i = 0; i < 4 && state->members > 0; i++) {
            actor_rest(actor, 1);
        }
        /* A group that nobody serves holds its topics back for good, so those are rare. */
        if (state->members == 0 && (state->is_served || dice_one_in(&actor->dice, 8))) {
            change_group(actor, group, false);
        }
        state->is_claimed = false;
    }
}

void act_change_budget(struct actor *actor)
{
    for (actor_rest(actor, 12); world.plan.changes_budget && actor_goes_on(actor);
         actor_rest(actor, 12)) {
        actor_await_trials(actor);
        trouble_before_change(&actor->dice);
        tally_change("budgets changed live", opening_set_budget(plan_draw_budget(&actor->dice)));
        trouble_after_change(&actor->dice);
    }
}
