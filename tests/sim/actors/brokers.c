/* An actor that adds, removes and promotes brokers, and rebalances them. */
#include "actors.h"
#include "usage.h"

#define MOST_BROKERS 4
#define MAY_BE_REFUSED (MAY_WAIT | MAY(WEIR_E_LIMIT) | MAY(WEIR_E_INVALID) | MAY(WEIR_E_BUSY))

struct listing {
    struct weir_broker_info brokers[WEIR_MAX_BROKERS];
    uint32_t count;
};

static void list_brokers(struct listing *listing)
{
    const int count = PROMPT_CALL(0, weir_broker_list, world_balancer(), listing->brokers,
                                  WEIR_MAX_BROKERS, sizeof *listing->brokers);
    REQUIRE(count > 0, "the brokers cannot be listed");
    listing->count = (uint32_t)count;
}

static void count_volumes(bool are_all_managed)
{
    for (uint32_t volume = 0; volume < VOLUMES; volume++) {
        const bool is_part = volume >= STORE_VOLUME || world.brokers[volume] == PRESENT;
        if (are_all_managed || !is_part) {
            usage_count_volume(volume, is_part);
        }
    }
}

void brokers_audit(void)
{
    struct listing listing;
    bool is_listed[VOLUMES + 1] = {false};
    list_brokers(&listing);
    for (const struct weir_broker_info *broker = listing.brokers;
         broker < listing.brokers + listing.count; broker++) {
        is_listed[volume_of(broker->path)] = true;
        PROMISE("online", broker->state != WEIR_BROKER_STATE_OFFLINE || faults_have_failed_a_call(),
                "a healthy broker is offline: %s", broker->problem);
    }
    for (uint32_t volume = 0; volume < VOLUMES; volume++) {
        PROMISE("changes", world.brokers[volume] != (is_listed[volume] ? ABSENT : PRESENT),
                "the broker %s %s", volume_path(volume),
                is_listed[volume] ? "exists, and should not" : "has gone");
        world.brokers[volume] = is_listed[volume] ? PRESENT : ABSENT;
    }
    count_volumes(!is_any_copy_behind() && faults_count() == 0);
}

static void add_broker(struct actor *actor)
{
    const uint32_t volume = world.volumes_used++;
    const uint32_t flags = dice_one_in(&actor->dice, 4) ? WEIR_BROKER_REMOVABLE : 0;
    trial_trace("add the broker %s", volume_path(volume));
    world.brokers[volume] = UNSURE;
    const int result =
        CALL(MAY_NOT_FIT, weir_broker_add, world_balancer(), volume_path(volume), flags);
    if (result >= 0) {
        record_tally("brokers added");
        world.brokers[volume] = PRESENT;
        usage_count_volume(volume, !faults_have_failed_a_call());
    } else if (result != WEIR_E_IN_DOUBT) {
        world.brokers[volume] = ABSENT;
    }
}

static int64_t draw_timeout(struct actor *actor)
{
    return dice_one_in(&actor->dice, 3) ? 0 : draw_scale(&actor->dice, 2 * WEIR_SECOND);
}

static void remove_broker(struct actor *actor, const struct weir_broker_info *broker)
{
    const uint32_t volume = volume_of(broker->path);
    const enum presence before = world.brokers[volume];
    trial_trace("remove the broker %s", broker->path);
    world.brokers[volume] = UNSURE;
    const int result = CALL(MAY_BE_REFUSED | MAY(WEIR_E_OFFLINE), weir_broker_remove,
                            world_balancer(), broker->id, draw_timeout(actor));
    if (result == WEIR_OK) {
        record_tally("brokers removed");
        world.brokers[volume] = ABSENT;
        count_volumes(false);
    } else if (result != WEIR_E_IN_DOUBT) {
        world.brokers[volume] = before;
    }
}

static bool could_promote(uint32_t broker)
{
    bool could = false;
    for (uint32_t index = 0; index < LEDGER_TOPICS; index++) {
        struct weir_partition_info partitions[LEDGER_PARTITIONS];
        const int count = catalog_list(world.ledger, world.life.bus, index, partitions, NULL);
        for (int i = 0; i < count; i++) {
            could = could || (partitions[i].current_mask == 0 &&
                              (partitions[i].behind_mask & 1U << broker) != 0);
        }
    }
    return could;
}

/* Any partition may go offline before the call looks, so no topic is sure of anything after it. */
static void promote_broker(const struct weir_broker_info *broker)
{
    trial_trace("promote the broker %s", broker->path);
    world.has_promoted = true;
    world.ledger->is_promoting = true;
    for (uint32_t index = 0; index < LEDGER_TOPICS; index++) {
        world.ledger->topics[index].is_forfeit = true;
    }
    if (CALL(MAY_BE_REFUSED, weir_broker_promote, world_balancer(), broker->id) > 0) {
        record_tally("brokers promoted");
    }
    world.ledger->is_promoting = false;
}

static void take_turn(struct actor *actor)
{
    struct listing listing;
    list_brokers(&listing);
    const struct weir_broker_info *broker =
        &listing.brokers[dice_below(&actor->dice, listing.count)];
    const uint32_t choice = dice_below(&actor->dice, 8);
    trouble_before_change(&actor->dice);
    if (broker->state == WEIR_BROKER_STATE_ONLINE && could_promote(broker->id)) {
        promote_broker(broker);
    } else if (choice < 2 && listing.count < MOST_BROKERS && world.volumes_used < BROKER_VOLUMES) {
        add_broker(actor);
    } else if (choice == 2 || choice == 3) {
        remove_broker(actor, broker);

    } else {
        trial_trace("rebalance");
        if (CALL(MAY_WAIT, weir_broker_rebalance, world_balancer(), draw_timeout(actor)) == 0) {
            record_tally("rebalances");
        }
    }
}

void act_change_brokers(struct actor *actor)
{
    for (actor_rest(actor, 6); actor_goes_on(actor); actor_rest(actor, 6)) {
        actor_await_trials(actor);
        world.life.moves_begun++;
        take_turn(actor);
        world.life.moves_ended++;
        trouble_after_change(&actor->dice);
    }
}
