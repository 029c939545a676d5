/*
 * One output stream of a running program: counts the lines that contain a text, and passes the
 * output on to the same stream of the host.
 *
 * Memory is bounded however long a line is. On standard error the lines that count are left out,
 * since one for each message would drown the program's complaints.
 */
#ifndef UPLINK_TAP_H
#define UPLINK_TAP_H

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define TAP_MAX_TEXT_BYTES 255

struct tap {
    /* Set by the caller, before tap_open. The last two end a wait for the host's stream. */
    const char *text;
    int stream; /* STDOUT_FILENO or STDERR_FILENO */
    int stop_fd;
    int64_t deadline_ns;

    int fd;         /* to poll */
    int program_fd; /* for the program to write to. It stays open here, so `fd` never hangs up */
    size_t matches;
    int failure; /* the errno with which passing on ended, or 0 */
    bool is_in_long_line;
    bool has_line_matched;
    size_t size;
    char bytes[PIPE_BUF]; /* as much as a writable pipe takes without blocking */
};

/* Returns 0 or an errno. Close the tap either way. */
int tap_open(struct tap *tap);

/* Takes what has been written so far. */
void tap_read(struct tap *tap);

/* Takes that and a last line without its end. Does not wait for what the program left running. */
void tap_close(struct tap *tap);

#endif
