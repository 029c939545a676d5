/*
 * The store's state, live.
 *
 * Each frame asks the owner anew, or else opens a read-only bus, which shows topics and commits as
 * they were then. Between frames nothing of the store is held.
 */
#include "clock.h"
#include "screen.h"
#include "stop.h"
#include "store.h"
#include "text.h"
#include "view.h"

#include <string.h>

struct top {
    const struct request *request;
    struct screen screen;
    struct snapshot latest;
    struct snapshot earlier;
    struct weir_error error;
};

static int refresh(struct top *top)
{
    const struct weir_bus_options options = {.size = sizeof options, .flags = STORE_READ};
    struct weir_bus *bus = NULL;
    snapshot_free(&top->earlier);
    top->earlier = top->latest;
    top->latest = (struct snapshot){0};
    if (snapshot_ask_owner(&top->latest, top->request->directory, false)) {
        return WEIR_OK;
    }
    int result = weir_bus_open(top->request->directory, &options, &bus, &top->error);
    if (result >= 0) {
        result = snapshot_take(&top->latest, &(struct proxy){.bus = bus}, &top->error);
        (void)weir_bus_close(bus, NULL);
    }
    return result;
}

static enum status draw(const struct top *top)
{
    const time_t seconds = time(NULL);
    struct tm local;
    char clock[16] = "";
    if (localtime_r(&seconds, &local) == NULL || strftime(clock, sizeof clock, "%T", &local) == 0) {
        clock[0] = '\0';
    }
    struct buffer frame = {0};
    buffer_format(&frame, "%s  ", clock);
    text_add_printable(&frame, top->request->directory, strlen(top->request->directory));
    buffer_add_text(&frame, top->screen.has_keyboard ? "  (q quits)\n" : "\n");
    view_text_rates(&frame, &top->latest, &top->earlier);
    const enum status status = screen_draw(&top->screen, &frame);
    buffer_free(&frame);
    return status;
}

/* A failure to read is left in `*result`, to be reported once the screen is given back. */
static enum status show_frames(struct top *top, int *result)
{
    const struct arguments *arguments = top->request->arguments;
    const int64_t interval_ns = options_number(arguments, OPTION_INTERVAL, WEIR_SECOND);
    int64_t frames = options_number(arguments, OPTION_FRAMES, INT64_MAX);
    for (;;) {
        const enum status status = draw(top);
        if (status != STATUS_DONE || --frames == 0 ||
            !screen_wait(&top->screen, top->latest.taken_ns + interval_ns)) {
            return status;
        }
        *result = refresh(top);
        if (*result < 0) {
            return STATUS_FAILED;
        }
    }
}

enum status command_top(const struct request *request)
{
    struct top top = {.request = request};
    enum status status = STATUS_DONE;
    stop_listen();
    int result = refresh(&top);
    if (result >= 0) {
        screen_open(&top.screen);
        status = show_frames(&top, &result);
        screen_close(&top.screen);
    }
    snapshot_free(&top.latest);
    snapshot_free(&top.earlier);
    return result < 0 ? report_result(result, &top.error) : status;
}
