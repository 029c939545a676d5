#include "nats_link.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>

#include "sink.h"

static struct nats_text without_prefix(struct nats_text text, const char *prefix)
{
    const size_t size = strlen(prefix);

    if (text.size < size || memcmp(text.bytes, prefix, size) != 0) {
        return text;
    }
    return (struct nats_text){text.bytes + size, text.size - size};
}

int nats_server_parse(struct nats_text text, struct address *server, struct weir_error *error)
{
    return address_parse(text.bytes, text.size, "nats", "use a local leaf node", server, error);
}

static void await_answer(struct nats_link *link)
{
    link->awaits_answer = true;
    link->deadline_ns = sink_deadline(link->timeout_ns);
}

int nats_link_dial(struct nats_link *link, const struct address *server, struct weir_error *error)
{
    uint64_t random[2];

    if (getrandom(random, sizeof random, 0) != (ssize_t)sizeof random) {
        return sink_fail_system(error, errno, "cannot name an inbox");
    }
    snprintf(link->inbox, sizeof link->inbox, "_INBOX.%016" PRIx64 "%016" PRIx64, random[0],
             random[1]);
    link->state = NATS_LINK_DIALLING;
    await_answer(link);
    return stream_dial(&link->stream, server, link->timeout_ns, error);
}

void nats_link_close(struct nats_link *link)
{
    stream_close(&link->stream);
    *link = (struct nats_link){.credentials = link->credentials,
                               .timeout_ns = link->timeout_ns,
                               .ping_interval_ns = link->ping_interval_ns,
                               .deadline_ns = SINK_NEVER};
}

static int watch_deadline(struct nats_link *link, struct weir_error *error)
{
    if (link->stream.state == STREAM_DIALLING) {
        link->deadline_ns = link->stream.deadline_ns;
        return WEIR_OK;
    }
    if (monotonic_ns() < link->deadline_ns) {
        return WEIR_OK;
    }
    if (link->awaits_answer) {
        return sink_fail(error, WEIR_E_AGAIN, "the server does not answer a ping");
    }
    buffer_add_text(&link->stream.output, "PING\r\n");
    await_answer(link);
    return WEIR_OK;
}

int nats_link_exchange(struct nats_link *link, struct weir_error *error)
{
    stream_send(&link->stream);
    const int result = stream_receive(&link->stream, error);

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
    nats_write_greeting(&link->stream.output, &link->credentials, link->inbox);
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
    } else if (frame->operation == NATS_PING && link->stream.output.size < NATS_MAX_REPLY_BYTES) {
        /*
         * With more output waiting, no PONG is needed: the server is getting our data, or is not
         * reading.
         */
        buffer_add_text(&link->stream.output, "PONG\r\n");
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
    struct stream *stream = &link->stream;
    int result = WEIR_OK;

    while (result == WEIR_OK && stream->input_read < stream->input.size) {
        *reply = nats_read_frame((struct nats_text){stream->input.bytes + stream->input_read,
                                                    stream->input.size - stream->input_read});
        stream->input_read += reply->size;
        if (reply->operation == NATS_INCOMPLETE) {
            break;
        }
        result = reply->operation == NATS_MSG ? read_ticket(link, reply->subject, ticket)
                                              : hear_control(link, reply, error);
    }
    return result;
}
