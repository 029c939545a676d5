#include "lines.h"

#include "stop.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

#define READ_BYTES 65536

static void drop_consumed(struct lines *lines)
{
    if (lines->start > 0) {
        lines->held.size -= lines->start;
        lines->searched -= lines->start;
        memmove(lines->held.bytes, lines->held.bytes + lines->start, lines->held.size);
        lines->start = 0;
    }
}

static enum lines_result read_more(struct lines *lines)
{
    struct pollfd input = {.fd = STDIN_FILENO, .events = POLLIN};
    drop_consumed(lines);
    if (buffer_reserve(&lines->held, READ_BYTES) == NULL) {
        errno = ENOMEM;
        return LINES_FAILED;
    }
    while (!stop_requested()) {
        if (poll(&input, 1, STOP_CHECK_MS) == 0 || stop_requested()) {
            continue;
        }
        const ssize_t count = read(STDIN_FILENO, lines->held.bytes + lines->held.size, READ_BYTES);
        if (count >= 0) {
            lines->held.size += (size_t)count;
            lines->ended = count == 0;
            return LINES_OK;
        }
        if (errno != EINTR && errno != EAGAIN) {
            return LINES_FAILED;
        }
    }
    return LINES_STOPPED;
}

/* Moves `searched` to the next LF and returns true, or to the end of what is held. */
static bool find_break(struct lines *lines)
{
    const struct buffer *held = &lines->held;
    if (lines->searched == held->size) {
        return false;
    }
    const char *found = memchr(held->bytes + lines->searched, '\n', held->size - lines->searched);
    lines->searched = found != NULL ? (size_t)(found - held->bytes) : held->size;
    return found != NULL;
}

enum lines_result lines_next(struct lines *lines, const char **line, size_t *size)
{
    enum lines_result result = LINES_OK;
    while (result == LINES_OK) {
        const bool has_break = find_break(lines);
        *size = lines->searched - lines->start;
        if (*size > lines->limit) {
            return LINES_TOO_LONG;
        }
        if (has_break || (lines->ended && *size > 0)) {
            *line = lines->held.bytes + lines->start;
            lines->searched += has_break ? 1 : 0;
            lines->start = lines->searched;
            return LINES_OK;
        }
        result = lines->ended ? LINES_END : read_more(lines);
    }
    return result;
}
