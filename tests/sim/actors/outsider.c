/*
 * A reader with a read-only bus of its own. Files may change under it, so any call may fail and any
 * gap may come. What it does get must be whole, in order and not refused.
 */
#include <inttypes.h>

#include "actors.h"

#define BATCH 32
#define MAY_BE_OVERTAKEN (MAY_FAIL & ~MAY(WEIR_E_INVALID))

static void check_batch(const struct weir_message *batch, int count,
                        uint64_t next_offsets[LEDGER_PARTITIONS])
{
    for (const struct weir_message *message = batch; message < batch + count; message++) {
        uint64_t *next = &next_offsets[message->partition];
        PROMISE("order", message->first_offset == *next,
                "read from outside, %s/%u went silently from offset %" PRIu64 " to %" PRIu64,
                message->topic, message->partition, *next, message->first_offset);
        *next = message->next_offset;
        if (message->kind != WEIR_KIND_GAP) {
            record_tally("messages read from outside");
            ledger_identify(world.ledger, message);
        }
    }
}

static void read_topic(struct actor *actor, struct weir_bus *bus)
{
    const char *name = world.ledger->topics[actor_draw_topic(actor)].name;
    struct weir_consumer_options options = {.size = sizeof options};
    options.flags = dice_one_in(&actor->dice, 4) ? WEIR_CONSUMER_DURABLE : 0;
    struct weir_consumer *consumer = NULL;
    uint64_t next_offsets[LEDGER_PARTITIONS] = {0};
    int count = CALL(MAY_BE_OVERTAKEN, weir_consumer_open, bus, &name, 1, &options, &consumer);
    while (count >= 0 && actor_goes_on(actor) && !dice_one_in(&actor->dice, 12)) {
        struct weir_message batch[BATCH];
        count = CALL(MAY_BE_OVERTAKEN, weir_consumer_poll, consumer, batch, BATCH, sizeof *batch,
                     dice_one_in(&actor->dice, 2) ? 0 : world.life.pace_ns / 4);
        check_batch(batch, count, next_offsets);
        if (dice_one_in(&actor->dice, 8)) {
            keys_look_up(actor, bus, name, MAY_BE_OVERTAKEN);
        }
        if (count < BATCH) {
            actor_rest(actor, 1);
        }
    }
    CALL(0, weir_consumer_close, consumer);
}

void act_read_from_outside(struct actor *actor)
{
    const struct weir_bus_options options = {
        .size = sizeof options, .flags = WEIR_OPEN_READ_ONLY, .open_files = 16};
    for (actor_rest(actor, 4); actor_goes_on(actor); actor_rest(actor, 4)) {
        struct weir_bus *bus = NULL;
        char text[64];
        if (CALL(MAY_BE_OVERTAKEN, weir_bus_open, volume_path(STORE_VOLUME), &options, &bus) < 0) {
            continue;
        }
        read_topic(actor, bus);
        if (dice_one_in(&actor->dice, 4)) {
            CALL(MAY_BE_OVERTAKEN, weir_bus_metrics, bus, text, sizeof text);
        }
        CALL(0, weir_bus_close, bus);
    }
}
