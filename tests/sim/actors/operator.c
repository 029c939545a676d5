/*
 * Another process, which publishes and joins groups through the control socket. It is killed at any
 * byte of a request or a reply, and at times talks nonsense.
 */
#include <string.h>

#include "actors.h"
#include "member.h"
#include "sender.h"
#include "sockets.h"
#include "wire.h"

#define RING_BYTES (16 * KIB)
#define MOST_VALUE_BYTES 6000U
#define MOST_REPLY_BYTES (MOST_BATCH * 34 * KIB)

/* No code of the library's: the connection has ended, and the call may or may not have been made.
 */
#define HUNG_UP (-31)

struct visit {
    struct actor *actor;
    struct channel *channel;
    struct wire_request request;
    uint8_t *reply;
    size_t reply_size;
    bool has_notice;
    bool is_cut;
};

static int hang_up(struct visit *visit)
{
    visit->is_cut = true;
    return HUNG_UP;
}

static int judge_reply(const struct visit *visit, uint32_t allowed, int result)
{
    if (result < 0) {
        PROMISE("errors", visit->reply_size == sizeof why, "a failure comes without its error");
        memcpy(&why, visit->reply, sizeof why);
    }
    call_begin("a call through the socket", false);
    return call_end(allowed, result);
}

/* Without a fault, the owner hangs up only on a client that is very slow. */
static int call(struct visit *visit, uint32_t allowed)
{
    struct dice *dice = &visit->actor->dice;
    const size_t size = wire_size(&visit->request);
    const int64_t start_ns = scheduler_now();
    struct weir_reply_head head = {0};
    if (visit->is_cut) {
        return HUNG_UP;
    }
    if (dice_one_in(dice, 100)) {
        record_tally("clients killed in a call");
        sockets_write(visit->channel, &visit->request,
                      dice_one_in(dice, 2) ? size : dice_below(dice, (uint32_t)size));
        return hang_up(visit);
    }
    sockets_write(visit->channel, &visit->request, size);
    bool is_whole = true;
    while ((is_whole = sockets_read(visit->channel, &head, sizeof head)) && head.is_notice != 0) {
        visit->has_notice = true;
    }
    REQUIRE(head.size <= MOST_REPLY_BYTES, "the reply is too large");
    visit->reply_size = (size_t)head.size;
    if (is_whole && sockets_read(visit->channel, visit->reply, visit->reply_size)) {
        return judge_reply(visit, allowed, head.result);
    }
    PROMISE("errors", faults_have_failed_a_call() || scheduler_now() - start_ns >= 10 * WEIR_SECOND,
            "the owner hangs up for no reason");
    return hang_up(visit);
}

static void await_notice(struct visit *visit)
{
    struct weir_reply_head head;
    if (!visit->has_notice && actor_goes_on(visit->actor) &&
        sockets_await(visit->channel, scheduler_now() + 4 * world.life.pace_ns) &&
        sockets_read(visit->channel, &head, sizeof head)) {
        PROMISE("errors", head.is_notice != 0, "a reply comes that nobody has asked for");
        record_tally("notices through the socket");
    }
    visit->has_notice = false;
}

static bool goes_on(struct visit *visit)
{
    return !visit->is_cut && actor_goes_on(visit->actor) && !dice_one_in(&visit->actor->dice, 24);
}

static int send_one(struct visit *visit, const struct sender *sender)
{
    const uint32_t most = world.plan.most_value_bytes < MOST_VALUE_BYTES
                              ? world.plan.most_value_bytes
                              : MOST_VALUE_BYTES;
    uint8_t value[MOST_VALUE_BYTES];
    struct draft draft;
    sender_draft(sender, 4 + dice_below(&visit->actor->dice, most - 4), &draft);
    ledger_write_value(world.ledger, draft.serial, value);
    wire_make_send(&visit->request, &draft.envelope, value,
                   world.ledger->notes[draft.serial].value_size);
    const int result = call(visit, MAY_WAIT | MAY(WEIR_E_LIMIT) | MAY_BE_GONE);
    trial_trace("message %u through the socket: %d", draft.serial, result);
    record_tally("messages sent through the socket");
    ledger_settle(world.ledger, draft.serial,
                  result == WEIR_OK   ? FATE_ACCEPTED
                  : result == HUNG_UP ? FATE_UNSURE
                                      : FATE_REFUSED);
    return result;
}

static void flush(struct visit *visit, const struct sender *sender)
{
    const struct flush flush = {.tick = ledger_now(world.ledger),
                                .first_serial = world.life.first_serial,
                                .is_of_stream = true,
                                .stream = sender->stream};
    visit->request.head = WIRE_HEAD(WEIR_CALL_PRODUCER_FLUSH, 0);
    if (call(visit, MAY_WAIT | MAY_BE_GONE) == WEIR_OK) {
        ledger_flushed(world.ledger, flush);
    }
}

