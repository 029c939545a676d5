/* The three actors of the pipeline: its source, the members of its stage, and its sink. */
#include <inttypes.h>
#include <string.h>

#include "actors.h"
#include "pipeline.h"
#include "system.h"
#include "usage.h"

#define MOST_SENT 256 /* through one producer */
#define BATCH 8
#define LONGEST_SILENCE_NS WEIR_SECOND

struct source {
    struct actor *actor;
    struct weir_producer *producer;
    int fd;
    uint32_t next; /* the input to send */
    uint32_t accepted;
    uint32_t acknowledged;
    uint32_t serials[MOST_SENT]; /* by sequence */
};

static void close_source(struct source *source)
{
    world_judge_flush(CALL(MAY_WAIT, weir_producer_close, source->producer));
    *source = (struct source){.actor = source->actor, .next = pipeline.horizon};
}

static bool offer(struct source *source, uint32_t serial)
{
    if (source->accepted == MOST_SENT ||
        pipeline_send(source->producer, (struct parcel){serial, 0}, 0, 0) < 0) {
        return false;
    }
    source->serials[source->accepted++] = serial;
    return true;
}

static void send_some(struct source *source)
{
    struct dice *dice = &source->actor->dice;
    for (uint32_t left = 1 + dice_below(dice, 8);
         left > 0 && source->next < pipeline.horizon + PIPELINE_WINDOW &&
         source->next < MOST_INPUTS;
         source->next++) {
        if (pipeline.inputs[source->next].has_receipt) {
            continue;
        }
        record_tally(source->next < pipeline.count ? "pipeline: inputs resent"
                                                   : "pipeline: inputs");
        pipeline.count += source->next == pipeline.count;
        if (!offer(source, source->next)) {
            return;
        }
        left--;
    }
    /* A device may also miss an acknowledgement that was sent. */
    if (source->next > pipeline.horizon && dice_one_in(dice, 2)) {
        offer(source, pipeline.horizon + dice_below(dice, source->next - pipeline.horizon));
    }
}

/* Returns whether more is durable than before. */
static bool take_receipt(struct source *source, uint32_t flags)
{
    struct weir_receipt receipt = {.size = sizeof receipt};
    const uint32_t before = source->acknowledged;
    if (flags == 0) {
        PROMPT_CALL(MAY(WEIR_E_FULL), weir_producer_receipt, source->producer, flags, &receipt);
    } else {
        CALL(MAY(WEIR_E_FULL), weir_producer_receipt, source->producer, flags, &receipt);
    }
    PROMISE(
        "receipts",
        receipt.accepted == source->accepted && receipt.stored <= receipt.accepted &&
            receipt.durable <= receipt.stored && (receipt.durable >= before || !pipeline_runs()),
        "a receipt counts %" PRIu64 ", %" PRIu64 " and %" PRIu64 " of %u, after %u were durable",
        receipt.accepted, receipt.stored, receipt.durable, source->accepted, before);
    for (; source->acknowledged < receipt.durable; source->acknowledged++) {
        trial_trace("input %u has a receipt", source->serials[source->acknowledged]);
        pipeline.inputs[source->serials[source->acknowledged]].has_receipt = true;
    }
    return source->acknowledged > before;
}

static void await_receipt(struct source *source)
{
    const int64_t start_ns = scheduler_fair_now();
    record_tally("pipeline: waits for a receipt");
    system_await_descriptor(source->fd, scheduler_now() + 2 * LONGEST_SILENCE_NS);
    const bool was_silent = scheduler_fair_now() - start_ns > LONGEST_SILENCE_NS;
    const bool has_news = take_receipt(source, 0);
    PROMISE("receipts", !was_silent || !has_news || faults_count() > 0,
            "a producer's descriptor did not tell of a receipt");
}

static void feed(struct source *source)
{
    struct dice *dice = &source->actor->dice;
    const uint32_t flags = dice_one_in(dice, 3) ? 0 : WEIR_RECEIPT_SYNC;
    send_some(source);
    take_receipt(source, flags);
    if (flags != 0 && source->acknowledged < source->accepted && dice_one_in(dice, 2) &&
        actor_goes_on(source->actor)) {
        await_receipt(source);
    }
    if (pipeline.count >= pipeline.horizon + PIPELINE_WINDOW) {
        pipeline_advance();
        source->next = source->next > pipeline.horizon ? source->next : pipeline.horizon;
    }
    if (source->accepted == MOST_SENT || dice_one_in(dice, 30)) {
        close_source(source);
    }
}

void act_source(struct actor *actor)
{
    struct source source = {.actor = actor, .next = pipeline.horizon};
    while (actor_goes_on(actor) && pipeline_runs()) {
        if (source.producer == NULL &&
            pipeline_open_producer(&actor->dice, INGEST, &source.producer) == WEIR_OK &&
            (source.fd = CALL(0, weir_producer_fd, source.producer)) < 0) {
            close_source(&source);
        }
        if (source.producer != NULL && scheduler_now() >= world.life.lull_until_ns) {
            feed(&source);
        }
        if (world.life.trials == 0 && dice_one_in(&actor->dice, 60)) {
            pipeline_change_ids(&actor->dice);
        }
        actor_rest_until(scheduler_now() + 1 + draw_scale(&actor->dice, world.life.pace_ns));
    }
    close_source(&source);
}

