/*
 * The relay's state, and who may touch which part.
 *
 * The work is done in rounds, by one thread at a time: the relay's own, or whichever has set
 * `is_working`. Other threads reach only what the lock guards. No callback runs under the lock.
 */
#ifndef WEIR_RELAY_RELAY_H
#define WEIR_RELAY_RELAY_H

#include <pthread.h>
#include <string.h>

#include "consumer/dead_letter.h"
#include "os/event.h"
#include "os/mutex.h"
#include "relay/schedule.h"
#include "relay/scout.h"
#include "relay/tickets.h"
#include "relay/uncommitted.h"

/* A duty that may fail, and is then tried again after a back-off. */
struct weir_backoff {
    struct weir_error error; /* its code is WEIR_OK while all is well */
    int64_t due_ns;
    uint32_t failures;
};

struct weir_relay {
    /* Fixed once the relay is open. The names in `options` are not kept. */
    struct weir_relay_options options;
    struct weir_consumer *consumer;
    struct weir_topic_queue *topic_queues; /* by falling priority */
    size_t topic_queue_count;
    pthread_t thread;
    uint32_t fork_generation;
    bool has_dead_letters;

    /* The worker's own. */
    struct weir_uncommitted uncommitted;
    struct weir_schedule schedule;
    struct weir_scout scout;
    struct weir_dead_letters dead_letters;
    struct weir_delivery_queue refused; /* or given up: they await their dead letters */
    struct weir_relay_stats counts;
    struct weir_backoff reading;
    struct weir_backoff committing;
    struct weir_backoff dead_lettering;
    struct weir_backoff scouting;
    struct weir_message view; /* polled and, while `has_view`, not yet copied */
    struct weir_topic_queue *last_topic_queue;
    size_t open_topic_queues; /* how many, from the first, are not paused */
    size_t batched;           /* the messages of all batches that the sink may still look at */
    int64_t next_batch_ns;    /* by the rate limit */
    uint64_t passed_ticket;   /* the highest that the sink has taken */
    uint32_t retrying;        /* deliveries that have failed and are not settled */
    bool has_failed_since_pass;
    bool lacks_proof; /* and a retry has failed since then without counting */
    bool has_view;
    bool has_new_partitions; /* which are not paused, whatever their topic queue is */

    struct weir_mutex lock;
    struct weir_event changed;
    /* Under the lock. */
    struct weir_tickets tickets;
    struct weir_relay_stats stats;
    pthread_t worker;
    bool is_working;
    bool is_in_sink;
    bool is_woken;       /* since the last round began */
    bool has_work;       /* the last round left something that is due at once */
    bool ends_back_offs; /* in the next round */
    bool is_stopping;
    bool is_closing;
};

/* The consumers name only the relay's topics, and mostly the same one as last time. */
static inline struct weir_topic_queue *weir_relay_topic_queue(struct weir_relay *relay,
                                                              const char *topic)
{
    for (size_t index = 0; strcmp(relay->last_topic_queue->topic, topic) != 0; index++) {
        relay->last_topic_queue = &relay->topic_queues[index];
    }
    return relay->last_topic_queue;
}

/* As weir_relay_open. */
int weir_relay_create(struct weir_balancer *balancer, const char *const *topics, size_t topic_count,
                      const struct weir_relay_options *options, struct weir_relay **relay,
                      struct weir_error *error);

#endif
