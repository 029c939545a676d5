/* Sizes, spans and dates as people write them. */
#include <time.h>

#include "units.h"

#include "check.h"
#include "dice.h"

static uint64_t size_of(const char *text)
{
    uint64_t bytes = 0;
    assert_true(units_parse_size(text, &bytes));
    return bytes;
}

static int64_t time_of(bool (*parse)(const char *, int64_t *), const char *text)
{
    int64_t ns = 0;
    assert_true(parse(text, &ns));
    return ns;
}

static void every_size_suffix_is_a_power_of_two(void **state)
{
    (void)state;
    assert_int_equal(size_of("4096"), 4096);
    assert_int_equal(size_of("64K"), 64 * KIB);
    assert_int_equal(size_of("16MiB"), 16 * MIB);
    assert_int_equal(size_of("16mb"), 16 * MIB);
    assert_int_equal(size_of("1.5 GiB"), 1536 * MIB);
    assert_int_equal(size_of("2T"), 2 * MIB * MIB);
    assert_int_equal(size_of("18446744073709551615"), UINT64_MAX);
}

static void doubtful_sizes_are_refused(void **state)
{
    static const char *const texts[] = {"",     "K",   "-1",        "+1",
                                        "1.5",  "1.K", "1,5M",      "1KK",
                                        "0x10", "1e3", "16777216T", "18446744073709551616"};
    uint64_t bytes = 7;
    (void)state;
    for (size_t index = 0; index < COUNT_OF(texts); index++) {
        assert_false(units_parse_size(texts[index], &bytes));
    }
    assert_int_equal(bytes, 7);
}

static void spans_need_a_unit_unless_zero(void **state)
{
    static const char *const refused[] = {"", "30", "1M", "-5s", "s", "5 years", "106752d"};
    int64_t ns = 0;
    (void)state;
    assert_int_equal(time_of(units_parse_span, "0"), 0);
    assert_int_equal(time_of(units_parse_span, "500ms"), 500 * WEIR_MILLISECOND);
    assert_int_equal(time_of(units_parse_span, "1.5m"), 90 * WEIR_SECOND);
    assert_int_equal(time_of(units_parse_span, "2h"), 7200 * WEIR_SECOND);
    assert_int_equal(time_of(units_parse_span, "7d"), 604800 * WEIR_SECOND);
    for (size_t index = 0; index < COUNT_OF(refused); index++) {
        assert_false(units_parse_span(refused[index], &ns));
    }
}

static void dates_agree_with_the_c_library(void **state)
{
    struct dice dice = dice_stream(0);
    (void)state;
    for (int round = 0; round < 10000; round++) {
        const time_t seconds = (time_t)((int64_t)dice_below(&dice, UINT32_MAX) + INT32_MIN);
        struct tm parts;
        char text[32];
        assert_non_null(gmtime_r(&seconds, &parts));
        assert_true(strftime(text, sizeof text, "%Y-%m-%dT%H:%M:%SZ", &parts) > 0);
        assert_int_equal(time_of(units_parse_date, text), seconds * WEIR_SECOND);
    }
}

static void zones_and_fractions_move_a_date(void **state)
{
    const int64_t day = time_of(units_parse_date, "2024-02-29");
    (void)state;
    assert_int_equal(day, 1709164800 * WEIR_SECOND);
    assert_int_equal(time_of(units_parse_date, "2024-02-29 01:30+01:30"), day);
    assert_int_equal(time_of(units_parse_date, "2024-02-28T19:00:00-0500"), day);
    assert_int_equal(time_of(units_parse_date, "2024-02-29T00:00:00.25"), day + WEIR_SECOND / 4);
}

static void impossible_and_ambiguous_dates_are_refused(void **state)
{
    static const char *const texts[] = {"2023-02-29",       "2100-02-29",         "2024-13-01",
                                        "01/02/2024",       "2024-1-2",           "2024-03-01T",
                                        "2024-03-01T24:00", "2024-03-01T10:00 x", "9999-01-01"};
    int64_t ns = 0;
    (void)state;
    for (size_t index = 0; index < COUNT_OF(texts); index++) {
        assert_false(units_parse_date(texts[index], &ns));
    }
}

static void amounts_are_shown_in_the_largest_unit(void **state)
{
    (void)state;
    assert_string_equal(units_format_size(1023).text, "1023 B");
    assert_string_equal(units_format_size(1536 * KIB).text, "1.5 MiB");
    assert_string_equal(units_format_size(UINT64_MAX).text, "16.0 EiB");
    assert_string_equal(units_format_span(90 * WEIR_SECOND).text, "1.5 m");
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_size_suffix_is_a_power_of_two),
        cmocka_unit_test(doubtful_sizes_are_refused),
        cmocka_unit_test(spans_need_a_unit_unless_zero),
        cmocka_unit_test(dates_agree_with_the_c_library),
        cmocka_unit_test(zones_and_fractions_move_a_date),
        cmocka_unit_test(impossible_and_ambiguous_dates_are_refused),
        cmocka_unit_test(amounts_are_shown_in_the_largest_unit),
    };
    check_select(argc, argv);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
