/* Members of groups that churn and stall, plain, folding or rejecting, and a reader that seeks. */
#include <string.h>

#include "actors.h"
#include "member.h"
#include "system.h"

#define LONGEST_SPIN_NS (200 * MICROSECOND)

struct habits {
    void (*choose_options)(struct member *member);
    uint32_t commit_odds;
    bool uses_descriptor;
    bool is_draining; /* it was opened after the sources had stopped */
};

static void choose_common_options(struct member *member)
{
    struct dice *dice = &member->actor->dice;
    member->options = (struct weir_consumer_options){0};
    if (actor_must_drain()) {
        return;
    }
    member->options.flags |= dice_one_in(dice, 6) ? WEIR_CONSUMER_DURABLE : 0;
    member->options.flags |= dice_one_in(dice, 10) ? WEIR_CONSUMER_SPIN : 0;
    member->options.linger_ns = dice_one_in(dice, 6) ? world.life.pace_ns / 2 : 0;
    member->options.stall_timeout_ns = dice_one_in(dice, 2) ? 3 * world.life.pace_ns : 0;
}

static int32_t rank_by_serial(void *context, const struct weir_message *message)
{
    (void)context;
    return (int32_t)(ledger_read_serial(message) % 3);
}

static void choose_folding(struct member *member)
{
    struct dice *dice = &member->actor->dice;
    choose_common_options(member);
    member->options.catch_up_messages = dice_one_in(dice, 3) ? 20 : 0;
    member->options.fold_window_ns = draw_scale(dice, 8 * world.life.pace_ns);
    member->options.fold_keys = dice_one_in(dice, 3) ? 4 : 64;
    member->options.fold_message_bytes = dice_one_in(dice, 2) ? 2048 : 0;
    member->options.fold_rank = dice_one_in(dice, 2) ? rank_by_serial : NULL;
}

static void choose_dead_letters(struct member *member)
{
    choose_common_options(member);
    member->options.dead_letter_topic = LETTERS;
    member->options.max_attempts = 1 + dice_below(&member->actor->dice, 3);
    if (!actor_must_drain() && dice_one_in(&member->actor->dice, 2)) {
        member->options.retry_min_ns = draw_scale(&member->actor->dice, world.life.pace_ns);
    }
}

static void join(struct member *member, struct habits *habits)
{
    struct dice *dice = &member->actor->dice;
    uint32_t topics = world.plan.group_topics[member->group];
    habits->is_draining = actor_must_drain();
    habits->uses_descriptor = dice_one_in(dice, 4);
    habits->commit_odds = 1;
    habits->choose_options(member);
    if (!habits->is_draining && dice_one_in(dice, 4)) {
        topics &= (uint32_t)dice_roll(dice);
    }
    if (!habits->is_draining && dice_one_in(dice, 3)) {
        habits->commit_odds = dice_one_in(dice, 3) ? 1000 : 4;
    }
    if (member_open(member, topics) == WEIR_OK) {
        record_tally("members joined");
    }
}

/* Orders that change during the poll do not end a wait that begins after it. */
static int poll_by_descriptor(struct member *member, const struct habits *habits, uint32_t capacity,
                              int64_t timeout_ns)
{
    const int count = member_poll(member, capacity, 0);
    const int fd = count == 0 ? CALL(0, weir_consumer_fd, member->consumer) : -1;
    if (fd >= 0 && timeout_ns != 0 && actor_goes_on(member->actor) &&
        habits->is_draining == actor_must_drain()) {
        record_tally("waits on a consumer's descriptor");
        system_await_descriptor(fd, timeout_ns < 0 ? NEVER : scheduler_now() + timeout_ns);
    }
    return count;
}

/* An endless wait shows a lost wake-up, but a poll that sends off a dead letter needs a commit. */
static int64_t choose_timeout(struct member *member, const struct habits *habits)
{
    if ((member->options.flags & WEIR_CONSUMER_SPIN) != 0) {
        return draw_scale(&member->actor->dice, LONGEST_SPIN_NS);
    }
    if (!habits->is_draining) {
        return actor_draw_timeout(member->actor);
    }
    return member->options.dead_letter_topic != NULL ? 4 * world.life.pace_ns : WEIR_FOREVER;
}

static void commit_somehow(struct member *member, const struct habits *habits)
{
    struct dice *dice = &member->actor->dice;
    const bool is_plain = habits->choose_options == choose_common_options;
    if (!dice_one_in(dice, habits->commit_odds)) {
        return;
    }
    if (is_plain && !habits->is_draining && member->count > 0 && dice_one_in(dice, 4)) {
        member_commit_through(member, (int)dice_below(dice, (uint32_t)member->count));
    } else {
        member_commit(member);
    }
}

