#include "group/rebalance.h"

#include "group/assign.h"
#include "group/member.h"

static void notify_member(struct weir_member *member)
{
    if (member != NULL) {
        atomic_store(&member->has_changes, true);
        weir_waiter_signal(&member->coordinator->work->waiters[member->client->slot]);
    }
}

void weir_assignment_hand_over(struct weir_coordinator *coordinator,
                               struct weir_assignment *assignment)
{
    weir_assert(weir_holds(&coordinator->registry->lock));
    assignment->owner = assignment->next_owner;
    coordinator->next_tenure++;
    if (coordinator->next_tenure == 0) {
        /* To a lease, 0 means that it has no tenure. */
        coordinator->next_tenure = 1;
    }
    assignment->tenure = coordinator->next_tenure;
    notify_member(assignment->owner);
}

static bool subscribes(const struct weir_member *member,
                       const struct weir_subscription *subscription)
{
    for (size_t at = 0; at < member->subscription_count; at++) {
        if (member->subscriptions[at] == subscription) {
            return true;
        }
    }
    return false;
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
                    subscribes(member, subscription);
            }
        }
        for (uint32_t partition = 0; partition < subscription->partitions; partition++, next++) {
            const struct weir_member *next_owner = subscription->assignments[partition].next_owner;
            problem->topics[next] = topic;
            problem->arguments.owners[next] = next_owner == NULL ? WEIR_NOBODY : next_owner->index;
        }
    }
}

void weir_group_reassign(struct weir_coordinator *coordinator, struct weir_group *group)
{
    weir_assert(weir_holds(&coordinator->registry->lock));
    struct problem problem;
    for (struct weir_member *member = group->members; member != NULL; member = member->next) {
        atomic_store(&member->has_peers, group->member_count > 1);
        notify_member(member);
    }
    const bool was_unsettled = group->is_unsettled;
    group->is_unsettled = group->members != NULL && !allocate_problem(&problem, group);
    /* weir_members_watch tries again after a pause, so its own failure must not wake it. */
    if (group->is_unsettled ? !was_unsettled : group->member_count > 1) {
        atomic_store(&coordinator->is_watching_members, false);
        weir_work_wake(coordinator->work, WEIR_SLOT_DRAINER);
    }
    if (group->members == NULL || group->is_unsettled) {
        return;
    }
    fill_problem(&problem, group);
    weir_assign(&problem.arguments);
    const uint32_t *owner = problem.arguments.owners;
    for (const struct weir_subscription *subscription = group->subscriptions; subscription != NULL;
         subscription = subscription->next) {
        for (uint32_t partition = 0; partition < subscription->partitions; partition++, owner++) {
            struct weir_assignment *assignment = &subscription->assignments[partition];
            assignment->next_owner = *owner == WEIR_NOBODY ? NULL : problem.members[*owner];
            if (assignment->owner == NULL && assignment->next_owner != NULL) {
                weir_assignment_hand_over(coordinator, assignment);
            }
        }
    }
    weir_sys_free(problem.members);
}
