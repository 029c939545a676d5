#include "member.h"

#include <inttypes.h>
#include <string.h>

/* A message whose attempts were used up by crashes is sent off without being delivered. */
#define MOST_UNSEEN_LETTERS 4

bool is_poison(uint32_t serial)
{
    return serial % 41 == 11;
}

static bool folds(const struct member *member)
{
    return member->options.fold_window_ns > 0 || member->options.catch_up_messages > 0;
}

static uint64_t slack_of(const struct member *member)
{
    return member->options.dead_letter_topic != NULL ? MOST_UNSEEN_LETTERS : 0;
}

static uint32_t present_among(uint32_t topics)
{
    for (uint32_t topic = 0; topic < LEDGER_TOPICS; topic++) {
        topics &= world.ledger->topics[topic].presence == PRESENT ? UINT32_MAX : ~(1U << topic);
    }
    return topics;
}

uint32_t member_present_topics(uint32_t group)
{
    return present_among(world.plan.group_topics[group]);
}

bool joining_begin(struct joining *joining, uint32_t group, uint32_t topics)
{
    *joining = (struct joining){.group = group, .topics = present_among(topics)};
    if (joining->topics == 0 || (group != NO_GROUP && world.life.groups[group].is_claimed)) {
        return false;
    }
    for (uint32_t rest = joining->topics; rest != 0; rest &= rest - 1) {
        const uint32_t topic = (uint32_t)__builtin_ctz(rest);
        joining->names[joining->count++] = world.ledger->topics[topic].name;
        joining->epochs[topic] = world.ledger->topics[topic].epoch;
        if (group != NO_GROUP) {
            commits_joining(world.ledger, group, topic);
        }
    }
    if (group != NO_GROUP) {
        trial_trace("join %s for the topics %#x", world.ledger->group_names[group],
                    joining->topics);
        world.life.groups[group].members++;
    }
    return true;
}

void joining_end(const struct joining *joining, int result)
{
    if (joining->group == NO_GROUP) {
        return;
    }
    world.life.groups[joining->group].members -= result < 0;
    world.life.groups[joining->group].is_refused = result == WEIR_E_FULL;
    for (uint32_t rest = result < 0 ? 0 : joining->topics; rest != 0; rest &= rest - 1) {
        const uint32_t topic = (uint32_t)__builtin_ctz(rest);
        if (catalog_is_steady(&world.ledger->topics[topic], joining->epochs[topic])) {
            commits_joined(world.ledger, joining->group, topic, !faults_have_failed_a_call());
        }
    }
}

static void on_assignment(void *context, struct weir_consumer *consumer, uint32_t change,
                          const char *topic, uint32_t partition)
{
    static const char *const verbs[] = {"", "gains", "yields", "loses"};
    struct member *member = context;
    (void)consumer;
    trial_trace("%s %s/%u", verbs[change], topic, partition);
    if (change == WEIR_CHANGE_YIELDING && member->group != NO_GROUP &&
        dice_one_in(&member->actor->dice, 2)) {
        member_commit(member);
    }
    if (change != WEIR_CHANGE_GAINED) {
        record_tally(change == WEIR_CHANGE_LOST ? "partitions lost" : "partitions yielded");
        member->positions[catalog_find(world.ledger, topic)][partition].is_known = false;
    }
}

/* The bus may commit what it has sent to the dead-letter topic, without being asked. */
static void allow_unseen_letters(const struct member *member)
{
    for (uint32_t at = 0; at < LEDGER_TOPICS * LEDGER_PARTITIONS; at++) {
        const struct seat seat = {member->group, at / LEDGER_PARTITIONS, at % LEDGER_PARTITIONS};
        if ((member->topics & 1U << seat.topic) != 0) {
            commits_attempt(world.ledger, seat,
                            commits_cursor(world.ledger, seat)->handled + MOST_UNSEEN_LETTERS);
        }
    }
}

