/* A relay whose sink answers at once or later, in any order, and fails or refuses some messages. */
#include <inttypes.h>
#include <string.h>

#include "actors.h"
#include "member.h"
#include "system.h"

#define MOST_IN_FLIGHT 64
#define MOST_OWED (MOST_IN_FLIGHT + 1) /* with a probe */

enum mark {
    MARK_NONE,
    MARK_DONE,
    MARK_REFUSED /* or perhaps given up: a commit that passes it owes a dead letter */
};

struct ticket {
    uint64_t number;
    uint64_t offset;
    uint32_t serial;
    uint32_t attempts;
    struct seat seat;
};

struct sink {
    struct actor *actor;
    struct weir_relay *relay;
    uint32_t topics;
    uint32_t epochs[LEDGER_TOPICS];
    bool is_threadless;
    bool has_letters;
    bool is_draining;
    uint32_t retry_odds;
    uint32_t max_attempts;
    struct ticket owed[MOST_OWED];
    uint32_t owed_count;
};

/* What the sink has answered for each offset, since the relay opened. It outlasts a crash. */
static struct {
    uint8_t marks[LEDGER_OFFSETS][LEDGER_TOPICS][LEDGER_PARTITIONS];
    uint64_t count;
    uint32_t incarnations[LEDGER_TOPICS];
    uint32_t resets;
} answers;

void relay_note_letters(void)
{
    for (uint32_t at = 0; at < LEDGER_TOPICS * LEDGER_PARTITIONS; at++) {
        const struct seat seat = {GROUP_RELAY, at / LEDGER_PARTITIONS, at % LEDGER_PARTITIONS};
        uint64_t end = commits_cursor(world.ledger, seat)->committed;
        const bool is_current =
            answers.resets == world.group_resets[GROUP_RELAY] &&
            answers.incarnations[seat.topic] == world.ledger->topics[seat.topic].incarnation;
        lower_to(&end, is_current ? answers.count : 0);
        for (uint64_t offset = 0; offset < end; offset++) {
            const uint32_t serial =
                ledger_serial_at(world.ledger, seat.topic, seat.partition, offset);
            if (answers.marks[offset][seat.topic][seat.partition] == MARK_REFUSED &&
                serial != NO_SERIAL) {
                world.ledger->notes[serial].owes_letter = true;
            }
        }
    }
}

static void forget_answers(void)
{
    relay_note_letters();
    memset(answers.marks, 0, answers.count * sizeof answers.marks[0]);
    answers.count = 0;
    answers.resets = world.group_resets[GROUP_RELAY];
    for (uint32_t topic = 0; topic < LEDGER_TOPICS; topic++) {
        answers.incarnations[topic] = world.ledger->topics[topic].incarnation;
    }
}

static bool is_steady(const struct sink *sink, uint32_t topic)
{
    return catalog_is_steady(&world.ledger->topics[topic], sink->epochs[topic]) &&
           !world.ledger->topics[topic].is_forfeit;
}

/* The relay may commit up to the first offset that has no answer. */
static void mark(const struct sink *sink, struct seat seat, uint64_t first, uint64_t next,
                 enum mark mark)
{
    struct cursor *cursor = commits_cursor(world.ledger, seat);
    REQUIRE(next < LEDGER_OFFSETS, "offset %" PRIu64 " is beyond the ledger", next);
    raise_to(&answers.count, next);
    for (uint64_t offset = first; offset < next; offset++) {
        answers.marks[offset][seat.topic][seat.partition] = (uint8_t)mark;
    }
    raise_to(&cursor->handled, is_steady(sink, seat.topic) ? 0 : answers.count);
    while (answers.marks[cursor->handled][seat.topic][seat.partition] != MARK_NONE) {
        cursor->handled++;
    }
    commits_attempt(world.ledger, seat, cursor->handled);
}

static struct seat seat_of(const struct weir_message *message)
{
    return (struct seat){GROUP_RELAY, catalog_find(world.ledger, message->topic),
                         message->partition};
}

