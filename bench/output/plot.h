/* Line charts as SVG. A plot is a file with one chart, or with several in two columns. */
#ifndef BENCH_PLOT_H
#define BENCH_PLOT_H

#include "harness/sheet.h"
#include "output/axis.h"

#define MAX_SERIES 8

struct point {
    double x;
    struct spread y; /* a line through the medians, in a band from the least to the most */
};

struct series {
    char name[SYSTEM_SIZE];
    struct point *points;
    size_t count;
};

/* Set the title and the axes' labels and scales, and leave the rest zero. */
struct chart {
    const char *title;
    struct axis x;
    struct axis y;
    struct series series[MAX_SERIES];
    size_t series_count;
};

/* Adds a point to the right of the named series. One that the axes cannot show is left out. */
void chart_add(struct chart *chart, const char *name, double x, double y);
void chart_add_spread(struct chart *chart, const char *name, double x, struct spread y);

/* Adds a row's latency as a series, for an x axis of SCALE_PERCENTILE. */
void chart_add_latency(struct chart *chart, const char *name, const struct row *row);

/* Writes NAME.svg, unless `directory` is NULL, and frees the charts' points. */
void plot_write(const char *directory, const char *name, struct chart *charts, size_t count);

#endif
