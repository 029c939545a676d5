#include "link.h"

#include "clock.h"
#include "report.h"
#include "stop.h"

#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

/* After a request to stop, so that what was begun can be finished. */
#define GRACE_NS (5 * WEIR_SECOND)

/* Between two tries, since the owner serves nobody else during one. */
#define PAUSE_MS 27

static int break_link(struct link *link, const char *cause)
{
    return link->breakage.code < 0 ? link->breakage.code
                                   : report_set(&link->breakage, WEIR_E_IO, "the owner of %s %s",
                                                link->directory, cause);
}

static int fail_link(const struct link *link, struct weir_error *error)
{
    *error = link->breakage;
    return error->code;
}

int link_reject_reply(struct link *link, struct weir_error *error)
{
    (void)break_link(link, "has sent a reply that makes no sense");
    return fail_link(link, error);
}

/* Waits for up to STOP_CHECK_MS, and not beyond a deadline. */
static bool is_ready(const struct link *link, short events, int64_t deadline_ns)
{
    const int64_t left_ms = (deadline_ns - monotonic_ns()) / WEIR_MILLISECOND + 1;
    const int64_t wait_ms = left_ms < STOP_CHECK_MS ? left_ms : STOP_CHECK_MS;
    return poll(&(struct pollfd){.fd = link->fd, .events = events}, 1,
                wait_ms < 0 ? 0 : (int)wait_ms) > 0;
}

static int await_socket(struct link *link, short events)
{
    int64_t deadline_ns = link->patience_ns < 0 ? INT64_MAX : monotonic_ns() + link->patience_ns;
    while (!is_ready(link, events, deadline_ns)) {
        const int64_t now_ns = monotonic_ns();
        if (now_ns >= deadline_ns) {
            return break_link(link, "does not answer");
        }
        if (stop_requested() && deadline_ns - now_ns > GRACE_NS) {
            deadline_ns = now_ns + GRACE_NS;
        }
    }
    return WEIR_OK;
}

/* An owner that refuses a request hangs up before its end, and the reply then says why. */
static void send_request(struct link *link)
{
    for (size_t done = 0; done < link->request.size;) {
        const ssize_t size =
            send(link->fd, link->request.bytes + done, link->request.size - done, MSG_NOSIGNAL);
        if (size >= 0) {
            done += (size_t)size;
        } else if ((errno != EAGAIN && errno != EINTR) || await_socket(link, POLLOUT) < 0) {
            return;
        }
    }
}

static int receive(struct link *link, void *bytes, size_t size)
{
    for (size_t done = 0; done < size && link->breakage.code == WEIR_OK;) {
        const ssize_t got = recv(link->fd, (char *)bytes + done, size - done, 0);
        if (got > 0) {
            done += (size_t)got;
        } else if (got < 0 && (errno == EAGAIN || errno == EINTR)) {
            (void)await_socket(link, POLLIN);
        } else {
            (void)break_link(link, "has closed the connection");
        }
    }
    return link->breakage.code;
}

static int receive_reply(struct link *link, struct weir_error *error)
{
    struct weir_reply_head head = {0};
    while (receive(link, &head, sizeof head) == WEIR_OK && head.is_notice != 0) {
        link->has_notice = true;
    }
    buffer_clear(&link->reply);
    if (link->breakage.code == WEIR_OK &&
        (head.size >= SIZE_MAX || buffer_reserve(&link->reply, (size_t)head.size + 1) == NULL)) {
        (void)break_link(link, "has sent more than there is memory for");
    }
    if (receive(link, link->reply.bytes, (size_t)head.size) < 0) {
        return fail_link(link, error);
    }
    link->reply.size = (size_t)head.size;
    if (head.result < 0) {
        link_copy_reply(link, error, sizeof *error);
        error->text[sizeof error->text - 1] = '\0';
    }
    return head.result;
}

/* The head is filled in last. */
static void begin_request(struct link *link)
{
    if (link->request.size == 0) {
        buffer_add(&link->request, &(struct weir_request_head){0},
                   sizeof(struct weir_request_head));
    }
}

void link_add(struct link *link, const void *bytes, size_t size)
{
    const uint64_t zeros = 0;
    const uint64_t length = bytes == NULL ? WEIR_NO_FIELD : size;
    begin_request(link);
    buffer_add(&link->request, &length, sizeof length);
    if (bytes != NULL) {
        buffer_add(&link->request, bytes, size);
        buffer_add(&link->request, &zeros, (size_t)(weir_padded(size) - size));
    }
}

