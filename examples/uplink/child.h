/*
 * Runs a program once, on an input that is complete before the program starts.
 *
 * Were the input written while the program runs, a kill of the host would end it in the middle of
 * a message, and the program would deliver the torn part. Nor is there ever a write that could
 * raise SIGPIPE. The input is a pipe if it fits one, and a file in memory if not.
 */
#ifndef UPLINK_CHILD_H
#define UPLINK_CHILD_H

#include "buffer.h"
#include "sink.h"

/*
 * Returns WEIR_OK if the program read all of its input and exited with 0. At the timeout, or when
 * `stop_fd` is readable, it is killed together with its process group.
 */
int child_run(char *const *arguments, const struct buffer *input, int64_t timeout_ns, int stop_fd,
              struct weir_error *error);

/*
 * As child_run, and the program must also have printed `lines` lines that contain `text`, on its
 * two streams together.
 */
int child_run_confirmed(char *const *arguments, const struct buffer *input, const char *text,
                        size_t lines, int64_t timeout_ns, int stop_fd, struct weir_error *error);

#endif
