/*
 * One client. It gets one request served in a turn, and no further one is read until it has taken
 * the reply. So whatever it does, it holds one request and one reply of the owner's memory.
 */
#ifndef WEIR_CONTROL_CONNECTION_H
#define WEIR_CONTROL_CONNECTION_H

#include "control/calls.h"

/* A connection's socket has an even token in the poller, and its handle's descriptor the next. */
struct weir_connection {
    struct weir_exchange exchange;
    int poller;
    int fd;
    uint32_t token;
    uint32_t events;  /* that the socket is watched for */
    bool is_watching; /* the handle's descriptor */
    bool owes_notice;
    int64_t served_ns;   /* when it last made a request, or came */
    int64_t deadline_ns; /* by when it must have taken the messages of its poll, or WEIR_NEVER */
};

/* Tells a client why it is turned away, as the reply to its first request, and closes its socket.
 */
void weir_connection_refuse(int fd, const struct weir_error *cause);

/* Takes over a socket. Returns NULL after refusing it. */
struct weir_connection *weir_connection_open(struct weir_bus *bus, int poller, int fd,
                                             uint32_t token, bool may_name_paths);

/* These return false once it is to be closed. The first is for its socket's events. */
bool weir_connection_serve(struct weir_connection *connection);
bool weir_connection_notify(struct weir_connection *connection);

static inline bool weir_connection_is_backing_up(const struct weir_connection *connection)
{
    return connection->exchange.handle.backup != NULL &&
           connection->exchange.handle.backup_result > 0;
}

bool weir_connection_step_backup(struct weir_connection *connection);

/* Closes what it has opened too. */
void weir_connection_close(struct weir_connection *connection);

#endif
