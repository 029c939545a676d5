#include "output/plot.h"

#include "harness/support.h"

#include <math.h>

#define CHART_WIDTH 520
#define LATENCY_POINTS 60

void chart_add_spread(struct chart *chart, const char *name, double x, struct spread y)
{
    chart_add_range(chart, name, x, y.median, y.least, y.most);
}

void chart_add_latency(struct chart *chart, const char *name, const struct row *row)
{
    /* From the median to the worst one in 10,000. */
    for (int index = 0; index <= LATENCY_POINTS; index++) {
        const double one_in = 2 * pow(5000, (double)index / LATENCY_POINTS);
        chart_add(chart, name, one_in, row_percentile(row, 100 - 100 / one_in));
    }
}

void plot_write(const char *directory, const char *name, struct chart *charts, size_t count)
{
    if (directory != NULL) {
        char file_name[64];
        snprintf(file_name, sizeof file_name, "%s.svg", name);
        const struct path path = path_join(directory, file_name);
        FILE *file = file_open(path.text, "w");
        if (!chart_write(file, name, charts, count, CHART_WIDTH)) {
            fail("cannot draw %s: too many series, or out of memory", path.text);
        }
        file_close(file, path.text);
    }
    for (size_t index = 0; index < count; index++) {
        chart_free(&charts[index]);
    }
}
