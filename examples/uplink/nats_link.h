/*
 * One connection to a NATS server: dialling, the greeting and the pings.
 *
 *   closed --dial--> dialling --INFO--> greeting --PONG--> open
 *
 * Nothing blocks but the look-up of a name. After any failure, the caller closes the link. Only
 * the servers that the user named are dialled, never those that a server advertises.
 */
#ifndef UPLINK_NATS_LINK_H
#define UPLINK_NATS_LINK_H

#include "nats_reader.h"
#include "nats_writer.h"
#include "stream.h"

enum nats_link_state {
    NATS_LINK_CLOSED,
    NATS_LINK_DIALLING,
    NATS_LINK_GREETING,
    NATS_LINK_OPEN,
};

struct nats_link {
    /* Set by the caller, once. */
    struct nats_credentials credentials;
    int64_t timeout_ns;
    int64_t ping_interval_ns;

    enum nats_link_state state;
    struct stream stream; /* the caller adds its publishes to the output */
    uint64_t max_payload;
    int64_t deadline_ns; /* for an answer if one is awaited, and otherwise for the next ping */
    bool awaits_answer;
    char inbox[48];      /* new for each connection, so that no late reply is mistaken */
    char complaint[200]; /* the server's last -ERR */
};

/* Parses [nats://]HOST:PORT. */
int nats_server_parse(struct nats_text text, struct address *server, struct weir_error *error);

int nats_link_dial(struct nats_link *link, const struct address *server, struct weir_error *error);
void nats_link_close(struct nats_link *link);

/* Sends what it can, reads what has come, and watches `deadline_ns`. */
int nats_link_exchange(struct nats_link *link, struct weir_error *error);

/* Returns 1 with a reply, valid until the next exchange, and its ticket, or 0 if there is none. */
int nats_link_next_reply(struct nats_link *link, struct nats_frame *reply, uint64_t *ticket,
                         struct weir_error *error);

#endif
