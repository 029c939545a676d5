/*
 * Splits text into rows of cells, as RFC 4180 does, with any separator and any kind of line end.
 *
 * Blanks around a cell are dropped, inside its quotes too. The text is never changed, so a copy of
 * a cursor can read the same row again with another separator.
 */
#ifndef ALARM_STORM_CSV_H
#define ALARM_STORM_CSV_H

#include <stddef.h>
#include <stdint.h>

#include "failure.h"

#define CSV_MAX_COLUMNS 1024
#define CSV_MAX_ROW_BYTES 65536

struct csv_cursor {
    const char *next;
    const char *end;
    uint32_t line; /* of `next`, from 1 */
    char separator;
};

struct csv_row {
    uint32_t line;
    size_t count;
    size_t filled; /* cells up to the last that is not empty */
    size_t used;
    const char *cells[CSV_MAX_COLUMNS];
    char bytes[CSV_MAX_ROW_BYTES];
};

bool csv_read_row(struct csv_cursor *cursor, struct csv_row *row, struct failure *failure);

/* Moves to the start of the next line, whatever quotes this one has. */
void csv_skip_line(struct csv_cursor *cursor);

#endif