static void on_gap(void *context, const struct weir_message *gap)
{
    const struct sink *sink = context;
    record_tally("relay: gaps");
    if (is_steady(sink, seat_of(gap).topic)) {
        ledger_judge_gap(world.ledger, gap, scheduler_now());
    }
    mark(sink, seat_of(gap), gap->first_offset, gap->next_offset, MARK_DONE);
}

/* With the message go those of its key in flight, which the sink may never have seen. */
static void expect_giving_up(const struct sink *sink, const struct ticket *ticket)
{
    mark(sink, ticket->seat, ticket->offset, ticket->offset + 1, MARK_REFUSED);
    uint64_t end = answers.count + MOST_IN_FLIGHT;
    lower_to(&end, LEDGER_OFFSETS - 1);
    for (struct seat seat = {GROUP_RELAY, ticket->seat.topic, 0};
         seat.partition < LEDGER_PARTITIONS; seat.partition++) {
        raise_to(&commits_cursor(world.ledger, seat)->handled, end);
        commits_attempt(world.ledger, seat, end);
    }
    record_tally("relay: failures that may be the last");
}

static void answer_one(struct sink *sink, struct weir_relay *relay)
{
    struct dice *dice = &sink->actor->dice;
    struct ticket *chosen = &sink->owed[dice_below(dice, sink->owed_count)];
    const struct ticket ticket = *chosen;
    *chosen = sink->owed[--sink->owed_count];
    uint32_t outcome = WEIR_SINK_RETRY;
    if (actor_must_drain() || !dice_one_in(dice, sink->retry_odds)) {
        const bool is_refused = sink->has_letters && is_poison(ticket.serial);
        outcome = is_refused ? WEIR_SINK_REFUSED : WEIR_SINK_DONE;
        mark(sink, ticket.seat, ticket.offset, ticket.offset + 1,
             is_refused ? MARK_REFUSED : MARK_DONE);
    } else if (sink->max_attempts > 0 && ticket.attempts + 1 >= sink->max_attempts) {
        expect_giving_up(sink, &ticket);
    }
    record_tally(outcome == WEIR_SINK_RETRY ? "relay: retries" : "relay: messages taken");
    trial_trace("answer %u for message %u at offset %" PRIu64, outcome, ticket.serial,
                ticket.offset);
    PROMPT_CALL(0, weir_relay_acknowledge, relay, ticket.number, 1, outcome, "poison");
}

static void take_batch(void *context, struct weir_relay *relay, uint64_t first_ticket,
                       const struct weir_message *messages, size_t count, size_t stride)
{
    struct sink *sink = context;
    REQUIRE(stride == sizeof *messages, "the stride is %zu", stride);
    for (size_t i = 0; i < count; i++) {
        const struct seat seat = seat_of(&messages[i]);
        const uint32_t serial = ledger_recognise(world.ledger, &messages[i]);
        PROMISE("commits",
                !is_steady(sink, seat.topic) ||
                    messages[i].offset >= commits_cursor(world.ledger, seat)->committed,
                "the relay sends message %u, which it had committed", serial);
        REQUIRE(sink->owed_count < MOST_OWED, "the relay has too much in flight");
        sink->owed[sink->owed_count++] = (struct ticket){first_ticket + i, messages[i].offset,
                                                         serial, messages[i].attempts, seat};
    }
    const bool answers_now = actor_must_drain() || !dice_one_in(&sink->actor->dice, 3);
    while (answers_now && sink->owed_count > 0) {
        answer_one(sink, relay);
    }
}

