#include "plot.h"

#include <math.h>

#define WIDTH 900
#define HEIGHT 250
#define LEFT 70
#define RIGHT (WIDTH - 24)
#define TOP 12
#define BOTTOM (HEIGHT - 28)

static const struct {
    const char *css;
    const char *svg;
} styles[] = {
    [PLOT_SOLID] = {"solid", "stroke-width=\"2\""},
    [PLOT_DASHED] = {"dashed", "stroke-width=\"2\" stroke-dasharray=\"5 6\""},
    [PLOT_DOTS] = {"dotted", "stroke-width=\"4\""},
};

/* On a logarithmic axis, these are exponents. */
struct axis {
    double low;
    double step;
    int steps;
};

struct frame {
    const struct plot *plot;
    double end_seconds;
    struct axis vertical;
};

static double highest(const struct plot *plot, const struct plot_series *series)
{
    double high = 0;
    for (size_t point = 0; point < plot->points; point++) {
        high = fmax(high, series->values[point]);
    }
    return high;
}

/* The least of 1, 2 or 5 times a power of ten that divides `range` into at most `most` steps. */
static double round_step(double range, double most)
{
    const double power = pow(10, floor(log10(range / most)));
    const double needed = range / most / power;
    return power * (needed <= 1 ? 1 : needed <= 2 ? 2 : needed <= 5 ? 5 : 10);
}

static struct axis vertical_axis(const struct plot *plot)
{
    double high = 1;
    double low = INFINITY;
    for (size_t index = 0; index < plot->series_count; index++) {
        for (size_t point = 0; point < plot->points; point++) {
            const double value = plot->series[index].values[point];
            high = fmax(high, value);
            low = value > 0 ? fmin(low, value) : low;
        }
    }
    if (plot->scale == PLOT_LATENCY) {
        const double first = floor(log10(fmin(low, high)));
        return (struct axis){first, 1, (int)(floor(log10(high)) + 1 - first)};
    }
    const double step = fmax(round_step(high, 6), 1);
    return (struct axis){0, step, (int)floor(high / step) + 1};
}

static double x_of(const struct frame *frame, double seconds)
{
    return LEFT + (RIGHT - LEFT) * seconds / frame->end_seconds;
}

static double y_of(const struct frame *frame, double value)
{
    const struct axis *axis = &frame->vertical;
    const double place = frame->plot->scale == PLOT_LATENCY ? log10(value) : value;
    return BOTTOM - (BOTTOM - TOP) * (place - axis->low) / (axis->step * axis->steps);
}

static void write_value(FILE *out, enum plot_scale scale, double value)
{
    static const char *const units[][4] = {
        [PLOT_COUNT] = {"", "k", "M", "G"},
        [PLOT_MEBIBYTES] = {" MiB", "k MiB", "M MiB", "G MiB"},
        [PLOT_LATENCY] = {" ns", " &micro;s", " ms", " s"},
    };
    size_t thousands = 0;
    for (; value > 999.5 && thousands < 3; thousands++) {
        value /= 1000;
    }
    fprintf(out, "%g%s", value, units[scale][thousands]);
}

static void write_axes(FILE *out, const struct frame *frame)
{
    const enum plot_scale scale = frame->plot->scale;
    for (int tick = 0; tick <= frame->vertical.steps; tick++) {
        const double place = frame->vertical.low + tick * frame->vertical.step;
        const double value = scale == PLOT_LATENCY ? pow(10, place) : place;
        const double y = y_of(frame, value);
        fprintf(out, "<path class=\"grid\" d=\"M%d %.1fH%d\"/>", LEFT, y, RIGHT);
        fprintf(out, "<text x=\"%d\" y=\"%.1f\" text-anchor=\"end\">", LEFT - 8, y + 4);
        write_value(out, scale, value);
        fputs("</text>\n", out);
    }
    const double step = round_step(frame->end_seconds, 12);
    for (int tick = 0; tick * step <= frame->end_seconds; tick++) {
        const double x = x_of(frame, tick * step);
        fprintf(out, "<path class=\"grid\" d=\"M%.1f %dv5\"/>", x, BOTTOM);
        fprintf(out, "<text x=\"%.1f\" y=\"%d\" text-anchor=\"middle\">%g s</text>\n", x,
                BOTTOM + 20, tick * step);
    }
}

static void write_line(FILE *out, const struct frame *frame, const struct plot_series *series)
{
    const struct plot *plot = frame->plot;
    bool is_drawing = false;
    fprintf(out, "<path class=\"line\" stroke=\"%s\" %s d=\"", series->colour,
            styles[series->style].svg);
    for (size_t point = 0; point < plot->points; point++) {
        const bool is_known = plot->scale != PLOT_LATENCY || series->values[point] > 0;
        if (is_known) {
            /* A stroke of no length is a dot, so a point without neighbours still shows. */
            fprintf(out, "%c%.1f %.1f%s", is_drawing ? 'L' : 'M', x_of(frame, plot->seconds[point]),
                    y_of(frame, series->values[point]), is_drawing ? "" : "h0");
        }
        is_drawing = is_known && series->style != PLOT_DOTS;
    }
    fputs("\"/>\n", out);
}

static void write_caption(FILE *out, const struct plot *plot)
{
    fprintf(out, "<figcaption><h2>%s</h2>\n", plot->title);
    for (size_t index = 0; index < plot->series_count; index++) {
        const struct plot_series *series = &plot->series[index];
        if (highest(plot, series) > 0) {
            fprintf(out, "<span><i style=\"border-top:3px %s %s\"></i>%s</span>\n",
                    styles[series->style].css, series->colour, series->name);
        }
    }
    fputs("</figcaption>\n", out);
}

void plot_write(FILE *out, const struct plot *plot)
{
    const struct frame frame = {plot, fmax(plot->seconds[plot->points - 1], 1e-3),
                                vertical_axis(plot)};
    fputs("<figure>\n", out);
    write_caption(out, plot);
    fprintf(out, "<div><svg viewBox=\"0 0 %d %d\" role=\"img\" aria-label=\"%s\">\n", WIDTH, HEIGHT,
            plot->title);
    write_axes(out, &frame);
    for (size_t index = 0; index < plot->series_count; index++) {
        if (highest(plot, &plot->series[index]) > 0) {
            write_line(out, &frame, &plot->series[index]);
        }
    }
    fputs("</svg></div>\n</figure>\n", out);
}
