#include "output.h"

#include "clock.h"
#include "stop.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* How long a slow reader may hold up a stop. */
#define PATIENCE_BETWEEN_LINES_NS (300 * WEIR_MILLISECOND)
#define PATIENCE_WITHIN_LINE_NS (2 * WEIR_SECOND)

static bool is_out_of_patience(bool within_line)
{
    static int64_t noticed_ns;
    if (!stop_requested()) {
        return false;
    }
    const int64_t time_ns = monotonic_ns();
    if (noticed_ns == 0) {
        noticed_ns = time_ns;
    }
    return time_ns - noticed_ns >
           (within_line ? PATIENCE_WITHIN_LINE_NS : PATIENCE_BETWEEN_LINES_NS);
}

static bool wait_for_room(bool within_line)
{
    struct pollfd output = {.fd = STDOUT_FILENO, .events = POLLOUT};
    while (!is_out_of_patience(within_line)) {
        const int ready = poll(&output, 1, STOP_CHECK_MS);
        if (ready > 0 || (ready < 0 && errno != EINTR)) {
            return true;
        }
    }
    return false;
}

static size_t atomic_length(const char *bytes, size_t size)
{
    if (size <= PIPE_BUF) {
        return size;
    }
    const char *last_break = memrchr(bytes, '\n', PIPE_BUF);
    return last_break != NULL ? (size_t)(last_break - bytes) + 1 : PIPE_BUF;
}

enum status output_write(const struct buffer *text, size_t *written)
{
    struct stat target;
    const bool is_file = fstat(STDOUT_FILENO, &target) == 0 && S_ISREG(target.st_mode);
    *written = 0;
    if (text->has_failed) {
        return report(STATUS_FAILED, "out of memory");
    }
    while (*written < text->size) {
        const char *rest = text->bytes + *written;
        const size_t size = text->size - *written;
        if (!is_file && !wait_for_room(*written > 0 && rest[-1] != '\n')) {
            break;
        }
        const ssize_t count =
            write(STDOUT_FILENO, rest, is_file ? size : atomic_length(rest, size));
        if (count >= 0) {
            *written += (size_t)count;
        } else if (errno == EPIPE) {
            break;
        } else if (errno != EINTR && errno != EAGAIN) {
            return report(STATUS_FAILED, "cannot write to standard output: %s", strerror(errno));
        }
    }
    return STATUS_DONE;
}

enum status output_print(struct buffer *text)
{
    size_t written = 0;
    const enum status status = output_write(text, &written);
    buffer_free(text);
    return status;
}

bool output_is_closed(void)
{
    struct pollfd output = {.fd = STDOUT_FILENO};
    return poll(&output, 1, 0) > 0 && (output.revents & (POLLERR | POLLHUP)) != 0;
}
