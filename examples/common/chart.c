#include "chart.h"

#include <math.h>
#include <string.h>

#define CHART_HEIGHT 330
#define AREA_LEFT 70.0
#define AREA_RIGHT_MARGIN 30.0
#define AREA_TOP 56.0
#define AREA_HEIGHT 224.0
#define LETTER_WIDTH 6.6
#define MOST_MARKED_POINTS 16

static const char *const palette[CHART_MAX_SERIES] = {CHART_BLUE,   CHART_RED,    CHART_GREEN,
                                                      CHART_PURPLE, CHART_ORANGE, "#56b4e9",
                                                      "#000000",    CHART_GREY};

static const char *const strokes[] = {
    [LINE_SOLID] = "stroke-width='1.6'",
    [LINE_DASHED] = "stroke-width='1.6' stroke-dasharray='5 6'",
    [LINE_DOTS] = "stroke-width='4' stroke-dasharray='0 8'",
};

struct point {
    double x;
    double y;
    double least;
    double most;
    bool is_shown;
};

struct canvas {
    FILE *file;
    const struct chart *chart;
    double area_width;
};

static struct series *series_named(struct chart *chart, const char *name)
{
    for (struct series *series = chart->series; series < chart->series + CHART_MAX_SERIES;
         series++) {
        if (series->name[0] == '\0') {
            snprintf(series->name, sizeof series->name, "%s", name);
        }
        if (strcmp(series->name, name) == 0) {
            return series;
        }
    }
    return NULL;
}

void chart_add_range(struct chart *chart, const char *name, double x, double y, double least,
                     double most)
{
    struct series *series = series_named(chart, name);
    const struct point point = {x, y, least, most,
                                axis_can_show(&chart->x, x) && axis_can_show(&chart->y, least) &&
                                    axis_can_show(&chart->y, most)};
    if (series != NULL && (point.is_shown || series->points.size > 0)) {
        buffer_add(&series->points, &point, sizeof point);
    }
    if (point.is_shown) {
        axis_include(&chart->x, x);
        axis_include(&chart->y, least);
        axis_include(&chart->y, most);
    }
    chart->has_failed = chart->has_failed || series == NULL || series->points.has_failed;
}

void chart_add(struct chart *chart, const char *name, double x, double y)
{
    chart_add_range(chart, name, x, y, y, y);
}

static double across(const struct canvas *canvas, double position)
{
    return AREA_LEFT + position * canvas->area_width;
}

static double down(double position)
{
    return AREA_TOP + (1 - position) * AREA_HEIGHT;
}

static void draw_text(FILE *file, double x, double y, const char *anchor, const char *text)
{
    fprintf(file, "<text x='%.1f' y='%.1f' text-anchor='%s'>%s</text>\n", x, y, anchor, text);
}

static void draw_axes(const struct canvas *canvas)
{
    const struct chart *chart = canvas->chart;
    FILE *file = canvas->file;
    struct tick ticks[MAX_TICKS];
    for (size_t index = axis_ticks(&chart->x, ticks); index-- > 0;) {
        const double x = across(canvas, ticks[index].position);
        fprintf(file, "<path class='grid' d='M%.1f %g v%g' stroke='#e2e2e2'/>", x, AREA_TOP,
                AREA_HEIGHT);
        draw_text(file, x, down(0) + 17, "middle", ticks[index].text);
    }
    for (size_t index = axis_ticks(&chart->y, ticks); index-- > 0;) {
        const double y = down(ticks[index].position);
        fprintf(file, "<path class='grid' d='M%g %.1f h%g' stroke='#e2e2e2'/>", AREA_LEFT, y,
                canvas->area_width);
        draw_text(file, AREA_LEFT - 7, y + 4, "end", ticks[index].text);
    }
    fprintf(file, "<path d='M%g %g v%g h%g' fill='none' stroke='#777'/>\n", AREA_LEFT, AREA_TOP,
            AREA_HEIGHT, canvas->area_width);
    draw_text(file, across(canvas, 0.5), down(0) + 36, "middle", chart->x.label);
    fputs("<g transform='rotate(-90)'>", file);
    draw_text(file, -down(0.5), 17, "middle", chart->y.label);
    fputs("</g>\n", file);
}

/* Writes a point's coordinates between two texts, unless the point is not shown. */
static void draw_corner(const struct canvas *canvas, const char *before, const struct point *point,
                        double y, const char *after)
{
    if (point->is_shown) {
        fprintf(canvas->file, "%s%.1f,%.1f%s", before,
                across(canvas, axis_position(&canvas->chart->x, point->x)),
                down(axis_position(&canvas->chart->y, y)), after);
    }
}

