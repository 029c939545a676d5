/*
 * Requires that, while there is no fault, messages are stored within the linger and are durable
 * within the sync interval. It goes by the fair clock, so only the library's own waiting counts.
 */
#include <inttypes.h>

#include "actors.h"
#include "sender.h"

#define SLACK_NS (50 * WEIR_MILLISECOND)
#define MOST_AMBUSHES 16 /* of one life */

struct sample {
    bool is_valid;
    uint32_t epoch;
    uint32_t next_serial; /* no message from here on was sent before the listing ended */
    uint64_t stored;      /* in all partitions */
    struct weir_partition_info partitions[LEDGER_PARTITIONS];
};

static struct sample take_sample(uint32_t index)
{
    const struct ledger_topic *topic = &world.ledger->topics[index];
    struct sample sample = {.epoch = topic->epoch};
    if (topic->presence != PRESENT) {
        return sample;
    }
    const int count = PROMPT_CALL(MAY_BE_GONE, catalog_list, world.ledger, world.life.bus, index,
                                  sample.partitions);
    sample.is_valid = count > 0 && catalog_is_steady(topic, sample.epoch);
    sample.next_serial = world.ledger->count;
    for (int i = 0; i < count; i++) {
        sample.stored += sample.partitions[i].end_offset;
    }
    return sample;
}

static bool can_compare(const struct sample *before, const struct sample *after)
{
    return before->is_valid && after->is_valid && before->epoch == after->epoch &&
           faults_count() == 0;
}

static uint64_t count_accepted(uint32_t index, uint32_t first_serial)
{
    const struct ledger *ledger = world.ledger;
    uint64_t count = 0;
    for (uint32_t serial = first_serial; serial < ledger->count; serial++) {
        const struct note *note = &ledger->notes[serial];
        count += ledger->streams[note->stream].topic == index &&
                 ledger_is_current(ledger, serial) &&
                 (note->fate == FATE_ACCEPTED || note->fate == FATE_DURABLE);
    }
    return count;
}

/* Returns false if the actor is stopped first. */
static bool let_pass(struct actor *actor, int64_t span_ns)
{
    const int64_t deadline_ns = scheduler_fair_now() + span_ns;
    while (actor_goes_on(actor) && scheduler_fair_now() < deadline_ns) {
        actor_rest_until(scheduler_now() + deadline_ns - scheduler_fair_now() + WEIR_MILLISECOND);
    }
    return actor_goes_on(actor);
}

static void time_storing(struct actor *actor, const struct sample first[LEDGER_TOPICS])
{
    uint64_t accepted[LEDGER_TOPICS];
    for (uint32_t index = 0; index < LEDGER_TOPICS; index++) {
        accepted[index] = count_accepted(index, first[index].next_serial);
    }
    if (!let_pass(actor, world.life.options.linger_ns + SLACK_NS)) {
        return;
    }
    for (uint32_t index = 0; index < LEDGER_TOPICS; index++) {
        const struct sample now = take_sample(index);
        if (can_compare(&first[index], &now) && !world.may_lack_room) {
            record_tally("timings of the linger");
            PROMISE("linger", now.stored - first[index].stored >= accepted[index],
                    "%s has stored %" PRIu64 " messages, and had accepted %" PRIu64 " a linger ago",
                    world.ledger->topics[index].name, now.stored - first[index].stored,
                    accepted[index]);
        }
    }
}

static void check_synced(uint32_t index, const struct sample *before)
{
    const struct sample now = take_sample(index);
    for (uint32_t i = 0; i < LEDGER_PARTITIONS && can_compare(before, &now); i++) {
        PROMISE("interval", now.partitions[i].durable_offset >= before->partitions[i].end_offset,
                "%s/%u is durable to %" PRIu64 ", and ended at %" PRIu64 " a sync interval ago",
                world.ledger->topics[index].name, i, now.partitions[i].durable_offset,
                before->partitions[i].end_offset);
    }
}

