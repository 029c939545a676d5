#include "trace.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "header.h"
#include "seconds.h"
#include "text.h"

struct parser {
    struct trace *trace;
    const struct columns *columns;
    struct failure *failure;
    struct header header;
    struct seconds_reader seconds;
    size_t row_capacity;
    size_t names_used;
    struct csv_row row;
};

static const char *cell_of(const struct parser *parser, enum column column)
{
    const size_t place = parser->header.places[column];
    return place == HEADER_ABSENT ? "" : parser->row.cells[place];
}

static bool refuse_cell(const struct parser *parser, enum column column, const char *problem)
{
    const char *cell = cell_of(parser, column);
    return failure_set(parser->failure, "line %" PRIu32 ": %s \"%.48s%s\" %s", parser->row.line,
                       parser->columns->names[column], cell, strlen(cell) > 48 ? "..." : "",
                       problem);
}

static bool read_name(const struct parser *parser, enum column column, const char **name)
{
    *name = cell_of(parser, column);
    if (**name == '\0') {
        return refuse_cell(parser, column, "is empty");
    }
    if (strlen(*name) > TRACE_MAX_NAME_BYTES) {
        char problem[48];
        snprintf(problem, sizeof problem, "is over the limit of %d bytes", TRACE_MAX_NAME_BYTES);
        return refuse_cell(parser, column, problem);
    }
    return text_is_utf8(*name) ||
           refuse_cell(parser, column, "is not UTF-8: save the file as CSV in UTF-8");
}

static bool read_time(struct parser *parser, enum column column, int64_t *ns)
{
    const char *cell = cell_of(parser, column);
    if (cell[0] == '\0') {
        *ns = TRACE_NOT_ENDED;
        return column == COLUMN_END || refuse_cell(parser, column, "is empty");
    }
    const char *problem = seconds_read(&parser->seconds, cell, parser->row.line, ns);
    return problem == NULL || refuse_cell(parser, column, problem);
}

static bool check_shape(const struct parser *parser)
{
    const struct csv_row *row = &parser->row;
    if (row->count < parser->header.least_cells || row->filled > parser->header.most_cells) {
        return failure_set(parser->failure,
                           "line %" PRIu32 ": the header has %zu cells, but this row has %zu",
                           row->line, parser->header.most_cells, row->count);
    }
    /* A spreadsheet's row of totals would otherwise be read as an alarm, years after the others. */
    if (strcasecmp(row->cells[0], "total") == 0 || strcasecmp(row->cells[0], "totals") == 0) {
        return failure_set(parser->failure, "line %" PRIu32 ": a row of totals is not an alarm",
                           row->line);
    }
    return true;
}

/* The names still point into the parser's row. */
static bool read_alarm(struct parser *parser, struct trace_row *alarm)
{
    *alarm = (struct trace_row){.line = parser->row.line};
    return check_shape(parser) && read_name(parser, COLUMN_KIND, &alarm->kind_name) &&
           read_name(parser, COLUMN_DEVICE, &alarm->device_name) &&
           read_time(parser, COLUMN_START, &alarm->start_ns) &&
           read_time(parser, COLUMN_END, &alarm->end_ns);
}

static const char *keep_name(struct parser *parser, const char *name)
{
    const size_t size = strlen(name) + 1;
    char *kept = memcpy(parser->trace->names + parser->names_used, name, size);
    parser->names_used += size;
    return kept;
}

static bool make_room(struct parser *parser)
{
    struct trace *trace = parser->trace;
    if (trace->count == TRACE_MAX_ROWS) {
        return failure_set(parser->failure,
                           "line %" PRIu32 ": the trace is over the limit of %d alarms",
                           parser->row.line, TRACE_MAX_ROWS);
    }
    if (trace->count == parser->row_capacity) {
        const size_t capacity = 2 * parser->row_capacity + 64;
        struct trace_row *rows = realloc(trace->rows, capacity * sizeof *rows);
        if (rows == NULL) {
            return failure_set(parser->failure, "out of memory");
        }
        trace->rows = rows;
        parser->row_capacity = capacity;
    }
    return true;
}

static bool add_alarm(struct parser *parser)
{
    struct trace_row alarm;
    if (!read_alarm(parser, &alarm) || !make_room(parser)) {
        return false;
    }
    alarm.device_name = keep_name(parser, cell_of(parser, COLUMN_DEVICE));
    /* There is room for each cell only once. */
    const size_t *places = parser->header.places;
    alarm.kind_name = places[COLUMN_KIND] == places[COLUMN_DEVICE]
                          ? alarm.device_name
                          : keep_name(parser, cell_of(parser, COLUMN_KIND));
    parser->trace->rows[parser->trace->count++] = alarm;
    return true;
}

