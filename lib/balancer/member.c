#include "balancer/member.h"

#include "balancer/assign.h"
#include "balancer/checkpoint.h"

static void tell(struct weir_member *member)
{
    if (member != NULL) {
        member->has_news = true;
        weir_waiter_signal(&member->balancer->site.waiters[member->client->slot]);
    }
}

static void hand_over(struct weir_balancer *balancer, struct weir_seat *seat)
{
    seat->owner = seat->heir;
    balancer->next_tenure += balancer->next_tenure == UINT32_MAX ? 2 : 1;
    seat->tenure = balancer->next_tenure;
    tell(seat->owner);
}

static bool subscribes(const struct weir_member *member, const struct weir_subscription *one)
{
    for (size_t at = 0; at < member->subscription_count; at++) {
        if (member->subscriptions[at] == one) {
            return true;
        }
    }
    return false;
}

/* The arguments of weir_assign, in one allocation. */
struct puzzle {
    struct weir_member **members;
    uint32_t *topics;
    bool *eligible;
    struct weir_assignment assignment;
};

static bool allocate_puzzle(struct puzzle *puzzle, const struct weir_group *group)
{
    size_t partitions = 0;
    size_t topics = 0;
    uint32_t members = 0;
    for (const struct weir_subscription *one = group->subscriptions; one != NULL; one = one->next) {
        partitions += one->partitions;
        topics++;
    }
    for (struct weir_member *member = group->members; member != NULL; member = member->next) {
        member->index = member->is_stalled ? WEIR_NOBODY : members++;
    }
    puzzle->members = weir_sys_allocate(members * (sizeof(struct weir_member *) + topics) +
                                        (2 * partitions + members) * sizeof(uint32_t));
    if (puzzle->members == NULL) {
        return false;
    }
    puzzle->topics = (uint32_t *)(void *)(puzzle->members + members);
    puzzle->eligible = (bool *)(puzzle->topics + 2 * partitions + members);
    puzzle->assignment = (struct weir_assignment){.members = members,
                                                  .partitions = partitions,
                                                  .topics = puzzle->topics,
                                                  .eligible = puzzle->eligible,
                                                  .owners = puzzle->topics + partitions,
                                                  .loads = puzzle->topics + 2 * partitions};
    return true;
}

static void pose(const struct puzzle *puzzle, const struct weir_group *group)
{
    size_t next = 0;
    uint32_t topic = 0;
    for (const struct weir_subscription *one = group->subscriptions; one != NULL;
         one = one->next, topic++) {
        for (struct weir_member *member = group->members; member != NULL; member = member->next) {
            if (member->index != WEIR_NOBODY) {
                puzzle->members[member->index] = member;
                puzzle->eligible[(size_t)topic * puzzle->assignment.members + member->index] =
                    subscribes(member, one);
            }
        }
        for (uint32_t partition = 0; partition < one->partitions; partition++, next++) {
            const struct weir_member *heir = one->seats[partition].heir;
            puzzle->topics[next] = topic;
            puzzle->assignment.owners[next] = heir == NULL ? WEIR_NOBODY : heir->index;
        }
    }
}

void weir_group_reassign(struct weir_balancer *balancer, struct weir_group *group)
{
    struct puzzle puzzle;
    for (struct weir_member *member = group->members; member != NULL; member = member->next) {
        member->has_company = group->member_count > 1;
        tell(member);
    }
    const bool was_unsettled = group->is_unsettled;
    group->is_unsettled = group->members != NULL && !allocate_puzzle(&puzzle, group);
    /* The watch tries again after a pause, so its own failure must not wake it. */
    if (group->is_unsettled ? !was_unsettled : group->member_count > 1) {
        balancer->is_watching_members = false;
        weir_site_wake(&balancer->site, WEIR_SLOT_TENDER);
    }
    if (group->members == NULL || group->is_unsettled) {
        return;
    }
    pose(&puzzle, group);
    weir_assign(&puzzle.assignment);
    const uint32_t *owner = puzzle.assignment.owners;
    for (const struct weir_subscription *one = group->subscriptions; one != NULL; one = one->next) {
        for (uint32_t partition = 0; partition < one->partitions; partition++, owner++) {
            struct weir_seat *seat = &one->seats[partition];
            seat->heir = *owner == WEIR_NOBODY ? NULL : puzzle.members[*owner];
            if (seat->owner == NULL && seat->heir != NULL) {
                hand_over(balancer, seat);
            }
        }
    }
    weir_sys_free(puzzle.members);
}

static void vacate(const struct weir_member *member)
{
    for (size_t at = 0; at < member->subscription_count; at++) {
        const struct weir_subscription *one = member->subscriptions[at];
        for (struct weir_seat *seat = one->seats;
             one->seats != NULL && seat < one->seats + one->partitions; seat++) {
            seat->heir = seat->heir == member ? NULL : seat->heir;
            seat->owner = seat->owner == member ? NULL : seat->owner;
        }
    }
    weir_group_reassign(member->balancer, member->group);
}