static void time_syncing(struct actor *actor)
{
    struct sample before[LEDGER_TOPICS];
    for (uint32_t index = 0; index < LEDGER_TOPICS; index++) {
        before[index] = take_sample(index);
    }
    if (world.life.options.sync_interval_ns < 0 ||
        !let_pass(actor, world.life.options.sync_interval_ns + SLACK_NS)) {
        return;
    }
    record_tally("timings of the sync interval");
    for (uint32_t index = 0; index < LEDGER_TOPICS; index++) {
        check_synced(index, &before[index]);
    }
}

/* The next message would make up for a request that was lost, so at times none comes. */
static void begin_lull(uint32_t timings)
{
    const struct weir_bus_options *options = &world.life.options;
    const int64_t span_ns =
        timings * (options->linger_ns + options->sync_interval_ns + 4 * SLACK_NS);
    trial_trace("a lull begins");
    record_tally("lulls");
    if (world.life.lull_until_ns < scheduler_now() + span_ns) {
        world.life.lull_until_ns = scheduler_now() + span_ns;
    }
    world_slow_down(span_ns);
}

void act_keep_time(struct actor *actor)
{
    struct sample first[LEDGER_TOPICS] = {{0}};
    while (actor_goes_on(actor) && faults_count() == 0) {
        for (uint32_t index = 0; index < LEDGER_TOPICS; index++) {
            if (!first[index].is_valid || first[index].epoch != world.ledger->topics[index].epoch) {
                first[index] = take_sample(index);
            }
        }
        actor_rest(actor, 6);
        if (dice_one_in(&actor->dice, 2) && !actor_must_drain()) {
            begin_lull(1);
        }
        time_storing(actor, first);
        time_syncing(actor);
    }
}

static bool send_alone(struct sender *sender)
{
    struct dice *dice = &sender->actor->dice;
    if (!sender_may_go_on() || sender_send(sender, 4 + dice_below(dice, 100), 0) < 0) {
        return false;
    }
    if (dice_one_in(dice, 2)) {
        sender_flush(sender, WEIR_LEVEL_STORED, 0);
    }
    return true;
}

/* One message sets the workers going. The last comes while one of them is held in mid-step. */
static void time_ambush(struct sender *sender)
{
    struct actor *actor = sender->actor;
    const struct weir_bus_options *options = &world.life.options;
    struct sample first[LEDGER_TOPICS];
    struct ambush ambush = {.counts_only_stores = !dice_one_in(&actor->dice, 4),
                            .hold_ns = options->linger_ns + WEIR_MILLISECOND};
    ambush.countdown = 1 + dice_below(&actor->dice, ambush.counts_only_stores ? 8 : 100);
    begin_lull(2);
    for (uint32_t index = 0; index < LEDGER_TOPICS; index++) {
        first[index] = take_sample(index);
    }
    const int64_t patience_ns = options->linger_ns + options->sync_interval_ns + SLACK_NS;
    if (send_alone(sender) && scheduler_lie_in_wait(ambush, scheduler_now() + patience_ns) &&
        send_alone(sender)) {
        record_tally("messages from an ambush");
        time_storing(actor, first);
        time_syncing(actor);
    }
}

void act_ambush(struct actor *actor)
{
    struct sender sender = {.actor = actor, .ring_bytes = 4 * KIB};
    /* The producers stand idle meanwhile, so most lives go without. */
    if (world.plan.is_threadless || !dice_one_in(&actor->dice, 6)) {
        return;
    }
    actor_rest(actor, 3);
    if (sender_open(&sender, actor_draw_topic(actor)) < 0) {
        return;
    }
    world.life.trials++;
    for (uint32_t i = 0; i < MOST_AMBUSHES && actor_goes_on(actor) && faults_count() == 0; i++) {
        time_ambush(&sender);
    }
    world.life.trials--;
    sender_close(&sender);
}
