#include "screen.h"

#include "clock.h"
#include "output.h"
#include "stop.h"

#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

/* The alternate screen, without a cursor, on which long lines are cut and not wrapped. */
#define ENTER "\033[?1049h\033[?25l\033[?7l"
#define LEAVE "\033[?7h\033[?25h\033[?1049l"
#define HOME "\033[H"
#define ERASE_LINE "\033[K"
#define ERASE_BELOW "\033[J"
#define DEFAULT_ROWS 24

static void send_control(const char *sequence)
{
    (void)fputs(sequence, stdout);
    (void)fflush(stdout);
}

void screen_open(struct screen *screen)
{
    const char *kind = getenv("TERM");
    screen->is_terminal = isatty(STDOUT_FILENO) && (kind == NULL || strcmp(kind, "dumb") != 0);
    screen->has_keyboard = screen->is_terminal && tcgetpgrp(STDIN_FILENO) == getpgrp() &&
                           tcgetattr(STDIN_FILENO, &screen->keyboard) == 0;
    if (screen->has_keyboard) {
        struct termios keys = screen->keyboard;
        keys.c_lflag &= ~(tcflag_t)(ICANON | ECHO);
        keys.c_cc[VMIN] = 1;
        /* These two would return to the shell with the screen still taken. */
        keys.c_cc[VSUSP] = _POSIX_VDISABLE;
        keys.c_cc[VQUIT] = _POSIX_VDISABLE;
        (void)tcsetattr(STDIN_FILENO, TCSANOW, &keys);
    }
    if (screen->is_terminal) {
        send_control(ENTER);
    }
}

void screen_close(const struct screen *screen)
{
    if (screen->is_terminal) {
        send_control(LEAVE);
    }
    if (screen->has_keyboard) {
        (void)tcsetattr(STDIN_FILENO, TCSANOW, &screen->keyboard);
    }
}

static unsigned count_rows(void)
{
    struct winsize size = {0};
    return ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_row > 1 ? size.ws_row
                                                                           : DEFAULT_ROWS;
}

/* The last row is kept for a notice, so that the screen never scrolls. */
static void fit(struct buffer *out, const struct buffer *frame)
{
    const unsigned rows = count_rows();
    unsigned lines = 0;
    buffer_add_text(out, HOME ERASE_LINE);
    for (size_t index = 0; index < frame->size; index++) {
        const bool ends_line = frame->bytes[index] == '\n';
        if (lines < rows - 1) {
            buffer_add_byte(out, frame->bytes[index]);
            buffer_add_text(out, ends_line ? ERASE_LINE : "");
        }
        lines += ends_line ? 1 : 0;
    }
    buffer_add_text(out, ERASE_BELOW);
    if (lines >= rows) {
        buffer_format(out, "(%u more; 'weirctl stat' shows all)", lines - rows + 1);
    }
}

enum status screen_draw(const struct screen *screen, const struct buffer *frame)
{
    struct buffer text = {.has_failed = frame->has_failed};
    if (screen->is_terminal) {
        fit(&text, frame);
    } else {
        buffer_add(&text, frame->bytes, frame->size);
        buffer_add_byte(&text, '\n');
    }
    return output_print(&text);
}

bool screen_wait(const struct screen *screen, int64_t until_ns)
{
    struct pollfd keys = {.fd = screen->has_keyboard ? STDIN_FILENO : -1, .events = POLLIN};
    for (int64_t left_ms = 1; left_ms > 0;) {
        left_ms = (until_ns - monotonic_ns()) / WEIR_MILLISECOND;
        const int64_t wait_ms = left_ms < STOP_CHECK_MS ? left_ms : STOP_CHECK_MS;
        char key = 0;
        if (poll(&keys, 1, wait_ms > 0 ? (int)wait_ms : 0) > 0 &&
            (read(STDIN_FILENO, &key, 1) != 1 || key == 'q' || key == 'Q')) {
            return false;
        }
        if (stop_requested() || output_is_closed()) {
            return false;
        }
    }
    return true;
}
