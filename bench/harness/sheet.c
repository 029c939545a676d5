/* Medians, spreads and ratios of a case's rounds. */
#include "harness/sheet.h"

#include "harness/support.h"

#include <stdlib.h>
#include <string.h>

struct row *sheet_find(const struct sheet *sheet, const char *system)
{
    for (size_t index = 0; index < sheet->row_count; index++) {
        if (strcmp(sheet->rows[index].system, system) == 0) {
            return &sheet->rows[index];
        }
    }
    return NULL;
}

const struct row *sheet_find_counterpart(const struct sheet *sheet, const struct row *row)
{
    char system[SYSTEM_SIZE];
    const size_t length = strcspn(row->system, "@");
    snprintf(system, sizeof system, "%.*s", (int)length, row->system);
    return row->system[length] == '@' ? sheet_find(sheet, system) : NULL;
}

struct row *sheet_add(struct sheet *sheet, const char *system, const char *unit, double value)
{
    struct row *row = sheet_find(sheet, system);
    if (row == NULL) {
        sheet->rows = reallocate(sheet->rows, sheet->row_count + 1, sizeof *row);
        row = &sheet->rows[sheet->row_count++];
        *row = (struct row){0};
        snprintf(row->unit, sizeof row->unit, "%s", unit);
        snprintf(row->system, sizeof row->system, "%s", system);
    }
    if (row->rounds == MAX_ROUNDS) {
        fail("%s has more than %d rounds", system, MAX_ROUNDS);
    }
    row->samples[row->rounds++] = value;
    return row;
}

struct row *sheet_add_latency(struct sheet *sheet, const char *system, int64_t unit_ns,
                              const struct histogram *latency)
{
    struct row *row = sheet_add(sheet, system, unit_ns == MILLISECOND ? "ms" : "us",
                                in_units(histogram_percentile(latency, 50), unit_ns));
    if (row->latency == NULL) {
        row->latency = allocate(1, sizeof *row->latency);
        row->unit_ns = unit_ns;
    }
    histogram_merge(row->latency, latency);
    return row;
}

void sheet_free(struct sheet *sheet)
{
    for (size_t index = 0; index < sheet->row_count; index++) {
        free(sheet->rows[index].latency);
    }
    free(sheet->rows);
}

static int compare_values(const void *left, const void *right)
{
    const double first = *(const double *)left;
    const double second = *(const double *)right;
    return (first > second) - (first < second);
}

struct spread spread_of(double *values, size_t count)
{
    qsort(values, count, sizeof *values, compare_values);
    return (struct spread){(values[(count - 1) / 2] + values[count / 2]) / 2, values[0],
                           values[count - 1]};
}

struct spread row_spread(const struct row *row)
{
    struct row copy = *row;
    return spread_of(copy.samples, copy.rounds);
}

double row_percentile(const struct row *row, double percent)
{
    return in_units(histogram_percentile(row->latency, percent), row->unit_ns);
}

struct spread row_ratio(const struct row *row, const struct row *reference)
{
    struct row ratios = *row;
    for (size_t round = 0; round < row->rounds; round++) {
        ratios.samples[round] /= reference->samples[round];
    }
    struct spread spread = row_spread(&ratios);
    spread.median = row_spread(row).median / row_spread(reference).median;
    return spread;
}

bool sheet_judge(const struct sheet *sheet, const struct bar *bar, struct verdict *verdict)
{
    const struct row *row = sheet_find(sheet, bar->system);
    const struct row *reference = bar->reference ? sheet_find(sheet, bar->reference) : NULL;
    if (row == NULL || (bar->reference != NULL && reference == NULL)) {
        return false;
    }
    verdict->spread = reference == NULL ? row_spread(row) : row_ratio(row, reference);
    const double value = verdict->spread.median;
    verdict->is_met = bar->bound == AT_LEAST  ? value >= bar->limit
                      : bar->bound == AT_MOST ? value <= bar->limit
                                              : value < bar->limit;
    return true;
}
