/* The results of one case: rows that hold a sample from each round, and the bars they must meet. */
#ifndef BENCH_SHEET_H
#define BENCH_SHEET_H

#include "histogram.h"

#include <stdbool.h>
#include <stddef.h>

#define MAX_ROUNDS 99
#define SYSTEM_SIZE 64

struct row {
    char system[SYSTEM_SIZE];
    char unit[16];
    size_t rounds;
    double samples[MAX_ROUNDS];
    struct histogram *latency; /* of all rounds together, or NULL */
    int64_t unit_ns;           /* with a latency */
};

enum bound {
    AT_LEAST,
    AT_MOST,
    UNDER
};

struct bar {
    const char *system;
    const char *reference; /* what the system's median is divided by, or NULL */
    enum bound bound;
    double limit;
};

struct sheet {
    const char *name;
    const struct bar *bars; /* up to one without a system; may be NULL */
    struct row *rows;
    size_t row_count;
};

struct spread {
    double median;
    double least;
    double most;
};

struct verdict {
    struct spread spread; /* of a ratio: that of the medians, and the extremes by round */
    bool is_met;
};

/* Adds a round to the system's row, which is made if need be. The row moves when another is. */
struct row *sheet_add(struct sheet *sheet, const char *system, const char *unit, double value);

/* The same with the median of `latency`, in microseconds or milliseconds as `unit_ns` says. */
struct row *sheet_add_latency(struct sheet *sheet, const char *system, int64_t unit_ns,
                              const struct histogram *latency);

struct row *sheet_find(const struct sheet *sheet, const char *system);

/* Returns false if a row that the bar needs was not measured. */
bool sheet_judge(const struct sheet *sheet, const struct bar *bar, struct verdict *verdict);

/* For a row named ROW@REVISION, returns ROW: the same measurement of this build. Otherwise NULL. */
const struct row *sheet_find_counterpart(const struct sheet *sheet, const struct row *row);

void sheet_free(struct sheet *sheet);

struct spread row_spread(const struct row *row);
/* The ratio of the medians, and the least and the greatest ratio within one round. */
struct spread row_ratio(const struct row *row, const struct row *reference);
double row_percentile(const struct row *row, double percent);

/* Sorts the values, of which there is at least one. */
struct spread spread_of(double *values, size_t count);

#endif
