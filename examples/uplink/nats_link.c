#include "nats_link.h"

#include <errno.h>
#include <inttypes.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <unistd.h>

#include "sink.h"

#define READ_BYTES 65536

static struct nats_text without_prefix(struct nats_text text, const char *prefix)
{
    const size_t size = strlen(prefix);

    if (text.size < size || memcmp(text.bytes, prefix, size) != 0) {
        return text;
    }
    return (struct nats_text){text.bytes + size, text.size - size};
}

static bool split_address(struct nats_text text, struct nats_server *server)
{
    const char *colon = memrchr(text.bytes, ':', text.size);
    uint64_t port = 0;

    if (colon == NULL) {
        return false;
    }
    struct nats_text host = {text.bytes, (size_t)(colon - text.bytes)};
    const bool has_brackets = host.size > 2 && host.bytes[0] == '[' && colon[-1] == ']';

    if (!nats_read_number((struct nats_text){colon + 1, text.size - host.size - 1}, &port) ||
        port == 0 || port > UINT16_MAX || host.size == 0 || host.size >= sizeof server->host) {
        return false;
    }
    if (has_brackets) {
        host = (struct nats_text){host.bytes + 1, host.size - 2};
    }
    nats_text_quote(host, server->host, sizeof server->host);
    snprintf(server->port, sizeof server->port, "%u", (unsigned)port);
    return strpbrk(server->host, has_brackets ? " ?/[]" : " ?/[]:") == NULL;
}

int nats_server_parse(struct nats_text text, struct nats_server *server, struct weir_error *error)
{
    char quote[100];

    /* Not quoted, since it holds a secret. */
    if (memchr(text.bytes, '@', text.size) != NULL) {
        return sink_fail(error, WEIR_E_INVALID, "credentials do not go in a server's address");
    }
    nats_text_quote(text, quote, sizeof quote);
    if (without_prefix(text, "tls://").size != text.size) {
        return sink_fail(error, WEIR_E_INVALID, "%s: for TLS, use a local leaf node", quote);
    }
    if (!split_address(without_prefix(text, "nats://"), server)) {
        return sink_fail(error, WEIR_E_INVALID, "the server \"%s\" is not HOST:PORT", quote);
    }
    return WEIR_OK;
}

static void await_answer(struct nats_link *link)
{
    link->awaits_answer = true;
    link->deadline_ns = sink_deadline(link->timeout_ns);
}

static void close_socket(struct nats_link *link)
{
    if (link->state != NATS_LINK_CLOSED) {
        close(link->fd);
        link->state = NATS_LINK_CLOSED;
    }
}

