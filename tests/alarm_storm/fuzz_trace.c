/*
 * Any bytes are either refused with a line, or give ordered alarms that survive being serialized.
 * A first line that starts with "--columns " is that option, and the rest is the file.
 */
#include <stdlib.h>
#include <string.h>

#include "source.h"
#include "text.h"

#define OPTION "--columns "
#include "require.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

static void check_alarm(const struct source *source, uint32_t number)
{
    struct alarm alarm;
    char json[ALARM_MAX_JSON_BYTES];
    source_alarm(source, number, &alarm);
    require(alarm.device < source->devices && alarm.key < source->keys && alarm.offset_ns >= 0);
    require(number == 1 || alarm.row[-1].start_ns <= alarm.row->start_ns);
    const size_t size = (size_t)alarm_serialize(&alarm, json, sizeof json);
    require(size < sizeof json && text_is_utf8(json) && strpbrk(json, "\n\r\t") == NULL);
    uint32_t claimed;
    int64_t sent_ns;
    require(alarm_identify(json, size, &claimed, &sent_ns) && claimed == number);
}

static void check_file(const char *text, size_t size, const struct columns *columns)
{
    struct trace trace;
    struct source source;
    struct failure failure = {""};
    if (!trace_parse(&trace, text, size, columns, &failure)) {
        require(strncmp(failure.text, "line ", 5) == 0);
        require(strlen(failure.text) < sizeof failure.text - 1);
        return;
    }
    source_from_trace(&source, &trace);
    for (uint32_t number = 1; number <= source.count; number++) {
        check_alarm(&source, number);
    }
    trace_free(&trace);
}

static void check_names(const struct columns *columns)
{
    for (enum column column = COLUMN_KIND; column < COLUMN_COUNT; column++) {
        const char *name = columns->names[column];
        require(strnlen(name, sizeof columns->names[column]) <= COLUMNS_MAX_NAME_BYTES);
        require(columns_compare(columns, column, "") == LIKENESS_NONE);
        require(name[0] == '\0' ? column == COLUMN_END
                                : columns_compare(columns, column, name) == LIKENESS_EXACT);
    }
}

static bool read_option(struct columns *columns, const char *text, size_t size)
{
    struct failure failure = {""};
    char *value = strndup(text, size);
    require(value != NULL);
    const bool is_read = columns_parse(columns, value, &failure);
    free(value);
    if (is_read) {
        check_names(columns);
    }
    require(is_read ? failure.text[0] == '\0' : strncmp(failure.text, "--columns", 9) == 0);
    return is_read;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    const char *text = (const char *)bytes;
    const char *line_end = size > strlen(OPTION) ? memchr(text, '\n', size) : NULL;
    if (line_end == NULL || memcmp(text, OPTION, strlen(OPTION)) != 0) {
        check_file(text, size, &columns_standard);
        return 0;
    }
    struct columns columns;
    const size_t line_size = (size_t)(line_end - text);
    if (read_option(&columns, text + strlen(OPTION), line_size - strlen(OPTION))) {
        check_file(line_end + 1, size - line_size - 1, &columns);
    }
    return 0;
}
