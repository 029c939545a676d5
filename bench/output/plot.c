/* Draws charts. All their text is the benchmarks' own, and has nothing that XML must escape. */
#include "output/plot.h"

#include "harness/support.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define CHART_WIDTH 520
#define CHART_HEIGHT 330
#define AREA_LEFT 70.0
#define AREA_TOP 56.0
#define AREA_WIDTH 420.0
#define AREA_HEIGHT 224.0
#define LETTER_WIDTH 6.6
#define MOST_DOTTED_POINTS 16
#define LATENCY_POINTS 60

/* Okabe and Ito's palette, which stays distinct with the common kinds of colour blindness. */
static const char *const colours[MAX_SERIES] = {"#0072b2", "#d55e00", "#009e73", "#cc79a7",
                                                "#e69f00", "#56b4e9", "#000000", "#999999"};

static struct series *series_named(struct chart *chart, const char *name)
{
    for (size_t index = 0; index < chart->series_count; index++) {
        if (strcmp(chart->series[index].name, name) == 0) {
            return &chart->series[index];
        }
    }
    if (chart->series_count == MAX_SERIES) {
        fail("the chart \"%s\" has more than %d series", chart->title, MAX_SERIES);
    }
    struct series *series = &chart->series[chart->series_count++];
    snprintf(series->name, sizeof series->name, "%s", name);
    return series;
}

void chart_add_spread(struct chart *chart, const char *name, double x, struct spread y)
{
    if (!axis_can_show(&chart->x, x) || !axis_can_show(&chart->y, y.least) ||
        !axis_can_show(&chart->y, y.most)) {
        return;
    }
    struct series *series = series_named(chart, name);
    series->points = reallocate(series->points, series->count + 1, sizeof *series->points);
    series->points[series->count++] = (struct point){x, y};
    axis_include(&chart->x, x);
    axis_include(&chart->y, y.least);
    axis_include(&chart->y, y.most);
}

void chart_add(struct chart *chart, const char *name, double x, double y)
{
    chart_add_spread(chart, name, x, (struct spread){y, y, y});
}

void chart_add_latency(struct chart *chart, const char *name, const struct row *row)
{
    /* From the median to the worst one in 10,000. */
    for (int index = 0; index <= LATENCY_POINTS; index++) {
        const double one_in = 2 * pow(5000, (double)index / LATENCY_POINTS);
        chart_add(chart, name, one_in, row_percentile(row, 100 - 100 / one_in));
    }
}

static double across(double position)
{
    return AREA_LEFT + position * AREA_WIDTH;
}

static double down(double position)
{
    return AREA_TOP + (1 - position) * AREA_HEIGHT;
}

static void draw_text(FILE *file, double x, double y, const char *anchor, const char *text)
{
    fprintf(file, "<text x='%.1f' y='%.1f' text-anchor='%s'>%s</text>\n", x, y, anchor, text);
}

static void draw_axes(FILE *file, const struct chart *chart)
{
    struct tick ticks[MAX_TICKS];
    for (size_t index = axis_ticks(&chart->x, ticks); index-- > 0;) {
        const double x = across(ticks[index].position);
        fprintf(file, "<path d='M%.1f %g v%g' stroke='#e2e2e2'/>", x, AREA_TOP, AREA_HEIGHT);
        draw_text(file, x, down(0) + 17, "middle", ticks[index].text);
    }
    for (size_t index = axis_ticks(&chart->y, ticks); index-- > 0;) {
        const double y = down(ticks[index].position);
        fprintf(file, "<path d='M%g %.1f h%g' stroke='#e2e2e2'/>", AREA_LEFT, y, AREA_WIDTH);
        draw_text(file, AREA_LEFT - 7, y + 4, "end", ticks[index].text);
    }
    fprintf(file, "<path d='M%g %g v%g h%g' fill='none' stroke='#777'/>\n", AREA_LEFT, AREA_TOP,
            AREA_HEIGHT, AREA_WIDTH);
    draw_text(file, across(0.5), down(0) + 36, "middle", chart->x.label);
    fputs("<g transform='rotate(-90)'>", file);
    draw_text(file, -down(0.5), 17, "middle", chart->y.label);
    fputs("</g>\n", file);
}