/* Sorting a whole file can move its header down. The rows above must not be skipped as a title. */
static bool check_title(struct parser *parser, struct csv_cursor cursor)
{
    struct failure *failure = parser->failure;
    struct failure not_an_alarm = {""};
    bool is_alarm = false;
    parser->failure = &not_an_alarm;
    for (; !is_alarm && cursor.line < parser->header.line; csv_skip_line(&cursor)) {
        struct csv_cursor line = cursor;
        struct trace_row alarm;
        parser->seconds = seconds_start(cursor.separator);
        is_alarm = csv_read_row(&line, &parser->row, &not_an_alarm) && read_alarm(parser, &alarm);
    }
    parser->failure = failure;
    return !is_alarm ||
           failure_set(failure, "line %" PRIu32 ": an alarm is above the header, on line %" PRIu32,
                       parser->row.line, parser->header.line);
}

static bool read_body(struct parser *parser, struct csv_cursor *cursor)
{
    parser->seconds = seconds_start(cursor->separator);
    while (cursor->next < cursor->end) {
        if (!csv_read_row(cursor, &parser->row, parser->failure) ||
            (parser->row.filled > 0 && !add_alarm(parser))) {
            return false;
        }
    }
    if (parser->trace->count == 0) {
        return failure_set(parser->failure, "line %" PRIu32 ": no alarms follow the header",
                           parser->header.line);
    }
    return seconds_settle(&parser->seconds, parser->failure);
}

static bool check_no_nul(struct csv_cursor cursor, struct failure *failure)
{
    const char *nul = memchr(cursor.next, '\0', (size_t)(cursor.end - cursor.next));
    if (nul == NULL) {
        return true;
    }
    for (cursor.end = nul; cursor.next < cursor.end;) {
        csv_skip_line(&cursor);
    }
    return failure_set(failure,
                       "line %" PRIu32 ": a NUL byte, so this is not text: save the file as CSV in "
                       "UTF-8, uncompressed",
                       cursor.line);
}

static bool read_table(struct parser *parser, const char *text, size_t size)
{
    struct csv_cursor top = {.next = text, .end = text + size, .line = 1};
    if (size >= 3 && memcmp(text, "\xef\xbb\xbf", 3) == 0) {
        top.next += 3;
    }
    if (top.next == top.end) {
        return failure_set(parser->failure, "line 1: the file is empty");
    }
    struct csv_cursor body = top;
    if (!check_no_nul(top, parser->failure) ||
        !header_find(&parser->header, parser->columns, &body, &parser->row, parser->failure)) {
        return false;
    }
    top.separator = body.separator;
    return check_title(parser, top) && read_body(parser, &body);
}

static int compare_names(const void *left_row, const void *right_row)
{
    const struct trace_row *left = left_row;
    const struct trace_row *right = right_row;
    const int order = strcmp(left->device_name, right->device_name);
    return order != 0 ? order : strcmp(left->kind_name, right->kind_name);
}

static int compare_times(const void *left_row, const void *right_row)
{
    const struct trace_row *left = left_row;
    const struct trace_row *right = right_row;
    if (left->start_ns != right->start_ns) {
        return left->start_ns < right->start_ns ? -1 : 1;
    }
    return (left->line > right->line) - (left->line < right->line);
}

/* Sorting, unlike a hash table, has no set of names that makes it slow. */
static void number_and_order(struct trace *trace)
{
    qsort(trace->rows, trace->count, sizeof *trace->rows, compare_names);
    for (uint32_t index = 0; index < trace->count; index++) {
        struct trace_row *row = &trace->rows[index];
        if (index == 0 || strcmp(row[-1].device_name, row->device_name) != 0) {
            trace->devices++;
        }
        if (index == 0 || compare_names(row - 1, row) != 0) {
            trace->keys++;
        }
        row->device = trace->devices - 1;
        row->key = trace->keys - 1;
    }
    qsort(trace->rows, trace->count, sizeof *trace->rows, compare_times);
}

bool trace_parse(struct trace *trace, const char *text, size_t size, const struct columns *columns,
                 struct failure *failure)
{
    /* A name and its NUL take no more room than its cell and separator did. */
    *trace = (struct trace){.names = malloc(size + 1)};
    struct parser *parser = calloc(1, sizeof *parser);
    bool is_read = false;
    if (parser == NULL || trace->names == NULL) {
        failure_set(failure, "out of memory");
    } else {
        parser->trace = trace;
        parser->columns = columns;
        parser->failure = failure;
        is_read = read_table(parser, text, size);
    }
    free(parser);
    if (is_read && trace->rows != NULL) {
        number_and_order(trace);
    } else {
        trace_free(trace);
    }
    return is_read;
}

void trace_free(struct trace *trace)
{
    free(trace->rows);
    free(trace->names);
    *trace = (struct trace){0};
}
