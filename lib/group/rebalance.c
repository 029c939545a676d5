#include "group/rebalance.h"

#include "group/assign.h"
#include "group/member.h"

void weir_member_notify(struct weir_member *member)
{
    atomic_store(&member->has_changes, true);
    weir_waiter_signal(&member->coordinator->work->waiters[member->client->slot]);
}

/* NULL if the member does not read that topic. */
static struct weir_membership *membership_in(const struct weir_member *member,
                                             const struct weir_subscription *subscription)
{
    for (size_t at = 0; at < member->membership_count; at++) {
        if (member->memberships[at].subscription == subscription) {
            return &member->memberships[at];
        }
    }
    return NULL;
}

void weir_subscription_notify(const struct weir_subscription *subscription)
{
    weir_assert(weir_holds_rank(WEIR_RANK_REGISTRY));
    for (struct weir_member *member = subscription->group->members; member != NULL;
         member = member->next) {
        if (membership_in(member, subscription) != NULL) {
            weir_member_notify(member);
        }
    }
}

static void notify_owner(const struct weir_subscription *subscription, uint32_t partition)
{
    struct weir_member *owner = subscription->assignments[partition].owner;
    if (owner != NULL) {
        /* The bit before the flag: the consumer clears the flag before it takes bits. */
        weir_bitset_add(&membership_in(owner, subscription)->changed, partition);
        weir_member_notify(owner);
    }
}

void weir_assignment_hand_over(struct weir_coordinator *coordinator,
                               const struct weir_subscription *subscription, uint32_t partition)
{
    weir_assert(weir_holds(&coordinator->registry->lock));
    struct weir_assignment *assignment = &subscription->assignments[partition];
    assignment->owner = assignment->next_owner;
    coordinator->next_tenure++;
    if (coordinator->next_tenure == 0) {
        /* To a lease, 0 means that it has no tenure. */
        coordinator->next_tenure = 1;
    }
    assignment->tenure = coordinator->next_tenure;
    notify_owner(subscription, partition);
}

void weir_assignment_fence(const struct weir_subscription *subscription, uint32_t partition)
{
    weir_assert(weir_holds_rank(WEIR_RANK_REGISTRY));
    notify_owner(subscription, partition);
    subscription->assignments[partition].owner = NULL;
    subscription->assignments[partition].is_fenced = true;
}

/* The arguments of weir_assign, in one allocation. */
struct problem {
    struct weir_member **members;
    uint32_t *topics;
    bool *eligible;
    struct weir_assign_problem arguments;
};

static bool allocate_problem(struct problem *problem, const struct weir_group *group)
{
    size_t partitions = 0;
    size_t topics = 0;
    uint32_t members = 0;
    for (const struct weir_subscription *subscription = group->subscriptions; subscription != NULL;
         subscription = subscription->next) {
        partitions += subscription->partitions;
        topics++;
    }
    for (struct weir_member *member = group->members; member != NULL; member = member->next) {
        member->index = atomic_load(&member->is_stalled) ? WEIR_NOBODY : members++;
    }
    problem->members = weir_sys_allocate(members * (sizeof(struct weir_member *) + topics) +
                                         (2 * partitions + members) * sizeof(uint32_t));
    if (problem->members == NULL) {
        return false;
    }
    problem->topics = (uint32_t *)(void *)(problem->members + members);
    problem->eligible = (bool *)(problem->topics + 2 * partitions + members);
    problem->arguments = (struct weir_assign_problem){.members = members,
                                                      .partitions = partitions,
                                                      .topics = problem->topics,
                                                      .eligible = problem->eligible,
                                                      .owners = problem->topics + partitions,
                                                      .loads = problem->topics + 2 * partitions};
    return true;
}

static void fill_problem(const struct problem *problem, const struct weir_group *group)
{
    size_t next = 0;
    uint32_t topic = 0;
    for (const struct weir_subscription *subscription = group->subscriptions; subscription != NULL;
         subscription = subscription->next, topic++) {
        for (struct weir_member *member = group->members; member != NULL; member = member->next) {
            if (member->index != WEIR_NOBODY) {
                problem->members[member->index] = member;
                problem->eligible[(size_t)topic * problem->arguments.members + member->index] =
                    membership_in(member, subscription) != NULL;
            }
        }
        for (uint32_t partition = 0; partition < subscription->partitions; partition++, next++) {
            const struct weir_member *next_owner = subscription->assignments[partition].next_owner;
            problem->topics[next] = topic;
            problem->arguments.owners[next] = next_owner == NULL ? WEIR_NOBODY : next_owner->index;
        }
    }
}

static void name_next_owner(struct weir_coordinator *coordinator,
                            const struct weir_subscription *subscription, uint32_t partition,
                            struct weir_member *next_owner)
{
    struct weir_assignment *assignment = &subscription->assignments[partition];
    const bool is_new = assignment->next_owner != next_owner;
    assignment->next_owner = next_owner;
    if (assignment->owner == NULL && next_owner != NULL && !assignment->is_fenced) {
        weir_assignment_hand_over(coordinator, subscription, partition);
    } else if (is_new) {
        notify_owner(subscription, partition);
    }
}

static void apply_solution(struct weir_coordinator *coordinator, const struct problem *problem,
                           const struct weir_group *group)
{
    const uint32_t *owner = problem->arguments.owners;
    for (const struct weir_subscription *subscription = group->subscriptions; subscription != NULL;
         subscription = subscription->next) {
        for (uint32_t partition = 0; partition < subscription->partitions; partition++, owner++) {
            name_next_owner(coordinator, subscription, partition,
                            *owner == WEIR_NOBODY ? NULL : problem->members[*owner]);
        }
    }
}

void weir_group_reassign(struct weir_coordinator *coordinator, struct weir_group *group)
{
    weir_assert(weir_holds(&coordinator->registry->lock));
    struct problem problem;
    for (struct weir_member *member = group->members; member != NULL; member = member->next) {
        atomic_store(&member->has_peers, group->member_count > 1);
    }
    const bool was_unsettled = group->is_unsettled;
    group->is_unsettled = group->members != NULL && !allocate_problem(&problem, group);
    /* weir_members_watch tries again after a pause, so its own failure must not wake it. */
    if (group->is_unsettled ? !was_unsettled : group->member_count > 1) {
        atomic_store(&coordinator->is_watching_members, false);
        weir_work_wake_drainers(coordinator->work);
    }
    if (group->members == NULL || group->is_unsettled) {
        /* Their polls try too, since a lack of memory must not pass for a lack of messages. */
        for (struct weir_member *member = group->members; member != NULL; member = member->next) {
            weir_member_notify(member);
        }
        return;
    }
    fill_problem(&problem, group);
    weir_assign(&problem.arguments);
    apply_solution(coordinator, &problem, group);
    weir_sys_free(problem.members);
}
