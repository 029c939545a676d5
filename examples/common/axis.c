/* Ranges and ticks. Every scale is linear once its values have been turned into exponents. */
#include "axis.h"

#include "units.h"

#include <math.h>
#include <stdio.h>

#define WANTED_STEPS 6

static double base_of(const struct axis *axis)
{
    return axis->scale == SCALE_DOUBLING || axis->scale == SCALE_BYTES ? 2 : 10;
}

static double scaled(const struct axis *axis, double value)
{
    return axis->scale == SCALE_LINEAR ? value : log2(value) / log2(base_of(axis));
}

bool axis_can_show(const struct axis *axis, double value)
{
    return isfinite(value) && (axis->scale == SCALE_LINEAR || value > 0);
}

void axis_include(struct axis *axis, double value)
{
    const double place = scaled(axis, value);
    if (!axis->has_values && axis->scale != SCALE_LINEAR) {
        axis->least = place;
        axis->most = place;
    }
    axis->has_values = true;
    axis->least = fmin(axis->least, place);
    axis->most = fmax(axis->most, place);
}

/* The next 1, 2 or 5 times a power of ten. */
static double round_up(double step)
{
    const double power = pow(10, floor(log10(step)));
    const double digit = step / power;
    return power * (digit <= 1 ? 1 : digit <= 2 ? 2 : digit <= 5 ? 5 : 10);
}

void axis_settle(struct axis *axis)
{
    if (axis->most <= axis->least) {
        axis->most = axis->least + 1;
    }
    const double step = (axis->most - axis->least) / WANTED_STEPS;
    axis->step = axis->scale == SCALE_LINEAR ? round_up(step) : ceil(step);
    if (axis->scale == SCALE_LINEAR) {
        axis->least = floor(axis->least / axis->step) * axis->step;
        axis->most = ceil(axis->most / axis->step) * axis->step;
    } else if (axis->scale != SCALE_PERCENTILE) {
        axis->least = floor(axis->least + 1e-9);
        axis->most = ceil(axis->most - 1e-9);
    }
}

double axis_position(const struct axis *axis, double value)
{
    return (scaled(axis, value) - axis->least) / (axis->most - axis->least);
}

static void label_tick(const struct axis *axis, double place, struct tick *tick)
{
    const double value = axis->scale == SCALE_LINEAR ? place : pow(base_of(axis), place);
    if (axis->scale == SCALE_BYTES) {
        snprintf(tick->text, sizeof tick->text, "%s",
                 units_format_exact_size((uint64_t)llround(value)).text);
    } else if (axis->scale == SCALE_PERCENTILE) {
        snprintf(tick->text, sizeof tick->text, "p%g", 100 - 100 / value);
    } else if (value >= 1e6) {
        snprintf(tick->text, sizeof tick->text, "%g M", value / 1e6);
    } else if (value >= 1e4) {
        snprintf(tick->text, sizeof tick->text, "%g k", value / 1e3);
    } else {
        snprintf(tick->text, sizeof tick->text, "%g", value);
    }
    tick->position = (place - axis->least) / (axis->most - axis->least);
}

size_t axis_ticks(const struct axis *axis, struct tick ticks[MAX_TICKS])
{
    size_t count = 0;
    /* Counting in steps keeps zero exact. */
    double origin = axis->scale == SCALE_LINEAR ? round(axis->least / axis->step)
                                                : ceil(axis->least) / axis->step;
    if (axis->scale == SCALE_PERCENTILE) {
        label_tick(axis, axis->least, &ticks[count++]);
        origin -= 1;
    }
    for (; count < MAX_TICKS; count++) {
        const double place = (origin + (double)count) * axis->step;
        if (place > axis->most + axis->step / 1000) {
            break;
        }
        label_tick(axis, place, &ticks[count]);
    }
    return count;
}
