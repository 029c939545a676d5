#include "header.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "text.h"

/* Leaves room in a failure for the sentence around the list. */
#define LIST_BYTES (FAILURE_BYTES - 768)
/* A listed name with each byte doubled, and the punctuation around it. */
#define ENTRY_BYTES (2 * COLUMNS_MAX_NAME_BYTES + 8)

/* One line, split at one separator. */
struct candidate {
    struct header header;
    struct csv_cursor before;
    struct csv_cursor after;
    size_t required_found;
    size_t plausibility; /* 0 if the line is blank or cannot be split */
    const char *repeated;
};

static void place_column(struct candidate *candidate, const struct columns *columns,
                         const struct csv_row *row, enum column column)
{
    struct header *header = &candidate->header;
    enum likeness best = LIKENESS_NONE;
    bool is_repeated = false;
    header->places[column] = HEADER_ABSENT;
    for (size_t cell = 0; cell < row->filled; cell++) {
        const enum likeness likeness = columns_compare(columns, column, row->cells[cell]);
        if (likeness != LIKENESS_NONE && likeness >= best) {
            is_repeated = likeness == best;
            best = likeness;
            header->places[column] = cell;
        }
    }
    if (is_repeated) {
        candidate->repeated = columns->names[column];
    }
    if (best != LIKENESS_NONE && column != COLUMN_END) {
        candidate->required_found++;
    }
    if (best != LIKENESS_NONE && header->places[column] >= header->least_cells) {
        header->least_cells = header->places[column] + 1;
    }
}

static size_t count_words(const struct csv_row *row)
{
    size_t words = 0;
    for (size_t cell = 0; cell < row->filled; cell++) {
        if (row->cells[cell][0] != '\0' && !isdigit((unsigned char)row->cells[cell][0])) {
            words++;
        }
    }
    return words;
}

/* Of the next row that is not blank, or 0 if there is none or it cannot be split. */
static size_t count_cells_below(struct csv_cursor below, struct csv_row *row)
{
    struct failure not_a_row = {""};
    while (below.next < below.end && below.line <= 2 * HEADER_MAX_LINE &&
           csv_read_row(&below, row, &not_a_row)) {
        if (row->filled > 0) {
            return row->count;
        }
    }
    return 0;
}

/*
 * Decides which line a refusal lists, never which is accepted. A header has more words than an
 * alarm, whose time is not one, and unlike a title it has a cell below each. Overwrites `row`.
 */
static size_t rate_as_header(struct csv_cursor below, struct csv_row *row)
{
    const size_t words = count_words(row);
    const size_t cells_below = count_cells_below(below, row);
    /*
     * A last row counts for at most two words: enough to show the separator of a header that
     * stands alone, and too few for a footer to beat the header.
     */
    const size_t most = cells_below > 0 ? cells_below : 2;
    return 1 + (words < most ? words : most);
}

static struct candidate try_line(const struct columns *columns, struct csv_cursor cursor,
                                 char separator, struct csv_row *row)
{
    cursor.separator = separator;
    struct candidate candidate = {.header.line = cursor.line, .before = cursor, .after = cursor};
    struct failure not_a_header = {""};
    if (csv_read_row(&candidate.after, row, &not_a_header) && row->filled > 0) {
        candidate.header.most_cells = row->count;
        for (enum column column = COLUMN_KIND; column < COLUMN_COUNT; column++) {
            place_column(&candidate, columns, row, column);
        }
        candidate.plausibility = rate_as_header(candidate.after, row);
    }
    return candidate;
}

static bool is_better(const struct candidate *candidate, const struct candidate *best)
{
    if (candidate->required_found != best->required_found) {
        return candidate->required_found > best->required_found;
    }
    return best->required_found < COLUMN_END && candidate->plausibility > best->plausibility;
}

/* Quotes a name as --columns takes it. Returns the bytes that it wrote, below ENTRY_BYTES. */
static size_t quote_name(char *entry, const char *name)
{
    const size_t size = strnlen(name, COLUMNS_MAX_NAME_BYTES);
    size_t used = 0;
    entry[used++] = '"';
    for (size_t index = 0; index < size; index++) {
        if (name[index] == '"') {
            entry[used++] = '"';
        }
        entry[used++] = name[index];
    }
    return used + (size_t)snprintf(entry + used, 5, "%s", name[size] == '\0' ? "\"" : "...\"");
}

