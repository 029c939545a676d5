#include "group/member.h"

#include "group/rebalance.h"

static void revoke_assignments(const struct weir_member *member)
{
    weir_assert(weir_holds_rank(WEIR_RANK_REGISTRY));
    for (size_t at = 0; at < member->membership_count; at++) {
        const struct weir_subscription *subscription = member->memberships[at].subscription;
        for (uint32_t partition = 0; partition < subscription->partitions; partition++) {
            struct weir_assignment *assignment = &subscription->assignments[partition];
            if (assignment->next_owner == member) {
                assignment->next_owner = NULL;
            }
            if (assignment->owner == member) {
                assignment->owner = NULL;
                weir_bitset_add(&member->memberships[at].changed, partition);
            }
        }
    }
    weir_group_reassign(member->coordinator, member->group);
}

static int subscribe(struct weir_member *member, size_t at, const char *name, bool from_end,
                     bool *is_new, struct weir_error *error)
{
    struct weir_coordinator *coordinator = member->coordinator;
    struct weir_topic *topic = weir_topic_named(coordinator->registry, name);
    if (topic == NULL) {
        return weir_fail(error, WEIR_E_NOT_FOUND, "the topic \"%s\" has been deleted", name);
    }
    struct weir_subscription *subscription = weir_group_subscribe(coordinator, member->group, name);
    if (subscription == NULL) {
        return weir_fail_memory(error);
    }
    member->memberships[at].subscription = subscription;
    if (subscription->topic == NULL) {
        const bool was_replaced = subscription->id != 0;
        if (!weir_subscription_bind(coordinator, subscription, topic,
                                    was_replaced ? WEIR_COMMIT_REPLACED : 0)) {
            return weir_fail_memory(error);
        }
        weir_lock(&coordinator->registry->lock);
        for (uint32_t partition = 0;
             from_end && !was_replaced && partition < subscription->partitions; partition++) {
            subscription->assignments[partition].commit.offset =
                atomic_load(&weir_topic_log(topic, partition)->end);
        }
        weir_unlock(&coordinator->registry->lock);
        *is_new = true;
    }
    return weir_cursors_make(coordinator, subscription, error);
}

void weir_member_init(struct weir_member *member, struct weir_coordinator *coordinator,
                      const struct weir_member_options *options)
{
    member->coordinator = coordinator;
    member->client = options->client;
    member->memberships = options->memberships;
    member->membership_count = options->membership_count;
    member->stall_timeout_ns = options->stall_timeout_ns;
    member->counts_attempts = options->counts_attempts;
    atomic_store(&member->presence, WEIR_MEMBER_AWAY);
}

int weir_member_subscribe(struct weir_member *member, const char *group, const char *const *topics,
                          bool from_end, struct weir_error *error)
{
    weir_assert(weir_holds_rank(WEIR_RANK_CATALOG));
    struct weir_coordinator *coordinator = member->coordinator;
    bool is_new = false;
    int code = weir_group_obtain(coordinator, group, &member->group, error);
    if (code < 0) {
        return code;
    }
    for (size_t at = 0; at < member->membership_count && code == WEIR_OK; at++) {
        code = subscribe(member, at, topics[at], from_end, &is_new, error);
    }
    if (code < 0) {
        weir_group_withdraw(coordinator, member->group);
        member->group = NULL;
        return code;
    }
    weir_group_confirm(member->group);
    if (!is_new || group[0] == '\0') {
        return 0;
    }
    weir_groups_update_lowest_commits(coordinator);
    return 1;
}

void weir_member_join(struct weir_member *member)
{
    weir_assert(weir_holds_rank(WEIR_RANK_CATALOG));
    struct weir_coordinator *coordinator = member->coordinator;
    weir_lock(&coordinator->registry->lock);
    member->next = member->group->members;
    member->group->members = member;
    member->group->member_count++;
    weir_group_reassign(coordinator, member->group);
    weir_unlock(&coordinator->registry->lock);
}

void weir_member_leave(struct weir_member *member)
{
    struct weir_coordinator *coordinator = member->coordinator;
    weir_lock(&coordinator->registry->lock);
    struct weir_member **link = &member->group->members;
    while (*link != member) {
        weir_assert(*link != NULL);
        link = &(*link)->next;
    }
    *link = member->next;
    weir_assert(member->group->member_count > 0);
    member->group->member_count--;
    revoke_assignments(member);
    weir_unlock(&coordinator->registry->lock);
    weir_cursors_copy_close(&member->copy);
}

