/*
 * What a client says to a NATS server.
 *
 * Keys and headers are any bytes, and NATS headers are lines of text, some of which command the
 * server. So whatever could end a line or pass for a reserved name is percent-encoded.
 */
#ifndef UPLINK_NATS_WRITER_H
#define UPLINK_NATS_WRITER_H

#include <weir.h>

#include "buffer.h"

/* Each may be NULL. */
struct nats_credentials {
    const char *token;
    const char *user;
    const char *password;
};

/* Whether one can publish to it: tokens of visible ASCII between single dots, and no wildcard. */
bool nats_subject_is_valid(const char *subject);

/* CONNECT, a subscription to `inbox`.*, and a PING whose PONG says that both were accepted. */
void nats_write_greeting(struct buffer *output, const struct nats_credentials *credentials,
                         const char *inbox);

/* A message's header block, with the empty line that ends it. */
void nats_write_headers(struct buffer *headers, const struct weir_message *message);

/* The same with the id as ID@SUBJECT, since a stream drops an id that it has under any subject. */
void nats_write_headers_for_subject(struct buffer *headers, const struct weir_message *message,
                                    const char *subject);

/* A request for a stream's settings, whose reply goes to `inbox`.`ticket`. */
void nats_write_stream_question(struct buffer *output, const char *stream, const char *inbox,
                                uint64_t ticket);

/* An HPUB whose reply goes to `inbox`.`ticket`. */
void nats_write_publish(struct buffer *output, const char *subject, const char *inbox,
                        uint64_t ticket, const struct buffer *headers,
                        const struct weir_message *message);

#endif
