/* The JSON Lines reader, and the two ways of spelling bytes as text. */
#include <string.h>

#include "check.h"
#include "dice.h"
#include "record.h"
#include "text.h"

static struct record record;

static enum record_kind parse(const char *line)
{
    return record_parse(&record, line, strlen(line));
}

static void assert_value(const char *line, const char *value)
{
    assert_int_equal(parse(line), RECORD_MESSAGE);
    assert_int_equal(record.value_size, strlen(value));
    assert_memory_equal(record.value, value, strlen(value));
}

static void assert_problem(enum record_kind kind, const char *cause)
{
    assert_int_equal(kind, RECORD_BROKEN);
    if (strstr(record.problem, cause) == NULL) {
        fail_msg("expected '%s' in '%s'", cause, record.problem);
    }
}

static void marks_spaces_and_letter_case_change_nothing(void **state)
{
    (void)state;
    assert_value("\xef\xbb\xbf{\"value\":\"v\"}\r", "v");
    assert_value(" {\t\"other\" : [1, {\"value\":2}] , \"Value\" : \"v\" } ", "v");
    assert_value("{\"v\\u0061lue\":\"v\",\"value_base64\":null}", "v");
    assert_int_equal(parse(""), RECORD_BLANK);
    assert_int_equal(parse("\xef\xbb\xbf \t\r"), RECORD_BLANK);
}

static void escapes_and_base64_are_decoded(void **state)
{
    (void)state;
    assert_value("{\"value\":\"\\\"\\\\\\/\\b\\f\\n\\r\\t\"}", "\"\\/\b\f\n\r\t");
    assert_value("{\"value\":\"\\u00e9\\u20AC\\ud83d\\ude00\"}",
                 "\xc3\xa9\xe2\x82\xac\xf0\x9f\x98\x80");
    assert_value("{\"value_base64\":\"Zm9vYg==\"}", "foob");
    assert_value("{\"value_base64\":\"Zm9v\\nYmE\"}", "fooba");
}

static void value_that_is_no_string_gives_its_json_text(void **state)
{
    (void)state;
    assert_value("{\"value\": {\"a\":[1.50,true]} }", "{\"a\":[1.50,true]}");
    assert_value("{\"value\":null}", "");
}

static void empty_key_differs_from_none(void **state)
{
    (void)state;
    assert_value("{\"key\":\"\",\"value\":\"\"}", "");
    assert_non_null(record.envelope.key);
    assert_value("{\"key\":null,\"value\":\"\"}", "");
    assert_null(record.envelope.key);
}

static int64_t timestamp_of(const char *line)
{
    assert_int_equal(parse(line), RECORD_MESSAGE);
    return record.envelope.timestamp_ns;
}

static void timestamps_are_read_exactly(void **state)
{
    (void)state;
    assert_int_equal(timestamp_of("{\"value\":1,\"timestamp_ns\":9223372036854775807}"), INT64_MAX);
    assert_int_equal(timestamp_of("{\"value\":1,\"timestamp_ns\":-9223372036854775808}"),
                     INT64_MIN);
    assert_int_equal(timestamp_of("{\"value\":1,\"timestamp_ns\":1.7e+18}"), 1700000000000000000);
    assert_int_equal(timestamp_of("{\"value\":1,\"timestamp_ns\":120.0e-1}"), 12);
    assert_int_equal(timestamp_of("{\"value\":1,\"timestamp_ns\":\"42\"}"), 42);
}

static void headers_come_as_a_list_or_an_object(void **state)
{
    (void)state;
    assert_value("{\"headers\":[{\"name\":\"a\",\"value\":\"1\"},"
                 "{\"value_base64\":\"/w==\",\"name\":\"a\"}],\"value\":\"v\"}",
                 "v");
    assert_int_equal(record.envelope.header_count, 2);
    assert_string_equal(record.envelope.headers[1].name, "a");
    assert_string_equal(record.envelope.headers[1].value, "\xff");
    assert_value("{\"value\":\"v\",\"headers\":{\"site\":\"north\"}}", "v");
    assert_int_equal(record.envelope.header_count, 1);
    assert_string_equal(record.envelope.headers[0].name, "site");
    assert_string_equal(record.envelope.headers[0].value, "north");
}

static void only_delete_true_makes_a_tombstone(void **state)
{
    (void)state;
    assert_value("{\"key\":\"k\",\"Delete\": true}", "");
    assert_int_equal(record.envelope.flags, WEIR_ENVELOPE_TOMBSTONE);
    assert_value("{\"key\":\"k\",\"delete\":false,\"value\":\"\"}", "");
    assert_int_equal(record.envelope.flags, 0);
    assert_value("{\"key\":\"k\",\"delete\":null,\"value\":null}", "");
    assert_int_equal(record.envelope.flags, 0);
}

static void gap_is_not_a_message(void **state)
{
    (void)state;
    assert_int_equal(parse("{\"gap\":{\"from\":0,\"count\":null}}"), RECORD_GAP);
    assert_value("{\"gap\":{},\"value\":\"v\"}", "v");
}

