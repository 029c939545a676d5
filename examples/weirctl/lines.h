/*
 * Splits standard input into lines as it arrives.
 *
 * A line is any bytes up to LF, or up to the end of the input. One that passes the limit is refused
 * as soon as it does, so memory is bounded whatever comes.
 */
#ifndef WEIRCTL_LINES_H
#define WEIRCTL_LINES_H

#include "buffer.h"

enum lines_result {
    LINES_OK,
    LINES_END,
    LINES_TOO_LONG,
    LINES_STOPPED,
    LINES_FAILED, /* errno says why */
};

/* Set `limit` and zero the rest. Free `held` at the end. */
struct lines {
    size_t limit;
    struct buffer held;
    size_t start;    /* of the next line */
    size_t searched; /* no LF lies between `start` and this */
    bool ended;
};

/* Gives the next line without its LF, valid until the next call. */
enum lines_result lines_next(struct lines *lines, const char **line, size_t *size);

#endif