static int subscribe(struct weir_member *member, size_t at, const char *name, bool from_end,
                     bool *is_new, struct weir_error *error)
{
    struct weir_balancer *balancer = member->balancer;
    struct weir_topic *topic = weir_topic_named(balancer, name);
    if (topic == NULL) {
        return weir_fail(error, WEIR_E_NOT_FOUND, "the topic \"%s\" has been deleted", name);
    }
    struct weir_subscription *one = weir_group_subscribe(balancer, member->group, name);
    if (one == NULL) {
        return weir_fail_memory(error);
    }
    member->subscriptions[at] = one;
    if (one->topic == NULL) {
        const bool was_replaced = one->id != 0;
        if (!weir_subscription_bind(balancer, one, topic,
                                    was_replaced ? WEIR_COMMIT_REPLACED : 0)) {
            return weir_fail_memory(error);
        }
        weir_lock(&balancer->lock);
        for (uint32_t partition = 0; from_end && !was_replaced && partition < one->partitions;
             partition++) {
            one->seats[partition].commit.offset = weir_topic_log(topic, partition)->end;
        }
        weir_unlock(&balancer->lock);
        *is_new = true;
    }
    return weir_cursors_make(balancer, one, error);
}

int weir_member_join(struct weir_member *member, const char *group, const char *const *topics,
                     bool from_end, struct weir_error *error)
{
    struct weir_balancer *balancer = member->balancer;
    bool is_new = false;
    member->presence = WEIR_MEMBER_AWAY;
    weir_lock(&balancer->admin);
    int code = weir_group_obtain(balancer, group, &member->group, error);
    for (size_t at = 0; at < member->subscription_count && code == WEIR_OK; at++) {
        code = subscribe(member, at, topics[at], from_end, &is_new, error);
    }
    if (code == WEIR_OK) {
        weir_group_confirm(member->group);
    }
    if (code == WEIR_OK && is_new && group[0] != '\0') {
        weir_groups_set_floors(balancer);
        /* On a failing disk reading must go on; the failure is latched and the checkpoint owed. */
        (void)weir_checkpoint(balancer, NULL);
    }
    if (code == WEIR_OK) {
        weir_lock(&balancer->lock);
        member->next = member->group->members;
        member->group->members = member;
        member->group->member_count++;
        weir_group_reassign(balancer, member->group);
        weir_unlock(&balancer->lock);
    } else if (member->group != NULL) {
        weir_group_withdraw(balancer, member->group);
        member->group = NULL;
    }
    weir_unlock(&balancer->admin);
    return code;
}

void weir_member_leave(struct weir_member *member)
{
    struct weir_balancer *balancer = member->balancer;
    const bool is_private = member->group->name[0] == '\0';
    weir_lock(&balancer->lock);
    struct weir_member **link = &member->group->members;
    while (*link != member) {
        link = &(*link)->next;
    }
    *link = member->next;
    member->group->member_count--;
    vacate(member);
    weir_unlock(&balancer->lock);
    weir_cursors_copy_close(&member->copy);
    if (is_private) {
        weir_lock(&balancer->admin);
        weir_group_unlist(balancer, member->group);
        weir_group_destroy(balancer, member->group, false);
        member->group = NULL;
        weir_unlock(&balancer->admin);
    }
}

void weir_member_enter_poll(struct weir_member *member)
{
    if (atomic_exchange(&member->presence, WEIR_MEMBER_POLLING) == WEIR_MEMBER_STALLED) {
        weir_lock(&member->balancer->lock);
        member->is_stalled = false;
        weir_group_reassign(member->balancer, member->group);
        weir_unlock(&member->balancer->lock);
    }
}

void weir_member_leave_poll(struct weir_member *member, bool is_parked)
{
    /* The watch clears its flag before it looks, so it sees this or is woken. */
    member->presence = is_parked ? WEIR_MEMBER_PARKED : WEIR_MEMBER_AWAY;
    if (!is_parked && member->has_company && !member->balancer->is_watching_members) {
        weir_site_wake(&member->balancer->site, WEIR_SLOT_TENDER);
    }
}

/* Returns when the member would be stalled. */
static int64_t watch_member(struct weir_member *member, int64_t now_ns)
{
    const struct weir_waiter *waiter = &member->balancer->site.waiters[member->client->slot];
    int64_t presence = member->presence;
    if (presence == WEIR_MEMBER_POLLING || presence == WEIR_MEMBER_STALLED ||
        (presence == WEIR_MEMBER_PARKED && !weir_waiter_is_signalled(waiter))) {
        return WEIR_NEVER;
    }
    if (presence < WEIR_MEMBER_STALLED) {
        (void)atomic_compare_exchange_strong(&member->presence, &presence, now_ns);
        return weir_clock_after(now_ns, member->stall_timeout_ns);
    }
    const int64_t due_ns = weir_clock_after(presence, member->stall_timeout_ns);
    if (due_ns <= now_ns &&
        atomic_compare_exchange_strong(&member->presence, &presence, WEIR_MEMBER_STALLED)) {
        member->is_stalled = true;
        vacate(member);
    }
    return due_ns;
}