bool weir_member_settle_group(struct weir_member *member)
{
    weir_lock(&member->coordinator->registry->lock);
    if (member->group->is_unsettled) {
        weir_group_reassign(member->coordinator, member->group);
    }
    const bool is_settled = !member->group->is_unsettled;
    weir_unlock(&member->coordinator->registry->lock);
    return is_settled;
}

void weir_member_enter_poll(struct weir_member *member)
{
    if (atomic_exchange(&member->presence, WEIR_MEMBER_POLLING) == WEIR_MEMBER_STALLED) {
        weir_lock(&member->coordinator->registry->lock);
        atomic_store(&member->is_stalled, false);
        weir_group_reassign(member->coordinator, member->group);
        weir_unlock(&member->coordinator->registry->lock);
    }
}

void weir_member_leave_poll(struct weir_member *member, bool is_parked)
{
    /* weir_members_watch clears its flag before it looks, so it sees this or is woken. */
    atomic_store(&member->presence, is_parked ? WEIR_MEMBER_PARKED : WEIR_MEMBER_AWAY);
    if (!is_parked && atomic_load(&member->has_peers) &&
        !atomic_load(&member->coordinator->is_watching_members)) {
        weir_work_wake_drainers(member->coordinator->work);
    }
}

/* Returns when the member would be stalled. */
static int64_t watch_member(struct weir_member *member, int64_t now_ns)
{
    weir_assert(weir_holds_rank(WEIR_RANK_REGISTRY));
    const struct weir_waiter *waiter = &member->coordinator->work->waiters[member->client->slot];
    int64_t presence = atomic_load(&member->presence);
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
        atomic_store(&member->is_stalled, true);
        revoke_assignments(member);
        weir_member_notify(member);
    }
    return due_ns;
}

int64_t weir_members_watch(struct weir_coordinator *coordinator)
{
    /* Shifted, so that as a presence it cannot be taken for one of the states. */
    const int64_t now_ns = weir_clock_now_ns() + WEIR_MEMBER_STALLED + 1;
    int64_t due_ns = WEIR_NEVER;
    int64_t tick_ns = WEIR_NEVER;
    weir_lock(&coordinator->registry->lock);
    atomic_store(&coordinator->is_watching_members, false);
    for (struct weir_group *group = coordinator->groups; group != NULL; group = group->next) {
        if (group->is_unsettled) {
            weir_group_reassign(coordinator, group);
        }
        if (group->is_unsettled) {
            due_ns = weir_clock_earlier(due_ns, now_ns + WEIR_RETRY_NS);
        }
        for (struct weir_member *member = group->members;
             member != NULL && atomic_load(&member->has_peers); member = member->next) {
            due_ns = weir_clock_earlier(due_ns, watch_member(member, now_ns));
            tick_ns = weir_clock_earlier(tick_ns, member->stall_timeout_ns / 4);
        }
    }
    atomic_store(&coordinator->is_watching_members, due_ns != WEIR_NEVER);
    weir_unlock(&coordinator->registry->lock);
    return due_ns == WEIR_NEVER ? due_ns
                                : weir_clock_earlier(due_ns, weir_clock_after(now_ns, tick_ns));
}

struct weir_topic *weir_member_topic(const struct weir_member *member, size_t subscription)
{
    weir_lock(&member->coordinator->registry->lock);
    struct weir_topic *topic = member->memberships[subscription].subscription->topic;
    if (topic != NULL) {
        weir_topic_retain(topic);
    }
    weir_unlock(&member->coordinator->registry->lock);
    return topic;
}

static struct weir_assignment *assignment_of(const struct weir_member *member,
                                             const struct weir_lease *lease)
{
    weir_assert(weir_holds_rank(WEIR_RANK_REGISTRY));
    const struct weir_subscription *subscription =
        member->memberships[lease->subscription].subscription;
    if (subscription->topic != lease->topic) {
        return NULL;
    }
    weir_assert(lease->partition < subscription->partitions);
    struct weir_assignment *assignment = &subscription->assignments[lease->partition];
    return assignment->owner == member ? assignment : NULL;
}

