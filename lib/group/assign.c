#include "group/assign.h"

static bool may_own(const struct weir_assign_problem *assignment, size_t partition, uint32_t member)
{
    return member < assignment->members &&
           assignment
               ->eligible[(size_t)assignment->topics[partition] * assignment->members + member];
}

static uint32_t lightest(const struct weir_assign_problem *assignment, size_t partition)
{
    uint32_t best = WEIR_NOBODY;
    for (uint32_t member = 0; member < assignment->members; member++) {
        if (may_own(assignment, partition, member) &&
            (best == WEIR_NOBODY || assignment->loads[member] < assignment->loads[best])) {
            best = member;
        }
    }
    return best;
}

/* Gives out the partitions with no owner, or else those of owners who have more than `level`. */
static bool spread(const struct weir_assign_problem *assignment, size_t level)
{
    bool has_moved = false;
    for (size_t partition = 0; partition < assignment->partitions; partition++) {
        const uint32_t owner = assignment->owners[partition];
        if (owner != WEIR_NOBODY && assignment->loads[owner] <= level) {
            continue;
        }
        const uint32_t next_owner = lightest(assignment, partition);
        if (next_owner == WEIR_NOBODY ||
            (owner != WEIR_NOBODY &&
             assignment->loads[owner] < assignment->loads[next_owner] + 2)) {
            continue;
        }
        if (owner != WEIR_NOBODY) {
            assignment->loads[owner]--;
        }
        assignment->loads[next_owner]++;
        assignment->owners[partition] = next_owner;
        has_moved = true;
    }
    return has_moved;
}

void weir_assign(const struct weir_assign_problem *assignment)
{
    for (uint32_t member = 0; member < assignment->members; member++) {
        assignment->loads[member] = 0;
    }
    for (size_t partition = 0; partition < assignment->partitions; partition++) {
        if (may_own(assignment, partition, assignment->owners[partition])) {
            assignment->loads[assignment->owners[partition]]++;
        } else {
            assignment->owners[partition] = WEIR_NOBODY;
        }
    }
    if (assignment->members == 0) {
        return;
    }
    /* The fullest give first, so that nobody gives one away only to be given another. */
    const size_t even = assignment->partitions / assignment->members;
    (void)spread(assignment, SIZE_MAX);
    (void)spread(assignment, even + 1);
    (void)spread(assignment, even);
    while (spread(assignment, 0)) {
    }
}