/* Once the sources have stopped it waits for ever, which shows a wake-up that is lost. */
static int poll_batch(struct actor *actor, struct weir_consumer *consumer,
                      struct weir_message batch[BATCH])
{
    actor->waiting_consumer = consumer;
    const int64_t timeout_ns =
        actor_must_drain() ? WEIR_FOREVER : draw_scale(&actor->dice, 4 * world.life.pace_ns);
    const int count =
        CALL(0, weir_consumer_poll, consumer, batch, BATCH, sizeof *batch, timeout_ns);
    actor_end_wait(actor);
    return count;
}

struct stage {
    struct actor *actor;
    struct weir_consumer *consumer;
    struct weir_producer *producer;
};

/* Both at once, since a later commit would pass inputs whose outputs it does not follow. */
static void close_stage(struct stage *stage)
{
    trial_trace("close the stage");
    world_judge_flush(CALL(MAY_WAIT, weir_producer_close, stage->producer));
    CALL(0, weir_consumer_close, stage->consumer);
    *stage = (struct stage){.actor = stage->actor};
}

static int open_stage(struct stage *stage)
{
    static const char *const topics[] = {INGEST};
    struct dice *dice = &stage->actor->dice;
    const struct weir_consumer_options options = {
        .size = sizeof options,
        .flags = WEIR_CONSUMER_DURABLE,
        .group = STAGE_GROUP,
        .stall_timeout_ns =
            !actor_must_drain() && dice_one_in(dice, 2) ? 2 * world.life.pace_ns : 0};
    const int result = pipeline_open_producer(dice, REFINED, &stage->producer);
    return result < 0 ? result
                      : CALL(MAY_NOT_FIT, weir_consumer_open, world.life.bus, topics, 1, &options,
                             &stage->consumer);
}

static void send_command(struct stage *stage)
{
    const int64_t ttl_ns = 1 + draw_scale(&stage->actor->dice, 8 * world.life.pace_ns);
    const uint32_t number = pipeline.command_count++;
    pipeline.commands[number] = (struct command){scheduler_now() + ttl_ns, NEVER};
    pipeline_send(stage->producer, (struct parcel){number, COMMAND}, ttl_ns, 0);
    pipeline.commands[number].latest_ns = scheduler_now() + ttl_ns;
}

static int refine(struct stage *stage, const struct weir_message *message)
{
    const uint32_t serial = pipeline_read(message).serial;
    struct input *input = &pipeline.inputs[serial];
    int result = WEIR_OK;
    PROMISE("pipeline",
            input->next_offset == 0 || input->next_offset == message->next_offset ||
                !pipeline_runs(),
            "input %u is at offset %" PRIu64 ", and again at %" PRIu64, serial,
            input->next_offset - 1, message->offset);
    record_tally(input->next_offset == 0 ? "pipeline: inputs staged"
                                         : "pipeline: inputs staged again");
    input->next_offset = message->next_offset;
    input->partition = message->partition;
    for (uint32_t output = 0; output < outputs_of(serial) && result == WEIR_OK; output++) {
        result = pipeline_send(stage->producer, (struct parcel){serial, output}, 0,
                               2 * world.life.pace_ns);
    }
    if (pipeline.command_count < MOST_COMMANDS && dice_one_in(&stage->actor->dice, 4)) {
        send_command(stage);
    }
    return result;
}

static int stage_batch(struct stage *stage)
{
    struct actor *actor = stage->actor;
    struct weir_message batch[BATCH];
    const int count = poll_batch(actor, stage->consumer, batch);
    int result = count < 0 ? count : WEIR_OK;
    for (int i = 0; i < count && result == WEIR_OK; i++) {
        if (!actor_must_drain() && dice_one_in(&actor->dice, 60)) {
            actor_rest(actor, 3);
        }
        result = batch[i].kind == WEIR_KIND_GAP ? WEIR_OK : refine(stage, &batch[i]);
    }
    if (result < 0 || count == 0) {
        return result;
    }
    result = CALL(MAY(WEIR_E_FENCED) | MAY(WEIR_E_FULL), weir_consumer_commit_after,
                  stage->consumer, &stage->producer, 1);
    record_tally(result == WEIR_E_FENCED ? "pipeline: commits fenced" : "pipeline: commits");
    return result == WEIR_E_FENCED ? WEIR_OK : result;
}

