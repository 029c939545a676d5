/*
 * The messages that the NATS sink holds, and which of them may be published now.
 *
 * Publishes are pipelined across keys, but a key's next message waits for the reply to the last.
 * JetStream may drop one publish, while it elects a leader, and store the next, so nothing less
 * keeps a key in order. Each message is acknowledged to the relay exactly once.
 */
#ifndef UPLINK_NATS_PIPELINE_H
#define UPLINK_NATS_PIPELINE_H

#include <stdbool.h>

#include <weir.h>

struct nats_item {
    const struct weir_message *message;
    struct nats_batch *batch;
    struct nats_item *next_ready;
    struct nats_item *next_of_key;
    uint64_t ticket;
    uint64_t published_bytes; /* of subject, headers and payload. Set by the publisher */
    bool has_predecessor;
    bool is_published;
    bool is_answered;
};

struct nats_batch {
    struct nats_batch *next;
    struct weir_relay *relay;
    size_t count;
    size_t unanswered;
    size_t published;    /* and not answered */
    int64_t progress_ns; /* the last publish or reply */
    struct nats_item items[];
};

struct nats_pipeline {
    struct nats_batch *batches; /* oldest first */
    struct nats_item *first_ready;
    struct nats_item *last_ready;
};

/* For any thread. Returns NULL if memory is short. */
struct nats_batch *nats_batch_make(struct weir_relay *relay, uint64_t first_ticket,
                                   const struct weir_message *messages, size_t count,
                                   size_t stride);

/* Takes over a list of batches. */
void nats_pipeline_add(struct nats_pipeline *pipeline, struct nats_batch *batches);

/* Returns the next item to publish, which counts as published from then on, or NULL. */
struct nats_item *nats_pipeline_next(struct nats_pipeline *pipeline, int64_t now_ns);

/* The item that awaits a reply to this ticket, or NULL. */
const struct nats_item *nats_pipeline_find(struct nats_pipeline *pipeline, uint64_t ticket);

/* Ignores a ticket that awaits no reply. A retry takes the rest of the key with it. */
void nats_pipeline_answer(struct nats_pipeline *pipeline, uint64_t ticket, uint32_t outcome,
                          const char *reason, int64_t now_ns);

/* Gives everything back for a retry. */
void nats_pipeline_fail(struct nats_pipeline *pipeline, const char *reason);

/* Since when a batch has awaited replies without any progress, or SINK_NEVER. */
int64_t nats_pipeline_silent_since(const struct nats_pipeline *pipeline);

#endif
