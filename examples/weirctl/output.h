/*
 * Standard output, unbuffered, so that the caller knows exactly what has left the process.
 *
 * A pipe gets whole lines in atomic writes, and so a stop leaves no line of up to PIPE_BUF bytes
 * cut short. A reader that has gone is an ordinary end, and not a failure.
 */
#ifndef WEIRCTL_OUTPUT_H
#define WEIRCTL_OUTPUT_H

#include "report.h"

/* Sets `*written`, which falls short after a failure, a closed pipe or a request to stop. */
enum status output_write(const struct buffer *text, size_t *written);

/* Writes the text and frees it. */
enum status output_print(struct buffer *text);

/* Whether the reader has gone. Does not block. */
bool output_is_closed(void);

#endif
