/* A line plot over time, as an HTML figure with inline SVG. Its text is never the user's. */
#ifndef ALARM_STORM_PLOT_H
#define ALARM_STORM_PLOT_H

#include "timeline.h"

#include <stdio.h>

#define PLOT_MAX_SERIES 5

enum plot_scale {
    PLOT_COUNT,
    PLOT_MEBIBYTES,
    PLOT_LATENCY, /* nanoseconds on a logarithmic axis, where zero means that nothing arrived */
};

enum plot_style {
    PLOT_SOLID,
    PLOT_DASHED, /* for a line that often runs on top of another */
    PLOT_DOTS,   /* for rare events */
};

struct plot_series {
    const char *name;
    const char *colour;
    enum plot_style style;
    double values[TIMELINE_SAMPLES];
};

struct plot {
    const char *title;
    enum plot_scale scale;
    size_t points; /* at least one */
    double seconds[TIMELINE_SAMPLES];
    size_t series_count;
    struct plot_series series[PLOT_MAX_SERIES];
};

/* A series that is zero throughout is left out. */
void plot_write(FILE *out, const struct plot *plot);

#endif
