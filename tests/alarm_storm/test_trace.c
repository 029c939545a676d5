/* The trace reader: files as people save them, and what it says about those that it refuses. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "check.h"
#include "csv.h"
#include "scratch.h"
#include "trace.h"

#define HEADER "alarm_id,device_id,start_timestamp,end_timestamp\n"
#define SEMICOLON_HEADER "alarm_id;device_id;start_timestamp;end_timestamp\n"
#define CLEAN HEADER "tilt,7,15,20\nopen,3,75,90\n"
#define CLEAN_READING "tilt@7 15000-20000; open@3 75000-90000; "

/* Holds the rows, with times in milliseconds, against `expected`, and frees them. */
static void assert_rows(struct trace *trace, const char *expected)
{
    char reading[512] = "";
    for (uint32_t index = 0; index < trace->count; index++) {
        const struct trace_row *row = &trace->rows[index];
        const size_t used = strlen(reading);
        snprintf(reading + used, sizeof reading - used, "%s@%s %lld-%lld; ", row->kind_name,
                 row->device_name, (long long)(row->start_ns / WEIR_MILLISECOND),
                 (long long)(row->end_ns / WEIR_MILLISECOND));
    }
    trace_free(trace);
    assert_string_equal(reading, expected);
}

static void assert_reads(const char *text, const char *expected)
{
    struct trace trace;
    struct failure failure = {""};
    if (!trace_parse(&trace, text, strlen(text), &columns_standard, &failure)) {
        fail_msg("%s, in:\n%s", failure.text, text);
    }
    assert_rows(&trace, expected);
}

static void assert_says(const struct failure *failure, const char *words)
{
    if (strstr(failure->text, words) == NULL) {
        fail_msg("\"%s\" lacks \"%s\"", failure->text, words);
    }
}

static void assert_refuses_bytes(const char *text, size_t size, const char *words)
{
    struct trace trace;
    struct failure failure = {""};
    const bool is_read = trace_parse(&trace, text, size, &columns_standard, &failure);
    trace_free(&trace);
    assert_says(&failure, words);
    assert_false(is_read);
}

static void assert_refuses(const char *text, const char *words)
{
    assert_refuses_bytes(text, strlen(text), words);
}

static void every_way_of_saving_gives_the_same_alarms(void **state)
{
    static const char *const files[] = {
        CLEAN,
        "\xef\xbb\xbf" CLEAN,
        "\xef\xbb\xbf\"alarm_id\",\"device_id\",\"start_timestamp\",\"end_timestamp\"\r\n"
        "\"tilt\",\"7\",\"15\",\"20\"\r\n\"open\",\"3\",\"75\",\"90\"\r\n",
        HEADER "tilt,7,15,20\ropen,3,75,90",
        "sep=;\n" SEMICOLON_HEADER "tilt;7;15,0;20\nopen;3;75;90\n;;;\n",
        "alarm_id\tdevice_id\tstart_timestamp\tend_timestamp\ntilt\t7\t15\t20\nopen\t3\t75\t90\n",
        "\n" HEADER "\n  \ntilt , 7 , \" 15\" ,20,\n,,,\nopen,3,75,90\n\n",
        "Alarms by device_id; 5\" cabinets\n\"Exported, by hand\n\n" CLEAN,
        "END TIMESTAMP,Start-Timestamp ,deviceId,Alarm ID\n20,15,7,tilt\n90,75,3,open\n",
        "\"a\nnote\"," HEADER "\"one, \"\"two\"\"\nthree\",tilt,7,15,20\n,open,3,75,90\n",
        HEADER "tilt,7,1.5e1,2.0E+01\nopen,3,75.000,90.\n",
        HEADER "tilt,7,1970-01-01T00:00:15Z,1970-01-01 00:00:20\n"
               "open,3,1970-01-01T01:01:15+01:00,1970-01-01T00:01:30.000\n",
        HEADER "open,3,75,90\ntilt,7,15,20\n",
    };
    (void)state;
    for (size_t index = 0; index < COUNT_OF(files); index++) {
        assert_reads(files[index], CLEAN_READING);
    }
}

static void an_alarm_need_not_have_ended(void **state)
{
    (void)state;
    assert_reads(HEADER "a,b,1,\n", "a@b 1000-0; ");
    assert_reads("alarm_id,device_id,start_timestamp\na,b,1\n", "a@b 1000-0; ");
}

static void alarms_of_one_moment_keep_the_order_of_the_file(void **state)
{
    (void)state;
    assert_reads(HEADER "z,9,1,2\na,9,1,3\nm,1,1,4\n",
                 "z@9 1000-2000; a@9 1000-3000; m@1 1000-4000; ");
}

static void devices_and_keys_are_numbered_by_name(void **state)
{
    static const char text[] = HEADER "x,b,1,1\nx,a,2,2\ny,b,3,3\nx,b,4,4\n";
    struct trace trace;
    struct failure failure = {""};
    (void)state;
    assert_true(trace_parse(&trace, text, strlen(text), &columns_standard, &failure));
    assert_int_equal(trace.devices, 2);
    assert_int_equal(trace.keys, 3);
    assert_int_equal(trace.rows[0].device, trace.rows[2].device);
    assert_int_not_equal(trace.rows[0].key, trace.rows[2].key);
    assert_int_equal(trace.rows[0].key, trace.rows[3].key);
    trace_free(&trace);
}