static void draw_band(const struct canvas *canvas, const struct point *points, size_t count)
{
    bool has_width = false;
    for (size_t index = 0; index < count; index++) {
        has_width = has_width || points[index].least < points[index].most;
    }
    if (!has_width) {
        return;
    }
    fputs("<polygon stroke='none' fill-opacity='0.2' points='", canvas->file);
    for (size_t index = 0; index < count; index++) {
        draw_corner(canvas, "", &points[index], points[index].most, " ");
    }
    for (size_t index = count; index-- > 0;) {
        draw_corner(canvas, "", &points[index], points[index].least, " ");
    }
    fputs("'/>\n", canvas->file);
}

/* A stroke of no length is a dot, so a point without neighbours still shows. */
static void draw_line(const struct canvas *canvas, const struct point *points, size_t count,
                      enum line_style style, const char *stroke)
{
    fprintf(canvas->file, "<path fill='none' %s d='", stroke);
    for (size_t index = 0; index < count; index++) {
        const bool is_joined = style != LINE_DOTS && index > 0 && points[index - 1].is_shown;
        draw_corner(canvas, is_joined ? "L" : "M", &points[index], points[index].y,
                    is_joined ? "" : "h0");
    }
    fputs("'/>\n", canvas->file);
}

static void draw_series(const struct canvas *canvas, const struct series *series,
                        const char *colour, double legend_x)
{
    const struct point *points = (const void *)series->points.bytes;
    const size_t count = series->points.size / sizeof *points;
    fprintf(canvas->file, "<g fill='%s' stroke='%s'>\n", colour, colour);
    draw_band(canvas, points, count);
    draw_line(canvas, points, count, series->style, strokes[series->style]);
    if (count <= MOST_MARKED_POINTS) {
        draw_line(canvas, points, count, LINE_DOTS, "stroke-width='5.8'");
    }
    fprintf(canvas->file, "<path %s d='M%.1f 41h16'/></g>\n", strokes[series->style], legend_x);
    draw_text(canvas->file, legend_x + 22, 45, "start", series->name);
}

static void draw_chart(const struct canvas *canvas)
{
    double legend_x = AREA_LEFT;
    fprintf(canvas->file, "<text x='%g' y='24' font-size='14' font-weight='bold'>%s</text>\n",
            AREA_LEFT, canvas->chart->title);
    draw_axes(canvas);
    for (size_t index = 0; index < CHART_MAX_SERIES; index++) {
        const struct series *series = &canvas->chart->series[index];
        if (series->points.size > 0) {
            draw_series(canvas, series, series->colour != NULL ? series->colour : palette[index],
                        legend_x);
            legend_x += 30 + LETTER_WIDTH * (double)strlen(series->name);
        }
    }
}

bool chart_write(FILE *file, const char *title, struct chart *charts, size_t count, size_t width)
{
    const size_t whole_width = count > 1 ? 2 * width : width;
    const size_t height = (count + 1) / 2 * CHART_HEIGHT;
    bool is_whole = true;
    fprintf(file,
            "<svg xmlns='http://www.w3.org/2000/svg' role='img' width='%zu' height='%zu' "
            "viewBox='0 0 %zu %zu' font-family='Helvetica, Arial, sans-serif' font-size='12' "
            "fill='#222' stroke-linejoin='round' stroke-linecap='round'>\n<title>%s</title>\n"
            "<rect class='paper' width='100%%' height='100%%' fill='#fff'/>\n",
            whole_width, height, whole_width, height, title);
    for (size_t index = 0; index < count; index++) {
        struct chart *chart = &charts[index];
        axis_settle(&chart->x);
        axis_settle(&chart->y);
        fprintf(file, "<g transform='translate(%zu %zu)'>\n", index % 2 * width,
                index / 2 * CHART_HEIGHT);
        draw_chart(&(struct canvas){file, chart, (double)width - AREA_LEFT - AREA_RIGHT_MARGIN});
        fputs("</g>\n", file);
        is_whole = is_whole && !chart->has_failed;
    }
    fputs("</svg>\n", file);
    return is_whole;
}

void chart_free(struct chart *chart)
{
    for (size_t index = 0; index < CHART_MAX_SERIES; index++) {
        buffer_free(&chart->series[index].points);
    }
}
