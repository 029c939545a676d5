#include "header.h"

#include <ctype.h>
#include <inttypes.h>

const char *const header_names[COLUMN_COUNT] = {"alarm_id", "device_id", "start_timestamp",
                                                "end_timestamp"};

/* One line, split at one separator. */
struct candidate {
    struct header header;
    struct csv_cursor after;
    size_t required_found;
    const char *repeated;
};

static const char *skip_punctuation(const char *text)
{
    while (*text != '\0' && !isalnum((unsigned char)*text)) {
        text++;
    }
    return text;
}

/* "Device ID" and "deviceId" both name device_id. */
static bool is_named(const char *cell, const char *name)
{
    for (;; cell++, name++) {
        cell = skip_punctuation(cell);
        name = skip_punctuation(name);
        if (*name == '\0' || tolower((unsigned char)*cell) != *name) {
            return *cell == *name;
        }
    }
}

static void place_column(struct candidate *candidate, const struct csv_row *row, size_t column)
{
    struct header *header = &candidate->header;
    header->places[column] = HEADER_ABSENT;
    for (size_t cell = 0; cell < row->filled; cell++) {
        if (!is_named(row->cells[cell], header_names[column])) {
            continue;
        }
        if (header->places[column] != HEADER_ABSENT) {
            candidate->repeated = header_names[column];
        } else if (column != COLUMN_END) {
            candidate->required_found++;
        }
        header->places[column] = cell;
        header->least_cells = cell < header->least_cells ? header->least_cells : cell + 1;
    }
}

static struct candidate try_line(struct csv_cursor cursor, char separator, struct csv_row *row)
{
    struct candidate candidate = {.header.line = cursor.line, .after = cursor};
    struct failure not_a_header = {""};
    candidate.after.separator = separator;
    if (csv_read_row(&candidate.after, row, &not_a_header)) {
        candidate.header.most_cells = row->count;
        for (size_t column = 0; column < COLUMN_COUNT; column++) {
            place_column(&candidate, row, column);
        }
    }
    return candidate;
}

static bool judge(const struct candidate *best, struct failure *failure)
{
    if (best->required_found == 0) {
        return failure_set(failure,
                           "line 1: no header that names alarm_id, device_id and start_timestamp "
                           "is in the first %d lines, within %d columns and %d bytes",
                           HEADER_MAX_LINE, CSV_MAX_COLUMNS, CSV_MAX_ROW_BYTES);
    }
    for (size_t column = 0; column < COLUMN_END; column++) {
        if (best->header.places[column] == HEADER_ABSENT) {
            return failure_set(failure, "line %" PRIu32 ": the header has no column %s",
                               best->header.line, header_names[column]);
        }
    }
    return best->repeated == NULL ||
           failure_set(failure, "line %" PRIu32 ": the header has the column %s twice",
                       best->header.line, best->repeated);
}

bool header_find(struct header *header, struct csv_cursor *cursor, struct csv_row *row,
                 struct failure *failure)
{
    struct candidate best = {0};
    while (cursor->next < cursor->end && cursor->line <= HEADER_MAX_LINE &&
           best.required_found < COLUMN_END) {
        for (const char *separator = ",;\t|"; *separator != '\0'; separator++) {
            const struct candidate candidate = try_line(*cursor, *separator, row);
            if (candidate.required_found > best.required_found) {
                best = candidate;
            }
        }
        csv_skip_line(cursor);
    }
    *header = best.header;
    *cursor = best.after;
    return judge(&best, failure);
}
