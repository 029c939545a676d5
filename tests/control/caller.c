#include "caller.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "process.h"

struct path caller_socket_path(const struct fixture *fixture)
{
    return scratch_join(fixture->store.text, WEIR_SOCKET_NAME);
}

int caller_connect(const struct fixture *fixture)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    const int directory = open(fixture->store.text, O_PATH | O_CLOEXEC);
    const int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/" WEIR_SOCKET_NAME,
             directory);
    const int result =
        connect(fd, (const struct sockaddr *)&address, sizeof address) < 0 ? -errno : fd;
    close(directory);
    if (result < 0) {
        close(fd);
    }
    return result;
}

struct caller *caller_open(struct fixture *fixture)
{
    struct caller *caller = check_allocate(1, sizeof *caller);
    caller->fixture = fixture;
    caller->fd = caller_connect(fixture);
    assert_true(caller->fd >= 0);
    return caller;
}

void caller_close(struct caller *caller)
{
    close(caller->fd);
    free(caller->reply);
    free(caller);
}

/* A host steps only when the bus says so. */
static void let_owner_work(const struct caller *caller)
{
    struct fixture *fixture = caller->fixture;
    if (fixture->bus != NULL && (fixture->options.flags & WEIR_OPEN_THREADLESS) != 0 &&
        process_is_readable(assert_ok(weir_bus_fd(fixture->bus, &why)), 0)) {
        fixture_step(fixture);
    }
}

void caller_write(const struct caller *caller, const void *bytes, size_t size)
{
    const int64_t deadline_ns = check_now_ns() + PATIENCE_NS;
    for (size_t done = 0; done < size;) {
        const ssize_t sent =
            send(caller->fd, (const char *)bytes + done, size - done, MSG_NOSIGNAL);
        if (sent < 0 && errno != EAGAIN) {
            return;
        }
        done += sent < 0 ? 0 : (size_t)sent;
        assert_true(check_now_ns() < deadline_ns);
        let_owner_work(caller);
    }
}

static bool receive(const struct caller *caller, void *bytes, size_t size)
{
    const int64_t deadline_ns = check_now_ns() + PATIENCE_NS;
    for (size_t done = 0; done < size;) {
        const ssize_t got = recv(caller->fd, (char *)bytes + done, size - done, 0);
        if (got == 0 || (got < 0 && errno != EAGAIN)) {
            return false;
        }
        done += got < 0 ? 0 : (size_t)got;
        if (got < 0) {
            assert_true(check_now_ns() < deadline_ns);
            let_owner_work(caller);
            process_is_readable(caller->fd, WEIR_MILLISECOND);
        }
    }
    return true;
}

int caller_hear(struct caller *caller)
{
    struct weir_reply_head head = {.is_notice = 1};
    while (head.is_notice != 0) {
        if (!receive(caller, &head, sizeof head)) {
            return HUNG_UP;
        }
        caller->notices += head.is_notice;
    }
    free(caller->reply);
    caller->size = (size_t)head.size;
    caller->reply = check_allocate(caller->size + 1, 1);
    if (!receive(caller, caller->reply, caller->size)) {
        return HUNG_UP;
    }
    if (head.result < 0) {
        assert_int_equal(caller->size, sizeof why);
        memcpy(&why, caller->reply, sizeof why);
        assert_int_equal(why.code, head.result);
        assert_string_not_equal(why.text, "");
    }
    return head.result;
}

void caller_await_notice(struct caller *caller)
{
    struct weir_reply_head head = {.is_notice = 1};
    assert_true(caller->notices > 0 || receive(caller, &head, sizeof head));
    assert_int_equal(head.is_notice, 1);
    caller->notices = 0;
}

int caller_call(struct caller *caller)
{
    caller_write(caller, &caller->request, wire_size(&caller->request));
    return caller_hear(caller);
}

int caller_ask(struct caller *caller, struct weir_request_head head, const char *first,
               const char *second)
{
    caller->request.head = head;
    wire_add_text(&caller->request, first);
    wire_add_text(&caller->request, second);
    return caller_call(caller);
}

int caller_poll(struct caller *caller, struct weir_message *batch, size_t capacity)
{
    const int count =
        assert_ok(caller_ask(caller, WIRE_HEAD(WEIR_CALL_CONSUMER_POLL, capacity), NULL, NULL));
    assert_true(wire_read_batch(caller->reply, caller->size, "alarms", batch, count));
    return count;
}

struct caller *caller_join(struct fixture *fixture)
{
    struct caller *caller = caller_open(fixture);
    struct weir_message none;
    assert_ok(caller_ask(caller, WIRE_HEAD(WEIR_CALL_CONSUMER_OPEN, 0), "alarms", "g"));
    assert_int_equal(caller_poll(caller, &none, 1), 0);
    assert_true(wire_has_gained(caller->reply, 0));
    assert_ok(caller_ask(caller,
                         WIRE_HEAD(WEIR_CALL_CONSUMER_STOP_AT, WEIR_ALL_PARTITIONS, UINT64_MAX),
                         NULL, NULL));
    return caller;
}