static void list_cells(char list[LIST_BYTES], const struct csv_row *row)
{
    static const char longest_ending[] = " and 1024 more";
    size_t used = quote_name(list, row->cells[0]);
    for (size_t cell = 1; cell < row->filled; cell++) {
        if (used + ENTRY_BYTES + sizeof longest_ending > LIST_BYTES) {
            snprintf(list + used, LIST_BYTES - used, " and %zu more", row->filled - cell);
            return;
        }
        list[used++] = ',';
        list[used++] = ' ';
        used += quote_name(list + used, row->cells[cell]);
    }
}

/* `name`, which may be empty, follows `problem`. The list is the file's own bytes, for
 * text_put to show. */
static bool refuse_header(const struct candidate *best, struct csv_row *row, const char *problem,
                          const char *name, struct failure *failure)
{
    char list[LIST_BYTES];
    struct csv_cursor cursor = best->before;
    if (!csv_read_row(&cursor, row, failure)) {
        return false;
    }
    list_cells(list, row);
    bool is_utf8 = true;
    for (size_t cell = 0; cell < row->filled; cell++) {
        is_utf8 = is_utf8 && text_is_utf8(row->cells[cell]);
    }
    return failure_set(failure,
                       "line %" PRIu32 ": %s%s. The columns here are %s.%s Name those to read with "
                       "--columns " COLUMNS_SYNTAX,
                       best->header.line, problem, name, list,
                       is_utf8 ? "" : " They are not UTF-8: save the file as CSV in UTF-8.");
}

static bool refuse_unknown(const struct candidate *best, const struct columns *columns,
                           struct csv_row *row, struct failure *failure)
{
    char problem[3 * COLUMNS_MAX_NAME_BYTES + 120];
    snprintf(problem, sizeof problem,
             "no header that names %s, %s and %s is in the first %d lines, within %d columns and "
             "%d bytes",
             columns->names[COLUMN_KIND], columns->names[COLUMN_DEVICE],
             columns->names[COLUMN_START], HEADER_MAX_LINE, CSV_MAX_COLUMNS, CSV_MAX_ROW_BYTES);
    if (best->plausibility == 0) {
        return failure_set(failure, "line 1: %s", problem);
    }
    return refuse_header(best, row, problem, "", failure);
}

static bool is_missing(const struct header *header, const struct columns *columns,
                       enum column column)
{
    const bool is_required =
        column != COLUMN_END || (columns->are_given && columns->names[column][0] != '\0');
    return is_required && header->places[column] == HEADER_ABSENT;
}

/* One name may serve twice, but "Alarm" and "Alarm #" are not meant to be one column. */
static const char *find_clash(const struct header *header, const struct columns *columns)
{
    for (size_t column = 1; column < COLUMN_COUNT; column++) {
        for (size_t earlier = 0; earlier < column; earlier++) {
            if (header->places[column] == header->places[earlier] &&
                strcmp(columns->names[column], columns->names[earlier]) != 0) {
                return columns->names[column];
            }
        }
    }
    return NULL;
}

static bool judge(const struct candidate *best, const struct columns *columns, struct csv_row *row,
                  struct failure *failure)
{
    if (best->required_found == 0) {
        return refuse_unknown(best, columns, row, failure);
    }
    for (enum column column = COLUMN_KIND; column < COLUMN_COUNT; column++) {
        if (is_missing(&best->header, columns, column)) {
            return refuse_header(best, row, "the header has no column ", columns->names[column],
                                 failure);
        }
    }
    if (best->repeated != NULL) {
        char problem[COLUMNS_MAX_NAME_BYTES + 40];
        snprintf(problem, sizeof problem, "the header has the column %s twice", best->repeated);
        return refuse_header(best, row, problem, "", failure);
    }
    const char *clash = find_clash(&best->header, columns);
    return clash == NULL ||
           refuse_header(best, row, "another name fits the same column as ", clash, failure);
}

bool header_find(struct header *header, const struct columns *columns, struct csv_cursor *cursor,
                 struct csv_row *row, struct failure *failure)
{
    struct candidate best = {0};
    while (cursor->next < cursor->end && cursor->line <= HEADER_MAX_LINE &&
           best.required_found < COLUMN_END) {
        for (const char *separator = ",;\t|"; *separator != '\0'; separator++) {
            const struct candidate candidate = try_line(columns, *cursor, *separator, row);
            if (is_better(&candidate, &best)) {
                best = candidate;
            }
        }
        csv_skip_line(cursor);
    }
    *header = best.header;
    *cursor = best.after;
    return judge(&best, columns, row, failure);
}
