/* Sheets are turned into cells of text first, so that both styles say the same. */
#include "output/table.h"

#include "harness/support.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define MAX_COLUMNS 6
#define CELL_SIZE 160

struct line {
    char cells[MAX_COLUMNS][CELL_SIZE];
};

struct number {
    char text[32];
};

/* Three significant digits, or all those before the point. */
static struct number number_of(double value)
{
    struct number number;
    const double size = fabs(value);
    if (size >= 1e6) {
        snprintf(number.text, sizeof number.text, "%.*f M", size >= 1e7 ? 1 : 2, value / 1e6);
    } else if (size >= 100 || value == floor(value)) {
        snprintf(number.text, sizeof number.text, "%.0f", value);
    } else {
        snprintf(number.text, sizeof number.text, "%#.3g", value);
    }
    return number;
}

static void format_range(char *cell, struct spread spread, size_t rounds)
{
    if (rounds > 1) {
        snprintf(cell, CELL_SIZE, "%s to %s", number_of(spread.least).text,
                 number_of(spread.most).text);
    }
}

static struct line line_of_row(const struct row *row)
{
    const struct spread spread = row_spread(row);
    struct line line = {0};
    snprintf(line.cells[0], CELL_SIZE, "%s", row->system);
    snprintf(line.cells[1], CELL_SIZE, "%s", number_of(spread.median).text);
    snprintf(line.cells[2], CELL_SIZE, "%s", row->unit);
    format_range(line.cells[3], spread, row->rounds);
    if (row->latency != NULL) {
        snprintf(line.cells[4], CELL_SIZE, "%s", number_of(row_percentile(row, 99)).text);
        snprintf(line.cells[5], CELL_SIZE, "%s", number_of(row_percentile(row, 99.95)).text);
    }
    return line;
}

static struct line line_of_bar(const struct bar *bar, const struct verdict *verdict, size_t rounds)
{
    static const char *const bounds[] = {
        [AT_LEAST] = "at least", [AT_MOST] = "at most", [UNDER] = "under"};
    struct line line = {0};
    snprintf(line.cells[0], CELL_SIZE, "%s%s%s", bar->system, bar->reference ? " / " : "",
             bar->reference ? bar->reference : "");
    snprintf(line.cells[1], CELL_SIZE, "%s", number_of(verdict->spread.median).text);
    snprintf(line.cells[2], CELL_SIZE, "%s %g", bounds[bar->bound], bar->limit);
    format_range(line.cells[3], verdict->spread, rounds);
    snprintf(line.cells[4], CELL_SIZE, "%s", verdict->is_met ? "met" : "MISSED");
    return line;
}

/* A column that only the heading fills gets no width, and is left out. */
static void measure_columns(const struct line *lines, size_t count, int *widths)
{
    for (size_t column = 0; column < MAX_COLUMNS; column++) {
        size_t width = 0;
        for (size_t index = 1; index < count; index++) {
            const size_t length = strlen(lines[index].cells[column]);
            width = length > width ? length : width;
        }
        const size_t heading = strlen(lines[0].cells[column]);
        widths[column] = (int)(width > 0 && heading > width ? heading : width);
    }
}

static void write_line(FILE *file, const struct line *line, const int *widths,
                       enum table_style style)
{
    for (size_t column = 0; column < MAX_COLUMNS; column++) {
        if (widths[column] > 0) {
            /* Names and units stand to the left, and numbers to the right. */
            const int width = column == 0 || column == 2 ? -widths[column] : widths[column];
            fprintf(file, "%s%*s ", style == TABLE_MARKDOWN ? "| " : "  ", width,
                    line->cells[column]);
        }
    }
    fputs(style == TABLE_MARKDOWN ? "|\n" : "\n", file);
}

static void write_lines(FILE *file, const struct line *lines, size_t count, enum table_style style)
{
    static const struct line rule = {{"---", "--:", "---", "--:", "--:", "--:"}};
    if (count < 2) {
        return;
    }
    int widths[MAX_COLUMNS];
    measure_columns(lines, count, widths);
    for (size_t index = 0; index < count; index++) {
        write_line(file, &lines[index], widths, style);
        if (index == 0 && style == TABLE_MARKDOWN) {
            write_line(file, &rule, widths, style);
        }
    }
    fputc('\n', file);
}

