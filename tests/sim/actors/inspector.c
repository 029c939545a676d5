/* An actor that makes every call that only looks, and the one that steps a threadless bus. */
#include <inttypes.h>

#include "actors.h"
#include "opening.h"
#include "sockets.h"

#define MOST_ROWS 64

static void ask_promptly(const char *topic)
{
    struct weir_bus_stats stats = {.size = sizeof stats};
    struct weir_topic_options options = {.size = sizeof options};
    struct weir_broker_info brokers[2];
    struct weir_client_info clients[4];
    record_tally("rounds of calls that do not block");
    const int status = PROMPT_CALL(MAY_FAIL, weir_bus_status, world.life.bus);
    PROMISE("status", status == WEIR_OK || status == WEIR_E_FULL || faults_have_failed_a_call(),
            "nothing has failed, but the status is: %s", why.text);
    PROMPT_CALL(0, weir_bus_get_stats, world.life.bus, &stats);
    PROMPT_CALL(MAY_BE_GONE, weir_topic_get, world_balancer(), topic, &options);
    PROMPT_CALL(0, weir_broker_list, world_balancer(), brokers, 2, sizeof *brokers);
    PROMPT_CALL(0, weir_client_list, world_balancer(), clients, 4, sizeof *clients);
}

static void on_cross(void *context, const char *topic, uint64_t backlog, int is_high)
{
    (void)context;
    record_tally("marks crossed");
    trial_trace("the backlog of %s is %" PRIu64 ", which is %s", topic, backlog,
                is_high ? "high" : "low");
}

static void locate(struct actor *actor, uint32_t index)
{
    struct weir_partition_info partitions[LEDGER_PARTITIONS];
    struct weir_place place = {.size = sizeof place};
    if (PROMPT_CALL(MAY_BE_GONE, catalog_list, world.ledger, world.life.bus, index, partitions) >
        0) {
        const uint64_t offset = dice_below(&actor->dice, (uint32_t)partitions[0].end_offset + 1);
        CALL(MAY_BE_GONE, weir_partition_locate, world_balancer(), world.ledger->topics[index].name,
             0, offset, &place);
    }
}

static void list_all(void)
{
    struct weir_topic_info topics[LEDGER_TOPICS + 3];
    struct weir_group_info cursors[MOST_ROWS];
    CALL(0, weir_topic_list, world_balancer(), topics, LEDGER_TOPICS + 3, sizeof *topics);
    CALL(0, weir_group_list, world_balancer(), cursors, MOST_ROWS, sizeof *cursors);
}

static void take_turn(struct actor *actor)
{
    const uint32_t index = actor_draw_topic(actor);
    const char *topic = world.ledger->topics[index].name;
    const uint32_t choice = dice_below(&actor->dice, 32);
    char text[256];
    if (choice == 0) {
        record_tally("verifications");
        CALL(MAY(WEIR_E_DAMAGED), weir_bus_verify, world.life.bus, opening_judge_finding, NULL);
    } else if (choice == 1) {
        CALL(0, weir_bus_metrics, world.life.bus, text, sizeof text);
    } else if (choice < 5) {
        list_all();
    } else if (choice < 9) {
        PROMPT_CALL(MAY_BE_GONE, weir_topic_watch, world_balancer(), topic, 30, 5,
                    choice == 5 ? NULL : on_cross, NULL);
    } else if (choice < 14) {
        locate(actor, index);
    } else {
        ask_promptly(topic);
    }
}

/* It rests briefly at times, so as to come while others are at the disk. */
void act_inspect(struct actor *actor)
{
    while (actor_goes_on(actor)) {
        take_turn(actor);
        if (dice_one_in(&actor->dice, 2)) {
            actor_rest(actor, 1);
        } else {
            scheduler_yield();
        }
    }
}

void act_step_bus(struct actor *actor)
{
    while (world.plan.is_threadless && actor_goes_on(actor)) {
        int64_t wait_ns = -1;
        const int result = CALL(0, weir_bus_step, world.life.bus, &wait_ns);
        const int fd = CALL(0, weir_bus_fd, world.life.bus);
        record_tally("steps of a threadless bus");
        if (result < 0 || fd < 0) {
            actor_rest(actor, 1);
        } else if (wait_ns == 0) {
            scheduler_yield();
        } else if (actor_goes_on(actor)) {
            sockets_await_descriptor(fd, wait_ns < 0 ? NEVER : scheduler_now() + wait_ns);
        }
    }
}
