/* Puts a case's results into charts, and those into an SVG file. */
#ifndef BENCH_PLOT_H
#define BENCH_PLOT_H

#include "chart.h"
#include "harness/sheet.h"

/* A point of a line through the medians, in a band from the least to the most. */
void chart_add_spread(struct chart *chart, const char *name, double x, struct spread y);

/* Adds a row's latency as a series, for an x axis of SCALE_PERCENTILE. */
void chart_add_latency(struct chart *chart, const char *name, const struct row *row);

/* Writes NAME.svg, unless `directory` is NULL, and frees the charts. */
void plot_write(const char *directory, const char *name, struct chart *charts, size_t count);

#endif
