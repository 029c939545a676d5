/*
 * The messages that a sink holds, and which of them may be published now.
 *
 * Publishes are pipelined across keys, but a key's next message waits for the reply to the last.
 * A server may drop one publish and store the next, as JetStream does while it elects a leader and
 * an MQTT server at its quota, so nothing less keeps a key in order. Each message is acknowledged
 * to the relay exactly once. All calls but pipeline_offer are for the sink's thread.
 */
#ifndef UPLINK_PIPELINE_H
#define UPLINK_PIPELINE_H

#include <pthread.h>
#include <stdbool.h>

#include <weir.h>

struct pipeline_item {
    const struct weir_message *message;
    struct pipeline_batch *batch;
    struct pipeline_item *next_ready;
    struct pipeline_item *next_of_key;
    uint64_t ticket;
    uint64_t published_bytes; /* of subject, headers and payload. Set by the publisher */
    bool has_predecessor;
    bool is_published;
    bool is_answered;
};

struct pipeline_batch {
    struct pipeline_batch *next;
    struct weir_relay *relay;
    size_t count;
    size_t unanswered;
    size_t published;    /* and not answered */
    int64_t progress_ns; /* the last publish or reply */
    struct pipeline_item items[];
};

struct pipeline {
    struct pipeline_batch *batches; /* oldest first */
    struct pipeline_item *first_ready;
    struct pipeline_item *last_ready;

    pthread_mutex_t lock;
    /* Under the lock. */
    struct pipeline_batch *arrivals;
    struct pipeline_batch *last_arrival;
    bool is_shut;
};

#define PIPELINE_EMPTY ((struct pipeline){.lock = PTHREAD_MUTEX_INITIALIZER})

/* From any thread, with the arguments of a weir_sink_fn. What it cannot take is to be retried. */
void pipeline_offer(struct pipeline *pipeline, struct weir_relay *relay, uint64_t first_ticket,
                    const struct weir_message *messages, size_t count, size_t stride);

/* Takes in what was offered. */
void pipeline_collect(struct pipeline *pipeline);

/* Gives everything back for a retry, and all that is offered from now on. */
void pipeline_shut(struct pipeline *pipeline);

/* Returns the next item to publish, which counts as published from then on, or NULL. */
struct pipeline_item *pipeline_next(struct pipeline *pipeline, int64_t now_ns);

/* The item that awaits a reply to this ticket, or NULL. */
const struct pipeline_item *pipeline_find(struct pipeline *pipeline, uint64_t ticket);

/* Ignores a ticket that awaits no reply. A retry takes the rest of the key with it. */
void pipeline_answer(struct pipeline *pipeline, uint64_t ticket, uint32_t outcome,
                     const char *reason, int64_t now_ns);

/* Gives everything back for a retry. */
void pipeline_fail(struct pipeline *pipeline, const char *reason);

/* Since when a batch has awaited replies without any progress, or SINK_NEVER. */
int64_t pipeline_silent_since(const struct pipeline *pipeline);

#endif
