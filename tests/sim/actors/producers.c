/* Producers that publish in bursts, and an actor that flushes the whole bus. */
#include "actors.h"
#include "sender.h"
#include "system.h"

#define ENVELOPE_BYTES 16 /* the most that a key and headers take */

static void open_somewhere(struct sender *sender)
{
    struct dice *dice = &sender->actor->dice;
    sender->ring_bytes = (uint32_t)(4 * KIB) << (2 * dice_below(dice, 3));
    sender->is_durable = dice_one_in(dice, 6);
    sender_open(sender, actor_draw_topic(sender->actor));
}

static uint32_t draw_size(const struct sender *sender)
{
    struct dice *dice = &sender->actor->dice;
    const uint32_t fitting = sender->ring_bytes / 2 - ENVELOPE_BYTES;
    const uint32_t most =
        world.plan.most_value_bytes < fitting ? world.plan.most_value_bytes : fitting;
    if (dice_one_in(dice, 30)) {
        return most;
    }
    return (uint32_t)sizeof(uint32_t) + dice_below(dice, (most >> dice_below(dice, 4)) - 4);
}

static void await_room(const struct sender *sender)
{
    const int fd = CALL(0, weir_producer_fd, sender->producer);
    if (fd >= 0) {
        record_tally("waits on a producer's descriptor");
        system_await_descriptor(fd, scheduler_now() + 4 * world.life.pace_ns);
    }
}

static void send_burst(struct sender *sender)
{
    struct actor *actor = sender->actor;
    const int64_t timeout_ns = actor_draw_timeout(actor);
    const uint32_t most = sender->is_durable || dice_one_in(&actor->dice, 2) ? 4 : 40;
    int result = WEIR_OK;
    for (uint32_t left = 1 + dice_below(&actor->dice, most);
         left > 0 && result == WEIR_OK && actor_goes_on(actor) && sender_may_go_on(); left--) {
        result = sender_send(sender, draw_size(sender), timeout_ns);
    }
    if (result == WEIR_E_NOT_FOUND) {
        sender_close(sender);
    } else if (result < 0 && timeout_ns == 0 && dice_one_in(&actor->dice, 4)) {
        await_room(sender);
    }
}

/* A flush cannot be woken, and may rightly wait for a group that never commits. */
static int64_t draw_flush_timeout(struct actor *actor)
{
    const int64_t timeout_ns = actor_draw_timeout(actor);
    return timeout_ns < 0 ? WEIR_SECOND : timeout_ns;
}

static uint32_t draw_level(struct actor *actor)
{
    return dice_one_in(&actor->dice, 2) ? WEIR_LEVEL_STORED : WEIR_LEVEL_DURABLE;
}

static void take_turn(struct sender *sender)
{
    struct actor *actor = sender->actor;
    const uint32_t choice = dice_below(&actor->dice, 16);
    if (choice == 0) {
        sender_close(sender);
    } else if (choice == 1) {
        const uint32_t level = draw_level(actor);
        sender_flush(sender, level, draw_flush_timeout(actor));
    } else {
        send_burst(sender);
    }
}

void act_produce(struct actor *actor)
{
    struct sender sender = {.actor = actor};
    while (actor_goes_on(actor)) {
        if (sender.producer == NULL) {
            open_somewhere(&sender);
        }
        if (sender.producer != NULL && scheduler_now() >= world.life.lull_until_ns) {
            take_turn(&sender);
        }
        actor_rest(actor, 1);
    }
    /* Otherwise the bus closes it. */
    if (dice_one_in(&actor->dice, 2)) {
        sender_close(&sender);
    }
}

void act_flush(struct actor *actor)
{
    for (actor_rest(actor, 4); actor_goes_on(actor); actor_rest(actor, 4)) {
        const uint32_t level = draw_level(actor);
        if (scheduler_now() >= world.life.lull_until_ns &&
            world_flush(level, draw_flush_timeout(actor)) == WEIR_OK) {
            record_tally("flushes of the bus");
        }
    }
}
