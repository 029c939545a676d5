/*
 * A full-screen display that leaves the terminal as it found it.
 *
 * When standard output is not a capable terminal, frames simply follow each other as plain text.
 */
#ifndef WEIRCTL_SCREEN_H
#define WEIRCTL_SCREEN_H

#include "report.h"

#include <termios.h>

struct screen {
    struct termios keyboard; /* as it was */
    bool is_terminal;
    bool has_keyboard;
};

void screen_open(struct screen *screen);
void screen_close(const struct screen *screen);

/* Shows as many lines of the frame as fit. */
enum status screen_draw(const struct screen *screen, const struct buffer *frame);

/* Waits until a monotonic time. Returns false at q, a request to stop or a closed pipe. */
bool screen_wait(const struct screen *screen, int64_t until_ns);

#endif