void link_add_text(struct link *link, const char *text)
{
    link_add(link, text, text == NULL ? 0 : strlen(text));
}

int link_call(struct link *link, enum weir_call call, struct numbers numbers,
              struct weir_error *error)
{
    begin_request(link);
    if (link->request.has_failed || link->request.size > UINT32_MAX) {
        buffer_clear(&link->request);
        return report_no_memory(error);
    }
    struct weir_request_head head = {.size = (uint32_t)(link->request.size - sizeof head),
                                     .version = WEIR_PROTOCOL_VERSION,
                                     .call = (uint16_t)call};
    memcpy(head.numbers, numbers.at, sizeof head.numbers);
    memcpy(link->request.bytes, &head, sizeof head);
    if (link->breakage.code == WEIR_OK) {
        send_request(link);
    }
    buffer_clear(&link->request);
    return receive_reply(link, error);
}

int link_insist(struct link *link, enum weir_call call, struct numbers numbers,
                struct weir_error *error)
{
    int result = 0;
    while ((result = link_call(link, call, numbers, error)) == WEIR_E_AGAIN) {
        (void)poll(NULL, 0, PAUSE_MS);
    }
    return result;
}

int link_await_notice(struct link *link, int64_t timeout_ns, struct weir_error *error)
{
    const int64_t deadline_ns = monotonic_ns() + timeout_ns;
    while (!link->has_notice && !is_ready(link, POLLIN, deadline_ns)) {
        if (stop_requested() || monotonic_ns() >= deadline_ns) {
            return 0;
        }
    }
    struct weir_reply_head head = {.is_notice = 1};
    if (!link->has_notice && receive(link, &head, sizeof head) < 0) {
        return fail_link(link, error);
    }
    link->has_notice = false;
    return head.is_notice != 0 ? 1 : link_reject_reply(link, error);
}

void link_copy_reply(const struct link *link, void *to, size_t size)
{
    memset(to, 0, size);
    memcpy(to, link->reply.bytes, size < link->reply.size ? size : link->reply.size);
}

/* An address holds 107 bytes. A longer path is reached through the directory's descriptor. */
static int connect_socket(const struct link *link)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    int directory = -1;
    if ((size_t)snprintf(address.sun_path, sizeof address.sun_path, "%s/" WEIR_SOCKET_NAME,
                         link->directory) >= sizeof address.sun_path) {
        directory = open(link->directory, O_PATH | O_DIRECTORY | O_CLOEXEC);
        (void)snprintf(address.sun_path, sizeof address.sun_path,
                       "/proc/self/fd/%d/" WEIR_SOCKET_NAME, directory);
    }
    const int problem =
        connect(link->fd, (const struct sockaddr *)&address, sizeof address) < 0 ? errno : 0;
    if (directory >= 0) {
        (void)close(directory);
    }
    return problem;
}

int link_open(struct link *link, const char *directory, int64_t patience_ns,
              struct weir_error *error)
{
    *link = (struct link){.directory = directory,
                          .fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0),
                          .patience_ns = patience_ns};
    const int problem = link->fd < 0 ? errno : connect_socket(link);
    if (problem == ENOENT || problem == ECONNREFUSED || problem == ENOTDIR) {
        return report_set(error, WEIR_E_NOT_FOUND, "nobody serves a socket in %s", directory);
    }
    if (problem == EACCES) {
        return report_set(error, WEIR_E_IO,
                          "%s/" WEIR_SOCKET_NAME " is only for the store's user and root",
                          directory);
    }
    if (problem != 0) {
        return report_set(error, WEIR_E_IO, "cannot connect to %s/" WEIR_SOCKET_NAME ": %s",
                          directory,
                          problem == EAGAIN ? "the owner does not answer" : strerror(problem));
    }
    return link_call(link, WEIR_CALL_BUS_GET_STATS, NO_NUMBERS, error);
}

void link_close(struct link *link)
{
    if (link->directory != NULL && link->fd >= 0) {
        (void)close(link->fd);
    }
    buffer_free(&link->request);
    buffer_free(&link->reply);
    *link = (struct link){0};
}
