/*
 * The reasons that holes are given.
 */
#include "check.h"
#include "log/loss.h"

static void expect(const struct weir_losses *losses, uint64_t from, uint64_t to, uint32_t reason,
                   bool is_counted)
{
    const struct weir_gap gap = weir_losses_explain(losses, from, from < 50 ? 50 : 1000, 50);
    assert_int_equal(gap.to, to);
    assert_int_equal(gap.reason, reason);
    assert_int_equal(gap.is_counted, is_counted);
}

static void hole_without_a_note_is_evicted_below_the_start_and_damaged_above(void **state)
{
    (void)state;
    const struct weir_losses losses = {0};
    expect(&losses, 0, 50, WEIR_GAP_EVICTED, true);
    expect(&losses, 60, 1000, WEIR_GAP_DAMAGED, true);
}

static void hole_is_split_where_its_reason_changes(void **state)
{
    (void)state;
    struct weir_losses losses = {0};
    weir_losses_note(&losses, 10, 20, WEIR_GAP_EXPIRED);
    weir_losses_note(&losses, 20, 30, WEIR_GAP_EXPIRED);
    weir_losses_note(&losses, 70, 81, WEIR_LOSS_AT_RISK);
    weir_losses_note(&losses, 80, 81, WEIR_GAP_UNCLEAN);
    expect(&losses, 0, 10, WEIR_GAP_EVICTED, true);
    expect(&losses, 10, 30, WEIR_GAP_EXPIRED, true);
    expect(&losses, 60, 70, WEIR_GAP_DAMAGED, true);
    expect(&losses, 70, 80, WEIR_GAP_UNCLEAN, true);
    expect(&losses, 80, 81, WEIR_GAP_UNCLEAN, false);
}

static void power_cuts_are_not_called_damage_however_many_there_were(void **state)
{
    (void)state;
    struct weir_losses losses = {0};
    for (uint64_t cut = 100; cut < 900; cut += 10) {
        weir_losses_note(&losses, cut - 3, cut + 1, WEIR_LOSS_AT_RISK);
        weir_losses_note(&losses, cut, cut + 1, WEIR_GAP_UNCLEAN);
    }
    for (uint64_t cut = 100; cut < 900; cut += 10) {
        assert_int_equal(weir_losses_explain(&losses, cut - 2, cut, 0).reason, WEIR_GAP_UNCLEAN);
        assert_int_equal(weir_losses_explain(&losses, cut, cut + 1, 0).reason, WEIR_GAP_UNCLEAN);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(hole_without_a_note_is_evicted_below_the_start_and_damaged_above),
        cmocka_unit_test(hole_is_split_where_its_reason_changes),
        cmocka_unit_test(power_cuts_are_not_called_damage_however_many_there_were),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