static void produce(struct visit *visit)
{
    const uint32_t index = actor_draw_topic(visit->actor);
    const struct ledger_topic *topic = &world.ledger->topics[index];
    const uint32_t epoch = topic->epoch;
    visit->request.head = WIRE_HEAD(WEIR_CALL_PRODUCER_OPEN, RING_BYTES);
    wire_add_text(&visit->request, topic->name);
    if (topic->presence != PRESENT || !sender_may_go_on() ||
        call(visit, MAY_NOT_FIT | MAY_BE_GONE) < 0 || !catalog_is_steady(topic, epoch)) {
        return;
    }
    const struct sender sender = {.actor = visit->actor,
                                  .stream = ledger_open_stream(world.ledger, index),
                                  .partitions = topic->options.partitions};
    while (goes_on(visit) && sender_may_go_on() && scheduler_now() >= world.life.lull_until_ns) {
        const int result = send_one(visit, &sender);
        if (result == WEIR_E_AGAIN || result == WEIR_E_FULL) {
            await_notice(visit);
        } else if (dice_one_in(&visit->actor->dice, 8)) {
            flush(visit, &sender);
        }
    }
}

static void poll_and_commit(struct visit *visit, struct member *member, const char *topic)
{
    uint32_t gains = 0;
    member_prepare_poll(member);
    visit->request.head = WIRE_HEAD(WEIR_CALL_CONSUMER_POLL, MOST_BATCH);
    const int count = call(visit, 0);
    if (count < 0) {
        return;
    }
    PROMISE("intact", wire_read_batch(visit->reply, visit->reply_size, topic, member->batch, count),
            "the reply to a poll is malformed");
    member_follow_batch(member, count);
    for (uint32_t partition = 0; partition < LEDGER_PARTITIONS; partition++) {
        gains |= (uint32_t)wire_has_gained(visit->reply, partition) << partition;
    }
    if (count > 0) {
        record_tally("batches through the socket");
        const int index = dice_one_in(&visit->actor->dice, 4) ? count / 2 : count - 1;
        member_note_commit_through(member, index, false);
        visit->request.head = WIRE_HEAD(WEIR_CALL_CONSUMER_COMMIT_THROUGH, 0);
        wire_add(&visit->request, &member->batch[index].offset, WEIR_WIRE_FIELDS_BYTES);
        if (call(visit, MAY(WEIR_E_FENCED)) == WEIR_OK) {
            member_note_commit_through(member, index, true);
        }
    } else if (gains == 0) {
        await_notice(visit);
    }
    for (; gains != 0; gains &= gains - 1) {
        visit->request.head =
            WIRE_HEAD(WEIR_CALL_CONSUMER_STOP_AT, (uint64_t)__builtin_ctz(gains), UINT64_MAX);
        call(visit, MAY(WEIR_E_FENCED) | MAY_BE_GONE);
    }
}

/* Returns the group that it may have joined. */
static uint32_t consume(struct visit *visit)
{
    struct member member = {.actor = visit->actor, .group = GROUP_FIRST};
    struct joining joining;
    const uint32_t topics =
        world.plan.group_topics[GROUP_FIRST] & 1U << actor_draw_topic(visit->actor);
    if (!joining_begin(&joining, GROUP_FIRST, topics)) {
        return NO_GROUP;
    }
    member.topics = joining.topics;
    member.options.group = world.ledger->group_names[GROUP_FIRST];
    visit->request.head = WIRE_HEAD(WEIR_CALL_CONSUMER_OPEN, 0);
    wire_add_text(&visit->request, joining.names[0]);
    wire_add_text(&visit->request, member.options.group);
    if (call(visit, MAY_NOT_FIT | MAY_BE_GONE) == WEIR_OK) {
        joining_end(&joining, WEIR_OK);
        while (goes_on(visit)) {
            poll_and_commit(visit, &member, joining.names[0]);
        }
    }
    return GROUP_FIRST;
}

/* Its calls only look, or need what it has not opened. */
static void babble(struct visit *visit)
{
    struct dice *dice = &visit->actor->dice;
    static const uint16_t calls[] = {0,
                                     WEIR_CALL_BUS_GET_STATS,
                                     WEIR_CALL_TOPIC_LIST,
                                     WEIR_CALL_PARTITION_LIST,
                                     WEIR_CALL_GROUP_LIST,
                                     WEIR_CALL_CONSUMER_POLL,
                                     WEIR_CALL_CLOSE,
                                     UINT16_MAX};
    for (uint32_t left = dice_below(dice, 4); left > 0; left--) {
        visit->request.head = WIRE_HEAD(calls[dice_below(dice, COUNT_OF(calls))], dice_roll(dice));
        call(visit, MAY(WEIR_E_INVALID) | MAY(WEIR_E_VERSION));
    }
    const uint64_t nonsense = dice_roll(dice);
    record_tally("clients that talk nonsense");
    if (!visit->is_cut) {
        sockets_write(visit->channel, &nonsense, sizeof nonsense);
    }
}

void act_operate(struct actor *actor)
{
    static _Alignas(8) uint8_t replies[MOST_OPERATORS][MOST_REPLY_BYTES];
    for (actor_rest(actor, 2); actor_goes_on(actor); actor_rest(actor, 2)) {
        struct visit visit = {
            .actor = actor, .channel = sockets_connect(), .reply = replies[actor->number]};
        const uint32_t choice = dice_below(&actor->dice, 8);
        uint32_t group = NO_GROUP;
        if (visit.channel == NULL) {
            PROMISE("errors", faults_have_failed_a_call(), "the bus serves no socket");
            return;
        }
        if (choice == 0) {
            babble(&visit);
        } else if (choice < 4) {
            produce(&visit);
        } else {
            group = consume(&visit);
        }
        sockets_close(visit.channel);
        if (group != NO_GROUP) {
            world.life.groups[group].members--;
        }
    }
}
