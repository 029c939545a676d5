/*
 * Line charts as SVG, for a file of their own or for a place in an HTML page.
 *
 * Titles, labels and names are written as they are, so they must not come from the user. A page
 * can restyle the classes "paper" and "grid", and the text takes the fill of the svg element.
 */
#ifndef WEIR_EXAMPLES_CHART_H
#define WEIR_EXAMPLES_CHART_H

#include "axis.h"
#include "buffer.h"

#include <stdio.h>

#define CHART_MAX_SERIES 8

/* Okabe and Ito's palette, which stays distinct with the common kinds of colour blindness. */
#define CHART_BLUE "#0072b2"
#define CHART_RED "#d55e00"
#define CHART_GREEN "#009e73"
#define CHART_PURPLE "#cc79a7"
#define CHART_ORANGE "#e69f00"
#define CHART_GREY "#999999"

enum line_style {
    LINE_SOLID,
    LINE_DASHED, /* for a line that often runs on top of another */
    LINE_DOTS,   /* for rare events */
};

struct series {
    char name[64];      /* empty in the places after the last series */
    const char *colour; /* NULL for the palette's next */
    enum line_style style;
    struct buffer points;
};

/* Set the title and the axes' labels and scales. A series may be set too, to choose its look. */
struct chart {
    const char *title;
    struct axis x;
    struct axis y;
    struct series series[CHART_MAX_SERIES];
    bool has_failed;
};

/*
 * Adds a point to the right of the named series, which is made if need be. One that the axes cannot
 * show leaves a break in the line. A range is drawn as a band around the line.
 */
void chart_add(struct chart *chart, const char *name, double x, double y);
void chart_add_range(struct chart *chart, const char *name, double x, double y, double least,
                     double most);

/*
 * Writes one svg element, with the charts in two columns that are each `width` wide. A series with
 * nothing to show is left out. Returns false if memory ran out or a chart had too many series.
 */
bool chart_write(FILE *file, const char *title, struct chart *charts, size_t count, size_t width);

void chart_free(struct chart *chart);

#endif