int member_open(struct member *member, uint32_t topics)
{
    struct joining joining;
    if (!joining_begin(&joining, member->group, topics)) {
        return WEIR_E_NOT_FOUND;
    }
    memset(member->positions, 0, sizeof member->positions);
    member->count = 0;
    member->topics = joining.topics;
    member->options.size = sizeof member->options;
    member->options.group =
        member->group != NO_GROUP ? world.ledger->group_names[member->group] : NULL;
    member->options.on_assignment = on_assignment;
    member->options.context = member;
    const int result = CALL(MAY_NOT_FIT | MAY_BE_GONE, weir_consumer_open, world.life.bus,
                            joining.names, joining.count, &member->options, &member->consumer);
    joining_end(&joining, result);
    return result;
}

void member_close(struct member *member)
{
    if (member->consumer == NULL) {
        return;
    }
    trial_trace("close the consumer");
    CALL(0, weir_consumer_close, member->consumer);
    member->consumer = NULL;
    if (member->group != NO_GROUP) {
        world.life.groups[member->group].members--;
    }
}

static void owe_letters(struct seat seat, uint64_t first, uint64_t next)
{
    for (uint64_t offset = first; offset < next; offset++) {
        const uint32_t serial = ledger_serial_at(world.ledger, seat.topic, seat.partition, offset);
        if (serial != NO_SERIAL) {
            world.ledger->notes[serial].owes_letter = true;
        }
    }
}

/* Whether no forced reset has been under way since the group's count of them was this. */
static bool is_undisturbed(const struct member *member, uint32_t forced_resets)
{
    return forced_resets % 2 == 0 &&
           forced_resets == world.life.groups[member->group].forced_resets;
}

static void check_restart(const struct member *member, struct seat seat,
                          const struct weir_message *message)
{
    struct restart *restart = &world.life.groups[seat.group].restarts[seat.topic][seat.partition];
    PROMISE("commits",
            !restart->is_due || !is_undisturbed(member, member->forced_resets) ||
                restart->epoch != world.ledger->topics[seat.topic].epoch ||
                message->first_offset == restart->offset,
            "%s starts %s/%u at %" PRIu64 ", but was reset to %" PRIu64, member->options.group,
            message->topic, seat.partition, message->first_offset, restart->offset);
    restart->is_due = false;
}

static void check_first_of_tenure(const struct member *member, struct seat seat,
                                  const struct weir_message *message)
{
    const struct cursor *cursor = commits_cursor(world.ledger, seat);
    PROMISE("order", folds(member) || message->first_offset <= cursor->handled + slack_of(member),
            "%s starts %s/%u at %" PRIu64 ", but has handled only %" PRIu64, member->options.group,
            message->topic, seat.partition, message->first_offset, cursor->handled);
    PROMISE("commits",
            message->first_offset >= member->committed[seat.topic][seat.partition] ||
                !is_undisturbed(member, member->forced_resets),
            "%s starts %s/%u at %" PRIu64 ", but had committed %" PRIu64, member->options.group,
            message->topic, seat.partition, message->first_offset,
            member->committed[seat.topic][seat.partition]);
}

static struct position *find_position(struct member *member, struct seat seat,
                                      const struct weir_message *message)
{
    struct position *position = &member->positions[seat.topic][seat.partition];
    const uint32_t incarnation = world.ledger->topics[seat.topic].incarnation;
    if (position->is_known && position->incarnation == incarnation &&
        position->tenure == message->tenure) {
        return position;
    }
    *position = (struct position){.is_known = true,
                                  .incarnation = incarnation,
                                  .tenure = message->tenure,
                                  .forced_resets = member->forced_resets,
                                  .next = message->first_offset,
                                  .lowest = message->first_offset};
    if (member->group != NO_GROUP) {
        check_first_of_tenure(member, seat, message);
        check_restart(member, seat, message);
        position->base = commits_cursor(world.ledger, seat)->handled;
    }
    return position;
}

/* Summaries interleave, so all that can be known is how many offsets they account for. */
static void follow_folded(struct position *position, const struct weir_message *message)
{
    const bool is_gap = message->kind == WEIR_KIND_GAP;
    position->reported += is_gap ? message->next_offset - message->first_offset : message->count;
    lower_to(&position->lowest, message->first_offset);
    raise_to(&position->next, message->next_offset);
    PROMISE(
        "once", position->reported <= position->next - position->lowest,
        "%" PRIu64 " messages were reported among the offsets %" PRIu64 " to %" PRIu64 " of %s/%u",
        position->reported, position->lowest, position->next, message->topic, message->partition);
}

