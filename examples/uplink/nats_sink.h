/*
 * A sink that publishes to NATS JetStream, and takes the stream's receipt as the acknowledgement.
 *
 * A message goes to the subject PREFIX.TOPIC with its id as Nats-Msg-Id, so the stream drops one
 * that is sent twice. The sink has a thread of its own, which connects when there is something to
 * send. When a connection fails, its messages go back to the relay and the next server is tried.
 *
 * Shut down in this order: weir_relay_stop, nats_sink_stop, weir_relay_close, nats_sink_close.
 */
#ifndef UPLINK_NATS_SINK_H
#define UPLINK_NATS_SINK_H

#include <weir.h>

#include "nats_writer.h"

#define NATS_MAX_SERVERS 32
#define NATS_MAX_PREFIX_BYTES 256

struct nats_sink;

/* The strings are borrowed until the sink is closed. */
struct nats_sink_options {
    const char *servers; /* HOST:PORT, separated by commas. Required */
    const char *prefix;  /* of the subjects. Required */
    struct nats_credentials credentials;
    int64_t timeout_ns;         /* for a connection, a reply or a pong. 5 s */
    int64_t ping_interval_ns;   /* of silence, before the sink pings. 60 s */
    uint64_t max_message_bytes; /* of key, headers and value. Larger ones are refused. No limit */
    bool has_id_per_subject;    /* Nats-Msg-Id is ID@SUBJECT */
    bool has_dead_letters;      /* whether the relay has a dead-letter topic for refused messages */
};

int nats_sink_open(const struct nats_sink_options *options, struct nats_sink **sink,
                   struct weir_error *error);

/* The weir_sink_fn. Its context is the sink. */
void nats_sink_take(void *context, struct weir_relay *relay, uint64_t first_ticket,
                    const struct weir_message *messages, size_t count, size_t stride);

/* From any thread: how many of the messages that are done the stream dropped, as it had their id.
 */
uint64_t nats_sink_duplicates(struct nats_sink *sink);

/* Ends the thread, and gives back what has no reply yet. Waits for a name that is being looked up.
 */
void nats_sink_stop(struct nats_sink *sink);

/* NULL is ignored. */
void nats_sink_close(struct nats_sink *sink);

#endif
