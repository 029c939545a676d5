/* A producer, on this process's bus or on the owner's. A zeroed one is closed. */
#ifndef WEIRCTL_WRITER_H
#define WEIRCTL_WRITER_H

#include "proxy.h"

struct writer {
    struct weir_producer *producer; /* NULL if the link is used */
    struct link link;
    bool was_too_large; /* its last message */
};

/* Close the writer after a failure too. */
int writer_open(struct writer *writer, const struct proxy *proxy, const char *topic,
                uint64_t ring_bytes, struct weir_error *error);

/*
 * Waits for as long as draining, packing or shedding can make room, and a while for a topic that is
 * full. A request to stop ends the wait.
 */
int writer_send(struct writer *writer, const struct weir_envelope *envelope, const void *value,
                size_t value_size, struct weir_error *error);

/* Waits until all that it has sent is durable. */
int writer_flush(struct writer *writer, struct weir_error *error);

int writer_close(struct writer *writer, struct weir_error *error);

#endif