int64_t weir_members_watch(struct weir_balancer *balancer)
{
    const int64_t now_ns = weir_clock_now_ns() + WEIR_MEMBER_STALLED + 1;
    int64_t due_ns = WEIR_NEVER;
    int64_t tick_ns = WEIR_NEVER;
    weir_lock(&balancer->lock);
    balancer->is_watching_members = false;
    for (struct weir_group *group = balancer->groups; group != NULL; group = group->next) {
        if (group->is_unsettled) {
            weir_group_reassign(balancer, group);
        }
        if (group->is_unsettled) {
            due_ns = weir_clock_earlier(due_ns, now_ns + WEIR_RETRY_NS);
        }
        for (struct weir_member *member = group->members; member != NULL && member->has_company;
             member = member->next) {
            due_ns = weir_clock_earlier(due_ns, watch_member(member, now_ns));
            tick_ns = weir_clock_earlier(tick_ns, member->stall_timeout_ns / 4);
        }
    }
    balancer->is_watching_members = due_ns != WEIR_NEVER;
    weir_unlock(&balancer->lock);
    return due_ns == WEIR_NEVER ? due_ns
                                : weir_clock_earlier(due_ns, weir_clock_after(now_ns, tick_ns));
}

struct weir_topic *weir_member_topic(const struct weir_member *member, size_t subscription)
{
    weir_lock(&member->balancer->lock);
    struct weir_topic *topic = member->subscriptions[subscription]->topic;
    if (topic != NULL) {
        topic->references++;
    }
    weir_unlock(&member->balancer->lock);
    return topic;
}

static struct weir_seat *seat_of(const struct weir_member *member, const struct weir_hold *hold)
{
    const struct weir_subscription *one = member->subscriptions[hold->subscription];
    struct weir_seat *seat = one->topic == hold->topic ? &one->seats[hold->partition] : NULL;
    return seat != NULL && seat->owner == member ? seat : NULL;
}

bool weir_member_look(const struct weir_member *member, struct weir_hold *hold,
                      struct weir_commit *commit)
{
    weir_lock(&member->balancer->lock);
    const struct weir_seat *seat = seat_of(member, hold);
    const bool must_yield = seat != NULL && seat->heir != member && seat->heir != NULL;
    hold->tenure = seat == NULL ? 0 : seat->tenure;
    if (seat != NULL) {
        *commit = seat->commit;
    }
    weir_unlock(&member->balancer->lock);
    return must_yield;
}

void weir_member_yield(struct weir_member *member, const struct weir_hold *hold)
{
    weir_lock(&member->balancer->lock);
    struct weir_seat *seat = seat_of(member, hold);
    if (seat != NULL && seat->tenure == hold->tenure) {
        hand_over(member->balancer, seat);
    }
    weir_unlock(&member->balancer->lock);
}

bool weir_member_store(struct weir_member *member, const struct weir_hold *hold,
                       const struct weir_commit *commit)
{
    struct weir_balancer *balancer = member->balancer;
    struct weir_topic *topic = hold->topic;
    const struct weir_subscription *subscription = member->subscriptions[hold->subscription];
    struct weir_commit saved = *commit;
    weir_lock(&balancer->lock);
    struct weir_seat *seat = seat_of(member, hold);
    const bool owns = seat != NULL && seat->tenure == hold->tenure;
    if (owns) {
        saved.version = seat->commit.version + 1;
        seat->commit = saved;
        weir_commit_save(&saved, &subscription->file, hold->partition);
        (void)weir_groups_set_floor(topic, hold->partition);
    }
    const uint64_t id = subscription->id;
    bool is_saved = subscription->file.memory != NULL;
    weir_unlock(&balancer->lock);
    if (owns && member->group->name[0] != '\0') {
        if (is_saved && member->counts_attempts && balancer->has_rings_outside) {
            is_saved =
                weir_cursors_copy_write(&member->copy, balancer, id, hold->partition, &saved);
        }
        weir_balancer_edited(balancer);
        if (!is_saved) {
            weir_site_ask_checkpoint(&balancer->site);
        }
        if (topic->share.is_starved) {
            topic->share.is_starved = false;
        }
        weir_bell_ring(&balancer->site.room, balancer->site.waiters);
        if (topic->is_high || topic->is_stuck) {
            weir_site_wake(&balancer->site, WEIR_SLOT_TENDER);
        }
    }
    return owns;
}
