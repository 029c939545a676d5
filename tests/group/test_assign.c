/* The assignment of partitions to members, on random groups. */
#include <string.h>

#include "check.h"
#include "dice.h"
#include "group/assign.h"

#define MAX_MEMBERS 9
#define MAX_PARTITIONS 60
#define TOPICS 3

struct group {
    struct weir_assign_problem assignment;
    uint32_t topics[MAX_PARTITIONS];
    uint32_t before[MAX_PARTITIONS];
    uint32_t owners[MAX_PARTITIONS];
    uint32_t loads[MAX_MEMBERS];
    bool eligible[TOPICS * MAX_MEMBERS];
};

static void assign_at_random(struct group *group, struct dice *dice, bool is_uniform)
{
    const uint32_t members = 1 + dice_below(dice, MAX_MEMBERS);
    const uint32_t partitions = dice_below(dice, MAX_PARTITIONS + 1);
    const uint32_t old_members = 1 + dice_below(dice, members + 1);
    *group = (struct group){.assignment = {members, partitions, group->topics, group->eligible,
                                           group->owners, group->loads}};
    for (size_t i = 0; i < COUNT_OF(group->eligible); i++) {
        group->eligible[i] = is_uniform || dice_one_in(dice, 2);
    }
    for (size_t i = 0; i < partitions; i++) {
        uint32_t owner = dice_below(dice, old_members);
        group->topics[i] = dice_below(dice, TOPICS);
        group->before[i] = owner < members ? owner : WEIR_NOBODY;
    }
    memcpy(group->owners, group->before, sizeof group->owners);
    weir_assign(&group->assignment);
}

/* A member keeps up to partitions / members, and partitions % members of them keep one more. */
static size_t most_that_can_stay(const struct group *group)
{
    const size_t even = group->assignment.partitions / group->assignment.members;
    size_t extras = group->assignment.partitions % group->assignment.members;
    size_t total = 0;
    for (uint32_t member = 0; member < group->assignment.members; member++) {
        size_t had = 0;
        for (size_t i = 0; i < group->assignment.partitions; i++) {
            had += group->before[i] == member;
        }
        size_t extra = had > even && extras > 0;
        extras -= extra;
        total += had < even ? had : even + extra;
    }
    return total;
}

static void equal_members_get_even_loads_with_the_fewest_moves(void **state)
{
    struct dice dice = dice_stream(0);
    struct group group;
    (void)state;
    for (uint32_t round = 0; round < quick_or_long(5000, 500000); round++) {
        assign_at_random(&group, &dice, true);
        const size_t even = group.assignment.partitions / group.assignment.members;
        size_t stayed = 0;
        for (uint32_t member = 0; member < group.assignment.members; member++) {
            assert_in_range(group.loads[member], even, even + 1);
        }
        for (size_t i = 0; i < group.assignment.partitions; i++) {
            stayed += group.owners[i] == group.before[i];
        }
        assert_int_equal(stayed, most_that_can_stay(&group));
    }
}

static void expect_best_owner(const struct group *group, size_t partition)
{
    const bool *eligible = &group->eligible[group->topics[partition] * group->assignment.members];
    const uint32_t owner = group->owners[partition];
    assert_true(owner == WEIR_NOBODY || eligible[owner]);
    for (uint32_t rival = 0; rival < group->assignment.members; rival++) {
        assert_true(!eligible[rival] ||
                    (owner != WEIR_NOBODY && group->loads[owner] <= group->loads[rival] + 1));
    }
}

static void unequal_members_get_only_their_topics_and_the_result_is_stable(void **state)
{
    struct dice dice = dice_stream(1);
    struct group group;
    (void)state;
    for (uint32_t round = 0; round < quick_or_long(2000, 200000); round++) {
        assign_at_random(&group, &dice, false);
        for (size_t i = 0; i < group.assignment.partitions; i++) {
            expect_best_owner(&group, i);
        }
        memcpy(group.before, group.owners, sizeof group.before);
        weir_assign(&group.assignment);
        assert_memory_equal(group.owners, group.before, sizeof group.before);
    }
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(equal_members_get_even_loads_with_the_fewest_moves),
        cmocka_unit_test(unequal_members_get_only_their_topics_and_the_result_is_stable),
    };
    check_select(argc, argv);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
