#include "csv.h"

#include <inttypes.h>
#include <string.h>

static bool at(const struct csv_cursor *cursor, char byte)
{
    return cursor->next < cursor->end && *cursor->next == byte;
}

static bool at_line_end(const struct csv_cursor *cursor)
{
    return cursor->next == cursor->end || at(cursor, '\n') || at(cursor, '\r');
}

static bool at_cell_end(const struct csv_cursor *cursor)
{
    return at_line_end(cursor) || at(cursor, cursor->separator);
}

/* Takes one byte. Each kind of line end comes as one newline. */
static char take(struct csv_cursor *cursor)
{
    const char byte = *cursor->next++;
    if (byte == '\r' && at(cursor, '\n')) {
        cursor->next++;
    }
    if (byte == '\r' || byte == '\n') {
        cursor->line++;
        return '\n';
    }
    return byte;
}

static void skip_blanks(struct csv_cursor *cursor)
{
    while (!at_cell_end(cursor) && (at(cursor, ' ') || at(cursor, '\t'))) {
        cursor->next++;
    }
}

static bool append(struct csv_row *row, char byte, struct failure *failure)
{
    if (row->used == sizeof row->bytes) {
        return failure_set(failure,
                           "line %" PRIu32 ": the row is over the limit of %d bytes, or a quote in "
                           "it is never closed",
                           row->line, CSV_MAX_ROW_BYTES);
    }
    row->bytes[row->used++] = byte;
    return true;
}

static bool read_bare(struct csv_cursor *cursor, struct csv_row *row, struct failure *failure)
{
    while (!at_cell_end(cursor)) {
        if (!append(row, take(cursor), failure)) {
            return false;
        }
    }
    return true;
}

static bool read_quoted(struct csv_cursor *cursor, struct csv_row *row, struct failure *failure)
{
    const uint32_t line = cursor->line;
    cursor->next++;
    while (cursor->next < cursor->end) {
        const char byte = take(cursor);
        if (byte == '"' && !at(cursor, '"')) {
            skip_blanks(cursor);
            return at_cell_end(cursor) ||
                   failure_set(failure, "line %" PRIu32 ": text follows a cell's closing quote",
                               line);
        }
        if (byte == '"') {
            cursor->next++;
        }
        if (!append(row, byte, failure)) {
            return false;
        }
    }
    return failure_set(failure, "line %" PRIu32 ": a quote is never closed", line);
}

static const char *trim(char *cell)
{
    static const char blanks[] = " \t\n";
    size_t size = strlen(cell);
    while (size > 0 && strchr(blanks, cell[size - 1]) != NULL) {
        cell[--size] = '\0';
    }
    return cell + strspn(cell, blanks);
}

static bool read_cell(struct csv_cursor *cursor, struct csv_row *row, struct failure *failure)
{
    if (row->count == CSV_MAX_COLUMNS) {
        return failure_set(failure, "line %" PRIu32 ": the row is over the limit of %d columns",
                           row->line, CSV_MAX_COLUMNS);
    }
    char *cell = row->bytes + row->used;
    skip_blanks(cursor);
    const bool is_read =
        at(cursor, '"') ? read_quoted(cursor, row, failure) : read_bare(cursor, row, failure);
    if (!is_read || !append(row, '\0', failure)) {
        return false;
    }
    const char *trimmed = trim(cell);
    row->cells[row->count++] = trimmed;
    if (trimmed[0] != '\0') {
        row->filled = row->count;
    }
    return true;
}

bool csv_read_row(struct csv_cursor *cursor, struct csv_row *row, struct failure *failure)
{
    row->line = cursor->line;
    row->count = 0;
    row->filled = 0;
    row->used = 0;
    while (read_cell(cursor, row, failure)) {
        if (at_line_end(cursor)) {
            csv_skip_line(cursor);
            return true;
        }
        cursor->next++;
    }
    return false;
}

void csv_skip_line(struct csv_cursor *cursor)
{
    while (!at_line_end(cursor)) {
        cursor->next++;
    }
    if (cursor->next < cursor->end) {
        take(cursor);
    }
}