static void write_rows(FILE *file, const struct sheet *sheet, enum table_style style)
{
    struct line *lines = allocate(sheet->row_count + 1, sizeof *lines);
    lines[0] = (struct line){{"Row", "Median", "Unit", "Rounds", "p99", "p99.95"}};
    for (size_t index = 0; index < sheet->row_count; index++) {
        lines[index + 1] = line_of_row(&sheet->rows[index]);
    }
    write_lines(file, lines, sheet->row_count + 1, style);
    free(lines);
}

/* A page is for those who choose a library, so it has the ratios and not our own bars. */
static void write_bars(FILE *file, const struct sheet *sheet, enum table_style style)
{
    const bool judges = style != TABLE_MARKDOWN;
    struct line *lines = allocate(1, sizeof *lines);
    size_t count = 0;
    lines[count++] = (struct line){{"Measure", "Median", "Bar", "Rounds", "Verdict"}};
    for (const struct bar *bar = sheet->bars; bar != NULL && bar->system != NULL; bar++) {
        struct verdict verdict;
        if (sheet_judge(sheet, bar, &verdict) && (judges || bar->reference != NULL)) {
            lines = reallocate(lines, count + 1, sizeof *lines);
            lines[count++] = line_of_bar(bar, &verdict, sheet_find(sheet, bar->system)->rounds);
        }
    }
    for (size_t index = 0; index < count && !judges; index++) {
        lines[index].cells[2][0] = '\0';
        lines[index].cells[4][0] = '\0';
    }
    write_lines(file, lines, count, style);
    free(lines);
}

/* Returns false unless `row` is of another revision, and this build's can be divided by it. */
static bool compare(const struct sheet *sheet, const struct row *row, char name[CELL_SIZE],
                    struct spread *ratio)
{
    const struct row *ours = sheet_find_counterpart(sheet, row);
    if (ours == NULL) {
        return false;
    }
    snprintf(name, CELL_SIZE, "%s / %s", ours->system, row->system);
    *ratio = row_ratio(ours, row);
    return isfinite(ratio->median);
}

static void write_comparisons(FILE *file, const struct sheet *sheet, enum table_style style)
{
    struct line *lines = allocate(sheet->row_count + 1, sizeof *lines);
    size_t count = 0;
    lines[count++] = (struct line){{"Comparison", "Ratio", "Of", "Rounds"}};
    for (size_t index = 0; index < sheet->row_count; index++) {
        const struct row *row = &sheet->rows[index];
        struct line *line = &lines[count];
        struct spread ratio;
        if (compare(sheet, row, line->cells[0], &ratio)) {
            snprintf(line->cells[1], CELL_SIZE, "%s", number_of(ratio.median).text);
            snprintf(line->cells[2], CELL_SIZE, "%s", row->unit);
            format_range(line->cells[3], ratio, row->rounds);
            count++;
        }
    }
    write_lines(file, lines, count, style);
    free(lines);
}

void table_write(FILE *file, const struct sheet *sheet, enum table_style style)
{
    write_rows(file, sheet, style);
    write_bars(file, sheet, style);
    write_comparisons(file, sheet, style);
}

static void write_member(FILE *file, const char *name, double value)
{
    if (isfinite(value)) {
        fprintf(file, ",\"%s\":%.9g", name, value);
    } else {
        fprintf(file, ",\"%s\":null", name);
    }
}

/* Leaves the object open. */
static void write_spread(FILE *file, const struct sheet *sheet, const char *system,
                         const char *unit, size_t rounds, struct spread spread)
{
    fprintf(file, "{\"case\":\"%s\",\"system\":\"%s\"", sheet->name, system);
    write_member(file, "value", spread.median);
    fprintf(file, ",\"unit\":\"%s\",\"rounds\":%zu", unit, rounds);
    write_member(file, "min", spread.least);
    write_member(file, "max", spread.most);
}

void table_write_json(FILE *file, const struct sheet *sheet)
{
    for (size_t index = 0; index < sheet->row_count; index++) {
        const struct row *row = &sheet->rows[index];
        char name[CELL_SIZE];
        struct spread ratio;
        write_spread(file, sheet, row->system, row->unit, row->rounds, row_spread(row));
        if (row->latency != NULL) {
            write_member(file, "p99", row_percentile(row, 99));
            write_member(file, "p9995", row_percentile(row, 99.95));
        }
        fputs("}\n", file);
        if (compare(sheet, row, name, &ratio)) {
            write_spread(file, sheet, name, "ratio", row->rounds, ratio);
            fputs("}\n", file);
        }
    }
}
