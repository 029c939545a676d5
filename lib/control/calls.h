/*
 * The calls of the protocol. Each takes its arguments from the request, calls the library, makes
 * the body of the reply if it has one, and returns the library's result.
 *
 * All connections share one thread, so no call waits for another client. One that would returns at
 * once, and a notice says when to make it again.
 */
#ifndef WEIR_CONTROL_CALLS_H
#define WEIR_CONTROL_CALLS_H

#include "control/reply.h"
#include "control/request.h"

/* The longest that a call waits for the bus's own work before it returns WEIR_E_AGAIN. */
#define WEIR_TURN_NS (100 * WEIR_MILLISECOND)

struct weir_remote_consumer;

/* What a connection has opened: one of these at most. */
struct weir_remote_handle {
    struct weir_producer *producer;
    struct weir_remote_consumer *consumer;
    struct weir_backup *backup;
    uint64_t ring_bytes;
    int fd;            /* of the producer or the consumer */
    bool is_awaited;   /* the client is to get a notice once `fd` is readable, or the backup ends */
    int backup_result; /* of its last step */
    struct weir_backup_progress progress;
};

struct weir_exchange {
    struct weir_bus *bus;
    struct weir_request request;
    struct weir_reply reply;
    struct weir_remote_handle handle;
    bool may_name_paths; /* the client could write wherever the owner can */
    bool is_broken;      /* the connection ends after this reply */
};

/* administration.c: the calls below WEIR_CALL_PRODUCER_OPEN. */
int weir_administration_call(struct weir_exchange *exchange, struct weir_error *error);

/* Takes a field that the owner is to write to. */
int weir_administration_take_path(struct weir_exchange *exchange, const char **path,
                                  struct weir_error *error);

/* handle.c: the others, but for WEIR_CALL_CLOSE. */
int weir_remote_handle_call(struct weir_exchange *exchange, struct weir_error *error);

static inline bool weir_remote_handle_is_open(const struct weir_remote_handle *handle)
{
    return handle->producer != NULL || handle->consumer != NULL || handle->backup != NULL;
}

/* Ends the views of a consumer's batch. */
void weir_remote_handle_release(const struct weir_remote_handle *handle);

int weir_remote_handle_close(struct weir_remote_handle *handle, struct weir_error *error);

#endif
