/* Finds a trace's header row, and with it the separator and the place of each column. */
#ifndef ALARM_STORM_HEADER_H
#define ALARM_STORM_HEADER_H

#include "columns.h"
#include "csv.h"

#define HEADER_MAX_LINE 100
#define HEADER_ABSENT SIZE_MAX

struct header {
    size_t places[COLUMN_COUNT];
    size_t least_cells; /* that a row needs to reach every column */
    size_t most_cells;
    uint32_t line;
};

/* Leaves the cursor after the header, with its separator set. `row` is scratch space. */
bool header_find(struct header *header, const struct columns *columns, struct csv_cursor *cursor,
                 struct csv_row *row, struct failure *failure);

#endif
