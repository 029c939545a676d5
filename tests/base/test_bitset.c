/* The set of partitions: against a plain array, and with threads that add while one takes. */
#include "base/bitset.h"
#include "check.h"
#include "dice.h"
#include "process.h"

#define ADDERS 2U

static void expect_lap(struct weir_bitset *set, bool *model, uint32_t from, struct dice *dice)
{
    struct weir_bitset_lap lap = weir_bitset_lap_from(from);
    uint32_t member = 0;
    bool is_empty = true;
    for (uint32_t step = 0; step < WEIR_MAX_PARTITIONS; step++) {
        const uint32_t position = (from + step) % WEIR_MAX_PARTITIONS;
        if (!model[position]) {
            continue;
        }
        assert_true(weir_bitset_take(set, &lap, &member));
        assert_int_equal(member, position);
        model[position] = dice_one_in(dice, 4);
        if (model[position]) {
            weir_bitset_add(set, position);
            is_empty = false;
        }
    }
    assert_false(weir_bitset_take(set, &lap, &member));
    assert_false(weir_bitset_take(set, &lap, &member));
    assert_int_equal(weir_bitset_is_empty(set), is_empty);
}

static uint32_t pick_position(struct dice *dice)
{
    static const uint32_t edges[] = {0, 1, 63, 64, 65, WEIR_MAX_PARTITIONS - 1};
    return dice_one_in(dice, 2) ? edges[dice_below(dice, COUNT_OF(edges))]
                                : dice_below(dice, WEIR_MAX_PARTITIONS);
}

static void lap_takes_each_member_once_in_order_from_its_start(void **state)
{
    static struct weir_bitset set;
    static bool model[WEIR_MAX_PARTITIONS];
    struct dice dice = dice_stream(0);
    (void)state;
    for (uint32_t round = 0; round < quick_or_long(2000, 100000); round++) {
        for (uint32_t left = dice_below(&dice, 12); left > 0; left--) {
            const uint32_t member = pick_position(&dice);
            weir_bitset_add(&set, member);
            model[member] = true;
        }
        expect_lap(&set, model, pick_position(&dice) + dice_below(&dice, 2), &dice);
    }
}

struct race {
    struct weir_bitset set;
    _Atomic uint32_t next_adder;
    _Atomic uint32_t added[ADDERS];
    _Atomic uint32_t seen[ADDERS];
    _Atomic bool is_over;
};

/* The adders share a word, and each waits until it is seen, so a bit that is lost stays lost. */
static void *add_and_wait(void *context)
{
    struct race *race = context;
    const uint32_t member = atomic_fetch_add(&race->next_adder, 1);
    while (!atomic_load(&race->is_over)) {
        if (atomic_load(&race->seen[member]) == atomic_load(&race->added[member])) {
            atomic_fetch_add(&race->added[member], 1);
            weir_bitset_add(&race->set, member);
        }
    }
    return NULL;
}

static bool take_all(struct race *race)
{
    struct weir_bitset_lap lap = weir_bitset_lap_from(0);
    for (uint32_t member = 0; weir_bitset_take(&race->set, &lap, &member);) {
        atomic_store(&race->seen[member], atomic_load(&race->added[member]));
    }
    return weir_bitset_is_empty(&race->set);
}

static void add_during_a_take_is_never_lost(void **state)
{
    static struct race race;
    pthread_t adders[ADDERS];
    (void)state;
    for (size_t i = 0; i < ADDERS; i++) {
        adders[i] = process_start_thread(add_and_wait, &race);
    }
    for (uint32_t round = 0; round < quick_or_long(500000, 50000000); round++) {
        (void)take_all(&race);
    }
    atomic_store(&race.is_over, true);
    for (size_t i = 0; i < ADDERS; i++) {
        process_join(adders[i]);
    }
    assert_true(take_all(&race));
    for (size_t i = 0; i < ADDERS; i++) {
        assert_int_equal(atomic_load(&race.seen[i]), atomic_load(&race.added[i]));
    }
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(lap_takes_each_member_once_in_order_from_its_start),
        cmocka_unit_test(add_during_a_take_is_never_lost),
    };
    check_select(argc, argv);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
