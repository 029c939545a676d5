/*
 * A TCP connection with its two buffers. A zeroed one is closed.
 *
 * It is dialling until the server has sent a byte, and till then a failure leads on to the host's
 * next address. Nothing blocks but the look-up of a name. After any failure, the caller closes it.
 */
#ifndef UPLINK_STREAM_H
#define UPLINK_STREAM_H

#include <netdb.h>
#include <poll.h>

#include "address.h"
#include "buffer.h"

/* Messages are encoded only a little ahead of the socket, so none is in memory twice for long. */
#define STREAM_OUTPUT_BYTES 65536

enum stream_state {
    STREAM_CLOSED,
    STREAM_DIALLING,
    STREAM_CONNECTED,
};

struct stream {
    enum stream_state state;
    int fd;
    struct addrinfo *addresses;
    const struct addrinfo *next_address;
    int64_t timeout_ns;  /* for each address */
    int64_t deadline_ns; /* for this one */
    struct buffer input;
    size_t input_read;    /* the caller moves it */
    struct buffer output; /* the caller adds to it */
    size_t output_sent;
};

int stream_dial(struct stream *stream, const struct address *address, int64_t timeout_ns,
                struct weir_error *error);
void stream_close(struct stream *stream);

static inline bool stream_has_output(const struct stream *stream)
{
    return stream->output_sent < stream->output.size;
}

/* What to wait for. A closed stream's is ignored by poll. */
struct pollfd stream_interest(const struct stream *stream, bool reads);

/* Returns whether any went out. A failure is left for the read, after words that may explain it. */
bool stream_send(struct stream *stream);

/* Returns 1 if bytes have come. Ends all views of the input. */
int stream_receive(struct stream *stream, struct weir_error *error);

/* For a caller that does not read for now: fails if the server has hung up. */
int stream_check(const struct stream *stream, struct weir_error *error);

/* Sends the rest, and waits until the server has read it and hung up, or the deadline has come. */
void stream_finish(struct stream *stream, int64_t deadline_ns);

#endif