/* NULL if the lease's tenure is over. */
static struct weir_assignment *held_assignment(const struct weir_member *member,
                                               const struct weir_lease *lease)
{
    struct weir_assignment *assignment = assignment_of(member, lease);
    return assignment != NULL && assignment->tenure == lease->tenure ? assignment : NULL;
}

bool weir_member_look(const struct weir_member *member, struct weir_lease *lease,
                      struct weir_commit *commit)
{
    weir_lock(&member->coordinator->registry->lock);
    const struct weir_assignment *assignment = assignment_of(member, lease);
    const bool must_yield =
        assignment != NULL && assignment->next_owner != member && assignment->next_owner != NULL;
    lease->tenure = assignment == NULL ? 0 : assignment->tenure;
    if (assignment != NULL) {
        *commit = assignment->commit;
    }
    weir_unlock(&member->coordinator->registry->lock);
    return must_yield;
}

void weir_member_yield(struct weir_member *member, const struct weir_lease *lease)
{
    weir_lock(&member->coordinator->registry->lock);
    if (held_assignment(member, lease) != NULL) {
        weir_assignment_hand_over(member->coordinator,
                                  member->memberships[lease->subscription].subscription,
                                  lease->partition);
    }
    weir_unlock(&member->coordinator->registry->lock);
}

/* Gives the commit its version and makes it the group's. Returns false if the tenure is over. */
static bool begin_saving(const struct weir_member *member, const struct weir_lease *lease,
                         struct weir_commit *commit)
{
    struct weir_subscription *subscription = member->memberships[lease->subscription].subscription;
    weir_lock(&member->coordinator->registry->lock);
    struct weir_assignment *assignment = held_assignment(member, lease);
    if (assignment != NULL) {
        subscription->saving = assignment;
        subscription->saved_offset = assignment->commit.offset;
        commit->version = assignment->commit.version + 1;
        assignment->commit = *commit;
    }
    weir_unlock(&member->coordinator->registry->lock);
    return assignment != NULL;
}

static void end_saving(const struct weir_member *member, const struct weir_lease *lease)
{
    weir_lock(&member->coordinator->registry->lock);
    member->memberships[lease->subscription].subscription->saving = NULL;
    (void)weir_groups_update_lowest_commit(member->coordinator, lease->topic, lease->partition);
    weir_unlock(&member->coordinator->registry->lock);
}

static void announce_commit(struct weir_work *work, struct weir_topic *topic, bool is_saved)
{
    weir_work_edited(work);
    if (!is_saved) {
        weir_work_ask_checkpoint(work);
    }
    weir_topic_note_commit(topic);
}

bool weir_member_store(struct weir_member *member, const struct weir_lease *lease,
                       const struct weir_commit *commit)
{
    struct weir_coordinator *coordinator = member->coordinator;
    struct weir_subscription *subscription = member->memberships[lease->subscription].subscription;
    struct weir_commit saved = *commit;
    weir_lock(&subscription->cursors_lock);
    const bool owns = begin_saving(member, lease, &saved);
    if (owns) {
        /* This may wait for the disk in a page fault, so the registry's lock is not held. */
        weir_commit_save(&saved, &subscription->file, lease->partition);
        end_saving(member, lease);
    }
    const uint64_t id = subscription->id;
    bool is_saved = subscription->file.memory != NULL;
    weir_unlock(&subscription->cursors_lock);
    if (owns && member->group->name[0] != '\0') {
        if (is_saved && member->counts_attempts && coordinator->rings->is_outside) {
            is_saved =
                weir_cursors_copy_write(&member->copy, coordinator, id, lease->partition, &saved);
        }
        announce_commit(coordinator->work, lease->topic, is_saved);
    }
    return owns;
}

void weir_member_clear_changes(struct weir_member *member)
{
    atomic_store(&member->has_changes, false);
}

void weir_member_look_again(struct weir_member *member, const struct weir_lease *lease)
{
    weir_bitset_add(&member->memberships[lease->subscription].changed, lease->partition);
    atomic_store(&member->has_changes, true);
}

void weir_member_recall_owned(struct weir_member *member, size_t subscription)
{
    struct weir_membership *membership = &member->memberships[subscription];
    weir_lock(&member->coordinator->registry->lock);
    for (uint32_t partition = 0; partition < membership->subscription->partitions; partition++) {
        if (membership->subscription->assignments[partition].owner == member) {
            weir_bitset_add(&membership->changed, partition);
        }
    }
    weir_unlock(&member->coordinator->registry->lock);
}
