#include "control/connection.h"

#include "base/error.h"
#include "os/clock.h"
#include "os/sys.h"

/* While a reply has messages left to copy, their segments cannot be freed. */
#define LONGEST_VIEW_NS (10 * WEIR_SECOND)

/* After that, between two pieces. The delay may well have been the owner's. */
#define LONGEST_PAUSE_NS WEIR_SECOND

static void hang_up(int fd)
{
    weir_sys_shutdown(fd);
    weir_sys_close(fd);
}

void weir_connection_refuse(int fd, const struct weir_error *cause)
{
    struct weir_reply reply = {0};
    if (weir_reply_finish(&reply, cause->code, cause)) {
        (void)weir_reply_send(&reply, fd);
    }
    weir_reply_clear(&reply);
    hang_up(fd);
}

struct weir_connection *weir_connection_open(struct weir_bus *bus, int poller, int fd,
                                             uint32_t token, bool may_name_paths)
{
    struct weir_connection *connection = weir_sys_allocate(sizeof *connection);
    const int result = connection == NULL
                           ? -ENOMEM
                           : weir_sys_poller_control(poller, EPOLL_CTL_ADD, fd, EPOLLIN, token);
    if (result < 0) {
        struct weir_error cause;
        (void)weir_fail_system(&cause, result, "the store's owner cannot take a connection");
        weir_connection_refuse(fd, &cause);
        weir_sys_free(connection);
        return NULL;
    }
    *connection = (struct weir_connection){
        .exchange = {.bus = bus, .reply.bus = bus, .may_name_paths = may_name_paths},
        .poller = poller,
        .fd = fd,
        .token = token,
        .events = EPOLLIN,
        .served_ns = weir_clock_now_ns(),
        .deadline_ns = WEIR_NEVER};
    return connection;
}

/* Closing a descriptor would not end its watch while the child of a fork has it too. */
static bool watch_handle(struct weir_connection *connection, bool watches)
{
    const int operation = watches ? EPOLL_CTL_ADD : EPOLL_CTL_DEL;
    if (watches != connection->is_watching &&
        weir_sys_poller_control(connection->poller, operation, connection->exchange.handle.fd,
                                EPOLLIN, connection->token + 1) < 0) {
        return false;
    }
    connection->is_watching = watches;
    return true;
}

static int close_handle(struct weir_connection *connection, struct weir_error *error)
{
    (void)watch_handle(connection, false);
    connection->is_watching = false;
    return weir_remote_handle_close(&connection->exchange.handle, error);
}

static int dispatch(struct weir_connection *connection, struct weir_error *error)
{
    const uint32_t call = connection->exchange.request.head.call;
    if (call == 0 || call >= WEIR_CALL_END) {
        return weir_fail(error, WEIR_E_VERSION, "the store's owner, weir %s, knows no call %u",
                         weir_version(), call);
    }
    if (call == WEIR_CALL_CLOSE) {
        return close_handle(connection, error);
    }
    return call < WEIR_CALL_PRODUCER_OPEN ? weir_administration_call(&connection->exchange, error)
                                          : weir_remote_handle_call(&connection->exchange, error);
}

/* As weir_request_advance. The end of the stream gives a failure with no text. */
static int receive(struct weir_connection *connection, struct weir_error *error)
{
    struct weir_exchange *exchange = &connection->exchange;
    int result = 0;
    for (size_t wanted = 0, got = 0; result == 0 && got == wanted;) {
        void *room = weir_request_room(&exchange->request, &wanted);
        const ssize_t size = weir_sys_receive(connection->fd, room, wanted);
        if (size <= 0) {
            return size == -EAGAIN || size == -EINTR ? 0 : WEIR_E_IO;
        }
        got = (size_t)size;
        result = weir_request_advance(&exchange->request, got,
                                      WEIR_MOST_REQUEST_BYTES + exchange->handle.ring_bytes, error);
    }
    return result;
}

static bool answer(struct weir_connection *connection)
{
    struct weir_exchange *exchange = &connection->exchange;
    struct weir_error error = {0};
    int result = receive(connection, &error);
    if (result == 0 || result == WEIR_E_IO) {
        return result == 0;
    }
    exchange->is_broken = result < 0;
    result = result < 0 ? result : dispatch(connection, &error);
    weir_request_clear(&exchange->request);
    connection->served_ns = weir_clock_now_ns();
    if (exchange->reply.message_count > 0) {
        connection->deadline_ns = connection->served_ns + LONGEST_VIEW_NS;
    }
    return weir_reply_finish(&exchange->reply, result, &error);
}

static bool send_pending(struct weir_connection *connection)
{
    struct weir_reply *reply = &connection->exchange.reply;
    const int sent = weir_reply_is_pending(reply) ? weir_reply_send(reply, connection->fd) : 0;
    if (sent < 0) {
        return false;
    }
    if (sent > 0 && connection->deadline_ns - LONGEST_PAUSE_NS < weir_clock_now_ns()) {
        connection->deadline_ns = weir_clock_now_ns() + LONGEST_PAUSE_NS;
    }
    if (reply->message_count == 0 && connection->deadline_ns != WEIR_NEVER) {
        weir_remote_handle_release(&connection->exchange.handle);
        connection->deadline_ns = WEIR_NEVER;
    }
    if (weir_reply_is_pending(reply) || !connection->owes_notice) {
        return true;
    }
    connection->owes_notice = false;
    return weir_reply_make_notice(reply) && weir_reply_send(reply, connection->fd) >= 0;
}

/* Sends what it can, and has the poller watch for whatever comes next. */
static bool settle(struct weir_connection *connection)
{
    const struct weir_exchange *exchange = &connection->exchange;
    if (!send_pending(connection) || exchange->is_broken) {
        return false;
    }
    const uint32_t events = weir_reply_is_pending(&exchange->reply) ? EPOLLOUT : EPOLLIN;
    if (events != connection->events &&
        weir_sys_poller_control(connection->poller, EPOLL_CTL_MOD, connection->fd, events,
                                connection->token) < 0) {
        return false;
    }
    connection->events = events;
    return watch_handle(connection, exchange->handle.is_awaited && exchange->handle.backup == NULL);
}

bool weir_connection_serve(struct weir_connection *connection)
{
    return (weir_reply_is_pending(&connection->exchange.reply) || answer(connection)) &&
           settle(connection);
}

bool weir_connection_notify(struct weir_connection *connection)
{
    connection->owes_notice = connection->owes_notice || connection->exchange.handle.is_awaited;
    connection->exchange.handle.is_awaited = false;
    return settle(connection);
}

bool weir_connection_step_backup(struct weir_connection *connection)
{
    struct weir_remote_handle *handle = &connection->exchange.handle;
    handle->backup_result = weir_backup_step(handle->backup, &handle->progress, NULL);
    return handle->backup_result > 0 || weir_connection_notify(connection);
}

/* The handle goes first, so that a client that sees the end finds it closed. */
void weir_connection_close(struct weir_connection *connection)
{
    (void)close_handle(connection, NULL);
    (void)weir_sys_poller_control(connection->poller, EPOLL_CTL_DEL, connection->fd, 0, 0);
    hang_up(connection->fd);
    weir_request_clear(&connection->exchange.request);
    weir_reply_clear(&connection->exchange.reply);
    weir_sys_free(connection);
}