static void draw_corner(FILE *file, const struct chart *chart, double x, double y)
{
    fprintf(file, "%.1f,%.1f ", across(axis_position(&chart->x, x)),
            down(axis_position(&chart->y, y)));
}

static void draw_band(FILE *file, const struct chart *chart, const struct series *series)
{
    bool has_width = false;
    for (size_t index = 0; index < series->count; index++) {
        has_width = has_width || series->points[index].y.least < series->points[index].y.most;
    }
    if (!has_width) {
        return;
    }
    fputs("<polygon stroke='none' fill-opacity='0.2' points='", file);
    for (size_t index = 0; index < series->count; index++) {
        draw_corner(file, chart, series->points[index].x, series->points[index].y.most);
    }
    for (size_t index = series->count; index-- > 0;) {
        draw_corner(file, chart, series->points[index].x, series->points[index].y.least);
    }
    fputs("'/>\n", file);
}

static void draw_line(FILE *file, const struct chart *chart, const struct series *series)
{
    fputs("<polyline fill='none' stroke-width='1.6' stroke-linejoin='round' points='", file);
    for (size_t index = 0; index < series->count; index++) {
        draw_corner(file, chart, series->points[index].x, series->points[index].y.median);
    }
    fputs("'/>\n", file);
    for (size_t index = 0; series->count <= MOST_DOTTED_POINTS && index < series->count; index++) {
        const struct point *point = &series->points[index];
        fprintf(file, "<circle cx='%.1f' cy='%.1f' r='2.4'/>\n",
                across(axis_position(&chart->x, point->x)),
                down(axis_position(&chart->y, point->y.median)));
    }
}

static void draw_chart(FILE *file, struct chart *chart)
{
    axis_settle(&chart->x);
    axis_settle(&chart->y);
    fprintf(file, "<text x='%g' y='24' font-size='14' font-weight='bold'>%s</text>\n", AREA_LEFT,
            chart->title);
    draw_axes(file, chart);
    double legend_x = AREA_LEFT;
    for (size_t index = 0; index < chart->series_count; index++) {
        const struct series *series = &chart->series[index];
        fprintf(file, "<g fill='%s' stroke='%s'>\n", colours[index], colours[index]);
        draw_band(file, chart, series);
        draw_line(file, chart, series);
        fprintf(file, "<rect x='%.1f' y='39' width='12' height='3'/></g>\n", legend_x);
        draw_text(file, legend_x + 16, 45, "start", series->name);
        legend_x += 28 + LETTER_WIDTH * (double)strlen(series->name);
    }
}

static void draw_plot(FILE *file, const char *name, struct chart *charts, size_t count)
{
    const size_t width = (count > 1 ? 2U : 1U) * CHART_WIDTH;
    const size_t height = (count + 1) / 2 * CHART_HEIGHT;
    fprintf(file,
            "<svg xmlns='http://www.w3.org/2000/svg' width='%zu' height='%zu' "
            "viewBox='0 0 %zu %zu' font-family='Helvetica, Arial, sans-serif' font-size='12' "
            "fill='#222'>\n<title>%s</title>\n<rect width='100%%' height='100%%' fill='#fff'/>\n",
            width, height, width, height, name);
    for (size_t index = 0; index < count; index++) {
        fprintf(file, "<g transform='translate(%zu %zu)'>\n", index % 2 * CHART_WIDTH,
                index / 2 * CHART_HEIGHT);
        draw_chart(file, &charts[index]);
        fputs("</g>\n", file);
    }
    fputs("</svg>\n", file);
}

void plot_write(const char *directory, const char *name, struct chart *charts, size_t count)
{
    if (directory != NULL) {
        char file_name[64];
        snprintf(file_name, sizeof file_name, "%s.svg", name);
        const struct path path = path_join(directory, file_name);
        FILE *file = file_open(path.text, "w");
        draw_plot(file, name, charts, count);
        file_close(file, path.text);
    }
    for (size_t chart = 0; chart < count; chart++) {
        for (size_t index = 0; index < charts[chart].series_count; index++) {
            free(charts[chart].series[index].points);
        }
    }
}