/* `failure` is the errno of the address before, to report if none is left. */
static int dial_next_address(struct nats_link *link, int failure, struct weir_error *error)
{
    const int on = 1;

    while (link->next_address != NULL) {
        const struct addrinfo *address = link->next_address;

        close_socket(link);
        link->next_address = address->ai_next;
        link->fd = socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
        if (link->fd >= 0) {
            link->state = NATS_LINK_DIALLING;
            await_answer(link);
            setsockopt(link->fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
            if (connect(link->fd, address->ai_addr, address->ai_addrlen) == 0 ||
                errno == EINPROGRESS) {
                return WEIR_OK;
            }
        }
        failure = errno;
    }
    return sink_fail_system(error, failure, "cannot connect");
}

int nats_link_dial(struct nats_link *link, const struct nats_server *server,
                   struct weir_error *error)
{
    const struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    uint64_t random[2];

    if (getrandom(random, sizeof random, 0) != (ssize_t)sizeof random) {
        return sink_fail_system(error, errno, "cannot name an inbox");
    }
    snprintf(link->inbox, sizeof link->inbox, "_INBOX.%016" PRIx64 "%016" PRIx64, random[0],
             random[1]);
    const int result = getaddrinfo(server->host, server->port, &hints, &link->addresses);

    if (result != 0) {
        link->addresses = NULL;
        return sink_fail(error, WEIR_E_IO, "cannot look the host up: %s", gai_strerror(result));
    }
    link->next_address = link->addresses;
    return dial_next_address(link, EHOSTUNREACH, error);
}

void nats_link_close(struct nats_link *link)
{
    close_socket(link);
    if (link->addresses != NULL) {
        freeaddrinfo(link->addresses);
    }
    buffer_free(&link->input);
    buffer_free(&link->output);
    *link = (struct nats_link){.credentials = link->credentials,
                               .timeout_ns = link->timeout_ns,
                               .ping_interval_ns = link->ping_interval_ns,
                               .deadline_ns = SINK_NEVER};
}

struct pollfd nats_link_interest(const struct nats_link *link)
{
    return (struct pollfd){.fd = link->state != NATS_LINK_CLOSED ? link->fd : -1,
                           .events = link->output.size > 0 ? POLLIN | POLLOUT : POLLIN};
}

/* A failed send is left for the read to find, after the -ERR that may explain it. */
static void send_output(struct nats_link *link)
{
    struct buffer *output = &link->output;

    if (output->size > 0) {
        const ssize_t count = send(link->fd, output->bytes + link->output_sent,
                                   output->size - link->output_sent, MSG_NOSIGNAL);

        link->output_sent += count > 0 ? (size_t)count : 0;
    }
    if (link->output_sent >= output->size / 2) {
        buffer_drop(output, link->output_sent);
        link->output_sent = 0;
    }
}

static int receive_input(struct nats_link *link, struct weir_error *error)
{
    buffer_drop(&link->input, link->input_read);
    link->input_read = 0;
    char *room = buffer_reserve(&link->input, READ_BYTES);

    if (room == NULL || link->output.has_failed) {
        return sink_fail_memory(error);
    }
    const ssize_t count = recv(link->fd, room, READ_BYTES, 0);

    if (count > 0 || (count < 0 && (errno == EAGAIN || errno == EINTR))) {
        link->input.size += count > 0 ? (size_t)count : 0;
        return count > 0;
    }
    if (count == 0) {
        return sink_fail(error, WEIR_E_IO, "the server closed the connection");
    }
    return link->state == NATS_LINK_DIALLING ? dial_next_address(link, errno, error)
                                             : sink_fail_system(error, errno, "connection lost");
}

static int watch_deadline(struct nats_link *link, struct weir_error *error)
{
    if (monotonic_ns() < link->deadline_ns) {
        return WEIR_OK;
    }
    if (link->state == NATS_LINK_DIALLING) {
        return dial_next_address(link, ETIMEDOUT, error);
    }
    if (link->awaits_answer) {
        return sink_fail(error, WEIR_E_AGAIN, "the server does not answer a ping");
    }
    buffer_add_text(&link->output, "PING\r\n");
    await_answer(link);
    return WEIR_OK;
}

int nats_link_exchange(struct nats_link *link, struct weir_error *error)
{
    send_output(link);
    const int result = receive_input(link, error);

    if (result > 0 && link->state == NATS_LINK_OPEN) {
        link->awaits_answer = false;
        link->deadline_ns = sink_deadline(link->ping_interval_ns);
    }
    return result < 0 ? result : watch_deadline(link, error);
}

static int hear_info(struct nats_link *link, struct nats_text json, struct weir_error *error)
{
    const struct nats_info info = nats_read_info(json);

    if (info.is_leaving) {
        return sink_fail(error, WEIR_E_IO, "the server is shutting down");
    }
    if (info.max_payload > 0) {
        link->max_payload = info.max_payload;
    }
    if (link->state != NATS_LINK_DIALLING) {
        return WEIR_OK;
    }
    if (info.needs_tls) {
        return sink_fail(error, WEIR_E_IO, "the server requires TLS: use a local leaf node");
    }
    if (!info.has_headers || info.max_payload == 0) {
        return sink_fail(error, WEIR_E_IO, "the server has no headers: it must be 2.2 or later");
    }
    link->state = NATS_LINK_GREETING;
    nats_write_greeting(&link->output, &link->credentials, link->inbox);
    return WEIR_OK;
}

/* An -ERR that is fatal is followed by the end of the connection, so it is only noted here. */
static int hear_control(struct nats_link *link, const struct nats_frame *frame,
                        struct weir_error *error)
{
    if (frame->operation == NATS_BROKEN) {
        return sink_fail(error, WEIR_E_IO, "the server sent %s", frame->text.bytes);
    }
    if (frame->operation == NATS_INFO) {
        return hear_info(link, frame->text, error);
    }
    if (frame->operation == NATS_ERR) {
        nats_text_quote(frame->text, link->complaint, sizeof link->complaint);
    } else if (frame->operation == NATS_PING && link->output.size < NATS_MAX_REPLY_BYTES) {
        /*
         * With more output waiting, no PONG is needed: the server is getting our data, or is not
         * reading.
         */
        buffer_add_text(&link->output, "PONG\r\n");
    } else if (frame->operation == NATS_PONG && link->state == NATS_LINK_GREETING) {
        link->state = NATS_LINK_OPEN;
        link->awaits_answer = false;
        link->deadline_ns = sink_deadline(link->ping_interval_ns);
    }
    return WEIR_OK;
}

static bool read_ticket(const struct nats_link *link, struct nats_text subject, uint64_t *ticket)
{
    const struct nats_text rest = without_prefix(subject, link->inbox);

    return rest.size < subject.size && rest.size > 0 && rest.bytes[0] == '.' &&
           nats_read_number(without_prefix(rest, "."), ticket);
}

int nats_link_next_reply(struct nats_link *link, struct nats_frame *reply, uint64_t *ticket,
                         struct weir_error *error)
{
    int result = WEIR_OK;

    while (result == WEIR_OK && link->input_read < link->input.size) {
        *reply = nats_read_frame((struct nats_text){link->input.bytes + link->input_read,
                                                    link->input.size - link->input_read});
        link->input_read += reply->size;
        if (reply->operation == NATS_INCOMPLETE) {
            break;
        }
        result = reply->operation == NATS_MSG ? read_ticket(link, reply->subject, ticket)
                                              : hear_control(link, reply, error);
    }
    return result;
}