static void follow_in_order(const struct member *member, struct seat seat,
                            struct position *position, const struct weir_message *message)
{
    PROMISE("order",
            message->first_offset >= position->next &&
                message->first_offset <= position->next + slack_of(member),
            "%s/%u went silently from offset %" PRIu64 " to %" PRIu64, message->topic,
            seat.partition, position->next, message->first_offset);
    owe_letters(seat, position->next, message->first_offset);
    position->next = message->next_offset;
}

static uint64_t most_committable(const struct member *member, const struct position *position)
{
    uint64_t offset = position->next;
    if (folds(member)) {
        lower_to(&offset, position->base + position->reported);
    }
    return offset;
}

static void note_handled(const struct member *member, struct seat seat, uint64_t offset)
{
    if (member->group != NO_GROUP) {
        raise_to(&commits_cursor(world.ledger, seat)->handled, offset);
    }
    if (slack_of(member) > 0) {
        commits_attempt(world.ledger, seat, offset + MOST_UNSEEN_LETTERS);
    }
}

/* While a topic is being deleted or made, a gap may be of either, so nothing is required. */
static void follow_loosely(struct member *member, struct seat seat,
                           const struct weir_message *message)
{
    struct position *position = &member->positions[seat.topic][seat.partition];
    uint64_t offset = message->next_offset;
    raise_to(&offset, position->is_known ? position->next : 0);
    position->is_known = false;
    note_handled(member, seat, offset);
    if (member->group != NO_GROUP) {
        commits_attempt(world.ledger, seat, offset);
        world.life.groups[seat.group].restarts[seat.topic][seat.partition].is_due = false;
    }
}

static void reject(struct member *member, struct position *position,
                   const struct weir_message *message)
{
    record_tally("messages rejected");
    trial_trace("reject %s/%u offset %" PRIu64, message->topic, message->partition,
                message->offset);
    position->is_rejected = true;
    position->next = message->offset;
    CALL(MAY_WAIT | MAY(WEIR_E_FENCED) | MAY_BE_GONE, weir_consumer_reject, member->consumer,
         message, "poison");
}

static void tally_delivery(const struct weir_message *message)
{
    static const char *const gaps[] = {"gaps",          "gaps: evicted", "gaps: expired",
                                       "gaps: damaged", "gaps: unclean", "gaps: deleted"};
    if (message->kind == WEIR_KIND_GAP) {
        record_tally(gaps[message->reason <= WEIR_GAP_DELETED ? message->reason : 0]);
    } else {
        record_tally(message->kind == WEIR_KIND_SUMMARY ? "summaries" : "messages delivered");
    }
}

static void follow(struct member *member, const struct weir_message *message)
{
    struct ledger *ledger = world.ledger;
    const struct seat seat = {member->group, catalog_find(ledger, message->topic),
                              message->partition};
    struct ledger_topic *topic = &ledger->topics[seat.topic];
    const bool is_gap = message->kind == WEIR_KIND_GAP;
    const uint32_t serial = is_gap ? NO_SERIAL : ledger_recognise(ledger, message);
    tally_delivery(message);
    if (member->positions[seat.topic][seat.partition].is_rejected) {
        return;
    }
    if (!catalog_is_steady(topic, member->epochs[seat.topic]) || topic->is_forfeit ||
        (!is_gap && !ledger_is_current(ledger, serial))) {
        follow_loosely(member, seat, message);
        return;
    }
    struct position *position = find_position(member, seat, message);
    if (is_gap) {
        ledger_judge_gap(ledger, message, scheduler_now());
    } else if ((member->options.flags & WEIR_CONSUMER_DURABLE) != 0) {
        raise_to(&topic->partitions[seat.partition].durable_offset, message->next_offset);
    }
    if (folds(member)) {
        follow_folded(position, message);
    } else {
        follow_in_order(member, seat, position, message);
    }
    note_handled(member, seat, most_committable(member, position));
    if (slack_of(member) > 0 && !is_gap && is_poison(serial)) {
        reject(member, position, message);
    }
}