static void make_trouble(struct member *member)
{
    const uint32_t choice = dice_below(&member->actor->dice, 48);
    if (choice < 2) {
        member_close(member);
    } else if (choice < 4) {
        weir_consumer_release(member->consumer);
    } else if (choice < 6) {
        weir_consumer_close_windows(member->consumer);
    }
    if (choice == 0 || choice == 2 || choice == 6) {
        actor_rest(member->actor, 8);
    }
}

static void take_turn(struct member *member, const struct habits *habits)
{
    struct actor *actor = member->actor;
    const uint32_t capacity = dice_one_in(&actor->dice, 6) ? 2 : MOST_BATCH;
    const int64_t timeout_ns = choose_timeout(member, habits);
    const int count = habits->uses_descriptor
                          ? poll_by_descriptor(member, habits, capacity, timeout_ns)
                          : member_poll(member, capacity, timeout_ns);
    if (!habits->is_draining && dice_one_in(&actor->dice, 20)) {
        actor_rest(actor, 3);
    }
    commit_somehow(member, habits);
    if (!habits->is_draining) {
        make_trouble(member);
    }
    if (count < 0 || (!habits->is_draining && count < MOST_BATCH / 2)) {
        actor_rest(actor, 1);
    }
}

static void serve(struct actor *actor, uint32_t group, void (*choose_options)(struct member *))
{
    struct member member = {.actor = actor, .group = group};
    struct habits habits = {.choose_options = choose_options};
    world.life.groups[group].is_served = true;
    /* Now and then a group stays away, and its topics fill. */
    if (dice_one_in(&actor->dice, 5)) {
        actor_rest(actor, 30);
    }
    while (actor_goes_on(actor)) {
        if (world.life.groups[group].is_claimed || habits.is_draining != actor_must_drain() ||
            (habits.is_draining && member.topics != member_present_topics(group))) {
            member_close(&member);
        }
        if (member.consumer == NULL) {
            join(&member, &habits);
        }
        if (member.consumer == NULL) {
            actor_rest(actor, 1);
        } else if (actor_goes_on(actor) && habits.is_draining == actor_must_drain()) {
            take_turn(&member, &habits);
        }
    }
    member_close(&member);
}

void act_consume(struct actor *actor)
{
    serve(actor, actor->number % 3 == 2 ? GROUP_SECOND : GROUP_FIRST, choose_common_options);
}

void act_fold(struct actor *actor)
{
    serve(actor, GROUP_FOLDING, choose_folding);
}

void act_reject(struct actor *actor)
{
    if (world.has_letters) {
        serve(actor, GROUP_POISON, choose_dead_letters);
    }
}

static void seek_somewhere(struct member *member)
{
    struct dice *dice = &member->actor->dice;
    const uint32_t whence = WEIR_SEEK_START + dice_below(dice, 4);
    const int64_t target = whence == WEIR_SEEK_TIME && member->count > 0
                               ? member->batch[0].timestamp_ns
                               : (int64_t)dice_below(dice, 200);
    record_tally("seeks");
    CALL(MAY(WEIR_E_INVALID) | MAY_BE_GONE | MAY(WEIR_E_FENCED), weir_consumer_seek,
         member->consumer, NULL, WEIR_ALL_PARTITIONS, whence, target);
    PROMPT_CALL(MAY_BE_GONE | MAY(WEIR_E_FENCED), weir_consumer_stop_at, member->consumer, NULL,
                WEIR_ALL_PARTITIONS, dice_one_in(dice, 4) ? (uint64_t)target + 50 : UINT64_MAX);
    memset(member->positions, 0, sizeof member->positions);
}

void act_browse(struct actor *actor)
{
    struct member member = {.actor = actor, .group = NO_GROUP};
    for (; actor_goes_on(actor); actor_rest(actor, 1)) {
        struct weir_consumer_stats stats = {.size = sizeof stats};
        if (member.consumer == NULL) {
            member.options.flags = dice_one_in(&actor->dice, 2) ? WEIR_CONSUMER_FROM_END : 0;
            member_open(&member, 1U << actor_draw_topic(actor));
            continue;
        }
        member_poll(&member, MOST_BATCH, actor_draw_timeout(actor));
        PROMPT_CALL(0, weir_consumer_get_stats, member.consumer, &stats);
        if (dice_one_in(&actor->dice, 4)) {
            seek_somewhere(&member);
        } else if (dice_one_in(&actor->dice, 10)) {
            member_close(&member);
        }
    }
    member_close(&member);
}
