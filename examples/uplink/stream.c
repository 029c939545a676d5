#include "stream.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

#include "sink.h"

#define READ_BYTES 65536
#define HUNG_UP "the server closed the connection"

static void close_socket(struct stream *stream)
{
    if (stream->state != STREAM_CLOSED) {
        close(stream->fd);
        stream->state = STREAM_CLOSED;
    }
}

/* `failure` is the errno of the address before, to report if none is left. */
static int dial_next_address(struct stream *stream, int failure, struct weir_error *error)
{
    const int on = 1;

    while (stream->next_address != NULL) {
        const struct addrinfo *address = stream->next_address;

        close_socket(stream);
        stream->next_address = address->ai_next;
        stream->fd = socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
        if (stream->fd >= 0) {
            stream->state = STREAM_DIALLING;
            stream->deadline_ns = sink_deadline(stream->timeout_ns);
            stream->output_sent = 0;
            setsockopt(stream->fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
            if (connect(stream->fd, address->ai_addr, address->ai_addrlen) == 0 ||
                errno == EINPROGRESS) {
                return WEIR_OK;
            }
        }
        failure = errno;
    }
    return sink_fail_system(error, failure, "cannot connect");
}

int stream_dial(struct stream *stream, const struct address *address, int64_t timeout_ns,
                struct weir_error *error)
{
    const struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    const int result = getaddrinfo(address->host, address->port, &hints, &stream->addresses);

    if (result != 0) {
        stream->addresses = NULL;
        return sink_fail(error, WEIR_E_IO, "cannot look the host up: %s", gai_strerror(result));
    }
    stream->next_address = stream->addresses;
    stream->timeout_ns = timeout_ns;
    return dial_next_address(stream, EHOSTUNREACH, error);
}

void stream_close(struct stream *stream)
{
    close_socket(stream);
    if (stream->addresses != NULL) {
        freeaddrinfo(stream->addresses);
    }
    buffer_free(&stream->input);
    buffer_free(&stream->output);
    *stream = (struct stream){0};
}

struct pollfd stream_interest(const struct stream *stream, bool reads)
{
    return (struct pollfd){.fd = stream->state != STREAM_CLOSED ? stream->fd : -1,
                           .events = (short)((reads ? POLLIN : POLLRDHUP) |
                                             (stream_has_output(stream) ? POLLOUT : 0))};
}

static bool has_peer(const struct stream *stream)
{
    struct sockaddr_storage peer;
    socklen_t size = sizeof peer;

    return stream->state == STREAM_CONNECTED ||
           getpeername(stream->fd, (struct sockaddr *)&peer, &size) == 0;
}

bool stream_send(struct stream *stream)
{
    struct buffer *output = &stream->output;
    ssize_t count = 0;

    /* A send would take the error of a failed dial from the read. Short of memory, a packet is cut.
     */
    if (stream_has_output(stream) && !output->has_failed && has_peer(stream)) {
        count = send(stream->fd, output->bytes + stream->output_sent,
                     output->size - stream->output_sent, MSG_NOSIGNAL);
        stream->output_sent += count > 0 ? (size_t)count : 0;
    }
    if (stream->state == STREAM_CONNECTED && stream->output_sent >= output->size / 2) {
        buffer_drop(output, stream->output_sent);
        stream->output_sent = 0;
    }
    return count > 0;
}

int stream_receive(struct stream *stream, struct weir_error *error)
{
    buffer_drop(&stream->input, stream->input_read);
    stream->input_read = 0;
    char *room = buffer_reserve(&stream->input, READ_BYTES);

    if (room == NULL || stream->output.has_failed) {
        return sink_fail_memory(error);
    }
    const ssize_t count = recv(stream->fd, room, READ_BYTES, 0);
    const bool is_dialling = stream->state == STREAM_DIALLING;

    if (count > 0) {
        stream->input.size += (size_t)count;
        stream->state = STREAM_CONNECTED;
        return 1;
    }
    if (count == 0) {
        return sink_fail(error, WEIR_E_IO, HUNG_UP);
    }
    if (errno != EAGAIN && errno != EINTR) {
        return is_dialling ? dial_next_address(stream, errno, error)
                           : sink_fail_system(error, errno, "connection lost");
    }
    return is_dialling && monotonic_ns() >= stream->deadline_ns
               ? dial_next_address(stream, ETIMEDOUT, error)
               : 0;
}

int stream_check(const struct stream *stream, struct weir_error *error)
{
    struct pollfd watched = {.fd = stream->fd, .events = POLLRDHUP};

    if (stream->output.has_failed) {
        return sink_fail_memory(error);
    }
    return poll(&watched, 1, 0) > 0 ? sink_fail(error, WEIR_E_IO, HUNG_UP) : WEIR_OK;
}

/* Closing with input unread would reset the connection, and the server might drop our last words.
 */
void stream_finish(struct stream *stream, int64_t deadline_ns)
{
    while (stream->state == STREAM_CONNECTED && monotonic_ns() < deadline_ns) {
        stream_send(stream);
        if (!stream_has_output(stream)) {
            shutdown(stream->fd, SHUT_WR);
        }
        struct pollfd watched = stream_interest(stream, true);

        poll(&watched, 1, sink_poll_ms(deadline_ns));
        stream->input_read = stream->input.size;
        if (stream_receive(stream, NULL) < 0) {
            return;
        }
    }
}
