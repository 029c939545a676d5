/* Prometheus's text format: escaping, numbers and buffers that are too small. */
#include <stdio.h>
#include <string.h>

#include "bus/exposition.h"
#include "check.h"

#define REPLACED "\xef\xbf\xbd"

static void expect_label(const char *value, const char *escaped)
{
    char text[128];
    char expected[128];
    struct weir_exposition out = {.text = text, .capacity = sizeof text};
    weir_exposition_name(&out, "m");
    weir_exposition_label(&out, "l", value);
    weir_exposition_count(&out, 1);
    weir_exposition_finish(&out);
    snprintf(expected, sizeof expected, "m{l=\"%s\"} 1\n", escaped);
    assert_string_equal(text, expected);
}

static void label_cannot_end_its_quotes_or_its_line(void **state)
{
    (void)state;
    expect_label("", "");
    expect_label("a\"} 7\nm{l=\"b\\", "a\\\"} 7\\nm{l=\\\"b\\\\");
}

static void printable_utf8_passes_unchanged(void **state)
{
    (void)state;
    const char *text = "~ \xc2\xa0 \xe0\xa0\x80 \xe4\xba\x95 \xf0\x90\x80\x80 \xf4\x8f\xbf\xbf";
    expect_label(text, text);
}

static void control_characters_are_replaced(void **state)
{
    (void)state;
    expect_label("\x1b[2J\r\x7f", REPLACED "[2J" REPLACED REPLACED);
    expect_label("\xc2\x9b", REPLACED REPLACED);
}

static void malformed_utf8_is_replaced(void **state)
{
    (void)state;
    expect_label("caf\xe9", "caf" REPLACED);
    expect_label("\xe4\xba\"", REPLACED REPLACED "\\\"");
    expect_label("\x80\xff", REPLACED REPLACED);
    expect_label("\xc0\xa2", REPLACED REPLACED);
    expect_label("\xe0\x9f\xbf", REPLACED REPLACED REPLACED);
    expect_label("\xed\xa0\x80", REPLACED REPLACED REPLACED);
    expect_label("\xf4\x90\x80\x80", REPLACED REPLACED REPLACED REPLACED);
}

static void numbers_keep_every_digit(void **state)
{
    (void)state;
    char text[256];
    struct weir_exposition out = {.text = text, .capacity = sizeof text};
    weir_exposition_count(&out, UINT64_MAX);
    weir_exposition_seconds(&out, INT64_MAX);
    weir_exposition_seconds(&out, 1500);
    weir_exposition_seconds(&out, -1);
    weir_exposition_finish(&out);
    assert_string_equal(text, " 18446744073709551615\n 9223372036.854775807\n 0.000001500\n"
                              " 0.000000000\n");
}

static void every_capacity_gets_a_prefix_and_the_whole_length(void **state)
{
    (void)state;
    const char whole[] = "# HELP m Help.\n# TYPE m gauge\n";
    for (size_t capacity = 0; capacity <= sizeof whole; capacity++) {
        char text[sizeof whole + 1];
        memset(text, '?', sizeof text);
        struct weir_exposition out = {.text = text, .capacity = capacity};
        weir_exposition_family(&out, "m", "gauge", "Help.");
        weir_exposition_finish(&out);
        assert_int_equal(out.length, sizeof whole - 1);
        assert_int_equal(text[capacity], '?');
        if (capacity > 0) {
            assert_int_equal(strlen(text), capacity - 1);
            assert_memory_equal(text, whole, capacity - 1);
        }
    }
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(label_cannot_end_its_quotes_or_its_line),
        cmocka_unit_test(printable_utf8_passes_unchanged),
        cmocka_unit_test(control_characters_are_replaced),
        cmocka_unit_test(malformed_utf8_is_replaced),
        cmocka_unit_test(numbers_keep_every_digit),
        cmocka_unit_test(every_capacity_gets_a_prefix_and_the_whole_length),
    };
    check_select(argc, argv);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
