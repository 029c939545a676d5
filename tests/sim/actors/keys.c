/* An actor that looks keys up and lists them. */
#include <inttypes.h>

#include "actors.h"

#define MOST_FOUND 4

struct found {
    uint32_t serials[MOST_FOUND];
    uint64_t offsets[MOST_FOUND];
    uint32_t count;
    uint8_t key;
};

static void take_found(void *context, const struct weir_message *message)
{
    struct found *found = context;
    const uint32_t serial = ledger_identify(world.ledger, message);
    const struct note *note = &world.ledger->notes[serial];
    REQUIRE(found->count < MOST_FOUND, "a lookup gives too many messages");
    PROMISE("lookups",
            note->key == found->key && note->value_size > 0 &&
                (found->count == 0 || found->offsets[found->count - 1] < message->offset),
            "a lookup of the key %u gives message %u out of place", found->key, serial);
    found->serials[found->count] = serial;
    found->offsets[found->count++] = message->offset;
}

int keys_look_up(struct actor *actor, struct weir_bus *bus, const char *topic, uint32_t allowed)
{
    struct found found = {.key = (uint8_t)(1 + dice_below(&actor->dice, KEYS))};
    return CALL(allowed, weir_key_lookup, weir_bus_balancer(bus), topic, &found.key, 1, MOST_FOUND,
                take_found, &found);
}

/* The newest of a key that anyone has seen, or the newest tombstone. */
static const struct note *find_newest(uint32_t index, uint32_t partition, uint8_t key,
                                      bool is_tombstone)
{
    for (uint64_t offset = world.ledger->offset_count; offset-- > 0;) {
        const uint32_t serial = ledger_serial_at(world.ledger, index, partition, offset);
        const struct note *note = serial == NO_SERIAL ? NULL : &world.ledger->notes[serial];
        if (note != NULL && note->key == key && (!is_tombstone || note->value_size == 0)) {
            return note;
        }
    }
    return NULL;
}

static void look_up(struct actor *actor, uint32_t index)
{
    const struct ledger_topic *topic = &world.ledger->topics[index];
    const uint32_t epoch = topic->epoch;
    struct found found = {.key = (uint8_t)(1 + dice_below(&actor->dice, KEYS))};
    const uint32_t partition = weir_partition_of_key(&found.key, 1, topic->options.partitions);
    const struct note *newest = find_newest(index, partition, found.key, false);
    const struct note *tombstone = find_newest(index, partition, found.key, true);
    const int count = CALL(MAY_BE_GONE, weir_key_lookup, world_balancer(), topic->name, &found.key,
                           1, 1 + dice_below(&actor->dice, MOST_FOUND), take_found, &found);
    if (count < 0 || !catalog_is_steady(topic, epoch) || topic->is_forfeit ||
        world.ledger->hides_power_cut) {
        return;
    }
    record_tally(count > 0 ? "lookups that found" : "lookups that found nothing");
    PROMISE("lookups",
            count == 0 || tombstone == NULL || found.offsets[0] >= tombstone->next_offset,
            "a lookup in %s gives message %u, which was deleted", topic->name, found.serials[0]);
    if (newest != NULL && !newest->is_shed && topic->least_keep > 0 && topic->least_age_ns == 0 &&
        !ledger_may_be_deleted(world.ledger, index, partition, found.key,
                               newest->next_offset - 1)) {
        PROMISE("lookups", count > 0 && found.offsets[count - 1] + 1 >= newest->next_offset,
                "a lookup misses the key %u at %s/%u offset %u", found.key, topic->name, partition,
                newest->next_offset - 1);
    }
}

static void list_keys(uint32_t index)
{
    struct weir_key_info keys[MOST_FOUND];
    const int count = CALL(MAY_BE_GONE, weir_key_list, world_balancer(),
                           world.ledger->topics[index].name, keys, MOST_FOUND, sizeof *keys);
    PROMISE("lookups", count <= KEYS * LEDGER_PARTITIONS, "%d keys are listed", count);
    for (int i = 1; i < count && i < MOST_FOUND; i++) {
        PROMISE("lookups", keys[i - 1].messages >= keys[i].messages,
                "keys are listed out of order");
    }
}

void act_look_up_keys(struct actor *actor)
{
    for (actor_rest(actor, 2); actor_goes_on(actor); actor_rest(actor, 2)) {
        const uint32_t index = actor_draw_topic(actor);
        if (world.ledger->topics[index].presence != PRESENT) {
            continue;
        }
        if (dice_one_in(&actor->dice, 12)) {
            list_keys(index);
        } else {
            look_up(actor, index);
        }
    }
}
