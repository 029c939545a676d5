#include "group/assign.h"

static bool may_own(const struct weir_assign_problem *problem, size_t partition, uint32_t member)
{
    return member < problem->members &&
           problem->eligible[(size_t)problem->topics[partition] * problem->members + member];
}

static uint32_t least_loaded_member(const struct weir_assign_problem *problem, size_t partition)
{
    uint32_t best = WEIR_NOBODY;
    for (uint32_t member = 0; member < problem->members; member++) {
        if (may_own(problem, partition, member) &&
            (best == WEIR_NOBODY || problem->loads[member] < problem->loads[best])) {
            best = member;
        }
    }
    return best;
}

/* Gives out the partitions with no owner, or else those of owners who have more than `level`. */
static bool spread(const struct weir_assign_problem *problem, size_t level)
{
    bool has_moved = false;
    for (size_t partition = 0; partition < problem->partitions; partition++) {
        const uint32_t owner = problem->owners[partition];
        if (owner != WEIR_NOBODY && problem->loads[owner] <= level) {
            continue;
        }
        const uint32_t next_owner = least_loaded_member(problem, partition);
        if (next_owner == WEIR_NOBODY ||
            (owner != WEIR_NOBODY && problem->loads[owner] < problem->loads[next_owner] + 2)) {
            continue;
        }
        if (owner != WEIR_NOBODY) {
            problem->loads[owner]--;
        }
        problem->loads[next_owner]++;
        problem->owners[partition] = next_owner;
        has_moved = true;
    }
    return has_moved;
}

void weir_assign(const struct weir_assign_problem *problem)
{
    for (uint32_t member = 0; member < problem->members; member++) {
        problem->loads[member] = 0;
    }
    for (size_t partition = 0; partition < problem->partitions; partition++) {
        if (may_own(problem, partition, problem->owners[partition])) {
            problem->loads[problem->owners[partition]]++;
        } else {
            problem->owners[partition] = WEIR_NOBODY;
        }
    }
    if (problem->members == 0) {
        return;
    }
    /* The fullest give first, so that nobody gives one away only to be given another. */
    const size_t even = problem->partitions / problem->members;
    (void)spread(problem, SIZE_MAX);
    (void)spread(problem, even + 1);
    (void)spread(problem, even);
    while (spread(problem, 0)) {
    }
}