void member_prepare_poll(struct member *member)
{
    member->count = 0;
    member->forced_resets =
        member->group == NO_GROUP ? 0 : world.life.groups[member->group].forced_resets;
    for (uint32_t at = 0; at < LEDGER_TOPICS * LEDGER_PARTITIONS; at++) {
        const struct seat seat = {member->group, at / LEDGER_PARTITIONS, at % LEDGER_PARTITIONS};
        member->epochs[seat.topic] = world.ledger->topics[seat.topic].epoch;
        member->positions[seat.topic][seat.partition].is_rejected = false;
        if (member->group != NO_GROUP) {
            member->committed[seat.topic][seat.partition] =
                commits_cursor(world.ledger, seat)->committed;
        }
    }
    if (slack_of(member) > 0) {
        allow_unseen_letters(member);
    }
}

void member_follow_batch(struct member *member, int count)
{
    for (int i = 0; i < count; i++) {
        const struct weir_message *message = &member->batch[i];
        if (i == 0 || message->partition != message[-1].partition ||
            message->topic != message[-1].topic) {
            trial_trace("polled %d, with %s/%u from %" PRIu64 " in tenure %u", count,
                        message->topic, message->partition, message->first_offset, message->tenure);
        }
        follow(member, message);
    }
    member->count = count > 0 ? count : 0;
}

int member_poll(struct member *member, uint32_t capacity, int64_t timeout_ns)
{
    const uint32_t allowed = slack_of(member) > 0 ? MAY_WAIT : 0;
    member_prepare_poll(member);
    member->actor->waiting_consumer = member->consumer;
    const int count = CALL(allowed, weir_consumer_poll, member->consumer, member->batch, capacity,
                           sizeof *member->batch, timeout_ns);
    member_follow_batch(member, count);
    actor_end_wait(member->actor);
    return count;
}

static bool is_current(const struct member *member, struct seat seat)
{
    const struct position *position = &member->positions[seat.topic][seat.partition];
    return position->is_known &&
           position->incarnation == world.ledger->topics[seat.topic].incarnation;
}

/* A forced reset may have undone a commit that has just succeeded. */
static void note_commit(const struct member *member, struct seat seat, uint64_t offset,
                        bool is_confirmed)
{
    if (!is_current(member, seat)) {
        return;
    }
    if (!is_confirmed) {
        commits_attempt(world.ledger, seat, offset);
    } else if (is_undisturbed(member,
                              member->positions[seat.topic][seat.partition].forced_resets)) {
        commits_confirm(world.ledger, seat, offset);
    }
}

static void note_commits(const struct member *member, bool is_confirmed)
{
    for (uint32_t at = 0; at < LEDGER_TOPICS * LEDGER_PARTITIONS; at++) {
        const struct seat seat = {member->group, at / LEDGER_PARTITIONS, at % LEDGER_PARTITIONS};
        note_commit(member, seat,
                    most_committable(member, &member->positions[seat.topic][seat.partition]),
                    is_confirmed);
    }
}

int member_commit(struct member *member)
{
    note_commits(member, false);
    const int result = PROMPT_CALL(MAY(WEIR_E_FENCED), weir_consumer_commit, member->consumer);
    if (result == WEIR_OK && !folds(member)) {
        trial_trace("committed");
        note_commits(member, true);
    }
    record_tally(result == WEIR_E_FENCED ? "commits fenced" : "commits");
    return result;
}

void member_note_commit_through(const struct member *member, int index, bool is_confirmed)
{
    const struct weir_message *message = &member->batch[index];
    const struct seat seat = {member->group, catalog_find(world.ledger, message->topic),
                              message->partition};
    note_commit(member, seat, message->next_offset, is_confirmed);
}

void member_commit_through(struct member *member, int index)
{
    member_note_commit_through(member, index, false);
    if (PROMPT_CALL(MAY(WEIR_E_FENCED), weir_consumer_commit_through, member->consumer,
                    &member->batch[index]) == WEIR_OK) {
        member_note_commit_through(member, index, true);
    }
}
