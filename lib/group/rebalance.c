#include "group/rebalance.h"

#include "group/assign.h"
#include "group/member.h"

static void tell(struct weir_member *member)
{
    if (member != NULL) {
        member->has_news = true;
        weir_waiter_signal(&member->coordinator->work->waiters[member->client->slot]);
    }
}

void weir_seat_hand_over(struct weir_coordinator *coordinator, struct weir_seat *seat)
{
    seat->owner = seat->heir;
    coordinator->next_tenure += coordinator->next_tenure == UINT32_MAX ? 2 : 1;
    seat->tenure = coordinator->next_tenure;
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

void weir_group_reassign(struct weir_coordinator *coordinator, struct weir_group *group)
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
        coordinator->is_watching_members = false;
        weir_work_wake(coordinator->work, WEIR_SLOT_TENDER);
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
                weir_seat_hand_over(coordinator, seat);
            }
        }
    }
    weir_sys_free(puzzle.members);
}