static void a_doubtful_number_is_read_only_if_the_file_settles_it(void **state)
{
    (void)state;
    assert_refuses(SEMICOLON_HEADER "a;b;12;1.500\n", "line 2: the time \"1.500\" is ambiguous");
    assert_refuses(HEADER "a,b,1,2\na,b,\"1,500\",\n", "line 3: the time \"1,500\" is ambiguous");
    assert_refuses(SEMICOLON_HEADER "a;b;1.500;2,5\n", "ambiguous");
    assert_refuses(HEADER "a,b,45352.416667,\n",
                   "line 2: the times look like a spreadsheet's days");
    assert_reads(HEADER "a,b,45352.416667,90000\n", "a@b 45352416-90000000; ");
    assert_reads(SEMICOLON_HEADER "a;b;1,500;2,25\n", "a@b 1500-2250; ");
    assert_reads(HEADER "a,b,1.500,2\n", "a@b 1500-2000; ");
}

static void what_is_broken_is_refused_with_its_line_and_cause(void **state)
{
    static const char *const cases[][2] = {
        {"", "line 1: the file is empty"},
        {HEADER, "line 1: no alarms follow"},
        {"1,2,3,4\n", "no header"},
        {"title\nalarm_id,start_timestamp\n1,2\n", "line 2: the header has no column device_id"},
        {"Device ID," HEADER "1,2,3,4,5\n", "line 1: the header has the column device_id twice"},
        {"1,2,3,4\n" CLEAN, "line 1: an alarm is above the header, on line 2"},
        {CLEAN "a,b,5\n", "line 4: the header has 4 cells, but this row has 3"},
        {CLEAN "a,b,1,500,1,600\n", "line 4: the header has 4 cells, but this row has 6"},
        {CLEAN "Total,10,90,110\n", "line 4: a row of totals"},
        {CLEAN "a,,1,2\n", "line 4: device_id \"\" is empty"},
        {CLEAN "a,b,,2\n", "line 4: start_timestamp \"\" is empty"},
        {CLEAN "a,caf\xe9,1,2\n", "is not UTF-8"},
        {CLEAN "a,\xed\xa0\x80,1,2\n", "is not UTF-8"},
        {CLEAN "a,b,nan,2\n", "line 4: start_timestamp \"nan\" is not a time"},
        {CLEAN "a,b,1,0x10\n", "line 4: end_timestamp \"0x10\" is not a time"},
        {CLEAN "a,b,-1,2\n", "is outside"},
        {CLEAN "a,b,1700000000000,\n", "times are in seconds"},
        {HEADER "a,b,01/02/2024,\n", "line 2: start_timestamp \"01/02/2024\" is not a time"},
        {CLEAN "a,b,2024-03-01,\n", "seconds or dates, not both"},
        {CLEAN "\"a\r\nb\",c,1,2\r\n\"a,b,1,2\n", "line 6: a quote is never closed"},
        {CLEAN "\"a\"b,c,1,2\n", "line 4: text follows"},
    };
    (void)state;
    for (size_t index = 0; index < COUNT_OF(cases); index++) {
        assert_refuses(cases[index][0], cases[index][1]);
    }
    assert_refuses_bytes(CLEAN "a\0,b,1,2", sizeof(CLEAN "a\0,b,1,2") - 1, "line 4: a NUL byte");
}

static void assert_refuses_run(char byte, size_t count, const char *words)
{
    static char text[2 * CSV_MAX_ROW_BYTES];
    const size_t start = (size_t)snprintf(text, sizeof text, HEADER "a,b");
    memset(text + start, byte, count);
    snprintf(text + start + count, sizeof text - start - count, ",1,2\n");
    assert_refuses(text, words);
}

static void each_limit_is_named(void **state)
{
    (void)state;
    assert_refuses_run('b', TRACE_MAX_NAME_BYTES, "limit of 120 bytes");
    assert_refuses_run('b', CSV_MAX_ROW_BYTES, "line 2: the row is over the limit of 65536 bytes");
    assert_refuses_run(',', CSV_MAX_COLUMNS, "line 2: the row is over the limit of 1024 columns");
}

static void a_file_may_be_utf16_but_not_too_large(void **state)
{
    char wide[2 * sizeof CLEAN] = "\xff\xfe";
    const struct path directory = scratch_make();
    const struct path file = scratch_join(directory.text, "trace.csv");
    struct trace trace;
    struct failure failure = {""};
    (void)state;
    for (size_t index = 0; index < strlen(CLEAN); index++) {
        wide[2 + 2 * index] = CLEAN[index];
    }
    scratch_write(file.text, wide, sizeof wide);
    assert_true(trace_load(&trace, file.text, &columns_standard, &failure));
    assert_rows(&trace, CLEAN_READING);
    assert_int_equal(truncate(file.text, ((off_t)TRACE_MAX_MIB << 20) + 1), 0);
    assert_false(trace_load(&trace, file.text, &columns_standard, &failure));
    assert_says(&failure, "over the limit of 256 MiB");
    scratch_remove(directory.text);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_way_of_saving_gives_the_same_alarms),
        cmocka_unit_test(an_alarm_need_not_have_ended),
        cmocka_unit_test(alarms_of_one_moment_keep_the_order_of_the_file),
        cmocka_unit_test(devices_and_keys_are_numbered_by_name),
        cmocka_unit_test(a_doubtful_number_is_read_only_if_the_file_settles_it),
        cmocka_unit_test(what_is_broken_is_refused_with_its_line_and_cause),
        cmocka_unit_test(each_limit_is_named),
        cmocka_unit_test(a_file_may_be_utf16_but_not_too_large),
    };
    check_select(argc, argv);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
