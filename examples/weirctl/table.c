#include "table.h"

#include <string.h>

#define MAX_COLUMNS 16

static void measure(const char *rows, int widths[MAX_COLUMNS])
{
    for (size_t column = 0; *rows != '\0' && column < MAX_COLUMNS;) {
        const int width = (int)strcspn(rows, "\t\n");
        widths[column] = width > widths[column] ? width : widths[column];
        column = rows[width] == '\t' ? column + 1 : 0;
        rows += width + 1;
    }
}

static void lay_out(struct buffer *out, const char *rows, const char *alignment)
{
    int widths[MAX_COLUMNS] = {0};
    measure(rows, widths);
    for (size_t column = 0; *rows != '\0' && column < MAX_COLUMNS;) {
        const int width = (int)strcspn(rows, "\t\n");
        const bool is_last = rows[width] != '\t';
        /* To printf, a negative width means flush left. */
        const int flush_left = is_last ? 0 : -widths[column];
        buffer_format(out, "%*.*s%s", alignment[column] == 'r' ? widths[column] : flush_left, width,
                      rows, is_last ? "\n" : "  ");
        column = is_last ? 0 : column + 1;
        rows += width + 1;
    }
}

void table_finish(struct buffer *out, struct buffer *rows, const char *alignment)
{
    buffer_add_byte(rows, '\0');
    if (rows->has_failed) {
        out->has_failed = true;
    } else {
        lay_out(out, rows->bytes, alignment);
    }
    buffer_free(rows);
}
