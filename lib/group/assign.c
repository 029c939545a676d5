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

/* The last answer of least_loaded_member, which holds for all partitions of a topic. */
struct least_loaded {
    bool is_known;
    uint32_t topic;
    uint32_t member;
    uint32_t load;
};

/*
 * The same answer, mostly without a search. A member that gives a partition away keeps more than
 * the least load, so the next with that load can only come after the last.
 */
static uint32_t next_least_loaded(const struct weir_assign_problem *problem, size_t partition,
                                  struct least_loaded *last)
{
    if (last->is_known && last->topic == problem->topics[partition]) {
        if (last->member == WEIR_NOBODY) {
            return WEIR_NOBODY;
        }
        for (; last->member < problem->members; last->member++) {
            if (problem->loads[last->member] == last->load &&
                may_own(problem, partition, last->member)) {
                return last->member;
            }
        }
    }
    const uint32_t member = least_loaded_member(problem, partition);
    *last = (struct least_loaded){true, problem->topics[partition], member,
                                  member == WEIR_NOBODY ? 0 : problem->loads[member]};
    return member;
}

/* Gives out the partitions with no owner, or else those of owners who have more than `level`. */
static bool spread(const struct weir_assign_problem *problem, size_t level)
{
    struct least_loaded last = {0};
    bool has_moved = false;
    for (size_t partition = 0; partition < problem->partitions; partition++) {
        const uint32_t owner = problem->owners[partition];
        if (owner != WEIR_NOBODY && problem->loads[owner] <= level) {
            continue;
        }
        const uint32_t next_owner = next_least_loaded(problem, partition, &last);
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