static struct weir_relay_options choose_options(struct sink *sink)
{
    struct dice *dice = &sink->actor->dice;
    sink->is_draining = actor_must_drain();
    sink->is_threadless = world.plan.is_threadless || dice_one_in(dice, 4);
    sink->has_letters = world.has_letters && !dice_one_in(dice, 3);
    sink->retry_odds = dice_one_in(dice, 4) ? 2 : 30;
    sink->max_attempts = sink->has_letters && dice_one_in(dice, 3) ? 1 + dice_below(dice, 3) : 0;
    struct weir_relay_options options = {
        .size = sizeof options,
        .flags = sink->is_threadless ? WEIR_RELAY_THREADLESS : 0,
        .group = world.ledger->group_names[GROUP_RELAY],
        .dead_letter_topic = sink->has_letters ? LETTERS : NULL,
        .sink = take_batch,
        .on_gap = on_gap,
        .context = sink,
        .in_flight_messages = MOST_IN_FLIGHT,
        .retry_min_ns = world.life.pace_ns / 2,
        .retry_max_ns = 4 * world.life.pace_ns,
        .max_attempts = sink->max_attempts,
    };
    options.flags |= dice_one_in(dice, 5) ? WEIR_RELAY_DURABLE : 0;
    options.batch_messages = 1 + dice_below(dice, 32);
    options.in_flight_bytes = dice_one_in(dice, 3) ? 8 * KIB : 256 * KIB;
    return options;
}

static void open_relay(struct sink *sink)
{
    struct joining joining;
    if (!joining_begin(&joining, GROUP_RELAY, world.plan.group_topics[GROUP_RELAY])) {
        return;
    }
    forget_answers();
    const struct weir_relay_options options = choose_options(sink);
    sink->topics = joining.topics;
    memcpy(sink->epochs, joining.epochs, sizeof sink->epochs);
    joining_end(&joining, CALL(MAY_NOT_FIT | MAY_BE_GONE, weir_relay_open, world.life.bus,
                               joining.names, joining.count, &options, &sink->relay));
}

static void close_relay(struct sink *sink)
{
    if (sink->relay == NULL) {
        return;
    }
    trial_trace("close the relay");
    if (dice_one_in(&sink->actor->dice, 2)) {
        CALL(MAY_WAIT, weir_relay_stop, sink->relay, world.life.pace_ns);
    }
    CALL(MAY_WAIT | MAY(WEIR_E_FENCED), weir_relay_close, sink->relay);
    sink->relay = NULL;
    sink->owed_count = 0;
    world.life.groups[GROUP_RELAY].members--;
}

static void step_relay(struct sink *sink)
{
    int64_t wait_ns = -1;
    const int result = CALL(MAY_WAIT, weir_relay_step, sink->relay, &wait_ns);
    const int fd = CALL(0, weir_relay_fd, sink->relay);
    if (result < 0 || fd < 0 || sink->owed_count > 0) {
        actor_rest(sink->actor, 1);
    } else if (wait_ns != 0 && actor_goes_on(sink->actor) &&
               sink->is_draining == actor_must_drain()) {
        system_await_descriptor(fd, wait_ns < 0 ? NEVER : scheduler_now() + wait_ns);
    }
}

static void take_turn(struct sink *sink)
{
    struct weir_relay_stats stats = {.size = sizeof stats};
    while (sink->owed_count > 0 && (sink->is_draining || !dice_one_in(&sink->actor->dice, 40))) {
        answer_one(sink, sink->relay);
    }
    if (dice_one_in(&sink->actor->dice, 10)) {
        PROMPT_CALL(0, weir_relay_retry_now, sink->relay);
    }
    PROMPT_CALL(0, weir_relay_get_stats, sink->relay, &stats);
    if (stats.status != WEIR_OK) {
        PROMPT_CALL(MAY_FAIL, weir_relay_status, sink->relay);
    }
    if (sink->is_threadless) {
        step_relay(sink);
    } else {
        actor_rest(sink->actor, 1);
    }
}

static bool should_reopen(struct sink *sink)
{
    if (actor_must_drain()) {
        return !sink->is_draining || sink->topics != member_present_topics(GROUP_RELAY);
    }
    return world.life.groups[GROUP_RELAY].is_claimed || dice_one_in(&sink->actor->dice, 40);
}

void act_relay(struct actor *actor)
{
    struct sink sink = {.actor = actor};
    world.life.groups[GROUP_RELAY].is_served = true;
    while (actor_goes_on(actor)) {
        if (should_reopen(&sink)) {
            close_relay(&sink);
        }
        if (sink.relay == NULL) {
            open_relay(&sink);
        }
        if (sink.relay == NULL) {
            actor_rest(actor, 1);
        } else {
            take_turn(&sink);
        }
    }
    close_relay(&sink);
}
