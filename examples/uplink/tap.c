#include "tap.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "sink.h"

int tap_open(struct tap *tap)
{
    int ends[2] = {-1, -1};
    const int failure = pipe2(ends, O_CLOEXEC) == 0 ? 0 : errno;

    tap->fd = ends[0];
    tap->program_fd = ends[1];
    return failure;
}

static void pass_on(struct tap *tap, const char *bytes, size_t size)
{
    struct pollfd watched[] = {{.fd = tap->stream, .events = POLLOUT},
                               {.fd = tap->stop_fd, .events = POLLIN}};

    while (size > 0 && tap->failure == 0) {
        const int ready = poll(watched, 2, sink_poll_ms(tap->deadline_ns));

        if (ready >= 0 && watched[0].revents == 0) {
            tap->failure = ready == 0 ? ETIMEDOUT : ECANCELED;
            return;
        }
        const ssize_t count = ready > 0 ? write(tap->stream, bytes, size) : -1;

        if (count >= 0) {
            bytes += count;
            size -= (size_t)count;
        } else if (errno != EINTR && errno != EAGAIN) {
            tap->failure = errno;
        }
    }
}

static bool has_text(const struct tap *tap, const char *bytes, size_t size)
{
    return tap->has_line_matched || memmem(bytes, size, tap->text, strlen(tap->text)) != NULL;
}

static void end_line(struct tap *tap, const char *bytes, size_t size)
{
    const bool is_match = has_text(tap, bytes, size);

    if (!is_match || tap->stream != STDERR_FILENO || tap->is_in_long_line) {
        pass_on(tap, bytes, size);
    }
    tap->matches += is_match;
    tap->is_in_long_line = false;
    tap->has_line_matched = false;
}

/* Returns how many bytes it is done with. The rest may be the start of the text. */
static size_t shorten_long_line(struct tap *tap)
{
    const size_t size = tap->size - TAP_MAX_TEXT_BYTES;

    tap->has_line_matched = has_text(tap, tap->bytes, tap->size);
    tap->is_in_long_line = true;
    pass_on(tap, tap->bytes, size);
    return size;
}

static void take_lines(struct tap *tap)
{
    const char *end = NULL;
    size_t taken = 0;

    while ((end = memchr(tap->bytes + taken, '\n', tap->size - taken)) != NULL) {
        const size_t size = (size_t)(end - tap->bytes) + 1 - taken;

        end_line(tap, tap->bytes + taken, size);
        taken += size;
    }
    if (taken == 0 && tap->size == sizeof tap->bytes) {
        taken = shorten_long_line(tap);
    }
    tap->size -= taken;
    memmove(tap->bytes, tap->bytes + taken, tap->size);
}

/* Only what is there at the start, so it never blocks and no flood keeps it from returning. */
void tap_read(struct tap *tap)
{
    int waiting = 0;

    if (ioctl(tap->fd, FIONREAD, &waiting) < 0) {
        return;
    }
    while (waiting > 0) {
        const ssize_t count = read(tap->fd, tap->bytes + tap->size, sizeof tap->bytes - tap->size);

        if (count <= 0) {
            return;
        }
        waiting -= (int)count;
        tap->size += (size_t)count;
        take_lines(tap);
    }
}

void tap_close(struct tap *tap)
{
    if (tap->fd >= 0) {
        tap_read(tap);
        end_line(tap, tap->bytes, tap->size);
        close(tap->fd);
        close(tap->program_fd);
        tap->fd = -1;
    }
}
