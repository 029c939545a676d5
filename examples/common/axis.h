/* One axis of a chart: the range that it needs, where a value lies on it, and its ticks. */
#ifndef WEIR_EXAMPLES_AXIS_H
#define WEIR_EXAMPLES_AXIS_H

#include <stdbool.h>
#include <stddef.h>

#define MAX_TICKS 24

enum scale {
    SCALE_LINEAR, /* always shows zero */
    SCALE_LOG,
    SCALE_DOUBLING,   /* logarithmic, with ticks at powers of two */
    SCALE_BYTES,      /* the same, labelled as sizes */
    SCALE_PERCENTILE, /* a value N stands for the worst one in N */
};

struct axis {
    const char *label;
    enum scale scale;
    bool has_values;
    double least; /* these three are in the scale's own terms: exponents, if it is logarithmic */
    double most;
    double step;
};

struct tick {
    double position;
    char text[32];
};

bool axis_can_show(const struct axis *axis, double value);
void axis_include(struct axis *axis, double value);

/* After the last value: widens the range to round numbers. */
void axis_settle(struct axis *axis);

/* From 0 at the start of the axis to 1 at its end. */
double axis_position(const struct axis *axis, double value);

size_t axis_ticks(const struct axis *axis, struct tick ticks[MAX_TICKS]);

#endif
