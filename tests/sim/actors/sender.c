#include "sender.h"
#include "release.h"

/* A durable message is in doubt if its topic is deleted before its sync. */
#define MAY_BE_REFUSED (MAY_WAIT | MAY(WEIR_E_LIMIT) | MAY_BE_GONE | MAY(WEIR_E_IN_DOUBT))

bool sender_may_go_on(void)
{
    return world.ledger->count + MOST_THREADS < LEDGER_NOTES &&
           world.ledger->stream_count + MOST_THREADS < LEDGER_STREAMS;
}

int sender_open(struct sender *sender, uint32_t topic)
{
    const struct ledger_topic *noted = &world.ledger->topics[topic];
    const uint32_t epoch = noted->epoch;
    const struct weir_producer_options options = {
        .size = sizeof options,
        .flags = sender->is_durable ? WEIR_PRODUCER_DURABLE : 0,
        .ring_bytes = sender->ring_bytes,
    };
    if (noted->presence != PRESENT || !sender_may_go_on()) {
        return WEIR_E_NOT_FOUND;
    }
    const int result = CALL(MAY_NOT_FIT | MAY_BE_GONE, weir_producer_open, world.life.bus,
                            noted->name, &options, &sender->producer);
    if (result == WEIR_OK && !catalog_is_steady(noted, epoch)) {
        sender_close(sender);
        return WEIR_E_NOT_FOUND;
    }
    if (result == WEIR_OK) {
        record_tally("producers opened");
        sender->stream = ledger_open_stream(world.ledger, topic);
        sender->partitions = noted->options.partitions;
        trial_trace("opened a%s producer of %s with a ring of %u",
                    sender->is_durable ? " durable" : "", noted->name, sender->ring_bytes);
    }
    return result;
}

void sender_close(struct sender *sender)
{
    if (sender->producer != NULL) {
        trial_trace("close the producer");
        world_judge_flush(CALL(MAY_WAIT | MAY_BE_GONE, weir_producer_close, sender->producer));
        sender->producer = NULL;
    }
}

static int64_t serialize(void *context, void *value, size_t capacity)
{
    const uint32_t serial = ((const struct draft *)context)->serial;
    const uint32_t size = world.ledger->notes[serial].value_size;
    if (size <= capacity) {
        ledger_write_value(world.ledger, serial, value);
    }
    return size;
}

/* An abort counts as WEIR_E_CALLBACK, which it would be from a serializer. */
static int reserve_and_commit(struct sender *sender, const struct draft *draft, int64_t timeout_ns)
{
    struct dice *dice = &sender->actor->dice;
    const uint32_t size = world.ledger->notes[draft->serial].value_size;
    void *value = NULL;
    const int result =
        CALL(MAY_BE_REFUSED, weir_producer_reserve, sender->producer, &draft->envelope,
             size + (size > 0 ? dice_below(dice, 2) * 40 : 0), &value, timeout_ns);
    if (result < 0) {
        return result;
    }
    ledger_write_value(world.ledger, draft->serial, value);
    if (dice_one_in(dice, 40)) {
        actor_rest(sender->actor, 1);
    }
    if (dice_one_in(dice, 10)) {
        record_tally("messages aborted");
        weir_producer_abort(sender->producer);
        return WEIR_E_CALLBACK;
    }
    return CALL(MAY(WEIR_E_IN_DOUBT), weir_producer_commit, sender->producer, size);
}

static int publish(struct sender *sender, struct draft *draft, int64_t timeout_ns)
{
    uint8_t value[MOST_RING_BYTES];
    switch (dice_below(&sender->actor->dice, 4)) {
    case 0:
        return reserve_and_commit(sender, draft, timeout_ns);
    case 1:
        return CALL(MAY_BE_REFUSED, weir_producer_serialize, sender->producer, &draft->envelope,
                    serialize, draft, timeout_ns);
    default:
        ledger_write_value(world.ledger, draft->serial, value);
        return CALL(MAY_BE_REFUSED, weir_producer_send, sender->producer, &draft->envelope, value,
                    world.ledger->notes[draft->serial].value_size, timeout_ns);
    }
}

static enum fate fate_of(const struct sender *sender, int result)
{
    if (result == WEIR_OK) {
        return sender->is_durable ? FATE_DURABLE : FATE_ACCEPTED;
    }

    const bool is_unsure = result == WEIR_E_IO || result == WEIR_E_IN_DOUBT;
    return sender->is_durable && is_unsure ? FATE_UNSURE : FATE_REFUSED;
}

void sender_draft(const struct sender *sender, uint32_t value_size, struct draft *draft)
{
    struct dice *dice = &sender->actor->dice;
    struct note note = {
        .sent_ns = scheduler_now(), .value_size = value_size, .stream = sender->stream};
    note.key = dice_one_in(dice, 4) ? 0 : (uint8_t)(1 + dice_below(dice, KEYS));
    note.partition =
        dice_one_in(dice, 2) ? ANY_PARTITION : (uint8_t)dice_below(dice, sender->partitions);
    if (note.key != 0 && world.plan.rewriting_eighths > 0 && !release_is_first() &&
        dice_one_in(dice, 40)) {
        record_tally("tombstones");
        note.value_size = 0;
    }
    ledger_draft(world.ledger, note, draft);
    if (world.plan.has_ids && !release_is_first() && draft->serial % 4 != 0) {
        draft->envelope.dedup_id = &draft->serial;
        draft->envelope.dedup_id_size = sizeof draft->serial;
    }
}

int sender_send(struct sender *sender, uint32_t value_size, int64_t timeout_ns)
{
    struct draft draft;
    sender_draft(sender, value_size, &draft);
    sender->actor->waiting_producer = sender->producer;
    const int result = publish(sender, &draft, timeout_ns);
    ledger_settle(world.ledger, draft.serial, fate_of(sender, result));
    trial_trace("message %u of %u bytes: %d", draft.serial,
                world.ledger->notes[draft.serial].value_size, result);
    record_tally(result == WEIR_OK ? "messages accepted" : "messages refused");
    if (result == WEIR_E_FULL) {
        record_tally("messages refused as full");
    }
    actor_end_wait(sender->actor);
    return result;
}

int sender_flush(struct sender *sender, uint32_t level, int64_t timeout_ns)
{
    const struct flush flush = {.tick = ledger_now(world.ledger),
                                .first_serial = world.life.first_serial,
                                .is_of_stream = true,
                                .stream = sender->stream};
    const int result =
        CALL(MAY_WAIT | MAY_BE_GONE, weir_producer_flush, sender->producer, level, timeout_ns);
    world_judge_flush(result);
    if (result == WEIR_OK && level == WEIR_LEVEL_DURABLE) {
        trial_trace("the producer's messages are durable");
        ledger_flushed(world.ledger, flush);
    }
    return result;
}