void act_stage(struct actor *actor)
{
    struct stage stage = {.actor = actor};
    while (actor_goes_on(actor) && pipeline_runs()) {
        pipeline.in_hand[actor->number] = pipeline.horizon + 1;
        const int result = stage.consumer == NULL ? open_stage(&stage) : stage_batch(&stage);
        /* A sink that merely lags is no excuse, and that has room again by the next try. */
        pipeline.is_refused[actor->number] = (result == WEIR_E_FULL && stage.consumer == NULL) ||
                                             result == WEIR_E_LIMIT ||
                                             (result == WEIR_E_FULL && usage_is_excused());
        if (result < 0 || (!actor_must_drain() && dice_one_in(&actor->dice, 20))) {
            close_stage(&stage);
            pipeline.in_hand[actor->number] = 0;
            actor_rest(actor, 1);
        }
    }
    close_stage(&stage);
}

struct sink {
    struct weir_consumer *consumer;
    bool has_failed_seek;
};

static void restore_offset(void *context, struct weir_consumer *consumer, uint32_t change,
                           const char *topic, uint32_t partition)
{
    struct sink *sink = context;
    /* An offline partition does not know its end. */
    const uint32_t allowed =
        faults_have_failed_a_call() || !pipeline_runs() ? MAY(WEIR_E_INVALID) : 0;
    if (change != WEIR_CHANGE_GAINED) {
        return;
    }
    if (CALL(allowed, weir_consumer_seek, consumer, topic, partition, WEIR_SEEK_OFFSET,
             (int64_t)pipeline.sink_offsets[partition]) < 0) {
        sink->has_failed_seek = true;
        weir_consumer_wake(consumer);
    } else {
        /* What an earlier life took and did not commit may fill the topic. */
        PROMPT_CALL(0, weir_consumer_commit, consumer);
    }
}

static void note_expired(const struct weir_message *gap)
{
    uint64_t overdue = 0;
    for (uint32_t number = 0; number < pipeline.command_count; number++) {
        overdue += pipeline.commands[number].earliest_ns <= scheduler_now();
    }
    record_tally("pipeline: expired gaps");
    pipeline.expired += gap->count;
    PROMISE("deadlines",
            pipeline.expired <= overdue || cast_has(act_step_clock) ||
                world.ledger->hides_power_cut,
            "%" PRIu64 " commands have expired, and only %" PRIu64 " are overdue", pipeline.expired,
            overdue);
}

static void note_output(const struct weir_message *message, int64_t polled_ns)
{
    const struct parcel parcel = pipeline_read(message);
    if (parcel.output == COMMAND) {
        record_tally("pipeline: commands in time");
        PROMISE("deadlines",
                polled_ns < pipeline.commands[parcel.serial].latest_ns || cast_has(act_step_clock),
                "command %u comes after its deadline", parcel.serial);
        return;
    }
    record_tally("pipeline: outputs");
    trial_trace("output %u.%u is at %u/%" PRIu64, parcel.serial, parcel.output, message->partition,
                message->offset);
    PROMISE("pipeline", (pipeline.inputs[parcel.serial].arrived & 1U << parcel.output) == 0,
            "output %u of input %u comes twice", parcel.output, parcel.serial);
    pipeline.inputs[parcel.serial].arrived |= 1U << parcel.output;
}

static void sink_message(const struct weir_message *message, int64_t polled_ns)
{
    uint64_t *offset = &pipeline.sink_offsets[message->partition];
    PROMISE("pipeline", message->first_offset == *offset,
            "the sink is at offset %" PRIu64 ", and gets %" PRIu64, *offset, message->first_offset);
    if (message->kind != WEIR_KIND_GAP) {
        note_output(message, polled_ns);
    } else if (message->reason == WEIR_GAP_EXPIRED) {
        note_expired(message);
    }
    *offset = message->next_offset;
}

static bool sink_batch(struct actor *actor, struct sink *sink)
{
    struct weir_message batch[BATCH];
    const int64_t polled_ns = scheduler_now();
    const int count = poll_batch(actor, sink->consumer, batch);
    for (int i = 0; i < count && !sink->has_failed_seek && pipeline_runs(); i++) {
        sink_message(&batch[i], polled_ns);
    }
    pipeline_check_due();
    return count >= 0 && !sink->has_failed_seek &&
           PROMPT_CALL(0, weir_consumer_commit, sink->consumer) == WEIR_OK;
}

void act_sink(struct actor *actor)
{
    static const char *const topics[] = {REFINED};
    struct sink sink = {0};
    const struct weir_consumer_options options = {.size = sizeof options,
                                                  .flags = WEIR_CONSUMER_DURABLE,
                                                  .group = SINK_GROUP,
                                                  .on_assignment = restore_offset,
                                                  .context = &sink};
    while (actor_goes_on(actor) && pipeline_runs()) {
        if (sink.consumer == NULL) {
            pipeline.is_refused[MOST_STAGES] =
                CALL(MAY_NOT_FIT, weir_consumer_open, world.life.bus, topics, 1, &options,
                     &sink.consumer) == WEIR_E_FULL;
        }
        if (sink.consumer == NULL || !sink_batch(actor, &sink) ||
            (!actor_must_drain() && dice_one_in(&actor->dice, 30))) {
            CALL(0, weir_consumer_close, sink.consumer);
            sink = (struct sink){0};
            actor_rest(actor, 1);
        }
    }
    CALL(0, weir_consumer_close, sink.consumer);
}
