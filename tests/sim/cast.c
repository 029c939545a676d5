#include "cast.h"

#include <string.h>

#include "actors.h"
#include "pipeline.h"

#define MOST_ACTORS 56
#define STOP_PATIENCE_NS (120 * WEIR_SECOND)

static const struct feature features[] = {
    {"producer", act_produce, ROLE_SOURCE, 8, 4},
    {"flusher", act_flush, ROLE_SOURCE, 3, 1},
    {"probe", act_probe, ROLE_SOURCE, 6, 1},
    {"member", act_consume, ROLE_SINK, 6, 4},
    {"folder", act_fold, ROLE_SINK, 2, 2},
    {"rejecter", act_reject, ROLE_SINK, 2, 2},
    {"relay", act_relay, ROLE_SINK, 2, 1},
    {"browser", act_browse, ROLE_SOURCE, 2, 1},
    {"outsider", act_read_from_outside, ROLE_SOURCE, 2, 1},
    {"looker", act_look_up_keys, ROLE_SOURCE, 3, 1},
    {"source", act_source, ROLE_SOURCE, 3, 1},
    {"topics", act_change_topics, ROLE_SOURCE, 3, 1},
    {"groups", act_change_groups, ROLE_SOURCE, 2, 1},
    {"budgets", act_change_budget, ROLE_SOURCE, 5, 1},
    {"operator", act_operate, ROLE_SOURCE, 2, MOST_OPERATORS},
    {"archivist", act_back_up, ROLE_SOURCE, 2, 1},
    {"brokers", act_change_brokers, ROLE_SOURCE, 3, 1},
    {"inspector", act_inspect, ROLE_SOURCE, 4, 1},
    {"timekeeper", act_keep_time, ROLE_SINK, 5, 1},
    {"ambusher", act_ambush, ROLE_SOURCE, 4, 1},
    {"failures", act_fail_disks, ROLE_SOURCE, 2, 1},
    {"fillings", act_fill_disks, ROLE_SOURCE, 1, 1},
    {"slowings", act_slow_disks, ROLE_SOURCE, 1, 1},
    {"freezes", act_freeze_disks, ROLE_SOURCE, 2, 1},
    {"glitches", act_fail_calls, ROLE_SOURCE, 2, 1},
    {"clock", act_step_clock, ROLE_SOURCE, 2, 1},
    /* These take part only where they are needed. */
    {"isolator", act_isolate, ROLE_SOURCE, 8, 1},
    {"stage", act_stage, ROLE_SINK, 8, MOST_STAGES},
    {"sink", act_sink, ROLE_SINK, 8, 1},
    {"undertaker", act_read_letters, ROLE_SINK, 8, 1},
    {"stepper", act_step_bus, ROLE_SERVICE, 8, 1},
};

#define FEATURES (sizeof features / sizeof features[0])

static uint32_t actor_counts[FEATURES];
static struct actor actors[MOST_ACTORS];
static uint32_t actor_count;

void cast_draw(struct dice *dice)
{
    char names[400] = "";
    for (size_t i = 0; i < FEATURES; i++) {
        if (dice_below(dice, 8) < features[i].eighths) {
            actor_counts[i] = 1 + dice_below(dice, features[i].most_actors);
            const size_t length = strlen(names);
            snprintf(names + length, sizeof names - length, " %s*%u", features[i].name,
                     actor_counts[i]);
        }
    }
    record_describe("actors:%s", names);
}

bool cast_has(void (*act)(struct actor *actor))
{
    for (size_t i = 0; i < FEATURES; i++) {
        if (features[i].act == act) {
            return actor_counts[i] > 0;
        }
    }
    return false;
}

static void *run_actor(void *argument)
{
    struct actor *actor = argument;
    actor->feature->act(actor);
    return NULL;
}

void cast_start(struct dice *dice)
{
    actor_count = 0;
    for (size_t i = 0; i < FEATURES; i++) {
        for (uint32_t number = 0; number < actor_counts[i]; number++) {
            REQUIRE(actor_count < MOST_ACTORS, "there are too many actors");
            struct actor *actor = &actors[actor_count++];
            *actor = (struct actor){
                .feature = &features[i], .number = number, .dice = {dice_roll(dice)}};
            actor->thread = scheduler_start(features[i].name, run_actor, actor);
        }
    }
}

static void wake_actor(struct actor *actor)
{
    actor->is_being_woken = true;
    if (actor->waiting_producer != NULL) {
        weir_producer_wake(actor->waiting_producer);
    } else if (actor->waiting_consumer != NULL) {
        weir_consumer_wake(actor->waiting_consumer);
    }
    actor->is_being_woken = false;
}

static void await_actor(struct actor *actor, int64_t deadline_ns)
{
    for (wake_actor(actor); actor->thread->wait != WAIT_ENDED; wake_actor(actor)) {
        if (scheduler_fair_now() > deadline_ns) {
            trial_break("progress", "%s does not return from %s", actor->thread->name,
                        actor->thread->call != NULL ? actor->thread->call : "its work");
            scheduler_stop();
        }
        scheduler_wait(WAIT_JOIN, actor->thread, scheduler_now() + WEIR_SECOND);
        /* It may have been about to rest when all were roused. */
        if (actor->thread->wait == WAIT_REST) {
            scheduler_rouse();
        }
    }
    scheduler_join(actor->thread);
    actor->thread = NULL;
}

void cast_stop(enum role role)
{
    const int64_t deadline_ns = scheduler_fair_now() + STOP_PATIENCE_NS;
    while (world.life.running_from <= role) {
        const enum role stopping = world.life.running_from++;
        trial_trace("the actors of role %d stop", (int)stopping);
        scheduler_rouse();
        for (struct actor *actor = actors; actor < actors + actor_count; actor++) {
            wake_actor(actor);
        }
        for (struct actor *actor = actors; actor < actors + actor_count; actor++) {
            if (actor->feature->role == stopping) {
                await_actor(actor, deadline_ns);
            }
        }
    }
}

bool actor_goes_on(const struct actor *actor)
{
    return actor->feature->role >= world.life.running_from;
}

bool actor_must_drain(void)
{
    return world.life.running_from > ROLE_SOURCE;
}

void actor_rest_until(int64_t deadline_ns)
{
    scheduler_wait(WAIT_REST, NULL, deadline_ns);
}

void actor_rest(struct actor *actor, uint32_t paces)
{
    const uint64_t most_ns = 2 * (uint64_t)world.life.pace_ns * paces;
    if (actor_goes_on(actor)) {
        actor_rest_until(scheduler_now() + 1 + (int64_t)(dice_roll(&actor->dice) % most_ns));
    }
}

void actor_await_trials(struct actor *actor)
{
    while (world.life.trials > 0 && actor_goes_on(actor)) {
        actor_rest(actor, 1);
    }
}

int64_t actor_draw_timeout(struct actor *actor)
{
    const uint32_t choice = dice_below(&actor->dice, 8);
    if (choice < 3) {
        return 0;
    }
    return choice == 3 ? WEIR_FOREVER : draw_scale(&actor->dice, 4 * world.life.pace_ns);
}

uint32_t actor_draw_topic(struct actor *actor)
{
    return FIRST_SHARED_TOPIC +
           dice_below(&actor->dice, world.plan.topic_count - FIRST_SHARED_TOPIC);
}

/* A handle must not be closed while it is being woken. */
void actor_end_wait(struct actor *actor)
{
    actor->waiting_producer = NULL;
    actor->waiting_consumer = NULL;
    while (actor->is_being_woken) {
        scheduler_yield();
    }
}