static void broken_lines_name_their_cause(void **state)
{
    static const char *const cases[][2] = {
        {"{", "one line"},
        {"{\"value\":\"cut", "one line"},
        {"[{\"value\":1}]", "not an array"},
        {"hello", "expected a JSON object"},
        {"{'value':1}", "double quotes"},
        {"{\"value\":1,}", "double quotes"},
        {"{\"value\":[1,]}", "expected a JSON value"},
        {"{\"partition\":7e                       }", "expected a number"},
        {"{\"value\":01}", "start with 0"},
        {"{\"value\":1}\r{\"value\":2}", "text follows"},
        {"{\"key\":\"k\"}", "no \"value\""},
        {"{\"value\":1,\"value_base64\":\"\"}", "twice"},
        {"{\"delete\":true}", "needs the \"key\""},
        {"{\"key\":1,\"delete\":true,\"value\":1}", "must be empty"},
        {"{\"key\":1,\"delete\":\"true\"}", "true or false"},
        {"{\"key\":1,\"delete\":true,\"delete\":false}", "twice"},
        {"{\"key\":1,\"delete\":false}", "no \"value\""},
        {"{\"value\":\"caf\xe9\"}", "not UTF-8"},
        {"{\"value\":\"\xc0\xaf\"}", "not UTF-8"},
        {"{\"value\":\"a\tb\"}", "control character"},
        {"{\"value\":\"\\ud83d\"}", "surrogate"},
        {"{\"value\":\"C:\\dir\"}", "unknown escape"},
        {"{\"value_base64\":\"Z\"}", "base64"},
        {"{\"value_base64\":\"Zg==Zg==\"}", "base64"},
        {"{\"value\":1,\"timestamp_ns\":1.5}", "whole number"},
        {"{\"value\":1,\"timestamp_ns\":9223372036854775808}", "64 bits"},
        {"{\"value\":1,\"timestamp_ns\":1e99999999999}", "64 bits"},
        {"{\"value\":1,\"partition\":-1}", "out of range"},
        {"{\"value\":1,\"headers\":{\"a\\u0000\":1}}", "NUL"},
    };
    (void)state;
    for (size_t index = 0; index < COUNT_OF(cases); index++) {
        assert_problem(parse(cases[index][0]), cases[index][1]);
    }
    assert_problem(record_parse(&record, "\xff\xfe{\0\"\0", 6), "UTF-16");
    assert_problem(record_parse(&record, "{\0\"\0", 4), "UTF-16");
}

static enum record_kind parse_nested(size_t depth)
{
    struct buffer line = {0};
    buffer_add_text(&line, "{\"value\":");
    for (size_t level = 0; level < 2 * depth; level++) {
        buffer_add_byte(&line, (char)(level < depth ? '[' : ']'));
    }
    buffer_add_byte(&line, '}');
    const enum record_kind kind = record_parse(&record, line.bytes, line.size);
    buffer_free(&line);
    return kind;
}

static void nesting_is_refused_where_it_passes_the_limit(void **state)
{
    (void)state;
    assert_int_equal(parse_nested(64), RECORD_MESSAGE);
    assert_problem(parse_nested(65), "limit of 64");
    assert_problem(parse_nested(100000), "limit of 64");
    assert_int_equal(record.column, strlen("{\"value\":") + 65);
}

/* Mixes characters of every length with stray bytes, which random bytes alone would not. */
static void make_bytes(struct dice *dice, struct buffer *bytes)
{
    static const uint32_t ceilings[] = {0x80, 0x100, 0x2100, 0xd800};
    bytes->size = 0;
    for (uint32_t left = dice_below(dice, 12); left > 0; left--) {
        if (dice_one_in(dice, 12)) {
            buffer_add_byte(bytes, (char)dice_below(dice, 256));
        } else if (dice_one_in(dice, 8)) {
            text_encode(bytes, 0x10000 + dice_below(dice, 0x100000));
        } else {
            text_encode(bytes, dice_below(dice, ceilings[dice_below(dice, 4)]));
        }
    }
}

static void any_bytes_are_read_back_as_written(void **state)
{
    struct dice dice = dice_stream(0);
    struct buffer bytes = {0};
    struct buffer line = {0};
    (void)state;
    for (uint32_t round = quick_or_long(20000, 5000000); round > 0; round--) {
        make_bytes(&dice, &bytes);
        line.size = 0;
        buffer_add_byte(&line, '{');
        text_add_json_member(&line, "value", bytes.bytes, bytes.size);
        buffer_add_byte(&line, '}');
        assert_int_equal(record_parse(&record, line.bytes, line.size), RECORD_MESSAGE);
        assert_int_equal(record.value_size, bytes.size);
        assert_memory_equal(record.value, bytes.bytes, bytes.size);
    }
    buffer_free(&bytes);
    buffer_free(&line);
}

static void terminal_text_keeps_letters_and_loses_controls(void **state)
{
    static const char bytes[] = "\xc3\xa9 \"\\\033[2J\r\n\t\0\x7f\xc2\x9b\xff\xe2\x80\xa8";
    struct buffer text = {0};
    (void)state;
    text_add_printable(&text, bytes, sizeof bytes - 1);
    buffer_add_byte(&text, '\0');
    assert_string_equal(text.bytes,
                        "\xc3\xa9 \"\\\\x1b[2J\\r\\n\\t\\x00\\x7f\\xc2\\x9b\\xff\\xe2\\x80\\xa8");
    buffer_free(&text);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(marks_spaces_and_letter_case_change_nothing),
        cmocka_unit_test(escapes_and_base64_are_decoded),
        cmocka_unit_test(value_that_is_no_string_gives_its_json_text),
        cmocka_unit_test(empty_key_differs_from_none),
        cmocka_unit_test(timestamps_are_read_exactly),
        cmocka_unit_test(headers_come_as_a_list_or_an_object),
        cmocka_unit_test(only_delete_true_makes_a_tombstone),
        cmocka_unit_test(gap_is_not_a_message),
        cmocka_unit_test(broken_lines_name_their_cause),
        cmocka_unit_test(nesting_is_refused_where_it_passes_the_limit),
        cmocka_unit_test(any_bytes_are_read_back_as_written),
        cmocka_unit_test(terminal_text_keeps_letters_and_loses_controls),
    };
    check_select(argc, argv);
    const int failures = cmocka_run_group_tests(tests, NULL, NULL);
    record_free(&record);
    return failures;
}
